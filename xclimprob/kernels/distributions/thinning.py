"""Shrinking a large ensemble to a small one that has the same quantiles at a few levels."""

import numpy as np

from xclimprob.kernels.jit import Array, inline, kernel

_BLOCK = 16


@inline
def _keep_around(mass: Array, kept: Array, target: float) -> None:
    """Mark the bin that holds this cumulative weight, and the nearest filled one on each side."""
    bins = mass.size - 1
    at = min(max(int(np.searchsorted(mass, target)), 1), bins) - 1
    low = high = at
    while low > 0 and mass[low] == mass[at]:
        low -= 1
    while high < bins - 1 and mass[high + 1] == mass[at + 1]:
        high += 1
    for marked in range(low, high + 1):
        kept[marked] = 1


@kernel
def thin(sample: Array, weight: Array, levels: Array, values: Array, weights: Array) -> int:
    """Keep the members near each level, and lump each stretch between them into one member.

    The results are ``(members, cells)`` with zero weight for unused rows. Returns the rows that
    the fullest cell needs, or -1 if they do not fit, as with many ties or a far outlier.
    """
    size, cells = sample.shape
    bins, room, most = size // 2, values.shape[0], 1
    index = np.empty((_BLOCK, size), np.uint32)
    mass, kept = np.empty(bins + 2), np.empty(bins + 1, np.uint8)
    own, shares = np.empty((_BLOCK, size), sample.dtype), np.empty((_BLOCK, size), weight.dtype)
    for start in range(0, cells, _BLOCK):
        width = min(_BLOCK, cells - start)
        for member in range(size):
            for c in range(width):
                own[c, member] = sample[member, np.uint64(start + c)]
                shares[c, member] = weight[member, np.uint64(start + c)]
        for c in range(width):
            x, w, where, cell = own[c], shares[c], index[c], start + c
            # A few members set the bins; any beyond them fall into the outermost.
            count = centre = spread = 0.0
            for member in range(0, size, max(size // 32, 1)):
                if np.isfinite(x[member]):
                    count += 1
                    centre += x[member]
            centre /= count
            for member in range(0, size, max(size // 32, 1)):
                if np.isfinite(x[member]):
                    spread += abs(x[member] - centre)
            scale = bins / (7 * spread / count)
            if not np.isfinite(scale):
                centre, scale = 0.0, 0.0
            for member in range(size):
                place = (x[member] - centre) * scale + bins / 2
                place = place if place > 0 else 0.0
                place = place if place < bins - 1 else bins - 1.0
                usable = (x[member] - x[member] == 0) & (w[member] > 0) & (w[member] < np.inf)
                where[member] = np.uint32(place) if usable else np.uint32(bins)
            mass[:], kept[:] = 0, 0
            for member in range(size):
                mass[where[member] + np.uint32(1)] += w[member]
            for at in range(bins):
                mass[at + 1] += mass[at]
            for level in levels:
                _keep_around(mass[: bins + 1], kept, level * mass[bins])
            row = 0
            for member in range(size):
                if kept[where[member]]:
                    if row + levels.size + 1 >= room:
                        return -1
                    values[row, cell], weights[row, cell] = x[member], w[member]
                    row += 1
            begun = 0
            for at in range(bins + 1):
                if at == bins or kept[at]:
                    if mass[at] > mass[begun]:
                        values[row, cell] = centre + ((begun + at) / 2 - bins / 2) / scale
                        weights[row, cell] = mass[at] - mass[begun]
                        row += 1
                    begun = at + 1
            most = max(most, row)
    return most
