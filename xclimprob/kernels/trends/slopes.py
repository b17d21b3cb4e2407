"""Fitting one line, or one smoother, to each series. The last year is year 0."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.compiler.lanes import LANES, load, splat, store
from xclimprob.kernels.records.recent import masked_mean

# (level gain α, slope gain β, damping φ), with β ≤ α and φ within the usual 0.8 to 0.98.
_SMOOTHERS = np.array(
    [
        (alpha, alpha * share, phi)
        for alpha, share, phi in itertools.product(
            (0.001, 0.04, 0.1, 0.18, 0.3, 0.45, 0.65, 0.95), (0.01, 0.1, 0.35), (0.9, 0.98)
        )
    ]
).T.copy()
_SORTED_TOGETHER = 128


class Line(NamedTuple):
    """A line through (``centre``, ``level``)."""

    level: Array
    slope: Array
    centre: Array | float = 0.0

    def at(self, years: Array) -> Array:
        return self.level + self.slope * (years - self.centre)


def years_of(values: Array) -> Array:
    """The years of the first axis, shaped to broadcast against it."""
    return np.arange(1.0 - len(values), 1).reshape(-1, *(1,) * (values.ndim - 1))


def regress(y: Array, x: Array, weights: Array) -> Line:
    """Weighted least squares along the first axis. The slope is NaN where ``x`` is constant."""
    level, centre = masked_mean(y, weights), masked_mean(x, weights)
    x, y = np.where(weights, x - centre, 0), np.where(weights, y - level, 0)
    pull = weights * x
    spread, shared = (np.einsum("t...,t...->...", pull, other) for other in (x, y))
    return Line(level, shared / np.where(spread > 0, spread, np.nan), centre)


def slope_variance(seen: Array) -> Array:
    """That of a least-squares slope through the ``seen`` years, for unit noise; huge if none."""
    count, first, second = np.tensordot(years_of(seen).ravel() ** np.arange(3)[:, None], seen, 1)
    return 1 / np.maximum(second - first**2 / np.maximum(count, 1), 1e-9)


def median(rows: Array) -> Array:
    """The median of each row's numbers, NaN left out. Overwrites ``rows``, which are contiguous."""
    middle, counts = rows.shape[-1] // 2, np.empty(rows.shape[:-1], np.int64)
    _centre_numbers(rows.reshape(-1, rows.shape[-1]), counts.reshape(-1))
    rows.partition(middle)
    upper = np.where(counts > 0, rows[..., middle], np.nan)
    return np.where(counts % 2, upper, (rows[..., :middle].max(-1, initial=-np.inf) + upper) / 2)


@kernel
def _centre_numbers(rows: Array, counts: Array) -> None:
    """Count the numbers, and turn NaN into ±inf so that every row's median is in its middle."""
    size = rows.shape[1]
    for row in range(len(rows)):
        count = 0
        for at in range(size):
            count += rows[row, at] == rows[row, at]
        counts[row], low = count, size // 2 - count // 2
        for at in range(size if count < size else 0):
            if rows[row, at] != rows[row, at]:
                rows[row, at], low = -np.inf if low > 0 else np.inf, low - 1


@kernel
def _pair_slopes(rows: Array, slopes: Array) -> None:
    for row in range(len(rows)):
        done = 0
        for lag in range(1, rows.shape[1]):
            per_year = 1 / lag
            for at in range(rows.shape[1] - lag):
                change = rows[row, np.uint64(at + lag)] - rows[row, at]
                slopes[row, np.uint64(done + at)] = change * per_year
            done += rows.shape[1] - lag


def theil_sen(values: Array) -> Line:
    """The median of all pairwise slopes, through the median of what that slope leaves."""
    rows = np.ascontiguousarray(values.reshape(len(values), -1).T)
    slope, pairs = np.empty(len(rows)), np.empty((_SORTED_TOGETHER, math.comb(len(values), 2)))
    for start in range(0, len(rows), _SORTED_TOGETHER):
        block = rows[start : start + _SORTED_TOGETHER]
        _pair_slopes(block, pairs)
        slope[start : start + len(block)] = median(pairs[: len(block)])
    level = median(rows - slope[:, None] * years_of(values).ravel())
    return Line(level.reshape(values.shape[1:]), slope.reshape(values.shape[1:]))


def damped_smoothing(values: Array, horizon: int) -> Array:
    """Forecasts of ETS(A, Ad, N), with the gains and first state that minimise squared error."""
    rows = values.reshape(len(values), -1)
    offset = masked_mean(rows, np.isfinite(rows))
    fits = np.empty((3, rows.shape[1], _SMOOTHERS.shape[1]))
    _smooth(np.ascontiguousarray((rows - offset).T), _SMOOTHERS, fits)
    best = np.nan_to_num(fits[0], nan=np.inf).argmin(axis=1)
    _, level, slope = fits[:, np.arange(len(best)), best]
    reach = np.cumsum(_SMOOTHERS[2, best] ** np.arange(1, horizon + 1)[:, None], axis=0)
    return (offset + level + reach * slope).reshape(horizon, *values.shape[1:])


@kernel
def _smooth(rows: Array, smoothers: Array, fits: Array) -> None:
    """Each smoother's squared error, final level and slope.

    Errors are linear in the first state, so two more recursions (u for a unit of level, v for a
    unit of slope) give its least-squares value without a search.
    """
    for row in range(len(rows)):
        for at in range(0, smoothers.shape[1], LANES):
            alpha, beta, phi = (
                load(smoothers, 0, at),
                load(smoothers, 1, at),
                load(smoothers, 2, at),
            )
            level = slope = u_slope = v_level = ee = eu = ev = uu = uv = vv = splat(0.0)
            u_level = v_slope = splat(1.0)
            started = False
            for value in rows[row]:
                if started:
                    slope, u_slope, v_slope = phi * slope, phi * u_slope, phi * v_slope
                    level, u_level, v_level = level + slope, u_level + u_slope, v_level + v_slope
                if value == value:
                    started, e, u, v = True, value - level, u_level, v_level
                    ee, eu, ev = ee + e * e, eu + e * u, ev + e * v
                    uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
                    level, u_level, v_level = level + alpha * e, u - alpha * u, v - alpha * v
                    slope, u_slope, v_slope = (
                        slope + beta * e,
                        u_slope - beta * u,
                        v_slope - beta * v,
                    )
            inverse = 1 / (uu * vv - uv * uv)
            first_level, first_slope = (vv * eu - uv * ev) * inverse, (uu * ev - uv * eu) * inverse
            store(fits, ee - first_level * eu - first_slope * ev, 0, row, at)
            store(fits, level + first_level * u_level + first_slope * v_level, 1, row, at)
            store(fits, slope + first_level * u_slope + first_slope * v_slope, 2, row, at)
