"""The CRPS by quadrature, for mixtures and transformed or censored distributions.

F² is integrated up to the observation and (1 − F)² beyond it, on the transformed scale z. The
Gauss–Legendre panels are even in u = asinh((z − centre) / scale), which follows both the body and
heavy tails. Each cell takes as many panels as its own narrowest component needs.
"""

from typing import Any

import numpy as np

from xclimprob.kernels.compiler.elementary import exp, log
from xclimprob.kernels.compiler.formulas import formula, where
from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.distributions import powers, student

_NODES = {4: 10, 8: 14}
_WIDEST_PANEL, _MOST_PANELS = 2.6, 48
# Panels span at most this many standard deviations of any component that carries weight.
_PANEL_SIGMAS, _LEAST_SHARE = 7.0, 1e-3
_CELLS_AT_ONCE = 4096


@formula
def _node(start: Any, width: Any, position: Any, cusp: Any) -> Any:
    return exp(start + width * where(cusp > 0, position * position, position))


@formula
def _place(growth: Any, centre: Any, scale: Any) -> Any:
    return centre + 0.5 * scale * (growth - 1 / growth)


@formula
def _length(growth: Any, z: Any, power: Any, span: Any, position: Any, cusp: Any) -> Any:
    """dy for one node: through the squeeze towards a cusp, the sinh and the inverse transform."""
    stretch = where(power.equals(1), 1, exp(log(abs(z)) * (1 / power - 1)) / power)
    return span * where(cusp > 0, position, 0.5) * (growth + 1 / growth) * stretch


@kernel
def _lay_nodes(panel: Array, rule: Array, z: Array, length: Array) -> None:
    centre, scale, power, start, width, cusp = (
        panel[0], panel[1], panel[2], panel[3], panel[4], panel[5]
    )  # fmt: skip
    for node in range(rule.shape[1]):
        position, weight, places, lengths = rule[0, node], rule[1, node], z[node], length[node]
        for c in range(z.shape[1]):
            lengths[c] = _node(start[c], width[c], position, cusp[c])
        for c in range(z.shape[1]):
            places[c] = _place(lengths[c], centre[c], scale[c])
        for c in range(z.shape[1]):
            span = weight * width[c] * scale[c]
            lengths[c] = _length(lengths[c], places[c], power[c], span, position, cusp[c])


def _panel_integral(mixture: Array, panel: Array, rule: Array, above: bool) -> Array:
    shape = (rule.shape[1], panel.shape[1])
    z, length = np.empty((2, *shape), panel.dtype)
    _lay_nodes(panel, rule, z, length)
    cdf = np.zeros((shape[0] + 1, shape[1]), panel.dtype)
    z.flags.writeable = mixture.flags.writeable = False
    mu, sigma, dof, share = mixture
    student.mixture_cdf(z, mu, sigma, dof, share, 1.0, cdf)
    miss = np.subtract(1, cdf[:-1], out=cdf[:-1]) if above else cdf[:-1]
    return np.einsum("nc,nc,nc->c", miss, miss, length)


def integrated_crps(
    mu: Array,
    sigma: Array,
    dof: Array,
    share: Array,
    power: Array,
    lower: Array,
    upper: Array,
    y: Array,
) -> Array:
    """The score of each cell, given finite components whose shares sum to one."""
    within = np.clip(y, lower, upper)
    bounds = np.stack([lower, within, upper])
    ends, power = np.empty_like(bounds), np.array(power)
    bounds.flags.writeable = power.flags.writeable = False
    powers.transform(bounds, power, ends)
    lowest, observed, highest = ends

    centre = (share * mu).sum(0)
    scale = np.sqrt((share * (sigma * sigma + (mu - centre) ** 2)).sum(0))
    scale = np.maximum(2 * scale, 1e-3 * np.abs(observed - centre) + 1e-30)
    # Beyond this reach, a tail adds under 1e-7 of the score.
    reach = sigma * (3.9 + 12 / dof + (9 / dof) ** 3)
    first = np.minimum(np.where(share > 0, mu - reach, np.inf).min(0), observed)
    last = np.maximum(np.where(share > 0, mu + reach / np.sqrt(power), -np.inf).max(0), observed)
    ends = np.stack([np.maximum(first, lowest), observed, np.minimum(last, highest)])
    limits = np.arcsinh((ends - centre) / scale)
    needed = _PANEL_SIGMAS * sigma / np.sqrt(scale * scale + (mu - centre) ** 2)
    widest = np.where(share > _LEAST_SHARE, needed, np.inf).min(0).clip(max=_WIDEST_PANEL)
    widest *= np.sqrt(3 * power).clip(max=1)

    points, weights = np.polynomial.legendre.leggauss(_NODES[y.itemsize])
    rule = np.stack([(points + 1) / 2, weights / 2]).astype(y.dtype)
    mixture, total = np.stack([mu, sigma, dof, share]), np.abs(y - within) + 0 * centre
    for side in (0, 1):
        extent = limits[side + 1] - limits[side]
        # The inverse transform of a mild power has a cusp at zero; nodes crowd towards it.
        cusp = (ends[side] == 0) & (power < 1) & (power > 0.4)
        count = np.minimum(np.ceil(extent / widest), _MOST_PANELS)
        panels = np.stack([centre, scale, power, limits[side], extent / count, cusp])
        while (remaining := np.flatnonzero(count > 0)).size:
            for begin in range(0, remaining.size, _CELLS_AT_ONCE):
                cells = remaining[begin : begin + _CELLS_AT_ONCE]
                chosen = mixture.take(cells, axis=-1), panels.take(cells, axis=-1)
                total[cells] += _panel_integral(*chosen, rule, above=side == 1)
            count -= 1
            panels[3] += panels[4]
            panels[5] = 0
    return total
