"""Monsoon rainfall from two NMME models: a tercile map, and how far to trust it.

Usage: python south_asia.py FOLDER, with the models' and CHIRPS files from the IRI Data Library.
"""

import sys

import xclimprob as xcp

if len(sys.argv) != 2:
    sys.exit(__doc__)
models = xcp.open_models(f"{sys.argv[1]}/C*.PRCP.nc")
obs = xcp.open_cube(f"{sys.argv[1]}/UCSB.PRCP.nc")
forecast = models.prob.regress_downscale(obs).prob.mme_combine().compute()

forecast.prob.tercile_probs().isel(time=-1).prob.plot().figure.savefig("terciles.png", dpi=150)
print(forecast.prob.skill(scores=["rpss", "crpss"]).to_pandas())
print(forecast.prob.calibration().coverage.to_pandas())
