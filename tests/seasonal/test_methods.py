"""Pattern methods, logistic regression, EMOS and further predictors, each against an oracle."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from matplotlib import pyplot
from scipy import special
from statsmodels.multivariate.cancorr import CanCorr

import xclimprob as xcp
from tests.benchmarks.harness import extra_bytes
from xclimprob import InputError


@pytest.fixture(scope="module")
def fields():
    models, obs = xcp.tutorial.seasonal(models=1, shape=(6, 7), correlation=0.8, seed=7)
    return models[0].mean("member", keep_attrs=True).astype(float), obs[:, 1:5, 2:].astype(float)


def components(field, count, years=30):
    """Area-weighted principal components of every year, from the first ``years``."""
    matrix = (field * np.sqrt(np.cos(np.deg2rad(field.lat)))).values.reshape(len(field), -1)
    fitted = sm.PCA(matrix[:years], count, standardize=False, normalize=False)
    return (matrix - matrix[:years].mean(0)) @ fitted.loadings, fitted


def test_pcr_equals_statsmodels(fields):
    x, obs = fields
    forecast = x.prob.regress_downscale(obs, method="pcr", modes=3)
    scores, pca = components(x, 3)
    design = sm.add_constant(scores)
    expected = [
        sm.OLS(y, design[:30]).fit().predict(design[30])[0] for y in obs.values.reshape(30, -1).T
    ]
    np.testing.assert_allclose(forecast.mu[-1].values.ravel(), expected, rtol=1e-9)
    modes = forecast.prob.modes().sel(mode=[1, 2, 3])
    np.testing.assert_allclose(
        abs(modes.predictor_scores), abs(scores / scores[:30].std(0, ddof=1)).T
    )
    np.testing.assert_allclose(modes.predictor_variance, np.diff(pca.rsquare), atol=0.02)


def test_cca_equals_statsmodels(fields):
    x, obs = fields
    forecast = x.prob.regress_downscale(obs, method="cca", modes=(4, 3, 2))
    (u, _), (v, _) = components(x, 4), components(obs, 3)
    cca = CanCorr(v, u[:30])
    np.testing.assert_allclose(forecast.prob.modes().correlation[:3], cca.cancorr)
    y = obs.values.reshape(30, -1)
    loadings = np.linalg.lstsq(v @ cca.y_cancoef, y - y.mean(0))[0]
    expected = y.mean(0) + (u[30] @ cca.x_cancoef * cca.cancorr)[:2] @ loadings[:2]
    np.testing.assert_allclose(forecast.mu[-1].values.ravel(), expected, rtol=1e-9)


@pytest.mark.parametrize("method", ["pcr", "cca"])
def test_a_left_out_year_equals_a_refit_without_it(fields, method):
    x, obs = fields
    left_out = x.prob.regress_downscale(obs, method=method).isel(time=11)
    refit = x.prob.regress_downscale(obs.drop_isel(time=11), method=method).isel(time=11)
    xr.testing.assert_allclose(left_out[["mu", "sigma", "modes"]], refit[["mu", "sigma", "modes"]])


@pytest.mark.parametrize("method", ["pcr", "cca"])
def test_modes_of_a_remote_field_predict_stations_with_gaps(method):
    rng = np.random.default_rng(8)
    signals, years = rng.normal(size=(40, 2)), {"time": np.arange(1981, 2021)}
    field = np.einsum("tk,kyx->tyx", signals, rng.normal(size=(2, 8, 9))) + rng.normal(
        size=(40, 8, 9)
    )
    field[:, 0, 0] = np.nan
    height = xr.DataArray(
        field, years | {"lat": np.arange(8.0), "lon": np.arange(9.0)}, name="z500"
    )
    values = signals @ rng.normal(size=(2, 60)) + 0.7 * rng.normal(size=(40, 60))
    obs = xr.DataArray(
        np.where(rng.random((40, 60)) < 0.05, np.nan, values), years, ("time", "station")
    )
    forecast = height.prob.regress_downscale(obs, method=method)
    assert forecast.modes.median() == 2
    assert forecast.prob.skill(scores=["rpss"]).rpss > 0.35
    assert 0.88 < forecast.prob.calibration(scores="coverage", levels=0.9).coverage.item() < 0.94


def test_a_mode_is_drawn_as_two_maps_and_a_series(fields):
    x, obs = fields
    axes = x.prob.regress_downscale(obs, method="cca", modes=2).prob.modes().prob.plot(mode=2)
    assert [ax.get_title()[:6] for ax in axes] == ["Predic", "Observ", "Mode 2"]
    pyplot.close("all")


def test_logistic_equals_statsmodels(fields):
    from xclimprob.kernels.seasonal import logistic

    x, y = (cube.sel(lat=fields[1].lat[1], lon=fields[1].lon[1], drop=True) for cube in fields)
    forecast = x.prob.regress_downscale(y, method="logistic").isel(time=-1)
    centre, scale = float(y.mean()), float(y.std(ddof=1)) * np.sqrt(1 + 1 / 30)
    x = ((x - x[:30].mean()) / x[:30].std(ddof=1)).values
    t, predictor = (grid.ravel() for grid in np.meshgrid(logistic.THRESHOLDS, x[:30]))
    events = np.repeat(y.values, len(logistic.THRESHOLDS)) <= centre + scale * t
    model = sm.GLM(
        events * 1.0,
        np.c_[t * 0 + 1, t, predictor],
        sm.families.Binomial(),
        offset=logistic.CLIMATOLOGICAL_SLOPE * t,
    )
    a, b, c = model.fit_regularized(alpha=logistic.PENALTY / len(t), L1_wt=0).params
    widening = np.sqrt((1 + (1 + x[30] ** 2) / 30) * 30 / 28)
    logits = widening * special.logit(forecast["quantile"].values)
    expected = centre + scale * (logits - a - c * x[30]) / (b + logistic.CLIMATOLOGICAL_SLOPE)
    np.testing.assert_allclose(forecast.value, expected, atol=1e-3)


@pytest.mark.parametrize(("informative", "least_gain"), [(True, 0.015), (False, -0.005)])
def test_emos_uses_the_spread_only_where_it_helps(informative, least_gain):
    rng = np.random.default_rng(9)
    signal, sd = rng.normal(size=(40, 500)), rng.lognormal(-0.5, 0.6, size=(40, 500))
    years, errors = {"time": np.arange(1981, 2021)}, rng.normal(size=(21, 40, 500))
    models = xr.DataArray(signal + sd * errors[1:], years, ("member", "time", "station"))
    obs = xr.DataArray(
        signal + (sd if informative else 0.8) * errors[0], years, ("time", "station")
    )
    emos, plain = (
        models.prob.regress_downscale(obs, **options).prob.skill(scores=["crps"]).crps
        for options in ({"method": "emos"}, {"neighbourhood": 0})
    )
    assert 1 - emos / plain > least_gain


def test_several_predictors_equal_statsmodels(fields):
    x, obs = fields
    index = x.isel(lat=0, lon=0).rename("nino34")
    years = xr.DataArray(np.arange(31.0), {"time": np.arange(1991, 2022)})
    forecast = x.prob.regress_downscale(obs, method="ols", predictors=[index, years, 2 * index])
    place = {"lat": obs.lat[2], "lon": obs.lon[3]}
    design = sm.add_constant(np.c_[x.sel(place), index, years])
    for year in (5, 30):
        used = np.arange(30) != year
        fitted = sm.OLS(obs.sel(place).values[used], design[:30][used]).fit()
        expected = fitted.get_prediction(design[year]).conf_int(obs=True, alpha=0.1)[0]
        np.testing.assert_allclose(forecast.sel(place).prob.interval(0.9)[:, year], expected)


@pytest.mark.parametrize("method", ["shrinkage", "pcr", "cca"])
def test_an_observed_index_adds_its_skill_without_a_leak(fields, method):
    x, obs = fields
    months = pd.date_range("1991-01", "2021-04", freq="MS")
    sst = xr.DataArray(
        np.random.default_rng(10).normal(size=len(months)), {"time": months}, name="sst"
    )
    april = sst.prob.season("Apr").prob.as_predictor("JJA")
    assert (april.time.dt.month == 6).all()
    assert (april.months, april.lead) == (3, 1)
    obs = obs.copy(data=obs.values - april.values[:30, None, None])
    both, alone = (
        x.prob.regress_downscale(obs, method=method, predictors=p).prob.mme_combine()
        for p in ([april], [])
    )
    assert both.prob.skill(scores=["rpss"]).rpss > alone.prob.skill(scores=["rpss"]).rpss + 0.2
    other = obs.where(obs.time != obs.time[7], 99)
    changed = x.prob.regress_downscale(other, method=method, predictors=[april]).prob.mme_combine()
    xr.testing.assert_allclose(changed.mu[7], both.mu[7])
    with pytest.raises(InputError, match="as_predictor"):
        x.prob.regress_downscale(obs, method=method, predictors=[sst])


@pytest.mark.parametrize("options", [{}, {"neighbourhood": 0}])
def test_a_point_or_an_area_mean_predicts_every_place(fields, options):
    x, obs = fields
    box = x.prob.area_mean({"lat": (10, 30), "lon": (70, 100)})
    for predictor in (x.isel(lat=2, lon=3), box):
        forecast = predictor.prob.regress_downscale(obs, **options)
        assert forecast.mu.dims == ("time", "lat", "lon")
        plain = xr.DataArray(predictor.values, {"time": x.time}, "time")
        np.testing.assert_allclose(forecast.mu, plain.prob.regress_downscale(obs, **options).mu)
        assert forecast.prob.skill(scores=["rpss"]).rpss > 0


def test_an_earlier_index_without_a_name_may_act_with_either_sign():
    rng = np.random.default_rng(0)
    time = xr.date_range("1981", periods=480, freq="MS")
    index = xr.DataArray(rng.normal(size=480), {"time": time}, name="value")
    april = index.prob.season("Apr").prob.as_predictor("JJA")
    rain = (100 - 10 * april + rng.normal(0, 5, 40)).drop_vars("lead").rename("rainfall")
    assert april.prob.regress_downscale(rain).prob.skill()["rpss"] > 0.3


@pytest.mark.parametrize("method", ["pcr", "cca"])
def test_memory_grows_no_faster_than_the_square_of_the_years(method):
    peaks = []
    for years in (20, 80):
        models, obs = xcp.tutorial.seasonal(shape=(4, 4), years=years, models=1, members=2)
        peaks.append(extra_bytes(partial(models.prob.regress_downscale, obs, method=method)))
    assert peaks[1] <= 16 * peaks[0]
