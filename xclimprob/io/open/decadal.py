"""DCPP's decadal forecasts, in whose files ``s1960-r1i1p1f1`` is a start and a member."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xclimprob.cube.time.bounds import bound_names
from xclimprob.cube.time.periods import Periods
from xclimprob.errors import InputError

if TYPE_CHECKING:
    from xclimprob.io.open.pieces import Piece

# As CMIP6 and CMIP5 name them.
_NAME = re.compile(
    r"[^_]+_(?P<table>[^_]+)_(?P<model>[^_]+)_(dcpp[^_]*_s|decadal)(?P<year>\d{4})[-_]"
    r"(?P<member>r\d+i\d+p\d+(f\d+)?)"
)
_LONGEST_RUN = 31  # years


@dataclass(frozen=True)
class Start:
    """``yearly`` says that each value is a calendar year, whatever its stamp."""

    model: str
    year: int
    member: str
    yearly: bool
    bounded: bool


def model_named(source: str) -> str | None:
    """The model, if this is the name of a decadal forecast's file."""
    return found["model"] if (found := _NAME.match(Path(source).name)) else None


def start_of(source: str, array: xr.DataArray, attrs: Mapping[Any, Any]) -> Start | None:
    """What a file's name, or else its attributes, say of the one run that it holds."""
    named = _NAME.match(Path(source).name)
    stated = re.fullmatch(r"s(\d{4})", str(attrs.get("sub_experiment_id")))
    # Files that were joined from many keep the attributes of the first.
    if not (named or stated) or "time" not in array.coords or {"init", "lead"} & set(array.dims):
        return None
    facts: Mapping[str, Any] = named.groupdict() if named else {}
    table = f"{facts.get('table', attrs.get('table_id'))} {attrs.get('frequency')}"
    return Start(
        model=str(facts.get("model", attrs.get("source_id", ""))),
        year=int(facts.get("year") or (stated[1] if stated else 0)),
        member=str(facts.get("member", attrs.get("variant_label", ""))),
        yearly=bool(re.search(r"yr\b", table)),
        bounded=bound_names("time")[0] in array.coords,
    )


def as_decadal_runs(pieces: Sequence["Piece"], along: str | None) -> list["Piece"]:
    """The pieces with their leads, members and models. A run may be split over several."""
    dated = [_in_calendar_years(piece) for piece in pieces]
    # A model's runs all start at one time of year, which the earliest of its files shows.
    offsets: dict[str, int] = {}
    for piece in dated:
        if piece.start and piece.timing:
            found = piece.timing.periods.months_after(Periods.of_months(piece.start.year)).min()
            offsets[piece.start.model] = min(int(found), offsets.get(piece.start.model, 12))
    return [
        _as_run(piece, offsets[piece.start.model], len(offsets) > 1, along)
        if piece.start and piece.timing
        else piece
        for piece in dated
    ]


def _in_calendar_years(piece: "Piece") -> "Piece":
    start, timing = piece.start, piece.timing
    if start is None or timing is None or start.bounded:
        return piece
    periods = timing.periods
    stamped = timing.months == 12 and np.isin(periods.calendar_months, (1, 6, 7, 12)).all()
    if not (periods.by_year or stamped or (start.yearly and timing.months in (None, 12))):
        return piece
    time = Periods.of_months(Periods(timing.time).years).time
    return replace(piece, timing=replace(timing, time=time, months=12))


def _as_run(piece: "Piece", offset: int, several: bool, along: str | None) -> "Piece":
    start, timing = piece.start, piece.timing
    assert start is not None
    assert timing is not None
    if offset < 0 or timing.periods.years.max() > start.year + _LONGEST_RUN:
        raise InputError(
            f"{piece.source} says that it starts in {start.year}, but the files of its model hold "
            "times outside their runs. Give each start a file of its own, with its year in the name"
        )
    if timing.months == 12 and offset == 0 and not start.bounded and along != "start":
        raise InputError(
            f"{piece.source} or another file has a yearly value for the year of its start, which "
            "may be of November and December alone. Drop that value, or pass along='start' if it "
            "is a whole year"
        )
    labels = {"model": start.model} if several else {}
    labels |= {"member": start.member} if start.member and "member" not in piece.array.dims else {}
    return piece.started(Periods.of_months([start.year], offset + 1)).labelled(**labels)
