"""Mid-century global warming from CMIP6, by family and constrained by the observed trend.

Run as ``python examples/cmip_warming.py TABLE HADCRUT [OUTPUT]``. TABLE holds each run's annual
global mean temperature, with the columns source_id, member_id, experiment_id, year and tas_degC.
HADCRUT is the Met Office's HadCRUT5 global monthly summary series, as NetCDF.
"""

import sys
from pathlib import Path

import xclimprob as xcp

if len(sys.argv) < 3:
    sys.exit(__doc__)
runs = xcp.open_cmip(sys.argv[1])
obs = xcp.open_cube(sys.argv[2], variable="tas_mean").compute()
output = Path(sys.argv[3] if len(sys.argv) > 3 else ".")

change = runs.prob.change((2041, 2060), (1995, 2014))
print(change.prob.model_counts().reset_coords(drop=True).to_pandas().round(1), end="\n\n")

years = (1981, 2021)
past = runs.prob.trend(years)
forecasts = {
    "By family": change.prob.mme_combine("family"),
    "Constrained": change.prob.constrain(past, obs.prob.trend(years), error=0.01),
}
for name, forecast in forecasts.items():
    print(
        name, forecast.prob.quantile([0.05, 0.5, 0.95]).to_pandas().round(2), sep="\n", end="\n\n"
    )

test = change.prob.perfect_model_test("constrain", past)
print(test[["crpss", "coverage"]].reset_coords(drop=True).to_pandas().round(2), end="\n\n")

middle = forecasts["Constrained"].sel(scenario="ssp245")
print(middle.prob.statement([1.0, 1.5]))
choice = middle.prob.decide(
    {
        "low wall": {"cost": 50, "damage": {1.25: 200, 1.5: 500}},
        "medium wall": {"cost": 80, "damage": {1.5: 300}},
        "high wall": {"cost": 120},
    }
)
print(f"Best: {choice['best'].item()}, at an expected cost of {choice['expected_cost'].min():.0f}")
print("Wrote", runs.prob.report(output / "warming.html", obs, threshold=1.5))
