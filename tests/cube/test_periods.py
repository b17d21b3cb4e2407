import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xclimprob as xcp
from tests.cube.samples import series
from tests.support import ROOT
from xclimprob import InputError
from xclimprob.cube.roles import as_cube
from xclimprob.cube.time.periods import Periods, periods_of

RANDOM = np.random.default_rng(7)


def dates(*texts):
    return pd.to_datetime(list(texts), format="ISO8601").values


def bounded(stamps, begins, ends, **attrs):
    return xr.Dataset(
        {"x": ("time", np.arange(len(stamps)) + 1.0), "b": (("time", "n"), np.c_[begins, ends])},
        {"time": ("time", stamps, {"bounds": "b"})},
        attrs,
    )


def each_year(day, years=range(1991, 1996)):
    return dates(*(f"{year}-{day}" for year in years))


@given(st.integers(1700, 2200), st.integers(1, 12), st.integers(1, 30), st.integers(-40, 40))
def test_periods_count_as_pandas_does(year, month, length, shift):
    periods, first = Periods.of_months([year], month, length), pd.Period(f"{year}-{month}", "M")
    assert periods.day_counts == sum((first + k).days_in_month for k in range(length))
    moved = periods.shifted(shift)
    assert (moved.years, moved.calendar_months) == ((first + shift).year, (first + shift).month)
    assert moved.months_after(periods) == shift and moved.among(periods) == (shift == 0)


def test_days_are_paired_by_date_and_never_with_a_month():
    days = Periods(pd.date_range("2001-01-01", periods=90).values)
    chosen = Periods(days.time[[40, 2]], days=1)
    assert chosen.positions_in(days[1:]).tolist() == [39, 1]
    assert not Periods.of_months(2001, [1, 2]).among(days).any()


def test_only_the_time_package_counts_months():
    for path in (ROOT / "xclimprob").rglob("*.py"):
        if path.parent.name != "time":
            text = path.read_text(encoding="utf-8")
            assert not re.search(r"month_numbers|month_starts|datetime64\[M\]|\.dt\.month", text), (
                path
            )


@pytest.mark.parametrize("step", ["D", "7D"])
def test_days_and_weeks_are_neither_fitted_nor_scored_as_months(step):
    obs = series("2001-01-01", 600, step)
    assert obs[40:].prob.skill(obs, scores="mae")["mae"] == 0
    assert abs(obs.prob.regress_downscale(obs).mu - obs).mean() < 0.05 * obs.std()


def test_following_the_advice_for_days_scores_their_months():
    obs = series("2001-01-01", 3653, "D")
    model = (obs + 1).prob.season(1)
    assert model.prob.skill(obs, scores="bias")["bias"] == pytest.approx(1)


def test_a_selected_day_stays_a_day_and_a_resampled_month_is_a_month():
    daily = as_cube(series("2001-01-01", 3653, "D"))
    assert daily.sel(time=daily.time.dt.day == 15).prob.skill(daily, scores="mae")["mae"] == 0
    monthly = periods_of(as_cube(daily.resample(time="MS").mean()))
    assert (monthly.months, monthly.days) == (1, None)


def test_long_targets_that_are_not_whole_years_are_refused():
    obs = series("1961-01", 40, "12MS").assign_coords(months=18)
    with pytest.raises(InputError, match="18 months"):
        obs.prob.regress_downscale(obs)


def test_resampled_months_are_no_longer_single_months():
    monthly = as_cube(series("2001-01", 60, "MS"))
    assert periods_of(as_cube(monthly.sel(time=monthly.time.dt.month == 1))).months == 1
    summers = monthly.resample(time="QS-DEC").mean()[2::4].prob.season("JJA")
    np.testing.assert_allclose(summers, monthly.values.reshape(5, 12)[:, 5:8].mean(1))
    assert summers.months == 3


def test_a_lone_date_is_not_moved():
    assert as_cube(series("2001-10-25", 1, "D")).time == np.datetime64("2001-10-25")
    month = series("2001-10-16", 1, "D").assign_coords(months=1)
    assert as_cube(month).time == np.datetime64("2001-10-01")


@pytest.mark.parametrize(("step", "months"), [(365, 12), (360, 12), (30, 1), (30.4375, 1)])
def test_even_steps_that_slide_through_the_calendar_keep_their_count(step, months):
    time = np.datetime64("1900-07-02") + pd.to_timedelta(step * np.arange(120), "D").values
    cube = as_cube(xr.DataArray(np.arange(120.0), {"time": time}))
    assert (cube.time == pd.date_range("1900-07", periods=120, freq=f"{months}MS")).all()


@pytest.mark.parametrize("hour", [0, 6])
def test_days_stamped_at_their_end_follow_their_bounds(hour):
    edges = pd.date_range(f"2001-01-01 {hour}:00", periods=366).values
    june = bounded(edges[1:], edges[:-1], edges[1:]).prob.season("Jun", how="total")
    assert june == np.arange(152, 182).sum()


def test_bounds_guessed_around_stamps_change_nothing():
    days, half = pd.date_range("2001-01-01", periods=40).values, np.timedelta64(12, "h")
    assert (as_cube(bounded(days, days - half, days + half)).time == days).all()


def test_months_stamped_at_their_end_need_the_bounds_that_say_so():
    edges = pd.date_range("2001-01", periods=25, freq="MS").values
    data = bounded(edges[1:], edges[:-1], edges[1:])
    with pytest.raises(InputError, match="whole Dataset"):
        as_cube(data["x"])
    assert (data.prob.as_cube(variable="x").time == edges[:-1]).all()


@pytest.mark.parametrize(
    ("stamp", "begin", "end", "command"),
    [
        ("07-01", "06-01", "08-01", "yearsum -selmon,6/8"),
        ("07-01", "06-01", "08-01", "yearmean -selmon,6,7,8"),
        ("07-01", "06-01", "08-01", "seasmean -selseas,JJA"),
        ("07-01", "06-01", "09-01", "yearsum -selmon,6/8"),
        ("07-16", "06-16", "08-16", "yearmean"),
        ("07-31", "06-30", "08-31", "yearmean"),
        ("07-16", "06-01", "08-31", "yearsum"),
    ],
)
def test_cdo_bounds_that_are_first_and_last_stamps_hold_the_last_month(stamp, begin, end, command):
    data = bounded(*map(each_year, (stamp, begin, end)), history=f"cdo {command} in.nc out.nc")
    assert periods_of(as_cube(data)).label == "JJA"


def test_cdo_bounds_that_nothing_settles_are_refused_until_the_length_is_given():
    data = bounded(*map(each_year, ("07-01", "06-01", "08-01")), history="cdo yearmean a.nc b.nc")
    with pytest.raises(InputError, match=r"JJ or JJA.*months=3"):
        as_cube(data)
    assert periods_of(as_cube(data.assign_coords(months=3))).label == "JJA"


def test_the_partial_seasons_at_the_ends_of_a_record_are_left_out():
    begins = dates("2001-01-01", "2001-03-01", "2001-06-01", "2001-09-01", "2001-12-01")
    ends = dates("2001-02-28", "2001-05-31", "2001-08-31", "2001-11-30", "2001-12-31")
    cube = as_cube(bounded(begins, begins, ends, history="cdo seassum daily.nc seasons.nc"))
    assert cube.values.tolist() == [2, 3, 4] and cube.months == 3


def test_decadal_leads_are_verified_against_their_own_years():
    truth = xr.DataArray(RANDOM.normal(size=60), {"time": np.arange(1960, 2020)}, name="sst")
    ahead = truth.values[np.arange(50)[:, None] + np.arange(1, 4)]
    runs = xr.DataArray(ahead, {"init": np.arange(1960, 2010), "lead": [1, 2, 3]}, name="sst")
    with pytest.raises(InputError, match="no units"):
        as_cube(runs)
    runs["lead"].attrs["units"] = "years"
    assert runs.prob.as_cube().lead.values.tolist() == [12, 24, 36]
    np.testing.assert_allclose(runs.prob.skill(truth, scores="mae")["mae"], 0, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "units", "second"),
    [
        ("lead", "pentads", "1990-03-11"),
        ("lead", "weeks", "1990-03-15"),
        ("lead_day", None, "1990-03-03"),
        ("lead", "seasons", "1990-09-01"),
        ("lead", None, "1990-05-01"),
    ],
)
def test_leads_are_read_in_their_own_unit(name, units, second):
    lead = (name, [1, 2, 3], {"units": units} if units else {})
    runs = xr.DataArray(np.ones((1, 3)), {"init": dates("1990-03-01"), name: lead})
    assert as_cube(runs).time[1] == np.datetime64(second)


@pytest.mark.parametrize(
    "lead", [("lead", [1, 2], {"units": "fortnights"}), ("step", [1, 2]), ("lead", [24, 48])]
)
def test_a_lead_of_unknown_unit_is_not_taken_for_months(lead):
    runs = xr.DataArray(np.ones((1, 2)), {"init": dates("1990-03-01"), lead[0]: lead})
    with pytest.raises(InputError, match="lead_units="):
        as_cube(runs)


def test_a_dimension_of_days_beside_time_must_be_named():
    runs = xr.DataArray(np.ones((2, 10)), {"time": each_year("03-01")[:2], "day": np.arange(10)})
    with pytest.raises(InputError, match="roles="):
        as_cube(runs)
    cube = as_cube(runs, roles={"start": "time", "lead": "day"})
    assert cube.start[0] + cube.lead[9] == np.datetime64("1991-03-10") and cube.days == 1


def test_a_counter_of_months_is_not_a_list_of_years(tmp_path):
    stamps = [100 * year + month for year in (1951, 1952) for month in range(1, 13)]
    data = xr.Dataset({"soi": ("time", np.arange(24.0)), "date": ("time", stamps)})
    data.assign_coords(time=("time", np.arange(24), {"units": "months"})).to_netcdf(tmp_path / "a")
    with pytest.raises(InputError, match="roles="):
        xcp.open_cube(tmp_path / "a", variable="soi")
    cube = xcp.open_cube(tmp_path / "a", variable="soi", roles={"time": "date"})
    assert cube.prob.season("Jul").values.tolist() == [6, 18]


@pytest.mark.parametrize("origin", ["jan 1899", "January, 1899", "1-JAN-1899", "1899/01/01"])
def test_an_origin_may_name_its_month(origin):
    time = ("time", [0, 1, 2], {"units": f"months since {origin}"})
    assert as_cube(xr.DataArray([1.0, 2, 3], {"time": time})).time[2] == np.datetime64("1899-03")


def test_a_climate_run_with_a_start_is_one_series():
    time = xr.date_range("1950-07-01", periods=40, freq="12MS", calendar="360_day", use_cftime=True)
    start = xr.date_range("1950-01-01", periods=1, calendar="360_day", use_cftime=True)[0]
    run = xr.DataArray(np.arange(40.0), {"time": time, "forecast_reference_time": start}, ["time"])
    assert as_cube(run).dims == ("time",)


def test_a_season_is_picked_from_a_dimension_of_seasons():
    table = xr.DataArray([[1.0, 2], [3, 4]], {"time": [1991, 1992], "season": ["FMA", "JJA"]})
    assert table.prob.season("Jun-Aug").values.tolist() == [2, 4]
    with pytest.raises(InputError, match="not OND"):
        table.prob.season("OND")


def test_a_forecast_names_the_models_season_if_it_is_another():
    models, obs = xcp.tutorial.seasonal(shape=(4, 4), models=2)
    assert "model_season" not in models.prob.regress_downscale(obs).attrs
    longer = models.assign_coords(months=models.months + 1)
    forecast = longer.prob.regress_downscale(obs).prob.mme_combine()
    assert forecast.attrs["model_season"] == periods_of(longer).season
    assert forecast.months == obs.months


def test_a_models_months_keep_their_own_lengths(tmp_path):
    def written(calendar):
        time = xr.date_range("2004-01", periods=12, freq="MS", calendar=calendar, use_cftime=True)
        rain = xr.DataArray(np.ones(12), {"time": time}, name="pr", attrs={"units": "mm/day"})
        rain.to_netcdf(path := tmp_path / f"{calendar}.nc")
        return path

    for calendar, days in {"360_day": 90, "noleap": 90, "standard": 91}.items():
        cube = xcp.open_cube(written(calendar))
        assert cube.prob.season("JFM", how="total").compute().item() == days
        assert cube.prob.season("JFM").prob.convert("mm").compute().item() == pytest.approx(days)
    mixed = xcp.open_models({name: tmp_path / f"{name}.nc" for name in ("360_day", "noleap")})
    assert mixed.prob.season("JFM", how="total").values.ravel().tolist() == [91, 91]


def test_coarsened_months_and_resampled_seasons_lose_their_length():
    monthly = as_cube(series("2001-03-01", 60, "MS"))
    assert periods_of(as_cube(monthly.coarsen(time=3).mean())).months is None
    summers = monthly.prob.season("JJA")
    assert periods_of(as_cube(summers.resample(time="YS").mean())).months is None
    assert periods_of(as_cube(xr.concat([summers[:2], summers[2:]], "time"))).label == "JJA"
