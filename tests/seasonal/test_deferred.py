"""Large per-model results wait until they are read, and are then what they would have been."""

import copy
import pickle

import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.seasonal.methods import linear


@pytest.fixture
def cubes():
    return xcp.tutorial.seasonal("rainfall", models=2, members=3, shape=(3, 4))


@pytest.mark.parametrize("options", [{}, {"method": "ols"}])
def test_deferred_results_equal_prompt_ones(cubes, options, monkeypatch, tmp_path):
    models, obs = cubes
    prompt = models.prob.regress_downscale(obs.copy(), **options)
    monkeypatch.setattr(linear, "_WORTH_DEFERRING", 0)
    uses = [
        lambda each: each,
        lambda each: each.isel(model=1, time=[3, 1], lat=slice(None, None, -1)),
        lambda each: each.chunk(lat=1).compute(),
        lambda each: pickle.loads(pickle.dumps(copy.deepcopy(each))),
        lambda each: each.prob.mme_combine(),
        lambda each: each.prob.mme_combine("tpf"),
    ]
    for use in uses:
        changing = obs.copy()
        each = models.prob.regress_downscale(changing, **options)
        changing[:] = 0
        xr.testing.assert_equal(use(each), use(prompt))
    models.prob.regress_downscale(obs, **options).to_netcdf(tmp_path / "each.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "each.nc").sigma, prompt.sigma)


def test_the_default_chain_never_fits_the_single_models(cubes, monkeypatch):
    models, obs = cubes
    hindcasts = models.isel(time=slice(-1))
    expected = hindcasts.prob.regress_downscale(obs).prob.mme_combine().prob.tercile_probs()
    monkeypatch.setattr(linear, "_WORTH_DEFERRING", 0)
    monkeypatch.setattr(linear, "fit_now", lambda training: pytest.fail("they were fitted"))
    actual = hindcasts.prob.regress_downscale(obs).prob.mme_combine().prob.tercile_probs()
    xr.testing.assert_identical(actual, expected)


def test_mistaken_real_time_values_still_warn_at_once(cubes, monkeypatch):
    models, obs = cubes
    models[0, :, -1] *= 100
    monkeypatch.setattr(linear, "_WORTH_DEFERRING", 0)
    with pytest.warns(xcp.DataWarning, match="far outside the range"):
        models.prob.regress_downscale(obs)


def test_an_empty_real_time_year_is_not_taken_for_an_empty_forecast(cubes, monkeypatch):
    models, obs = cubes
    models[:, :, -1] = float("nan")
    monkeypatch.setattr(linear, "_WORTH_DEFERRING", 0)
    forecast = models.prob.regress_downscale(obs)  # a warning would fail the test
    assert forecast.mu.isel(time=slice(-1)).notnull().all()
