"""Writing compressed NetCDF and Zarr that follow the CF conventions."""

import contextlib
import errno
import json
import math
import re
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask
import numpy as np
import xarray as xr

from xclimprob.cube.units import canonical
from xclimprob.errors import require

_CHUNK_BYTES = 4 * 2**20
_SIGNATURE = "Written by xclimprob"
_COORDINATES: dict[Hashable, dict[str, str]] = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
    "station": {"cf_role": "timeseries_id"},
    "member": {"long_name": "ensemble member"},
    "lead": {"long_name": "whole months from the start to the target's first month"},
    "months": {"long_name": "length of the target in months"},
}
# These describe how an input was stored, and would corrupt a result.
_STALE = frozenset(
    ("_FillValue", "missing_value", "scale_factor", "add_offset", "valid_range", "valid_min"),
) | {"valid_max", "actual_range", "coordinates", "_Unsigned"}


def with_cf_metadata(dataset: xr.Dataset) -> xr.Dataset:
    """A copy with the attributes that CF asks for, all of types that a file can hold."""
    names = {*dataset.variables, *dataset.dims}
    dataset = dataset.rename({n: str(n).replace("/", "_") for n in names if "/" in str(n)}).copy()
    for name, variable in dataset.variables.items():
        attrs = {k: v for k, v in _storable(variable.attrs).items() if k not in _STALE}
        for link in ("bounds", "grid_mapping"):
            if attrs.get(link, name) not in dataset.variables:
                del attrs[link]
        if "units" in attrs:
            attrs["units"] = canonical(attrs["units"])
        if attrs.get("units") == "":
            del attrs["units"]
        if attrs.get("standard_name") == "lwe_pecipitation_rate":  # As the IRI Data Library has it.
            attrs["standard_name"] = "lwe_precipitation_rate"
        if _holds_dates(variable):
            attrs = {k: v for k, v in attrs.items() if k not in ("units", "calendar")}
            attrs |= {"standard_name": "time"} if name == "time" else {}
        elif name in ("lat", "lon"):
            attrs |= _COORDINATES[name]
        variable.attrs = {"long_name": str(name).replace("_", " "), **_COORDINATES.get(name, {})}
        variable.attrs |= attrs
    attrs = _storable(dataset.attrs)
    first = next(iter(dataset.data_vars.values()))
    earlier = [
        line for line in str(attrs.get("history", "")).splitlines() if _SIGNATURE not in line
    ]
    dataset.attrs = attrs | {
        "Conventions": "CF-1.8",
        "title": attrs.get("title", attrs.get("quantity", first.attrs["long_name"])),
        "history": "\n".join([*earlier, f"{_SIGNATURE} {version('xclimprob')}"]),
    }
    return dataset


def _holds_dates(variable: xr.Variable) -> bool:
    if variable.dtype.hasobject and variable.size and variable.chunks is None:
        return hasattr(variable.values.flat[0], "calendar")
    return variable.dtype.kind == "M"


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    stored = {}
    for key, value in attrs.items():
        if isinstance(value, bool | np.bool_):
            value = str(value).lower()
        elif isinstance(value, list | tuple | np.ndarray):
            numeric = all(isinstance(item, int | float | np.number) for item in np.ravel(value))
            value = (
                np.ravel(value) if numeric else json.dumps(np.ravel(value).tolist(), default=str)
            )
        elif not isinstance(value, str | int | float | np.number | None):
            value = json.dumps(value, default=str) if isinstance(value, dict) else str(value)
        if value is not None:
            stored[re.sub(r"\W", "_", str(key))] = value
    return stored


def _encoding(dataset: xr.Dataset, name: Hashable) -> dict[str, Any]:
    variable = dataset.variables[name]
    encoding: dict[str, Any] = {"_FillValue": None} if name in dataset.dims else {}
    if _holds_dates(variable):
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
        pieces = math.ceil(shape[axis] / max(1, _CHUNK_BYTES // inner))
        shape[axis] = math.ceil(shape[axis] / pieces)
    return tuple(shape)


def _is_text(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "UOT" and isinstance(variable.values.flat[0], str)


def write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    """xarray lays the file out and writes its small variables; the large ones follow."""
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
    # HDF5 knows a variable by another name if that is a dimension's, or is not plain text.
    large = {n for n in encoding if "zlib" in encoding[n] and n not in dataset.dims}
    writer = _SettingAside({name for name in map(str, large) if name.isascii()})
    try:
        with (
            contextlib.closing(xr.backends.NetCDF4DataStore.open(path, "w")) as store,
            dask.config.set(scheduler="synchronous"),
        ):
            dataset.dump_to_store(store, writer=writer, encoding=encoding)
        if writer.arrays:
            from xclimprob.io.deflate import fill_compressed

            fill_compressed(path, writer.arrays)
    except RuntimeError as error:
        raise OSError(errno.EIO, f"{error}; is the disk full?") from error


@dataclass
class _SettingAside:
    """Stands in for xarray's array writer, and keeps the encoded arrays of some variables."""

    names: set[str]
    arrays: dict[str, Any] = field(default_factory=dict)

    def add(self, source: Any, target: Any) -> None:
        if target.variable_name in self.names:
            self.arrays[target.variable_name] = source
        elif dask.is_dask_collection(source):
            source.store(target)
        else:
            target[...] = source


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
    dataset.to_zarr(path, mode="w-", zarr_format=2, consolidated=True, encoding=encoding)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in (".zgroup", ".zarray", "zarr.json"))


def is_foreign(path: Path) -> bool:
    """Whether this is a gridded file or store that did not come from xclimprob."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(4)
        if start == b"GRIB" or not start.startswith((b"\x89HDF", b"CDF")):
            return start == b"GRIB"
    elif not is_zarr(path):
        return False
    engine = "zarr" if path.is_dir() else "netcdf4"
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            xr.open_dataset(path, engine=engine, decode_cf=False) as found,
        ):
            attrs = found.attrs
    except (OSError, ValueError):
        return path.is_dir()
    return "xclimprob_format" not in attrs and _SIGNATURE not in str(attrs.get("history"))
