"""Outlines as rings: keeping them with a cube, and measuring them on a grid."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from xclimprob.cube.names import Labelled
from xclimprob.errors import InputError

# Closed rings of (longitude, latitude): outer ones anticlockwise, each followed by its holes.
Rings = list[np.ndarray]


def rings_of(obj: Labelled) -> dict[Hashable, Rings]:
    """The outline of each region that `area_mean` has made; empty if there are none."""
    if "geometry" not in obj.coords or "region" not in obj.coords:
        return {}
    names, texts = (np.atleast_1d(obj[name].values).tolist() for name in ("region", "geometry"))
    return {
        name: [
            np.array(ring.replace(",", " ").split(), float).reshape(-1, 2)
            for ring in re.findall(r"\(([^()]+)\)", str(text))
        ]
        for name, text in zip(names, texts, strict=True)
    }


def as_text(rings: Rings) -> str:
    """Well-known text, to about ten metres."""
    polygons: list[list[str]] = []
    for ring in rings:
        points = ring.round(4)
        points = points[np.append(True, np.diff(points, axis=0).any(1))]
        if signed_area(ring) > 0 or not polygons:
            polygons.append([])
        polygons[-1].append(f"({('%r %r,' * len(points) % tuple(points.ravel().tolist()))[:-1]})")
    parts = ",".join(f"({','.join(polygon)})" for polygon in polygons)
    return f"MULTIPOLYGON({parts})" if parts else "MULTIPOLYGON EMPTY"


def signed_area(ring: np.ndarray) -> float:
    """Square degrees; positive for an anticlockwise ring."""
    x, y = (ring - ring[0]).T
    return float((x[1:] + x[:-1]) @ np.diff(y)) / 2


def closed_ring(corners: Any, outer: bool) -> np.ndarray:
    """A checked ring that runs the right way round, unbroken at the date line."""
    try:
        ring = np.array(corners, float)[:, :2]
    except (TypeError, ValueError, IndexError):
        ring = np.empty((0, 2))
    if len(ring) < 3 or ring.shape[1] != 2:
        raise InputError(
            "Give a box as {'lat': (south, north), 'lon': (west, east)}, "
            "and a polygon as three or more (lon, lat) corners"
        )
    if not (np.abs(ring) <= (540, 90.001)).all():
        raise InputError(
            "A polygon's corners are not (longitude, latitude) in degrees. Check their order, "
            "or reproject the polygons to EPSG:4326"
        )
    ring = np.concatenate([ring, ring[:1]]) if (ring[0] != ring[-1]).any() else ring
    jumps = np.diff(ring[:, 0])
    turns = np.where((np.abs(jumps) > 270) & (np.abs(jumps) < 359.999), -np.sign(jumps), 0)
    if turns.sum() == 0:
        ring[1:, 0] += 360 * np.cumsum(turns)
    return ring if (signed_area(ring) > 0) == outer else ring[::-1]


def covered_areas(rings: Rings, east: np.ndarray, north: np.ndarray) -> tuple[int, int, np.ndarray]:
    """The area that the rings enclose in each cell, given the cells' ascending edges.

    Returns the first row and column of the block concerned, and the block. By Green's theorem
    each piece of the outline adds the strip between itself and the block's western edge.
    """
    corners = np.concatenate(rings)
    low, high = corners.min(0), corners.max(0)
    column, row = (
        max(np.searchsorted(e, v, "right") - 1, 0) for e, v in zip((east, north), low, strict=True)
    )
    east = east[column : np.searchsorted(east, high[0]) + 1]
    north = north[row : np.searchsorted(north, high[1]) + 1]
    if east.size < 2 or north.size < 2:
        return 0, 0, np.zeros((0, 0))
    begin, end = _cut_at_edges(rings, east, north)
    x, y = ((begin + end) / 2).T
    rise = np.diff(
        np.sin(np.deg2rad(np.clip([begin[:, 1], end[:, 1]], north[0], north[-1]))), axis=0
    )[0]
    x = x.clip(east[0], east[-1])
    i, j = ((np.searchsorted(e, v) - 1).clip(0, e.size - 2) for e, v in ((east, x), (north, y)))
    shape = (north.size - 1, east.size - 1)
    within, passing = (
        np.bincount(j * shape[1] + i, weights, shape[0] * shape[1]).reshape(shape)
        for weights in (rise * (x - east[i]), rise)
    )
    further_east = passing.sum(1, keepdims=True) - passing.cumsum(1)
    areas = within + further_east * np.diff(east)
    return int(row), int(column), np.where(areas > 1e-9 * np.abs(areas).max() + 1e-13, areas, 0)


def _cut_at_edges(
    rings: Rings, east: np.ndarray, north: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the outline's pieces, none of which crosses a cell's edge."""
    begin, end = (
        np.concatenate([ring[part] for ring in rings]) for part in (slice(-1), slice(1, None))
    )
    sides = np.arange(len(begin))
    owners, shares = [sides, sides], [np.zeros(sides.size), np.ones(sides.size)]
    for axis, edges in enumerate((east, north)):
        a, b = begin[:, axis], end[:, axis]
        first = np.searchsorted(edges, np.minimum(a, b), "right")
        count = (np.searchsorted(edges, np.maximum(a, b)) - first).clip(0)
        owner = np.repeat(sides, count)
        crossed = edges[first[owner] + np.arange(owner.size) - (count.cumsum() - count)[owner]]
        owners.append(owner)
        shares.append((crossed - a[owner]) / (b - a)[owner])
    owner, share = np.concatenate(owners), np.concatenate(shares)
    order = np.lexsort((share, owner))
    owner, share = owner[order], share[order]
    points = begin[owner] + share[:, None] * (end - begin)[owner]
    same_side = owner[1:] == owner[:-1]
    return points[:-1][same_side], points[1:][same_side]


def contains(rings: Rings, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Which points the rings enclose, in any longitude convention."""
    from matplotlib.path import Path as Outline

    depth = np.zeros(lon.shape, int)
    for ring in rings:
        west = ring[:, 0].min() - 1e-6
        points = np.column_stack([west + (lon - west) % 360, lat])
        # The radius counts points on an outer edge as inside.
        depth += int(np.sign(signed_area(ring))) * Outline(ring).contains_points(
            points, radius=1e-6
        )
    return depth > 0


def outline_of_cells(mask: np.ndarray, east: np.ndarray, north: np.ndarray) -> Rings:
    """The rings around the true cells of a rectilinear grid with these ascending edges."""
    from contourpy import contour_generator

    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    if not rows.size:
        return []
    block = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    # With every edge doubled, the contour between two cells lies exactly on their edge.
    x, y = east[columns[0] : columns[-1] + 2].repeat(2), north[rows[0] : rows[-1] + 2].repeat(2)
    heights = np.pad(block.repeat(2, 0).repeat(2, 1), 1).astype(float)
    filled: Any = contour_generator(x, y, heights, fill_type="OuterOffset").filled(0.5, 2)
    return [
        closed_ring(ring, outer=position == 0)
        for points, offsets in zip(*filled, strict=True)
        for position, ring in enumerate(np.split(points, offsets[1:-1]))
    ]
