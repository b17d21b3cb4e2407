"""A cache-sized piece of the cases, and the ways to sum over it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.compiler.lanes import LANES
from xclimprob.kernels.scores import tallies
from xclimprob.verify.request import Request


@dataclass(frozen=True)
class Tile:
    """Fields are shaped ``(..., time, group, cell)``: cells are pooled, and groups kept apart."""

    request: Request
    times: int
    weight: Array  # (group, cell)

    @property
    def rows(self) -> int:
        """Times are summed straight away unless they are kept or resampled."""
        return self.times if self.request.keeps_time or self.request.resampling else 1

    def sum(self, terms: Array | Sequence[Array]) -> Array:
        """Weighted sums of the terms where none is NaN, and then the sum of the weights."""
        terms = np.ascontiguousarray(terms).reshape(-1, self.times, self.weight.size)
        sums = np.zeros((len(terms) + 1, self.rows, self.weight.size))
        tallies.add_terms(terms, sums)
        return self.pooled(sums)

    def probability_table(
        self, probs: Array, category: Array, steps: int, *, offset: float, sums: int, rows: int = 0
    ) -> Array:
        """See ``add_probabilities``; returned as ``(sum, category, bin, row, group)``."""
        table = np.zeros((rows or self.rows, len(self.weight), len(probs), steps + 1, sums))
        tallies.add_probabilities(probs, category, self.weight, table, offset)
        return table.transpose(4, 2, 3, 0, 1)

    def histogram(self, start: Array, stop: Array, bins: int) -> Array:
        """Weights in bins of unit width, each case spread evenly from ``start`` to ``stop``."""
        table = np.zeros((self.rows, len(self.weight), bins))
        tallies.add_spans(start, stop, self.weight, table)
        return table.transpose(2, 0, 1)

    def series(self, field: Array, *, pooled: bool = False) -> Array:
        """A field as ``(..., series, case)``.

        A series runs through time at one cell, or through time and all cells if ``pooled``.
        Where time is kept, it runs through the cells at one time.
        """
        *extra, times, groups, cells = field.shape
        if self.request.keeps_time:
            return field.reshape(*extra, times * groups, cells)
        series = groups if pooled else groups * cells
        return np.ascontiguousarray(np.moveaxis(field, -3, -1)).reshape(*extra, series, -1)

    def series_weights(self, *, pooled: bool = False) -> tuple[Array, Array]:
        """Each case's weight within its series, and ``(case, draw)`` counts of the resamplings."""
        groups, cells = self.weight.shape
        if self.request.keeps_time:
            return np.tile(self.weight, (self.times, 1)), np.ones((cells, 1))
        plan = self.request.resampling
        counts = np.ascontiguousarray(plan.counts.T) if plan else np.ones((self.times, 1))
        if pooled and cells > 1:
            return np.repeat(self.weight, self.times, axis=1), np.tile(counts, (cells, 1))
        return np.ones((groups * cells, self.times)), counts

    def average(self, values: Array, *, pooled: bool = False) -> Array:
        """Like ``sum``, for ``(term, series, draw)``, where the first term exists."""
        known = ~np.isnan(values[0])
        sums = np.zeros((len(values) + 1, *known.shape))
        np.copyto(sums[:-1], values, where=known)
        sums[-1] = known
        if self.request.keeps_time:
            return sums.reshape(len(sums), self.times, -1)
        return sums.swapaxes(1, 2) if pooled else self.pooled(sums.swapaxes(1, 2))

    def over_time(self, kernel: Callable[..., None], terms: int, *fields: Array) -> Array:
        """``(term, cell)`` from a kernel on lanes, which needs a whole vector of cells."""
        cells, series = self.weight.size, [self.flat(field) for field in fields]
        if cells < LANES:
            series = [np.pad(field, [(0, 0), (0, LANES - cells)]) for field in series]
        out = np.empty((terms, series[0].shape[1] + LANES))
        kernel(*series, out)
        return out[:, :cells]

    def flat(self, field: Array) -> Array:
        return field.reshape(self.times, -1)

    def pooled(self, sums: Array) -> Array:
        """Weighted totals over each group's cells, of sums shaped ``(term, row, all cells)``."""
        if self.request.cells == 1 and self.weight.min() > 0:
            return sums
        return np.vecdot(sums.reshape(*sums.shape[:2], *self.weight.shape), self.weight)
