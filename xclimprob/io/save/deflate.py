"""Writing a NetCDF-4 file whose large variables are compressed on every core.

The NetCDF library runs zlib on one thread. ISA-L makes the same kind of stream over ten times as
fast, and HDF5 takes such chunks ready made, so the file is an ordinary one. Laying the file out
takes ``Dataset.dump_to_store``, which xarray does not promise to keep.
"""

import contextlib
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from isal import isal_zlib

from xclimprob.engine.graph import for_blocks
from xclimprob.engine.scheduler import in_this_thread, own_threads
from xclimprob.engine.threads import map_threads


def write_compressed(
    dataset: xr.Dataset, path: Path, encoding: Mapping[Any, Any], large: Sequence[Hashable]
) -> None:
    """As ``to_netcdf``. The ``large`` variables have shuffle and deflate in their encoding."""
    outline = dataset.copy()
    with in_this_thread():
        for name, variable in outline.variables.items():
            if name in large:
                # xarray declares a lazy variable, and leaves its values for later.
                blank = for_blocks(np.zeros, [], {}, variable.shape, variable.dtype)
                variable.data = blank.array(variable.dims, variable.sizes, variable.dtype)
            else:
                variable.load()
        with contextlib.closing(xr.backends.NetCDF4DataStore.open(path, "w")) as store:
            outline.dump_to_store(store, encoding=encoding)
    with h5py.File(path, "r+") as file:
        for name in large:
            target = _Target(file[unicodedata.normalize("NFC", str(name))], store.lock)
            target.fill(dataset.variables[name].data)


class _Target:
    """An HDF5 dataset that is assigned to a whole chunk at a time."""

    def __init__(self, dataset: h5py.Dataset, lock: Any) -> None:
        self.dataset, self.lock = dataset, lock
        self.shape, self.dtype = dataset.chunks, dataset.dtype

    def __setitem__(self, where: tuple[slice, ...], block: np.ndarray) -> None:
        if block.shape != self.shape:
            block = np.pad(block, [(0, n) for n in np.subtract(self.shape, block.shape)])
        values = np.ascontiguousarray(block, self.dtype).reshape(-1, 1)
        shuffled = np.ascontiguousarray(values.view(np.uint8).T)
        corner = [part.start for part in where]
        packed = isal_zlib.compress(shuffled, 1)
        # Some versions of h5py let several threads into this call, which corrupts the file.
        with self.lock:
            self.dataset.id.write_direct_chunk(corner, packed)

    def fill(self, array: Any) -> None:
        if isinstance(array, np.ndarray):
            map_threads(lambda at: self.__setitem__(at, array[at]), self.dataset.iter_chunks())
        else:
            with own_threads() as options:
                array.rechunk(self.shape, method="tasks").store(self, lock=False, **options)
