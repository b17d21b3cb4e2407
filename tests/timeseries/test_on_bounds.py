"""A bound on which many years lie gets their share of the probability."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats


def record(values, name="pr", units="mm", freq="YS"):
    time = pd.date_range("1980", periods=len(values), freq=freq)
    coords = {"time": time, "station": range(values.shape[1])}
    return xr.DataArray(values, coords, name=name, attrs={"units": units})


def gaps(share, shape):
    return 10 * np.maximum(np.random.default_rng(0).normal(size=shape) - stats.norm.isf(share), 0)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.7])
@pytest.mark.parametrize("forecaster", ["trend_forecast", "bsts_forecast"])
def test_the_chance_of_leaving_a_bound(forecaster, share):
    # The structural model expects a drift that these records lack.
    years, slack = gaps(share, (40, 100)), 0.04 if forecaster == "trend_forecast" else 0.06
    rain = getattr(record(years).prob, forecaster)(2)
    ice = getattr(record(100 - years, "siconc", "%").prob, forecaster)(2)
    assert rain.prob.exceedance(0).mean() == pytest.approx(share, abs=slack)
    assert ice.prob.cdf(100 - 1e-6).mean() == pytest.approx(share, abs=slack)
    np.testing.assert_array_equal(rain["training_observed"].transpose("training_time", ...), years)


@pytest.mark.parametrize(("name", "units"), [("pr", "mm"), ("streamflow", "m3/s"), ("x", "days")])
def test_what_a_record_never_showed_is_rare(name, units):
    never = record(np.zeros((30, 1)), name, units)
    np.testing.assert_allclose(never.prob.trend_forecast(2).prob.exceedance(0), 1 / 62, atol=0.01)


def test_each_month_has_its_own_chance_of_rain():
    shares = np.array([1e-9, 0.05, 0.2, 0.5, 0.8, 0.99, 0.99, 0.99, 0.8, 0.5, 0.1, 1e-9])
    rain = record(gaps(np.tile(shares, 30)[:, None], (360, 20)) ** 2, freq="MS")
    for forecast in (rain.prob.bsts_forecast(12), rain.chunk(station=7).prob.bsts_forecast(12)):
        wet = forecast.prob.exceedance(0).compute()
        np.testing.assert_allclose(wet.mean("station"), shares, atol=0.08)
        assert (wet > 0).all()
