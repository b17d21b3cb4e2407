"""How a forecast carries its predictors, so that later steps can refit from it alone."""

import re
from collections.abc import Hashable, Sequence

import xarray as xr

from xclimprob.cube.quantities import is_rainfall
from xclimprob.cube.space.places import area_weights, place_of
from xclimprob.cube.space.regrid import regrid
from xclimprob.cube.time.folds import folds_of
from xclimprob.engine.aligned import extended
from xclimprob.engine.sources import thinned
from xclimprob.seasonal.methods.borrowing import borrows
from xclimprob.seasonal.methods.borrowing_summary import summarise
from xclimprob.seasonal.training import (
    Variables,
    ensemble_mean,
    ensemble_statistics,
    renamed_time,
    rooted,
)

_LONG_NAMES = {
    "predictor_mean": "ensemble mean of the predictor",
    "predictor_variance": "variance of the predictor between members",
    "predictor_members": "number of members",
    "predictor_noise": "sampling variance of the ensemble mean beyond the hindcasts'",
    "hindcast_variance": "variance of the predictor between members, for refitting",
}


def with_local_predictors(
    training: xr.Dataset, cube: xr.DataArray, further: Sequence[xr.DataArray]
) -> xr.Dataset:
    """Add the ensemble's statistics at the observed places; members are never interpolated."""
    record = training["training_observed"]
    transformed = "power" in training
    rain = transformed and (training.attrs["slope"] == "positive" or is_rainfall(cube))
    own = ensemble_statistics(cube, folds_of(training), rain)
    further = [rooted(m, m)[0] if transformed and is_rainfall(m) else m for m in further]
    local = {
        name: regrid(array, record, method="nearest" if array.dtype.kind == "i" else "bilinear")
        for name, array in own.items()
    }
    if further:
        means = [local["predictor_mean"], *(regrid(mean, record) for mean in further)]
        joined = xr.concat(
            xr.broadcast(*means), "predictor", coords="minimal", compat="override", join="exact"
        )
        local = {n: a for n, a in local.items() if n == "predictor_members"} | {
            "predictor_mean": joined
        }
    local["hindcast"] = renamed_time(local["predictor_mean"], "hindcast_time")
    if training.attrs["method"] == "emos" and "predictor_variance" in local:
        local["hindcast_variance"] = renamed_time(local["predictor_variance"], "hindcast_time")
    training = _assigned(training, local)
    if rain:
        training.variables["predictor_mean"].attrs["long_name"] += ", to the power 1/4 if an amount"
    if not borrows(training):
        return training

    def mean_at(strides: dict[Hashable, slice]) -> xr.DataArray | None:
        if (sparse := thinned(cube, strides)) is None:
            return None
        mean = ensemble_mean(sparse)
        return renamed_time(rooted(mean, mean)[0] if rain else mean, "hindcast_time")

    field = renamed_time(own["predictor_mean"], "hindcast_time")
    return training.assign_coords(summarise(field, training, mean_at))


def with_fields(
    training: xr.Dataset, cube: xr.DataArray, further: Sequence[xr.DataArray]
) -> xr.Dataset:
    """Add each predictor's ensemble mean on its own domain: ``hindcast``, ``hindcast2`` and on."""
    own = ensemble_statistics(cube, folds_of(training))
    fields = {"hindcast": _stored_field(own["predictor_mean"], "predictor")}
    for number, mean in enumerate(further, 2):
        fields[f"hindcast{number}"] = _stored_field(mean, f"predictor{number}")
    if "predictor_members" in own:
        fields["predictor_members"] = own["predictor_members"].max(place_of(cube).dims)
    return _assigned(training, fields)


def field_names(forecast: xr.Dataset) -> list[str]:
    return [str(name) for name in forecast.data_vars if re.fullmatch(r"hindcast\d*", str(name))]


def area_of(forecast: xr.Dataset, name: str) -> xr.DataArray:
    """The area weights of a stored predictor field."""
    return forecast[name.replace("hindcast", "predictor") + "_area"].reset_coords(drop=True)


def _stored_field(field: xr.DataArray, prefix: str) -> xr.DataArray:
    """A predictor under place names of its own, so that selecting a place leaves it whole."""
    place = place_of(field)
    along = [n for n, c in field.coords.items() if c.dims and set(c.dims) <= set(place.dims)]
    names = {name: f"{prefix}_{name}" for name in (*place.dims, *along)}
    stored = field.assign_coords({f"{prefix}_area": area_weights(field).variable}).rename(names)
    # With their CF attributes these would be taken for the forecast's own coordinates.
    bare = {names[n]: (stored[names[n]].dims, stored[names[n]].data) for n in along}
    return renamed_time(stored.assign_coords(bare), "hindcast_time")


def _assigned(training: xr.Dataset, arrays: Variables) -> xr.Dataset:
    training = extended(training, arrays)
    for name in arrays:
        words = _LONG_NAMES.get(name, "ensemble mean of the predictor, for refitting")
        training.variables[name].attrs, training.variables[name].encoding = {"long_name": words}, {}
    return training
