"""Best tracks cut into forecast cases, and results laid back out along storm and step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.io.tracks.opening import STEP_HOURS
from xclimprob.neural.sphere import displaced, offset_km

LEAD_STEPS = np.arange(1, 21)
LEAD_HOURS = STEP_HOURS * LEAD_STEPS
_CASE_DIMS = ("storm", "step")


@dataclass(frozen=True)
class Cases:
    """Every fix that follows another by six hours, as indices into ``tracks``.

    Southern storms are mirrored in the equator and shifted by half a year, so that one model
    serves both hemispheres: offsets are east and *poleward*.
    """

    tracks: xr.Dataset
    storm: np.ndarray
    step: np.ndarray

    def __len__(self) -> int:
        return self.storm.size

    def at(self, name: str, shifts: Any = 0) -> np.ndarray:
        """A variable so many steps after each issue time, NaN beyond the track."""
        values = self.tracks[name].values
        steps = np.add.outer(self.step, shifts)
        storms = self.storm.reshape(-1, *(1,) * np.ndim(shifts))
        inside = (steps >= 0) & (steps < values.shape[1])
        return np.where(inside, values[storms, steps * inside], np.nan)

    @cached_property
    def hemisphere(self) -> np.ndarray:
        return np.where(self.at("lat") < 0, -1.0, 1.0)

    @property
    def season(self) -> np.ndarray:
        if "season" in self.tracks.coords:
            return np.broadcast_to(self.tracks["season"], len(self.tracks["lat"]))[
                self.storm
            ].astype(int)
        return pd.DatetimeIndex(self.tracks["time"].values[self.storm, 0]).year.to_numpy()

    @property
    def year_angle(self) -> np.ndarray:
        time = pd.DatetimeIndex(self.tracks["time"].values[self.storm, self.step])
        return 2 * np.pi * (time.day_of_year.to_numpy() / 365.25 + (self.hemisphere < 0) / 2)

    def offsets(self, start: Any, end: Any) -> np.ndarray:
        """Kilometres between the fixes at two arrays of shifts, shaped (case, shift, 2)."""
        start, end = np.atleast_1d(start), np.atleast_1d(end)
        east, north = offset_km(
            self.at("lat", start), self.at("lon", start), self.at("lat", end), self.at("lon", end)
        )
        return np.stack([east, north * self.hemisphere[:, None]], axis=-1)

    def outcomes(self) -> np.ndarray:
        """Offsets at every lead, NaN unless the system is then a tropical cyclone."""
        alive = self.at("tropical", LEAD_STEPS) == 1
        return np.where(alive[..., None], self.offsets(0, LEAD_STEPS), np.nan)

    def verified(self) -> np.ndarray:
        """Whether the system is tropical or subtropical at both ends: NHC's rule for scoring."""
        return (self.at("tropical", [0]) == 1) & (self.at("tropical", LEAD_STEPS) == 1)

    def forecast(self, offsets: np.ndarray, method: str, **others: np.ndarray) -> xr.Dataset:
        """The positions that ``offsets`` lead to, with any other (case, lead) arrays."""
        north = offsets[..., 1] * self.hemisphere[:, None]
        lat, lon = displaced(self.at("lat", [0]), self.at("lon", [0]), offsets[..., 0], north)
        variables = {"lat": lat, "lon": lon, **others}
        verified = self.verified()
        for name in ("lat", "lon"):
            variables[f"observed_{name}"] = np.where(verified, self.at(name, LEAD_STEPS), np.nan)
            variables[f"start_{name}"] = self.at(name)
        return xr.Dataset(
            {name: self._padded(name, values) for name, values in variables.items()},
            self.tracks.drop_vars(["lat", "lon"]).coords,
            {"method": method},
        ).assign_coords(lead_hours=LEAD_HOURS)

    def _padded(self, name: str, values: np.ndarray) -> xr.Variable:
        padded = np.full((*self.tracks["lat"].shape, *values.shape[1:]), np.nan, np.float32)
        padded[self.storm, self.step] = values
        units = {"lat": "degrees_north", "lon": "degrees_east"}.get(name[-3:], "km")
        return xr.Variable((*_CASE_DIMS, "lead_hours")[: padded.ndim], padded, {"units": units})


def cases_of(tracks: xr.Dataset, issued: Any = None) -> Cases:
    """Check the layout of ``tracks``, which may be a single storm, and find its cases.

    ``issued`` keeps only those at one time, or with ``"latest"`` each storm's last.
    """
    needed = {"lat", "lon", "time"}
    if (
        not isinstance(tracks, xr.Dataset)
        or needed - {*tracks.variables}
        or "step" not in tracks.dims
    ):
        raise InputError(
            "Expected tracks as xcp.open_tracks returns them, with lat, lon and time along storm "
            "and step. To forecast from one time, pass the whole track and select from the result."
        )
    if "storm" not in tracks.dims:
        tracks = tracks.expand_dims("storm")
    defaults = {"wind": np.nan, "pressure": np.nan, "tropical": 1.0}
    absent = {k: xr.full_like(tracks["lat"], v) for k, v in defaults.items() if k not in tracks}
    time = tracks["time"].variable.set_dims({dim: tracks.sizes[dim] for dim in _CASE_DIMS})
    tracks = tracks.assign(absent).assign_coords(time=time)
    tracks = tracks[["lat", "lon", *defaults]].transpose(*_CASE_DIMS).compute()
    hours = np.diff(tracks["time"].values) / np.timedelta64(1, "h")
    if (np.isfinite(hours) & (hours != STEP_HOURS)).any():
        raise InputError(f"Steps must be {STEP_HOURS} hours apart, with NaN for a missing fix.")
    fixed = np.isfinite(tracks["lat"].values) & np.isfinite(tracks["lon"].values)
    storm, step = np.nonzero(fixed[:, 1:] & fixed[:, :-1])
    if not storm.size:
        raise InputError("No storm has two fixes six hours apart, the least that shows its motion.")
    if issued is None:
        return Cases(tracks, storm, step + 1)
    times = tracks["time"].values[storm, step + 1]
    if isinstance(issued, str) and issued == "latest":
        kept = np.append(storm[1:] != storm[:-1], True)
    elif not (kept := times == _utc(issued)).any():
        first, last = np.datetime_as_string([times.min(), times.max()], "m")
        raise InputError(
            f"No forecast can be issued at {issued}. Choose 00, 06, 12 or 18 UTC "
            f"from {first} to {last}."
        )
    return Cases(tracks, storm[kept], step[kept] + 1)


def _utc(time: Any) -> np.datetime64:
    try:
        return pd.to_datetime(
            getattr(time, "values", time), utc=True, format="ISO8601"
        ).to_datetime64()
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f'issued must be one time, such as "2005-08-27 12:00", or "latest", not {time!r}.'
        ) from error


def only_issued(forecast: xr.Dataset, cases: Cases) -> xr.Dataset:
    """The storms that have a case, each at its one step."""
    return forecast.isel(
        storm=xr.Variable("storm", cases.storm), step=xr.Variable("storm", cases.step)
    )


def shaped_like(forecast: xr.Dataset, tracks: xr.Dataset) -> xr.Dataset:
    """Drop the storm dimension again if the caller gave a single storm without one."""
    return forecast if "storm" in tracks.dims else forecast.squeeze("storm")
