"""``regress_downscale``: from model hindcasts and observations to a forecast per model."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import is_rainfall
from xclimprob.cube.roles import as_cube
from xclimprob.cube.time.folds import validation_name
from xclimprob.cube.time.matching import in_observed_season, match_observations
from xclimprob.cube.time.periods import periods_of
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import is_forecast, new_forecast
from xclimprob.seasonal.flags import checked_flags
from xclimprob.seasonal.methods.borrowing import checked_neighbourhood
from xclimprob.seasonal.methods.patterns import spelled_modes
from xclimprob.seasonal.methods.table import method_named
from xclimprob.seasonal.predictors import as_index, matched_predictor, same_quantity
from xclimprob.seasonal.stored_predictors import with_fields, with_local_predictors
from xclimprob.seasonal.training import observed_part


def regress_downscale(
    models: xr.Dataset | xr.DataArray,
    obs: xr.Dataset | xr.DataArray,
    *,
    method: str,
    cv: int | str,
    predictors: Sequence[xr.Dataset | xr.DataArray],
    neighbourhood: float | None,
    modes: int | Sequence[int] | None,
    spread: str,
    rainfall: bool | None,
    same_variable: bool | None,
    variable: str | None,
    roles: Mapping[str, str] | None,
) -> xr.Dataset:
    if isinstance(predictors, xr.DataArray | xr.Dataset):
        predictors = [predictors]
    chosen, validation = method_named(method, bool(predictors)), validation_name(cv)
    _check_spread(spread, method, bool(predictors))
    if predictors and neighbourhood:
        raise InputError("Several predictors are fitted place by place; leave neighbourhood out.")
    settings = {
        "method": method,
        "neighbourhood": checked_neighbourhood(0 if predictors else neighbourhood, method),
        "modes": spelled_modes(modes, method),
        "spread": spread,
    }
    cube = _hindcasts(models, variable, roles)
    obs = _observations(obs, variable, roles)
    cube = as_index(in_observed_season(cube, obs), obs)
    if rainfall is None:
        rain = "detected" if is_rainfall(obs) else "no"
    else:
        rain = "declared" if rainfall else "no"
    positive = same_quantity(cube, obs) if same_variable is None else same_variable
    if "time" in cube.coords:
        periods_of(cube).require_seasons("a fit")
    training = observed_part(match_observations(obs, cube), cube, validation, rain)
    training.attrs.update(settings, slope="positive" if positive and not predictors else "free")

    if "model_season" in cube.attrs:
        training.attrs["model_season"] = cube.attrs["model_season"]

    each = (
        cube
        if "model" in cube.dims
        else cube.drop_vars("model", errors="ignore").expand_dims("model")
    )
    further = [matched_predictor(as_index(as_cube(more), obs), each) for more in predictors]
    training = (with_local_predictors if chosen.local else with_fields)(training, each, further)
    fitted = chosen.fit(training)
    fitted["flag"] = checked_flags(fitted, training)
    fitted["settings_id"] = _settings_id(training)
    forecast = new_forecast(fitted, like=obs, method=method, validation=validation, beside=training)
    if "model" in cube.dims:
        return forecast
    name = {"model": cube["model"].variable} if "model" in cube.coords else {}
    return forecast.isel(model=0).assign_coords(name)


def _settings_id(training: xr.Dataset) -> xr.DataArray:
    """Joining forecasts keeps only the first one's attributes, but each model's number."""
    number = zlib.crc32(repr(sorted(training.attrs.items())).encode()) >> 8
    numbers = np.full(training.sizes["model"], number, np.int32)
    return xr.DataArray(
        numbers, dims="model", attrs={"long_name": "checksum of the fit's settings"}
    )


def _check_spread(spread: str, method: str, several_predictors: bool) -> None:
    if spread not in ("student", "apcc"):
        raise InputError(f'spread must be "student" or "apcc", not {spread!r}.')
    if spread == "apcc" and method != "ols":
        raise InputError('APCC\'s four-term Gaussian is for least squares; add method="ols".')
    if spread == "apcc" and several_predictors:
        raise InputError("APCC's four-term Gaussian is for one predictor; leave spread out.")


def _hindcasts(
    models: xr.Dataset | xr.DataArray, variable: str | None, roles: Mapping[str, str] | None
) -> xr.DataArray:
    if is_forecast(models):
        raise InputError("This is a forecast already; call regress_downscale on the models' cube.")
    cube = as_cube(models, variable=variable, roles=roles)
    if "time" in cube.coords and "time" not in cube.dims:
        raise InputError(
            "The models hold a single time, and a fit needs their hindcasts too. Downscale all "
            "years, then select the one you want from the forecast."
        )
    if "true" in (cube.attrs.get("free_running"), models.attrs.get("free_running")):
        raise InputError(
            "These are free-running climate models, whose years are not in step with observed "
            "years, so regression would erase their change. "
            "Use .prob.delta_downscale(obs, period, baseline)."
        )
    return cube


def _observations(
    obs: xr.Dataset | xr.DataArray, variable: str | None, roles: Mapping[str, str] | None
) -> xr.DataArray:
    """The observations, under those of the user's overrides that apply to them too."""
    named = variable if isinstance(obs, xr.Dataset) and variable in obs.data_vars else None
    shared = {
        role: name for role, name in (roles or {}).items() if name in obs.coords or name in obs.dims
    }
    return as_cube(obs, variable=named, roles=shared or None)
