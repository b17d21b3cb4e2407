"""How often 5 % tests reject on days and weeks without skill, and how often 90 % ranges hold 0.

Targets of two weeks start every third day, so each overlaps eight others. They begin two weeks
after the start, when the observations before it tell next to nothing.
"""

import xarray as xr

import xclimprob as xcp

PLACES = 300


def rates(result: xr.DataArray, null: float) -> str:
    _, lower, upper, p_value = result.transpose("statistic", ...)
    held = ((lower < null) & (upper > null)).mean()
    return f"{100 * (p_value < 0.05).mean():.1f} % / {100 * held:.0f} %"


for quantity in ("temperature", "rainfall"):
    for years in (2, 4, 6):
        sizes = {"models": 1, "members": 4, "days": 28, "every": 3, "shape": (1, PLACES)}
        runs, obs = xcp.tutorial.subseasonal(
            quantity, years=years, horizon=0, smoothness=0, **sizes
        )
        runs = runs.prob.window(days=(15, 28)).isel(model=0)
        options = {"dim": "time", "draws": 100}
        # Two halves of one ensemble are equally good.
        halves = runs[:2].prob.compare(runs[2:], obs, scores=["rpss", "crpss"], **options)
        raw = runs.prob.significance(obs, scores=["pearson", "groc"], **options)
        fitted = runs.prob.regress_downscale(obs).prob.significance(scores="rpss", **options)
        row = {f"difference in {name}": rates(halves[name], 0) for name in halves}
        row |= {"pearson": rates(raw["pearson"], 0), "groc": rates(raw["groc"], 0.5)}
        row["fitted rpss"] = rates(fitted["rpss"], 0).partition(" /")[0]
        print(quantity, years, "years", row, flush=True)
