"""Where a cube's values are: on a grid, at stations, over regions, or nowhere in particular."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import xarray as xr

from xclimprob.cube.names import Labelled, find_roles, plain

# Degrees by which coordinates may differ and still be the same: float32 noise near 360.
TOLERANCE = 1e-4
AXIS_ATTRS = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
}


@dataclass(frozen=True)
class Place:
    """The spatial dimensions, with latitude and longitude in degrees where they are known."""

    kind: Literal["grid", "station", "region", "none"]
    dims: tuple[Hashable, ...] = ()
    lat: xr.DataArray | None = None
    lon: xr.DataArray | None = None

    @property
    def is_rectilinear(self) -> bool:
        """Whether latitude and longitude each run along a dimension of their own."""
        if self.lat is None or self.lon is None:
            return False
        return self.lat.ndim == self.lon.ndim == 1 and len(self.dims) == 2


def place_of(obj: Labelled) -> Place:
    """Find the place. A grid's dimensions are listed with latitude first."""
    found = find_roles(obj, ("lat", "lon", "station", "region"))
    y, x = (_axis(obj, letter) for letter in "yx")
    lat = _degrees(obj, found.get("lat", y), 90, certain="lat" in found)
    lon = _degrees(obj, found.get("lon", x), 360, certain="lon" in found)
    if "lat" not in found and "lon" not in found and (lat is None or lon is None):
        lat = lon = None
    kinds: tuple[Literal["region", "station"], ...] = ("region", "station")
    for kind in kinds:
        name = found.get(kind)
        dims = () if name is None else obj[name].dims
        if len(dims) == 1 and (name in obj.dims or kind == "station"):
            along = all(c is not None and c.dims == dims for c in (lat, lon))
            return Place(kind, dims, lat, lon) if along else Place(kind, dims)
    if lat is not None and lon is not None:
        dims = tuple(dict.fromkeys((*lat.dims, *lon.dims)))
        if lat.ndim == 1 and lat.dims == lon.dims:
            return Place("station", dims, lat, lon)
        return Place("grid" if dims else "none", dims, lat, lon)
    dims = tuple(d for d in (found.get("lat", y), found.get("lon", x)) if d in obj.dims)
    return Place("grid" if dims else "none", dims, lat, lon)


def _axis(obj: Labelled, letter: str) -> Hashable | None:
    """A horizontal axis that may be projected or rotated."""
    usual = {"y": ("y", "rlat", "northing"), "x": ("x", "rlon", "easting")}[letter]
    variables = obj.coords.variables
    named = (name for name in (*obj.dims, *variables) if plain(name) in usual)
    marked = (
        d for d in obj.dims if d in variables and variables[d].attrs.get("axis") == letter.upper()
    )
    return next(named, None) or next(marked, None)


def _degrees(obj: Labelled, name: Hashable, limit: int, certain: bool) -> xr.DataArray | None:
    """A coordinate called just X or Y may as well hold metres."""
    if name not in obj.coords or obj.coords.variables[name].dtype.kind not in "fiu":
        return None
    coordinate = obj[name]
    if certain:
        return coordinate
    rotated = plain(name) in ("rlat", "rlon") or "grid_" in str(
        coordinate.attrs.get("standard_name")
    )
    angular = not rotated and "deg" in str(coordinate.attrs.get("units", "degrees")).lower()
    return coordinate if angular and not (np.abs(coordinate.values) > limit + 1).any() else None


def area_weights(obj: Labelled) -> xr.DataArray:
    """Relative areas along the place's dimensions: cos latitude on grids, otherwise ones."""
    place = place_of(obj)
    weights = xr.Variable(place.dims, np.ones([obj.sizes[dim] for dim in place.dims]))
    if place.kind == "grid" and place.lat is not None:
        lat = place.lat.variable.to_base_variable().compute().astype(float)
        weights = weights * np.cos(np.deg2rad(lat)).clip(min=0)
        if place.lon is not None and lat.ndim == 2 and min(lat.shape) > 1:
            weights = weights * _cell_sizes(lat.values, place.lon.transpose(*lat.dims).values)
    coords = {dim: obj.coords.variables[dim] for dim in place.dims if dim in obj.coords}
    return xr.DataArray(weights, coords, name="area_weights")


def _cell_sizes(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Square degrees per cell of a curvilinear grid."""
    east = [np.gradient(np.unwrap(lon, period=360, axis=axis), axis=axis) for axis in (0, 1)]
    north = np.gradient(lat)
    return np.nan_to_num(np.abs(east[0] * north[1] - east[1] * north[0]))


def place_coords(obj: Labelled, place: Place) -> dict[Hashable, xr.Variable]:
    """Every coordinate that varies along the place only."""
    own = [c.name for c in (place.lat, place.lon) if c is not None]
    return {
        name: variable
        for name, variable in obj.coords.variables.items()
        if name in own or (variable.dims and set(variable.dims) <= set(place.dims))
    }


def replace_place(
    cube: xr.DataArray, place: Place, values: xr.Variable, coords: Mapping[Hashable, xr.Variable]
) -> xr.DataArray:
    """New values with their spatial coordinates, and everything else that the cube had."""
    dropped = {*place_coords(cube, place), *(dim for c in coords.values() for dim in c.dims)}
    kept = {
        name: coordinate
        for name, coordinate in cube.coords.variables.items()
        if name not in dropped and not set(coordinate.dims) & set(place.dims)
    }
    return derived(xr.DataArray(values, {**kept, **coords}), cube)


def derived(result: xr.DataArray, cube: xr.DataArray) -> xr.DataArray:
    """Give a result its origin's name, attributes and list of files, but not its packing."""
    result.name, result.attrs = cube.name, dict(cube.attrs)
    result.encoding = {k: v for k, v in cube.encoding.items() if k in ("source", "sources")}
    return result


def same_points(first: Place, second: Place) -> bool:
    """Whether two places list the same coordinates in the same order, float noise aside."""
    if first.kind != second.kind:
        return False
    for a, b in ((first.lat, second.lat), (first.lon, second.lon)):
        if a is None or b is None or a.shape != b.shape:
            return False
        if (np.abs((a.values - b.values + 180.0) % 360 - 180) > TOLERANCE).any():
            return False
    return True


def describe_place(place: Place) -> str:
    """A place's extent, for messages."""
    if place.lat is None or place.lon is None:
        return {"none": "no place"}.get(place.kind, f"{place.kind}s without coordinates")
    lat, lon = place.lat.values, place.lon.values
    return (
        f"latitudes {np.nanmin(lat):g} to {np.nanmax(lat):g}, "
        f"longitudes {np.nanmin(lon):g} to {np.nanmax(lon):g}"
    )
