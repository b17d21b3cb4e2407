"""Student's t distribution and its mixtures, for any degrees of freedom, without branches.

With w = log(1 + t²/ν), Hill's (1970, CACM algorithm 395) series turns t into a normal score. It
is exact to rounding for many degrees of freedom. For few, the incomplete beta function's
recurrence adds a fixed number of positive terms to the tail of a t with more.
"""

import math
from typing import Any

import numpy as np

from xclimprob.kernels.compiler.elementary import exp, expm1, log1p
from xclimprob.kernels.compiler.formulas import Value, at_most, formula, polynomial, where
from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.distributions.special import normal_tail

# By item size: below this many degrees of freedom, the series alone is not enough.
_FEW_SINGLE, _FEW_DOUBLE = 8, 24
FEW_DOF = {4: _FEW_SINGLE, 8: _FEW_DOUBLE}


def _finite_dof(dof: Value) -> Value:
    return at_most(dof, dof.pick(1e8, 1e18))


def _log_spread(t: Value, dof: Value) -> Value:
    return log1p(t * t / dof)


def _stretch(y: Value, dof: Value) -> Value:
    """The normal score divided by √y, where y = (ν − ½) w."""
    b = 48 * (dof - 0.5) * (dof - 0.5)
    divisor = 0.8 * y * y + 100 + b
    return ((y + 3) * divisor - polynomial(y, [85.5, 24, 3.3, 0.4])) / (b * divisor) + 1


def _gamma_ratio(a: Value) -> Value:
    """Γ(a + ½) / (Γ(a + 1) √π) for large a."""
    inverse = 1 / (a + 0.25)
    series = polynomial(inverse * inverse, [1, -1 / 64, 21 / 8192, -671 / 524288])
    return (inverse * (1 / math.pi)).sqrt() * series


def _steps(dof: Value) -> int:
    return dof.pick(FEW_DOF[4], FEW_DOF[8]) // 2


def _series_dof(dof: Value) -> Value:
    return where(dof < 2 * _steps(dof), dof + 2 * _steps(dof), _finite_dof(dof))


def _distance(x: Value, mu: Value, sigma: Value) -> Value:
    return at_most(abs(x - mu) / sigma, x.pick(1e15, 1e100))


@formula
def _series_argument(x: Any, mu: Any, sigma: Any, dof: Any) -> Any:
    spread = _log_spread(_distance(x, mu, sigma), _finite_dof(dof))
    return at_most((_series_dof(dof) - 0.5) * spread, 1e4)


@formula
def _series_score(y: Any, dof: Any) -> Any:
    return y.sqrt() * _stretch(y, _series_dof(dof))


@formula
def _recurrence_terms(x: Any, mu: Any, sigma: Any, dof: Any) -> Any:
    """What the tail with few degrees of freedom has beyond the series' tail."""
    t, a, steps = _distance(x, mu, sigma), dof * 0.5, _steps(dof)
    ratio = dof / (dof + t * t)
    top, bottom, total = t.like(1), t.like(1), t.like(0)
    for step in reversed(range(steps)):
        top, bottom = top * (a + (step + 1)), bottom * (a + (step + 0.5))
        total = top + ratio * total * (a + (step + 0.5))
    first = exp(-a * _log_spread(t, dof)) * t * (ratio / dof).sqrt()
    return where(dof < 2 * steps, 0.5 * _gamma_ratio(a + steps) * total / bottom * first, 0)


@formula
def _from_tail(tail: Any, x: Any, mu: Any, sigma: Any, dof: Any, tie: Any) -> Any:
    tail = where(abs(x - mu) >= sigma * x.pick(1e15, 1e100), 0, tail)
    result = where(x.equals(mu) & sigma.equals(0), tie, where(x > mu, 1 - tail, tail))
    return where(_usable(mu, sigma, dof), result, math.nan)


def _usable(mu: Value, sigma: Value, dof: Value) -> Value:
    return (abs(mu) + sigma < math.inf) & (sigma >= 0) & (dof > 0)


@formula
def density(x: Any, mu: Any, sigma: Any, dof: Any) -> Any:
    """The probability density, to nine digits."""
    dof = _finite_dof(dof)
    a = dof * 0.5
    height = _gamma_ratio(a + 6) * a / dof.sqrt()
    for pair in range(0, 6, 2):
        height = height * (
            ((a + (pair + 1)) * (a + (pair + 2))) / ((a + (pair + 0.5)) * (a + (pair + 1.5)))
        )
    return height * exp(-(a + 0.5) * _log_spread((x - mu) / sigma, dof)) / sigma


@formula
def _refined_argument(y: Any, score: Any, dof: Any) -> Any:
    """One fixed-point step towards the series' argument that gives this score."""
    stretch = _stretch(at_most(y, 1e4), _finite_dof(dof))
    return score * score / (stretch * stretch)


@formula
def _from_argument(y: Any, score: Any, dof: Any) -> Any:
    dof = _finite_dof(dof)
    size = (dof * expm1(y / (dof - 0.5))).sqrt()
    return where(score < 0, -size, size)


@formula
def located(t: Any, mu: Any, sigma: Any, dof: Any) -> Any:
    """mu + sigma t, or NaN if the parameters describe no distribution."""
    spread = where(sigma.equals(0) & (abs(t) >= 0), 0, sigma * t)
    return where(_usable(mu, sigma, dof), mu + spread, math.nan)


@formula
def usable_weight(weight: Any, mu: Any, sigma: Any, dof: Any) -> Any:
    """A component's weight, or zero if anything about it is missing."""
    return where(_usable(mu, sigma, dof) & (weight > 0) & (weight < math.inf), weight, 0)


@formula
def _weighted(weight: Any, value: Any) -> Any:
    return where(weight > 0, weight * value, 0)


@kernel
def row_cdf(x: Array, mu: Array, sigma: Array, dof: Array, tie: float, out: Array) -> None:
    """P(X ≤ x) along a row; ``tie`` where all of the mass lies on x.

    Several short loops keep the processor twice as busy as one long one.
    """
    cells, few = x.shape[0], 0
    for c in range(cells):
        out[c] = _series_argument(x[c], mu[c], sigma[c], dof[c])
        few |= dof[c] < (_FEW_SINGLE if dof.itemsize == 4 else _FEW_DOUBLE)
    for c in range(cells):
        out[c] = _series_score(out[c], dof[c])
    for c in range(cells):
        out[c] = normal_tail(out[c])
    if few:
        for c in range(cells):
            out[c] += _recurrence_terms(x[c], mu[c], sigma[c], dof[c])
    for c in range(cells):
        out[c] = _from_tail(out[c], x[c], mu[c], sigma[c], dof[c], tie)


def student_cdf(t: Array, dof: Array, out: Array) -> None:
    """P(T ≤ t) for the standard distribution, along one row."""
    arrays = [t.view(), np.zeros_like(t), np.ones_like(t), dof.view()]
    for array in arrays:
        array.flags.writeable = False
    row_cdf(arrays[0], arrays[1], arrays[2], arrays[3], 1.0, out)


@kernel
def rows_at_scores(scores: Array, dof: Array, out: Array) -> None:
    """The t values with given normal scores; only first guesses below ``FEW_DOF``."""
    rows, cells = scores.shape
    for row in range(rows):
        for c in range(cells):
            out[row, c] = scores[row, c] * scores[row, c]
        for _ in range(3 if dof.itemsize == 4 else 5):
            for c in range(cells):
                out[row, c] = _refined_argument(out[row, c], scores[row, c], dof[c])
        for c in range(cells):
            out[row, c] = _from_argument(out[row, c], scores[row, c], dof[c])


@kernel
def rows_located(t: Array, mu: Array, sigma: Array, dof: Array, out: Array) -> None:
    """Shift and scale standard values, of which there is one a row or one a cell."""
    for row in range(t.shape[0]):
        if t.shape[1] == 1:
            shared = t[row, 0]
            for c in range(mu.shape[0]):
                out[row, c] = located(shared, mu[c], sigma[c], dof[c])
        else:
            for c in range(mu.shape[0]):
                out[row, c] = located(t[row, c], mu[c], sigma[c], dof[c])


@kernel
def mixture_cdf(
    x: Array, mu: Array, sigma: Array, dof: Array, weight: Array, tie: float, out: Array
) -> None:
    """The distribution function of each cell's mixture; ``out`` has a spare last row, all zero."""
    rows, cells = x.shape
    share, part = np.empty(cells, out.dtype), np.empty(cells, out.dtype)
    for k in range(mu.shape[0]):
        for c in range(cells):
            share[c] = usable_weight(weight[k, c], mu[k, c], sigma[k, c], dof[k, c])
            out[rows, c] += share[c]
        for row in range(rows):
            row_cdf(x[row], mu[k], sigma[k], dof[k], tie, part)
            for c in range(cells):
                out[row, c] += _weighted(share[c], part[c])
    for row in range(rows):
        for c in range(cells):
            out[row, c] /= out[rows, c]


@kernel
def mixture_density(
    x: Array, mu: Array, sigma: Array, dof: Array, weight: Array, out: Array
) -> None:
    """Add the density at one row of values to ``out``, given weights that sum to one."""
    for k in range(mu.shape[0]):
        for c in range(x.shape[0]):
            out[c] += _weighted(weight[k, c], density(x[c], mu[k, c], sigma[k, c], dof[k, c]))
