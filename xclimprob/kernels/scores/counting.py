"""Counting an ensemble's members against limits, in one pass over them."""

import math
from typing import Any

import numpy as np

from xclimprob.kernels.compiler.formulas import formula, where
from xclimprob.kernels.compiler.jit import Array, inline, kernel

_BLOCK = 1024


@inline
def row_or(spare: Array, rows: Array, index: int, cells: slice) -> Array:
    """A contiguous piece of a row or, past the last row, of ``spare``.

    Kernels read several rows in one loop, because a single short stream leaves memory idle.
    """
    return np.ascontiguousarray(rows[index, cells]) if index < len(rows) else spare


@formula
def _below(limit: Any, tie: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    values = [value + 0 * value for value in (a, b, c, d)]
    return sum(where(value < limit, 1, where(value.equals(limit), tie, 0)) for value in values)


@formula
def _finite(a: Any, b: Any, c: Any, d: Any) -> Any:
    return sum(where(abs(value) < math.inf, a.like(1), 0) for value in (a, b, c, d))


@kernel
def count_members(members: Array, limits: Array, share: Array, counts: Array) -> None:
    """Finite members below each limit, counting ``share`` of those on it; and last, all of them.

    Arrays are ``(row, time, cell)``. Counts are NaN without members or without a limit.
    """
    absent, zero = np.full(_BLOCK, np.nan, members.dtype), counts.dtype.type(0)
    for time in range(members.shape[1]):
        rows = members[:, time]
        for start in range(0, members.shape[2], _BLOCK):
            cells = slice(start, start + _BLOCK)
            size = counts[len(limits), time, cells]
            for row in range(len(counts)):
                counts[row, time, cells] = zero
            for first in range(0, len(rows), 4):
                a, b = row_or(absent, rows, first, cells), row_or(absent, rows, first + 1, cells)
                c, d = (
                    row_or(absent, rows, first + 2, cells),
                    row_or(absent, rows, first + 3, cells),
                )
                for at in range(len(size)):
                    size[at] += _finite(a[at], b[at], c[at], d[at])
                for row in range(len(limits)):
                    limit = np.ascontiguousarray(limits[row, time, cells])
                    tie, below = (
                        np.ascontiguousarray(share[row, time, cells]),
                        counts[row, time, cells],
                    )
                    for at in range(len(size)):
                        below[at] += _below(limit[at], tie[at], a[at], b[at], c[at], d[at])
            for at in range(len(size)):
                size[at] = size[at] if size[at] > zero else absent[at]
            for row in range(len(limits)):
                limit, below = (
                    np.ascontiguousarray(limits[row, time, cells]),
                    counts[row, time, cells],
                )
                for at in range(len(size)):
                    below[at] += (limit[at] - limit[at]) * size[at]


@kernel
def count_edges_passed(observed: Array, edges: Array, out: Array) -> None:
    """How many edges each value exceeds; NaN if it or any of them is missing."""
    zero, one = out.dtype.type(0), out.dtype.type(1)
    for c in range(out.shape[0]):
        out[c] = observed[c] - observed[c]
    for edge in range(edges.shape[0]):
        limit = edges[edge]
        for c in range(out.shape[0]):
            out[c] += one if observed[c] > limit[c] else zero if limit[c] == limit[c] else limit[c]
