"""Which dimensions a verification reduces and keeps, and the labels that go with them."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.verify.inputs.options import Dims, Subject
from xclimprob.verify.inputs.subjects import WITHIN, main_of
from xclimprob.verify.request import Request


def _free_dims(parts: dict[str, xr.Dataset]) -> list[Hashable]:
    arrays = [main_of(parts["forecast"]), *(a for part in parts.values() for a in part.values())]
    dims = dict.fromkeys(dim for array in arrays for dim in array.dims)
    return [dim for dim in dims if dim not in (*WITHIN, "time")]


def reduced_dims(
    dim: Dims, obj: Subject, parts: dict[str, xr.Dataset], places: tuple[Hashable, ...]
) -> set[Hashable]:
    """The dimensions to reduce, under the names that they have now."""
    if dim is None:
        return {"time", *places}
    available = ["time", *_free_dims(parts)]
    if dim is ...:
        return set(available)
    chosen: set[Hashable] = set()
    for name in dim if isinstance(dim, list | tuple | set) else [dim]:
        if name not in available:
            from xclimprob.cube.names import find_roles

            roles: dict[Hashable, Hashable] = {
                found: role for role, found in find_roles(obj, ("time", "model", "lead")).items()
            }
            roles.update(find_roles(parts["truth"], ("lat", "lon", "station", "region")))
            if roles.get(name) not in available:
                raise InputError(f"Cannot reduce {name!r}; choose dim from {available}")
            name = roles[name]
        chosen.add(name)
    return chosen


def with_dims(request: Request, parts: dict[str, xr.Dataset], dims: set[Hashable]) -> Request:
    sizes = {dim: size for part in parts.values() for dim, size in part.sizes.items()}
    free = _free_dims(parts)
    if empty := [dim for dim in ("time", *free) if not sizes[dim]]:
        raise InputError(f"There is nothing to verify: {empty[0]!r} is empty; check the selection")
    reduced = tuple(dim for dim in free if dim in dims)
    return replace(
        request,
        kept=tuple(dim for dim in free if dim not in dims),
        reduced=reduced,
        keeps_time="time" not in dims,
        cells=math.prod(sizes[dim] for dim in reduced),
    )


def kept_coords(parts: dict[str, xr.Dataset], request: Request) -> dict[Hashable, xr.Variable]:
    dims = {*request.kept, *(["time"] if request.keeps_time else [])}
    sources = [parts["forecast"], parts["truth"], *parts.values()]
    coords: dict[Hashable, xr.Variable] = {}
    for position, part in enumerate(sources):
        for name, variable in part.coords.variables.items():
            own = position < 2 or variable.dims
            if own and dims.issuperset(variable.dims) and name not in WITHIN:
                coords.setdefault(name, variable)
    return {name: v for name, v in coords.items() if name not in dims or v.dims == (name,)}


def plainly_labelled(part: xr.Dataset) -> xr.Dataset:
    """Only the labels that blocks need. Ties are broken by them, so every place has its own."""
    stacked = [name for name, index in part.indexes.items() if isinstance(index, pd.MultiIndex)]
    spare = [
        n for n in part.coords if n not in (*part.dims, "months", "days", "lead") or n in stacked
    ]
    part = part.drop_vars(spare) if spare else part
    unlabelled = {
        dim: np.arange(size)
        for dim, size in part.sizes.items()
        if dim not in WITHIN and not (dim in part.indexes and part.indexes[dim].is_unique)
    }
    if "time" in part.indexes:
        unlabelled.pop("time", None)
    return part.assign_coords(unlabelled) if unlabelled else part
