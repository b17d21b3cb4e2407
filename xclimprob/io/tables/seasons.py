"""Dating the seasons of a table that gives each only a name, such as DJF, and a year."""

import numpy as np
import pandas as pd

from xclimprob.cube.time.periods import Periods
from xclimprob.errors import InputError
from xclimprob.io.tables.columns import season_of
from xclimprob.io.text.cells import distinct_cells
from xclimprob.io.text.dates import Times, parse_years

SPLIT_YEAR = r"(\d{4}) ?[-/–] ?(?:\d\d){1,2}"


def season_times(
    years: pd.Series, seasons: pd.Series, wanted: str | None
) -> tuple[np.ndarray, Times]:
    """Which rows are kept, and their times. ``wanted`` may name one of the seasons."""
    codes, names = distinct_cells(seasons)
    spans = [season_of(name) for name in names]
    if None in spans:
        row = np.argmax(codes == spans.index(None))
        raise InputError(
            f"Line {years.index[row]}: {names[codes[row]]!r} is not a season. "
            "Write it as JJA or Jun-Sep, or remove the row."
        )
    first, months = np.array(spans)[codes].T
    named = [name.casefold() == str(wanted).casefold() for name in names]
    kept = np.array(named if any(named) else [True] * len(names))[codes]
    if np.ptp(months[kept]):
        raise InputError(f"The seasons differ in length. Choose variable= from {names}.")
    labels = years.astype(str).str.strip()
    split = labels.str.fullmatch(SPLIT_YEAR).to_numpy()
    year = parse_years(labels.str.replace(f"^{SPLIT_YEAR}$", r"\1", regex=True))
    crossing = first + months > 12
    if (split & ~crossing & kept).any():
        line = years.index[(split & ~crossing & kept).argmax()]
        raise InputError(f"Line {line}: this season lies within one year. Give that year alone.")
    if (unsure := crossing & ~split & kept).any():
        rows = pd.DataFrame({"year": year, "first": first, "crossing": crossing})[months < 12]
        if (earlier := _begun_earlier(rows, set(first[unsure]))) is None:
            raise InputError(
                f"{names[codes[unsure.argmax()]]} runs across New Year, and the order of the "
                "seasons does not show which year labels it. Write its years as 1981/82."
            )
        year = year - (unsure & np.isin(first, earlier))
    times = Periods.of_months(year[kept], first[kept] + 1).time
    return kept, Times(times.astype("datetime64[s]"), months[kept])


def _begun_earlier(rows: pd.DataFrame, asked: set[int]) -> list[int] | None:
    """The first months of the seasons that begin in the year before their label.

    Each year's seasons must be in the order of time, forwards or backwards. One that comes
    before all those that lie within the year began the year before, as DJF before JFM does.
    """
    rows = rows.drop_duplicates()
    years = [year for _, year in rows.groupby("year", sort=False)]
    steps = {s for year in years for s in np.sign(np.diff(year["first"][~year["crossing"]]))}
    if len(steps) > 1 or not (steps or rows["year"].drop_duplicates().is_monotonic_increasing):
        return None
    verdicts = set()
    for year in years:
        first, crossing = (year[n].to_numpy()[:: max(steps or {1})] for n in ("first", "crossing"))
        if crossing.all():
            continue
        earlier = np.arange(len(first)) < crossing.argmin()
        if (np.diff(first - 12 * earlier) <= 0).any():
            return None
        verdicts |= set(zip(first[crossing], earlier[crossing], strict=True))
    decided = [month for month, _ in verdicts]
    if len(set(decided)) < len(decided) or not asked <= set(decided):
        return None
    return [month for month, earlier in verdicts if earlier]
