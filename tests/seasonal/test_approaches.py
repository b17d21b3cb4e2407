"""xclimprob.combine, and xr.concat with "tpf": pools of different approaches."""

import functools

import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from tests.support import no_compute

AMOUNTS = xr.DataArray([0, 30, 200, 450, 600, 900.0], dims="amount")


@functools.cache
def rain():
    models, obs = xcp.tutorial.seasonal(
        "rainfall", models=3, members=6, years=20, shape=(4, 5), correlation=0.85
    )

    def made(how="skill", record=obs, **options):
        return models.prob.regress_downscale(record, **options).prob.mme_combine(how)

    index = obs[:, 0, 0].copy(data=np.random.default_rng(0).normal(size=20).astype("f4"))
    index = index.drop_vars(["lat", "lon"]).drop_attrs().rename("index")
    return obs, {
        "student": made(),
        "mixture": made("tpf", method="ols"),
        "quantiles": made("tpf", method="logistic"),
        "other_power": made(cv=5),
        "untransformed": made(rainfall=False),
        "inches": made(record=(obs / 25.4).assign_attrs(obs.attrs, units="inch"), method="pcr"),
        "index": index.prob.regress_downscale(obs, method="ols"),
        "raw": models.isel(model=0),
        "raw_too": models.isel(model=1, member=slice(3)),
    }


def pick(*names):
    return {name: rain()[1][name] for name in names}


def below(forecast):
    return forecast.prob.cdf(AMOUNTS.assign_attrs(units="mm")).reset_coords(drop=True)


def bare(probs):
    return probs.reset_coords(drop=True)


@pytest.mark.parametrize(
    ("names", "kind", "error"),
    [
        (("student", "mixture"), "mu", 1e-5),
        (("student", "index"), "mu", 1e-5),
        (("raw", "raw_too"), "sample", 1e-5),
        (("student", "quantiles"), "value", 5e-3),
        (("mixture", "other_power"), "value", 5e-3),
        (("untransformed", "student"), "value", 5e-3),
        (("student", "inches"), None, 5e-3),
        (("student", "raw"), "value", 0.75 / 6 + 5e-3),  # Members are steps; quantiles, lines.
    ],
)
def test_the_pool_averages_the_parts_probabilities(names, kind, error):
    parts = pick(*names)
    pooled = xcp.combine(parts, weights=dict(zip(names, (1, 3), strict=True)))
    first, second = (below(part) for part in parts.values())
    assert (kind is None or kind in pooled) and pooled.prob.mean().dtype == np.float32
    assert abs(below(pooled) - (0.25 * first + 0.75 * second)).max() < error
    assert below(pooled).notnull().all()
    assert pooled["part_weight"].to_series().to_dict() == {names[0]: 0.25, names[1]: 0.75}
    assert pooled.attrs["parts"] == ", ".join(names)


@pytest.mark.parametrize("weights", ["equal", "skill"])
@pytest.mark.parametrize("kind", ["mixture", "quantiles", "terciles"])
def test_a_pool_is_lazy_is_stored_whole_and_verifies(kind, weights, tmp_path):
    obs, made = rain()
    parts = pick("student", "mixture" if kind == "terciles" else kind)
    if kind == "terciles":
        parts["mixture"] = made["mixture"].prob.tercile_probs()
    with no_compute():
        lazy = xcp.combine({k: v.chunk(lon=2) for k, v in parts.items()}, obs.chunk(), weights)
    pooled = xcp.combine(parts, weights=weights)
    lazy.prob.save(tmp_path / "pool.nc")
    reopened = (xr.load_dataarray if kind == "terciles" else xr.load_dataset)(tmp_path / "pool.nc")
    probs = [x if kind == "terciles" else x.prob.tercile_probs() for x in (pooled, reopened)]
    assert abs(probs[0] - probs[1]).max() < 5e-3
    scores = [x.prob.skill(obs)["rpss"].item() for x in (reopened, *parts.values())]
    assert scores[0] > min(scores[1:]) > 0


def another_centre(probs):
    """In per cent, the highest first, a year shorter, and on a grid that runs the other way."""
    values = 100 * bare(probs).isel(
        category=[2, 1, 0], lat=slice(None, None, -1), time=slice(1, None)
    )
    values = values.assign_coords(category=["wet", "normal", "dry"], lon=values.lon + 1e-5)
    return values.rename(category="tercile", lat="latitude").drop_attrs().rename("prob")


def test_probabilities_pool_with_forecasts_on_their_common_targets():
    ours, other = pick("student", "mixture").values()
    theirs = another_centre(other.prob.tercile_probs())
    theirs[:, :, 0, 0] = np.nan
    pooled = xcp.combine({"ours": ours, "other centre": theirs})
    own = ours.prob.tercile_probs().isel(time=slice(1, None))
    wanted = (own + bare(other.prob.tercile_probs())) / 2
    wanted[:, :, -1, 0] = own[:, :, -1, 0]
    xr.testing.assert_allclose(bare(pooled), bare(wanted), atol=1e-6)
    xr.testing.assert_equal(bare(pooled["lower_edge"]), bare(own["lower_edge"]))
    assert pooled["weight_other_centre"] == 0.5 and pooled.attrs["quantity"] == "rainfall"
    one = xcp.combine({"ours": ours.isel(time=-1), "other centre": theirs})
    xr.testing.assert_allclose(one, pooled.isel(time=-1))


@pytest.mark.parametrize(
    "options", [{"levels": (0.2, 0.8)}, {"edges": (100, 500)}, {"baseline": (2005, 2020)}]
)
def test_forecasts_take_the_categories_of_the_probabilities(options):
    ours, other = pick("student", "mixture").values()
    probs = [part.prob.tercile_probs(**options) for part in (ours, other)]
    pooled = xcp.combine({"a": ours, "b": probs[1]}, weights="skill")
    wanted = pooled["weight_a"] * probs[0] + pooled["weight_b"] * bare(probs[1])
    xr.testing.assert_allclose(bare(pooled), bare(wanted), atol=1e-5, check_dim_order=False)
    xr.testing.assert_allclose(
        pooled.prob.skill(rain()[0]),
        wanted.assign_attrs(probs[0].attrs).prob.skill(rain()[0]),
        atol=1e-4,
    )


def test_a_missing_part_leaves_its_weight_to_the_others():
    for name in ("mixture", "quantiles"):
        ours, other = pick("student", name).values()
        pooled = xcp.combine({"a": ours, "b": other.where(other.lon > 70)})
        assert abs(below(pooled) - below(ours)).isel(lon=0).max() < 5e-3


def test_parts_that_mean_different_things_are_refused():
    ours = rain()[1]["student"]
    models, obs = xcp.tutorial.seasonal(models=2, members=2, years=20, shape=(4, 5))
    each = models.prob.regress_downscale(obs)
    heat = each.prob.mme_combine()
    anomalies = models.prob.regress_downscale(obs.prob.anomalies()).prob.mme_combine()
    terciles = ours.prob.tercile_probs
    for first, second, reason in [
        (ours, heat, "one quantity"),
        (terciles(), heat.prob.tercile_probs(), "one quantity"),
        (heat, anomalies, "as anomalies"),
        (heat, each, "mme_combine"),
        (ours, ours.assign_coords(months=4), "same season"),
        (ours, ours.assign_coords(time=ours.time + np.timedelta64(30, "D")), "no time in common"),
        (terciles(), terciles(levels=(0.2, 0.8)), "categories"),
        (terciles(), terciles(levels=(0.25, 0.5, 0.75)), "categories"),
        (terciles(), terciles(edges=(100, 500)), "categories"),
        (terciles(edges=(100, 400)), terciles(edges=(100, 500)), "different edges"),
        (terciles(baseline=(2001, 2010)), terciles(baseline=(2011, 2020)), "baselines"),
        (terciles(), terciles(baseline=(2011, 2020)), "baselines"),
        (terciles(), 3 * terciles(), "add up"),
        (ours, ours.isel(lat=0, lon=0), "same places"),
        (ours, ours + 1, "convert"),
    ]:
        with pytest.raises(xcp.InputError, match=reason):
            xcp.combine({"a": first, "b": second})
    for weights in ("best", {"a": 1}, {"a": 1, "b": 1, "c": 1}, {"a": -1, "b": 2}):
        with pytest.raises(xcp.InputError, match="eight"):
            xcp.combine({"a": ours, "b": ours}, weights=weights)


@pytest.mark.parametrize("as_probabilities", [False, True])
def test_skill_weights_favour_the_better_part(as_probabilities):
    parts = pick("student", "index")
    if as_probabilities:
        parts = {name: part.prob.tercile_probs() for name, part in parts.items()}
    obs = rain()[0]
    equal, by_skill = (xcp.combine(parts, obs, weights) for weights in ("equal", "skill"))
    weight = (
        by_skill["weight_student"]
        if as_probabilities
        else by_skill["part_weight"].sel(part="student")
    )
    assert (weight > 0.7).all()
    assert by_skill.prob.skill(obs)["rpss"] > equal.prob.skill(obs)["rpss"] + 0.01


@pytest.mark.parametrize("as_probabilities", [False, True])
@pytest.mark.parametrize("cv", ["forward", None])
def test_skill_weights_never_see_their_own_year(cv, as_probabilities):
    """With forward parts nothing does; other parts are held fixed, as another centre's are."""
    models, obs = xcp.tutorial.seasonal(models=2, members=3, years=24, shape=(3, 3))
    changed = obs.copy()
    changed[18] += 5
    found = []
    for record in (obs, changed):
        each = models.prob.regress_downscale(record if cv else obs, method="ols", cv=cv or 1)
        each = each.prob.tercile_probs() if as_probabilities else each
        pooled = xcp.combine({k: each.isel(model=k) for k in range(2)}, record, "skill")
        found.append(pooled if as_probabilities else pooled.prob.tercile_probs())
    xr.testing.assert_equal(*(probs.isel(time=18) for probs in found))
    assert not bare(found[0]).isel(time=19).equals(bare(found[1]).isel(time=19))


@pytest.mark.parametrize("shape", [(1, 1), (3, 3)])
def test_skill_weights_invent_no_skill(shape):
    """Independent worlds of noise lie along ``world``, and each gets weights of its own."""
    rng, worlds = np.random.default_rng(0), 900 // (shape[0] * shape[1])
    _, like = xcp.tutorial.seasonal(shape=shape, years=25)
    obs, *indices = (
        like.expand_dims(world=np.arange(worlds)).copy(data=rng.normal(size=(worlds, *like.shape)))
        for _ in range(7)
    )
    parts = {k: x.prob.regress_downscale(obs, method="ols") for k, x in enumerate(indices)}
    pooled = xcp.combine(parts, obs, "skill")
    assert pooled.prob.skill(dim=list(obs.dims))["rpss"] <= 0.002
    assert abs(pooled.prob.tercile_probs().mean(obs.dims) - 1 / 3).max() < 0.03


@pytest.mark.parametrize("other", ["index", "mixture", "quantiles"])
@pytest.mark.parametrize("method", ["tpf", "pmme"])
def test_joined_forecasts_pool_equally_whatever_their_kinds(other, method):
    ours, theirs = pick("student", other).values()
    ours = ours.sel(time=theirs.time)
    for pair in ([ours, theirs], [theirs, ours]):
        joined = xr.concat(pair, "model", data_vars="all", coords="minimal", compat="override")
        pooled = joined.prob.mme_combine(method)
        assert abs(below(pooled) - (below(ours) + below(theirs)) / 2).max() < 5e-3


def test_joined_forecasts_on_different_scales_are_refused():
    pair = [
        f.drop_vars(f.filter_by_attrs(long_name=lambda n: "climatolog" in str(n)))
        for f in pick("student", "untransformed").values()
    ]
    with pytest.raises(xcp.InputError, match="differ in 'power'"):
        xr.concat(pair, "model", data_vars="all").prob.mme_combine("tpf")


def test_each_models_probabilities_are_averaged():
    models, obs = xcp.tutorial.seasonal(models=2, years=12, shape=(2, 2))
    each = models.prob.regress_downscale(obs).prob.tercile_probs()
    pooled = (100 * each).prob.mme_combine("tpf", weights=[3, 1])
    xr.testing.assert_allclose(
        pooled, each.weighted(xr.DataArray([3, 1], dims="model")).mean("model")
    )
    with pytest.raises(xcp.InputError, match=r"xclimprob\.combine"):
        each.prob.mme_combine()


def test_anomalies_of_other_years_and_missing_weights_are_refused():
    models, obs = xcp.tutorial.seasonal(models=1, members=3, years=14, shape=(2, 2))
    early, late = (
        models.prob.regress_downscale(obs.prob.anomalies(years), method="ols")
        for years in ((2007, 2013), (2014, 2020))
    )
    with pytest.raises(xcp.InputError, match="one baseline"):
        xcp.combine({"early": early, "late": late})
    with pytest.raises(xcp.InputError, match="NaN"):
        xcp.combine({"a": early, "b": early}, weights={"a": 1, "b": np.nan})
