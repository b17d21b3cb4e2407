"""One cell's forecast from its fold's moments and the pooled weights."""

import numpy as np

from xclimprob.kernels.borrowing.moments import MEAN, NEW, SCALE, SQUARES, Fold
from xclimprob.kernels.borrowing.records import Borrowed, Inputs, Outputs
from xclimprob.kernels.borrowing.series import Predictors
from xclimprob.kernels.borrowing.weights import (
    BAR,
    FIRST_MODEL,
    NOISE,
    STEPS,
    TREND,
    TREND_BAR,
    WEIGHT,
    refine,
)
from xclimprob.kernels.compiler.jit import Array, inline
from xclimprob.kernels.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    at_least,
    at_most,
    finite,
    load,
    prefetch,
    splat,
    sqrt,
    store,
    where,
)
from xclimprob.kernels.seasonal.pairs import Sums
from xclimprob.kernels.seasonal.regression import FAR, Options, flags, uncensor

Where = tuple[int, int, int]  # group, time and first cell


@inline
def predict(
    inputs: Inputs,
    outputs: Outputs,
    borrowed: Borrowed,
    options: Options,
    x: Predictors,
    space: Fold,
    n: Lanes,
    origin: Lanes,
    at: Where,
) -> None:
    """Adjust the pooled weights to the cell's own evidence, and predict with them."""
    group, time, cell = at
    first = group * (len(borrowed.bars) - 1)
    n, per_dof, models = _set_evidence(borrowed.bars, n, space)
    # A cell with no neighbours to speak for it shrinks smoothly, as the cell-by-cell fit does.
    alone, steps = borrowed.alone, STEPS if borrowed.alone else 1
    share, spent = refine(space.moments, space.work, borrowed.limits, steps, models, alone)
    spent += load(space.work, WEIGHT, 0) * load(space.moments, 0, 0)
    # Sums of squares are 1 here, so a value's own sd is the root of 1 / (n - 1).
    signal, covariance = _stack(space, FAR * sqrt(per_dof) if options.rain else splat(np.inf))
    fitted = (share - 1.0 + 2.0 * covariance) * per_dof
    leverage = where(fitted > 1e-11, signal * signal / fitted, 0.0)

    sums = _first_model_sums(x, space.values, n, origin)
    mean, spread, gain = sums.mean_z, sums.zz, splat(1.0)
    dry = load(inputs.dry_share, time, cell) if options.rain else splat(0.0)
    if any_lane(abs(dry) > 0.0):
        explained = at_least(1.0 - share, 0.0)
        mean, spread, gain, latent = uncensor(sums, gain, explained, dry)
        share += explained - latent
    # The training error is too small by as much again as the weights' error.
    residual = spread * share * per_dof * (1.0 + spent)
    intercept_error, weight_error = residual / n, residual * spent * leverage
    variance = residual + intercept_error + weight_error
    noise = gain * gain * sums.zz * _member_noise(inputs.noise, first, time, cell, x, space)
    ensemble_error = at_least(noise, -0.5 * variance) + 0.0 * n
    mu = mean + gain * sqrt(sums.zz) * signal + 0.0 * n
    flag = where(finite(mu), flags(sums, load(inputs.predictor, first, time, cell), options), 0.0)
    write(outputs, mu, sqrt(variance + ensemble_error), n - 1.0, flag, at)
    if len(outputs.terms):
        store(outputs.terms, intercept_error, 0, group, time, cell)
        store(outputs.terms, weight_error, 1, group, time, cell)
        store(outputs.terms, ensemble_error, 2, group, time, cell)


@inline
def write(outputs: Outputs, mu: Lanes, sigma: Lanes, dof: Lanes, flag: Lanes, at: Where) -> None:
    group, time, cell = at
    for array, value in ((outputs.mu, mu), (outputs.sigma, sigma), (outputs.dof, dof)):
        store(array, value, group, time, cell)
        prefetch(array, group, time, cell + 2 * LANES - 1)
    store(outputs.flag, flag, group, time, cell)
    prefetch(outputs.flag, group, time, cell + 2 * LANES - 1)


@inline
def _set_evidence(bars: Array, n: Lanes, space: Fold) -> tuple[Lanes, Lanes, Lanes]:
    """Set a cell's noise and bars. Returns n (NaN without a model), 1 / (n - 1) and the models."""
    count, models, bar = len(space.moments), splat(0.0), splat(0.0)
    for j in range(FIRST_MODEL, count, 2):
        models += where(finite(load(space.values, SQUARES, j)), 1.0, 0.0)
    for present in range(len(bars)):
        bar = where(models == present, bars[present], bar)
    n = where(models > 0.0, n, np.nan)
    per_dof = 1.0 / (n - 1.0)
    for j in range(1, count):
        store(space.work, per_dof, NOISE, j)
        store(space.work, bar, BAR, j)
    store(space.work, at_least(bar, TREND_BAR), BAR, TREND)
    return n, per_dof, models


@inline
def _stack(space: Fold, limit: Lanes) -> tuple[Lanes, Lanes]:
    """The weighted sum of the new values, and that sum's covariance with the observations."""
    signal = covariance = splat(0.0)
    for j in range(1, len(space.moments)):
        weight, scale = load(space.work, WEIGHT, j), load(space.values, SCALE, j)
        departure = (load(space.values, NEW, j) - load(space.values, MEAN, j)) * scale
        signal += where(scale > 0.0, weight * at_least(at_most(departure, limit), -limit), 0.0)
        covariance += weight * load(space.moments, 0, j)
    return signal, covariance


@inline
def _member_noise(
    noise: Array, first: int, time: int, cell: int, x: Predictors, space: Fold
) -> Lanes:
    """What a changed ensemble size adds to the variance of the weighted sum."""
    total = splat(0.0)
    for j in range(FIRST_MODEL, len(space.moments), 2):
        model = first + (j - FIRST_MODEL) // 2
        prefetch(noise, model, time, cell + 2 * LANES - 1)
        added = load(noise, model, time, cell)
        # How much of the members' noise outlives smoothing is not known; assume the wider case.
        regional = where(added > 0.0, load(space.work, WEIGHT, j + 1), 0.0)
        slope = (load(space.work, WEIGHT, j) + regional) * load(space.values, SCALE, j)
        slope *= load(x.scaling, 1, j)
        total += where(finite(added), slope * slope * added, 0.0)
    return total


@inline
def _first_model_sums(x: Predictors, values: Array, n: Lanes, origin: Lanes) -> Sums:
    """The fold's statistics in the data's own units, but for the cross product."""
    scale = load(x.scaling, 1, FIRST_MODEL)
    sd = where(scale > 0.0, 1.0 / scale, 0.0)
    return Sums(
        n,
        load(x.scaling, 0, FIRST_MODEL) + sd * load(values, MEAN, FIRST_MODEL),
        origin + load(values, MEAN, 0),
        sd * sd * load(values, SQUARES, FIRST_MODEL),
        load(values, SQUARES, 0),
        splat(0.0),
    )
