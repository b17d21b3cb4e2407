"""The spellings of numbers, missing values and formulas in a table's cells."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

from xclimprob.errors import InputError

MISSING_WORDS = frozenset(
    spelling
    for word in (
        *("", "-", "--", "---", ".", "?", "m", "na", "n/a", "n.a.", "nan", "nd", "null", "none"),
        *("missing", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "NaN"),
        *("*" * count for count in range(1, 12)),
    )
    for spelling in (word, word.upper(), word.capitalize())
)

# After a value, these mark it as estimated, or as from another instrument or site.
FLAGS = "*#$|"

_NUMBER = re.compile(r"[-+−(]?(\d[\d,.' \u00a0\u202f]*|[.,]\d+)([eEdD][-+]?\d+)?[-)]?|[-+]?inf")
_DATE = re.compile(
    r"\d{1,4}([-/.]\d{1,4}){1,5}([ T]\d\d?:\d\d.*)?"
    r"|(\d{1,4}[-/ ]+)?[^\W\d_]{3,9}\.?[-/ ,]+\d{1,4}([-/ ,]+\d{2,4})?|\d{4}[-/ ][^\W\d_]{3,9}"
)
_COMMA_DECIMAL = re.compile(r"[-+−]?[\d. \u00a0\u202f]*,\d+([eE][-+]?\d+)?")
_GROUPED = {
    mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}([{group} '\u00a0\u202f]\d{{3}})+(\{mark}\d*)?")
    for mark, group in ((".", ","), (",", "."))
}
_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return cell if re.fullmatch(r"[-+]?[\d.]+", cell) else re.sub(_FORMULA, "'", cell)


def from_text(cell: str) -> str:
    """Undo ``as_text``."""
    return cell[1:] if cell[:1] == "'" and re.match(_FORMULA, cell[1:]) else cell


def is_number(cell: str) -> bool:
    """Whether a cell is a number in some common spelling."""
    cell = unicodedata.normalize("NFKC", cell).rstrip(FLAGS)
    return _NUMBER.fullmatch(cell) is not None and cell.count(".") + cell.count(",") < 5


def is_datum(cell: str) -> bool:
    """Whether a cell is a number or a date, as opposed to a label."""
    return is_number(cell) or _DATE.fullmatch(cell.rstrip(FLAGS)) is not None


def decimal_mark(cells: Collection[str]) -> str | None:
    """The decimal mark that these cells show, or None if ``1,234`` could be read either way."""
    cells = [cell.rstrip(FLAGS) for cell in cells]
    commas = [cell for cell in cells if "," in cell and _COMMA_DECIMAL.fullmatch(cell)]
    if not all(map(_GROUPED["."].fullmatch, commas)):
        return ","
    points = (cell.count(".") == 1 and is_number(cell) for cell in cells)
    return None if commas and not any(points) else "."


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the distinct cells, and those as text, in order of appearance."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    return codes, [str(cell).strip() for cell in np.where(pd.isna(cells), "", cells.astype(object))]


def numbers(column: pd.Series, *, decimal: str | None = None) -> np.ndarray:
    """A column of a table as floats, with NaN for missing values and infinities.

    Text that is no number raises an ``InputError`` naming the line, which is the index.
    """
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
        return np.where(np.isinf(values), np.nan, values)
    codes, cells = distinct_cells(column)
    mark = decimal or decimal_mark(cells)
    parsed = np.empty(len(cells))
    for position, cell in enumerate(cells):
        try:
            parsed[position] = _number(cell, mark)
        except ValueError as error:
            line = column.index[np.argmax(codes == position)]
            raise InputError(f"Line {line}, column {column.name!r}: {cell!r} {error}") from None
    return np.where(np.isfinite(parsed), parsed, np.nan)[codes]


def _number(cell: str, mark: str | None) -> float:
    if cell in MISSING_WORDS or (cell := cell.rstrip(FLAGS).strip()) in MISSING_WORDS:
        return np.nan
    if cell.lower() in ("t", "tr", "trace", "ip"):  # Rain too slight to measure.
        return 0.0
    if mark is None and "," in cell:
        raise ValueError('may have a decimal comma or a thousands comma; pass decimal="," or ".".')
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if mark and _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^-\d{mark}]", "", text)
    try:
        if "_" not in text:
            return float(text.replace(",", ".") if mark == "," else text)
    except ValueError:
        pass
    raise ValueError("is not a number. Correct it, or leave the cell empty if it is missing.")
