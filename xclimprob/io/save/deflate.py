"""Filling a NetCDF-4 file's compressed variables, on every core.

The NetCDF library runs zlib on one thread. ISA-L makes the same kind of stream over ten times as
fast, and HDF5 takes such chunks ready made, so the file is an ordinary one.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from xarray.backends.locks import HDF5_LOCK

from xclimprob.engine.threads import thread_count


def fill_compressed(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write NumPy or dask arrays into variables that were declared with shuffle and deflate."""
    file = h5py.File(path, "r+")
    try:
        for name, array in arrays.items():
            target = _Chunks(file[name])
            if isinstance(array, np.ndarray):
                target.store(array)
            else:
                array.rechunk(target.shape, method="tasks").store(
                    target, lock=False, scheduler="threads", num_workers=thread_count()
                )
    finally:
        # After an error, dask's other threads may still be writing.
        with HDF5_LOCK:
            file.close()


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
        packed = isal_zlib.compress(shuffled, 1)
        # Some versions of h5py let several threads into this call, which corrupts the file.
        with HDF5_LOCK:
            self.dataset.id.write_direct_chunk(corner, packed)

    def store(self, array: np.ndarray) -> None:
        def put(where: tuple[slice, ...]) -> None:
            self[where] = array[where]

        chunks = list(self.dataset.iter_chunks())
        with ThreadPoolExecutor(thread_count()) as pool:
            list(pool.map(put, chunks))
