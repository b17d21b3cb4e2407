"""Which source cells each target point takes its value from, and with what weights."""

from dataclasses import dataclass

import numpy as np

from xclimprob.cube.space.places import TOLERANCE
from xclimprob.errors import InputError


@dataclass(frozen=True)
class Taps:
    """Source positions and weights, shaped ``(tap, target)``. No weight means no value."""

    index: np.ndarray
    weight: np.ndarray

    def __getitem__(self, targets: slice | np.ndarray) -> "Taps":
        return Taps(self.index[:, targets], self.weight[:, targets])

    def cropped(self) -> tuple[slice, "Taps"]:
        """The stretch of the source that is used, and these taps relative to it."""
        used = self.index[self.weight > 0]
        first, last = (int(used.min()), int(used.max())) if used.size else (0, 0)
        return slice(first, last + 1), Taps(self.index.clip(first, last) - first, self.weight)


@dataclass(frozen=True)
class Axis:
    """Cell centres in ascending order, where each came from, and the edges between them."""

    centres: np.ndarray
    positions: np.ndarray
    edges: np.ndarray
    circular: bool
    closed: bool = False

    def bring(self, values: np.ndarray) -> np.ndarray:
        """Longitudes in the convention of this axis."""
        values = np.asarray(values, float)
        west = self.edges[0] - TOLERANCE
        return west + (values - west) % 360 if self.circular else values


def latitude_axis(values: np.ndarray) -> Axis:
    """Rows in any order. One that is within a step of a pole reaches it."""
    centres, positions = np.unique(_checked(values), return_index=True)
    edges = _edges(centres)
    if centres.size > 1:
        edges[0] = -90 if 2 * centres[0] - centres[1] < -90 - TOLERANCE else edges[0]
        edges[-1] = 90 if 2 * centres[-1] - centres[-2] > 90 + TOLERANCE else edges[-1]
    return Axis(centres, positions, edges.clip(-90, 90), circular=False)


def longitude_axis(values: np.ndarray) -> Axis:
    """Columns in any order and convention; the axis starts after their widest gap."""
    centres, positions = np.unique(_checked(values).round(6) % 360, return_index=True)
    gaps = np.diff(centres, append=centres[0] + 360)
    if centres.size > 2 and gaps.max() < 1.5 * np.sort(gaps)[-2] and gaps.max() <= 120:
        around = np.concatenate([centres[-1:] - 360, centres, centres[:1] + 360])
        return Axis(centres, positions, (around[1:] + around[:-1]) / 2, True, closed=True)
    order = np.roll(np.arange(centres.size), -(gaps.argmax() + 1))
    centres = centres[order[0]] + (centres[order] - centres[order[0]]) % 360
    return Axis(centres, positions[order], _edges(centres), circular=True)


def _checked(values: np.ndarray) -> np.ndarray:
    if not values.size or not np.isfinite(values).all():
        raise InputError(
            "The grid is empty or has missing coordinates. If it was cut with a slice, "
            "check the slice's order and longitude convention"
        )
    return np.asarray(values, float)


def _edges(centres: np.ndarray) -> np.ndarray:
    if centres.size == 1:
        return centres + np.array([-TOLERANCE, TOLERANCE])
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def linear(axis: Axis, targets: np.ndarray) -> Taps:
    """The two neighbours of each target. The outer half cells take the edge's value."""
    x = axis.bring(targets)
    inside = (x >= axis.edges[0] - TOLERANCE) & (x <= axis.edges[-1] + TOLERANCE)
    centres, positions = axis.centres, axis.positions
    if axis.closed:
        centres = np.concatenate([centres[-1:] - 360, centres, centres[:1] + 360])
        positions = np.concatenate([positions[-1:], positions, positions[:1]])
    upper = np.searchsorted(centres, x).clip(0, centres.size - 1)
    lower = (upper - 1).clip(0)
    below, above = x - centres[lower], centres[upper] - x
    share = (below / np.maximum(below + above, TOLERANCE)).clip(0, 1)
    # A target on a source point must not borrow from the next one through rounding.
    share = np.where(above < TOLERANCE, 1, np.where(below < TOLERANCE, 0, share))
    return Taps(positions[[lower, upper],], np.where(inside, [1 - share, share], 0))


def nearest(axis: Axis, targets: np.ndarray) -> Taps:
    """The cell that holds each target."""
    taps = linear(axis, targets)
    closer = taps.weight.argmax(0)[None]
    return Taps(
        np.take_along_axis(taps.index, closer, 0), np.ceil(taps.weight.max(0, keepdims=True))
    )


def overlaps(axis: Axis, lower: np.ndarray, upper: np.ndarray) -> Taps:
    """How much of each cell lies in each interval, by area on the sphere."""
    edges, positions = axis.edges, axis.positions
    left, right = edges[:-1], edges[1:]
    if axis.circular:
        lower, upper = axis.bring(lower), axis.bring(lower) + (upper - lower)
        left, right = (np.concatenate([side, side + 360]) for side in (left, right))
        positions = np.tile(positions, 2)
    first = np.searchsorted(right, lower, "right")
    count = np.searchsorted(left, upper) - first
    cells = first + np.arange(max(count.max(), 1))[:, None]
    real, cells = cells < first + count, cells.clip(0, positions.size - 1)
    start, end = np.maximum(left[cells], lower), np.minimum(right[cells], upper)
    size = end - start if axis.circular else np.sin(np.deg2rad(end)) - np.sin(np.deg2rad(start))
    return Taps(positions[cells], np.where(real & (end - start > TOLERANCE), size, 0))


def conservative(axis: Axis, targets: np.ndarray) -> Taps:
    """The overlaps with the cells around ``targets``."""
    other = (longitude_axis if axis.circular else latitude_axis)(targets)
    cell = np.searchsorted(other.edges, other.bring(targets)).clip(1, other.centres.size) - 1
    return overlaps(axis, other.edges[cell], other.edges[cell + 1])


def crossed(rows: Taps, columns: Taps, width: int) -> Taps:
    """Taps into a flattened grid, for points that each have a row and a column; heaviest first."""
    count = rows.index.shape[1]
    index = (rows.index[:, None] * width + columns.index).reshape(-1, count)
    weight = (rows.weight[:, None] * columns.weight).reshape(-1, count)
    return _heaviest_first(index, weight)


def _heaviest_first(index: np.ndarray, weight: np.ndarray) -> Taps:
    order = np.argsort(-weight, axis=0, kind="stable")
    return Taps(np.take_along_axis(index, order, 0), np.take_along_axis(weight, order, 0))


def curvilinear(lat: np.ndarray, lon: np.ndarray, at_lat: np.ndarray, at_lon: np.ndarray) -> Taps:
    """Bilinear taps into a flattened grid whose coordinates are two-dimensional."""
    from scipy.spatial import KDTree

    if min(lat.shape) < 2:
        raise InputError("A curvilinear grid needs at least two rows and two columns")
    grid, points = _on_sphere(_checked(lat), _checked(lon)), _on_sphere(at_lat, at_lon)
    located = np.isfinite(points).all(-1)
    points[~located] = grid[0, 0]
    last = np.array(lat.shape)[:, None] - 1
    where = np.array(
        np.unravel_index(KDTree(grid.reshape(-1, 3)).query(points)[1], lat.shape), float
    )
    # Newton's method for the fractional row and column, from the nearest cell.
    for _ in range(6):
        y, x = corner = np.floor(where).clip(0, last - 1).astype(int)
        v, u = (where - corner)[..., None]
        a, b, c, d = grid[y, x], grid[y, x + 1], grid[y + 1, x], grid[y + 1, x + 1]
        top, bottom = a + u * (b - a), c + u * (d - c)
        here = top + v * (bottom - top)
        slopes = np.stack([bottom - top, (1 - v) * (b - a) + v * (d - c)], -1)
        miss = (
            points / (points * here).sum(-1, keepdims=True) * (here**2).sum(-1, keepdims=True)
            - here
        )
        step = np.linalg.pinv(slopes) @ miss[..., None]
        where = (where + np.nan_to_num(step[..., 0].T).clip(-1, 1)).clip(-1, last + 1)
    inside = located & ((where >= -0.5) & (where <= last + 0.5)).all(0)
    inside &= (points * here).sum(-1) > 0.9
    corner = np.floor(where).clip(0, last - 1).astype(int)
    shares = (where - corner).clip(0, 1).round(6)
    rows, columns = (
        Taps(np.array([low, low + 1]), np.array([1 - share, share]) * inside)
        for low, share in zip(corner, shares, strict=True)
    )
    return crossed(rows, columns, lat.shape[1])


def _on_sphere(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    lat, lon = np.deg2rad(lat, dtype=float), np.deg2rad(lon, dtype=float)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
