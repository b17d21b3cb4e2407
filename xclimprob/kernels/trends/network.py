"""Averaging over a station's surroundings, in time that grows linearly with the stations."""

from functools import cached_property
from typing import Any

import numpy as np

from xclimprob.kernels.compiler.jit import Array

_NEAREST = 8
# The side of the cubic lattice that defines regions, in Earth radii: about 1,100 km.
_REGION = 0.17
# Neighbours nearer than this, about 130 km, count almost alike.
_CLOSE = 0.02


class Network:
    """Stations at ``lat`` and ``lon``. Those with NaN there have only the global mean around."""

    def __init__(self, lat: Array, lon: Array) -> None:
        lat, lon = np.radians(lat), np.radians(lon)
        points = np.column_stack(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        )
        self._located = np.flatnonzero(np.isfinite(points).all(axis=1))
        self._points, self._size = points[self._located], len(points)

    def everywhere(self, values: Array) -> Array:
        """The mean over all stations, of ``(variable, station)``."""
        known = np.isfinite(values)
        total = np.where(known, values, 0).sum(axis=-1, keepdims=True)
        return np.broadcast_to(
            total / np.maximum(known.sum(axis=-1, keepdims=True), 1), known.shape
        )

    def regional(self, values: Array) -> Array:
        """A smooth mean over the stations within about 2,000 km."""
        return self._average(values, self._lattice.T, self._lattice)

    def nearby(self, values: Array) -> Array:
        """The mean over the station and the nearest eight."""
        return self._average(values, self._nearest[0])

    def others(self, values: Array) -> Array:
        """The mean over the nearest eight, nearer ones counting more; 0 where there are none."""
        return self._average(values, self._nearest[1], otherwise=0.0)

    def _average(self, values: Array, *maps: Any, otherwise: float | None = None) -> Array:
        known = np.isfinite(values)
        sums = np.concatenate([np.where(known, values, 0), known]).T
        for weights in maps:
            sums = weights @ sums
        total, weight = np.split(sums.T, 2)
        out = np.full(values.shape, self.everywhere(values) if otherwise is None else otherwise)
        return np.divide(total, weight, out=out, where=weight > 0)

    @cached_property
    def _lattice(self) -> Any:
        """Each station's trilinear weights on the corners of its cube."""
        scaled = self._points[:, None] / _REGION
        corners = np.floor(scaled) + np.array(list(np.ndindex(2, 2, 2)))
        _, columns = np.unique(corners @ [1, 64, 4096], return_inverse=True)
        weights = np.prod(1 - np.abs(scaled - corners), axis=-1)
        return self._matrix(weights, columns.reshape(weights.shape), columns.max(initial=0) + 1)

    @cached_property
    def _nearest(self) -> Any:
        from scipy.spatial import KDTree

        # Sorted, so that ties between equally near cells do not depend on the stations' order.
        order = np.lexsort(self._points.T)
        ranks = np.arange(1, min(_NEAREST + 1, len(order)) + 1)
        distance, found = np.zeros((2, 0, 0), int)
        if len(order):
            distance, found = KDTree(self._points[order]).query(self._points, ranks)
        columns = self._located[order][found]
        closeness = (columns != self._located[:, None]) / (distance + _CLOSE)
        return [self._matrix(w, columns, self._size) for w in (np.ones(found.shape), closeness)]

    def _matrix(self, weights: Array, columns: Array, width: int) -> Any:
        from scipy.sparse import csr_array

        rows = np.repeat(self._located, weights.shape[1])
        return csr_array((weights.ravel(), (rows, columns.ravel())), shape=(self._size, width))
