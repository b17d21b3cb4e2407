"""The forecast that knows nothing but the observed trend."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xclimprob.cube.time.folds import Folds, folds_of
from xclimprob.cube.time.periods import Periods, in_days
from xclimprob.engine.apply import In, Out, working_dtype
from xclimprob.errors import InputError
from xclimprob.forecast.bounds import limits_in
from xclimprob.forecast.climatology import fit_climatology, tempered
from xclimprob.forecast.dataset import CLIMATOLOGY, SCALE, STUDENT, new_forecast
from xclimprob.forecast.decadal import regress_on_years
from xclimprob.kernels.compiler.lanes import LANES
from xclimprob.kernels.seasonal.regression import Options, regress
from xclimprob.verify.inputs.options import Subject
from xclimprob.verify.inputs.pairing import pair
from xclimprob.verify.inputs.subjects import as_subject


def trend_only(obj: Subject, obs: Subject | None = None) -> xr.Dataset:
    """See ``.prob.trend_only``."""
    return trend_of(pair(as_subject(obj), obs).truth)


def trend_of(truth: xr.Dataset) -> xr.Dataset:
    """Each fold's shrinkage regression on the year, which is climatology without a trend."""
    if "training_observed" not in truth:
        raise InputError("A trend needs the observed record; pass the observations as obs")
    if in_days(truth):
        raise InputError("A trend is no reference for days or weeks; leave reference= out")
    record, folds = truth["training_observed"], folds_of(truth)
    limits = limits_in(truth)
    climate = fit_climatology(record, folds, limits)
    if (folds.times.months or 1) >= 12:
        fitted = regress_on_years(climate | {"training_observed": record}, folds)
    else:
        fitted = _of_seasons(record, folds, climate, rain=limits is not None)
    climate |= {f"climatology_{name}": climate[name] for name in STUDENT}
    variables = tempered({name: fitted[name] for name in STUDENT}, climate)
    variables |= {name: climate[name] for name in (*CLIMATOLOGY, *SCALE) if name in climate}
    variables |= {"observed": truth["observed"], "training_observed": record}
    trend = new_forecast(variables, like=truth, method="trend", validation=folds.validation)
    return trend.assign_attrs(rainfall=limits.rainfall if limits else "no")


def _of_seasons(
    record: xr.DataArray, folds: Folds, climate: dict[str, xr.DataArray], rain: bool
) -> dict[str, xr.DataArray]:
    dtype = working_dtype(record)

    def years(periods: Periods, dim: str) -> In:
        elapsed = periods.decimal_years - folds.training_times.decimal_years[0]
        return In(xr.DataArray(elapsed[None], dims=("predictor", dim)), ["predictor", dim], dtype)

    no_noise = years(folds.training_times[[0] * len(folds.times)], "time")
    unused = xr.DataArray(np.zeros(len(folds.times)), dims="time")
    inputs = [
        years(folds.times, "time"),
        years(folds.training_times, "training_time"),
        no_noise,
        In(record, ["training_time"], dtype),
        *(In(climate.get(name, unused), ["time"], dtype) for name in ("power", "dry_share")),
    ]
    sizes: dict[Hashable, int] = {"predictor": 1, "time": len(folds.times)}
    options = Options(shrink=True, four_terms=False, positive=False, rain=rain)
    outputs = [*[Out(dtype, sizes)] * 3, Out(np.int8, sizes)]
    fitted = folds.apply(regress, inputs, outputs, options, lanes=LANES)
    return {name: part.squeeze("predictor") for name, part in zip(STUDENT, fitted, strict=False)}
