"""``error_budget``: where a regression forecast's uncertainty comes from."""

import xarray as xr

from xclimprob.errors import InputError
from xclimprob.forecast.climatology import MANY_YEARS
from xclimprob.forecast.dataset import describe, is_forecast
from xclimprob.seasonal.carried import carries_fit, training_of
from xclimprob.seasonal.methods import linear

TERMS = ["residual", "intercept", "slope", "ensemble_mean"]


def error_budget(forecast: xr.Dataset | xr.DataArray) -> xr.DataArray:
    fitted = training_of(forecast) if is_forecast(forecast) and carries_fit(forecast) else None
    if not fitted or fitted[1].method not in ("shrinkage", "ols") or "predictor" in fitted[0].dims:
        raise InputError(
            "An error budget belongs to each model's own regression: call it on the result of "
            'regress_downscale with method "shrinkage" or "ols" and one predictor, '
            "before mme_combine."
        )
    if fitted[1].persistence:
        raise InputError("Decadal forecasts average several regressions, and have no error budget.")
    if fitted[1].blocks:
        raise InputError("Error budgets are for months and seasons, not days or weeks.")
    budget, training = linear.budget(*fitted), fitted[0]
    if "dry_share" in training:
        # Where the fit was drawn towards climatology, what that adds is unexplained.
        added = training["sigma"] ** 2 - budget.sum("term", skipna=False)
        added = added.where(abs(training["dry_share"]) > MANY_YEARS, 0)
        budget = (
            budget + xr.Variable("term", [name == "residual" for name in TERMS]) * added.variable
        )
    budget = budget.rename("variance")
    quantity, units = describe(forecast)
    budget.attrs = {"long_name": f"predictive variance of {quantity}".removesuffix(" of ")}
    if "power" in forecast:
        budget.attrs["long_name"] += ", on its transformed scale"
    elif units:
        budget.attrs["units"] = f"({units})^2"
    budget = budget.assign_coords(term=TERMS)
    return budget.isel({dim: 0 for dim in ("model", "time") if dim not in forecast.dims})
