"""HURDAT2 and IBTrACS files as tables of fixes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.io.tables.reader import find_column, read_table
from xclimprob.io.tables.workbooks import is_workbook
from xclimprob.io.text.cells import numbers
from xclimprob.io.text.dates import parse_times
from xclimprob.io.text.lines import read_lines

_TROPICAL = ("TD", "TS", "HU", "SD", "SS", "TY", "ST", "TC", "HR")
_NOT_TROPICAL = ("EX", "PT", "LO", "WV", "DB", "DS")
# As a nature, ET is extratropical. As a US status it is an extrapolated fix, of any kind of storm.
_NOT_TROPICAL_NATURES = ("ET", "DS")
_HURDAT_HEADER = re.compile(r'(?i)\W*([A-Z]{2}\d{6})[ "]*([,;\t|])[^,;\t|]*\2[ "]*(\d+)\W*')
_PUBLISHED_HEADER = re.compile(rb"SID(,\w+){100}")
_REQUIRED = ("sid", "iso_time", "lat", "lon")
_LABELS = ("name", "basin", "nature", "usa_status", "track_type")
_NUMBERS = ("lat", "lon", "season", "usa_wind", "wmo_wind", "usa_pres", "wmo_pres")


def read_fixes(path: Path, encoding: str | None = None) -> pd.DataFrame:
    """The columns that ``tracks_from_fixes`` takes, from a file of either archive."""
    with path.open("rb") as file:
        head = file.read(2**14)
    if head.startswith((b"CDF", b"\x89HDF")):
        return _netcdf_fixes(path)
    if _PUBLISHED_HEADER.match(head):
        return _ibtracs(_csv_columns(_few_columns(path)))
    lines = [] if is_workbook(path) else read_lines(path, encoding)
    for line in lines[:200]:
        if header := _HURDAT_HEADER.fullmatch(line):
            return _hurdat(lines, separator=header[2])
    return _ibtracs(_csv_columns(read_table(path, encoding=encoding)))


def _hurdat(lines: list[str], separator: str) -> pd.DataFrame:
    rows, storm, left = {}, ["", ""], 0
    for number, line in enumerate(lines, 1):
        cells = line.upper().replace('"', "").split(separator, 8)
        if cells[0].strip().isdigit():
            if len(cells) < 8:
                raise InputError(f"Line {number} is cut short. Download the file again.")
            if (left := left - 1) < 0:
                raise InputError(
                    f"Line {number} is a fix that no header announces. Add the storm's header, "
                    "or correct the count in the one above."
                )
            rows[number] = (*storm, *(cell.strip() for cell in cells[:8]))
        elif header := _HURDAT_HEADER.fullmatch(line):
            storm, left = [header[1].upper(), cells[1].strip()], int(header[3])
        elif re.match(r"\W*([A-Z]{2}\d{6}|\d+[-/.]\d+[-/.]\d+\W+\d+)\b", line.upper()):
            raise InputError(f"Line {number} is neither a HURDAT2 header nor a fix. Correct it.")
    names = ["storm", "name", "date", "hour", "event", "status", "lat", "lon", "wind", "pressure"]
    table = pd.DataFrame(list(rows.values()), list(rows), names, dtype=str)
    stamp = table["date"] + table["hour"].str.zfill(4)
    time = pd.to_datetime(stamp, format="%Y%m%d%H%M", errors="coerce")
    _refuse_cells(stamp, time.isna(), "a date and time such as 20050829, 1200")
    return table[["storm", "name"]].assign(
        time=time,
        lat=_signed(table["lat"], "N", "S"),
        lon=_signed(table["lon"], "E", "W"),
        wind=numbers(table["wind"]),
        pressure=numbers(table["pressure"]),
        tropical=table["status"].isin(_TROPICAL).astype(float),
        season=table["storm"].str[4:].astype(int),
        basin=table["storm"].str[:2].replace({"AL": "NA", "CP": "EP"}),
    )


def _signed(cells: pd.Series, positive: str, negative: str) -> np.ndarray:
    sign = cells.str[-1].map({positive: 1.0, negative: -1.0})
    _refuse_cells(cells, sign.isna(), f"degrees followed by {positive} or {negative}")
    return numbers(cells.str[:-1]) * sign.to_numpy(float)


def _refuse_cells(cells: pd.Series, wrong: pd.Series, expected: str) -> None:
    if wrong.any():
        line = wrong.idxmax()
        raise InputError(f"Line {line} has {cells[line]!r} where HURDAT2 has {expected}.")


def _netcdf_fixes(path: Path) -> pd.DataFrame:
    try:
        archive = xr.open_dataset(path, engine="netcdf4", decode_timedelta=False)
    except (OSError, ValueError) as error:
        raise InputError(f"This NetCDF file is damaged ({error}). Download it again.") from error
    with archive:
        if "tropical" in archive and "step" in archive.dims:  # As open_tracks returned them.
            return archive.to_dataframe().reset_index()
        return _ibtracs(_netcdf_columns(archive))


def _netcdf_columns(archive: xr.Dataset) -> pd.DataFrame:
    _require([name for name in ("sid", "time", "lat", "lon") if name not in archive.variables])
    time = archive["time"].variable
    fixed = ~np.isnat(time.values)
    columns = {"time": time.values[fixed]}
    for name in {"sid", *_LABELS, *_NUMBERS} & {*archive.variables}:
        values = archive[name].variable.set_dims(time.sizes).values[fixed]
        columns[name] = values.astype(float) if name in _NUMBERS else _decoded(values)
    return pd.DataFrame(columns)


def _decoded(values: np.ndarray) -> np.ndarray:
    distinct, codes = np.unique(values, return_inverse=True)
    return distinct.astype(str).astype(object)[codes]


def _csv_columns(table: pd.DataFrame) -> pd.DataFrame:
    found = {name: find_column(table, name) for name in (*_REQUIRED, *_LABELS, *_NUMBERS)}
    _require([name for name in _REQUIRED if found[name] is None])
    table = pd.DataFrame({name: table[column] for name, column in found.items() if column})
    # The row of units under the header has no storm.
    table = table[table["sid"].fillna("").astype(str).str.strip() != ""]
    numeric = {name: numbers(table[name]) for name in _NUMBERS if name in table}
    try:
        return table.assign(time=parse_times(table["iso_time"]).values, **numeric)
    except InputError as error:  # There is no date_format to pass here.
        raise InputError(str(error).partition(", or pass")[0] + ".") from None


def _few_columns(path: Path) -> pd.DataFrame:
    """The whole archive has 700,000 rows, and all its columns would take gigabytes."""
    wanted = {name.upper() for name in (*_REQUIRED, *_LABELS, *_NUMBERS)}
    try:
        table = pd.read_csv(
            path,
            usecols=wanted.__contains__,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            index_col=False,
        )
    except ValueError as error:
        raise InputError(f"This file is damaged ({error}). Download it again.") from error
    return table.set_axis(table.index + 2)


def _require(missing: list[str]) -> None:
    if missing:
        raise InputError(
            "This is neither HURDAT2, which has header lines such as 'AL122005, KATRINA, 34,', "
            f"nor IBTrACS version 4: it lacks {', '.join(missing).upper()}."
        )


def _ibtracs(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reindex(columns=["sid", "time", *_LABELS, *_NUMBERS])
    labels = table[["sid", *_LABELS]].astype(object).fillna("").astype(str)
    text = {name: labels[name].str.strip().str.upper() for name in labels}
    status = text["usa_status"]
    tropical = status.isin(_TROPICAL) | ~(
        status.isin(_NOT_TROPICAL) | text["nature"].isin(_NOT_TROPICAL_NATURES)
    )
    fixes = table[["time", "lat", "lon"]].assign(
        storm=text["sid"],
        name=text["name"],
        basin=text["basin"],
        season=table["season"].fillna(table["time"].dt.year),
        wind=table["usa_wind"].where(table["usa_wind"] > 0, table["wmo_wind"]),
        pressure=table["usa_pres"].where(table["usa_pres"] > 0, table["wmo_pres"]),
        tropical=tropical.astype(float),
    )
    return fixes[~text["track_type"].str.contains("SPUR")]
