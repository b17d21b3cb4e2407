"""Sums and tables over verification cases. NaN marks a case that does not count.

Cases are shaped ``(time, group, cell)``. Results have one row per time, or a single one for all.
"""

from typing import Any

import numpy as np

from xclimprob.kernels.compiler.formulas import formula, where
from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.scores.counting import row_or

# Probabilities that were saved in single precision must still reach the threshold they equal.
_ROUNDING = 1e-6
# Cells whose sums stay in the first-level cache.
_BLOCK = 512


@kernel
def add_terms(terms: Array, sums: Array) -> None:
    """Add ``(term, time, cell)`` where no term is NaN. The last sum counts those cases."""
    count, times, cells = terms.shape
    present = np.empty(_BLOCK, terms.dtype)
    zero, one = terms.dtype.type(0), terms.dtype.type(1)
    for start in range(0, cells, _BLOCK):
        width = min(_BLOCK, cells - start)
        for time in range(times):
            row = time if sums.shape[1] > 1 else 0
            for c in range(width):
                present[c] = one
            for term in range(count):
                for c in range(width):
                    value = terms[term, time, np.uint64(start + c)]
                    present[c] = present[c] if value == value else zero
            for term in range(count):
                for c in range(width):
                    cell = np.uint64(start + c)
                    value = terms[term, time, cell]
                    sums[term, row, cell] += value if present[c] > zero else zero
            for c in range(width):
                sums[count, row, np.uint64(start + c)] += present[c]


@formula
def _checked_sum(x: Any, y: Any, z: Any) -> Any:
    """A negative share makes the sum impossibly large."""
    return sum(where((share < -_ROUNDING) & (share > -np.inf), 1e6, share) for share in (x, y, z))


@kernel
def normalise(given: Array, probs: Array) -> int:
    """Rescale ``(category, time, cell)`` to sum to one; count cases that are not probabilities.

    Fractions and percentages may be off by a tenth. Cases that are all zero become missing.
    """
    real, wrong = probs.dtype.type, np.int32(0)
    total, nothing = np.empty(probs.shape[2], probs.dtype), np.zeros(probs.shape[2], probs.dtype)
    for time in range(probs.shape[1]):
        total[:] = 0
        rows, cells = given[:, time], slice(0, len(total))
        for k in range(0, len(rows), 3):
            x, y = row_or(nothing, rows, k, cells), row_or(nothing, rows, k + 1, cells)
            z = row_or(nothing, rows, k + 2, cells)
            for c in range(total.shape[0]):
                total[c] += _checked_sum(x[c], y[c], z[c])
        for c in range(total.shape[0]):
            whole = total[c]
            expected = (abs(whole - real(1)) < real(0.1)) | (abs(whole - real(100)) < real(10))
            unexpected = (not expected) & (whole > real(0)) & (whole < real(np.inf))
            wrong = np.int32(wrong + np.int32(unexpected))
            total[c] = real(1) / whole if expected else real(np.nan)
        for k in range(probs.shape[0]):
            share, out = np.ascontiguousarray(given[k, time]), probs[k, time]
            for c in range(total.shape[0]):
                out[c] = share[c] * total[c]
    return int(wrong)


@kernel
def probability_errors(
    probs: Array, size: Array | None, category: Array, ranked: bool, out: Array
) -> None:
    """The Brier score of each row of ``(category, case)`` or, if ``ranked``, one row of RPS.

    Given an ensemble's ``size``, what its sampling adds is taken off (Ferro 2014).
    """
    real, count = out.dtype.type, probs.shape[0]
    zero, one = real(0), real(1)
    running, excess = np.empty(1024, out.dtype), np.zeros(1024, out.dtype)
    for start in range(0, category.shape[0], 1024):
        seen = category[start : start + 1024]
        if size is not None:
            members = size[start : start + 1024]
            for c in range(seen.shape[0]):
                excess[c] = one / (members[c] - one) if members[c] > one else zero
        for k in range(count - 1 if ranked else count):
            share, score = (
                probs[k, start : start + 1024],
                out[0 if ranked else k, start : start + 1024],
            )
            top, bottom, fresh = real(k), zero if ranked else real(k), k == 0 or not ranked
            for c in range(seen.shape[0]):
                before, so_far = running[c], score[c]
                p = share[c] + (zero if fresh else before)
                error = p - (one if (seen[c] >= bottom) & (seen[c] <= top) else zero)
                running[c] = p
                base = seen[c] - seen[c] if fresh else so_far
                score[c] = base + error * error - p * (one - p) * excess[c]


@kernel
def add_probabilities(
    probs: Array, category: Array, weight: Array, table: Array, offset: float
) -> None:
    """Bin each category's probabilities into ``(row, group, category, bin, sum)``.

    The sums are the weights of non-events and of events, then, if there is room for them,
    the weighted probability and the squared weight. Bin b starts at (b − offset) / (bins − 1).
    """
    steps, detailed = table.shape[3] - 1, table.shape[4] > 2
    for time in range(category.shape[0]):
        row = time if table.shape[0] > 1 else 0
        for group in range(category.shape[1]):
            for k in range(probs.shape[0]):
                bins, shares = table[row, group, k], probs[k, time, group]
                for c in range(category.shape[2]):
                    p, seen, w = np.float64(shares[c]), category[time, group, c], weight[group, c]
                    if p == p and seen == seen:
                        at = np.uint64(min(max((p + _ROUNDING) * steps + offset, 0.0), steps))
                        bins[at, np.uint64(seen == k)] += w
                        if detailed:
                            bins[at, 2] += w * p
                            bins[at, 3] += w * w


@kernel
def add_spans(start: Array, stop: Array, weight: Array, table: Array) -> None:
    """Spread each case's weight evenly over the bins from ``start`` to ``stop``, in bin widths."""
    last = table.shape[2] - 1
    for time in range(start.shape[0]):
        row = time if table.shape[0] > 1 else 0
        for group in range(start.shape[1]):
            bins = table[row, group]
            for c in range(start.shape[2]):
                low, high, w = start[time, group, c], stop[time, group, c], weight[group, c]
                if not low <= high:
                    continue
                first = min(int(low), last)
                if high <= first + 1 or first == last:
                    bins[first] += w
                    continue
                for at in range(first, min(int(high), last) + 1):
                    bins[at] += w * (min(high, at + 1) - max(low, at)) / (high - low)
