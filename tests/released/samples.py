"""Small files as version 0.2.0 saved them, and the numbers that it read off them.

Running this file writes the archive. Only that release may do so: a later one would record its
own faults as the truth. A release with a new file format adds an archive of its own.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import xclimprob as xcp

ARCHIVE = Path(__file__).with_name("0.2.0.tar.xz")
METHODS = ("shrinkage", "ols", "pcr", "cca", "logistic", "emos")
QUANTITIES = ("temperature", "rainfall")
PER_MODEL = [f"{quantity}_{method}" for quantity in QUANTITIES for method in METHODS]
PER_MODEL += ["two_predictors", "forward", "apcc"]
SEASONAL = [*PER_MODEL, "student", "mixture", "quantiles", "pmme", "one_year"]
OTHERS = ["bsts", "paths", "trend", "conformal", "ensemble", "constrained", "propagated"]


def products(name, opened):
    """What users read off each file."""
    if name == "terciles":
        return {"rpss": opened.prob.skill(hindcasts("rainfall")[1])["rpss"]}
    found = {
        "mean": opened.prob.mean(),
        "std": opened.prob.std(),
        "interval": opened.prob.interval(0.9),
        "exceedance": opened.prob.exceedance(np.round(float(opened.prob.mean().mean()))),
    }
    if name in SEASONAL or name == "bsts":
        found["terciles"] = opened.prob.tercile_probs()
        found["sample_terciles"] = opened.prob.tercile_probs(climatology="sample")
    if name in SEASONAL and name != "one_year":
        scores = opened.prob.skill()
        found |= {score: scores[score] for score in ("rpss", "crpss")}
    if name in PER_MODEL:
        for how in ("skill", "mean", "tpf"):
            found[how] = opened.prob.mme_combine(how).prob.tercile_probs()
        some = opened.isel(model=[0, 2], time=[-1])
        found["skill_of_some"] = some.prob.mme_combine().prob.interval(0.9)
    if name == "rainfall_ols":
        found["budget"] = opened.prob.error_budget()
    if name == "temperature_cca":
        found["modes"] = opened.prob.modes()["correlation"]
    return {key: plain(array) for key, array in found.items()}


def network_products(folder):
    past, _, covariates = _series()
    network = xcp.TFTModel.load(folder / "tft.nc").forecast(past, 3, covariates=covariates)
    storm = xcp.tutorial.storms(seasons=(2003, 2003), per_season=1)
    track = xcp.TrackModel.load(folder / "tracks.nc").forecast(storm, passes=4).isel(step=5)
    found = {"value": network["value"], "lat": track["lat"], "radius": track["radius_km"]}
    return {key: plain(array) for key, array in found.items()}


def plain(array):
    return array.transpose(*sorted(array.dims)).values.astype(np.float32)


def hindcasts(quantity):
    return xcp.tutorial.seasonal(quantity, models=3, members=4, years=14, shape=(2, 3))


def _series():
    return xcp.tutorial.nonlinear_series(stations=2, months=96, horizon=3)


def _forecasts():
    made = {}
    for quantity in QUANTITIES:
        models, obs = hindcasts(quantity)
        for method in METHODS:
            made[f"{quantity}_{method}"] = models.prob.regress_downscale(obs, method=method)
    index = models.isel(model=0, member=0, lat=0, lon=0, drop=True).rename("index")
    made["two_predictors"] = models.prob.regress_downscale(obs, predictors=[index.drop_attrs()])
    made["forward"] = models.prob.regress_downscale(obs, cv="forward")
    made["apcc"] = models.prob.regress_downscale(obs, method="ols", spread="apcc", cv=3)
    made["student"] = made["rainfall_shrinkage"].prob.mme_combine()
    made["mixture"] = made["temperature_ols"].prob.mme_combine("tpf")
    made["quantiles"] = made["rainfall_logistic"].prob.mme_combine("tpf")
    made["pmme"] = made["rainfall_ols"].prob.mme_combine("pmme")
    made["one_year"] = made["student"].isel(time=-1)
    made["terciles"] = made["student"].prob.tercile_probs()

    record = xcp.tutorial.warming_series(months=96, missing=0)[0]
    made["bsts"] = record.prob.bsts_forecast(3)
    made["paths"] = record.prob.bsts_forecast(3, paths=20)
    made["trend"] = xcp.tutorial.station_panel(stations=3, years=(1991, 2020)).prob.trend_forecast(
        2
    )
    stale = record[:60].prob.bsts_forecast(30).drop_vars("origin")
    made["conformal"] = stale.prob.conformalize(record)

    runs, obs = xcp.tutorial.cmip(scenarios=["ssp245"], members=2)
    change, years = runs.prob.change((2041, 2060), (1995, 2014)), (1981, 2024)
    made["ensemble"] = change.prob.mme_combine("family")
    trends = runs.prob.trend(years), obs.prob.trend(years)
    made["constrained"] = change.prob.constrain(*trends, error=0.01)
    made["propagated"] = xcp.propagate(
        lambda rain, share: rain * share, made["one_year"], (0.3, 0.1)
    )
    return made


def _write(folder):
    expected = {}
    for name, forecast in _forecasts().items():
        path = forecast.prob.save(folder / f"{name}.nc")
        for key, values in products(name, xr.load_dataset(path)).items():
            expected[f"{name}.{key}"] = values
    past, _, covariates = _series()
    network = xcp.TFTModel.fit(past, 3, covariates=covariates, hidden=4, max_steps=10)
    network.save(folder / "tft.nc")
    tracks = xcp.tutorial.storms(seasons=(2001, 2002))
    xcp.TrackModel.fit(tracks, folds=2, epochs=1).save(folder / "tracks.nc")
    # Coarse weights make the file ten times smaller.
    stored = xr.load_dataset(folder / "tracks.nc")
    for weights in stored.data_vars.values():
        if weights.size > 10_000:
            weights.values[...] = np.round(8 * weights.values) / 8 + 0.0
    stored.to_netcdf(folder / "tracks.nc")
    xcp.TrackModel.load(folder / "tracks.nc").save(folder / "tracks.nc")
    expected |= {f"networks.{key}": values for key, values in network_products(folder).items()}
    np.savez(folder / "expected.npz", **expected)


if __name__ == "__main__":
    assert xcp.__version__ == "0.2.0" and not hasattr(xcp, "Downscaler")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(ARCHIVE, "w:xz") as archive:
        _write(Path(scratch))
        for file in sorted(Path(scratch).iterdir()):
            archive.add(file, file.name)
