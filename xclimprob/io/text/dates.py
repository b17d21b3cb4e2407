"""Dates as tables spell them: years, months, days and ISO 8601 periods."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from xclimprob.cube.time.calendars import month_named
from xclimprob.cube.time.periods import Periods
from xclimprob.errors import InputError
from xclimprob.io.text.cells import FLAGS, numbers

_CLOCK = r"(?:[T ] *(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? *([AaPp][Mm])? *(?:Z|UTC|[-+][\d:]+)?)?"
_SPELLED = re.compile(
    r"(\w+?)(?:st|nd|rd|th)?[-/., ]+(\w+?)(?:st|nd|rd|th)?(?:[-/., ]+(\w+?))?" + _CLOCK
)
_ISO = re.compile(r"(\d{4})(?:-(\d\d?))?(?:-(\d\d?))?(?:T[\d:]*)?")
_WHOLE = re.compile(r"^(\d+)\.0+$")
_ONE_DAY = np.timedelta64(1, "D")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "s")


@dataclass(frozen=True)
class Times:
    """Integer years or datetime64 starts, and their lengths where those are known."""

    values: np.ndarray
    months: np.ndarray | None = None
    days: float | None = None

    def take(self, positions: np.ndarray) -> "Times":
        months = None if self.months is None else self.months[positions]
        return replace(self, values=self.values[positions], months=months)


class BadDateError(ValueError):
    """The cell at ``position`` cannot be read. Callers know its line, and say so."""

    def __init__(self, position: int, reason: str = "is not a date") -> None:
        super().__init__(reason)
        self.position = position


def parse_times(column: pd.Series, *, date_format: str | None = None) -> Times:
    """Read a table's column of times. An error names the line, which is the index.

    Day and month are told apart by a number above 12, or by only one order giving regular steps.
    Otherwise ``date_format`` (as in ``strptime``) is needed. Time zones are ignored.
    """
    codes, unique = pd.factorize(column, use_na_sentinel=False)
    if isinstance(unique, pd.DatetimeIndex) and not unique.hasnans:
        return Times(unique.tz_localize(None).to_numpy("datetime64[s]")[codes])
    cells = [_WHOLE.sub(r"\1", str(cell).rstrip(FLAGS).strip()) for cell in unique.tolist()]
    try:
        times = _formatted(cells, date_format) if date_format else _guessed(cells)
    except BadDateError as error:
        line = column.index[np.argmax(codes == error.position)]
        raise InputError(
            f"Line {line}, column {column.name!r}: {cells[error.position]!r} {error}. "
            'Write dates as 1991-06-30, or pass their spelling, such as date_format="%d/%m/%Y".'
        ) from None
    return times.take(codes)


def parse_years(column: pd.Series) -> np.ndarray:
    """Read a table's column of years."""
    years = numbers(column)
    if not (right := np.isin(years, range(1000, 3001))).all():
        raise InputError(
            f"Line {column.index[right.argmin()]}: the column {column.name!r} should hold a year "
            "in four digits, such as 1991."
        )
    return years.astype(int)


def assemble_dates(year: np.ndarray, month: np.ndarray, day: np.ndarray | int = 1) -> np.ndarray:
    """datetime64 from its parts, with NaT where they make no date."""
    valid, parts = np.True_, []
    for part, most in ((year, 9999), (month, 12), (day, 31)):
        whole = np.fmin(np.fmax(part, 1), most).astype(int)
        valid = valid & (whole == part)
        parts.append(whole)
    months = Periods.of_months(parts[0], parts[1])
    dates = months.time.astype("datetime64[s]") + (parts[2] - 1) * _ONE_DAY
    valid &= dates < months.shifted(1).time.astype("datetime64[s]")
    return np.where(valid, dates, np.datetime64("NaT", "s"))


def iso_periods(cells: Sequence[str]) -> Times:
    """Read ``1980``, ``1980-06``, ``1980-06-15``, ``1980-06/09``, ``1980-12/1981-02`` and so on."""
    parts = np.array([_iso_period(cell, at) for at, cell in enumerate(cells)]).reshape(-1, 6).T
    if all(cell.isdigit() for cell in cells):
        return Times(parts[0])
    dates = _checked(assemble_dates(*parts[:3]))
    last_month = Periods(_checked(assemble_dates(*parts[3:5])))
    months = last_month.months_after(Periods(dates)) + 1
    _refuse(months < 1)
    # Some calendars end every month on the 30th, and February on the 28th.
    if ((parts[2] == 1) & (parts[5] >= np.where(parts[4] == 2, 28, 30))).all():
        return Times(dates, months)
    days = (last_month.time + (parts[5] - 1) * _ONE_DAY - dates) / _ONE_DAY + 1
    spans = np.array(["/" in cell for cell in cells])
    _refuse(days < 1)
    if spans.all() and not np.ptp(days):
        return Times(dates, days=days[0])
    if not Periods(np.unique(dates)).in_days:
        # Times this far apart stand for months, so a week would pass for its whole month.
        _refuse(spans, "is not whole months, nor as many days as the others; label it by its year")
    return Times(dates)


def _iso_period(cell: str, at: int) -> tuple[int, ...]:
    """The year, month and day of the first day, and of the last; 31 stands for a month's end."""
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
    if end[1:2] < start[1:2] and len(stated) < len(start):
        end[0] += 1  # 1980-12/02 runs into the next year.
    return (*(*start, 1, 1)[:3], *end, *(12, 31)[len(end) - 1 :])


def _checked(dates: np.ndarray) -> np.ndarray:
    _refuse(np.isnat(dates))
    return dates


def _formatted(cells: list[str], date_format: str) -> Times:
    try:
        dates = pd.to_datetime(cells, format=date_format, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"date_format={date_format!r} cannot be used ({error}).") from error
    return Times(_checked(dates.tz_localize(None).to_numpy("datetime64[s]")))


def _guessed(cells: list[str]) -> Times:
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
        return Times(_SPREADSHEET_EPOCH + (values * 1440).round().astype("timedelta64[m]"))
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
    found = list(map(_SPELLED.fullmatch, cells))
    if None in found:
        raise BadDateError(found.index(None))
    codes, words = pd.factorize(np.array([x for m in found if m for x in m.groups("")], object))
    # Each word's value, and its number of digits: none for a name, and -1 if it is absent.
    facts = np.array([_word_facts(word) for word in words])[codes.reshape(len(cells), -1).T]
    value, digits = facts[..., 0], facts[..., 1]
    count = 2 if digits[2, 0] < 0 else 3
    leads, ends = digits[0] == 4, digits[count - 1] == 4
    _refuse((digits[2] < 0) != (count == 2))
    _refuse(~leads & (digits[count - 1] == 2), "has no four-digit year")
    _refuse(leads == ends)
    year = np.where(leads, value[0], value[count - 1])
    rest, named = (np.where(leads, x[1:count], x[: count - 1]) for x in (value, digits == 0))
    if count == 2:
        return _monthly(year, rest[0])
    _refuse(named.all(0))
    month, day = np.where(named[1], rest[::-1], rest)
    dates = assemble_dates(year, month, day)
    if not (certain := leads | named.any(0)).all():
        dates = _likelier(dates, np.where(certain, dates, assemble_dates(year, day, month)))
    hour, minute, second, half = value[3:]
    hour = np.where(digits[6] < 0, hour, hour % 12 + 12 * (half > 0))
    return Times(_checked(dates) + (3600 * hour + 60 * minute + second).astype("timedelta64[s]"))


def _word_facts(word: str) -> tuple[int, int]:
    if word.isdecimal():
        return int(word[:4]), len(word)
    return (13 if word.lower() == "pm" else month_named(word) or 0, 0) if word else (0, -1)


def _refuse(wrong: np.ndarray, reason: str = "is not a date") -> None:
    if wrong.any():
        raise BadDateError(int(wrong.argmax()), reason)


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
