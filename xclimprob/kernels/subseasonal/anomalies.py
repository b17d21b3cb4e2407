"""Series shaped (rows, cells) as departures from a smooth seasonal cycle."""

from typing import NamedTuple

import numpy as np

from xclimprob.kernels.compiler.jit import Array

# Each harmonic starts with so many rows at zero, which settles it where seasons are missing.
_RIDGE = np.array([1e-9, 0.05, 0.05, 1.0, 1.0])


class Cycle(NamedTuple):
    centre: Array  # (cells)
    waves: Array  # (terms, cells), about the centre
    sd: Array  # of the anomalies; 0 for a constant series
    rows: Array


def without_cycle(
    values: Array, basis: Array, rows: Array, seen: Array | None = None
) -> tuple[Array, Cycle]:
    """The anomalies of all rows from the least-squares cycle of those given, where ``seen``."""
    past, own, terms = values[rows], basis[rows].astype(values.dtype), basis.shape[1]
    if seen is not None and not (seen := seen[rows]).all():
        past[~seen] = np.nan
    present = np.isfinite(past)
    whole = present.all()
    count = np.full(past.shape[1], len(past)) if whole else present.sum(axis=0)
    # An actual value, so that a constant series leaves exact zeros.
    centre = np.fmax.reduce(past, axis=0, initial=np.nan)
    past -= centre
    products = (basis[rows, :, None] * basis[rows, None]).reshape(-1, terms**2)
    if whole:
        gram = products.sum(axis=0).reshape(1, terms, terms)
    else:
        past[~present] = 0
        gram = (present.T @ products).reshape(-1, terms, terms)
    level = past.sum(axis=0, dtype=float) / np.maximum(count, 1)
    right = (own.T @ past).T - level[:, None] * gram[:, 0]
    waves = np.linalg.solve(gram + np.diag(_RIDGE[:terms]), right[..., None])[..., 0].T
    centre = centre + level.astype(values.dtype)
    anomalies = values - centre
    anomalies -= basis.astype(values.dtype) @ waves.astype(values.dtype)
    past = anomalies[rows] if whole else np.where(present, anomalies[rows], 0)
    sd = np.sqrt(np.einsum("rc,rc->c", past, past) / np.maximum(count - 1, 1))
    return anomalies, Cycle(centre, waves, sd, count)


def mean_product(first: Array, second: Array | None = None) -> Array:
    """The mean over the rows where both are present, or 0. One series alone is squared."""
    second = first if second is None else second
    total = np.einsum("rc,rc->c", first, second)
    if np.isfinite(total).all():
        return total / max(len(first), 1)
    product = first * second
    present = np.isfinite(product)
    return np.where(present, product, 0).sum(axis=0) / present.sum(axis=0).clip(min=1)


def mean_of(values: Array) -> Array:
    """The mean over the rows that are present, or 0."""
    return mean_product(values, np.broadcast_to(np.ones(1, values.dtype), values.shape))


def ratio(top: Array | float, bottom: Array) -> Array:
    """Zero where there is nothing to divide by."""
    return np.where(bottom > 0, top / bottom, 0)


def zeroed(values: Array) -> Array:
    """Zero in place of what is missing. This changes ``values``."""
    values[np.isnan(values)] = 0
    return values


def taken(values: Array, rows: Array) -> Array:
    """Those rows, with -1 for a missing one."""
    found = values[rows]
    found[rows < 0] = np.nan
    return found


def near_training(month: Array, present: Array) -> Array:
    """Whether each calendar month is within two of one that has rows, shaped (12, cells)."""
    apart = (np.arange(12)[:, None] - month + 2) % 12
    return (apart <= 4).astype(np.float32) @ present.astype(np.float32) > 0
