"""Each fold's weights for the whole domain, and then for each node.

Arrays end in (nodes, groups, folds).
"""

import numpy as np

from xclimprob.kernels.borrowing.moments import PACKED_COUNTS, fold_space
from xclimprob.kernels.borrowing.weights import (
    BAR,
    CORRELATION_VARIANCE,
    FIRST_MODEL,
    NOISE,
    PATTERN,
    STATE_ROWS,
    TREND,
    VARIANCE,
    WEIGHT,
    refine_all,
)
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.compiler.lanes import LANES

# A domain has one trend, so chance has only one try at it.
_TREND_BAR = 3.0
# A model acts through its local value, its regional mean and the pattern, which share its prior.
_WAYS = 3
# Skill comes and goes over a whole domain from year to year, and more places cannot cancel that.
_LEAST_NOISE = 0.1


def chance_bar(models: Array) -> Array:
    """The largest z² that chance is likely to give among the models, pattern and trend."""
    return 1 + 2 * np.log(models + 2)


def pooled_weights(
    sums: Array, coherence: Array, expected: Array, limits: Array, kinds: int
) -> Array:
    """Weights by predictor, from a sample's sums and coherence; first, the parameters spent.

    ``expected`` is the prior mean and variance of each model's correlation, or NaN, shaped
    (2, models of a group, 1, groups, folds).
    """
    noise = _noise(coherence[:, None], limits.shape[1], kinds)
    overall, local = noise[:, -1:], noise[:, :-1]

    moments, state = _level(sums.sum(axis=1, keepdims=True), overall, kinds)
    state[BAR, TREND] = _TREND_BAR
    state[VARIANCE, PATTERN] = state[VARIANCE, FIRST_MODEL:] = CORRELATION_VARIANCE / _WAYS
    for first in (FIRST_MODEL, FIRST_MODEL + 1):
        own = slice(first, None, 2 * kinds)
        state[WEIGHT, own] = np.nan_to_num(expected[0])
        state[VARIANCE, own] = np.nan_to_num(expected[1], nan=CORRELATION_VARIANCE) / _WAYS
    domain = _refined(moments, state, limits, first=True)

    moments, state = _level(sums, local, kinds)
    state[WEIGHT] = domain
    return _refined(moments, state, limits, first=False)


def _noise(coherence: Array, count: int, kinds: int) -> Array:
    """A pooled correlation's sampling variance over a single cell's, for each predictor.

    The trend, the regional means and an index hardly vary from cell to cell. The others fade with
    distance as the observations do; for a Gaussian decay, the mean squared correlation is
    q / (2 - q).
    """
    noise = np.repeat(coherence[None], count, axis=0)
    noise[PATTERN] = noise[FIRST_MODEL :: 2 * kinds] = coherence / (2 - coherence)
    noise = _LEAST_NOISE + (1 - _LEAST_NOISE) * noise
    noise[TREND] = coherence
    return noise


def _level(sums: Array, noise: Array, kinds: int) -> tuple[Array, Array]:
    """Mean moments, and a fresh state for ``refine_all``."""
    means = np.divide(sums, np.where(sums[0] > 0, sums[0], np.inf), order="C")
    moments, (years, trend_years, trend_variance) = np.split(means, [-PACKED_COUNTS])
    state = np.zeros((STATE_ROWS, len(noise), *years.shape), sums.dtype)
    state[NOISE] = noise / np.maximum(years - 1, 1)
    state[NOISE, TREND] = noise[TREND] / np.maximum(trend_years, 1)
    local = np.arange(FIRST_MODEL, len(noise), 2 * kinds)
    models = np.maximum((moments[local * (local + 3) // 2] > 0).sum(axis=0), 1)
    state[BAR] = chance_bar(models)
    state[BAR, 0], state[NOISE, 0] = models, trend_variance
    return moments, state


def _refined(moments: Array, state: Array, limits: Array, first: bool) -> Array:
    size = moments[0].size
    packed = np.pad(moments.reshape(-1, size), ((0, 0), (0, -size % LANES)))
    moved = np.pad(state.reshape(len(state), -1, size), ((0, 0), (0, 0), (0, -size % LANES)))
    space = fold_space((limits.shape[1] - FIRST_MODEL) // 2)
    refine_all(packed, moved, limits, first, space.moments, space.work)
    return moved[WEIGHT, :, :size].reshape(state.shape[1:])
