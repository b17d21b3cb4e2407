"""The part of each run that its model's forced response leaves unexplained."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel


@kernel
def member_means(runs: Array, mean: Array) -> None:
    """From ``(model, member, time, cell)``, the mean of the finite members."""
    models, members, times, cells = runs.shape
    count = np.empty(cells)
    for model in range(models):
        for time in range(times):
            total = mean[model, time]
            for cell in range(cells):
                total[cell], count[cell] = 0.0, 0.0
            for member in range(members):
                row = runs[model, member, time]
                for cell in range(cells):
                    finite = abs(row[cell]) < np.inf
                    total[cell] += row[cell] if finite else 0.0
                    count[cell] += 1.0 if finite else 0.0
            for cell in range(cells):
                total[cell] /= count[cell]


@kernel
def window_variance(runs: Array, forced: Array, out: Array, window: int, needed: float) -> None:
    """Each run's mean square of running means about ``forced``, which is ``(model, time, cell)``.

    A running mean counts if it has ``needed`` finite values.
    """
    models, members, times, cells = runs.shape
    totals, counts = np.zeros((times + 1, cells)), np.zeros((times + 1, cells))
    windows = np.empty(cells)
    for model in range(models):
        for member in range(members):
            for time in range(times):
                row, fit = runs[model, member, time], forced[model, time]
                for cell in range(cells):
                    gap = row[cell] - fit[cell]
                    finite = abs(gap) < np.inf
                    totals[time + 1, cell] = totals[time, cell] + (gap if finite else 0.0)
                    counts[time + 1, cell] = counts[time, cell] + (1.0 if finite else 0.0)
            squares = out[model, member]
            for cell in range(cells):
                squares[cell], windows[cell] = 0.0, 0.0
            for end in range(window, times + 1):
                late, early = totals[end], totals[end - window]
                seen, before = counts[end], counts[end - window]
                for cell in range(cells):
                    count = seen[cell] - before[cell]
                    mean = (late[cell] - early[cell]) / count
                    squares[cell] += mean * mean if count >= needed else 0.0
                    windows[cell] += 1.0 if count >= needed else 0.0
            for cell in range(cells):
                squares[cell] /= windows[cell]
