"""Units of differences, which scale like the quantity but take no offset."""

import xarray as xr

from xclimprob.cube.conversion import convert_units
from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.units import canonical, conversion

PER_DECADE = " per decade"


def difference_factor(array: xr.DataArray, to: str | None) -> float:
    """What turns a difference in the array's units into one in ``to``; 1 if either is unknown."""
    units, to = canonical(array.attrs.get("units")), canonical(to)
    if not units or not to:
        return 1.0
    if units.endswith(PER_DECADE) and to.endswith(PER_DECADE):
        units, to = units.removesuffix(PER_DECADE), to.removesuffix(PER_DECADE)
    return float(conversion(units, to)[0])


def in_units_of(array: xr.DataArray, other: xr.DataArray) -> xr.DataArray:
    """The array in the other's units, where both state theirs."""
    units, to = canonical(array.attrs.get("units")), canonical(other.attrs.get("units"))
    if not units or not to or units == to:
        return array
    if quantity_of(array).is_difference or quantity_of(other).is_difference:
        return (array * difference_factor(array, to)).assign_attrs(array.attrs, units=to)
    return convert_units(array, to)
