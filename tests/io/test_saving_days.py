"""Forecasts of days and weeks keep their dates, leads and lengths in every format."""

import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.errors import InputError

RUNS, RAIN = xcp.tutorial.subseasonal("rainfall", models=1, members=3, years=2, shape=(2, 2))
RUNS = RUNS.isel(model=0, start=slice(-9, None), drop=True)
WINDOWS = {"one": (8, 14), "day": [(1, 1), (3, 3)], "uneven": [(1, 7), (8, 14), (15, 28)]}


def terciles(windows, stations):
    probs = RUNS.prob.window(days=windows).prob.tercile_probs(climatology=RAIN)
    if not stations:
        return probs
    probs = probs.isel(lat=xr.Variable("station", [0, 1]), lon=xr.Variable("station", [0, 1]))
    return probs.assign_coords(station=["a", "b"])


def assert_same(found, probs):
    for name in ("time", "lead", "days"):
        assert (found[name].values == probs[name].values).all()
    np.testing.assert_allclose(found.transpose(*probs.dims), probs, atol=1e-6)


@pytest.mark.parametrize("stations", [False, True])
@pytest.mark.parametrize("suffix", ["nc", "zarr", "csv", "tsv"])
@pytest.mark.parametrize("windows", WINDOWS)
def test_terciles_reopen_as_they_were(tmp_path, windows, suffix, stations):
    probs, path = terciles(WINDOWS[windows], stations), tmp_path / f"terciles.{suffix}"
    probs.prob.save(path)
    if (windows, suffix) != ("uneven", "tsv"):
        assert_same(xcp.open_cube(path), probs)
        return
    with pytest.raises(InputError, match="variable="):
        xcp.open_cube(path)
    for name, leads in {"probability_7d": [0, 1], "probability_14d": 2}.items():
        found = xcp.open_cube(path, variable=name)
        assert_same(found, probs.isel(lead=leads).sel(time=found["time"]))


def test_hours_are_kept_in_tables_and_refused_by_cpt(tmp_path):
    probs, hours = terciles((2, 2), True), np.timedelta64(6, "h")
    probs = probs.assign_coords(time=probs["time"] + hours, lead=probs["lead"] + hours)
    probs.prob.save(tmp_path / "terciles.csv")
    assert_same(xcp.open_cube(tmp_path / "terciles.csv"), probs)
    with pytest.raises(InputError, match="whole days"):
        probs.prob.save(tmp_path / "terciles.tsv")
