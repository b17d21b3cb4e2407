"""Counts, shares, speeds and flows keep their bounds, and what never happened stays possible."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from sklearn.linear_model import Ridge

import xclimprob as xcp
from xclimprob.seasonal.combinations.combine import COMBINATIONS
from xclimprob.seasonal.methods.table import METHODS

LAWS = {
    "hot_days": ("days", np.inf, lambda z: stats.nbinom.ppf(stats.norm.cdf(z), 1, 0.2)),
    "siconc": ("%", 100, lambda z: np.clip(95 + 25 * z, 0, 100)),
    "cloud_fraction": ("1", 1, lambda z: stats.beta.ppf(stats.norm.cdf(z), 5, 1.2)),
    "sfcWind": ("m s-1", np.inf, lambda z: stats.weibull_min.ppf(stats.norm.cdf(z), 1.5)),
    "streamflow": ("m3 s-1", np.inf, lambda z: 100 * np.exp(0.8 * z)),
}
EVERY_METHOD = pytest.mark.parametrize("method", [*METHODS, Ridge()], ids=str)


def world(name, units=None, law=None, *, places=48, r=0.5, seed=0):
    rng = np.random.default_rng(seed)
    units, law = LAWS[name][::2] if law is None else (units, law)
    signal = rng.normal(size=(30, places))
    x = (signal + 0.7 * rng.normal(size=(2, *signal.shape))) / 1.22
    y = r * signal + (1 - r * r) ** 0.5 * rng.normal(size=signal.shape)
    coords = {"time": pd.date_range("1991-02", periods=30, freq="12MS"), "station": range(places)}
    return [
        xr.DataArray(law(z), labels, name=name, attrs={"units": units})
        for z, labels in ((x, {"model": ["a", "b"]} | coords), (y, coords))
    ]


def combined(models, obs, **options):
    return models.prob.regress_downscale(obs, **options).prob.mme_combine()


def impossible(forecast, top):
    return float((forecast.prob.cdf(-1e-6) + forecast.prob.exceedance(top + 1e-6)).max())


@pytest.mark.parametrize("name", LAWS)
def test_forecasts_keep_the_bounds_and_are_calibrated(name):
    models, obs = world(name, places=200)
    forecast, top = combined(models, obs), LAWS[name][1]
    assert impossible(forecast, top) == 0
    assert impossible(combined(models, obs, bounds=None), top) > 0.02
    # No power up to 1 removes the skew of a share that leans towards its ceiling.
    slack = 0.1 if name == "cloud_fraction" else 0.05
    for threshold in obs.quantile([0.1, 0.5, 0.9]).values:
        threshold += 0.5 * (name == "hot_days" and threshold > 0)
        assert abs(forecast.prob.cdf(threshold).mean() - (obs <= threshold).mean()) < slack


@EVERY_METHOD
def test_every_method_gives_a_full_cover_its_chance(method):
    models, obs = world("siconc")
    forecast = combined(models, obs, method=method)
    assert impossible(forecast, 100) == 0
    assert abs(forecast.prob.exceedance(99.999).mean() - (obs == 100).mean()) < 0.05
    assert abs(forecast.prob.tercile_probs().mean(["time", "station"]) - 1 / 3).max() < 0.04


@pytest.mark.parametrize("how", COMBINATIONS)
def test_every_combination_and_a_saved_fit_keep_the_bounds(how, tmp_path):
    models, obs = world("siconc", places=4)
    path = xcp.Downscaler.fit(models[:, :-1], obs[:-1]).save(tmp_path / "fit.nc")
    forecast = xcp.Downscaler.load(path).forecast(models[:, -1:], combine=how)
    assert impossible(forecast, 100) == 0
    assert forecast.prob.exceedance(99.999).max() > 0.1


def test_only_what_is_skewed_is_transformed():
    assert combined(*world("streamflow"))["power"].mean() < 0.45
    assert combined(*world("hurs", "%", lambda z: 70 + 6 * z))["power"].mean() > 0.95


@pytest.mark.parametrize(("name", "units"), [("frost_days", "days"), ("rain_days", "1")])
def test_days_are_no_more_than_their_month_has(name, units):
    cubes = world(name, units, lambda z: np.rint(26 + 4 * z), places=8)
    days = cubes[1]["time"].dt.days_in_month
    forecast = combined(*(c.clip(max=days).assign_coords(months=1) for c in cubes))
    assert (forecast.prob.quantile(0.999) == days).all()


def test_a_bound_that_the_record_passes_is_dropped():
    models, obs = world("siconc", "%", lambda z: 100 + 25 * z.clip(-3), places=4)
    assert (combined(models, obs).prob.exceedance(101).mean() > 0.4).all()
    for centre in (0, 0.5):  # unmarked anomalies, and a tidal river
        models, obs = world("streamflow", "m3 s-1", lambda z, c=centre: c + z, places=4)
        assert ((obs < -0.1).sum("time") > 1).all()
        found, plain = combined(models, obs), combined(models, obs, bounds=None)
        assert np.isneginf(found["lower_bound"]).all()
        assert abs(found.prob.cdf(-0.1) - plain.prob.cdf(-0.1)).mean() < 0.03


def test_anomalies_have_no_bounds():
    models, obs = world("siconc", places=4)
    assert not {"power", "lower_bound"} & set(combined(models, obs.prob.anomalies()).data_vars)


def test_stated_bounds_are_kept_and_wrong_ones_refused():
    models, obs = world("sst", "degC", lambda z: np.maximum(z - 1.5, -1.8))
    forecast = combined(models, obs, bounds=(-1.8, None))
    assert forecast.prob.cdf(-1.801).max() == 0
    assert abs(forecast.prob.cdf(-1.799).mean() - (obs == -1.8).mean()) < 0.03
    with pytest.raises(xcp.InputError, match="pass the bounds"):
        combined(*world("siconc", places=4), bounds=(0, 1))
    with pytest.raises(xcp.InputError, match="bounds must be"):
        combined(models, obs, bounds=(1, 0))


def test_refits_follow_the_bounds_into_other_units():
    forecast = combined(*world("siconc", places=8))
    for one in (forecast, forecast.prob.scale(0.01, units="1")):
        found = one.prob.tercile_probs(baseline=(1991, 2020))
        np.testing.assert_allclose(found, forecast.prob.tercile_probs(), atol=1e-6)
    assert impossible(forecast.prob.trend_only(), 100) == 0


def test_a_year_does_not_decide_its_own_bounds():
    models, obs = world("siconc", places=4)
    changed = obs.copy()
    changed[3] = [-50, 400, 100, 0]
    first, second = (
        combined(models, o).isel(time=3).prob.quantile([0.01, 0.5, 0.99]) for o in (obs, changed)
    )
    xr.testing.assert_allclose(first, second)


def test_lazy_data_give_the_same():
    models, obs = world("siconc", places=8)
    lazy = combined(models.chunk(station=3), obs.chunk(station=5))
    xr.testing.assert_allclose(lazy.prob.mean(), combined(models, obs).prob.mean())


@EVERY_METHOD
def test_rain_that_the_record_lacks_stays_possible(method):
    models, obs = world("pr", "mm", lambda z: 20 * np.exp(z / 2), places=4)
    obs[:, 0] = 0
    each = models.prob.regress_downscale(obs, method=method)
    for forecast in (each, each.prob.mme_combine()):
        dry = forecast.isel(station=0)
        np.testing.assert_allclose(dry.prob.exceedance(0), 0.5 / 30, atol=0.006)
        np.testing.assert_allclose(dry.prob.tercile_probs(), 1 / 3, atol=0.01)
        assert (dry.prob.mean() < 1).all()


def test_chances_of_rare_rain_come_true():
    models, obs = world("pr", "mm", lambda z: 50 * np.maximum(z - 1.645, 0) ** 1.5, places=600)
    each = models.prob.regress_downscale(obs)
    chance = each.prob.mme_combine().prob.exceedance(0)
    assert chance.min() > 1e-3
    assert abs(chance.mean() - (obs > 0).mean()) < 0.015
    assert (chance >= 0.5).mean() < 0.001
    np.testing.assert_allclose(each.prob.error_budget().sum("term"), each["sigma"] ** 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("fitted", "given", "units"), [("tas", "tasmax", "K"), ("pr", "prsn", "mm")]
)
def test_a_saved_fit_refuses_a_related_variable(fitted, given, units):
    models, obs = world(fitted, units, lambda z: 280 + z, places=2)
    fit = xcp.Downscaler.fit(models[:, :-1], obs[:-1])
    with pytest.raises(xcp.InputError, match="same variable"):
        fit.forecast(models[:, -1:].rename(given))


@pytest.mark.parametrize(
    ("name", "units", "bounded"),
    [
        ("vitesse_vent", "m/s", True),
        ("Windgeschwindigkeit", "m/s", True),
        ("velocidade_vento", "km/h", True),
        ("wind speed from zonal and meridional wind", "m/s", True),
        ("débit", "m³/s", True),
        ("hurricanes", "count", True),
        ("tcc", "(0 - 1)", True),
        ("vitesse_zonale_du_vent", "m/s", False),
        ("zonal_wind_speed", "knots", False),
    ],
)
def test_ordinary_names_have_their_bounds(name, units, bounded):
    forecast = combined(*world(name, units, np.exp, places=2))
    assert (forecast.prob.quantile(1e-4).min() >= 0) == bounded


def test_a_river_that_was_always_dry_may_flow():
    forecast = combined(*world("streamflow", "m3 s-1", np.zeros_like, places=2))
    np.testing.assert_allclose(forecast.prob.exceedance(0), 1 / 60, atol=1e-3)
