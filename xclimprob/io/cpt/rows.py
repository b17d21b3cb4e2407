"""The numbers in a CPT file's rows."""

import io
from collections.abc import Sequence

import numpy as np
import pandas as pd

from xclimprob.io.text.cells import MISSING_WORDS

# pandas reads twice as fast as numpy, but is slow to start and rounds long numbers' last bit.
_FEW_VALUES = 100_000
_EXACT_CHARACTERS = 16


class BadRowError(ValueError):
    """The row at ``position`` cannot be read. The caller knows its line."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(reason)
        self.position = position


def fortran_number(cell: str) -> float:
    """A number whose exponent may be marked D, or NaN for a missing value."""
    return np.nan if cell in MISSING_WORDS else float(cell.lower().replace("d", "e"))


def row_values(lines: Sequence[str], width: int, *, latitudes: bool) -> np.ndarray:
    """The ``width`` numbers after each line's label; with the label first if it is a latitude."""
    try:
        rows = lines if latitudes else [line.split(None, 1)[1] for line in lines]
        values = _plain_rows(rows, width)
        if values.shape == (len(lines), width + latitudes):
            return values
    except (ValueError, IndexError):
        pass
    return np.array([_odd_row(line, width, at, latitudes) for at, line in enumerate(lines)])


def _plain_rows(rows: Sequence[str], width: int) -> np.ndarray:
    sample = " ".join(rows[:: len(rows) // 9 + 1]).split()
    if len(rows) * width < _FEW_VALUES or max(map(len, sample)) > _EXACT_CHARACTERS:
        return np.loadtxt(rows, comments=None, ndmin=2)
    text = "\n".join(rows).encode()
    separator = "\t" if rows[0].count("\t") == len(rows[0].split()) - 1 else r"\s+"
    frame = pd.read_csv(io.BytesIO(text), sep=separator, header=None, na_filter=False, dtype=float)
    return np.require(frame.to_numpy(), requirements="W")


def _odd_row(line: str, width: int, at: int, latitudes: bool) -> list[float]:
    """A row with empty cells, Fortran's exponents or its overflow marks, or a mistake."""
    cells = line.split()[1:]
    if len(cells) != width:
        found, cells = len(cells), [cell.strip() for cell in line.split("\t")[1:]]
        if len(cells) != width:
            raise BadRowError(at, f"there are {found} values but cpt:ncol={width}.")
    row = []
    for cell in line.split()[:latitudes] + cells:
        try:
            row.append(fortran_number(cell))
        except ValueError:
            raise BadRowError(at, f"{cell[:30]!r} is not a number.") from None
    return row
