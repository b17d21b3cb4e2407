"""The quantiles kind: linear in the normal score between knots, and beyond the outer ones."""

import numpy as np
from scipy.special import ndtr, ndtri

from xclimprob.forecast.laws import FAR_SCORE, Law
from xclimprob.forecast.scale import Scale, frozen
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.distributions import knots


class Quantiles(Law):
    """Values that cross are put in order; a cell that lacks any of them is missing."""

    def __init__(self, scale: Scale | None, value: Array, levels: tuple[float, ...]) -> None:
        super().__init__(scale)
        if (value[1:] < value[:-1]).any():
            value = np.sort(value, axis=0)
        self.value = frozen(value + 0 * value.sum(0))
        self.levels = np.sort(levels)
        self.scores = ndtri(self.levels)

    def uncensored_cdf(self, z: Array, strict: bool) -> Array:
        out = np.empty(z.shape, self.value.dtype)
        knots.knots_cdf(frozen(z), self.value, self.scores.astype(out.dtype), strict, out)
        return out

    def uncensored_quantile(self, q: Array) -> Array:
        return self.at_score(ndtri(q))

    def at_score(self, score: Array) -> Array:
        segment = np.searchsorted(self.scores[1:-1], score, side="right")
        left, right = (np.take_along_axis(self.value, segment + k, axis=0) for k in (0, 1))
        fraction = ((score - self.scores[segment]) / np.diff(self.scores)[segment]).astype(
            left.dtype
        )
        rise = np.where((right == left) & ~np.isnan(fraction), 0, (right - left) * fraction)
        return np.where(fraction == 1, right, left + rise)

    def moments(self) -> tuple[Array, Array]:
        if self.scale is not None:
            inner = self.scores[1:-1].tolist()
            tails = np.linspace(-FAR_SCORE, FAR_SCORE, 7).tolist()
            return self.integrated_moments(self.at_score, sorted({*inner, *tails}), nodes=8)
        # On each segment the value is a + b s, for a standard normal s.
        ends = np.concatenate([[-40.0], self.scores[1:-1], [40.0]])
        height = np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi)
        mass, first = np.diff(ndtr(ends)), -np.diff(height)
        second = mass - np.diff(ends * height)
        centre = self.value[len(self.value) // 2]
        b = np.diff(self.value, axis=0) / np.diff(self.scores)[:, None]
        a = self.value[:-1] - centre - b * self.scores[:-1, None]
        shift = mass @ a + first @ b
        return centre + shift, mass @ (a * a) + 2 * first @ (a * b) + second @ (b * b) - shift**2

    def crps(self, y: Array, out: Array, fair: bool) -> None:
        from xclimprob.kernels.distributions import crps

        power, lower, upper = map(frozen, self.scale_arrays(y))
        crps.quantile_crps(self.value, power, lower, upper, y, out, self.levels)
