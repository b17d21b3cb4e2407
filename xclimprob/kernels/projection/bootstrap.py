"""Bootstrap replicates of one cell, vectorised over the draws."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel

_BLOCK = 1024


@kernel
def draw_counts(counts: Array, seed: int) -> None:
    """How often each draw picks each unit, ``(units, draws)``, from a SplitMix64 stream."""
    units, draws = counts.shape
    span, mask = np.uint64(units), np.uint64(0xFFFFFFFF)
    words = (units + 1) // 2
    picks = np.empty((2, _BLOCK), np.uint32)
    origin = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    for start in range(0, draws, _BLOCK):
        size = min(_BLOCK, draws - start)
        for word in range(words):
            for at in range(size):
                step = np.uint64((start + at) * words + word + 1)
                z = origin + step * np.uint64(0x9E3779B97F4A7C15)
                z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                z ^= z >> np.uint64(31)
                picks[0, at] = ((z & mask) * span) >> np.uint64(32)
                picks[1, at] = ((z >> np.uint64(32)) * span) >> np.uint64(32)
            for half in range(min(2, units - 2 * word)):
                for at in range(size):
                    counts[picks[half, at], np.uint64(start + at)] += 1


@kernel
def mean_replicates(means: Array, counts: Array, out: Array) -> None:
    """Each draw's average of the units' ``means``."""
    units, draws = counts.shape
    for start in range(0, draws, _BLOCK):
        total = out[start : start + _BLOCK]
        total[:] = 0
        for unit in range(units):
            count, value = counts[unit, start : start + _BLOCK], np.float32(means[unit] / units)
            for at in range(total.size):
                total[at] += np.float32(count[at]) * value


@kernel
def add_quantile_replicates(
    values: Array, shares: Array, owners: Array, counts: Array, q: float, sign: float, out: Array
) -> None:
    """Add ``sign`` times each draw's quantile, less the smallest of the sorted ``values``.

    A drawn unit brings one unit of mass, divided among its runs by ``shares``. The quantile is
    the mean value over the unit of mass that starts at ``q (units - 1)``, which for one run a
    unit is numpy's linear interpolation.
    """
    units, draws = counts.shape
    zero, one = np.float32(0), np.float32(1)
    remaining = np.empty(_BLOCK, np.float32)
    for start in range(0, draws, _BLOCK):
        total = out[start : start + _BLOCK]
        remaining[:] = q * (units - 1) + 1
        for run in range(values.size - 1):
            count = counts[owners[run], start : start + _BLOCK]
            share, gap = np.float32(shares[run]), np.float32(sign * (values[run + 1] - values[run]))
            for at in range(total.size):
                left = remaining[at] - np.float32(count[at]) * share
                remaining[at] = left
                left = left if left > zero else zero
                total[at] += gap * (left if left < one else one)
