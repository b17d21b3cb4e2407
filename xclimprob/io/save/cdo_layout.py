"""Laying a gridded result out for CDO, which reads only time × level × latitude × longitude."""

import math
import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from xclimprob.cube.space.places import place_of

_COPY_OF = "copy_for_cdo_of"
_MOST_COPIES = 100


def for_cdo(dataset: xr.Dataset) -> xr.Dataset:
    """Time first and the grid last. A forecast's parameters and an ensemble keep their order.

    A variable with more dimensions than CDO reads is stored again, a variable for each label.
    These copies are coordinates along a dimension of their own, so xarray leaves them behind when
    the variable is selected. CDO does not read the global attribute that makes them coordinates.
    """
    place = place_of(dataset)
    grid = tuple(dim for dim in place.dims if dim in dataset.coords or place.lat is not None)
    if len(grid) != 2 or "xclimprob_format" in dataset.attrs:
        return dataset
    dataset = dataset.copy()
    for name, array in list(dataset.data_vars.items()):
        others = [dim for dim in array.dims if dim not in ("time", *grid)]
        others.sort(key=lambda dim: dim == "lead")
        count = math.prod(array.sizes[dim] for dim in others[:-1])
        ensemble = "member" in others and len(others) > 1
        if not set(grid) <= set(array.dims) or ensemble or count > _MOST_COPIES:
            continue
        array = array.transpose("time", *others, *grid, missing_dims="ignore")
        dataset[name] = array.variable
        dataset.variables[name].encoding = _coordinates(array, grid)
        if len(others) > 1:
            dataset = dataset.assign_coords(_copies(array, others, grid))
    time = dataset.variables.get("time")
    if time is not None and time.dtype.kind in "iu" and "units" not in time.attrs:
        time.attrs["units"] = "year as %Y.%f"
    return dataset


def without_copies(dataset: xr.Dataset) -> xr.Dataset:
    """A reopened file as it was before ``for_cdo``."""
    return dataset.drop_vars([n for n, v in dataset.variables.items() if _COPY_OF in v.attrs])


def _coordinates(array: xr.DataArray, grid: tuple[Hashable, ...]) -> dict[str, str]:
    """CDO reads five of a variable's coordinates, and takes any further field for data."""
    names = [str(name) for name in array.coords if name not in array.dims]
    names.sort(key=lambda n: (n not in ("lat", "lon", "time"), not set(grid) & set(array[n].dims)))
    return {"coordinates": " ".join(names)} if names and " " not in "".join(names) else {}


def _copies(
    array: xr.DataArray, others: list[Hashable], grid: tuple[Hashable, ...]
) -> dict[str, xr.Variable]:
    *split, along = others
    level = f"{along}_level"
    attrs = {"long_name": f"{along}, as CDO's levels", _COPY_OF: str(along)}
    copies = {level: xr.Variable(level, array[along].values, attrs)}
    for index in np.ndindex(*(array.sizes[dim] for dim in split)):
        one = array.isel(dict(zip(split, index, strict=True)))
        labels = {dim: array[dim].values[at] for dim, at in zip(split, index, strict=True)}
        words = [array.name, *(re.sub(r"^-", "minus", str(label)) for label in labels.values())]
        name = re.sub(r"\W", "_", "_".join(map(str, words)), flags=re.ASCII)
        name += f"_{len(copies)}" * (name in copies)
        which = ", ".join(f"{dim} {label!s}" for dim, label in labels.items())
        attrs = {"long_name": f"{array.attrs['long_name']} ({which})", _COPY_OF: str(array.name)}
        attrs |= {key: array.attrs[key] for key in ("units", "grid_mapping") if key in array.attrs}
        kept = one.drop_vars(set(one.coords) - {"lat", "lon", "time"})
        dims = [level if dim == along else dim for dim in one.dims]
        copies[name] = xr.Variable(dims, one.data, attrs, _coordinates(kept, grid))
    return copies
