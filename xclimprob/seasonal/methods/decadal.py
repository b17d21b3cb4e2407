"""``shrinkage`` and ``ols`` for years ahead, where the targets overlap and persist."""

from dataclasses import replace

import xarray as xr

from xclimprob.cube.time.folds import folds_of
from xclimprob.cube.time.periods import periods_of
from xclimprob.errors import InputError
from xclimprob.forecast.decadal import regress_on_years
from xclimprob.seasonal.settings import Settings
from xclimprob.seasonal.training import Variables


def for_years_ahead(settings: Settings, cube: xr.DataArray, own_choices: bool) -> Settings:
    """The settings, changed if the targets are decadal.

    ``own_choices`` are options that only the seasonal methods have. Single years can use those.
    """
    periods = periods_of(cube) if "time" in cube.coords else None
    if periods is None or not periods.is_decadal(cube.coords.get("lead")):
        return settings
    if own_choices or settings.method not in ("shrinkage", "ols") or settings.spread != "student":
        if periods.width == 1:
            return settings
        raise InputError(
            f'Means of {periods.width} years overlap, and only the default method and "ols" allow '
            "for that, with one predictor and without neighbourhood= or spread=. Leave the other "
            "options out, or fit single years."
        )
    # Neighbouring years share their slow changes, and would flatter a forecast trained on them.
    alone = periods.width == 1 and settings.validation == "1"
    validation = "3" if alone else settings.validation
    return replace(settings, persistence="fitted", neighbourhood=0.0, validation=validation)


def fit(training: xr.Dataset, settings: Settings) -> Variables:
    folds = folds_of(training).paired_with(training["hindcast_time"])
    shrink, positive = settings.method != "ols", settings.slope == "positive"
    return regress_on_years(training, folds, shrink=shrink, positive=positive)
