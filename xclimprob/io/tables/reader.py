"""Reading a table as users save it."""

import functools
import itertools
import re
import statistics
import unicodedata
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from xclimprob.errors import InputError, require
from xclimprob.io.save.atomic import PathLike
from xclimprob.io.tables.layout import Layout, find_layout
from xclimprob.io.tables.parsing import parse_body
from xclimprob.io.text.cells import MISSING_WORDS, from_text, is_number
from xclimprob.io.text.lines import Lines, read_utf8, reading

_IDENTIFIERS = re.compile(r"(.*(station|stn|wmo|site|region|district))?(id|code|name|no)?")


def read_table(
    path: PathLike, *, columns: Sequence[str] | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read delimited text or Parquet, whatever its separator, titles, empty rows and footer.

    Columns of plain numbers are numeric. Others are stripped categorical text, with "" for an
    empty cell; that includes identifiers, so they keep their leading zeros. Pass any column that
    must be numeric through ``cells.numbers``, which reads rarer spellings and names a bad cell.

    The index is the line number. ``attrs`` holds the ``notes`` around the table, the
    ``subheader`` rows under its header, its ``separator``, and whether it is ``headerless``, in
    which case the columns are ``column_1``, ``column_2``, ... unless ``columns`` names them.
    """
    with reading(path):
        if Path(path).suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(path)
        lines = _unbroken(Lines(read_utf8(path)))
        layout = find_layout(lines)
        names = _column_names(layout, columns)
        sampled = [*itertools.zip_longest(*layout.sample, fillvalue=""), *[()] * len(names)]
        text = {at for at, name in enumerate(names) if _holds_text(name, sampled[at])}
        frame = parse_body(lines, layout, len(names), text, decimal)
        return _named(frame, names, layout, headerless=layout.header is None and columns is None)


@functools.lru_cache(maxsize=2**16)
def name_key(name: Hashable) -> str:
    """A column's name without letter case, spaces, punctuation or bracketed units."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|[\W_]", "", text)


def find_column(frame: pd.DataFrame, *names: str) -> str | None:
    """The column with the first of ``names`` that the table has, in any letter case."""
    keys = {name_key(column): column for column in reversed(frame.columns.tolist())}
    return next((keys[key] for key in map(name_key, names) if key in keys), None)


def _unbroken(lines: Lines) -> Lines:
    """Join the lines of a quoted cell, leaving blanks so that line numbers stay true."""
    if b'"' not in lines.data:
        return lines
    odd = np.flatnonzero(np.logical_xor.reduceat(lines.bytes == ord('"'), lines.starts))
    if not len(odd):
        return lines
    text = lines.as_list()
    for first, last in zip(odd[::2], odd[1::2], strict=False):
        if last - first < 20 and re.search(r'(^|[,;\t])"[^"]*(""[^"]*)*$', text[first]):
            text[first : last + 1] = [" ".join(text[first : last + 1]), *[""] * (last - first)]
    return Lines("\n".join(text).encode())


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


def _holds_text(name: str, sample: Sequence[str]) -> bool:
    key = name_key(name)
    if key and _IDENTIFIERS.fullmatch(key):
        return True
    cells = set(sample) - MISSING_WORDS
    padded = any(len(cell) > 2 and cell[0] == "0" for cell in filter(str.isdigit, cells))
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
