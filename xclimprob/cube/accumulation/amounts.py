"""Deciding how values accumulate: from their metadata if those tell, and else from the values."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.cube.accumulation.evidence import OWN_STEP, Trial, restarts_to_try
from xclimprob.cube.accumulation.hints import DAY, HOUR, RUN, Hints, hints_of, stated_restart
from xclimprob.cube.accumulation.steps import Part, Steps, differences
from xclimprob.cube.missing import fills_of, without_fills
from xclimprob.cube.quantities import STEP_TOTAL, quantity_of
from xclimprob.cube.time.periods import Periods
from xclimprob.cube.time.targets import gather
from xclimprob.cube.time.timing import Timing
from xclimprob.cube.units import millimetres_in
from xclimprob.errors import InputError

_WHERE = "to open_cube, open_models or .prob.as_cube"
_CHOICES = (
    f"Pass accumulated= {_WHERE}, with the time after which the total restarts from zero: '1h' "
    "for ERA5 ('3h' for its ensemble), '24h' for ERA5-Land, '6h' for GEFS and GFS, all with times "
    "in UTC, or 'run' if it never does. Each total then ends at its time stamp. Pass "
    "accumulated='no' if each value is the whole amount from its own stamp to the next"
)


@dataclass(frozen=True)
class Amounts:
    """How to read one part: its new attributes and timing, and what to subtract.

    ``previous`` has a flat position for each of the part's own, or -1. Positions past the part's
    end count along ``borrowed``, whose pairs are another part's number and a position in that.
    """

    attrs: dict[Hashable, Any]
    timing: Timing
    previous: np.ndarray | None = None
    borrowed: list[tuple[int, int]] = field(default_factory=list)


def amounts_of(parts: Sequence[Part], accumulated: str | bool | None) -> list[Amounts]:
    """What turns the parts of one record or model into amounts, stamped at their beginnings."""
    groups = defaultdict(list)
    for number, part in enumerate(parts):
        kind = replace(part.hints, ranges=(), run_start=None), part.timing.days
        groups[kind, str(part.array.attrs.get("units"))].append(number)
    found: dict[int, Amounts] = {}
    for numbers in groups.values():
        own = _of_one_kind([parts[number] for number in numbers], accumulated)
        for number, amounts in zip(numbers, own, strict=True):
            borrowed = [(numbers[k], position) for k, position in amounts.borrowed]
            found[number] = replace(amounts, borrowed=borrowed)
    return [found[number] for number in range(len(parts))]


def as_amounts(
    array: xr.DataArray, timing: Timing, attrs: Mapping, accumulated: str | bool | None
) -> tuple[xr.DataArray, Timing]:
    """The same for an array that is open already; ``attrs`` are those of its Dataset."""
    hints = hints_of(array, attrs)
    if accumulated is None and not hints.possible:
        return array, timing
    part = Part(
        repr(array.name) if array.name else "The array", array, timing, hints, fills_of(array)
    )
    (amounts,) = _of_one_kind([part], accumulated)
    if amounts.previous is not None:
        dims: Any = timing.dims
        previous = amounts.previous.reshape(timing.time.shape)
        totals = without_fills(array).variable * 1.0
        earlier = gather(totals, dims, previous, dims).where(xr.Variable(dims, previous >= 0), 0)
        own = (totals - earlier).transpose(*array.dims)
        array = array.copy(data=(own.clip(min=0) if quantity_of(array).is_rainfall else own).data)
    if amounts.attrs is not part.array.attrs:
        array = array.drop_attrs(deep=False).assign_attrs(amounts.attrs)
    return array, amounts.timing


def _of_one_kind(parts: list[Part], accumulated: str | bool | None) -> list[Amounts]:
    restart = None if accumulated is None else stated_restart(accumulated)
    if accumulated is not None and restart is None:
        return _relabelled(parts, cell_methods=STEP_TOTAL)
    first = parts[0]
    found = None
    if restart:
        found = _as_stated(parts, restart)
    elif first.hints.named or (first.hints.possible and _like_model_output(first.timing)):
        found = _as_found(parts)
    return found or [Amounts(part.array.attrs, part.timing) for part in parts]


def _like_model_output(timing: Timing) -> bool:
    """Rain that nothing marks is tested too if it has starts, or several steps a day."""
    stamps = np.ravel(timing.time)[:2]
    hours = stamps.dtype.kind == "M" and np.timedelta64(0) < np.ptp(stamps) < np.timedelta64(1, "D")
    return timing.start is not None or bool(hours)


def _as_stated(parts: list[Part], restart: int) -> list[Amounts]:
    first = parts[0]
    done = first.timing.days and first.hints.statistic == "sum" and not first.bounded
    if done or quantity_of(first.array).rate:
        raise InputError(
            f"{first.source} holds rates, or the amounts of single steps, so accumulated= does not "
            "apply to it. open_models takes that argument by model name too"
        )
    _require_short_steps(parts)
    return _differenced(Steps(parts), restart)


def _as_found(parts: list[Part]) -> list[Amounts] | None:
    """None leaves the parts as they are."""
    first, hints, timing = parts[0], parts[0].hints, parts[0].timing
    if hints.restart == RUN or (timing.lead is not None and hints.from_grib and hints.ecmwf):
        _require_short_steps(parts)
    if hints.statistic == "sum of totals":
        raise InputError(
            f"{first.source} is on ERA5-Land's grid, whose hours hold the total since midnight, so "
            "CDO's sum of them is about 12 times too large. Open the hourly files instead. If "
            f"each value that was summed was its own step's amount, pass accumulated='no' {_WHERE}"
        )
    if timing.periods.by_year or timing.layout == "targets" or timing.lengths is not None:
        return None
    if _months_apart(parts):
        return _monthly(parts)
    settled = [bool(timing.days), hints.statistic in ("sum", "mean")]
    if any(settled) if timing.start is None else all(settled):
        return None
    ensemble, units = first.array.sizes.get("member", 1) > 1, first.array.attrs.get("units")
    if hints.statistic == "daily mean":
        return _relabelled(parts, units=f"{units}/{'3h' if ensemble else 'h'}")
    if not _standard(parts):
        if hints.from_grib and hints.statistic != "hourly rate":
            _require_short_steps(parts)
        return None
    steps = Steps(parts)
    if hints.statistic in ("maximum", "minimum"):
        daily = steps.spacing == DAY and not (steps.stamp % DAY).any()
        return _differenced(steps, DAY, method=f"time: {hints.statistic}") if daily else None
    if hints.statistic == "hourly rate":
        hourly = steps.spacing == HOUR and not ensemble
        return _differenced(steps, HOUR, method="time: mean") if hourly else None
    if 0 < steps.spacing < DAY * (timing.days or 0) * 0.99:
        return None  # Totals that overlap, such as one of seven days for each day.
    if np.ptp(steps.stamp) == 0 and not (hints.restart or hints.ranges):
        return None
    restart = _restart(steps, hints)
    if restart == OWN_STEP:
        return _own_steps(steps, hints)
    return None if restart is None else _differenced(steps, restart)


def _months_apart(parts: list[Part]) -> bool:
    timing = parts[0].timing
    if timing.months or timing.days:
        return bool(timing.months)
    dated = timing.start is not None and _standard(parts)
    if dated and (timing.time - timing.start > np.timedelta64(1, "D")).any():
        return False
    if not _standard(parts):
        return not timing.periods.in_days
    stamps = np.unique(np.concatenate([part.timing.periods.time for part in parts]))
    if stamps.size == 1:
        return parts[0].hints.statistic == "monthly mean"
    return not Periods(stamps).in_days


def _standard(parts: list[Part]) -> bool:
    return all(part.timing.time.dtype.kind == "M" for part in parts)


def _require_short_steps(parts: list[Part]) -> None:
    if not _standard(parts) or _months_apart(parts):
        raise InputError(
            f"{parts[0].source} may hold running totals, which need steps of under a month on the "
            f"standard calendar. Take the differences yourself, and pass accumulated='no' {_WHERE}"
        )


def _relabelled(parts: Sequence[Part], **attrs: str) -> list[Amounts]:
    """GRIB's attributes go, so that nothing is decided twice."""
    own = (
        {k: v for k, v in p.array.attrs.items() if not str(k).startswith("GRIB_")} for p in parts
    )
    return [Amounts(kept | attrs, part.timing) for kept, part in zip(own, parts, strict=True)]


def _monthly(parts: list[Part]) -> list[Amounts] | None:
    """ERA5's monthly means of accumulations are per day, although their units do not say so."""
    first, hints = parts[0], parts[0].hints
    units = first.array.attrs.get("units")
    if hints.statistic in ("monthly mean", "as downloaded"):
        # Means for one hour of the day are stamped at that hour of the month's first day.
        dates = (date for part in parts for date in pd.Index(part.timing.periods.time))
        if all(date.day > 1 or date.hour in (0, 6) for date in dates):
            return _relabelled(parts, units=f"{units}/day")
    elif hints.statistic != "edited":
        unmarked = hints.ecmwf and "months" not in first.array.coords
        if hints.statistic or not (hints.from_grib or unmarked):
            return None
    raise InputError(
        f"{first.source} is in {units!r}, which could be the amount of each month, or its mean "
        "for a day (as in ERA5's monthly means) or for an hour. Say which with "
        f"units='{units}/month', '{units}/day' or '{units}/h' in open_cube, or in the array's "
        f"attribute 'units'. For totals of whole seasons or years, pass accumulated='no' {_WHERE}"
    )


def _restart(steps: Steps, hints: Hints) -> int | None:
    """None if nothing but a vague name suggests that the values add up."""
    first = steps.parts[0]
    if hints.full_buckets:
        raise InputError(
            f"{first.source} holds only what is left after WRF has emptied its buckets. Open it "
            f"with xarray as ds, and add them: {hints.full_buckets}"
        )
    if stated := _from_ranges(steps) or (hints.restart != RUN and hints.restart):
        return stated
    quantity = quantity_of(first.array)
    rain, depth = quantity.is_rainfall, millimetres_in(quantity.units)
    # ECMWF's forecasts always add up from their start, with a packing error of up to 0.1 mm.
    forecast = hints.ecmwf and hints.from_grib and steps.longest_step >= DAY
    coarse = rain and hints.ecmwf and (forecast or steps.spacing >= DAY)
    coarse |= rain and hints.from_grib and hints.restart == RUN
    noise = (0.1 if coarse else 0.001) / depth if depth else 0.0
    known = hints.from_grib or hints.ecmwf or hints.restart == RUN
    restarts = restarts_to_try(steps, rain=rain, ecmwf=hints.ecmwf)
    found, falls, persists = Trial(restarts, noise, not rain, 1 if known else 3).verdict(steps)
    if (hints.restart == RUN or forecast) and not falls:
        return RUN
    # Only a model's total is sure to be stamped at its end; a gauge's may include its own day.
    undated = found == RUN and not (known or steps.started)
    expected = hints.from_grib or quantity.kind == "running total" or persists
    if hints.restart == RUN or undated or (found is None and expected):
        raise InputError(f"It is unclear over what time {first.source} adds up. {_CHOICES}")
    return found


def _from_ranges(steps: Steps) -> int | None:
    if not all(part.hints.ranges for part in steps.parts):
        return None
    begins, ends = HOUR * np.concatenate([part.hints.ranges for part in steps.parts]).T
    if not begins.any():
        return RUN if steps.started else DAY if ends.max() > 12 * HOUR else None
    restart = int((ends - begins).max())
    return restart if ((ends - 1) // restart * restart == begins).all() else None


def _own_steps(steps: Steps, hints: Hints) -> list[Amounts]:
    """Values that do not add up may still be the amounts of only a part of their steps."""
    parts, spacing = steps.parts, steps.spacing
    forecast = steps.longest_step > DAY
    from_zero = forecast and (steps.stamp == steps.start).any()
    if parts[0].timing.days or (from_zero and hints.ecmwf):
        return _relabelled(parts, cell_methods=STEP_TOTAL)
    # Sums that users make of ECMWF's values keep its names, but are stamped at midnight.
    sampled = not forecast and (steps.stamp % DAY).any()
    if not (
        hints.from_grib or (sampled and (hints.labelled or (hints.ecmwf and HOUR < spacing < DAY)))
    ):
        return _relabelled(parts, cell_methods=STEP_TOTAL)
    ensemble = parts[0].array.sizes.get("member", 1) > 1
    whole = spacing <= HOUR or (spacing == 3 * HOUR and ensemble and hints.ecmwf)
    whole |= forecast and (hints.ecmwf or spacing <= 6 * HOUR) and np.ptp(steps.gaps) == 0
    if not whole:
        raise InputError(
            f"{parts[0].source} has a value every {spacing / HOUR:g} h, and does not say how many "
            f"hours each one covers. {_CHOICES}"
        )
    return _differenced(steps, spacing, own_step=True)


def _differenced(
    steps: Steps, restart: int, *, own_step: bool = False, method: str = STEP_TOTAL
) -> list[Amounts]:
    phase = (steps.stamp[0] - steps.start[0]) % restart if own_step or restart <= HOUR else 0
    found = differences(steps, restart, phase)
    if not found.kept.any():
        raise InputError(
            f"{steps.parts[0].source} holds running totals with no earlier step to subtract; "
            "use two or more steps of each run"
        )
    # ERA5 in GRIB's own layout has starts, but is no forecast.
    reanalysis = steps.longest_step <= DAY and found.length <= HOUR
    order = np.argsort(steps.part[found.kept], kind="stable")
    counts = np.bincount(steps.part[found.kept], minlength=len(steps.parts))
    each = np.split(np.flatnonzero(found.kept)[order], np.cumsum(counts)[:-1])
    results = []
    for number, amounts in enumerate(_relabelled(steps.parts, cell_methods=method)):
        timing, rows = amounts.timing, each[number]
        time = np.full(timing.time.size, "NaT", "datetime64[ns]")
        time[steps.position[rows]] = (steps.stamp[rows] - found.length).astype("datetime64[s]")
        timing = replace(
            timing,
            time=time.reshape(timing.time.shape),
            start=None if reanalysis else timing.start,
            days=found.length / DAY,
            moved=True,
        )
        rows = rows[found.previous[rows] >= 0]
        owner, position = (column[found.previous[rows]] for column in (steps.part, steps.position))
        elsewhere = owner != number
        borrowed = list(zip(owner[elsewhere].tolist(), position[elsewhere].tolist(), strict=True))
        position[elsewhere] = time.size + np.arange(len(borrowed))
        previous = np.full(time.size, -1)
        previous[steps.position[rows]] = position
        results.append(Amounts(amounts.attrs, timing, previous if rows.size else None, borrowed))
    return results
