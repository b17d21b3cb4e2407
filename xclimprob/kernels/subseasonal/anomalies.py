"""Series shaped (rows, cells) as departures from a smooth seasonal cycle."""

from typing import NamedTuple

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.compiler.lanes import (
    LANES,
    finite,
    load,
    prefetch,
    scratch,
    splat,
    store,
    where,
)

# A kernel that goes down the rows asks for its values so many rows early.
AHEAD = 4
# Each harmonic starts with so many rows at zero, which settles it where seasons are missing.
_RIDGE = np.array([1e-9, 0.05, 0.05, 1, 1, 10, 10, 10, 10])


class Cycle(NamedTuple):
    """A least-squares seasonal cycle."""

    centre: Array  # (cells)
    waves: Array  # (terms, cells), about the centre
    sd: Array  # of the anomalies; 0 for a constant series
    rows: Array

    @classmethod
    def of(cls, values: Array, basis: Array, rows: Array, seen: Array | None = None) -> "Cycle":
        """Fitted to these rows, where ``seen``."""
        values, basis = _frozen(values), np.ascontiguousarray(basis)
        terms, cells = basis.shape[1], values.shape[1]
        seen = np.empty((0, 0), np.int8) if seen is None else seen.view(np.int8)
        sums, origin = np.zeros((terms + 1, terms + 1, cells)), np.empty(cells)
        _sum_cycle(
            values, seen, basis, np.flatnonzero(rows), scratch(terms + 1, terms + 1), sums, origin
        )
        gram, right, count = sums[:terms, :terms].T, sums[terms, :terms].T, sums[0, 0]
        waves = np.linalg.solve(gram + np.diag(_RIDGE[:terms]), right[..., None])[..., 0]
        explained = (waves * (right + waves * _RIDGE[:terms])).sum(axis=1)
        sd = np.sqrt((sums[terms, terms] - explained).clip(min=0) / np.maximum(count - 1, 1))
        centre = (origin + right[:, 0] / count).astype(values.dtype)
        waves[:, 0] -= centre - origin
        return cls(centre, np.ascontiguousarray(waves.T), sd, count)

    def removed(self, values: Array, basis: Array, factor: Array | float = 1.0) -> Array:
        """The anomalies, times a factor."""
        values, basis = _frozen(values), np.ascontiguousarray(basis)
        out = np.empty_like(values)
        _remove(values, basis, self.centre, self.waves, factor * np.ones_like(self.sd), out)
        return out


def _frozen(values: Array) -> Array:
    """Read-only like a tile's inputs, so that each kernel compiles only once."""
    values = np.ascontiguousarray(values).view()
    values.flags.writeable = False
    return values


@kernel
def _sum_cycle(
    values: Array, seen: Array, basis: Array, rows: Array, space: Array, sums: Array, origins: Array
) -> None:
    terms = basis.shape[1]
    for cell in range(0, values.shape[1], LANES):
        space[:] = 0.0
        # An actual value, so that a constant series leaves exact zeros.
        origin = splat(np.nan)
        for row in rows:
            prefetch(values, row + AHEAD, cell)
            value = load(values, row, cell)
            present = finite(value)
            if len(seen):
                present = present & (load(seen, row, cell) > 0.0)
            origin = where(present & ~finite(origin), value, origin)
            value, count = where(present, value - origin, 0.0), where(present, 1.0, 0.0)
            store(space, load(space, terms, terms) + value * value, terms, terms)
            for k in range(terms):
                store(space, load(space, terms, k) + value * basis[row, k], terms, k)
                for j in range(k + 1):
                    store(space, load(space, k, j) + count * (basis[row, k] * basis[row, j]), k, j)
        store(origins, origin, cell)
        for k in range(terms + 1):
            for j in range(terms + 1):
                store(sums, load(space, max(k, j), min(k, j)), k, j, cell)


@kernel
def _remove(
    values: Array, basis: Array, centre: Array, waves: Array, factor: Array, out: Array
) -> None:
    for row in range(len(values)):
        for cell in range(0, values.shape[1], LANES):
            value = load(values, row, cell) - load(centre, cell)
            for k in range(len(waves)):
                value -= load(waves, k, cell) * basis[row, k]
            store(out, value * load(factor, cell), row, cell)


def mean_product(first: Array, second: Array | None = None) -> Array:
    """The mean over the rows where both are present, or 0. One series alone is squared."""
    second = first if second is None else second
    total = np.einsum("rc,rc->c", first, second)
    if np.isfinite(total).all():
        return total / max(len(first), 1)
    product = first * second
    present = np.isfinite(product)
    return np.where(present, product, 0).sum(axis=0) / present.sum(axis=0).clip(min=1)


def mean_of(values: Array) -> Array:
    """The mean over the rows that are present, or 0."""
    return mean_product(values, np.broadcast_to(np.ones(1, values.dtype), values.shape))


def ratio(top: Array | float, bottom: Array) -> Array:
    """Zero where there is nothing to divide by."""
    return np.where(bottom > 0, top / bottom, 0)


def chosen(cells: Array, values: Array, otherwise: Array) -> Array:
    return values if cells.all() else np.where(cells, values, otherwise)


def zeroed(values: Array) -> Array:
    """Zero in place of what is missing. This changes ``values``."""
    np.copyto(values, 0, where=np.isnan(values))
    return values


def taken(values: Array, rows: Array) -> Array:
    """Those rows, with -1 for a missing one."""
    found = values[rows]
    found[rows < 0] = np.nan
    return found


def near_training(month: Array, present: Array, reach: int = 2) -> Array:
    """Whether each calendar month is within reach of one that has rows, shaped (12, cells)."""
    apart = (np.arange(12)[:, None] - month + reach) % 12
    return (apart <= 2 * reach).astype(np.float32) @ present.astype(np.float32) > 0
