"""Annual outlooks for a panel of stations or cells."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.panels import Panel, panel_of
from xclimprob.cube.space.places import place_of
from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.errors import InputError
from xclimprob.forecast.bounds import Bounds, panel_bounds, uncensored
from xclimprob.forecast.dataset import STUDENT
from xclimprob.kernels.trends.outlook import trend_outlook
from xclimprob.kernels.trends.spread import LONGEST_OUTLOOK
from xclimprob.kernels.trends.walk import METHODS
from xclimprob.timeseries.result import check_request, record_forecast

TREND_METHODS = ("auto", *METHODS)


def trend_forecast(
    obj: xr.Dataset | xr.DataArray,
    horizon: int,
    *,
    method: str = "auto",
    drivers: Mapping[str, str] | None = None,
    bounds: Bounds = "auto",
    paths: int | None = None,
    seed: int = 0,
    variable: str | Sequence[str] | None = None,
) -> xr.Dataset:
    """See :meth:`xclimprob.ProbAccessor.trend_forecast`."""
    panel = panel_of(obj, variable)
    record = panel.record
    check_request(record, horizon, paths, seed)
    _check(panel, method, horizon, record.sizes.get("variable", 1))
    limits = panel_bounds(panel, bounds)
    values = uncensored(record, limits, panel)
    values = values if "variable" in values.dims else values.expand_dims("variable")
    lat, lon = _positions(panel)
    core = {dim: values.sizes[dim] for dim in ("variable", *lat.dims)}
    ahead, dtype = {"ahead": int(horizon), **core}, working_dtype(record)
    outputs = [Out(dtype, ahead), Out(dtype, ahead), Out(dtype, core), Out(np.int8, ahead)]
    if paths:
        outputs.append(Out(dtype, {"member": paths, **ahead}))
    inputs = [In(values, ["time", *core], float), *(In(x, lat.dims, float) for x in (lat, lon))]
    arguments = method, _driver_indices(panel, drivers, core["variable"]), seed
    found = apply_kernel(outlook_of_places, inputs, outputs, arguments, tile_cells=1)
    if "variable" not in record.dims:
        found = [array.squeeze("variable") for array in found]
    names = ("sample",) if paths else STUDENT
    variables = dict(zip(names, found[4:] or found[:3], strict=True))
    if method == "auto":
        variables["selected"] = found[3].assign_attrs(
            long_name="method of largest weight",
            flag_values=np.arange(len(METHODS), dtype=np.int8),
            flag_meanings=" ".join(METHODS),
        )
    return record_forecast(variables, panel, record, f"trend:{method}", limits)


def outlook_of_places(values: np.ndarray, lat: np.ndarray, lon: np.ndarray, *rest: Any) -> None:
    """Run the kernel with the place's dimensions, however many, as one axis of stations."""
    *outputs, arguments = rest
    place, panels = lat.ndim - 1, lat.shape[-1]
    flat: list[Any] = [
        array.reshape(*array.shape[: array.ndim - 1 - place], -1, panels)
        for array in (values, lat, lon, *outputs)
    ]
    if len(outputs) == 4:
        flat.append(np.empty((0, *flat[3].shape)))
    trend_outlook(*flat, *arguments)


def _check(panel: Panel, method: str, horizon: int, variables: int) -> None:
    if method not in TREND_METHODS:
        raise InputError(f"There is no method {method!r}; choose from {', '.join(TREND_METHODS)}")
    if method == "driven" and variables < 2:
        raise InputError("The method 'driven' needs a Dataset that holds the driver too")
    if panel.timeline.period > 1:
        raise InputError(
            f"trend_forecast needs one value a year, and this record has {panel.timeline.period}. "
            "Take a season or the whole year first with .prob.season(...), or use bsts_forecast"
        )
    if horizon > LONGEST_OUTLOOK:
        raise InputError(
            f"horizon must be at most {LONGEST_OUTLOOK} years, not {horizon}: further ahead, a "
            "record alone gives no interval that can be trusted. Use climate projections, or give "
            "one to bsts_forecast as a covariate"
        )
    if panel.timeline.size < 4:
        raise InputError(f"The record has {panel.timeline.size} years, and needs at least 4")


def _positions(panel: Panel) -> list[xr.DataArray]:
    """Latitude and longitude on the place's dimensions; NaN where they are not known."""
    place = place_of(panel.first)
    # Sorted, so that sums over stations do not depend on the order of the dimensions.
    sizes = {dim: panel.first.sizes[dim] for dim in sorted(panel.place_dims, key=str)}
    coords = (np.nan if coord is None else coord.variable for coord in (place.lat, place.lon))
    return [xr.DataArray(xr.as_variable(coord).set_dims(sizes)) for coord in coords]


def _driver_indices(
    panel: Panel, drivers: Mapping[str, str] | None, variables: int
) -> tuple[int, ...]:
    names: list[Hashable] = list(panel.cubes)
    indices = [-1] * variables
    for driven, driver in (drivers or {}).items():
        if driven not in names or driver not in names or driven == driver:
            raise InputError(
                f"drivers must map one of {names} to another, not {driven!r} to {driver!r}"
            )
        indices[names.index(driven)] = names.index(driver)
    return tuple(indices)
