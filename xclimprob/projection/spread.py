"""Where models agree on the sign of change, and what their disagreement is made of."""

from typing import Any

import numpy as np
import xarray as xr

from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.errors import InputError
from xclimprob.projection.families import run_weights, weights_in_tile
from xclimprob.projection.groups import Families, Groups, groups_of
from xclimprob.projection.intervals import finite_mean
from xclimprob.projection.periods import (
    COVERAGE,
    annual_means,
    between,
    check_covered,
    years_in,
)
from xclimprob.projection.runs import RUN, as_runs, described

TERMS = ["internal", "model", "scenario"]
_DEGREE = 4
# One quartic cannot follow both the slow early rise and the scenarios.
_FIT_FROM = 1950
_FEWEST_YEARS = 30


def agreement(
    obj: xr.DataArray | xr.Dataset,
    *,
    noise: xr.DataArray | float | None = None,
    weights: Any = None,
    families: Families = None,
    variable: str | None = None,
) -> xr.Dataset:
    """The weighted mean change, and the weighted share of models that have its sign."""
    runs = as_runs(obj, variable)
    weight = run_weights(runs, groups_of(runs, families), weights)[0]
    share = weight.sum("member", skipna=False)
    signal = (weight * runs.where(weight > 0, 0)).sum("member", skipna=False)
    some = share.sum("model", skipna=False) > 0
    mean = signal.sum("model", skipna=False).where(some)
    agreeing = share.where(np.sign(signal) == np.sign(mean), 0).sum("model").where(some)
    variables = {
        "mean": described(mean, f"mean {runs.attrs.get('long_name', 'change')}", runs),
        "agreement": described(agreeing, "share of models with the mean's sign", runs, "1"),
    }
    if noise is not None:
        emerged = share.where(abs(signal) > share * noise, 0).sum("model")
        emerged = emerged.where(some & ~np.isnan(noise))
        variables["emerged"] = described(emerged, "share of models beyond the noise", runs, "1")
    return xr.Dataset(variables)


def uncertainty_split(
    obj: xr.DataArray | xr.Dataset,
    baseline: tuple[int, int],
    *,
    window: int = 10,
    families: Families = None,
    variable: str | None = None,
) -> xr.Dataset:
    """Internal, model and scenario variance of ``window``-year means (Hawkins and Sutton 2009)."""
    runs = as_runs(obj, variable)
    if "scenario" not in runs.dims:
        runs = runs.drop_vars("scenario", errors="ignore").expand_dims("scenario")
    first, last = years_in(baseline, "baseline")
    check_covered(runs, first, last, "baseline")
    runs = annual_means(between(runs, min(first, _FIT_FROM), np.inf))
    years = runs["time"].values
    if not 1 <= window <= len(years) // 3 or len(years) < _FEWEST_YEARS:
        raise InputError(
            f"The split needs {_FEWEST_YEARS} years and three windows of data, but there are "
            f"{len(years)} years for window={window}."
        )
    (variance,) = apply_kernel(
        _split,
        [In(runs, ("scenario", *RUN, "time"), working_dtype(runs))],
        [Out(np.float64, {"term": len(TERMS), "time": len(years)})],
        (years >= first) & (years <= last),
        window,
        groups_of(runs, families),
        tile_cells=32,
    )
    variance = variance.assign_coords(term=TERMS, time=years, baseline=f"{first}-{last}")
    units = runs.attrs.get("units")
    fraction = variance / variance.sum("term", skipna=False)
    variables = {
        "variance": described(variance, "variance", runs, f"({units})^2" if units else ""),
        "fraction": described(fraction, "share of the total variance", runs, "1"),
    }
    return xr.Dataset(variables, attrs={"window": window})


def _split(
    runs: np.ndarray, variance: np.ndarray, in_baseline: np.ndarray, window: int, groups: Groups
) -> None:
    with np.errstate(all="ignore"):
        forced, noise = _forced_and_noise(runs, window)
        forced -= forced[..., in_baseline].mean(-1, keepdims=True)
        # Only models that have every scenario count, or the choice of models would pass for one.
        shared = np.where(np.isfinite(forced).all((1, 3)), noise, np.nan)
        weight = weights_in_tile(shared.T[:, None], groups.codes)
        weight = weight[:, 0].T / weight.sum(0).T
        forced = np.nan_to_num(forced)
        mean = np.einsum("cm,csmt->cst", weight, forced)
        spread = np.einsum("cm,csmt->cst", weight, (forced - mean[:, :, None]) ** 2)
        variance[0] = (weight * np.nan_to_num(shared)).sum(1)
        variance[1], variance[2] = spread.mean(1).T, mean.var(1).T


def _forced_and_noise(runs: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The fits, as (cell, scenario, model, time), and the variance about them, as (cell, model)."""
    from xclimprob.kernels.projection.variability import member_means, window_variance

    scenarios, models, members, times, cells = runs.shape
    runs = runs.reshape(-1, members, times, cells)
    means, noise = np.empty((len(runs), times, cells)), np.empty((len(runs), members, cells))
    member_means(runs, means)
    forced = _smooth(means)
    window_variance(runs, forced, noise, window, COVERAGE * window)
    noise = finite_mean(noise, 1).reshape(scenarios, models, cells).mean(0)
    return np.moveaxis(forced.reshape(scenarios, models, times, cells), -1, 0), noise.T


def _smooth(series: np.ndarray) -> np.ndarray:
    """The least-squares quartics of (model, time, cell); NaN for series that miss a tenth."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, series.shape[1]), _DEGREE)
    finite = np.isfinite(series)
    count = finite.sum(1)
    right = basis.T @ np.where(finite, series, 0)
    terms = np.where(count[:, None] == len(basis), np.linalg.inv(basis.T @ basis) @ right, np.nan)
    model, cell = np.nonzero((count / len(basis) >= 0.9) & (count < len(basis)))
    normal = np.tensordot(finite[model, :, cell], basis[:, :, None] * basis[:, None], 1)
    terms[model, :, cell] = np.linalg.solve(normal, right[model, :, cell][..., None])[..., 0]
    return basis @ terms
