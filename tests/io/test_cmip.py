import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp
from tests.support import no_compute
from xclimprob import DataWarning, InputError


def write(folder, run, first, last, *, value=None, calendar="noleap", step=30.0, freq="MS", **more):
    """A file whose values are its decimal month plus a hundredth of the latitude."""
    model, experiment, variant = run.split()
    time = xr.date_range(first, last, freq=freq, calendar=calendar, use_cftime=True)
    lat, lon = np.arange(step / 2 - 90, 90, step), np.arange(0, 360, 2 * step)
    months = time.year * 12.0 + time.month - 1 if value is None else np.full(len(time), value)
    data = np.asarray(months)[:, None, None] + lat[:, None] / 100 + 0 * lon
    array = xr.DataArray(data, {"time": time, "lat": lat, "lon": lon}, name="tas")
    array.attrs["units"] = more.get("units", "K")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"tas_{more.get('table', 'Amon')}_{model}_{experiment}_{variant}_gn_{first}.nc"
    array.to_netcdf(path, format=more.get("format"))
    return path


def series(cube, **labels):
    return cube.sel(lat=15, lon=0, **labels).values - 0.15


def test_joins_files_calendars_grids_and_history(tmp_path):
    write(tmp_path / "a", "A historical r1i1p1f1", "2010", "2012-06")
    write(tmp_path / "a", "A historical r1i1p1f1", "2012-07", "2014-12")
    write(tmp_path / "a/deep", "A ssp245 r1i1p1f1", "2015", "2022-12")
    write(tmp_path, "A ssp585 r10i1p1f1", "2015", "2022-12")
    write(tmp_path, "A ssp585 r2i1p1f1", "2015", "2022-12")
    write(tmp_path, "A piControl r1i1p1f1", "0001", "0002")
    write(
        tmp_path, "B historical r1i1p1f2", "2010", "2016-12", calendar="360_day", step=10, value=0
    )
    write(tmp_path, "B ssp245 r1i1p1f2", "2015", "2019-12", calendar="360_day", step=10)
    write(tmp_path, "C historical r1i1p1f1", "2010", "2014-12")
    with no_compute():
        cube = xcp.open_cmip(tmp_path)
    assert dict(cube.sizes) == {
        "scenario": 2,
        "model": 2,
        "member": 3,
        "time": 156,
        "lat": 6,
        "lon": 6,
    }
    assert cube["variant"].values[0].tolist() == ["r1i1p1f1", "r2i1p1f1", "r10i1p1f1"]
    assert (
        cube.attrs["models_left_out"] == "C" and "A r2i1p1f1" in cube.attrs["runs_without_history"]
    )
    cube, months = cube.compute(), np.arange(2010 * 12.0, 2023 * 12)
    np.testing.assert_allclose(series(cube, scenario="ssp245", model="A", member=0), months)
    overlapping = np.r_[np.zeros(60), months[60:120], np.full(36, np.nan)]
    np.testing.assert_allclose(
        series(cube, scenario="ssp245", model="B", member=0), overlapping, atol=1e-9
    )
    assert cube.prob.model_counts()["runs"].values.tolist() == [2, 2]

    chosen = xcp.open_cmip(str(tmp_path / "**/*.nc"), scenarios="SSP2-4.5", members=1, grid=20)
    assert chosen.shape == (1, 2, 1, 156, 9, 18)


def test_units_versions_and_daily_files(tmp_path):
    write(tmp_path / "v2019", "A ssp245 r1i1p1f1", "2015", "2015-12", value=0)
    write(tmp_path / "v2020", "A ssp245 r1i1p1f1", "2015", "2015-12", value=280)
    write(tmp_path, "B ssp245 r1i1p1f1", "2015", "2015-12", value=10, units="degC")
    write(tmp_path, "C ssp245 r1i1p1f1", "2015", "2015-03-10", freq="D", table="day")
    values = series(xcp.open_cmip(tmp_path).isel(scenario=0, member=0))
    np.testing.assert_allclose(values[:2, 0], [280, 283.15])
    np.testing.assert_allclose(values[2, :3], [2015 * 12, 2015 * 12 + 1, np.nan])


def test_annual_files_make_whole_years_of_the_rest(tmp_path):
    write(tmp_path, "A rcp85 r1i1p1", "2006", "2008", freq="YS")
    write(tmp_path, "B rcp85 r1i1p1", "2005-12", "2006-11")
    write(tmp_path, "B rcp85 r1i1p1", "2006-12", "2008-11")
    with pytest.warns(DataWarning, match="averaged to years"):
        cube = xcp.open_cmip(tmp_path)
    assert cube["time"].values.tolist() == [2005, 2006, 2007, 2008]
    expected = [np.nan, 2006 * 12 + 5.5, 2007 * 12 + 5.5, np.nan]
    np.testing.assert_allclose(series(cube, scenario="rcp85", model="B", member=0), expected)
    with pytest.raises(InputError, match="cannot give JJA"):
        cube.prob.season("JJA")


@pytest.mark.parametrize(
    "encoding",
    [
        {"zlib": True, "chunksizes": (7, 4, 5)},
        {"zlib": True, "shuffle": False},
        {"zlib": True, "fletcher32": True},
        {"zlib": True, "dtype": "int16", "_FillValue": -9},
    ],
)
def test_compressed_files_equal_the_netcdf_librarys_reading(tmp_path, encoding):
    expected = []
    for at, (run, *span) in enumerate(
        [("historical", "2005", "2014-12"), ("ssp245", "2015", "2029-12")]
    ):
        path = write(tmp_path, f"A {run} r1i1p1f1", *span)
        array = xr.load_dataarray(path)
        packing = {"scale_factor": 0.5 + at, "add_offset": 24000.0} if "dtype" in encoding else {}
        array.where(array.lon > 0).to_netcdf(path, encoding={"tas": encoding | packing})
        expected.append(xr.load_dataarray(path).values)
    np.testing.assert_array_equal(xcp.open_cmip(tmp_path)[0, 0, 0], np.concatenate(expected))
    with pytest.raises(InputError, match=r"no NetCDF files or tables at .*typo"):
        xcp.open_cmip([tmp_path, tmp_path / "typo.nc"])


def test_rainfall_in_one_file_of_many_models_is_regridded_conservatively(tmp_path):
    grid = {"lat": np.arange(-85.0, 90, 10), "lon": np.arange(5.0, 360, 10)}
    values = np.random.default_rng(0).gamma(1, 2, (2, 3, 18, 36))
    rain = xr.DataArray(
        values, {"model": ["A", "B"], "time": [2000, 2001, 2002], **grid}, name="pr"
    )
    rain.to_netcdf(tmp_path / "all.nc")
    coarse = xcp.open_cmip(tmp_path / "all.nc", grid=30).squeeze("member")
    np.testing.assert_allclose(coarse.prob.area_mean(), rain.prob.area_mean())


def test_refusals(tmp_path):
    with pytest.raises(InputError, match="no NetCDF files or tables"):
        xcp.open_cmip(tmp_path)
    path = write(tmp_path, "A ssp245 r1i1p1f1", "2015", "2019", format="NETCDF3_64BIT")
    for options, message in [
        ({"scenarios": "ssp585"}, "no scenario ssp585; there are ssp245"),
        ({"variable": "pr"}, "No file holds 'pr'"),
        ({"members": 0}, "how many runs"),
        ({"grid": 1e-4}, "spacing"),
    ]:
        with pytest.raises(InputError, match=message):
            xcp.open_cmip(tmp_path, **options)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="truncated"):
        xcp.open_cmip(tmp_path)


def test_a_damaged_compressed_chunk_is_named(tmp_path):
    path = write(tmp_path, "A ssp245 r1i1p1f1", "2015", "2030", step=10)
    xr.load_dataset(path).drop_encoding().to_netcdf(path, encoding={"tas": {"zlib": True}})
    with h5py.File(path, "r+") as file:
        file["tas"].id.write_direct_chunk((0, 0, 0), bytes(range(100)))
    with pytest.raises(InputError, match=r"tas_Amon_A_ssp245.*cannot read the values"):
        xcp.open_cmip(tmp_path).compute()


ROWS = [
    ("A", "r1i1p1f1", "historical", 2014, 1.5),
    ("A", "r1i1p1f1", "historical", 2015, 9.0),
    ("A", "r1i1p1f1", "ssp245", 2015, 2.5),
    ("B", "r2i1p1f1", "historical", 2014, 3.5),
    ("B", "r2i1p1f1", "ssp585", 2015, 4.5),
]


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("source_id member_id experiment_id year tas_K", {}),
        ("GCM Ens Exp YEAR tas(K)", {"sep": ";", "decimal": ","}),
    ],
)
def test_tidy_tables(tmp_path, header, options):
    pd.DataFrame(ROWS, columns=header.split()).to_csv(tmp_path / "runs.csv", index=False, **options)
    cube = xcp.open_cmip(tmp_path / "runs.csv")
    nothing = [np.nan, np.nan]
    np.testing.assert_array_equal(cube[:, :, 0], [[[1.5, 2.5], nothing], [nothing, [3.5, 4.5]]])
    assert (cube.name, cube.attrs["units"], cube.attrs["free_running"]) == ("tas", "K", "true")


def test_units_under_the_header(tmp_path):
    (tmp_path / "runs.csv").write_text("model,year,tas\n,,K\nA,2000,1.5\nA,2001,2.5\nB,2000,3.5\n")
    cube = xcp.open_cmip(tmp_path / "runs.csv")
    assert cube.attrs["units"] == "K" and cube.sel(model="A").values.tolist() == [[1.5, 2.5]]


def test_fill_values_are_missing(tmp_path):
    path = write(tmp_path, "A ssp245 r1i1p1f1", "2015", "2015-12", value=280)
    array = xr.load_dataarray(path)
    array[0] = np.nan
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 273.0, "_FillValue": -999}
    array.to_netcdf(path, encoding={"tas": packing})
    np.testing.assert_allclose(xcp.open_cmip(path)[0, 0, 0], array, atol=0.006)


def test_tables_that_cannot_be_used(tmp_path):
    path = tmp_path / "runs.csv"
    for text, message in [
        ("year,tas\n2000,1\n2001,2\n", "No column names the model"),
        ("model,year,tas\nA,2000,1\nA,2000,2\nB,2000,3\n", "Lines 2 and 3"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            xcp.open_cmip(path)


def test_real_files_equal_xarrays_reading(data_dir):
    for pattern in ("*HadGEM2-ES*", "*IPSL*", "ta_*"):
        paths = sorted((data_dir / "cmip_gridded").glob(pattern))
        cube = xcp.open_cmip(paths)
        expected = [xr.load_dataset(path, decode_times=False)[cube.name] for path in paths]
        np.testing.assert_array_equal(cube[0, 0, 0], np.concatenate(expected))
    with pytest.raises(InputError, match="choose one with variable="):
        xcp.open_cmip(data_dir / "cmip_gridded")


def test_real_tables_agree_with_each_other(data_dir):
    folder = data_dir / "cmip_regional"
    raw = xcp.open_cmip(folder / "raw_atlas").sel(region="WNA", time=slice("1950", None))
    whole = xcp.open_cmip(folder / "cmip6_tas_NWN_WNA_world_monthly.nc", models="CESM2")
    np.testing.assert_allclose(raw, whole.sel(scenario=["ssp245"], region="WNA"), atol=0.0051)

    folder = data_dir / "cmip6_gsat"
    means = xcp.open_cmip(folder / "cmip6_temperatures_all_ens_1850_1900.csv", scenarios="ssp245")
    series = xcp.open_cmip(folder / "cmip6_gsat_members_annual.csv", scenarios="ssp245")
    ours = series.sel(model="MIROC6").prob.change((2041, 2060), (1850, 1900))[0, :3]
    np.testing.assert_allclose(
        ours, means.sel(model="MIROC6", period="2041-2060")[0, :3], atol=0.02
    )


def test_one_file_of_many_models_is_joined_to_its_history(data_dir):
    path = data_dir / "cmip_regional" / "cmip5_tas_pnw_mon.nc"
    cube = xcp.open_cmip(path).sel(scenario="rcp85", model="CCSM4", member="run1")
    raw = xr.load_dataarray(path).sel(model="CCSM4", run="run1")
    np.testing.assert_array_equal(cube, raw.sel(scen="rcp85").fillna(raw.sel(scen="historical")))


def test_saved_changes_can_be_open_twice(tmp_path):
    """The NetCDF library crashes on that if a scalar, such as the period, is a string."""
    change = xcp.tutorial.cmip()[0].prob.change((2041, 2060), (1995, 2014))
    path = change.prob.save(tmp_path / "change.nc")
    with xr.open_dataset(path, decode_cf=False) as stored:
        assert stored["period"].dtype == "S1"
        for _ in range(2):
            assert xcp.open_cmip(path)["period"].item() == "2041-2060"


def constant(path, first, last, value, name="tas", units="K", freq="MS", grid=None, **attrs):
    time = xr.date_range(str(first), f"{last}-12-31", freq=freq)
    grid = grid or {"lat": [45.0, 46], "lon": [5.0, 6]}
    data = xr.DataArray(np.ones((len(time), 2, 2), "f4") * np.float32(value), {"time": time} | grid)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.assign_attrs(units=units).to_dataset(name=name).assign_attrs(attrs).to_netcdf(path)
    return path


def changes(runs):
    found = runs.prob.change((2015, 2016), (2003, 2004))
    return found.mean(["scenario", "member", "lat", "lon"]).to_series().dropna().round(3).to_dict()


REGIONAL = [
    ("MOHC-HadGEM2-ES", "SMHI-RCA4", "v1"),
    ("MOHC-HadGEM2-ES", "SMHI-RCA4", "v2"),
    ("MOHC-HadGEM2-ES", "DMI-HIRHAM5", "v1"),
    ("NCC-NorESM1-M", "SMHI-RCA4", "v1"),
    ("OUR-GCM", "SMHI-RCA4", "v1"),
    ("OUR-GCM", "DMI-HIRHAM5", "v1"),
]


@pytest.mark.parametrize("named", [True, False])
def test_regional_runs_are_told_apart_and_take_their_drivers_family(tmp_path, named):
    for at, (driver, regional, version) in enumerate(REGIONAL):
        facts = {"driving_model_id": driver, "model_id": regional, "rcm_version_id": version}
        for run, years, value in (
            ("historical", (2003, 2005), 5 * at),
            ("rcp85", (2006, 2016), 6 * at),
        ):
            name = f"tas_EUR-11_{driver}_{run}_r1i1p1_{regional}_{version}_mon_{years[0]}01"
            path = tmp_path / f"{name if named else f'{run}{at}'}.nc"
            if (at, run) != (1, "historical"):
                constant(path, *years, 270 + value, experiment_id=run, **facts)
    runs, labels = xcp.open_cmip(tmp_path), ["_".join(parts) for parts in REGIONAL]
    assert changes(runs) == {label: at for at, label in enumerate(labels) if at != 1}
    assert runs.attrs["runs_without_history"].startswith(labels[1])
    weights = runs.prob.family_weights().sel(model=labels)
    assert weights["family"].values.tolist() == [*["HadAM"] * 3, "CCM", "OUR-GCM", "OUR-GCM"]
    np.testing.assert_allclose(weights.squeeze(), [*[1 / 9] * 3, 1 / 3, 1 / 6, 1 / 6])
    joined = runs.prob.family_weights(families={"OUR-GCM": "CESM2"}).sel(model=labels)
    assert joined["family"].values.tolist()[3:] == ["CCM"] * 3


def test_domains_are_told_apart_and_rotated_grids_are_kept(tmp_path):
    for at, domain in enumerate(("EUR-12", "EUR-50")):
        name = f"tas_{domain}_CESM2_ssp370_r1i1p1f1_INST_RCM_v1-r1_mon_201501-201512.nc"
        path = constant(
            tmp_path / name, 2015, 2015, 280 + at, grid={"rlat": [0, 1], "rlon": [0, 1]}
        )
        lat, lon = np.array([[45, 45.1], [46, 46.1]]), np.array([[5, 6], [4.9, 5.9]]) + at / 100
        places = {"lat": (("rlat", "rlon"), lat), "lon": (("rlat", "rlon"), lon)}
        xr.load_dataset(path).assign_coords(places).to_netcdf(path)
    runs = xcp.open_cmip(tmp_path)
    assert runs["model"].values.tolist() == [f"CESM2_INST_RCM_v1-r1_EUR-{n}" for n in (12, 50)]
    np.testing.assert_allclose(runs[0, :, 0, 0], [np.full((2, 2), 280), np.full((2, 2), 281)])
    assert xcp.open_cmip(tmp_path, grid=0.5).sizes["lat"] < 6


def test_a_table_of_regional_runs(tmp_path):
    rows = "A,X,historical,2000,1\nA,X,rcp85,2050,2\nA,Y,rcp85,2050,7\n"
    (tmp_path / "runs.csv").write_text("gcm,rcm,scenario,year,tas\n" + rows)
    runs = xcp.open_cmip(tmp_path / "runs.csv")
    np.testing.assert_array_equal(runs.sel(time=[2000, 2050]).squeeze(), [[1, 2], [np.nan, 7]])
    assert runs["driving_model"].values.tolist() == ["A", "A"]


def test_decadal_starts_are_left_to_open_cube(tmp_path):
    starts = [
        constant(tmp_path / f"tas_Amon_A_dcppA-hindcast_s{y}-r1i1p1f1_gn.nc", y, y + 1, y - 1680)
        for y in (1960, 1961)
    ]
    with pytest.raises(InputError, match=r"decadal.*open_models"):
        xcp.open_cmip(tmp_path)
    followed = xcp.open_cube(starts, along="start").sel(time="1961-01-01").dropna("lead")
    assert followed[:, 0, 0].to_series().to_dict() == {0: 281, 12: 280}
    constant(tmp_path / "tas_Amon_A_ssp245_r1i1p1f1_gn.nc", 2015, 2015, 280)
    assert xcp.open_cmip(tmp_path)["scenario"].values.tolist() == ["ssp245"]


def test_each_experiment_is_joined_to_its_own_history(tmp_path):
    for run, value in ("historical", 281), ("hist-nat", 280), ("ssp245-nat", 280), ("ssp245", 283):
        years = (2015, 2016) if "ssp" in run else (2003, 2004)
        constant(tmp_path / f"tas_Amon_A_{run}_r1i1p1f1_gn.nc", *years, value)
    assert changes(xcp.open_cmip(tmp_path, scenarios="ssp245")) == {"A": 2}
    assert changes(xcp.open_cmip(tmp_path, scenarios="ssp245-nat")) == {"A": 0}


def test_files_that_claim_the_same_run_and_times(tmp_path):
    name = "tas_Amon_A_ssp245_r1i1p1f1_gn"
    first = constant(tmp_path / f"{name}_a.nc", 2015, 2017, 280)
    constant(tmp_path / f"{name}_copy.nc", 2016, 2016, 280)
    constant(tmp_path / f"{name}_next.nc", 2017, 2018, 281)
    constant(tmp_path / "tas_day_A_ssp245_r1i1p1f1_gn.nc", 2015, 2015, 290, freq="D")
    constant(tmp_path / "notes.nc", 2015, 2015, 0)
    (tmp_path / "link.nc").symlink_to(first)
    runs = xcp.open_cmip(tmp_path)
    assert runs[0, 0, 0, ::12, 0, 0].values.tolist() == [280, 280, 281, 281]
    assert runs.attrs["files_left_out"] == "notes.nc"

    other = constant(tmp_path / f"{name}_adjusted.nc", 2015, 2017, 285)
    with pytest.raises(InputError, match=r"_a\.nc and .*adjusted\.nc hold different values"):
        xcp.open_cmip(tmp_path)
    other.rename(tmp_path / "tas_ImonGre_A_ssp245_r1i1p1f1_gn.nc")
    with pytest.raises(InputError, match=r"tables.*\*\*/\*_(Amon|ImonGre)_\*\.nc"):
        xcp.open_cmip(tmp_path)
    assert xcp.open_cmip(tmp_path / "**/*_Amon_*.nc").max() == 281


def test_daily_totals_add_up_even_across_files(tmp_path):
    path = constant(tmp_path / "all.nc", 2015, 2015, 2, "pr", "mm", "D")
    for part, days in enumerate((slice(40), slice(40, 70))):
        name = f"pr_day_A_ssp245_r1i1p1f1_gn_{part}.nc"
        xr.load_dataset(path).isel(time=days).to_netcdf(tmp_path / name)
    assert xcp.open_cmip(tmp_path / "pr_*")[0, 0, 0, :, 0, 0].values.tolist() == [62, 56]


def test_undeclared_fill_values_are_missing_in_either_layout(tmp_path):
    path = constant(tmp_path / "tos_Omon_A_ssp245_r1i1p1f1_gn.nc", 2015, 2015, [280, 1e20], "tos")
    xr.load_dataset(path).expand_dims(model=["A"]).to_netcdf(tmp_path / "models.nc")
    for runs in map(xcp.open_cmip, (path, tmp_path / "models.nc")):
        assert runs.mean() == 280 and {"model", "lat"} <= set(runs.xindexes)


@pytest.mark.parametrize(
    ("name", "units", "right", "wrong", "truly"),
    [("pr", "kg m-2 s-1", 3e-5, 3e-8, "m s-1"), ("tas", "K", 280, 6.85, "degC")],
)
def test_a_file_in_other_units_than_it_states_is_named(tmp_path, name, units, right, wrong, truly):
    def run(model, value, units):
        path = tmp_path / f"{name}_Amon_{model}_ssp245_r1i1p1f1_gn.nc"
        constant(path, 2015, 2015, value, name, units)

    for model, value in ("A", right), ("B", right), ("C", wrong):
        run(model, value, units)
    with pytest.raises(InputError, match=r"_C_ssp245.*misstates its units"):
        xcp.open_cmip(tmp_path)
    assert xcp.open_cmip(tmp_path, models=["A", "B"]).sizes["model"] == 2
    run("C", wrong, truly)
    np.testing.assert_allclose(xcp.open_cmip(tmp_path), right, rtol=1e-5)


def test_a_dry_month_or_a_desert_is_no_mistake_in_units(tmp_path):
    dry_season = np.r_[1e-5, np.full(11, 4.0)][:, None, None]
    for folder, values in ("monsoon", (4, dry_season)), ("desert", (0.1, 1e-6)):
        for model, value in zip("AB", values, strict=True):
            path = tmp_path / folder / f"pr_Amon_{model}_ssp245_r1i1p1f1_gn.nc"
            constant(path, 2015, 2015, value, "pr", "mm/day")
        assert xcp.open_cmip(tmp_path / folder).sizes["model"] == 2


def test_files_of_different_levels_are_not_joined(tmp_path):
    def at_level(run, year, plev, units):
        path = write(tmp_path, run, year, f"{year}-12", value=250)
        xr.load_dataset(path).assign_coords(plev=((), plev, {"units": units})).to_netcdf(path)

    at_level("A historical r1i1p1f1", "2014", 85000.0, "Pa")
    at_level("A ssp245 r1i1p1f1", "2015", 850.0, "hPa")
    assert xcp.open_cmip(tmp_path).sizes["time"] == 24
    at_level("B ssp245 r1i1p1f1", "2015", 50000.0, "Pa")
    with pytest.raises(InputError, match="plev = 50000"):
        xcp.open_cmip(tmp_path)
