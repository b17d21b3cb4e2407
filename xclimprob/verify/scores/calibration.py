"""The table of the measures of calibration, and the sums behind them."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.verify.request import PIT_BINS, QUANTILES, Request, Score, statistic
from xclimprob.verify.scores.skill import mean_of
from xclimprob.verify.scores.statistics import by_category
from xclimprob.verify.scores.tile import Tile

BAND_LEVEL = 0.9


def _chance_below(levels: object, span: Array, quantiles: Array | None, observed: Array) -> Array:
    """The chance that the observation is within each quantile, were ties broken at random."""
    low, high = span
    # The smallest width turns a span of none into a step.
    chance = by_category(levels, low) - low
    chance *= 1 / np.maximum(high - low, 1e-30)
    chance.clip(0, 1, out=chance)
    if quantiles is None:
        return chance
    return np.where(observed == quantiles, chance, (observed < quantiles) + 0 * low)


@statistic("cdf_span", "ensemble_ends", "observed")
def _covered(tile: Tile, span: Array, ends: Array | None, observed: Array) -> Array:
    lower, upper = np.split(_chance_below(tile.request.interval_ends, span, ends, observed), 2)
    return tile.sum(upper - lower)


@statistic("cdf_span", "ensemble_quantiles", "observed")
def _below_quantiles(tile: Tile, span: Array, quantiles: Array | None, observed: Array) -> Array:
    return tile.sum(_chance_below(QUANTILES, span, quantiles, observed))


@statistic("interval_ends", "observed")
def _intervals(tile: Tile, ends: Array, observed: Array) -> Array:
    lower, upper = np.split(ends, 2)
    terms = np.empty((2, *lower.shape), ends.dtype)
    width = np.subtract(upper, lower, out=terms[0])
    miss = np.maximum(np.maximum(lower - observed, observed - upper), 0)
    terms[1] = width + miss * by_category(2 / (1 - np.array(tile.request.nominal)), miss)
    return tile.sum(terms)


@statistic("pit_span")
def _pit(tile: Tile, span: Array) -> Array:
    return tile.histogram(span[0] * PIT_BINS, span[1] * PIT_BINS, PIT_BINS)


@statistic("rank_span", "members")
def _ranks(tile: Tile, span: Array, members: int) -> Array:
    return tile.histogram(span[0], span[1], members + 1)


@statistic("probs", "category")
def _reliability(tile: Tile, probs: Array, category: Array) -> Array:
    """Pooled places keep their times apart, which shows how far the places move together."""
    request = tile.request
    rows = tile.times if request.keeps_time or request.cells > 1 or request.blocks else 1
    return tile.probability_table(probs, category, tile.request.bins, offset=0.5, sums=4, rows=rows)


def _totals(request: Request, table: Array) -> tuple[Array, Array, Array, Array]:
    """Per bin: weight, events, summed probability and squared weight."""
    misses, events, forecasts, squares = (
        table if request.keeps_time else table.sum(axis=3, keepdims=True)
    )
    return misses + events, events, forecasts, squares


def _observed_frequency(request: Request, table: Array) -> Array:
    weight, events, _, _ = _totals(request, table)
    return events / weight


def _forecast_probability(request: Request, table: Array) -> Array:
    weight, _, forecasts, _ = _totals(request, table)
    return forecasts / weight


def _forecast_frequency(request: Request, table: Array) -> Array:
    weight = _totals(request, table)[0]
    return weight / weight.sum(axis=1, keepdims=True)


def _band(request: Request, table: Array, side: int) -> Array:
    """Where a reliable forecast's observed frequency would fall, nine times in ten.

    The variance is that of independent cases, or that seen between the years if it is larger.
    """
    from scipy.special import ndtri, stdtrit

    weight, events, forecasts, squares = _totals(request, table)
    probability, tail = forecasts / weight, (1 + BAND_LEVEL) / 2
    single, frequency = np.abs(probability * (1 - probability)), events / weight
    reach = ndtri(tail) * np.sqrt(single * squares) / weight
    if request.blocks and not request.keeps_time:
        table = (np.unique(request.blocks)[:, None] == request.blocks) @ table
    if table.shape[3] > weight.shape[2]:
        share = (table[0] + table[1]) / weight
        surprise = (table[1] - table[2] - share * (events - forecasts)) / weight
        years = 1 / (share * share).sum(axis=2, keepdims=True)
        variance = (surprise * surprise).sum(axis=2, keepdims=True) / (1 - 1 / years)
        # How many independent cases the bin is worth: at worst one, and one if it cannot be told.
        worth = np.fmax(np.where(years > 1.5, frequency * (1 - frequency) / variance, 1), 1)
        between = stdtrit(np.maximum(years - 1, 3), tail) * np.sqrt(single / worth)
        reach = np.maximum(reach, between)
    return (probability + side * reach).clip(0, 1)


def _frequencies(request: Request, table: Array) -> Array:
    return table / table.sum(axis=0)


def _calibration_error(request: Request, sums: Array) -> Array:
    return np.abs(sums[:-1] / sums[-1] - np.array(QUANTILES)[:, None, None]).mean(axis=0)


_NOMINAL, _TABLE = ("nominal",), ("category", "probability")
CALIBRATION = {
    "coverage": Score("coverage of central intervals", _covered, mean_of(slice(-1)), "1", _NOMINAL),
    "width": Score(
        "mean width of central intervals",
        _intervals,
        lambda request, sums: sums[: len(request.nominal)] / sums[-1],
        None,
        _NOMINAL,
    ),
    "interval_score": Score(
        "interval score",
        _intervals,
        lambda request, sums: sums[len(request.nominal) : -1] / sums[-1],
        None,
        _NOMINAL,
    ),
    "calibration_error": Score("calibration error", _below_quantiles, _calibration_error),
    "pit": Score("frequency of PIT values", _pit, _frequencies, dims=("pit_bin",)),
    "rank_histogram": Score("frequency of observed ranks", _ranks, _frequencies, dims=("rank",)),
    "reliability": Score("observed frequency", _reliability, _observed_frequency, dims=_TABLE),
    "forecast_probability": Score(
        "mean forecast probability", _reliability, _forecast_probability, dims=_TABLE
    ),
    "forecast_frequency": Score(
        "share of forecasts", _reliability, _forecast_frequency, dims=_TABLE
    ),
    "reliability_lower": Score(
        "lower limit of the 90 % consistency band",
        _reliability,
        lambda request, table: _band(request, table, -1),
        dims=_TABLE,
    ),
    "reliability_upper": Score(
        "upper limit of the 90 % consistency band",
        _reliability,
        lambda request, table: _band(request, table, 1),
        dims=_TABLE,
    ),
}
