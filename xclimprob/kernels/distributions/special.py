"""Elementary functions that vectorise, which the C library's do not. Call them inside kernels.

Each is good to a few units in the last place of its argument's precision.
"""

import functools
import math
from typing import Any

import numpy as np

from xclimprob.kernels.compiler.formulas import Value, at_least, at_most, formula, polynomial, where

_LN2 = math.log(2)
# A head with trailing zero bits, so that its product with a whole exponent is exact.
_LN2_HEAD, _LN2_REST = 0.693359375, -2.121944400546905827679e-4
_MILLS_CENTRE = 4.0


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


@functools.cache
def _mills_polynomial(degree: int, reach: float) -> list[float]:
    """Interpolates Φ(−z) exp(z²/2) (z + c), which is nearly flat in (z − c)/(z + c)."""

    def flattened(v: float) -> float:
        z = _MILLS_CENTRE * (1 + v) / (1 - v)
        return math.erfc(z / math.sqrt(2)) / 2 * math.exp(z * z / 2) * (z + _MILLS_CENTRE)

    domain = [-1, (reach - _MILLS_CENTRE) / (reach + _MILLS_CENTRE)]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(flattened), degree, domain)
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef]


@formula
def normal_tail(z: Any) -> Any:
    """P(Z > z) for z ≥ 0, with a small relative error however far out."""
    degree, reach = z.pick((8, 13.0), (20, 37.0))
    inverse = 1 / (at_most(z, reach) + _MILLS_CENTRE)
    mills = polynomial(1 - 2 * _MILLS_CENTRE * inverse, _mills_polynomial(degree, reach))
    return exp(-0.5 * z * z) * mills * inverse


@formula
def normal_cdf(z: Any) -> Any:
    tail = normal_tail(abs(z))
    return where(z > 0, 1 - tail, tail)


@formula
def rough_tail_score(tail: Any) -> Any:
    """The z ≥ 0 with P(Z > z) = tail, within 5e-4 (Abramowitz and Stegun, formula 26.2.23)."""
    t = (-2 * log(tail)).sqrt()
    top = polynomial(t, [2.515517, 0.802853, 0.010328])
    return abs(t - top / polynomial(t, [1, 1.432788, 0.189269, 0.001308]))


@formula
def polished_tail_score(z: Any, tail: Any) -> Any:
    """One step of Halley's method, which brings a rough score within 1e-9."""
    step = (normal_tail(z) - tail) * exp(0.5 * z * z) * math.sqrt(2 * math.pi)
    return z + step / (1 - 0.5 * z * step)
