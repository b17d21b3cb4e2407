"""Real forecasts of days and weeks, opened as they come."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp
from tests.support import DATA
from xclimprob.cube.time.matching import match_observations
from xclimprob.cube.time.runs import as_targets

FOLDER = DATA / "subseasonal"
DAY, HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
# For each set: its file, the forecasts' variable, and what the file leaves unsaid.
SETS = {
    "vietnam": ("vietnam*/weekly.nc", "ecmwf", {"days": 7, "stamped": "end"}),
    "innsbruck": ("inns*/*.nc", "forecast", {"days": 3, "stamped": "end", "lead": "5 days"}),
    "frankfurt": ("frankfurt*/*.nc", "forecast", {"lead": "6h"}),
    "magdeburg": ("magdeburg*/*.nc", "forecast", {"roles": {"time": "time"}}),
    "toulouse": ("toulouse*/*.nc", "forecast", {"lead": "30h"}),
    "pacific": ("pacific*/*.nc", "forecast", {"lead": "48h"}),
}
pytestmark = pytest.mark.usefixtures("data_dir")


@pytest.mark.parametrize(
    ("name", "first", "lead", "days", "least"),
    [
        ("vietnam", "2022-01-01", 0, 7, 0.6),
        ("innsbruck", "2000-01-01", 120, 3, 0.3),
        ("frankfurt", "2007-01-06", 6, 1, 0.6),
        ("magdeburg", "2002-01-02", 24, 1, 0.97),
        ("toulouse", "2019-03-02T06", 30, 1, 0.97),
        ("pacific", "2004-01-01", 48, 1, 0.8),
    ],
)
def test_each_forecast_meets_its_own_observation(name, first, lead, days, least):
    path, variable, options = SETS[name]
    runs, obs = (xcp.open_cube(FOLDER / path, variable=v, **options) for v in (variable, "obs"))
    targets = as_targets(runs).compute()
    assert targets.time[0] == np.datetime64(first)
    assert (targets.lead.min(), targets.days) == (lead * HOUR, days)
    shortest = targets.isel(lead=0, missing_dims="ignore")
    mean = shortest.mean({"model", "member"} & set(shortest.dims)).reset_coords(drop=True)
    observed = match_observations(obs, targets).compute().reset_coords(drop=True)
    skill = [
        float(xr.corr(mean, observed.assign_coords(time=observed.time + shift * DAY)))
        for shift in (0, -days, days)
    ]
    assert skill[0] > max(least, *skill[1:])


@pytest.mark.parametrize(
    ("name", "argument"), [("vietnam", "stamped="), ("magdeburg", "roles="), ("toulouse", "lead=")]
)
def test_what_a_file_leaves_open_is_refused(name, argument):
    path, variable, _ = SETS[name]
    with pytest.raises(xcp.InputError, match=argument):
        xcp.open_cube(FOLDER / path, variable=variable)


def test_subx_counts_its_first_day_as_a_half():
    runs = xcp.open_cube(FOLDER / "subx*/GMAO*.nc")
    assert runs.sizes == {"member": 4, "start": 510, "lead": 45} and runs.lead[0] == 0 * DAY
    week = runs.prob.window(days=(1, 7)).compute()
    with xr.open_dataset(next(FOLDER.glob("subx*/GMAO*.nc")), decode_timedelta=False) as raw:
        np.testing.assert_allclose(week.T, raw.RMM1[..., :7].mean("L"), atol=1e-5)
    obs = xcp.open_cube(FOLDER / "subx*/RMM1*.nc", variable="rmm1")
    assert xr.corr(week.mean("member"), match_observations(obs, week)) > 0.95


def test_the_s2s_database_gives_one_cube_of_runs():
    runs = xcp.open_cube(FOLDER / "layouts/s2s_*.nc")
    assert runs.sizes == {"member": 51, "start": 42, "lead": 47, "lat": 1, "lon": 2}
    members = runs.count("member").isel(lat=0, lon=0).compute()
    assert (members[:40] == 11).all() and (members[40:] == 51).all()
    for kind, member in (("chc", 0), ("phc", 3)):
        with xr.open_dataset(FOLDER / f"layouts/s2s_u60_10hPa_20171120_{kind}_short.nc") as raw:
            own = raw.u.sel(time=slice("2003-11-27", "2003-12-03")).mean("time")
            expected = own.sel(number=member).values if member else own.values
        week = runs.prob.window(days=(8, 14)).sel(time="2003-11-27", member=member)
        np.testing.assert_allclose(week, expected)
    assert xcp.open_models(FOLDER / "layouts/s2s_*.nc").shape == (1, *runs.shape)


def test_pycpts_made_up_years_need_the_real_starts():
    folder = FOLDER / "india_gefs_weeks1-2_rain"
    files = [folder / "GEFSv12.PRCP-8-14.nc", folder / "GEFSv12.PRCP-2023-6-1-L8-14.nc"]
    for path in files:
        with pytest.raises(xcp.InputError, match="starts="):
            xcp.open_cube(path)
    week, starts = {"lead": "7 days", "days": 7}, pd.read_csv(folder / "starts.csv").start
    runs = xcp.open_cube(files, starts=[*starts, "2023-06-01"], **week)
    targets = runs.prob.window(days=(8, 14))
    assert targets.time.dt.strftime("%F")[[0, -1]].values.tolist() == ["1999-05-12", "2023-06-08"]
    obs = xcp.open_cube(folder / "CHIRPS.PRCP-8-14.nc", starts=folder / "starts.csv", **week)
    np.testing.assert_allclose(match_observations(obs, targets), obs, atol=0.05)
    for given, dates in ((files, starts), (files[0], starts[1:]), (files[1], starts)):
        with pytest.raises(xcp.InputError):
            xcp.open_cube(given, starts=dates, **week)


def test_weekly_cpt_files():
    x, y, f = (FOLDER / f"layouts/cpt_weekly_{letter}.tsv" for letter in "XYF")
    model = xcp.open_models({"model": [x, f]})
    assert (model.days == 6).all() and model.time[-1] == np.datetime64("2022-02-09")
    obs = xcp.open_cube(y)
    np.testing.assert_allclose(match_observations(obs, model), obs, atol=0.05)
