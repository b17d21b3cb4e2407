"""Turning a station or index table into cubes, whichever way it is laid out."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.cube.quantities import is_rainfall
from xclimprob.cube.units import canonical
from xclimprob.errors import InputError
from xclimprob.io.tables.axes import RowAxes
from xclimprob.io.tables.columns import (
    are_quantities,
    day_columns,
    find_roles,
    is_unit,
    member_columns,
    month_columns,
    name_key,
    observed_column,
    role_of,
    units_in,
    without_units,
)
from xclimprob.io.tables.notes import (
    described,
    noted_codes,
    noted_position,
    rain_title,
    titled,
    unscaled,
)
from xclimprob.io.tables.reader import find_column
from xclimprob.io.tables.stations import NAME_COLUMNS, POSITION_ROLES, degrees, label_axis
from xclimprob.io.tables.times import TIME_ROLES, table_times
from xclimprob.io.text.axes import check_position
from xclimprob.io.text.cells import MISSING_WORDS, is_number, numbers
from xclimprob.io.text.meanings import levels_of
from xclimprob.io.text.missing_codes import mask_codes, negative_codes

# Our own tables of probabilities have these columns too; variable= still reads them.
_BESIDE_PROBABILITIES = ["lower_edge", "upper_edge", "tied"]
_GHCN_COLUMNS = ["STATION", "LATITUDE", "LONGITUDE", "ELEVATION", "NAME", "PRCP", "PRCP_ATTRIBUTES"]
_QUANTITY_COLUMNS = ("parameter", "element", "variable", "parametre", "parametro", "elemento")


def table_cubes(
    frame: pd.DataFrame,
    *,
    variable: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    missing: Sequence[float] = (),
) -> xr.Dataset:
    """The cubes in a table from ``read_table``. ``variable`` spares reading other quantities."""
    read = partial(_cubes, date_format=date_format, decimal=decimal, missing=missing)
    column, names = find_column(frame, *_QUANTITY_COLUMNS), list(frame)
    value = find_column(frame, "value", "valeur", "valor", "wert")
    stacked = value or month_columns(names) or day_columns(names)
    if column is None or not stacked or pd.api.types.is_numeric_dtype(frame[column]):
        return read(frame, variable)
    # A column names each row's quantity, and each has its own units and missing values.
    rows, labels = label_axis(frame[column])
    frame = frame.drop(columns=column).rename(columns={value: "value"})
    if len(labels) == 1 and variable and not described(labels[0], frame.attrs["notes"]):
        labels = np.array([variable])
    parts = [
        read(frame[rows == at], None, label)
        for at, label in enumerate(labels.tolist())
        if label == variable or variable not in labels
    ]
    return xr.merge(parts, join="outer", compat="no_conflicts", combine_attrs="drop_conflicts")


def _cubes(
    frame: pd.DataFrame,
    variable: str | None,
    quantity: str = "value",
    *,
    date_format: str | None,
    decimal: str | None,
    missing: Sequence[float],
) -> xr.Dataset:
    roles = find_roles(frame)
    under, label_column = _described_columns(frame)
    if label_column is not None:
        roles = {role: name for role, name in roles.items() if role in TIME_ROLES}
        roles = roles or {"time": label_column}
    frame, times = table_times(frame, roles, date_format, decimal, variable)
    axes = RowAxes(frame, roles, times)
    names, others = _value_columns(frame, roles, axes)
    axes.separate_by([frame[name] for name in others])
    if "station" in axes.positions and (name := find_column(frame[others], *NAME_COLUMNS)):
        last = frame[name].groupby(axes.positions["station"]).last()
        axes.coords["name"] = ("station", last.to_numpy(str))

    notes = frame.attrs["notes"]
    declared = [*missing, *noted_codes(notes)]
    names = _without_flags(names, variable)
    stated = {name: _units(frame, roles, under, name) for name in names}
    mixed = len({canonical(stated[n] or described(n, notes).get("units")) for n in names}) > 1
    groups = _group(names, axes, label_column, mixed)
    alone, cubes = len(groups) == 1 or "models" in groups, {}
    for name, (across, columns) in groups.items():
        if variable in groups and name != variable:
            continue
        values = _matrix(frame, list(columns), decimal)
        mask_codes(values, declared)
        cube = axes.cube(values, across, list(columns.values()))
        if across == "station":
            cube = cube.assign_coords(_header_positions(under, list(columns)))
        name = quantity if name == "value" else name
        unnamed = name_key(name) == "value"
        cube.attrs = described(name, notes) or (titled(notes) if alone or unnamed else {})
        cube.attrs = (rain_title(notes) if unnamed else {}) | cube.attrs
        if units := _one_unit(stated[column] for column in columns) or _ghcn_units(frame, name):
            cube.attrs["units"] = units
        cube = _as_saved(unscaled(cube.rename(name), list(frame), notes), frame, axes)
        if is_rainfall(cube.rename(variable or name) if unnamed else cube):
            cube = cube.where(~cube.isin(negative_codes(cube.values)))
        cubes[variable if alone and frame.attrs.get("picked") else name] = cube
    fixed = {label for cube in cubes.values() for label in cube.coords if "edge" in str(label)}
    dataset = xr.Dataset({name: cube for name, cube in cubes.items() if name not in fixed})
    if not {"station", "region", "lat"} & {*dataset.coords}:
        dataset = dataset.assign_coords(noted_position(notes))
    if "probability" in dataset and "category" in dataset.dims:
        dataset = dataset.drop_vars(set(dataset) & set(_BESIDE_PROBABILITIES))
    if "lat" in dataset.coords and "lon" in dataset.coords:
        check_position(dataset["lat"].values, dataset["lon"].values)
    return dataset


def _without_flags(names: list[str], variable: str | None) -> list[str]:
    """Codes of quality and source, such as ``Q_RR`` beside ``RR``, are read only on request."""
    flags = {f"Q{gap}{name}" for name in names for gap in ("", "_")}
    flags |= {"SOUID", "MESS_DATUM_ENDE", "clim_prob"}
    return [name for name in names if name == variable or name not in flags]


def _as_saved(cube: xr.DataArray, frame: pd.DataFrame, axes: RowAxes) -> xr.DataArray:
    """Take back what our own tables say of anomalies, and of categories other than terciles."""
    if "quantity_difference" in frame and frame["quantity_difference"].nunique() == 1:
        cube.attrs["quantity_difference"] = str(frame["quantity_difference"].iloc[0])
    if "category" not in cube.dims or cube.name in _BESIDE_PROBABILITIES:
        return cube
    if "clim_prob" in frame:
        chances = pd.Series(numbers(frame["clim_prob"])).groupby(axes.positions["category"]).first()
        return cube.assign_attrs(levels_of(chances.to_numpy()))
    edges = frame.filter(regex=r"^((lower|upper)_edge|edge_\d+)$").select_dtypes("number")
    if len(edges.columns) and (edges.nunique() == 1).all():  # Fixed amounts.
        return cube.assign_coords(edges.max().to_dict())
    return cube


def _ghcn_units(frame: pd.DataFrame, name: str) -> str:
    """GHCN-Daily's station files hold tenths without saying so. Its other forms have decimals."""
    if list(frame)[:7] != _GHCN_COLUMNS or (numbers(frame["PRCP"]) % 1 > 0).any():
        return ""
    return "0.1 mm" if name == "PRCP" else "0.1 degC" * (name in ("TMAX", "TMIN", "TAVG"))


def _described_columns(frame: pd.DataFrame) -> tuple[dict[str, pd.Series], str | None]:
    """The rows under the header by their role, and the column that labels rows of positions."""
    under, label_column = {}, None
    for row in frame.attrs["subheader"]:
        cells = pd.Series(row, frame.columns)
        for name in (frame.columns[0], frame.columns[-1]):
            if (role := role_of(cells[name].rpartition("/")[2])) in (*POSITION_ROLES, "station"):
                under[role], label_column = cells, name
                break
        else:
            if any(map(is_unit, row)):
                under.setdefault("units", cells.str.strip("()[]").replace("-", ""))
    return under, label_column


def _header_positions(under: dict[str, pd.Series], names: list[str]) -> dict[str, Any]:
    coords: dict[str, Any] = {}
    for role in (role for role in POSITION_ROLES if role in under):
        row = pd.Series(under[role][names].to_numpy(), ["under the header"] * len(names))
        coords[role] = ("station", degrees(row.rename(role)))
    if "station" in under:
        coords["name"] = ("station", under["station"][names].to_numpy(str))
    return coords


def _value_columns(
    frame: pd.DataFrame, roles: dict[str, str], axes: RowAxes
) -> tuple[list[str], list[str]]:
    """The columns that hold values, and the others that have no role."""
    numeric = set(frame.select_dtypes("number"))
    free = [name for name in frame if name not in roles.values()]
    if frame.attrs.get("melted"):
        return ["value"], [name for name in free if name != "value"]
    values: list[str] = []
    others: list[str] = []
    for name in free:
        if name in numeric and not re.fullmatch(r"(?i)column_\d+|index|decimal.*|unnamed.*", name):
            values.append(name)
        elif name in numeric:
            values += [] if _is_bookkeeping(frame[name].to_numpy(float), axes) else [name]
        else:
            (values if _holds_values(frame[name], axes) else others).append(name)
    if not values:
        raise InputError("No column holds numbers beside the times and places.")
    return values, others


def _is_bookkeeping(values: np.ndarray, axes: RowAxes) -> bool:
    """Row numbers, or the time again as a decimal year."""
    times = axes.coords["time"][axes.positions["time"]]
    if (
        times.dtype.kind == "M"
        and (np.floor(values) == times.astype("datetime64[Y]").astype(int) + 1970).all()
    ):
        return True
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _holds_values(column: pd.Series, axes: RowAxes) -> bool:
    """Whether a column of text is really numbers, a few of them mistyped."""
    cells = column[~column.isin(MISSING_WORDS)].dropna().astype(str)
    sample = cells.iloc[:: len(cells) // 200 + 1]
    if 4 * sum(map(is_number, sample)) <= len(sample):
        return False
    places = axes.positions.get("station")
    return places is None or column.groupby(places).nunique().max() > 1


def _group(
    names: list[str], axes: RowAxes, label_column: str | None, mixed_units: bool
) -> dict[str, tuple[str | None, dict[str, Any]]]:
    """For each variable: the dimension that its columns run along, and their labels on it."""
    observed = observed_column(names)
    rest = [name for name in names if name != observed]
    members = member_columns(rest)
    if label_column is None and (members or (observed and rest)):
        models = ("member", members) if members else ("model", {name: name for name in rest})
        return {**({"obs": (None, {observed: None})} if observed else {}), "models": models}
    placed = {"station", "region", "lat"} & set(axes.positions)
    unnamed = all(name.startswith("column_") for name in names)
    if label_column is None and (placed or unnamed or mixed_units or are_quantities(names)):
        short = [without_units(name) for name in names]
        labels = dict(zip(short if len(set(short)) == len(names) else names, names, strict=True))
        if clash := next((label for label in labels if label in axes.coords), None):
            raise InputError(f"The column {clash!r} is there twice. Rename one.")
        return {label: (None, {name: None}) for label, name in labels.items()}
    return {"value": ("station", {name: without_units(name) for name in names})}


def _matrix(frame: pd.DataFrame, names: list[str], decimal: str | None) -> np.ndarray:
    return np.column_stack([numbers(frame[name], decimal=decimal) for name in names])


def _units(
    frame: pd.DataFrame, roles: dict[str, str], under: dict[str, pd.Series], name: str
) -> str:
    """A column's units, from a column of units, the row under the header, or its own name."""
    if "units" in roles:
        return _one_unit(frame[roles["units"]].dropna().astype(str).unique())
    row = under.get("units", {})
    return _one_unit(row.get(x) or units_in(x) for x in frame.attrs.get("melted") or [name])


def _one_unit(stated: Iterable[str]) -> str:
    found = {canonical(units): units for units in stated if units}
    if len(found) > 1:
        shown = ", ".join(sorted(found.values())[:4])
        raise InputError(f"The table mixes units ({shown}). Convert them.")
    return next(iter(found.values()), "")
