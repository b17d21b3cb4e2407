"""What the steps of borrowing hand to each other."""

from collections.abc import Sequence
from typing import NamedTuple

from xclimprob.kernels.borrowing.lattice import Lattice
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import Plan
from xclimprob.kernels.seasonal.regression import Options


class Problem(NamedTuple):
    """What is known before any value is read."""

    plans: Sequence[Plan]
    at: Array  # each time's index along ``hindcast_time``, or -1
    months: Array  # of the times
    training_months: Array
    together: bool  # the models make one forecast, not one each
    points: tuple[Array, Array, Array]  # the sample's latitudes, longitudes and areas
    lattice: Lattice
    options: Options


class Borrowed(NamedTuple):
    """All that the cells of one calendar month share. Models form groups of equal size."""

    plan: Plan
    years: Array  # of each row, then of each fold
    regional: Array  # (models * rows / 3, nodes, 3): regional means of the training years
    # (groups * folds * (group size + 1), nodes, 3): parameters spent and the weights of pattern
    # and trend; then for each model, its two weights and its new regional mean
    pooled: Array
    limits: Array  # (2, predictors): lowest weight and prior
    bars: Array  # (group size + 1): the z² to beat, by the number of models present
    alone: bool  # nothing was pooled


class Inputs(NamedTuple):
    """Cells are on the last axis."""

    predictor: Array  # (models, times)
    hindcast: Array  # (models, hindcast times)
    noise: Array  # (models, times): the ensemble mean's variance beyond the hindcasts'
    observed: Array  # (training times)
    power: Array  # (times), for rainfall
    dry_share: Array
    corners: Array  # (4): the nodes around the cell
    shares: Array


class Outputs(NamedTuple):
    """Most are (groups, times, cells). Those that are not wanted are empty."""

    moments: Array  # (groups, folds, triangle + 1, cells): packed, then the number of years
    mu: Array
    sigma: Array
    dof: Array
    flag: Array
    terms: Array  # (3, ...): errors of the intercept, the weights and the ensemble mean
