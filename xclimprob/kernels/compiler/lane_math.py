"""exp and log on lanes, to about 1e-13. The C library's would run one cell at a time."""

import math

from xclimprob.kernels.compiler.jit import inline
from xclimprob.kernels.compiler.lanes import (
    Lanes,
    at_least,
    at_most,
    from_bits,
    rint,
    splat,
    to_bits,
    where,
)

_LOG_2 = math.log(2)
_EXPONENT_STEP, _EXPONENT_BIAS = 2.0**52, 1023.0
_EXP_SERIES = tuple(1 / math.factorial(order) for order in range(11, -1, -1))
_ATANH_SERIES = tuple(2 / order for order in range(17, 0, -2))


@inline
def exp(x: Lanes) -> Lanes:
    """Saturates at exp(±700)."""
    x = at_most(at_least(x, -700.0), 700.0)
    twos = rint(x * (1 / _LOG_2))
    return _series(x - twos * _LOG_2, _EXP_SERIES) * _power_of_two(twos)


@inline
def log(x: Lanes) -> Lanes:
    """For positive, normal ``x``, or NaN."""
    # The bit pattern is nearly linear in log2, which is enough to find the closest power of two.
    twos = rint(to_bits(x) * (1 / _EXPONENT_STEP) - (_EXPONENT_BIAS - 0.086))
    near_one = x * _power_of_two(-twos)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return twos * _LOG_2 + ratio * _series(ratio * ratio, _ATANH_SERIES)


@inline
def _power_of_two(exponent: Lanes) -> Lanes:
    return from_bits(
        where(exponent > -_EXPONENT_BIAS, exponent + _EXPONENT_BIAS, 0.0) * _EXPONENT_STEP
    )


@inline
def _series(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    total = splat(0.0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total
