"""The continuous ranked probability score of ensembles, from their sorted errors."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.distributions.sorting import sort_rows


@inline
def _block_width(size: int) -> int:
    """Cells sorted together: as many as keep the block in the first-level cache."""
    return max(64, min(512, 6144 // max(size, 1)) // 32 * 32)


@kernel
def ensemble_crps(members: Array, y: Array, out: Array, fair: bool) -> None:
    """E|X − y| − ½ E|X − X′| over the finite members; ``fair`` never pairs one with itself."""
    size, cells = members.shape
    width = _block_width(size)
    real = out.dtype.type
    zero, one, two, absent = real(0), real(1), real(2), real(np.inf)
    errors = np.empty((size, width), out.dtype)
    count, distance = np.empty(width, out.dtype), np.empty(width, out.dtype)
    for start in range(0, cells, width):
        n = min(width, cells - start)
        observed, spread = y[start : start + n], out[start : start + n]
        for cell in range(n):
            count[cell] = distance[cell] = spread[cell] = zero
        for member in range(size):
            row, target = np.ascontiguousarray(members[member, start : start + n]), errors[member]
            for cell in range(n):
                error = real(row[cell] - observed[cell])
                finite = abs(error) < absent
                target[cell] = error if finite else absent
                count[cell] += one if finite else zero
                distance[cell] += abs(error) if finite else zero
        sort_rows(errors, n)
        for member in range(size):
            target, rank = errors[member], two * real(member) + one
            for cell in range(n):
                error = target[cell]
                spread[cell] += (rank - count[cell]) * (error if error < absent else zero)
        for cell in range(n):
            others = max(count[cell] - one, one) if fair else count[cell]
            spread[cell] = (distance[cell] - spread[cell] / others) / count[cell]


@kernel
def weighted_ensemble_crps(members: Array, weight: Array, y: Array, out: Array, fair: bool) -> None:
    """The same with weights, which are renormalised over the finite members."""
    size, cells = members.shape
    width = _block_width(4 * size)
    errors, shares = np.empty((size, width)), np.empty((size, width))
    sums = np.empty((4, width))
    total, squares, distance, spread = sums[0], sums[1], sums[2], sums[3]
    for start in range(0, cells, width):
        n = min(width, cells - start)
        observed = y[start : start + n]
        for member in range(size):
            row, given = members[member, start : start + n], weight[member, start : start + n]
            for cell in range(n):
                error = np.float64(row[cell]) - observed[cell]
                usable = (abs(error) < np.inf) & (given[cell] > 0)
                errors[member, cell] = error if usable else 0.0
                shares[member, cell] = given[cell] if usable else 0.0
        sort_rows(errors, n, shares)
        sums[:] = 0
        for member in range(size):
            for cell in range(n):
                error, share = errors[member, cell], shares[member, cell]
                gap = error - errors[max(member - 1, 0), cell]
                # Each gap between neighbours counts once for every pair that it separates.
                distance[cell] += gap * total[cell]
                spread[cell] += share * distance[cell]
                total[cell] += share
                squares[cell] += share * share
        distance[:] = 0
        for member in range(size):
            for cell in range(n):
                distance[cell] += shares[member, cell] * abs(errors[member, cell])
        for cell in range(n):
            pairs = total[cell] ** 2 - (squares[cell] if fair else 0.0)
            half_gap = spread[cell] / pairs if spread[cell] > 0 else 0.0
            out[start + cell] = distance[cell] / total[cell] - half_gap


@kernel
def record_crps(record: Array, y: Array, out: Array, allowed: Array) -> None:
    """Fair CRPS of the record as an ensemble, each time using the rows that ``allowed`` marks."""
    cells = record.shape[1]
    members = np.empty(record.shape, out.dtype)
    for time in range(y.shape[0]):
        size = 0
        for row in range(record.shape[0]):
            if allowed[time, row]:
                for cell in range(cells):
                    members[size, cell] = record[row, cell]
                size += 1
        ensemble_crps(members[:size], y[time], out[time], True)
