"""The default's confidence, and its use of longer records, other seasons and further predictors."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special

import xclimprob as xcp
from tests.seasonal.test_borrowing import assert_same, combined, coverage, rpss, sample
from tests.support import no_compute
from xclimprob.kernels.borrowing import pooling


def series(correlation, years, seed, *, cases=2000, step=12, months=1, trend=0.0):
    """Unrelated series along ``case``, with a target every ``step`` months up to 2025."""
    count = years * 12 // step
    time = pd.date_range(f"{2026 - years}-01", periods=count, freq=f"{step}MS")
    signal, noise = np.random.default_rng(seed).normal(size=(2, count, cases))
    r, drift = np.resize(correlation, cases), trend * np.arange(count)[:, None] * step / 12
    values = signal + 0.6 * drift, r * signal + np.sqrt(1 - r * r) * noise + drift
    coords = {"time": time, "months": months}
    return [xr.DataArray(v, coords, ("time", "case"), "tas") for v in values]


def domains(correlation, years, seed, cases, trend=0.0):
    """Three models over small regions, whose four stations share half of their weather."""
    parts = [series(correlation, years, seed + i, cases=cases, trend=trend) for i in range(5)]
    models, obs = (
        xr.concat([(parts[0][k] + part[k]) * 0.5**0.5 for part in parts[1:]], "station")
        for k in range(2)
    )
    noise = np.random.default_rng(seed).normal(size=(3, *models.shape))
    models = models + 0.7 * xr.DataArray(noise, dims=("model", *models.dims))
    return models.rename("tas"), obs


def squared_error(forecast, obs):
    return float(np.square(forecast["mu"] - obs).mean())


def overstated(forecast, obs):
    """By how much the outer terciles of 60 % or more exceed their frequency."""
    probs = forecast.prob.tercile_probs()
    events = {"below": obs <= probs["lower_edge"], "above": obs > probs["upper_edge"]}
    stated = {name: probs.sel(category=name, drop=True) for name in events}
    gaps = [(stated[name] - events[name]).where(stated[name] >= 0.6) for name in events]
    return float(xr.concat([gap.reset_coords(drop=True) for gap in gaps], "side").mean())


@pytest.mark.parametrize(("years", "tolerance"), [(15, 0.04), (30, 0.025)])
def test_high_chances_come_true(years, tolerance):
    skills = [0, 0.15, 0.3, 0.45, 0.6]
    model, obs = series(skills, years, 0)
    assert abs(overstated(model.prob.regress_downscale(obs), obs)) < tolerance
    models, obs = domains(skills, years, 0, cases=300)
    assert abs(overstated(combined(models, obs), obs)) < tolerance


def test_real_time_years_allow_for_the_warming_since_the_hindcasts():
    models, obs = domains(0.4, 36, 1, cases=60, trend=0.045)
    models = models.isel(time=[*range(2, 26), 33, 34, 35])
    forecast = combined(models, obs.isel(time=slice(33))).isel(time=slice(-3, None))
    above = forecast.prob.tercile_probs(baseline=(1990, 2019)).sel(category="above")
    warmed = xr.DataArray(0.045 * 2**0.5 * np.arange(33, 36), dims="time")
    assert abs((above - special.ndtr(warmed - above["upper_edge"])).mean()) < 0.06


# A trend that is hard to detect is the worst case: the earlier years are biased.
@pytest.mark.parametrize(("trend", "ratio"), [(0, 0.97), (0.04, 1.01), (0.1, 0.97)])
def test_observed_years_beyond_the_hindcasts_help(trend, ratio):
    model, obs = series([0, 0.2, 0.4, 0.6, 0.8], 45, 2, cases=1000, trend=trend)
    whole, short = (model[-15:].prob.regress_downscale(y) for y in (obs, obs[-15:]))
    assert squared_error(whole, obs) / squared_error(short, obs) < ratio
    assert 0.88 < coverage(whole).mean() < 0.92


def test_a_distant_past_with_another_climate_does_no_harm():
    model, obs = series(0.3, 150, 3, cases=300)
    obs[:80] += 2
    forecast = model[-25:].prob.regress_downscale(obs)
    assert abs((forecast["mu"] - obs).mean()) < 0.06
    assert 0.88 < coverage(forecast).mean() < 0.93


@pytest.mark.parametrize(("years", "change"), [(slice(15), 50), (20, -900), (slice(5), 10)])
def test_early_years_unlike_the_rest_do_no_harm(years, change):
    model, obs = series(0.6, 55, 3, cases=300)
    obs[years] += change
    whole, short = (model[-20:].prob.regress_downscale(y) for y in (obs, obs[-20:]))
    assert squared_error(whole, obs) / squared_error(short, obs) < 1.03


@pytest.mark.parametrize("quantity", ["temperature", "rainfall"])
@pytest.mark.parametrize(("cv", "changed"), [(5, slice(8, 13)), ("forward", slice(18, None))])
def test_left_out_years_without_a_hindcast_do_not_leak(quantity, cv, changed):
    models, obs = sample(quantity)
    models, other = models.isel(time=slice(10, 22)), obs.copy()
    other[changed] = 100 * obs[0] + 7
    at = {"time": 0 if cv == 5 else 8}
    assert_same(combined(models, other, cv=cv).isel(at), combined(models, obs, cv=cv).isel(at))


def test_a_model_with_fewer_years_learns_from_the_rest_whatever_is_beside_it():
    model, obs = series(0.4, 30, 4, cases=20)
    both = xr.concat([model.where(model["time.year"] > 2007), model[:, ::-1]], "model")
    beside = both.prob.regress_downscale(obs).isel(model=0, time=slice(12, None))
    assert_same(beside, model[12:].prob.regress_downscale(obs))


def test_short_records_learn_their_slope_from_other_months():
    model, obs = series([0.2, 0.4, 0.6], 10, 5, cases=150, step=1)
    pooled = model.prob.regress_downscale(obs).isel(time=slice(6, None, 12))
    alone = model[6::12].prob.regress_downscale(obs[6::12])
    assert squared_error(pooled, obs) / squared_error(alone, obs) < 0.97


def test_a_season_unlike_the_others_keeps_most_of_its_skill():
    model, obs = series(0.0, 30, 6, cases=300, step=3)
    obs[::4] = 0.7 * model[::4] + 0.7 * obs[::4]
    pooled = model.prob.regress_downscale(obs).isel(time=slice(None, None, 4))
    alone = model[::4].prob.regress_downscale(obs[::4])
    assert rpss(pooled, dim=...) > rpss(alone, dim=...) - 0.03


def test_a_month_without_skill_is_not_given_that_of_the_others():
    model, obs = series(0.7, 20, 6, cases=200, step=1)
    model[5::12] = model[5::12].values[:, ::-1]
    pooled = model.prob.regress_downscale(obs).isel(time=slice(5, None, 12))
    alone = model[5::12].prob.regress_downscale(obs[5::12])
    assert squared_error(pooled, obs) / squared_error(alone, obs) < 1.08


@pytest.fixture(scope="module")
def overlapping():
    """Three-month seasons at three stations, from two starts a year at three leads."""
    model, obs = (a.rename(case="station") for a in series(0.5, 14, 7, cases=3, step=1, months=3))
    noise = xr.DataArray(
        np.random.default_rng(8).normal(size=(2, 3, *model.shape)),
        {"model": ["a", "b"], "lead": [0, 1, 2]},
        ("model", "lead", *model.dims),
    )
    started = (model["time.month"] - noise["lead"]).isin([1, 6])
    models = (model + 0.5 * noise).where(started).dropna("time", how="all")
    return models.rename("tas"), obs


@pytest.mark.parametrize("place", [{}, {"station": 0}])
@pytest.mark.parametrize(
    ("cv", "first", "last"), [(1, -11, 11), (3, -23, 23), ("forward", -11, 99)]
)
def test_no_other_season_near_the_target_leaks(overlapping, place, cv, first, last):
    models, obs = (a.isel(place, drop=True) for a in overlapping)
    target = obs.indexes["time"].get_loc("2021-02-01")
    other = obs.copy()
    other[target + first : target + last + 1] *= -50
    before, after = (
        combined(models, y, cv=cv).sel(lead=1, time="2021-02-01") for y in (obs, other)
    )
    assert before["mu"].notnull().all()
    assert_same(after, before)


@pytest.mark.parametrize("place", [{}, {"station": 0}])
def test_what_other_leads_give_survives_selecting_storing_and_chunks(overlapping, place, tmp_path):
    models, obs = (a.isel(place, drop=True) for a in overlapping)
    each = models.prob.regress_downscale(obs)
    expected, one = each.prob.mme_combine(), {"lead": 1, "time": "2025-07-01"}
    assert not np.allclose(
        combined(models.sel(lead=1), obs)["mu"].sel(time=one["time"]), expected["mu"].sel(one)
    )
    each.sel(one).to_netcdf(tmp_path / "each.nc")
    assert_same(xr.load_dataset(tmp_path / "each.nc").prob.mme_combine(), expected.sel(one))
    with no_compute():
        lazy = combined(models.chunk(lead=1, time=30), obs.chunk(time=50))
    assert_same(lazy.compute(), expected)

    past = models["time.year"] < 2025
    xcp.Downscaler.fit(models.sel(time=past), obs.sel(time=slice("2024"))).save(tmp_path / "fit.nc")
    now = xcp.Downscaler.load(tmp_path / "fit.nc").forecast(models.sel(time=~past))
    assert_same(now, combined(models, obs.sel(time=slice("2024"))).sel(time=now["time"]))


def test_months_that_a_lead_never_reaches_are_not_fitted(overlapping, monkeypatch):
    pooled, weights = [], pooling.pooled_weights
    monkeypatch.setattr(pooling, "pooled_weights", lambda *a: pooled.append(1) or weights(*a))
    models, obs = overlapping
    forecast = models.prob.regress_downscale(obs)
    assert (forecast["mu"].notnull() == models.notnull()).all()
    assert len(pooled) == 2 * 3  # starts times leads, of 18 pairs of month and lead


def test_a_further_predictor_keeps_the_trend_and_the_borrowing():
    models, obs = sample(correlation=0.3, shape=(14, 14))
    obs = obs + 0.08 * obs.std("time") * (obs["time.year"] - 2000)
    index = xr.DataArray(
        np.random.default_rng(9).normal(size=models.sizes["time"]),
        models["time"].coords,
        name="index",
    )
    plain = rpss(combined(models, obs))
    assert rpss(combined(models, obs, predictors=[index])) > plain - 0.01
    obs = obs - 0.6 * obs.std("time") * index
    useful = models.prob.regress_downscale(obs, predictors=[index])
    assert rpss(useful.prob.mme_combine()) > rpss(combined(models, obs)) + 0.08
    by_place = xr.ones_like(useful["mu"].isel(time=0, drop=True))
    place_by_place = combined(models, obs, predictors=[index], neighbourhood=0)
    assert_same(useful.prob.mme_combine(weights=by_place), place_by_place, 1e-4)


def test_a_further_predictor_drops_out_when_missing_and_is_flagged_when_wild():
    models, obs = sample()
    index = xr.DataArray(
        np.random.default_rng(9).normal(size=models.sizes["time"]),
        models["time"].coords,
        name="index",
    )
    missing = combined(models, obs, predictors=[index[:-1]])
    assert_same(missing.isel(time=-1), combined(models, obs).isel(time=-1))
    index[-1] = 30
    with pytest.warns(xcp.errors.DataWarning, match="far outside"):
        assert (combined(models, obs, predictors=[index])["flag"].isel(time=-1) & 2).all()
