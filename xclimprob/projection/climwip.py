"""Weights for performance and independence (Knutti et al. 2017, Brunner et al. 2020)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.roles import as_cube
from xclimprob.cube.space.regrid import regrid
from xclimprob.cube.time.matching import match_observations
from xclimprob.cube.time.periods import months_of
from xclimprob.engine.graph import for_blocks
from xclimprob.errors import InputError
from xclimprob.projection.change import change
from xclimprob.projection.climwip_fit import ROWS, Recipe, fit_weights
from xclimprob.projection.distances import pair_distances
from xclimprob.projection.groups import Families, groups_of
from xclimprob.projection.periods import period_mean, steps_of, window_of, years_in
from xclimprob.projection.runs import (
    area_average,
    as_runs,
    described,
    flattened,
    matched,
    model_of_run,
)
from xclimprob.projection.units import in_units_of

_TARGET_YEARS = 20


def climwip_weights(
    obj: xr.DataArray | xr.Dataset,
    obs: xr.DataArray | xr.Dataset,
    *,
    period: tuple[int, int] | None = None,
    target: xr.DataArray | None = None,
    performance: Mapping[str, float] | None = None,
    independence: Mapping[str, float] | None = None,
    performance_sigma: float | None = None,
    independence_sigma: float | None = None,
    families: Families = None,
) -> xr.DataArray:
    """Weights along ``model``, with each model's distance and repetition as coordinates."""
    cubes, observed = _diagnostics(obj, obs)
    observed, period = _with_climatologies(observed, period)
    shares = [_shares(given, cubes) for given in (performance, independence)]
    if performance is None:
        shares[0] = {name: float(name in observed) for name in cubes}
    if missing := [name for name, share in shares[0].items() if share and name not in observed]:
        raise InputError(f"obs has no {missing[0]!r} to judge performance by.")
    cubes = {name: cube for name, cube in cubes.items() if shares[0][name] or shares[1][name]}
    sigmas = (performance_sigma, independence_sigma)
    if not cubes or any(sigma is not None and not sigma > 0 for sigma in sigmas):
        raise InputError("ClimWIP needs a diagnostic that contributes, and positive sigmas.")
    runs = next(iter(cubes.values()))
    if target is None and None in sigmas:
        target = _default_target(runs, _years(runs, next(iter(observed.values())), period))
    fields = [_fields(cube, observed.get(name), period) for name, cube in cubes.items()]
    groups = groups_of(runs, families)
    recipe = Recipe(
        tuple(shares[0][name] for name in cubes),
        tuple(shares[1][name] for name in cubes),
        *sigmas,
        model_of_run(runs),
        groups.codes,
    )
    rows = _each_scenario(fields, _model_targets(target, runs), recipe)
    labels = {name: runs[name].variable for name in ("model", "scenario") if name in runs.coords}
    weight, *details = rows.assign_coords(labels).assign_coords(family=("model", groups.names))
    coords = {name: row.variable for name, row in zip(ROWS[1:], details, strict=True)}
    coords |= {name: coords[name].isel(model=0) for name in ROWS[3:]}
    coords["effective_size"] = 1 / (weight.variable**2).sum("model", skipna=False)
    weight = described(weight.assign_coords(coords), "weight", runs, "1")
    return weight.rename("weight").assign_attrs(by="climwip")


def climwip_distances(
    obj: xr.DataArray | xr.Dataset,
    obs: xr.DataArray | xr.Dataset,
    *,
    period: tuple[int, int] | None = None,
) -> xr.Dataset:
    """For each diagnostic of one scenario, RMS distances ``to_obs`` and ``between`` runs."""
    cubes, observed = _diagnostics(obj, obs)
    observed, period = _with_climatologies(observed, period)
    runs = next(iter(cubes.values()))
    if "scenario" in runs.dims:
        raise InputError("Distances are for one scenario; choose it with .sel(scenario=...).")
    distances = np.stack(
        [pair_distances(_fields(cube, observed.get(name), period)) for name, cube in cubes.items()]
    )
    variables = {
        "to_obs": (("diagnostic", "run"), distances[:, :-1, -1]),
        "between": (("diagnostic", "run", "other_run"), distances[:, :-1, :-1]),
    }
    names = runs["model"].values[model_of_run(runs)]
    return xr.Dataset(variables, {"diagnostic": list(cubes), "model_name": ("run", names)})


def _diagnostics(obj: Any, obs: Any) -> tuple[dict[str, xr.DataArray], dict[str, xr.DataArray]]:
    if isinstance(obj, xr.DataArray):
        name = str(obj.name or "value")
        chosen = name if isinstance(obs, xr.Dataset) and name in obs else None
        return {name: as_runs(obj)}, {name: as_cube(obs, variable=chosen)}
    most = max((array.ndim for array in obj.values()), default=0)
    names = [name for name, array in obj.items() if "model" in array.dims or array.ndim == most]
    cubes = {str(name): as_runs(obj[name]) for name in names}
    if isinstance(obs, xr.DataArray):
        obs = obs.to_dataset(name=next(iter(cubes)) if len(cubes) == 1 else obs.name or "value")
    observed = {name: as_cube(obs[name]) for name in cubes if name in obs}
    if not observed:
        raise InputError(f"obs has none of the diagnostics {list(cubes)}; name them alike.")
    return cubes, observed


def _with_climatologies(
    observed: dict[str, xr.DataArray], period: Any
) -> tuple[dict[str, xr.DataArray], Any]:
    """One step that spans whole years is already their mean, and says which years to compare."""
    means = {}
    for name, obs in observed.items():
        length, rest = divmod(months_of(obs) or 0, 12)
        if length > 1 and not rest and obs.sizes.get("time") == 1:
            first = int(steps_of(obs).years[0])
            own = first, first + length - 1
            if period is not None and years_in(period) != own:
                raise InputError(f"obs is the mean of {own[0]}-{own[1]}, not of {period}.")
            means[name], period = obs.isel(time=0, drop=True).drop_vars("months"), own
    return observed | means, period


def _shares(given: Mapping[str, float] | None, cubes: Mapping[str, Any]) -> dict[str, float]:
    if given is None:
        return dict.fromkeys(cubes, 1.0)
    if given.keys() - cubes.keys() or not all(share >= 0 for share in given.values()):
        raise InputError(f"Contributions are numbers of 0 or more for {list(cubes)}, not {given}.")
    return {name: float(given.get(name, 0)) for name in cubes}


def _years(runs: xr.DataArray, obs: xr.DataArray | None, period: Any) -> Any:
    """The period to compare: as given, or the years that both have."""
    if period is not None or "time" not in runs.dims:
        return period
    if obs is None or "time" not in obs.dims:
        raise InputError("Say which years the observations are for, with period=(first, last).")
    years = np.intersect1d(steps_of(runs).years, steps_of(obs).years)
    if not len(years):
        raise InputError("The models and the observations have no year in common.")
    return int(years[0]), int(years[-1])


def _fields(runs: xr.DataArray, obs: xr.DataArray | None, period: Any) -> xr.DataArray:
    """Each run's climatology along ``member``, followed by the observed one or NaN."""
    years, fields = _years(runs, obs, period), runs
    anomalies = {quantity_of(a).difference == "anomaly" for a in (runs, obs) if a is not None}
    if len(anomalies) > 1:
        raise InputError(
            "Only one of the models and obs holds anomalies, so their climates cannot be "
            "compared. Compare their .prob.trend, or take .prob.anomalies of both."
        )
    if obs is not None and "time" in obs.dims:
        if years is None:
            raise InputError("obs is a series but the models are not; give period=(first, last).")
        if "time" in runs.dims and {months_of(runs), months_of(obs)} - {None, 1, 12}:
            obs = match_observations(obs, runs)
        obs = in_units_of(obs, runs)
        obs = period_mean(obs, window_of(obs, years)).assign_attrs(obs.attrs)
    if "time" in runs.dims:
        fields = period_mean(runs, window_of(runs, years))
    fields = flattened(fields, runs)
    blank = xr.full_like(fields.isel(member=0), np.nan, float)
    if obs is not None:
        obs = regrid(in_units_of(obs, runs), runs).reset_coords(drop=True)
        if extra := set(obs.dims) - set(blank.dims):
            raise InputError(f"obs has dimensions that the models lack: {extra}. Average them.")
        blank = obs.reindex_like(blank).broadcast_like(blank)
    last = blank.variable.set_dims({**fields.sizes, "member": 1}).astype(
        np.result_type(fields, "f4")
    )
    return xr.DataArray(xr.Variable.concat([fields.variable, last], "member"), fields.coords)


def _default_target(runs: xr.DataArray, years: Any) -> xr.DataArray:
    last = int(steps_of(runs).years.max()) if "time" in runs.dims else 0
    if years is None or last - _TARGET_YEARS < years[1]:
        raise InputError(
            "The sigmas are chosen by how well the weights predict a future change. Pass that "
            "as target=cube.prob.change(...), or give performance_sigma= and independence_sigma=."
        )
    last = min(last, max(2100, years[1] + _TARGET_YEARS))
    return change(runs, (last - _TARGET_YEARS + 1, last), years)


def _model_targets(target: xr.DataArray | None, runs: xr.DataArray) -> xr.DataArray:
    """One number for each model and scenario: the area mean of its members' mean."""
    if target is None:
        return xr.DataArray(np.full(runs.sizes["model"], np.nan), dims="model")
    target = as_runs(target).drop_vars("variant", errors="ignore").mean("member")
    target = area_average(matched(target, runs, "target"))
    if extra := set(target.dims) - {"model"} - ({"scenario"} & set(runs.dims)):
        raise InputError(f"target must have one value a model and place; select along {extra}.")
    return target


def _each_scenario(
    fields: list[xr.DataArray], target: xr.DataArray, recipe: Recipe
) -> xr.DataArray:
    """``ROWS`` × model, for each scenario if there are several."""
    if "scenario" in fields[0].dims:
        parts = []
        for at in range(fields[0].sizes["scenario"]):
            *chosen, aim = (a.isel(scenario=at, missing_dims="ignore") for a in (*fields, target))
            parts.append(_each_scenario(chosen, aim, recipe))
        return xr.concat(parts, "scenario").transpose("row", ...)
    distances = np.stack([pair_distances(field) for field in fields])
    sizes = {"row": len(ROWS), "model": target.size}
    if isinstance(distances, np.ndarray) and target.chunks is None:
        return xr.DataArray(fit_weights(distances, target.values, recipe), dims=list(sizes))
    inputs = [xr.Variable(("diagnostic", "run", "other"), distances), target.variable]
    rows = for_blocks(fit_weights, inputs, {}, recipe).array(list(sizes), sizes, float)
    return xr.DataArray(rows, dims=list(sizes))
