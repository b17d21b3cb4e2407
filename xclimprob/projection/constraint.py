"""Observational constraints: future change regressed on an observable, across models."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.roles import as_cube
from xclimprob.cube.space.places import place_of
from xclimprob.cube.space.regrid import regrid
from xclimprob.engine.apply import In, Out, apply_kernel
from xclimprob.errors import DataWarning, InputError
from xclimprob.forecast.bounds import is_bounded, limits_of, raised
from xclimprob.forecast.climatology import fit_scale
from xclimprob.forecast.dataset import describe, new_forecast
from xclimprob.kernels.censoring import uncensored_runs
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.projection import constraint as kernels
from xclimprob.projection.change import trend
from xclimprob.projection.groups import Families, groups_of
from xclimprob.projection.periods import steps_of
from xclimprob.projection.runs import RUN, area_average, as_runs, bare_as_models, described, matched
from xclimprob.projection.units import difference_factor, in_units_of

_OUTPUTS = ("mu", "sigma", "dof", "slope", "correlation")
# Standard deviations from the models beyond which a mistake in units is the likely cause.
_FAR = 4
_TREND_FROM = 1981


def constrain(
    obj: xr.DataArray | xr.Dataset,
    past: xr.DataArray | xr.Dataset,
    observed: xr.DataArray | float,
    *,
    error: xr.DataArray | float = 0.0,
    variability: xr.DataArray | float = 0.0,
    families: Families = None,
    variable: str | None = None,
) -> xr.Dataset:
    """A Student t forecast of what the real climate will do, given its ``observed`` past."""
    future = as_runs(obj, variable)
    observable = observable_of(past, future)
    value = _observation(observed, observable)
    spread = np.hypot(error, variability) * difference_factor(
        xr.DataArray(observed), observable.attrs.get("units")
    )
    _warn_if_far(value, observable)
    forecast = regress_on(future, observable, value, xr.DataArray(spread), families)
    name = describe(observable)[0] or "past"
    over = (
        f" over {observable['trend_period'].item()}" if "trend_period" in observable.coords else ""
    )
    return forecast.assign_attrs(
        conditional_on=f"the real climate following the models' link to the observed {name}{over}",
        free_running="true",
    )


def trends_of(
    cube: xr.DataArray, obs: xr.DataArray, years: tuple[int, int] | None = None
) -> tuple[xr.DataArray, xr.DataArray]:
    """``past`` and ``observed``: trends at each place, or for one series, of a grid's mean.

    By default they run from 1981, after the aerosols' strongest rise, to the last whole year.
    """
    obs = as_cube(obs)
    if years is None:
        steps = steps_of(obs)
        whole = steps.years[steps.slots == steps.slots.max()]
        years = max(_TREND_FROM, int(steps.years.min())), int(whole.max())
    past = trend(cube, years)
    if place_of(obs).kind == "none" and place_of(past).kind == "grid":
        past = area_average(past)
    return past, trend(obs, years)


def observable_of(past: xr.DataArray | xr.Dataset, future: xr.DataArray) -> xr.DataArray:
    """The observable of each of the future's runs: one for all places, or one for each."""
    observable = bare_as_models(as_cube(past))
    if "model" not in observable.dims or "time" in observable.dims:
        raise InputError(
            "past must hold one number for each model, such as cube.prob.trend((1981, 2024)); "
            f"it has the dimensions {observable.dims}."
        )
    observable = matched(observable, future, "past")
    if place_of(future).kind != "none":
        observable = regrid(observable, future)
    if "member" not in observable.dims:
        observable = observable.expand_dims(member=future.sizes["member"])
    return observable


def regress_on(
    future: xr.DataArray,
    observable: xr.DataArray,
    value: xr.DataArray,
    spread: xr.DataArray,
    families: Families,
) -> xr.Dataset:
    """The forecast at an observed ``value`` whose own standard error is ``spread``."""
    if future.sizes["model"] < kernels.FEWEST_MODELS:
        raise InputError(
            f"A constraint needs at least {kernels.FEWEST_MODELS} models, "
            f"not {future.sizes['model']}."
        )
    groups = groups_of(future, families)
    scale, values = _scale_of(future), future
    if scale:
        values, power = raised(future, scale["power"]), scale["power"].reset_coords(drop=True)
        if _is_alike(observable, future):
            # The same scale for both keeps a proportional link straight.
            spread = (raised(value + spread, power) - raised(value - spread, power)) / 2
            observable, value = raised(observable, power), raised(value, power)
    others = (array.reset_coords(drop=True) for array in (observable, value, spread))
    inputs = [
        In(a, core, float) for a, core in zip((values, *others), (RUN, RUN, (), ()), strict=True)
    ]
    if scale and (limits := limits_of(future)):
        edges = scale["lower_bound"], scale["upper_bound"], xr.DataArray(limits.step)
        inputs += [In(raised(edge.reset_coords(drop=True), power), (), float) for edge in edges]
    (rows,) = apply_kernel(
        _censored if scale else kernels.constrain,
        inputs,
        [Out(np.float64, {"output": len(_OUTPUTS)})],
        groups.codes,
        groups.count,
    )
    variables = dict(zip(_OUTPUTS, rows, strict=True))
    variables["slope"] = described(variables["slope"], "slope on the observable", future, "")
    variables["correlation"] = described(
        variables["correlation"], "correlation with the observable", future, "1"
    )
    return new_forecast(variables | scale, like=future, method="constrain")


def _censored(y: Array, x: Array, value: Array, spread: Array, *rest: Any) -> None:
    """The regression of what the bounds hide, since many runs may lie on one."""
    lower, upper, step, out, *groups = rest
    weight = np.isfinite(y) / np.isfinite(y).sum(1, keepdims=True).clip(1)
    runs = np.where(weight > 0, y, np.nan).reshape(-1, len(step))
    latent, hidden = uncensored_runs(runs, weight.reshape(runs.shape), lower, upper, step)
    kernels.constrain(latent.reshape(y.shape), x, value, spread, out, *groups)
    out[1] = np.sqrt(out[1] ** 2 + hidden)


def _scale_of(future: xr.DataArray) -> dict[str, xr.DataArray]:
    """The bounds that all runs keep, and the power that suits the models; or nothing."""
    if (limits := limits_of(future)) is None:
        return {}
    kept = fit_scale(future.astype(float), RUN, limits)
    power = fit_scale(future.astype(float).mean("member"), ["model"], limits)["power"]
    kept["power"] = power.where(kept["lower_bound"] == 0, 1)
    return {str(name): array for name, array in kept.items()}


def _is_alike(observable: xr.DataArray, future: xr.DataArray) -> bool:
    past, later = quantity_of(observable), quantity_of(future)
    return is_bounded(past) and past.same_as(later) is not False


def _observation(observed: xr.DataArray | float, observable: xr.DataArray) -> xr.DataArray:
    if not isinstance(observed, xr.DataArray | xr.Dataset):
        if np.ndim(observed) or not np.isfinite(observed):
            raise InputError(f"observed must be a finite number or a DataArray, not {observed}.")
        return xr.DataArray(float(observed))
    value = as_cube(observed)
    if "time" in value.dims:
        raise InputError(
            "observed must be the same measure as past, not a series. For a trend, pass "
            "obs.prob.trend((first, last))."
        )
    for name in ("trend_period", "period", "baseline"):
        if all(name in array.coords and not array[name].ndim for array in (value, observable)):
            ours, theirs = value[name].item(), observable[name].item()
            if ours != theirs:
                raise InputError(f"observed is for {ours} but past for {theirs}; use the same.")
    if place_of(value).kind != "none":
        if place_of(observable).kind == "none":
            raise InputError("past has one number a run, so observed must be one number too.")
        value = regrid(value, observable)
    elif place_of(observable).kind != "none":
        raise InputError(
            "past varies by place but observed is one number. Average past over the same area, "
            "or give an observation for each place."
        )
    return in_units_of(value, observable)


def _warn_if_far(value: xr.DataArray, observable: xr.DataArray) -> None:
    if value.chunks is not None or observable.chunks is not None:
        return
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        distance = (abs(value - observable.mean(RUN)) / observable.std(RUN)).median().item()
    if distance > _FAR:
        warnings.warn(
            f"observed is {distance:.0f} standard deviations from the models, so the constraint "
            "extrapolates. Check that its units and years are those of past.",
            DataWarning,
            stacklevel=4,
        )
