import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.cube.time.matching import in_observed_season, match_observations
from xclimprob.cube.time.periods import season_label

ZOO = [
    ("A_2006_1_ncep.nc", {"variable": "tp"}, "2006-01-01", None, (4, 215, 8, 4), 0.2),
    ("A_2013_10_ukmo.nc", {"variable": "t2m"}, "2013-10-02", None, (7, 215, 8, 4), 300),
    ("A_2021_1_jma.nc", {"variable": "tp"}, "2021-01-01", None, (13, 215, 3, 2), 0.1),
    ("CanESM5.prate.*", {}, "2024-07-01", 1, (9, 9, 181, 360), 5e-4),
    ("IMD-PR-JJAS*", {}, "1982-06-01", None, (37, 129, 135), 2e4),
    ("Jan_three*", {"roles": {"start": "T"}, "months": 3}, "2024-02-01", 3, (3, 3, 41, 91), 30),
    ("Lesotho*", {"variable": "pre"}, "1901-01-01", 1, (1428, 12, 8), 500),
    ("Reyn_Smith*", {}, "1982-01-01", 1, (405,), 30),
    ("prec_GFDL*", {}, "1991-01-01", 1, (4, 4, 181, 360), 50),
    ("sascof_f.nc", {}, "2022-06-01", 4, (4, 1, 181, 360), 7000),
    ("*ukmo.grib", {}, "2016-01-01", 1, (28, 4, 3, 6, 11), 300),
    ("ncep*.grib", {}, "2021-09-01", 1, (124, 3, 3, 7, 12), 310),
]
SETS = [
    ("southasia*/C*.nc", "southasia*/UCSB*", "JJA", 30),
    ("tanzania*/[cf][ol]*.nc", "tanzania*/chirps*", "OND", 39),
    ("india*/*cst.nc", "india*/observed*", "OND", 38),
    ("t2m*/C*.nc", "t2m*/GHCN*", "JJA", 40),
    ("stations*/*/cfsv2*", "stations*/*/stations_djf*", "", 20),
]


@pytest.mark.parametrize(("name", "options", "first", "months", "shape", "most"), ZOO)
def test_files_as_users_get_them(data_dir, name, options, first, months, shape, most):
    cube = xcp.open_cube(data_dir / "seasonal/zoo" / name, **options).load()
    assert (str(cube.time.values[0])[:10], cube.shape) == (first, shape)
    assert cube.coords.get("months") == months
    assert cube.min() >= 0 and most / 2 < cube.max() < most


@pytest.mark.parametrize(("models", "obs", "season", "shared"), SETS)
def test_each_set_meets_its_observations(data_dir, models, obs, season, shared):
    obs = xcp.open_cube(data_dir / "seasonal" / obs)
    cube = in_observed_season(xcp.open_models(data_dir / "seasonal" / models), obs)
    matched = match_observations(obs, cube)
    assert (season_label(cube), np.isin(cube.time, matched.time).sum()) == (season, shared)
    there = cube.isel(model=-1, time=0).prob.regrid(matched)
    assert there.notnull().where(matched[0].notnull()).mean() > 0.95


def test_nino34_matches_both_forms_of_its_observations(data_dir):
    folder = data_dir / "seasonal/nmme_nino34_members"
    cube = xcp.open_models(folder / "nmme*", variable="ssta")
    monthly = match_observations(xcp.open_cube(folder / "obs*", variable="n34"), cube)
    by_lead = match_observations(xcp.open_cube(folder / "nmme*", variable="obs_n34"), cube)
    assert xr.corr(monthly, by_lead) > 0.99
    december = cube.sel(lead=6).mean(["model", "member"]).dropna("time")
    assert (december.time.dt.month == 12).all() and xr.corr(december, monthly) > 0.85


def test_daily_stations_sum_to_the_published_winters(data_dir):
    folder = data_dir / "seasonal/stations_iberia_djf/derived"
    winters = xcp.open_cube(folder / "stations_djf_total.nc").prob.season("DJF", year="last")
    daily = xcp.open_cube(folder / "stations_daily_pr.csv")
    np.testing.assert_allclose(daily.prob.season("DJF", how="total"), winters)
