"""A user's own regressor. test_promises.py holds it to the promises too."""

import numpy as np
import pytest
import xarray as xr
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import xclimprob as xcp
from tests.seasonal.test_promises import LeastSquares, small
from xclimprob import Downscaler, InputError


def cases(signal, places=150, years=20, seed=0):
    rng, labels = np.random.default_rng(seed), {"time": np.arange(2000, 2000 + years)}
    x = xr.DataArray(rng.normal(size=(years, places)), labels, ("time", "station"), "index")
    return x, (signal(x) + 0.5 * rng.normal(size=x.shape)).rename("yield")


def scores(forecast):
    coverage = forecast.prob.calibration(scores="coverage", levels=0.9).coverage
    return float(forecast.prob.skill(scores="rpss").rpss), float(coverage.mean())


def test_places_are_fitted_together_on_standardised_values():
    models, obs = small("temperature")
    x, y = models[0].mean("member").values, obs.values
    others = np.arange(16) != 4
    anomalies = (x - x[:16][others].mean(0)) / x[:16][others].std(0, ddof=1)
    mean, sd = y[others].mean(0), y[others].std(0, ddof=1)
    oracle = Ridge(30).fit(anomalies[:16][others].reshape(-1, 1), ((y - mean) / sd)[others].ravel())
    expected = mean + sd * oracle.predict(anomalies[4].reshape(-1, 1)).reshape(4, 5)
    forecast = models[0].prob.regress_downscale(obs, method=Ridge(30))
    np.testing.assert_allclose(forecast["mu"][4], expected)
    assert forecast.attrs["regressor"] == "Ridge(alpha=30)"


def test_a_linear_regressor_at_each_place_has_the_mean_of_least_squares():
    models, obs = (cube[..., :1, :2] for cube in small("temperature"))
    own = models.prob.regress_downscale(obs, method=LeastSquares(), each_place=True)
    ols = models.prob.regress_downscale(obs, method="ols")
    np.testing.assert_allclose(own["mu"], ols["mu"])
    assert float((own["sigma"] / ols["sigma"]).mean()) == pytest.approx(1, abs=0.1)


def test_a_curved_relation_is_found():
    x, obs = cases(lambda x: x**2)
    curved = make_pipeline(PolynomialFeatures(2), LinearRegression())
    skill, coverage = scores(x.prob.regress_downscale(obs, method=curved))
    assert skill > 0.25 > 0.02 > scores(x.prob.regress_downscale(obs, method="ols"))[0]
    assert 0.88 <= coverage <= 0.95  # These errors have heavier tails than Student's t.


def test_a_regressor_that_memorises_gets_an_honest_spread():
    x, obs = cases(lambda x: 0 * x, places=100, years=15)
    skill, coverage = scores(x.prob.regress_downscale(obs, method=KNeighborsRegressor(1)))
    assert skill < 0
    assert 0.87 <= coverage <= 0.93


def test_an_earlier_fit_cannot_leak_and_is_left_alone():
    x, obs = cases(lambda x: x, places=3, years=8)
    fresh, used = (GradientBoostingRegressor(n_estimators=2, warm_start=True) for _ in range(2))
    before = used.fit(x.values.reshape(-1, 1), -obs.values.ravel()).predict([[1.0]])
    first, second = (x.prob.regress_downscale(obs, method=r)["mu"] for r in (fresh, used))
    xr.testing.assert_equal(first, second)
    assert used.predict([[1.0]]) == before and not hasattr(fresh, "estimators_")


def test_a_saved_fit_needs_the_same_regressor_again(tmp_path):
    models, obs = small("temperature")
    path = Downscaler.fit(models, obs, method=Ridge(3)).save(tmp_path / "fit.nc")
    for given in (None, Ridge(4)):
        with pytest.raises(InputError, match=r"Ridge\(alpha=3\).*method=regressor"):
            Downscaler.load(path, method=given)
    assert Downscaler.load(path, method=Ridge(3)).forecast(models[:, :, -1])["mu"].notnull().all()


class Broken(LeastSquares):
    def predict(self, x):
        return np.full(len(x), np.nan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": Ridge}, "neither a method's name nor a regressor"),
        ({"method": 3}, "neither a method's name nor a regressor"),
        ({"method": "regressor"}, "no method"),
        ({"method": Broken()}, "one finite number"),
        ({"method": Ridge(), "neighbourhood": 5}, 'Only "shrinkage"'),
        ({"each_place": True}, "neighbourhood=0"),
    ],
)
def test_mistakes_are_refused(options, message):
    models, obs = xcp.tutorial.seasonal(models=1, members=2, years=8, shape=(2, 2))
    with pytest.raises(InputError, match=message):
        models.prob.regress_downscale(obs, **options)
