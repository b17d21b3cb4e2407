"""In-memory results that are computed when first read, as a file's variables are loaded."""

import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from xclimprob.engine.aligned import labelled, shared_coords

Compute = Callable[[], Mapping[str, xr.DataArray]]


def deferred(
    compute: Compute, dtypes: Mapping[str, Any], dims: tuple[Hashable, ...], like: xr.Dataset
) -> dict[str, xr.DataArray]:
    """What ``compute`` would return, along these dimensions of ``like``. It runs once at most."""
    once, coords = _Once(compute, dims), shared_coords([like], set(dims))
    shape = tuple(like.sizes[dim] for dim in dims)
    arrays = {}
    for name, dtype in dtypes.items():
        lazy: Any = indexing.LazilyIndexedArray(_Result(once, name, shape, np.dtype(dtype)))
        data: Any = indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))
        arrays[name] = labelled(xr.Variable(dims, data), coords)
    return arrays


def is_deferred(array: xr.DataArray) -> bool:
    return array.chunks is None and not array.variable._in_memory


class _Once:
    def __init__(self, compute: Compute, dims: tuple[Hashable, ...]) -> None:
        self._compute: Compute | None = compute
        self._dims, self._lock = dims, threading.Lock()
        self._results: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        with self._lock:
            if self._compute is not None:
                found = self._compute()
                self._results = {key: a.transpose(*self._dims).values for key, a in found.items()}
                self._compute = None
        return self._results[name]


class _Result(BackendArray):
    def __init__(self, source: Any, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.source, self.name, self.shape, self.dtype = source, name, shape, dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        values = self.source[self.name]
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, values.__getitem__)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or one sent to a worker, holds the values themselves."""
        return _Result, ({self.name: self.source[self.name]}, self.name, self.shape, self.dtype)
