"""Sums for the moments of a distribution, integrated over its normal score."""

import math
from typing import Any

from xclimprob.kernels.compiler.elementary import exp
from xclimprob.kernels.compiler.formulas import formula, where
from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.distributions.special import normal_cdf


@formula
def _node_weight(score: Any, half: Any, weight: Any) -> Any:
    return exp(-0.5 * score * score) * half * weight * (1 / math.sqrt(2 * math.pi))


@formula
def _weighted(weight: Any, deviation: Any) -> Any:
    return where(weight > 0, weight * deviation, 0)


@kernel
def add_node(
    y: Array, centre: Array, score: Array, half: Array, weight: float, sums: Array
) -> None:
    """Add a node, of a rule on an interval ``2 half`` wide, to the two moments about ``centre``."""
    for c in range(y.shape[0]):
        deviation = y[c] - centre[c]
        term = _weighted(_node_weight(score[c], half[c], weight), deviation)
        sums[0, c] += term
        sums[1, c] += term * deviation


@kernel
def add_tail(y: Array, centre: Array, score: Array, sums: Array) -> None:
    """Add the probability below a normal score, all of it at ``y``."""
    for c in range(y.shape[0]):
        deviation = y[c] - centre[c]
        term = _weighted(normal_cdf(score[c]), deviation)
        sums[0, c] += term
        sums[1, c] += term * deviation
