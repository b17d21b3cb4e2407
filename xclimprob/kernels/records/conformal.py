"""Adaptive conformal inference on a sliding window of scaled errors."""

import math

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel

# The correction is phased in over this many outcomes, as the first few say little.
_WARM_UP = 20
_FEWEST_ERRORS = 5
# A forecast's width is floored at this share of its mean so far, so no error is scaled to infinity.
_WIDTH_FLOOR = 0.1


@inline
def _slide(ranked: Array, size: int, old: float, new: float) -> None:
    """Keep ``ranked[:size]`` sorted while ``new`` takes the place of ``old``."""
    at = np.searchsorted(ranked[:size], old)
    while at > 0 and ranked[at - 1] > new:
        ranked[at] = ranked[at - 1]
        at -= 1
    while at < size - 1 and ranked[at + 1] < new:
        ranked[at] = ranked[at + 1]
        at += 1
    ranked[at] = new


@inline
def _window_quantile(ranked: Array, size: int, score: float, edges: Array) -> float:
    """At the level Φ(score). Past the extreme ranks it goes on linearly, and so stays finite."""
    if abs(score) >= edges[size]:
        slope = (ranked[size - 1] - ranked[0]) / max(2 * edges[size], 1e-9)
        beyond = slope * (abs(score) - edges[size])
        return ranked[size - 1] + beyond if score > 0 else ranked[0] - beyond
    rank = 0.5 * math.erfc(-score / math.sqrt(2.0)) * (size + 1) - 1
    below = min(max(int(rank), 0), size - 2)
    return ranked[below] + (rank - below) * (ranked[below + 1] - ranked[below])


@inline
def _widths(forecast: Array, cell: int, out: Array) -> None:
    total, count = 0.0, 0
    for time in range(len(out)):
        width = forecast[time, -1, cell] - forecast[time, 0, cell]
        if math.isfinite(width):
            total, count = total + width, count + 1
            # A forecast without spread has no scale yet, but one that never has any needs none.
            width = max(width, _WIDTH_FLOOR * total / count) if total > 0 else 1.0
        out[time] = width


@kernel
def adapt_quantiles(
    forecast: Array,
    observed: Array,
    known: Array,
    lowest: Array,
    highest: Array,
    out: Array,
    levels: Array,
    scores: Array,
    edges: Array,
    rate: float,
    plain: bool,
) -> None:
    """``forecast`` and ``out`` are (time, level, cells); the other arrays (time, cells).

    ``known`` is how many of the first outcomes are in when each forecast is issued, and must not
    fall. ``scores`` are the levels' normal scores, and ``edges[n]`` that of n/(n + 1), for every
    n up to the window's length. ``plain`` values have no spread of their own to start from.
    """
    times, count, cells = forecast.shape
    window = len(edges) - 1
    width, errors, ranked = np.empty(times), np.empty(times), np.empty(window)
    for cell in range(cells):
        _widths(forecast, cell, width)
        for level in range(count):
            score, used, seen = scores[level], 0, 0
            step = rate * math.sqrt(2 * math.pi) * math.exp(score**2 / 2)
            for time in range(times):
                while seen < known[time, cell]:
                    y, issued = observed[seen, cell], out[seen, level, cell]
                    error = (y - forecast[seen, level, cell]) / width[seen]
                    seen += 1
                    if not math.isfinite(error):
                        continue
                    if y < issued or y > issued:
                        score += step * (levels[level] - (y < issued))
                    if used < window:
                        ranked[used] = np.inf
                    old = errors[used - window] if used >= window else np.inf
                    errors[used] = error
                    used += 1
                    _slide(ranked, min(used, window), old, error)
                value = forecast[time, level, cell] + 0 * width[time]
                if plain and used < _FEWEST_ERRORS:
                    value = np.nan
                elif used > 1:
                    shift = _window_quantile(ranked, min(used, window), score, edges)
                    value += (1.0 if plain else min(used / _WARM_UP, 1.0)) * shift * width[time]
                value = lowest[time, cell] if value < lowest[time, cell] else value
                out[time, level, cell] = (
                    highest[time, cell] if value > highest[time, cell] else value
                )
