"""The bounds of a forecast that is made from a record alone."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.panels import Panel
from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.units import canonical
from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.errors import InputError
from xclimprob.kernels.records.bounds import shown_bounds

Limits = str | tuple[float | None, float | None] | None
Bounds = Limits | Mapping[Hashable, Limits]


def panel_bounds(panel: Panel, bounds: Bounds = "auto") -> dict[str, xr.DataArray]:
    """``lower_bound`` and ``upper_bound``, or nothing where no variable can have any."""
    given = bounds if isinstance(bounds, Mapping) else dict.fromkeys(panel.cubes, bounds)
    if unknown := [name for name in given if name not in panel.cubes]:
        raise InputError(f"bounds names {unknown}, but the variables are {list(panel.cubes)}")
    found = [_bounds_of(cube, given.get(name, "auto"), panel) for name, cube in panel.cubes.items()]
    if not any(found):
        return {}
    pairs = [pair or (xr.DataArray(-np.inf), xr.DataArray(np.inf)) for pair in found]
    lower, upper = (panel.stack(xr.broadcast(*side)) for side in zip(*pairs, strict=True))
    return {"lower_bound": lower, "upper_bound": upper}


def _bounds_of(cube: xr.DataArray, limits: Any, panel: Panel) -> tuple[xr.DataArray, ...]:
    if limits is None:
        return ()
    if not (isinstance(limits, str) and limits == "auto"):
        return _stated(limits)
    quantity = quantity_of(cube)
    if quantity.bounds == (-np.inf, np.inf):
        return ()
    outputs = [Out(bool), Out(bool), Out(working_dtype(cube))]
    options = panel.timeline.period, canonical(quantity.units) == "%"
    signed, floored, upper = apply_kernel(
        shown_bounds, [In(cube, ["time"], float)], outputs, *options
    )
    zero = xr.zeros_like(upper)
    if quantity.is_rainfall:
        return zero, zero + np.inf
    if panel.timeline.period == 1:
        # What one place shows holds for all. Monthly grids, which may not fit in memory, are
        # judged cell by cell.
        signed, floored = signed.any(panel.place_dims), floored.any(panel.place_dims)
    bounded = ~signed & (floored | (quantity.bounds is not None))
    return zero.where(bounded, -np.inf), upper.where(bounded, np.inf)


def _stated(limits: Any) -> tuple[xr.DataArray, ...]:
    try:
        lower, upper = limits
        lower, upper = (
            float(-np.inf if lower is None else lower),
            float(np.inf if upper is None else upper),
        )
        if lower < upper:
            return xr.DataArray(lower), xr.DataArray(upper)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"bounds must be 'auto', None or (lower, upper) such as (0, None), not {limits!r}"
    )
