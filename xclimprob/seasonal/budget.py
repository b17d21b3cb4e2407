"""``error_budget``: where a regression forecast's uncertainty comes from."""

import xarray as xr

from xclimprob.cube.time.folds import along_time
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import describe, is_forecast
from xclimprob.seasonal.combinations.combine import with_model_dimension
from xclimprob.seasonal.methods import linear

TERMS = ["residual", "intercept", "slope", "ensemble_mean"]


def error_budget(forecast: xr.Dataset | xr.DataArray) -> xr.DataArray:
    regression = (
        forecast.attrs.get("method") in ("shrinkage", "ols") and "predictor" not in forecast.dims
    )
    if not (is_forecast(forecast) and regression and "hindcast" in forecast):
        raise InputError(
            "An error budget belongs to each model's own regression: call it on the result of "
            'regress_downscale with method "shrinkage" or "ols" and one predictor, '
            "before mme_combine."
        )
    budget = along_time(
        lambda timed: linear.budget(timed).to_dataset(name="variance"),
        with_model_dimension(forecast),
    )["variance"]
    quantity, units = describe(forecast)
    budget.attrs = {"long_name": f"predictive variance of {quantity}".removesuffix(" of ")}
    if "power" in forecast:
        budget.attrs["long_name"] += ", on its transformed scale"
    elif units:
        budget.attrs["units"] = f"({units})^2"
    budget = budget.assign_coords(term=TERMS)
    return budget if "model" in forecast.dims else budget.isel(model=0)
