"""One known hourly rain, written in the ways that the data centres use."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp
from tests.io.gridded_files import save, write_grib

HOUR = np.timedelta64(1, "h")
ACCUM = {"units": "m", "long_name": "Total precipitation", "GRIB_stepType": "accum"}
GRID = {"latitude": [13.0, 14.0], "longitude": [2.0, 3.0]}


def showers(first="2001-05-28", days=70, seed=0, dry_days=0):
    """Metres in the hour that ends at each stamp."""
    random = np.random.default_rng(seed)
    wet = np.repeat(random.random(days * 6) < 0.25, 4) & (np.arange(days * 24) >= 24 * dry_days)
    values = wet[:, None, None] * random.gamma(0.7, 1e-3, (days * 24, 2, 2))
    time = pd.date_range(pd.Timestamp(first) + HOUR, periods=days * 24, freq="h")
    return xr.DataArray(values, {"valid_time": time, **GRID}, name="tp", attrs=ACCUM)


def restarting(hourly, hours):
    shape = (-1, hours, *hourly.shape[1:])
    return hourly.copy(data=hourly.values.reshape(shape).cumsum(1).reshape(hourly.shape))


def as_run(totals, every):
    """A forecast from the hour before the first stamp."""
    start = totals.valid_time.values[0] - HOUR
    run = totals[every - 1 :: every].rename(valid_time="step")
    return run.assign_coords(step=run.step - start, forecast_reference_time=start)


def june(hourly):
    return hourly.sel(valid_time=slice("2001-06-01 01:00", "2001-07-01 00:00")).sum("valid_time")


def assert_june(cube, hourly):
    total = cube.prob.season("Jun", how="total").squeeze()
    np.testing.assert_allclose(total, june(hourly), rtol=1e-4, atol=1e-7)


def split(array, folder, dim, cuts):
    parts = np.split(np.arange(array.sizes[dim]), cuts)
    return [save(array.isel({dim: own}), folder / f"{n}.nc") for n, own in enumerate(parts)][::-1]


def at_hours(array, hours):
    return array[array.valid_time.dt.hour.isin(hours).values]


@pytest.mark.parametrize("seed", range(16))
def test_any_convention_split_anyhow_gives_the_true_total(tmp_path, seed):
    random = np.random.default_rng(seed)
    hourly = showers(seed=seed, dry_days=random.choice([0, 20]))
    noise = 1e-8 * random.random(hourly.shape)
    land, run = restarting(hourly, 24) + noise, restarting(hourly, hourly.shape[0])
    written = [
        hourly,
        land,
        at_hours(land, [0, 6, 12, 18]),
        at_hours(land, [0, 22, 23]),
        as_run(run, 24),
        as_run(run, 6),
        as_run(restarting(hourly, 6), 3).assign_attrs(units="kg m**-2"),
        as_run(hourly.rolling(valid_time=24).sum(), 24),
    ][seed % 8]
    written.attrs = ACCUM | written.attrs
    dim = written.dims[0]
    cuts = np.sort(random.choice(np.arange(1, written.sizes[dim]), 4, replace=False))
    files = split(written, tmp_path, dim, cuts)
    for cube in (xcp.open_cube(files), written, written.chunk({dim: 500}), written.prob.as_cube()):
        total = cube.prob.season("Jun", how="total").squeeze()
        np.testing.assert_allclose(total, june(hourly), rtol=1e-4, atol=1e-5)


def test_an_hour_of_era5_is_labelled_by_its_beginning(tmp_path):
    hourly = showers(days=5)
    rate = (hourly / 3.6).rename("avg_tprate").assign_attrs(units="kg m-2 s-1", GRIB_stepType="avg")
    for raw in (hourly, rate):
        cube = xcp.open_cube(save(raw, tmp_path / f"{raw.name}.nc"))
        np.testing.assert_array_equal(cube.time, raw.valid_time.values - HOUR)
        np.testing.assert_array_equal(cube, raw)
        np.testing.assert_allclose(cube.days, 1 / 24)
        xr.testing.assert_identical(cube.prob.as_cube(), cube)


@pytest.mark.parametrize(("name", "offset"), [("ssrd", 0), ("sshf", 0.08), ("e", 0.02)])
@pytest.mark.parametrize("noon", [0, 12])
@pytest.mark.parametrize("restart", [1, 24])
def test_fluxes_that_follow_the_sun(name, offset, noon, restart):
    hourly = showers()
    sun = np.cos((hourly.valid_time.dt.hour - noon) * np.pi / 12).clip(0)
    cloud = np.random.default_rng(0).uniform(0.7, 1, hourly.shape)
    flux = (sun - offset).values[:, None, None] * cloud * {"e": -5e-4, "sshf": -1e6}.get(name, 2e6)
    units = "m of water equivalent" if name == "e" else "J m**-2"
    flux = hourly.copy(data=flux).rename(name).assign_attrs(units=units, long_name=name)
    assert_june(restarting(flux, restart), flux)


def test_some_hours_of_era5_give_no_total(tmp_path):
    path = save(at_hours(showers(), [0, 6, 12, 18]), tmp_path / "era5.nc")
    with pytest.raises(xcp.InputError, match=r"every 6 h.*'1h' for ERA5"):
        xcp.open_cube(path)
    with pytest.raises(xcp.InputError, match="do not add up"):
        xcp.open_cube(path, accumulated="1h").prob.season("Jun", how="total")
    with pytest.raises(xcp.InputError, match="restarts from zero"):
        xcp.open_cube(path, accumulated=True)


def test_one_value_a_day_is_settled_by_its_history_or_by_the_user(tmp_path):
    hourly = showers()
    days = hourly.assign_coords(valid_time=hourly.valid_time - HOUR).resample(valid_time="D")
    for how in ("sum", "mean"):
        history = f"earthkit.transforms.aggregate.temporal.daily_reduce(tp, how={how}, **{{}})"
        statistics = getattr(days, how)().to_dataset().assign_attrs(history=history)
        assert_june(xcp.open_cube(save(statistics, tmp_path / f"{how}.nc")), hourly)
        assert_june(statistics, hourly)
    for answer, raw in (("24h", at_hours(restarting(hourly, 24), [0])), ("no", days.sum())):
        with pytest.raises(xcp.InputError, match="accumulated="):
            raw.prob.season("Jun")
        assert_june(raw.prob.as_cube(accumulated=answer), hourly)
        path = save(raw, tmp_path / f"{answer}.nc")
        for source in (raw, path):
            assert_june(xcp.open_models({"m": source}, accumulated={"m": answer}), hourly)


def test_what_the_values_cannot_show_is_refused(tmp_path):
    hourly = showers()
    land = restarting(hourly, 24)
    local = land.assign_coords(valid_time=land.valid_time + 3 * HOUR)
    for raw in (local, land * 0, land * np.nan):
        with pytest.raises(xcp.InputError, match=r"unclear.*in UTC"):
            raw.assign_attrs(ACCUM).prob.as_cube()
    mixed = [save(hourly[:840], tmp_path / "era5.nc"), save(land[840:], tmp_path / "land.nc")]
    with pytest.raises(xcp.InputError, match=r"unlike the other files|unclear"):
        xcp.open_cube(mixed)


@pytest.mark.parametrize(("name", "units"), [("tp", "m"), ("ssrd", "J m**-2")])
def test_monthly_means_of_era5_are_per_day(tmp_path, name, units):
    time = pd.date_range("2001-01-01", periods=12, freq="MS")
    bare = xr.DataArray(np.full(12, 0.002), {"valid_time": time}, name=name, attrs={"units": units})
    marked = bare.assign_attrs(GRIB_stepType="avgad")
    older = bare.to_dataset().assign_attrs(history="2020-01-01 GMT by grib_to_netcdf-2.16.0")
    one_each = split(marked, tmp_path, "valid_time", np.arange(1, 12))
    stated = xcp.open_cube(save(bare, tmp_path / "bare.nc"), units=f"{units}/day")
    for cube in (
        marked,
        marked.convert_calendar("noleap", dim="valid_time"),
        older,
        xcp.open_cube(one_each),
        stated,
    ):
        np.testing.assert_allclose(cube.prob.season("JJA", how="total"), 0.184)
    for unclear in (
        bare,
        bare.assign_attrs(GRIB_stepType="accum"),
        marked.assign_coords(valid_time=time + 12 * HOUR),
        marked.to_dataset().assign_attrs(history="cdo muldpm a.nc b.nc"),
    ):
        with pytest.raises(xcp.InputError, match="/month"):
            unclear.prob.season("JJA", how="total")
    for cube in (bare.assign_attrs(units=f"{units}/month"), bare.prob.as_cube(accumulated="no")):
        np.testing.assert_allclose(cube.prob.season("JJA", how="total"), 0.006)


def test_steps_that_lengthen_are_joined_to_one_length(tmp_path):
    hourly = showers("2001-06-01", days=30)
    run = as_run(restarting(hourly, 6), 3).assign_attrs(units="kg m**-2")
    hours = (run.step.values // HOUR).astype(int)
    ranges = [f"{(hour - 1) // 6 * 6}-{hour}" for hour in hours]
    for raw in (run, run.assign_coords(stepRange=("step", ranges))):
        cube = xcp.open_cube(save(raw[(hours <= 240) | (hours % 6 == 0)], tmp_path / "gefs.nc"))
        assert (cube.days == 0.25).all()
        assert_june(cube, hourly)
    with pytest.raises(xcp.InputError, match="every 24 h"):
        run[7::8].prob.season("Jun")


@pytest.mark.parametrize("dry_days", [0, 10])
def test_runs_that_state_no_start(tmp_path, dry_days):
    truths = [showers(first, 61, n, dry_days) for n, first in enumerate(("2001-06", "2001-08"))]
    files = []
    for n, hourly in enumerate(truths):
        run = restarting(hourly, hourly.shape[0])[23::24].rename(valid_time="time")
        (tmp_path / str(n)).mkdir()
        files += split(run, tmp_path / str(n), "time", [25])
    months = xcp.open_cube(files).prob.season(1)
    expected = xr.concat(truths, "valid_time").shift(valid_time=-1).resample(valid_time="MS").sum()
    expected[0] += truths[0][0].values
    np.testing.assert_allclose(months, expected[:4], rtol=1e-5)
    late = xcp.open_cube(files[0], accumulated="run")
    assert str(late.time.values[0])[:10] == "2001-06-27"


def test_members_in_files_of_their_own_are_not_mixed(tmp_path):
    truths = [showers("2001-06-01", 30, seed) for seed in (1, 2)]
    for member, hourly in enumerate(truths):
        run = as_run(restarting(hourly, 720), 24)
        save(run[:10], tmp_path / f"early_mem{member}.nc")
        save(run[10:], tmp_path / f"late_mem{member}.nc")
    totals = xcp.open_cube(tmp_path / "*.nc").prob.season("Jun").squeeze()
    np.testing.assert_allclose(totals, [june(hourly) for hourly in truths], rtol=1e-5)


def test_lagged_starts_are_numbered_over_all_files(tmp_path):
    starts = ["2001-04-17", "2001-04-25", "2001-05-01"]
    truths = [showers(start, 130, seed) for seed, start in enumerate(starts)]
    runs = [as_run(restarting(hourly, 130 * 24), 24) for hourly in truths]
    save(xr.concat(runs[:2], "forecast_reference_time"), tmp_path / "april.nc")
    save(runs[2][:40], tmp_path / "may_early.nc")
    save(runs[2][40:], tmp_path / "may_late.nc")
    totals = xcp.open_cube(tmp_path / "*.nc").prob.season("Jun")
    np.testing.assert_allclose(totals.squeeze(), [june(hourly) for hourly in truths], rtol=1e-5)
    assert totals.lead == 1
    with pytest.raises(xcp.InputError, match="lagged=True"):
        xcp.open_cube(tmp_path / "*.nc", lagged=False).prob.season("Jun")


def wrf(hourly, **attrs):
    time = hourly.valid_time.values[0] - HOUR + np.arange(hourly.shape[0] + 1) * HOUR
    totals = 1000 * np.concatenate([hourly[:1] * 0, hourly.values.cumsum(0)])
    dims, ones = ("Time", "south_north", "west_east"), np.ones(totals.shape)
    described = {"units": "mm", "description": "ACCUMULATED TOTAL GRID SCALE PRECIPITATION"}
    coords = {"XLAT": (dims, ones * [[1], [2]]), "XLONG": (dims, ones * [30, 31])}
    coords["XTIME"] = ("Time", pd.DatetimeIndex(time))
    return xr.Dataset({"RAINNC": (dims, totals, described)}, coords, attrs).isel(
        Time=slice(None, None, 6)
    )


def test_wrf_output(tmp_path):
    hourly = showers("2001-06-01", 30)
    output = wrf(hourly)
    cube = xcp.open_cube(split(output, tmp_path, "Time", [1, 2, 50]))
    assert cube.lat.shape == (2, 2)
    halves = [
        save(wrf(half, SIMULATION_START_DATE=f"2001-06-{day}_00:00:00"), tmp_path / f"{day}.nc")
        for day, half in (("01", hourly[:360]), ("16", hourly[360:]))
    ]
    for opened in (cube, output.RAINNC, xcp.open_cube(halves)):
        assert_june(opened, 1000 * hourly)
    ds = output.assign(RAINNC=output.RAINNC % 10, I_RAINNC=output.RAINNC // 10)
    ds = ds.assign_attrs(BUCKET_MM=10.0)
    with pytest.raises(xcp.InputError, match="unclear"):
        ds.RAINNC.prob.season("Jun")
    with pytest.raises(xcp.InputError, match=r"ds\.BUCKET_MM \* ds\.I_RAINNC"):
        xcp.open_cube(save(ds, tmp_path / "buckets.nc"), variable="RAINNC")
    whole = (ds.RAINNC + ds.BUCKET_MM * ds.I_RAINNC).prob.as_cube(accumulated="run")
    assert_june(whole, 1000 * hourly)


@pytest.mark.parametrize(("archive", "amount"), [("ea", [6, 12, 24]), ("l5", [6, 6])])
def test_grib_says_which_reanalysis_it_is(tmp_path, archive, amount):
    keys = {"marsClass": archive, "paramId": 228, "dataDate": 20010601, "dataTime": 0}
    messages = [
        ({**keys, "stepType": "accum", "stepRange": f"{(h - 1) * (archive == 'ea')}-{h}"}, h)
        for h in ((6, 12, 24) if archive == "ea" else (6, 12))
    ]
    cube = xcp.open_cube(write_grib(tmp_path / "tp.grib", messages))
    assert cube[:, 0, 0].values.tolist() == amount
    np.testing.assert_allclose(cube.days, 1 / 24 if archive == "ea" else 1 / 4)


def test_values_whose_marks_were_lost_on_the_way():
    hourly = showers()
    land = restarting(hourly, 24)
    assert_june(land.rename("pr").drop_attrs().assign_attrs(units="m").chunk(), hourly)
    older = (1000 * hourly).drop_attrs().assign_attrs(units="mm", long_name="Total precipitation")
    assert_june(older, 1000 * hourly)
    for raw in (at_hours(older, [12]), land.convert_calendar("noleap", dim="valid_time")):
        with pytest.raises(xcp.InputError, match="accumulated="):
            raw.prob.season("Jun")


def test_other_things_that_grow_are_left_alone():
    growing = restarting(showers(), 70 * 24)
    snow = growing.rename("sd").assign_attrs(long_name="Snow depth", GRIB_stepType="instant")
    np.testing.assert_array_equal(snow.prob.as_cube(), snow)
    gauge = growing[::24].rename("rain").drop_attrs().assign_attrs(long_name="Cumulative rain")
    with pytest.raises(xcp.InputError, match="ends at its time stamp"):
        gauge.assign_attrs(units="m").prob.season("Jun")
    with pytest.raises(xcp.InputError, match="does not apply"):
        growing.prob.as_cube().prob.as_cube(accumulated="run")


def test_models_with_steps_of_different_length_are_refused(tmp_path):
    run = restarting(showers(), 70 * 24)
    paths = {f"{h}h": save(as_run(run, h), tmp_path / f"{h}.nc") for h in (6, 24)}
    with pytest.raises(xcp.InputError, match="steps differ"):
        xcp.open_models(paths)
    seasons = {name: xcp.open_cube(path).prob.season("Jun") for name, path in paths.items()}
    np.testing.assert_allclose(*xcp.open_models(seasons), rtol=1e-5)
