"""Where a plane's nodes lie: a golden-ratio lattice in a box that follows the posterior.

A and B are each knee · sinh(angle), which is even near zero and logarithmic beyond. Boxes are
angles, shaped ``(cell, low or high, A or B)``.
"""

import numpy as np

from xclimprob.kernels.bsts.likelihood import BATCH
from xclimprob.kernels.compiler.jit import Array

# A node whose log weight is this far below the best is dropped.
NEGLIGIBLE = 8.0
# A posterior that rests on fewer nodes than this, in effect, gets a closer look.
FEWEST_NODES = 6
_GOLDEN = (5**0.5 - 1) / 2
_KNEE, _PRIOR_SCALE = np.array([[0.5], [1.0]]), np.array([[1.0], [3.0]])
# As shares of a box: its rim, the room left around its best nodes, and that where weight spills.
_RIM, _MARGIN, _STRIDE = 0.08, 0.125, 0.6
_MOST_ON_RIM = 0.03


def widest_boxes(span: Array) -> Array:
    largest = np.column_stack([np.maximum(8 * span**0.5, 150), np.maximum(span**1.5 / 2, 1000)])
    return np.stack([0 * largest, np.arcsinh(largest / _KNEE.T)], axis=1)


def largest_a(boxes: Array) -> Array:
    return _KNEE[0] * np.sinh(boxes[:, 1, 0])


def unit_square(shift: Array) -> Array:
    """Places in each cell's box, ``(cell, A or B, node)``. Shifted lattices' errors cancel."""
    index, shift = np.arange(BATCH), shift[:, None]
    along_a = (index * _GOLDEN + 0.37 * shift + 0.5 / BATCH) % 1
    return np.stack([along_a, (index + (0.5 + _GOLDEN * shift) % 1) / BATCH], axis=1)


def nodes_in(boxes: Array, square: Array) -> tuple[Array, Array]:
    """A and B at those places, and the log of the prior mass that each node stands for."""
    reach = (boxes[:, 1] - boxes[:, 0])[:, :, None]
    angle = boxes[:, 0, :, None] + square * reach
    size = _KNEE * np.sinh(angle)
    mass = reach * np.cosh(angle) / (1 + (size / _PRIOR_SCALE) ** 2)
    return size, np.log(mass[:, 0] * mass[:, 1])


def shares(weight: Array) -> tuple[Array, Array]:
    """From log weights ``(cell, node)``, each node's share of its cell's total, and its log."""
    top = weight.max(axis=1, keepdims=True)
    relative = np.exp(weight - top)
    total = relative.sum(axis=1, keepdims=True)
    return relative / total, (top + np.log(total))[:, 0]


def next_boxes(boxes: Array, span: Array, square: Array, weight: Array) -> tuple[Array, Array]:
    """Boxes around the nodes whose log weight counts, and whether the present ones do.

    One will not do if weight lies along an edge that can be moved out, or if few nodes count and
    the next box is much smaller.
    """
    widest, ranked = widest_boxes(span)[:, 1], np.sort(weight)
    share = shares(weight)[0]
    best = (weight >= np.minimum(ranked[:, -1:] - NEGLIGIBLE, ranked[:, -3:-2]))[:, None]
    low, high = np.where(best, square, 1).min(axis=2), np.where(best, square, 0).max(axis=2)
    rims = np.stack([square < _RIM, square > 1 - _RIM], axis=1)
    movable = np.stack([boxes[:, 0] > 0, boxes[:, 1] < widest], axis=1)
    spilt = movable & (np.vecdot(rims, share[:, None, None]) > _MOST_ON_RIM)
    margin, reach = np.where(spilt, _STRIDE, _MARGIN), boxes[:, 1] - boxes[:, 0]
    ends = np.stack([low - margin[:, 0], high + margin[:, 1]], axis=1)
    moved = np.clip(boxes[:, :1] + ends * reach[:, None], 0, widest[:, None])
    shrinks = np.prod((moved[:, 1] - moved[:, 0]) / reach, axis=1) < 0.6
    sharp = np.vecdot(share, share) > 1 / FEWEST_NODES
    return moved, ~(spilt.any(axis=(1, 2)) | (sharp & shrinks))
