"""In-memory variables that are computed when first read, as those of a file are loaded.

They are built as xarray documents for writers of backends. Every read gets a copy, so a deferred
variable, and each copy or selection of it, owns its values.
"""

import functools
import threading
import uuid
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

_Result = TypeVar("_Result")
# In the encoding of a variable that was deferred, so that no other is ever probed.
_MARK = "xclimprob_deferred"


def once(compute: Callable[[], _Result]) -> Callable[[], _Result]:
    """A computation that runs once at most, whichever threads ask for it."""
    lock, cached = threading.Lock(), functools.cache(compute)

    def result() -> _Result:
        with lock:
            return cached()

    return result


def with_deferred(
    dataset: xr.Dataset, computations: Mapping[str, Callable[[], xr.Variable]]
) -> xr.Dataset:
    """Replace the values of these variables. Nothing may change what the computations read."""
    batch, variables = uuid.uuid4().hex, {}
    for name, compute in computations.items():
        like = dataset.variables[name]
        values = _Values(once(compute), like.dims, like.shape, like.dtype, (batch, name))
        lazy: Any = xr.Variable(like.dims, indexing.LazilyIndexedArray(values), like.attrs)
        variables[name] = xr.open_dataset(lazy, engine=_Backend).variables["values"]
        variables[name].encoding = {_MARK: 1}
    return _replaced(dataset, variables)


def without_deferred(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with zeros, which take no memory, for all that is still to be computed."""
    unread = {name: v for name, v in dataset.variables.items() if origin_of(v)}
    return _replaced(dataset, {name: blank(v.sizes, v.dtype) for name, v in unread.items()})


def blank(sizes: Mapping[Hashable, int], dtype: npt.DTypeLike) -> xr.Variable:
    """Zeros that take no memory."""
    return xr.Variable((), np.zeros((), dtype)).set_dims(dict(sizes))


def _replaced(dataset: xr.Dataset, variables: Mapping[Any, xr.Variable]) -> xr.Dataset:
    return dataset.assign(variables).set_coords([n for n in variables if n in dataset.coords])


def origin_of(variable: xr.Variable) -> tuple[str, str] | None:
    """The batch and name of a deferred variable that was neither read nor edited since.

    An empty selection computes nothing, and bears that label only if it still reaches `_Values`.
    """
    if _MARK not in variable.encoding or variable.chunks is not None or not variable.ndim:
        return None
    empty = variable[(slice(0),) * variable.ndim].values
    return metadata.get("origin") if (metadata := empty.dtype.metadata) else None


def unread_together(dataset: xr.Dataset, *names: str) -> bool:
    """Whether one `with_deferred` made all these variables, and none has been read since."""
    found = [origin_of(dataset.variables[name]) if name in dataset else None for name in names]
    return found[0] is not None and found == [(found[0][0], name) for name in names]


class _Backend(BackendEntrypoint):
    """``open_dataset`` makes a lazy variable keep what it has read, and the edits made to that."""

    def open_dataset(self, variable: Any, *, drop_variables: Any = None) -> xr.Dataset:
        return xr.Dataset({"values": variable})


@dataclass
class _Values(BackendArray):
    compute: Callable[[], xr.Variable]
    dims: tuple
    shape: tuple
    dtype: np.dtype
    origin: tuple[str, str]

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        if isinstance(key, indexing.VectorizedIndexer):
            shape = np.broadcast_shapes(*map(np.shape, key.tuple))
        else:
            shape = indexing.LazilyIndexedArray(self, key).shape
        if 0 in shape:
            return np.empty(shape, np.dtype(self.dtype, metadata={"origin": self.origin}))
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._copied)

    def _copied(self, key: tuple[Any, ...]) -> np.ndarray:
        return np.array(self.compute().transpose(*self.dims).values[key], self.dtype)

    def __deepcopy__(self, memo: Any) -> "_Values":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """One that is sent to a worker holds the values themselves."""
        return vars(replace(self, compute=self.compute().copy))
