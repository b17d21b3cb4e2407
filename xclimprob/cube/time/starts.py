"""Remembering which starts a cube has, since its NaN padding cannot be seen without reading it."""

import numpy as np
import xarray as xr

from xclimprob.cube.time.calendars import month_numbers

_KEY = "xclimprob_starts"


def note_runs(cube: xr.DataArray, rows: np.ndarray, columns: np.ndarray) -> xr.DataArray:
    """Note, in place, that only these positions along ``time`` and ``lead`` hold values."""
    if "lead" in cube.dims and "time" in cube.dims and cube["lead"].dtype.kind != "m":
        _note(cube, month_numbers(cube["time"])[rows] - cube["lead"].values[columns])
    return cube


def note_joined(cube: xr.DataArray, parts: list[xr.DataArray]) -> xr.DataArray:
    """Note, in place, that a cube has the starts of its parts, if those are all known."""
    known = [starts for part in parts if (starts := _starts(part)) is not None]
    if len(known) == len(parts):
        _note(cube, np.concatenate(known))
    return cube


def reached_leads(cube: xr.DataArray, targets: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Those of ``leads`` at which some run may reach one of the target months."""
    starts = _starts(cube)
    return leads if starts is None else leads[np.isin(targets[:, None] - leads, starts).any(0)]


def reached_times(cube: xr.DataArray, targets: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Which of the target months some run may reach at one of ``leads``."""
    starts = _starts(cube)
    if starts is None:
        return np.ones(targets.size, bool)
    return np.isin(targets[:, None] - leads, starts).sum(1) > 0


def _note(cube: xr.DataArray, starts: np.ndarray) -> None:
    extent = month_numbers(cube["time"]), cube["lead"].values, cube.sizes.get("model", 1)
    cube.coords.variables["time"].encoding[_KEY] = (np.unique(starts), *extent)


def _starts(cube: xr.DataArray) -> np.ndarray | None:
    """None also for a cube that has grown since, as by concat, and so may hold other runs."""
    if not {"time", "lead"} <= set(cube.dims) or _KEY not in cube["time"].encoding:
        return None
    starts, times, leads, models = cube["time"].encoding[_KEY]
    within = (
        np.isin(month_numbers(cube["time"]), times).all() and np.isin(cube["lead"], leads).all()
    )
    return starts if within and cube.sizes.get("model", 1) <= models else None
