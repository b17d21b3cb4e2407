"""Running a kernel over whole fields, where `apply_kernel` runs one over separate cells."""

import importlib
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from xclimprob.engine.graph import halved_to_fit
from xclimprob.engine.tiles import memory_order, thread_count, tile_indices

TASK_BYTES = 32 * 2**20
_BATCH_BYTES = 4 * 2**20


def map_fields(
    kernel: Callable[..., None], data: Any, shape: tuple[int, ...], *arguments: np.ndarray
) -> Any:
    """Call ``kernel(fields, out, *arguments)`` on the fields along the last two axes.

    Each becomes ``shape``, and arrives flattened if that has one axis. Lazy if ``data`` is.
    """
    dtype = np.result_type(data.dtype, np.float32)
    arguments = tuple(
        np.ascontiguousarray(a, dtype if a.dtype.kind == "f" else np.uint32) for a in arguments
    )
    # By name, since a worker that unpickles a numba function would compile it afresh.
    job = {"kernel": (kernel.__module__, kernel.__name__), "shape": shape, "arguments": arguments}
    if isinstance(data, np.ndarray):
        return _run(data, threads=thread_count(), **job)  # type: ignore[arg-type]
    import dask.array as da

    outer = data.ndim - 2
    field_bytes = max(math.prod(data.shape[-2:]), math.prod(shape)) * dtype.itemsize
    chunks = halved_to_fit(dict(enumerate(data.chunks[:-2])), field_bytes, 2 * TASK_BYTES).values()
    new = {data.ndim + axis: size for axis, size in enumerate(shape)}
    return da.blockwise(
        _run,
        (*range(outer), *new),
        # A cluster's default, the peer-to-peer method, overruns the memory of small workers.
        data.rechunk((*chunks, -1, -1), method="tasks", block_size_limit=2 * TASK_BYTES),
        tuple(range(data.ndim)),
        new_axes=new,
        concatenate=True,
        token=kernel.__name__,
        meta=np.empty((0,) * (outer + len(shape)), dtype),
        **job,
    )


def _run(
    data: np.ndarray,
    kernel: tuple[str, str],
    shape: tuple[int, ...],
    arguments: tuple[np.ndarray, ...],
    threads: int = 1,
) -> np.ndarray:
    function = getattr(importlib.import_module(kernel[0]), kernel[1])
    dtype = np.result_type(data.dtype, np.float32)
    # Fields that are neighbours in memory are copied together.
    order = memory_order(np.moveaxis(data, (-2, -1), (0, 1)), data.ndim - 2)
    fields = data.transpose(*order, -2, -1)
    out = np.empty((*fields.shape[:-2], *shape), dtype)
    field_shape = data.shape[-2:] if len(shape) == 2 else (math.prod(data.shape[-2:]),)
    size = max(math.prod(data.shape[-2:]), math.prod(shape)) * dtype.itemsize
    step = max(1, _BATCH_BYTES // size)
    # Always read-only, or numba would compile a second version of the kernel.
    constants = [_read_only(argument) for argument in arguments]

    def run(index: tuple[Any, ...]) -> None:
        batch = np.ascontiguousarray(fields[(*index, *[slice(None)] * 2)], dtype)
        batch = batch.reshape(-1, *field_shape)
        result = out[(*index, *[slice(None)] * len(shape))]
        function(_read_only(batch), result.reshape(-1, *shape), *constants)

    batches = list(tile_indices(fields.shape[:-2], step)) if out.size else []
    if threads == 1 or len(batches) <= 1:
        for index in batches:
            run(index)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, batches))
    return out.transpose(*np.argsort(order), *range(len(order), out.ndim))


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
