"""The table of the scores of skill."""

from collections.abc import Callable

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.verify.request import CURVE_STEPS, Request, Score, Statistic
from xclimprob.verify.scores import serial_statistics as serial
from xclimprob.verify.scores import statistics as sums_of

Formula = Callable[[Request, Array], Array]
Contrast = Callable[[Array, Array], Array]
_CATEGORY = ("category",)


def mean_of(term: int | slice) -> Formula:
    return lambda request, sums: sums[term] / sums[-1]


def _root_mean_of(term: int) -> Formula:
    return lambda request, sums: np.sqrt(sums[term] / sums[-1])


def _ratio_skill(request: Request, sums: Array) -> Array:
    ours, reference = np.split(sums[:-1], 2)
    skill = 1 - ours / reference
    np.copyto(skill, np.nan, where=reference <= 0)
    return skill[0] if len(skill) == 1 else skill


def _saving(excess: Array, sums: Array) -> Array:
    """The reference's mean loss less the forecast's."""
    ours, reference = np.split(sums[:-1], 2)
    return ((reference - ours) / sums[-1]).reshape(excess.shape)


def _fisher(correlation: Array, sums: Array) -> Array:
    return np.arctanh(correlation * (1 - 1e-9))


def _signal_to_noise(correlation: Array, sums: Array) -> Array:
    """On Fisher's scale, differences of Pearson's would get the smallest p-values too often."""
    return correlation / np.sqrt(1 + 1e-9 - correlation * correlation)


def _arcsine(excess: Array, sums: Array) -> Array:
    return np.arcsin((2 * excess).clip(-1, 1))


def _skill(long_name: str, statistic: Statistic, dims: tuple[str, ...] = ()) -> Score:
    return Score(long_name, statistic, _ratio_skill, dims=dims, null=0, contrast=_saving)


def _correlation(long_name: str, statistic: Statistic, tails: float, scale: Contrast) -> Score:
    return Score(long_name, statistic, mean_of(0), null=0, null_tails=tails, contrast=scale)


def _share_of_pairs(long_name: str, statistic: Statistic) -> Score:
    return Score(long_name, statistic, mean_of(0), null=0.5, null_tails=1.8, contrast=_arcsine)


def _brier_parts(table: Array) -> tuple[Array, Array, Array]:
    """Reliability, resolution and uncertainty, whose signed sum is exactly the Brier score.

    Resolution takes the within-bin terms (Stephenson, Coelho and Jolliffe 2008), and
    reliability the fair score's correction.
    """
    misses, events, forecasts = table[:, :, :-1]
    weight = misses + events
    total = weight.sum(axis=1)
    plain, fair = table[:2, :, -1] / total
    frequency = events.sum(axis=1) / total
    reliability = np.where(weight > 0, (forecasts - events) ** 2 / weight, 0).sum(axis=1) / total
    uncertainty = frequency * (1 - frequency)
    return reliability + fair - plain, reliability + uncertainty - plain, uncertainty


def _brier_part(name: str, at: int) -> Score:
    def formula(request: Request, table: Array) -> Array:
        return _brier_parts(table)[at]

    return Score(f"{name} term of the Brier score", sums_of.brier_table, formula, dims=_CATEGORY)


def _murphy_part(name: str, at: int) -> Score:
    def formula(request: Request, sums: Array) -> Array:
        return np.where(sums[4] > 0, sums[at] / sums[4], np.nan)

    return Score(f"{name} term of the mean square skill score", serial.murphy, formula)


def _roc_area(request: Request, sums: Array) -> Array:
    if request.whole:
        return sums[0] / sums[-1]
    counts = request.resampling.counts if request.resampling else np.eye(sums.shape[3])
    area = np.empty((sums.shape[1], len(counts), sums.shape[-1]))
    for category, group in np.ndindex(len(area), area.shape[-1]):
        misses, events = sums[:, category, :, :, group].swapaxes(1, 2)
        # Pairs that an event of one year wins against a non-event of another.
        won = events @ (np.cumsum(misses, axis=1) - misses / 2).T
        pairs = (counts @ events.sum(axis=1)) * (counts @ misses.sum(axis=1))
        area[category, :, group] = np.vecdot(counts @ won, counts) / pairs
    return area


def _warned(table: Array) -> Array:
    """Weights of non-events and events whose probability reaches each threshold."""
    return np.cumsum(table[:, :, ::-1], axis=2)[:, :, ::-1]


def _rate(long_name: str, outcome: int) -> Score:
    def formula(request: Request, table: Array) -> Array:
        warned = _warned(table)[outcome]
        return warned / warned[:, :1]

    traits = frozenset({"large"})
    return Score(long_name, sums_of.curve, formula, dims=("category", "threshold"), traits=traits)


def _value(request: Request, table: Array) -> Array:
    """The share of a perfect forecast's savings, for acting whenever probability ≥ cost / loss."""
    warned = _warned(table)
    warned = warned / warned[:, :, :1].sum(axis=0)
    ratio = np.array(request.cost_loss)[:, None, None]
    false_alarms, hits = warned[:, :, np.rint(ratio.ravel() * CURVE_STEPS).astype(int)]
    frequency = warned[1, :, :1]
    expense = ratio * (hits + false_alarms) + frequency - hits
    uninformed = np.minimum(ratio, frequency)
    possible = uninformed - ratio * frequency
    return np.where(possible > 1e-12, (uninformed - expense) / possible, np.nan)


def _heidke(request: Request, sums: Array) -> Array:
    hits, expected, total = sums
    return np.where(total > expected, (hits - expected) / (total - expected), np.nan)


def _interest(request: Request, sums: Array) -> Array:
    return 2 ** ((sums[1] - sums[0]) / sums[2]) - 1


def _spread_ratio(request: Request, sums: Array) -> Array:
    return np.sqrt(sums[1] / sums[2])


_SPREAD, _LOGARITHMIC = frozenset({"spread"}), frozenset({"logarithmic"})
SKILL = {
    "rpss": _skill("ranked probability skill score", sums_of.rps_pair),
    "crpss": _skill("continuous ranked probability skill score", sums_of.crps_pair),
    "rps": Score("ranked probability score", sums_of.rps, mean_of(0)),
    "crps": Score("continuous ranked probability score", sums_of.crps, mean_of(0), None),
    "brier": Score("Brier score", sums_of.brier, mean_of(slice(-1)), dims=_CATEGORY),
    "brier_skill": _skill("Brier skill score", sums_of.brier_pair, _CATEGORY),
    "brier_reliability": _brier_part("reliability", 0),
    "brier_resolution": _brier_part("resolution", 1),
    "brier_uncertainty": _brier_part("uncertainty", 2),
    "ignorance": Score("ignorance", sums_of.ignorance, mean_of(0), "bit", traits=_LOGARITHMIC),
    "effective_interest_rate": Score(
        "effective interest rate",
        sums_of.ignorance_pair,
        _interest,
        null=0,
        contrast=lambda rate, sums: np.log1p(rate),
        traits=_LOGARITHMIC,
    ),
    "roc_area": Score(
        "area under the ROC curve",
        serial.roc_area,
        _roc_area,
        dims=_CATEGORY,
        null=0.5,
        null_tails=1.4,
        contrast=_arcsine,
    ),
    "hit_rate": _rate("hit rate", 1),
    "false_alarm_rate": _rate("false alarm rate", 0),
    "groc": _share_of_pairs("generalised ROC score", serial.groc),
    "two_afc": _share_of_pairs("two-alternative forced choice score", serial.two_afc),
    "hit_score": Score("Heidke hit proportion", sums_of.hits, mean_of(0)),
    "heidke": Score(
        "Heidke skill score",
        sums_of.hits_pair,
        _heidke,
        null=0,
        contrast=lambda excess, sums: (sums[0] - sums[1]) / sums[2],
    ),
    "value": Score(
        "relative economic value",
        sums_of.curve,
        _value,
        dims=("category", "cost_loss"),
        null=0,
        traits=frozenset({"large"}),
    ),
    "pinball": Score(
        "pinball loss", sums_of.pinball, mean_of(slice(-1)), None, ("quantile",), traits=_SPREAD
    ),
    "msss": _skill("mean square skill score", sums_of.errors_pair),
    "msss_phase": _murphy_part("phase", 0),
    "msss_amplitude": _murphy_part("amplitude", 1),
    "msss_bias": _murphy_part("bias", 2),
    "msss_sampling": _murphy_part("sampling", 3),
    "mse": Score("mean square error", sums_of.errors, mean_of(2), "squared"),
    "rmse": Score(
        "root mean square error",
        sums_of.errors,
        _root_mean_of(2),
        None,
        contrast=lambda error, sums: error * error,
    ),
    "mae": Score("mean absolute error", sums_of.errors, mean_of(1), None),
    "bias": Score(
        "mean error", sums_of.errors, mean_of(0), None, null=0, traits=frozenset({"two-sided"})
    ),
    "pearson": _correlation("Pearson correlation", serial.pearson, tails=1, scale=_signal_to_noise),
    "spearman": _correlation("Spearman correlation", serial.spearman, tails=1.3, scale=_fisher),
    "spread": Score("root mean variance", sums_of.spread, _root_mean_of(0), None, traits=_SPREAD),
    "spread_error_ratio": Score(
        "spread divided by error",
        sums_of.spread,
        _spread_ratio,
        null=1,
        traits=_SPREAD | {"two-sided"},
    ),
    "count": Score("number of verified cases", sums_of.cases, lambda request, sums: sums),
}
