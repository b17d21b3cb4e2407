"""The table of downscaling methods."""

from collections.abc import Callable
from dataclasses import dataclass

import xarray as xr

from xclimprob.errors import InputError
from xclimprob.forecast.climatology import tempered
from xclimprob.seasonal.methods import cellwise, days, decadal, linear, patterns, regressor
from xclimprob.seasonal.settings import Settings
from xclimprob.seasonal.training import Variables


@dataclass(frozen=True)
class Method:
    regress: Callable[[xr.Dataset, Settings], Variables]
    # The ``skill`` combination. Without one, ``fit`` returns each model's ``evidence``.
    combine: Callable[[xr.Dataset, Settings, xr.DataArray], Variables] | None = None
    # Whether each observed place is predicted from the models' value at that same place.
    local: bool = True

    def fit(self, training: xr.Dataset, settings: Settings) -> Variables:
        return _tempered(self.regress(training, settings), training, settings)


def _refitted(training: xr.Dataset, settings: Settings, weights: xr.DataArray) -> Variables:
    return _tempered(linear.combine(training, settings, weights), training, settings)


def _tempered(fitted: Variables, training: xr.Dataset, settings: Settings) -> Variables:
    """Rain from release 0.2.0 states no limits, and is refitted as it was made."""
    return tempered(fitted, training) if settings.limits else fitted


METHODS = {
    "shrinkage": Method(linear.fit, _refitted),
    "ols": Method(linear.fit, _refitted),
    "pcr": Method(patterns.fit, local=False),
    "cca": Method(patterns.fit, local=False),
    "logistic": Method(cellwise.logistic),
    "emos": Method(cellwise.emos),
}


def method_of(settings: Settings, several_predictors: bool) -> Method:
    if settings.blocks:
        return Method(days.fit, days.combine)
    if settings.regressor:
        return Method(regressor.fit, regressor.combine)
    if settings.persistence:
        return Method(decadal.fit)
    name = settings.method
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}; choose one of {', '.join(METHODS)}.")
    if settings.neighbourhood or not (several_predictors and METHODS[name].local):
        return METHODS[name]
    if METHODS[name].regress is not linear.fit:
        raise InputError(
            f'"{name}" takes one predictor; for several use shrinkage, ols, pcr or cca.'
        )
    return Method(cellwise.several_predictors)
