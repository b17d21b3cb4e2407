"""A sheet of a workbook as the lines of a table, so that it is read just as text is."""

import csv
import datetime
import io
import re
import warnings
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from xclimprob.errors import InputError, require
from xclimprob.io.save.atomic import PathLike
from xclimprob.io.text.cells import is_datum
from xclimprob.io.text.lines import existing_file

_READERS = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".ods": "odf"}


def is_workbook(path: PathLike) -> bool:
    """Whether a file is a workbook, and not text that was given such a name."""
    if Path(path).suffix.lower() not in _READERS:
        return False
    with existing_file(path).open("rb") as file:
        return file.read(2) in (b"PK", b"\xd0\xcf")


def sheet_names(path: PathLike) -> list[str]:
    """The sheets that hold numbers, and so are neither empty nor a page of notes."""
    sheets = _sheets(path, None, nrows=50).items()
    return [name for name, top in sheets if any(is_datum(_text(x)) for x in top.to_numpy().flat)]


def sheet_lines(path: PathLike, sheet: str | int | None) -> list[str]:
    """A line for each row of a sheet, with tabs between its cells."""
    if sheet is None:
        if len(names := sheet_names(path)) > 1:
            raise InputError(f"The workbook has several sheets. Choose sheet= from {names}.")
        sheet = names[0] if names else 0
    text = io.StringIO()
    cells = _sheets(path, sheet)[sheet]
    for _, column in cells.items():
        _refuse_swapped_dates(column)
    rows = cells.itertuples(index=False)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_text, row) for row in rows)
    return normalize("NFC", text.getvalue()).split("\n")


def _refuse_swapped_dates(column: pd.Series) -> None:
    """Set to another country, a spreadsheet swaps day and month where it can, and leaves text."""
    dates = [cell for cell in column if isinstance(cell, datetime.datetime)]
    if any(date.day != date.month for date in dates) and max(date.day for date in dates) <= 12:
        for line, cell in enumerate(column, 1):
            if isinstance(cell, str) and re.match(r"\s*\d\d?[-/.]\d\d?[-/.]\d\d", cell):
                raise InputError(
                    f"Line {line}: {cell!r} is text, and only the days up to 12 are dates, so "
                    "the spreadsheet swapped their day and month. Open the file that it was made "
                    "from, or save the sheet as CSV with the dates shown as they were typed."
                )


def _sheets(path: PathLike, sheet: str | int | None, nrows: int | None = None) -> dict:
    require(_READERS[Path(path).suffix.lower()], "excel")
    try:
        # openpyxl warns of styles and other features that it leaves out.
        quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
        with quiet, existing_file(path).open("rb") as file, pd.ExcelFile(file) as book:
            if (names := book.sheet_names) and sheet in (None, *names, *range(len(names))):
                wanted = None if sheet is None else [sheet]
                cells = {"header": None, "nrows": nrows, "dtype": object, "na_filter": False}
                return pd.read_excel(book, wanted, **cells)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Each reader has its own errors for damaged or locked files.
        raise InputError(f"This workbook cannot be read ({error!r}). Save it again.") from error
    raise InputError(f"There is no sheet {sheet!r}. Choose sheet= from {names}.")


def _text(cell: object) -> str:
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if isinstance(cell, float):
        # Beside text with decimal commas, 1.234 would pass for over a thousand.
        return re.sub(r"^-?\d{1,3}\.\d{3}$", r"\g<0>0", str(cell))
    return " ".join(str(cell).split())
