"""Skewed and dry rain, selections before combining, and weights as users give them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.seasonal.test_promises import assert_same, every_method, small
from xclimprob import DataWarning, InputError

SHAPES = {
    "lognormal": lambda z: np.exp(1.2 * z),
    "mostly dry": lambda z: np.maximum(z - 0.25, 0) ** 2,
}


def terciles(forecast):
    return forecast.prob.tercile_probs().reset_coords(drop=True).to_dataset()


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", ["shrinkage", "ols", "logistic", "emos"])
def test_skewed_models_give_honest_amounts(shape, method):
    rng = np.random.default_rng(0)
    signal, years = rng.normal(size=(30, 400)), {"time": np.arange(1991, 2021)}
    latent = signal + rng.normal(size=(10, 30, 400))
    models = xr.DataArray(shape(latent), years, ("member", "time", "station"), "precip")
    obs = models[0].copy(data=shape(0.6 * signal + 0.8 * rng.normal(size=signal.shape)))
    forecast = models.prob.regress_downscale(obs, method=method)
    assert forecast.prob.skill(scores="crpss").crpss > 0.05
    assert 0.88 <= forecast.prob.calibration(scores="coverage", levels=0.9).coverage <= 0.92
    assert float(forecast.prob.cdf(0).mean()) == pytest.approx(float((obs == 0).mean()), abs=0.02)


def test_modelled_anomalies_named_as_rain_are_not_rooted():
    models, obs = small("rainfall")
    anomalies = models.copy(data=(models - models.mean(["member", "time"])).values)
    stored = anomalies.prob.regress_downscale(obs, method="ols").fit_hindcast
    np.testing.assert_allclose(stored, anomalies.mean("member"), atol=1e-9)


def test_emos_without_members_is_shrinkage():
    models, obs = small("temperature")
    emos, plain = (
        terciles(models.mean("member").prob.regress_downscale(obs, **options))
        for options in ({"method": "emos"}, {"neighbourhood": 0})
    )
    assert_same(emos, plain)


@every_method
def test_a_forward_forecast_is_the_one_that_could_have_been_issued(options):
    models, obs = small("rainfall")
    then, now = (
        models[:, :, : years + 1].prob.regress_downscale(obs[:years], cv="forward", **options)
        for years in (10, 16)
    )
    now = now.isel(time=slice(11))
    assert_same(terciles(now), terciles(then))
    assert_same(terciles(now.prob.mme_combine()), terciles(then.prob.mme_combine()))


@every_method
@pytest.mark.parametrize("cv", [1, 3, "forward"])
def test_padding_the_models_over_observed_years_changes_nothing(options, cv):
    models, obs = small("rainfall")
    short = models.drop_isel(time=[0, 1, 2, 9])
    expected, actual = (
        terciles(cube.prob.regress_downscale(obs, cv=cv, **options).prob.mme_combine())
        for cube in (short, short.reindex(time=models.time))
    )
    assert_same(actual.sel(time=expected.time), expected)


@every_method
def test_selecting_places_commutes_with_combining(options):
    models, obs = small("rainfall")
    each = models.prob.regress_downscale(obs, **options)
    whole, mask = terciles(each.prob.mme_combine()), (obs.lon > obs.lon[1]).reset_coords(drop=True)
    for place in ({"lat": 1, "lon": 2}, {"lat": [2, 0]}):
        assert_same(terciles(each.isel(place).prob.mme_combine()), whole.isel(place, drop=True))
    assert_same(terciles(each.where(mask).prob.mme_combine()), whole.where(mask))


@every_method
def test_a_model_without_weight_leaves_no_trace(options):
    models, obs = small("rainfall")
    spoilt = models.copy()
    spoilt[0, :, -1] *= 1e4
    with pytest.warns(DataWarning, match="far outside"):
        each = spoilt.prob.regress_downscale(obs, **options)
    actual = each.prob.mme_combine(weights=[0, 1])
    expected = models[1:].prob.regress_downscale(obs, **options).prob.mme_combine()
    assert_same(terciles(actual), terciles(expected))
    np.testing.assert_array_equal(actual.flag, expected.flag)


@pytest.mark.parametrize("combination", ["skill", "mean", "pmme"])
def test_weights_go_by_their_labels(combination):
    models, obs = small("temperature")
    each = models.prob.regress_downscale(obs, neighbourhood=0)

    def combined(weights, forecast=each):
        return terciles(forecast.prob.mme_combine(combination, weights=weights))

    assert_same(combined(pd.Series([3, 1], models.model.values[::-1])), combined([1, 3]))
    maps = models[:, 0, 0].copy(data=np.random.default_rng(0).uniform(size=(2, 4, 5)))
    expected = combined(maps)
    assert_same(combined(maps[::-1, ::-1].rename(lat="latitude", lon="longitude")), expected)
    assert_same(combined(maps, each.isel(lat=[1, 2])), expected.isel(lat=[1, 2]))
    assert_same(combined(maps, each.isel(lat=1, lon=2)), expected.isel(lat=1, lon=2, drop=True))
    with pytest.raises(InputError, match="differ along 'time'"):
        combined(xr.ones_like(models[:, 0, :5, 0, 0]))


def test_observations_from_several_sources():
    models, obs = small("temperature")
    both = xr.concat([obs, obs + 1], pd.Index(["gauges", "satellite"], name="source"))
    mean = models.prob.regress_downscale(both).prob.mme_combine().prob.mean()
    np.testing.assert_allclose(mean.diff("source"), 1)


def test_bare_years_do_not_say_which_winter():
    models, obs = (
        cube.assign_coords(time=cube.indexes["time"].shift(6, "MS"))
        for cube in small("temperature")
    )
    index = xr.DataArray(np.arange(17.0) % 5, {"time": models.time.dt.year.values})
    with pytest.raises(InputError, match="DJF spans New Year"):
        models.prob.regress_downscale(obs, predictors=[index])
    labelled = index.prob.season("DJF", year="first")
    assert models.prob.regress_downscale(obs, predictors=[labelled]).mu.notnull().all()


def test_a_forecast_that_is_missing_everywhere_says_why():
    models, obs = small("temperature")
    with pytest.warns(DataWarning, match="missing everywhere"):
        models.prob.regress_downscale(obs.where(obs.time < obs.time[4]))


def test_lazy_modes_with_an_empty_cell():
    models, obs = (cube.copy() for cube in small("temperature"))
    obs[:, 0, 0] = np.nan
    lazy, eager = (
        cube.prob.regress_downscale(obs, method="cca", modes=2).prob.modes()
        for cube in (models.chunk(lat=2), models)
    )
    expected = xr.corr(eager.predictor_scores, eager.observed_scores, "time")
    np.testing.assert_allclose(lazy.compute().correlation, expected)


def test_one_time_is_a_predictor_but_no_hindcast():
    models, obs = small("temperature")
    with pytest.raises(InputError, match="needs their hindcasts"):
        models.isel(time=-1).prob.regress_downscale(obs)
    assert obs.isel(time=-1).prob.as_predictor("DJF").time.dt.month.values.tolist() == [12]
    with pytest.raises(InputError, match="time"):
        obs.isel(time=-1, drop=True).prob.as_predictor("DJF")
