"""Every method's skill on the real hindcasts, beside least squares and africas2s.

Words on the command line keep only the methods whose names hold one of them.
"""

import sys
from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression

from tests.benchmarks import peer_africas2s as peer
from tests.benchmarks.real_hindcasts import (
    GRIDDED,
    SET_ASIDE,
    open_gridded,
    open_others,
    open_varied,
)
from tests.support import DATA
from xclimprob.cube.time.periods import periods_of
from xclimprob.errors import InputError
from xclimprob.seasonal.combinations.combine import COMBINATIONS
from xclimprob.seasonal.methods.table import METHODS
from xclimprob.verify.resampling import resample_years

SHUFFLES = 20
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
    return f"{draws[0]:.3f} ({lower:.2f} to {upper:.2f})".replace("-0.00 ", "0.00 ").replace(
        "-", "−"
    )


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def year_counts(cases):
    """One draw of calendar years serves all sets and methods, so that differences are paired."""
    years = np.unique(np.concatenate([periods_of(case.y).years for case in cases.values()]))
    resampling = resample_years(years, draws=2000)
    draws = resampling.counts[np.r_[0, resampling.first_draw : len(resampling.counts)]]
    return dict(zip(years, draws.T, strict=True))


def skill_table(title, cases, rows, *, cv=1):
    counts = year_counts(cases)
    print_head(title, "Method", *cases, "Mean", "Mean less the baseline's")
    for name, method in rows.items():
        draws = [resampled_rpss(method, case, counts, cv) for case in cases.values()]
        if all(each is not None for each in draws):
            overall = np.mean(draws, axis=0)
            if name == BASELINE:
                baseline = overall
            draws += [overall, None if name == BASELINE else overall - baseline]
        print_row(name, *map(interval, draws))


def number(value):
    return f"{value:.3f}".replace("-", "−")


def sets_table(cases, groups):
    """The default on every set, and its mean over groups of them."""
    counts, methods = year_counts(cases), list(ALSO_FORWARD.values())[:3]
    scores = {n: [resampled_rpss(m, case, counts, 1) for m in methods] for n, case in cases.items()}
    for name, members in groups.items():
        scores[f"**{name}**"] = np.mean([scores[member] for member in members], axis=0)
    print_head(
        "Every set", "Set", "Baseline", "`neighbourhood=0`", "Default", "Default less the baseline"
    )
    for name, (baseline, default, alone) in scores.items():
        figures = (number(draws[0]) for draws in (baseline, alone, default))
        print_row(name + " †" * (name in SET_ASIDE), *figures, interval(default - baseline))
    return {name: default[0] for name, (_, default, _) in scores.items()}


def short_table(cases):
    """Fifteen years of hindcasts, scored at those years' terciles."""
    print_head(
        "Short hindcasts",
        "Years",
        "Baseline",
        "Default",
        "with the whole record",
        "Gain from the record",
    )
    for name, years in {"First 15": slice(15), "Last 15": slice(-15, None)}.items():
        short, whole = (
            {name: case.cut(years, whole_record=whole) for name, case in cases.items()}
            for whole in (False, True)
        )
        counts = year_counts(short)
        runs = (ALSO_FORWARD[BASELINE], short), (ours, short), (ours, whole)
        means = [
            np.mean([resampled_rpss(m, c, counts, 1) for c in sets.values()], 0) for m, sets in runs
        ]
        print_row(name, *(number(mean[0]) for mean in means), interval(means[2] - means[1]))


def checks_table(cases):
    print_head("Checks", "Set", "Forecasts", "90 % coverage", "98 % coverage", "Shuffled RPSS")
    for name, case in cases.items():
        forecast = case.forecast()
        held = (f"{100 * case.coverage(forecast, level):.1f} %" for level in (0.9, 0.98))
        thinned = open_gridded(DATA, name, step=2) if name in GRIDDED else case
        null = [thinned.shuffled_skill(seed) for seed in range(SHUFFLES)]
        shuffled = f"{number(np.mean(null))} ± {np.std(null) / np.sqrt(SHUFFLES):.3f}"
        print_row(name, f"{case.cells(case.y).size:,}", *held, shuffled)


def confident_table(modest):
    """Outer terciles and intervals, pooled over all the forecasts of several sets."""
    rain = [case for case in modest if case.rain and len(set(periods_of(case.y).years)) >= 20]
    left_out = [(case, case.forecast()) for case in modest]
    short = [case.cut(years) for case in rain for years in (slice(13), slice(-13, None))]
    later = [case.after(12) for case in rain]
    rows = {
        "60 % or more": (left_out, 0.6),
        "70 % or more": (left_out, 0.7),
        "60 % or more; rain, 12 other years": ([(c, c.forecast()) for c in short], 0.6),
        "60 % or more; rain, the first 12 years": ([(c, c.forecast()) for c in later], 0.6),
    }
    columns = "Share of all", "Stated", "Verified", "90 % coverage", "98 % coverage"
    print_head("High chances", "Outer terciles given", *columns)
    for name, (forecasts, least) in rows.items():
        counts = year_counts(dict(enumerate(case for case, _ in forecasts)))
        high, stated, hits, total = sum(
            case.high_chances(f, least) @ np.array([counts[y] for y in periods_of(case.y).years])
            for case, f in forecasts
        )
        lower, upper = 100 * np.quantile(hits[high > 0] / high[high > 0], [0.05, 0.95])
        sizes = [case.cells(case.y).size for case, _ in forecasts]
        held = ([case.coverage(f, level) for case, f in forecasts] for level in (0.9, 0.98))
        print_row(
            name,
            f"{100 * high[0] / total[0]:.2f} %",
            f"{100 * stated[0] / high[0]:.0f} %",
            f"{100 * hits[0] / high[0]:.0f} % ({lower:.0f} to {upper:.0f})",
            *(f"{100 * np.average(shares, weights=sizes):.1f} %" for shares in held),
        )


def main(words):
    def kept(rows):
        return {
            name: method
            for name, method in rows.items()
            if name == BASELINE or not words or any(word in name for word in words)
        }

    grids, others = {name: open_gridded(DATA, name) for name in GRIDDED}, dict(open_others(DATA))
    skill_table("Leave-one-out RPSS", grids, kept(ROWS))
    if DEFAULT in kept(ROWS):
        varied = dict(open_varied(DATA))
        cases = grids | others | varied
        groups = {"The eight set aside": SET_ASIDE, "The last fifteen": varied, "All": cases}
        skill = sets_table(cases, groups)
        short_table(varied)
        confident_table([case for name, case in cases.items() if skill[name] < 0.5])
        skill_table("Forward-only RPSS", grids, ALSO_FORWARD, cv="forward")
        checks_table(grids | others)


if __name__ == "__main__":
    main(sys.argv[1:])
