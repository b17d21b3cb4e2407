"""Where in a NetCDF file a variable's values lie."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from xclimprob.io.open.netcdf_classic import classic_layout

_DEFLATE, SHUFFLE = 1, 2  # HDF5's numbers for these filters
# Reading through a shorter gap is quicker than skipping it.
_SHORTEST_GAP = 2**10
# The library is quicker for smaller compressed chunks.
_SMALLEST_CHUNK = 2**13


@dataclass(frozen=True)
class Storage:
    """``origins`` and ``lengths`` place each chunk in the file."""

    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: np.dtype
    filters: tuple[int, ...]
    origins: np.ndarray
    lengths: np.ndarray


def has_whole_rows(shape: tuple[int, ...], chunk: tuple[int, ...], dtype: np.dtype) -> bool:
    """Whether uncompressed values in such chunks are cheap to read in any band."""
    dense = first_dense_axis(shape, dtype)
    return chunk[dense:] == shape[dense:]


def steps_of(shape: tuple[int, ...], dtype: np.dtype) -> list[int]:
    return [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]


def first_dense_axis(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """From this axis on, values are too close together to be read one by one."""
    return next(axis for axis, step in enumerate(steps_of(shape, dtype)) if step < _SHORTEST_GAP)


def classic_storage(
    path: str, name: str, shape: tuple[int, ...], dtype: np.dtype
) -> Storage | None:
    """None where the library is quicker."""
    begins, _ = classic_layout(path)[name]
    chunk = shape if len(begins) == 1 else (1, *shape[1:])
    origins = np.array(begins).reshape(-1, *[1] * len(shape[1:]))
    if not has_whole_rows(shape, chunk, dtype):
        return None
    return Storage(shape, chunk, dtype.newbyteorder(">"), (), origins, np.zeros_like(origins))


@contextlib.contextmanager
def hdf5_variable(path: str, name: str) -> Iterator[Any]:
    """The variable as h5py sees it; None if it is a link, which would be looked up in this file.

    From a stream, since HDF5 would share its handle, and its settings, with the NetCDF library.
    """
    import h5py

    with Path(path).open("rb") as stream, h5py.File(stream) as file:
        # NetCDF renames a variable that has the name of a dimension, but is not its coordinate.
        name = renamed if (renamed := f"_nc4_non_coord_{name}") in file else name
        yield file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None


def _is_ordinary(stored: Any) -> bool:
    """HDF5's newer index misplaces the chunks if the one unlimited axis is not the first."""
    if not stored.ndim or not stored.size or stored.dtype.kind not in "fiu":
        return False
    return stored.maxshape[0] is None or stored.maxshape.count(None) != 1


def hdf5_storage(path: str, name: str) -> Storage | None:
    """None where the library is quicker, or is needed."""
    with hdf5_variable(path, name) as stored:
        if stored is None or stored.file.userblock_size or not _is_ordinary(stored):
            return None
        shape, chunk, dtype = stored.shape, stored.chunks or stored.shape, stored.dtype
        settings = stored.id.get_create_plist()
        filters = tuple(settings.get_filter(at)[0] for at in range(settings.get_nfilters()))
        deflated = filters in ((_DEFLATE,), (SHUFFLE, _DEFLATE))
        large = math.prod(chunk) * dtype.itemsize >= _SMALLEST_CHUNK
        if not (deflated and large if filters else has_whole_rows(shape, chunk, dtype)):
            return None
        origins, lengths = np.zeros((2, *-(-np.array(shape) // chunk)), np.int64)

        def note(info: Any) -> None:
            block = tuple(map(int.__floordiv__, info.chunk_offset, chunk))
            origins[block], lengths[block] = 0 if info.filter_mask else info.byte_offset, info.size

        if stored.chunks:
            stored.id.chunk_iter(note)
        else:
            origins[...] = stored.id.get_offset() or 0
    # A chunk that was never written has no place.
    return Storage(shape, chunk, dtype, filters, origins, lengths) if origins.all() else None
