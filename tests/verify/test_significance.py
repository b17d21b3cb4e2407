import numpy as np
import pytest
import xarray as xr
from scipy import stats

import xclimprob as xcp
from tests.support import no_compute
from tests.verify.samples import EDGES, assert_close, field, gaussian, hindcasts
from xclimprob.verify import results
from xclimprob.verify.resampling import resample_years

ENSEMBLE, OBS = hindcasts(members=5)


def noise(seed, count, trials=1200, shared=0.0, cells=1):
    rng = np.random.default_rng(seed)
    together, apart = (
        rng.normal(size=(count, 30, trials, 1)),
        rng.normal(size=(count, 30, trials, cells)),
    )
    values = shared * together + np.sqrt(1 - shared**2) * apart
    return [field(one, ("time", "trial", "station")) for one in values]


def rejected(result):
    return (result.sel(statistic="p_value") < 0.05).mean()


@pytest.mark.parametrize(("dim", "whole"), [("time", 10**6), (None, 10**6), (None, 0)])
def test_the_bootstrap_equals_scoring_each_resample(monkeypatch, dim, whole):
    monkeypatch.setattr(results, "_WHOLE_CASES", whole)
    names = ["rpss", "rmse", "roc_area", "groc", "two_afc", "pearson", "spearman", "msss_phase"]
    options = {"scores": names, "dim": dim, "edges": EDGES}
    plan = resample_years(OBS["time"], draws=20, level=0.5)
    drawn = [np.repeat(np.arange(24), counts.astype(int)) for counts in plan.counts]
    drawn[1 : plan.first_draw] = [drawn[0]] * plan.years
    rows = {"time": xr.DataArray(drawn, dims=("draw", "time"))}
    ensemble, obs = (x.drop_vars("time").isel(rows) for x in (ENSEMBLE, OBS))
    ensemble, obs = (x.assign_coords(time=OBS["time"]) for x in (ensemble, obs))
    each = ensemble.prob.skill(obs, reference=0.5 * ensemble, **options)
    ours = ENSEMBLE.prob.significance(OBS, reference=0.5 * ENSEMBLE, draws=20, level=0.5, **options)
    for name in names:
        found = ours[name].transpose("statistic", ...)
        values = each[name].transpose(*found.dims[1:], "draw").values[None]
        assert_close(found[0], values[0, ..., 0])
        assert_close(found[1:3], np.concatenate(plan.interval(values)))


def test_a_test_of_bias_is_students_t_test():
    mean = ENSEMBLE.mean("member")
    ours = mean.prob.significance(OBS, scores=["bias", "rmse"], dim="time", draws=4000)
    student = stats.ttest_1samp(mean - OBS, 0)
    assert_close(ours["bias"].sel(statistic="p_value"), student.pvalue)
    limits = ours["bias"].sel(statistic=["lower", "upper"])
    np.testing.assert_allclose(limits, student.confidence_interval(0.9), atol=0.06)
    assert ours["rmse"].sel(statistic="p_value").isnull().all()


@pytest.mark.parametrize(("cells", "shared"), [(1, 0.0), (4, 0.9)], ids=["series", "correlated"])
def test_tests_on_noise_reject_about_one_time_in_twenty(cells, shared):
    first, second, obs = noise(0, 3, cells=cells, shared=shared)
    first, second = (xr.Dataset({"mu": 0.5 * mu, "sigma": 1.0}) for mu in (first, second))
    rates = {
        "against chance": first.prob.significance(obs, scores=["pearson", "groc"], draws=20),
        "against a reference": first.prob.significance(
            obs, scores=["rpss", "crpss"], reference=second, draws=20
        ),
        "paired": first.prob.compare(second, obs, scores=["rpss", "rmse"], draws=20),
    }
    for case, result in rates.items():
        for name, rate in rejected(result).items():
            assert 0.03 <= rate <= 0.07, (case, name)


def test_a_test_of_correlation_is_the_usual_one_without_skewness():
    mean, obs = ENSEMBLE.mean("member"), OBS.copy(data=np.concatenate([OBS[:12], -OBS[:12]]))
    ours = mean.prob.significance(obs, scores="pearson", dim="time", draws=20)["pearson"]
    usual = stats.pearsonr(mean.values, obs.values, alternative="greater", axis=0)
    assert_close(ours.sel(statistic="p_value"), usual.pvalue)


def test_correlations_of_skewed_rain_are_not_significant_too_often():
    forecast, obs = (np.exp(0.8 * x) for x in noise(3, 2, trials=20_000))
    ours = forecast.prob.significance(obs, scores="pearson", dim="time", draws=20)["pearson"]
    usual = stats.pearsonr(forecast, obs, alternative="greater", axis=forecast.get_axis_num("time"))
    assert (usual.pvalue < 0.002).mean() > 0.006
    assert (ours.sel(statistic="p_value") < 0.002).mean() < 0.003
    assert 0.03 < rejected(ours) < 0.07


def test_real_skill_and_real_differences_are_found():
    assert (ENSEMBLE.prob.significance(OBS).sel(statistic="p_value")["groc"] < 0.001).all()
    better = gaussian(ENSEMBLE)
    worse = better.assign(mu=-better["mu"]).isel(time=slice(4, None))
    ours = better.prob.compare(worse, OBS, scores="crps")["crps"]
    common = [f.prob.skill(OBS[4:], scores="crps")["crps"] for f in (better, worse)]
    assert_close(ours.sel(statistic="estimate"), common[0] - common[1])
    assert ours.sel(statistic="upper") < 0
    assert ours.sel(statistic="p_value") < 0.001
    same = better.prob.compare(better, OBS, scores="crps")["crps"]
    assert same.values.tolist() == [0, 0, 0, 1]


def test_blocks_respect_errors_that_persist():
    from scipy.signal import lfilter

    errors = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(2, 2000, 80)))[..., 20:]
    loss, other = (
        xr.DataArray(10 + e, {"time": range(1961, 2021)}, ("trial", "time")) for e in errors
    )
    single, blocked = (
        loss.prob.compare(other, 0 * loss, scores="mae", dim="time", block=block, draws=20)["mae"]
        for block in (1, 10)
    )
    assert rejected(single) > 0.2
    assert rejected(blocked) < 0.09


def test_all_times_of_a_year_are_drawn_together():
    years = np.repeat(np.arange(2000, 2010), 3)
    counts = resample_years(years, usable=years < 2009).counts[10:].reshape(-1, 10, 3)
    assert (counts == counts[..., :1]).all()
    assert (counts[..., 0].sum(1) == 9).all()
    assert (counts[:, -1] == 0).all()


def test_field_significance_is_benjamini_hochberg_over_the_cells_with_data():
    p_values = field(np.random.default_rng(0).random((2, 9, 8)) ** 4, ("model", "lat", "lon"))
    p_values[:, 0] = np.nan
    with no_compute():
        found = p_values.chunk(lat=4).prob.field_significance(0.1)
    for model in range(2):
        expected = stats.false_discovery_control(p_values[model, 1:], axis=None) <= 0.1
        np.testing.assert_array_equal(found[model, 1:].values.ravel(), expected)
    assert not found[:, 0].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ENSEMBLE.prob.significance(OBS, dim="lat"), "dim must include 'time'"),
        (lambda: ENSEMBLE.prob.significance(OBS, block=10), "at least 30 verified years"),
        (lambda: ENSEMBLE.prob.significance(OBS, level=90), "level must be a fraction"),
        (lambda: ENSEMBLE.prob.significance(OBS, draws=10**7), "draws must be"),
        (lambda: OBS[0].prob.field_significance(), "not p-values"),
        (lambda: ENSEMBLE.prob.significance(OBS).prob.field_significance(), "needs a map"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(xcp.InputError, match=message):
        call()
