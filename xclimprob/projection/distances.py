"""Area-weighted distances between runs, in one pass over the fields."""

from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.space.places import area_weights
from xclimprob.engine import limits
from xclimprob.engine.chunks import halved_to_fit
from xclimprob.engine.graph import for_blocks

_TILE_VALUES = 2**18


def pair_distances(fields: xr.DataArray) -> Any:
    """RMS differences along ``member``, whose last entry is the observations.

    Runs are compared over the cells that all of them have, and with the observations over the
    cells that both have, as in ESMValTool. The result is a plain square array, lazy if the
    fields are.
    """
    fields = fields.transpose("member", ...)
    weights = area_weights(fields).variable.set_dims(fields.dims[1:]).values
    weights = np.broadcast_to(weights, fields.shape[1:])
    if fields.chunks is None:
        return _distances(_sums(fields.values, weights))
    places, size = fields.dims[1:], len(fields)
    own = {dim: fields.variable.chunksizes[dim] for dim in places}
    chunks = halved_to_fit(own, size * fields.dtype.itemsize, limits.SMALL_CHUNK)
    sums = for_blocks(_sums, [fields.variable, xr.Variable(places, weights)], chunks)
    sizes = {"row": size, "column": size}
    return sums.merged(places, _merged).then(_distances).array(list(sizes), sizes, float)


def _sums(fields: np.ndarray, weights: np.ndarray) -> np.ndarray:
    fields, weights = fields.reshape(len(fields), -1), weights.ravel()
    step = max(_TILE_VALUES // len(fields), 4 * len(fields))
    total = np.zeros((2, len(fields), len(fields)))
    for start in range(0, len(weights), step):
        tile = _tile_sums(fields[:, start : start + step].astype(float), weights[start:][:step])
        total = _merged(total, tile)
    return total


def _tile_sums(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ w (a − b)² and Σ w for each pair. Their unused last entry is the most runs in any cell.

    Which runs are mere padding is known only at the end, but the cells that all real runs share
    are those with the most runs. So each tile keeps its fullest cells, and so does each merge.
    """
    sums = np.zeros((2, len(values), len(values)))
    runs, finite = values[:-1], np.isfinite(values[:-1])
    errors = np.square(runs - values[-1])
    seen = np.isfinite(errors)
    errors[~seen] = 0
    sums[:, :-1, -1] = errors @ weights, seen @ weights
    counts = finite.sum(0)
    sums[:, -1, -1] = counts.max()
    fullest = (counts == counts.max()) & (counts > 0)
    rows = np.flatnonzero(finite[:, fullest].all(1) & fullest.any())
    if len(rows):
        shared = runs[rows] if fullest.all() else runs[np.ix_(rows, fullest)]
        # About the first run, or squares of 100,000 Pa would swamp the differences.
        shared = (shared - shared[0]) * np.sqrt(weights[fullest])
        products, pairs = shared @ shared.T, np.ix_(rows, rows)
        sums[0][pairs] = np.diag(products) + np.diag(products)[:, None] - 2 * products
        sums[1][pairs] = weights[fullest].sum()
    return sums


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    parts = np.stack([first, second])
    most = parts[:, 0, -1, -1].max()
    total = parts[parts[:, 0, -1, -1] == most].sum(0)
    total[:, :, -1] = parts[:, :, :, -1].sum(0)
    total[:, -1, -1] = most
    return total


def _distances(sums: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(sums[0], 0) / np.where(sums[1] > 0, sums[1], np.nan))
