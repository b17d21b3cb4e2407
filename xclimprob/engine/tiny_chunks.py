"""Joining dask chunks that are so small that scheduling them would outweigh all the work."""

import math

import xarray as xr

_MANY_CHUNKS = 256
_CRUMB_BYTES = 2**16
_JOINED_BYTES = 2**23


def without_crumbs(array: xr.DataArray) -> xr.DataArray:
    """The array as it is or, if it has very many tiny chunks, with neighbouring ones joined."""
    if array.chunks is None or math.prod(map(len, array.chunks)) < _MANY_CHUNKS:
        return array
    size = math.prod(map(max, array.chunks)) * array.dtype.itemsize
    if not 0 < size <= _CRUMB_BYTES:
        return array
    joined = list(array.chunks)
    for axis in reversed(range(array.ndim)):
        own = joined[axis]
        step = min(len(own), _JOINED_BYTES // size)
        joined[axis] = tuple(sum(own[at : at + step]) for at in range(0, len(own), step))
        size *= step
    return array.copy(deep=False, data=array.data.rechunk(tuple(joined), method="tasks"))
