"""The climatology that outlooks are judged against: the most recent observed years."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array

NORMAL_YEARS = 30


def most_recent(values: Array, count: int = NORMAL_YEARS) -> Array:
    """Marks the last ``count`` finite values along the first axis."""
    seen = np.isfinite(values)
    return seen & (np.cumsum(seen[::-1], axis=0, dtype=np.int32)[::-1] <= count)


def masked_mean(values: Array, weights: Array) -> Array:
    """The weighted mean along the first axis, whatever lies under zero weights; NaN if all are."""
    total = weights.sum(axis=0)
    return (np.where(weights, values, 0) * weights).sum(axis=0) / np.where(total > 0, total, np.nan)


def least_scale(level: Array) -> Array:
    """The scale given to a constant record: negligible, but not zero."""
    return 1e-6 * np.abs(level) + 1e-15


def recent_climatology(values: Array, mu: Array, sigma: Array, dof: Array) -> None:
    """The Student t for one more draw from the last 30 observed years; NaN with fewer than 4."""
    used = most_recent(values)
    count = used.sum(axis=0)
    dof[:] = np.where(count >= 4, count - 1, np.nan)
    mu[:] = masked_mean(values, used) + 0 * dof
    variance = masked_mean((values - mu) ** 2, used) * (count + 1) / dof
    sigma[:] = np.maximum(np.sqrt(variance), least_scale(mu))


def seasonal_climatology(values: Array, mu: Array, sigma: Array, dof: Array, period: int) -> None:
    """The climatology of each step after the record, from that step's own season."""
    for ahead in range(min(period, len(mu))):
        season = values[(len(values) + ahead) % period :: period]
        fitted = np.empty((3, *season.shape[1:]))
        recent_climatology(season, *fitted)
        mu[ahead::period], sigma[ahead::period], dof[ahead::period] = fitted
