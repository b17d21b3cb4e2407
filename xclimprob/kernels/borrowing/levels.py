"""Each fold's weights for the whole domain, and then for each node.

Arrays end in (nodes, groups, folds).
"""

import numpy as np

from xclimprob.kernels.borrowing.moments import fold_space
from xclimprob.kernels.borrowing.weights import (
    BAR,
    FIRST_MODEL,
    NOISE,
    SIGNIFICANCE,
    STEPS,
    TREND,
    TREND_BAR,
    TRUST,
    WEIGHT,
    refine_all,
)
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.compiler.lanes import LANES


def later_bar(models: Array) -> Array:
    """The largest z² that chance is likely to give among the models, pattern and trend."""
    return 2 * np.log(models + 2)


def pooled_weights(sums: Array, coherence: Array, limits: Array) -> Array:
    """Weights by predictor, from a sample's sums and coherence; first, the parameters spent."""
    count = limits.shape[1]
    noise = _noise(coherence[:, None], count)
    overall, local = noise[:, -1:], noise[:, :-1]

    moments, state = _level(sums.sum(axis=1, keepdims=True), overall)
    # The bar is 1, and higher where there are many ways for chance to pass it and it costs much.
    ways = _models_present(moments) * (1 if limits[0, -1] == 0 else 2)
    state[BAR, 1:] = 1 + 2 * overall[0] * np.log(ways)
    state[BAR, TREND] = np.maximum(state[BAR, TREND], TREND_BAR)
    domain = _refined(moments, state, limits, STEPS)[WEIGHT]

    moments, state = _level(sums, local)
    state[WEIGHT], state[BAR, 1:] = domain, later_bar(state[BAR, 0])
    # Empirical Bayes: where nodes differ from the domain by more than chance, trust them all more.
    significance = _refined(moments, state, limits, 0)[SIGNIFICANCE]
    mass = sums[0] / np.maximum(sums[0].sum(axis=0), 1e-30)
    typical = (significance * mass).sum(axis=1, keepdims=True)
    state[TRUST] = 1 - 1 / np.maximum(typical - np.sqrt(2 * overall), 1)
    return _refined(moments, state, limits, STEPS)[WEIGHT]


def _noise(coherence: Array, count: int) -> Array:
    """A pooled correlation's sampling variance over a single cell's, for each predictor.

    The trend and the regional means hardly vary from cell to cell. The others fade with distance
    as the observations do; for a Gaussian decay, the mean squared correlation is q / (2 - q).
    """
    noise = np.repeat((coherence / (2 - coherence))[None], count, axis=0)
    noise[TREND] = noise[FIRST_MODEL + 1 :: 2] = coherence
    return noise


def _level(sums: Array, noise: Array) -> tuple[Array, Array]:
    """Mean moments, and a fresh state for ``refine_all``."""
    mass = np.where(sums[0] > 0, sums[0], np.inf)
    moments = np.divide(sums[:-1], mass, order="C")
    state = np.zeros((SIGNIFICANCE + 1, len(noise), *mass.shape), sums.dtype)
    state[NOISE] = noise / np.maximum(sums[-1] / mass - 1, 1)
    state[BAR, 0] = _models_present(moments)
    return moments, state


def _models_present(moments: Array) -> Array:
    """How many models have a variance in the packed moments; at least 1."""
    local = np.arange(FIRST_MODEL, int(np.sqrt(2 * len(moments))), 2)
    return np.maximum((moments[local * (local + 3) // 2] > 0).sum(axis=0), 1)


def _refined(moments: Array, state: Array, limits: Array, steps: int) -> Array:
    size = moments[0].size
    packed = np.pad(moments.reshape(-1, size), ((0, 0), (0, -size % LANES)))
    moved = np.pad(state.reshape(len(state), -1, size), ((0, 0), (0, 0), (0, -size % LANES)))
    space = fold_space((limits.shape[1] - FIRST_MODEL) // 2)
    refine_all(packed, moved, limits, steps, space.moments, space.work)
    return moved[..., :size].reshape(state.shape)
