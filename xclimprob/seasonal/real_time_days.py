"""Bringing real-time runs, and new observations, to the days and weeks of a fit."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xclimprob.cube.time.calendars import DAY
from xclimprob.cube.time.day_folds import has_years, within_record
from xclimprob.cube.time.matching import match_observations
from xclimprob.cube.time.periods import periods_of, window_label
from xclimprob.cube.time.runs import as_targets, has_day_leads, is_runs, laid_out
from xclimprob.cube.time.windows import covers, window
from xclimprob.errors import InputError
from xclimprob.io.open.alignment import aligned
from xclimprob.kernels.subseasonal.anomalies import near_training


def at_common_starts(
    cubes: dict[Hashable, xr.DataArray], past: xr.DataArray, align: str | bool
) -> dict[Hashable, xr.DataArray]:
    """Runs, which may have opened along ``time``, lined up as `open_models` lines up hindcasts."""
    if not has_day_leads(past):
        return cubes
    runs = {
        str(name): cube if has_day_leads(cube) else laid_out(cube, "runs")
        for name, cube in cubes.items()
    }
    return dict(zip(cubes, aligned(runs, align).values(), strict=True))


def in_fitted_windows(cube: xr.DataArray, past: xr.DataArray, what: str) -> xr.DataArray:
    """The run's targets, with all of the hindcasts' leads. Shorter steps are summed to those."""
    if has_day_leads(past) != has_day_leads(cube):
        raise InputError(
            f"{what} and the hindcasts must both state their leads in days or hours, or neither. "
            "Give lead= for a file, or .assign_coords(lead=...) for an array."
        )
    own, fitted = _windows(cube), _windows(past)
    found = cube
    if has_day_leads(cube) and not set(own) <= set(fitted):
        runs = cube if is_runs(cube) else laid_out(cube, "runs")
        runs = runs if "start" in runs.dims else runs.expand_dims("start")
        whole = [
            (int(lead // DAY) + 1, int(lead // DAY + n))
            for lead, n in fitted
            if not (lead % DAY or n % 1)
        ]
        reached = [days for days in whole if covers(runs, days)]
        if len(reached) > len(set(own) & set(fitted)):
            found = window(runs, reached)
    found = as_targets(found)
    found = found if "time" in found.dims else found.expand_dims("time")
    if not (same := [at for at, each in enumerate(_windows(found)) if each in fitted]):
        raise InputError(
            f"{what} is for {_named(own)}, but its hindcasts are for {_named(fitted)}. Use the "
            "same windows, or give the run's daily steps."
        )
    if not has_day_leads(past):
        return found
    found = (found if "lead" in found.dims else found.expand_dims("lead")).isel(lead=same)
    found = found.drop_vars("days", errors="ignore").reindex(lead=np.atleast_1d(past["lead"]))
    found = found if "lead" in past.dims else found.squeeze("lead")
    return found.assign_coords(days=past["days"].variable) if "days" in past.coords else found


def at_fitted_time_of_year(
    mean: xr.DataArray, held: xr.DataArray, trained: xr.DataArray, blocks: str, what: str
) -> xr.DataArray:
    """Which of the targets that a run has ``held`` are near the seasons that ``trained``."""
    some = trained.any([dim for dim in trained.dims if dim != "time"]).values
    near = near_training(periods_of(trained).calendar_months - 1, some, 2 - has_years(blocks))
    usable = held & xr.DataArray(near[periods_of(mean).calendar_months - 1], dims="time")
    if not usable.any():
        raise InputError(
            f"{what} is for {periods_of(mean).span}, and its hindcasts have no targets near that "
            "time of year. Fit hindcasts of this season."
        )
    return usable


def new_windows(obs: xr.DataArray, past: xr.DataArray) -> xr.DataArray:
    """Further observations as windows like the record's, though they reach no hindcast."""
    times = past["time"].values
    hours = np.unique(times - times.astype("datetime64[D]"))
    first = periods_of(obs).time.min().astype("datetime64[D]")
    windows = match_observations(
        obs, past.isel(time=slice(len(hours))).assign_coords(time=first + hours)
    )
    return windows.isel(time=slice(within_record(windows, obs)))


def _windows(cube: xr.DataArray) -> list[tuple[np.timedelta64, float]]:
    leads = np.atleast_1d(cube["lead"].values if has_day_leads(cube) else 0 * DAY)
    days = np.broadcast_to(cube.coords.get("days", 1), leads.shape)
    return list(zip(leads.astype("m8[s]"), map(float, days), strict=True))


def _named(windows: list[tuple[np.timedelta64, float]]) -> str:
    labels = [window_label(*each) for each in windows]
    return ", ".join(labels if len(labels) < 7 else [labels[0], "…", labels[-1]])
