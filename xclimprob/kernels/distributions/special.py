"""The normal distribution in forms that vectorise. Call them inside kernels."""

import functools
import math
from typing import Any

import numpy as np

from xclimprob.kernels.compiler.elementary import exp, log
from xclimprob.kernels.compiler.formulas import at_most, formula, polynomial, where

_MILLS_CENTRE = 4.0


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
