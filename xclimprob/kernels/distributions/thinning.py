"""Shrinking a large ensemble to a small one that has the same quantiles at a few levels."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel

_BLOCK = 16


@inline
def _place_bins(sample: Array, cell: int, bins: int) -> tuple[float, float]:
    """The bins' centre and how many there are per unit. A few members are enough to set them."""
    count = centre = spread = 0.0
    step = max(len(sample) // 32, 1)
    for member in range(0, len(sample), step):
        if np.isfinite(sample[member, cell]):
            count += 1
            centre += sample[member, cell]
    centre /= count
    for member in range(0, len(sample), step):
        if np.isfinite(sample[member, cell]):
            spread += abs(sample[member, cell] - centre)
    scale = bins / (9 * spread / count)
    return (centre, scale) if np.isfinite(scale) else (0.0, 0.0)


@inline
def _around(mass: Array, target: float) -> tuple[int, int]:
    """The nearest filled bins on each side of the one that holds this cumulative weight."""
    bins = mass.size - 1
    at = min(max(int(np.searchsorted(mass, target)), 1), bins) - 1
    low = high = at
    while low > 0 and mass[low] == mass[at]:
        low -= 1
    while high < bins - 1 and mass[high + 1] == mass[at + 1]:
        high += 1
    return low, high


@kernel
def thin(sample: Array, weight: Array, levels: Array, values: Array, weights: Array) -> int:
    """Keep the members near each level, and lump each stretch between them into one member.

    ``levels`` must rise. The results, ``(members, cells)``, must start as zeros. Returns the rows
    that the fullest cell needs, or -1 if they do not fit, as with many ties or a far outlier.
    """
    size, cells = sample.shape
    bins, most = size // 2, 1
    # A slot is a bin of one cell. Outliers fall into the outermost, and what is unusable beyond.
    slots = np.empty((size, _BLOCK), np.uint32)
    mass, kept = np.empty((bins + 2, _BLOCK)), np.empty((bins + 1, _BLOCK), np.uint8)
    added, wanted = mass[1:].ravel(), kept.ravel()
    centre, scale, rows = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK, np.int64)
    for start in range(0, cells, _BLOCK):
        width = min(_BLOCK, cells - start)
        for c in range(width):
            centre[c], scale[c] = _place_bins(sample, start + c, bins)
        mass[:], kept[:], rows[:] = 0, 0, len(levels) + 1
        for member in range(size):
            for c in range(width):
                x, w = sample[member, np.uint64(start + c)], weight[member, np.uint64(start + c)]
                place = (x - centre[c]) * scale[c] + bins / 2
                place = place if place > 0 else 0.0
                place = place if place < bins - 1 else bins - 1.0
                place = place if (x - x == 0) & (w > 0) & (w < np.inf) else bins
                slots[member, c] = np.int32(place) * _BLOCK + c
        for member in range(size):
            for c in range(width):
                added[slots[member, c]] += weight[member, np.uint64(start + c)]
        for at in range(bins):
            for c in range(_BLOCK):
                mass[at + 1, c] += mass[at, c]
        for c in range(width):
            begun = 0
            for k in range(len(levels) + 1):
                low = high = bins
                if k < len(levels):
                    low, high = _around(mass[: bins + 1, c], levels[k] * mass[bins, c])
                    kept[low : high + 1, c] = 1
                if low > begun and mass[low, c] > mass[begun, c]:
                    values[k, start + c] = centre[c] + (begun + low - bins) / 2 / scale[c]
                    weights[k, start + c] = mass[low, c] - mass[begun, c]
                begun = high + 1
        for member in range(size):
            for c in range(width):
                if wanted[slots[member, c]]:
                    row, cell = rows[c], start + c
                    if row == len(values):
                        return -1
                    values[row, cell] = sample[member, cell]
                    weights[row, cell], rows[c] = weight[member, cell], row + 1
        most = max(most, rows.max())
    return most
