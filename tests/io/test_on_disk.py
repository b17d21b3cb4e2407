import os
import subprocess
import sys

import dask
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp
from tests.io.gridded_files import write_grib
from xclimprob.io.open import netcdf_store

NAMES = ["a.nc", "a.zarr", "a.grib", "tas_Amon_A_historical_r1i1p1f1_gn.nc"]


def field(year=1990):
    coords = {"time": pd.date_range(str(year), periods=3, freq="MS"), "lat": [0, 1], "lon": [0, 1]}
    return xr.DataArray(np.full((3, 2, 2), year - 1700.0), coords, name="tas")


def write(path, year):
    if path.suffix == ".grib":
        keys = {"paramId": 167, "dataType": "an"}
        write_grib(
            path, [(keys | {"dataDate": 10000 * y + 101}, y - 1700) for y in (year, year + 1)]
        )
    elif path.suffix == ".zarr":
        field(year).to_zarr(path, mode="w", zarr_format=2)
    else:
        field(year).to_netcdf(path)
    for file in (path, *path.rglob("*")):
        os.utime(file, (year, year))


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_is_replaced_after_opening_is_refused(tmp_path, name):
    path, opener = tmp_path / name, xcp.open_cmip if "Amon" in name else xcp.open_cube
    write(path, 1990)
    old = opener(path)
    assert old.min() == 290 and opener(path).data.name == old.data.name
    write(path, 1991)
    with pytest.raises(xcp.InputError, match=f"{name}.*has changed"):
        old.compute()
    assert opener(path).min() == 291 and opener(path).data.name != old.data.name


def test_one_file_read_in_two_ways_gives_two_arrays(tmp_path):
    values = np.arange(8.0).reshape(2, 2, 2)
    xr.DataArray(values, {"year": [1990, 1991]}, ("a", "b", "year")).to_netcdf(tmp_path / "f.nc")
    ways = [{"model": first, "member": second} for first, second in ("ab", "ba")]
    one, other = dask.compute(*(xcp.open_cube(tmp_path / "f.nc", roles=roles) for roles in ways))
    np.testing.assert_array_equal(one, values)
    np.testing.assert_array_equal(other, values.swapaxes(0, 1))


def test_attributes_of_a_classic_file_may_have_any_name(tmp_path):
    attrs = dict.fromkeys(("variables", "dimensions", "data", "fp"), "é")
    dataset = field().assign_attrs(attrs).to_dataset().assign_attrs(attrs)
    dataset.to_netcdf(tmp_path / "a.nc", format="NETCDF3_CLASSIC", engine="netcdf4")
    np.testing.assert_array_equal(xcp.open_cube(tmp_path / "a.nc"), field())


def test_strings_can_be_read_while_xarray_holds_the_file(tmp_path):
    labels = {"expver": ("time", np.array(["0001"] * 3, object)), "note": np.array("é", object)}
    field().assign_coords(labels).to_netcdf(tmp_path / "a.nc")
    notebook = (
        "import netCDF4, xarray as xr, xclimprob as xcp\n"
        "held = [xr.open_dataset('a.nc')]\n"
        "for n in range(4):\n"
        "    cube = xcp.open_cube('a.nc')\n"
        "    held.append(netCDF4.Dataset(f'{n}.nc', 'w'))\n"
        "    assert cube.mean() == 290 and cube.note == '\\xe9'\n"
    )
    subprocess.run([sys.executable, "-c", notebook], cwd=tmp_path, check=True)


@pytest.mark.parametrize("size", [10**9, 9 * 10**7])
def test_absurd_dimensions_are_refused_at_once(tmp_path, size):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = [file.createDimension(name, size).name for name in ("lat", "lon")]
        file.createVariable("tas", "f4", dims, chunksizes=(10, 10))
    with pytest.raises(xcp.InputError, match=r"a\.nc.*The limits are"):
        xcp.open_cube(tmp_path / "a.nc")


@pytest.mark.parametrize("error", [AttributeError, RuntimeError, MemoryError])
def test_an_error_of_our_own_is_not_blamed_on_the_file(tmp_path, monkeypatch, error):
    def fail(*_):
        raise error("ours")

    write(tmp_path / "a.nc", 1990)
    cube = xcp.open_cube(tmp_path / "a.nc")
    monkeypatch.setattr(netcdf_store._Reader, "__call__", fail)
    monkeypatch.setattr(netcdf_store, "require_sane_size", fail)
    for call in (cube.compute, lambda: xcp.open_cube(tmp_path / "a.nc")):
        with pytest.raises(error, match="ours"):
            call()
