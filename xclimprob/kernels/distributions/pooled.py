"""Quantiles of a pooled record, less the years that each fold leaves out."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel

_FEWEST_VALUES = 3
_VECTOR = 32


def left_out_quantiles(
    record: Array, left_out: Array, times: Array, levels: Array, edges: Array, share: Array
) -> None:
    """Hazen quantiles and their tie shares, written to ``[level, times[fold], cell]``.

    ``record`` is (year, member, cell) and ``left_out`` is (fold, year).
    """
    years, members, cells = record.shape
    by_cell = np.empty((cells, years * members), record.dtype)
    _transpose(record.reshape(-1, cells), by_cell)
    ordered, by_year = np.sort(by_cell, axis=1), by_cell.reshape(cells, years, members)
    _quantiles(ordered, by_year, np.ascontiguousarray(left_out), times, levels, edges, share)


@kernel
def _transpose(values: Array, by_cell: Array) -> None:
    """With inf for all that is missing, which sorts faster than NaN."""
    size, cells = values.shape
    for start in range(0, size, 16):
        for cell in range(cells):
            for at in range(start, min(start + 16, size)):
                value = values[np.uint64(at), cell]
                by_cell[cell, np.uint64(at)] = value if value - value == 0 else np.inf


@inline
def _count_up_to(values: Array, size: int, limit: float) -> int:
    count = np.int32(0)
    for position in range(size):
        count = np.int32(count + np.int32(values[position] <= limit))
    return int(count)


@inline
def _kept_rank(ordered: Array, removed: Array, size: int, rank: int, start: int) -> int:
    """Where the value of this rank among the kept ones stands, searching upward from ``start``."""
    position = start
    while True:
        needed = rank + _count_up_to(removed, size, ordered[position])
        if needed <= position:
            return position
        position = needed


@inline
def _first_beyond(ordered: Array, limit: float, ties: bool) -> int:
    """How many sorted values are below ``limit``, or with ``ties`` also on it."""
    low, high = 0, ordered.shape[0]
    while low < high:
        middle = (low + high) // 2
        within = (ordered[middle] < limit) | (ties & (ordered[middle] == limit))
        low, high = (middle + 1, high) if within else (low, middle)
    return low


@inline
def _tie_share(ordered: Array, removed: Array, size: int, edge: float, wanted: float) -> float:
    below = _first_beyond(ordered, edge, False)
    equal = _first_beyond(ordered, edge, True) - below
    for position in range(size):
        below, equal = below - (removed[position] < edge), equal - (removed[position] == edge)
    return min(max((wanted - below) / equal, 0.0), 1.0)


@kernel
def _quantiles(
    ordered: Array,
    record: Array,
    left_out: Array,
    times: Array,
    levels: Array,
    edges: Array,
    share: Array,
) -> None:
    """``record`` is (cell, year, member), and ``ordered`` is each cell's sorted values."""
    cells, years, members = record.shape
    folds = left_out.shape[0]
    removed = np.empty(years * members + _VECTOR, record.dtype)
    gone, skipped = np.empty((folds, years), np.int64), np.zeros(folds, np.int64)
    for fold in range(folds):
        for year in range(years):
            gone[fold, skipped[fold]] = year
            skipped[fold] += left_out[fold, year]
    for cell in range(cells):
        row = ordered[cell]
        finite = _first_beyond(row, np.inf, False)
        for fold in range(folds):
            size, count = 0, finite
            for position in range(skipped[fold]):
                source = np.uint64(gone[fold, position])
                for member in range(members):
                    value = record[cell, source, member]
                    removed[np.uint64(size + member)] = value
                    count -= value < np.inf
                size += members
            # Counting is fastest over whole vectors.
            while size > _VECTOR // 2 and size % _VECTOR:
                removed[np.uint64(size)], size = np.inf, size + 1
            for k in range(levels.shape[0]):
                edge, part = np.nan, np.nan
                if count >= _FEWEST_VALUES:
                    place = min(max(levels[k] * count - 0.5, 0.0), count - 1.0)
                    rank = int(place)
                    first = _kept_rank(row, removed, size, rank, rank)
                    low = row[first]
                    high = row[_kept_rank(row, removed, size, min(rank + 1, count - 1), first)]
                    edge, part = low + (high - low) * (place - rank), 1.0
                    if edge == low:
                        part = _tie_share(row, removed, size, low, levels[k] * count)
                edges[k, times[fold], cell], share[k, times[fold], cell] = edge, part
