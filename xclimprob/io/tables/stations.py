"""Station labels and positions, from a table's own cells or from a second file."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.io.save.atomic import PathLike
from xclimprob.io.tables.columns import find_roles, role_of
from xclimprob.io.tables.reader import find_column, read_table
from xclimprob.io.tables.workbooks import is_workbook, sheet_names
from xclimprob.io.text.axes import check_position
from xclimprob.io.text.cells import distinct_cells, numbers
from xclimprob.io.text.lines import reading

POSITION_ROLES = ("lat", "lon", "elevation")
NAME_COLUMNS = ("name", "station_name", "nom", "nom_usuel", "nombre", "nome", "stationsname")
_FARTHEST_MOVE_DEGREES = 1.0


def label_axis(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the column's labels, and those labels in order of appearance.

    Spellings that differ only in letter case or a final full stop are one label.
    """
    codes, spellings = distinct_cells(column)
    if "" in spellings:
        line = column.index[np.argmax(codes == spellings.index(""))]
        raise InputError(f"Line {line}: {column.name!r} is empty. Fill it in on every row.")
    merged, keys = pd.factorize(np.array([_label_key(label) for label in spellings], object))
    labels = np.empty(len(keys), object)
    commonest_last = np.argsort(np.bincount(codes), kind="stable")
    labels[merged[commonest_last]] = np.array(spellings, object)[commonest_last]
    return merged[codes], labels.astype(str)


def _label_key(label: str) -> str:
    text = unicodedata.normalize("NFKC", label).casefold()
    return re.sub(r"(?<=\d)\.0+$|\.$", "", " ".join(text.split()))


def degrees(column: pd.Series) -> np.ndarray:
    """Numbers that may end in a compass letter, as ``12.5S`` does."""
    if pd.api.types.is_numeric_dtype(column):
        values = numbers(column)
    else:
        codes, cells = distinct_cells(column)
        lines = column.index[np.unique(codes, return_index=True)[1]]
        text = pd.Series(cells, lines, name=column.name).str.replace(",", ".")
        sign = np.where(text.str.contains(r"(?i)^\d[\d.,° ]*[SW]$"), -1, 1)
        bare = text.str.replace(r"(?i)(?<=\d) *°? *[NSEW]?$", "", regex=True)
        values = (sign * numbers(bare))[codes]
    return np.where(values <= -999, np.nan, values)


def station_positions(
    frame: pd.DataFrame, roles: dict[str, str], rows: np.ndarray, labels: np.ndarray
) -> dict[str, Any]:
    """One position per station, its latest, from a table that repeats it on every row."""
    coords = {}
    for role in (role for role in POSITION_ROLES if role in roles):
        values = degrees(frame[roles[role]])
        latest = np.full(len(labels), np.nan)
        known = ~np.isnan(values)
        places, values = rows[known], values[known]
        latest[places] = values
        if role != "elevation" and (latest.take(places) != values).any():
            spans = pd.Series(values).groupby(places).agg(["min", "max"])
            if (moved := spans["max"] - spans["min"] > _FARTHEST_MOVE_DEGREES).any():
                raise InputError(
                    f"Station {labels[moved.idxmax()]} has {roles[role]} values over a degree "
                    "apart. Correct them, or give each place its own identifier."
                )
        coords[role] = ("station", latest)
    return coords


def locate_stations(dataset: xr.Dataset, path: PathLike, encoding: str | None = None) -> xr.Dataset:
    """Add each station's position and name from a table of stations."""
    if "station" not in dataset.dims:
        raise InputError("stations= was given, but the data are not at stations. Leave it out.")
    wanted = dataset["station"].values.astype(str).tolist()
    with reading(path):
        frame = read_table(path, encoding=encoding, sheet=_station_sheet(path))
        roles = find_roles(frame)
        if "lat" not in roles or "lon" not in roles:
            raise InputError("A table of stations needs columns named station, lat and lon.")
        matches = [
            _matches(frame[name], wanted)
            for name in frame
            if name not in [roles.get(role) for role in POSITION_ROLES]
        ]
        rows = max(matches, key=lambda found: len(set(found[found >= 0])), default=np.array([-1]))
        if absent := [name for at, name in enumerate(wanted) if at not in set(rows)]:
            raise InputError(
                f"{len(absent)} of the data's stations are not listed: {', '.join(absent[:5])}."
            )
        frame, rows = frame[rows >= 0], rows[rows >= 0]
        coords = station_positions(frame, roles, rows, np.array(wanted))
        check_position(coords["lat"][1], coords["lon"][1])
    if name := find_column(frame, *NAME_COLUMNS):
        coords["name"] = ("station", frame[name].groupby(rows).last().to_numpy(str))
    return dataset.assign_coords(coords)


def _station_sheet(path: PathLike) -> str | None:
    """The ``sheet`` argument is for the values, so among several this one is known by its name."""
    names = sheet_names(path) if is_workbook(path) else []
    named = [name for name in names if role_of(name) == "station"]
    if len(names) > 1 and len(named) != 1:
        raise InputError('The workbook has several sheets. Name the one to use "stations".')
    return named[0] if named else None


def _matches(column: pd.Series, wanted: Sequence[str]) -> np.ndarray:
    """Each row's position in ``wanted``, or -1. Spreadsheets drop leading zeros, so ignore them."""
    keys = [_label_key(name) for name in wanted]
    bare = [key.lstrip("0") for key in keys]
    strip = "0" if len(set(bare)) == len(bare) else ""
    positions = {key.lstrip(strip): at for at, key in enumerate(keys)}
    return np.array([positions.get(_label_key(str(cell)).lstrip(strip), -1) for cell in column])
