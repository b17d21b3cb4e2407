"""Joint sample paths. Each path draws a node, σ, the coefficients and a state, and then runs on."""

import numpy as np

from xclimprob.kernels.bsts.components import smooth
from xclimprob.kernels.bsts.mixture import future_cycle
from xclimprob.kernels.bsts.posterior import Posterior
from xclimprob.kernels.bsts.records import Records
from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.records.shocks import Shocks, bridge_gaps

# The value of B at which a record's bends stand as clear of its noise as not.
_EVIDENT_BEND = 2.0


def simulate(
    records: Records, posterior: Posterior, covariates: Array, common: Array, shocks: Shocks
) -> Array:
    """Paths ``(cell, horizon, path)`` in the records' units.

    ``covariates`` are their future paths, ``(covariate, horizon, 1 or path, cell)``, and ``common``
    is the mean innovation of all places, ``(cell, step)``.
    """
    nodes, cycle, cells = posterior.nodes, posterior.cycle, np.arange(len(records.seen))
    steps = records.scale.shape[1]
    weather, climate = _pools(records, posterior, common, shocks)
    node = _choose(posterior, shocks.uniform())
    sigma = np.sqrt(nodes.variance[node]) * shocks.student_scale(records.dof)

    roots = np.linalg.cholesky(np.moveaxis(nodes.beta_covariance, -1, 0))[node]
    errors = np.einsum("cpij,cjp->icp", roots, shocks.draw(climate, len(covariates)))
    beta = nodes.beta[:, node] + sigma * errors
    weights = np.concatenate([-beta, np.ones((1, *node.shape))])
    p11, p12, p22 = nodes.covariance[:, node]
    first, second = shocks.draw(weather, 1)[:, 0], shocks.draw(climate, 1)[:, 0]
    level = np.sum(weights * nodes.level[:, node], axis=0)
    level += sigma * (p12 / np.sqrt(p22) * second + np.sqrt(np.abs(p11 - p12**2 / p22)) * first)
    slope = np.sum(weights * nodes.slope[:, node], axis=0) + sigma * np.sqrt(p22) * second
    noise = np.einsum("icp,ci->cp", weights, cycle.past[cells, records.last]) - level
    noise /= records.scale[cells, records.last, None]

    size = sigma * np.sqrt(nodes.power[node] / cycle.power[:, None])
    out = cycle.loadings @ (shocks.draw(weather, cycle.loadings.shape[2]) * size[:, None])
    out += future_cycle(records, posterior)[:, :, None]
    for index, draws in enumerate(covariates.transpose(0, 3, 1, 2)):
        centre, spread = records.centre[:, index, None], records.spread[:, index, None]
        offset = cycle.future[:, :, index] - records.future[:, :, index] - centre / spread
        out += beta[index][:, None] * (draws / spread[:, :, None] + offset[:, :, None])
    phi, level_var, slope_var = nodes.values[:, node]
    sizes = sigma * np.sqrt([level_var, slope_var, 1 - phi * phi])
    state = np.stack([level, slope, noise, *sizes, phi], axis=1)
    offsets = np.ascontiguousarray(shocks.offsets(steps, 3)[::-1])
    _run_on(state, records.last, records.scale, weather, climate, offsets, records.table[1, 1], out)
    out *= records.spread[:, -1, None, None]
    out += records.centre[:, -1, None, None]
    return out


def _pools(
    records: Records, posterior: Posterior, common: Array, shocks: Shocks
) -> tuple[Array, Array]:
    """Shocks for the noise, which correlate as the innovations did, and shocks for the trend.

    Places whose trends have clearly bent alike will do so again, whatever their weather. Where no
    bend stands out, its correlation is one noisy sample, and the weather's takes its place.
    """
    smoothed = smooth(records, posterior)
    after = ((0, 0), (0, common.shape[1] - records.seen.shape[1]))
    seen = np.pad(records.seen, after)
    innovations = bridge_gaps(np.pad(smoothed.innovations, after), seen, common)
    weather = shocks.pool(innovations, 1)
    bend = np.exp(posterior.mean(np.log(posterior.nodes.values[2]))) * records.span**3 / 3
    share = (bend / (bend + _EVIDENT_BEND**2))[:, None]
    both = np.sqrt(share) * shocks.pool(np.pad(smoothed.slope_scores, after), 2)
    both += np.sqrt(1 - share) * shocks.pool(innovations, 3)
    return weather, both / both.std(axis=1, keepdims=True)


def _choose(posterior: Posterior, uniform: Array) -> Array:
    """A node per cell and path. A path has the same rank of slope variance in every cell."""
    nodes, cells = posterior.nodes, np.arange(len(posterior.starts) - 1)
    order = np.lexsort((nodes.values[2], nodes.cell))
    return order[np.searchsorted(np.cumsum(nodes.weight[order]), cells[:, None] + uniform)]


@kernel
def _run_on(
    state: Array,
    last: Array,
    scale: Array,
    weather: Array,
    climate: Array,
    offsets: Array,
    damping: float,
    out: Array,
) -> None:
    """Step the states on from the last observation, adding level and noise to ``out``."""
    steps, paths = scale.shape[1], out.shape[2]
    for cell in range(len(last)):
        own = state[cell]
        level, slope, noise, phi = own[0], own[1], own[2], own[6]
        level_sd, slope_sd, noise_sd = own[3], own[4], own[5]
        for step in range(last[cell] + 1, steps):
            to_level = climate[cell, offsets[step, 0] :]
            to_slope = climate[cell, offsets[step, 1] :]
            to_noise = weather[cell, offsets[step, 2] :]
            for path in range(paths):
                level[path] += slope[path] + level_sd[path] * to_level[path]
                slope[path] = damping * slope[path] + slope_sd[path] * to_slope[path]
            for path in range(paths):
                noise[path] = phi[path] * noise[path] + noise_sd[path] * to_noise[path]
            if step >= steps - out.shape[1]:
                row, size = out[cell, step - steps + out.shape[1]], scale[cell, step]
                for path in range(paths):
                    row[path] += level[path] + size * noise[path]
