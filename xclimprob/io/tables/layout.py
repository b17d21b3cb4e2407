"""Finding the table in a text file: its separator, header, body and the notes around it."""

import csv
import re
import statistics
from dataclasses import dataclass

import numpy as np

from xclimprob.errors import InputError
from xclimprob.io.text.cells import MISSING_WORDS, is_datum, is_number
from xclimprob.io.text.lines import Lines

WHITESPACE = " "
_SAMPLE_LINES = 120
_SAMPLE_CHARACTERS = 30_000
_JUDGED_COLUMNS = 20
_FILLER = ' \t,;|"'

_KEY_NAMES = re.compile(r"(?i)date|time|year|yr|month|id|stn|station.?(id)?|model|region")
_ROW_LABELS = re.compile(
    r"(?i)(cpt:|\w+/)?(lat(itude)?|lon|long(itude)?|x|y|ele?v(ation)?|alt(itude)?|height|name)"
    r"\W*(\(.*\))?"
)
_SUMMARIES = re.compile(
    r"(?i)(grand )?(totals?|sum|mean|average|avg|median|min|max|sd|cv|std\.? ?(dev)?):?"
)
_UNITS = re.compile(
    r"(?i)[(\[].*[)\]]|[-%]|units?|[ymd/-]{4,}|(deg\w*|°) ?\w*"
    r"|(mm|cm|m|km|in|inch|inches|k|c|f|h?pa|mb|ppm|kg|days?|s)([ /].*)?"
)


@dataclass(frozen=True)
class Layout:
    """Where a table lies among a file's lines."""

    separator: str
    header: list[str] | None
    subheader: list[list[str]]  # Rows between the header and the body: units, coordinates.
    body: np.ndarray  # Positions of the lines.
    sample: list[list[str]]  # Cells of the body's first rows.
    notes: list[str]


def find_layout(lines: Lines) -> Layout:
    """Locate the table among titles, comments, empty rows and footers."""
    used = np.delete(np.arange(len(lines)), _blank_lines(lines))
    if not len(used):
        raise InputError("The file is empty.")
    head = used[: _sample_size(lines, used)].tolist()
    separator = _separator([lines[at] for at in head])
    rows = [_split(lines[at], separator) for at in head]
    shape = _Shape(rows, separator)
    header_row, first = _header_and_start(rows, head, shape)

    last = len(used)
    while last > first and shape.is_footer(_split(lines[used[last - 1]], separator)):
        last -= 1
    body = used[first:last]
    if header_row is None:
        above = [lines[at] for at in range(used[first])]
        header, subheader = _commented_header(above, separator, shape), []
    else:
        header, subheader = rows[header_row], rows[header_row + 1 : first]
        if len(repeats := lines.matching(lines[head[header_row]])) > 1:
            body = body[~np.isin(body, repeats)]
    if not len(body):
        raise InputError("The table has a header but no rows of data.")
    top = head[first if header_row is None else header_row]
    around = (lines[at].strip() for at in (*range(top), *range(body[-1] + 1, len(lines))))
    notes = list(filter(None, around))
    sample = [row for row in rows[first:last] if row != header]
    return Layout(separator, header, subheader, body, sample, notes)


def _blank_lines(lines: Lines) -> list[int]:
    """Empty rows and comments. The first byte that is no filler rules out nearly all others."""
    filler, opening = (np.isin(np.arange(256), list(x.encode())) for x in (_FILLER, "\r\n#`s"))
    near = np.flatnonzero((filler | opening).take(lines.initials))
    first, moving = lines.starts[near], np.arange(len(near))
    while len(moving := moving[filler[lines.bytes[first[moving]]]]) > 100:
        first[moving] += 1
    lead, fourth = lines.bytes[first], lines.bytes.take(first + 3, mode="clip")
    near = near[(filler | opening)[lead] & ((lead != ord("s")) | (fourth == ord("=")))]
    return [at for at in near.tolist() if _is_blank(lines[at])]


def _is_blank(line: str) -> bool:
    return not line.lstrip(_FILLER) or line.lstrip(' "').startswith(("#", "```", "sep="))


def _sample_size(lines: Lines, used: np.ndarray) -> int:
    widest = max(len(lines[at]) for at in used[:_SAMPLE_LINES])
    return max(30, min(_SAMPLE_LINES, _SAMPLE_CHARACTERS // widest))


def _split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(f"This is not a table ({error}).") from error
    return list(map(str.strip, cells))


def _separator(lines: list[str]) -> str:
    """The first mark that splits most lines. Commas come late, as they may be decimal."""
    tail = lines[len(lines) // 3 :]
    for separator in ("\t", ";", "|", ",", WHITESPACE):
        rows = [_split(x, separator) for x in tail if separator in x or separator == WHITESPACE]
        if 2 * sum(len(row) > 1 for row in rows) <= len(tail):
            continue
        spaced = re.compile(r"\s*(-?\d[-\d/]*(,\d+)?\s+)+-?\d+,\d+\s*")
        if separator == "," and 2 * sum(bool(spaced.fullmatch(x)) for x in tail) > len(tail):
            continue
        if separator != WHITESPACE or any(is_number(cell) for row in rows for cell in row):
            return separator
    return ","


class _Shape:
    """What the body's rows look like, judged from the later rows of a sample."""

    def __init__(self, rows: list[list[str]], separator: str) -> None:
        tail = rows[len(rows) // 3 :]
        self.spaced = separator == WHITESPACE
        self.width = max(statistics.multimode(map(len, tail)))
        tail = [row for row in tail if len(row) >= self.width]
        self.used, self.typed = [], []
        columns = range(self.width)
        for at in sorted({*columns[:_JUDGED_COLUMNS], *columns[-_JUDGED_COLUMNS:]}):
            cells = [row[at] for row in tail if row[at] not in MISSING_WORDS]
            if cells:
                self.used.append(at)
            if cells and 2 * sum(map(is_datum, cells)) >= len(cells):
                self.typed.append(at)
        self.keyed = all(row[0] for row in tail[1:])

    def _typed_cells(self, row: list[str]) -> list[str]:
        return [row[at] for at in self.typed if at < len(row) and row[at] not in MISSING_WORDS]

    def is_data(self, row: list[str]) -> bool:
        cells = self._typed_cells(row)
        if not cells or (self.keyed and not row[0]) or (self.spaced and len(row) != self.width):
            return False
        if any(map(_KEY_NAMES.fullmatch, (row[0], cells[-1]))) or _is_labelled(cells):
            return False
        first = row[self.typed[0]]
        return (first in MISSING_WORDS or is_datum(first)) and not self._is_wordy(cells)

    def _is_wordy(self, cells: list[str]) -> bool:
        return 2 * sum(map(is_datum, cells)) < len(cells)

    def is_full(self, row: list[str]) -> bool:
        return 2 * sum(at < len(row) and bool(row[at]) for at in self.used) > len(self.used)

    def could_name(self, row: list[str]) -> bool:
        if self.spaced:
            return len(row) in (self.width, self.width - 1) and not all(map(is_number, row[:1]))
        unnamed = [at for at in self.used if at >= len(row) or not row[at]]
        return len(unnamed) <= 1 and len(unnamed) < len(self.used)

    def is_footer(self, row: list[str]) -> bool:
        filled = [cell for cell in row if cell]
        if not self.typed or not filled:
            return False
        if _SUMMARIES.fullmatch(filled[0]):
            return True
        cells = self._typed_cells(row)
        alone = len(filled) == 1 and self.width > 1 and (self.spaced or not is_datum(filled[0]))
        return alone or self._is_wordy(cells)


def _header_and_start(
    rows: list[list[str]], lines: list[int], shape: _Shape
) -> tuple[int | None, int]:
    """Positions in ``rows`` of the header, if there is one, and of the first row of data."""
    data = [shape.is_data(row) for row in rows]
    anchor = next((at for at, row in enumerate(rows) if data[at] and shape.is_full(row)), None)
    if anchor is None:
        top = next((at for at, row in enumerate(rows) if shape.could_name(row)), 0)
        return top, top + 1
    candidates = [at for at in range(anchor) if not data[at] and shape.could_name(rows[at])]
    if not candidates:
        return None, next(at for at in range(anchor + 1) if data[at] and _runs(lines, at, anchor))
    header = max(candidates, key=lambda at: (_header_merit(rows[at]), at))
    start = header + 1
    while start < anchor and _is_subheader(rows[start]):
        start += 1
    return header, start


def _runs(lines: list[int], first: int, last: int) -> bool:
    return lines[last] - lines[first] == last - first


def _header_merit(row: list[str]) -> tuple[bool, ...]:
    filled = [cell for cell in row if cell]
    return (
        not _is_units(filled),
        any(_KEY_NAMES.fullmatch(cell) for cell in filled),
        not _is_labelled(filled),
        len(set(filled)) == len(filled),
    )


def _is_units(cells: list[str]) -> bool:
    return 2 * sum(bool(_UNITS.fullmatch(cell)) for cell in cells) > len(cells)


def _is_labelled(cells: list[str]) -> bool:
    """Whether this is a row such as ``Lat, -21.2, -24.7``, and not a header with a Lat column."""
    if not any(_ROW_LABELS.fullmatch(cell) for cell in cells[:1] + cells[-1:]):
        return False
    alone = sum(bool(_ROW_LABELS.fullmatch(cell)) for cell in cells) == 1
    numeric = 2 * sum(is_number(cell.rstrip("°NSEW ")) for cell in cells) >= len(cells)
    return alone and (numeric or cells[0].lower() == "name")


def _is_subheader(row: list[str]) -> bool:
    labelled = _is_labelled([cell for cell in row if cell]) or _KEY_NAMES.fullmatch(row[0])
    return bool(labelled) or not any(map(is_datum, row))


def _commented_header(above: list[str], separator: str, shape: _Shape) -> list[str] | None:
    last = next((line for line in reversed(above) if line.strip()), "")
    names = _split(last.lstrip("# "), separator)
    named = last.startswith("#") and any(_KEY_NAMES.fullmatch(name) for name in names)
    return names if named and len(names) == shape.width == len(set(names)) else None
