"""Scoring block by block, so that every score shares one reading of the data in bounded memory."""

import functools
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.engine import limits
from xclimprob.engine.chunks import Chunks, selections
from xclimprob.engine.graph import for_blocks, is_lazy
from xclimprob.engine.threads import in_turn, thread_count
from xclimprob.verify.inputs.subjects import main_of
from xclimprob.verify.request import Request
from xclimprob.verify.scores.sums import SCORES, Parts, Results, add_sums, block_sums, finish

# Values per case that fitting a climatology and its category edges takes.
_EDGE_VALUES = 8


def score_blocks(
    parts: Parts,
    request: Request,
    shapes: Mapping[str, tuple[int, ...]],
    places: Sequence[Hashable],
) -> dict[str, Any]:
    """Each score as an array shaped ``(*shapes[name], *kept)``, lazy if any part is."""
    variables, most = _variables(parts), 2 * limits.CHUNK
    if any(variable.chunks is not None for variable in variables):
        return _lazily(parts, request, shapes, _chunks(parts, request, places, most))
    # All threads together take less memory than the input. What is read on demand counts little.
    room = sum(v.nbytes if _is_loaded(v) else v.nbytes / 16 for v in variables)
    # A thread needs its block, and three times the smallest one for its tile and its sums.
    threads = int(np.clip(room // (4 * limits.BATCH), 1, thread_count()))
    budget = min(max(room / 3 / threads, limits.BATCH), most)
    chunks = _chunks(parts, request, places, budget, threads)
    pooled = list(selections({dim: chunks[dim] for dim in request.reduced}))
    groups = list(selections({dim: chunks[dim] for dim in request.kept}))
    shares = [pooled[start::threads] for start in range(min(threads, len(pooled)))]
    jobs = [[group | cells for cells in share] for group in groups for share in shares]
    if len(jobs) == 1:
        return finish(_summed(parts, request, jobs[0]), request)
    results = {
        name: np.empty((*shape, *(sum(chunks[dim]) for dim in request.kept)))
        for name, shape in shapes.items()
    }
    sums = in_turn(functools.partial(_summed, parts, request), jobs, threads)
    for group in groups:
        total = functools.reduce(add_sums, itertools.islice(sums, len(shares)))
        for name, value in finish(total, request).items():
            index: tuple[Any, ...] = (..., *group.values())
            results[name][index] = value
    return results


def _summed(parts: Parts, request: Request, blocks: Sequence[dict[Hashable, slice]]) -> Results:
    totals: Results = {}
    for at in blocks:
        block = {name: part.isel(at, missing_dims="ignore").load() for name, part in parts.items()}
        block_sums(block, request, totals)
        del block  # so that the next can have its memory
    return totals


def _lazily(
    parts: Parts, request: Request, shapes: Mapping[str, tuple[int, ...]], chunks: Chunks
) -> dict[str, Any]:
    slots, variables, fixed = [], [], {}
    for owner, part in parts.items():
        own = part.variables
        cut = [n for n in sorted(own, key=str) if is_lazy(own[n]) or chunks.keys() & own[n].dims]
        fixed[owner] = part.drop_vars(cut)
        slots += [(owner, name, name in part.coords, own[name].dims) for name in cut]
        variables += [own[name] for name in cut]
    sums = for_blocks(_Task(request, tuple(slots), fixed), variables, chunks, name="score")
    scores, results = sums.merged(request.reduced, add_sums).then(finish, request), {}
    for name, shape in shapes.items():
        axes = {f"score {axis}": size for axis, size in enumerate(shape)}
        results[name] = scores.array((*axes, *request.kept), axes, float, key=name)
    return results


@dataclass(frozen=True)
class _Task:
    """Puts the parts together again from blocks of their variables, and sums them."""

    request: Request
    slots: tuple[tuple[str, Hashable, bool, tuple[Hashable, ...]], ...]
    fixed: dict[str, xr.Dataset]

    def __call__(self, *blocks: Any) -> Results:
        parts = {}
        for part, fixed in self.fixed.items():
            found: tuple[dict, dict] = ({}, {})
            for (owner, name, is_coord, dims), block in zip(self.slots, blocks, strict=True):
                if owner == part:
                    found[is_coord][name] = (dims, np.asarray(block))
            parts[part] = fixed.assign_coords(found[True]).assign(found[False])
        return block_sums(parts, self.request, {})


def _is_loaded(variable: xr.Variable) -> bool:
    """xarray has no public way to tell. A wrong answer only changes the size of the blocks."""
    return getattr(variable, "_in_memory", True)


def _variables(parts: Parts) -> list[xr.Variable]:
    return [variable for part in parts.values() for variable in part.variables.values()]


def _chunks(
    parts: Parts, request: Request, places: Sequence[Hashable], budget: float, fewest: int = 1
) -> Chunks:
    """The largest lazy input's chunks, cut further until a block takes about ``budget`` bytes."""
    variables, dims = _variables(parts), (*request.kept, *request.reduced)
    sizes = {dim: size for variable in variables for dim, size in variable.sizes.items()}
    chunks: Chunks = {dim: (sizes[dim],) for dim in dims}
    free = request.kept if request.whole else dims
    cells = math.prod(sizes[dim] for dim in dims)
    needed = _field_bytes(parts, request, cells * sizes["time"])
    for variable in sorted(variables, key=lambda variable: variable.size):
        own = variable.chunksizes
        chunks |= {dim: own[dim] for dim in free if dim in own}
        # A block also holds what it reads on demand, and the chunks that it has to join.
        if any(len(own[d]) > 1 for d in own if d not in free) or not (own or _is_loaded(variable)):
            needed += variable.nbytes
    block_cells = cells * min(budget / needed, 1 / fewest)
    # Cutting places first spares working out the same observations again for each model.
    for dim in sorted(free, key=lambda dim: dim not in places):
        excess = math.prod(max(sizes) for sizes in chunks.values()) / block_cells
        if excess > 1.5:
            step = max(round(max(chunks[dim]) / excess + 0.01), 1)
            chunks[dim] = tuple(piece for size in chunks[dim] for piece in _cut(size, step))
    return chunks


def _cut(size: int, step: int) -> list[int]:
    count = -(-size // step)
    return [(size + k) // count for k in reversed(range(count))]


def _field_bytes(parts: Parts, request: Request, cases: int) -> float:
    """The size of the fields that are made a block at a time, and not tile by tile."""
    fields = {field for name in request.scores for field in SCORES[name].statistic.fields}
    climate = any(field == "category" or "reference" in field for field in fields)
    values = (_EDGE_VALUES if climate and request.levels else 1) * parts["truth"]["observed"].size
    for part in parts.values():
        if part.attrs.get("own_edges") and any("probs" in field for field in fields):
            values += _EDGE_VALUES * cases
    values += len(request.sides) * cases * (("crps" in fields) + ("rival" in parts))
    return values * main_of(parts["forecast"]).dtype.itemsize
