"""Results that own their values, so that editing one array never changes another."""

from typing import TypeVar

import numpy as np
import xarray as xr

from xclimprob.engine.deferred import origin_of

Labelled = TypeVar("Labelled", xr.Dataset, xr.DataArray)


def owning(result: Labelled, *sources: xr.Dataset | xr.DataArray) -> Labelled:
    """The result, with a copy of each array that it would share with a source."""
    ours = {name: _buffer(v.values) for name, v in _editable(result).items()}
    # Of a source that is still in its file, this reads one value.
    held = (v for source in sources for v in _editable(source).values() if not origin_of(v))
    corners = (variable[(slice(1),) * variable.ndim + (...,)] for variable in held)
    theirs = [_buffer(corner.values) for corner in corners]
    if shared := [name for name, buffer in ours.items() if any(buffer is b for b in theirs)]:
        result = result.copy(deep=False)
        variables = _editable(result)
        for name in shared:
            variables[name].values = variables[name].values.copy()
    return result


def _buffer(values: np.ndarray) -> np.ndarray:
    while isinstance(values.base, np.ndarray):
        values = values.base
    return values


def _editable(obj: xr.Dataset | xr.DataArray) -> dict[object, xr.Variable]:
    """Indexes and dask arrays cannot be edited in place, and labels of one value are not."""
    own = obj.data_vars.variables if isinstance(obj, xr.Dataset) else {None: obj.variable}
    labels = {
        name: label
        for name, label in obj.coords.variables.items()
        if label.ndim and label.dtype.kind in "fiub" and name not in obj.xindexes
    }
    return {name: v for name, v in (*own.items(), *labels.items()) if v.chunks is None}
