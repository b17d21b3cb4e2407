"""The axes that a table's rows lie along: time, place, model and so on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.io.tables.columns import durations, name_key, units_in
from xclimprob.io.tables.stations import degrees, label_axis, station_positions
from xclimprob.io.text.axes import check_size, time_axis
from xclimprob.io.text.cells import numbers
from xclimprob.io.text.dates import Times

_LABEL_ROLES = ("scenario", "model", "member", "component", "category", "bound")
_NUMBER_ROLES = ("quantile", "nominal", "lead")
_ORDER = {"time": 1, "lead": 2, "station": 3, "region": 3, "lat": 3, "lon": 4}


class RowAxes:
    """Coordinates, and each row's position along each dimension."""

    def __init__(self, frame: pd.DataFrame, roles: dict[str, str], times: Times) -> None:
        self.lines = frame.index
        if "months" in roles:
            times = Times(times.values, _whole(frame[roles["months"]]))
        if "days" in roles:
            times = Times(times.values, days=float(frame[roles["days"]].iloc[0]))
        if "lead" in roles and (units := units_in(roles["lead"])):
            raise InputError(
                f"Numbers for leads in a table are whole months, not {units}. Give each target's "
                "first day in a column named date, and write its lead as in '7 days'."
            )
        positions, self.coords = time_axis(times)
        self.positions = {"time": positions}
        for role in (role for role in (*_LABEL_ROLES, *_NUMBER_ROLES) if role in roles):
            self.add(role, frame[roles[role]])
        if "days" in roles and "lead" in self.positions:
            lengths = frame[roles["days"]].groupby(self.positions["lead"]).first().to_numpy(float)
            self.coords["days"] = ("lead", lengths) if np.ptp(lengths) else lengths[0]
        self._add_place(frame, roles)

    def add(self, dim: str, column: pd.Series) -> None:
        """Add an axis of a column's distinct values; if it has only one, a scalar coordinate."""
        placed = dim in ("station", "region")
        if dim == "lead" and (ahead := durations(column)) is not None:
            labels, positions = np.unique(ahead, return_inverse=True)
        elif dim in _NUMBER_ROLES or (pd.api.types.is_numeric_dtype(column) and not placed):
            values = _whole(column) if dim == "lead" else _present(column, numbers(column))
            positions, labels = pd.factorize(values, sort=True)
            labels = labels.astype(int) if (labels == labels.round()).all() else labels
        else:
            positions, labels = label_axis(column)
        if len(labels) > 1 or placed:
            self.positions[dim], self.coords[dim] = positions, labels
        elif dim == "lead":
            self.coords[dim] = labels[0]

    def _add_place(self, frame: pd.DataFrame, roles: dict[str, str]) -> None:
        if "station" in roles:
            self.add("station", frame[roles["station"]])
            rows, labels = self.positions["station"], self.coords["station"]
            self.coords |= station_positions(frame, roles, rows, labels)
        elif "region" in roles:
            self.add("region", frame[roles["region"]])
        elif "lat" in roles and "lon" in roles:
            columns = [frame[roles[role]] for role in ("lat", "lon")]
            self._add_points(*(_present(column, degrees(column)) for column in columns))

    def _add_points(self, lat: np.ndarray, lon: np.ndarray) -> None:
        """Points are a grid if they fill one or lie on an even lattice, and otherwise stations."""
        (row, lats), (column, lons) = (pd.factorize(x, sort=True) for x in (lat, lon))
        positions, cells = pd.factorize(row * len(lons) + column)
        shared = len(cells) > max(len(lats), len(lons))
        if (len(cells) == len(lats) * len(lons) > 1) or (shared and _even(lats) and _even(lons)):
            if lat[0] > lat[-1]:
                lats, row = lats[::-1], len(lats) - 1 - row
            self.positions |= {"lat": row, "lon": column}
            self.coords |= {"lat": lats, "lon": lons}
            return
        lat, lon = lats[cells // len(lons)], lons[cells % len(lons)]
        self.positions["station"] = positions
        self.coords["station"] = [f"{y:.10g},{x:.10g}" for y, x in zip(lat, lon, strict=True)]
        self.coords |= {"lat": ("station", lat), "lon": ("station", lon)}

    def separate_by(self, columns: Sequence[pd.Series]) -> None:
        """Make axes of those other columns that tell repeated rows apart, such as a source."""
        for column in columns:
            index = self._index()[1]
            count = _distinct(index)
            if count == len(index):
                return
            codes = pd.factorize(column)[0]
            dim = name_key(column.name)
            finer = len(pd.MultiIndex.from_arrays([index, codes]).unique())
            # A remark that differs on a few repeated rows is no axis.
            if finer > 1.1 * count and dim and dim not in self.coords:
                self.add(dim, column)

    def _index(self, across: int = 1) -> tuple[dict[str, int], np.ndarray]:
        dims = sorted(self.positions, key=lambda dim: _ORDER.get(dim, 0))
        sizes = {dim: len(self.coords[dim]) for dim in dims}
        check_size(sizes | ({"columns": across} if across > 1 else {}))
        return sizes, np.ravel_multi_index([self.positions[d] for d in dims], [*sizes.values()])

    def cube(
        self, values: np.ndarray, across: str | None = None, labels: Sequence[Any] = ()
    ) -> xr.DataArray:
        """Place a (row, column) matrix. Its columns run along ``across``, or it has only one."""
        sizes, index = self._index(values.shape[1])
        placed = np.full((np.prod([*sizes.values()]), values.shape[1]), np.nan)
        placed[index] = values
        if _distinct(index) < len(index):
            self._merge_repeats(placed, index, values)
        if across is None:
            return xr.DataArray(placed.reshape(*sizes.values()), self.coords, tuple(sizes))
        if across in self.coords:
            raise InputError(f"The table has a {across} column, and a column for each {across}.")
        dims = (*sizes, across)
        cube = xr.DataArray(
            placed.reshape(*sizes.values(), -1), self.coords | {across: list(labels)}, dims
        )
        return cube.transpose(*sorted(dims, key=lambda dim: _ORDER.get(dim, 0)))

    def _merge_repeats(self, placed: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
        np.fmax.at(placed, index, values)
        if (clash := (values < placed[index]).any(axis=1)).any():
            lines = self.lines[index == index[clash.argmax()]]
            raise InputError(
                f"Lines {lines[0]} and {lines[1]} have the same {' and '.join(self.positions)} but "
                "different values. Remove one, or add a station, model or member column."
            )


def _distinct(index: np.ndarray) -> int:
    return len(pd.unique(index))


def _even(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(steps) > 0 and bool(np.median(steps) < 1.01 * steps.min())


def _present(column: pd.Series, values: np.ndarray) -> np.ndarray:
    if np.isnan(values).any():
        raise InputError(f"Line {column.index[np.isnan(values).argmax()]}: no {column.name!r}.")
    return values


def _whole(column: pd.Series) -> np.ndarray:
    values = _present(column, numbers(column))
    if (odd := (values != values.round()) | (np.abs(values) > 1e6)).any():
        line = column.index[odd.argmax()]
        raise InputError(f"Line {line}: {column.name!r} must be a whole number of months.")
    return values.astype(int)
