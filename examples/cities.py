"""Seven-year outlooks for US cities, and the backtest that supports them.

Run as ``python examples/cities.py TABLE [OUTPUT]``. TABLE has a row per station and year, with
``lat``, ``lon`` and the annual indices of Lai and Dzombak's city records.
"""

import sys
from pathlib import Path

import xarray as xr

import xclimprob as xcp

if len(sys.argv) < 2:
    sys.exit(__doc__)
table, output = Path(sys.argv[1]), Path(sys.argv[2] if len(sys.argv) > 2 else ".")
output.mkdir(parents=True, exist_ok=True)

units = {"Avg.Temp": "degF", "CoDD": "degF day", "Tot.Prcp": "in", "TXx": "degF"}
cities = xr.Dataset(
    {name: xcp.open_cube(table, variable=name, units=units[name]) for name in units}
)

scores = xcp.backtest(
    lambda train, horizon: train.prob.trend_forecast(horizon),
    cities,
    cutoffs=[2005, 2008, 2011],
    horizon=7,
)
print(scores[["overall_mae_skill", "overall_crpss", "overall_coverage"]].to_pandas().round(3))
print(f"Score {scores['score'].item():.1f}")
scores.prob.save(output / "city_scores.csv")

outlook = cities.prob.trend_forecast(7)
outlook.prob.quantile([0.05, 0.5, 0.95]).prob.save(output / "city_outlook.csv")
first = outlook.isel(station=0).sel(variable="CoDD")
first.prob.plot().figure.savefig(output / "city_outlook.png", dpi=110)
