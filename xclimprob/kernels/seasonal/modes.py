"""PCR and CCA for all folds at once, from the distances between years.

Both methods predict any series as a weighted sum of its training years. The weights depend on the
two fields only through their years × years Gram matrices, however large the fields are.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import FEWEST_YEARS
from xclimprob.kernels.seasonal.regression import FAR

MOST_MODES = 8
# Each fold's training years are split into this many runs, each predicted from the others.
SPLITS = 5
# More modes must earn their place: chance alone often makes one more look slightly better.
_NEARLY = 0.98
_BLOCK = 4096
# Folds are fitted together until their years × years matrices hold this many numbers.
_BATCH = 2**16


class Choice(NamedTuple):
    """Numbers of modes; None where each fold is to choose."""

    predictor: int | None = None
    observed: int | None = None
    canonical: int | None = None

    @property
    def most(self) -> int:
        return max(MOST_MODES, self.predictor or 0, self.observed or 0)


@dataclass(frozen=True)
class Fitting:
    seasons: list[Array]  # the hindcast times of each calendar month
    years: Array  # each hindcast time's column in the distances
    targets: Array  # each forecast time's index among the hindcast times
    cca: bool
    choice: Choice


class Smoother(NamedTuple):
    """The fits of one calendar month.

    A training year's out-of-sample prediction is its ``scores`` times the sums of the years under
    its split's ``loadings``. The first mode is the mean. These factors take far less memory than
    a years × years matrix for each fold.
    """

    weights: Array  # (folds, years): the prediction from the training years
    split: Array  # (folds, years): the split that holds each year out
    scale: Array  # (folds, years): takes the sampling error out of its error; 0 if not trained on
    scores: Array  # (folds, years, 1 + modes)
    loadings: Array  # (folds, years, 1 + modes, splits)
    modes: Array  # (folds)
    far: Array  # (folds): whether the predictor lies far outside the training years
    predictor_scores: Array  # (folds, modes, years)
    observed_scores: Array


def distance_sums(field: Array, area: Array) -> Array:
    """Weighted sums over cells of each two years' squared difference, and of the weights.

    Unlike a covariance, each entry depends on its own two years alone, gaps or not, so no year
    can leak into a fold that leaves it out.
    """
    sums = np.zeros((2, len(field), len(field)))
    for start in range(0, field.shape[1], _BLOCK):
        values, weight = field[:, start : start + _BLOCK], area[start : start + _BLOCK]
        present = np.isfinite(values)
        complete = present.all()
        if not complete:
            values = np.where(present, values, np.nan)
        origin = np.clip(0, np.fmin.reduce(values), np.fmax.reduce(values))
        values = np.subtract(values, origin, dtype=float) * np.sqrt(weight)
        if complete:
            products = values @ values.T
            squares, shared = products.diagonal()[:, None], weight.sum()
        else:
            values, known = np.where(present, values, 0), present.astype(float)
            products, squares, shared = (
                values @ values.T,
                values**2 @ known.T,
                known * weight @ known.T,
            )
        sums[0] += squares + squares.T - 2 * products
        sums[1] += shared
    return sums


def fit_seasons(*arguments: Any) -> None:
    """Fit one model. Inputs are each time's distances to the years of its season, observed last.

    The parts of a `Smoother` that come out run over each plan's rows.
    """
    *arrays, plans, fitting = arguments
    *distances, weights, split, scale, scores, loadings, modes, far = (
        a[..., 0] for a in arrays[:-2]
    )
    predictor_scores, observed_scores = (a[..., 0] for a in arrays[-2:])
    weights[:] = predictor_scores[:] = observed_scores[:] = np.nan
    split[:] = scale[:] = scores[:] = loadings[:] = modes[:] = far[:] = 0
    for plan in plans:
        season = next(s for s in fitting.seasons if fitting.targets[plan.times[0]] in s)
        *fields, observed = (matrix[np.ix_(season, fitting.years[season])] for matrix in distances)
        rows, targets = (
            np.searchsorted(season, i) for i in (plan.hindcast, fitting.targets[plan.times])
        )
        known = np.isfinite(sum(field.diagonal() for field in fields))
        training = np.zeros((len(targets), len(season)), bool)
        training[:, rows] = plan.mask
        seen = np.isfinite(observed.diagonal())
        training &= known & seen
        usable = known[targets] & (training.sum(axis=1) >= FEWEST_YEARS)
        if not usable.any():
            continue
        filled, observed = [_filled(field) for field in fields], _filled(observed)
        # The fold whose modes are shown comes last: it is the first of those that reach furthest.
        folds = np.flatnonzero(usable)[::-1]
        folds = folds[np.argsort((plan.before + plan.after)[folds], kind="stable")]
        for batch in np.array_split(
            folds, min(-(-folds.size * observed.size // _BATCH), folds.size)
        ):
            fitted = fit_modes(
                filled, observed, training[batch], targets[batch], fitting.cca, fitting.choice
            )
            times, count = plan.times[batch], fitted.scores.shape[-1]
            for out, found in zip((weights, split, scale), fitted[:3], strict=True):
                out[times, : len(rows)] = found[:, rows]
            scores[times, : len(rows), :count] = fitted.scores[:, rows]
            loadings[times, : len(rows), :count] = fitted.loadings[:, rows]
            modes[times], far[times] = fitted.modes, fitted.far
        for out, series, present in (
            (predictor_scores, fitted.predictor_scores, known),
            (observed_scores, fitted.observed_scores, seen),
        ):
            shown = series[-1, : len(out)]
            out[: len(shown), season] = np.where(present, shown, np.nan)


def _filled(distances: Array) -> Array:
    """Years that are missing take no part; two that share no cell are taken as typically far."""
    typical = np.nanmedian(distances) if np.isfinite(distances).any() else 0
    return np.where(np.isnan(distances), typical, distances)


@np.errstate(divide="ignore", invalid="ignore")
def fit_modes(
    fields: list[Array], observed: Array, training: Array, targets: Array, cca: bool, choice: Choice
) -> Smoother:
    """Fit each fold. ``fields`` and ``observed`` are mean squared distances between years."""
    held_out = _splits(training)
    kept = training[:, None] & ~held_out
    mean = kept / np.maximum(kept.sum(-1, keepdims=True), 1)
    count = min(choice.most, training.shape[1])
    grams = [_centred(field, mean) for field in fields]
    sizes = [np.einsum("fsii,fsi->fs", gram, mean)[..., None, None] for gram in grams]
    gram = np.where(np.array(sizes) > 0, np.divide(grams, sizes), 0).sum(axis=0)
    basis, _, scores = _principal(gram, kept, count)
    tested, target = scores * held_out[..., None], _centred(observed, mean)
    # The errors must keep enough degrees of freedom to give a spread.
    most = np.clip(kept.sum(-1).min(-1) - 3, 0, count)
    if cca:
        scores, loadings, observed_scores, modes = _canonical(
            basis, scores, target, kept, held_out, most, choice
        )
    else:
        explained = np.swapaxes(basis, -1, -2) @ target
        overlap = (np.swapaxes(tested, -1, -2) @ tested) * (explained @ basis)
        gain = 2 * np.einsum("fsik,fski->fk", tested, explained).cumsum(-1)
        gain -= np.einsum("fkk->fk", overlap.sum(1).cumsum(-1).cumsum(-2))
        modes = _best(gain, most, choice.predictor)
        loadings, observed_scores = np.swapaxes(basis, -1, -2), np.full_like(scores, np.nan)
    used = np.insert(scores * _first(modes, count)[:, None, None], 0, 1, axis=-1)
    loadings = np.concatenate([mean[:, :, None], loadings], axis=2)
    smoother = used @ loadings
    unit = np.sqrt(np.maximum(training.sum(-1) - 1, 0))[:, None, None]
    return Smoother(
        smoother[np.arange(len(targets)), 0, targets],
        held_out[:, 1:].argmax(1),
        (held_out / np.sqrt(1 + (smoother**2).sum(-1))).sum(1),
        (used * held_out[..., None]).sum(1),
        loadings[:, 1:].transpose(0, 3, 2, 1),
        modes,
        gram[np.arange(len(targets)), 0, targets, targets] > FAR**2 * len(fields),
        *(unit * np.swapaxes(series[:, 0], -1, -2) for series in (scores, observed_scores)),
    )


def _canonical(
    basis: Array,
    scores: Array,
    target: Array,
    kept: Array,
    held_out: Array,
    most: Array,
    choice: Choice,
) -> tuple[Array, Array, Array, Array]:
    """Canonical scores, their weights on the training years, the observed scores, and how many."""
    count = basis.shape[-1]
    observed_basis, variance, truth = _principal(target, kept, count)
    links = np.swapaxes(basis, -1, -2) @ observed_basis

    def gains(series: Array, links: Array) -> Array:
        """The squared error removed from each observed mode by the first so many series."""
        tested = series * held_out[..., None]
        hits = (links * (np.swapaxes(tested, -1, -2) @ truth)).cumsum(-2)
        overlap = np.tril(np.swapaxes(tested, -1, -2) @ tested) * (2 - np.eye(count))
        return ((2 * hits - (links * (overlap @ links)).cumsum(-2)) * variance[:, :, None]).sum(1)

    table = gains(scores, links).cumsum(-1)
    if choice.observed is None:
        by_predictor = np.where(_first(most, count)[:, None], table, -np.inf).max(-1)
    else:
        by_predictor = table[..., min(choice.observed, count) - 1]
    inputs = _best(by_predictor, most, choice.predictor)
    outputs = _best(table[np.arange(len(table)), np.maximum(inputs - 1, 0)], most, choice.observed)
    links = links * (_first(inputs, count)[:, :, None] & _first(outputs, count)[:, None])[:, None]
    left, correlation, right = np.linalg.svd(links)
    series, links = scores @ left, correlation[..., None] * right
    modes = _best(gains(series, links).sum(-1), np.minimum(inputs, outputs), choice.canonical)
    defined = np.where(_first(np.minimum(inputs, outputs), count), 1, np.nan)[:, None, None]
    observed_series = truth @ np.swapaxes(right, -1, -2) * defined
    return series, links @ np.swapaxes(observed_basis, -1, -2), observed_series, modes


def _splits(training: Array) -> Array:
    """The years each split holds out, shaped (folds, 1 + splits, years); the first, none."""
    run = (training.cumsum(-1) - 1) * SPLITS // np.maximum(training.sum(-1, keepdims=True), 1)
    return training[:, None] & (run[:, None] == np.arange(-1, SPLITS)[:, None])


def _centred(distances: Array, mean: Array) -> Array:
    """Inner products of all years about each split's own mean."""
    to_mean = mean @ distances
    to_mean -= 0.5 * (to_mean * mean).sum(-1, keepdims=True)
    return 0.5 * (to_mean[..., None] + to_mean[..., None, :] - distances)


def _principal(gram: Array, kept: Array, count: int) -> tuple[Array, Array, Array]:
    """Leading eigenvectors over the kept years, their eigenvalues, and every year's projection."""
    # The first split keeps every year, and would pad the others to its size.
    parts = [_eigen(gram[:, splits], kept[:, splits], count) for splits in np.s_[:1, 1:]]
    basis, variance = (np.concatenate(pair, axis=1) for pair in zip(*parts, strict=True))
    return basis, variance, gram @ basis * np.where(variance > 0, 1 / variance, 0)[..., None, :]


def _eigen(gram: Array, kept: Array, count: int) -> tuple[Array, Array]:
    # Packing the kept years first makes the matrices smaller, and the order the same for all.
    order = np.argsort(~kept, axis=-1, kind="stable")[..., : max(kept.sum(-1).max(), count)]
    real = np.take_along_axis(kept, order, -1)
    packed = np.take_along_axis(
        np.take_along_axis(gram, order[..., None], -2), order[..., None, :], -1
    )
    variance, vectors = np.linalg.eigh(packed * (real[..., None] & real[..., None, :]))
    variance, vectors = variance[..., : -count - 1 : -1], vectors[..., : -count - 1 : -1]
    variance = np.where(variance > 1e-9 * variance[..., :1], variance, 0)
    basis = np.zeros((*kept.shape, count))
    np.put_along_axis(basis, order[..., None], vectors * (variance > 0)[..., None, :], -2)
    return basis * kept[..., None], variance


def _best(gain: Array, most: Array, fixed: int | None) -> Array:
    """The fewest modes, none included, that gain nearly the most in each fold."""
    if fixed is not None:
        return np.minimum(fixed, most)
    gain = np.pad(np.where(_first(most, gain.shape[1]), gain, -np.inf), ((0, 0), (1, 0)))
    return np.argmax(gain >= gain.max(-1, keepdims=True) * _NEARLY, axis=-1)


def _first(numbers: Array, count: int) -> Array:
    return np.arange(count) < numbers[:, None]
