"""The seasonal cycle of the mean, and of the noise's variance.

Fourier columns are all but eigenvectors of the covariance, whatever the node, so their estimate
barely depends on it. They are fitted exactly at one node per cell and taken out of every column;
other nodes then account for them through the model's spectrum. That leaves the search two or
three columns to filter, not fifteen.
"""

from typing import NamedTuple

import numpy as np

from xclimprob.kernels.bsts import kalman
from xclimprob.kernels.bsts.records import RIDGE, Model, Records, season_sums
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.compiler.lanes import scratch

# The first look's trend bends as often in a longer record as in one of this many steps.
SMOOTHED_SPAN = 360
# A season that had the same value this often, and never another, is taken to keep it.
_FIXED_YEARS = 10


class Cycle(NamedTuple):
    """The cycle of every column, fitted at the anchor node."""

    coefficients: Array  # (cell, Fourier column, column)
    past: Array  # the records' columns without their cycles
    future: Array
    loadings: Array  # (cell, horizon, Fourier column): the forecast's error is this times N(0, I)
    variance: Array  # (cell, horizon): of that error
    power: Array  # (cell,): the anchor's spectrum, summed over the Fourier columns


def spectrum(model: Model, nodes: Array) -> Array:
    """The spectral density at each Fourier column's frequency, from ``nodes[:, 0:3, ...]``."""
    phi, level_var, slope_var = nodes[:, 0], nodes[:, 1], nodes[:, 2]
    cosine = np.cos(2 * np.pi * np.arange(1, model.harmonics + 1) / model.period)
    cosine = cosine.reshape(-1, *(1,) * phi.ndim)
    slope = slope_var * (1 / (1 + model.damping**2 - 2 * model.damping * cosine))
    noise = (1 - phi * phi) / (1 + phi * phi - 2 * cosine * phi)
    return (noise + (level_var + slope) * (0.5 / (1 - cosine)))[model.waves - 1]


def no_cycle(records: Records) -> Cycle:
    """The cycle of a model without harmonics."""
    cells, horizon, width = records.future.shape
    empty = np.zeros((cells, 0, width)), np.zeros((cells, horizon, 0))
    return Cycle(empty[0], records.past, records.future, empty[1], empty[1].sum(2), np.ones(cells))


def fit_cycle(records: Records, anchor: Array) -> Cycle:
    """Generalised least squares of each column on the Fourier columns."""
    model, steps = records.model, records.scale.shape[1]
    fourier, season = model.fourier(model.period), np.arange(steps) % model.period
    past, future = season[: records.past.shape[1]], season[steps - model.horizon :]
    gains, white, _ = records.filter(records.past, anchor)
    size, cells = fourier.shape[1], np.arange(len(anchor))
    products, state = scratch(len(cells), size + white.shape[2]), scratch(len(cells), 3)
    padded = scratch(model.period)
    padded[:, :size] = fourier
    kalman.fourier_products(padded, white, gains, records.table, products, state)
    products = products[:, :, :size].transpose(0, 2, 1)
    root = np.linalg.inv(np.linalg.cholesky(products[:, :, :size] + RIDGE * np.eye(size)))
    root = np.ascontiguousarray(root.transpose(0, 2, 1))
    coefficients = root @ (root.transpose(0, 2, 1) @ products[:, :, size:])

    gaps = records.gaps
    scale = records.scale[:, steps - model.horizon :] / records.scale[cells, records.last, None]
    carry = decays(anchor[:, 0], gaps) * scale
    effects = np.stack([np.ones(gaps.shape), records.table[gaps, 0], carry], axis=-1)
    loadings, cycle = (fourier @ root).take(future, axis=1), fourier @ coefficients
    loadings -= effects @ (state[:, :, :size] @ root)
    return Cycle(
        coefficients,
        records.past - cycle.take(past, axis=1),
        records.future - cycle.take(future, axis=1),
        loadings,
        np.einsum("chk,chk->ch", loadings, loadings),
        spectrum(model, anchor).sum(axis=0),
    )


def decays(phi: Array, gaps: Array) -> Array:
    """``phi[:, None] ** gaps``, kept clear of the slow numbers just above zero."""
    return np.exp(np.maximum(gaps * np.log(np.maximum(phi, 1e-30))[:, None], -70))


def without_rough_cycle(records: Records) -> Array:
    """The records' columns less the harmonics of each season's mean departure from a line."""
    model, seen = records.model, records.seen
    if not model.harmonics:
        return records.past
    steps = np.arange(seen.shape[1])
    seasons = np.eye(model.period)[steps % model.period].T
    time = seen * (steps - (seen @ steps / seen.sum(axis=1))[:, None])
    count = np.maximum(season_sums(seen, model.period), 1)[:, :, None]
    slope = time[:, None] @ records.past / np.einsum("ct,ct->c", time, time)[:, None, None]
    means = (seasons @ records.past - season_sums(time, model.period)[:, :, None] * slope) / count
    fourier = model.fourier(model.period)
    cycle = fourier / np.sum(fourier**2, axis=0) @ fourier.T @ means
    return records.past - cycle.take(steps % model.period, axis=1)


def first_look(records: Records, past: Array, node: Array) -> Array:
    """Set the records' seasonal noise scale, and return the noise's lag-one autocorrelation."""
    model = records.model
    gains, white, _ = records.filter(past, node)
    products = white.transpose(0, 2, 1) @ white + RIDGE * np.eye(white.shape[2])
    slopes = np.linalg.solve(products[:, :-1, :-1], products[:, :-1, -1:])
    weights = np.concatenate([-slopes, np.ones((len(slopes), 1, 1))], axis=1)
    noise = records.smooth((white @ weights)[:, :, 0], gains)[0]
    if model.seasonal_variance and model.period > 1:
        season = np.arange(records.scale.shape[1]) % model.period
        records.scale = np.take(_noise_scale(noise, records.seen, model.period), season, axis=1)
    pairs = np.maximum(np.sum(records.seen[:, 1:] & records.seen[:, :-1], axis=1), 1)
    shared = np.einsum("ct,ct->c", noise[:, 1:], noise[:, :-1]) / pairs
    variance = np.einsum("ct,ct->c", noise, noise) / records.seen.sum(axis=1)
    # The trend has taken up about ten degrees of freedom, and some of the correlation with them.
    lost = 10 / (np.minimum(records.span, SMOOTHED_SPAN) + 30)
    return np.clip(shared / (variance + 1e-30) + lost, 0, 0.95)


def _noise_scale(noise: Array, seen: Array, period: int) -> Array:
    """Each season's sd relative to the whole year's.

    The harmonics of the log variance are shrunk by their own signal-to-noise ratio, the higher
    ones harder, so a strong contrast of winter and summer survives and sampling noise does not.
    """
    count, squares = season_sums(seen, period), season_sums(noise * noise, period)
    dof = np.maximum(count - 1, 0)
    pooled = squares.sum(axis=1, keepdims=True) / np.maximum(dof.sum(axis=1, keepdims=True), 1)
    pooled += 1e-20
    waves = np.fft.rfft(np.log((squares / pooled + 0.5) / (dof + 0.5)), axis=1)
    chance = (2 * (count > 0) / np.maximum(dof - 1, 1)).sum(axis=1, keepdims=True)
    power = np.abs(waves) ** 2 + 1e-20
    waves *= power / (power + chance * (0.7 + np.arange(waves.shape[1]) / 5))
    variance = np.exp(np.fft.irfft(waves, period, axis=1))
    variance /= (variance * count).sum(axis=1, keepdims=True) / count.sum(axis=1, keepdims=True)
    return np.sqrt(variance)


def fixed_seasons(values: Array, period: int) -> Array:
    """From ``(step, cell)``, the one value of each season that never varied; NaN for the others."""
    values = np.where(np.isfinite(values), values, np.nan)
    parts = [values[season::period] for season in range(period)]
    low = np.array([np.fmin.reduce(part, initial=np.inf) for part in parts])
    high = np.array([np.fmax.reduce(part, initial=-np.inf) for part in parts])
    count = np.array([np.sum(part == part, axis=0) for part in parts])
    constant = low.min(axis=0) == high.max(axis=0)
    return np.where((low == high) & (constant | (count >= _FIXED_YEARS)), low, np.nan)
