"""Pooling the models' distributions with given weights, by their moments or as a mixture."""

import functools
from collections.abc import Sequence

import numpy as np
import xarray as xr

from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import STUDENT, latent
from xclimprob.forecast.kinds import distribution_of, main_variable
from xclimprob.kernels.compiler.jit import Array
from xclimprob.seasonal.training import Variables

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
    if "mu" in forecast and "component" in forecast.dims:
        each = [forecast.isel(model=k) for k in range(forecast.sizes["model"])]
        return side_by_side(each, weights, "component", STUDENT)
    if not _is_student(forecast):
        return {"value": mixed_quantiles(latent(forecast), weights)}
    # Selections, so that values which are still to be computed are copied only once.
    parts = {n: forecast[n][...] for n in STUDENT if n in forecast} | {"weight": weights}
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


def side_by_side(
    forecasts: Sequence[xr.Dataset], weights: xr.DataArray, dim: str, names: Sequence[str]
) -> Variables:
    """The components or members of all, each forecast's weight shared among its usable ones."""
    pieces = []
    for position, forecast in enumerate(forecasts):
        main = forecast[names[0]]
        own = {name: forecast.get(name, xr.DataArray(main.dtype.type(np.inf))) for name in names}
        piece = xr.Dataset(own | {"weight": forecast.get("weight", main.dtype.type(1))})
        labels = [n for n, c in piece.coords.items() if dim in c.dims or n in (dim, "model")]
        piece, share = piece.drop_vars(labels), weights.isel(model=position, drop=True)
        if dim in piece.dims:
            usable = xr.ufuncs.isfinite(piece[names[0]] + piece["weight"]) & (piece["weight"] > 0)
            weight = piece["weight"].where(usable)
            share = share * (weight / weight.sum(dim)).fillna(0)
        else:
            piece = piece.expand_dims(dim)
        pieces.append(
            piece.assign(weight=share.broadcast_like(piece[dim]).drop_vars(dim, errors="ignore"))
        )
    joined = xr.concat(
        pieces, dim, data_vars="all", coords="minimal", compat="override", join="exact"
    )
    return {str(name): array for name, array in joined.items()}


def of_one_kind(forecast: xr.Dataset) -> xr.Dataset:
    """Mend forecasts that differ in their variables, which ``xr.concat`` has padded with NaN."""
    kinds = [name for name in ("mu", "sample", "value") if name in forecast]
    if "weight" in forecast and "model" in (weight := forecast["weight"]).dims:
        if "sample" in kinds and "component" in forecast.dims:
            raise InputError("Pool mixtures with ensembles by xclimprob.combine, not xr.concat")
        within = {"component", "member"} & set(weight.dims)
        forecast = forecast.assign(weight=weight.where(weight.notnull().any(within), 1))
    if "value" in kinds and "model" in forecast.get("training_observed", xr.DataArray()).dims:
        value = forecast["value"]
        out = Out(value.dtype, {"quantile": value.sizes["quantile"]})
        forecast = forecast.assign(value=apply_kernel(_whole, [In(value, ["quantile"])], [out])[0])
    if len(kinds) > 1:
        levels = xr.DataArray(_LEVELS, {"quantile": _LEVELS})
        each = (latent(forecast).drop_vars(set(kinds) - {kind}) for kind in kinds)
        value = functools.reduce(
            xr.DataArray.fillna, (distribution_of(f).quantile(levels) for f in each)
        )
        forecast = forecast.drop_vars([*STUDENT, *kinds, "weight", "quantile"], errors="ignore")
        forecast = forecast.drop_dims(["component", "member", "quantile"], errors="ignore").assign(
            value=value
        )
    if "power" in forecast and "model" in forecast["power"].dims:
        main = main_variable(forecast)
        present = main.notnull().any({"component", "member", "quantile"} & set(main.dims))
        forecast = forecast.assign(power=forecast["power"].fillna(present.where(present)))
    return forecast


def fractions(probs: xr.DataArray) -> xr.DataArray:
    """Probabilities, given as fractions or percentages, that sum to one along ``category``."""
    dtype = working_dtype(probs)
    out = Out(dtype, {"category": probs.sizes["category"]})
    return apply_kernel(_fractions, [In(probs, ["category"], dtype)], [out])[0]


def mean_probabilities(probs: xr.DataArray, weights: xr.DataArray) -> xr.DataArray:
    """The weighted mean of the ``fractions`` of the models that are not missing."""
    weights = weights.where(probs.notnull().all("category"), 0)
    total = weights.sum("model")
    pooled = (probs * weights).sum("model") / total.where(total > 0)
    return pooled.astype(probs.dtype).transpose("category", ...)


def zero_if_alike(edges: Sequence[xr.DataArray]) -> xr.DataArray:
    """Adding this to a pool makes its tasks check that the parts have the same fixed edges."""
    inputs = [In(array.reset_coords(drop=True), ["edge"], float) for array in edges]
    return apply_kernel(_alike, inputs, [Out(np.int8)])[0]


def _whole(value: Array, out: Array) -> None:
    missing = np.isnan(value)
    if (missing.any(axis=0) & ~missing.all(axis=0)).any():
        raise InputError("These quantiles have different levels; pool them with xclimprob.combine")
    out[...] = value


def _alike(*arrays: Array) -> None:
    *edges, out = arrays
    if not np.allclose(np.fmin.reduce(edges), np.fmax.reduce(edges), rtol=1e-4, equal_nan=True):
        raise InputError("The parts' categories have different edges; use the same edges= for all")
    out[...] = 0


def _fractions(given: Array, out: Array) -> None:
    from xclimprob.kernels.scores.tallies import normalise

    if normalise(given[:, None], out[:, None]):
        raise InputError(
            "Category probabilities must not be negative, and must add up to 1 or to 100 along "
            "'category'; mask any missing-value codes and include every category"
        )


def _is_student(forecast: xr.Dataset) -> bool:
    return "mu" in forecast and "component" not in forecast.dims


def _moment_inputs(forecast: xr.Dataset, weights: xr.DataArray) -> tuple[list[In], np.dtype]:
    if _is_student(forecast):
        parts = [forecast["mu"], forecast["sigma"], forecast.get("dof", xr.DataArray(np.inf))]
    else:
        distribution = distribution_of(latent(forecast))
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
