"""Data that CDO or xarray has changed, under the labels that they leave behind."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob import InputError

SUMMERS = pd.date_range("2001-06", periods=3, freq="12MS")
STARTS = pd.date_range("2001-05", periods=12, freq="12MS")
COPERNICUS_LEAD = {"long_name": "months since forecast_reference_time", "units": "1"}


def edited(value, commands, name="pr", **attrs):
    """Summers, with the history that these commands leave, the first of them run first."""
    history = "\n".join(f"Mon Jan 04 2021: cdo {c} in.nc out.nc" for c in commands[::-1])
    coords = {"time": SUMMERS, "months": 3}
    return xr.Dataset({name: ("time", [value] * 3, attrs)}, coords, {"history": history})


def total(data):
    return data.prob.season("JJA", how="total").prob.convert("mm")


@pytest.mark.parametrize(
    ("value", "units", "commands"),
    [
        (276.0, "mm/month", ["seassum"]),
        (276.0, "mm/month", ["-f nc -runsum,3", "selmon,7"]),
        (3.0, "mm/month", ["divdpm"]),
        (92.0, "mm/month", ["seasmean -monsum"]),
        (92.0, "mm/month", ["seasmean -muldpm"]),
        (3.0, "mm/day", ["daysum", "seasmean"]),
        (3.0, "mm/day", ["timselsum,24", "setattribute,pr@units=mm/day", "seasmean"]),
        (276.0, "mm", ["monmean", "seassum -muldpm"]),
        (276.0, "mm", ["seassum -fldmean -ensmean"]),
        (276.0, "mm", ["ymonsub monthly.nc -ymonmean", "seassum"]),
    ],
)
def test_a_history_that_settles_the_units_gives_the_total(value, units, commands, tmp_path):
    data = edited(value, commands, units=units)
    data.to_netcdf(tmp_path / "rain.nc")
    for source in (data, xcp.open_cube(tmp_path / "rain.nc")):
        np.testing.assert_allclose(total(source), 276)


@pytest.mark.parametrize(
    ("value", "units", "method", "commands", "right"),
    [
        (3.0, "mm", "sum", ["seasmean"], "mm/day"),
        (92.0, "mm", "sum", ["seasmean -monsum"], "mm/month"),
        (276.0, "mm/day", "mean", ["yearsum -selmon,6/8"], "mm"),
        (92.0, "mm/day", "mean", ["muldpm", "seasmean"], "mm/month"),
        (276.0, "mm/day", "mean", ["seasmean", "mulc,92"], "mm"),
    ],
)
def test_units_that_the_history_puts_in_doubt_must_be_stated(
    value, units, method, commands, right, tmp_path
):
    path = tmp_path / "rain.nc"
    edited(value, commands, units=units, cell_methods=f"time: {method}").to_netcdf(path)
    with pytest.raises(InputError, match=f"out of date.*'{right}'"):
        total(xcp.open_cube(path))
    np.testing.assert_allclose(total(xcp.open_cube(path, units=right)), 276)


@pytest.mark.parametrize(
    ("commands", "fahrenheit"),
    [
        (["ymonsub"], 9),
        (["sub monthly.nc -timmean", "seasmean"], 9),
        (["ymonsub", "ymonadd"], 41),
        (["subc,273.15"], 41),
    ],
)
def test_cdos_anomalies_take_no_offset(commands, fahrenheit):
    cube = edited(5.0, commands, "tas", units="degC").prob.as_cube()
    np.testing.assert_allclose(cube.prob.convert("degF"), fahrenheit)


def test_anomalies_with_their_climate_added_are_no_longer_differences():
    kelvin = edited(290.0, [], "tas", units="K")["tas"]
    with pytest.raises(InputError, match="cannot be true"):
        (kelvin.prob.anomalies() + 290).prob.convert("degC")


def reduced(begins, ends, command, step=0.25):
    """One field of 2 mm for each pair of bounds, as CDO makes it from ERA5's hours."""
    attrs = {"units": "m", "GRIB_stepType": "accum", "cell_methods": "time: sum"}
    values = ("time", "longitude"), np.full((len(begins), 2), 0.002), attrs
    return xr.Dataset(
        {"tp": values, "time_bnds": (("time", "n"), np.c_[begins, ends])},
        {"time": ("time", begins, {"bounds": "time_bnds"}), "longitude": [30, 30 + step]},
        {"history": f"cdo {command} in.nc out.nc"},
    )


def test_cdos_daily_sums_are_right_for_era5_and_refused_for_era5_land():
    days, hour = pd.date_range("2001-06-01", "2001-08-31").values, np.timedelta64(1, "h")
    ends = np.r_[days[0] - hour, days], np.r_[days[0] - hour, days + 23 * hour]
    np.testing.assert_allclose(total(reduced(*ends, "daysum -shifttime,-1hour")), 184)
    land = reduced(*ends, "daysum -shifttime,-1hour", step=0.1)
    with pytest.raises(InputError, match="12 times"):
        total(land)
    np.testing.assert_allclose(total(land.prob.as_cube(accumulated="no")), 184)


def test_a_sum_of_era5s_monthly_means_is_not_taken_for_a_total():
    data = edited(0.009, ["yearsum -selmon,6/8"], "tp", units="m", cell_methods="time: sum")
    data.attrs["history"] += "\n2020-01-01 by grib_to_netcdf-2.16.0"
    with pytest.raises(InputError, match="mean for a day"):
        total(data)


def test_era5s_monthly_means_times_their_days_are_not_multiplied_again():
    time = pd.date_range("2001-06", periods=3, freq="MS")
    attrs = {"units": "m", "GRIB_stepType": "avgad", "long_name": "Total precipitation"}
    means = xr.DataArray([0.002] * 3, {"time": time}, name="tp", attrs=attrs)
    totals = (means * means.time.dt.days_in_month).assign_attrs(attrs)
    with pytest.raises(InputError, match="m/month"):
        total(totals)
    np.testing.assert_allclose(total(totals.assign_attrs(units="m/month")), 184)


def test_cdos_years_hold_the_months_that_were_selected():
    ends = SUMMERS.values, SUMMERS.shift(2, "MS").values
    cube = reduced(*ends, "yearmonmean -selmon,6/8").prob.as_cube(accumulated="no")
    assert cube.months == 3
    ends = SUMMERS.shift(-5, "MS").values, SUMMERS.shift(7, "ME").values
    for winter in ("selmon,1,2,12", "selseas,DJF"):
        with pytest.raises(InputError, match="both ends"):
            reduced(*ends, f"yearsum -{winter}").prob.as_cube()


@pytest.mark.parametrize(("units", "days"), [("mm/dekad", 10), ("mm/pentad", 5)])
def test_the_last_dekad_of_a_month_counts_once(units, days):
    time = pd.date_range("2001-01-01", "2001-03-31")
    time = time[time.day.isin(range(1, 30, days))]
    values = np.random.default_rng(0).gamma(2, 5, time.size)
    rain = xr.DataArray(values, {"time": time}, name="precip", attrs={"units": units})
    np.testing.assert_allclose(rain.prob.season("JFM", how="total"), values.sum())
    np.testing.assert_allclose(rain.prob.season("JFM", how="mean"), values.mean())


def copernicus(start="forecast_reference_time"):
    """Each value is the calendar month that it forecasts."""
    coords = {start: STARTS, "forecastMonth": ("forecastMonth", range(1, 7), COPERNICUS_LEAD)}
    return xr.DataArray(np.tile(np.arange(5.0, 11), (12, 1)), coords, list(coords))


@pytest.mark.parametrize("start", ["forecast_reference_time", "time"])
def test_copernicus_leads_keep_their_months_when_renamed_or_counted_from_zero(start):
    runs = copernicus(start)
    from_zero = runs.assign_coords(forecastMonth=runs.forecastMonth - 1)
    for spelling in (runs.rename(forecastMonth="lead"), from_zero):
        summer = spelling.prob.season("JJA")
        np.testing.assert_allclose(summer, np.average([6, 7, 8], weights=[30, 31, 31]))
        assert summer.lead == 1


def test_some_renamed_copernicus_leads_are_refused_and_the_advice_is_right():
    some = copernicus().rename(forecastMonth="lead").sel(lead=[2, 3, 4])
    with pytest.raises(InputError, match="was Copernicus"):
        some.prob.as_cube()
    from_zero = some.assign_coords(lead=some.lead - 1)
    from_zero = from_zero.assign_coords(lead=from_zero["lead"].drop_attrs())
    for spelling in (some.rename(lead="forecastMonth"), from_zero):
        assert (spelling.prob.season("Jun") == 6).all()


def test_a_forecast_keeps_the_doubt_about_its_observations_units():
    values = np.random.default_rng(0).gamma(9, 5, STARTS.size)
    attrs = {"units": "mm/day", "cell_methods": "time: sum"}
    obs = xr.DataArray(values, {"time": STARTS}, name="pr", attrs=attrs).assign_coords(months=3)
    forecast = obs.prob.regress_downscale(obs).prob.mme_combine()
    assert forecast.prob.exceedance(45).notnull().all()
    with pytest.raises(InputError, match="out of date"):
        forecast.prob.exceedance(xr.DataArray(45, attrs={"units": "mm"}))


@pytest.mark.parametrize(("units", "method"), [("mm/month", "mean"), ("mm", "sum")])
def test_a_forecast_from_monthly_rain_is_labelled_as_the_total_that_it_is(units, method):
    time = pd.date_range("2001-01", "2012-12", freq="MS")
    values = np.random.default_rng(0).gamma(90, 1, time.size)
    attrs = {"units": units, "cell_methods": f"time: {method}"}
    monthly = xr.DataArray(values, {"time": time}, name="pr", attrs=attrs)
    forecast = monthly.prob.season("JJA").prob.regress_downscale(monthly).prob.mme_combine()
    assert forecast.attrs["quantity_units"] == "mm"
    found = forecast.prob.exceedance(xr.DataArray(27, attrs={"units": "cm"}))
    np.testing.assert_allclose(found, forecast.prob.exceedance(270))


def test_resampled_seasons_are_not_fitted_as_their_first_month():
    time = pd.date_range("2001-01", "2012-12", freq="MS")
    monthly = xr.DataArray(np.random.default_rng(0).normal(size=time.size), {"time": time})
    runs = copernicus().copy(data=monthly.values.reshape(12, 12)[:, 4:10])
    seasons = monthly.resample(time="QS-DEC").mean()
    for obs in (seasons, seasons[2::4]):
        with pytest.raises(InputError, match="a month or a season"):
            runs.prob.regress_downscale(obs)
        for stated in (obs.prob.season("JJA"), obs.assign_coords(months=3)):
            forecast = runs.prob.regress_downscale(stated, method="ols").sel(lead=1)
            summers = forecast.prob.mean().dropna("time")
            np.testing.assert_allclose(summers, seasons[2::4], atol=0.05)


def test_the_maximum_of_the_last_24_hours_belongs_to_the_day_before():
    steps = np.arange(1, 62)
    coords = {"time": STARTS[:2], "step": pd.to_timedelta(steps, "D")}
    attrs = {"units": "K", "GRIB_stepType": "max"}
    runs = xr.DataArray(np.tile(250.0 + steps, (2, 1)), coords, name="mx2t24", attrs=attrs)
    np.testing.assert_allclose(runs.prob.as_cube().prob.season("May"), 266)


def test_steps_from_a_distant_origin_are_not_the_ends_of_months():
    origin, time = pd.Timestamp("1900"), pd.date_range("2001-01", periods=12, freq="MS")
    record = xr.DataArray(np.arange(1.0, 13), {"step": time - origin}).assign_coords(reftime=origin)
    assert record.prob.season("Jun") == 6
