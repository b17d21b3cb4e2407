"""Dask arrays straight from files, which can be read in other ways than chunk by chunk."""

import abc
import functools
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.engine.chunks import spans
from xclimprob.engine.graph import token

Box = tuple[slice, ...]


class Source(abc.ABC):
    """Values on disk, for dask to slice."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @abc.abstractmethod
    def __getitem__(self, key: tuple[slice | int, ...]) -> np.ndarray: ...

    def thinned(self, strides: Sequence[slice]) -> "Source | None":
        """Only some places, if reading those is cheaper than reading all."""
        return None

    def held(self, key: Box) -> Box:
        """The box, cut short at its far ends where all is missing."""
        return key

    def lazy(self, name: str, chunks: Any) -> Any:
        """As a dask array. ``name`` must change whenever the values or the chunks do."""
        from xclimprob.engine.stages import with_note

        return with_note(_sliced(self, name, chunks), self)


@dataclass(frozen=True)
class Window:
    """A block that is not read yet, and is too large to read at once."""

    source: Source
    key: Box
    chunks: Sequence[Sequence[int]]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(span.stop - span.start for span in self.key)

    def pieces(self) -> Iterator[tuple[Box, np.ndarray]]:
        """Each of the source's chunks in the window: where it lies in it, and its values."""
        for _, within, piece in overlaps(self.key, self.chunks):
            yield within, self.source[piece]


def overlaps(
    key: Box, chunks: Sequence[Sequence[int]]
) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
    """For each chunk in a box: its index, and their overlap within the box and within the whole."""
    axes = []
    for box, sizes in zip(key, chunks, strict=True):
        ends = ((max(own.start, box.start), min(own.stop, box.stop)) for own in spans(sizes))
        axes.append(
            [
                (index, slice(start - box.start, stop - box.start), slice(start, stop))
                for index, (start, stop) in enumerate(ends)
                if stop > start
            ]
        )
    for parts in itertools.product(*axes):
        yield tuple(zip(*parts, strict=True)) or ((), (), ())


def source_of(array: xr.DataArray) -> Source | None:
    """What the array reads, unless anything has been done to its values since."""
    if array.chunks is None:
        return None
    from xclimprob.engine.stages import notes

    return notes(array.data, Source).get(array.data.name)  # type: ignore[type-abstract]


def in_windows(array: xr.DataArray, whole: Sequence[Hashable]) -> xr.DataArray:
    """The array in blocks that span these dimensions, as the only input of a reducing kernel.

    One task then reads and reduces many chunks in turn, and their results never travel.
    """
    if (source := source_of(array)) is None:
        return array
    own = array.variable.chunksizes
    chunks = tuple(-1 if dim in whole else sizes for dim, sizes in own.items())
    window = functools.partial(Window, chunks=array.data.chunks)
    name = f"{'-'.join(map(str, whole))}-windows-{array.data.name}"
    return array.copy(deep=False, data=_sliced(source, name, chunks, getitem=window))


def thinned(array: xr.DataArray, strides: Mapping[Hashable, slice]) -> xr.DataArray | None:
    """``isel`` of evenly spaced places, if the files let tasks of its own read just those."""
    source, key = source_of(array), [strides.get(dim, slice(None)) for dim in array.dims]
    if source is None or (sparse := source.thinned(key)) is None:
        return None
    # About as much is read for a chunk as before.
    data = sparse.lazy(f"thinned-{token(array.data, key)}", array.data.chunksize)
    return array.isel(strides).copy(deep=False, data=data)


def _sliced(source: Source, name: str, chunks: Any, **options: Any) -> Any:
    import dask.array as da

    meta = np.empty((0,) * source.ndim, source.dtype)
    return da.from_array(source, chunks, name, fancy=False, meta=meta, **options)
