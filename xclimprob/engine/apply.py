"""The one place that runs a kernel over labelled arrays, in memory or over dask chunks."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from xclimprob.engine.aligned import labelled, shared_coords, shared_sizes
from xclimprob.engine.chunks import Chunks, halved_to_fit
from xclimprob.engine.graph import ByName, for_blocks, is_lazy
from xclimprob.engine.sources import Window
from xclimprob.engine.tiles import Signature, run_tiles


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
    scratch: int = 0,
) -> list[xr.DataArray]:
    """Call ``kernel(*inputs, *outputs, *arguments)`` on cache-sized tiles of cells.

    All dimensions that are not core are broadcast and flattened into the last axis, so a cell's
    result must not depend on its neighbours. ``kernel`` is any module-level function and
    ``arguments`` are small plain values, or results of `call_once`. Results are lazy if any
    input is; otherwise the tiles share a thread pool. They have dimensions ``(*core, ...)``, the
    inputs' coordinates along those, and no attributes. Tiles are padded with zeros to a multiple
    of ``lanes`` cells; with a strided input, only up to ``lanes``. ``scratch`` is the bytes
    of temporary arrays that the kernel makes for each tile, if they are many.
    """
    arrays = [spec.array for spec in inputs]
    sizes = shared_sizes(arrays)
    loop = _loop_dims(inputs)
    signature = Signature(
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
        scratch=scratch,
    )
    if any(array.chunks is not None for array in arrays) or any(map(is_lazy, arguments)):
        results = _lazily(kernel, signature, arguments, [a.variable for a in arrays], outputs)
    else:
        results = run_tiles(kernel, signature, arguments, [a.values for a in arrays], None)
    coords: dict[tuple[Hashable, ...], xr.Coordinates] = {}
    found = []
    for out, result in zip(outputs, results, strict=True):
        known = (*loop, *(dim for dim, size in out.core.items() if sizes.get(dim) == size))
        if known not in coords:
            coords[known] = shared_coords(arrays, set(known))
        found.append(labelled(xr.Variable((*out.core, *loop), result), coords[known]))
    return found


def _lazily(
    kernel: Callable[..., None],
    signature: Signature,
    arguments: tuple[Any, ...],
    variables: Sequence[xr.Variable],
    outputs: Sequence[Out],
) -> list[Any]:
    """The kernel's outputs as dask arrays, shaped ``(*core, *loop)``, from one task a block."""
    # One input's core dimension may be another's loop.
    inputs = [
        xr.Variable([f"core {dim}" if dim in core else dim for dim in v.dims], v.data)
        for v, core in zip(variables, signature.cores, strict=True)
    ]
    chunks, job = _loop_chunks(signature, inputs), (ByName.of(kernel), signature)
    blocks = for_blocks(_Task(*job), inputs, chunks, *arguments, name=kernel.__name__)
    sizes = [{f"core {dim}": size for dim, size in out.core.items()} for out in outputs]
    return [
        blocks.array((*core, *signature.loop), core, out.dtype, key=at)
        for at, (core, out) in enumerate(zip(sizes, outputs, strict=True))
    ]


@dataclass(frozen=True)
class _Task:
    kernel: ByName
    signature: Signature

    def __call__(self, *given: Any) -> tuple[np.ndarray, ...]:
        signature, count = self.signature, len(self.signature.dims)
        first, arguments = given[0], given[count:]
        if not isinstance(first, Window):
            arrays = [np.asarray(block) for block in given[:count]]
            return tuple(run_tiles(self.kernel, signature, arguments, arrays, 1))
        loop = [signature.dims[0].index(dim) for dim in signature.loop]
        results = signature.empty_outputs(tuple(first.shape[axis] for axis in loop))
        for within, piece in first.pieces():
            where: Any = (..., *(within[axis] for axis in loop))
            run_tiles(self.kernel, signature, arguments, [piece], 1, [r[where] for r in results])
            del piece  # so that the next can have its memory
        return tuple(results)


def _loop_chunks(signature: Signature, inputs: Sequence[xr.Variable]) -> Chunks:
    """The largest lazy input's chunks, or smaller if a task would gather or make too much."""
    chunks: Chunks = dict.fromkeys(signature.loop, ())
    gathered = 0
    for variable in sorted(inputs, key=_authority):
        own = variable.chunksizes or {dim: (size,) for dim, size in variable.sizes.items()}
        chunks |= {dim: sizes for dim, sizes in own.items() if dim in chunks}
        core = [sizes for dim, sizes in own.items() if dim not in chunks]
        if any(len(sizes) > 1 for sizes in core):
            gathered += math.prod(map(sum, core)) * variable.dtype.itemsize
    return halved_to_fit(chunks, signature.output_bytes + gathered)


def _authority(variable: xr.Variable) -> tuple[int, int]:
    """Of two equally large inputs the finer sets the chunks, since merging would move data."""
    return (0, 0) if variable.chunks is None else (variable.size, variable.data.npartitions)


def _loop_dims(inputs: Sequence[In]) -> tuple[Hashable, ...]:
    """The first input's order stays innermost, so that its memory is read in sequence."""
    loop: list[Hashable] = []
    for spec in inputs:
        loop[:0] = [dim for dim in spec.array.dims if dim not in spec.core and dim not in loop]
    return tuple(loop)
