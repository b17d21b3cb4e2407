"""Scores beside the fastest of xskillscore, scores, scoringrules and properscoring.

Everyone makes maps, reducing time, from float32 data of 6 models and 30 years; ensembles have 20
members. Peers that take plain arrays get them in their own best layout, and all peers get events
and categories ready made. A slow peer runs on fewer rows of the grid, and its time is scaled up.
"""

import sys
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import xarray as xr

import xclimprob  # noqa: F401
from tests.benchmarks.harness import compare, extra_bytes, report, seconds

EDGES = (-0.43, 0.43)


def arrays(rows, members=0):
    """Forecasts of every form on a grid of ``rows`` × 256 cells."""
    rng = np.random.default_rng(0)
    coords = {"model": list("ABCDEF"), "member": np.arange(members), "time": np.arange(1991, 2021)}
    coords |= {"lat": np.linspace(-60, 60, rows), "lon": np.arange(256.0)}

    def noise(*dims):
        dims = (*dims, "time", "lat", "lon")
        values = rng.standard_normal([len(coords[dim]) for dim in dims], np.float32)
        return xr.DataArray(values, {dim: coords[dim] for dim in dims}, dims)

    data = SimpleNamespace(rows=rows, obs=noise())
    data.category = sum((data.obs > edge).astype(np.int8) for edge in EDGES)
    data.events = (data.category == xr.DataArray([0, 1, 2], dims="category")).astype(np.float32)
    data.events = data.events.transpose("category", ...).copy()
    if members:
        data.ensemble = noise("model", "member")
        data.last = np.ascontiguousarray(data.ensemble.transpose(..., "member"))
    else:
        data.mu, data.sigma = noise("model"), abs(noise("model")) + 0.5
        data.normal = xr.Dataset({"mu": data.mu, "sigma": data.sigma})
        data.probs = data.normal.prob.tercile_probs(edges=EDGES).reset_coords(drop=True)
        data.probs = data.probs.drop_vars("category")
        data.last = np.ascontiguousarray(data.probs.transpose(..., "category"))
    data.y = np.broadcast_to(data.obs.values, data.last.shape[:-1])
    return data


def ensemble_cases():
    import properscoring
    import scores
    import scoringrules
    import xskillscore

    def skill(score, **options):
        return lambda d: d.ensemble.prob.skill(d.obs, scores=score, dim="time", **options)

    def kernel(estimator):
        options = {"estimator": estimator, "backend": "numba"}
        return lambda d: scoringrules.crps_ensemble(d.y, d.last, **options).mean(1)

    yield "Ensemble CRPS", 5, skill("crps"), {
        "properscoring": lambda d: properscoring.crps_ensemble(d.y, d.last).mean(1),
        "scoringrules": kernel("pwm"),
        "scoringrules (qd)": kernel("qd"),
        "xskillscore": lambda d: xskillscore.crps_ensemble(d.obs, d.ensemble, dim="time"),
    }  # fmt: skip
    yield "RPS of an ensemble", 1, skill("rps", edges=EDGES), {
        "xskillscore": lambda d: xskillscore.rps(
            d.obs, d.ensemble, np.array(EDGES), dim="time", fair=True
        ),
    }  # fmt: skip
    ranks = {"scores": "rank_histogram", "dim": "time"}
    yield "Rank histogram", 5, lambda d: d.ensemble.prob.calibration(d.obs, **ranks), {
        "xskillscore": lambda d: xskillscore.rank_histogram(
            d.obs.expand_dims(model=d.ensemble.model), d.ensemble, dim="time"
        ),
        "scores": lambda d: scores.probability.rank_histogram(
            d.ensemble, d.obs, "member", reduce_dims=["time"]
        ),
    }  # fmt: skip


def other_cases():
    import properscoring
    import scores
    import scoringrules as rules
    import xskillscore as xs

    def skill(form, score, **options):
        options |= {"edges": EDGES} if form == "probs" else {}
        return lambda d: getattr(d, form).prob.skill(d.obs, scores=score, dim="time", **options)

    over = {"reduce_dims": ["time"]}
    yield "Gaussian CRPS", 3, skill("normal", "crps"), {
        "properscoring": lambda d: properscoring.crps_gaussian(
            d.y, d.mu.data, d.sigma.data
        ).mean(1),
        "scoringrules": lambda d: rules.crps_normal(d.y, d.mu.data, d.sigma.data).mean(1),
        "scoringrules (numpy)": lambda d: rules.crps_normal(
            d.y, d.mu.data, d.sigma.data, backend="numpy"
        ).mean(1),
    }  # fmt: skip
    yield "Student t CRPS", 1, lambda d: skill("t", "crps")(_with_t(d)), {
        "scoringrules": lambda d: rules.crps_t(d.y, 29.0, d.mu.data, d.sigma.data).mean(1),
    }  # fmt: skip
    yield "RPS of probabilities", 10, skill("probs", "rps"), {
        "scoringrules": lambda d: rules.rps_score(
            np.broadcast_to(d.category.data + 1, d.y.shape), d.last
        ).mean(1),
        "xskillscore": lambda d: xs.rps(
            d.events, d.probs, None, dim="time", input_distributions="p"
        ),
    }  # fmt: skip
    yield "ROC area, three categories", 10, skill("probs", "roc_area"), {
        "scores": lambda d: scores.probability.roc_auc(d.probs, d.events, **over),
        "xskillscore (11 thresholds)": lambda d: xs.roc(
            *xr.broadcast(d.events, d.probs), np.linspace(0, 1, 11), dim="time"
        ),
    }  # fmt: skip
    yield "Brier score, three categories", 1, skill("probs", "brier"), {
        "scores": lambda d: scores.probability.brier_score(d.probs, d.events, **over),
        "xskillscore": lambda d: xs.brier_score(d.events, d.probs, dim="time"),
    }  # fmt: skip
    yield "RMSE", 1, skill("mu", "rmse"), {
        "scores": lambda d: scores.continuous.rmse(d.mu, d.obs, **over),
        "xskillscore": lambda d: xs.rmse(d.mu, d.obs, dim="time"),
    }  # fmt: skip
    yield "Pearson", 1, skill("mu", "pearson"), {
        "scores": lambda d: scores.continuous.correlation.pearsonr(d.mu, d.obs, **over),
        "xskillscore": lambda d: xs.pearson_r(d.mu, d.obs, dim="time"),
    }  # fmt: skip
    yield "Spearman", 1, skill("mu", "spearman"), {
        "scores": lambda d: scores.continuous.correlation.spearmanr(d.mu, d.obs, **over),
        "xskillscore": lambda d: xs.spearman_r(d.mu, d.obs, dim="time"),
    }  # fmt: skip

    def interval(resampled, dim):
        return resampled.mean("time").quantile([0.05, 0.95], dim, skipna=False)

    def squared_error(d):
        return (d.mu.isel(model=0, drop=True) - d.obs) ** 2

    def ours(d):
        return d.mu.isel(model=0).prob.significance(d.obs, scores="mse", dim="time")

    yield "Bootstrap, 1,000 draws, one model", 3, ours, {
        "xskillscore": lambda d: interval(
            xs.resample_iterations_idx(squared_error(d), 1000, "time"), "iteration"
        ),
        "scores": lambda d: interval(
            scores.processing.block_bootstrap(
                squared_error(d), blocks={"time": 1}, n_iteration=1000
            ),
            "iteration",
        ),
    }  # fmt: skip


def _with_t(data):
    return SimpleNamespace(t=data.normal.assign(dof=29.0), obs=data.obs)


def race(cases, large, small, wanted):
    for case, target, ours, peers in cases:
        if wanted and not any(word in case for word in wanted):
            continue
        scale, times = large.rows / small.rows, {}
        for name, peer in peers.items():
            times[name] = seconds(lambda peer=peer: peer(small), repeats=1) * scale
        fastest = min(times, key=times.get)
        if times[fastest] < 1:
            whole = seconds(lambda peer=peers[fastest]: peer(large), repeats=2, warm=False)
            times[fastest] = min(times[fastest], whole)
        own = seconds(lambda ours=ours: ours(large))
        label = f"{case}, {large.rows * 256:,} cells"
        compare(label, own, fastest, times[fastest], at_least=target)


def every_score(method, forecast, obs):
    return getattr(forecast.prob, method)(obs).compute()


def memory_and_time(forecast, obs, name):
    """Report the memory that all the default scores take, and return their times."""
    times = {}
    for method in ("skill", "calibration"):
        run = partial(every_score, method, forecast, obs)
        times[method] = seconds(run, repeats=1)
        share = extra_bytes(run) / (forecast.nbytes + obs.nbytes)
        detail = f"{times[method]:.2f} s"
        report(f"Extra memory over input, {method} of {name}", share, at_most=1, detail=detail)
    return times


def whole_calls(forecast, obs, name):
    """The same, and what dask adds."""
    lazy = forecast.chunk(lat=16), obs.chunk(lat=16)
    for method, in_memory in memory_and_time(forecast, obs, name).items():
        ratio = seconds(partial(every_score, method, *lazy), repeats=2) / in_memory
        report(f"Dask over in-memory time, {method} of {name}", ratio, "×", at_most=1.3)


def main(wanted=()):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        large = arrays(64, members=20)
        race(ensemble_cases(), large, arrays(4, members=20), wanted)
        if not wanted or "whole" in wanted:
            whole_calls(large.ensemble[..., :32, :].copy(), large.obs[:, :32].copy(), "ensembles")
            for step, rows in ((6, 32), (4, 64)):
                coarse = large.ensemble[..., :rows:3, ::step].copy()
                name = f"{coarse.nbytes / 1e6:.0f} MB of members on a coarser grid"
                memory_and_time(coarse, large.obs[:, :rows].copy(), name)
        if not wanted or "small" in wanted:
            one = arrays(1, members=20)
            series = one.ensemble[0, :, :, 0, 0], one.obs[:, 0, 0]
            every = seconds(lambda: series[0].prob.skill(series[1]))
            report("Every default score of one series", 1e3 * every, " ms", at_most=50)
        large = arrays(256)
        race(other_cases(), large, arrays(4), wanted)
        if not wanted or "whole" in wanted:
            whole_calls(large.normal.isel(lat=slice(64)).copy(), large.obs[:, :64], "Gaussians")


if __name__ == "__main__":
    main(sys.argv[1:])
