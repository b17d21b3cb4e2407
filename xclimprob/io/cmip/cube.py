"""Joining CMIP files into one lazy cube: which steps of which files each chunk holds."""

import itertools
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize

from xclimprob.cube.time.calendars import month_starts
from xclimprob.cube.units import conversion
from xclimprob.errors import DataWarning, InputError
from xclimprob.io.cmip.blocks import Block, Read, Target, read_block
from xclimprob.io.cmip.files import Piece
from xclimprob.io.cmip.grid import Grid, common_place, distinct_places, regridded, usual_method
from xclimprob.io.cmip.runs import Layout, Run

_CHUNK_BYTES = 32 * 2**20
_KEPT_ATTRS = ("standard_name", "long_name", "units")


def lazy_cube(pieces: list[Piece], layout: Layout, grid: Grid, method: str | None) -> xr.DataArray:
    """scenario × model × member × time × the fields' own dimensions."""
    units = Counter(p.template.attrs.get("units") for p in pieces).most_common(1)[0][0]
    example = next(p.template for p in pieces if p.template.attrs.get("units") == units)
    field, target = _target(pieces, grid, method)
    span = _common_span(pieces)
    step, held = max(span, 1), np.concatenate([piece.months for piece in pieces])
    months = np.arange(held.min() // step, held.max() // step + 1) * step
    data = _graph(pieces, layout, target, months, step, units)
    cube = xr.DataArray(
        data,
        layout.coords() | dict(field.coords.variables),
        ("scenario", "model", "member", "time", *target.dims),
        name=pieces[0].name.variable,
        attrs={key: example.attrs[key] for key in _KEPT_ATTRS if key in example.attrs},
    )
    if span == 0:
        return cube.isel(time=0)
    if span == 12:
        return cube.assign_coords(time=months // 12)
    return cube.assign_coords(time=month_starts(months), months=1)


def _common_span(pieces: Sequence[Piece]) -> int:
    """Months per step: 12 if any file is annual, and 0 for fields without time."""
    examples = {piece.span: piece.name.path.name for piece in pieces}
    if 0 in examples and len(examples) > 1:
        raise InputError(f"{examples[0]} has no time axis, but other files do; move it away.")
    if len(examples) > 1:
        message = f"{examples[12]} is annual, so the monthly files were averaged to years."
        warnings.warn(message, DataWarning, stacklevel=5)
    return max(examples)


def _target(pieces: Sequence[Piece], grid: Grid, method: str | None) -> tuple[xr.DataArray, Target]:
    """Regrid one blank field of each grid now, so that any mismatch is refused before reading."""
    examples = {piece.form: piece for piece in reversed(pieces)}.values()
    templates = distinct_places([piece.template for piece in examples])
    place = common_place(templates, grid)
    named = [template.rename(pieces[0].name.variable) for template in templates]
    method = method or usual_method(named, place)
    field = regridded(templates[0], place, method)
    others = [dim for dim in field.dims if dim not in place.dims]
    for template in templates[1:]:
        if dict(regridded(template, place, method).sizes) != dict(field.sizes):
            raise InputError(
                f"The files' dimensions differ: {template.sizes}, {templates[0].sizes}."
            )
    for piece, dim in itertools.product(examples, others):
        ours, theirs = field[dim].values, piece.template[dim].values
        if ours.dtype.kind in "fi" and not np.allclose(ours, theirs, rtol=1e-4):
            raise InputError(f"{piece.name.path} has another {dim} than the other files.")
    dtype = np.result_type(np.float32, *{piece.template.dtype for piece in pieces})
    return field, Target(place, method, field.dims, field.shape, dtype)


def _graph(
    pieces: list[Piece], layout: Layout, target: Target, months: np.ndarray, span: int, units: Any
) -> da.Array:
    by_run = _by_run(pieces)
    output_bytes = math.prod(target.shape) * target.dtype.itemsize
    edges = _time_edges(months, span, max(output_bytes, *(p.template.nbytes for p in pieces)))
    steps = np.diff(edges)
    groups = _member_edges(layout.shape[2], 2 * _CHUNK_BYTES // (output_bytes * steps.max()))
    stamps = [(str(p.name.path), p.name.path.stat().st_mtime_ns) for p in pieces]
    token = tokenize(stamps, layout.scenarios, layout.variants, target.place, target.method)
    name, shared = f"open-cmip-{token}", f"cmip-target-{token}"
    graph: dict[Any, Any] = {shared: target}
    known: dict[Any, str] = {}
    for (s, scenario), (m, model), (g, (low, high)) in itertools.product(
        enumerate(layout.scenarios),
        enumerate(layout.variants),
        enumerate(itertools.pairwise(groups)),
    ):
        chains = [layout.sources(scenario, model, member) for member in range(low, high)]
        plans = [
            _plan([p for run in c for p in by_run[run]], months, span, edges, units) for c in chains
        ]
        for t, size in enumerate(steps.tolist()):
            block = Block([plan.get(t, []) for plan in plans], size)
            # Scenarios share their historical years, and all padding is one block.
            content = (size, *(_identity(reads) for reads in block.members))
            if content not in known:
                known[content] = f"read-cmip-{token}-{len(known)}"
                graph[known[content]] = (read_block, block, shared)
            graph[(name, s, m, g, t, *(0 for _ in target.shape))] = known[content]
    chunks = (
        *((1,) * size for size in layout.shape[:2]),
        *(tuple(np.diff(ends).tolist()) for ends in (groups, edges)),
        *((size,) for size in target.shape),
    )
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), target.dtype))


def _identity(reads: list[Read]) -> tuple[Any, ...]:
    return tuple((read.path, read.starts.tobytes(), read.targets.tobytes()) for read in reads)


def _by_run(pieces: list[Piece]) -> dict[Run, list[Piece]]:
    """Weakest claim first: monthly beats daily, the model's usual grid others, new versions old."""
    usual = Counter((piece.name.run[1], piece.name.grid) for piece in pieces)

    def claim(piece: Piece) -> tuple[Any, ...]:
        name = piece.name
        grid = (usual[name.run[1], name.grid], name.grid)
        return -piece.steps_per_value, piece.span, grid, name.path.parent, piece.months[0]

    by_run = defaultdict(list)
    for piece in sorted(pieces, key=claim):
        by_run[piece.name.run].append(piece)
    return by_run


def _time_edges(months: np.ndarray, span: int, field_bytes: int) -> np.ndarray:
    """Chunks that break where scenarios begin and at the ends of the usual periods."""
    fit = _CHUNK_BYTES * span // (12 * field_bytes)
    # Most uses need a few periods, so a run is left whole only if those would be tiny.
    years = 1000 if fit >= 500 else next((n for n in (20, 10, 5, 2) if n <= fit), 1)
    breaks = np.r_[2015:0:-years, 2021:3000:years] * 12
    inside = np.searchsorted(months, breaks if years < 1000 else [2015 * 12])
    return np.unique([0, *inside, len(months)])


def _member_edges(members: int, most: int) -> list[int]:
    """Chunks that double in size, since few models have the later members."""
    edges = [0]
    while edges[-1] < members:
        edges.append(min(edges[-1] + max(min(edges[-1], most), 1), members))
    return edges


def _plan(
    pieces: list[Piece], months: np.ndarray, span: int, edges: np.ndarray, units: Any
) -> dict[int, list[Read]]:
    """The reads of each time chunk. Each month belongs to the last piece that has it."""
    owner = np.full(len(months) * span, -1)
    for rank, piece in enumerate(pieces):
        owner[(piece.months - months[0])[:, None] + np.arange(max(piece.span, 1))] = rank
    reads = defaultdict(list)
    for rank, piece in enumerate(pieces):
        at, length = piece.months - months[0], max(piece.span, 1)
        owned = (owner[at[:, None] + np.arange(length)] == rank).all(1)
        chunk = np.searchsorted(edges, at // span, "right") - 1
        stated = piece.template.attrs.get("units")
        factors = conversion(stated, units) if stated and units else (1.0, 0.0)
        for t in np.unique(chunk[owned]).tolist():
            used = owned & (chunk == t)
            steps = (piece.starts[used], piece.stops[used], at[used] // span - edges[t])
            source = (str(piece.name.path), piece.form)
            reads[t].append(Read(*source, *steps, length / span, *factors))
    return reads
