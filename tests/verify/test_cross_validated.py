"""Leaving years out must neither make nor spoil a correlation."""

import functools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob  # noqa: F401

NULL = {"pearson": 0, "spearman": 0, "two_afc": 0.5, "groc": 0.5}


@functools.cache
def downscaled(r, name="tas", freq="12MS", **options):
    rng = np.random.default_rng(0)
    time = pd.date_range("1991-07", "2021-06", freq=freq)
    signal, noise = rng.normal(size=(2, len(time), 9000 // len(time)))
    latent = r * signal + (1 - r * r) ** 0.5 * noise + 3 * np.cos(time.month.values)[:, None]
    labels = {"time": time, "station": np.arange(signal.shape[1])}
    models, obs = (
        xr.DataArray(np.exp(z / 2) if name == "pr" else z, labels, name=name)
        for z in (signal, latent)
    )
    return models.prob.regress_downscale(obs, **options), obs


@pytest.mark.parametrize(
    "case",
    [{}, {"name": "pr"}, {"neighbourhood": 0}, {"method": "ols"}, {"cv": 5}, {"cv": "forward"}],
    ids=str,
)
def test_no_skill_gives_no_correlation(case):
    scores = downscaled(0, **case)[0].prob.skill(scores=list(NULL))
    for name, null in NULL.items():
        assert scores[name].item() == pytest.approx(null, abs=0.03 if null else 0.06), name


def test_real_skill_is_the_correlation_of_the_departures_from_each_folds_mean():
    forecast, obs = downscaled(0.8)
    others = (obs.sum("time") - obs) / (obs.sizes["time"] - 1)
    found = forecast.prob.skill(scores="pearson", dim="time")["pearson"]
    np.testing.assert_allclose(found, xr.corr(forecast["mu"] - others, obs, "time"), atol=1e-9)


def test_climatology_itself_scores_exactly_nothing():
    forecast, _ = downscaled(0)
    flat = forecast.drop_vars("checksum").assign(
        {name: forecast[f"climatology_{name}"] for name in ("mu", "sigma", "dof")}
    )
    scores = flat.prob.skill(scores=list(NULL), dim="time")
    assert all((scores[name] == null).all() for name, null in NULL.items())


def test_values_from_elsewhere_are_scored_as_given():
    forecast, obs = downscaled(0, neighbourhood=0)
    found = forecast.prob.mean().prob.skill(obs, scores="pearson", dim="time")["pearson"]
    np.testing.assert_allclose(found, xr.corr(forecast["mu"], obs, "time"), atol=1e-9)
    assert found.mean() < -0.5


def test_the_seasonal_cycle_counts_as_it_does_for_other_values():
    forecast, obs = downscaled(0, freq="3MS")
    ours = forecast.prob.skill(scores=["pearson", "two_afc"])
    assert abs(ours["pearson"] - xr.corr(forecast["mu"], obs, "time").mean()) < 0.02
    assert abs(ours["two_afc"] - 0.5) < 0.03


def test_tests_of_significance_use_the_same_scores():
    forecast, obs = downscaled(0, neighbourhood=0)
    tested = forecast.prob.significance(scores=list(NULL), dim="time")
    plain = forecast.prob.skill(scores=list(NULL), dim="time")
    for name in NULL:
        np.testing.assert_allclose(tested[name].sel(statistic="estimate"), plain[name], atol=1e-9)
        assert (tested[name].sel(statistic="p_value") < 0.05).mean() < 0.07
        assert (tested[name].sel(statistic="upper") < NULL[name]).mean() < 0.15
    against = forecast.prob.mean().prob.compare(forecast, obs, scores="pearson")
    given = forecast.prob.mean().prob.skill(obs, scores="pearson")["pearson"]
    wanted = given - plain["pearson"].mean()
    assert abs(against["pearson"].sel(statistic="estimate") - wanted) < 1e-9


def test_errors_change_units_without_an_offset():
    forecast, obs = downscaled(0)
    mean, obs = (a.drop_attrs().assign_attrs(units="degC") for a in (forecast["mu"], obs))
    scores = mean.reset_coords(drop=True).prob.skill(obs, scores=["mae", "bias"], dim="time")
    for score in scores.values():
        np.testing.assert_allclose(score.prob.convert("degF"), 1.8 * score)
