"""The figures on the projections page: real CMIP6 runs, simulated coverage, and memory."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import xclimprob as xcp
from tests.benchmarks.bench_projection import write_archive
from tests.projection.cases import BASELINE, FUTURE, TREND, atlas, related_draws
from tests.support import DATA
from xclimprob.forecast.kinds import distribution_of

OBSERVED_TREND = (1981, 2021)
REGIONS = ["ARO", "NEU", "MED", "WNA", "SAS", "WAF", "SAM", "EAU", "SOO"]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def scores(test):
    return f"{float(test['crpss']):.2f}, {float(test['coverage']):.0%}"


def spread(quantiles):
    low, middle, high = np.asarray(quantiles)
    return f"{middle:.2f} ({low:.2f}–{high:.2f})"


def observed_trend():
    """HadCRUT5's trend. GISTEMP's is printed beside it, to show the observational error."""
    folder = DATA / "monthly_records"
    hadcrut = xcp.open_cube(next(folder.glob("HadCRUT*")), variable="tas_mean").compute()
    trend = hadcrut.prob.trend(OBSERVED_TREND)
    other = xcp.open_cube(folder / "GLB.Ts+dSST.txt").prob.trend(OBSERVED_TREND)
    print(f"Observed trends: {trend.item():.3f} and {other.item():.3f} °C a decade")
    return trend


def perfect_models():
    cube = atlas(DATA)
    change = cube.prob.change(FUTURE, BASELINE)
    regions = xcp.open_cmip(DATA / "cmip_regional" / "cmip6_tas_ar6regions_annual.nc").compute()
    diagnostics = xr.Dataset(
        {
            "climate": regions.sel(time=slice(*TREND)).mean("time"),
            "trend": regions.prob.trend(TREND),
        }
    )
    tests = {
        "equal": change.prob.perfect_model_test("equal"),
        "family": change.prob.perfect_model_test("family"),
        "climwip": change.prob.perfect_model_test("climwip", diagnostics),
    }
    for last in (2014, 2021, 2024):
        past = cube.prob.trend((1981, last))
        tests[f"constrain, 1981-{last}"] = change.prob.perfect_model_test("constrain", past)
    row("CRPSS, coverage", *change["scenario"].values)
    for name, test in tests.items():
        row(name, *(scores(test.sel(scenario=s)) for s in change["scenario"].values))


def beside_ar6(observed):
    cube, levels = atlas(DATA), [0.05, 0.5, 0.95]
    row("", "by family", "constrained", "AR6")
    for period in (FUTURE, (2081, 2100)):
        change = cube.prob.change(period, BASELINE)
        raw = change.prob.mme_combine("family").prob.quantile(levels)
        forecast = change.prob.constrain(cube.prob.trend(OBSERVED_TREND), observed, error=0.01)
        for scenario in change["scenario"].values:
            path = DATA / "cmip6_gsat" / "ar6_assessed" / f"assessed_GSAT_{scenario}.nc"
            assessed = xr.load_dataset(path).sel(time=str(period[0])).to_dataarray()[:, 0]
            ours = forecast.sel(scenario=scenario).prob.quantile(levels)
            row(f"{scenario} {period}", *map(spread, (raw.sel(scenario=scenario), ours, assessed)))


def regional(observed):
    path = DATA / "cmip_regional" / "cmip6_tas_ar6regions_annual.nc"
    cube = xcp.open_cmip(path, scenarios="ssp245").isel(scenario=0).compute()
    change, levels = cube.prob.change(FUTURE, BASELINE), [0.05, 0.5, 0.95]
    world = cube.sel(region="world", drop=True)
    test = change.prob.perfect_model_test("constrain", world.prob.trend(TREND))
    local = change.prob.perfect_model_test("constrain", cube.prob.trend(TREND))
    raw = change.prob.mme_combine("family").prob.quantile(levels)
    forecast = change.prob.constrain(world.prob.trend(OBSERVED_TREND), observed, error=0.01)
    row("", "by family", "constrained", "CRPSS, coverage")
    for region in REGIONS:
        ranges = (x.sel(region=region) for x in (raw, forecast.prob.quantile(levels)))
        row(region, *map(spread, ranges), scores(test.sel(region=region)))
    for name, result in (("global", test), ("local", local)):
        result = result.drop_sel(region="world")
        gains = int((result["crpss"] > 0).sum())
        row(f"58 regions, {name} trend", scores(result.mean()), f"{gains} gain")


def real_changes():
    """The sets that chose the family combination's method, and those that were set aside."""
    folder, periods = DATA / "cmip_regional", [FUTURE, (2081, 2100)]
    cube = xcp.open_cmip(folder / "cmip6_tas_ar6regions_annual.nc").compute()
    change, aside = cube.prob.change(periods, BASELINE), np.arange(59) % 3 == 2
    yield "CMIP6 warming, all 59 regions", change
    yield (
        "  39 regions that chose the method",
        change.drop_sel(scenario="ssp370").sel(region=~aside),
    )
    yield "  20 regions set aside", change.sel(region=aside)
    yield "  SSP3-7.0, set aside", change.sel(scenario=["ssp370"])
    table = pd.read_csv(next(folder.glob("*TXx.csv")), comment="#").query("exp == 'ssp585'")
    hottest = table.groupby(["model", "abbrevs"])[["1.5", "2.0", "3.0"]].first().to_xarray()
    yield "CMIP6 hottest day at warming levels", hottest.to_dataarray("warming_level")
    for name in ("tas", "pr"):
        cubes = [xcp.open_cmip(folder / f"cmip5_{name}_{x}_mon.nc") for x in ("global", "pnw")]
        cube = xr.concat(cubes, "region", join="outer", coords="minimal", compat="override")
        yield (
            f"CMIP5 {name} change",
            cube.compute().prob.change(periods, (1986, 2005), relative=name == "pr"),
        )
    yield "CMIP5 rain in single years", cube.compute().sel(time=slice("2041", "2060"))


def left_out(change, keep=None, weights=None):
    """Mean scores of both combinations, in which each left-out family counts once."""
    families, random = change.prob.family_weights()["family"].values, np.random.default_rng(0)
    change, levels = (
        change.assign_coords(family=("model", families)),
        [0.01, 0.05, 0.25, 0.75, 0.95, 0.99],
    )
    found = []
    for family in np.repeat(np.unique(families), 4 if keep else 1):
        others = np.setdiff1d(families, family)
        train = change.isel(
            model=np.isin(families, random.choice(others, keep, False) if keep else others)
        )
        truth = change.isel(model=families == family).isel(member=0, missing_dims="ignore")
        truth = truth.reset_coords(drop=True).rename(model="truth")
        given = None
        if weights:  # They are fitted to one truth, so the family's first model stands for it.
            truth = truth.isel(truth=[0])
            given = weights(train, truth["truth"].item())
        for calibrate in (True, False):
            forecast = train.prob.mme_combine("family", weights=given, calibrate=calibrate)
            below = (truth <= forecast.prob.quantile(levels)).where(truth.notnull()).mean("truth")
            crps = distribution_of(forecast).crps(truth, fair=False).mean("truth")
            found.append(
                np.vstack(
                    [below.transpose("quantile", ...).values.reshape(6, -1), crps.values.ravel()]
                )
            )
    new, plain = np.nanmean(np.reshape(found, (-1, 2, *found[0].shape)), (0, 3))
    held = [
        new[3] - new[2],
        new[4] - new[1],
        new[5] - new[0],
        new[1],
        1 - new[4],
        plain[4] - plain[1],
    ]
    return [*(f"{share:.1%}" for share in held), f"{new[6] / plain[6]:.3f}"]


def new_families():
    """How often a left-out family falls in the ranges that the others give."""
    row(
        "",
        "families",
        "50 %",
        "90 %",
        "98 %",
        "below 5 %",
        "above 95 %",
        "plain 90 %",
        "CRPS / plain",
    )
    for name, change in real_changes():
        for keep in (None, 5, 3):
            row(name, keep or "all", *left_out(change, keep))
    path = DATA / "cmip_regional" / "cmip6_tas_ar6regions_annual.nc"
    cube = xcp.open_cmip(path, scenarios="ssp245").isel(scenario=0).compute()
    change, trend = cube.prob.change(FUTURE, BASELINE).dropna("model"), cube.prob.trend(TREND)

    def climwip(train, truth):
        observed = trend.sel(model=truth).isel(member=0).reset_coords(drop=True)
        return trend.sel(model=train["model"]).prob.climwip_weights(observed, target=train)

    row("ClimWIP on regional trends", "all", *left_out(change, weights=climwip))


def simulated_coverage(cells=20_000):
    sizes, random = [8, 6, 4, 3, 2, 2, 2, 1, 1, 1, 1], np.random.default_rng(0)
    row("correlation", "naive CI", "family CI", "family PI", "family bootstrap", "constrain")
    for correlation in (0, 0.5, 0.75, 0.9):
        x, noise = (related_draws(random, sizes, correlation, cells) for _ in range(2))
        summary, y = x[:-1].prob.summary(), x + noise
        intervals = [
            (summary["confidence_interval"], 0),
            (summary["family_confidence_interval"], 0),
            (summary["family_prediction_interval"], x.values[-1]),
            (x[:-1].prob.bootstrap(draws=2000)["interval"], 0),
            (
                y[:-1].prob.constrain(x[:-1], x.isel(model=-1, drop=True)).prob.interval(),
                y[-1].values,
            ),
        ]
        held = (((ends[0] < truth) & (truth < ends[1])).mean() for ends, truth in intervals)
        row(correlation, *(f"{float(share):.1%}" for share in held))


def beyond_memory():
    """Weights from files several times the size of the one worker's memory limit."""
    from distributed import Client

    limit = 700e6
    with tempfile.TemporaryDirectory() as name:
        write_archive(Path(name), 12, members=2, step=2.0)
        size = sum(path.stat().st_size for path in Path(name).iterdir())
        cube = xcp.open_cmip(name)
        obs = cube.isel(scenario=0, model=0, member=0, drop=True).sel(time=slice("1981", "2014"))
        with Client(
            n_workers=1, threads_per_worker=2, memory_limit=limit, dashboard_address="127.0.0.1:0"
        ) as client:
            start = time.perf_counter()
            change = cube.prob.change(FUTURE, BASELINE)
            cube.prob.family_weights().compute()
            forecast = change.prob.mme_combine("family", weights=cube.prob.climwip_weights(obs))
            assert forecast.prob.interval(0.9).notnull().all()
            (peak,) = client.run(_peak_bytes).values()
        row(
            f"{size / 1e9:.1f} GB of files",
            f"limit {limit / 1e6:.0f} MB",
            f"peak {peak / 1e6:.0f} MB",
            f"{time.perf_counter() - start:.0f} s",
        )


def _peak_bytes():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["families", "constraints", "simulated", "memory"]
    if "families" in chosen:
        new_families()
    if "constraints" in chosen:
        trend = observed_trend()
        perfect_models()
        beside_ar6(trend)
        regional(trend)
    if "simulated" in chosen:
        simulated_coverage()
    if "memory" in chosen:
        beyond_memory()
