"""Sums over regions, for arrays whose places are their outermost axes in memory."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel


@kernel
def place_sums(values: Array, out: Array, region: Array, y: Array, x: Array, weight: Array) -> None:
    """From ``(y, x, cell)`` to each region's weighted sum of finite values, then their weight."""
    count = out.shape[0] // 2
    totals, covers = np.zeros((count, out.shape[1])), np.zeros((count, out.shape[1]))
    for at in range(region.size):
        row = np.ascontiguousarray(values[y[at], x[at]])
        total, cover, share = totals[region[at]], covers[region[at]], weight[at]
        for cell in range(row.size):
            finite = row[cell] - row[cell] == 0
            total[cell] += share * row[cell] if finite else 0.0
            cover[cell] += share if finite else 0.0
    for index in range(count):
        for cell in range(out.shape[1]):
            out[index, cell], out[count + index, cell] = totals[index, cell], covers[index, cell]
