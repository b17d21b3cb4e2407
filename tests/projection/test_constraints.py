import numpy as np
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import xclimprob as xcp
from tests.projection.cases import BASELINE, FUTURE, TREND, atlas, ensemble, gridded, related_draws
from xclimprob import DataWarning, InputError
from xclimprob.projection.climwip import climwip_distances

SIZES = [8, 6, 4, 3, 2, 2, 2, 1, 1, 1, 1]


def coverage(forecast, truth):
    lower, upper = forecast.prob.interval(0.9).values
    return ((lower < truth) & (truth < upper)).mean()


def line(seed=0, size=20):
    x, noise = np.random.default_rng(seed).normal(size=(2, size))
    return x, 1 + 2 * x + noise


def test_unrelated_models_give_the_least_squares_prediction():
    x, y = line()
    forecast = ensemble(y).prob.constrain(ensemble(x)[::-1], 0.7)
    expected = sm.OLS(y, sm.add_constant(x)).fit().get_prediction([1, 0.7])
    np.testing.assert_allclose(
        forecast.prob.interval(0.9), expected.conf_int(True, 0.1)[0], rtol=1e-6
    )


def test_related_models_give_generalised_least_squares_averaged_over_the_correlation():
    x, y = line(size=12)
    family, design = np.repeat(np.arange(4), [5, 4, 2, 1]), sm.add_constant(x)
    evidence, means = [], []
    for rho in ((np.arange(12) + 0.5) / 12) ** 2:
        covariance = np.where(family[:, None] == family, rho, 0) + (1 - rho) * np.eye(12)
        fit = sm.GLS(y, design, covariance).fit()
        determinants = np.linalg.det(covariance) / np.linalg.det(fit.normalized_cov_params)
        evidence.append((determinants * fit.ssr**10) ** -0.5)
        means.append(fit.params @ [1, 0.7])
    forecast = ensemble(y, family).prob.constrain(ensemble(x), 0.7)
    assert forecast["mu"] == pytest.approx(np.average(means, weights=evidence))


@pytest.mark.parametrize(
    ("correlation", "error", "members"), [(0, 0, 1), (0.7, 0, 1), (0.5, 1, 1), (0.5, 0, 5)]
)
def test_calibrated_with_families_observation_error_and_internal_variability(
    correlation, error, members
):
    random, cells = np.random.default_rng(1), 20_000
    x, residual = (related_draws(random, SIZES, correlation, cells) for _ in range(2))
    weather = xr.DataArray(
        random.normal(0, 0.6, (2, members, *x.shape)), dims=("of", "member", *x.dims)
    )
    past, future = x + weather[0], 2 * x + residual + weather[1]
    observed = past[-1, :, 0].drop_vars(["model", "family"]) + random.normal(0, error, cells)
    forecast = future[:-1].prob.constrain(past[:-1], observed, error=error)
    assert 0.88 < coverage(forecast, future[-1, :, 0].values) < 0.92


def test_copies_of_members_change_nothing():
    x, y = (ensemble(v.reshape(10, 2), dims=("model", "member")) for v in line())
    doubled = y.isel(member=[0, 1, 0, 1]).prob.constrain(x.isel(member=[0, 1, 0, 1]), 0.2)
    xr.testing.assert_allclose(doubled, y.prob.constrain(x, 0.2))


def test_members_are_paired_by_variant():
    cube = xcp.tutorial.cmip()[0]
    change, past = cube.prob.change(FUTURE, BASELINE), cube.prob.trend(TREND)
    shuffled = past.isel(member=[2, 0, 1]).assign_coords(member=[0, 1, 2])
    xr.testing.assert_allclose(
        change.prob.constrain(shuffled, 0.2), change.prob.constrain(past, 0.2)
    )


def test_one_constraint_serves_a_grid_in_any_units():
    cube, obs = gridded()
    change, past = cube.prob.change(FUTURE, BASELINE), cube.prob.trend(TREND).mean(["lat", "lon"])
    observed = obs.prob.trend(TREND).mean()
    whole = change.prob.constrain(past, observed, error=0.02)
    fahrenheit = (1.8 * observed).assign_attrs(units="degF per decade")
    cell = change.isel(lat=1, lon=2).prob.constrain(past, fahrenheit, error=0.036)
    xr.testing.assert_allclose(whole.isel(lat=1, lon=2), cell)


def test_constraint_guards():
    cube, obs = xcp.tutorial.cmip()
    change, past = cube.prob.change(FUTURE, BASELINE), cube.prob.trend(TREND)
    mistakes = [
        (cube, 0.2, "one number for each model"),
        (past, obs, "not a series"),
        (past, obs.prob.trend((1990, 2020)), "use the same"),
    ]
    for observable, observed, message in mistakes:
        with pytest.raises(InputError, match=message):
            change.prob.constrain(observable, observed)
    with pytest.warns(DataWarning, match="extrapolates"):
        change.prob.constrain(past, 2.0)


def test_constraint_beats_equal_weights_on_real_models(data_dir):
    cube = atlas(data_dir).sel(scenario="ssp245")
    test = cube.prob.change(FUTURE, BASELINE).prob.perfect_model_test(
        "constrain", cube.prob.trend(TREND)
    )
    assert test["truths"] == 34 and test["crpss"] >= 0.30 and test["coverage"] >= 0.85


def test_an_unrelated_observable_has_no_skill():
    random = np.random.default_rng(4)
    x, y = (related_draws(random, SIZES, 0.5, 200) for _ in range(2))
    test = y.prob.perfect_model_test("constrain", x)
    assert test["crps"].mean() > 0.998 * test["reference_crps"].mean()


def test_perfect_model_leaves_out_the_whole_family():
    x, y = (ensemble(values, list("aabbcd")) for values in line(size=6))
    calls = []

    def method(change, past, observed):
        calls.append((float(observed), set(change["family"].values)))
        return xr.Dataset({"mu": observed, "sigma": 1.0})

    test = y.prob.perfect_model_test(method, x)
    assert calls == [
        (value, set("abcd") - {own}) for value, own in zip(x.values, "aabbcd", strict=True)
    ]
    np.testing.assert_allclose(test["pit"], stats.norm.cdf(y - x), atol=1e-6)
    others = y.values[2:]
    crps = abs(others - y.values[0]).mean() - abs(others[:, None] - others).sum() / 24
    assert test["reference_crps"][0] == pytest.approx(crps)
    assert y.prob.perfect_model_test("equal")["crpss"] == 0


@pytest.fixture(scope="module")
def reference(data_dir):
    folder, names = data_dir / "climwip_reference", ("tas", "pr", "psl")
    models = xr.Dataset({name: xcp.open_cmip(folder / "input", variable=name) for name in names})
    obs = {
        name: xr.load_dataset(next(folder.glob(f"input/native6*_{name}_*")))[name] for name in names
    }
    expected = {
        path.stem: xr.load_dataarray(path).values for path in folder.glob("expected/[ipw]*")
    }
    return models.isel(scenario=0).compute(), xr.Dataset(obs), expected


def test_esmvaltools_distances(reference):
    models, obs, expected = reference
    distances = climwip_distances(models, obs)
    for name in ("tas", "pr", "psl"):
        ours = distances["to_obs"].sel(diagnostic=name)
        np.testing.assert_allclose(ours, expected[f"performance_{name}_CLIM"], rtol=1e-4)
    # Between models ESMValTool sums over the area where we average, which later cancels.
    for name in ("tas", "pr"):
        shared = models[name].count(["model", "member"]) == 7
        area = (np.cos(np.radians(models.lat)) * shared).sum().item()
        ours = distances["between"].sel(diagnostic=name) * area**0.5
        np.testing.assert_allclose(ours, expected[f"independence_{name}_CLIM"], rtol=1e-4)


def test_esmvaltools_weights(reference):
    models, obs, expected = reference
    weights = models.prob.climwip_weights(
        obs,
        performance={"tas": 1, "pr": 2, "psl": 1},
        independence={"tas": 0.5, "pr": 0.25},
        performance_sigma=0.5,
        independence_sigma=0.5,
    )
    np.testing.assert_allclose(weights, np.add.reduceat(expected["weights"], range(4)), atol=1e-5)


@pytest.mark.parametrize("chunks", [None, 7])
def test_runs_are_compared_on_the_cells_that_all_have(chunks):
    values = 1e5 + np.random.default_rng(5).normal(size=(5, 50))
    values[0, :10] = values[4] = np.nan
    fields = ensemble(values, dims=("model", "station"))
    obs = fields[1].drop_vars("model")
    distances = climwip_distances(fields.chunk(station=chunks) if chunks else fields, obs)
    expected = squareform(pdist(values[:4, 10:])) / 40**0.5
    np.testing.assert_allclose(distances["between"][0, :4, :4], expected)
    np.testing.assert_allclose(
        distances["to_obs"][0], np.square(fields - obs).mean("station") ** 0.5
    )


def test_sigmas_follow_how_much_the_diagnostic_tells():
    random = np.random.default_rng(6)
    trait = ensemble(random.normal(size=40))
    fields = trait + xr.DataArray(random.normal(0, 0.1, (40, 5)), dims=("model", "station"))
    obs = xr.DataArray(np.full(5, 0.8), dims="station")
    telling = fields.prob.climwip_weights(obs, target=trait + random.normal(0, 0.2, 40))
    useless = fields.prob.climwip_weights(obs, target=ensemble(random.normal(size=40)))
    assert telling["performance_sigma"] < 0.5 < useless["performance_sigma"]
    assert (telling * trait).sum() == pytest.approx(0.8, abs=0.15)
    with pytest.raises(InputError, match="target="):
        fields.prob.climwip_weights(obs)
    test = trait[:12].prob.perfect_model_test("climwip", fields)
    assert test["crpss"] > 0.3


def test_climwip_takes_annual_observations_but_not_anomalies():
    cube, obs = gridded(monthly=True)
    monthly = cube.prob.climwip_weights(obs)
    annual = obs.groupby("time.year").mean().drop_vars("months")
    np.testing.assert_allclose(cube.prob.climwip_weights(annual), monthly, atol=1e-4)
    with pytest.raises(InputError, match="anomalies"):
        cube.prob.climwip_weights(obs.prob.anomalies())


def test_climwip_takes_a_climatology_as_the_mean_of_its_own_years():
    cube, obs = gridded(monthly=True)
    mean = obs.isel(time=[0]).copy(data=obs.mean("time", keepdims=True))
    mean = mean.assign_coords(months=obs.sizes["time"])
    np.testing.assert_allclose(
        cube.prob.climwip_weights(mean), cube.prob.climwip_weights(obs), atol=1e-4
    )
    with pytest.raises(InputError, match="is the mean of"):
        cube.prob.climwip_weights(mean, period=(2001, 2003))
