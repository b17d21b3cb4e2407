"""What a forecast is made from: the models' anomaly, and whatever adds to it.

Each later predictor is what the earlier ones leave unexplained. So zero stands in for one that is
missing, and each weight can be shrunk by itself.
"""

from typing import NamedTuple

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.subseasonal.anomalies import mean_of, ratio, without_cycle, zeroed
from xclimprob.kernels.subseasonal.climate import FEWEST_ROWS
from xclimprob.kernels.subseasonal.ensemble import Ensemble, Frame
from xclimprob.kernels.subseasonal.likelihood import Design
from xclimprob.kernels.subseasonal.plan import EARLIER_DAYS, Options, Rows

# No spread at all, as on a dry day, has no logarithm; so these shares of the usual are added.
_LEAST_SPREAD, _LEAST_ROOT_SPREAD = 1e-6, 0.02


class Features(NamedTuple):
    design: Design
    rising: list[int]  # the coefficients that should not be negative
    # For a coefficient: how much more of its predictor is unknown than is usual in training.
    unknown: dict[int, Array]


def features_of(
    ensemble: Ensemble, latest: Array, frame: Frame, cases: Rows, options: Options
) -> Features:
    """``latest`` holds the standardised observations that were known at each start."""
    terms, present = cases.basis.shape[1], np.isfinite(ensemble.signal)
    signal = np.where(present, ensemble.signal, 0)
    location, scale, rising = [signal], [], [terms] * options.positive
    unknown: dict[int, Array] = {}
    if options.method == "shrinkage":
        further = [
            *([] if ensemble.older is None else [ensemble.older]),
            _previous(ensemble.signal, cases.day),
            frame.anomalies(latest, np.ones(1))[0],
        ]
        if options.bend:
            further.append(_bend(ensemble.signal, frame))
        location, scale = [signal, *ensemble.departures], [0]
        explained = [signal]
        for values in further:
            values, missing = _innovation(values, explained, present, frame.pilot)
            if missing is not None:
                unknown[terms + len(location)] = missing
            rising += [terms + len(location)] * options.positive
            explained.append(values)
            location.append(values)
        if ensemble.gain is not None:
            # More members than in training leave less noise in the mean, and a steeper slope.
            steeper = 1 / (1 - np.nan_to_num(ensemble.gain).clip(-1, 0.5))
            location[0], unknown[terms] = signal * steeper, 1 - steeper
    features = list(location)
    if ensemble.variance is not None and options.method in ("shrinkage", "emos"):
        rising.append(2 * terms + len(location) + len(scale))
        scale.append(len(features))
        features.append(_log_spread(ensemble.variance, frame))
    stacked = np.stack(features, dtype=signal.dtype, casting="same_kind")
    design = Design(cases.basis, stacked, np.arange(len(location)), np.array(scale, np.intp))
    return Features(design, rising, unknown)


def _log_spread(variance: Array, frame: Frame) -> Array:
    least = np.where(frame.rooted, _LEAST_ROOT_SPREAD, _LEAST_SPREAD)
    logarithm = np.log(variance + (least * mean_of(variance[frame.pilot])).astype(variance.dtype))
    logarithm[np.isinf(logarithm)] = np.nan
    return zeroed(without_cycle(logarithm / 2, frame.basis, frame.pilot, frame.seen)[0])


def _bend(signal: Array, frame: Frame) -> Array:
    """Lets the driest runs give surer dry days than a straight line would."""
    above = signal - np.fmin.reduce(signal[frame.pilot], axis=0, initial=np.nan)
    bent = np.sqrt(np.maximum(above, 0)) * frame.rooted
    return without_cycle(bent, frame.basis, frame.pilot, frame.seen)[0]


def _previous(signal: Array, day: Array) -> Array:
    """The forecast at the same lead from the last start before each case's own."""
    found = np.full_like(signal, np.nan)
    waiting = np.isfinite(signal)
    for back in range(1, len(day)):
        near = (day[back:] - day[:-back] <= EARLIER_DAYS)[:, None] & waiting[back:]
        if not near.any():
            break
        np.copyto(found[back:], signal[:-back], where=near)
        waiting &= np.isnan(found)
    return found


def _innovation(
    values: Array, explained: list[Array], present: Array, pilot: Array
) -> tuple[Array, Array | None]:
    """What is new in the values, with unit variance; and how much of that each case lacks."""
    missing = np.isnan(values) | ~present
    values = np.where(missing, 0, values)
    past, counted = values[pilot], ~missing[pilot]
    count = counted.sum(axis=0)
    whole = np.einsum("rc,rc->c", past, past)
    for other in explained:
        own = other[pilot] * counted
        slope = ratio(np.einsum("rc,rc->c", past, own), np.einsum("rc,rc->c", own, own))
        past -= slope * own
        values -= slope * other
    left = np.einsum("rc,rc->c", past, past)
    known = (count >= FEWEST_ROWS) & (left > 1e-4 * whole)
    values *= np.where(known, np.sqrt(count / left), 0).astype(values.dtype)
    values[missing] = 0
    if not (missing & present).any():
        return values, None
    usual = ratio(count, present[pilot].sum(axis=0))
    return values, (missing - (1 - usual).astype(values.dtype)) * known
