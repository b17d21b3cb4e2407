"""The predictive distribution: a Student t per node, merged into a few per cell."""

import numpy as np

from xclimprob.kernels.bsts.posterior import Posterior
from xclimprob.kernels.bsts.records import Records
from xclimprob.kernels.compiler.jit import Array, kernel

COMPONENTS = 8
# A variance this many times the noise's comes from the ridge: the record says nothing of it.
_UNIDENTIFIED = 1e5


def predict(records: Records, posterior: Posterior, doubt: Array) -> tuple[Array, Array, Array]:
    """Location and scale, ``(cell, component, horizon)``, and weight, in the records' units.

    ``doubt`` is the variance of the future covariates, ``(cell, covariate, horizon)``.
    """
    nodes, cycle, cells = posterior.nodes, posterior.cycle, np.arange(len(records.seen))
    horizon, dof = records.model.horizon, records.dof.astype(float)
    group = _groups(records, posterior)
    slot = nodes.cell * COMPONENTS + group
    weight = np.bincount(slot, nodes.weight, len(cells) * COMPONENTS)
    share = nodes.weight / weight[slot]
    weight = weight.reshape(len(cells), COMPONENTS)

    gaps = records.gaps
    paths = np.empty((len(cells), 5, horizon))
    paths[:, 0], paths[:, 1], paths[:, 2] = gaps, records.table[gaps, 0], records.table[gaps, 2]
    paths[:, 3] = records.scale[:, records.scale.shape[1] - horizon :]
    paths[:, 4] = cycle.variance / cycle.power[:, None]
    mean, square = np.zeros((2, len(cells), COMPONENTS, horizon))
    _accumulate(
        posterior.starts,
        group,
        np.vstack([share, nodes.values, nodes.covariance, nodes.variance, nodes.power]),
        np.stack([nodes.level, nodes.slope]),
        np.concatenate([nodes.beta[None], nodes.beta_covariance]),
        np.column_stack([cycle.past[cells, records.last], records.scale[cells, records.last], dof]),
        paths,
        np.ascontiguousarray(cycle.future.transpose(0, 2, 1)),
        np.ascontiguousarray(doubt / records.spread[:, :-1, None] ** 2),
        mean,
        square,
    )
    # An empty component repeats the heaviest, so that every number in a forecast is finite.
    empty = np.nonzero(weight == 0)
    heaviest = empty[0], weight.argmax(axis=1)[empty[0]]
    mean[empty], square[empty] = mean[heaviest], square[heaviest]
    factors = np.column_stack([records.centre[:, -1], records.spread[:, -1], (dof - 2) / dof])
    _to_units(mean, square, future_cycle(records, posterior), factors)
    return mean, square, weight


@kernel
def _to_units(mean: Array, square: Array, cycle: Array, factors: Array) -> None:
    """Turn standardised means and mean squares into locations and scales, in place."""
    for cell in range(len(mean)):
        centre, spread, deflation = factors[cell, 0], factors[cell, 1], factors[cell, 2]
        for group in range(mean.shape[1]):
            for h in range(mean.shape[2]):
                location = mean[cell, group, h]
                variance = square[cell, group, h] - location * location
                variance = 1e-14 if variance < 1e-14 else variance
                square[cell, group, h] = spread * np.sqrt(variance * deflation)
                mean[cell, group, h] = centre + spread * (location + cycle[cell, h])


def future_cycle(records: Records, posterior: Posterior) -> Array:
    """The record's own cycle, ``(cell, horizon)``; NaN in a season that it cannot reach."""
    steps = records.scale.shape[1]
    fourier = records.model.fourier(steps)[steps - records.model.horizon :]
    cycle = posterior.cycle.coefficients[:, :, -1] @ fourier.T
    return np.where(posterior.cycle.variance > _UNIDENTIFIED, np.nan, cycle)


def _groups(records: Records, posterior: Posterior) -> Array:
    """Nodes are alike if they give a late forecast a like spread; bins are even in its log."""
    nodes, starts = posterior.nodes, posterior.starts[:-1]
    gap = records.gaps[:, records.model.horizon * 3 // 5][nodes.cell]
    reach, shocks = records.table[gap, 0], records.table[gap, 2]
    p11, p12, p22 = nodes.covariance
    trend = p11 + reach * (2 * p12 + reach * p22) + nodes.values[1] * gap + nodes.values[2] * shocks
    size = np.log(nodes.variance * (1 + trend))
    centre = posterior.mean(size)[nodes.cell]
    sd = np.sqrt(posterior.mean((size - centre) ** 2))[nodes.cell]
    low = np.maximum(np.minimum.reduceat(size, starts)[nodes.cell], centre - 2 * sd)
    high = np.minimum(np.maximum.reduceat(size, starts)[nodes.cell], centre + 3 * sd)
    place = COMPONENTS * (size - low) / (high - low + 1e-9)
    return np.clip(place, 0, COMPONENTS - 1).astype(np.intp)


@kernel
def _accumulate(
    starts: Array,
    group: Array,
    nodes: Array,
    state: Array,
    beta: Array,
    ends: Array,
    paths: Array,
    future: Array,
    doubt: Array,
    mean: Array,
    square: Array,
) -> None:
    """Add each node's predictive mean and mean square, times its share, to its group's."""
    width, horizon = future.shape[1:]
    carry, fresh = np.empty(horizon), np.empty(horizon)
    centre, variance, surprise = np.empty(horizon), np.empty(horizon), np.empty((width, horizon))
    for cell in range(len(starts) - 1):
        gap, reach, shocks = paths[cell, 0], paths[cell, 1], paths[cell, 2]
        scale, cycle = paths[cell, 3], paths[cell, 4]
        inflation, phi = ends[cell, width + 1] / (ends[cell, width + 1] - 2), -1.0
        for node in range(starts[cell], starts[cell + 1]):
            if nodes[1, node] != phi:
                phi = nodes[1, node]
                decay = phi ** gap[0]
                for h in range(horizon):
                    if h > 0 and gap[h] > gap[h - 1]:
                        decay = decay * phi if decay > 1e-30 else 0.0
                    carry[h] = decay * scale[h] / ends[cell, width]
                    fresh[h] = scale[h] ** 2 * (1 - decay * decay)
            share, level_var, slope_var = nodes[0, node], nodes[2, node], nodes[3, node]
            p11, p12, p22 = nodes[4, node], nodes[5, node], nodes[6, node]
            total, power = nodes[7, node] * inflation, nodes[8, node]
            for h in range(horizon):
                lost = 1 - carry[h]
                known = lost * lost * p11 + reach[h] * (2 * lost * p12 + reach[h] * p22)
                new = level_var * gap[h] + slope_var * shocks[h] + fresh[h]
                variance[h] = total * (known + new + power * cycle[h])
            level, slope = state[0, width - 1, node], state[1, width - 1, node]
            noise = ends[cell, width - 1] - level
            for h in range(horizon):
                centre[h] = level + reach[h] * slope + carry[h] * noise
            for i in range(width - 1):
                level, slope, effect = state[0, i, node], state[1, i, node], beta[0, i, node]
                noise, own = ends[cell, i] - level, total * beta[1 + i, i, node]
                for h in range(horizon):
                    change = future[cell, i, h] - (level + reach[h] * slope + carry[h] * noise)
                    surprise[i, h] = change
                    centre[h] += effect * change
                    variance[h] += own * change * change + (effect**2 + own) * doubt[cell, i, h]
                for j in range(i):
                    both = 2 * total * beta[1 + i, j, node]
                    for h in range(horizon):
                        variance[h] += both * surprise[i, h] * surprise[j, h]
            means, squares = mean[cell, group[node]], square[cell, group[node]]
            for h in range(horizon):
                means[h] += share * centre[h]
                squares[h] += share * (variance[h] + centre[h] * centre[h])
