"""Each fold's fitted climatology: the forecast that knows only the training years."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.time.folds import Folds, along_time, folds_of
from xclimprob.cube.time.periods import in_days
from xclimprob.engine.apply import In, Out, apply_kernel, working_dtype
from xclimprob.errors import InputError
from xclimprob.forecast.bounds import Limits, limits_in
from xclimprob.forecast.dataset import CLIMATOLOGY, SCALE, STUDENT, new_forecast
from xclimprob.kernels.climatology import Rule, bounded_climatology, plain_climatology
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.compiler.lanes import LANES
from xclimprob.kernels.folds import FEWEST_YEARS, Plan

# The mean and sd of the prior on the power. Rain is nearly always skewed, and the rest may be.
_RAIN_POWER, _OTHER_POWER = (0.4, 0.35), (1.0, 0.5)
_BOUNDED = (*STUDENT, "power", "lower_bound", "dry_share", "upper_bound")
# A share of the years that only rounding keeps from being all of them.
_ALL_YEARS = 0.99999
# With over this share of the years on a bound, the climatology counts as up to so many of the rest.
MANY_YEARS, _PRIOR_YEARS = 1 / 3, 4.0


def fit_climatology(
    record: xr.DataArray, folds: Folds, limits: Limits | None
) -> dict[str, xr.DataArray]:
    """Fit every fold of a record along ``training_time``; the results have no time labels."""
    years = In(record, ["training_time"], working_dtype(record))
    if limits is None:
        out = Out(working_dtype(record), {"time": len(folds.times)})
        results = folds.apply(plain_climatology, [years], [out] * 3, lanes=LANES)
    else:
        inputs, outputs, options = _arguments(years, limits, "time", len(folds.times))
        results = folds.apply(_bounded, inputs, outputs, *options, lanes=LANES)
    climate = dict(zip(_BOUNDED, results, strict=False))
    return climate | _with_overlap(climate, folds) if folds.times.width > 1 else climate


def _with_overlap(climate: dict[str, xr.DataArray], folds: Folds) -> dict[str, xr.DataArray]:
    """Periods that share years say less of the mean and spread than their number suggests."""
    from xclimprob.kernels.seasonal.decadal import spread_gain

    overlap, count = folds.training_times.overlap, climate["dof"] + 1
    cases = (count / overlap + 1 / 3).clip(min=2)
    widening = (cases + 1) / (cases - 1) * (count - 1) / (count + 1)
    return {"sigma": climate["sigma"] * widening**0.5, "dof": (cases - 1) * spread_gain(overlap)}


def fit_scale(values: xr.DataArray, dims: Sequence[Hashable], limits: Limits) -> xr.Dataset:
    """The power and the bounds that suit all the values along ``dims``, as if they were years."""
    limits = replace(
        limits, upper=xr.DataArray(np.inf) if limits.upper is None else limits.upper.max()
    )
    inputs, outputs, options = _arguments(
        In(values, dims, working_dtype(values)), limits, "fold", 1
    )
    rows, zero = np.arange(np.prod([values.sizes[dim] for dim in dims])), np.zeros(1, np.intp)
    whole = (Plan(rows, rows, zero, zero - 1, zero, zero),)
    results = apply_kernel(_bounded, inputs, outputs, whole, *options, lanes=LANES)
    return xr.Dataset(dict(zip(_BOUNDED, results, strict=True)))[list(SCALE)].isel(fold=0)


def _arguments(years: In, limits: Limits, dim: str, size: int) -> tuple[list[In], list[Out], tuple]:
    inputs = [years, In(limits.lower, (), years.dtype)]
    if (upper := limits.upper) is not None:
        upper = upper.reset_coords(drop=True).drop_vars(dim, errors="ignore")
        upper = upper if dim in upper.dims else upper.expand_dims({dim: size})
        inputs.append(In(upper, [dim], years.dtype))
    rain = limits.rainfall != "no"
    rule = Rule(rain, limits.rainfall == "declared", *(_RAIN_POWER if rain else _OTHER_POWER))
    outputs = [Out(working_dtype(years.array), {dim: size})] * (len(_BOUNDED) - (upper is None))
    return inputs, outputs, (rule, limits.stated, limits.step)


def _bounded(observed: Array, floor: Array, *arguments: Any) -> None:
    *arrays, plans, rule, stated, step = arguments
    bounded_climatology(observed.reshape(-1, len(floor)), floor, *arrays, plans, rule)
    capped = len(arrays) > len(_BOUNDED)
    mu, sigma, dof, power, lower, dry, *upper = arrays[capped:]
    if stated and ((lower < floor).any() or (capped and (upper[0] > arrays[0]).any())):
        raise InputError(
            "The observations pass the bounds that you gave. Give bounds in the observations' "
            "units, or mask the values that cannot be."
        )
    if step and (stuck := np.abs(dry) > _ALL_YEARS).any():
        from scipy.special import stdtrit

        # What n years never showed has the chance 1 / (2n + 2), by Jeffreys's prior.
        freedom, which = np.unique(dof[stuck], return_inverse=True)
        score = stdtrit(freedom, 0.5 / (freedom + 2))[which]
        bound = (np.where(dry > 0, lower, upper[0]) if capped else lower)[stuck]
        # So far out, the mean excess is about half of the scale.
        mu[stuck] = bound + np.sign(dry[stuck]) * score * 2 * step
        sigma[stuck], power[stuck] = 2 * step, 1


def tempered(
    fitted: dict[str, xr.DataArray], climate: Mapping[Any, xr.DataArray]
) -> dict[str, xr.DataArray]:
    """Draw a fit towards its climatology where few years are off the bound, as in a desert.

    Only those years tell of the signal, and a few can match a predictor by luck.
    """
    dry = climate.get("dry_share")
    if dry is None or (dry.chunks is None and not (np.abs(dry.values) > MANY_YEARS).any()):
        return fitted
    names = STUDENT if "mu" in fitted else ("value",)
    main = fitted[names[0]]
    core = {dim: size for dim, size in main.sizes.items() if dim == "quantile"}
    inputs = [In(fitted[name], list(core), main.dtype) for name in names]
    inputs += [In(climate[name], (), main.dtype) for name in (*CLIMATOLOGY, "dry_share")]
    kernel, more = (_quantiles, [main["quantile"].values]) if core else (_student, [])
    results = apply_kernel(kernel, inputs, [Out(main.dtype, core)] * len(names), *more)
    for name, result in zip(names, results, strict=True):
        fitted = fitted | {name: result.transpose(*main.dims, ...)}
    return fitted


def _distrust(dry: Array, dof: Array) -> Array:
    """The climatology's share, from the share of years on the bound and their number."""
    prior = _PRIOR_YEARS * (np.abs(dry) - MANY_YEARS) / (1 - MANY_YEARS)
    return prior / (prior + (1 - np.abs(dry)) * (dof + 1))


def _student(*arrays: Array) -> None:
    own, usual, dry, out = arrays[:3], arrays[3:6], arrays[6], arrays[7:]
    for result, values in zip(out, own, strict=True):
        result[...] = values
    at = np.flatnonzero((np.abs(dry) > MANY_YEARS) & np.isfinite(own[0]))
    # The years with hindcasts may all be on the bound, though the whole record is not.
    whole = (own[1][at] == 0) | (np.abs(dry[at]) > _ALL_YEARS)
    share = _distrust(dry[at], usual[2][at])
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = (1 - share) * (own[0][at] - usual[0][at])
        # Nor can they support a shift of many standard deviations, however wild the predictor.
        excess = np.nan_to_num(share / (1 - share) * (shift / usual[1][at]) ** 2)
    out[0][at] = usual[0][at] + shift / np.sqrt(1 + excess / 2)
    out[1][at] += share * (usual[1][at] - own[1][at])
    for result, climate in zip(out, usual, strict=True):
        result[at[whole]] = climate[at[whole]]


def _quantiles(
    value: Array, mu: Array, sigma: Array, dof: Array, dry: Array, out: Array, levels: Array
) -> None:
    from scipy.special import stdtrit

    out[...] = value
    at = np.abs(dry) > MANY_YEARS
    freedom, which = np.unique(dof[at], return_inverse=True)
    usual = mu[at] + sigma[at] * stdtrit(freedom, levels[:, None])[:, which]
    out[:, at] += _distrust(dry[at], dof[at]) * (usual - value[:, at])


def fitted_climatology(forecast: xr.Dataset, baseline: tuple[int, int] | None = None) -> xr.Dataset:
    """The climatology of all observed years, or of a baseline period, as a forecast itself."""
    if baseline is None and "climatology_mu" in forecast:
        variables = {name: forecast[f"climatology_{name}"] for name in STUDENT}
        variables |= {name: forecast[name] for name in SCALE if name in forecast}
        return _as_forecast(variables, forecast)
    if in_days(forecast):
        raise InputError(
            "The fitted climatology of days and weeks is that of all the observed years. For a "
            "baseline, use climatology='sample', or fit on the observations of those years alone."
        )
    return along_time(lambda timed: _refit(timed, baseline), forecast)


def _refit(forecast: xr.Dataset, baseline: tuple[int, int] | None) -> xr.Dataset:
    folds = folds_of(forecast, baseline)
    years = folds.training_times.years
    if baseline and len({y for y in years if baseline[0] <= y <= baseline[1]}) <= FEWEST_YEARS:
        raise InputError(
            f"The baseline {baseline[0]}–{baseline[1]} holds too few observed years. Choose at "
            f"least {FEWEST_YEARS + 1} from {years.min()}–{years.max()}."
        )
    variables = fit_climatology(forecast["training_observed"], folds, limits_in(forecast))
    variables.pop("dry_share", None)
    return _as_forecast(variables, forecast).assign_coords(time=forecast["time"])


def _as_forecast(variables: dict[str, xr.DataArray], source: xr.Dataset) -> xr.Dataset:
    validation = source.attrs.get("validation", "none")
    return new_forecast(
        variables, like=source, method="climatology", validation=validation, seal=False
    )
