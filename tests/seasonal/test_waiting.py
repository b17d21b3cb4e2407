"""A large per-model forecast is computed when first read, and nothing but the time shows that."""

import pickle

import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.engine import limits
from xclimprob.engine.deferred import unread_together
from xclimprob.seasonal.methods.table import Method

MODELS, OBS = xcp.tutorial.seasonal("rainfall", models=3, members=4, years=14, shape=(4, 5))


@pytest.fixture(scope="module")
def at_once():
    return MODELS.prob.regress_downscale(OBS)


@pytest.fixture
def waiting(at_once, monkeypatch):
    monkeypatch.setattr(limits, "DEFERRED", 0)
    forecast = MODELS.prob.regress_downscale(OBS)
    assert unread_together(forecast, "mu", "sigma")
    return forecast


READS = {
    "whole": lambda f: f,
    "copy": lambda f: f.copy(deep=True),
    "pickle": lambda f: pickle.loads(pickle.dumps(f)),
    "chunks": lambda f: f.chunk(lat=2),
    "selection": lambda f: f.isel(model=[2, 0], lat=slice(None, None, -1), time=-1),
    "points": lambda f: f.isel(
        lat=xr.DataArray([0, 2], dims="p"), lon=xr.DataArray([1, 0], dims="p")
    ),
    "transposed": lambda f: f.transpose("lon", ...),
    "masked": lambda f: f.where(f.lat > f.lat[0]),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_it_is_the_same_forecast(waiting, at_once, read):
    found, wanted = read(waiting), read(at_once)
    combined = found.prob.mme_combine()
    xr.testing.assert_identical(combined.compute(), wanted.prob.mme_combine().compute())
    xr.testing.assert_identical(found.compute(), wanted.compute())
    assert dict(found.dtypes) == dict(wanted.dtypes)


def test_xarray_writes_it(waiting, at_once, tmp_path):
    waiting.to_netcdf(tmp_path / "each.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "each.nc")["mu"], at_once["mu"])


def test_the_default_chain_never_fits_each_model(waiting, monkeypatch):
    monkeypatch.setattr(Method, "fit", None)
    weights = dict(zip(MODELS.model.values, [1, 0, 2], strict=True))
    for forecast in (waiting, waiting.isel(time=-1), waiting.transpose("lon", ...)):
        assert forecast.prob.mme_combine(weights=weights).prob.tercile_probs().notnull().any()


def set_item(f):
    f["mu"][0] = 5


def set_values(f):
    f["sigma"].values[0] *= 2


def swap(f):
    f["mu"] = f["sigma"]


def relabel(f):
    f["time"] = np.roll(f["time"].values, 1)


@pytest.mark.parametrize("edit", [set_item, set_values, swap, relabel])
def test_an_edit_is_noticed_and_changes_nothing_else(waiting, at_once, edit):
    copy, combined = waiting.copy(deep=True), waiting.prob.mme_combine()
    edit(waiting)
    with pytest.raises(xcp.InputError, match="changed"):
        waiting.prob.mme_combine()
    for name in ("flag", "training_observed", "power"):
        waiting[name][...] = 1
    xr.testing.assert_identical(copy, at_once)
    xr.testing.assert_identical(combined, at_once.prob.mme_combine())


def test_a_mistaken_real_time_run_is_warned_of_at_once(waiting):
    with pytest.warns(xcp.DataWarning, match="far outside"):
        MODELS.where(MODELS.time < MODELS.time[-1], 100 * MODELS).prob.regress_downscale(OBS)
