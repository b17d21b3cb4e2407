"""What a variable's metadata say about the way it accumulates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.units import canonical, millimetres_in
from xclimprob.errors import InputError

HOUR, DAY = 3600, 86400
RUN = 2**40
"""The time between restarts, in seconds, of a total that never restarts."""

_ECMWF_NAMES = re.compile(
    r"tp|cp|lsp|c?sf|lsf|e|es|pev|eva(bs|ow|tc|vt)|smlt|s?s?ro|"
    r"s[st]rd?c?|t[st]rc?|tisr|fdir|cdir|uvb|s[sl]hf"
)
_ECMWF_HOURLY_RATES = re.compile(r"mtpr|avg_\w+")
_LAST_DAY = {"mx2t24": "maximum", "mn2t24": "minimum"}
# What xarray calls the product of two arrays, such as a mean and its days.
_UNNAMED = ("None", "__xarray_dataarray_variable__")
_ENERGY = re.compile(r"(j|w\W*s)\W*m\W*2(\W*s)?|w\W*m\W*2\W*s", re.I)
_GRIB_CLASSES = {"ea": HOUR, "l5": DAY, "s2": RUN, "ti": RUN}  # ERA5, its land, S2S and TIGGE
_SUMS = re.compile(r"\bcdo\b.*\b(day|mon|seas|year|timsel)sum\b")
_CDO_ARITHMETIC = re.compile(r"\bcdo\b.*(\b(mul|div|expr)|sum\b)|\bncap", re.I)


@dataclass(frozen=True)
class Hints:
    """The evidence in one file's metadata. The default is for values that never accumulate."""

    possible: bool = False
    named: bool = False
    """Whether a name or description suggests it, beyond the values being amounts of rain."""
    ecmwf: bool = False
    """Whether both the name and the units are ECMWF's."""
    labelled: bool = False
    """Whether both the name and the long name are those of ECMWF's rain, in whatever units."""
    from_grib: bool = False
    """Whether the values came from GRIB, which stamps an amount at the end of its period."""
    statistic: str = ""
    """What was done along time: "sum", "mean", "daily mean", "monthly mean", "hourly rate",
    the "maximum" or "minimum" of the day before the stamp, a "sum of totals" that may have been
    running ones, nothing ("as downloaded"), something unknown ("edited"), or what the user's units
    say ("stated"). Empty if nothing tells."""
    restart: int | None = None
    """The seconds after which the total starts again from zero."""
    ranges: tuple[tuple[int, int], ...] = ()
    """GRIB's step ranges, in hours."""
    run_start: np.datetime64 | None = None
    full_buckets: str = ""
    """The advice for a total from which the model empties buckets."""


def hints_of(array: xr.DataArray, file_attrs: Mapping[Any, Any]) -> Hints:
    """Read the attributes of a variable and of its file."""
    attrs, name, quantity = array.attrs, str(array.name), quantity_of(array)
    step_type, history = attrs.get("GRIB_stepType"), str(file_attrs.get("history", ""))
    if step_type in ("avg", None) and _ECMWF_HOURLY_RATES.fullmatch(name) and quantity.units:
        converted = step_type == "avg" or "grib_to_netcdf" in history
        return Hints(converted, converted, from_grib=converted, statistic="hourly rate")
    if name in _LAST_DAY and (step_type or "grib_to_netcdf" in history):
        return Hints(True, True, statistic=_LAST_DAY[name])
    energy = bool(_ENERGY.fullmatch(quantity.units))
    summable = energy or quantity.kind == "amount" or millimetres_in(quantity.units)
    if not summable or quantity.is_difference or quantity.rate or "quantity" in attrs:
        return Hints()
    listed = bool(_ECMWF_NAMES.fullmatch(name)) or "total precipitation" in quantity.name.lower()
    running, wrf = quantity.kind == "running total", _is_wrf_total(attrs)
    named = listed or running or wrf or quantity.may_accumulate
    if not named and not quantity.is_rainfall:
        return Hints()
    ecmwf = bool(_ECMWF_NAMES.fullmatch(name)) and (energy or canonical(quantity.units) == "m")
    # A variable of the older Climate Data Store is known by its packing, once its file is gone.
    packed = ecmwf and not file_attrs and "scale_factor" in array.encoding
    # Resampling drops ERA5's ``expver``.
    downloaded = "grib_to_netcdf" in history or np.ndim(array.coords.variables.get("expver")) > 0
    # The first edition of GRIB calls some running totals "instant".
    from_grib = step_type == "accum" or (listed and bool(downloaded or step_type)) or packed
    statistic = quantity.method if quantity.method in ("sum", "mean") and not running else ""
    if reduced := re.findall(r"daily_reduce\(.*?how=\W*(\w+)", history):
        statistic = "daily mean" if reduced[-1] == "mean" else "sum"
    elif step_type in ("avgad", "avgas"):
        edited = statistic == "sum" or not (energy or canonical(quantity.units) == "m")
        edited |= name in _UNNAMED
        statistic = "edited" if edited or _CDO_ARITHMETIC.search(history) else "monthly mean"
    elif from_grib and _SUMS.search(history) and "selhour" not in history and _is_land(array):
        statistic = "sum of totals"
    elif ecmwf and downloaded and not step_type and (statistic != "sum" or _sums_months(history)):
        averaged = statistic or re.search(r"\bcdo\b.*(mean|avg)\b", history)
        statistic = "edited" if averaged or _CDO_ARITHMETIC.search(history) else "as downloaded"
    if wrf:
        return _of_wrf(name, attrs, file_attrs)
    restart = _GRIB_CLASSES.get(str(attrs.get("GRIB_marsClass")))
    if restart == HOUR and attrs.get("GRIB_stream") == "enda":
        restart = 3 * HOUR
    labelled = (name, quantity.name) == ("tp", "Total precipitation")
    return Hints(True, named, ecmwf, labelled, from_grib, statistic, restart, _ranges(array))


def _is_land(array: xr.DataArray) -> bool:
    """ERA5-Land's files differ from ERA5's by their grid alone."""
    lon = next((array[n].values for n in ("longitude", "lon") if n in array.dims), np.zeros(1))
    steps = array.attrs.get("GRIB_iDirectionIncrementInDegrees", 0), np.ptp(lon[:2])
    return any(abs(float(step) - 0.1) < 1e-3 for step in steps)


def _sums_months(history: str) -> bool:
    """Whether CDO's first sum is long enough to have been one of ERA5's monthly means."""
    return _SUMS.findall(history)[-1:] in (["seas"], ["year"]) and "muldpm" not in history


def _ranges(array: xr.DataArray) -> tuple[tuple[int, int], ...]:
    stated = array.coords.variables.get("stepRange")
    # An attribute speaks for the first message only.
    alone = "step" in array.coords and array["step"].size == 1
    texts = [array.attrs.get("GRIB_stepRange")] * alone if stated is None else stated.values.flat
    found = (re.fullmatch(r"(\d+)-(\d+)", str(np.asarray(text).astype(str))) for text in texts)
    return tuple((int(m[1]), int(m[2])) for m in found if m and m[1] != m[2])


def _is_wrf_total(attrs: Mapping[Any, Any]) -> bool:
    return str(attrs.get("description", "")).startswith("ACCUMULATED")


def _of_wrf(name: str, attrs: Mapping[Any, Any], file_attrs: Mapping[Any, Any]) -> Hints:
    if "time: sum" in str(attrs.get("cell_methods")):
        return Hints()
    began = re.fullmatch(r"([\d-]{10})_([\d:]{8})", str(file_attrs.get("SIMULATION_START_DATE")))
    start = np.datetime64(f"{began[1]}T{began[2]}") if began else None
    if "prec_acc_dt" in attrs["description"].lower():
        minutes = round(float(file_attrs.get("PREC_ACC_DT", 0)))
        return Hints(True, True, from_grib=True, restart=60 * minutes or None, run_start=start)
    bucket = "BUCKET_J" if re.fullmatch(r"AC[SL]W(UP|DN)\w+", name) else "BUCKET_MM"
    emptied = name in ("RAINC", "RAINNC") or bucket == "BUCKET_J"
    advice = f"(ds.{name} + ds.{bucket} * ds.I_{name}).prob.as_cube(accumulated='run')"
    advice *= emptied and float(file_attrs.get(bucket, 0)) > 0
    return Hints(True, True, restart=RUN, run_start=start, full_buckets=advice)


def with_wrf_axes(array: xr.DataArray) -> xr.DataArray:
    """WRF keeps its dates beside the dimension ``Time``, and repeats its grid at each of them."""
    coords = array.coords.variables
    if "Time" not in array.dims or "Time" in coords or "XTIME" not in coords:
        return array
    grid = {
        name: variable[0]
        for name, variable in coords.items()
        if str(name).startswith(("XLAT", "XLONG")) and variable.dims[0] == "Time"
    }
    if any(not first.equals(coords[name][-1]) for name, first in grid.items()):
        raise InputError("The grid moves with time, as a moving nest's does; use a fixed domain")
    return array.assign_coords(grid).swap_dims(Time="XTIME")


def stated_restart(accumulated: str | bool) -> int | None:
    """The argument ``accumulated=`` in seconds; None for values that are their steps' own."""
    text = str(accumulated).strip().lower()
    if text in ("false", "no", "run"):
        return RUN if text == "run" else None
    match = re.fullmatch(r"([1-9]\d{0,3}) ?(min|h|d)", text)
    if match is None:
        raise InputError(
            "accumulated= says how often the total restarts from zero, as in '1h', '6h' or '24h'. "
            f"It may also be 'run' or 'no', but not {accumulated!r}"
        )
    return int(match[1]) * {"min": 60, "h": HOUR, "d": DAY}[match[2]]
