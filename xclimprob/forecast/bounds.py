"""The bounds of a forecast that is made from a record alone."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.panels import Panel
from xclimprob.cube.quantities import is_rainfall
from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.errors import InputError
from xclimprob.kernels.records.bounds import shown_bounds

Limits = str | tuple[float | None, float | None] | None
Bounds = Limits | Mapping[Hashable, Limits]

_DEPARTURE = re.compile(r"anom|change|differen|departure|standardi[sz]ed|balance|\bnet\b")
_TEMPERATURE = re.compile(r"temp|\b(t(as|2m|avg|mean|g|[xn]{1,2})?(min|max)?|sst)\b")
_TEMPERATURE_UNITS = re.compile(r"(°|deg(rees?)?[ _]?)?(c|f|k|celsius|fahrenheit|kelvin)")
_SPAN_OF_DEGREES = re.compile(r"degree ?days?|\b(range|dtr|[chg]dd|codd)\b")
_AMOUNT = re.compile(
    r"days\b|speed|humidity|streamflow|discharge|runoff|snow(fall|pack)|sunshine|moisture|"
    r"\b(number|counts?|nights|duration|length|frequency|amount|depth|thickness|extent|cover|"
    r"events|storms|spells|concentration|fraction|gusts?|swe|sfcwind|hu[rs]s|siconc|"
    r"fd|su|id|tr|gsl|[wc]sdi|cwd|sdii|rx\dday|r\d+(mm|p|ptot)|t[xn]\d0p)\b"  # ETCCDI's indices
)
_AMOUNT_UNITS = re.compile(r"%|percent|d|days?|h|hours?|m\W*3\W*s(\W*1)?|.*km\W*2")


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
    units = str(cube.attrs.get("units", "")).strip().lower()
    amount = _is_amount(cube, units)
    if amount is False:
        return ()
    outputs = [Out(bool), Out(bool), Out(working_dtype(cube))]
    options = panel.timeline.period, units in ("%", "percent")
    signed, floored, upper = apply_kernel(
        shown_bounds, [In(cube, ["time"], float)], outputs, *options
    )
    zero = xr.zeros_like(upper)
    if is_rainfall(cube):
        return zero, zero + np.inf
    if panel.timeline.period == 1:
        # What one place shows holds for all. Monthly grids, which may not fit in memory, are
        # judged cell by cell.
        signed, floored = signed.any(panel.place_dims), floored.any(panel.place_dims)
    bounded = ~signed & (floored | bool(amount))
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


def _is_amount(cube: xr.DataArray, units: str) -> bool | None:
    """Whether names and units say that it cannot be negative, or that it can; None if neither."""
    described = (cube.attrs.get(key, "") for key in ("long_name", "standard_name"))
    text = re.sub(r"[\W_]+", " ", " ".join(map(str, (cube.name, *described))).lower())
    if is_rainfall(cube):
        return True
    if _DEPARTURE.search(text) or "anomaly_baseline" in cube.attrs:
        return False
    if _TEMPERATURE_UNITS.fullmatch(units):
        return bool(_SPAN_OF_DEGREES.search(text))
    if _SPAN_OF_DEGREES.search(text) or _AMOUNT_UNITS.fullmatch(units):
        return True
    if _TEMPERATURE.search(text):
        # Days above some temperature are counted; the temperature at some depth is not.
        return bool(re.search(r"\b(days|number|count)\b", text))
    return True if _AMOUNT.search(text) else None
