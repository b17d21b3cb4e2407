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
    records: Sequence[Plan]  # the same folds over all observed years
    at: Array  # each time's index along ``hindcast_time``, or -1
    months: Array  # of the times
    training_months: Array
    together: bool  # the models make one forecast, not one each
    points: tuple[Array, Array, Array]  # the sample's latitudes, longitudes and areas
    lattice: Lattice
    usual_trend: float  # the prior sd of a trend that is there, in standard deviations a year
    options: Options


class Record(NamedTuple):
    """All observed years of one calendar month."""

    plan: Plan
    paired: Array  # each row's place among the hindcast years, or -1
    years: Array
    weights: Array  # (folds, rows): what a year without a hindcast counts


class Borrowed(NamedTuple):
    """All that the cells of one calendar month share. Models form groups of equal size.

    Further predictors are held as more models, each after the one that it belongs to.
    """

    plan: Plan
    record: Record
    at: Array  # each fold's index along ``hindcast_time``
    kinds: int  # predictors for each model
    years: Array  # of each row, then of each fold
    regional: Array  # (models * rows / 3, nodes, 3): regional means of the training years
    # (groups * folds * (group size + 1), nodes, 3): parameters spent and the weights of pattern
    # and trend; then for each model, its two weights and its new regional mean
    pooled: Array
    limits: Array  # (2, predictors): lowest weight and prior
    bars: Array  # (true models in a group + 1): the z² to beat, by the number of models present
    usual_trend: float
    alone: bool  # nothing was pooled


class Inputs(NamedTuple):
    """Cells are on the last axis."""

    predictor: Array  # (models, times)
    hindcast: Array  # (models, hindcast times)
    noise: Array  # (models, times): the ensemble mean's variance beyond the hindcasts'
    observed: Array  # (training times)
    power: Array  # (times), for rainfall
    dry_share: Array
    expected: Array  # (2 * true models, hindcast times): the prior of a place that stands alone
    corners: Array  # (4): the nodes around the cell
    shares: Array


class Outputs(NamedTuple):
    """Most are (groups, times, cells). Those that are not wanted are empty."""

    moments: Array  # (groups, folds, triangle + PACKED_COUNTS, cells)
    mu: Array
    sigma: Array
    dof: Array
    flag: Array
    terms: Array  # (3, ...): errors of the intercept, the weights and the ensemble mean
