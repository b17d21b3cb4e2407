"""The dask graph of a verification: each block's sums, added up and turned into scores."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from xclimprob.engine.chunks import Chunks
from xclimprob.engine.graph import for_blocks
from xclimprob.verify.request import Request
from xclimprob.verify.sums import Parts, Results, add_sums, block_sums, finish

_Slot = tuple[str, Hashable, bool, tuple[Hashable, ...]]  # part, name, whether a coordinate, dims


@dataclass(frozen=True)
class _Job:
    """How to put the parts together again from blocks of their variables."""

    request: Request
    slots: tuple[_Slot, ...]
    fixed: dict[str, xr.Dataset]

    def __call__(self, *blocks: Any) -> Results:
        return _run_block(*blocks, job=self)


def build_graph(
    parts: Parts, request: Request, shapes: Mapping[str, tuple[int, ...]], chunks: Chunks
) -> dict[str, Any]:
    variables: list[xr.Variable] = []
    slots: list[_Slot] = []
    fixed = {}
    for part_name, part in parts.items():
        passed = [
            n for n, v in part.variables.items() if v.chunks is not None or chunks.keys() & v.dims
        ]
        fixed[part_name] = part.drop_vars(passed)
        for name in sorted(passed, key=str):
            variable = part.variables[name]
            variables.append(variable)
            slots.append((part_name, name, name in part.coords, variable.dims))
    sums = for_blocks(_Job(request, tuple(slots), fixed), variables, chunks, name="score")
    scores = sums.merged(request.reduced, add_sums).then(finish, request)
    axes = {n: {f"score {a}": size for a, size in enumerate(own)} for n, own in shapes.items()}
    return {
        name: scores.array((*own, *request.kept), own, float, name) for name, own in axes.items()
    }


def _run_block(*blocks: Any, job: _Job) -> Results:
    parts = {}
    for part_name, fixed in job.fixed.items():
        found: tuple[dict, dict] = ({}, {})
        for (owner, name, is_coord, dims), block in zip(job.slots, blocks, strict=True):
            if owner == part_name:
                found[is_coord][name] = (dims, block)
        parts[part_name] = fixed.assign_coords(found[True]).assign(found[False])
    return block_sums(parts, job.request, {})
