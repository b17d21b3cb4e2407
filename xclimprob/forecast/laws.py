"""What every kind of forecast can do on a tile of cells.

A law holds plain arrays with the cells last, and lives on the transformed scale. Values and
levels come in rows, shaped ``(rows, cells)``; levels that all cells share are ``(rows, 1)``.
"""

import abc
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from xclimprob.forecast.scale import Scale
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.distributions import quadrature

# Normal scores beyond this hold a millionth of a millionth of the probability.
FAR_SCORE = 7.0


class Law(abc.ABC):
    def __init__(self, scale: Scale | None) -> None:
        self.scale = scale

    @abc.abstractmethod
    def uncensored_cdf(self, z: Array, strict: bool) -> Array:
        """P(Z ≤ z), or P(Z < z) if strict."""

    @abc.abstractmethod
    def uncensored_quantile(self, q: Array) -> Array:
        """The value of Z at each level."""

    @abc.abstractmethod
    def moments(self) -> tuple[Array, Array]:
        """Mean and variance, in the observations' units."""

    @abc.abstractmethod
    def crps(self, y: Array, out: Array, fair: bool) -> None:
        """The score of one row of observations."""

    def transform(self, y: Array) -> Array:
        return y if self.scale is None else self.scale.transform(y)

    def restore(self, z: Array) -> Array:
        return z if self.scale is None else self.scale.restore(z)

    def censored_cdf(self, z: Array, strict: bool) -> Array:
        probability = self.uncensored_cdf(z, strict)
        return probability if self.scale is None else self.scale.censor(z, probability, strict)

    def cdf(self, y: Array, strict: bool = False) -> Array:
        return self.censored_cdf(self.transform(y), strict)

    def quantile(self, q: Array) -> Array:
        return self.restore(self.uncensored_quantile(q))

    def draw(self, uniform: Array) -> Array:
        return self.quantile(uniform)

    def scale_arrays(self, like: Array) -> tuple[Array, Array, Array]:
        """Power and bounds, spelled out even where there are none."""
        power, lower, upper = (np.full_like(like, value) for value in (1, -np.inf, np.inf))
        if self.scale is not None:
            np.copyto(power, self.scale.power, where=~np.isnan(self.scale.power))
            np.fmax(self.scale.lower, lower, out=lower)
            np.fmin(self.scale.upper, upper, out=upper)
        return power, lower, upper

    def integrated_moments(
        self, at_score: Callable[[Array], Array], breaks: Sequence[float | Array], nodes: int
    ) -> tuple[Array, Array]:
        """Moments by Gauss–Legendre quadrature over the normal score, between ``breaks``.

        ``at_score`` must be smooth between breaks. The range ends at the bounds, or at the outer
        breaks, and what lies beyond an end is put on it.
        """
        from scipy.special import ndtri

        centre = self.quantile(np.full((1, 1), 0.5))[0]
        start, stop = (np.full_like(centre, end) for end in (breaks[0], breaks[-1]))
        if self.scale is not None:
            start, stop = np.clip(ndtri(self.uncensored_cdf(self.scale.limits, False)), start, stop)
        sums = np.zeros((2, centre.size), centre.dtype)

        def value(score: Array) -> Array:
            return self.restore(at_score(score[None]))[0]

        quadrature.add_tail(value(start), centre, start, sums)
        quadrature.add_tail(value(stop), centre, -stop, sums)
        for ends in itertools.pairwise(breaks):
            left, right = (np.clip(end, start, stop, dtype=centre.dtype) for end in ends)
            middle, half = (left + right) / 2, (right - left) / 2
            for point, weight in _gauss_legendre(nodes):
                score = middle + half * point
                quadrature.add_node(value(score), centre, score, half, weight, sums)
        return centre + sums[0], np.maximum(sums[1] - sums[0] * sums[0], 0)


@functools.cache
def _gauss_legendre(nodes: int) -> list[list[float]]:
    return np.transpose(np.polynomial.legendre.leggauss(nodes)).tolist()
