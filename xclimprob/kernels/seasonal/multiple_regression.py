"""Regression on several predictors at once, in every fold."""

from typing import Any

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import (
    LANES,
    Lanes,
    at_least,
    finite,
    load,
    scratch,
    splat,
    sqrt,
    store,
    where,
)
from xclimprob.kernels.folds import FEWEST_YEARS, Plan, centre
from xclimprob.kernels.rainfall import censoring
from xclimprob.kernels.seasonal.averaging import log_evidence
from xclimprob.kernels.seasonal.pairs import Space, for_each_plan, prepare, training_row
from xclimprob.kernels.seasonal.regression import FAR, NO_VARIANCE, OUTSIDE_RANGE, Options

# A predictor with less of its sum of squares left by the earlier ones adds nothing to them.
_COLLINEAR = 1e-9


def regress_on_several(*arguments: Any) -> None:
    size = arguments[0].shape[1] + 2
    work = scratch(size, size), scratch(3, size)
    for_each_plan(_regress, arguments, lambda plan: (scratch(size, len(plan.rows)), *work))


@kernel
def _regress(
    predictor: Array,
    hindcast: Array,
    observed: Array,
    power: Array,
    dry_share: Array,
    mu: Array,
    sigma: Array,
    dof: Array,
    evidence: Array,
    flag: Array,
    plan: Plan,
    options: Options,
    space: Space,
    columns: Array,
    products: Array,
    vectors: Array,
) -> None:
    """``columns`` are 1, the predictors and z; ``vectors`` their origins, new values and sizes."""
    for cell in range(0, observed.shape[-1] - LANES + 1, LANES):
        prepare(observed, power, cell, plan, space)
        for model in range(len(predictor)):
            _load_predictors(hindcast[model], cell, plan, space, columns, vectors)
            for fold in range(len(plan.times)):
                time = plan.times[fold]
                _cross_products(fold, plan, space, columns, products, vectors)
                store(vectors, 1.0, 1, 0)
                for column in range(1, len(columns) - 1):
                    value = load(predictor, model, column - 1, time, cell)
                    store(vectors, value - load(vectors, 0, column), 1, column)
                n, mean, spread, signal, leverage, left, rank = _eliminate(products, vectors)

                freedom = n - 1.0 - rank
                varies = (spread > 0.0) & (rank > 0.0)
                r2 = where(varies, 1.0 - left / spread, 0.0)
                # F/(1 + F), which for one predictor is the usual shrinkage.
                shrinkage = where(varies, freedom * r2 / (freedom * r2 + rank * (1.0 - r2)), 0.0)
                k = shrinkage if options.shrink else splat(1.0)
                degrees = n - 1.0 if options.shrink else freedom
                variance = spread * (1.0 - k * r2) / degrees * (1.0 + 1.0 / n + k * leverage)
                raised, kept = censoring(
                    load(dry_share, time, cell) if options.rain else splat(0.0)
                )
                mean += load(space.raw, 6, fold) - raised * sqrt(spread / (kept * (n - 1.0)))
                missing = where((freedom >= FEWEST_YEARS - 2) & finite(signal), 0.0, np.nan)
                far = leverage * (n - 1.0) > FAR**2 * rank
                marks = where(varies, 0.0, NO_VARIANCE) + where(far, OUTSIDE_RANGE, 0.0)
                store(mu, mean + k * signal / sqrt(kept) + missing, model, time, cell)
                store(sigma, sqrt(variance / kept) + missing, model, time, cell)
                store(dof, degrees + missing, model, time, cell)
                store(evidence, log_evidence(shrinkage, r2, n, rank) + missing, model, time, cell)
                store(flag, where(finite(missing), marks, 0.0), model, time, cell)


@inline
def _load_predictors(
    hindcast: Array, cell: int, plan: Plan, space: Space, columns: Array, vectors: Array
) -> None:
    for row in range(len(plan.rows)):
        paired = load(space.present, row)
        for index in range(len(hindcast)):
            x = load(hindcast, index, plan.hindcast[row], cell)
            paired = where(finite(x), paired, 0.0)
            store(columns, x, index + 1, row)
        store(space.paired, paired, row)
    for column in range(1, len(columns) - 1):
        store(vectors, centre(columns[column], space.paired), 0, column)


@inline
def _cross_products(
    fold: int, plan: Plan, space: Space, columns: Array, products: Array, vectors: Array
) -> None:
    for row in range(len(plan.rows)):
        used, z = training_row(plan, space, fold, row)
        store(columns, used * load(space.paired, row), 0, row)
        store(columns, z, len(columns) - 1, row)
    for first in range(len(columns)):
        for second in range(first, len(columns)):
            total = splat(0.0)
            for row in range(len(plan.rows)):
                used = load(columns, 0, row)
                total += used * load(columns, first, row) * load(columns, second, row)
            store(products, total, first, second)
        store(vectors, load(products, first, first), 2, first)


@inline
def _eliminate(products: Array, vectors: Array) -> tuple[Lanes, ...]:
    """Gaussian elimination, carrying the new predictor values along.

    Returns the count, z's mean and sum of squares, the predicted departure, its leverage, the
    residual sum of squares, and the number of independent predictors.
    """
    last = len(products) - 1
    n = load(products, 0, 0)
    mean = load(products, 0, last) / n
    spread = load(products, last, last) - n * mean * mean
    spread = where(spread > _COLLINEAR * load(vectors, 2, last), spread, 0.0)
    signal = leverage = rank = splat(0.0)
    for pivot in range(last):
        size, new = load(products, pivot, pivot), load(vectors, 1, pivot)
        independent = size > _COLLINEAR * load(vectors, 2, pivot)
        inverse = where(independent, 1.0 / size, 0.0)
        if pivot > 0:
            signal += new * inverse * load(products, pivot, last)
            leverage += new * new * inverse
            rank += where(independent, 1.0, 0.0)
        for first in range(pivot + 1, last + 1):
            ratio = load(products, pivot, first) * inverse
            store(vectors, load(vectors, 1, first) - ratio * new, 1, first)
            for second in range(first, last + 1):
                reduced = load(products, first, second) - ratio * load(products, pivot, second)
                store(products, reduced, first, second)
    return n, mean, spread, signal, leverage, at_least(load(products, last, last), 0.0), rank
