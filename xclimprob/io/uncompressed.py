"""Reading an uncompressed NetCDF-4 variable straight from its bytes.

The NetCDF library lets one thread read at a time, takes a millisecond to reopen a file, and reads
a stored chunk whole. Without those costs, a band of places is cheap to read from any layout.
"""

import functools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends.locks import HDF5_LOCK
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper
from xarray.core import indexing

from xclimprob.cube.buffers import recycled

Stretches = Iterable[tuple[int, int]]

_FILTERS = ("zlib", "szip", "zstd", "bzip2", "blosc", "shuffle", "fletcher32")
# The library is quicker for a smaller variable.
_SMALLEST_VARIABLE = 2**20
# Reading through a shorter gap is quicker than skipping it.
_SHORTEST_GAP = 2**10


class Store(xr.backends.NetCDF4DataStore):
    """Variables that are read directly have ``direct`` in their encoding."""

    def open_store_variable(self, name: str, var: Any) -> xr.Variable:
        variable: xr.Variable = super().open_store_variable(name, var)
        if variable.dtype.kind not in "fiu" or variable.nbytes < _SMALLEST_VARIABLE:
            return variable
        encoding, shape = variable.encoding, variable.shape
        chunk, inner = encoding.get("chunksizes") or shape, _first_dense_axis(shape, variable.dtype)
        local = self.format.startswith("NETCDF4") and not self.is_remote
        if not local or any(map(encoding.get, _FILTERS)) or chunk[inner:] != shape[inner:]:
            return variable
        data: Any = indexing.LazilyIndexedArray(_Direct(name, self, chunk))
        return xr.Variable(variable.dims, data, variable.attrs, encoding | {"direct": True})


class _Direct(NetCDF4ArrayWrapper):
    def __init__(self, name: str, store: Store, chunk: tuple[int, ...]) -> None:
        super().__init__(name, store)
        self.path, self.chunk = Path(store._filename).resolve(), chunk

    def _getitem(self, key: tuple[Any, ...]) -> Any:
        wanted = [np.arange(size)[index] for size, index in zip(self.shape, key, strict=True)]
        status = self.path.stat()
        described = (self.variable_name, self.shape, self.chunk, self.dtype)
        origins = _chunk_origins(self.path, (status.st_size, status.st_mtime_ns), *described)
        if origins is None or not all(positions.size for positions in wanted):
            return super()._getitem(key)
        dense = _first_dense_axis(self.shape, self.dtype)
        read = [
            *map(np.atleast_1d, wanted[:dense]),
            np.arange(wanted[dense].min(), wanted[dense].max() + 1),
            *map(np.arange, self.shape[dense + 1 :]),
        ]
        values = recycled(tuple(map(len, read)), self.dtype)
        _read_into(values, self.path, self._stretches(origins, read, dense))
        for axis in range(dense, self.ndim):
            if not np.array_equal(read[axis], wanted[axis]):
                values = values.take(np.atleast_1d(wanted[axis] - read[axis][0]), axis)
        return values.reshape([positions.size for positions in wanted if positions.ndim])

    def _stretches(self, origins: np.ndarray, read: list[np.ndarray], dense: int) -> Stretches:
        """Where each unbroken stretch of bytes starts, and its length."""
        steps = _steps(self.chunk, self.dtype)
        length = len(read[dense]) * steps[dense]
        corners = np.ix_(*read[:dense], *(positions[:1] for positions in read[dense:]))
        block, within = zip(*map(np.divmod, corners, self.chunk), strict=True)
        starts = (origins[block] + sum(map(np.multiply, within, steps))).ravel()
        firsts = np.flatnonzero(np.diff(starts, prepend=-2 * length) != length)
        lengths = np.diff(firsts, append=starts.size) * length
        return zip(starts[firsts].tolist(), lengths.tolist(), strict=True)


def _steps(shape: tuple[int, ...], dtype: np.dtype) -> list[int]:
    return [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]


def _first_dense_axis(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """From this axis on, values are too close together to be read one by one."""
    steps = _steps(shape, dtype)
    return next(axis for axis, step in enumerate(steps) if step < _SHORTEST_GAP)


def _read_into(values: np.ndarray, path: Path, stretches: Stretches) -> None:
    space = values.reshape(-1).view(np.uint8).data
    with path.open("rb", buffering=0) as file:
        for start, length in stretches:
            file.seek(start)
            while length:
                if not (count := file.readinto(space[:length])):
                    raise OSError("it ends too early")
                space, length = space[count:], length - count


@functools.lru_cache(4096)
def _chunk_origins(
    path: Path,
    stamp: tuple[int, int],
    name: str,
    shape: tuple[int, ...],
    chunk: tuple[int, ...],
    dtype: np.dtype,
) -> np.ndarray | None:
    """The position of each stored chunk in the file, if all hold plain values.

    The ``stamp`` keeps a file that has been rewritten from being read at its old positions.
    """
    import h5py

    origins = np.zeros(-(-np.array(shape) // chunk), np.int64)

    def note(info: Any) -> None:
        origins[tuple(map(int.__floordiv__, info.chunk_offset, chunk))] = info.byte_offset

    # As a stream, since HDF5 would share its handle, and its settings, with the NetCDF library.
    with HDF5_LOCK, path.open("rb") as stream, h5py.File(stream) as file:
        stored = file.get(name)
        found = stored and (stored.shape, stored.chunks or stored.shape, stored.dtype)
        if found != (shape, chunk, dtype):
            return None
        if file.userblock_size or stored.id.get_create_plist().get_nfilters():
            return None
        if stored.chunks:
            stored.id.chunk_iter(note)
        else:
            origins[...] = stored.id.get_offset() or 0
    return origins if origins.all() else None
