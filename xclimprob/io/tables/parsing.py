"""Turning the lines of a table's body into columns of numbers and of text."""

import contextlib
import io
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from xclimprob.engine.tiles import thread_count
from xclimprob.errors import InputError
from xclimprob.io.tables.layout import WHITESPACE, Layout
from xclimprob.io.text.cells import MISSING_WORDS, decimal_mark, from_text
from xclimprob.io.text.lines import Lines

# pandas is quickest on pieces that stay in the cache, but has a fixed cost for each column.
_PIECE_CELLS, _FEWEST_ROWS = 2**19, 5000
_FEW_COLUMNS = 20


def parse_body(
    lines: Lines, layout: Layout, width: int, text: Collection[int], decimal: str | None
) -> pd.DataFrame:
    """Numbered columns: categorical for those in ``text``, and any with cells pandas refuses."""
    numeric = [at for at in range(width) if at not in text]
    cells = {row[at] for row in layout.sample for at in numeric if at < len(row)}
    mark = decimal or decimal_mark(cells) or "."
    point = "." if mark == layout.separator else mark
    words = (MISSING_WORDS & cells) - {""}

    def read(body: np.ndarray, text: Collection[int]) -> pd.DataFrame:
        missing = {at: ["", *words] for at in numeric if at not in text} if words else [""]
        first = ["?" if at in text else "0" for at in range(width)]
        frame = _read(lines, body, layout, first, na_values=missing, decimal=point)[1:]
        # A copy gathers the numbers in one block, without which wide tables are slow to handle.
        return frame.copy() if width > _FEW_COLUMNS else frame

    count = -(-len(layout.body) // max(_PIECE_CELLS // width, _FEWEST_ROWS))
    bodies = np.array_split(layout.body, count)
    with ThreadPoolExecutor(thread_count()) as pool:
        pieces = list((pool.map if count > 1 else map)(read, bodies, [text] * count))
        worded = {*text, *(at for piece in pieces for at in piece.select_dtypes(exclude="number"))}
        if len(worded) > len(text) and count > 1:
            pieces = list(pool.map(read, bodies, [worded] * count))
    columns = {
        at: _cleaned([piece[at] for piece in pieces], None if at in text else mark) for at in worded
    }
    numbers = pd.concat([piece.drop(columns=[*worded]) for piece in pieces], ignore_index=True)
    frame = pd.concat([numbers, pd.DataFrame(columns, copy=False)], axis="columns")
    return frame.sort_index(axis="columns").set_axis(layout.body[: len(frame)] + 1)


def _read(
    lines: Lines, body: np.ndarray, layout: Layout, first: list[str], **options: Any
) -> pd.DataFrame:
    """A made-up ``first`` row keeps text from becoming numbers, and makes longer rows errors."""
    width = len(first)
    data = lines.joined(body, before=f"{layout.separator.join(first)}\n".encode())
    if layout.separator == WHITESPACE:
        data = _evenly_spaced(data, body[body < layout.body[-1]], width)
    try:
        return pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
            header=None,
            keep_default_na=False,
            skipinitialspace=b" " in data,  # It slows the parser by a third.
            low_memory=False,
            **options,
        )
    except ValueError as error:
        raise _uneven(body, width, str(error)) from error


def _evenly_spaced(data: bytes, whole: np.ndarray, width: int) -> bytes:
    """Part fixed-width codes that run together, and refuse a blank whose column is unknowable.

    Only the lines in ``whole`` are checked: the last row may be short, as the current year's is.
    """
    data = re.sub(rb"(\.\d\d?)(?=-99)", rb"\1 ", data) if b"-99" in data else data
    for line, row in zip(whole.tolist(), data.split(b"\n")[1:], strict=False):
        if len(row.split()) < width:
            raise InputError(
                f"Line {line + 1} has fewer than {width} cells, and spaces do not show which are "
                "empty. Write NA in them."
            )
    return data


def _cleaned(parts: list[pd.Series], decimal: str | None) -> Any:
    """Stripped text; or numbers, given a decimal mark, if only words for "missing" were amiss."""
    codes, cells = pd.factorize(pd.concat(parts, ignore_index=True))
    # An empty cell's code is -1, which picks the last.
    tidy = cells.astype(str).append(pd.Index([""])).str.strip()
    if tidy.str.startswith("'").any():
        tidy = tidy.map(from_text)
    if decimal == ".":
        with contextlib.suppress(ValueError):
            return pd.to_numeric(tidy.where(~tidy.isin(MISSING_WORDS))).take(codes)
    merged, labels = pd.factorize(tidy)
    return pd.Categorical.from_codes(merged.take(codes), labels, validate=False)


def _uneven(body: np.ndarray, width: int, message: str) -> InputError:
    if found := re.search(r"line (\d+)", message):
        line = body[min(int(found[1]) - 2, len(body) - 1)] + 1
        return InputError(
            f"Line {line} has more than the table's {width} cells. "
            "Put quotes around any cell that holds the separator or a decimal comma."
        )
    return InputError(f"The table cannot be read; look for an unclosed quote ({message.strip()}).")
