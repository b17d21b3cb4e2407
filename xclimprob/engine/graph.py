"""The dask graph of a kernel: one task for each block, however many outputs it has."""

import functools
import importlib
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.engine.buffers import recycled
from xclimprob.engine.sources import Window
from xclimprob.engine.tiles import Layout, run_tiles

Chunks = dict[Hashable, tuple[int, ...]]

# A task that has to gather or expand its data is split to stay under this size.
TASK_BYTES = 256 * 2**20
_OUTPUT = "-output"


@dataclass(frozen=True)
class _Job:
    # The kernel goes by name, since a worker that unpickled it would compile it afresh.
    module: str
    name: str
    layout: Layout
    arguments: tuple[Any, ...]
    sources: tuple[tuple[int | None, tuple[int, ...]], ...]  # see _gathered


def is_delayed(argument: Any) -> bool:
    return hasattr(argument, "__dask_graph__")


def build_graph(
    kernel: Callable[..., None],
    layout: Layout,
    arguments: tuple[Any, ...],
    arrays: Sequence[xr.DataArray],
    out_dims: Sequence[Mapping[Hashable, int]],
) -> list[Any]:
    """The kernel's outputs as dask arrays, shaped ``(*core, *loop)``."""
    import dask.array as da

    chunks = _loop_chunks(layout, arrays)
    operands: list[Any] = []
    sources = []
    for position, (array, core) in enumerate(zip(arrays, layout.cores, strict=True)):
        data, output = _producer(_with_chunks(array, chunks))
        axes = range(array.ndim - data.ndim, array.ndim)
        dims = [array.dims[axis] for axis in axes]
        operands += [data, tuple(f"core{position}:{d}" if d in core else f"loop:{d}" for d in dims)]
        sources.append((output, tuple(axis for axis in axes if array.dims[axis] in core)))
    loop = tuple(f"loop:{dim}" for dim in layout.loop)
    indexed = {label for index in operands[1::2] for label in index}
    delayed = {f"argument{i}": a for i, a in enumerate(arguments) if is_delayed(a)}
    arguments = tuple(None if is_delayed(argument) else argument for argument in arguments)
    packed = da.blockwise(
        _run_block,
        loop,
        *operands,
        token=kernel.__name__,
        new_axes={i: n for i, n in zip(loop, chunks.values(), strict=True) if i not in indexed},
        align_arrays=False,
        meta=np.empty((0,) * len(loop)),
        job=_Job(kernel.__module__, kernel.__name__, layout, arguments, tuple(sources)),
        **delayed,
    )
    results = []
    for at, (core_sizes, dtype) in enumerate(zip(out_dims, layout.out_dtypes, strict=True)):
        axes_made = {f"out:{dim}": size for dim, size in core_sizes.items()}
        index, name = (*axes_made, *loop), f"{packed.name}{_OUTPUT}{at}"
        meta = np.empty((0,) * len(index), dtype)
        results.append(
            da.blockwise(
                _pick, index, packed, loop, name=name, new_axes=axes_made, meta=meta, at=at
            )
        )
    return results


def halved_to_fit(chunks: Chunks, cell_bytes: float, limit: int | None = None) -> Chunks:
    """Halve the chunks, first dimension first, until a block of such cells suits one task."""
    chunks, limit = dict(chunks), limit or TASK_BYTES
    for dim in chunks:
        while max(chunks[dim]) > 1 and (
            cell_bytes * math.prod(max(sizes) for sizes in chunks.values()) > limit
        ):
            chunks[dim] = tuple(h for n in chunks[dim] for h in (n - n // 2, n // 2) if h)
    return chunks


def rechunked(data: Any, chunks: Any) -> Any:
    """A dask array in other chunks, in bounded memory."""
    from xclimprob.engine.regrouping import in_chunks

    return in_chunks(data, chunks)


def unnest(block: Any) -> np.ndarray:
    """Dask wraps a block in one list per core dimension; concatenating them would copy it."""
    while isinstance(block, list):
        (block,) = block
    return np.asarray(block)


def _loop_chunks(layout: Layout, arrays: Sequence[xr.DataArray]) -> Chunks:
    """The largest lazy input's chunks, or smaller if a task would gather or make too much."""
    chunks: Chunks = dict.fromkeys(layout.loop, ())
    for array in sorted(arrays, key=_authority):
        own = array.chunks or [(size,) for size in array.shape]
        chunks |= {dim: sizes for dim, sizes in zip(array.dims, own, strict=True) if dim in chunks}
    gathered = sum(
        math.prod(array.sizes[dim] for dim in core) * array.dtype.itemsize
        for array, core in zip(arrays, layout.cores, strict=True)
        if array.chunks and any(len(array.variable.chunksizes[dim]) > 1 for dim in core)
    )
    return halved_to_fit(chunks, layout.output_bytes + gathered)


def _authority(array: xr.DataArray) -> tuple[int, int]:
    """Of two equally large inputs the finer sets the chunks, since merging would move data."""
    return (0, 0) if array.chunks is None else (array.size, array.data.npartitions)


def _with_chunks(array: xr.DataArray, chunks: Chunks) -> Any:
    """Core dimensions may stay in pieces: the task joins them, which spares a rechunking step."""
    import dask.array as da

    wanted = tuple(chunks.get(dim, -1) for dim in array.dims)
    if array.chunks is None:
        return da.from_array(array.values, wanted)
    fits = all(sizes in (-1, own) for sizes, own in zip(wanted, array.chunks, strict=True))
    return array.data if fits else rechunked(array.data, wanted)


def _producer(data: Any) -> tuple[Any, int | None]:
    """For another kernel's output, that kernel's own tasks and which of its outputs this is.

    Reading those directly spares a task for every output that only kernels use.
    """
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    name, _, output = data.name.rpartition(_OUTPUT)
    graph = data.dask
    if not output.isdigit() or graph.dependencies.get(data.name) != {name}:
        return data, None
    ndim = len(graph.layers[data.name].indices[0][1])
    upstream = HighLevelGraph(
        {key: layer for key, layer in graph.layers.items() if key != data.name},
        {key: needs for key, needs in graph.dependencies.items() if key != data.name},
    )
    chunks = data.chunks[data.ndim - ndim :]
    return da.Array(upstream, name, chunks, meta=np.empty((0,) * ndim)), int(output)


def _run_block(*blocks: Any, job: _Job, **computed: Any) -> tuple[np.ndarray, ...]:
    kernel = getattr(importlib.import_module(job.module), job.name)
    arguments = tuple(computed.get(f"argument{i}", a) for i, a in enumerate(job.arguments))
    arrays = [_gathered(block, *source) for block, source in zip(blocks, job.sources, strict=True)]
    run = functools.partial(run_tiles, kernel, job.layout, arguments, threads=1)
    if isinstance(arrays[0], Window):
        return _run_window(run, job.layout, arrays[0])
    return tuple(run(arrays))


def _run_window(run: Callable[..., Any], layout: Layout, window: Window) -> tuple[np.ndarray, ...]:
    loop = [layout.dims[0].index(dim) for dim in layout.loop]
    results = layout.empty_outputs(tuple(window.shape[axis] for axis in loop))
    for within, piece in window.pieces():
        where: Any = (..., *(within[axis] for axis in loop))
        run([piece], out=[result[where] for result in results])
        del piece  # so that the next can have its memory
    return tuple(results)


def _gathered(block: Any, output: int | None, axes: tuple[int, ...]) -> Any:
    """Join the pieces that dask nests along ``axes``, taking one ``output`` of each if given."""
    if isinstance(block, Window):
        return block
    if not axes:
        return np.asarray(block if output is None else block[output])
    pieces = [_gathered(piece, output, axes[1:]) for piece in block]
    if len(pieces) == 1:
        return pieces[0]
    shape = list(pieces[0].shape)
    shape[axes[0]] = sum(piece.shape[axes[0]] for piece in pieces)
    return np.concatenate(pieces, axes[0], out=recycled(tuple(shape), np.result_type(*pieces)))


def _pick(results: tuple[np.ndarray, ...], at: int) -> np.ndarray:
    return results[at]
