"""The models' runs as one standardised anomaly, with its spread and each model's departure."""

from typing import NamedTuple

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.subseasonal.anomalies import (
    Cycle,
    chosen,
    mean_of,
    mean_product,
    ratio,
    zeroed,
)
from xclimprob.kernels.subseasonal.climate import FEWEST_ROWS, are_anomalies


class Runs(NamedTuple):
    """Each is shaped (model, case, cell), or has no models if it is not known."""

    mean: Array
    variance: Array
    members: Array
    older: Array  # the mean for the same target from earlier starts

    def at(self, models: slice, cases: Array | slice = slice(None)) -> "Runs":
        return Runs(*(array[models, cases] for array in self))


class Frame(NamedTuple):
    """What a series along the cases is standardised against."""

    basis: Array
    pilot: Array  # the cases that may train
    seen: Array  # (case, cell): those that were observed
    rooted: Array  # (cell): where the models' values enter as square roots
    march: Array | None  # the observed cycle, for runs that are too few to show their own

    def anomalies(self, values: Array, sd: Array | None = None) -> tuple[Array, Array, Cycle]:
        """In units of ``sd``, or of their own; the factor that this took, and the cycle."""
        cycle = Cycle.of(values, self.basis, self.pilot, self.seen)
        if self.march is not None:
            cycle = cycle._replace(sd=cycle.sd / np.sqrt(1 + mean_product(self.march[self.pilot])))
        factor = ratio(1, cycle.sd if sd is None else sd * (cycle.sd > 0)).astype(values.dtype)
        anomalies = cycle.removed(values, self.basis, factor)
        return anomalies if self.march is None else anomalies - self.march, factor, cycle

    def centred(self, values: Array) -> Array:
        return Cycle.of(values, self.basis, self.pilot, self.seen).removed(values, self.basis)


class Gaps(NamedTuple):
    """Where models are missing, and were told from the others as if all were equally alike."""

    absent: Array  # (model, case, cell)
    there: Array  # (case, cell): the models that are there
    shares: Array  # (model, cell)
    of_mean: Array  # (cell): the factors that gave the signal and the departures unit variance
    of_departure: Array
    alike: Array  # (cell): the models' correlation

    def variance(self, slope: Array, departures: Array) -> Array:
        """What that leaves unknown of a forecast with these weights."""
        own = departures * self.of_departure * (self.shares > 0)
        slopes = own + self.shares * (slope * self.of_mean - own.sum(axis=0))
        lost = self.absent * slopes[:, None]
        common = self.alike / (1 + (self.there - 1) * self.alike)
        variance = (1 - self.alike) * (common * lost.sum(axis=0) ** 2 + (lost**2).sum(axis=0))
        return np.where(self.there > 0, variance, np.nan)


class Ensemble(NamedTuple):
    """Shaped (case, cell), in units of the models' own anomalies."""

    signal: Array
    older: Array | None
    variance: Array | None  # of the members and between the models
    gain: Array | None  # how much less sampling variance the signal has than in training
    sd: Array  # (model, cell): of the anomalies, before they were standardised; NaN if untrained
    departures: tuple[Array, ...] = ()
    gaps: Gaps | None = None


def ensemble_of(runs: Runs, weights: Array, frame: Frame, units: Array | None) -> Ensemble:
    """``units`` stands in for each model's sd, shaped (model, cell)."""
    each = [
        _of_model(runs.at(slice(at, at + 1)), frame, None if units is None else units[at])
        for at in range(len(runs.mean))
    ]
    return each[0] if len(each) == 1 else _consensus(each, weights, frame.pilot, units is None)


def _of_model(runs: Runs, frame: Frame, unit: Array | None) -> Ensemble:
    mean, pilot = runs.mean[0], frame.pilot
    variance, members, older = (array[0] if len(array) else None for array in runs[1:])
    if frame.rooted.any():
        rooted = frame.rooted & ~are_anomalies(mean[pilot])
        mean, variance = _roots(mean, variance, rooted)
        older = None if older is None else _roots(older, None, rooted)[0]
    signal, factor, cycle = frame.anomalies(mean, unit)
    trained = cycle.rows >= FEWEST_ROWS
    signal[:, ~trained] = np.nan
    older = None if older is None else frame.anomalies(older, ratio(1, factor))[0]
    gain = None
    if variance is not None and members is not None:
        variance = variance * factor**2
        if ((members != np.fmax.reduce(members, axis=None)) & (members > 0)).any():
            share = np.where(members > 0, 1 / members, np.nan)
            gain = (mean_of(variance[pilot]) * (mean_of(share[pilot]) - share)).astype(mean.dtype)
    return Ensemble(signal, older, variance, gain, np.where(trained, cycle.sd, np.nan)[None])


def _roots(mean: Array, variance: Array | None, rooted: Array) -> tuple[Array, Array | None]:
    """The mean and variance of the members' square roots, as if the members were lognormal."""
    amount = np.maximum(mean, 0)
    if variance is None:
        return chosen(rooted, np.sqrt(amount), mean), None
    square = amount * amount
    kept = np.sqrt(np.sqrt(square / (square + variance)))
    kept = np.fmin(kept, 1)
    spread = amount * (1 - kept) + 0 * variance
    return chosen(rooted, np.sqrt(amount * kept), mean), chosen(rooted, spread, variance)


def _consensus(each: list[Ensemble], weights: Array, pilot: Array, rescale: bool) -> Ensemble:
    signals, sd = np.stack([m.signal for m in each]), np.concatenate([m.sd for m in each])
    sd = np.where(weights > 0, sd, np.nan)
    # A constant model counts only where all are.
    shares = weights * np.where((sd > 0).any(axis=0), sd > 0, sd == 0)
    shares = ratio(shares, shares.sum(axis=0)).astype(signals.dtype)
    used = shares[:, None] > 0
    there = np.isfinite(signals) & used
    signals = np.where(there, signals, 0)
    count, total = there.sum(axis=0, dtype=signals.dtype), signals.sum(axis=0)
    squares = (signals[:, pilot] ** 2).sum(axis=0)
    # One imagined pair speaks for models that share no years.
    alike = ((total[pilot] ** 2 - squares).sum(0) + 0.5) / (
        (squares * (count[pilot] - 1)).sum(0) + 1
    )
    alike = alike.clip(0, 0.999)
    guess = np.where(count > 0, alike / (1 + (count - 1) * alike) * total, np.nan)
    signals = np.where(there, signals, guess)
    signal = np.einsum("mrc,mc->rc", signals, shares)
    departures = (signals - signal) * used
    between = np.einsum("mrc,mc->rc", departures**2, shares)
    of_mean = ratio(1, np.sqrt(mean_product(signal[pilot]))) if rescale else np.ones_like(alike)
    apart = np.sqrt(mean_of(between[pilot]))
    of_departure = np.where(apart > 1e-3, 1 / apart, 0)
    of_mean, of_departure = (factor.astype(signal.dtype) for factor in (of_mean, of_departure))

    variance = np.where(count > 1, between, np.nan)
    if (within := _average([m.variance for m in each], shares)) is not None:
        variance = np.where(np.isnan(within), variance, within + between)
    gains = [zeroed(m.gain * s**2) for m, s in zip(each, shares, strict=True) if m.gain is not None]
    absent = ~there & used
    return Ensemble(
        signal * of_mean,
        _average([m.older for m in each], shares),
        variance,
        sum(gains) * of_mean**2 if gains else None,
        sd,
        tuple(zeroed(departures * of_departure)),
        Gaps(absent, count, shares, of_mean, of_departure, alike)
        if (absent & (count > 0)).any()
        else None,
    )


def _average(arrays: list[Array | None], shares: Array) -> Array | None:
    """Over the models that have a value."""
    found = [(array, s) for array, s in zip(arrays, shares, strict=True) if array is not None]
    if not found:
        return None
    total = np.add.reduce([zeroed(array * share) for array, share in found])
    return total / sum(np.isfinite(array) * share for array, share in found)
