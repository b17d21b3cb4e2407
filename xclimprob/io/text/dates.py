"""Dates as tables spell them: years, months, days and ISO 8601 periods."""

import calendar
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xclimprob.cube.calendars import is_submonthly
from xclimprob.errors import InputError

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    "januar februar marz april mai juni juli august september oktober november dezember",
)
_MONTHS = {
    name[:length]: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_CLOCK = r"(?:[T ] *(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? *([AaPp][Mm])? *(?:Z|UTC|[-+][\d:]+)?)?"
_ISO = re.compile(r"(\d{4})(?:-(\d\d?))?(?:-(\d\d?))?(?:T[\d:]*)?")
_MONTH_ALONE = re.compile(r"[12][0-9]{3}-(0[1-9]|1[0-2])")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")


@dataclass(frozen=True)
class Times:
    """Integer years or datetime64 starts, and each one's length in months where it is known."""

    values: np.ndarray
    months: np.ndarray | None = None

    def take(self, positions: np.ndarray) -> "Times":
        months = None if self.months is None else self.months[positions]
        return Times(self.values[positions], months)


class BadDateError(ValueError):
    """The cell at ``position`` cannot be read. Callers know its line, and say so."""

    def __init__(self, position: int, reason: str = "is not a date") -> None:
        super().__init__(reason)
        self.position = position


def month_named(name: str) -> int | None:
    """The number of a month named in English, French, Spanish, Portuguese or German."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return _MONTHS.get(plain.lower().strip(" ."))


def parse_times(column: pd.Series, *, date_format: str | None = None) -> Times:
    """Read a table's column of times. An error names the line, which is the index.

    Day and month are told apart by a number above 12, or by only one order giving regular steps.
    Otherwise ``date_format`` (as in ``strptime``) is needed. Time zones are ignored.
    """
    codes, unique = pd.factorize(column, use_na_sentinel=False)
    if isinstance(unique, pd.DatetimeIndex) and not unique.hasnans:
        return Times(unique.tz_localize(None).to_numpy("datetime64[s]")[codes])
    cells = [re.sub(r"^(\d+)\.0+$", r"\1", str(cell).strip()) for cell in unique]
    try:
        times = _formatted(cells, date_format) if date_format else _guessed(cells)
    except BadDateError as error:
        line = column.index[np.argmax(codes == error.position)]
        raise InputError(
            f"Line {line}, column {column.name!r}: {cells[error.position]!r} {error}. "
            'Write dates as 1991-06-30, or pass their spelling, such as date_format="%d/%m/%Y".'
        ) from None
    return times.take(codes)


def assemble_dates(year: np.ndarray, month: np.ndarray, day: np.ndarray | int = 1) -> np.ndarray:
    """datetime64 from its parts, with NaT where they make no date."""
    parts = np.array(np.broadcast_arrays(year, month, day), float)
    valid = ((parts >= 1) & (parts <= [[9999], [12], [31]]) & (parts == parts.round())).all(0)
    years, months, days = np.where(valid, parts, 1).astype(int)
    first = ((years - 1970) * 12 + months - 1).astype("datetime64[M]")
    dates = first.astype("datetime64[D]") + (days - 1).astype("timedelta64[D]")
    valid &= dates.astype("datetime64[M]") == first
    return np.where(valid, dates, np.datetime64("NaT", "D")).astype("datetime64[s]")


def iso_periods(cells: Sequence[str]) -> Times:
    """Read ``1980``, ``1980-06``, ``1980-06-15``, ``1980-06/09``, ``1980-12/1981-02`` and so on."""
    if all(map(_MONTH_ALONE.fullmatch, cells)):
        return Times(np.array(cells, "datetime64[s]"), np.ones(len(cells), int))
    parts = np.array([_iso_period(cell, at) for at, cell in enumerate(cells)]).reshape(-1, 4)
    if all(cell.isdigit() for cell in cells):
        return Times(parts[:, 0])
    dates = _checked(assemble_dates(*parts.T[:3]))
    partial = [at for at, cell in enumerate(cells) if "/" in cell and not parts[at, 3]]
    if partial and not is_submonthly(np.unique(dates)):
        # Times this far apart stand for months, so a week would pass for its whole month.
        reason = "is not whole months, nor among a run of weeks; label it by its year alone"
        raise BadDateError(partial[0], reason)
    return Times(dates, parts[:, 3] if parts[:, 3].all() else None)


def _iso_period(cell: str, at: int) -> tuple[int, int, int, int]:
    """Year, month and day of the start, and the length if that is a whole number of months."""
    opening, slash, closing = cell.partition("/")
    if not (found := _ISO.fullmatch(opening)):
        raise BadDateError(at)
    start = [int(part) for part in found.groups() if part]
    stated = closing.partition("T")[0].split("-") if slash else []
    if len(stated) > len(start) or not all(re.fullmatch(r"\d{1,4}", part) for part in stated):
        raise BadDateError(at)
    end = start[: len(start) - len(stated)] + [int(part) for part in stated]
    if len(start) == 1 and stated and len(stated[0]) < 4:
        raise BadDateError(at, "does not say which months it covers")
    year, month, day = (*start, 1, 1)[:3]
    last_month = end[1] if len(end) > 1 else 12
    months = (end[0] - year) * 12 + last_month - month + 1
    if months < 1 and len(stated) < len(start):
        months += 12  # 1980-12/02 runs into the next year.
    if months < 1 or not 1 <= last_month <= 12:
        raise BadDateError(at)
    whole = len(start) < 3 or (
        day == 1 and end[2] >= min(calendar.monthrange(2001, last_month)[1], 30)
    )
    return year, month, day, months if whole else 0


def _checked(dates: np.ndarray) -> np.ndarray:
    if np.isnat(dates).any():
        raise BadDateError(int(np.isnat(dates).argmax()))
    return dates


def _formatted(cells: list[str], date_format: str) -> Times:
    try:
        dates = pd.to_datetime(cells, format=date_format, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"date_format={date_format!r} cannot be used ({error}).") from error
    return Times(_checked(dates.tz_localize(None).to_numpy("datetime64[s]")))


def _guessed(cells: list[str]) -> Times:
    if all(re.fullmatch(r"\d{4}-\d\d-\d\d", cell) for cell in cells):
        return _formatted(cells, "%Y-%m-%d")
    if re.fullmatch(r"\d+(\.\d+)?", cells[0]) and not re.fullmatch(r"\d\d?\.\d{4}", cells[0]):
        return _numeric(cells)
    if re.fullmatch(r"\d{4}(-[-\d]+/[-\d]+|/\d{4})", cells[0]):
        if "-" not in cells[0]:
            raise BadDateError(0, "does not say which months it covers")
        return iso_periods(cells)
    return _spelled(cells)


def _numeric(cells: list[str]) -> Times:
    values = np.asarray(pd.to_numeric(cells, errors="coerce"), float)
    digits = len(cells[0].partition(".")[0])
    inside = (values >= 10.0 ** (digits - 1)) & (values < 10.0**digits)
    if digits not in (4, 5, 6, 7, 8) or not inside.all() or (digits == 4 and values.max() > 3000):
        raise BadDateError(int(inside.argmin()))
    whole = values.astype(int)
    if digits == 5:
        return Times((_SPREADSHEET_EPOCH + whole.astype("timedelta64[D]")).astype("datetime64[s]"))
    if digits == 8:
        return Times(_checked(assemble_dates(whole // 10000, whole // 100 % 100, whole % 100)))
    if digits == 7:
        return _dekads(whole)
    if digits == 6:
        return _monthly(whole // 100, whole % 100)
    if (values == whole).all():
        return Times(whole)
    steps = np.diff(np.sort(values)) * 12
    if not len(steps) or abs(np.median(steps) - 1) > 0.1 or steps.min() < 0.8:
        raise BadDateError(int((values != whole).argmax()), "is no monthly decimal year")
    return _monthly(whole, np.floor((values - whole) * 12 + 0.1) + 1)


def _dekads(codes: np.ndarray) -> Times:
    """``1981063`` is the third dekad of June, or its third pentad if the count goes up to 6."""
    parts = codes % 10
    if parts.max() not in (3, 6):
        raise BadDateError(int(parts.argmax()))
    days = 1 + (parts - 1) * (30 // parts.max())
    return Times(_checked(assemble_dates(codes // 1000, codes // 10 % 100, days)))


def _monthly(year: np.ndarray, month: np.ndarray) -> Times:
    return Times(_checked(assemble_dates(year, month)))


def _spelled(cells: list[str]) -> Times:
    """Dates made of two or three words or numbers, of which the year has four digits."""
    pattern = re.compile(
        r"(\w+?)(?:st|nd|rd|th)?[-/., ]+(\w+?)(?:st|nd|rd|th)?(?:[-/., ]+(\w+?))?" + _CLOCK
    )
    rows: list[tuple[int, ...]] = []
    for at, cell in enumerate(cells):
        found = pattern.fullmatch(cell)
        words = [word for word in found.groups()[:3] if word] if found else []
        if not found or (rows and len(words) != len(rows[0]) - 2):
            raise BadDateError(at)
        hour, minute, second = (int(part or 0) for part in found.groups()[3:6])
        hour = hour % 12 + 12 * (found[7].lower() == "pm") if found[7] else hour
        rows.append((*_year_first(words, at), 3600 * hour + 60 * minute + second))
    year, *middle, certain, seconds = np.array(rows).T
    if len(middle) == 1:
        return _monthly(year, middle[0])
    dates = assemble_dates(year, *middle)
    if not certain.all():
        swapped = np.where(certain, dates, assemble_dates(year, *middle[::-1]))
        dates = _likelier(dates, swapped)
    return Times(_checked(dates) + seconds.astype("timedelta64[s]"))


def _year_first(words: list[str], at: int) -> tuple[int, ...]:
    """Year, then month and day, then whether their order is certain."""
    years = [word for word in (words[0], words[-1]) if re.fullmatch(r"\d{4}", word)]
    if len(years) != 1:
        short = re.fullmatch(r"\d\d", words[-1]) and not years
        raise BadDateError(at, "has no four-digit year" if short else "is not a date")
    rest = sorted((word for word in words if word != years[0]), key=str.isdecimal)
    values = [int(word[:4]) if word.isdecimal() else month_named(word) or 0 for word in rest]
    if len(rest) != len(words) - 1 or not all(word.isdecimal() for word in rest[1:]):
        raise BadDateError(at)
    return int(years[0]), *values, words[0] == years[0] or not rest[0].isdecimal()


def _likelier(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    invalid = [np.isnat(dates).sum() for dates in (first, second)]
    if any(invalid) or (first == second).all():
        return first if invalid[0] <= invalid[1] else second
    if _is_regular(first) == _is_regular(second):
        raise BadDateError(int((first != second).argmax()), "may have its day or its month first")
    return first if _is_regular(first) else second


def _is_regular(dates: np.ndarray) -> bool:
    days = np.diff(np.unique(dates.astype("datetime64[D]"))).astype(int)
    return len(days) > 0 and bool((days == 1).all() or ((days >= 28) & (days <= 31)).all())
