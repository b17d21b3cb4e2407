"""What a bound hides. Values on it stand for values beyond it, under a censored normal."""

import math
from typing import Any

import numpy as np

from xclimprob.kernels.compiler.jit import Array

# A year this far away counts half, so that a place may lose its frost or its ice.
_NEARBY_YEARS = 15
_GOLDEN = (math.sqrt(5) - 1) / 2


def _censored_normal(share: Array, mean: Array, count: Array, step: Array) -> tuple[Array, ...]:
    """From the share of zeros and the mean: that share, the sd, and the score and density at zero.

    What n values never showed has the chance 1 / (2n + 2), by Jeffreys's prior, and the size
    ``step``.
    """
    from scipy.special import ndtri

    rare = 0.5 / (count + 1)
    share, mean = np.where(mean == 0, 1 - rare, share), np.where(mean == 0, rare * step, mean)
    score = ndtri(share)
    density = np.exp(-(score**2) / 2) / math.sqrt(2 * math.pi)
    return share, mean / (density - score * (1 - share)), score, density


@np.errstate(all="ignore")
def uncensored_runs(
    values: Array, weight: Array, lower: Any, upper: Any, step: Any = 0.0
) -> tuple[Array, Array]:
    """Runs on a bound as the mean of what it hides, and the variance that is hidden still."""
    result, hidden = values, np.zeros(1)
    for bound, sign in ((lower, 1), (upper, -1)):
        gaps = sign * (values - bound)
        if (zero := gaps <= 0).any():
            part = np.where(np.isfinite(values), weight, 0)
            part = part / part.sum(0)
            moments = (part * zero).sum(0), np.nansum(part * gaps, 0), 1 / (part * part).sum(0)
            share, sd, score, density = _censored_normal(*moments, step)
            ratio, known = density / share, (share > 0) & (sd > 0) & np.isfinite(sd)
            hidden = hidden + np.where(known, share * sd**2 * (1 - score * ratio - ratio**2), 0)
            result = np.where(zero & known, bound - sign * sd * (ratio + score), result)
    return result, hidden


@np.errstate(all="ignore")
def uncensor_record(
    values: Array, lower: Array, upper: Array, step: Array, out: Array, period: int
) -> None:
    """Spread a record's years on a bound over what it hides, each calendar month by itself."""
    out[...] = values
    for month in range(period):
        years, result = values[month::period], out[month::period]
        for bound, sign in ((lower, 1), (upper, -1)):
            if (at := np.flatnonzero((years == bound).any(0))).size:
                gaps = sign * (years[:, at] - bound[at])
                result[:, at] += sign * _hidden(gaps, step[at])


def _hidden(gaps: Array, step: Array) -> Array:
    from scipy.special import ndtri

    seen, zero = np.isfinite(gaps), gaps == 0
    years = np.arange(len(gaps))
    weight = 1 / (1 + ((years[:, None] - years) / _NEARBY_YEARS) ** 2)
    count, zeros, total = (weight @ x for x in (1.0 * seen, 1.0 * zero, np.where(seen, gaps, 0)))
    share, sd, score, _ = _censored_normal(zeros / count, total / count, seen.sum(0), step)
    # These levels fill any span of years evenly, so they add no trend.
    levels = (0.5 + _GOLDEN * (zero[::-1].cumsum(0)[::-1] - 1)) % 1
    return np.where(zero & (sd > 0), sd * (ndtri(share * levels) - score), 0)
