import numpy as np
import pytest
import xarray as xr
from scipy import stats
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

import xclimprob as xcp
from tests.timeseries.real import CITY_CUTOFFS, CITY_VARIABLES, cities
from xclimprob.cube.panels import panel_of
from xclimprob.forecast.bounds import panel_bounds
from xclimprob.kernels.trends import slopes
from xclimprob.kernels.trends.walk import AVERAGED


def annual(values, dims=("time", "station"), name="x", **attrs):
    time = np.arange(2021 - len(values), 2021)
    return xr.DataArray(values, {"time": time}, dims[: np.ndim(values)], name=name, attrs=attrs)


def median(record, method, horizon=5, **options):
    return record.prob.trend_forecast(horizon, method=method, **options)["mu"]


def auto(train, horizon):
    return train.prob.trend_forecast(horizon)


@pytest.fixture(scope="module")
def gappy():
    rng = np.random.default_rng(0)
    values = 0.03 * np.arange(70)[:, None] + rng.normal(size=(70, 6))
    return annual(np.where(rng.random(values.shape) < 0.15, np.nan, values))


def test_climatology_and_recent_means_count_observed_years(gappy):
    forecast = gappy.prob.trend_forecast(2, method="climatology")
    for station in range(6):
        seen = gappy[:, station].dropna("time").values
        expected = stats.t(29, seen[-30:].mean(), seen[-30:].std(ddof=1) * np.sqrt(31 / 30))
        assert forecast.prob.quantile(0.9)[1, station] == pytest.approx(expected.ppf(0.9))
        assert median(gappy, "recent_mean")[0, station] == pytest.approx(seen[-10:].mean())


def test_theil_sen_matches_scipy(gappy):
    ours = median(gappy, "theil_sen")
    for station in range(6):
        seen = gappy[-40:, station].dropna("time")
        slope, intercept, *_ = stats.theilslopes(seen, seen["time"], method="joint")
        np.testing.assert_allclose(ours[:, station], intercept + slope * ours["time"])


def test_weighted_trend_matches_polyfit(gappy):
    seen = gappy[:, 0].dropna("time")
    line = np.polyfit(seen["time"], seen, 1, w=np.sqrt(0.5 ** ((2020 - seen["time"].values) / 15)))
    np.testing.assert_allclose(median(gappy, "weighted")[:, 0], np.polyval(line, range(2021, 2026)))


@pytest.mark.filterwarnings("ignore")
def test_damped_smoothing_matches_statsmodels_at_the_same_gains(monkeypatch):
    rng = np.random.default_rng(1)
    values = rng.normal(size=50).cumsum() + 0.3 * np.arange(50)
    monkeypatch.setattr(slopes, "_SMOOTHERS", np.repeat([[0.4], [0.05], [0.95]], 16, axis=1))
    model = ETSModel(values, trend="add", damped_trend=True)
    with model.fix_params({"smoothing_level": 0.4, "smoothing_trend": 0.05, "damping_trend": 0.95}):
        theirs = model.fit(disp=False).forecast(6)
    np.testing.assert_allclose(slopes.damped_smoothing(values[:, None], 6)[:, 0], theirs, atol=1e-3)


def test_borrowed_slopes_follow_their_own_region():
    rng = np.random.default_rng(0)
    rate, lon = np.repeat([0.05, -0.05], 20), np.repeat([175.0, 20.0], 20) + rng.uniform(0, 10, 40)
    record = annual(rate * np.arange(50)[:, None] + rng.normal(size=(50, 40)))
    record = record.assign_coords(lat=("station", rng.uniform(0, 8, 40)), lon=("station", lon))
    errors = {
        method: abs(median(record, method).diff("time")[0] - rate).mean()
        for method in ("theil_sen", "neighbours")
    }
    assert errors["neighbours"] < 0.7 * errors["theil_sen"]
    assert (np.sign(median(record, "pooled").diff("time")[0]) == np.sign(rate)).all()


def test_two_rates_see_an_acceleration():
    rng = np.random.default_rng(0)
    years = np.arange(60)[:, None]
    record = annual(0.1 * np.maximum(years - 39, 0) + rng.normal(size=(60, 50)))
    rates = {name: median(record, name).diff("time").mean() for name in ("two_rate", "theil_sen")}
    assert rates["theil_sen"] < rates["two_rate"] < 0.1


def test_anchored_trend_follows_a_station_that_moved():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 1)) + rng.normal(0, 0.15, (60, 30))
    values[-7:, :5] += 1.5
    located = {"lat": ("station", rng.uniform(0, 9, 30)), "lon": ("station", rng.uniform(0, 9, 30))}
    level = median(annual(values).assign_coords(located), "anchored")[0]
    assert 1 < level[:5].mean() - level[5:].mean() < 1.7


def test_a_driven_variable_follows_its_driver():
    panel = xcp.tutorial.station_panel(warming=0.06)
    driven = median(panel, "driven")
    named = median(panel, "driven", drivers={"cooling_degree_days": "temperature"})
    xr.testing.assert_equal(driven, named)
    rise = driven.sel(variable="cooling_degree_days").diff("time").mean()
    assert rise / median(panel["temperature"], "anchored").diff("time").mean() == pytest.approx(
        110, rel=0.1
    )


def selected(forecast):
    return np.array(forecast["selected"].attrs["flag_meanings"].split())[forecast["selected"]]


def coverage(forecast, truth):
    lower, upper = forecast.prob.interval(0.9).transpose("bound", "time", ...).values
    return (lower <= truth) & (truth <= upper)


def test_auto_averages_by_the_likelihood_of_each_methods_hindcasts():
    values = 0.07 * np.arange(18) + np.random.default_rng(0).normal(0, 0.3, 18)

    def member(known, name, horizon):
        return median(annual(values[:known]), name, horizon).values

    losses = np.zeros(len(AVERAGED))
    for known in range(12, 18):
        truth, normal = values[known:], values[:known]
        errors = [abs(member(known, name, len(truth)) - truth).sum() for name in AVERAGED]
        losses += np.array(errors) / normal.std(ddof=1) / np.sqrt(1 + 1 / len(normal))
    weights = np.array([*AVERAGED.values()]) * losses ** (-6 / 2)
    line = stats.linregress(range(18), values)
    variance = 12 / (18**3 - 18)
    likely = 0.03**2 + variance * max((line.slope / line.stderr) ** 2 - (2 + 3 / 16) ** 2, 0)
    trust = likely / (likely + variance)
    weights = trust * weights / weights.sum() + (1 - trust) * (np.arange(len(weights)) == 0)
    forecast = auto(annual(values), 5)
    members = [member(18, name, 5) for name in AVERAGED]
    np.testing.assert_allclose(forecast["mu"], weights @ members)
    assert 0.1 < trust < 0.99
    assert (selected(forecast) == list(AVERAGED)[weights.argmax()]).all()


def test_auto_leans_on_a_method_that_is_far_better():
    years = np.arange(67.0)
    values = 0.012 * years**2 + np.random.default_rng(0).normal(0, 0.1, 67)
    forecast = auto(annual(values[:60]), 7)
    assert (selected(forecast) == "state_space").all()
    np.testing.assert_allclose(forecast["mu"], median(annual(values[:60]), "state_space", 7), 1e-3)


def test_auto_believes_a_short_records_trend_only_if_it_is_plain():
    noise = np.random.default_rng(0).normal(size=(10, 2, 100))
    values = noise + np.array([0, 2.0])[:, None] * np.arange(10)[:, None, None]
    values[:-3, :, -1] = np.nan
    record = annual(values, ("time", "variable", "station"))
    forecast = auto(record, 5).transpose("time", "variable", "station", ...)
    assert abs(forecast["mu"] - median(record, "climatology"))[:, 0].median() < 0.05
    assert (selected(forecast)[:, 0] == "climatology").mean() > 0.9
    assert (forecast["mu"][-1, 1, :-1] > 22).all()
    assert forecast["mu"][..., -1].isnull().all()


def test_auto_continues_records_without_noise():
    years = np.arange(60.0)
    values = np.column_stack([0 * years, 0 * years + 5, 3.0 * (years < 20), 0.1 * years])
    for station, expected in enumerate([0, 5, 0, 6.4]):
        last = auto(annual(values[:, station]), 5).isel(time=-1)
        assert last.prob.quantile(0.5) == pytest.approx(expected, abs=0.01)
        np.testing.assert_allclose(last.prob.interval(0.68), expected, atol=0.2)


@pytest.mark.parametrize("stations", [1, 30])
def test_auto_invents_no_skill_and_is_calibrated_on_noise(stations):
    rng = np.random.default_rng(5)
    shape = (72, 240 if stations == 1 else 16, stations)
    noise = 0.7 * rng.normal(size=shape) + 0.7 * rng.normal(size=(*shape[:2], 1))
    record = annual(noise, ("time", "variable", "station"))
    scores = xcp.backtest(auto, record, cutoffs=[2006, 2013], horizon=7)
    assert -3 < scores["score"] < 0.2
    assert 0.88 <= scores["overall_coverage"].mean() <= 0.92


def test_us_cities(data_dir):
    scores = xcp.backtest(auto, cities(data_dir)[CITY_VARIABLES], cutoffs=CITY_CUTOFFS, horizon=7)
    assert scores["score"] >= 7.5
    assert scores["overall_mae_skill"].min() >= -0.01
    assert (abs(scores["overall_coverage"] - 0.9) <= 0.05).all()


def test_city_temperatures_25_years_ahead(data_dir):
    record = cities(data_dir)["Avg.Temp"]
    scores = xcp.backtest(auto, record, cutoffs=range(1978, 1997, 2), horizon=25)
    assert 0.85 <= scores["coverage"].sel(horizon=25) <= 0.95


def falling(name="x", **attrs):
    values = np.linspace(30, 1, 40) + np.random.default_rng(0).uniform(0, 2, 40)
    return annual(values.round(), name=name, **attrs)


@pytest.mark.parametrize("forecaster", ["trend_forecast", "bsts_forecast"])
@pytest.mark.parametrize("paths", [None, 50])
def test_bounds_come_from_the_record_unless_stated(forecaster, paths):
    def extreme(record, level=0.02, **options):
        forecast = getattr(record.prob, forecaster)(12, paths=paths, **options)
        return forecast.prob.quantile(level)[-1].item()

    assert extreme(falling("frost_days")) == 0
    assert extreme(falling("HDD", units="degF", long_name="heating degree days")) == 0
    assert extreme(falling(units="degC")) < 0
    assert extreme(falling("temperature_anomaly")) < 0
    assert extreme(falling("Valentia")) < 0
    assert extreme(falling("county_temperature_at_depth")) < 0
    assert extreme(falling("change in frost days")) < 0
    assert extreme((falling() - 6).clip(0)) == 0
    assert extreme(falling("frost_days"), bounds=None) < 0
    assert extreme(falling(), bounds=(-1, None)) == -1
    assert extreme((100 - falling()).assign_attrs(units="%"), 0.98) == 100
    assert extreme((372 - falling()).clip(max=365), 0.98) == 366
    assert extreme((103 - falling()).clip(max=100), 0.98) > 100


def test_one_negative_value_lifts_the_floor_of_the_whole_panel():
    record = xr.concat([falling("days"), falling("days") - 10], "station")
    assert np.isinf(record.prob.trend_forecast(2)["lower_bound"]).all()


def test_a_nameless_record_has_a_floor_only_if_zero_seems_to_stop_it():
    noise = xr.DataArray(np.random.default_rng(0).normal(size=(60, 200)), dims=("time", "member"))
    noise = noise.assign_coords(time=np.arange(1961, 2021))
    cooling = abs(noise + 7 - (noise["time"] - 1961) / 10)

    def floored(record):
        return (panel_bounds(panel_of(record))["lower_bound"] == 0).mean()

    assert floored(cooling) < 0.02
    assert floored(cooling.round()) < 0.05
    assert floored(np.exp(noise)) > 0.95


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        (falling(), {"method": "magic"}, "choose from auto, climatology"),
        (falling(), {"method": "driven"}, "holds the driver"),
        (falling(), {"drivers": {"x": "y"}}, "drivers must map"),
        (falling(), {"bounds": {"y": (0, 1)}}, "the variables are"),
        (falling()[:3], {}, "at least 4"),
        (xcp.tutorial.warming_series()[0], {}, "one value a year"),
        (xr.Dataset({"a": falling(), "b": falling().expand_dims(station=2)}), {}, "variable="),
    ],
)
def test_bad_input_is_refused_with_its_cause(record, options, message):
    with pytest.raises(xcp.InputError, match=message):
        record.prob.trend_forecast(3, **options)


def test_a_horizon_too_long_for_its_intervals_is_refused():
    assert auto(falling(), 30).sizes["time"] == 30
    with pytest.raises(xcp.InputError, match="at most 30 years, not 31"):
        auto(falling(), 31)


@pytest.mark.parametrize(
    "method", ["auto", "pooled", "theil_sen", "weighted", "state_space", "damped", "two_rate"]
)
def test_short_and_closed_stations_get_wider_intervals(method):
    values = np.random.default_rng(0).normal(size=(67, 600))
    past = values[:60].copy()
    past[:52, :150] = past[35:, 150:300] = np.nan
    held = coverage(annual(past).prob.trend_forecast(7, method=method), values[60:])
    for group in np.split(held, [150, 300], axis=1):
        assert 0.86 < group.mean() < 0.98


def test_a_closed_station_warms_as_the_others_did():
    values = 0.08 * np.arange(67)[:, None] + np.random.default_rng(0).normal(size=(67, 200))
    past = values[:60].copy()
    past[30:, :100] = np.nan
    forecast = auto(annual(past), 7)
    assert (selected(forecast)[:, :100] == "pooled").mean() > 0.6
    assert abs((forecast["mu"] - values[60:])[:, :100].mean()) < 0.5
    assert 0.86 < coverage(forecast, values[60:])[:, :100].mean() < 0.97


@pytest.mark.parametrize("method", ["auto", "pooled", "recent_mean"])
@pytest.mark.parametrize("years", [6, 15, 60])
def test_intervals_hold_to_the_last_year_when_the_trend_drifts(method, years):
    rng = np.random.default_rng(1)
    slope = rng.normal(0, 0.03, 200) + rng.normal(0, 0.008, (years + 30, 200)).cumsum(axis=0)
    values = slope.cumsum(axis=0) + rng.normal(size=slope.shape)
    record = annual(values[:years], ("time", "variable"))
    held = coverage(record.prob.trend_forecast(30, method=method), values[years:])
    for decade in np.split(held, 3):
        # Six years cannot rule out a steep trend, and the intervals allow for one.
        assert 0.85 < decade.mean() < (0.99 if years == 6 else 0.97)


@pytest.mark.parametrize("years", [10, 18, 60])
def test_intervals_hold_a_steep_trend(years):
    values = 300 + 2.0 * np.arange(years + 30)
    values += np.random.default_rng(1).normal(size=values.size)
    assert coverage(auto(annual(values[:years]), 30), values[years:]).mean() > 0.85
