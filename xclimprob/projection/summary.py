"""What an ensemble says: how well its mean is known, and where one more model would fall."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from xclimprob.engine.apply import In, Out, apply_kernel
from xclimprob.forecast.new_family import predict
from xclimprob.projection.families import weights_in_tile
from xclimprob.projection.groups import Families, groups_of
from xclimprob.projection.intervals import BOUNDS, jeffreys, tail_of
from xclimprob.projection.runs import RUN, as_runs, described, labelled

_COUNTS = {"models": "number of models", "families": "number of families"}
_CENTRES = {
    "mean": "mean of the models",
    "sd": "standard deviation of one run",
    "median": "median of the models",
    "family_mean": "mean of the families' means",
}
_INTERVALS = {
    "confidence_interval": "confidence interval of the mean, were models independent",
    "family_confidence_interval": "confidence interval of the mean, by family",
    "prediction_interval": "prediction interval, were models independent",
    "family_prediction_interval": "prediction interval, by family",
    "likely_range": "17-83 % range of the prediction by family",
    "very_likely_range": "5-95 % range of the prediction by family",
}
ESTIMATORS = ["count", "gaussian", "t", "family"]


def summary(
    obj: xr.DataArray | xr.Dataset,
    threshold: Any = None,
    *,
    level: float = 0.9,
    families: Families = None,
    variable: str | None = None,
) -> xr.Dataset:
    """Centres, confidence and prediction intervals, and the chance of exceeding ``threshold``."""
    runs = as_runs(obj, variable)
    values, tail = In(runs, RUN, np.float64), tail_of(level)
    codes = groups_of(runs, families).codes
    outputs = [Out(np.int32)] * len(_COUNTS) + [Out(np.float64)] * len(_CENTRES)
    outputs += [Out(np.float64, {"bound": 2})] * len(_INTERVALS)
    results = apply_kernel(_summarise, [values], outputs, codes, tail)
    variables = {
        name: described(result, text, runs, "1" if name in _COUNTS else None)
        for (name, text), result in zip(
            (_COUNTS | _CENTRES | _INTERVALS).items(), results, strict=True
        )
    }
    coords: dict[str, Any] = {"bound": BOUNDS}
    if threshold is not None:
        estimators: dict[Any, int] = {"estimator": len(ESTIMATORS)}
        chance, interval = apply_kernel(
            _exceedances,
            [values, In(labelled(threshold, "threshold"), (), np.float64)],
            [Out(np.float64, estimators), Out(np.float64, {"bound": 2, **estimators})],
            codes,
            tail,
        )
        variables["exceedance"] = described(chance, "probability of exceedance", runs, "1")
        variables["exceedance_interval"] = described(interval, "its confidence interval", runs, "1")
        coords["estimator"] = ESTIMATORS
    return xr.Dataset(variables, coords, {"level": level})


@dataclass(frozen=True)
class _Fit:
    """A mean of ``size`` units with its standard error, and the predictive t for one more run."""

    size: np.ndarray
    mean: np.ndarray
    error: np.ndarray
    sd: np.ndarray
    dof: np.ndarray

    @property
    def scale(self) -> np.ndarray:
        return np.hypot(self.sd, self.error)

    def confidence(self, tail: float) -> np.ndarray:
        return _around(self.mean, self.error, self.size - 1, tail)

    def prediction(self, tail: float) -> np.ndarray:
        return _around(self.mean, self.scale, self.dof, tail)


def _around(centre: np.ndarray, scale: np.ndarray, dof: np.ndarray, tail: float) -> np.ndarray:
    # Cells share a few values of dof once it is rounded down to a hundredth.
    distinct, at = np.unique(np.floor(dof * 100 + 1e-6) / 100, return_inverse=True)
    half = special.stdtrit(distinct, 1 - tail)[at] * scale
    return np.stack([centre - half, centre + half])


def _moments(values: np.ndarray, axis: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number, mean and sum of squared deviations of the finite values."""
    finite = np.isfinite(values)
    count = finite.sum(axis, keepdims=True)
    mean = np.where(finite, values, 0).sum(axis, keepdims=True) / count
    squares = np.square(np.where(finite, values - mean, 0)).sum(axis)
    return count.squeeze(axis), mean.squeeze(axis), squares


def _fits(runs: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, _Fit, _Fit]:
    """Each model's mean, the fit that takes models as independent, and the fit by family."""
    members, means, squares = _moments(runs, 1)
    internal = _moments(squares / members)[1]
    models, mean, squares = _moments(means)
    variance = squares / (models - 1)
    naive = _Fit(models, mean, np.sqrt(variance / models), np.sqrt(variance + internal), models - 1)

    flat = (-1, runs.shape[2])
    model = np.repeat(np.arange(len(runs)), runs.shape[1])
    new = predict(runs.reshape(flat), weights_in_tile(runs, codes).reshape(flat), model, codes)
    count = sum((members[codes == code] > 0).any(0) for code in range(codes.max() + 1))
    error, sd = np.sqrt([new.error_variance, new.variance - new.error_variance])
    return means, naive, _Fit(np.asarray(count), new.mean, error, sd, new.dof)


def _summarise(runs: np.ndarray, *rest: Any) -> None:
    *outputs, codes, tail = rest
    with np.errstate(all="ignore"):
        means, naive, family = _fits(runs, codes)
        ordered, cells = np.sort(means, 0), np.arange(means.shape[1])
        median = (ordered[(naive.size - 1) // 2, cells] + ordered[naive.size // 2, cells]) / 2
        results = [
            *(naive.size, family.size, naive.mean, naive.sd, median, family.mean),
            *(naive.confidence(tail), family.confidence(tail), naive.prediction(tail)),
            *(family.prediction(p) for p in (tail, 0.17, 0.05)),
        ]
    for output, result in zip(outputs, results, strict=True):
        output[...] = result


def _exceedances(
    runs: np.ndarray,
    threshold: np.ndarray,
    chance: np.ndarray,
    interval: np.ndarray,
    codes: np.ndarray,
    tail: float,
) -> None:
    with np.errstate(all="ignore"):
        _, naive, family = _fits(runs, codes)
        known = np.isfinite(runs) & ~np.isnan(threshold)
        chance[0] = _moments(((runs > threshold) & known).sum(1) / known.sum(1))[1]
        interval[:, 0] = jeffreys(chance[0], naive.size, tail)
        for row, fit in enumerate((naive, naive, family), 1):
            z = (fit.mean - threshold) / fit.sd
            # The sampling error of a standardised distance, from both the mean and the spread.
            error = np.sqrt((fit.error / fit.sd) ** 2 + z**2 / (2 * fit.dof))
            scores = np.vstack([z, _around(z, error, fit.dof, tail)])
            chances = (
                special.ndtr(scores)
                if ESTIMATORS[row] == "gaussian"
                else special.stdtr(fit.dof, scores * fit.sd / fit.scale)
            )
            unanimous = fit.sd == 0
            chance[row] = np.where(unanimous, chance[0], chances[0])
            interval[:, row] = np.where(unanimous, interval[:, 0], chances[1:])
