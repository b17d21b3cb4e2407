"""Reading a NetCDF-4 variable straight from the bytes of its file.

The NetCDF library lets one thread read at a time, takes a millisecond to reopen a file, and reads
even an uncompressed chunk whole. Here HDF5 is asked only where the chunks are.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from xarray.backends.locks import HDF5_LOCK

from xclimprob.cube.buffers import recycled

_DEFLATE, _SHUFFLE = 1, 2  # HDF5's numbers for these filters
# Reading through a shorter gap is quicker than skipping it.
_SHORTEST_GAP = 2**10
# The library is quicker for smaller compressed chunks.
_SMALLEST_CHUNK = 2**13

Positions = Sequence[np.ndarray]


@dataclass(frozen=True)
class _Storage:
    """``origins`` and ``lengths`` place each chunk in the file."""

    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: np.dtype
    filters: tuple[int, ...]
    origins: np.ndarray
    lengths: np.ndarray


def stamp_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def read_values(path: Path, name: str, wanted: Positions) -> np.ndarray | None:
    """The stored values at these positions along each axis; None if that needs the library."""
    storage = _storage_of(path, name, stamp_of(path))
    if storage is None or len(wanted) != len(storage.shape):
        return None
    if not all(at.size and at.max() < n for at, n in zip(wanted, storage.shape, strict=True)):
        return None
    with FileIO(path) as file:
        return (_inflated if storage.filters else _plain)(file, storage, wanted)


def has_whole_rows(shape: tuple[int, ...], chunk: tuple[int, ...], dtype: np.dtype) -> bool:
    """Whether uncompressed values in such chunks are cheap to read in any band."""
    dense = _first_dense_axis(shape, dtype)
    return chunk[dense:] == shape[dense:]


def _plain(file: FileIO, storage: _Storage, wanted: Positions) -> np.ndarray:
    dense = _first_dense_axis(storage.shape, storage.dtype)
    read = [
        *wanted[:dense],
        np.arange(wanted[dense].min(), wanted[dense].max() + 1),
        *map(np.arange, storage.shape[dense + 1 :]),
    ]
    values = recycled(tuple(map(len, read)), storage.dtype)
    space = values.reshape(-1).view(np.uint8).data
    for start, length in _stretches(storage, read, dense):
        file.seek(start)
        while length:
            if not (count := file.readinto(space[:length])):
                raise OSError("it ends too early")
            space, length = space[count:], length - count
    for axis in range(dense, len(read)):
        if not np.array_equal(read[axis], wanted[axis]):
            values = values.take(wanted[axis] - read[axis][0], axis)
    return values


def _stretches(storage: _Storage, read: Positions, dense: int) -> Iterator[tuple[int, int]]:
    """Where each unbroken stretch of bytes starts, and its length."""
    steps = _steps(storage.chunk, storage.dtype)
    length = len(read[dense]) * steps[dense]
    corners = np.ix_(*read[:dense], *(positions[:1] for positions in read[dense:]))
    block, within = zip(*map(np.divmod, corners, storage.chunk), strict=True)
    starts = (storage.origins[block] + sum(map(np.multiply, within, steps))).ravel()
    firsts = np.flatnonzero(np.diff(starts, prepend=-2 * length) != length)
    lengths = np.diff(firsts, append=starts.size) * length
    return zip(starts[firsts].tolist(), lengths.tolist(), strict=True)


def _steps(shape: tuple[int, ...], dtype: np.dtype) -> list[int]:
    return [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]


def _first_dense_axis(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """From this axis on, values are too close together to be read one by one."""
    return next(axis for axis, step in enumerate(_steps(shape, dtype)) if step < _SHORTEST_GAP)


def _inflated(file: FileIO, storage: _Storage, wanted: Positions) -> np.ndarray:
    spans = [np.unique(positions, return_inverse=True) for positions in wanted]
    values = recycled(tuple(len(unique) for unique, _ in spans), storage.dtype)
    chunk = recycled(storage.chunk, storage.dtype)
    planes = chunk.reshape(-1, 1).view(np.uint8)
    planes = planes.T if _SHUFFLE in storage.filters else planes.reshape(1, -1)
    shares = [_shares(unique, size) for (unique, _), size in zip(spans, storage.chunk, strict=True)]
    for share in itertools.product(*shares):
        block, where, picks = zip(*share, strict=True)
        file.seek(storage.origins[block])
        try:
            raw = isal_zlib.decompress(file.read(storage.lengths[block]), bufsize=chunk.nbytes)
            unpacked = np.frombuffer(raw, np.uint8).reshape(planes.shape)
        except (isal_zlib.error, ValueError) as error:  # type: ignore[misc]
            raise OSError(f"a chunk cannot be decompressed: {error}") from error
        for plane, part in zip(planes, unpacked, strict=True):
            plane[...] = part
        values[where] = _picked(chunk, picks)
    return _picked(values, [_slice_or_positions(order) for _, order in spans])


def _shares(ascending: np.ndarray, size: int) -> list[tuple[int, slice, Any]]:
    """Along one axis: each chunk that is needed, where its values go, and which they are."""
    blocks, firsts = np.unique(ascending // size, return_index=True)
    places = itertools.starmap(slice, itertools.pairwise([*firsts, len(ascending)]))
    return [
        (block, place, _slice_or_positions(ascending[place] % size))
        for block, place in zip(blocks.tolist(), places, strict=True)
    ]


def _slice_or_positions(positions: np.ndarray) -> Any:
    consecutive = positions.size == 1 or (np.diff(positions) == 1).all()
    return slice(positions[0], positions[-1] + 1) if consecutive else positions


def _picked(values: np.ndarray, picks: Sequence[Any]) -> np.ndarray:
    for axis, pick in enumerate(picks):
        values = values[(*[slice(None)] * axis, pick)]
    return values


def _is_ordinary(stored: Any) -> bool:
    """HDF5's newer index misplaces the chunks if the one unlimited axis is not the first."""
    if not stored.ndim or not stored.size or stored.dtype.kind not in "fiu":
        return False
    return stored.maxshape[0] is None or stored.maxshape.count(None) != 1


@functools.lru_cache(2048)
def _storage_of(path: Path, name: str, stamp: tuple[int, int]) -> _Storage | None:
    """The ``stamp`` keeps a file that has been rewritten from being read at its old positions."""
    import h5py

    # As a stream, since HDF5 would share its handle, and its settings, with the NetCDF library.
    with HDF5_LOCK, path.open("rb") as stream, h5py.File(stream) as file:
        # NetCDF renames a variable that has the name of a dimension, but is not its coordinate.
        name = renamed if (renamed := f"_nc4_non_coord_{name}") in file else name
        # A link to another file would be looked up in this one.
        if not isinstance(file.get(name, getlink=True), h5py.HardLink) or file.userblock_size:
            return None
        if not _is_ordinary(stored := file[name]):
            return None
        shape, chunk, dtype = stored.shape, stored.chunks or stored.shape, stored.dtype
        settings = stored.id.get_create_plist()
        filters = tuple(settings.get_filter(at)[0] for at in range(settings.get_nfilters()))
        deflated = filters in ((_DEFLATE,), (_SHUFFLE, _DEFLATE))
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
    return _Storage(shape, chunk, dtype, filters, origins, lengths) if origins.all() else None
