"""Ensemble model output statistics: regression whose error variance follows the ensemble's."""

from typing import Any

import numpy as np

from xclimprob.kernels.compiler.elementary import exp, log
from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import (
    LANES,
    Lanes,
    at_least,
    at_most,
    finite,
    load,
    scratch,
    splat,
    sqrt,
    store,
    where,
)
from xclimprob.kernels.folds import Plan
from xclimprob.kernels.seasonal.averaging import average, candidate_space, log_evidence, propose
from xclimprob.kernels.seasonal.pairs import (
    Space,
    Sums,
    centred_sums,
    for_each_plan,
    prepare,
    sum_pairs,
    training_row,
)
from xclimprob.kernels.seasonal.regression import Options, fit, flags, squared_scale

# The shares of the error variance that may follow the ensemble's, and their prior weights.
_SHARES = np.array([0.0, 0.3, 0.6, 0.9])
_PRIORS = np.array([0.55, 0.15, 0.15, 0.15])
_WIDEST_RATIO = 10.0
# With a larger share of dry years, small spreads and errors both just mean "no rain".
_DRIEST = 0.1


def emos(*arguments: Any) -> None:
    candidates = candidate_space(len(_SHARES))
    for_each_plan(_emos, arguments, lambda plan: (scratch(3, len(plan.rows)), candidates))


@kernel
def _emos(
    predictor: Array,
    hindcast: Array,
    noise: Array,
    observed: Array,
    power: Array,
    dry_share: Array,
    spread: Array,
    hindcast_spread: Array,
    mu: Array,
    sigma: Array,
    dof: Array,
    evidence: Array,
    flag: Array,
    plan: Plan,
    options: Options,
    space: Space,
    rows: Array,
    candidates: Array,
) -> None:
    sign = splat(1.0 if options.positive else 0.0)
    for cell in range(0, observed.shape[-1] - LANES + 1, LANES):
        prepare(observed, power, cell, plan, space)
        for model in range(len(predictor)):
            origin = sum_pairs(hindcast[model], cell, plan, space)
            for fold in range(len(plan.times)):
                time = plan.times[fold]
                usual = _load_fold(hindcast_spread[model], cell, fold, plan, space, rows)
                ratio = _ratio(load(spread, model, time, cell), usual)
                x, extra = load(predictor, model, time, cell), load(noise, model, time, cell)
                dry = load(dry_share, time, cell) if options.rain else splat(0.0)
                for index, share in enumerate(_SHARES):
                    sums, scale, volume = _weighted_sums(rows, share, origin, fold, space)
                    fitted = fit(sums, x, extra, dry, sign, options)
                    if index == 0:
                        plain, plain_sums = fitted, sums
                    extra_residual = fitted.residual * ((1.0 - share + share * ratio) * scale - 1.0)
                    variance = at_least(squared_scale(fitted) + extra_residual, 0.0)
                    misfit = where(
                        plain.residual > 0.0, volume * fitted.residual / plain.residual, 1.0
                    )
                    prior = where((abs(dry) < _DRIEST) | (index == 0), _PRIORS[index], 0.0)
                    propose(candidates, index, fitted.mu, variance, prior, misfit, sums.count)
                mean, variance = average(candidates)
                gain = log_evidence(plain.shrinkage, plain.r2, plain_sums.count, splat(1.0))
                store(mu, mean, model, time, cell)
                store(sigma, sqrt(variance), model, time, cell)
                store(dof, plain.dof, model, time, cell)
                store(evidence, gain + 0.0 * mean, model, time, cell)
                store(
                    flag, where(finite(mean), flags(plain_sums, x, options), 0.0), model, time, cell
                )


@inline
def _load_fold(spread: Array, cell: int, fold: int, plan: Plan, space: Space, rows: Array) -> Lanes:
    """Fill ``rows`` with use, observation and relative spread; return the mean spread."""
    count = total = splat(0.0)
    for row in range(len(plan.rows)):
        used, z = training_row(plan, space, fold, row)
        used = used * load(space.paired, row)
        variance = load(spread, plan.hindcast[row], cell)
        known = finite(variance) & (used > 0.0)
        count, total = where(known, count + 1.0, count), where(known, total + variance, total)
        store(rows, used, 0, row)
        store(rows, z, 1, row)
    usual = total / count
    for row in range(len(plan.rows)):
        store(rows, _ratio(load(spread, plan.hindcast[row], cell), usual), 2, row)
    return usual


@inline
def _ratio(variance: Lanes, usual: Lanes) -> Lanes:
    ratio = variance / usual
    return where(finite(ratio), at_most(at_least(ratio, 1 / _WIDEST_RATIO), _WIDEST_RATIO), 1.0)


@inline
def _weighted_sums(
    rows: Array, share: float, origin: Lanes, fold: int, space: Space
) -> tuple[Sums, Lanes, Lanes]:
    """Sums with weights that average one, their normaliser, and the likelihood's determinant."""
    n = total = sx = sz = xx = zz = xz = splat(0.0)
    product = splat(1.0)
    for row in range(rows.shape[1]):
        used, z, x = load(rows, 0, row), load(rows, 1, row), load(space.x, row)
        relative = where(used > 0.0, 1.0 - share + share * load(rows, 2, row), 1.0)
        weight = used / relative
        n, total, product = n + used, total + weight, product * relative
        sx, sz = sx + weight * x, sz + weight * z
        xx, zz, xz = xx + weight * x * x, zz + weight * z * z, xz + weight * x * z
    unit, origin_z = n / total, load(space.raw, 6, fold)
    sums = centred_sums(n, sx * unit, sz * unit, xx * unit, zz * unit, xz * unit, origin, origin_z)
    return sums, total / n, exp((log(product) - n * log(unit)) / (n - 1.0))
