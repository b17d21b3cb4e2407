"""The dask graph of a verification: each block's sums, added up and turned into scores."""

import functools
import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.engine.graph import Chunks, rechunked, unnest
from xclimprob.verify.request import Request
from xclimprob.verify.sums import Parts, Results, add_sums, block_sums, finish

_Slot = tuple[str, Hashable, bool, tuple[Hashable, ...]]  # part, name, whether a coordinate, dims


@dataclass(frozen=True)
class _Job:
    """How to put the parts together again from blocks of their variables."""

    request: Request
    slots: tuple[_Slot, ...]
    fixed: dict[str, xr.Dataset]


def build_graph(
    parts: Parts, request: Request, shapes: Mapping[str, tuple[int, ...]], chunks: Chunks
) -> dict[str, Any]:
    import dask.array as da

    operands: list[Any] = []
    slots: list[_Slot] = []
    fixed = {}
    for part_name, part in parts.items():
        passed = [
            n for n, v in part.variables.items() if v.chunks is not None or chunks.keys() & v.dims
        ]
        fixed[part_name] = part.drop_vars(passed)
        for name in sorted(passed, key=str):
            variable = part.variables[name]
            wanted = {dim: chunks.get(dim, -1) for dim in variable.dims}
            if variable.chunks is not None:
                data = rechunked(variable.data, tuple(wanted.values()))
            else:
                data = variable.to_base_variable().chunk(wanted).data
            index = [f"{d}" if d in chunks else f"{len(slots)}:{d}" for d in variable.dims]
            operands += [data, tuple(index)]
            slots.append((part_name, name, name in part.coords, variable.dims))
    job = _Job(request, tuple(slots), fixed)
    kept, loop = tuple(map(str, request.kept)), tuple(map(str, chunks))
    meta = np.empty((0,) * len(loop))
    sums = da.blockwise(_run_block, loop, *operands, align_arrays=False, meta=meta, job=job)
    for position in reversed(range(len(kept), len(loop))):
        sums = _add_along(sums, position)
    meta = np.empty((0,) * len(kept))
    scores = da.blockwise(finish, kept, sums, kept, request, None, meta=meta)
    results = {}
    for name, shape in shapes.items():
        axes = {f"score:{axis}": size for axis, size in enumerate(shape)}
        meta = np.empty((0,) * (len(axes) + len(kept)))
        results[name] = da.blockwise(
            operator.getitem, (*axes, *kept), scores, kept, name, None, new_axes=axes, meta=meta
        )
    return results


def _add_along(sums: Any, axis: int) -> Any:
    import dask.array as da

    meta = np.empty((0,) * (sums.ndim - 1))
    return da.reduction(
        sums, _add_blocks, _add_blocks, axis, dtype=float, concatenate=False, meta=meta
    )


def _add_blocks(blocks: Any, axis: Any = None, keepdims: bool = False) -> Any:
    if not isinstance(blocks, list):
        return blocks
    return functools.reduce(add_sums, map(_add_blocks, blocks))


def _run_block(*blocks: Any, job: _Job) -> Results:
    parts = {}
    for part_name, fixed in job.fixed.items():
        found: tuple[dict, dict] = ({}, {})
        for (owner, name, is_coord, dims), block in zip(job.slots, blocks, strict=True):
            if owner == part_name:
                found[is_coord][name] = (dims, unnest(block))
        parts[part_name] = fixed.assign_coords(found[True]).assign(found[False])
    return block_sums(parts, job.request, {})
