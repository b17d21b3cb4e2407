"""``pcr`` and ``cca``: prediction from the leading modes of whole fields."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.space.places import area_weights, place_of
from xclimprob.cube.time.folds import Folds, folds_of
from xclimprob.cube.time.periods import periods_of
from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import STUDENT
from xclimprob.kernels.borrowing.series import signed_root
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.seasonal import modes as mode_kernels
from xclimprob.kernels.seasonal.modes import MOST_MODES, SPLITS, Choice
from xclimprob.seasonal.settings import Settings
from xclimprob.seasonal.training import Variables, at_times, renamed_time

# The years of one calendar month, which is all that a fit pairs up.
_YEAR, _TERM, _SPLIT = "year_of_season", "mean_or_mode", "split_of_years"


def spelled_modes(modes: int | Sequence[int] | None, method: str) -> str:
    """Check ``modes`` and spell it as the forecast's attribute does."""
    if modes is None:
        return "auto"
    numbers = np.atleast_1d(modes)
    sizes = {"pcr": (1,), "cca": (1, 2, 3)}.get(method, ())
    if numbers.dtype.kind not in "iu" or numbers.size not in sizes or numbers.min() < 1:
        raise InputError(
            f'modes={modes!r} does not fit method="{method}". Give "pcr" a positive number, and '
            '"cca" that or (predictor, observed, canonical) numbers.'
        )
    return ", ".join(map(str, np.resize(numbers, 3) if numbers.size == 1 else numbers))


def as_field(field: xr.DataArray, prefix: str) -> xr.DataArray:
    """A predictor under place names of its own, so that selecting a place leaves it whole."""
    place = place_of(field)
    along = [n for n, c in field.coords.items() if c.dims and set(c.dims) <= set(place.dims)]
    names = {name: f"{prefix}_{name}" for name in (*place.dims, *along)}
    stored = field.assign_coords({f"{prefix}_area": area_weights(field).variable}).rename(names)
    # With their CF attributes these would be taken for the forecast's own coordinates.
    bare = {names[n]: (stored[names[n]].dims, stored[names[n]].data) for n in along}
    return renamed_time(stored.assign_coords(bare), "hindcast_time")


def field_names(training: xr.Dataset) -> list[str]:
    return [str(name) for name in training.data_vars if re.fullmatch(r"hindcast\d*", str(name))]


def area_of(training: xr.Dataset, name: str) -> xr.DataArray:
    """The area weights of a predictor's field."""
    return training[name.replace("hindcast", "predictor") + "_area"].reset_coords(drop=True)


def fit(training: xr.Dataset, settings: Settings) -> Variables:
    """One pass over the fields finds the weights of years; one over the places applies them."""
    times = periods_of(training, "hindcast_time").time_of_year
    seasons = [np.flatnonzero(times == season) for season in np.unique(times)]
    fields = [_distances(training[n], area_of(training, n), seasons) for n in field_names(training)]
    observed = _observed_distances(training, seasons)

    folds = folds_of(training).paired_with(training["hindcast_time"])
    targets = training.indexes["hindcast_time"].get_indexer(training.indexes["time"])
    spelled = settings.modes
    choice = Choice() if spelled == "auto" else Choice(*map(int, spelled.split(",")))
    years, time = max(map(len, seasons)), {"time": len(targets)}
    series = {"mode": MOST_MODES, "hindcast_time": len(times)}
    cca = settings.method == "cca"
    each_year, terms = time | {_YEAR: years}, {_TERM: 1 + min(choice.most, years)}
    *operators, predictor_scores, observed_scores = folds.apply(
        mode_kernels.fit_seasons,
        [In(d, ["hindcast_time", "hindcast_year"]) for d in (*fields, observed)],
        [
            *[Out(dtype, each_year) for dtype in (float, np.int8, float)],
            Out(float, each_year | terms),
            Out(float, each_year | terms | {_SPLIT: SPLITS}),
            *[Out(np.int16, time)] * 2,
            *[Out(float, series)] * 2,
        ],
        mode_kernels.Fitting(seasons, _years(training)[1], targets, cca, choice),
        tile_cells=1,
    )
    fitted = _predict(training, folds, *operators)
    fitted["modes"] = operators[-2].assign_attrs(long_name="number of modes used")
    fitted |= {"observed_distance": observed, "predictor_scores": predictor_scores}
    return fitted | ({"observed_scores": observed_scores} if cca else {})


def _observed_distances(training: xr.Dataset, seasons: list[Array]) -> xr.DataArray:
    """Those of the first fit's whole domain, so that selecting places changes no refit."""
    if "observed_distance" in training:
        return training["observed_distance"].sel(hindcast_year=_years(training)[0])
    record = training["training_observed"]
    paired = record.rename(training_time="hindcast_time")
    paired = at_times(paired, "hindcast_time", training["hindcast_time"].values)
    if "power" in training:
        paired = paired.copy(data=signed_root(paired.data))
    return _distances(paired, area_weights(record), seasons)


def _years(labelled: xr.Dataset | xr.DataArray) -> tuple[Array, Array]:
    """The hindcasts' calendar years, and each hindcast time's position among them."""
    return np.unique(periods_of(labelled, "hindcast_time").years, return_inverse=True)


def _field_core(array: xr.DataArray, place: Sequence[Hashable]) -> list[Hashable]:
    """A kernel takes a field whole if it is in memory, and otherwise a row at a time."""
    dims = [dim for dim in array.dims if dim in place]
    return dims if array.chunks is None else dims[-1:]


def _distances(field: xr.DataArray, area: xr.DataArray, seasons: list[Array]) -> xr.DataArray:
    """The area-mean squared difference between each time and the years of its season."""
    core, (years, columns) = _field_core(field, area.dims), _years(field)
    dims = {"sum": 2, "hindcast_time": len(columns), "hindcast_year": len(years)}
    inputs = [In(field, ["hindcast_time", *core], strided=True), In(area, core, float)]
    (sums,) = apply_kernel(
        _distance_sums, inputs, [Out(float, dims)], seasons, columns, tile_cells=1
    )
    sums = sums.sum([dim for dim in area.dims if dim not in core], skipna=False)
    sums = sums.assign_coords(hindcast_year=years)
    return sums.isel(sum=0) / sums.isel(sum=1).where(lambda shared: shared > 0)


def _distance_sums(
    field: Array, area: Array, out: Array, seasons: list[Array], columns: Array
) -> None:
    out[...] = 0
    values = field.reshape(len(field), -1)
    for season in seasons:
        chosen = values if len(seasons) == 1 else values[season]
        sums = mode_kernels.distance_sums(chosen, area.ravel())
        out[..., 0][:, season[:, None], columns[season]] = sums


def _predict(training: xr.Dataset, folds: Folds, *operators: xr.DataArray) -> Variables:
    from xclimprob.kernels.seasonal.smoothing import smooth_field

    record = training["training_observed"]
    lazy = any(operator.chunks for operator in operators)
    core = _field_core(record.chunk() if lazy else record, place_of(record).dims)
    dtype = working_dtype(record)
    transform = [training[name] for name in ("power", "dry_share") if name in training]
    inputs = [
        *(In(o, [d for d in o.dims if d in ("time", _YEAR, _TERM, _SPLIT)]) for o in operators),
        In(record, ["training_time", *core], dtype),
        *(In(array, ["time", *core], dtype) for array in transform),
    ]
    dims = {dim: training.sizes[dim] for dim in ("time", *core)}
    results = folds.apply(
        smooth_field, inputs, [Out(dtype, dims)] * 4 + [Out(np.int8, dims)], tile_cells=1
    )
    order = ("model", "time", ..., *place_of(record).dims)
    names = (*STUDENT, "evidence", "flag")
    return {name: result.transpose(*order) for name, result in zip(names, results, strict=True)}
