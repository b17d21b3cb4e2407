"""exp and log that vectorise, which the C library's do not. Call them inside kernels.

They take numbers or lanes, and are good to a few units in the last place of their precision.
"""

import math
from typing import Any

from xclimprob.kernels.compiler.formulas import Value, at_least, formula, polynomial, where

_LN2 = math.log(2)
# A head with trailing zero bits, so that its product with a whole exponent is exact.
_LN2_HEAD, _LN2_REST = 0.693359375, -2.121944400546905827679e-4


def _reduce(x: Value) -> tuple[Value, Value]:
    """Two factors of exp(x): a power of two, and the other one less 1."""
    digits, bias = x.pick((23, 127), (52, 1023))
    rounder = 1.5 * 2.0**digits + bias
    shifted = x * (1 / _LN2) + rounder
    whole = shifted - rounder
    rest = x - whole * _LN2_HEAD - whole * _LN2_REST
    series = [1 / math.factorial(n) for n in range(1, x.pick(8, 14))]
    return shifted.with_bits("shl", digits), rest * polynomial(rest, series)


@formula
def exp(x: Any) -> Any:
    limit = x.pick(87.0, 708.0)
    scale, excess = _reduce(x)
    return where(x < -limit, 0, where(x > limit, math.inf, scale * excess + scale))


@formula
def expm1(x: Any) -> Any:
    limit = x.pick(87.0, 708.0)
    scale, excess = _reduce(at_least(x, -limit))
    return where(x > limit, math.inf, scale * excess + (scale - 1))


def _split(x: Value) -> tuple[Value, Value]:
    """A positive number's whole binary exponent, and a mantissa between 1/√2 and √2."""
    digits, bias = x.pick((23, 127), (52, 1023))
    exponent = x.with_bits("lshr", digits).with_bits("or_", (bias + digits) << digits)
    exponent = exponent - (2.0**digits + bias)
    mantissa = x.with_bits("and_", 2**digits - 1).with_bits("or_", bias << digits)
    large = mantissa > math.sqrt(2)
    return where(large, exponent + 1, exponent), where(large, mantissa * 0.5, mantissa)


def _log_from(exponent: Value, excess: Value) -> Value:
    ratio = excess / (excess + 2)
    series = [2 / (2 * n + 1) for n in range(excess.pick(5, 11))]
    return exponent * _LN2 + ratio * polynomial(ratio * ratio, series)


@formula
def log(x: Any) -> Any:
    exponent, mantissa = _split(x)
    unusual = where(x.equals(0), -math.inf, where(x > 0, x, math.nan))
    return where((x > 0) & (x < math.inf), _log_from(exponent, mantissa - 1), unusual)


@formula
def log1p(x: Any) -> Any:
    """log(1 + x) for x > −1."""
    exponent, mantissa = _split(x + 1)
    result = _log_from(exponent, where(exponent.equals(0), x, mantissa - 1))
    return where(x < math.inf, result, x)
