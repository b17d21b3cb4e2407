import itertools

import numpy as np
import pytest
import scores
import scoringrules
import xarray as xr
import xskillscore
from scipy import stats

from tests.verify.samples import (
    EDGES,
    assert_close,
    cosine,
    events,
    field,
    gaussian,
    hindcasts,
    probabilities,
)

ENSEMBLE, OBS = hindcasts()
NORMAL, MEAN, EVENTS = gaussian(ENSEMBLE), ENSEMBLE.mean("member"), events(OBS)
PROBS = probabilities(NORMAL)
OVER_TIME = {"reduce_dims": ["time"]}


def series(values):
    return field(np.array(values, float), ("time",))


def categorical(probs, observed, **options):
    """Scores of written-out probabilities, against categories numbered from 0."""
    probs = field(np.array(probs, float), ("time", "category"))
    return probs.prob.skill(series(observed), edges=(0.5, 1.5), **options)


def test_errors_and_correlations_match_xskillscore():
    ours = MEAN.prob.skill(OBS, dim="time")
    peers = {"rmse": "rmse", "mae": "mae", "mse": "mse", "bias": "me"}
    for name, peer in (peers | {"pearson": "pearson_r", "spearman": "spearman_r"}).items():
        assert_close(ours[name], getattr(xskillscore, peer)(MEAN, OBS, dim="time"))
    assert_close(ours["crps"], ours["mae"])
    assert (ours["count"] == 24).all()


@pytest.mark.parametrize("years", [24, 130])
def test_rank_scores_with_ties_and_gaps_match_scipy(years):
    ensemble, obs = hindcasts(years=years, shape=(1, 3))
    mean, obs = ensemble.mean("member").round(1), obs.round(1)
    mean[3], obs[7] = np.nan, np.inf
    ours = mean.prob.skill(obs, scores=["spearman", "two_afc"], dim="time", edges=EDGES)
    for lon in range(3):
        x, y = (np.delete(array.values[:, 0, lon], [3, 7]) for array in (mean, obs))
        assert_close(ours["spearman"][0, lon], stats.spearmanr(x, y).statistic)
        somers = stats.somersd(np.searchsorted(EDGES, y), x).statistic
        assert_close(ours["two_afc"][0, lon], (1 + somers) / 2)


def test_the_default_pools_errors_and_averages_correlations_by_area():
    ours = (MEAN + 5 * MEAN["lon"]).prob.skill(OBS + 5 * OBS["lon"])
    assert_close(ours["rmse"], scores.continuous.rmse(MEAN, OBS, weights=cosine(OBS)))
    assert_close(ours["pearson"], xr.corr(MEAN, OBS, "time").weighted(cosine(OBS)).mean())
    assert_close(MEAN.prob.skill(OBS, weights=False)["mae"], abs(MEAN - OBS).mean())
    north = MEAN.prob.skill(OBS, weights=(OBS["lat"] > 50) & (OBS["lon"] >= 0))
    assert_close(north["mae"], abs(MEAN - OBS).isel(lat=-1).mean())
    assert north["count"] == 24 * 4


def test_keeping_time_gives_pattern_correlations_and_each_case():
    place, weights = ["lat", "lon"], cosine(OBS) + 0 * OBS["lon"]
    ours = MEAN.prob.skill(OBS, scores=["pearson", "rmse"], dim=place)
    assert_close(ours["pearson"], xskillscore.pearson_r(MEAN, OBS, dim=place, weights=weights))
    assert_close(ours["rmse"], xskillscore.rmse(MEAN, OBS, dim=place, weights=weights))
    ranks = MEAN.prob.skill(OBS, scores="spearman", dim=place, weights=False)
    assert_close(ranks["spearman"], xskillscore.spearman_r(MEAN, OBS, dim=place))
    assert_close(MEAN.prob.skill(OBS, scores="mae", dim=[])["mae"], abs(MEAN - OBS))


@pytest.mark.parametrize("fair", [True, False])
def test_ensemble_scores_match_peers(fair):
    ours = ENSEMBLE.prob.skill(OBS, dim="time", edges=EDGES, fair=fair)
    method = "fair" if fair else "ecdf"
    crps = scores.probability.crps_for_ensemble(ENSEMBLE, OBS, "member", method=method, **OVER_TIME)
    assert_close(ours["crps"], crps)
    assert_close(ours["rps"], xskillscore.rps(OBS, ENSEMBLE, np.array(EDGES), "time", fair=fair))
    brier = scores.probability.brier_score_for_ensemble(
        ENSEMBLE, OBS, "member", EDGES[1], fair_correction=fair, **OVER_TIME
    )
    assert_close(ours["brier"].sel(category="above"), brier.squeeze("threshold"))
    parts = ours["brier_reliability"] - ours["brier_resolution"] + ours["brier_uncertainty"]
    assert_close(parts, ours["brier"])
    assert_close(ours["spread"], np.sqrt(ENSEMBLE.var("member", ddof=int(fair)).mean("time")))


def test_gaussian_scores_match_peers():
    ours = NORMAL.prob.skill(OBS, dim="time", quantiles=[0.1, 0.75])
    assert_close(ours["crps"], xskillscore.crps_gaussian(OBS, NORMAL.mu, NORMAL.sigma, dim="time"))
    for level in (0.1, 0.75):
        quantile = NORMAL.mu + NORMAL.sigma * stats.norm.ppf(level)
        pinball = scores.continuous.quantile_score(quantile, OBS, level, **OVER_TIME)
        assert_close(ours["pinball"].sel(quantile=level), pinball)


def test_probability_scores_match_peers():
    ours = PROBS.prob.skill(OBS, dim="time", edges=EDGES)
    observed, last = EVENTS.argmax("category").values + 1, PROBS.transpose(..., "category").values
    assert_close(ours["rps"], scoringrules.rps_score(observed, last, backend="numpy").mean(0))
    assert_close(ours["brier"], scores.probability.brier_score(PROBS, EVENTS, **OVER_TIME))
    assert_close(ours["roc_area"], scores.probability.roc_auc(PROBS, EVENTS, **OVER_TIME))
    assert_close(ours["ignorance"], -np.log2((PROBS * EVENTS).sum("category")).mean("time"))


@pytest.mark.parametrize("shape", [(3, 4), (60, 70)], ids=["sorted", "binned"])
def test_pooled_roc_area_matches_scores(shape):
    ensemble, obs = hindcasts(shape=shape)
    probs = probabilities(gaussian(ensemble))
    weights = cosine(obs).broadcast_like(obs)
    peer = scores.probability.roc_auc(probs, events(obs), preserve_dims="category", weights=weights)
    assert_close(probs.prob.skill(obs, scores="roc_area", edges=EDGES)["roc_area"], peer, 1e-6)


def test_roc_curves_and_value_match_scores():
    ours = PROBS.prob.skill(OBS, scores=["roc_curve", "value"], edges=EDGES, weights=False)
    ours, probs, happened = (x.isel(category=2) for x in (ours, PROBS, EVENTS))
    peer = scores.probability.roc_curve_data(probs, happened, ours["threshold"].values.tolist())
    assert_close(ours["hit_rate"], peer["POD"].sel(threshold=ours["threshold"]))
    assert_close(ours["false_alarm_rate"], peer["POFD"].sel(threshold=ours["threshold"]))
    for ratio in (0.1, 0.35, 0.8):
        acted = (probs >= ratio).astype(float)
        value = scores.probability.relative_economic_value(
            acted, happened, cost_loss_ratios=[ratio]
        )
        assert_close(ours["value"].sel(cost_loss=ratio), value.squeeze())


def test_a_worked_example_of_hits_ignorance_and_interest():
    probs = [[0.5, 0.25, 0.25], [0.4, 0.4, 0.2], [0.25, 0.25, 0.5], [1 / 3] * 3]
    thirds = field(np.full((4, 3), 1 / 3), ("time", "category"))
    ours = categorical(probs, [0, 1, 0, 2], reference=thirds)
    hits, chances = (1 + 1 / 2 + 0 + 1 / 3) / 4, 0.5 * 0.4 * 0.25 / 3
    assert_close(ours["hit_score"], hits)
    assert_close(ours["heidke"], (hits - 1 / 3) / (2 / 3))
    assert_close(ours["ignorance"], -np.log2(chances) / 4)
    assert_close(ours["effective_interest_rate"], 3 * chances**0.25 - 1)
    rps = 0.25 + 0.0625 + 0.16 + 0.04 + 0.5625 + 0.25 + 5 / 9
    assert_close(ours["rpss"], 1 - rps / (3 * 5 / 9 + 2 / 9))


def test_ruling_out_what_happens_costs_infinite_ignorance():
    ours = categorical([[0, 0.5, 0.5], [0.5, 0.5, 0]], [0, 0], scores="ignorance")
    assert ours["ignorance"] == np.inf


def test_a_worked_example_of_murphys_brier_decomposition():
    probs = [[0.2, 0.4, 0.4]] * 5 + [[0.6, 0.2, 0.2]] * 5
    ours = categorical(probs, [0, 1, 1, 2, 2, 0, 0, 0, 0, 1]).sel(category="below")
    assert_close(ours["brier_reliability"], 0.5 * (0.6 - 0.8) ** 2)
    assert_close(ours["brier_resolution"], 0.3**2)
    assert_close(ours["brier_uncertainty"], 0.25)


@pytest.mark.parametrize("count", [3, 5])
def test_groc_matches_mason_and_weigels_pairwise_definition(count):
    rng, hits = np.random.default_rng(0), []
    probs, observed = rng.dirichlet(np.ones(count), 40), rng.integers(count, size=40)
    for low, high in itertools.permutations(range(len(probs)), 2):
        if observed[low] < observed[high]:
            joint = np.outer(probs[low], probs[high])
            hits.append(np.triu(joint, 1).sum() / (1 - np.trace(joint)) > 0.5)
    forecast, obs = field(probs, ("time", "category")), field(observed, ("time",))
    options = {"scores": "groc", "edges": np.arange(count - 1) + 0.5}
    assert_close(forecast.prob.skill(obs, **options)["groc"], np.mean(hits))
    estimate, lower, upper, _ = forecast.prob.significance(obs, **options)["groc"]
    assert lower < estimate == pytest.approx(np.mean(hits)) and estimate < upper


def test_msss_and_its_terms_follow_the_wmo_formula():
    ours, n = MEAN.prob.skill(OBS, dim="time"), 24
    ratio = MEAN.std("time") / OBS.std("time")
    assert_close(ours["msss"], 1 - ours["mse"] / (OBS.var("time") * (n / (n - 1)) ** 2))
    assert_close(ours["msss_phase"], 2 * ratio * xr.corr(MEAN, OBS, "time"))
    assert_close(ours["msss_amplitude"], ratio**2)
    assert_close(ours["msss_bias"], (MEAN - OBS).mean("time") ** 2 / OBS.var("time"))
    assert_close(ours["msss_sampling"], (2 * n - 1) / (n - 1) ** 2)
    area = MEAN.prob.skill(OBS)
    gained = area["msss_phase"] - area["msss_amplitude"] - area["msss_bias"]
    assert_close(area["msss"], (gained + area["msss_sampling"]) / (1 + area["msss_sampling"]))


@pytest.mark.parametrize("baseline", [None, (1995, 2010)])
def test_the_sample_climatology_leaves_each_year_out(baseline):
    normal, obs = NORMAL.isel(lat=0, lon=0), OBS.isel(lat=0, lon=0)
    within = obs.sel(time=slice(*baseline or (None,)))
    rps, crps = np.zeros(2), np.zeros(2)
    for year, y in zip(obs["time"].values, obs.values, strict=True):
        others, now = within.values[within["time"] != year], normal.sel(time=year)
        edges = np.quantile(others, [1 / 3, 2 / 3], method="hazen")
        below = np.array([stats.norm.cdf(edges, now.mu, now.sigma), [1 / 3, 2 / 3]])
        rps += ((below - (y <= edges)) ** 2).sum(1)
        crps[0] += scoringrules.crps_normal(y, now.mu.item(), now.sigma.item(), backend="numpy")
        crps[1] += scoringrules.crps_ensemble(y, others, estimator="fair", backend="numpy")
    ours = normal.prob.skill(obs, scores=["rpss", "crpss"], baseline=baseline)
    assert_close(ours["rpss"], 1 - rps[0] / rps[1])
    assert_close(ours["crpss"], 1 - crps[0] / crps[1])


def test_a_downscaled_forecast_is_scored_against_its_own_climatology():
    forecast = ENSEMBLE.prob.regress_downscale(OBS)
    stored = {name: forecast[f"climatology_{name}"] for name in ("mu", "sigma", "dof")}
    climatology = forecast.assign(stored).drop_vars("checksum")
    nothing = climatology.prob.skill(scores=["rpss", "crpss", "heidke", "msss", "brier_skill"])
    for name in nothing:
        assert_close(nothing[name], 0)
    xr.testing.assert_allclose(forecast.prob.skill(), forecast.prob.skill(OBS))
    xr.testing.assert_allclose(forecast.prob.skill(), forecast.prob.skill(reference=climatology))
    from_probs = forecast.prob.tercile_probs().prob.skill(OBS)
    xr.testing.assert_allclose(from_probs, forecast.prob.skill()[list(from_probs)])


def test_another_reference_is_compared_on_the_common_years():
    reference = (0.5 * MEAN).isel(time=slice(5, None)).sortby("lat", ascending=False)
    ours = NORMAL.prob.skill(OBS, reference=reference, scores="crpss", dim="time")
    common = NORMAL.isel(time=slice(5, None)).prob.skill(OBS, scores="crps", dim="time")
    assert_close(
        ours["crpss"], 1 - common["crps"] / abs(reference - OBS).mean("time").sortby("lat")
    )


def test_raw_ensembles_are_categorised_by_their_own_climate():
    biased = 3 * ENSEMBLE + 10
    assert_close(biased.prob.skill(OBS)["rpss"], ENSEMBLE.prob.skill(OBS)["rpss"])
    assert biased.prob.skill(OBS, climatology="sample")["rpss"] < -1


def test_fair_scores_do_not_depend_on_ensemble_size():
    ensemble, obs = hindcasts(members=24, shape=(20, 20))
    names = ["crps", "rps", "spread_error_ratio"]
    few, many = (e.prob.skill(obs, scores=names, edges=EDGES) for e in (ensemble[:4], ensemble))
    xr.testing.assert_allclose(few, many, rtol=0.02)
    assert_close(few["spread_error_ratio"], 1, 0.02)
