"""Runs of days and weeks with a known truth."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

DAY = np.timedelta64(1, "D").astype("m8[ns]")


def weather(
    years=6,
    places=16,
    *,
    skill=(0.8, 0.4),
    days=7,
    models=1,
    members=5,
    every=7,
    memory=0.8,
    rain=False,
    seed=0,
    dtype=np.float32,
):
    """Targets of ``days`` at leads of 0, 7, ... days, and daily observations from 2001.

    The weather is normal, and keeps ``memory`` of itself from day to day. The mean and spread have
    seasonal cycles, and the models' are wrong. ``skill`` is each lead's correlation for an endless
    ensemble. With ``rain`` the values are squared and censored at zero.
    """
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2001-01-01", periods=round(365.25 * years), unit="ns")
    phase = 2 * np.pi * dates.day_of_year.values[:, None] / 365.25 + rng.uniform(0, 1, places)
    shocks = rng.normal(size=(len(dates) + 50, places))
    anomaly = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[50:]
    usual, sd = 3 * np.cos(phase), 2 * np.exp(0.3 * np.sin(phase))
    window = np.lib.stride_tricks.sliding_window_view(anomaly, days, axis=0).mean(-1)
    rows = np.arange(0, len(window), every)
    truth, r = window[rows, None] / window.std(), np.reshape(skill, (-1, 1))
    shape = (models, members, len(rows), len(skill), places)
    signal = r * (r * truth + np.sqrt(1 - r**2) * rng.normal(size=(models, 1, *shape[2:])))
    runs = signal + np.sqrt(1 - r**2) * rng.normal(size=shape)
    runs, obs = (0.7 * usual + 1)[rows, None] + 1.3 * sd[rows, None] * runs, usual + sd * anomaly
    name, units = ("rainfall", "mm") if rain else ("temperature", "K")
    runs, obs = (np.maximum(a / 2 + 0.5, 0) ** 2 if rain else a + 285 for a in (runs, obs))
    station = {"station": np.arange(places)}
    coords = {
        "model": list("abcdefgh"[:models]),
        "time": dates[rows],
        "lead": 7 * np.arange(len(skill)) * DAY,
        "days": days,
    }
    dims = ("model", "member", "time", "lead", "station")
    return (
        xr.DataArray(runs.astype(dtype), coords | station, dims, name, {"units": units}),
        xr.DataArray(
            obs.astype(dtype), {"time": dates, **station}, dims[2::2], name, {"units": units}
        ),
    )
