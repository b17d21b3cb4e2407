"""Reading a NetCDF variable straight from the bytes of its file.

The NetCDF library lets one thread read at a time, takes a millisecond to reopen a file, and reads
even an uncompressed chunk whole. Without this, compressed files take twice as long.
"""

import itertools
from collections.abc import Iterator, Sequence
from io import FileIO
from typing import Any

import numpy as np
from isal import isal_zlib

from xclimprob.engine.buffers import recycled
from xclimprob.io.open.netcdf_storage import (
    SHUFFLE,
    Storage,
    first_dense_axis,
    steps_of,
)

Positions = Sequence[np.ndarray]


def read_values(path: str, storage: Storage, wanted: Positions) -> np.ndarray:
    """The stored values at these positions along each axis."""
    with FileIO(path) as file:
        return (_inflated if storage.filters else _plain)(file, storage, wanted)


def _plain(file: FileIO, storage: Storage, wanted: Positions) -> np.ndarray:
    dense = first_dense_axis(storage.shape, storage.dtype)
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
                raise EOFError("it ends too early")
            space, length = space[count:], length - count
    for axis in range(dense, len(read)):
        if not np.array_equal(read[axis], wanted[axis]):
            values = values.take(wanted[axis] - read[axis][0], axis)
    return values


def _stretches(storage: Storage, read: Positions, dense: int) -> Iterator[tuple[int, int]]:
    """Where each unbroken stretch of bytes starts, and its length."""
    steps = steps_of(storage.chunk, storage.dtype)
    length = len(read[dense]) * steps[dense]
    corners = np.ix_(*read[:dense], *(positions[:1] for positions in read[dense:]))
    block, within = zip(*map(np.divmod, corners, storage.chunk), strict=True)
    starts = (storage.origins[block] + sum(map(np.multiply, within, steps))).ravel()
    firsts = np.flatnonzero(np.diff(starts, prepend=-2 * length) != length)
    lengths = np.diff(firsts, append=starts.size) * length
    return zip(starts[firsts].tolist(), lengths.tolist(), strict=True)


def _inflated(file: FileIO, storage: Storage, wanted: Positions) -> np.ndarray:
    spans = [np.unique(positions, return_inverse=True) for positions in wanted]
    values = recycled(tuple(len(unique) for unique, _ in spans), storage.dtype)
    chunk = recycled(storage.chunk, storage.dtype)
    planes = chunk.reshape(-1, 1).view(np.uint8)
    planes = planes.T if SHUFFLE in storage.filters else planes.reshape(1, -1)
    shares = [_shares(unique, size) for (unique, _), size in zip(spans, storage.chunk, strict=True)]
    for share in itertools.product(*shares):
        block, where, picks = zip(*share, strict=True)
        file.seek(storage.origins[block])
        try:
            raw = isal_zlib.decompress(file.read(storage.lengths[block]), bufsize=chunk.nbytes)
            unpacked = np.frombuffer(raw, np.uint8).reshape(planes.shape)
        except (isal_zlib.error, ValueError) as error:  # type: ignore[misc]
            raise EOFError(f"a chunk cannot be decompressed: {error}") from error
        for plane, part in zip(planes, unpacked, strict=True):
            plane[...] = part
        values[where] = _picked(chunk, picks)
    return _picked(values, [as_slice(order) for _, order in spans])


def _shares(ascending: np.ndarray, size: int) -> list[tuple[int, slice, Any]]:
    """Along one axis: each chunk that is needed, where its values go, and which they are."""
    blocks, firsts = np.unique(ascending // size, return_index=True)
    places = itertools.starmap(slice, itertools.pairwise([*firsts, len(ascending)]))
    return [
        (block, place, as_slice(ascending[place] % size))
        for block, place in zip(blocks.tolist(), places, strict=True)
    ]


def as_slice(positions: np.ndarray) -> slice | np.ndarray:
    """A slice if the positions are evenly spaced, which spares a copy."""
    first, last = int(positions[0]), int(positions[-1])
    step = int(positions[1]) - first if positions.size > 1 else 1
    if step == 0 or (positions.size > 2 and (positions[1:] - positions[:-1] != step).any()):
        return positions
    return slice(first, last + step if last + step >= 0 else None, step)


def _picked(values: np.ndarray, picks: Sequence[Any]) -> np.ndarray:
    for axis, pick in enumerate(picks):
        values = values[(*[slice(None)] * axis, pick)]
    return values
