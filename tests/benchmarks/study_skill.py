"""Every method's skill on the real hindcasts, beside least squares and africas2s.

Words on the command line keep only the methods whose names hold one of them.
"""

import sys
from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression

from tests.benchmarks import peer_africas2s as peer
from tests.benchmarks.real_hindcasts import GRIDDED, open_gridded, open_others
from tests.support import DATA
from xclimprob.cube.time.periods import periods_of
from xclimprob.errors import InputError
from xclimprob.seasonal.combinations.combine import COMBINATIONS
from xclimprob.seasonal.methods.table import METHODS
from xclimprob.verify.resampling import resample_years

SHUFFLES = 50
BASELINE, DEFAULT = "Baseline", "**`shrinkage` + `skill` (default)**"


def ours(case, cv=1, **options):
    return case.below_edges(case.forecast(cv=cv, **options), cv)


def trend_alone(case, cv=1):
    return case.below_edges(case.forecast(cv=cv, neighbourhood=0).prob.trend_only(), cv)


def peer_cca(aggregation, case):
    return peer.cca(case, aggregation) if "lat" in case.y.dims else None


ALSO_FORWARD = {
    BASELINE: lambda case, cv=1: case.baseline(cv),
    DEFAULT: ours,
    "the same, `neighbourhood=0`": partial(ours, neighbourhood=0),
    "Trend alone": trend_alone,
}
ROWS = {
    **ALSO_FORWARD,
    **{f"`shrinkage` + `{c}`": partial(ours, combination=c) for c in COMBINATIONS if c != "skill"},
    **{f"`{m}` + `skill`": partial(ours, method=m) for m in METHODS if m != "shrinkage"},
    "`LinearRegression()` + `skill`": partial(ours, method=LinearRegression()),
    "africas2s regression": peer.regression,
    "africas2s CCA": partial(peer_cca, "pooled"),
    "africas2s CCA, as CPT": partial(peer_cca, "cpt_per_model"),
}


def resampled_rpss(method, case, counts, cv):
    """RPSS on the sample and on each resample of years; None where the method does not apply."""
    try:
        below = method(case) if cv == 1 else method(case, cv)
    except InputError:
        return None
    if below is None:
        return None
    years = periods_of(case.y).years[[year for year, _ in case.folds(cv)]]
    loss, thirds = case.losses(below, cv) @ np.array([counts[year] for year in years])
    with np.errstate(invalid="ignore"):
        return 1 - loss / thirds


def interval(draws):
    if draws is None:
        return "–"
    lower, upper = np.nanquantile(draws[1:], [0.05, 0.95])
    return f"{draws[0]:.3f} ({lower:.2f} to {upper:.2f})".replace("-", "−")


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def skill_table(title, cases, rows, *, cv=1, mean=False):
    # One draw of calendar years serves all sets and methods, so that differences are paired.
    years = np.unique(np.concatenate([periods_of(case.y).years for case in cases.values()]))
    resampling = resample_years(years, draws=2000)
    draws = resampling.counts[np.r_[0, resampling.first_draw : len(resampling.counts)]]
    counts = dict(zip(years, draws.T, strict=True))
    print_head(title, "Method", *cases, *(["Mean", "Mean less the baseline's"] if mean else []))
    for name, method in rows.items():
        draws = [resampled_rpss(method, case, counts, cv) for case in cases.values()]
        if mean and all(each is not None for each in draws):
            overall = np.mean(draws, axis=0)
            if name == BASELINE:
                baseline = overall
            draws += [overall, None if name == BASELINE else overall - baseline]
        print_row(name, *map(interval, draws))


def checks_table(cases):
    print_head("Checks of the default", "Set", "Years", "Places", "90 % coverage", "Shuffled RPSS")
    for name, case in cases.items():
        thinned = open_gridded(DATA, name, step=2) if name in GRIDDED else case
        null = [thinned.shuffled_skill(seed) for seed in range(SHUFFLES)]
        error = np.std(null) / np.sqrt(SHUFFLES)
        coverage = f"{100 * case.coverage(case.forecast()):.1f} %"
        shuffled = f"{np.mean(null):.3f} ± {error:.3f}".replace("-", "−")
        print_row(name, str(case.y.sizes["time"]), f"{case.scored.sum():,}", coverage, shuffled)


def confident_table(cases):
    print_head("Outer terciles of 70 % or more", "Set", "Share of forecasts", "Stated", "Verified")
    for name, case in cases.items():
        probs = case.forecast().prob.tercile_probs()
        events = (case.y < probs["lower_edge"], case.y > probs["upper_edge"])
        chances, happened = case.cells(probs)[[0, 2]], np.stack([case.cells(e) for e in events])
        high = chances >= 0.7
        count, hits = high.sum(axis=(0, 2)), (high & happened).sum(axis=(0, 2))
        draws = np.random.default_rng(0).integers(len(count), size=(2000, len(count)))
        rates = hits[draws].sum(axis=1) / np.maximum(count[draws].sum(axis=1), 1)
        lower, upper = 100 * np.quantile(rates[count[draws].any(axis=1)], [0.05, 0.95])
        verified = f"{100 * hits.sum() / count.sum():.0f} % ({lower:.0f} to {upper:.0f})"
        print_row(
            name, f"{100 * high.mean():.1f} %", f"{100 * chances[high].mean():.0f} %", verified
        )


def main(words):
    def kept(rows):
        return {
            name: method
            for name, method in rows.items()
            if name == BASELINE or not words or any(word in name for word in words)
        }

    grids, others = {name: open_gridded(DATA, name) for name in GRIDDED}, dict(open_others(DATA))
    skill_table("Leave-one-out RPSS", grids, kept(ROWS), mean=True)
    skill_table("Other sets", others, kept(ROWS))
    if DEFAULT in kept(ROWS):
        skill_table("Forward-only RPSS", grids, ALSO_FORWARD, cv="forward", mean=True)
        checks_table(grids | others)
        confident_table(grids)


if __name__ == "__main__":
    main(sys.argv[1:])
