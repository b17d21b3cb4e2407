"""The statistics of a sample of cells, summed onto the lattice."""

import math

import numpy as np

from xclimprob.kernels.borrowing import cells
from xclimprob.kernels.borrowing.fields import node_weights
from xclimprob.kernels.borrowing.moments import PACKED_COUNTS
from xclimprob.kernels.borrowing.patterns import Patterns
from xclimprob.kernels.borrowing.records import Borrowed, Inputs, Outputs, Problem
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.compiler.lanes import LANES
from xclimprob.kernels.folds import Plan

_TILE_BYTES = 4 * 2**20


class Sample:
    """The sampled cells at the positions ``valid``, with neighbours side by side."""

    def __init__(self, hindcast: Array, observed: Array, valid: Array, problem: Problem) -> None:
        corners, shares = problem.lattice.corners(*problem.points[:2])
        valid = valid[np.argsort(corners[0, valid], kind="stable")]
        self.problem, self.count = problem, len(valid)
        # Repeats fill the last vector, and are given no weight.
        order = np.resize(valid, len(valid) + -len(valid) % LANES)
        self.hindcast, self.observed = hindcast.take(order, -1), observed.take(order, -1)
        self.corners, self.shares = corners[:, order], shares[:, order]
        lat, lon, area = (values[order] for values in problem.points)
        area[len(valid) :] = 0
        self.weights = node_weights(problem.lattice, lat, lon, area).astype(hindcast.dtype)

    def node_sums(self, borrowed: Borrowed, patterns: Patterns) -> Array:
        """Weighted sums of the packed moments, shaped (entries, nodes, groups, folds)."""
        count, dtype = borrowed.limits.shape[1], self.hindcast.dtype
        shape = (
            len(patterns.inflation),
            len(borrowed.plan.times),
            count * (count + 1) // 2 + PACKED_COUNTS,
        )
        step = LANES * max(1, _TILE_BYTES // (LANES * dtype.itemsize * math.prod(shape)))
        none, no_flag = np.empty((0, 0, 0), dtype), np.empty((0, 0, 0), np.int8)
        sums = np.zeros((self.weights.shape[0], math.prod(shape)), dtype)
        options = self.problem.options._replace(rain=False)
        for start in range(0, self.count, step):
            tile = slice(start, start + step)
            weights = self.weights[:, tile]
            moments = np.zeros((*shape, weights.shape[1]), dtype)
            outputs = Outputs(moments, none, none, none, no_flag, none[None].copy())
            cells.run(self._inputs(tile), outputs, borrowed, patterns, options)
            nodes = np.unique(weights.indices)
            sums[nodes] += weights.toarray()[nodes] @ moments.reshape(-1, weights.shape[1]).T
        return np.moveaxis(sums.reshape(-1, *shape), -1, 0)

    def coherence(self, plan: Plan) -> Array:
        """The mean correlation between cells' observations: each node's, then all's, by fold."""
        known = np.isfinite(self.observed[plan.rows])
        values, known = (
            np.where(known, self.observed[plan.rows], 0),
            known.astype(self.weights.dtype),
        )
        coherence = np.ones((self.weights.shape[0] + 1, len(plan.times)))
        for fold, trained in enumerate(plan.mask):
            anomalies, present = values[trained], known[trained]
            mean = anomalies.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
            anomalies -= mean * present
            norm = np.sqrt(np.einsum("tc,tc->c", anomalies, anomalies))
            varies = norm > 1e-5 * np.abs(mean)
            anomalies *= varies / np.where(varies, norm, 1)
            series, mass = self.weights @ anomalies.T, self.weights @ varies
            series, mass = np.vstack([series, series.sum(axis=0)]), np.append(mass, mass.sum())
            np.divide(np.square(series).sum(axis=1), mass**2, coherence[:, fold], where=mass > 1e-9)
        return coherence.clip(1 / self.count, 1)

    def _inputs(self, tile: slice) -> Inputs:
        """Moments need of the forecast years only whether a model has a value."""
        hindcast, observed = self.hindcast[..., tile].copy(), self.observed[:, tile].copy()
        new = hindcast.take(self.problem.at, 1)
        new[:, self.problem.at < 0] = np.nan
        for array in (hindcast, observed, new):
            array.flags.writeable = False  # as for all other cells, or it would compile twice
        corners, shares = self.corners[:, tile].copy(), self.shares[:, tile].copy()
        return Inputs(new, hindcast, new, observed, observed, observed, new, corners, shares)
