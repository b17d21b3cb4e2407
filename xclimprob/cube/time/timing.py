"""Working out, from starts, leads and time stamps, which target each value belongs to."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.names import find_roles, plain
from xclimprob.cube.time.calendars import (
    is_submonthly,
    is_years,
    month_numbers,
    month_starts,
    months_of,
    seconds_of,
)
from xclimprob.cube.time.dates import decode_times, months_since, whole_months
from xclimprob.errors import InputError

# Copernicus counts the start month as 1.
_COUNTED_FROM_ONE = ("forecastmonth", "leadtimemonth", "fcmonth")
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_IRI_AVERAGE = re.compile(r"Averaged over[^()]*?\bL\[([\d.]+) months?, ([\d.]+) months?\]")


@dataclass(frozen=True)
class Timing:
    """The target of each position along an array's temporal dimensions.

    ``time``, ``lead`` and ``start`` are shaped like ``dims``; NaT marks a position not in use.
    ``names`` are the coordinates that this replaces. Only daily forecasts keep their ``start``.
    """

    dims: tuple[Hashable, ...]
    names: tuple[Hashable, ...]
    time: np.ndarray
    lead: np.ndarray | None = None
    months: int | None = None
    start: np.ndarray | None = None


def timing_of(array: xr.DataArray, roles: Mapping[str, Hashable] | None = None) -> Timing | None:
    """Read the targets off an array's coordinates; None if it has no times."""
    found = find_roles(array, ("start", "lead", "time"), roles)
    names = tuple(dict.fromkeys(found.values()))
    start, lead, time = (
        array.coords.variables.get(found.get(r)) for r in ("start", "lead", "time")
    )
    months = months_of(array) if "months" in array.coords and not array["months"].ndim else None
    if lead is None and "lead" in found:
        raise InputError(
            f"The dimension {found['lead']!r} has no values. Give it the months from the start "
            f"to each target: .assign_coords({found['lead']}=[0, 1, ...])"
        )
    if time is not None and {"Ti", "Tf"} <= set(array.coords):
        # PyCPT stamps a season in its middle, and gives its ends beside that.
        ends = [decode_times(array.coords.variables[name]) for name in ("Ti", "Tf")]
        if (period := whole_months(np.stack(ends, -1))) is not None:
            time, months, names = xr.Variable(time.dims, period[0]), period[1], (*names, "Ti", "Tf")
    undated = start is None and time is not None and lead is not None
    if undated and _time_is_start(found, time, lead, roles or {}):
        start, time = time, None
    if start is not None and time is not None and (found["time"] in array.dims or lead is None):
        return _from_both_ends(start, time, names, months)
    if start is not None:
        lead = _averaged_lead(array, found["start"]) if lead is None else lead
        return _from_start(start, lead, plain(found.get("lead", "L")), names, months)
    if time is None:
        return None
    if lead is None and plain(found["time"]) in ("year", "years") and "month" in array.dims:
        return _from_year_and_month(time, array["month"].variable, names)
    return _from_target(time, lead, plain(found.get("lead")), names, months)


def _time_is_start(
    found: Mapping[str, Hashable],
    time: Any,
    lead: Any,
    roles: Mapping[str, Hashable],
) -> bool:
    """Whether an axis called "time" beside a lead holds starts rather than targets."""
    standard = found["lead"] == "lead" and lead.dtype.kind in "iu" and _unit(lead) == "month"
    if "time" in roles or standard or is_years(decode_times(time)):
        return False
    if plain(found["time"]) in ("validtime", "target", "targettime", "verifyingtime"):
        return False
    if plain(found["lead"]) in _COUNTED_FROM_ONE or (_unit(lead) in _SECONDS and lead.ndim):
        return True
    if lead.size == 1 or lead.dims == time.dims:
        return False
    name = found["time"]
    raise InputError(
        f"It is ambiguous whether {name!r} holds the starts or the targets of the leads along "
        f"{found['lead']!r}. Say which with roles={{'start': {name!r}}} or "
        f"roles={{'time': {name!r}}}, and give months= if a target is longer than a month"
    )


def _unit(lead: xr.Variable) -> str:
    if lead.dtype.kind == "m":
        return "second"
    words = str(lead.attrs.get("units", "")).lower().split()
    unit = words[0].rstrip("s") if words else ""
    unit = {"h": "hour", "hr": "hour", "d": "day"}.get(unit, unit)
    return unit if unit in (*_SECONDS, "year", "season") else "month"


def _averaged_lead(array: xr.DataArray, name: Hashable) -> xr.Variable:
    """The IRI Data Library notes in the history which leads it has averaged away."""
    spans = set(_IRI_AVERAGE.findall(str(array.attrs.get("history", ""))))
    if len(spans) != 1:
        raise InputError(
            f"{name!r} holds start dates, but nothing says which months are forecast. Pass "
            "lead= and months= to open_cube, or use .assign_coords(lead=1, months=3); "
            f"if the dates are the targets, pass roles={{'time': {name!r}}}"
        )
    first, end = map(float, spans.pop())
    return xr.Variable((), (first + end) / 2, {"pointwidth": end - first})


def _whole_leads(lead: xr.Variable, name: str, months: int | None) -> tuple[np.ndarray, int | None]:
    """Months from the start to each target's first month, and the targets' length."""
    if lead.dtype.kind not in "fiu":
        raise InputError(f"Leads must be numbers of months, not {lead.values.flat[0]!r}")
    values = lead.values.astype(float)
    if name in _COUNTED_FROM_ONE:
        return values.astype(int) - 1, months or 1
    if length := {"year": 12, "season": 3}.get(_unit(lead)):
        return values.astype(int) * length, months or length
    width = float(lead.attrs.get("pointwidth", 0))
    if not width and (values % 1 == 0.5).all():
        width = months if months and months % 2 else 1
    elif not width and name == "l" and lead.dtype.kind == "f" and lead.size == 1:
        if months is None:
            raise InputError(
                f"L={values.flat[0]:g} is the middle of a season of unknown length; "
                "pass months= to open_cube, or use .assign_coords(months=4)"
            )
        width = months
    first = values - width / 2
    if (first % 1 != 0).any():
        first = values
    if (first % 1 != 0).any() or not np.isfinite(first).all():
        raise InputError(
            f"The leads {values.ravel()[:4].tolist()} are not whole months. Replace them with "
            "the months from the start to each target's first month"
        )
    consecutive = (np.diff(np.unique(first)) == 1).any()
    return first.astype(int), months or round(width) or (1 if consecutive else None)


def _spread(
    *pairs: tuple[xr.Variable, np.ndarray],
) -> tuple[tuple[Hashable, ...], list[np.ndarray]]:
    """Broadcast arrays, each shaped like its variable, against each other."""
    sizes = {dim: size for variable, _ in pairs for dim, size in variable.sizes.items()}
    spread = []
    for variable, values in pairs:
        axes = [variable.dims.index(dim) for dim in sizes if dim in variable.dims]
        shape = [size if dim in variable.dims else 1 for dim, size in sizes.items()]
        own = np.reshape(values, variable.shape).transpose(axes).reshape(shape)
        spread.append(np.broadcast_to(own, tuple(sizes.values())).copy())
    return tuple(sizes), spread


def _from_start(
    start: xr.Variable,
    lead: xr.Variable,
    lead_name: str,
    names: tuple[Hashable, ...],
    months: int | None,
) -> Timing:
    dates = decode_times(start)
    if is_years(dates):
        raise InputError(
            "The starts are bare years, so the targets' months are unknown. Replace them with "
            f"dates, or label the targets by year with roles={{'time': {names[0]!r}}}"
        )
    if _unit(lead) in _SECONDS:
        return _from_steps(start, dates, lead, names)
    leads, months = _whole_leads(lead, lead_name, months)
    first = nominal_starts(dates) if lead_name in _COUNTED_FROM_ONE else month_numbers(dates)
    dims, (first, leads) = _spread((start, first), (lead, leads))
    return Timing(dims, names, month_starts(first + leads), leads, months)


def nominal_starts(dates: np.ndarray) -> np.ndarray:
    """The first month that a run covers whole."""
    first = month_numbers(dates)
    if dates.dtype.kind != "M":
        return first
    return first + (dates - month_starts(first) >= np.timedelta64(1, "D"))


def _from_steps(
    start: xr.Variable, dates: np.ndarray, step: xr.Variable, names: tuple[Hashable, ...]
) -> Timing:
    """Leads that are durations: daily output, or monthly means as GRIB stamps them."""
    if dates.dtype.kind != "M":
        raise InputError("Leads in days need a standard calendar; use .convert_calendar first")
    lengths = step.values
    if lengths.dtype.kind != "m":
        lengths = np.round(lengths * float(_SECONDS[_unit(step)])).astype("timedelta64[s]")
    dims, (dates, steps) = _spread((start, dates), (step, lengths))
    valid = dates + steps
    days = np.unique(lengths) / np.timedelta64(1, "D")
    at_month_end = valid.astype("datetime64[D]") == valid.astype("datetime64[M]")
    gaps = np.diff(days)
    monthly = days[0] >= 28 and (not gaps.size or gaps.max() > 20)
    if monthly and at_month_end.any(axis=-1 if step.ndim else ()).all():
        first = month_numbers(valid) - 1
        time = np.where(at_month_end, month_starts(first), np.datetime64("NaT", "s"))
        return Timing(dims, names, time, first - nominal_starts(dates), 1)
    first = month_numbers(valid)
    if gaps.size and gaps.min() >= 27:
        return Timing(dims, names, month_starts(first), first - nominal_starts(dates), 1)
    return Timing(dims, names, valid, start=dates)


def _from_both_ends(
    start: xr.Variable, time: xr.Variable, names: tuple[Hashable, ...], months: int | None
) -> Timing:
    targets = _from_target(time, None, "", names, months)
    dims, (starts, times) = _spread((start, decode_times(start)), (time, targets.time))
    if is_years(times) or is_years(starts):
        return targets
    if is_submonthly(targets.time):
        return Timing(dims, names, times, start=starts)
    leads = month_numbers(times) - month_numbers(starts)
    return Timing(dims, names, times, leads, targets.months)


def _from_year_and_month(
    year: xr.Variable, month: xr.Variable, names: tuple[Hashable, ...]
) -> Timing:
    if month.dtype.kind not in "fiu" or not np.isin(month.values, np.arange(1, 13)).all():
        return Timing(year.dims, names, decode_times(year))
    first = month_numbers(decode_times(year))
    dims, (first, offsets) = _spread((year, first), (month, month.values.astype(int) - 1))
    return Timing(dims, (*names, "month"), month_starts(first + offsets), months=1)


def _from_target(
    time: xr.Variable,
    lead: xr.Variable | None,
    lead_name: str,
    names: tuple[Hashable, ...],
    months: int | None,
) -> Timing:
    width = float(time.attrs.get("pointwidth", 0))
    counted = months_since(time)
    if counted is not None and width >= 1:
        # The IRI Data Library labels a season by its middle.
        first = np.floor(counted - width / 2 + 0.5)
        timing = Timing(time.dims, names, month_starts(first), months=months or round(width))
    else:
        timing = Timing(time.dims, names, decode_times(time), months=months)
    if lead is None or (_unit(lead) in _SECONDS and lead.dims in ((), time.dims)):
        return timing
    if _unit(lead) in _SECONDS:
        raise InputError("Leads in days need start dates; name them with roles={'start': ...}")
    if lead_name == "lead" and lead.dtype.kind in "iu":
        leads, months = lead.values, timing.months
    else:
        leads, months = _whole_leads(lead, lead_name, timing.months)
    dims, (times, leads) = _spread((time, timing.time), (lead, leads))
    return Timing(dims, names, times, leads, months)


def settled(timing: Timing) -> Timing:
    """Move monthly and seasonal stamps to the first of the month, once all are known."""
    time = timing.time
    if time.dtype.kind not in "MO":
        return timing
    used = ~np.isnat(time) if time.dtype.kind == "M" else np.ones(time.shape, bool)
    if is_submonthly(time[used]):
        if timing.start is None or _one_start_each(time[used], timing.start[used]):
            return replace(timing, months=None)
        # Runs that overlap are told apart by their lead.
        return replace(timing, lead=month_numbers(time) - nominal_starts(timing.start), start=None)
    numbers = month_numbers(time[used])
    firsts = month_starts(numbers)
    if time.dtype.kind != "M" or (seconds_of(firsts) != seconds_of(time[used])).any():
        time = np.full(time.shape, "NaT", firsts.dtype)
        time[used] = firsts
    monthly = (np.diff(np.unique(numbers)) == 1).any()
    return replace(timing, time=time, months=timing.months or (1 if monthly else None), start=None)


def _one_start_each(time: np.ndarray, start: np.ndarray) -> bool:
    _, first, which = np.unique(time, return_index=True, return_inverse=True)
    return bool((start == start[first][which]).all())
