"""The compressed chunks of NetCDF-4 files, made and undone on every core.

The NetCDF library runs zlib on one thread. ISA-L makes the same kind of stream over ten times as
fast, and HDF5 takes and gives such chunks whole, so the files are ordinary ones.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from xarray.backends.locks import HDF5_LOCK

from xclimprob.cube.buffers import recycled
from xclimprob.cube.tiles import thread_count

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE


def read_region(path: str, name: str, region: tuple[slice, ...]) -> np.ndarray | None:
    """A variable's values as stored, for slices with both ends; None if it is stored unusually."""
    # As a stream, since HDF5 would share its handle, and its settings, with the NetCDF library.
    with HDF5_LOCK, Path(path).open("rb", buffering=0) as stream, h5py.File(stream) as file:
        dataset = file.get(name)
        if dataset is None or any(np.greater([part.stop for part in region], dataset.shape)):
            return None
        stored = dataset.id.get_create_plist()
        filters = [stored.get_filter(at)[0] for at in range(stored.get_nfilters())]
        out = recycled(tuple(part.stop - part.start for part in region), dataset.dtype)
        if not filters:
            dataset.read_direct(out, region)
            return out
        if filters not in ([_DEFLATE], [_SHUFFLE, _DEFLATE]):
            return None
        shape, chunks = dataset.chunks, []
        for where in dataset.iter_chunks(region):
            corner = [part.start // n * n for part, n in zip(where, shape, strict=True)]
            try:
                skipped_filters, packed = dataset.id.read_direct_chunk(corner)
            except (OSError, RuntimeError):  # It was never written.
                return None
            if skipped_filters or not packed:
                return None
            chunks.append((where, corner, packed))
    chunk = np.empty(shape, out.dtype)
    planes = chunk.reshape(-1, 1).view(np.uint8)
    planes = planes.T if _SHUFFLE in filters else planes.reshape(1, -1)
    for where, corner, packed in chunks:
        unpacked = np.frombuffer(isal_zlib.decompress(packed, bufsize=chunk.nbytes), np.uint8)
        for plane, values in zip(planes, unpacked.reshape(planes.shape), strict=True):
            plane[...] = values
        out[_from(where, [part.start for part in region])] = chunk[_from(where, corner)]
    return out


def _from(where: tuple[slice, ...], origin: list[int]) -> tuple[slice, ...]:
    return tuple(slice(s.start - at, s.stop - at) for s, at in zip(where, origin, strict=True))


def fill_compressed(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write NumPy or dask arrays into variables that were declared with shuffle and deflate."""
    with h5py.File(path, "r+") as file:
        for name, array in arrays.items():
            target = _Chunks(file[name])
            if isinstance(array, np.ndarray):
                target.store(array)
            else:
                array.rechunk(target.shape, method="tasks").store(
                    target, lock=False, scheduler="threads", num_workers=thread_count()
                )


class _Chunks:
    """An HDF5 dataset that is assigned to a whole chunk at a time."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.chunks, dataset.dtype

    def __setitem__(self, where: tuple[slice, ...], block: np.ndarray) -> None:
        if block.shape != self.shape:
            block = np.pad(block, [(0, n) for n in np.subtract(self.shape, block.shape)])
        values = np.ascontiguousarray(block, self.dtype).reshape(-1, 1)
        shuffled = np.ascontiguousarray(values.view(np.uint8).T)
        corner = [part.start for part in where]
        self.dataset.id.write_direct_chunk(corner, isal_zlib.compress(shuffled, 1))

    def store(self, array: np.ndarray) -> None:
        def put(where: tuple[slice, ...]) -> None:
            self[where] = array[where]

        with ThreadPoolExecutor(thread_count()) as pool:
            list(pool.map(put, self.dataset.iter_chunks()))
