"""A user's own regressor, with our folds, rain transform and spread."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.space.places import place_of
from xclimprob.cube.time.folds import folds_of
from xclimprob.cube.time.periods import periods_of
from xclimprob.engine.apply import In, Out, apply_kernel
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import STUDENT
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import FEWEST_YEARS
from xclimprob.kernels.seasonal.regression import FAR, NO_VARIANCE, OUTSIDE_RANGE
from xclimprob.seasonal.methods.borrowing_summary import strides_of
from xclimprob.seasonal.methods.linear import result_dtype
from xclimprob.seasonal.settings import Regressor, Settings
from xclimprob.seasonal.training import Variables

# Each fold's training years are dealt into this many groups, each predicted from the others.
_SPLITS = 5
# The held-out predictions of so many places are kept, to show how far the models agree.
_SAMPLE_SIZE = 256
_HELD_OUT = ("held_out_part", "held_out_year", "held_out_place")


def described(regressor: Any) -> str:
    """The regressor in words, the same in every process."""
    usable = all(callable(getattr(regressor, name, None)) for name in ("fit", "predict"))
    if isinstance(regressor, type) or not usable:
        raise InputError(
            f"method={regressor!r} is neither a method's name nor a regressor. Give an object "
            "with fit(X, y) and predict(X), as in method=sklearn.linear_model.Ridge()."
        )
    if type(regressor).__repr__ is object.__repr__:
        return type(regressor).__name__
    return " ".join(re.sub(r" at 0x\w+", "", repr(regressor)).split())


@dataclass(frozen=True)
class _Job:
    regressor: Any
    each_place: bool
    paired: Array  # each training time's index among the hindcasts, or -1
    sample: Array  # positions among the flattened places


def fit(training: xr.Dataset, settings: Settings) -> Variables:
    """One task for each model, which sees all places."""
    record, dtype = training["training_observed"], result_dtype(training)
    place = {dim: record.sizes[dim] for dim in place_of(record).dims}
    folds = folds_of(training)

    def whole(array: xr.DataArray, *core: str) -> In:
        sizes = {
            dim: size for dim, size in {"predictor": 1, **place}.items() if dim in (*core, *place)
        }
        absent = {dim: size for dim, size in sizes.items() if dim not in array.dims}
        return In(array.expand_dims(absent), [*core, *place], float)

    transform = training["power"] if "power" in training else xr.ones_like(training["observed"])
    positions = xr.Variable(
        tuple(place),
        np.arange(np.prod([*place.values()], dtype=int)).reshape(tuple(place.values())),
    )
    job = _Job(
        settings.estimator,
        settings.places == "each",
        folds.training_times.positions_in(periods_of(training, "hindcast_time")),
        positions.isel(strides_of(record, place_of(record), _SAMPLE_SIZE)).values.ravel(),
    )
    years = np.unique(folds.training_times.time_of_year, return_counts=True)[1].max()
    time = {"time": training.sizes["time"]}
    held_out = time | dict(zip(_HELD_OUT, (2, int(years), job.sample.size), strict=True))
    results = folds.apply(
        _fit_model,
        [
            whole(training["predictor_mean"], "time", "predictor"),
            whole(training["hindcast"], "hindcast_time", "predictor"),
            whole(record, "training_time"),
            whole(transform, "time"),
            *(whole(training[f"climatology_{name}"], "time") for name in STUDENT),
        ],
        [*[Out(dtype, time | place)] * 3, Out(np.int8, time | place), Out(dtype, held_out)],
        job,
        "power" in training,
        tile_cells=1,
    )
    *fitted, sample = results
    ordered = [array.transpose("model", "time", ..., *place) for array in fitted]
    return dict(zip((*STUDENT, "flag", "held_out"), [*ordered, sample], strict=True))


@np.errstate(divide="ignore", invalid="ignore")
def _fit_model(*arguments: Any) -> None:
    *arrays, held_out, plans, job, rain = arguments
    now, past = (a.reshape(*a.shape[:2], -1) for a in arrays[:2])
    observed, power, centre, scale, freedom, mu, sigma, dof, flag = (
        a.reshape(len(a), -1) for a in arrays[2:]
    )
    mu[:] = sigma[:] = dof[:] = held_out[:] = np.nan
    flag[:] = 0
    for plan in plans:
        at = job.paired[plan.rows]
        x = np.where(at[:, None, None] >= 0, past[at], np.nan)
        for time, rows in zip(plan.times, map(np.flatnonzero, plan.mask), strict=True):
            # From here on, nothing sees an observation that the fold leaves out.
            y = observed[plan.rows[rows]]
            y = np.where(power[time] < 1, np.maximum(y, 0) ** power[time], y)
            y = np.where(np.isfinite(observed[plan.rows[rows]]), y, np.nan)
            mean, sd = _moments(y)
            y = (y - mean) / np.where(sd > 0, sd, np.inf)
            paired = np.isfinite(y + x[rows].sum(axis=1))
            paired &= (count := paired.sum(axis=0)) >= FEWEST_YEARS
            used = paired.any(axis=0) & np.isfinite(now[time].sum(axis=0))
            if not used.any():
                continue
            y, known = np.where(paired, y, np.nan), np.where(paired[:, None], x[rows], np.nan)
            offset, size = _moments(y)
            signal, marks = _predicted(known, y, now[time][None], job, FAR if rain else np.inf)
            predicted, truth = _held_out(known, y, job, FAR if rain else np.inf)
            # Both sets of errors hold the sampling error of the mean, which so cancels.
            misfit, usual = (np.nansum(e * e, axis=0) for e in (truth - predicted, truth))
            ratio = np.where(usual > 0, misfit / usual, 1) * (1 + 1 / count) * size**2
            # The climatology has the latent scale of censored rain.
            unit = scale[time] / np.sqrt(1 + 1 / (freedom[time] + 1))
            mu[time, used] = (centre[time] + unit * (offset + signal[0]))[used]
            sigma[time, used] = (unit * np.sqrt(ratio))[used]
            dof[time, used], flag[time, used] = count[used] - 1, marks[0, used]
            held_out[time, ..., 0][:, rows] = predicted[:, job.sample], truth[:, job.sample]


def _moments(values: Array) -> tuple[Array, Array]:
    """The mean and standard deviation over the years present; the latter is 0 for a constant."""
    count = np.isfinite(values).sum(axis=0)
    mean = np.nansum(values, axis=0) / count
    sd = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (count - 1))
    return mean, np.where(sd > 1e-10 * np.abs(mean) + 1e-300, sd, 0)


def _held_out(x: Array, y: Array, job: _Job, limit: float) -> tuple[Array, Array]:
    """Each training year's predicted and true departure from the mean of the other groups."""
    predicted, truth = np.full((2, *y.shape), np.nan)
    years = np.flatnonzero(np.isfinite(y).any(axis=1))
    for split in range(_SPLITS):
        tested = years[split::_SPLITS]
        kept = np.setdiff1d(years, tested)
        truth[tested] = y[tested] - _moments(y[kept])[0]
        predicted[tested] = _predicted(x[kept], y[kept], x[tested], job, limit)[0]
    return predicted + 0 * truth, truth


def _predicted(x: Array, y: Array, new: Array, job: _Job, limit: float) -> tuple[Array, Array]:
    """Departures from the mean of ``y``, and flags. Predictors are (years, predictors, places).

    Undoing the rain transform would magnify a wild predictor, so ``limit`` caps it.
    """
    (centre, scale), (mean, spread) = _moments(x), _moments(y)
    x, new = (
        np.moveaxis((a - centre) / np.where(scale > 0, scale, np.inf), 1, -1) for a in (x, new)
    )
    varies = (scale > 0).any(axis=0) & (spread > 0)
    flag = NO_VARIANCE * ~varies + OUTSIDE_RANGE * (np.abs(new) > FAR).any(axis=-1)
    trained, wanted = np.isfinite(y) & varies, np.isfinite(new).all(axis=-1) & varies
    found = np.zeros(wanted.shape)
    groups: Sequence[Any] = np.flatnonzero(varies).tolist() if job.each_place else [slice(None)]
    for group in groups:
        rows, cases = trained[:, group], wanted[:, group]
        if cases.any():
            regressor = unfitted(job.regressor)
            regressor.fit(x[:, group][rows], (y[:, group] - mean[group])[rows])
            values = np.ravel(regressor.predict(new[:, group][cases].clip(-limit, limit)))
            if values.size != cases.sum() or not np.isfinite(values).all():
                raise InputError("The regressor must predict one finite number for each row of X.")
            found[:, group][cases] = values
    return found, flag


def unfitted(regressor: Regressor) -> Regressor:
    """No fit may learn from another. scikit-learn's own copy also forgets the user's fits."""
    clone = getattr(regressor, "__sklearn_clone__", None)
    return clone() if clone else copy.deepcopy(regressor)


def combine(forecast: xr.Dataset, settings: Settings, weights: xr.DataArray) -> Variables:
    """The mean of the models' predictions, with the smaller error that the held-out years show.

    A forecast cannot hold the regressor, so there is no refit.
    """
    count, dtype = forecast.sizes["model"], forecast["mu"].dtype
    each = {"model": count}
    agreement = apply_kernel(
        _agreement,
        [In(forecast["held_out"], ["model", *_HELD_OUT], float)],
        [Out(float, each | {"other_model": count}), Out(float, each), Out(float, each)],
    )
    inputs = [
        *(In(array, ["model"], float) for array in (*map(forecast.__getitem__, STUDENT), weights)),
        In(forecast["climatology_mu"], (), float),
        *(In(a, [d for d in ("model", "other_model") if d in a.dims]) for a in agreement),
    ]
    return dict(zip(STUDENT, apply_kernel(_stack, inputs, [Out(dtype)] * 3), strict=True))


def _agreement(held_out: Array, products: Array, hits: Array, errors: Array) -> None:
    """Mean products of the held-out predictions with each other and the truth; squared errors."""
    cases = held_out.reshape(len(held_out), 2, -1, held_out.shape[-1]).swapaxes(0, 1)
    known, (predicted, truth) = np.isfinite(cases[0]).astype(float), np.nan_to_num(cases)
    shared = np.einsum("mkt,nkt->mnt", known, known).clip(1)
    products[...] = np.einsum("mkt,nkt->mnt", predicted, predicted) / shared
    hits[...] = (predicted * truth).sum(axis=1) / known.sum(axis=1).clip(1)
    errors[...] = np.square(predicted - truth).sum(axis=1) / known.sum(axis=1).clip(1)


@np.errstate(divide="ignore", invalid="ignore")
def _stack(*arrays: Array) -> None:
    mu, sigma, dof, weight, centre, products, hits, errors, out_mu, out_sigma, out_dof = arrays
    used = np.isfinite(mu) & (weight > 0)
    weight = np.where(used, weight, 0)
    weight /= weight.sum(axis=0)
    together = np.einsum("mc,mnc,nc->c", weight, products, weight)
    apart, hit = np.einsum("mc,mmc->c", weight, products), (weight * hits).sum(axis=0)
    # Averaging cancels noise, so the mean deserves more trust: at most what it would if every
    # model's own prediction were trusted exactly enough.
    gain = np.where(together > 1e-12, np.maximum(np.minimum(hit, apart) / together, 1), 1)
    error = (weight * errors).sum(axis=0)
    saved = apart - gain**2 * together + 2 * (gain - 1) * hit
    # Where every model gives climatology, averaging saves nothing.
    informed = (error > 0) & (used & (mu != centre)).any(axis=0)
    share = np.where(informed, 1 - saved / error, 1).clip(0.1, 1)
    out_mu[...] = centre + gain * (weight * np.where(used, mu - centre, 0)).sum(axis=0)
    out_sigma[...] = np.sqrt(share * (weight * np.where(used, sigma, 0) ** 2).sum(axis=0))
    out_dof[...] = np.fmin.reduce(np.where(used, dof, np.nan), axis=0)
