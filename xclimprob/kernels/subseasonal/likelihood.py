"""Censored regression of a location and a log scale, by Newton's method, in many folds at once.

The coefficients are those of the location's basis and features, then of the log scale's.
"""

from typing import NamedTuple

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel
from xclimprob.kernels.compiler.lanes import (
    LANES,
    Lanes,
    at_least,
    at_most,
    finite,
    load,
    prefetch,
    scratch,
    splat,
    sqrt,
    store,
    where,
)
from xclimprob.kernels.subseasonal.anomalies import AHEAD
from xclimprob.kernels.subseasonal.plan import Rows

# Beside the sums for the coefficients: the rows, those that are censored, |r| and r².
COUNT, CENSORED, ABSOLUTE, SQUARED = range(4)
_LONGEST_STEP = 1.5
_FARTHEST = 30.0
# Only the first steps may take a part of the rows, and never the last.
_ROUGH_STEPS = 4


class Design(NamedTuple):
    basis: Array  # (rows, terms)
    features: Array  # (features, rows, cells), never missing
    location: Array  # which features the location depends on
    scale: Array

    @property
    def split(self) -> int:
        """Where the log scale's coefficients begin."""
        return int(self.basis.shape[1] + len(self.location))

    @property
    def size(self) -> int:
        return int(self.split + self.basis.shape[1] + len(self.scale))


class Response(NamedTuple):
    values: Array  # (rows, cells)
    limits: Array  # (2, cells): where the values are censored
    logistic: bool  # or else normal, which is never censored
    bounded: bool


class Sums(NamedTuple):
    """The log likelihood near some coefficients, for each fold and cell."""

    information: Array  # (folds, pairs, cells): the lower triangle, row by row
    gradient: Array  # (folds, coefficients, cells)
    tally: Array  # (folds, 4, cells)


class Prior(NamedTuple):
    """Independent normals. Both broadcast to (folds, coefficients, cells)."""

    mean: Array
    precision: Array


def diagonal(packed: Array) -> Array:
    at = np.cumsum(np.arange(1, int(np.sqrt(2 * packed.shape[1])) + 1)) - 1
    return packed[:, at]


def sums_at(theta: Array, design: Design, response: Response, uses: Array) -> Sums:
    """One pass over the rows. Each stretch is added to the folds that use it, never subtracted."""
    pairs = design.size * (design.size + 1) // 2
    edges = np.r_[0, np.flatnonzero((uses[:, 1:] != uses[:, :-1]).any(axis=0)) + 1, uses.shape[1]]
    out = np.empty((len(uses), pairs + design.size + 4, theta.shape[-1]))
    space = scratch(len(uses) + 1, out.shape[1]), scratch(3, design.size)
    stretches = np.ascontiguousarray(uses[:, edges[:-1]].T)
    _sum(np.ascontiguousarray(theta), design, response, edges, stretches, *space, out)
    return Sums(out[:, :pairs], out[:, pairs:-4], out[:, -4:])


def stepped(theta: Array, sums: Sums, prior: Prior, errors: bool = False) -> tuple[Array, Array]:
    """Each fold's coefficients after one step from ``theta`` and, if wanted, their covariance."""
    pull = sums.gradient + prior.precision * (prior.mean - theta)
    precision = np.broadcast_to(prior.precision, pull.shape).copy()
    information = np.ascontiguousarray(sums.information)
    covariance = np.empty(information.shape if errors else (0, 0, 0))
    _solve(information, precision, pull, scratch(2, pull.shape[1], pull.shape[1]), covariance)
    pull = np.nan_to_num(pull, copy=False, posinf=0, neginf=0)
    longest = np.abs(pull).max(axis=1, keepdims=True)
    return theta + pull * (_LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)), covariance


def converged(
    theta: Array, design: Design, response: Response, rows: Rows, prior: Prior, steps: int
) -> Array:
    """The pilot. The steps are counted, so that a cell never depends on the others in its tile."""
    for left in reversed(range(steps)):
        uses = rows.uses[:1] & (rows.rough | (left < max(1, steps - _ROUGH_STEPS)))
        theta = stepped(theta, sums_at(theta, design, response, uses), prior)[0][0]
    return theta


def predicted(
    theta: Array, covariance: Array, lacking: Array, design: Design, rows: Array, folds: Array
) -> Array:
    """The location, the scale and the location's error variance, shaped (3, rows, cells).

    A feature that is zero is missing, and adds its variance unless it is always ``lacking``.
    """
    out = np.empty((3, len(rows), theta.shape[-1]), design.features.dtype)
    theta, covariance = np.ascontiguousarray(theta), np.ascontiguousarray(covariance)
    _predict(theta, covariance, lacking, design, rows, folds, scratch(design.size), out)
    return out


@inline
def _load_terms(design: Design, row: int, cell: int, terms: Array) -> None:
    waves, split = design.basis.shape[1], design.basis.shape[1] + len(design.location)
    for k in range(waves):
        store(terms, design.basis[row, k], k)
        store(terms, design.basis[row, k], split + k)
    for k in range(len(design.location)):
        store(terms, load(design.features, design.location[k], row, cell), waves + k)
    for k in range(len(design.scale)):
        store(terms, load(design.features, design.scale[k], row, cell), split + waves + k)


@inline
def _within(value: Lanes, limit: float) -> Lanes:
    return at_most(at_least(value, -limit), limit)


@inline
def _exp(x: Lanes) -> Lanes:
    """To six digits below 5 and to two at 30, in half the steps of an exact one."""
    small = x * (1 / 64)
    value = 1.0 + small * (1.0 + small * (0.5 + small * (1 / 6 + small * (1 / 24))))
    for _ in range(6):
        value *= value
    return value


@kernel
def _sum(
    theta: Array,
    design: Design,
    response: Response,
    edges: Array,
    uses: Array,
    totals: Array,
    space: Array,
    out: Array,
) -> None:
    size, split = len(theta), design.basis.shape[1] + len(design.location)
    pairs, folds = size * (size + 1) // 2, len(out)
    own, terms, part = space[0], space[1], totals[folds]
    for cell in range(0, theta.shape[1], LANES):
        lower, upper = load(response.limits, 0, cell), load(response.limits, 1, cell)
        for k in range(size):
            store(own, load(theta, k, cell), k)
        for fold in range(folds):
            for k in range(len(part)):
                store(totals, 0.0, fold, k)
        for stretch in range(len(uses)):
            used = False
            for fold in range(folds):
                used |= uses[stretch, fold]
            if not used:
                continue
            for k in range(len(part)):
                store(part, 0.0, k)
            for row in range(edges[stretch], edges[stretch + 1]):
                _load_terms(design, row, cell, terms)
                prefetch(response.values, row + AHEAD, cell)
                for k in range(len(design.features)):
                    prefetch(design.features, k, row + AHEAD, cell)
                mu = log_scale = splat(0.0)
                for k in range(split):
                    mu += load(own, k) * load(terms, k)
                for k in range(split, size):
                    log_scale += load(own, k) * load(terms, k)
                y = load(response.values, row, cell)
                present, sharp = finite(y), _exp(-_within(log_scale, _FARTHEST))
                count = where(present, 1.0, 0.0)
                r = _within(where(present, (y - mu) * sharp, 0.0), _FARTHEST)
                # The score of r, and the information on it and on the log scale.
                score, weight, spread, free = r, count, 2.0 * count, count
                if response.logistic:
                    below = 1.0 / (1.0 + _exp(-r))
                    score, weight, spread = 2.0 * below - 1.0, count * (1 / 3), 1.43 * count
                    if response.bounded:
                        low, high = present & (y <= lower), present & (y >= upper)
                        score = where(low, below - 1.0, where(high, below, score))
                        free = where(low | high, 0.0, count)
                        weight = count * below * (1.0 - below)
                        weight = weight + free * at_least(weight, 0.03)
                        spread = free + weight * r * r
                for k in range(split):
                    term = load(terms, k) * sharp
                    store(part, load(part, pairs + k) + term * score, pairs + k)
                    term, at = term * sharp * weight, k * (k + 1) // 2
                    for j in range(k + 1):
                        store(part, load(part, at + j) + term * load(terms, j), at + j)
                for k in range(split, size):
                    term, at = load(terms, k), k * (k + 1) // 2
                    store(part, load(part, pairs + k) + term * (r * score - free), pairs + k)
                    if response.bounded:
                        both = term * weight * r * sharp
                        for j in range(split):
                            store(part, load(part, at + j) + both * load(terms, j), at + j)
                    term = term * spread
                    for j in range(split, k + 1):
                        store(part, load(part, at + j) + term * load(terms, j), at + j)
                at = pairs + size
                store(part, load(part, at + COUNT) + count, at + COUNT)
                store(part, load(part, at + CENSORED) + count - free, at + CENSORED)
                store(part, load(part, at + ABSOLUTE) + abs(r), at + ABSOLUTE)
                store(part, load(part, at + SQUARED) + r * r, at + SQUARED)
            for fold in range(folds):
                if uses[stretch, fold]:
                    for k in range(len(part)):
                        store(totals, load(totals, fold, k) + load(part, k), fold, k)
        for fold in range(folds):
            for k in range(len(part)):
                store(out, load(totals, fold, k), fold, k, cell)


@kernel
def _solve(
    information: Array, precision: Array, pull: Array, space: Array, covariance: Array
) -> None:
    """Replace ``pull`` by the step. The Cholesky factor holds the inverses of its diagonal."""
    size, factor, inverse = pull.shape[1], space[0], space[1]
    for fold in range(len(pull)):
        for cell in range(0, pull.shape[2], LANES):
            for i in range(size):
                for j in range(i + 1):
                    rest = load(information, fold, i * (i + 1) // 2 + j, cell)
                    for k in range(j):
                        rest -= load(factor, i, k) * load(factor, j, k)
                    if j < i:
                        store(factor, rest * load(factor, j, j), i, j)
                    else:
                        store(factor, 1.0 / sqrt(rest + load(precision, fold, i, cell)), i, i)
                rest = load(pull, fold, i, cell)
                for k in range(i):
                    rest -= load(factor, i, k) * load(pull, fold, k, cell)
                store(pull, rest * load(factor, i, i), fold, i, cell)
            for i in range(size - 1, -1, -1):
                rest = load(pull, fold, i, cell)
                for k in range(i + 1, size):
                    rest -= load(factor, k, i) * load(pull, fold, k, cell)
                store(pull, rest * load(factor, i, i), fold, i, cell)
            for i in range(size if len(covariance) else 0):
                for j in range(i + 1):
                    rest = splat(1.0 if i == j else 0.0)
                    for k in range(j, i):
                        rest -= load(factor, i, k) * load(inverse, k, j)
                    store(inverse, rest * load(factor, i, i), i, j)
            for i in range(size if len(covariance) else 0):
                for j in range(i + 1):
                    rest = splat(0.0)
                    for k in range(i, size):
                        rest += load(inverse, k, i) * load(inverse, k, j)
                    store(covariance, rest, fold, i * (i + 1) // 2 + j, cell)


@kernel
def _predict(
    theta: Array,
    covariance: Array,
    lacking: Array,
    design: Design,
    rows: Array,
    folds: Array,
    terms: Array,
    out: Array,
) -> None:
    split = design.basis.shape[1] + len(design.location)
    for cell in range(0, theta.shape[2], LANES):
        for at in range(len(rows)):
            fold = folds[at]
            _load_terms(design, rows[at], cell, terms)
            mu = log_scale = error = splat(0.0)
            for k in range(split):
                term, first = load(terms, k), k * (k + 1) // 2
                half = 0.5 * term * load(covariance, fold, first + k, cell)
                for j in range(k):
                    half += load(terms, j) * load(covariance, fold, first + j, cell)
                mu += term * load(theta, fold, k, cell)
                error += 2.0 * term * half
            for k in range(split - len(lacking), split):
                usual, slope = (
                    load(lacking, k - split + len(lacking), cell),
                    load(theta, fold, k, cell),
                )
                more = where(load(terms, k) == 0.0, 1.0, 0.0) - usual
                error += where(usual < 0.0, 0.0, more * slope * slope)
            for k in range(split, theta.shape[1]):
                log_scale += load(terms, k) * load(theta, fold, k, cell)
            store(out, mu, 0, at, cell)
            store(out, _exp(_within(log_scale, _FARTHEST)), 1, at, cell)
            store(out, error, 2, at, cell)
