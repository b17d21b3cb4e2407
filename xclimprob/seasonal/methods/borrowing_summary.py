"""The small summary of the whole domain that a borrowing forecast carries.

It does not vary along ``time`` or the place, so a selection loses none of it.
"""

import math
from collections.abc import Callable, Hashable

import numpy as np
import xarray as xr

from xclimprob.cube.space.places import Place, area_weights, place_of
from xclimprob.cube.time.folds import FORWARD, folds_of
from xclimprob.cube.time.periods import periods_of
from xclimprob.engine import limits
from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.engine.chunks import staged
from xclimprob.kernels.borrowing.fields import MODES, summarise_fields
from xclimprob.kernels.borrowing.lattice import Lattice
from xclimprob.kernels.borrowing.seasons import Calendar, expected_skill
from xclimprob.kernels.seasonal.regression import Options
from xclimprob.seasonal.settings import Settings

# Neighbouring cells share their weather, so more than this add little and cost time.
SAMPLE_SIZE = 4096

# Each array's own dimensions, and what it is.
ARRAYS = {
    "field_modes": (("model", "hindcast_time", "field_mode"), "leading modes of the predictor"),
    "field_regional": (("model", "hindcast_time", "node"), "regional means of the predictor"),
    "neighbour_hindcast": (
        ("model", "predictor", "hindcast_time", "neighbour"),
        "predictors at sampled places",
    ),
    "neighbour_observed": (("training_time", "neighbour"), "observations at sampled places"),
}
# What other seasons suggest, along these dimensions. A single series has it too.
PRIOR, PRIOR_DIMS = "season_prior", ("model", "prior_term", "hindcast_time")
POINTS = ("neighbour_north", "neighbour_east", "neighbour_area")

Points = tuple[np.ndarray, np.ndarray, np.ndarray]
MeanAt = Callable[[dict[Hashable, slice]], xr.DataArray | None]


def summarise(
    field: xr.DataArray, training: xr.Dataset, settings: Settings, mean_at: MeanAt
) -> dict[str, xr.Variable]:
    """Summarise ensemble means on their own place, along ``hindcast_time``, and the training data.

    ``mean_at`` makes the field afresh from the members, at only some places. A single series has
    no neighbours and no field, and so at most the prior.
    """
    hindcast, observed = training["hindcast"], training["training_observed"]
    source, place = place_of(field), place_of(observed)
    if not (place.dims or source.dims):
        x, y = (sampled(array, observed) for array in (hindcast, observed))
        return _season_prior(x, y, (np.zeros(1), np.zeros(1), np.ones(1)), training, settings)
    located = all(p.lat is not None and p.lon is not None for p in (place, source) if p.dims)
    points, field_points = _points(observed, place, located), _points(field, source, located)
    field, hindcast, observed = _samples(field, hindcast, observed, mean_at)
    if not source.dims:
        # An index is all in the local predictor already.
        field = xr.full_like(field, np.nan)

    hindcasts, dtype = periods_of(training, "hindcast_time"), working_dtype(hindcast, observed)
    months = hindcasts.months_after(hindcasts[0])
    seen = _seen(observed, periods_of(training, "training_time").months_after(hindcasts[0]), months)
    lattice = lattice_of(points, settings.neighbourhood)
    modes, regional = apply_kernel(
        summarise_fields,
        [In(field, ["hindcast_time", "neighbour"]), In(seen, ["hindcast_time"], np.int8)],
        [
            Out(dtype, {"hindcast_time": len(months), name: size})
            for name, size in (("field_mode", MODES), ("node", lattice.size))
        ],
        months,
        field_points,
        lattice,
        settings.validation == FORWARD,
    )
    arrays = zip(ARRAYS.items(), (modes, regional, hindcast, observed), strict=True)
    return {
        **{
            name: xr.Variable(a.dims, a.data, {"long_name": text})
            for (name, (_, text)), a in arrays
        },
        **{name: xr.Variable("neighbour", v) for name, v in zip(POINTS, points, strict=True)},
        **_season_prior(hindcast, observed, points, training, settings),
    }


def _season_prior(
    hindcast: xr.DataArray,
    observed: xr.DataArray,
    points: Points,
    training: xr.Dataset,
    settings: Settings,
) -> dict[str, xr.Variable]:
    """The mean and variance of the correlation that other seasons suggest for each target."""
    targets, record = periods_of(training, "hindcast_time"), periods_of(training, "training_time")
    if targets.one_a_year:
        return {}
    leads, length = np.atleast_1d(folds_of(training).lead.values), targets.months or 1
    # Weather lasts, so no other season within a year of the left-out ones is used either.
    if settings.validation == FORWARD:
        before, after = np.maximum(leads + length, 12), np.inf
    else:
        after = 12 * (int(settings.validation) // 2) + max(length, 12)
        before = np.full(len(leads), after)
    calendar = Calendar(
        targets.months_after(targets[0]), targets.positions_in(record), length, leads, before, after
    )
    hindcast, dtype = (
        hindcast.isel(predictor=0, missing_dims="ignore"),
        working_dtype(hindcast, observed),
    )
    by_lead = hindcast if "lead" in hindcast.dims else hindcast.expand_dims("lead")
    sizes = (len(leads), hindcast.sizes["model"], 2, len(targets))
    (prior,) = apply_kernel(
        expected_skill,
        [
            In(by_lead, ["lead", "model", "hindcast_time", "neighbour"], strided=True),
            In(observed, ["training_time", "neighbour"]),
        ],
        [Out(dtype, dict(zip(("lead", *PRIOR_DIMS), sizes, strict=True)))],
        calendar,
        np.lexsort((points[1] % 360, points[0])),
        points[2],
        Options(True, False, positive=settings.slope == "positive", rain="power" in training),
    )
    prior = prior if "lead" in hindcast.dims else prior.isel(lead=0)
    return {PRIOR: xr.Variable(prior.dims, prior.data, {"long_name": "skill in other seasons"})}


def lattice_of(points: Points, spacing: float) -> Lattice:
    return Lattice.around(points[0], points[1], float(spacing))


def strides_of(array: xr.DataArray, place: Place, most: int | None = None) -> dict[Hashable, slice]:
    """Evenly spaced places, the same ones whichever way the coordinates run."""
    sizes, step = [array.sizes[dim] for dim in place.dims], 1
    while math.prod(-(-size // step) for size in sizes) > (most or SAMPLE_SIZE):
        step += 1
    strides = {}
    for dim, size in zip(place.dims, sizes, strict=True):
        spare = (size - 1) % step
        falling = dim in array.indexes and array.indexes[dim].is_monotonic_decreasing
        strides[dim] = slice((spare + falling) // 2, None, step)
    return strides


def _samples(
    field: xr.DataArray, hindcast: xr.DataArray, observed: xr.DataArray, mean_at: MeanAt | None
) -> list[xr.DataArray]:
    samples = [sampled(field, field), sampled(hindcast, observed), sampled(observed, observed)]
    if hindcast.chunks is None or max(field.nbytes, hindcast.nbytes) <= limits.HELD:
        return samples
    if mean_at is not None and (sparse := mean_at(strides_of(field, place_of(field)))) is not None:
        samples[0] = sampled(sparse, sparse)
        if place_of(field).dims and hindcast.data.name == field.data.name:
            samples[1] = samples[0]
    return [staged(sample) for sample in samples]


def sampled(array: xr.DataArray, like: xr.DataArray, most: int | None = None) -> xr.DataArray:
    """An unlabelled copy at the sampled places of ``like``, along ``neighbour``."""
    place = place_of(like)
    sizes = {**array.sizes, **{dim: like.sizes[dim] for dim in place.dims}}
    sample = array.variable.set_dims(sizes).isel(strides_of(like, place, most))
    sample = sample.transpose(..., *place.dims)
    data = sample.data if sample.chunks is None else sample.data.rechunk(-1)
    kept = sample.ndim - len(place.dims)
    data = data.reshape(*sample.shape[:kept], math.prod(sample.shape[kept:]))
    return xr.DataArray(data, dims=(*sample.dims[:kept], "neighbour"))


def _points(array: xr.DataArray, place: Place, located: bool) -> Points:
    """Latitude, longitude and area of the sampled places; NaN for what is not known."""
    array = array.isel(strides_of(array, place))
    area, place = area_weights(array).variable, place_of(array)
    lat, lon = (
        c.variable.to_base_variable() if located and c is not None else xr.Variable((), np.nan)
        for c in (place.lat, place.lon)
    )
    north, east, size = (
        v.set_dims(area.sizes).transpose(*place.dims).values.astype(float).ravel()
        for v in (lat, lon, area)
    )
    return north, east, size


def _seen(observed: xr.DataArray, observed_months: np.ndarray, months: np.ndarray) -> xr.DataArray:
    """Whether each hindcast time has any observation."""
    seen = (abs(observed) < np.inf).any("neighbour").assign_coords(training_time=observed_months)
    seen = seen.reindex(training_time=months, fill_value=False)
    return seen.drop_vars("training_time").rename(training_time="hindcast_time")
