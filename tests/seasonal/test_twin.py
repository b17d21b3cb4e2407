"""The default's kernels, with all their shortcuts, against its plain twin."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob  # noqa: F401
from tests.seasonal import twin

YEARS = 26
LAT, LON = np.random.default_rng(0).uniform(0, 25, (2, 12))
LOCATED = {"lat": ("station", LAT), "lon": ("station", LON)}


def world(seed, places=12):
    """Two models with skill that varies by place, and a trend that they carry in part."""
    random, trend = np.random.default_rng(seed), 0.07 * np.arange(YEARS)[:, None]
    signal = random.normal(size=(YEARS, places)) + random.normal(size=(YEARS, 1))
    models = signal + random.normal(size=(2, YEARS, places)) + 0.5 * trend
    skill = np.linspace(0.9, -0.1, 12)[np.argsort(np.argsort(LAT))][:places]
    return models, 280 + skill * signal + random.normal(size=signal.shape) + trend


def labelled(values, alone, month=7):
    coords = {"time": pd.date_range(f"1991-{month}", periods=YEARS, freq="12MS"), "months": 1}
    dims = ("model", "time", "case" if alone else "station")[-values.ndim :]
    return xr.DataArray(values, coords | ({} if alone else LOCATED), dims, "tas")


def assert_twins(forecast, expected):
    found = [forecast[name].values for name in ("mu", "sigma", "dof")]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def trained_for(target, cv):
    return abs(np.arange(YEARS) - target) > cv // 2


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize(("cv", "hindcasts"), [(1, slice(None)), (5, slice(8, 21))])
def test_each_model_and_the_combination(alone, cv, hindcasts):
    models, obs = world(1)
    obs[-1] = np.nan
    obs[:4] += 6 * (cv == 5)  # Such years are distrusted if they have no hindcast.
    unknown = np.ones(YEARS, bool)
    unknown[hindcasts] = unknown[-1] = False
    models[:, unknown] = np.nan
    given = labelled(models, alone).dropna("time")
    each = given.prob.regress_downscale(labelled(obs, alone)[:-1], cv=cv)
    combined, where = each.prob.mme_combine(), () if alone else (LAT, LON)
    for target in (8, 15, YEARS - 1):
        time = labelled(obs, alone)["time"].values[target]
        trained = trained_for(target, cv if target < YEARS - 1 else 1)
        assert_twins(combined.sel(time=time), twin.forecast(models, obs, target, trained, *where))
        expected = twin.forecast(models[1:], obs, target, trained, *where)
        assert_twins(each.sel(time=time).isel(model=1), expected)


@pytest.mark.parametrize("alone", [False, True])
def test_further_predictors(alone):
    models, obs = world(2)
    index = np.random.default_rng(3).normal(size=YEARS)
    obs -= 0.7 * index[:, None]
    more = xr.DataArray(index, {"time": labelled(obs, alone)["time"].values}, name="index")
    each = labelled(models, alone).prob.regress_downscale(labelled(obs, alone), predictors=[more])
    arguments = obs, 4, trained_for(4, 1), *(() if alone else (LAT, LON))
    further = [index[:, None] + 0 * obs]
    expected = twin.forecast(models, *arguments, further=further)
    assert_twins(each.prob.mme_combine().isel(time=4), expected)
    assert_twins(each.isel(model=1, time=4), twin.forecast(models[1:], *arguments, further=further))


@pytest.mark.parametrize("alone", [False, True])
def test_several_seasons(alone):
    seasons = {month: world(month, 1 if alone else 12) for month in (2, 7, 9)}
    models, obs = (
        xr.concat([labelled(pair[i], alone, month) for month, pair in seasons.items()], "time")
        for i in range(2)
    )
    combined = models.sortby("time").prob.regress_downscale(obs.sortby("time")).prob.mme_combine()
    others, years = [], np.arange(YEARS)
    for month in (2, 9):
        far = abs(12 * (years - 10) + month - 7) >= 12
        others.append(
            (abs(month - 7), seasons[month][0][:, far], seasons[month][1][far], years[far])
        )
    prior = twin.season_prior(others)
    where = () if alone else (LAT, LON)
    expected = twin.forecast(*seasons[7], 10, trained_for(10, 1), *where, prior=prior)
    assert_twins(combined.sel(time="2001-07-01"), expected)
