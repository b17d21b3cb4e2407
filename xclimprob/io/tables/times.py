"""Finding the time of each value in a table, be it in a column or in the header."""

import re

import numpy as np
import pandas as pd

from xclimprob.cube.time.calendars import month_named
from xclimprob.cube.time.periods import Periods
from xclimprob.errors import InputError
from xclimprob.io.tables.columns import day_columns, month_columns, name_key, season_of
from xclimprob.io.tables.reader import find_column
from xclimprob.io.tables.seasons import SPLIT_YEAR, season_times
from xclimprob.io.text.cells import distinct_cells, is_datum, numbers
from xclimprob.io.text.dates import Times, assemble_dates, parse_times, parse_years

TIME_ROLES = ("time", "year", "month", "day", "day_of_year", "start")
_SEASON_COLUMNS = ("season", "seas", "seasons", "saison", "temporada", "trimestre", "jahreszeit")
_TOTALS = re.compile(
    r"column\d+|(ann?u[ae]l|total|sum|som|mean|av|moy|prom|mittel|season|year|jahr)\w*|ann|media"
)


def table_times(
    frame: pd.DataFrame,
    roles: dict[str, str],
    date_format: str | None,
    decimal: str | None,
    season: str | None = None,
) -> tuple[pd.DataFrame, Times]:
    """The table without its time columns and with one time per row, and those times.

    Where seasons, months, days or dates head the columns, each cell becomes a row with a
    ``value``. If the table has a season that ``season`` names, the others are left out.
    """
    spent = [roles[role] for role in TIME_ROLES if role in roles]
    free = [name for name in frame if name not in roles.values()]
    keys = [name for name in roles.values() if name not in spent]
    if spent == [roles.get("start")]:
        return frame.drop(columns=spent), _after_starts(frame, roles, date_format)
    for part, across in (("month", month_columns(free)), ("day", day_columns(free))):
        if across and part not in roles and (part == "month" or "month" in roles):
            _check_no_gap(frame, free, across)
            year = roles.get("year") or roles.get("time") or _first_time_column(frame, free)
            later = _months_of_the_next_year(frame[year], list(across.values()))
            if later.any():
                frame = frame.assign(**{year: frame[year].astype(str).str[:4]})
            parts = _parts(frame, roles | {"year": year})
            parts = {name: np.repeat(values, len(across)) for name, values in parts.items()}
            parts["year"] += np.tile(later, len(frame))
            parts[part] = np.tile(list(across.values()), len(frame))
            return _dated(_melted(frame, keys, list(across), decimal), parts)
    if "time" not in roles and "year" in roles:
        if "month" in roles:
            return _dated(frame.drop(columns=spent), _parts(frame, roles))
        if "day_of_year" in roles:
            return frame.drop(columns=spent), _days_of_year(frame, roles)
        if seasonal := _seasonal(frame, roles["year"], keys, free, decimal):
            frame, names = seasonal
            kept, times = season_times(frame[roles["year"]], names, season)
            frame = frame[kept].drop(columns=spent, errors="ignore")
            frame.attrs["picked"] = bool(names.eq(season).any()) or not kept.all()
            return frame, times
        if "day" in roles:
            raise InputError("The table has years and days but no months. Add a column of dates.")

    years = [name for name in free if re.fullmatch(r"[12][0-9]{3}", name)]
    if years and spent == [roles.get("month")]:
        months = np.repeat(_part(frame[roles["month"]]), len(years))
        parts = {"year": np.tile(np.array(years, int), len(frame)), "month": months}
        return _dated(_melted(frame, keys, years, decimal), parts)
    dated = [name for name in free if is_datum(name)] if keys and not spent else []
    if 2 * len(dated) > len(free):
        times = parse_times(
            pd.Series(dated, [1] * len(dated), name="header"), date_format=date_format
        )
        repeated = times.take(np.tile(np.arange(len(dated)), len(frame)))
        return _melted(frame, keys, dated, decimal), repeated
    if not spent and {"station", "lat", "lon"} <= set(roles):
        raise InputError(
            "This lists stations but no times. Open the values, and pass this file as stations=."
        )
    spent = spent or [_first_time_column(frame, free)]
    column = frame[spent[0]]
    clock = find_column(frame[free], "time", "hour")
    if clock is not None and ":" in str(frame[clock].iloc[0]):
        column, spent = (
            (column.astype(str) + " " + frame[clock].astype(str)).rename(spent[0]),
            [*spent, clock],
        )
    return frame.drop(columns=spent), parse_times(column, date_format=date_format)


def _after_starts(frame: pd.DataFrame, roles: dict[str, str], date_format: str | None) -> Times:
    """The targets of a table that gives only starts and leads."""
    starts = parse_times(frame[roles["start"]], date_format=date_format).values
    if starts.dtype.kind != "M":
        raise InputError(f"The column {roles['start']!r} should hold dates, such as 1991-05-01.")
    if Periods(np.unique(starts)).in_days and "month" not in name_key(roles["lead"]):
        raise InputError(
            "The starts are days apart, so the leads may not be months. If they are, name their "
            "column lead_months; if not, give the target dates of one lead in a column named date."
        )
    # The axis of leads refuses any that is not a whole number.
    leads = np.nan_to_num(numbers(frame[roles["lead"]])).clip(-1e4, 1e4).astype(int)
    return Times(Periods(starts).shifted(leads).time.astype("datetime64[s]"))


def _months_of_the_next_year(years: pd.Series, months: list[int]) -> np.ndarray:
    """Which columns follow New Year, in rows that run from July to June, say."""
    steps = np.diff(months)
    if -11 not in steps or not np.isin(steps, (1, -11)).all():
        return np.zeros(len(months), bool)
    if not years.astype(str).str.fullmatch(SPLIT_YEAR).all():
        raise InputError(
            "The months run across New Year, so the year of each is ambiguous. Write the years "
            "as 1981/82; or, if each row is one calendar year, put January first."
        )
    return np.array(months) < months[0]


def _seasonal(
    frame: pd.DataFrame, year: str, keys: list[str], free: list[str], decimal: str | None
) -> tuple[pd.DataFrame, pd.Series] | None:
    """The table with a row for each year and season, and each row's season; if it has seasons."""
    name = find_column(frame[free], *_SEASON_COLUMNS)
    texts = [] if name else frame[free].select_dtypes(exclude="number")
    for column in [name] if name else texts:
        labels = distinct_cells(frame[column])[1][:50]
        if (name or len(labels) > 1) and 2 * sum(map(bool, map(season_of, labels))) > len(labels):
            return frame.drop(columns=column), frame[column]
    values = [name for name in free if not _TOTALS.fullmatch(name_key(name))]
    across = [name for name in values if season_of(name)]
    if len(across) < 2 or len(frame[values].select_dtypes("number").columns.difference(across)):
        return None
    long = _melted(frame, [year, *keys], across, decimal)
    return long, pd.Series(np.tile(across, len(frame)))


def _days_of_year(frame: pd.DataFrame, roles: dict[str, str]) -> Times:
    first = assemble_dates(_parts(frame, roles)["year"], np.ones(1))
    day = numbers(frame[roles["day_of_year"]])
    known = np.isin(day, range(1, 367))
    dates = first + np.where(known, day - 1, -1).astype("timedelta64[D]")
    if (outside := dates.astype("datetime64[Y]") != first.astype("datetime64[Y]")).any():
        raise InputError(f"Line {frame.index[outside.argmax()]}: the year has no such day.")
    return Times(dates)


def _check_no_gap(frame: pd.DataFrame, free: list[str], across: dict[str, int]) -> None:
    """A misspelt month must not vanish as an annual total does."""
    if len(across) < 12:
        for name in frame[free].select_dtypes("number"):
            if not (name in across or _TOTALS.fullmatch(name_key(name)) or season_of(name)):
                raise InputError(f"The column {name!r} is among months but is none. Rename it.")


def _first_time_column(frame: pd.DataFrame, free: list[str]) -> str:
    """With no name to go by, a column at either edge that holds dates or a run of years."""
    for name in (*free[:2], *free[-1:]):
        column = frame[name]
        if not pd.api.types.is_numeric_dtype(column):
            if is_datum(str(column.iloc[0])):
                return name
        elif name == frame.columns[0] or name.startswith("column_"):
            distinct = column.drop_duplicates()
            if distinct.min() > 1000 and distinct.is_monotonic_increasing:
                return name
    shown = ", ".join(frame.columns[:8])
    raise InputError(
        f"No column holds times (there are: {shown}). "
        "Name it date or year in the file, or name every column with columns=[...]."
    )


def _parts(frame: pd.DataFrame, roles: dict[str, str]) -> dict[str, np.ndarray]:
    years = parse_years(frame[roles["year"]])
    return {"year": years} | {r: _part(frame[roles[r]]) for r in ("month", "day") if r in roles}


def _part(column: pd.Series) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(column):
        column = column.map({cell: month_named(str(cell)) or cell for cell in column.unique()})
    return numbers(column)


def _melted(
    frame: pd.DataFrame, keys: list[str], across: list[str], decimal: str | None
) -> pd.DataFrame:
    text = [name for name in frame.select_dtypes(exclude="number") if name not in (*keys, *across)]
    long = frame[keys + text].take(np.repeat(np.arange(len(frame)), len(across)))
    values = np.column_stack([numbers(frame[name], decimal=decimal) for name in across])
    long = long.rename(columns={"value": "value_label"}).assign(value=values.ravel())
    long.attrs = frame.attrs | {"melted": across}
    return long


def _dated(frame: pd.DataFrame, parts: dict[str, np.ndarray]) -> tuple[pd.DataFrame, Times]:
    dates = assemble_dates(parts["year"], parts["month"], parts.get("day", 1))
    impossible = np.isnat(dates)
    if frame.attrs.get("melted") and "day" in parts:
        # A grid of days by months has cells for 30 February, whatever they are filled with.
        padding = impossible & (parts["day"] > 28) & np.isin(parts["month"], range(1, 13))
        frame, dates, impossible = frame[~padding], dates[~padding], impossible[~padding]
    if impossible.any():
        raise InputError(f"Line {frame.index[impossible.argmax()]}: this month or day is no date.")
    return frame, Times(dates, None if "day" in parts else np.ones(len(dates), int))
