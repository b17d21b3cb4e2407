"""Each fold's climatological distribution, with the transform that rainfall needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    at_least,
    finite,
    load,
    scratch,
    splat,
    sqrt,
    store,
    where,
)
from xclimprob.kernels.folds import (
    FEWEST_YEARS,
    FoldSpace,
    Plan,
    centre,
    fold_space,
    fold_sums,
    mark_unobserved,
    spread_sum,
)
from xclimprob.kernels.rainfall import (
    POWERS,
    censored_skewness,
    censoring,
    is_anomaly,
    store_powers,
)

# The prior on the power, which decides where a short record's skewness cannot.
_USUAL_POWER, _POWER_SD = 0.4, 0.35


class _Space(NamedTuple):
    folds: FoldSpace
    present: Array  # (rows)
    values: Array  # (powers, rows)
    origin: Array  # (powers)
    term: Array  # (rows)
    years: Array  # (folds)
    moments: Array  # (powers, 3, folds): sums of the first three powers of the values
    signs: Array  # (4, folds): years dry, years negative, negative amount, positive amount


def plain_climatology(
    observed: Array, mu: Array, sigma: Array, dof: Array, plans: Sequence[Plan]
) -> None:
    """The Student t that predicts a new year from the mean and variance of the training years."""
    unused = np.empty_like(mu)
    for plan in plans:
        _fit(observed, mu, sigma, dof, unused, unused, unused, plan, _space(plan, 1), False)


def rainfall_climatology(
    observed: Array,
    mu: Array,
    sigma: Array,
    dof: Array,
    power: Array,
    bound: Array,
    dry_share: Array,
    plans: Sequence[Plan],
    certain: bool,
) -> None:
    """The same, for the power of the amount that is closest to a normal censored at zero."""
    for plan in plans:
        space = _space(plan, len(POWERS))
        _fit(observed, mu, sigma, dof, power, bound, dry_share, plan, space, certain)


def _space(plan: Plan, powers: int) -> _Space:
    rows, folds = len(plan.rows), len(plan.times)
    shapes = [(rows,), (powers, rows), (powers,), (rows,), (folds,), (powers, 3, folds), (4, folds)]
    return _Space(fold_space(plan), *(scratch(*shape) for shape in shapes))


@kernel
def load_observations(
    observed: Array, cell: int, plan: Plan, present: Array, values: Array, origin: Array
) -> None:
    """Fill scratch with the training rows, raised to each candidate power and centred."""
    for row in range(len(plan.rows)):
        value = load(observed, plan.rows[row], cell)
        store(present, where(finite(value), 1.0, 0.0), row)
        store_powers(values, value, row)
    for index in range(len(values)):
        store(origin, centre(values[index], present), index)


@kernel
def _fit(
    observed: Array,
    mu: Array,
    sigma: Array,
    dof: Array,
    power: Array,
    bound: Array,
    dry_share: Array,
    plan: Plan,
    space: _Space,
    certain: bool,
) -> None:
    rain = len(space.values) > 1
    for cell in range(0, observed.shape[-1] - LANES + 1, LANES):
        mark_unobserved(observed, cell, plan, space.folds)
        load_observations(observed, cell, plan, space.present, space.values, space.origin)
        _sum_moments(plan, space)
        any_dry = rain and _sum_signs(observed, cell, plan, space)
        for fold in range(len(plan.times)):
            time, count = plan.times[fold], load(space.years, fold)
            dry, bounded = splat(0.0), splat(1.0) > 0.0
            if any_dry:
                bounded = certain | ~_is_anomaly(space.signs, fold, count)
                dry = where(bounded, load(space.signs, 0, fold) / at_least(count, 1.0), 0.0)
            chosen, mean, spread = _choose_power(space, fold, dry, bounded, any_dry)
            sd = sqrt(spread / (count - 1.0))
            if any_dry:
                raised, kept = censoring(dry)
                sd = sd / sqrt(kept)
                mean = mean - raised * sd
            missing = where(count >= FEWEST_YEARS, 0.0, np.nan)
            store(mu, mean + missing, time, cell)
            store(sigma, sd * sqrt(1.0 + 1.0 / count) + missing, time, cell)
            store(dof, count - 1.0 + missing, time, cell)
            if rain:
                store(power, chosen, time, cell)
                store(bound, where(bounded, 0.0, -np.inf), time, cell)
                store(dry_share, dry + missing, time, cell)


@inline
def _sum_moments(plan: Plan, space: _Space) -> None:
    fold_sums(space.present, space.present, plan, space.folds, space.years)
    for index in range(len(space.values)):
        values, moments = space.values[index], space.moments[index]
        fold_sums(values, space.present, plan, space.folds, moments[0])
        fold_sums(values, values, plan, space.folds, moments[1])
        if len(space.values) > 1:
            for row in range(len(values)):
                store(space.term, load(values, row) * load(values, row), row)
            fold_sums(values, space.term, plan, space.folds, moments[2])


@inline
def _sum_signs(observed: Array, cell: int, plan: Plan, space: _Space) -> bool:
    """Fill ``space.signs``, unless it rained in every year in all these cells."""
    any_dry = False
    for row in plan.rows:
        any_dry |= any_lane(load(observed, row, cell) <= 0.0)
    if any_dry:
        for index in range(4):
            for row in range(len(plan.rows)):
                y = load(observed, plan.rows[row], cell)
                counted = finite(y) & (
                    (y <= 0.0) if index == 0 else (y > 0.0) if index == 3 else y < 0.0
                )
                store(space.term, where(counted, splat(1.0) if index < 2 else abs(y), 0.0), row)
            fold_sums(space.term, space.present, plan, space.folds, space.signs[index])
    return any_dry


@inline
def _is_anomaly(signs: Array, fold: int, count: Lanes) -> Lanes:
    return is_anomaly(count, load(signs, 1, fold), load(signs, 2, fold), load(signs, 3, fold))


@inline
def _choose_power(
    space: _Space, fold: int, dry: Lanes, bounded: Lanes, any_dry: bool
) -> tuple[Lanes, Lanes, Lanes]:
    """The power whose skewness best fits a censored normal's, its mean and its sum of squares."""
    count = load(space.years, fold)
    share = 1.0 / count
    wanted = censored_skewness(dry) if any_dry else splat(0.0)
    best, chosen, mean, spread = splat(np.inf), splat(1.0), splat(np.nan), splat(np.nan)
    for index in range(len(space.values)):
        total, squares = load(space.moments, index, 0, fold), load(space.moments, index, 1, fold)
        shift, centred = total * share, spread_sum(share, total, squares)
        misfit = splat(0.0)
        if len(space.values) > 1:
            cubes = load(space.moments, index, 2, fold) - shift * (3 * squares - 2 * shift * total)
            excess = cubes / (centred * sqrt(centred * share)) - wanted
            # Sample skewness has variance 6/n.
            misfit = excess * excess * count * (1 / 6)
            misfit += ((POWERS[index] - _USUAL_POWER) / _POWER_SD) ** 2
        better = (index == 0) | (bounded & (misfit < best))
        best = where(better, misfit, best)
        chosen = where(better, POWERS[index], chosen)
        mean = where(better, load(space.origin, index) + shift, mean)
        spread = where(better, centred, spread)
    return chosen, mean, spread
