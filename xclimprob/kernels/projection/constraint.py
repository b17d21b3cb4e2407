"""Regression across models whose errors are correlated within families."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel

# Midpoints of a uniform prior on the family's part of an error, as a ratio of standard deviations.
_NODES = 12
FEWEST_MODELS = 5


@inline
def _model_moments(x: Array, y: Array, model: int, cell: int) -> tuple[float, ...]:
    """Number, means and population covariances of the members that have both values."""
    n = mx = my = xx = xy = yy = 0.0
    for member in range(x.shape[1]):
        a, b = x[model, member, cell], y[model, member, cell]
        if np.isfinite(a) and np.isfinite(b):
            n += 1
            da, db = a - mx, b - my
            mx += da / n
            my += db / n
            xx += da * (a - mx)
            xy += da * (b - my)
            yy += db * (b - my)
    return n, mx, my, xx / n, xy / n, yy / n


@inline
def _family_sums(x: Array, y: Array, cell: int, codes: Array, sums: Array) -> tuple[float, float]:
    """Each family's size, sums, products and member covariances, about the returned origin."""
    sums[:] = 0
    x0 = y0 = np.nan
    for model in range(x.shape[0]):
        n, mx, my, xx, xy, yy = _model_moments(x, y, model, cell)
        if n > 0:
            if np.isnan(x0):
                x0, y0 = mx, my
            a, b = mx - x0, my - y0
            terms = (1.0, a, b, a * a + xx, a * b + xy, b * b + yy, xx, xy, yy)
            for term in range(9):
                sums[codes[model], term] += terms[term]
    return x0, y0


@inline
def _whitened(sums: Array, rho: float) -> tuple[float, ...]:
    """Generalised least-squares moments at one correlation, and the log determinant."""
    n = sx = sy = xx = xy = yy = 0.0
    determinant, log_determinant = 1.0, 0.0
    for family in range(sums.shape[0]):
        size, a, b = sums[family, 0], sums[family, 1], sums[family, 2]
        if size > 0:
            inflation = 1 + size * rho / (1 - rho)
            g = rho / (1 - rho) / inflation
            n += size / inflation
            sx += a / inflation
            sy += b / inflation
            xx += sums[family, 3] - g * (a * a + sums[family, 6])
            xy += sums[family, 4] - g * (a * b + sums[family, 7])
            yy += sums[family, 5] - g * (b * b + sums[family, 8])
            determinant *= inflation
            if determinant > 1e200:
                determinant, log_determinant = 1.0, log_determinant + np.log(determinant)
    xx, xy, yy = xx - sx * sx / n, xy - sx * sy / n, yy - sy * sy / n
    return n, sx / n, sy / n, xx, xy, yy, log_determinant + np.log(determinant)


@kernel
def constrain(
    y: Array, x: Array, observed: Array, error: Array, out: Array, codes: Array, groups: int
) -> None:
    """Predict y at an observed x. ``out`` is mu, sigma, dof, slope and correlation."""
    sums = np.empty((groups, 9))
    nodes = np.empty((_NODES, 5))
    for cell in range(y.shape[2]):
        x0, y0 = _family_sums(x, y, cell, codes, sums)
        models, x_mean, _, x_squares, _, _, _ = _whitened(sums, 0.0)
        for row in range(5):
            out[row, cell] = np.nan
        if models < FEWEST_MODELS or not x_squares > 0:
            continue
        # The real climate's x, given a noisy observation and the models' own spread.
        spread, noise = x_squares / (models - 1), error[cell] ** 2
        trust = spread / (spread + noise)
        where = x_mean + trust * (observed[cell] - x0 - x_mean)
        dof, best = models - 2, -np.inf
        for node in range(_NODES):
            rho = ((node + 0.5) / _NODES) ** 2
            n, mx, my, xx, xy, yy, log_determinant = _whitened(sums, rho)
            slope = xy / xx
            residual = max(yy - slope * xy, 1e-300)
            leverage = 1 / n + ((where - mx) ** 2 + trust * noise) / xx
            nodes[node, 0] = -0.5 * (log_determinant + np.log(n * xx) + dof * np.log(residual))
            nodes[node, 1] = my + slope * (where - mx)
            nodes[node, 2] = residual / dof * (1 / (1 - rho) + leverage)
            nodes[node, 2] += slope * slope * trust * noise * (dof - 2) / dof
            nodes[node, 3] = slope
            nodes[node, 4] = xy / np.sqrt(xx * yy)
            best = max(best, nodes[node, 0])
        total = shift = shift_squares = scale = slope = correlation = 0.0
        for node in range(_NODES):
            weight, step = np.exp(nodes[node, 0] - best), nodes[node, 1] - nodes[0, 1]
            total += weight
            shift += weight * step
            shift_squares += weight * step * step
            scale += weight * nodes[node, 2]
            slope += weight * nodes[node, 3]
            correlation += weight * nodes[node, 4]
        between = max(shift_squares / total - (shift / total) ** 2, 0.0)
        mu = y0 + nodes[0, 1] + shift / total
        if np.isfinite(mu):
            out[0, cell] = mu
            out[1, cell] = np.sqrt(scale / total + between * (dof - 2) / dof)
            out[2, cell] = dof
            out[3, cell] = slope / total
            out[4, cell] = correlation / total
