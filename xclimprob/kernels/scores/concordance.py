"""Rank statistics of series, for many resamplings at the price of one sort.

Series are rows, ``order`` is their argsort, and NaN marks a case that does not count. A case
weighs its ``weight`` times its row of ``counts``, which has one column per resampling.
"""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel


@inline
def _end_of_tie(key: Array, order: Array, start: int) -> int:
    stop = start + 1
    while stop < order.shape[0] and key[order[stop]] == key[order[start]]:
        stop += 1
    return stop


@kernel
def concordance(
    key: Array, order: Array, grade: Array, weight: Array, counts: Array, grades: int, out: Array
) -> None:
    """Among pairs of cases with different grades, the share that ``key`` puts in that order.

    Ties count half. ``out`` is ``(2, series, draw)``: the share, and its variance by chance alone
    (Jonckheere 1954), which holds for weights of one.
    """
    draws = counts.shape[1]
    passed, lower = np.empty((grades, draws)), np.empty((2, draws))
    for series in range(key.shape[0]):
        keys, ranking, agreed = key[series], order[series], out[0, series]
        passed[:] = 0
        agreed[:] = 0
        start = 0
        while start < ranking.shape[0]:
            stop = _end_of_tie(keys, ranking, start)
            # A tie is met twice, before and after its own weights join, which counts it half.
            for sweep in range(3 if stop > start + 1 else 1):
                for case in ranking[start:stop]:
                    if not (grade[series, case] >= 0 and keys[case] == keys[case]):
                        continue
                    own, w, times = int(grade[series, case]), weight[series, case], counts[case]
                    if sweep != 1:
                        part = w if stop == start + 1 else w / 2
                        for other in range(own):
                            for d in range(draws):
                                agreed[d] += part * times[d] * passed[other, d]
                    if sweep == 1 or stop == start + 1:
                        for d in range(draws):
                            passed[own, d] += w * times[d]
            start = stop
        total, pairs, variance = lower[0], lower[1], out[1, series]
        lower[:] = 0
        variance[:] = 0
        for own in range(grades):
            for d in range(draws):
                n = passed[own, d]
                pairs[d] += n * total[d]
                total[d] += n
                variance[d] -= n * n * (2 * n + 3)
        for d in range(draws):
            agreed[d] /= pairs[d]
            variance[d] = (variance[d] + total[d] ** 2 * (2 * total[d] + 3)) / (72 * pairs[d] ** 2)


@inline
def _centred_ranks(key: Array, order: Array, mass: Array, ranks: Array, passed: Array) -> None:
    """Twice the mean rank of each case less that of all; ``passed`` enters as minus the total."""
    start = 0
    while start < order.shape[0]:
        stop, first = _end_of_tie(key, order, start), order[start]
        for d in range(passed.shape[0]):
            ranks[first, d] = passed[d]
        for case in order[start:stop]:
            for d in range(passed.shape[0]):
                ranks[first, d] += mass[case, d]
                passed[d] += 2 * mass[case, d]
        for case in order[start + 1 : stop]:
            for d in range(passed.shape[0]):
                ranks[case, d] = ranks[first, d]
        start = stop


@kernel
def rank_correlation(pair: Array, order: Array, weight: Array, counts: Array, out: Array) -> None:
    """Spearman's correlation of ``pair[0]`` and ``pair[1]``, and its variance by chance alone."""
    cases, draws = counts.shape
    mass, ranks, sums = np.empty((cases, draws)), np.empty((2, cases, draws)), np.empty((5, draws))
    total, passed, xx, yy, xy = sums[0], sums[1], sums[2], sums[3], sums[4]
    for series in range(pair.shape[1]):
        sums[:] = 0
        for case in range(cases):
            known = not np.isnan(pair[0, series, case] + pair[1, series, case])
            w = weight[series, case] if known else 0.0
            for d in range(draws):
                mass[case, d] = w * counts[case, d]
                total[d] += mass[case, d]
        for side in range(2):
            for d in range(draws):
                passed[d] = -total[d]
            _centred_ranks(pair[side, series], order[side, series], mass, ranks[side], passed)
        for case in range(cases):
            for d in range(draws):
                x, y, w = ranks[0, case, d], ranks[1, case, d], mass[case, d]
                xx[d] += w * x * x
                yy[d] += w * y * y
                xy[d] += w * x * y
        for d in range(draws):
            varied = min(xx[d], yy[d]) > 1e-20 * total[d] ** 3
            out[0, series, d] = xy[d] / np.sqrt(xx[d] * yy[d]) if varied else np.nan
            out[1, series, d] = 1 / (total[d] - 1)


@kernel
def paired_probabilities(probs: Array, grade: Array, counts: Array, out: Array) -> None:
    """Like ``concordance``, for ``(category, series, case)`` compared pair by pair.

    One forecast is the higher if a draw from it more often lies above a draw from the other
    than below it. Beyond three categories, no single key gives that order.
    """
    cases, draws = counts.shape
    pairs, tie = np.empty(draws), 1e-6 if probs.itemsize == 4 else 1e-12
    for series in range(grade.shape[0]):
        agreed = out[series]
        agreed[:] = 0
        pairs[:] = 0
        for low in range(cases):
            for high in range(cases):
                if not grade[series, low] < grade[series, high]:
                    continue
                lead = below_low = below_high = 0.0
                for k in range(probs.shape[0]):
                    p, q = probs[k, series, low], probs[k, series, high]
                    lead += q * below_low - p * below_high
                    below_low, below_high = below_low + p, below_high + q
                if lead == lead:
                    credit = 1.0 if lead > tie else 0.0 if lead < -tie else 0.5
                    for d in range(draws):
                        pairs[d] += counts[low, d] * counts[high, d]
                        agreed[d] += counts[low, d] * counts[high, d] * credit
        for d in range(draws):
            agreed[d] /= pairs[d]
