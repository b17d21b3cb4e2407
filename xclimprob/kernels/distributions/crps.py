"""The continuous ranked probability score, ∫ (F(x) − 1{x ≥ y})² dx, of each kind of forecast.

Closed forms follow Jordan, Krüger and Lerch (2019). Cells are on the last axis, and a cell whose
observation or distribution is missing scores NaN.
"""

import math
from typing import Any

import numpy as np

from xclimprob.kernels.compiler.elementary import exp, log1p
from xclimprob.kernels.compiler.formulas import Value, at_least, at_most, formula, polynomial, where
from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.distributions import student
from xclimprob.kernels.distributions.crps_ensemble import ensemble_crps, weighted_ensemble_crps
from xclimprob.kernels.distributions.crps_quadrature import integrated_crps
from xclimprob.kernels.distributions.special import normal_cdf, normal_tail

__all__ = [
    "ensemble_crps",
    "mixture_crps",
    "quantile_crps",
    "student_crps",
    "weighted_ensemble_crps",
]

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _mean_distance(gap: Value, sigma: Value) -> Value:
    """E|gap + σ Z|, for a standard normal Z."""
    z = at_most(abs(gap) / sigma, 30)
    excess = exp(-0.5 * z * z) * (2 / _ROOT_TWO_PI) - 2 * z * normal_tail(z)
    return abs(gap) + where(sigma.equals(0), 0, sigma * excess)


def _if_usable(score: Value, gap: Value, sigma: Value) -> Value:
    return where((abs(gap) + sigma < math.inf) & (sigma >= 0), score, math.nan)


@formula
def _normal(mu: Any, sigma: Any, y: Any) -> Any:
    return _if_usable(_mean_distance(y - mu, sigma) - sigma * (1 / _ROOT_PI), y - mu, sigma)


def _gamma_step(a: Value) -> Value:
    """Γ(a + ½) / (Γ(a) √a), from its asymptotic series four steps further up."""
    inverse = 1 / (a + 4)
    series = inverse * polynomial(inverse * inverse, [-1 / 8, 1 / 192, -1 / 640, 17 / 14336])
    above = a * (a + 1) * (a + 2) * (a + 3) / ((a + 0.5) * (a + 1.5) * (a + 2.5) * (a + 3.5))
    return exp(series) * above * (1 + 4 / a).sqrt()


@formula
def _student(mu: Any, sigma: Any, dof: Any, y: Any, tail: Any) -> Any:
    """``tail`` is the probability of lying further out than y, on its side."""
    gap, dof = abs(y - mu), at_most(dof, mu.pick(1e7, 1e15))
    z, step = gap / sigma, _gamma_step(dof * 0.5)
    height = exp((0.5 - 0.5 * dof) * log1p(z * z / dof)) * (2 / _ROOT_TWO_PI)
    half_gap = step / _gamma_step(dof - 0.5) * (dof / (dof - 0.5)).sqrt() * (1 / _ROOT_PI)
    excess = sigma * dof / (dof - 1) * step * (height - half_gap) - 2 * gap * tail
    score = gap + where(sigma.equals(0), 0, where(dof > 1, excess, math.nan))
    return _if_usable(score, gap, sigma)


@kernel
def normal_crps(mu: Array, sigma: Array, y: Array, out: Array) -> None:
    for c in range(y.shape[0]):
        out[c] = _normal(mu[c], sigma[c], y[c])


@kernel
def _student_from_tails(mu: Array, sigma: Array, dof: Array, y: Array, tails: Array) -> None:
    for c in range(y.shape[0]):
        tails[c] = _student(mu[c], sigma[c], dof[c], y[c], tails[c])


def student_crps(mu: Array, sigma: Array, dof: Array, y: Array, out: Array) -> None:
    """The closed form, which needs more than one degree of freedom."""
    if dof.min() == np.inf:
        normal_crps(mu, sigma, y, out)
        return
    student.student_cdf(-np.abs(y - mu) / sigma, dof, out)
    _student_from_tails(mu, sigma, dof, y, out)


@formula
def _share_of_distance(gap: Any, sigma: Any, other_sigma: Any, share: Any) -> Any:
    scale = (sigma * sigma + other_sigma * other_sigma).sqrt()
    return where(share.equals(0), 0, share * _mean_distance(gap, scale))


@kernel
def _normal_mixture_crps(mu: Array, sigma: Array, share: Array, y: Array, out: Array) -> None:
    out[:] = 0
    for k in range(mu.shape[0]):
        for c in range(y.shape[0]):
            out[c] += _share_of_distance(y[c] - mu[k, c], sigma[k, c], 0, share[k, c])
            out[c] -= share[k, c] * share[k, c] * sigma[k, c] / _ROOT_PI
        for j in range(k):
            for c in range(y.shape[0]):
                pair = share[k, c] * share[j, c]
                out[c] -= _share_of_distance(mu[k, c] - mu[j, c], sigma[k, c], sigma[j, c], pair)


def mixture_crps(
    mu: Array,
    sigma: Array,
    dof: Array,
    weight: Array,
    power: Array,
    lower: Array,
    upper: Array,
    y: Array,
    out: Array,
) -> None:
    """A mixture of t components for ``y**power``, censored to the bounds. Missing ones drop out."""
    usable = np.isfinite(mu + sigma + weight) & (sigma >= 0) & (dof > 0) & (weight > 0)
    mu, sigma, share = (np.where(usable, array, 0) for array in (mu, sigma, weight))
    dof, share = np.where(usable, dof, np.inf), share / share.sum(0)
    y = np.where(np.isfinite(y), y, np.nan)
    if dof.min() == np.inf and (power == 1).all() and np.isinf([lower, upper]).all():
        _normal_mixture_crps(mu, sigma, share, y, out)
    else:
        out[:] = integrated_crps(mu, sigma, dof, share, power, lower, upper, y)


def _squared_cdf_integral(gap: Value, sigma: Value) -> Value:
    """∫ Φ(x / σ)² dx, from −∞ to ``gap``."""
    z = at_least(at_most(gap / sigma, 30), -30)
    below = normal_cdf(z)
    rest = exp(-0.5 * z * z) * below * (2 / _ROOT_TWO_PI) - normal_cdf(z * 2**0.5) * (1 / _ROOT_PI)
    smooth = where(z > -30, gap * below * below + sigma * rest, 0)
    return where(sigma.equals(0), at_least(gap, 0), smooth)


@formula
def _normal_piece(mu: Any, sigma: Any, left: Any, right: Any, y: Any) -> Any:
    below = _squared_cdf_integral(y - mu, sigma) - _squared_cdf_integral(left - mu, sigma)
    return below + _squared_cdf_integral(mu - y, sigma) - _squared_cdf_integral(mu - right, sigma)


@kernel
def _add_normal_piece(
    mu: Array, sigma: Array, left: Array, right: Array, y: Array, total: Array
) -> None:
    for c in range(y.shape[0]):
        total[c] += _normal_piece(mu[c], sigma[c], left[c], right[c], y[c])


def quantile_crps(
    value: Array, power: Array, lower: Array, upper: Array, y: Array, out: Array, levels: Array
) -> None:
    """Ordered quantiles, joined linearly in the normal score: a piece of a normal between each."""
    from scipy.special import ndtri

    scores, transformed = ndtri(levels).tolist(), (power != 1).any()
    inner = (
        np.sign(value[1:-1]) * np.abs(value[1:-1]) ** (1 / power) if transformed else value[1:-1]
    )
    ends = [lower.copy(), *np.clip(inner, lower, upper), upper.copy()]
    out[:] = np.abs(y - np.clip(y, lower, upper)) + 0 * (y + value[0])
    one = np.ones_like(value[:1])
    for k in range(len(value) - 1):
        sigma = (value[k + 1] - value[k]) / (scores[k + 1] - scores[k])
        mu, left, right = value[k] - sigma * scores[k], ends[k], ends[k + 1]
        within = np.clip(y, left, right)
        if transformed:
            parts = (mu[None], sigma[None], one * np.inf, one)
            out += integrated_crps(*parts, power, left, right, within)
        else:
            _add_normal_piece(mu, sigma, left, right, within, out)
