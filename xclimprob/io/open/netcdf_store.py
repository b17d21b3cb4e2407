"""xarray's NetCDF backend, with large variables read by `io.open.netcdf_bytes`."""

import errno
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper
from xarray.core import indexing

from xclimprob.engine.buffers import recycled
from xclimprob.io.open.netcdf_bytes import read_values
from xclimprob.io.open.netcdf_storage import has_whole_rows, stamp_of

_FILTERS = ("zlib", "szip", "zstd", "bzip2", "blosc", "shuffle", "fletcher32")
# The library is quicker for a smaller variable.
_SMALLEST_VARIABLE = 2**20


class Store(xr.backends.NetCDF4DataStore):
    """A variable has ``direct`` in its encoding if any band of it is cheap to read."""

    def open_store_variable(self, name: str, var: Any) -> xr.Variable:
        variable: xr.Variable = super().open_store_variable(name, var)
        if variable.dtype.kind not in "fiu" or self.is_remote or variable.dims in ((), (name,)):
            return variable
        encoding, shape = variable.encoding, variable.shape
        as_bytes = variable.nbytes >= _SMALLEST_VARIABLE and self.format != "NETCDF3_64BIT_DATA"
        if as_bytes:
            whole_rows = has_whole_rows(shape, encoding.get("chunksizes") or shape, variable.dtype)
            encoding["direct"] = whole_rows and not any(map(encoding.get, _FILTERS))
        data: Any = indexing.LazilyIndexedArray(_Array(name, self, as_bytes))
        return xr.Variable(variable.dims, data, variable.attrs, encoding)


class _Array(NetCDF4ArrayWrapper):
    def __init__(self, name: str, store: Store, as_bytes: bool) -> None:
        super().__init__(name, store)
        self.path, self.as_bytes = Path(store._filename).absolute(), as_bytes
        self.stamp = stamp_of(self.path)

    def _getitem(self, key: tuple[Any, ...]) -> Any:
        # Another file's values would get this one's coordinates, scale and offset.
        if stamp_of(self.path) != self.stamp:
            raise OSError(errno.ESTALE, "The file has changed; open it again", str(self.path))
        if not self.as_bytes:
            return super()._getitem(key)
        wanted = [np.arange(size)[index] for size, index in zip(self.shape, key, strict=True)]
        values = read_values(self.path, self.variable_name, list(map(np.atleast_1d, wanted)))
        if values is None:
            return super()._getitem(key)
        if values.dtype != self.dtype:  # Classic files are big-endian.
            values, stored = recycled(values.shape, self.dtype), values
            values[...] = stored
        return values.reshape([positions.size for positions in wanted if positions.ndim])
