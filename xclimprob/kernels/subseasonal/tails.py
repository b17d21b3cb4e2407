"""The Student t that stands for a fitted logistic, with the tails that the residuals show."""

import functools

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.subseasonal.likelihood import ABSOLUTE, CENSORED, COUNT, SQUARED

# The t with these degrees of freedom is within 0.003 of the logistic in every probability.
LOGISTIC_DOF = 9.0
# A normal's logistic scale, in standard deviations.
LOGISTIC_SCALE = 0.572
# Tails are halfway between those two until about this many independent rows say otherwise.
_PRIOR_ROWS = 100


@functools.cache
def _table() -> tuple[Array, Array, Array]:
    """For each 1 / dof: the t's E r² / (E |r|)², and its scale over that of its best logistic."""
    heaviness, r = np.linspace(1e-6, 0.25, 11)[:, None], np.arange(0.01, 40, 0.02)
    density = (1 + heaviness * r**2) ** (-0.5 - 0.5 / heaviness)
    density /= density.sum(axis=1, keepdims=True)
    factor = np.full_like(heaviness, 1.6)
    for _ in range(20):
        factor /= (density * factor * r * np.tanh(factor * r / 2)).sum(1, keepdims=True) ** 0.7
    return heaviness[:, 0], density @ r**2 / (density @ r) ** 2, factor[:, 0]


def as_student(tally: Array | None, repeats: Array | float = 1.0) -> tuple[Array, Array]:
    """1 / dof and the factor on the scale, for each fold and cell; the logistic's without a tally.

    About ``repeats`` rows say as much as one independent row.
    """
    table, ratios, factors = _table()
    heaviness = np.array(1 / LOGISTIC_DOF)
    if tally is not None:
        count = tally[:, COUNT]
        shown = count / (count + _PRIOR_ROWS * repeats)
        ratio = np.nan_to_num(count * tally[:, SQUARED] / tally[:, ABSOLUTE] ** 2)
        ratio = shown * ratio + (1 - shown) * np.interp(heaviness / 2, table, ratios)
        hidden = tally[:, CENSORED] > 0.02 * count
        heaviness = np.where(hidden, heaviness, np.interp(ratio, ratios, table))
    return heaviness, np.interp(heaviness, table, factors)
