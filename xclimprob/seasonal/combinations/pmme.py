"""APCC's probabilistic multi-model ensemble (Min, Kryjov and Park 2009)."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.roles import as_cube
from xclimprob.cube.time.folds import Folds
from xclimprob.cube.time.periods import periods_of
from xclimprob.engine.apply import In, Out
from xclimprob.errors import InputError
from xclimprob.forecast.categories import tercile_probs
from xclimprob.forecast.dataset import describe, new_forecast
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import FEWEST_YEARS, Plan
from xclimprob.seasonal.training import member_statistics


def standardised_models(obj: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Each raw ensemble as a Gaussian, in standard deviations of its own other years' members."""
    cube = as_cube(obj)
    if "member" not in cube.dims or cube.sizes.get("time", 0) <= FEWEST_YEARS:
        raise InputError(
            f'"pmme" on raw models needs their members and more than {FEWEST_YEARS} years of '
            "hindcasts. For ensemble means, call .prob.regress_downscale(obs) first."
        )
    times = periods_of(cube)
    mean, variance, count = member_statistics(cube)
    out = Out(mean.dtype, {"time": len(times)})
    mu, sigma = Folds(times, times, "1", xr.DataArray(0)).apply(
        _standardise, [In(part, ["time"], float) for part in (mean, variance, count)], [out, out]
    )
    numbers = {
        "dof": np.inf,
        "climatology_mu": 0,
        "climatology_sigma": 1,
        "climatology_dof": np.inf,
    }
    variables = {name: xr.DataArray(mean.dtype.type(value)) for name, value in numbers.items()}
    variables |= {"mu": mu, "sigma": sigma, "predictor_members": count}
    like = xr.DataArray(0, attrs={"long_name": f"standardised {describe(cube)[0]}", "units": "1"})
    return new_forecast(variables, like=like, method="raw")


def chi_square_test(combined: xr.Dataset, per_model: xr.Dataset) -> dict[str, xr.DataArray]:
    """Whether the terciles differ from thirds, were each member an independent draw."""
    used = (combined["weight"] > 0).rename(component="model") if "weight" in combined else True
    present = per_model["mu"].notnull() & used if "mu" in per_model else used
    members = per_model.get("predictor_members", xr.DataArray(1))
    draws = (members * present * xr.ones_like(per_model["model"], int)).sum("model")
    probs = tercile_probs(combined).reset_coords(drop=True)
    statistic = (3 * ((probs - 1 / 3) ** 2).sum("category", skipna=False) * draws).astype(
        probs.dtype
    )
    # With two degrees of freedom, the tail of chi-square is an exponential.
    results = {"chi_square": statistic, "p_value": statistic.copy(data=np.exp(-statistic.data / 2))}
    names = {"chi_square": "chi-square of the terciles", "p_value": "p-value against equal chances"}
    for name, result in results.items():
        result.attrs = {"long_name": names[name], "units": "1"}
    return results


@np.errstate(divide="ignore", invalid="ignore")
def _standardise(
    mean: Array, variance: Array, count: Array, mu: Array, sigma: Array, plans: Sequence[Plan]
) -> None:
    for plan in plans:
        others, members = plan.mask.astype(float), count[plan.rows]
        origin = np.fmin.reduce(mean[plan.rows], axis=0)
        shifted = np.nan_to_num(mean[plan.rows] - origin)
        squares = members * shifted**2 + np.nan_to_num((members - 1) * variance[plan.rows])
        total = others @ members
        centre = others @ (members * shifted) / total
        sd = np.sqrt((others @ squares - total * centre**2) / (total - 1))
        sd[others @ (members > 0) < FEWEST_YEARS] = np.nan
        # A constant hindcast says nothing, which is the standard normal.
        mu[plan.times] = np.where(
            sd == 0, 0 * mean[plan.times], (mean[plan.times] - origin - centre) / sd
        )
        sigma[plan.times] = np.where(sd == 0, 1, np.sqrt(variance[plan.times]) / sd)
