"""Statistics of many series at once, shaped ``(time, cell)``. Values that are not finite drop out.

For a few dozen years, comparing all pairs across many cells at a time beats sorting each cell.
"""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    at_least,
    at_most,
    finite,
    load,
    prefetch,
    splat,
    sqrt,
    store,
    where,
)

LONGEST_PAIRED = 100
_BLOCK, _ROWS, _AHEAD = 256, 8, 128


@kernel
def error_sums(forecast: Array, observed: Array, out: Array) -> None:
    """Sums over time of the error, its size, its square and one; shaped as ``pair_moments``."""
    times, cells = forecast.shape
    for start in range(0, times, _ROWS):
        for c in range(0, cells, LANES):
            at = min(c, cells - LANES)
            plain = size = square = n = splat(0.0)
            if start:
                plain, size = load(out, 0, c), load(out, 1, c)
                square, n = load(out, 2, c), load(out, 3, c)
            for time in range(start, min(start + _ROWS, times)):
                prefetch(forecast, time, at + _AHEAD)
                prefetch(observed, time, at + _AHEAD)
                error = load(forecast, time, at) - load(observed, time, at)
                error, n = where(finite(error), error, 0.0), where(finite(error), n + 1.0, n)
                plain, size, square = plain + error, size + abs(error), square + error * error
            for row, value in enumerate((plain, size, square, n)):
                store(out, value, row, at if start + _ROWS >= times else c)


@kernel
def pair_moments(first: Array, second: Array, out: Array) -> None:
    """The number of pairs, the difference of their means, both variances, the covariance and the
    correlation. There must be at least ``LANES`` cells, and ``out`` has as many to spare.
    """
    times, cells = first.shape
    origins = np.empty((2, cells + LANES))
    for start in range(0, times, _ROWS):
        for c in range(0, cells, LANES):
            at = min(c, cells - LANES)
            n = sx = sy = xx = yy = xy = splat(0.0)
            if start:
                n, sx, sy = load(out, 0, c), load(out, 1, c), load(out, 2, c)
                xx, yy, xy = load(out, 3, c), load(out, 4, c), load(out, 5, c)
                x0, y0 = load(origins, 0, c), load(origins, 1, c)
            else:
                x0, y0 = _first_pair(first, second, at)
                store(origins, x0, 0, c)
                store(origins, y0, 1, c)
            for time in range(start, min(start + _ROWS, times)):
                prefetch(first, time, at + _AHEAD)
                prefetch(second, time, at + _AHEAD)
                x, y = load(first, time, at) - x0, load(second, time, at) - y0
                known = finite(x + y)
                x, y, n = where(known, x, 0.0), where(known, y, 0.0), where(known, n + 1.0, n)
                sx, sy, xx, yy, xy = sx + x, sy + y, xx + x * x, yy + y * y, xy + x * y
            if start + _ROWS >= times:
                share = 1.0 / n
                mx, my = sx * share, sy * share
                sx, sy = mx - my + (x0 - y0), xx * share - mx * mx
                xx, yy = yy * share - my * my, xy * share - mx * my
                scale = sqrt(sy * xx)
                xy = where(scale > 0.0, at_most(at_least(yy / scale, -1.0), 1.0), np.nan)
            # The last cells overlap the ones before, so their sums wait beyond the end.
            to = at if start + _ROWS >= times else c
            for row, value in enumerate((n, sx, sy, xx, yy, xy)):
                store(out, value, row, to)


@inline
def _first_pair(first: Array, second: Array, at: int) -> tuple[Lanes, Lanes]:
    """Moments about a pair of the series' own are exactly zero where it is constant."""
    x0 = y0 = splat(np.nan)
    for time in range(len(first)):
        x, y = load(first, time, at), load(second, time, at)
        take = finite(x + y) & ~finite(x0)
        x0, y0 = where(take, x, x0), where(take, y, y0)
        if not any_lane(~finite(x0)):
            break
    return x0, y0


@kernel
def signed_ranks(values: Array, other: Array, out: Array) -> None:
    """Values below less values above, among the times at which ``other`` exists too; else NaN."""
    times, cells = values.shape
    zero, one = out.dtype.type(0), out.dtype.type(1)
    block = np.empty((times, _BLOCK), values.dtype)
    for start in range(0, cells, _BLOCK):
        stop = min(start + _BLOCK, cells)
        for time in range(times):
            x, y, kept = values[time, start:stop], other[time, start:stop], block[time]
            for c in range(stop - start):
                kept[c] = x[c] + ((x[c] - x[c]) + (y[c] - y[c]))
        for time in range(times):
            own, rank = block[time], out[time, start:stop]
            for c in range(stop - start):
                rank[c] = own[c] - own[c]
            for earlier in range(time):
                rival, its_rank = block[earlier], out[earlier, start:stop]
                for c in range(stop - start):
                    sign = (one if own[c] > rival[c] else zero) - (
                        one if own[c] < rival[c] else zero
                    )
                    rank[c] += sign
                    its_rank[c] -= sign


@kernel
def paired_concordance(key: Array, grade: Array, out: Array) -> None:
    """Among pairs of times with different grades, the share that ``key`` puts in that order."""
    times, cells = key.shape
    zero, one = key.dtype.type(0), key.dtype.type(1)
    grades, sums = np.empty((times, _BLOCK), key.dtype), np.empty((2, _BLOCK), key.dtype)
    balance, pairs = sums[0], sums[1]
    for start in range(0, cells, _BLOCK):
        stop = min(start + _BLOCK, cells)
        sums[:] = 0
        for time in range(times):
            own, given, own_grade = key[time, start:stop], grade[time, start:stop], grades[time]
            for c in range(stop - start):
                own_grade[c] = given[c] + (own[c] - own[c])
            for earlier in range(time):
                rival, rival_grade = key[earlier, start:stop], grades[earlier]
                for c in range(stop - start):
                    higher, lower = own_grade[c] > rival_grade[c], own_grade[c] < rival_grade[c]
                    order = (one if higher else zero) - (one if lower else zero)
                    balance[c] += (
                        order if own[c] > rival[c] else -order if own[c] < rival[c] else zero
                    )
                    pairs[c] += abs(order)
        for c in range(stop - start):
            out[start + c] = 0.5 + 0.5 * np.float64(balance[c]) / pairs[c]
