"""Bootstrap intervals that resample whole families or whole models."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import special

from xclimprob.engine.apply import In, Out, apply_kernel
from xclimprob.errors import InputError
from xclimprob.kernels.projection import bootstrap as kernels
from xclimprob.projection.families import weights_in_tile
from xclimprob.projection.groups import Families, groups_of
from xclimprob.projection.intervals import BOUNDS, jeffreys, tail_of
from xclimprob.projection.runs import RUN, as_runs, described, labelled

_STATISTICS = ("mean", "median", "quantile", "iqr", "exceedance")
_MOST_DRAWS = 2_000_000
# With fewer units than this on one side of a threshold, resampled probabilities collapse.
_FEWEST_EVENTS = 5


@dataclass(frozen=True)
class _Plan:
    statistic: str | Callable[..., np.ndarray]
    codes: np.ndarray
    draws: int
    tail: float
    seed: int


def bootstrap(
    obj: xr.DataArray | xr.Dataset,
    statistic: str | Callable[..., np.ndarray] = "mean",
    *,
    q: float | xr.DataArray | None = None,
    threshold: float | xr.DataArray | None = None,
    by: str = "family",
    families: Families = None,
    draws: int = 10_000,
    level: float = 0.9,
    seed: int = 0,
    variable: str | None = None,
) -> xr.Dataset:
    """``estimate``, ``interval`` and ``standard_error`` of a statistic of the ensemble."""
    runs = as_runs(obj, variable)
    setting = _setting(statistic, q, threshold)
    if not 100 <= draws <= _MOST_DRAWS:
        raise InputError(f"draws must be from 100 to {_MOST_DRAWS:,}, not {draws:,}.")
    groups = groups_of(runs, families, by)
    plan = _Plan(statistic, groups.codes, int(draws), tail_of(level), seed)
    estimate, interval, error = apply_kernel(
        _bootstrap_tile,
        [In(runs, RUN, np.float64), In(setting, (), np.float64)],
        [Out(np.float64), Out(np.float64, {"bound": 2}), Out(np.float64)],
        plan,
        tile_cells=256,
    )
    name = statistic if isinstance(statistic, str) else getattr(statistic, "__name__", "function")
    units = "1" if name == "exceedance" else "" if callable(statistic) else None
    variables = {
        "estimate": described(estimate, name, runs, units),
        "interval": described(interval, f"{level:.0%} bootstrap interval", runs, units),
        "standard_error": described(error, "bootstrap standard error", runs, units),
    }
    attrs = {"statistic": name, "resampled": by, "draws": draws, "level": level, "seed": seed}
    return xr.Dataset(variables, {"bound": BOUNDS}, attrs)


def _setting(
    statistic: object, q: float | xr.DataArray | None, threshold: float | xr.DataArray | None
) -> xr.DataArray:
    """The quantile level or the threshold, whichever the statistic takes."""
    if not callable(statistic) and statistic not in _STATISTICS:
        raise InputError(f"statistic is a function or one of {_STATISTICS}, not {statistic!r}.")
    for name, value, owner in (("q", q, "quantile"), ("threshold", threshold, "exceedance")):
        if (value is None) == (statistic == owner):
            raise InputError(f'{name}= and the statistic "{owner}" go together.')
    if threshold is not None:
        return labelled(threshold, "threshold")
    if q is None:
        return xr.DataArray(0.5)
    if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise InputError(f"q is a fraction from 0 to 1, not {q}.")
    return labelled(q, "quantile")


def _bootstrap_tile(
    runs: np.ndarray,
    setting: np.ndarray,
    estimate: np.ndarray,
    interval: np.ndarray,
    error: np.ndarray,
    plan: _Plan,
) -> None:
    """Every cell with the same number of units gets the same draws, whatever the chunking."""
    weight = weights_in_tile(runs, plan.codes)
    owner = np.repeat(plan.codes, runs.shape[1])
    model = np.repeat(np.arange(len(runs)), runs.shape[1])
    runs, weight = runs.reshape(len(owner), -1), weight.reshape(len(owner), -1)
    counts_for = functools.lru_cache(maxsize=4)(functools.partial(_counts, plan))
    estimate[:] = interval[:] = error[:] = np.nan
    for cell in np.flatnonzero(weight.any(axis=0) & ~np.isnan(setting)):
        used = np.flatnonzero(weight[:, cell])
        used = used[np.argsort(runs[used, cell], kind="stable")]
        present = np.bincount(owner[used]) > 0
        units = int(present.sum())
        sample = _Sample(
            runs[used, cell], weight[used, cell] * units, np.cumsum(present)[owner[used]] - 1
        )
        estimate[cell], offset, replicates = _resample(
            sample, counts_for(units), setting[cell], plan
        )
        if units < 2:
            continue
        error[cell] = replicates.std()
        if plan.statistic == "exceedance" and _is_rare(estimate[cell], units):
            interval[:, cell] = jeffreys(estimate[cell], units, plan.tail)
            continue
        related = np.count_nonzero(np.bincount(model[used])) > units
        tail = _expanded(plan.tail, units) if related else plan.tail
        interval[:, cell] = _percentiles(replicates, tail) + offset


@dataclass(frozen=True)
class _Sample:
    """One cell's runs in rising order, with each one's unit and its share of that unit."""

    values: np.ndarray
    shares: np.ndarray
    owners: np.ndarray


def _counts(plan: _Plan, units: int) -> np.ndarray:
    counts = np.zeros((units, plan.draws), np.uint8)
    kernels.draw_counts(counts, plan.seed)
    return counts


def _resample(
    sample: _Sample, counts: np.ndarray, setting: float, plan: _Plan
) -> tuple[float, float, np.ndarray]:
    """The estimate, and an offset with the replicates about it, which are then fine in float32."""
    statistic, units = plan.statistic, len(counts)
    if callable(statistic):
        return _function_replicates(statistic, sample, counts, plan.seed)
    replicates = np.zeros(plan.draws, np.float32)
    if statistic in ("mean", "exceedance"):
        values = sample.values if statistic == "mean" else sample.values > setting
        means = np.bincount(sample.owners, sample.shares * values)
        centre = means.mean()
        kernels.mean_replicates(means - centre, counts, replicates)
        return centre, centre, replicates
    terms = ((0.75, 1.0), (0.25, -1.0)) if statistic == "iqr" else ((setting, 1.0),)
    estimate = offset = 0.0 if statistic == "iqr" else sample.values[0]
    gaps, mass = np.diff(sample.values), np.cumsum(sample.shares[:-1])
    for q, sign in terms:
        kernels.add_quantile_replicates(
            sample.values, sample.shares, sample.owners, counts, q, sign, replicates
        )
        estimate += sign * gaps @ np.clip(q * (units - 1) + 1 - mass, 0, 1)
    return estimate, offset, replicates


def _function_replicates(
    function: Callable[..., np.ndarray], sample: _Sample, counts: np.ndarray, seed: int
) -> tuple[float, float, np.ndarray]:
    """A function takes no weights, so one run, picked by its share, stands for a drawn unit."""
    units, draws = counts.shape
    order = np.argsort(sample.owners, kind="stable")
    values, edges = sample.values[order], np.cumsum(sample.shares[order])[:-1]
    random = np.random.default_rng(seed)
    vectorised = _takes_axis(function)

    def evaluate(drawn: np.ndarray) -> np.ndarray:
        if len(values) > units:
            drawn = np.searchsorted(edges, drawn + random.random(drawn.shape))
        if vectorised:
            return np.asarray(function(values[drawn], axis=-1), float)
        return np.array([function(row) for row in values[drawn]], float)

    everyone = np.tile(np.arange(units), (1000 if len(values) > units else 1, 1))
    drawn = np.repeat(np.tile(np.arange(units), draws), counts.T.ravel())
    return evaluate(everyone).mean(), 0.0, evaluate(drawn.reshape(draws, units))


def _takes_axis(function: Callable[..., np.ndarray]) -> bool:
    try:
        return "axis" in inspect.signature(function).parameters
    except ValueError:  # Built-ins such as max have no signature.
        return False


def _is_rare(probability: float, units: int) -> bool:
    return min(probability, 1 - probability) * units < _FEWEST_EVENTS - 1e-9


def _expanded(tail: float, units: int) -> float:
    """An expanded tail, since plain percentiles of a dozen families are too narrow."""
    return special.ndtr(np.sqrt(units / (units - 1)) * special.stdtrit(units - 1, tail))


def _percentiles(replicates: np.ndarray, tail: float) -> np.ndarray:
    """Two selections, as numpy vectorises a partition only for a single rank."""
    low = round(tail * (len(replicates) - 1))
    replicates.partition(low)
    lower, rest = replicates[low], replicates[low:]
    rest.partition(len(rest) - 1 - low)
    return np.array([lower, rest[-1 - low]], float)
