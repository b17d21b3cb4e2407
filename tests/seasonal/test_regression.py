import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import stats

import xclimprob as xcp
from xclimprob import DataWarning, InputError

LOCAL = {"neighbourhood": 0}


@pytest.fixture(scope="module")
def series():
    models, obs = xcp.tutorial.seasonal(models=3, shape=(1, 1), correlation=0.7, seed=3)
    return tuple(cube.isel(lat=0, lon=0, drop=True).astype(float) for cube in (models, obs))


def training_years(cv, year, count=30):
    years = np.arange(count)
    if cv == "forward":
        return years < year
    return abs(years - year) > cv // 2 if year < count else years >= 0


@pytest.mark.parametrize("cv", [1, 5, "forward"])
def test_ols_equals_statsmodels(series, cv):
    models, obs = series
    obs = obs.where(obs.time != obs.time[4])
    x = models[0].mean("member").values
    interval = models[0].prob.regress_downscale(obs, method="ols", cv=cv).prob.interval(0.9)
    for year in (8, 17, 29, 30):
        used = training_years(cv, year) & obs.notnull().values
        fitted = sm.OLS(obs.values[used], sm.add_constant(x[:30][used])).fit()
        expected = fitted.get_prediction([1, x[year]]).conf_int(obs=True, alpha=0.1)[0]
        np.testing.assert_allclose(interval.isel(time=year), expected, rtol=1e-9)


def test_large_chunks_of_places_give_the_same_ensemble_statistics():
    models, obs = xcp.tutorial.seasonal(models=2, members=3, years=8, shape=(61, 40))
    lazy, prompt = (m.prob.regress_downscale(obs, **LOCAL) for m in (models.chunk(lat=30), models))
    names = ["fit_hindcast", "fit_variance", "predictor_members"]
    for name in names:
        xr.testing.assert_equal(lazy[name].variable, prompt[name].variable)


def test_an_unobserved_year_uses_the_full_fit_whatever_the_window(series):
    models, obs = series
    gappy = obs.where(obs.time != obs.time[12])
    wide, narrow = (models.prob.regress_downscale(gappy, cv=cv, **LOCAL) for cv in (5, 1))
    xr.testing.assert_allclose(wide.sigma.isel(time=12), narrow.sigma.isel(time=12))


def shrunken(x, y, new):
    """Location, squared scale and evidence, straight from the formulas."""
    n, line = len(y), stats.linregress(x, y)
    r2, departure = line.rvalue**2, new - x.mean()
    k = (n - 2) * r2 / (1 + (n - 3) * r2) * (line.slope > 0)
    variance = y.var(ddof=1) * (1 - k * r2) * (1 + 1 / n + k * departure**2 / (n * x.var()))
    return (
        y.mean() + k * line.slope * departure,
        variance,
        (1 - k) ** 0.5 * (1 - k * r2) ** (-(n - 1) / 2),
    )


@pytest.mark.parametrize("gap", [False, True])
def test_shrinkage_and_skill_follow_their_formulas(series, gap):
    models, obs = series
    x = models.mean("member").copy()
    if gap:
        x[2, :9] = np.nan
    each = x.prob.regress_downscale(obs, **LOCAL)
    year, used = 20, training_years(1, 20)
    past, y = x.values[:, :30][:, used], obs.values[used]
    centre, sd = np.nanmean(past, 1, keepdims=True), np.nanstd(past, 1, ddof=1, keepdims=True)
    mean = np.nanmean((x.values - centre) / sd, axis=0)
    fits = [shrunken(mean[:30][used], y, mean[year])]
    fits += [
        shrunken(p[p == p], y[p == p], new) for p, new in zip(past, x.values[:, year], strict=True)
    ]
    mu, variance, evidence = np.transpose(fits)
    np.testing.assert_allclose(each.mu[:, year], mu[1:])
    np.testing.assert_allclose(each.sigma[:, year] ** 2, variance[1:])

    dof = np.r_[28, np.isfinite(past).sum(1) - 1]
    weight = evidence * [3, 1, 1, 1]
    expected = np.average(mu, weights=weight)
    spread = np.average(variance * dof / (dof - 2) + (mu - expected) ** 2, weights=weight)
    combined = each.prob.mme_combine().isel(time=year)
    assert float(combined.mu) == pytest.approx(expected)
    assert float(combined.prob.std()) == pytest.approx(np.sqrt(spread))


def test_a_negative_slope_is_noise_only_for_the_same_variable(series):
    models, obs = series
    opposite = models.copy(data=-models.values)
    own = opposite.prob.regress_downscale(obs, **LOCAL).prob.mme_combine()
    np.testing.assert_allclose(own.prob.tercile_probs(), 1 / 3)
    height = opposite.rename("z500").drop_attrs(deep=False)
    other = height.prob.regress_downscale(obs, **LOCAL).prob.mme_combine()
    expected = models.prob.regress_downscale(obs, **LOCAL).prob.mme_combine()
    xr.testing.assert_allclose(other.mu, expected.mu)


@pytest.mark.parametrize("options", [LOCAL, {}, {"method": "ols"}, {"method": "emos"}])
def test_a_smaller_ensemble_keeps_its_coverage(options):
    rng = np.random.default_rng(4)
    signal = rng.normal(size=(50, 1500))
    members = signal + 1.5 * rng.normal(size=(25, *signal.shape))
    members[5:, 30:] = np.nan
    years = {"time": np.arange(1971, 2021)}
    obs = xr.DataArray(signal + 0.5 * rng.normal(size=signal.shape), years, ("time", "station"))
    models = xr.DataArray(members, years, ("member", "time", "station"))
    forecast = models.prob.regress_downscale(obs[:30], **options).isel(time=slice(30, None))
    lower, upper = forecast.prob.interval(0.9)
    assert 0.88 < ((obs[30:] > lower) & (obs[30:] < upper)).mean() < 0.92


def test_apcc_has_four_terms_and_the_budget_sums(series):
    models, obs = series
    x, y = models[0].mean("member").values, obs.values
    line = sm.OLS(y, sm.add_constant(x[:30])).fit()
    leverage = (x[30] - x[:30].mean()) ** 2 / (30 * x[:30].var())
    sampling = line.params[1] ** 2 * float(models[0, :, 30].var(ddof=1)) / 12
    apcc = models[0].prob.regress_downscale(obs, method="ols", spread="apcc").isel(time=30)
    terms = [line.scale, line.scale / 30, line.scale * leverage, sampling]
    np.testing.assert_allclose(apcc.prob.error_budget(), terms)
    assert np.isinf(apcc.dof)
    assert float(apcc.prob.std() ** 2) == pytest.approx(sum(terms))
    for options in (LOCAL, {}, {"method": "ols"}):
        forecast = models.prob.regress_downscale(obs, **options)
        xr.testing.assert_allclose(forecast.prob.error_budget().sum("term"), forecast.sigma**2)


@pytest.mark.parametrize("dry", [0.3, 0.7])
def test_censored_rain_is_calibrated_and_never_negative(dry):
    rng = np.random.default_rng(5)
    signal = rng.normal(size=(30, 1500))
    latent = 0.7 * signal + np.sqrt(0.51) * rng.normal(size=signal.shape) - stats.norm.ppf(dry)
    years = {"time": np.arange(1991, 2021)}
    obs = xr.DataArray(np.maximum(latent, 0) ** 2, years, ("time", "station"), name="precip")
    forecast = obs.copy(data=signal).prob.regress_downscale(obs, **LOCAL)
    assert float(forecast.prob.cdf(-1e-9).max()) == 0
    assert float(forecast.prob.cdf(0).mean()) == pytest.approx(dry, abs=0.03)
    coverage = forecast.prob.calibration(scores="coverage", levels=0.9).coverage
    assert 0.88 < coverage.item() < 0.92


def test_rainfall_is_recognised_and_can_be_overridden():
    models, obs = xcp.tutorial.seasonal("rainfall", shape=(2, 2))
    assert "power" not in models.prob.regress_downscale(obs, rainfall=False)
    nameless = obs.rename("y").drop_attrs(deep=False)
    assert "power" not in models.prob.regress_downscale(nameless)
    assert "power" in models.prob.regress_downscale(nameless, rainfall=True)
    # Anomalies made by hand keep the name of rain, but must not be cut off at zero.
    anomalies = obs.copy(data=(obs - obs.mean("time")).values)
    assert (models.prob.regress_downscale(anomalies).prob.quantile(0.05).mean("time") < 0).all()


@pytest.mark.parametrize(("quantity", "change"), [("temperature", 50), ("rainfall", 1 / 86400)])
def test_real_time_values_far_outside_the_hindcasts_are_flagged(quantity, change):
    models, obs = xcp.tutorial.seasonal(quantity, shape=(3, 3))
    models[0, :, -1] *= change
    with pytest.warns(DataWarning, match="far outside the range"):
        forecast = models.prob.regress_downscale(obs)
    assert (forecast.flag[0, -1, 0] == 2).all()
    assert not forecast.flag[1:, :, 0].any()


def test_each_lead_is_fitted_alone_and_forward_waits_for_targets_to_end():
    rng = np.random.default_rng(6)
    time = pd.date_range("1990-12", periods=20, freq="12MS")
    obs = xr.DataArray(rng.normal(size=20), {"time": time, "months": 3}, "time")
    models = obs + xr.DataArray(rng.normal(size=(20, 2)), {"lead": [10, 1]}, ("time", "lead"))
    both = models.prob.regress_downscale(obs, method="ols", cv="forward")
    # Ten months before December, the last winter has not yet ended.
    assert both.dof.isel(time=-1).sel(lead=[10, 1]).values.tolist() == [18 - 2, 19 - 2]
    for lead in (1, 10):
        alone = models.sel(lead=lead).prob.regress_downscale(obs, method="ols", cv="forward")
        xr.testing.assert_allclose(both.mu.sel(lead=lead), alone.mu)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, o: (m[:, :, :12], o[15:], {}), "No overlap in time"),
        (lambda m, o: (m, o.assign_coords(lon=o.lon - 120), {}), "No overlap in space"),
        (lambda m, o: (m, o[:6], {}), "Too few years.*Give longer records"),
        (lambda m, o: (m, o[:10], {"cv": 5}), "leave fewer years out"),
        (lambda m, o: (m, o[[0, *range(30)]], {}), "(?i)repeat"),
        (lambda m, o: (m.expand_dims(number=[1, 2]), o, {}), "roles="),
        (lambda m, o: (m, o, {"cv": 2}), "odd number"),
        (lambda m, o: (m, o, {"method": "best"}), "choose one of shrinkage"),
        (lambda m, o: (m, o, {"spread": "apcc"}), 'add method="ols"'),
        (lambda m, o: (m, o, {"modes": 3}), "does not fit method"),
        (lambda m, o: (m.assign_attrs(free_running="true"), o, {}), "delta_downscale"),
    ],
)
def test_errors_name_cause_and_remedy(change, message):
    models, obs, options = change(*xcp.tutorial.seasonal(shape=(2, 2)))
    with pytest.raises(InputError, match=message):
        models.prob.regress_downscale(obs, **options)
