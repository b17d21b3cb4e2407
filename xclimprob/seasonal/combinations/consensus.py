"""The ``skill`` combination of methods that report each model's evidence."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.time.folds import FORWARD, folds_of
from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.errors import InputError
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import FEWEST_YEARS, Plan
from xclimprob.seasonal.combinations import pooling
from xclimprob.seasonal.methods.patterns import field_names
from xclimprob.seasonal.settings import Settings
from xclimprob.seasonal.training import Variables, at_times

_DISTRIBUTION = ("mu", "sigma", "dof", "value", "evidence")


def combine(
    fit: Callable[[xr.Dataset, Settings], Variables],
    forecast: xr.Dataset,
    settings: Settings,
    weights: xr.DataArray,
) -> Variables:
    """Rerun the method on the models' mean, which has as much prior weight as all of them."""
    names = [name for name in _DISTRIBUTION if name in forecast]
    consensus = fit(_mean_model(forecast, weights), settings)
    unlabelled = forecast.drop_vars("model", errors="ignore")
    candidates = xr.Dataset(
        {name: _joined(consensus[name], unlabelled[name]) for name in names}, attrs=forecast.attrs
    )
    present = weights * unlabelled["evidence"].notnull().reset_coords(drop=True)
    prior = _joined(present.sum("model").expand_dims("model"), present)
    return pooling.by_evidence(candidates, prior)


def _joined(first: xr.DataArray, rest: xr.DataArray) -> xr.DataArray:
    return xr.concat([first, rest], "model", coords="minimal", compat="override", join="exact")


def _mean_model(forecast: xr.Dataset, weights: xr.DataArray) -> xr.Dataset:
    """Training data for one model, the weighted mean of the standardised ones."""
    mean: Variables = {}
    for name in field_names(forecast):
        if "predictor_mean" not in forecast and weights.dims != ("model",):
            raise InputError('With pattern methods, "skill" takes one weight for each model.')
        mean[name], factor = _standardised_mean(forecast, forecast[name], weights)
    if "predictor_mean" in forecast:
        now = _at_times(factor, forecast)
        mean["predictor_mean"] = _at_times(mean["hindcast"], forecast)
        for name, scale in {
            "hindcast_variance": factor,
            "predictor_variance": now,
            "predictor_noise": now,
        }.items():
            if name in forecast:
                mean[name] = (scale**2 * forecast[name]).sum("model", min_count=1)
    single = {name: array.expand_dims("model") for name, array in mean.items()}
    return forecast.drop_dims("model").assign(single)


def _at_times(array: xr.DataArray, forecast: xr.Dataset) -> xr.DataArray:
    return at_times(array.rename(hindcast_time="time"), "time", forecast["time"].values)


def _standardised_mean(
    forecast: xr.Dataset, hindcast: xr.DataArray, weights: xr.DataArray
) -> list[xr.DataArray]:
    """The mean, and each model's factor in it."""
    folds = folds_of(
        forecast.drop_dims("time").assign_coords(time=hindcast["hindcast_time"].values)
    )
    _, plans = next(folds.paired_with(hindcast["hindcast_time"]).by_lead())
    dtype, times = working_dtype(hindcast), {"hindcast_time": hindcast.sizes["hindcast_time"]}
    return apply_kernel(
        _average,
        [In(hindcast, ["model", "hindcast_time"], float), In(weights, ["model"], float)],
        [Out(dtype, times), Out(dtype, {"model": hindcast.sizes["model"], **times})],
        plans,
        FEWEST_YEARS if folds.validation == FORWARD else np.inf,
    )


@np.errstate(divide="ignore", invalid="ignore")
def _average(
    values: Array, weights: Array, mean: Array, factor: Array, plans: Sequence[Plan], years: float
) -> None:
    """Each model's first so many ``years`` set its scale, which no observation enters."""
    for plan in plans:
        past = values[:, plan.hindcast]
        counted = (np.isfinite(past).cumsum(axis=1) <= years) & (weights[:, None] > 0)
        past = np.where(counted, past, np.nan)
        count = np.isfinite(past).sum(axis=1, keepdims=True)
        centre = np.nansum(past, axis=1, keepdims=True) / count
        sd = np.sqrt(np.nansum((past - centre) ** 2, axis=1, keepdims=True) / (count - 1))
        anomaly = values[:, plan.times] - centre
        share = np.where(np.isfinite(anomaly + sd), weights[:, None], 0)
        # Keeping the models' usual variance keeps each cell's weight in a field's modes.
        usual = np.exp(
            np.nansum(np.log(sd, where=sd > 0, out=0 * sd), axis=0) / (sd > 0).sum(axis=0)
        )
        scale = np.where(sd > 0, usual / sd, 0) * share / share.sum(axis=0)
        factor[:, plan.times] = scale
        mean[plan.times] = (scale * np.nan_to_num(anomaly)).sum(axis=0)
