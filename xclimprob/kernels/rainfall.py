"""Rainfall as a power of a latent normal variable that is censored at zero."""

from statistics import NormalDist

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline
from xclimprob.kernels.compiler.lanes import Lanes, at_least, lookup, sqrt, store, where

# All are products of repeated square roots, which cost far less than a general power.
POWERS = np.array([1, 3 / 4, 1 / 2, 3 / 8, 1 / 4, 1 / 8])

_STEPS = 1024
# "Rainfall" that is this often and this far below zero is an anomaly, and has no bound.
_NEGATIVE_SHARE, _NEGATIVE_MASS = 0.2, 0.1


def _censored_normal_moments() -> tuple[Array, Array, Array]:
    """Moments of a standard normal whose lowest share is raised to that share's edge."""
    normal = NormalDist()
    dry = np.minimum(np.arange(1, _STEPS + 1), _STEPS - 1) / _STEPS
    edge = np.array([normal.inv_cdf(share) for share in dry])
    density = np.array([normal.pdf(value) for value in edge])
    first = density + edge * dry
    second = edge * density + (1 - dry) + edge**2 * dry
    third = (edge**2 + 2) * density + edge**3 * dry
    variance = second - first**2
    skewness = (third - 3 * first * variance - first**3) / variance**1.5
    return np.r_[0.0, first], np.r_[1.0, variance], np.r_[0.0, skewness]


_MEAN, _VARIANCE, _SKEWNESS = _censored_normal_moments()


@inline
def store_powers(out: Array, amount: Lanes, row: int) -> None:
    """``out[p, row] = amount ** POWERS[p]`` for as many powers as ``out`` has room for."""
    store(out, amount, 0, row)
    if len(out) > 1:
        half = sqrt(at_least(amount, 0.0))
        quarter = sqrt(half)
        eighth = sqrt(quarter)
        store(out, half * quarter, 1, row)
        store(out, half, 2, row)
        store(out, quarter * eighth, 3, row)
        store(out, quarter, 4, row)
        store(out, eighth, 5, row)


@inline
def is_anomaly(years: Lanes, negative_years: Lanes, negative: Lanes, positive: Lanes) -> Lanes:
    """Judge by the number of negative values, and by the summed amounts on either side of zero."""
    return (negative_years >= _NEGATIVE_SHARE * years) & (negative > _NEGATIVE_MASS * positive)


@inline
def censoring(dry_share: Lanes) -> tuple[Lanes, Lanes]:
    """How far censoring raises the mean, in latent sd, and the share of variance it leaves."""
    position = _position(dry_share)
    return lookup(_MEAN, position), lookup(_VARIANCE, position)


@inline
def censored_skewness(dry_share: Lanes) -> Lanes:
    return lookup(_SKEWNESS, _position(dry_share))


@inline
def _position(share: Lanes) -> Lanes:
    return where((share > 0.0) & (share <= 1.0), share * _STEPS + 0.5, 0.0)
