"""The family combination's probabilities, for a family that it has not seen."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import xclimprob as xcp
from tests.projection.cases import BASELINE, FUTURE, ensemble, gridded, related_draws
from tests.support import no_compute
from xclimprob import InputError

TEN = [7, 5, 4, 4, 3, 2, 2, 1, 1, 1]
LEVELS = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
RAIN = {"long_name": "precipitation", "units": "mm/day"}


def draws_and_truth(sizes, correlation=0.6, cells=6000):
    draws = related_draws(np.random.default_rng(0), [*sizes, 1], correlation, cells)
    return draws[:-1], draws.values[-1]


def assert_holds(forecast, truth, tolerance=0.015):
    """Each quantile is passed as often as it says, and the far ones within a point."""
    below = (truth <= forecast.prob.quantile(LEVELS).transpose("quantile", ...).values).mean(1)
    np.testing.assert_allclose(below, LEVELS, atol=tolerance + 0.01)
    np.testing.assert_allclose(below[[1, -2]], [0.05, 0.95], atol=tolerance)
    np.testing.assert_allclose(below[[0, -1]], [0.01, 0.99], atol=0.01)


@pytest.mark.parametrize("correlation", [0, 0.6, 0.9])
@pytest.mark.parametrize("sizes", [[1, 1, 1], [5, 3, 1], [4, 3, 2, 1, 1], TEN], ids=str)
def test_quantiles_hold_for_a_new_family(sizes, correlation):
    runs, truth = draws_and_truth(sizes, correlation)
    assert_holds(runs.prob.mme_combine("family"), truth)


def test_the_plain_ensemble_is_too_narrow_and_can_be_calibrated_later():
    runs, truth = draws_and_truth(TEN)
    plain, forecast = (runs.prob.mme_combine("family", calibrate=x) for x in (False, True))
    low, high = plain.prob.interval(0.9).transpose("bound", ...).values
    assert ((low <= truth) & (truth <= high)).mean() < 0.85
    np.testing.assert_allclose(forecast.prob.mean(), plain.prob.mean(), atol=1e-12)
    xr.testing.assert_identical(plain.prob.mme_combine("family"), forecast)
    xr.testing.assert_identical(forecast.prob.mme_combine("family", calibrate=False), plain)
    with pytest.raises(InputError, match="combined already"):
        forecast.prob.mme_combine("family", weights=np.ones(30))


def test_unrelated_models_give_the_textbook_prediction_interval():
    values = np.array([1.2, 1.9, 1.4, 2.6, 1.7])
    expected = stats.t(4, values.mean(), values.std(ddof=1) * np.sqrt(1 + 1 / 5))
    forecast = ensemble(values).prob.mme_combine("family")
    np.testing.assert_allclose(forecast.prob.quantile(LEVELS), expected.ppf(LEVELS), rtol=1e-6)
    assert forecast.prob.exceedance(3.0) == pytest.approx(expected.sf(3))


def test_two_families_keep_the_textbook_range_and_have_a_spread():
    forecast = ensemble([1.0, 3.0]).prob.mme_combine("family")
    np.testing.assert_allclose(forecast.prob.interval(), stats.t(1, 2, 3**0.5).interval(0.9), 1e-5)
    assert np.isfinite(forecast.prob.std())


@pytest.mark.parametrize("unevenness", [1, 3])
def test_uneven_weights_hold(unevenness):
    runs, truth = draws_and_truth(TEN)
    own = np.exp(unevenness * np.random.default_rng(1).normal(size=runs.shape))
    assert_holds(runs.prob.mme_combine("family", weights=runs.copy(data=own)), truth, 0.02)


def test_ragged_members_hold_and_agree_with_the_summary():
    (models, truth), random = draws_and_truth([3, 2, 1, 1]), np.random.default_rng(1)
    noise = xr.DataArray(random.normal(size=(7, 5, 6000)), dims=("model", "member", "cell"))
    size = xr.DataArray([5, 1, 3, 2, 1, 5, 1], dims="model")
    runs = (models + noise).where(noise["member"] < size)
    forecast = runs.prob.mme_combine("family")
    assert_holds(forecast, truth + random.normal(size=6000))
    stated = runs.isel(cell=slice(50)).prob.summary()["very_likely_range"]
    np.testing.assert_allclose(forecast.prob.interval()[:, :50], stated, atol=0.02)


@pytest.mark.parametrize("sizes", [[3, 2, 1, 1], TEN], ids=str)
def test_skewed_rain_holds_and_is_never_negative(sizes):
    scores, truth = draws_and_truth(sizes)
    rain = scores.copy(data=stats.gamma(3).ppf(stats.norm.cdf(scores))).assign_attrs(RAIN)
    forecast = rain.prob.mme_combine("family")
    assert_holds(forecast, stats.gamma(3).ppf(stats.norm.cdf(truth)), 0.025)
    assert forecast.prob.quantile(1e-4).min() == 0


@pytest.mark.parametrize(
    ("attrs", "values", "ends"),
    [
        ({"long_name": "cloud cover", "units": "%"}, [5, 60, 99], [0, 100]),
        ({"long_name": "number of frost days", "units": "days"}, [20, 300, 365], [0, 366]),
        ({"long_name": "change in rain", "units": "%"}, [-90, -20, 40], [-100, np.inf]),
        ({"long_name": "flow, percent of normal", "units": "%"}, [70, 85, 99], [0, np.inf]),
        (RAIN, [-1e-9, 1, 4], [0, np.inf]),
        (RAIN, [-2, 1, 4], [-np.inf, np.inf]),
    ],
)
def test_no_impossible_values(attrs, values, ends):
    forecast = ensemble(values).assign_attrs(attrs).prob.mme_combine("family")
    np.testing.assert_array_equal(forecast.prob.quantile([0, 1]), ends)


@pytest.mark.parametrize("edge", [-1, 0, 1])
def test_the_chance_of_none_at_all_holds(edge):
    scores, truth = draws_and_truth(TEN)
    runs, truth = (scores - edge).clip(min=0) ** 2, (truth - edge).clip(min=0) ** 2
    forecast = runs.assign_attrs(RAIN).prob.mme_combine("family")
    assert forecast.prob.exceedance(0).mean() == pytest.approx((truth > 0).mean(), abs=0.035)
    assert (truth > forecast.prob.quantile(0.95)).mean() == pytest.approx(0.05, abs=0.025)


def test_a_family_with_nearly_all_the_weight_does_not_close_the_range():
    runs = ensemble([1, 2, 9])
    ranges = [
        runs.prob.mme_combine("family", weights=[1, rest, rest]).prob.interval()
        for rest in (1e-4, 1e-30)
    ]
    np.testing.assert_allclose(*ranges, rtol=0.01)


def test_statements_allow_for_runs_that_show_no_spread_between_families():
    runs = ensemble([[0, 1, 1], [0, 2, 2], [0, np.nan, 3]], ["a", "a", "b"], ("model", "cell"))
    forecast = runs.prob.mme_combine("family")
    np.testing.assert_allclose(forecast.prob.mean(), [0, 1.5, 2.25])
    equal, lone, usual = forecast.prob.statement(30).splitlines()
    assert "17 % allowing for its size" in equal and "allowing for its size" in lone
    assert "allowing" not in usual and "a new family of models" in usual


def test_statements_and_decisions_on_cmip_runs_are_calibrated():
    change = gridded()[0].isel(lat=0, lon=0, scenario=0).prob.change(FUTURE, BASELINE)
    forecast, beyond = change.prob.mme_combine("family"), float(change.max()) + 0.01
    assert change.prob.statement(beyond) == forecast.prob.statement(beyond)
    decision = change.prob.decide({"wait": {"damage": {beyond: 1e4}}, "build": {"cost": 1}})
    assert decision["best"] == "build"


@pytest.mark.parametrize("sizes", [[3, 2, 1, 1], TEN], ids=str)
def test_the_chance_of_having_passed_a_level_holds(sizes):
    rates, rate = draws_and_truth(sizes, cells=5000)
    years = xr.DataArray(np.linspace(0, 1, 8), {"time": range(2020, 2028)})
    noise = np.random.default_rng(1).normal(0, 0.5, (rates.sizes["model"] + 1, 5000, 8))
    truth = (3 + rate[:, None]) * years.values + noise[-1]
    forecast = ((3 + rates) * years + noise[:-1]).prob.mme_combine("family")
    level = xr.DataArray(np.linspace(-3, 10, 5000), dims="cell")
    chance, each = (
        forecast.prob.exceedance(level, over=over).transpose("cell", "time").values
        for over in ("time", None)
    )
    assert (np.diff(chance) >= 0).all() and (chance >= each).all()
    np.testing.assert_allclose(chance[:, 0], each[:, 0])
    passed = np.maximum.accumulate(truth, axis=1) > level.values[:, None]
    for low, high in ((0.01, 0.2), (0.2, 0.8), (0.8, 0.99)):
        stated = (chance > low) & (chance <= high)
        assert passed[stated].mean() == pytest.approx(chance[stated].mean(), abs=0.03)


@pytest.mark.parametrize("variable", ["tas", "pr"])
def test_paths_stay_lazy_and_survive_scaling_and_saving(variable, tmp_path):
    runs = gridded(variable)[0].isel(scenario=1, lat=0, time=slice(-30, None))
    level, forecast = float(runs.quantile(0.6)), runs.prob.mme_combine("family")
    expected = forecast.prob.exceedance(level, over="time")
    with no_compute():
        lazy = runs.chunk(time=7, lon=2).prob.mme_combine("family")
        lazy = lazy.prob.scale(2).prob.exceedance(2 * level, over="time")
    np.testing.assert_allclose(lazy.transpose(*expected.dims), expected, atol=1e-3)
    forecast.prob.save(tmp_path / "forecast.nc")
    with xr.open_dataset(tmp_path / "forecast.nc", chunks={}) as saved:
        np.testing.assert_allclose(saved.prob.exceedance(level, over="time"), expected, atol=1e-6)


def test_anomalies_are_fitted_anew():
    runs = gridded()[0].isel(scenario=1, lat=0, lon=0)
    late = runs.prob.mme_combine("family").prob.anomalies(BASELINE)
    own = runs - runs.sel(time=slice(*BASELINE)).mean("time")
    early = own.assign_attrs(quantity_difference="anomaly").prob.mme_combine("family")
    np.testing.assert_allclose(late.prob.interval(), early.prob.interval(), atol=1e-3)


def test_taking_runs_out_of_the_forecast_is_refused():
    forecast = ensemble([1, 2, 4, 8], ["a", "a", "b", "c"]).prob.mme_combine("family")
    for edited in (forecast.isel(member=[0, 2]), forecast.where(forecast["family"] != "a")):
        with pytest.raises(InputError, match="Select models before"):
            edited.prob.interval()
    xr.testing.assert_equal(forecast.drop_dims("member").prob.interval(), forecast.prob.interval())


def test_pooling_takes_the_distribution_and_not_the_runs():
    parts = [ensemble(values).prob.mme_combine("family") for values in ([1, 2, 4], [2, 3, 5, 9])]
    expected = np.mean([part.prob.exceedance(10) for part in parts])
    pooled = xcp.combine(dict(zip("ab", parts, strict=True)))
    assert pooled.prob.exceedance(10) == pytest.approx(expected)


def test_left_out_families_of_cmip6_regions(data_dir):
    path = data_dir / "cmip_regional" / "cmip6_tas_ar6regions_annual.nc"
    change = xcp.open_cmip(path, scenarios="ssp245").compute().prob.change(FUTURE, BASELINE)

    def plain(train, past, observed):
        return train.prob.mme_combine("family", calibrate=False)

    new, old = (change.prob.perfect_model_test(method) for method in ("family", plain))
    assert 0.87 < new["coverage"].mean() < 0.93 and old["coverage"].mean() < 0.85
    assert new["crps"].mean() < old["crps"].mean()
