"""Turning the numbers and text on a time axis into dates or integer years."""

import contextlib
import re

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.cube.time.calendars import (
    MODEL_CALENDARS,
    date_part,
    month_named,
    month_numbers,
    month_starts,
)
from xclimprob.errors import InputError

_MONTHS_SINCE = re.compile(r"\s*(month|year)s?\s+since\s+(\d+)(?:[-/](\d+))?(?:[-/](\d+))?", re.I)
_NAMED_ORIGIN = re.compile(r"(?<=since )\s*(?:(\d\d?)[ -])?([^\W\d]{3,})\.?[ ,-]+(\d{4})", re.I)
_BARE_UNITS = re.compile(r"\s*(month|mon|season|week|day|d|hour|hr|h|minute|second|s)s?\s*", re.I)
_TIME_ZONE = re.compile(r"(?<=:\d\d)(?:\.\d+)?\s*([+-])(\d\d?):?(\d\d)?\s*$")
_JULIAN_DAY_OF_1970 = 2440587.5


def months_since(time: xr.Variable) -> np.ndarray | None:
    """Fractional month numbers, if the axis counts months or years from a date."""
    if time.dtype.kind == "O" and _MONTHS_SINCE.match(str(time.encoding.get("units"))):
        return month_numbers(time.values) + (date_part(time.values, "day") - 1) / 30
    match = _MONTHS_SINCE.match(_units(time))
    if match is None or time.dtype.kind not in "fiu":
        return None
    unit, year, month, day = match.groups()
    origin = int(year) * 12 + int(month or 1) - 1 + (int(day or 1) - 1) / 31
    return origin + _finite(time.values).astype(float) * (12 if unit.lower() == "year" else 1)


def model_calendar(time: xr.Variable) -> str | None:
    """The axis' calendar, unless it is the real one. That of "months since" only counts months."""
    if not time.size or months_since(time) is not None or "pointwidth" in time.attrs:
        return None
    name = getattr(time.values.flat[0], "calendar", time.attrs.get("calendar"))
    return MODEL_CALENDARS.get(str(name).lower())


def _units(time: xr.Variable) -> str:
    """With an origin such as Ferret's 15-JAN-1901, or "Jan 1899", spelt as CF has it."""

    def iso(match: re.Match[str]) -> str:
        month = month_named(match[2])
        return match[0] if month is None else f"{match[3]}-{month:02d}-{int(match[1] or 1):02d}"

    return _NAMED_ORIGIN.sub(iso, str(time.attrs.get("units")))


def decode_times(time: xr.Variable) -> np.ndarray:
    """Dates (cftime where the calendar needs it) or integer years, shaped like ``time``."""
    values = time.values
    if values.dtype.kind in "fiu":
        if (counted := months_since(time)) is not None:
            return _from_months(counted)
        if " since " in str(time.attrs.get("units")).lower():
            return _from_cf(time)
        if time.attrs.get("units") == "julian_day":
            seconds = (_finite(values).astype(float) - _JULIAN_DAY_OF_1970) * 86400
            return seconds.round().astype("datetime64[s]")
        if _BARE_UNITS.fullmatch(units := _units(time)) and _finite(values).max(initial=0) < 1e5:
            raise InputError(
                f"The times count {units!r}, but not from when. If a variable holds the dates, "
                "name it with roles={'time': name}; or set the units of the times to one like "
                f"'{units} since 1951-01-01'"
            )
        return _from_bare_numbers(_finite(values))
    if values.dtype.kind == "M" and (zone := _TIME_ZONE.search(str(time.encoding.get("units")))):
        # xarray has moved local midnights to UTC, which east of Greenwich is the day before.
        minutes = int(f"{zone[1]}1") * (60 * int(zone[2]) + int(zone[3] or 0))
        local = values + np.timedelta64(minutes, "m")
        return local if (local == local.astype("datetime64[D]")).all() else values
    if values.dtype.kind == "M" or not values.size or hasattr(values.flat[0], "calendar"):
        return values
    text = values.astype(str)
    if np.char.isdigit(text).all():
        return _from_bare_numbers(text.astype(np.int64))
    try:
        dates = pd.to_datetime(text.ravel(), format="ISO8601").tz_localize(None)
    except ValueError:
        raise InputError(
            f"Cannot read {str(text.flat[0])!r} as a date; use dates like 1991-06-01, or years"
        ) from None
    return dates.to_numpy().reshape(values.shape)


def _finite(values: np.ndarray) -> np.ndarray:
    if not (np.abs(values) < 1e19).all():
        raise InputError("Some times are missing; drop those steps or give them their dates")
    return values


def _from_months(counted: np.ndarray) -> np.ndarray:
    whole = np.floor(counted + 1e-3)
    if np.unique(whole).size == np.unique(counted).size:
        return month_starts(whole)
    days = np.round((counted - whole) * 30).clip(0, 27)
    return month_starts(whole) + days.astype("timedelta64[D]")


def _from_cf(time: xr.Variable) -> np.ndarray:
    values = time.values
    # NaN is how xarray writes a missing date. That step is left out.
    _finite(values if np.isnan(values).all() else values[~np.isnan(values)])
    values = values.astype(np.promote_types(values.dtype, "i8"))
    name = str(time.attrs.get("calendar", "standard")).lower()
    # NCEP's "since 1-1-1" makes xarray warn.
    units = re.sub(r"(?<=since )\d{1,3}(?=-\d)", lambda year: year[0].zfill(4), _units(time))
    units = _TIME_ZONE.sub("", units)  # Days and months are those of the local clock.
    encoded = xr.Variable(
        "time", values.ravel(), {"units": units, "calendar": MODEL_CALENDARS.get(name, name)}
    )
    for use_cftime in (False,) if np.isnan(values).any() else (False, True):
        with contextlib.suppress(ValueError, OverflowError):
            return (
                xr.coders.CFDatetimeCoder(use_cftime).decode(encoded).values.reshape(values.shape)
            )
    raise InputError(
        f"Cannot read times in {time.attrs['units']!r} on the calendar {name!r}; "
        "correct the axis' units, or replace it with dates"
    )


def _from_bare_numbers(values: np.ndarray) -> np.ndarray:
    """Years, decimal years, YYYYMM or YYYYMMDD."""
    if values.size and values.min() >= 100001:
        digits = values.astype(np.int64).astype(str)
        layout = "%Y%m" if values.max() < 1e6 else "%Y%m%d"
        dates = pd.to_datetime(digits.ravel(), format=layout, errors="coerce")
        if dates.isna().any():
            raise InputError(
                f"Times such as {digits.flat[0]} have no units; replace them with dates or years"
            )
        # CDO's "day as %Y%m%d.%f" has the time of day after the point.
        minutes = np.round(values % 1 * 1440 * (layout == "%Y%m%d")).astype("timedelta64[m]")
        return dates.to_numpy().reshape(values.shape) + minutes
    if values.dtype.kind != "f":
        return values
    years = np.floor(values)
    if (years == values).all() or (values.size > 1 and np.diff(np.unique(values)).min() > 0.9):
        return years.astype(np.int64)
    return _from_months(values * 12 + 0.06)
