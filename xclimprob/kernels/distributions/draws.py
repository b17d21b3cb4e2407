"""Turning uniform random numbers into normal ones."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.distributions.special import polished_tail_score, rough_tail_score


@kernel
def normal_scores(uniform: Array, tail: Array, out: Array) -> None:
    """Φ⁻¹ of numbers strictly between 0 and 1; ``tail`` is work space like ``out``."""
    for k in range(uniform.shape[0]):
        tail[k] = np.minimum(uniform[k], 1 - uniform[k])
    for k in range(uniform.shape[0]):
        out[k] = rough_tail_score(tail[k])
    for k in range(uniform.shape[0]):
        score = polished_tail_score(out[k], tail[k])
        out[k] = -score if uniform[k] < 0.5 else score
