"""What a fit says of the past: smoothed components, coefficients and residuals."""

from typing import NamedTuple

import numpy as np

from xclimprob.kernels.bsts.posterior import Posterior
from xclimprob.kernels.bsts.records import Records
from xclimprob.kernels.compiler.jit import Array, kernel


class Smoothed(NamedTuple):
    """One smoothing pass, at the posterior mean of the coefficients, of φ and of the shocks' sd."""

    beta: Array  # (cell, covariate)
    trend: Array  # (cell, step), valid where seen
    innovations: Array
    slope_scores: Array


def smooth(records: Records, posterior: Posterior) -> Smoothed:
    phi, level_var, slope_var = posterior.nodes.values
    node = posterior.mean(np.stack([phi, np.sqrt(level_var), np.sqrt(slope_var)])).T ** [1, 2, 2]
    beta = posterior.mean(posterior.nodes.beta).T
    column = posterior.cycle.past @ _less_covariates(beta)
    gains, white, _ = records.filter(column, node)
    noise, _, slope_scores = records.smooth(white[:, :, 0], gains)
    return Smoothed(beta, column[:, :, 0] - noise, white[:, :, 0], slope_scores)


def _less_covariates(beta: Array) -> Array:
    """Weights on the columns that take the covariates' effect from the record."""
    return np.column_stack([-beta, np.ones(len(beta))])[:, :, None]


def components(records: Records, posterior: Posterior, covariates: Array) -> Array:
    """Trend, cycle and covariates' effect over the steps of ``covariates``: ``(3, cell, step)``.

    The effect is about the covariates' mean, so that the trend keeps the record's level.
    """
    smoothed, steps = smooth(records, posterior), covariates.shape[1]
    parts = np.full((3, len(records.seen), steps), np.nan)
    reach = records.seen.shape[1]
    parts[0, :, :reach] = bridged(np.where(records.seen, smoothed.trend, np.nan))
    cycle = posterior.cycle.coefficients @ _less_covariates(smoothed.beta)
    parts[1] = cycle[:, :, 0] @ records.model.fourier(steps).T
    parts[2] = 0
    for index, values in enumerate(covariates[:, :, records.usable]):
        rate = smoothed.beta[:, index, None] / records.spread[:, index, None]
        parts[2] += rate * (values.T - records.centre[:, index, None])
    parts *= records.spread[:, -1, None]
    parts[0] += records.centre[:, -1, None]
    return parts


@kernel
def bridged(values: Array) -> Array:
    """Fill the inner gaps of each row by straight lines, in place."""
    for row in range(len(values)):
        last = -1
        for step in range(values.shape[1]):
            if np.isfinite(values[row, step]):
                if last >= 0:
                    for between in range(last + 1, step):
                        rise = (values[row, step] - values[row, last]) / (step - last)
                        values[row, between] = values[row, last] + rise * (between - last)
                last = step
            else:
                values[row, step] = np.nan
    return values


def coefficients(records: Records, posterior: Posterior) -> Array:
    """The posterior mean and sd of each coefficient, in the data's units: ``(2, cell, count)``."""
    nodes = posterior.nodes
    mean = posterior.mean(nodes.beta)
    within = np.diagonal(nodes.beta_covariance).T * nodes.variance
    variance = posterior.mean(within) * records.dof / (records.dof - 2)
    variance += posterior.mean((nodes.beta - mean[:, nodes.cell]) ** 2)
    return np.stack([mean.T, np.sqrt(variance).T]) * records.spread[:, -1:] / records.spread[:, :-1]


def noise(records: Records, posterior: Posterior) -> Array:
    """The noise's sd, in the data's units, and its AR coefficient: ``(2, cell)``."""
    nodes = posterior.nodes
    sd = np.sqrt(posterior.mean(nodes.variance)) * records.spread[:, -1]
    return np.stack([sd, posterior.mean(nodes.values[0])])
