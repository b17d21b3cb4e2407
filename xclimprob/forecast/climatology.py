"""Each fold's fitted climatology: the forecast that knows only the training years."""

import xarray as xr

from xclimprob.cube.time.folds import Folds, along_time, folds_of
from xclimprob.engine.apply import In, Out, working_dtype
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import STUDENT, new_forecast
from xclimprob.kernels.climatology import plain_climatology, rainfall_climatology
from xclimprob.kernels.compiler.lanes import LANES
from xclimprob.kernels.folds import FEWEST_YEARS

_TRANSFORM = ("power", "lower_bound")


def fit_climatology(record: xr.DataArray, folds: Folds, rainfall: str) -> dict[str, xr.DataArray]:
    """Fit every fold of a record along ``training_time``; the results have no time labels.

    ``rainfall`` is "no", "declared", or "detected", which leaves anomalies uncensored.
    """
    inputs = [In(record, ["training_time"], working_dtype(record))]
    out = Out(working_dtype(record), {"time": len(folds.times)})
    if rainfall == "no":
        results = folds.apply(plain_climatology, inputs, [out] * 3, lanes=LANES)
    else:
        certain = rainfall == "declared"
        results = folds.apply(rainfall_climatology, inputs, [out] * 6, certain, lanes=LANES)
    return dict(zip((*STUDENT, *_TRANSFORM, "dry_share"), results, strict=False))


def fitted_climatology(forecast: xr.Dataset, baseline: tuple[int, int] | None = None) -> xr.Dataset:
    """The climatology of all observed years, or of a baseline period, as a forecast itself."""
    if baseline is None and "climatology_mu" in forecast:
        variables = {name: forecast[f"climatology_{name}"] for name in STUDENT}
        variables |= {name: forecast[name] for name in _TRANSFORM if name in forecast}
        return _as_forecast(variables, forecast)
    return along_time(lambda timed: _refit(timed, baseline), forecast)


def _refit(forecast: xr.Dataset, baseline: tuple[int, int] | None) -> xr.Dataset:
    folds = folds_of(forecast, baseline)
    years = folds.training_times.years
    if baseline and len({y for y in years if baseline[0] <= y <= baseline[1]}) <= FEWEST_YEARS:
        raise InputError(
            f"The baseline {baseline[0]}–{baseline[1]} holds too few observed years. Choose at "
            f"least {FEWEST_YEARS + 1} from {years.min()}–{years.max()}."
        )
    rainfall = forecast.attrs.get("rainfall", "declared") if "power" in forecast else "no"
    variables = fit_climatology(forecast["training_observed"], folds, rainfall)
    variables.pop("dry_share", None)
    return _as_forecast(variables, forecast).assign_coords(time=forecast["time"])


def _as_forecast(variables: dict[str, xr.DataArray], source: xr.Dataset) -> xr.Dataset:
    validation = source.attrs.get("validation", "none")
    return new_forecast(
        variables, like=source, method="climatology", validation=validation, seal=False
    )
