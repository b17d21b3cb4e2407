"""DCPP's and climpred's files, from opening to windows of years."""

import itertools

import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob import InputError

STARTS = (1960, 1961, 1962)


def value(start, year, member=1):
    """Tells the run from the target, and is the same in every month of a year."""
    return 280.0 + (year - 1960) + 0.1 * (start - 1960) + 0.01 * member


def write_run(
    folder, start, *, model="A", month=11, member=1, calendar="standard", step="MS", bounds=True,
    parts=1, table="Amon",
):  # fmt: skip
    first = f"{start}-11-01" if month == 11 and step != "YS" else f"{start + 1}-01-01"
    ends = xr.date_range(first, f"{start + 7}-01-01", freq=step, calendar=calendar, use_cftime=True)
    middles = [a + (b - a) / 2 for a, b in itertools.pairwise(ends)]
    values = np.array([value(start, date.year, member) for date in middles])
    dataset = xr.Dataset(
        {"tas": (("time", "lat", "lon"), np.tile(values[:, None, None], (2, 2)), {"units": "K"})},
        {"time": middles, "lat": [0.0, 2], "lon": [0.0, 2], "height": 2.0},
        {"source_id": model, "experiment_id": "dcppA-hindcast", "sub_experiment_id": f"s{start}"},
    )
    dataset.attrs["variant_label"] = variant = f"r{member}i1p1f1"
    dataset["time"].encoding = {"units": f"days since {first}", "dtype": float}
    if bounds:
        dataset["time_bnds"] = ("time", "bnds"), np.stack([ends[:-1], ends[1:]], 1)
        dataset["time"].attrs["bounds"] = "time_bnds"
    for rows in np.array_split(np.arange(values.size), parts):
        span = f"{middles[rows[0]]:%Y%m}-{middles[rows[-1]]:%Y%m}"
        name = f"tas_{table}_{model}_dcppA-hindcast_s{start}-{variant}_gn_{span}.nc"
        dataset.isel(time=rows).to_netcdf(folder / name)


def assert_years_2_to_5(cube, member=1):
    assert cube["time"].dt.year.values.tolist() == [start + 2 for start in STARTS]
    assert cube["months"] == 48
    expected = [value(start, start + 3.5, member) for start in STARTS]
    np.testing.assert_allclose(cube.isel(lat=0, lon=0), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "lead"),
    [
        ({}, 14),
        ({"calendar": "360_day", "parts": 2}, 14),
        ({"month": 1, "calendar": "noleap", "bounds": False}, 12),
        ({"step": "YS", "table": "Oyr"}, 12),
        ({"step": "YS", "table": "Oyr", "bounds": False}, 12),
        ({"step": "D", "table": "day"}, 14),
        ({"step": "D", "table": "day", "calendar": "noleap", "month": 1}, 12),
    ],
)
def test_year_1_is_the_first_whole_year_of_a_dcpp_run(tmp_path, options, lead):
    for start in STARTS:
        write_run(tmp_path, start, **options)
    cube = xcp.open_cube(tmp_path / "*.nc").prob.window(years=(2, 5))
    assert cube.chunks is not None
    assert cube["lead"] == lead
    assert_years_2_to_5(cube)


def test_models_that_start_in_november_and_january_share_their_targets(tmp_path):
    for start in STARTS:
        write_run(tmp_path, start, member=1)
        write_run(tmp_path, start, member=2)
        write_run(tmp_path, start, model="B-2", month=1, calendar="noleap")
    with pytest.raises(InputError, match="open_models"):
        xcp.open_cmip(tmp_path)
    runs = xcp.open_models(tmp_path / "*.nc")
    cube = runs.prob.window(years=(2, 5)).compute()
    assert cube["lead"] == 12
    assert_years_2_to_5(cube.sel(model="A").isel(member=1), member=2)
    assert_years_2_to_5(cube.sel(model="B-2").isel(member=0))
    several = runs.compute().prob.window(years=[(1, 4), (2, 5)])
    xr.testing.assert_allclose(several.sel(lead=12, time=cube["time"]), cube)
    with pytest.raises(InputError, match="do not cover years 4–7"):
        runs.prob.window(years=(4, 7))


def test_renamed_files_are_known_by_their_attributes(tmp_path):
    for start in STARTS:
        write_run(tmp_path, start)
    for number, path in enumerate(sorted(tmp_path.iterdir())):
        path.rename(tmp_path / f"run{'abc'[number]}.nc")
    assert_years_2_to_5(xcp.open_cube(tmp_path / "*.nc").prob.window(years=(2, 5)))


def test_a_yearly_value_for_the_year_of_the_start_is_not_taken_as_whole(tmp_path):
    time = xr.date_range("1960", periods=6, freq="YS")
    path = tmp_path / "tas_Ayr_A_dcppA-hindcast_s1960-r1i1p1f1_gn.nc"
    xr.DataArray(np.arange(6.0), {"time": time}, name="tas").to_netcdf(path)
    with pytest.raises(InputError, match="November and December alone"):
        xcp.open_cube(path)
    assert xcp.open_cube(path, along="start").prob.window(years=(1, 2)).values == 0.5


@pytest.mark.parametrize("dated", [False, True])
def test_climpreds_lead_1_is_year_1(tmp_path, dated):
    init, lead = np.array(STARTS), np.arange(1, 11)
    runs = xr.DataArray(value(init[:, None], init[:, None] + lead), {"init": init, "lead": lead})
    if dated:
        runs["init"] = xr.date_range("1960", periods=3, freq="YS", use_cftime=True)
        runs["lead"].attrs["units"] = "years"
    runs.rename("tas").to_netcdf(tmp_path / "runs.nc")
    for source in (runs, xcp.open_cube(tmp_path / "runs.nc")):
        cube = source.prob.window(years=(2, 5))
        assert str(cube["time"].values[0]).startswith("1962")
        np.testing.assert_allclose(cube, runs.sel(lead=slice(2, 5)).mean("lead"))


@pytest.mark.parametrize(("day", "first"), [("11-01", 1), ("12-31", 1), ("12-31", 0)])
def test_yearly_leads_from_late_in_the_year_are_not_guessed(day, first):
    init, lead = np.array([f"{year}-{day}" for year in STARTS], "M8[ns]"), np.arange(first, 6)
    runs = xr.DataArray(np.ones((3, lead.size)), {"init": init, "lead": lead}, name="tas")
    runs["lead"].attrs["units"] = "years"
    with pytest.raises(xcp.InputError, match="calendar years"):
        runs.prob.window(years=(2, 5))
    cube = runs.assign_coords(init=runs.init.dt.year).prob.window(years=(2, 5))
    assert cube["time"].values[0] == 1961 + first
