"""convert, shift and scale give what forecasting the changed observations would have given."""

import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from tests.forecast.test_safe_results import MAKERS, assert_same, hindcasts, made, monthly
from tests.support import no_compute

LEVELS = xr.DataArray([0.1, 0.5, 0.9], dims="level")


def quantiles(forecast):
    return forecast.prob.quantile(LEVELS).reset_coords(drop=True)


def chain(models, obs):
    return models.prob.regress_downscale(obs, method="ols").prob.mme_combine()


@pytest.mark.parametrize("name", MAKERS)
def test_every_kind_follows_the_map(name):
    forecast = made(name)
    before = quantiles(forecast)
    cases = [(forecast.prob.scale(2.5), 2.5 * before)]
    if "power" in forecast:
        for refused in (lambda: forecast.prob.shift(1), lambda: forecast.prob.scale(-1)):
            with pytest.raises(xcp.InputError, match="transformed scale"):
                refused()
    else:
        cases.append((forecast.prob.shift(0.85), before + 0.85))
        cases.append((forecast.prob.scale(-2), -2 * before.isel(level=[2, 1, 0])))
    for changed, wanted in cases:
        assert_same(quantiles(changed), wanted, rtol=2e-4, atol=2e-4)
    if "observed" in forecast:
        scores = [f.prob.skill()[["rpss", "crpss"]] for f in (cases[0][0], forecast)]
        assert_same(*scores, atol=2e-4)


@pytest.mark.parametrize(
    ("quantity", "units", "converted"),
    [
        ("temperature", "degF", lambda obs: 1.8 * obs + 32),
        ("rainfall", "inch", lambda obs: obs / 25.4),
        ("rainfall", "mm/day", lambda obs: obs / 92),
    ],
)
def test_converting_is_forecasting_in_those_units(quantity, units, converted):
    models, obs = hindcasts(quantity)
    wanted = chain(models, converted(obs).assign_attrs(obs.attrs, units=units))
    with no_compute():
        found = chain(models.chunk(lon=2), obs).prob.convert(units)
    found = found.compute()
    assert found.prob.mean().attrs["units"] == found["observed"].attrs["units"] == units
    assert_same(quantiles(found), quantiles(wanted), rtol=1e-3)
    for options in ({}, {"climatology": "sample"}, {"baseline": (2010, 2020)}):
        probs = (f.prob.tercile_probs(**options).drop_vars("tied") for f in (found, wanted))
        assert_same(*probs, rtol=1e-3, atol=1e-3)
    assert abs(found.prob.skill(obs).crpss - wanted.prob.skill().crpss).max() < 1e-3


def test_a_rate_becomes_a_total_by_the_days_of_each_month():
    (record,) = monthly()
    rain = (3 + record).rename("pr").drop_attrs().assign_attrs(units="mm/day")
    forecast = rain.assign_coords(months=1).prob.bsts_forecast(3)
    total = forecast.prob.convert("mm")
    np.testing.assert_allclose((total.prob.mean() / forecast.prob.mean())[:, 0], [31, 29, 31], 1e-5)
    days = forecast["training_time"].dt.days_in_month
    np.testing.assert_allclose(total.training_observed, forecast.training_observed * days)
    one = forecast.isel(time=1).prob.convert("mm")
    assert_same(one.prob.tercile_probs(), total.prob.tercile_probs().isel(time=1))


def test_a_cube_or_a_product_converts_too():
    obs = hindcasts("rainfall")[1]
    np.testing.assert_allclose(obs.to_dataset().prob.convert("mm/day"), obs / 92, rtol=1e-6)
    mean = made("skill").prob.mean()
    assert_same(mean.prob.convert("K"), mean + 273.15)
    spread = made("skill").prob.std()
    assert_same(spread.prob.convert("degF"), 1.8 * spread)


def test_paths_that_became_anomalies_take_no_offset():
    record = (monthly()[0] + 15).drop_attrs().assign_attrs(units="degC")
    anomalies = record.prob.bsts_forecast(2, paths=20).prob.anomalies()
    assert_same(quantiles(anomalies.prob.convert("K")), quantiles(anomalies))


def test_an_anomaly_or_a_change_takes_no_offset():
    for name in ("bsts", "family"):
        wanted = 1.8 * quantiles(made(name))
        assert_same(quantiles(made(name).prob.convert("degF")), wanted, rtol=1e-5)


def test_one_of_several_variables_converts():
    outlook = xcp.tutorial.station_panel(stations=3).prob.trend_forecast(2)
    with pytest.raises(xcp.InputError, match="select one"):
        outlook.prob.convert("K")
    one = outlook.isel(variable=0)
    assert one["units"] == "degC"
    assert_same(quantiles(one.prob.convert("K")), quantiles(one) + 273.15)
    assert one.prob.convert("K").prob.mean().attrs["units"] == "K"


def test_arrays_are_matched_by_label():
    models, obs = hindcasts("temperature")
    usual = obs.mean("time", keep_attrs=True).isel(lat=slice(None, None, -1))
    found, wanted = chain(models, obs).prob.shift(-usual, anomaly=True), chain(models, obs - usual)
    assert_same(quantiles(found), quantiles(wanted), atol=1e-3)
    rain, factor = made("rain"), usual.drop_vars("months") / 20
    assert_same(quantiles(rain.prob.scale(factor)), quantiles(rain) * factor, rtol=1e-4)
    with pytest.raises(xcp.InputError, match="must be positive"):
        rain.prob.scale(factor - 1.2)
    with pytest.raises(xcp.InputError, match="temperature or a difference"):
        found.prob.shift(usual.assign_attrs(units="K"))


def test_a_climatology_turns_temperatures_into_anomalies_and_back():
    forecast, usual = made("skill"), hindcasts("temperature")[1].mean("time", keep_attrs=True)
    anomalies = forecast.prob.shift(-usual, anomaly=True)
    wanted = 1.8 * (quantiles(forecast) - usual.variable)
    assert_same(quantiles(anomalies.prob.convert("degF")), wanted, atol=1e-3)
    kelvin = anomalies.prob.shift(usual, anomaly=False).prob.convert("K")
    assert_same(quantiles(kelvin), quantiles(forecast) + 273.15, atol=1e-3)
    assert kelvin.prob.mean().name == "air_temperature_mean"
    with pytest.raises(xcp.InputError, match="anomaly=True"):
        forecast.prob.shift(-usual)


def test_an_amount_along_time_moves_the_record_too():
    forecast = made("skill")
    trend = 0.1 * (forecast.time.dt.year - 2000).reset_coords(drop=True)
    shifted = forecast.prob.shift(trend)
    assert_same(quantiles(shifted), quantiles(forecast) + trend, rtol=1e-5)
    wanted = shifted.prob.tercile_probs(climatology=hindcasts("temperature")[1] + trend)
    np.testing.assert_allclose(shifted.prob.tercile_probs(), wanted, atol=1e-4)
    with pytest.raises(xcp.InputError, match="must also cover"):
        forecast.isel(time=[-1]).prob.shift(trend[-1:])


def test_each_models_forecast_pools_after_conversion_and_is_never_refitted_wrongly():
    each = made("ols-each")
    converted = each.prob.convert("inch")
    wanted = quantiles(each.prob.mme_combine("tpf")) / 25.4
    assert_same(quantiles(converted.prob.mme_combine("tpf")), wanted, rtol=1e-3)
    with pytest.raises(xcp.InputError, match="skill"):
        converted.prob.mme_combine()


@pytest.mark.parametrize("bad", [0, np.nan, "2", [1, 2]])
def test_a_factor_must_be_a_usable_number(bad):
    with pytest.raises(xcp.InputError):
        made("skill").prob.scale(bad)
