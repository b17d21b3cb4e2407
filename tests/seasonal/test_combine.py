import numpy as np
import pytest
import xarray as xr
from scipy import stats

import xclimprob as xcp
from xclimprob import InputError
from xclimprob.seasonal.combinations.combine import COMBINATIONS

MU, SIGMA, DOF = np.array([1.0, 2.0, 4.0]), np.array([1.0, 0.5, 2.0]), 10
ALL = {"data_vars": "all", "coords": "different", "compat": "equals"}
VARIANCE = SIGMA**2 * DOF / (DOF - 2)
THREE = xr.Dataset(
    {
        "mu": ("model", MU),
        "sigma": ("model", SIGMA),
        "dof": DOF,
        "predictor_members": ("model", [4, 9, 16]),
    },
    {"model": list("abc")},
)


@pytest.fixture(scope="module")
def cubes():
    return xcp.tutorial.seasonal(models=3, shape=(3, 4))


@pytest.mark.parametrize(
    ("method", "options", "mean", "variance"),
    [
        ("mean", {}, MU.mean(), VARIANCE.mean() + MU.var()),
        ("mean", {"independent": False}, MU.mean(), (np.sqrt(VARIANCE).mean() + MU.std()) ** 2),
        ("mean", {"weights": {"c": 0, "b": 1, "a": 1}}, 1.5, VARIANCE[:2].mean() + 0.25),
        ("inverse_variance", {}, np.average(MU, weights=1 / VARIANCE), 3 / (1 / VARIANCE).sum()),
    ],
)
def test_moments(method, options, mean, variance):
    combined = THREE.prob.mme_combine(method, **options)
    assert float(combined.prob.mean()) == pytest.approx(mean)
    assert float(combined.prob.std()) ** 2 == pytest.approx(variance)


def test_textbook_variances_are_only_the_standard_error():
    errors = [float(THREE.prob.mme_combine(m).standard_error) for m in ("mean", "inverse_variance")]
    expected = [(VARIANCE.mean() + MU.var()) / 3, 1 / (1 / VARIANCE).sum()]
    assert np.square(errors) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "weights"), [("tpf", [1, 1, 1]), ("weighted_tpf", 1 / VARIANCE), ("pmme", [2, 3, 4])]
)
def test_mixtures(method, weights):
    expected = np.average(stats.t.cdf(1.5, DOF, MU, SIGMA), weights=weights)
    assert float(THREE.prob.mme_combine(method).prob.cdf(1.5)) == pytest.approx(expected)


def test_a_mixture_of_quantile_forecasts():
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    values = stats.norm.ppf(levels[:, None], MU, SIGMA)
    forecast = xr.Dataset({"value": (("quantile", "model"), values)}, {"quantile": levels})
    mixed = forecast.prob.mme_combine("tpf").value.values
    np.testing.assert_allclose(
        stats.norm.cdf(mixed[:, None], MU, SIGMA).mean(1), levels, atol=0.005
    )


def test_pmme_of_raw_ensembles_and_its_chi_square(cubes):
    models = cubes[0].isel(lat=0, lon=0).astype(float)
    models = models.where((models.member <= 3) | (models.model != "model_2"))
    past, now, size = models[:, :, :-1], models[:, :, -1], np.array([12, 3, 12])
    centre, sd = past.mean(["member", "time"]).values, past.std(["member", "time"], ddof=1).values
    edges = centre + stats.norm.ppf([[1 / 3], [2 / 3]]) * sd
    below = stats.norm.cdf(edges, now.mean("member"), now.std("member", ddof=1))
    probs = np.diff([0, *np.average(below, axis=1, weights=np.sqrt(size)), 1])
    combined = models.prob.mme_combine("pmme").isel(time=-1)
    np.testing.assert_allclose(combined.prob.tercile_probs(), probs)
    test = stats.chisquare(27 * probs)
    assert [float(combined.chi_square), float(combined.p_value)] == pytest.approx(list(test))


@pytest.mark.parametrize("method", COMBINATIONS)
def test_a_missing_model_drops_out_only_where_it_is_missing(cubes, method):
    models, obs = cubes[0].copy(), cubes[1]
    models[0, :, -1] = models[1, :, :10] = np.nan
    each = models.prob.regress_downscale(obs, neighbourhood=0)
    with_it, without = (
        f.prob.mme_combine(method).prob.tercile_probs() for f in (each, each.drop_isel(model=0))
    )
    assert with_it.notnull().all()
    xr.testing.assert_allclose(with_it.isel(time=-1), without.isel(time=-1), atol=1e-5)
    assert not np.allclose(with_it.isel(time=-2), without.isel(time=-2), atol=1e-3)
    weighted = each.prob.mme_combine(method, weights=[0, 1, 1]).prob.tercile_probs()
    xr.testing.assert_allclose(weighted, without, atol=1e-5)


def test_masking_a_model_removes_it(cubes):
    each = cubes[0].prob.regress_downscale(cubes[1])
    masked = each.where(each.model != "model_1").prob.mme_combine().prob.tercile_probs()
    expected = each.drop_sel(model="model_1").prob.mme_combine().prob.tercile_probs()
    xr.testing.assert_allclose(masked, expected, atol=1e-5, check_dim_order=False)


def test_models_downscaled_one_by_one_can_be_joined(cubes):
    models, obs = cubes
    singles = [model.prob.regress_downscale(obs, neighbourhood=0) for model in models]
    joined = xr.concat(singles, "model", **ALL).prob.mme_combine()
    together = models.prob.regress_downscale(obs, neighbourhood=0).prob.mme_combine()
    xr.testing.assert_allclose(joined.prob.tercile_probs(), together.prob.tercile_probs())
    singles[0] = models[0].prob.regress_downscale(obs + 1, neighbourhood=0)
    with pytest.raises(InputError, match="same observations"):
        xr.concat(singles, "model", **ALL).prob.mme_combine()


@pytest.mark.parametrize(
    ("method", "weights", "message"),
    [
        ("skill", None, "regress_downscale"),
        ("median", None, "choose one of"),
        ("mean", {"a": 1, "b": 1}, r"no weight for \['c'\]"),
        ("mean", [1, 2], "one weight for each model"),
        ("mean", [1, -1, 1], "not negative"),
    ],
)
def test_errors(method, weights, message):
    with pytest.raises(InputError, match=message):
        THREE.prob.mme_combine(method, weights=weights)


@pytest.mark.parametrize("other", ["ols", "emos"])
def test_skill_does_not_refit_joined_forecasts_under_another_method(cubes, other):
    models, obs = cubes
    first = models.isel(model=[0]).prob.regress_downscale(obs, neighbourhood=0)
    second = models.isel(model=[1]).prob.regress_downscale(obs, method=other)
    joined = xr.concat(
        [first, second], "model", data_vars="all", coords="minimal", compat="override"
    )
    with pytest.raises(InputError, match="different methods"):
        joined.prob.mme_combine()
    lazy = joined.chunk().prob.mme_combine()
    with pytest.raises(InputError, match="different methods"):
        lazy["mu"].compute()
    assert joined.prob.mme_combine("tpf")["mu"].notnull().all()


def test_combined_forecasts_of_any_methods_pool(cubes):
    models, obs = cubes
    each = [
        models.prob.regress_downscale(obs, method=method).prob.mme_combine()
        for method in ("shrinkage", "cca", "emos")
    ]
    pooled = xr.concat(each, "model", data_vars="all").prob.mme_combine("tpf")
    expected = sum(forecast.prob.tercile_probs() for forecast in each) / 3
    np.testing.assert_allclose(pooled.prob.tercile_probs(), expected, atol=1e-5)
