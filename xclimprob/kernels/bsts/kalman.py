"""Kalman recursions for a local trend seen through AR(1) noise.

An observation fixes the noise once the level is known, so the state is just level and slope, and
a step leads from one observation to the next, however long the gap. The first two observations
start the state exactly, which is a flat prior on level and slope. Variances are in units of the
noise variance, and ``scale`` is the noise's relative sd at each step. A *node* is one choice of
(AR coefficient, level variance, slope variance).
"""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import Lanes, load, splat, store

_Five = tuple[float, float, float, float, float]


def gap_table(steps: int, damping: float) -> Array:
    """One row per gap: the slope's reach and decay, and the covariance its unit shocks leave."""
    decay = damping ** np.arange(steps + 1.0)
    decay[decay < 1e-30] = 0
    reach = np.cumsum(decay) - decay
    terms = np.stack([reach * reach, reach * decay, decay * decay], axis=1)
    return np.column_stack([reach, decay, np.cumsum(terms, axis=0) - terms])


@inline
def gap_row(table: Array, gap: int) -> _Five:
    return table[gap, 0], table[gap, 1], table[gap, 2], table[gap, 3], table[gap, 4]


@inline
def next_seen(seen: Array, cell: int, after: int) -> int:
    step = after + 1
    while not seen[cell, step]:
        step += 1
    return step


@inline
def start(
    row: _Five, gap: int, decay: float, level_var: float, slope_var: float, old: float, new: float
) -> tuple[float, float, float]:
    """The state's covariance after two observations, whose noise has sd ``old`` and ``new``."""
    reach, keep, m11, m12, m22 = row
    rate, shared = keep / reach, decay * old * new
    change = level_var * gap + slope_var * m11 + new * new + old * old - 2 * shared
    p22 = rate * rate * change + slope_var * (m22 - 2 * rate * m12)
    return new * new, rate * (new * new - shared), p22


@inline
def advance(
    state: tuple[float, float, float],
    row: _Five,
    level_shock: float,
    slope_var: float,
    carry: float,
    noise: float,
) -> tuple[Lanes, ...]:
    """The next covariance, the two gains, and the innovation's variance and precision."""
    p11, p12, p22 = state
    reach, keep, m11, m12, m22 = row
    with_level, with_slope = p11 + reach * p12, p12 + reach * p22
    n11 = with_level + reach * with_slope + (level_shock + slope_var * m11)
    n12 = keep * with_slope + slope_var * m12
    n22 = keep * keep * p22 + slope_var * m22
    c1, c2 = n11 - carry * with_level, n12 - carry * keep * p12
    variance = c1 - carry * (with_level - carry * p11) + noise
    precision = 1 / variance
    k1, k2 = c1 * precision, c2 * precision
    return n11 - k1 * c1, n12 - k1 * c2, n22 - k2 * c2, k1, k2, variance, precision


@kernel
def node_gains(seen: Array, scale: Array, table: Array, nodes: Array, gains: Array) -> None:
    """At one node per cell, each step's gap, noise carried over, two gains and 1 / sd.

    The gap is 0 where nothing is seen and at the first observation. The second has no innovation,
    which an infinite sd stands for.
    """
    for cell in range(seen.shape[0]):
        phi, level_var, slope_var = nodes[cell, 0], nodes[cell, 1], nodes[cell, 2]
        last, started, state = next_seen(seen, cell, -1), False, (0.0, 0.0, 0.0)
        for step in range(seen.shape[1]):
            gap, carry, k1, k2, root = 0, 0.0, 0.0, 0.0, 0.0
            if seen[cell, step] and step > last:
                gap, old, new = step - last, scale[cell, last], scale[cell, step]
                row, decay = gap_row(table, gap), phi if gap == 1 else phi**gap
                carry = decay * new / old
                if started:
                    noise = new * new * (1 - decay * decay)
                    moved = advance(state, row, level_var * gap, slope_var, carry, noise)
                    state, k1, k2, root = moved[:3], moved[3], moved[4], np.sqrt(moved[6])
                else:
                    state = start(row, gap, decay, level_var, slope_var, old, new)
                    k1, k2, started = 1.0, row[1] / row[0], True
                last = step
            gains[cell, step, 0], gains[cell, step, 1] = gap, carry
            gains[cell, step, 2], gains[cell, step, 3], gains[cell, step, 4] = k1, k2, root


@kernel
def whiten(
    columns: Array, seen: Array, gains: Array, table: Array, white: Array, state: Array
) -> None:
    """Each column's standardised innovations (0 where none), and its final level, slope, noise."""
    width = columns.shape[2]
    for cell in range(seen.shape[0]):
        first = next_seen(seen, cell, -1)
        level, slope, noise = state[cell, 0], state[cell, 1], state[cell, 2]
        for i in range(width):
            level[i], slope[i], noise[i] = columns[cell, first, i], 0.0, 0.0
        for step in range(seen.shape[1]):
            gap, carry = int(gains[cell, step, 0]), gains[cell, step, 1]
            if gap == 0:
                for i in range(width):
                    white[cell, step, i] = 0.0
                continue
            k1, k2, root = gains[cell, step, 2], gains[cell, step, 3], gains[cell, step, 4]
            reach, keep = table[gap, 0], table[gap, 1]
            for i in range(width):
                value, ahead = columns[cell, step, i], level[i] + reach * slope[i]
                error = value - ahead - carry * noise[i]
                level[i], slope[i] = ahead + k1 * error, keep * slope[i] + k2 * error
                noise[i] = value - level[i]
                white[cell, step, i] = error * root


@kernel
def fourier_products(
    fourier: Array, white: Array, gains: Array, table: Array, products: Array, state: Array
) -> None:
    """Whiten the Fourier columns, ``(season, LANES)``, which all fit in one vector.

    ``products`` must start as zeros, ``(cell, row, LANES)``. It gets their products with
    themselves and then with the ``white`` columns. ``state`` is as for :func:`whiten`.
    """
    period, width = len(fourier), white.shape[2]
    size = products.shape[1] - width
    for cell in range(len(white)):
        level = slope = noise = splat(0.0)
        started = False
        for step in range(white.shape[1]):
            gap = int(gains[cell, step, 0])
            if gap == 0:
                continue
            if not started:
                level, started = load(fourier, (step - gap) % period), True
            value, ahead = load(fourier, step % period), level + table[gap, 0] * slope
            error = value - ahead - gains[cell, step, 1] * noise
            level = ahead + gains[cell, step, 2] * error
            slope, noise = table[gap, 1] * slope + gains[cell, step, 3] * error, value - level
            error *= gains[cell, step, 4]
            store(state, error, cell, 0)
            for i in range(size):
                store(products, load(products, cell, i) + state[cell, 0, i] * error, cell, i)
            for i in range(width):
                total = load(products, cell, size + i) + white[cell, step, i] * error
                store(products, total, cell, size + i)
        store(state, level, cell, 0)
        store(state, slope, cell, 1)
        store(state, noise, cell, 2)


@kernel
def smooth(white: Array, gains: Array, scale: Array, table: Array, out: Array) -> None:
    """From one whitened column, its smoothed noise and the scores of its level and slope shocks.

    ``out`` is ``(3, cell, step)`` and must start as zeros, which stay where nothing is seen.
    """
    steps = white.shape[1]
    for cell in range(white.shape[0]):
        r1, r2, first = 0.0, 0.0, 0
        for step in range(steps - 1, 0, -1):
            gap, carry = int(gains[cell, step, 0]), gains[cell, step, 1]
            if gap > 0:
                pull = white[cell, step] * gains[cell, step, 4]
                pull -= gains[cell, step, 2] * r1 + gains[cell, step, 3] * r2
                first = step - gap
                fresh = scale[cell, step] ** 2 - (carry * scale[cell, first]) ** 2
                r1 += pull
                out[0, cell, step], out[1, cell, step], out[2, cell, step] = fresh * pull, r1, r2
                r1, r2 = r1 - carry * pull, table[gap, 0] * r1 + table[gap, 1] * r2
        noise = -r1 * scale[cell, first] ** 2
        out[0, cell, first] = noise
        for step in range(first + 1, steps):
            if gains[cell, step, 0] > 0:
                noise = gains[cell, step, 1] * noise + out[0, cell, step]
                out[0, cell, step] = noise
