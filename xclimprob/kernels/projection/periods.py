"""Means and trends over windows of years."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel


@inline
def _add(total: Array, count: Array, cell: int, value: float, wanted: bool) -> None:
    real = total.dtype.type
    used = wanted & (value - value == real(0))
    total[cell] += value if used else real(0)
    count[cell] += real(1) if used else real(0)


@inline
def _add_four(total: Array, count: Array, origin: Array, values: Array, steps: Array) -> None:
    """Memory delivers four rows at once faster than one after another."""
    a, b = np.ascontiguousarray(values[steps[0]]), np.ascontiguousarray(values[steps[1]])
    c, d = np.ascontiguousarray(values[steps[2]]), np.ascontiguousarray(values[steps[3]])
    real = total.dtype.type
    for cell in range(len(total)):
        part = seen = real(0)
        for value in (a[cell], b[cell], c[cell], d[cell]):
            part += value - origin[cell] if value - value == real(0) else real(0)
            seen += real(1) if value - value == real(0) else real(0)
        total[cell] += part
        count[cell] += seen


@kernel
def window_means(
    values: Array, first: Array, mean: Array, years: Array, slots: Array, length: int, needed: Array
) -> None:
    """Each slot's mean over ``length`` years from a cell's ``first``, given ``needed`` values.

    If ``mean`` has one row, it gets the mean of the slots' means.
    """
    cells, together = values.shape[1], needed.size // mean.shape[0]
    total, count = np.empty(cells, values.dtype), np.empty(cells, values.dtype)
    earliest, latest, alike = np.inf, -np.inf, True
    for cell in range(cells):
        alike &= first[cell] == first[0]
        if first[cell] == first[cell]:
            earliest, latest = min(earliest, first[cell]), max(latest, first[cell] + length)
    # Sums about one finite value of each cell keep their precision in float32.
    origin, opening, closing = np.zeros(cells, values.dtype), 0, values.shape[0] - 1
    while alike and opening < closing and years[opening] < earliest:
        opening += 1
    while alike and closing > opening and years[closing] >= latest:
        closing -= 1
    for end in range(min(values.shape[0], 2)):
        row = np.ascontiguousarray(values[closing if end else opening])
        for cell in range(cells):
            origin[cell] = row[cell] if np.isfinite(row[cell]) else origin[cell]
    mean[:] = 0
    steps = np.empty(values.shape[0], np.int64)
    for slot in range(needed.size):
        total[:], count[:] = 0, 0
        found = 0
        for step in range(values.shape[0]):
            steps[found] = step
            found += (slots[step] == slot) & (earliest <= years[step] < latest)
        done = found - found % 4 if alike else 0
        for at in range(0, done, 4):
            _add_four(total, count, origin, values, steps[at:])
        for step in steps[done:found]:
            row, year = np.ascontiguousarray(values[step]), float(years[step])
            for cell in range(cells):
                inside = (year >= first[cell]) & (year < first[cell] + length)
                _add(total, count, cell, row[cell] - origin[cell], inside)
        out, least = mean[slot // together], needed[slot]
        for cell in range(cells):
            level = origin[cell] + np.float64(total[cell]) / count[cell]
            out[cell] += level / together if count[cell] >= least else np.nan


@kernel
def slot_trend(values: Array, slope: Array, years: Array, slots: Array, needed: Array) -> None:
    """Least-squares slope on ``years``, with an intercept for each slot."""
    cells = values.shape[1]
    sums = np.zeros((needed.size, 3, cells))
    products, squares = np.zeros(cells), np.zeros(cells)
    for step in range(values.shape[0]):
        row, year = np.ascontiguousarray(values[step]), float(years[step] - years[0])
        seen, sum_x, sum_y = sums[slots[step], 0], sums[slots[step], 1], sums[slots[step], 2]
        for cell in range(cells):
            value = np.float64(row[cell])
            used = value - value == 0
            x, y = (year if used else 0.0), (value if used else 0.0)
            seen[cell] += 1.0 if used else 0.0
            sum_x[cell] += x
            sum_y[cell] += y
            products[cell] += x * y
            squares[cell] += x * x
    for slot in range(needed.size):
        for cell in range(cells):
            n, x = sums[slot, 0, cell], sums[slot, 1, cell]
            products[cell] -= x * sums[slot, 2, cell] / n if n >= needed[slot] else np.nan
            squares[cell] -= x * x / n
    for cell in range(cells):
        slope[cell] = products[cell] / squares[cell]


@kernel
def yearly_means(values: Array, mean: Array, year_of_step: Array, needed: float) -> None:
    """The mean of each year's steps, given ``needed`` finite values."""
    years, cells = mean.shape
    total, count = np.zeros((years, cells)), np.zeros((years, cells))
    for step in range(values.shape[0]):
        row = np.ascontiguousarray(values[step])
        sums, seen = total[year_of_step[step]], count[year_of_step[step]]
        for cell in range(cells):
            value = np.float64(row[cell])
            sums[cell] += value if value - value == 0 else 0.0
            seen[cell] += 1.0 if value - value == 0 else 0.0
    for year in range(years):
        for cell in range(cells):
            n = count[year, cell]
            mean[year, cell] = total[year, cell] / n if n >= needed else np.nan
