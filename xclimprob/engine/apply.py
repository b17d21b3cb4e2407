"""The one place that runs a kernel over labelled arrays, in memory or over dask chunks."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from xclimprob.engine.aligned import labelled, shared_coords, shared_sizes
from xclimprob.engine.graph import build_graph, is_delayed
from xclimprob.engine.tiles import Layout, run_tiles, thread_count


@dataclass(frozen=True)
class In:
    """A kernel's input, which arrives read-only and C-contiguous, shaped ``(*core, cells)``.

    ``dtype`` converts it tile by tile. A ``strided`` input is not copied where a view will do;
    the kernel then takes rows with ``np.ascontiguousarray(x[i])``, which is free and vectorises.
    """

    array: xr.DataArray
    core: Sequence[Hashable] = ()
    dtype: npt.DTypeLike | None = None
    strided: bool = False


@dataclass(frozen=True)
class Out:
    """A kernel's output, shaped ``(*core, cells)``. The kernel must fill all of it."""

    dtype: npt.DTypeLike
    core: Mapping[Any, int] = field(default_factory=dict)


def working_dtype(*arrays: xr.DataArray) -> np.dtype:
    """float32 if every array is float32, otherwise float64."""
    single = all(array.dtype.kind == "f" and array.dtype.itemsize == 4 for array in arrays)
    return np.dtype(np.float32 if single else np.float64)


def apply_kernel(
    kernel: Callable[..., None],
    inputs: Sequence[In],
    outputs: Sequence[Out],
    *arguments: Any,
    tile_cells: int | None = None,
    lanes: int = 1,
) -> list[xr.DataArray]:
    """Call ``kernel(*inputs, *outputs, *arguments)`` on cache-sized tiles of cells.

    All dimensions that are not core are broadcast and flattened into the last axis, so a cell's
    result must not depend on its neighbours. ``kernel`` is any module-level function and
    ``arguments`` are small plain values, or dask ``Delayed`` ones. Results are lazy if any
    input is; otherwise the tiles share a thread pool. They have dimensions ``(*core, ...)``, the
    inputs' coordinates along those, and no attributes. Tiles are padded with zeros to a multiple
    of ``lanes`` cells; with a strided input, only up to ``lanes``.
    """
    arrays = [spec.array for spec in inputs]
    sizes = shared_sizes(arrays)
    loop = _loop_dims(inputs)
    layout = Layout(
        loop=loop,
        dims=tuple(array.dims for array in arrays),
        cores=tuple(tuple(spec.core) for spec in inputs),
        dtypes=tuple(
            np.dtype(spec.array.dtype if spec.dtype is None else spec.dtype).newbyteorder("=")
            for spec in inputs
        ),
        strided=tuple(spec.strided for spec in inputs),
        out_shapes=tuple(tuple(out.core.values()) for out in outputs),
        out_dtypes=tuple(np.dtype(out.dtype) for out in outputs),
        tile_cells=tile_cells,
        lanes=lanes,
    )
    if any(array.chunks is not None for array in arrays) or any(map(is_delayed, arguments)):
        results = build_graph(kernel, layout, arguments, arrays, [out.core for out in outputs])
    else:
        results = run_tiles(kernel, layout, arguments, [a.values for a in arrays], thread_count())
    coords: dict[tuple[Hashable, ...], xr.Coordinates] = {}
    found = []
    for out, result in zip(outputs, results, strict=True):
        known = (*loop, *(dim for dim, size in out.core.items() if sizes.get(dim) == size))
        if known not in coords:
            coords[known] = shared_coords(arrays, set(known))
        found.append(labelled(xr.Variable((*out.core, *loop), result), coords[known]))
    return found


def _loop_dims(inputs: Sequence[In]) -> tuple[Hashable, ...]:
    """The first input's order stays innermost, so that its memory is read in sequence."""
    loop: list[Hashable] = []
    for spec in inputs:
        loop[:0] = [dim for dim in spec.array.dims if dim not in spec.core and dim not in loop]
    return tuple(loop)
