"""Reading a table as users save it, and writing one that is safe in a spreadsheet."""

import contextlib
import io
import re
import statistics
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xclimprob.errors import InputError, require
from xclimprob.io.atomic import PathLike, atomic_output, note_input
from xclimprob.io.tables.layout import WHITESPACE, Layout, find_layout
from xclimprob.io.text.cells import MISSING_WORDS, decimal_mark, is_number

MAX_TEXT_BYTES = 2 * 2**30

_IDENTIFIERS = re.compile(r"(.*(station|stn|wmo|site|region|district))?(id|code|name|no)?")
_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


def read_table(
    path: PathLike, *, columns: Sequence[str] | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read delimited text or Parquet, whatever its separator, titles, empty rows and footer.

    Columns of plain numbers are numeric. Others are stripped text, with "" for an empty cell;
    that includes identifiers, so they keep their leading zeros. Pass any column that must be
    numeric through ``cells.numbers``, which reads rarer spellings and names a bad cell.

    The index is the line number. ``attrs`` holds the ``notes`` around the table, the
    ``subheader`` rows under its header, its ``separator``, and whether it is ``headerless``, in
    which case the columns are ``column_1``, ``column_2``, ... unless ``columns`` names them.
    """
    with reading(path):
        if Path(path).suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(path)
        text = _read_text(path)
        lines = _unbroken(text.split("\n")) if '"' in text else text.split("\n")
        return _parse(lines, find_layout(lines), columns, decimal)


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Protect ``path`` as an input, and make each ``InputError`` name it once."""
    note_input(path)
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error


def read_lines(path: PathLike) -> list[str]:
    """The lines of a UTF-8 text file."""
    return _read_text(path).split("\n")


def _read_text(path: PathLike) -> str:
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {path}.")
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise InputError("Text files are limited to 2 GiB. Split it, or convert it to NetCDF.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError('This is not UTF-8 text. Save it again as "CSV UTF-8".') from error
    return unicodedata.normalize("NFC", text.replace("\0", "") if "\0" in text else text)


def name_key(name: Hashable) -> str:
    """A column's name without letter case, spaces, punctuation or bracketed units."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|[\W_]", "", text)


def find_column(frame: pd.DataFrame, *names: str) -> str | None:
    """The column with the first of ``names`` that the table has, in any letter case."""
    keys = {name_key(column): column for column in reversed(frame.columns)}
    return next((keys[key] for key in map(name_key, names) if key in keys), None)


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a frame's columns, without its index, as CSV: whole or not at all."""
    with atomic_output(path) as hidden:
        hidden.write_text(csv_text(frame), encoding="utf-8", newline="")


def csv_text(frame: pd.DataFrame, *, header: bool = True) -> str:
    """A frame as CSV in which no text can run as a formula."""
    safe = frame.rename(columns=lambda name: as_text(str(name)))
    for name in safe.select_dtypes(exclude=["number", "bool", "datetime", "timedelta"]):
        safe[name] = safe[name].astype("category").map(lambda cell: as_text(str(cell)), "ignore")
    return safe.to_csv(index=False, header=header, lineterminator="\r\n")


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return cell if re.fullmatch(r"[-+]?[\d.]+", cell) else re.sub(_FORMULA, "'", cell)


def from_text(cell: str) -> str:
    """Undo ``as_text``."""
    return cell[1:] if cell[:1] == "'" and re.match(_FORMULA, cell[1:]) else cell


def _unbroken(lines: list[str]) -> list[str]:
    """Join the lines of a quoted cell, leaving blanks so that line numbers stay true."""
    odd = [at for at, line in enumerate(lines) if '"' in line and line.count('"') % 2]
    for first, last in zip(odd[::2], odd[1::2], strict=False):
        if last - first < 20 and re.search(r'(^|[,;\t])"[^"]*(""[^"]*)*$', lines[first]):
            lines[first : last + 1] = [" ".join(lines[first : last + 1]), *[""] * (last - first)]
    return lines


def _read_parquet(path: PathLike) -> pd.DataFrame:
    arrow = require("pyarrow", "parquet")
    try:
        frame = pd.read_parquet(path)
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"This is not a readable Parquet file ({error}).") from error
    counted = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    years = counted and len(frame) > 0 and frame.index.min() >= 1000 and frame.index.max() < 2400
    frame = frame.reset_index(drop=counted and not years).rename(columns=str)
    frame.index += 1
    frame.attrs = {"notes": [], "subheader": [], "separator": None, "headerless": False}
    return frame


def _parse(
    lines: list[str], layout: Layout, columns: Sequence[str] | None, decimal: str | None
) -> pd.DataFrame:
    names = _column_names(layout, columns)
    text = {at for at, name in enumerate(names) if _holds_text(name, at, layout.sample)}
    numeric = [at for at in range(len(names)) if at not in text]
    cells = {row[at] for row in layout.sample for at in numeric if at < len(row)}
    mark = decimal or decimal_mark(cells) or "."
    first, last = layout.body[[0, -1]]
    whole = last - first + 1 == len(layout.body)
    body = "\n".join(lines[first : last + 1] if whole else [lines[at] for at in layout.body])
    if layout.separator == WHITESPACE:
        body = _evenly_spaced(body, layout, len(names))
    try:
        frame = pd.read_csv(
            # The first row sets the width, so that a longer one is an error and not an index.
            io.BytesIO(f"{layout.separator.join('0' * len(names))}\n{body}".encode()),
            sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
            header=0,
            names=range(len(names)),
            dtype=dict.fromkeys(text, object),
            decimal="." if mark == layout.separator else mark,
            keep_default_na=False,
            na_values=dict.fromkeys(numeric, ("", *(MISSING_WORDS & cells))),
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError as error:
        raise _uneven(layout, len(names), str(error)) from error
    if not isinstance(frame.index, pd.RangeIndex):
        raise _uneven(layout, len(names), "line 2")
    frame.index = pd.Index(layout.body[: len(frame)]) + 1
    for at in frame.select_dtypes(exclude="number"):
        frame[at] = _cleaned(frame[at], None if at in text else mark)
    return _named(frame, names, layout, headerless=layout.header is None and columns is None)


def _evenly_spaced(body: str, layout: Layout, width: int) -> str:
    """Part fixed-width codes that run together, and refuse a blank whose column is unknowable."""
    body = re.sub(r"(\.\d\d?)(?=-99)", r"\1 ", body)
    # The last row may be short, as the current year's is.
    for line, row in zip(layout.body, body.split("\n")[:-1], strict=False):
        if len(row.split()) < width:
            raise InputError(
                f"Line {line + 1} has fewer than {width} cells, and spaces do not show which are "
                "empty. Write NA in them."
            )
    return body


def _cleaned(column: pd.Series, decimal: str | None) -> Any:
    """Stripped text; or numbers, given a decimal mark, if only words for "missing" were amiss."""
    codes, cells = pd.factorize(column)
    labels = pd.Index([*(from_text(str(cell).strip()) for cell in cells), ""])
    if decimal == ".":
        with contextlib.suppress(ValueError):
            labels = pd.to_numeric(labels.where(~labels.isin(MISSING_WORDS)))
    return labels.take(codes)


def _uneven(layout: Layout, width: int, message: str) -> InputError:
    if found := re.search(r"line (\d+)", message):
        line = layout.body[min(int(found[1]) - 2, len(layout.body) - 1)] + 1
        return InputError(
            f"Line {line} has more than the table's {width} cells. "
            "Put quotes around any cell that holds the separator or a decimal comma."
        )
    return InputError(f"The table cannot be read; look for an unclosed quote ({message.strip()}).")


def _column_names(layout: Layout, columns: Sequence[str] | None) -> list[str]:
    widths = [len(row) for row in layout.sample] or [1]
    width = max(statistics.multimode(widths))
    if columns is not None:
        filled = max(at + 1 for row in layout.sample for at, cell in enumerate(row) if cell)
        if not filled <= len(columns) <= max(widths):
            raise InputError(f"columns= has {len(columns)} names but the table has {filled}.")
        names = list(columns)
    elif layout.header is None:
        names = []
    else:
        names = [from_text(name) for name in layout.header]
        # NOAA's "NINO3 ANOM NINO4 ANOM": such a name belongs to the column before it.
        for at in range(1, len(names)):
            if names[at].lower() in ("anom", "flag") and layout.header.count(names[at]) > 1:
                names[at] = f"{names[at - 1]} {names[at]}"
        if len(names) == width - 1 and any(len(row) == width and row[-1] for row in layout.sample):
            names.insert(0, "")  # R leaves out the name of the first column.
    return names + [""] * (width - len(names))


def _holds_text(name: str, at: int, sample: list[list[str]]) -> bool:
    cells = [row[at] for row in sample if at < len(row) and row[at] not in MISSING_WORDS]
    key = name_key(name)
    if key and _IDENTIFIERS.fullmatch(key):
        return True
    padded = any(cell[0] == "0" and len(cell) > 2 and cell.isdigit() for cell in cells)
    return padded or (bool(cells) and not any(map(is_number, cells)))


def _named(frame: pd.DataFrame, names: list[str], layout: Layout, headerless: bool) -> pd.DataFrame:
    labels = [name or f"column_{at + 1}" for at, name in enumerate(names)]
    filled = np.flatnonzero(() if all(names) else frame.notna().any())
    # Without a header a column is known by its position, so an empty one in between stays.
    wanted = range(filled[0], filled[-1] + 1) if headerless and len(filled) else set(filled)
    first: dict[str, int] = {}
    for at, label in enumerate(labels):
        if label in first and not frame[at].equals(frame[first[label]]):
            raise InputError(f"Two columns are named {label!r}. Rename or remove one.")
        if label not in first and (names[at] or at in wanted):
            first[label] = at
    keep = list(first.values())
    frame = frame[keep].set_axis(list(first), axis="columns")
    frame.attrs = {
        "notes": layout.notes,
        "subheader": [
            [row[at] if at < len(row) else "" for at in keep] for row in layout.subheader
        ],
        "separator": layout.separator,
        "headerless": headerless,
    }
    return frame
