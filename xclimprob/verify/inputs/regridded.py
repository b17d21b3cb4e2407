"""A cube in memory that is regridded only as it is read, and only the part that is read."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from xclimprob.cube.space.places import place_coords, place_of, replace_place
from xclimprob.cube.space.regrid import regrid
from xclimprob.errors import InputError


def regrid_as_read(cube: xr.DataArray, target: xr.DataArray, *, method: str) -> xr.DataArray:
    """As ``regrid``, for members that would be many times their size on a finer grid."""
    source, wanted = place_of(cube), place_of(target)
    coords = place_coords(target, wanted)
    one = regrid(
        cube.isel({d: 0 for d in cube.dims if d not in source.dims}), target, method=method
    )
    bare = cube.compute().transpose(..., *source.dims)
    moved = _Moved(bare, one.transpose(*wanted.dims), method)
    data: Any = indexing.LazilyIndexedArray(moved)
    return replace_place(cube, source, xr.Variable(moved.dims, data), coords)


class _Moved(BackendArray):
    def __init__(self, cube: xr.DataArray, target: xr.DataArray, method: str) -> None:
        self.cube, self.target, self.method = cube, target, method
        self.dims = (*cube.dims[:-2], *target.dims)
        self.shape, self.dtype = (*cube.shape[:-2], *target.shape), target.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        spans = [at if isinstance(at, slice) else slice(at, at + 1) for at in key]
        others = self.cube.ndim - 2
        cube, target = self.cube[tuple(spans[:others])], self.target[tuple(spans[others:])]
        try:
            values = regrid(cube, target, method=self.method).transpose(*self.dims).values
        except InputError:  # the whole overlaps the cube, but this part does not
            values = np.full((*cube.shape[:-2], *target.shape), np.nan, self.dtype)
        return values[tuple(slice(None) if isinstance(at, slice) else 0 for at in key)]
