"""The syntax of CPT v10 text: a line of tags, a line of column labels, and rows of numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from xclimprob.errors import InputError
from xclimprob.io.text.axes import check_size
from xclimprob.io.text.cells import MISSING_WORDS

NAMESPACE = "xmlns:cpt=http://iri.columbia.edu/CPT/v10/"

_TAG = re.compile(r"(?:^|[,\s])(?:cpt|cf|iri): ?(\w+) *=", re.IGNORECASE)
_OPENING = re.compile(r"(?i)\s*(xmlns|cpt):")
_DECIMAL_COMMA = re.compile(r",(?<=\d,)(?=\d)")
_STATION_ROW = re.compile(r"(?i)\s*(?:cpt:(\w*)|(lat|lon)(?:itude|g|gitude)?\s)")
_FILE_TAGS = frozenset({"nfields", "ncats", "ncat", "nmodes", "nmembers", "nmodels", "nlags"})
# A new field keeps these tags of the block before it.
_SHARED_TAGS = ("t", "nrow", "ncol", "row", "col", "missing")


@dataclass
class Block:
    """One rectangle of numbers. Tag names are in lower case, and omitted tags are filled in."""

    line: int
    tags: dict[str, str]
    columns: tuple[str, ...]
    rows: tuple[str, ...] = ()
    values: np.ndarray = field(init=False)
    station_rows: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_grid(self) -> bool:
        return self.tags["col"].lower() in ("x", "lon", "longitude")

    @property
    def has_time_rows(self) -> bool:
        return self.tags["row"].lower() in ("t", "time")

    @property
    def time_labels(self) -> tuple[str, ...]:
        if self.has_time_rows:
            return self.rows
        return (self.tags["t"],) if "t" in self.tags else ()

    def error(self, message: str) -> InputError:
        return InputError(f"In the block at line {self.line}, {message}")

    def degrees(self, labels: Sequence[str]) -> list[float]:
        """A grid's row or column labels as numbers."""
        try:
            values = [float(label) for label in labels]
        except ValueError as error:
            raise self.error(f"a coordinate is not a number ({error}).") from None
        if len(set(values)) < len(values) or not np.isfinite(values).all():
            raise self.error("a coordinate is repeated or missing.")
        return values


def fortran_number(cell: str) -> float:
    """A number whose exponent may be marked D, or NaN for a missing value."""
    return np.nan if cell in MISSING_WORDS else float(cell.lower().replace("d", "e"))


def _as_cpt_wrote(lines: list[str]) -> list[str]:
    """Undo the quotes and separators of a spreadsheet through which the file has passed."""
    head = "".join(lines[:20])
    if '"' in head:
        lines = [line.replace('"', "") for line in lines]
    if "\t" not in head:
        lines = [line.replace(";" if ";" in head else ",", "\t") for line in lines]
    rows = " ".join(line for line in lines[:60] if "=" not in line)
    if "." not in rows and _DECIMAL_COMMA.search(rows):
        lines = [line if "=" in line else _DECIMAL_COMMA.sub(".", line) for line in lines]
    return lines


class BlockReader:
    """A file's blocks, and what is declared for the whole file."""

    def __init__(self, lines: list[str]) -> None:
        self.declared: dict[str, str] = {}
        self.listed_times: list[str] = []
        self.blocks: list[Block] = []
        lines = _as_cpt_wrote(lines)
        self._lines = list(filter(str.strip, lines))
        self._numbers = [at + 1 for at, line in enumerate(lines) if line.strip()]
        self._at = next((at for at, line in enumerate(self._lines) if _OPENING.match(line)), 0)
        tags: dict[str, str] = {}
        by_field: dict[str | None, dict[str, str]] = {}
        while self._at < len(self._lines):
            stated = self._read_tags()
            if not stated:
                continue
            name = stated.get("field", tags.get("field"))
            if name != tags.get("field") and tags:
                shared = {key: tags[key] for key in _SHARED_TAGS if key in tags}
                tags = shared | by_field.get(name, {})
            tags = by_field[name] = tags | stated
            self.blocks.append(self._read_block(tags))

    def _error(self, message: str, offset: int = 0) -> InputError:
        line = self._numbers[min(self._at + offset, len(self._lines) - 1)]
        return InputError(f"Line {line}: {message}")

    def _read_tags(self) -> dict[str, str]:
        line = self._lines[self._at].strip()
        tags = {}
        for _, *pairs in map(_TAG.split, line.split(",")):
            for name, value in zip(pairs[::2], pairs[1::2], strict=True):
                tags[name.lower()] = value.strip(" \t;")
        if not tags and line.startswith("cpt:T"):
            self.listed_times = line.split()[1:]
        elif not tags and not line.lower().startswith(("xmlns", "cpt:", "#", "```")):
            raise self._error(
                f"expected cpt: tags but found {line[:30]!r}. Check cpt:nrow in the block above."
            )
        self._at += 1
        for name in _FILE_TAGS.intersection(tags):
            self.declared[name] = tags.pop(name)
        return tags

    def _read_block(self, tags: dict[str, str]) -> Block:
        try:
            height, width = _shape(*map(tags.get, ("nrow", "ncol", "row", "col")))
        except InputError as error:
            raise self._error(str(error), -1) from None
        self._need(height + 1)
        block = Block(self._numbers[self._at - 1], tags, tuple(self._labels(width)))
        self._at += 1
        while found := _STATION_ROW.match(self._lines[self._at]):
            if "=" in self._lines[self._at][:20]:
                raise self._error("the block above has no rows of data.")
            name = (found[1] or found[2] or "").lower()
            block.station_rows[name] = self._labels(width, named=True)
            self._at += 1
            self._need(height)
        lines = self._lines[self._at : self._at + height]
        block.rows = tuple(line.split(None, 1)[0] for line in lines)
        try:
            rows = [line.split(None, 1)[1] for line in lines]
            block.values = np.loadtxt(rows, comments=None).reshape(height, width)
        except (ValueError, IndexError):
            block.values = np.array([self._odd_row(at, width) for at in range(height)])
        self._at += height
        return block

    def _need(self, count: int) -> None:
        if self._at + count > len(self._lines):
            raise self._error("the file ends before this block does. Is it truncated?", -1)

    def _labels(self, width: int, *, named: bool = False) -> list[str]:
        line = self._lines[self._at]
        words = line.split()[named:]
        tabbed = [cell.strip() for cell in line.split("\t")]
        if len(words) != width:
            words = tabbed[named or len(tabbed) > width :]
            if named and not any(words):
                words = [""] * width
            if len(words) < width or any(words[width:]) or not (named or all(words[:width])):
                found = len(line.split()) - named
                raise self._error(f"there are {found} labels but cpt:ncol={width}.")
        return words[:width]

    def _odd_row(self, offset: int, width: int) -> np.ndarray:
        """A row that may have empty cells, Fortran's exponents or overflow marks, or a mistake."""
        line = self._lines[self._at + offset]
        cells = line.split()[1:]
        if (found := len(cells)) != width:
            cells = [cell.strip() for cell in line.split("\t")[1:]]
            if len(cells) != width:
                raise self._error(f"there are {found} values but cpt:ncol={width}.", offset)
        row = np.empty(width)
        for at, cell in enumerate(cells):
            try:
                row[at] = fortran_number(cell)
            except ValueError:
                raise self._error(f"{cell[:30]!r} is not a number.", offset) from None
        return row


def _shape(nrow: str | None, ncol: str | None, row: str | None, col: str | None) -> tuple[int, int]:
    if nrow is None or ncol is None or row is None or col is None:
        raise InputError("a block needs the tags cpt:nrow, cpt:ncol, cpt:row and cpt:col.")
    for count in (nrow, ncol):
        if not re.fullmatch(r"0{0,9}[1-9][0-9]{0,17}", count):
            raise InputError(f"cpt:nrow and cpt:ncol must be counts, not {count[:30]!r}.")
    check_size({"rows": int(nrow), "columns": int(ncol)})
    return int(nrow), int(ncol)
