"""Global temperature, Mauna Loa CO₂ and the PDO, forecast from their own records.

Run as ``python examples/records.py FOLDER [OUTPUT]``, where FOLDER holds the published files:
HadCRUT5's global monthly summary series (Met Office), ``co2_mm_mlo.txt`` (NOAA GML) and
``ersst.v5.pdo.dat`` (NOAA NCEI).
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import xclimprob as xcp

if len(sys.argv) < 2:
    sys.exit(__doc__)
folder, output = Path(sys.argv[1]), Path(sys.argv[2] if len(sys.argv) > 2 else ".")
output.mkdir(parents=True, exist_ok=True)

temperature = xcp.open_cube(str(folder / "HadCRUT*global.monthly.nc"), variable="tas_mean").load()
temperature = temperature.drop_vars(["lat", "lon"]).assign_attrs(long_name="global anomaly")
columns = ["year", "month", "date", "co2", "adjusted", "days", "sd", "error"]
co2 = xcp.open_cube(folder / "co2_mm_mlo.txt", columns=columns, variable="co2", units="ppm")
pdo = xcp.open_cube(folder / "ersst.v5.pdo.dat").dropna("time").rename("PDO index")

figure, axes = pyplot.subplots(2, 2, figsize=(13, 8), layout="constrained")
co2.rename("Mauna Loa CO₂").prob.bsts_forecast(240).prob.plot(ax=axes[0, 0])
# An oscillation has no lasting slope.
pdo.sel(time=slice("1980", None)).prob.bsts_forecast(120, damping=0.5).prob.plot(ax=axes[0, 1])

# Neither covariate is known to 2045, so both are forecast, and their uncertainty is carried.
recent = temperature.sel(time=slice("1959", None))
covariates = {"log_co2": np.log(co2), "pdo": pdo}
paths = recent.prob.bsts_forecast(288, covariates=covariates, paths=2000)
print(paths[["coefficient", "coefficient_sd"]].to_pandas()[["coefficient", "coefficient_sd"]])

# Against the record's own 1850-1900, which lies before the years that were fitted.
preindustrial = temperature.sel(time=slice("1850", "1900")).mean().item()
summers = paths.prob.season("JJA")
summers.prob.plot(ax=axes[1, 0])
chance = summers.prob.exceedance(preindustrial + 1.5, over="time")
chance.assign_attrs(long_name="Chance of a summer 1.5 K above 1850-1900").prob.plot(ax=axes[1, 1])
print(f"Chance that a summer up to 2045 is 1.5 K above 1850-1900: {chance[-1].item():.0%}")

figure.savefig(output / "records.png", dpi=110)
# CO₂ rises as smoothly as a trend, so only the sum of those two parts is well known.
paths.prob.plot.components()[0].figure.savefig(output / "components.png", dpi=110)
