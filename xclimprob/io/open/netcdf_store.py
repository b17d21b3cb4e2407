"""A NetCDF file as xarray reads it, but open only while it is being read."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.io.open.netcdf_bytes import read_values
from xclimprob.io.open.netcdf_storage import (
    Storage,
    classic_storage,
    has_whole_rows,
    hdf5_storage,
    hdf5_variable,
)
from xclimprob.io.open.on_disk import guarded, require_sane_size, stamp_of

_FILTERS = ("zlib", "szip", "zstd", "bzip2", "blosc", "shuffle", "fletcher32")
# The library is quicker for a smaller variable.
_SMALLEST_VARIABLE = 2**20


class Store(xr.backends.AbstractDataStore):
    """The undecoded variables, for ``xr.open_dataset(store, engine="store")``.

    A variable has ``direct`` in its encoding if any band of it is cheap to read.
    """

    def __init__(self, variables: dict[Any, xr.Variable], attrs: dict[Any, Any]) -> None:
        self.variables, self.attrs = variables, attrs

    @classmethod
    def open(cls, path: str | Path) -> "Store":
        source = str(path if "://" in str(path) else Path(path).absolute())
        stamp = stamp_of(source)
        with xr.backends.NetCDF4DataStore.open(source) as file:
            variables, attrs = map(dict, file.load())
            require_sane_size(variables)
            for name, variable in variables.items():
                numbers = variable.dtype.kind in "fiu" and not file.is_remote
                as_bytes = numbers and variable.nbytes >= _SMALLEST_VARIABLE
                reader = _Reader(file, source, name, variable, as_bytes)
                if variable.encoding["dtype"] is str and not file.is_remote:
                    variables[name] = variable.copy(deep=False, data=reader.texts())
                elif variable.dims in ((), (name,)):
                    variable.load()
                else:
                    if as_bytes and not any(map(variable.encoding.get, _FILTERS)):
                        chunk = variable.encoding.get("chunksizes") or variable.shape
                        variable.encoding["direct"] = has_whole_rows(
                            variable.shape, chunk, variable.dtype
                        )
                    variables[name] = guarded(variable, source, stamp, reader)
        return cls(variables, attrs)

    def get_variables(self) -> dict[Any, xr.Variable]:
        return self.variables

    def get_attrs(self) -> dict[Any, Any]:
        return self.attrs


@dataclass
class _Reader:
    """One variable's stored values, straight from the bytes or through the library's ``file``."""

    file: Any
    source: str
    name: str
    variable: xr.Variable
    as_bytes: bool

    @functools.cached_property
    def storage(self) -> Storage | None:
        if self.file.format.startswith("NETCDF3"):
            return classic_storage(self.source, self.name, self.variable.shape, self.variable.dtype)
        # h5py and the NetCDF library may share one HDF5, which is not safe on threads.
        with self.file.lock:
            return hdf5_storage(self.source, self.name)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, so that a job looks the same before and after it has run."""
        return {name: value for name, value in vars(self).items() if name != "storage"}

    def __call__(self, key: tuple[Any, ...]) -> np.ndarray:
        shape, dtype = self.variable.shape, self.variable.dtype
        if self.as_bytes and self.storage is not None and self.storage.shape == shape:
            wanted = [np.arange(size)[index] for size, index in zip(shape, key, strict=True)]
            if all(positions.size for positions in wanted):
                values = read_values(self.source, self.storage, list(map(np.atleast_1d, wanted)))
                values = values.astype(dtype, copy=False)  # Classic files are big-endian.
                return values.reshape([positions.size for positions in wanted if positions.ndim])
        try:
            return self.variable[key].values
        finally:
            # An open file holds a cache of up to 64 MB.
            if not self.file.is_remote:
                self.file.close()

    def texts(self) -> np.ndarray:
        """Strings are read through h5py.

        The NetCDF library crashes on opening a file that is open already, if a third handle has
        read strings from it and been closed (Unidata/netcdf-c#2510).
        """
        with self.file.lock, hdf5_variable(self.source, self.name) as stored:
            if stored is not None:
                texts = np.full(self.variable.shape, "", object)
                # Along an unlimited axis, only what was written is stored.
                written: Any = (*map(slice, stored.shape), ...)
                texts[written] = stored.asstr("utf-8", "replace")[()]
                return texts
        return self.variable.values
