import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from tests.io.gridded_files import copernicus, iri, save, starts
from tests.support import no_compute

YEARS = range(1991, 1999)


def test_models_with_different_members_years_units_and_grids(tmp_path):
    coarse, fine = iri(YEARS, members=3, step=2.0), iri(range(1995, 2001), units="m/day")
    paths = {"a": save(coarse, tmp_path / "a.nc"), "b": save(fine[..., 1:, :], tmp_path / "b.nc")}
    with no_compute():
        cube = xcp.open_models(paths)
    assert dict(cube.sizes) == {"model": 2, "member": 3, "time": 10, "lat": 5, "lon": 7}
    np.testing.assert_allclose(cube[0, :, :8, ::2, ::2], coarse[:, 0].transpose("M", ...))
    np.testing.assert_allclose(cube[1, :2, 4:, 1:], 1000 * fine[:, 0, :, 1:].transpose("M", ...))
    assert cube[1, 2].isnull().all() and cube[0, :, 8:].isnull().all()
    opened = xcp.open_models({"a": paths["a"], "b": xcp.open_cube(paths["b"])})
    np.testing.assert_allclose(opened, cube, rtol=1e-6)


@pytest.mark.parametrize(("units", "factor"), [("mm/s", 86400), ("mm", 1 / 92), ("mm d-1", 1)])
def test_a_real_time_file_is_converted_to_its_hindcasts_units_and_grid(tmp_path, units, factor):
    latest = iri([2027], members=4, units=units, step=0.5) / factor
    paths = [save(latest, tmp_path / "now.nc"), save(iri(YEARS), tmp_path / "past.nc")]
    cube = xcp.open_models({"m": paths})
    assert cube.units == "mm/day"
    np.testing.assert_allclose(cube[0, :, -1], factor * latest[0, 0, :, ::2, ::2], rtol=1e-6)


@pytest.mark.parametrize(
    ("latest", "message"),
    [
        (iri([2027], units="K"), "disagree in units"),
        (iri([2027], units="unitless"), "disagree in units"),
        (iri([2027], start=4, lead=3.5), r"JJA from a start in Apr \(lead 2\).*start in May"),
        (iri([2027], start=6), "forecasts JAS"),
        (iri([2027], lead=3, width=4), "targets of . months"),
        (iri([2027]).mean(["X", "Y"]), "has no grid"),
        (iri([2027]).assign_attrs(long_name="rain anomaly"), "holds anomalies"),
        (iri([2027]).assign_coords(level=500), "level = 500.*850"),
        (iri([1998]), "repeated.*1998-06-01"),
    ],
)
def test_a_real_time_file_that_does_not_fit_is_refused(tmp_path, latest, message):
    past = iri(YEARS).assign_coords(level=850)
    paths = [save(past, tmp_path / "past.nc"), save(latest, tmp_path / "now.nc")]
    with pytest.raises(xcp.InputError, match=message) as caught:
        xcp.open_models({"m": paths})
    assert "now.nc" in str(caught.value)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a_hcst.nc", "a_fcst.nc", "b_hcst.nc"], ["a", "b"]),
        (
            ["pr.GEM5.2_1991-1998.nc", "pr.GEM5.2_2027_05.nc", "pr.CFSv2_1991-1998.nc"],
            ["CFSv2", "GEM5.2"],
        ),
        (["S5.PRCP.nc", "S5.PRCP_f2027.nc", "CFS.PRCP.nc"], ["CFS", "S5"]),
        (["Av2_iniMay.nc", "Av2fcst_iniMay2027.nc", "B_iniMay.nc"], ["Av2", "B"]),
        (["x/hindcast.nc", "x/202705.nc", "y/hindcast.nc"], ["x", "y"]),
        (["model_1.nc", "model_1_2027.nc", "model_2.nc"], ["model_1", "model_2"]),
    ],
)
def test_a_glob_groups_files_by_model(tmp_path, names, expected):
    for name, years in zip(names, (YEARS, [2027], YEARS), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save(iri(years), tmp_path / name)
    cube = xcp.open_models(tmp_path / "**" / "*.nc")
    assert cube.model.values.tolist() == expected and cube.sizes["time"] == 9


def test_a_glob_does_not_take_observations_for_a_model(tmp_path):
    save(iri(YEARS), tmp_path / "model.nc")
    save(copernicus("pr", "mm", time=starts(8, "1991-06-01")), tmp_path / "chirps.nc")
    with pytest.raises(xcp.InputError, match=r"chirps\.nc.*looks like observations"):
        xcp.open_models(tmp_path / "*.nc")


def test_monthly_models_join_seasonal_ones(tmp_path):
    time = starts(8, "1991-05-01")
    monthly = copernicus(
        "tprate",
        "m s**-1",
        number=range(3),
        forecast_reference_time=time,
        forecastMonth=range(1, 7),
    )
    monthly = monthly.assign_coords(longitude=[60.0, 61.0]) / 86400e3
    paths = {"iri": save(iri(YEARS), tmp_path / "a.nc"), "c3s": save(monthly, tmp_path / "b.nc")}
    cube = xcp.open_models(paths).sel(model="c3s", lat=2, lon=60)
    expected = np.average(monthly[:, :, 1:4, 0, 0], axis=-1, weights=[30, 31, 31]) * 86400e3
    np.testing.assert_allclose(cube, expected, rtol=1e-5)


def test_models_for_seasons_of_different_length_are_refused(tmp_path):
    raw = {"jja": iri(YEARS), "jjas": iri(YEARS, lead=3, width=4)}
    with pytest.raises(xcp.InputError, match="'jjas' averages 4 months"):
        xcp.open_models({name: save(array, tmp_path / f"{name}.nc") for name, array in raw.items()})


def test_a_daily_forecast_needs_hindcasts_from_its_start_month(tmp_path):
    for first in ("1993-11-02", "1994-11-02", "1995-11-02", "2027-11-02", "2026-10-02"):
        days = np.datetime64(first, "s") + np.arange(99).astype("timedelta64[D]")
        save(copernicus("t2m", "K", time=days, number=[0, 1]), tmp_path / f"{first}.nc")
    assert xcp.open_models({"m": tmp_path / "*-11-02.nc"}).prob.season("DJ").sizes["time"] == 4
    with pytest.raises(xcp.InputError, match=r"starts in Oct.*start in Nov"):
        xcp.open_models({"m": tmp_path / "*.nc"})


def test_models_in_foreign_units_are_kept_and_reported(tmp_path):
    paths = {u: save(iri(YEARS, units=u), tmp_path / f"{u}.nc") for u in ("mm", "K")}
    with pytest.warns(xcp.DataWarning, match="cannot be converted"):
        assert "units" not in xcp.open_models(paths).attrs


def test_a_season_has_only_the_leads_that_the_starts_reach(tmp_path):
    def opened(first, months):
        outer = {"forecast_reference_time": starts(3, first), "forecastMonth": range(1, months + 1)}
        path = save(copernicus("t2m", "K", **outer), tmp_path / f"{first}.nc")
        return xcp.open_models({first: path})

    november, december = opened("1993-11-01", 6), opened("1993-12-01", 3)
    for cube in (november, november.compute(), november.prob.area_mean()):
        winters = cube.prob.season("DJF")
        assert winters.lead.values.tolist() == [1]
        assert winters.notnull().all()
    joined = xr.concat([november, december], "model", join="outer")
    for cube in (joined, xcp.open_models({p.stem: p for p in tmp_path.iterdir()})):
        winters = cube.prob.season("DJF").dropna("lead", how="all")
        assert winters.lead.values.tolist() == [0, 1]
    both = xcp.open_models({"a": november, "b": december})
    assert both.prob.season("DJF").lead.values.tolist() == [0, 1]
    assert november.prob.season("DJF").lead.values.tolist() == [1]
    november.to_netcdf(tmp_path / "saved.nc")


def test_a_real_time_file_that_matches_no_model_is_refused(tmp_path):
    paths = [save(iri(YEARS), tmp_path / "cfs.nc"), save(iri([2027]), tmp_path / "latest.nc")]
    with pytest.raises(xcp.InputError, match=r"latest\.nc looks like a real-time"):
        xcp.open_models(paths)
    assert xcp.open_models({"cfs": paths}).sizes["time"] == 9


def test_saved_probabilities_keep_their_edges(tmp_path):
    models, obs = xcp.tutorial.seasonal("rainfall", models=1, shape=(3, 4))
    probs = models[0].prob.regress_downscale(obs, method="ols").prob.tercile_probs()
    probs[{"time": slice(5)}].prob.save(tmp_path / "early.nc")
    probs[{"time": slice(5, None)}].prob.save(tmp_path / "late.nc")
    opened = xcp.open_cube(tmp_path / "*.nc")
    for name in ("lower_edge", "upper_edge"):
        expected = probs[name].broadcast_like(opened[name]).transpose(*opened[name].dims)
        np.testing.assert_allclose(opened[name], expected, rtol=1e-6)
    probs[{"time": slice(5)}].reset_coords(drop=True).to_netcdf(tmp_path / "early.nc")
    with pytest.raises(xcp.InputError, match="edges"):
        xcp.open_cube(tmp_path / "*.nc")
