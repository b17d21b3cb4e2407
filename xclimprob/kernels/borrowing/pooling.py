"""Working out once what all cells share: the pattern operators and the pooled weights."""

import numpy as np

from xclimprob.kernels.borrowing.extension import whole_record
from xclimprob.kernels.borrowing.levels import chance_bar, pooled_weights
from xclimprob.kernels.borrowing.patterns import Patterns, pattern_operators
from xclimprob.kernels.borrowing.records import Borrowed, Problem, Record
from xclimprob.kernels.borrowing.sample import Sample
from xclimprob.kernels.borrowing.series import signed_root
from xclimprob.kernels.borrowing.weights import FIRST_MODEL, TREND, predictor_count
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import Plan


def borrow(
    modes: Array,
    regional: Array,
    hindcast: Array,
    observed: Array,
    expected: Array,
    prior: Array,
    problem: Problem,
) -> list[tuple[Borrowed, Patterns]]:
    """What each calendar month's cells share. Arrays end in modes, nodes, and the sample's cells.

    ``hindcast`` has the predictors after the models, and ``expected`` is the seasons' prior.
    With an empty sample, each cell stands alone as its own widest level.
    """
    used = prior[:, None, None] > 0
    modes, regional, expected = (np.where(used, a, np.nan) for a in (modes, regional, expected))
    hindcast, kinds = np.where(used[..., None], hindcast, np.nan), hindcast.shape[1]
    prior = prior.reshape((1, -1) if problem.together else (-1, 1)).astype(float)
    # Index -1 stands for a time that the hindcasts lack.
    modes, regional = (
        np.pad(a.astype(float), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        for a in (modes, regional)
    )
    observed = signed_root(observed) if problem.options.rain else observed
    sampled, whole_fields = (
        np.isfinite(a).any(axis=(0, 2)) for a in (hindcast[:, 0], modes[:, :-1])
    )
    modelled = np.asarray(sampled | whole_fields)
    hindcast = hindcast.reshape(len(hindcast) * kinds, *hindcast.shape[2:])
    if kinds > 1:  # Further predictors have no regional means.
        regional = regional.repeat(kinds, axis=0)
        regional[np.arange(len(regional)) % kinds > 0] = np.nan
    months = []
    for plan, whole in zip(problem.plans, problem.records, strict=True):
        plan = _without_padding(plan, modelled[plan.hindcast])
        known = np.isfinite(observed[plan.rows])
        seen = _seen(known)
        plan = _without_idle_windows(plan, seen)
        whole = _without_idle_windows(whole, _seen(np.isfinite(observed[whole.rows])))
        years = problem.training_months[whole.rows] / 12, problem.months[plan.times] / 12
        patterns = pattern_operators(modes, seen, plan, problem.at[plan.times], prior)
        borrowed = _unpooled(plan, whole_record(whole, plan, *years), regional, prior, problem)
        if known.any() and modelled[plan.hindcast].any():
            sample = Sample(hindcast, observed, np.flatnonzero(known.any(axis=0)), problem)
            borrowed = _pooled(sample, borrowed, patterns, expected)
        months.append((borrowed, patterns))
    return months


def _seen(known: Array) -> Array:
    """The years that any place of the sample has; all of them if the sample is empty."""
    return np.asarray(known.any(axis=1) | ~known.any())


def _without_padding(plan: Plan, modelled: Array) -> Plan:
    """A year that no model has would enter the patterns as an average field."""
    if modelled.all() or not modelled.any():
        return plan
    kept_before = np.r_[0, modelled.cumsum()]
    return plan._replace(
        rows=plan.rows[modelled],
        hindcast=plan.hindcast[modelled],
        before=kept_before[plan.before],
        after=kept_before[plan.after],
    )


def _without_idle_windows(plan: Plan, seen: Array) -> Plan:
    """A year that nobody observed is forecast from all other years."""
    own = plan.own[:, None] == plan.rows
    idle = (own & ~seen).any(axis=1)
    row = own.argmax(axis=1) if own.size else plan.before
    return plan._replace(
        before=np.where(idle, row, plan.before), after=np.where(idle, row + 1, plan.after)
    )


def _unpooled(
    plan: Plan, record: Record, regional: Array, prior: Array, problem: Problem
) -> Borrowed:
    (groups, models), kinds = prior.shape, len(regional) // prior.size
    size = models * kinds
    limits = np.ones((2, predictor_count(size)))
    limits[0] = -np.inf
    limits[0, :TREND] = 0.0
    if problem.options.positive:
        limits[0, FIRST_MODEL :: 2 * kinds] = limits[0, FIRST_MODEL + 1 :: 2 * kinds] = 0.0
    limits[1, FIRST_MODEL:] = np.repeat(prior[0] / prior[0].max(), 2 * kinds)
    months = np.r_[problem.training_months[plan.rows], problem.months[plan.times]]
    nodes, folds = regional.shape[-1], len(plan.times)
    pooled = np.zeros((groups, folds, size + 1, nodes, 3))
    new = regional[:, problem.at[plan.times]].reshape(groups, size, folds, nodes)
    pooled[:, :, 1:, :, 2] = new.swapaxes(1, 2)
    past = regional[:, np.r_[plan.hindcast, np.full(-len(plan.rows) % 3, -1)]]
    return Borrowed(
        plan=plan,
        record=record,
        at=problem.at[plan.times].clip(0),
        kinds=kinds,
        years=months / 12,
        regional=past.reshape(-1, 3, nodes).swapaxes(1, 2).copy(),
        pooled=pooled.reshape(-1, nodes, 3),
        limits=limits,
        bars=chance_bar(np.arange(models + 1)),
        usual_trend=problem.usual_trend,
        alone=True,
    )


def _pooled(sample: Sample, borrowed: Borrowed, patterns: Patterns, expected: Array) -> Borrowed:
    sums, coherence = sample.node_sums(borrowed, patterns), sample.coherence(borrowed.plan)
    expected = expected[..., borrowed.at].reshape(len(patterns.inflation), -1, 2, len(borrowed.at))
    expected = expected.transpose(2, 1, 0, 3)[:, :, None]
    weights = pooled_weights(sums, coherence, expected, borrowed.limits, borrowed.kinds)
    weights = weights.transpose(2, 3, 0, 1)
    table = borrowed.pooled.reshape(*weights.shape[:2], -1, *borrowed.pooled.shape[1:])
    table[:, :, 0] = weights[:, :, :FIRST_MODEL].swapaxes(2, 3)
    for kind in range(2):
        table[:, :, 1:, :, kind] = weights[:, :, FIRST_MODEL + kind :: 2]
    return borrowed._replace(alone=False)
