"""The modes behind a ``pcr`` or ``cca`` forecast, for inspection."""

import numpy as np
import xarray as xr

from xclimprob.cube.space.places import area_weights
from xclimprob.cube.time.periods import periods_of
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import describe
from xclimprob.seasonal.carried import carries_fit, training_of
from xclimprob.seasonal.methods.patterns import area_of, field_names
from xclimprob.seasonal.training import at_times

_TIME = "hindcast_time"


def modes(forecast: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if not (isinstance(forecast, xr.Dataset) and carries_fit(forecast) and "modes" in forecast):
        raise InputError(
            'Modes belong to the result of regress_downscale with method "pcr" or "cca", before '
            "mme_combine."
        )
    targets = periods_of(forecast)
    if not targets.one_a_year:
        raise InputError("Each season has its own modes; select the times of one season first.")
    training, settings = training_of(forecast)
    season = training.drop_dims("time")
    season = season.isel({_TIME: periods_of(season, _TIME).in_seasons_of(targets)})
    record = season["training_observed"].rename(training_time=_TIME)
    record = at_times(record, _TIME, season[_TIME].values)
    scores = season["predictor_scores"]
    observed_scores = season.get("observed_scores", scores)

    found = {"predictor_scores": scores}
    for name in field_names(season):
        prefix = name.replace("hindcast", "predictor")
        found[f"{prefix}_pattern"], found[f"{prefix}_variance"] = _regressed(
            season[name], scores, area_of(season, name)
        )
    found["observed_pattern"], found["observed_variance"] = _regressed(
        record, observed_scores, area_weights(record)
    )
    if "observed_scores" in season:
        found["observed_scores"] = observed_scores
        found["correlation"] = _correlation(scores, observed_scores)
    quantity, units = describe(forecast)
    attrs = {"method": settings.method, "quantity": quantity, "quantity_units": units}
    result = xr.Dataset(found, attrs=attrs).rename({_TIME: "time"})
    if "model" not in forecast.dims:
        label = {"model": forecast["model"].variable} if "model" in forecast.coords else {}
        result = result.isel(model=0).assign_coords(label)
    return result.assign_coords(mode=np.arange(1, result.sizes["mode"] + 1))


def _anomaly(series: xr.DataArray) -> xr.DataArray:
    """Zero where missing. On dask, ``mean`` would warn of every empty cell and unused mode."""
    return (series - series.sum(_TIME) / series.count(_TIME).clip(min=1)).fillna(0)


def _correlation(first: xr.DataArray, second: xr.DataArray) -> xr.DataArray:
    a, b = (_anomaly(s.where((first + second).notnull())) for s in (first, second))
    scale = ((a * a).sum(_TIME) * (b * b).sum(_TIME)) ** 0.5
    return ((a * b).sum(_TIME) / scale.where(scale > 0)).drop_attrs(deep=False)


def _regressed(
    field: xr.DataArray, scores: xr.DataArray, area: xr.DataArray
) -> tuple[xr.DataArray, xr.DataArray]:
    """The field's anomaly per standard deviation of each mode, and the variance that explains."""
    present = field.notnull()
    count = xr.dot(present * 1.0, scores.notnull() * 1.0, dim=_TIME).where(lambda n: n > 1)
    anomaly, series = _anomaly(field), scores.fillna(0)
    total, squares = (xr.dot(present * 1.0, series**power, dim=_TIME) for power in (1, 2))
    spread = (squares - total**2 / count).where(lambda value: value > 0)
    pattern = xr.dot(series, anomaly, dim=_TIME) / np.sqrt(spread * (count - 1))
    variance = (anomaly**2).sum(_TIME) / (count - 1)
    share = (area * pattern**2).sum(area.dims, min_count=1) / (area * variance).sum(
        area.dims
    ).where(lambda v: v > 0)
    pattern.attrs = {"long_name": "anomaly per standard deviation of the mode"}
    share.attrs = {"long_name": "share of the field's variance", "units": "1"}
    return pattern, share
