"""Lining users' thresholds up with a forecast, and naming what is read off it."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import subject_of
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import describe

Threshold = float | Sequence[float] | np.ndarray | xr.DataArray
_SAME_DEGREES = 1e-4


def as_threshold(x: Threshold, forecast: xr.Dataset) -> xr.DataArray:
    """A number, a list (along ``threshold``) or an array, in the forecast's units and labels."""
    if isinstance(x, xr.Dataset) and len(x.data_vars) == 1:
        x = next(iter(x.data_vars.values()))
    if not isinstance(x, xr.DataArray):
        return along(x, "threshold")
    _check_places(x, forecast)
    labelled_dims = set(x.indexes) - {"member", "component", "quantile"}
    for dim in sorted(labelled_dims & set(forecast.indexes), key=str):
        if not x.indexes[dim].equals(forecast.indexes[dim]):
            x = _relabelled(x, dim, forecast[dim])
    # A forecast that was cut down to one time or place reads its own threshold.
    for dim in sorted(labelled_dims & (set(forecast.coords) - set(forecast.dims)), key=str):
        if forecast[dim].ndim == 0:
            x = _relabelled(x, dim, forecast[dim].expand_dims(dim)[dim]).squeeze(dim)
    units = describe(forecast)[1]
    if units and x.attrs.get("units", units) != units:
        from xclimprob.cube.conversion import convert_units

        x = convert_units(x, units)
    return x


def along(values: Threshold, dim: str) -> xr.DataArray:
    """A number as it is, and a list as an array that is its own coordinate."""
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"The {dim} must be a number, a list or a DataArray: {values!r}") from None
    if numbers.ndim > 1:
        raise InputError(f"A {dim} with several dimensions must be a DataArray, which names them")
    return xr.DataArray(numbers, {dim: numbers}, [dim]) if numbers.ndim else xr.DataArray(numbers)


def quantity_attrs(forecast: xr.Dataset) -> dict[str, str]:
    units = describe(forecast)[1]
    return {"units": units} if units else {}


def labelled(
    product: xr.DataArray, forecast: xr.Dataset, name: str, meaning: str, units: str | None = None
) -> xr.DataArray:
    """Name a product, and say what it is about. Its units are the quantity's unless given."""
    subject = subject_of(forecast)
    product.name = name
    product.attrs = {
        "long_name": f"{subject.name}: {meaning}" if subject.name else meaning,
        **(quantity_attrs(forecast) if units is None else {"units": units}),
        **{k: v for k, v in subject.subject_attrs().items() if k != "units_metadata"},
        **{
            key: forecast.attrs[key]
            for key in ("method", "validation", "rainfall")
            if key in forecast.attrs
        },
    }
    return product


def _check_places(x: xr.DataArray, forecast: xr.Dataset) -> None:
    if set(x.dims) <= {*forecast.dims, *forecast.coords}:
        return
    from xclimprob.cube.space.places import place_of

    theirs, ours = place_of(x).dims, place_of(forecast).dims
    if theirs and ours and not set(theirs) <= {*ours, *forecast.coords}:
        raise InputError(
            f"The threshold is given along {theirs} but the forecast along {ours}; "
            "move it there first with .prob.regrid(forecast)"
        )


def _relabelled(x: xr.DataArray, dim: Hashable, labels: xr.DataArray) -> xr.DataArray:
    """Times that ``x`` lacks become NaN; any other missing label is a mistake."""
    index = x.indexes[dim]
    if not index.is_unique:
        raise InputError(f"The threshold repeats labels along '{dim}'; keep one of each")
    if index.dtype.kind == labels.dtype.kind == "f":
        order = np.argsort(index.values)
        found = index[order].get_indexer(labels.values, method="nearest", tolerance=_SAME_DEGREES)
        found = np.where(found < 0, -1, order[found])
    else:
        found = index.get_indexer(labels.to_index())
    if (found < 0).all() or ((found < 0).any() and dim != "time"):
        raise InputError(
            f"The threshold has no value at {dim}={labels.values[found < 0][0]}; give it on the "
            "forecast's own coordinates (.prob.regrid(forecast) moves a field there)"
        )
    chosen = x.isel({dim: found}).assign_coords({dim: labels.variable})
    return chosen.where(xr.DataArray(found >= 0, dims=[dim])) if (found < 0).any() else chosen
