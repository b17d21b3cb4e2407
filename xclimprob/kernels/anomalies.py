"""Departures from the mean of each calendar month."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel


@kernel
def subtract_group_means(values: Array, out: Array, group: Array, counted: Array) -> None:
    """From ``(member, time, cell)``, subtract the mean over each group's counted times.

    Members are averaged first, so that a year with more of them has no more weight.
    """
    members, times, cells = values.shape
    sums, counts = np.zeros((group.max() + 1, cells)), np.zeros((group.max() + 1, cells))
    total, seen = np.empty(cells), np.empty(cells)
    for time in range(times):
        if not counted[time]:
            continue
        for cell in range(cells):
            total[cell] = 0.0
            seen[cell] = 0.0
        for member in range(members):
            row = np.ascontiguousarray(values[member, time])
            for cell in range(cells):
                finite = row[cell] - row[cell] == 0
                total[cell] += row[cell] if finite else 0.0
                seen[cell] += 1.0 if finite else 0.0
        running, count = sums[group[time]], counts[group[time]]
        for cell in range(cells):
            running[cell] += total[cell] / max(seen[cell], 1.0)
            count[cell] += min(seen[cell], 1.0)
    for index in range(sums.shape[0]):
        for cell in range(cells):
            sums[index, cell] /= counts[index, cell]
    for member in range(members):
        for time in range(times):
            row, mean = np.ascontiguousarray(values[member, time]), sums[group[time]]
            result = out[member, time]
            for cell in range(cells):
                # Adding the difference turns an infinite value into NaN.
                result[cell] = row[cell] - mean[cell] + (row[cell] - row[cell])
