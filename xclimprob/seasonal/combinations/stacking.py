"""Weights for pooling whole forecasts, from how each pool scored in other years."""

import itertools
import math
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import subject_of
from xclimprob.cube.space.places import area_weights, place_of
from xclimprob.cube.time.folds import Folds
from xclimprob.cube.time.periods import periods_of
from xclimprob.cube.time.time_of_year import other_blocks
from xclimprob.engine.apply import In, Out
from xclimprob.forecast.edges import record_edges
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import FEWEST_YEARS, Plan

_MOST_CANDIDATES = 70


def lattice(count: int) -> xr.DataArray:
    """Evenly spaced weights that sum to one, each part alone among them."""
    fitting = (n for n in range(1, 21) if math.comb(n + count - 1, n) <= _MOST_CANDIDATES)
    parts = max(fitting, default=1)
    picks = itertools.combinations_with_replacement(range(count), parts)
    shares = [np.bincount(pick, minlength=count) / parts for pick in picks]
    return xr.DataArray(shares, dims=("candidate", "model"))


def posterior_mean(
    candidates: xr.DataArray, loss: xr.DataArray, evidence: xr.DataArray
) -> xr.DataArray:
    """The candidates' mean under the likelihood ``loss ** -evidence``."""
    loss = loss + 1e-300
    likelihood = (loss.min("candidate") / loss) ** evidence + 1e-12
    return xr.dot(likelihood, candidates, dim="candidate") / likelihood.sum("candidate")


def skill_weights(
    below: xr.DataArray, observed: xr.DataArray, edges: xr.DataArray | Sequence[float], folds: Folds
) -> xr.DataArray:
    """Each time's weights, by the ranked probability score over its training years and all places.

    ``below`` holds each part's probability of staying below each ``edge``. The edges are amounts,
    or else the levels of a climatology, which every fold takes from its own years.

    Cross-validated parts were fitted on the year that is left out here, and weights that could
    follow one place would find that trace and pass it off as skill. So all places share them, and
    they leave equal only as fast as the evidence grows.
    """
    levels = () if isinstance(edges, xr.DataArray) else tuple(edges)
    amounts = edges if isinstance(edges, xr.DataArray) else xr.DataArray(list(edges), dims="edge")
    amounts = amounts.broadcast_like(observed["time"].reset_coords(drop=True))
    parts, times = below.sizes["model"], {"time": below.sizes["time"]}
    products, years = folds.apply(
        _error_products,
        [
            In(below, ["model", "edge", "time"], float),
            In(observed, ["time"], float),
            In(amounts, ["edge", "time"], float),
        ],
        [Out(float, {**times, "model": parts, "other": parts}), Out(float, times)],
        levels,
        tile_cells=1024,
    )
    place = list(place_of(below).dims)
    return _weights((products * area_weights(below).variable).sum(place), years, place)


def day_weights(
    below: xr.DataArray,
    observed: xr.DataArray,
    record: xr.DataArray,
    edges: xr.DataArray | Sequence[float],
    validation: str,
) -> xr.DataArray:
    """The same for days and weeks, from the other years. ``record`` gives the climatology."""
    periods, place = periods_of(below), list(place_of(below).dims)
    observed = observed.assign_coords(time=below["time"].variable)
    if isinstance(edges, xr.DataArray):
        happened = (observed <= edges).where(edges.notnull())
    else:
        about = (
            below.isel(model=0).coords.to_dataset().assign_attrs(subject_of(record).subject_attrs())
        )
        climate = record_edges(record, about, edges, None)
        happened = (observed < climate.values) + (observed == climate.values) * climate.share
    errors = (below - happened).where(observed.notnull()).reset_coords(drop=True)
    scored = errors.notnull().all(["model", "edge"])
    errors = errors.where(scored, 0) * area_weights(below).variable ** 0.5
    products = xr.dot(errors, errors.rename(model="other"), dim=["edge", *place])
    which, clear = other_blocks(periods, validation)
    usable = xr.DataArray(clear.astype(float), dims=("block", "time"))
    # Targets that are under a window or a week apart count as one.
    apart = np.unique(periods.day_numbers // max(periods.longest_days or 1, 7)).size / len(periods)
    cases = xr.dot(usable, scored, dim="time") * apart
    weights = _weights(xr.dot(usable, products, dim="time"), cases, place)
    return weights.isel(block=xr.DataArray(which, {"time": below["time"].variable}, "time"))


def _weights(total: xr.DataArray, years: xr.DataArray, place: list[Hashable]) -> xr.DataArray:
    parts = total.sizes["model"]
    candidates = lattice(parts)
    # A pool's squared error is a quadratic form in its weights.
    loss = xr.dot(candidates, total, candidates.rename(model="other"), dim=["model", "other"])
    # Places share their weather, so n of them count as √n; a squared error's exponent is half.
    evidence = years.sum(place) / (years > 0).sum(place).clip(min=1) ** 0.5 / 2
    # The more parts, the more chances for one to look good by luck.
    evidence = evidence / max(parts - 1, 1) ** 0.5
    return posterior_mean(candidates, loss.clip(min=0), evidence).reset_coords(drop=True)


def _error_products(
    below: Array,
    observed: Array,
    edges: Array,
    products: Array,
    years: Array,
    plans: Sequence[Plan],
    levels: tuple[float, ...],
) -> None:
    """Sums of one part's error times another's, over the training years that all parts cover."""
    known = np.isfinite(observed)
    scored = known & np.isfinite(below).all(axis=(0, 1)) & ~np.isnan(edges).any(axis=0)
    for plan in plans:
        for time, trained in zip(plan.times, plan.mask, strict=True):
            rows = plan.rows[trained]
            past = observed[rows]
            if levels:
                # Tied years share the categories that their ranks span.
                less, equal = (past < past[:, None]).sum(1), (past == past[:, None]).sum(1)
                ranks = np.array(levels)[:, None, None] * known[rows].sum(axis=0)
                happened = ((ranks - less) / equal.clip(1)).clip(0, 1)
            else:
                happened = past <= edges[:, rows]
            usable = scored[rows] & (scored[rows].sum(axis=0) >= FEWEST_YEARS)
            errors = np.where(usable, below[:, :, rows] - happened, 0)
            products[time] = np.einsum("metc,oetc->moc", errors, errors)
            years[time] = usable.sum(axis=0)
