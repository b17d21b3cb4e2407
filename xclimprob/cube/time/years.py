"""Means and totals over the years of decadal runs."""

from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.roles import require_role
from xclimprob.cube.time.calendars import month_numbers
from xclimprob.cube.time.periods import periods_of
from xclimprob.cube.time.runs import by_month
from xclimprob.cube.time.seasons import How, aggregate
from xclimprob.cube.time.starts import reached_leads, reached_times
from xclimprob.cube.time.windows import checked_windows
from xclimprob.errors import InputError

# Notes, on ``lead``, of where the runs' year 1 lies and of the windows' length.
_YEAR_ONE, _YEARS = "year_1_begins_at", "window_years"
# Decadal runs start up to this many months before their first January.
_AUTUMN = 3


def window_of_years(runs: xr.DataArray, years: Any, how: How = None) -> xr.DataArray:
    """The runs over years counted from 1, their first whole year, as a cube of targets."""
    windows, listed = checked_windows(years, "year")
    if len(widths := {last - first + 1 for first, last in windows}) > 1:
        raise InputError(
            f"These windows differ in length ({sorted(widths)} years), and a cube has targets of "
            "one length. Take each length in a call of its own"
        )
    runs = _timed_runs(by_month(runs))
    periods, leads, months = periods_of(runs), runs["lead"].values, 12 * widths.pop()
    # climpred's lead 1 is the year after `init`, and is its runs' first.
    origin = 12 * int(
        periods.months == 12 and leads.min() > 0 and (periods.by_year or leads.min() == 12)
    )
    begins = np.unique(periods.calendar_months) - 1 if periods.months == 12 else np.zeros(1, int)
    whole = _whole_leads(runs, begins, months)
    chosen = [whole[(whole - origin) // 12 + 1 == first] for first, _ in windows]
    for (first, last), own in zip(windows, chosen, strict=True):
        if not own.size:
            raise InputError(
                f"The runs do not cover years {first}–{last}. Their leads go from {leads.min()} to "
                f"{leads.max()} months, and year 1 is the first whole year. Choose another window"
            )
    sums = _sums(runs, begins, months, how, np.concatenate(chosen))
    reached = reached_times(runs, month_numbers(sums["time"]), sums["lead"].values)
    sums = _merged(sums if reached.all() else sums.isel(time=reached), chosen)
    counted = {_YEAR_ONE: origin, _YEARS: months // 12}
    sums = sums.assign_coords(lead=("lead", sums["lead"].values, counted))
    return sums if listed else sums.squeeze("lead")


def in_years_of(runs: xr.DataArray, fitted: xr.DataArray, any_start: bool) -> xr.DataArray | None:
    """Runs over the windows of fitted hindcasts; None if they reach none of those.

    With ``any_start`` the hindcasts are of several models, some of which may start in autumn.
    """
    wanted, leads = periods_of(fitted), np.atleast_1d(fitted["lead"].values)
    runs, months = by_month(runs), wanted.months or 12
    if periods_of(runs).months == months:
        return _at_leads(runs, leads, any_start)
    runs, begins = _timed_runs(runs), np.unique(wanted.calendar_months) - 1
    whole = _whole_leads(runs, begins, months)
    whole = whole[np.isin(whole // 12, leads // 12)]
    if not whole.size:
        return None
    return _at_leads(_sums(runs, begins, months, None, whole), leads, any_start)


def years_label(lead: xr.DataArray) -> list[str] | None:
    """ "years 2–5" or "year 1" for each lead; None unless `window_of_years` counted them."""
    if _YEAR_ONE not in lead.attrs:
        return None
    more = int(lead.attrs[_YEARS]) - 1
    firsts = (np.ravel(lead) - int(lead.attrs[_YEAR_ONE])) // 12 + 1
    return [f"years {n}–{n + more}" if more else f"year {n}" for n in firsts]


def _at_leads(sums: xr.DataArray, leads: np.ndarray, any_start: bool) -> xr.DataArray | None:
    sums = sums if "lead" in sums.dims else sums.expand_dims("lead")
    later = sums["lead"].values - leads[:, None]
    fitting = (later >= 0) & (later <= _AUTUMN * any_start)
    if not (found := fitting.any(axis=1)).any():
        return None
    chosen = [sums["lead"].values[own] for own in fitting[found]]
    return _merged(sums, chosen).assign_coords(lead=leads[found])


def _timed_runs(runs: xr.DataArray) -> xr.DataArray:
    if "lead" not in runs.coords:
        raise InputError(
            "window(years=) needs runs, with starts and leads. Name them with roles={'start': ..., "
            "'lead': ...} in open_cube, or pass along='start' for files that state no start. "
            "Observations need no window, since they are matched to the forecasts by date"
        )
    require_role(runs, "time")
    periods = periods_of(runs)
    if not (
        periods.in_days or periods.months == 12 or (periods.months == 1 and not periods.by_year)
    ):
        raise InputError(
            "window(years=) needs daily, monthly or yearly values, and "
            + (
                f"these are of {periods.months} months"
                if periods.months
                else "these do not say what they cover. If each is a year, pass months=12 to "
                "open_cube"
            )
        )
    return runs if "lead" in runs.dims else runs.expand_dims("lead", runs.get_axis_num("time") + 1)


def _whole_leads(runs: xr.DataArray, begins: np.ndarray, months: int) -> np.ndarray:
    """The leads at which some run has so many months from one of the calendar months."""
    leads, numbers = runs["lead"].values, month_numbers(runs["time"])
    steps = np.arange(0, months, periods_of(runs).months or 1)
    leads = leads[np.isin(leads[:, None] + steps, leads).all(1)]
    firsts = np.isin(numbers % 12, begins)
    leads = reached_leads(runs, numbers[firsts], leads)
    if runs.chunks is None and np.unique(leads % 12).size > 1:
        held = runs.isel(time=firsts).sel(lead=leads).notnull()
        some = held.any([dim for dim in held.dims if dim != "lead"]).values
        return leads[some] if some.any() else leads
    return leads


def _sums(
    runs: xr.DataArray, begins: np.ndarray, months: int, how: How, leads: np.ndarray
) -> xr.DataArray:
    """Most of a monthly cube is padding, so the leads that no window needs are never read."""
    needed = runs.sel(lead=slice(leads.min(), leads.max() + months - 1))
    return aggregate(needed, begins, months, how, leads)


def _merged(sums: xr.DataArray, groups: list[np.ndarray]) -> xr.DataArray:
    """One lead for each group: models that start in November and January share January's."""
    leads = [group[0] for group in groups]
    merged = sums if np.array_equal(leads, sums["lead"]) else sums.sel(lead=leads)
    for rank in range(1, max(map(len, groups))):
        earlier = sums.sel(lead=[group[min(rank, len(group) - 1)] for group in groups])
        merged = merged.copy(data=merged.variable.fillna(earlier.variable).data)
    return merged
