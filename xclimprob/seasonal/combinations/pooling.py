"""Pooling the models' distributions with given weights, by their moments or as a mixture."""

import numpy as np
import xarray as xr

from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.forecast.dataset import STUDENT
from xclimprob.forecast.kinds import distribution_of
from xclimprob.kernels.compiler.jit import Array
from xclimprob.seasonal.training import Variables

_SCALE = ("power", "lower_bound", "upper_bound")
# With these degrees of freedom, Student's t is closest to the logistic distribution.
_LOGISTIC_DOF = 7
# The levels at which a mixture of forecasts without a formula is given.
_LEVELS = np.r_[0.001, 0.005, 0.01, 0.025, np.linspace(0.05, 0.95, 19), 0.975, 0.99, 0.995, 0.999]


def mean(forecast: xr.Dataset, weights: xr.DataArray, independent: bool = True) -> Variables:
    """The mixture's mean and variance; or, if not independent, the sum of the two spreads."""
    return _by_moments(forecast, weights, "squares" if independent else "sum")


def inverse_variance(forecast: xr.Dataset, weights: xr.DataArray) -> Variables:
    return _by_moments(forecast, weights, "precision")


def by_evidence(forecast: xr.Dataset, weights: xr.DataArray) -> Variables:
    """Weights in proportion to each model's evidence, which is stored as its logarithm."""
    evidence = forecast["evidence"].where(weights > 0)
    pooled = mean(forecast, weights * np.exp(evidence - evidence.max("model")))
    return {name: pooled[name] for name in STUDENT}


def mixture(forecast: xr.Dataset, weights: xr.DataArray) -> Variables:
    """The total probability formula."""
    if not _is_student(forecast):
        return {"value": mixed_quantiles(_latent(forecast), weights)}
    parts = {name: forecast[name] for name in STUDENT if name in forecast} | {"weight": weights}
    return {
        name: part.rename(model="component") if "model" in part.dims else part
        for name, part in parts.items()
    }


def precision_mixture(forecast: xr.Dataset, weights: xr.DataArray) -> Variables:
    inputs, dtype = _moment_inputs(forecast, weights)
    (shares,) = apply_kernel(
        _precision_shares, inputs, [Out(dtype, {"model": weights.sizes["model"]})]
    )
    return mixture(forecast, shares)


def mixed_quantiles(forecast: xr.Dataset, weights: xr.DataArray) -> xr.DataArray:
    """Quantiles of a mixture of forecasts of any kind, along ``model``."""
    levels = np.sort(forecast["quantile"].values) if "value" in forecast else _LEVELS
    distribution = distribution_of(forecast)
    own = distribution.quantile(xr.DataArray(levels, dims="point")).where(weights > 0)
    # Each quantile of the mixture lies between the models' lowest and highest at that level.
    points = xr.concat([own.min("model"), own.mean("model"), own.max("model")], "point")
    inputs = [
        In(points, ["point"], np.float64),
        In(distribution.cdf(points), ["model", "point"]),
        In(weights, ["model"]),
    ]
    (value,) = apply_kernel(_invert, inputs, [Out(own.dtype, {"quantile": len(levels)})], levels)
    return value.assign_coords(quantile=levels)


def _is_student(forecast: xr.Dataset) -> bool:
    return "mu" in forecast and "component" not in forecast.dims


def _latent(forecast: xr.Dataset) -> xr.Dataset:
    """Pooling happens before the transform and the bounds, which all models share."""
    return forecast.drop_vars(_SCALE, errors="ignore")


def _moment_inputs(forecast: xr.Dataset, weights: xr.DataArray) -> tuple[list[In], np.dtype]:
    if _is_student(forecast):
        parts = [forecast["mu"], forecast["sigma"], forecast.get("dof", xr.DataArray(np.inf))]
    else:
        distribution = distribution_of(_latent(forecast))
        dof = _LOGISTIC_DOF if forecast.attrs.get("method") == "logistic" else np.inf
        parts = [distribution.mean(), distribution.std() * (1 - 2 / dof) ** 0.5, xr.DataArray(dof)]
    dtype, models = working_dtype(parts[0]), {"model": weights.sizes["model"]}
    parts = [part if "model" in part.dims else part.expand_dims(models) for part in parts]
    return [In(part, ["model"], dtype) for part in (*parts, weights)], dtype


def _by_moments(forecast: xr.Dataset, weights: xr.DataArray, rule: str) -> Variables:
    inputs, dtype = _moment_inputs(forecast, weights)
    *student, error = apply_kernel(_pool_moments, inputs, [Out(dtype)] * 4, rule)
    error.attrs["long_name"] = "standard error of mu, were the models independent measurements"
    return dict(zip(STUDENT, student, strict=True)) | {"standard_error": error}


def _usable(mu: Array, sigma: Array, dof: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Mean, variance and normalised weight, all zero for a model that is missing."""
    variance = sigma * sigma / (1 - 2 / dof)
    used = np.isfinite(mu) & (variance >= 0) & (weight > 0)
    weight = np.where(used, weight, 0)
    return np.where(used, mu, 0), np.where(used, variance, 0), weight / weight.sum(axis=0)


def _relative_precision(variance: Array, weight: Array) -> tuple[Array, Array]:
    """Weight times precision, scaled by the least variance so that a zero one does no harm."""
    least = np.where(weight > 0, variance, np.inf).min(axis=0)
    return weight * np.where(variance > least, least / variance, 1), least


@np.errstate(divide="ignore", invalid="ignore")
def _precision_shares(mu: Array, sigma: Array, dof: Array, weight: Array, out: Array) -> None:
    precision, _ = _relative_precision(*_usable(mu, sigma, dof, weight)[1:])
    out[...] = precision / precision.sum(axis=0)


@np.errstate(divide="ignore", invalid="ignore")
def _pool_moments(*arguments: Array) -> None:
    mu, sigma, dof, weight, out_mu, out_sigma, out_dof, error, rule = arguments
    mu, variance, weight = _usable(mu, sigma, dof, weight)
    out_dof[...] = np.fmin.reduce(np.where(weight > 0, dof, np.nan), axis=0)
    squared_weights = (weight * weight).sum(axis=0)
    if rule == "precision":
        precision, least = _relative_precision(variance, weight)
        total = precision.sum(axis=0)
        out_mu[...] = (precision * mu).sum(axis=0) / total
        pooled = least / total
        error[...] = np.sqrt((precision * precision * variance).sum(axis=0)) / total
    else:
        out_mu[...] = (weight * mu).sum(axis=0)
        between = (weight * (mu - out_mu) ** 2).sum(axis=0)
        if rule == "sum":
            pooled = ((weight * np.sqrt(variance)).sum(axis=0) + np.sqrt(between)) ** 2
        else:
            pooled = (weight * variance).sum(axis=0) + between
        error[...] = np.sqrt(pooled * squared_weights)
    out_sigma[...] = np.sqrt(pooled * (1 - 2 / out_dof))


@np.errstate(divide="ignore", invalid="ignore")
def _invert(points: Array, cdf: Array, weight: Array, out: Array, levels: Array) -> None:
    """Interpolate the mixture's cdf, which is nearly straight in the normal score."""
    from scipy.special import ndtri

    weight = np.where(np.isnan(cdf[:, 0]) | ~(weight > 0), 0, weight)
    mixed = np.einsum("mpc,mc->pc", np.nan_to_num(cdf), weight / weight.sum(axis=0))
    points, score = np.sort(points, axis=0), ndtri(np.sort(mixed, axis=0).clip(1e-12, 1 - 1e-12))
    cells = np.arange(points.shape[1])
    for row, wanted in zip(out, ndtri(levels), strict=True):
        upper = (score < wanted).sum(axis=0).clip(1, len(points) - 1)
        low, high = (upper - 1, cells), (upper, cells)
        rise = score[high] - score[low]
        share = np.where(rise > 0, (wanted - score[low]) / rise, 0).clip(0, 1)
        row[...] = points[low] + share * (points[high] - points[low])
