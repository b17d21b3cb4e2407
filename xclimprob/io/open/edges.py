"""The category edges that saved probabilities carry, and without which they score wrongly."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import xarray as xr

from xclimprob.errors import InputError
from xclimprob.io.open.agreement import in_units
from xclimprob.io.open.assembly import assemble
from xclimprob.io.open.pieces import Piece


def with_edges(cube: xr.DataArray, pieces: Sequence[Piece]) -> xr.DataArray:
    """The cube with its files' edges as coordinates, joined as their probabilities were."""
    fullest = max(pieces, key=lambda piece: len(piece.edges))
    for name, stated in fullest.edges.items():
        if lacking := [piece.source for piece in pieces if name not in piece.edges]:
            if name == "tied":
                continue
            raise InputError(
                f"{fullest.source} states its categories' edges and {lacking[0]} does not, so the "
                "categories may differ. Open them separately"
            )
        units = stated.attrs.get("units")
        edge = assemble([in_units(_edge_of(piece, name), units) for piece in pieces]).variable
        cube = cube.assign_coords({name: edge == 1 if name == "tied" else edge})
    return cube


def _edge_of(piece: Piece, name: Hashable) -> Piece:
    like, edge = piece.array.isel(category=0, drop=True), piece.edges[name]
    # The place may have been renamed since, and dimensions of length 1 dropped.
    edge = edge.squeeze([d for d, size in edge.sizes.items() if size == 1 and d not in like.dims])
    renamed = (dim for dim in piece.place if dim not in edge.dims)
    dims = [dim if dim in like.dims else next(renamed) for dim in edge.dims]
    values = xr.Variable(dims, edge.values, edge.attrs).set_dims(like.sizes).transpose(*like.dims)
    array = xr.DataArray(values, like.coords, name=name, attrs=edge.attrs)
    return replace(piece, array=array, in_memory=True, scale=1.0, offset=0.0)
