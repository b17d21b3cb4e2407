"""Predicting each cell as a weighted sum of its training years."""

from typing import Any

import numpy as np

from xclimprob.kernels.compiler.elementary import log
from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import LANES, Lanes, at_least, load, splat, sqrt, store, where
from xclimprob.kernels.folds import FEWEST_YEARS, Plan, spread_sum
from xclimprob.kernels.rainfall import censoring
from xclimprob.kernels.seasonal.pairs import Space, pair_space, prepare, training_row
from xclimprob.kernels.seasonal.regression import NO_VARIANCE, OUTSIDE_RANGE

# One noisy cross-validated error per cell would pick winners by luck at its full strength.
_TEMPER = 0.5


def smooth_field(weights: Array, errors: Array, modes: Array, far: Array, *arguments: Any) -> None:
    """Apply one model's weights to a field of observations, given with its transform if any."""
    *inputs, mu, sigma, dof, evidence, flag, plans = arguments
    cells = inputs[0][0].size
    flat = [np.pad(a.reshape(len(a), cells), ((0, 0), (0, -cells % LANES))) for a in inputs]
    observed, power, dry_share = flat if len(flat) > 1 else flat * 3
    out = np.empty((4, len(mu), observed.shape[1]), mu.dtype)
    for plan in plans:
        rows, space = len(plan.rows), pair_space(plan, len(flat) > 1)
        own = (
            np.ascontiguousarray(a[plan.times, ..., 0])
            for a in (weights[:, :rows], errors[:, :rows, :rows], modes)
        )
        # The weights are for all cells, so a window is left out whether or not a cell has its year.
        whole_window = plan._replace(own=np.full_like(plan.own, -1))
        _smooth(observed, power, dry_share, tuple(own), out, whole_window, space)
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
) -> None:
    """Fill ``out`` with mu, sigma, dof and log evidence, from a ``Smoother`` over ``plan.rows``.

    A year that a cell lacks counts as its mean. Rows that a fold does not train on have an
    all-zero row of ``errors``.
    """
    weights, errors, modes = smoother
    rows, rain = len(plan.rows), len(space.values) > 1
    for cell in range(0, observed.shape[-1] - LANES + 1, LANES):
        prepare(observed, power, cell, plan, space)
        for fold in range(len(plan.times)):
            time = plan.times[fold]
            n, mean, spread = _load_anomalies(errors[fold], fold, plan, space)
            signal, leverage = splat(0.0), 1.0
            for row in range(rows):
                signal += weights[fold, row] * load(space.x, row)
                leverage += weights[fold, row] ** 2
            variance = _squared_errors(errors[fold], space) / n * leverage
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
def _load_anomalies(errors: Array, fold: int, plan: Plan, space: Space) -> tuple[Lanes, ...]:
    """Put the fold's anomalies in ``space.x`` and their presence in ``space.paired``."""
    n = total = squares = splat(0.0)
    for row in range(len(plan.rows)):
        used, z = training_row(plan, space, fold, row)
        used = used * (1.0 if errors[row, row] != 0 else 0.0)
        store(space.paired, used, row)
        store(space.x, z, row)
        n, total, squares = n + used, total + used * z, squares + used * z * z
    share = 1.0 / n
    for row in range(len(plan.rows)):
        store(space.x, (load(space.x, row) - total * share) * load(space.paired, row), row)
    return n, total * share, spread_sum(share, total, squares)


@inline
def _squared_errors(errors: Array, space: Space) -> Lanes:
    """Three rows at a time, so that each anomaly loaded feeds three independent sums."""
    last, total = len(errors) - 1, splat(0.0)
    for row in range(0, last + 1, 3):
        second, third = min(row + 1, last), min(row + 2, last)
        a = b = c = splat(0.0)
        for column in range(last + 1):
            anomaly = load(space.x, column)
            a += errors[row, column] * anomaly
            b += errors[second, column] * anomaly
            c += errors[third, column] * anomaly
        total += a * a * load(space.paired, row)
        if row < last:
            total += b * b * load(space.paired, second)
        if row + 1 < last:
            total += c * c * load(space.paired, third)
    return total
