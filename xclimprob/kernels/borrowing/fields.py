"""What the regressions need of a model's whole field: its leading modes and its regional means."""

from typing import Any

import numpy as np

from xclimprob.kernels.borrowing.lattice import Lattice
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import FEWEST_YEARS
from xclimprob.kernels.seasonal.regression import FAR

# A fixed number, so that forecasts from different grids can be joined. Up to this many years,
# the modes hold all of the field.
MODES = 48
# The trend joins the field as one more mode, with this share of the field's variance.
_TREND_VARIANCE = 0.1
# The standard deviation, in months, of the dates of 30 years.
_USUAL_SPAN = 104.0


def node_weights(lattice: Lattice, lat: Array, lon: Array, area: Array) -> Any:
    """How much each point counts at each node, as a sparse (nodes, points) matrix."""
    from scipy.sparse import csc_array

    corners, shares = lattice.corners(lat, lon)
    starts = np.arange(0, 4 * len(lat) + 1, 4)
    values = np.where(corners < len(lattice.used), shares * area, 0.0)
    return csc_array(
        (values.T.ravel(), corners.T.ravel().astype(int), starts), (lattice.size, len(lat))
    )


def summarise_fields(
    field: Array,
    observed: Array,
    modes: Array,
    regional: Array,
    months: Array,
    points: tuple[Array, Array, Array],
    lattice: Lattice,
    forward: bool,
) -> None:
    """Fill ``modes`` and ``regional`` for each (time, point) field; NaN at times it lacks.

    ``observed`` marks the times that have observations. Later ones are forecasts in real time,
    which are kept out of the scaling so that they cannot affect any other year. With ``forward``
    validation, so are all but the years that every fold trains on.
    """
    weights = node_weights(lattice, *points)
    modes[:], regional[:] = np.nan, np.nan
    for case in range(field.shape[-1]):
        present = np.isfinite(field[..., case]).any(axis=1)
        for month in np.unique(months % 12):
            times = np.flatnonzero(present & (months % 12 == month))
            seen = months[(months % 12 == month) & (observed[:, case] > 0)]
            past = months[times] <= (seen if len(seen) else months).max()
            if past.sum() >= FEWEST_YEARS:
                scaled = _earliest(months[times]) if forward else past
                anomalies, varies = _standardised(field[times, :, case], scaled)
                mass = weights @ varies
                regional[times, :, case] = anomalies @ weights.T / np.where(mass > 0, mass, 1)
                span = _USUAL_SPAN if forward else months[times][past].std()
                trend = (months[times] - months[times][scaled].mean()) / span
                modes[times, :, case] = _modes(anomalies, points[2] * varies, trend, past)


def _earliest(months: Array) -> Array:
    return months <= np.sort(months)[FEWEST_YEARS - 1]


def _standardised(values: Array, past: Array) -> tuple[Array, Array]:
    """Anomalies in standard deviations, zero where missing, and which points have any."""
    known = np.isfinite(values)
    values = np.where(known, values, np.zeros(1))
    count = np.maximum(known[past].sum(axis=0), 1)
    mean = values[past].sum(axis=0) / count
    anomalies = (values - mean) * known
    sd = np.sqrt(np.square(anomalies[past]).sum(axis=0) / count)
    varies = (count >= FEWEST_YEARS) & (sd > 1e-10 * np.abs(mean))
    anomalies *= varies / np.where(varies, sd, 1)
    return anomalies.clip(-FAR, FAR, out=anomalies), varies.astype(float)


def _modes(anomalies: Array, area: Array, trend: Array, past: Array) -> Array:
    """Scores whose products between two years are the area mean of the fields' product."""
    similarity = anomalies @ (anomalies[past] * (area / (area.sum() or 1))).T
    variances, vectors = np.linalg.eigh(similarity[past])
    kept = np.flatnonzero(variances > 1e-9)[::-1][: MODES - 1]
    modes = np.zeros((len(trend), MODES))
    modes[:, 0] = trend * np.sqrt(_TREND_VARIANCE)
    modes[:, 1 : len(kept) + 1] = similarity @ (vectors[:, kept] / np.sqrt(variances[kept]))
    return modes
