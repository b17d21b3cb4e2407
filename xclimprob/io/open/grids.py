"""Telling the grids of several files apart, and choosing one for them all."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.space.places import AXIS_ATTRS, TOLERANCE, Place, place_of
from xclimprob.cube.space.stencils import longitude_axis
from xclimprob.errors import InputError
from xclimprob.io.open.pieces import Piece


def require_same_kind_of_place(pieces: Sequence[Piece]) -> None:
    """Refuse grids beside stations, or beside a file that was averaged over space."""

    def kind(piece: Piece) -> str:
        if not piece.place:
            return "no grid"
        return f"{piece.place[0]}s" if piece.place[0] in ("station", "region") else "a grid"

    fullest = max(pieces, key=lambda piece: len(piece.place))
    for piece in pieces:
        if kind(piece) != kind(fullest):
            raise InputError(
                f"{piece.source} has {kind(piece)}, but {fullest.source} has {kind(fullest)}. "
                "Download it again for the same places, or leave it out"
            )


def grid_numbers(pieces: Sequence[Piece]) -> list[int]:
    """Pieces on the same grid, float noise aside, get the same number."""
    known: list[list[np.ndarray]] = []
    numbers = []
    for piece in pieces:
        names = () if {"station", "region"} & set(piece.place) else (*piece.place, "lat", "lon")
        variables = piece.array.coords.variables
        own = [variables[n].values for n in dict.fromkeys(names) if n in variables and piece.place]
        own.append(np.array([piece.array.sizes[dim] for dim in piece.place if names]))
        same = (
            number
            for number, grid in enumerate(known)
            if [a.shape for a in own] == [b.shape for b in grid]
            and not any((np.abs(a - b) > TOLERANCE).any() for a, b in zip(own, grid, strict=True))
        )
        numbers.append(next(same, len(known)))
        if numbers[-1] == len(known):
            known.append(own)
    return numbers


def common_grid(arrays: Sequence[xr.DataArray]) -> xr.DataArray | xr.Dataset:
    """The finest grid, continued over the others if that at most quadruples the largest."""
    places = [place_of(array) for array in arrays]
    regular = [i for i, p in enumerate(places) if p.is_rectilinear and min(_shape(p)) > 1]
    if not regular:
        return arrays[0]
    axes = [_sorted_axes(places[i]) for i in regular]
    finest = min(
        range(len(axes)), key=lambda i: round(math.prod(np.diff(a).mean() for a in axes[i]), 6)
    )
    lat, lon = axes[finest]
    turns = [360 * np.round((lon.mean() - other.mean()) / 360) for _, other in axes]
    lats = _continued(lat, np.concatenate([other for other, _ in axes]))
    lons = _continued(lon, np.concatenate([o + t for (_, o), t in zip(axes, turns, strict=True)]))
    largest = max(a.size * b.size for a, b in axes)
    if np.ptp(lons) >= 360 - TOLERANCE:
        lons = lon if longitude_axis(lon).closed else lons[lons < lons[0] + 360 - TOLERANCE]
    if lats.size * lons.size > 4 * largest:
        lats, lons = lat, lon
    return xr.Dataset(coords={n: (n, v, AXIS_ATTRS[n]) for n, v in (("lat", lats), ("lon", lons))})


def _shape(place: Place) -> list[int]:
    return [c.size for c in (place.lat, place.lon) if c is not None]


def _sorted_axes(place: Place) -> tuple[np.ndarray, np.ndarray]:
    assert place.lat is not None and place.lon is not None
    return np.sort(place.lat.values), np.sort(np.unwrap(place.lon.values, period=360))


def _continued(axis: np.ndarray, reach: np.ndarray) -> np.ndarray:
    step = float(np.diff(axis).mean())
    below, above = (
        int(gap / step + 1e-3) for gap in (axis[0] - reach.min(), reach.max() - axis[-1])
    )
    ends = axis[0] - step * np.arange(below, 0, -1), axis[-1] + step * np.arange(1, above + 1)
    return np.concatenate([ends[0], axis, ends[1]]).astype(np.result_type(axis, np.float32))


def grid_order(array: xr.DataArray, dim: Hashable) -> tuple[np.ndarray, np.ndarray | None]:
    """Positions and values that make latitudes and longitudes ascend."""
    if dim not in AXIS_ATTRS or dim not in array.coords:
        return np.arange(array.sizes[dim]), None
    values = array.coords.variables[dim].values
    if dim == "lon":
        values = np.unwrap(values, period=360) if (np.diff(values) < -180).any() else values
        values = values - 360 if values.max() > 360 else values
    order = np.argsort(values, kind="stable")
    return order, values[order]


def oriented(array: xr.DataArray) -> xr.DataArray:
    """The array in the order of `grid_order`."""
    return array.isel({d: grid_order(array, d)[0] for d in AXIS_ATTRS if d in array.dims})
