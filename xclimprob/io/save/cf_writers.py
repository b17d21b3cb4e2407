"""Writing compressed NetCDF and Zarr that follow the CF conventions."""

import errno
import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.engine import limits
from xclimprob.engine.scheduler import compute, in_this_thread
from xclimprob.errors import require
from xclimprob.io.save.cdo_layout import for_cdo
from xclimprob.io.save.cf_metadata import holds_dates, with_cf_metadata


def _encoding(dataset: xr.Dataset, name: Hashable) -> dict[str, Any]:
    variable = dataset.variables[name]
    encoding: dict[str, Any] = {"_FillValue": None} if name in dataset.dims else {}
    if holds_dates(variable):
        return encoding | {"units": "days since 1970-01-01", "dtype": "float64"}
    if variable.dtype == np.float16:
        return encoding | {"dtype": "float32"}
    if variable.dtype.kind in "iu" and variable.dtype.name not in ("int8", "int16", "int32"):
        # CF 1.8 has no 64-bit or unsigned integers.
        small = variable.dtype.itemsize < 4 or (
            variable.chunks is None and np.abs(variable.values).max(initial=0) < 2**31
        )
        return encoding | ({"dtype": "int32"} if small else {})
    return encoding


def _chunk_shape(variable: xr.Variable) -> tuple[int, ...]:
    """The array's own chunks, cut along the leading dimensions until each is quick to read."""
    shape = [max(sizes) for sizes in variable.chunks] if variable.chunks else list(variable.shape)
    for axis in range(len(shape)):
        inner = math.prod(shape[axis + 1 :]) * variable.dtype.itemsize
        pieces = math.ceil(shape[axis] / max(1, limits.BATCH // inner))
        shape[axis] = math.ceil(shape[axis] / pieces)
    return tuple(shape)


def _is_text(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "UOT" and isinstance(variable.values.flat[0], str)


def write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    dataset = for_cdo(dataset)
    encoding = {name: _encoding(dataset, name) for name in dataset.variables}
    for name, variable in dataset.variables.items():
        if variable.size > 1000 and variable.dtype.kind in "fiub":
            # Higher levels take several times as long to gain a few per cent.
            encoding[name] |= {"zlib": True, "complevel": 1, "shuffle": True}
            encoding[name]["chunksizes"] = _chunk_shape(variable)
        elif variable.dims in ((), (name,)) and variable.size and _is_text(variable):
            # CF wants a dimension's own variable to hold numbers, or else characters. And the
            # NetCDF library crashes when a file with a scalar string is open more than once.
            encoding[name] |= {"dtype": "S1", "char_dim_name": f"{name}_characters"}
    # HDF5 knows a variable by another name if that is a dimension's.
    large = [name for name in encoding if "zlib" in encoding[name] and name not in dataset.dims]
    try:
        if not (large and _written_quickly(dataset, path, encoding, large)):
            with in_this_thread():
                dataset.to_netcdf(path, engine="netcdf4", encoding=encoding)
    except RuntimeError as error:
        raise OSError(errno.EIO, f"{error}; is the disk full?") from error


def _written_quickly(*arguments: Any) -> bool:
    """False if ISA-L is missing, or xarray has changed; the slow way gives the same values."""
    try:
        from xclimprob.io.save.deflate import write_compressed

        write_compressed(*arguments)
    except (ImportError, AttributeError, TypeError):
        return False
    return True


def prepare_zarr(dataset: xr.Dataset) -> xr.Dataset:
    require("zarr", "cluster")
    return with_cf_metadata(dataset)


def write_zarr(dataset: xr.Dataset, path: Path) -> None:
    """Version 2 of the format, which has settled types for text and which most tools read."""
    dataset = dataset.copy()
    encoding = {name: _encoding(dataset, name) for name in dataset.variables}
    for name, variable in dataset.variables.items():
        if variable.chunks:
            even = tuple(max(sizes) for sizes in variable.chunks)
            variable.data = variable.data.rechunk(even)
        elif variable.size > 1000 and name not in dataset.dims:
            encoding[name]["chunks"] = _chunk_shape(variable)
    # Looking for empty chunks takes longer than compressing them.
    options: dict[str, Any] = {"zarr_format": 2, "consolidated": True, "write_empty_chunks": True}
    if any(variable.chunks is not None for variable in dataset.variables.values()):
        compute(dataset.to_zarr(path, mode="w-", encoding=encoding, compute=False, **options))
    else:
        dataset.to_zarr(path, mode="w-", encoding=encoding, **options)
