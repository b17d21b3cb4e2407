"""The real forecasts of days and weeks, read with plain xarray, and how they are scored.

The scores use NumPy and scipy alone, so they also check the library's own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import optimize, stats

from tests.support import DATA

FOLDER = DATA / "subseasonal"
DAY = np.timedelta64(1, "D").astype("m8[ns]")
LEVELS = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True)
class Case:
    """Runs along (time, lead) with their observations, and the reference that they must beat."""

    runs: xr.DataArray
    obs: xr.DataArray
    rows: dict[str, int]  # each scored lead in days
    fold: Callable[[pd.DatetimeIndex, pd.DatetimeIndex], np.ndarray]  # of starts and targets
    reach: int | None = 30  # days around the date, or None for a Gaussian with harmonics
    pool: xr.DataArray | None = None  # the reference's observations, if more than a lead's own


def _targets(runs: xr.DataArray, days: int) -> xr.DataArray:
    """From (start, lead) to (time, lead)."""
    parts = [
        runs.sel(lead=[lead]).assign_coords(start=runs.start.values + lead).rename(start="time")
        for lead in runs.lead.values
    ]
    return xr.concat(parts, "lead", join="outer").assign_coords(days=days)


def _weeks(count: int) -> dict[str, int]:
    return {f"week {week + 1}": 7 * week for week in range(count)}


def vietnam() -> Case:
    data = xr.load_dataset(FOLDER / "vietnam_ecmwf_weeks1-6_rain/weekly.nc")
    data = data.assign_coords(last_day=(data.last_day.values - 7) * DAY).rename(last_day="lead")
    obs = _targets(data.obs, 7).max("lead", keep_attrs=True)
    runs = _targets(data.ecmwf.isel(lead=slice(0, 36, 7)), 7)
    return Case(runs, obs, _weeks(6), lambda start, _: start.year.values, pool=obs)


def india() -> Case:
    folder = FOLDER / "india_gefs_weeks1-2_rain"
    starts = pd.read_csv(folder / "starts.csv", parse_dates=["start"])["start"].values

    def weeks(source: str) -> xr.DataArray:
        files = [folder / f"{source}.PRCP-{days}.nc" for days in ("1-7", "8-14")]
        both = xr.concat([xr.load_dataarray(f).reset_coords(drop=True) for f in files], "lead")
        both = both.rename(T="start", Y="lat", X="lon").rename("rainfall")
        both.attrs = {"units": "mm"}
        return _targets(both.assign_coords(start=starts, lead=np.array([0, 7]) * DAY), 7)

    obs = weeks("CHIRPS").max("lead", keep_attrs=True)
    return Case(weeks("GEFSv12"), obs, _weeks(2), lambda start, _: start.year.values, 15)


def rmm1() -> Case:
    folder = FOLDER / "subx_geos_rmm1"
    runs = xr.load_dataset(folder / "GMAO-GEOS-V2p1.RMM1.nc", decode_timedelta=False)["RMM1"]
    runs = runs.isel(L=slice(42)).coarsen(L=7).mean().rename(S="start", M="member", L="lead")
    runs = runs.assign_coords(lead=np.arange(6) * 7 * DAY).drop_attrs()
    obs = xr.load_dataset(folder / "RMM1.observed.nc")["rmm1"].to_series()
    obs = obs[obs.index.notna()].asfreq("D").rolling(7).mean().shift(-6)[:-6]
    obs = obs.to_xarray().rename("RMM1").assign_coords(days=7)
    return Case(_targets(runs, 7), obs, _weeks(6), lambda s, _: s.year.values - (s.month < 7))


def _one_lead(file: str, days: int, lead: int, row: str, last_day: int = 0) -> Case:
    data = xr.load_dataset(FOLDER / file)
    data = data.assign_coords(time=data.time - last_day * DAY, days=days)
    runs = data.forecast.expand_dims(lead=[lead * DAY])

    def fold(_: pd.DatetimeIndex, target: pd.DatetimeIndex) -> np.ndarray:
        return (target + last_day * DAY).year.values.clip(max=2016)

    return Case(runs, data.obs, {row: lead}, fold)


def innsbruck() -> Case:
    return _one_lead("innsbruck_gefs_days5-8_rain/rainibk.nc", 3, 5, "days 5–8", 3)


def frankfurt() -> Case:
    return _one_lead("frankfurt_ecmwf_day1_rain/frankfurt.nc", 1, 0, "day 1")


def magdeburg() -> Case:
    data = xr.load_dataset(FOLDER / "magdeburg_ecmwf_days1-2_t2m/magdeburg.nc")
    data = data.assign_coords(lead_hours=np.array([1, 2]) * DAY, days=1).rename(lead_hours="lead")
    obs, rows = data.obs.max("lead", keep_attrs=True), {"day 1": 1, "day 2": 2}
    return Case(data.forecast, obs, rows, lambda start, _: start.year.values, None)


def toulouse(models: list[str] | None = None) -> Case:
    """The dates are moved, so that 16 March 2020 begins a year and the folds are the two halves."""
    data = xr.load_dataset(FOLDER / "toulouse_tigge5_30h_t2m/toulouse.nc").rename(start="time")
    data = data.assign_coords(time=data.time.values - 74 * DAY, days=1)
    runs = data.forecast.sel(model=models or ["ECMF"]).expand_dims(lead=[DAY])
    return Case(runs, data.obs, {"30 h": 1}, lambda start, _: start.year.values >= 2020, None)


def pacific_northwest() -> tuple[xr.DataArray, xr.DataArray]:
    data = xr.load_dataset(FOLDER / "pacific_nw_8models_48h_t2m/srft.nc").assign_coords(days=1)
    return data.forecast.assign_coords(lead=2 * DAY), data.obs


def crps(quantiles: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Of sorted values along the last axis, as an ensemble."""
    size = quantiles.shape[-1]
    spread = quantiles @ (2 * np.arange(size) + 1 - size) / size**2
    return np.abs(quantiles - observed[..., None]).mean(axis=-1) - spread


def quantiles_of(forecast: xr.Dataset) -> np.ndarray:
    """Shaped (time, place, level)."""
    names = {"mu": 0, "sigma": 0, "dof": 0, "power": 1, "lower_bound": -np.inf}
    mu, sigma, dof, power, lower = (
        (forecast.get(name, usual) + xr.zeros_like(forecast.mu))
        .transpose("time", *sorted(set(forecast.mu.dims) - {"time"}))
        .values.reshape(forecast.sizes["time"], -1, 1)
        for name, usual in names.items()
    )
    heaviness, which = np.unique(np.nan_to_num(1 / dof[..., 0]).round(3), return_inverse=True)
    t = stats.t.ppf(LEVELS, 1 / heaviness[:, None].clip(min=1e-6))[which.reshape(mu.shape[:2])]
    return np.maximum(mu + sigma * t, lower) ** (1 / power)


def paired(case: Case, lead: int) -> xr.DataArray:
    """The observations of the targets that have a run at this lead."""
    runs = case.runs.sel(lead=lead * DAY)
    times = runs.time[runs.notnull().any([dim for dim in runs.dims if dim != "time"])]
    obs = case.obs.reindex(time=times.values)
    return obs.transpose("time", *sorted(set(obs.dims) - {"time"})).dropna("time", how="all")


def reference_crps(case: Case, lead: int) -> np.ndarray:
    """Of each place's climatology from the other folds' cases, shaped (time, place)."""
    obs = paired(case, lead)
    y, time = obs.values.reshape(len(obs), -1), obs.indexes["time"]
    folds, days = case.fold(time - lead * DAY, time), int(case.runs.days)
    found, date = np.full(y.shape, np.nan), time.day_of_year.values
    pool = obs if case.pool is None else case.pool.transpose(*obs.dims)
    values, times = pool.values.reshape(len(pool), -1), pool.indexes["time"]
    dates = times.day_of_year.values
    for fold in np.unique(folds):
        own = folds == fold
        other = (times <= time[own][0] - days * DAY) | (times >= time[own][-1] + days * DAY)
        if case.reach is None:
            found[own, 0] = crps(
                _harmonic_normal(dates[other], values[other, 0], date[own]), y[own, 0]
            )
            continue
        for row in np.flatnonzero(own):
            apart = np.abs(dates - date[row])
            near = other & (np.minimum(apart, 365 - apart) <= case.reach)
            found[row] = crps(np.sort(values[near].T), y[row]) if near.any() else np.nan
    return found


def _harmonic_normal(dates: np.ndarray, y: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    def basis(date: np.ndarray) -> np.ndarray:
        angle = 2 * np.pi * np.outer(date / 365.25, [1, 2])
        return np.c_[np.ones(len(date)), np.cos(angle), np.sin(angle)]

    waves = basis(dates)

    def loss(theta: np.ndarray) -> float:
        log_sd = waves @ theta[5:]
        return np.mean(log_sd + 0.5 * ((y - waves @ theta[:5]) / np.exp(log_sd)) ** 2)

    start = np.r_[np.linalg.lstsq(waves, y)[0], np.log(y.std()), np.zeros(4)]
    mean, log_sd = (basis(wanted) @ half for half in np.split(optimize.minimize(loss, start).x, 2))
    return mean[:, None] + np.exp(log_sd)[:, None] * stats.norm.ppf(LEVELS)


def covered(quantiles: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The chance that the PIT is within 5–95 %, since a dry day's is spread over the dry mass."""
    below, upto = (
        (side(quantiles, observed[..., None])).mean(-1) for side in (np.less, np.less_equal)
    )
    below, upto = below - 1e-9, upto + 1e-9
    return (upto.clip(0.05, 0.95) - below.clip(0.05, 0.95)) / (upto - below)
