"""The filter at many nodes at once, one in each lane: where most of a fit's time goes."""

import numpy as np

from xclimprob.kernels.bsts.kalman import advance, gap_row, next_seen, start
from xclimprob.kernels.compiler.elementary import log
from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import LANES, Lanes, load, scratch, splat, store, where

# Two vectors of nodes go through each step together, which hides the division's latency.
_BLOCKS = 2
BATCH = _BLOCKS * LANES
# A block's workspace: the results (see filter_nodes), the node itself, each column's innovation.
_DET, _P11, _P12, _P22, _COLUMNS = range(5)
# Steps between logarithms of the running determinant, few enough that it cannot overflow.
_LOG_EVERY = 48


@inline
def _power(phi: Lanes, gap: int) -> Lanes:
    result = phi
    for _ in range(gap - 1):
        # Numbers just above zero are a hundred times slower than zero.
        result = where(result > 1e-30, result * phi, 0.0)
    return result


def filter_nodes(
    columns: Array, seen: Array, scale: Array, table: Array, cells: Array, nodes: Array
) -> Array:
    """Filter the columns ``(cell, step, column)`` of ``cells[job]`` at ``nodes[job]``, (3, BATCH).

    Returns ``(row, job, BATCH)``. The rows are the log determinant, the final covariance (3), each
    column's final level, each one's slope, and the lower triangle of the weighted products of the
    columns' innovations.
    """
    width = columns.shape[2]
    out = np.empty((_COLUMNS + 2 * width + width * (width + 1) // 2, len(cells), BATCH))
    work = scratch(_BLOCKS, len(out) + 3 + width)
    _filter_nodes(columns, seen, scale, table, cells, np.ascontiguousarray(nodes), work, out)
    return out


@kernel
def _filter_nodes(
    columns: Array,
    seen: Array,
    scale: Array,
    table: Array,
    cells: Array,
    nodes: Array,
    work: Array,
    out: Array,
) -> None:
    width, own = columns.shape[2], len(out)
    slopes, errors = _COLUMNS + width, own + 3
    for job in range(len(cells)):
        cell = cells[job]
        first = next_seen(seen, cell, -1)
        last = next_seen(seen, cell, first)
        gap, old, new = last - first, scale[cell, first], scale[cell, last]
        row = gap_row(table, gap)
        for b in range(_BLOCKS):
            for i in range(own):
                store(work, splat(1.0 if i == _DET else 0.0), b, i)
            for i in range(3):
                store(work, load(nodes, job, i, b * LANES), b, own + i)
            decay, level_var = _power(load(work, b, own), gap), load(work, b, own + 1)
            state = start(row, gap, decay, level_var, load(work, b, own + 2), old, new)
            store(work, splat(state[0]), b, _P11)
            store(work, state[1], b, _P12)
            store(work, state[2], b, _P22)
            store(out, splat(0.0), _DET, job, b * LANES)
            for i in range(width):
                change = columns[cell, last, i] - columns[cell, first, i]
                store(work, splat(columns[cell, last, i]), b, _COLUMNS + i)
                store(work, splat(change * row[1] / row[0]), b, slopes + i)
        taken = 0
        for step in range(last + 1, seen.shape[1]):
            if not seen[cell, step]:
                continue
            gap, ratio = step - last, scale[cell, step] / scale[cell, last]
            row, noise, taken = gap_row(table, gap), scale[cell, step] ** 2, taken + 1
            for b in range(_BLOCKS):
                decay = _power(load(work, b, own), gap)
                carry = decay * ratio
                p11, p12, p22, k1, k2, variance, precision = advance(
                    (load(work, b, _P11), load(work, b, _P12), load(work, b, _P22)),
                    row,
                    load(work, b, own + 1) * gap,
                    load(work, b, own + 2),
                    carry,
                    noise * (1 - decay * decay),
                )
                store(work, p11, b, _P11)
                store(work, p12, b, _P12)
                store(work, p22, b, _P22)
                product = load(work, b, _DET) * variance
                if taken % _LOG_EVERY == 0:
                    store(out, load(out, _DET, job, b * LANES) + log(product), _DET, job, b * LANES)
                    product = splat(1.0)
                store(work, product, b, _DET)
                pair = slopes + width
                for i in range(width):
                    level, slope = load(work, b, _COLUMNS + i), load(work, b, slopes + i)
                    ahead = level + row[0] * slope
                    error = columns[cell, step, i] - ahead
                    error -= carry * (columns[cell, last, i] - level)
                    store(work, ahead + k1 * error, b, _COLUMNS + i)
                    store(work, row[1] * slope + k2 * error, b, slopes + i)
                    store(work, error, b, errors + i)
                    weighted = error * precision
                    for j in range(i + 1):
                        total = load(work, b, pair) + weighted * load(work, b, errors + j)
                        store(work, total, b, pair)
                        pair += 1
            last = step
        for b in range(_BLOCKS):
            store(work, load(out, _DET, job, b * LANES) + log(load(work, b, _DET)), b, _DET)
            for i in range(own):
                store(out, load(work, b, i), i, job, b * LANES)
