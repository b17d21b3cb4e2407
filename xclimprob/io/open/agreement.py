"""Checking that the files of one model, or one record, belong together."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from xclimprob.cube.time.calendars import (
    days_in,
    is_submonthly,
    is_years,
    month_numbers,
    month_starts,
    season_name,
)
from xclimprob.cube.time.timing import nominal_starts
from xclimprob.cube.units import canonical, conversion
from xclimprob.errors import DataWarning, InputError
from xclimprob.io.open.axes import Timeline, clashes, number_members, timeline_of
from xclimprob.io.open.pieces import Piece

MEMBER_IN_NAME = re.compile(
    r"(?<![a-z0-9])(?:(?:member|mem|ensemble|ens|number|realization|run|[mer])[_-]?\d+(?:i\d+p\d+(?:f\d+)?)?)(?![a-z0-9])",
    re.I,
)
_FEWEST_YEARS = 5


def reconcile(pieces: Sequence[Piece], *, along: str | None, forecasts: bool) -> list[Piece]:
    """Pieces in common units that hold no value twice, or an error that names two that clash."""
    if along not in (None, "member", "start"):
        raise InputError(f"along must be 'member', 'start' or None, not {along!r}")
    if along == "start":
        pieces = [_as_one_run(piece) for piece in pieces]
    timeline = timeline_of(pieces)
    repeats = clashes(pieces, timeline)
    if repeats and (along == "member" or _named_as_members(pieces, repeats)):
        pieces, repeats = number_members(pieces, timeline), []
    if repeats:
        first, second, rows = repeats[0]
        if not timeline.coords:
            raise InputError(
                f"{pieces[first].source} has no times, so the files cannot be joined. "
                "Give each a time coordinate; if they are ensemble members, pass along='member'"
            )
        when = str(timeline.coords["time"].values[rows[0]])[:10]
        raise InputError(
            f"Times are repeated: {pieces[first].source} and {pieces[second].source} both hold "
            f"{when}. Leave one out; if they are ensemble members, pass along='member'; "
            "if runs from different starts, along='start'; if different models, use open_models"
        )
    if len(pieces) > 1 and timeline.coords and (forecasts or "lead" in timeline.coords):
        _require_hindcasts(pieces, timeline)
    longest = max(zip(pieces, timeline.slots, strict=True), key=lambda pair: pair[1].steps.size)[0]
    return [_like(piece, longest) for piece in pieces]


def _as_one_run(piece: Piece) -> Piece:
    """A file without starts, as the run that begins at its first time or a stated lead before."""
    timing = piece.timing
    if timing is None or is_years(timing.time):
        raise InputError(f"along='start' needs dates, which {piece.source} lacks")
    if timing.start is not None or (timing.lead is not None and np.ptp(timing.lead) > 0):
        return piece
    numbers = month_numbers(timing.time)[~pd.isna(timing.time)]
    first = numbers.min() - (0 if timing.lead is None else timing.lead.min())
    if is_submonthly(timing.time[~pd.isna(timing.time)]):
        start = np.full(timing.time.shape, month_starts(np.array([first]))[0])
        return replace(piece, timing=replace(timing, lead=None, start=start))
    return replace(piece, timing=replace(timing, lead=month_numbers(timing.time) - first))


def _named_as_members(pieces: Sequence[Piece], repeats: list[tuple[int, int, np.ndarray]]) -> bool:
    """Whether clashing files are named alike but for a member number, as in ``_r2``."""
    for first, second, _ in repeats:
        one, other = (pieces[position].source for position in (first, second))
        if one == other or MEMBER_IN_NAME.sub("", one) != MEMBER_IN_NAME.sub("", other):
            return False
    return True


def _require_hindcasts(pieces: Sequence[Piece], timeline: Timeline) -> None:
    """A real-time file must have the start month and lead of the years that calibrate it."""
    time = timeline.coords["time"].values
    if is_years(time):
        return
    if is_submonthly(time):
        _require_start_month(pieces, timeline)
        return
    numbers = month_numbers(time)
    leads = np.atleast_1d(timeline.coords["lead"].values) if "lead" in timeline.coords else [None]
    held = [
        {(numbers[r], leads[c]) for r, c in zip(s.rows, s.columns, strict=True)}
        for s in timeline.slots
    ]
    years = Counter((number % 12, lead) for number, lead in set().union(*held))
    most = max(years.values())
    usual = min((kind for kind in years if years[kind] == most), key=lambda kind: kind[::-1])
    months = timeline.coords["months"].values.item() if "months" in timeline.coords else None
    for piece, targets in zip(pieces, held, strict=True):
        kinds = sorted({(number % 12, lead) for number, lead in targets}, key=lambda k: k[::-1])
        if _too_few(max(years[kind] for kind in kinds), most):
            raise InputError(
                f"{piece.source} forecasts {_target(*kinds[0], months)}, but the hindcasts are for "
                f"{_target(*usual, months)}. A forecast needs hindcasts with the same start month "
                "and lead; use the matching files"
            )


def _require_start_month(pieces: Sequence[Piece], timeline: Timeline) -> None:
    """The same for daily output, whose runs begin wherever its dates break off."""
    time = timeline.coords["time"].values
    if time.dtype.kind != "M":
        return
    held = []
    for piece, slots in zip(pieces, timeline.slots, strict=True):
        days = np.unique(time[slots.rows]).astype("datetime64[D]")
        starts = days[np.append(True, np.diff(days).astype(int) > 20)] - np.timedelta64(1, "D")
        stated = piece.timing.start if piece.timing is not None else None
        held.append(set(nominal_starts(starts if stated is None else stated).ravel().tolist()))
    years = Counter(start % 12 for start in set().union(*held))
    usual, most = years.most_common(1)[0]
    for piece, own in zip(pieces, held, strict=True):
        if _too_few(max(years[start % 12] for start in own), most):
            raise InputError(
                f"{piece.source} starts in {season_name(min(own), 1)}, but the hindcasts start in "
                f"{season_name(usual, 1)}; use files with the same start month"
            )


def _too_few(years: int, most: int) -> bool:
    return years < _FEWEST_YEARS and 2 * years < most


def _target(first: int, lead: int | None, months: int | None) -> str:
    start = "" if lead is None else f" from a start in {season_name(first - lead, 1)} (lead {lead})"
    return season_name(first, months) + start


def _require_same_level(piece: Piece, reference: Piece) -> None:
    theirs = reference.array.coords.variables
    for name, own in piece.array.coords.variables.items():
        if (
            name in ("model", "member", "expver")
            or name not in theirs
            or own.ndim
            or theirs[name].ndim
        ):
            continue
        numeric = {own.dtype.kind, theirs[name].dtype.kind} <= set("fiu")
        if numeric and not np.isclose(own.values, theirs[name].values, equal_nan=True):
            raise InputError(
                f"{piece.source} is for {name} = {own.values}, and {reference.source} for "
                f"{theirs[name].values}; use files of the same level and place"
            )


def _like(piece: Piece, reference: Piece) -> Piece:
    _require_same_level(piece, reference)
    if piece.labels("member") is None and reference.array.sizes.get("member", 1) > 1:
        warnings.warn(
            f"{piece.source} has no members, unlike {reference.source}, and counts as one member. "
            "If it is an ensemble mean, intervals will be too wide; average both over 'member'",
            DataWarning,
            stacklevel=4,
        )
    anomalies = [_is_anomaly(one) for one in (piece, reference)]
    if anomalies[0] != anomalies[1]:
        odd, other = (piece, reference) if anomalies[0] else (reference, piece)
        raise InputError(
            f"{odd.source} holds anomalies and {other.source} does not; use files of one kind"
        )
    try:
        return in_units(piece, reference.array.attrs.get("units"))
    except InputError as error:
        raise InputError(
            f"{piece.source} and {reference.source} disagree in units. {error}, "
            "or pass units= to state the units of all the files"
        ) from None


def _is_anomaly(piece: Piece) -> bool:
    described = (
        piece.array.name,
        *(piece.array.attrs.get(k) for k in ("long_name", "standard_name")),
    )
    return "anom" in f"{described} {Path(piece.source).name if 'fcst' in described else ''}".lower()


def in_units(piece: Piece, units: object) -> Piece:
    """The piece, converted as it is read."""
    own = piece.array.attrs.get("units")
    if canonical(own) == canonical(units):
        return piece
    timing = piece.timing
    days, months = None, 1
    if timing is not None and not is_years(timing.time):
        time = timing.time.ravel()
        if time.dtype.kind == "M":
            time = np.where(np.isnat(time), np.nanmin(time), time)
        gaps = np.diff(np.unique(month_numbers(time)))
        if not is_submonthly(time) and (timing.months or (gaps == 1).any()):
            months = timing.months or 1
            days = days_in(month_numbers(time), months)
    scale, offset = conversion(own, units, days, months)
    return replace(
        piece,
        array=piece.array.assign_attrs(units=units),
        scale=piece.scale * scale,
        offset=0.0 if _is_anomaly(piece) else piece.offset * float(np.mean(scale)) + offset,
    )
