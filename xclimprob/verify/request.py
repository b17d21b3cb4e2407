"""What a verification is asked for, and how a score is defined."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xclimprob.forecast.edges import TERCILES, Years
from xclimprob.kernels.compiler.jit import Array
from xclimprob.verify.resampling import Resampling

NOMINAL = (0.5, 0.67, 0.8, 0.9, 0.95, 0.98, 0.99)
QUANTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
COST_LOSS = tuple(k / 20 for k in range(1, 20))
PIT_BINS = 10
CURVE_STEPS = 100
FEWEST_YEARS = 4  # of a climatology


@dataclass(frozen=True)
class Request:
    """Plain settings, which travel to every block of the data."""

    scores: tuple[str, ...] = ()
    kept: tuple[Hashable, ...] = ()  # other than time
    reduced: tuple[Hashable, ...] = ()  # likewise
    keeps_time: bool = False
    cells: int = 1  # how many are pooled into each value
    whole: bool = True  # whether every tile holds all of those
    climatology: str = "fitted"
    baseline: Years | None = None
    hindcast_years: Years | None = None
    levels: tuple[float, ...] = TERCILES  # of the category edges; empty for fixed thresholds
    dry: float | None = None
    fair: bool = True
    nominal: tuple[float, ...] = NOMINAL
    quantiles: tuple[float, ...] = QUANTILES
    cost_loss: tuple[float, ...] = COST_LOSS
    bins: int = 10
    blocks: tuple[int, ...] = ()  # of days and weeks: times in one block are not independent
    resampling: Resampling | None = None
    sides: tuple[str, ...] = ("forecast",)  # with "rival" too, scores are differences

    @property
    def edge_years(self) -> Years | None:
        return self.baseline or self.hindcast_years

    @property
    def interval_ends(self) -> Array:
        nominal = np.array(self.nominal)
        return np.concatenate([(1 - nominal) / 2, (1 + nominal) / 2])


@dataclass(frozen=True)
class Statistic:
    """Sums that can be added across places: ``function(tile, *fields)``, as ``(..., row, group)``.

    ``serial`` ones need each series whole, and resample it themselves. ``strided`` ones take
    views whose rows are contiguous, in place of copies.
    """

    function: Callable[..., Array]
    fields: tuple[str, ...]
    serial: bool = False
    strided: bool = False


@dataclass(frozen=True)
class Score:
    """``formula(request, sums)`` of one statistic, shaped ``(*dims, row, group)``.

    ``units`` None means the quantity's own, and "squared" their square. ``null`` is the value
    without skill, and ``contrast`` puts the excess over it on a scale where a t test holds far
    into the tails. If ``null_tails`` is set, the statistic's second term is one series' variance by
    chance, any third its skewness, and its kurtosis is that of a correlation over this many times
    as many years.

    ``traits``: "two-sided" has no better direction; "spread" needs more than one value; "large" is
    left out unless asked for, as is "logarithmic" for a single-valued forecast.
    """

    long_name: str
    statistic: Statistic
    formula: Callable[[Request, Array], Array]
    units: str | None = "1"
    dims: tuple[str, ...] = ()
    null: float | None = None
    null_tails: float = 0
    contrast: Callable[[Array, Array], Array] = lambda excess, sums: excess
    traits: frozenset[str] = field(default_factory=frozenset)


def statistic(
    *fields: str, serial: bool = False, strided: bool = False
) -> Callable[[Callable[..., Any]], Statistic]:
    return lambda function: Statistic(function, fields, serial, strided)
