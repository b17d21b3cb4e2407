"""Saved maps as CDO needs them, and in CDO itself where it is installed."""

import io
import shutil
import subprocess

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp

PRODUCTS = {
    "terciles": lambda f: f.prob.tercile_probs(),
    "latest": lambda f: f.prob.tercile_probs().isel(time=-1),
    "mean": lambda f: f.prob.mean(),
    "years": lambda f: f.prob.mean().assign_coords(time=f["time"].dt.year.values),
    "quantiles": lambda f: f.prob.quantile([0.1, 0.5]).chunk(lat=2),
    "intervals": lambda f: f.prob.interval([0.5, 0.9]),
    "exceedance": lambda f: f.prob.exceedance([-1.0, 1, 400]).transpose("lon", ...),
    "scores": lambda f: f.prob.skill(scores=["rpss", "roc_area"], dim="time"),
}


@pytest.fixture(scope="module", params=["one lead", "two leads"])
def forecast(request):
    models, obs = xcp.tutorial.seasonal("rainfall", models=1, members=3, shape=(3, 4))
    if request.param == "two leads":
        later = models.roll(time=1).assign_coords(lead=3)
        models = xr.concat([models, later], "lead")
    obs[:, 0, 0] = np.nan
    return models.prob.regress_downscale(obs).prob.mme_combine()


@pytest.fixture(scope="module", params=PRODUCTS)
def saved(request, forecast, tmp_path_factory):
    product = PRODUCTS[request.param](forecast)
    path = product.prob.save(tmp_path_factory.mktemp("cdo") / "product.nc")
    return path, product.compute() if isinstance(product, xr.Dataset) else product.to_dataset()


def fields(path, name):
    """What CDO is to show of a variable: itself or its copies, in order."""
    with netCDF4.Dataset(path) as file:
        copies = [k for k, v in file.variables.items() if getattr(v, "copy_for_cdo_of", 0) == name]
        return {key: file[key].dimensions for key in copies or [name]}


def in_cdos_order(array):
    others = sorted(set(array.dims) - {"time", "lat", "lon"}, key=array.dims.index)
    others.sort(key=lambda dim: dim == "lead")
    return array.transpose(*others[:-1], "time", *others[-1:], "lat", "lon", missing_dims="ignore")


def test_every_value_is_in_a_field_of_time_level_and_grid(saved):
    path, product = saved
    reopened = xr.load_dataset(path)
    for name, array in product.items():
        shown = fields(path, name)
        for dims in shown.values():
            assert dims[-2:] == ("lat", "lon") and len(set(dims) - {"time"}) <= 3
            assert "time" not in dims[1:]
        values = np.ravel([reopened[key] for key in shown])
        np.testing.assert_array_equal(values, np.ravel(in_cdos_order(array)))
        assert "climatology" not in reopened[name].attrs


def test_xarray_and_open_cube_see_the_same_content(saved, tmp_path):
    path, product = saved
    again = xr.load_dataset(path).prob.save(tmp_path / "again.nc")
    for reopened in map(xr.load_dataset, (path, again)):
        assert list(reopened) == list(product)
        for name, array in product.items():
            xr.testing.assert_equal(reopened[name], array, check_dim_order=False)
    if "time" in array.dims:
        cube = xcp.open_cube(path)
        np.testing.assert_array_equal(cube.transpose(*array.dims), array)
        np.testing.assert_array_equal(cube["time"], array["time"])
    table = pd.read_csv(xr.load_dataset(path).prob.save(tmp_path / "again.csv"))
    assert table.shape == pd.read_csv(product.prob.save(tmp_path / "first.csv")).shape


@pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO")
def test_cdo_reads_the_times_grid_and_values(saved):
    def cdo(*words):
        return subprocess.run(["cdo", "-s", *words, path], check=True, capture_output=True).stdout

    path, product = saved
    names = [key for name in product for key in fields(path, name)]
    assert sorted(cdo("showname").decode().split()) == sorted(names)
    assert b"lonlat" in cdo("sinfon") and cdo("output", "-fldmean")
    text = cdo("outputtab,name:40,date,lat,lon,value:16,nohead", "-setmisstoc,-7")
    table = pd.read_csv(io.BytesIO(text), sep=r"\s+", names=["name", "date", "lat", "lon", "value"])
    for name, array in product.items():
        rows = pd.concat(table[table["name"] == key] for key in fields(path, name))
        array = in_cdos_order(array).fillna(-7)
        np.testing.assert_allclose(rows["value"], np.ravel(array), rtol=1e-5, atol=1e-30)
        for axis in ("lat", "lon"):
            expected = np.ravel(array[axis].broadcast_like(array))
            np.testing.assert_allclose(rows[axis], expected, atol=1e-3)
        if "time" in array.coords:
            times = np.ravel(array["time"].broadcast_like(array)).astype(str)
            width = min(10, len(times[0]))
            assert list(rows["date"].str[:width]) == [time[:width] for time in times]


def test_saved_probabilities_remember_their_climatology(tmp_path):
    models, obs = xcp.tutorial.seasonal(models=1, shape=(2, 2))
    probs = (models[0] + 5).prob.tercile_probs()
    path = probs.prob.save(tmp_path / "raw.nc")
    expected = probs.prob.skill(obs, scores="rpss")
    for reopened in (xr.load_dataarray(path), xcp.open_cube(path)):
        found = reopened.prob.skill(obs, scores="rpss")
        assert float(found["rpss"]) == pytest.approx(expected["rpss"].item())
        assert found.attrs["climatology"] == expected.attrs["climatology"]
