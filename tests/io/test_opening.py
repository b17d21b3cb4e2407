import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import xclimprob as xcp
from tests.io.gridded_files import copernicus, iri, noise, save, starts, write_grib
from tests.support import no_compute
from xclimprob.cube.missing import fills_of
from xclimprob.engine import limits
from xclimprob.io.open import mosaic
from xclimprob.io.save.atomic import noted_inputs


def days(cube):
    return [str(time)[:10] for time in cube.time.values]


def test_an_iri_file_opens_lazily_and_the_same_way_each_time(tmp_path):
    raw = iri([1991, 1992])
    path = save(raw, tmp_path / "data.nc")
    with no_compute():
        cube = xcp.open_cube(path)
    assert cube.dims == ("member", "time", "lat", "lon")
    assert (days(cube), cube.lead, cube.months) == (["1991-06-01", "1992-06-01"], 1, 3)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(cube)), raw[:, 0].transpose("M", ...))
    assert cube.data.name == xcp.open_cube(path).data.name
    assert path in noted_inputs()


@pytest.mark.parametrize("start", ["forecast_reference_time", "indexing_time", "time"])
def test_copernicus_monthly_forecasts(tmp_path, start):
    raw = copernicus(
        "tprate", "m s**-1", number=[0, 1], **{start: starts(2)}, forecastMonth=[1, 2, 3, 4]
    )
    cube = xcp.open_cube(save(raw, tmp_path / "c3s.nc"))
    assert cube.lat.values.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(cube.sel(time="1995-01-01", lead=2), raw[:, 1, 2, ::-1])
    winters = cube.prob.season("DJF").sel(lead=1)
    assert days(winters) == ["1993-12-01", "1994-12-01"] and winters.notnull().all()


def test_monthly_means_that_are_stamped_at_the_months_end(tmp_path):
    steps = pd.to_timedelta([28, 29, 59, 60], "D")
    raw = copernicus("t2m", "K", time=starts(2, "1995-02-01"), step=steps)
    cube = xcp.open_cube(save(raw, tmp_path / "converted.nc"))
    assert days(cube) == ["1995-02-01", "1995-03-01", "1996-02-01", "1996-03-01"]
    np.testing.assert_array_equal(cube.sel(time="1996-03-01", lead=1), raw[1, 3, ::-1])


def test_accumulated_daily_rain_becomes_daily_amounts(tmp_path):
    steps = pd.to_timedelta(np.arange(1, 62), "D")
    daily = copernicus(
        "tp", "mm", number=[0, 1], forecast_reference_time=starts(2), forecast_period=steps
    )
    running = daily.cumsum("forecast_period").assign_coords(daily.coords).assign_attrs(daily.attrs)
    cube = xcp.open_cube(save(running, tmp_path / "daily.nc"))
    assert days(cube)[0] == "1993-11-01"
    np.testing.assert_allclose(cube[:, 61:], daily[:, 1, :, ::-1], atol=1e-4)
    december = cube.prob.season("Dec")
    np.testing.assert_allclose(december, daily[:, :, 30:, ::-1].sum("forecast_period"), rtol=1e-5)
    assert december.lead == 1
    late = xcp.open_cube(save(running[:, :, 20:], tmp_path / "late.nc"))
    assert days(late)[0] == "1993-11-22" and late.max() < 9.01


def test_lagged_daily_runs_become_members(tmp_path):
    time = pd.to_datetime(["1993-10-25 00:00", "1993-11-01 00:00", "1993-11-01 06:00"])
    steps = pd.to_timedelta(np.arange(1, 71), "D")
    daily = copernicus(
        "tp", "mm", number=[0, 1], forecast_reference_time=time, forecast_period=steps
    )
    running = daily.copy(data=daily.values.cumsum(2))
    with pytest.raises(xcp.InputError, match="lagged=True"):
        xcp.open_cube(save(running, tmp_path / "lagged.nc")).prob.season("Dec")
    december = xcp.open_cube(tmp_path / "lagged.nc", lagged=True).prob.season("Dec")
    assert (december.sizes["member"], december.lead) == (6, 1)
    np.testing.assert_allclose(
        december[1, 0], daily[1, 0, 37:68, ::-1].sum("forecast_period"), 1e-5
    )
    np.testing.assert_allclose(
        december[4, 0], daily[0, 2, 30:61, ::-1].sum("forecast_period"), 1e-5
    )


def test_a_zarr_store_that_names_the_pickle_codec_is_refused(tmp_path):
    iri([1991]).to_dataset().to_zarr(tmp_path / "x.zarr", zarr_format=2, consolidated=False)
    metadata = tmp_path / "x.zarr/prec/.zarray"
    metadata.write_text(
        json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": "pickle"}})
    )
    with pytest.raises(xcp.InputError, match="pickled"):
        xcp.open_cube(tmp_path / "x.zarr")


def test_a_rotated_grid_is_not_taken_for_latitudes(tmp_path):
    rotated = noise({"rlat": [0.0, 1.0], "rlon": [0.0, 1.0]}, "tas")
    with pytest.raises(xcp.InputError, match="Only a latitude-longitude grid"):
        xcp.open_cube(save(rotated, tmp_path / "bare.nc")).prob.regrid(iri([1991]))
    lat, lon = xr.broadcast(rotated.rlat + 2, rotated.rlon + 61)
    cube = xcp.open_cube(save(rotated.assign_coords(lat=lat, lon=lon), tmp_path / "x.nc"))
    np.testing.assert_allclose(cube.prob.regrid(iri([1991]))[2:4, 1:3], rotated, rtol=1e-5)


def test_hourly_rain_is_differenced_only_where_it_accumulates(tmp_path):
    hourly = copernicus(
        "tp", "m", valid_time=pd.date_range("2000-01-01 01:00", periods=96, freq="h")
    )
    land = hourly.copy(data=hourly.values.reshape(4, 24, 3, 2).cumsum(1).reshape(hourly.shape))
    for name, raw in (("era5.nc", hourly), ("land.nc", land)):
        np.testing.assert_allclose(
            xcp.open_cube(save(raw, tmp_path / name)), hourly[:, ::-1], atol=1e-4
        )


def test_era5_in_its_older_and_current_layouts(tmp_path):
    months = pd.date_range("2020-01-01 06:00", periods=4, freq="30D")[[0, 2, 3]].insert(
        1, pd.Timestamp("2020-02-01")
    )[:3]
    whole = copernicus("tp", "m", time=months)
    older = xr.concat([whole[2:], whole[:2]], pd.Index([5, 1], name="expver"), join="outer")
    current = whole.rename(time="valid_time").assign_coords(
        number=0, expver=("valid_time", ["0001", "0001", "0005"])
    )
    for name, raw in (("older.nc", older), ("current.nc", current)):
        cube = xcp.open_cube(save(raw, tmp_path / name))
        np.testing.assert_array_equal(cube, whole[:, ::-1])
        assert (cube.units, days(cube)[2], "member" in cube.coords) == (
            "m/day",
            "2020-03-01",
            False,
        )


def test_grib_leaves_no_index_beside_it(tmp_path):
    messages = [
        ({"paramId": param, "dataType": "an", "dataDate": 20000001 + 100 * month}, month)
        for month in (1, 2, 3)
        for param in (167, 151)
    ]
    path = write_grib(tmp_path / "era5.grib", messages)
    cube = xcp.open_cube(path, variable="t2m")
    assert cube[:, 0, 0].values.tolist() == [1, 2, 3]
    assert (days(cube)[0], cube.months) == ("2000-01-01", 1)
    assert list(tmp_path.iterdir()) == [path]
    for options in ({}, {"variable": "sst"}):
        with pytest.raises(xcp.InputError, match=r"variable=.*(t2m|msl)"):
            xcp.open_cube(path, **options)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(xcp.InputError, match=r"era5\.grib.*truncated"):
        xcp.open_cube(path, variable="t2m")


def test_zarr_and_files_split_by_start_or_member_give_the_same_cube(tmp_path):
    raw = iri(range(1991, 1995), members=11)
    whole = xcp.open_cube(save(raw, tmp_path / "whole.nc"))
    raw.to_dataset().to_zarr(tmp_path / "store", consolidated=False)
    for start in range(4):
        save(raw.isel(S=start), tmp_path / f"start{9 - start}.nc")
    for member in range(11):
        save(raw.isel(M=member), tmp_path / f"labelled{member}.nc")
        for name in (f"x_r{member + 1}i1p1f1.nc", f"bare{member}.nc"):
            save(raw.isel(M=member, drop=True), tmp_path / name)
    for pattern in ("store", "start*.nc", "labelled*.nc", "x_*.nc"):
        np.testing.assert_array_equal(xcp.open_cube(tmp_path / pattern), whole)
    np.testing.assert_array_equal(xcp.open_cube(tmp_path / "bare*", along="member"), whole)
    with pytest.raises(xcp.InputError, match=r"repeated.*bare0.*bare1.*along='member'"):
        xcp.open_cube(tmp_path / "bare*")


@given(st.permutations(range(5)), st.integers(16, 4000), st.integers(0, 99))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
def test_any_layout_and_chunk_size_reads_the_same_values(
    tmp_path_factory, monkeypatch, order, size, seed
):
    monkeypatch.setattr(limits, "CHUNK", 16 * size)
    monkeypatch.setattr(limits, "BATCH", size)
    time = pd.date_range("2000", periods=5, freq="2MS")
    raw = copernicus(
        "t2m", "K", number=range(3), forecast_reference_time=time, forecastMonth=[1, 2, 3]
    )
    random = np.random.default_rng(seed)
    shuffled = raw.isel({dim: random.permutation(size) for dim, size in raw.sizes.items()})
    path = tmp_path_factory.mktemp("layout") / "x.nc"
    cube = xcp.open_cube(save(shuffled.transpose(*[raw.dims[axis] for axis in order]), path))
    expected = raw.prob.as_cube().sortby("latitude")
    np.testing.assert_array_equal(cube, expected)
    np.testing.assert_array_equal(cube[1, ::-2, :, 1:], expected[1, ::-2, :, 1:])


@given(
    st.lists(st.integers(1, 3000), min_size=4, max_size=4),
    st.lists(st.integers(1, 3000), min_size=4, max_size=4),
)
def test_chunks_are_bounded_for_any_size_and_disk_layout(shape, stored):
    dims = ("member", "time", "lat", "lon")
    sizes, granule = dict(zip(dims, shape, strict=True)), dict(zip(dims, stored, strict=True))
    assert (
        4 * math.prod(mosaic.choose_chunks(sizes, granule, dims[:2], dims[2:], 4))
        <= 2 * limits.CHUNK
    )


def test_stations_from_several_files_keep_their_coordinates(tmp_path):
    for name, lat in ((b"007", 1.0), (b"010", 2.0)):
        variables = {
            "pr": (("obs", "site"), [[lat], [lat]]),
            "id": ("site", [name], {"cf_role": "timeseries_id"}),
            "Latitude": ("site", [lat]),
            "Longitude": ("site", [5.0]),
        }
        save(xr.Dataset(variables, {"time": ("obs", starts(2))}), tmp_path / f"{lat}.nc")
    cube = xcp.open_cube(tmp_path / "*.nc")
    assert (cube.dims, cube.station.values.tolist()) == (("time", "station"), ["007", "010"])
    assert (cube == cube.lat).all()


def test_longitudes_ascend_across_the_date_line(tmp_path):
    raw = noise({"lat": [0.0, 1.0], "lon": [170.0, 180.0, -170.0]}, "mask")
    cube = xcp.open_cube(save(raw, tmp_path / "x.nc"))
    assert cube.lon.values.tolist() == [170, 180, 190] and (cube.values == raw.values).all()


@pytest.mark.parametrize(
    ("name", "units", "kept"),
    [("pr", "mm", 1), ("tas", "K", 1), ("harvest", "", 2), ("ohc", "J", 3)],
)
def test_undeclared_fill_values_are_masked(tmp_path, name, units, kept):
    values = np.array([5, 2e5, 3e22, -999, 9.96921e36, 1e20, -np.inf, 77], np.float32)
    raw = xr.DataArray(values, {"year": range(2000, 2008)}, name=name, attrs={"units": units})
    cube = xcp.open_cube(save(raw, tmp_path / "x.nc"), missing=77)
    np.testing.assert_array_equal(cube.dropna("time"), values[:kept])


@pytest.mark.parametrize("layout", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT"])
@pytest.mark.parametrize("lost", [4, 600, -40])
def test_a_truncated_file_is_named(tmp_path, layout, lost):
    path = save(iri(range(1991, 1999)), tmp_path / "cut.nc", format=layout, unlimited_dims="S")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(xcp.InputError, match=r"cut\.nc.*truncated"):
        xcp.open_cube(path)


def test_other_mistakes_are_named(tmp_path):
    (tmp_path / "page.nc").write_text("<html>Please sign in</html>")
    (tmp_path / "zipped.nc").write_bytes(b"PK\x03\x04")
    for name, message in (
        ("page.nc", "not in the format"),
        ("zipped.nc", "unpack"),
        ("", "folder"),
    ):
        with pytest.raises(xcp.InputError, match=message):
            xcp.open_cube(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="absent"):
        xcp.open_cube(tmp_path / "absent*.nc")


def test_the_user_can_say_what_a_file_does_not(tmp_path):
    path = save(iri([1991, 1992]).squeeze("L", drop=True), tmp_path / "x.nc")
    with pytest.raises(xcp.InputError, match="lead= and months="):
        xcp.open_cube(path)
    cube = xcp.open_cube(path, lead=1, months=4, units="mm")
    assert (days(cube)[0], cube.months, cube.units) == ("1991-06-01", 4, "mm")


def test_station_names_and_positions_for_a_netcdf_file(tmp_path):
    variables = {
        "sst": (("time", "n"), [[-1000, 20], [21, 22]]),
        "station_name": ("n", ["07", "B"]),
    }
    time = ("time", [0, 31], {"units": "days since 15-JAN-1901 00:00:00"})
    dataset = xr.Dataset(variables, {"time": time})
    dataset["sst"].attrs["units"] = "degC"
    (tmp_path / "s.csv").write_text("id,lat,lon\nB,1,2\n07,3,4")
    cube = xcp.open_cube(save(dataset, tmp_path / "a.nc"), stations=tmp_path / "s.csv")
    assert days(cube) == ["1901-01-01", "1901-02-01"]
    np.testing.assert_array_equal(cube.sel(station="07"), [np.nan, 21])
    assert cube.lat.values.tolist() == [3, 1]


def test_the_user_can_name_a_variable_of_dates_and_the_units_of_leads(tmp_path):
    index = xr.Dataset({"sst": ("row", [1.0, 2, 3]), "date": ("row", [199011, 199012, 199101])})
    cube = xcp.open_cube(save(index, tmp_path / "index.nc"), roles={"time": "date"})
    assert days(cube) == ["1990-11-01", "1990-12-01", "1991-01-01"]
    path = save(copernicus("t2m", "K", init=starts(2), lead=[1, 2, 3]), tmp_path / "runs.nc")
    assert days(xcp.open_cube(path, lead_units="days").prob.window(days=2))[0] == "1993-11-02"
    for options in ({"lead_units": "moons"}, {"months": 10**9}, {"months": 1.5}):
        with pytest.raises(xcp.InputError, match="must be"):
            xcp.open_cube(path, **options)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_several_fill_values_in_one_block(dtype):
    fills = fills_of(xr.DataArray(name="rain"))
    codes = [-np.inf, 1e20, -9999, -999.9, np.float32(-99.99), -99, 9999]
    np.testing.assert_array_equal(
        fills(np.array([*codes, -100.5, 0, 12000], dtype)), [np.nan] * 7 + [-100.5, 0, 12000]
    )


@pytest.mark.parametrize(("step", "count"), [("MS", 4), ("D", 123)])
def test_one_file_per_start_without_a_start_coordinate(tmp_path, step, count):
    runs = {
        start: copernicus("t2m", "K", time=pd.date_range(start, periods=count, freq=step)) + shift
        for shift, start in enumerate(("1991-05", "1991-06"))
    }
    paths = [save(run, tmp_path / f"{start}.nc") for start, run in runs.items()]
    with pytest.raises(xcp.InputError, match="along='start'"):
        xcp.open_cube(paths)
    july = xcp.open_cube(paths, along="start").prob.season("July").sel(lat=2).squeeze("time")
    for lead, run in zip((2, 1), runs.values(), strict=True):
        expected = run.sel(time=slice("1991-07", "1991-07"), latitude=2).mean("time")
        np.testing.assert_allclose(july.sel(lead=lead), expected, rtol=1e-5)


def test_two_seasonal_systems_in_one_grib_file(tmp_path):
    pytest.importorskip("cfgrib")
    keys = {"localDefinitionNumber": 16, "verifyingMonth": 200305, "forecastMonth": 1}

    def written(*starts):
        both = zip(starts, (5, 51), strict=True)
        messages = [(keys | {"dataDate": d, "system": s}, s) for d, s in both]
        return write_grib(tmp_path / f"{starts[1]}.grib", messages)

    with pytest.raises(xcp.InputError, match="systems 5 and 51"):
        xcp.open_cube(written(20030501, 20030501))
    assert xcp.open_cube(written(20030501, 20040501)).sizes["time"] == 2
