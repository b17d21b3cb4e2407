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


def test_auto_follows_a_trend_and_leaves_noise_at_climatology():
    panel = xcp.tutorial.station_panel()
    forecast = panel.prob.trend_forecast(7)
    names = np.array(forecast["selected"].attrs["flag_meanings"].split())
    assert "climatology" not in names[forecast["selected"].sel(variable="temperature")]
    rain = forecast.sel(variable="precipitation")
    assert (names[rain["selected"]] == "climatology").all()
    np.testing.assert_allclose(rain["mu"], median(panel["precipitation"], "climatology", 7))


def test_auto_holds_thin_records_and_clamps_runaways():
    rng = np.random.default_rng(0)
    values = np.arange(70.0)[:, None] + rng.normal(size=(70, 12))
    values[-15:, 0], values[:-6, 1], values[:, 2], values[:-3, 3] = (np.nan,) * 4
    record = annual(values)
    forecast = median(record, "auto", 200)
    xr.testing.assert_equal(forecast[:, :2], median(record, "climatology", 200)[:, :2])
    assert forecast[:, 2:4].isnull().all()
    assert (abs(forecast[0, 4:] - 70) < 3).all()
    assert (forecast[-1, 4:] < 105).all()


@pytest.mark.parametrize("stations", [1, 30])
def test_auto_invents_no_skill_and_is_calibrated_on_noise(stations):
    rng = np.random.default_rng(5)
    shape = (72, 240 if stations == 1 else 16, stations)
    noise = 0.7 * rng.normal(size=shape) + 0.7 * rng.normal(size=(*shape[:2], 1))
    record = annual(noise, ("time", "variable", "station"))
    scores = xcp.backtest(auto, record, cutoffs=[2006, 2013], horizon=7)
    assert -1 < scores["score"] < 0.2
    assert 0.88 <= scores["overall_coverage"].mean() <= 0.92


def test_us_cities(data_dir):
    scores = xcp.backtest(auto, cities(data_dir)[CITY_VARIABLES], cutoffs=CITY_CUTOFFS, horizon=7)
    assert scores["score"] >= 7.5
    assert scores["overall_mae_skill"].min() >= -0.01
    assert (abs(scores["overall_coverage"] - 0.9) <= 0.05).all()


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


@pytest.mark.parametrize("method", ["theil_sen", "weighted", "state_space", "damped", "two_rate"])
def test_short_and_closed_stations_get_wider_intervals(method):
    values = np.random.default_rng(0).normal(size=(67, 600))
    past = values[:60].copy()
    past[:52, :150] = past[35:, 150:300] = np.nan
    lower, upper = annual(past).prob.trend_forecast(7, method=method).prob.interval(0.9).values
    held = (lower <= values[60:]) & (values[60:] <= upper)
    for group in np.split(held, [150, 300], axis=1):
        assert 0.86 < group.mean() < 0.98


@pytest.mark.parametrize(("years", "horizon"), [(60, 60), (18, 7)])
def test_auto_widens_where_it_holds_back_from_a_plain_trend(years, horizon):
    values = 300 + 2.0 * np.arange(years + horizon)
    values += np.random.default_rng(1).normal(size=values.size)
    last = annual(values[:years]).prob.trend_forecast(horizon).isel(time=-1)
    assert last["mu"] < values[-1] - 20
    assert last.prob.cdf(values[-1]) < 0.95
