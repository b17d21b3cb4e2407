"""Distributions given by a few quantiles."""

import math
from typing import Any

from xclimprob.kernels.compiler.formulas import formula, where
from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.distributions.special import normal_cdf


@formula
def _score_between(x: Any, left: Any, right: Any, start: Any, stop: Any, tie: Any) -> Any:
    score = start + (x - left) / (right - left) * (stop - start)
    return where(x.equals(left) & x.equals(right), tie, score)


@kernel
def knots_cdf(x: Array, value: Array, scores: Array, strict: bool, out: Array) -> None:
    """Interpolate the normal score between ordered knots, and extend the outer segments."""
    tie = -math.inf if strict else math.inf
    for row in range(x.shape[0]):
        for k in range(value.shape[0] - 1):
            start, stop = scores[k], scores[k + 1]
            for c in range(x.shape[1]):
                at, left = x[row, c], value[k, c]
                reached = (k == 0) | (at > left) | ((at == left) & (not strict))
                score = _score_between(at, left, value[k + 1, c], start, stop, tie)
                out[row, c] = score if reached else out[row, c]
        for c in range(x.shape[1]):
            out[row, c] = normal_cdf(out[row, c])
