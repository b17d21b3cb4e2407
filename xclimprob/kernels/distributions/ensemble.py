"""Weighted ensembles. Members that are not finite, or have no positive weight, drop out."""

import math
from typing import Any

import numpy as np

from xclimprob.kernels.compiler.formulas import formula, where
from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.distributions.sorting import sort_rows

_BLOCK = 64


@formula
def _usable(value: Any, weight: Any) -> Any:
    return where((abs(value) < math.inf) & (weight > 0) & (weight < math.inf), weight, 0)


@inline
def _weight(sample: Array, weight: Array | None, member: int, cell: Any) -> Any:
    if weight is None:
        return _usable(sample[member, cell], 1)
    return _usable(sample[member, cell], weight[member, cell])


@kernel
def weighted_cdf(x: Array, sample: Array, weight: Array | None, strict: bool, out: Array) -> None:
    """The share of the weight up to each row of values; ``out`` is zero, with a spare last row."""
    rows, cells = x.shape
    zero = out.dtype.type(0)
    for member in range(sample.shape[0]):
        for c in range(cells):
            out[rows, c] += _weight(sample, weight, member, c)
        for row in range(rows):
            for c in range(cells):
                value, limit = sample[member, c], x[row, c]
                counts = (value < limit) | ((value == limit) & (not strict))
                share = _weight(sample, weight, member, c)
                out[row, c] += share if counts else zero
    for row in range(rows):
        for c in range(cells):
            out[row, c] = out[row, c] / out[rows, c] if x[row, c] == x[row, c] else x[row, c]


@kernel
def weighted_moments(sample: Array, weight: Array | None, mean: Array, variance: Array) -> None:
    size, cells = sample.shape
    total, centre, squares = np.zeros(cells), np.zeros(cells), np.zeros(cells)
    for member in range(size):
        for c in range(cells):
            share = np.float64(_weight(sample, weight, member, c))
            term = share * sample[member, c]
            total[c] += share
            centre[c] += term if share > 0 else 0.0
    for c in range(cells):
        centre[c] /= total[c]
    for member in range(size):
        for c in range(cells):
            share = np.float64(_weight(sample, weight, member, c))
            deviation = sample[member, c] - centre[c]
            squares[c] += share * deviation * deviation if share > 0 else 0.0
    for c in range(cells):
        mean[c], variance[c] = centre[c], squares[c] / total[c]


@inline
def _even_out_ties(values: Array, weights: Array, c: int, count: int) -> None:
    """Equal values share their weight equally, so that their order does not matter."""
    start = 0
    for stop in range(1, count + 1):
        if stop == count or values[stop, c] != values[start, c]:
            total = 0.0
            for member in range(start, stop):
                total += weights[member, c]
            for member in range(start, stop):
                weights[member, c] = total / (stop - start)
            start = stop


@inline
def _first_beyond(places: Array, c: int, count: int, target: float) -> int:
    low = 0
    while count > 1:
        half = count // 2
        low += half if places[low + half - 1, c] <= target else 0
        count -= half
    return low


@kernel
def weighted_quantiles(
    sample: Array, weight: Array | None, q: Array, interpolate: bool, out: Array
) -> None:
    """Hazen quantiles, or without ``interpolate`` the member whose weight covers each level."""
    size, cells = sample.shape
    block = min(_BLOCK, cells)
    values, weights = np.empty((size, block), out.dtype), np.empty((size, block), out.dtype)
    places, total = np.empty((size, block)), np.empty(block)
    counts, ties = np.empty(block, np.int32), np.empty(block, np.int32)
    absent, behind = out.dtype.type(np.inf), 0.5 if interpolate else 0.0
    for start in range(0, cells, block):
        width = min(block, cells - start)
        for c in range(width):
            counts[c], ties[c], total[c] = 0, 0, 0.0
        for member in range(size):
            for c in range(width):
                cell = np.uint64(start + c)
                share = _weight(sample, weight, member, cell)
                values[member, c] = sample[member, cell] if share > 0 else absent
                weights[member, c] = share
                counts[c] += share > 0
        if weight is None:
            sort_rows(values, width, None)
        else:
            sort_rows(values, width, weights)
            for member in range(1, size):
                for c in range(width):
                    ties[c] += (values[member, c] == values[member - 1, c]) & (member < counts[c])
            for c in range(width):
                if ties[c]:
                    _even_out_ties(values, weights, c, counts[c])
        for member in range(size):
            for c in range(width):
                share = np.float64(member < counts[c]) if weight is None else weights[member, c]
                total[c] += share
                places[member, c] = total[c] - behind * share
        for row in range(q.shape[0]):
            for c in range(width):
                target = q[row, start + c if q.shape[1] > 1 else 0] * total[c]
                above = _first_beyond(places, c, counts[c], target)
                result = np.float64(values[above, c])
                if interpolate and above > 0:
                    low, left = values[above - 1, c], places[above - 1, c]
                    part = (target - left) / (places[above, c] - left)
                    result = low + (result - low) * part if part < 1 else result
                out[row, start + c] = result if counts[c] > 0 and target >= 0 else np.nan
