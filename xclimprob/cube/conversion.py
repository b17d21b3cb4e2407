"""Values in other units."""

from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.time.calendars import days_in, is_submonthly, is_years, month_numbers
from xclimprob.cube.time.periods import months_of
from xclimprob.cube.units import conversion


def factors(obj: xr.Dataset | xr.DataArray, to: str) -> tuple[Any, float]:
    """The scale and offset that take a cube, forecast or product into other units.

    Differences take no offset. Between amounts and rates the scale is a Variable along time.
    """
    quantity = quantity_of(obj)
    days, months = None, months_of(obj)
    if "time" in obj.coords and not is_years(time := obj["time"]):
        if months is not None:
            days = xr.Variable(time.dims, days_in(month_numbers(time), months))
        elif is_submonthly(time) and np.diff(time.values).min() == np.timedelta64(1, "D"):
            days, months = xr.Variable((), 1.0), None
    return conversion(quantity.units, to, days, months, difference=quantity.is_difference)


def convert_units(array: xr.DataArray, to: str) -> xr.DataArray:
    """The array in other units."""
    scale, offset = factors(array, to)
    if isinstance(scale, xr.Variable):
        scale = scale.astype(np.result_type(array.dtype, np.float32))
    elif scale == 1 and offset == 0:
        return array.assign_attrs(units=to)
    return (array * scale + offset).assign_attrs({**array.attrs, "units": to}).rename(array.name)
