"""Predicting each cell as a weighted sum of its training years."""

from typing import Any

import numpy as np

from xclimprob.kernels.compiler.elementary import log
from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import (
    LANES,
    Lanes,
    at_least,
    load,
    scratch,
    splat,
    sqrt,
    store,
    where,
)
from xclimprob.kernels.folds import FEWEST_YEARS, Plan, spread_sum
from xclimprob.kernels.rainfall import censoring
from xclimprob.kernels.seasonal.modes import SPLITS
from xclimprob.kernels.seasonal.pairs import Space, pair_space, prepare, training_row
from xclimprob.kernels.seasonal.regression import NO_VARIANCE, OUTSIDE_RANGE

# One noisy cross-validated error per cell would pick winners by luck at its full strength.
_TEMPER = 0.5


def smooth_field(*arguments: Any) -> None:
    """Apply one model's `Smoother` to a field of observations, given with its transform if any."""
    *by_year, modes, far = arguments[:7]
    *inputs, mu, sigma, dof, evidence, flag, plans = arguments[7:]
    cells = inputs[0][0].size
    flat = [np.pad(a.reshape(len(a), cells), ((0, 0), (0, -cells % LANES))) for a in inputs]
    observed, power, dry_share = flat if len(flat) > 1 else flat * 3
    out = np.empty((4, len(mu), observed.shape[1]), mu.dtype)
    sums = scratch(*by_year[-1].shape[2:4])
    for plan in plans:
        rows, space = len(plan.rows), pair_space(plan, len(flat) > 1)
        own = (
            np.ascontiguousarray(a[plan.times, ..., 0])
            for a in (*(a[:, :rows] for a in by_year), modes)
        )
        # The weights are for all cells, so a window is left out whether or not a cell has its year.
        whole_window = plan._replace(own=np.full_like(plan.own, -1))
        _smooth(observed, power, dry_share, tuple(own), out, whole_window, space, sums)
    for result, values in zip((mu, sigma, dof, evidence), out, strict=True):
        result[...] = values[:, :cells].reshape(result.shape)
    outside = OUTSIDE_RANGE * far.reshape(-1, *[1] * (flag.ndim - 1))
    flag[...] = np.where(np.isnan(mu), 0, NO_VARIANCE * (sigma == 0) + outside)


@kernel
def _smooth(
    observed: Array,
    power: Array,
    dry_share: Array,
    smoother: tuple[Array, ...],
    out: Array,
    plan: Plan,
    space: Space,
    sums: Array,
) -> None:
    """Fill ``out`` with mu, sigma, dof and log evidence, from a ``Smoother`` over ``plan.rows``.

    A year that a cell lacks counts as its mean.
    """
    weights, _, scale, _, _, modes = smoother
    rows, rain = len(plan.rows), len(space.values) > 1
    for cell in range(0, observed.shape[-1] - LANES + 1, LANES):
        prepare(observed, power, cell, plan, space)
        for fold in range(len(plan.times)):
            time = plan.times[fold]
            n, mean, spread = _load_anomalies(scale[fold], fold, plan, space)
            signal, leverage = splat(0.0), 1.0
            for row in range(rows):
                signal += weights[fold, row] * load(space.x, row)
                leverage += weights[fold, row] ** 2
            variance = _squared_errors(smoother, fold, space, sums) / n * leverage
            climatological = spread / (n - 1.0)
            ratio = at_least(variance / (climatological * (1.0 + 1.0 / n)), 1e-15)
            raised, kept = censoring(load(dry_share, time, cell) if rain else splat(0.0))
            latent = 1.0 / sqrt(kept)
            mean += load(space.raw, 6, fold) + (signal - raised * sqrt(climatological)) * latent
            missing = where(n >= FEWEST_YEARS, 0.0 * signal, np.nan)
            store(out, mean + missing, 0, time, cell)
            store(out, where(spread > 0.0, sqrt(variance) * latent, 0.0) + missing, 1, time, cell)
            store(out, at_least(n - 1.0 - modes[fold], 3.0) + missing, 2, time, cell)
            store(
                out,
                where(spread > 0.0, -0.5 * _TEMPER * n * log(ratio), 0.0) + missing,
                3,
                time,
                cell,
            )


@inline
def _load_anomalies(scale: Array, fold: int, plan: Plan, space: Space) -> tuple[Lanes, ...]:
    """Put the fold's anomalies in ``space.x`` and their presence in ``space.paired``."""
    n = total = squares = splat(0.0)
    for row in range(len(plan.rows)):
        used, z = training_row(plan, space, fold, row)
        used = used * (1.0 if scale[row] != 0 else 0.0)
        store(space.paired, used, row)
        store(space.x, z, row)
        n, total, squares = n + used, total + used * z, squares + used * z * z
    share = 1.0 / n
    for row in range(len(plan.rows)):
        store(space.x, (load(space.x, row) - total * share) * load(space.paired, row), row)
    return n, total * share, spread_sum(share, total, squares)


@inline
def _squared_errors(smoother: tuple[Array, ...], fold: int, space: Space, sums: Array) -> Lanes:
    """The sum over the fold's training years, each predicted without its own split."""
    _, split, scale, scores, loadings, modes = smoother
    terms, total = modes[fold] + 1, splat(0.0)
    for term in range(terms):
        for part in range(SPLITS):
            store(sums, 0.0, term, part)
    for row in range(split.shape[1]):
        anomaly = load(space.x, row)
        for term in range(terms):
            for part in range(SPLITS):
                added = loadings[fold, row, term, part] * anomaly
                store(sums, load(sums, term, part) + added, term, part)
    for row in range(split.shape[1]):
        error = load(space.x, row)
        for term in range(terms):
            error -= scores[fold, row, term] * load(sums, term, split[fold, row])
        error *= scale[fold, row]
        total += error * error * load(space.paired, row)
    return total
