"""The steps of several files in order, and which of them to subtract from which."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from xclimprob.cube.accumulation.hints import DAY, RUN, Hints
from xclimprob.cube.time.periods import Periods
from xclimprob.cube.time.timing import Timing

WINDOW = 48
_SAMPLED = {"member": 2, "model": 1}
_SAMPLED_CELLS = 64


@dataclass(frozen=True)
class Part:
    """One file's values. Parts of one ``series`` have the same members and places."""

    source: str
    array: xr.DataArray
    timing: Timing
    hints: Hints
    mask: Callable[[np.ndarray], np.ndarray]
    series: Hashable = None

    @property
    def bounded(self) -> bool:
        """Whether bounds or the like have moved the stamps to the beginnings of their steps."""
        return self.timing.moved


class Steps:
    """One row for each time stamp, sorted along chains of stamps that follow each other.

    A row is a ``position`` in a ``part``. ``stamp`` and ``start`` are in seconds; ``start`` is 0,
    a midnight, unless the runs are ``started``. A chain may pass through many parts.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.started = all(_start(part) is not None for part in parts)
        columns = []
        for number, part in enumerate(parts):
            time = np.ravel(part.timing.time)
            used = np.flatnonzero(~np.isnat(time))
            start = np.broadcast_to(_seconds(_start(part)) if self.started else 0, time.shape)
            ends = _seconds(time) + round(DAY * (part.timing.days or 0)) * part.bounded
            columns.append((np.full(used.size, number), start[used], ends[used], used))
        table = np.concatenate(columns, axis=1)
        part, start, stamp, _ = table = table[:, np.lexsort(table[2::-1])]
        gaps = np.diff(stamp)
        within = (np.diff(part) == 0) & (np.diff(start) == 0) & (gaps > 0)
        usual = gaps[within] if within.any() else np.diff(np.unique(stamp - start))
        self.spacing = int(np.quantile(usual, 0.5, method="lower")) if usual.size else 0
        reach = RUN if self.started else max(DAY, 1.5 * self.spacing)
        firsts = np.flatnonzero(np.append(True, ~within | (gaps > reach)))
        stretch = np.repeat(np.arange(firsts.size), np.diff(firsts, append=stamp.size))
        chain = self._chains(table, firsts, reach)[stretch]
        order = np.lexsort((stamp, chain))
        self.part, self.start, self.stamp, self.position = table[:, order]
        self.chain, self.stretch = chain[order], stretch[order]

    def _chains(self, table: np.ndarray, firsts: np.ndarray, reach: float) -> np.ndarray:
        """Members in files of their own have equal stamps, and are paired in the order given."""
        part, start, stamp, _ = table
        lasts = np.append(firsts[1:], stamp.size) - 1
        chain = np.arange(firsts.size)
        ends: dict[Hashable, dict[int, int]] = defaultdict(dict)
        for k in np.argsort(stamp[firsts], kind="stable"):
            row = firsts[k]
            open_ends = ends[self.parts[part[row]].series, start[row]]
            near = [c for c, end in open_ends.items() if 0 < stamp[row] - end <= reach]
            chain[k] = max(near, key=open_ends.__getitem__, default=k)
            open_ends[chain[k]] = stamp[lasts[k]]
        return chain

    @property
    def gaps(self) -> np.ndarray:
        """The seconds between the stamps that follow each other."""
        return np.diff(self.stamp)[np.diff(self.chain) == 0]

    @property
    def longest_step(self) -> int:
        """The most seconds from a start; 0 if there are no starts."""
        return int((self.stamp - self.start).max()) * self.started

    def windows(self) -> list[np.ndarray]:
        """Short runs of rows, which pass from file to file only if those hold few steps."""
        long = np.bincount(self.stretch)[self.stretch] >= 8
        ends = (np.diff(self.chain) != 0) | ((np.diff(self.stretch) != 0) & long[1:] & long[:-1])
        return [
            rows[first : first + WINDOW + 1]
            for rows in np.split(np.arange(self.stamp.size), np.flatnonzero(ends) + 1)
            for first in range(0, rows.size - 1, WINDOW)
        ]

    def sample(self, rows: np.ndarray) -> np.ndarray:
        """Magnitudes at some places and members, shaped ``(row, cell)``, for rows of one chain."""
        groups = np.split(rows, np.flatnonzero(np.diff(self.part[rows])) + 1)
        blocks = [_read(self.parts[self.part[own[0]]], self.position[own]) for own in groups]
        return np.abs(np.concatenate(blocks), dtype=float)


def _start(part: Part) -> np.ndarray | None:
    stated = part.timing.start if part.hints.run_start is None else part.hints.run_start
    return None if stated is None else np.ravel(stated)


def _seconds(dates: np.ndarray | None) -> np.ndarray:
    return np.asarray(dates).astype("datetime64[s]").view(np.int64)


def _read(part: Part, positions: np.ndarray) -> np.ndarray:
    variable, dims = part.array.variable, part.timing.dims
    others = sorted((dim for dim in variable.dims if dim not in dims), key=str)
    index: dict = {
        dim: slice(None, None, -(-variable.sizes[dim] // _SAMPLED.get(str(dim), _SAMPLED_CELLS)))
        for dim in others
    }
    picks = []
    along = np.unravel_index(positions, part.timing.time.shape) if dims else ()
    for dim, own in zip(dims, along, strict=True):
        index[dim] = slice(own.min(), own.max() + 1)
        picks.append(own - own.min())
    values = variable.isel(index).compute().transpose(*dims, *others).values[tuple(picks)]
    return part.mask(np.array(values, float)).reshape(positions.size, -1)


@dataclass(frozen=True)
class Differences:
    """Each ``kept`` row, less the row ``previous`` unless that is -1, covers ``length`` seconds."""

    length: int
    kept: np.ndarray
    previous: np.ndarray


def differences(steps: Steps, restart: int, phase: int = 0) -> Differences:
    """Periods of one length: the shortest that leaves out next to nothing that the totals hold."""
    stamp, chain = steps.stamp, steps.chain
    if restart == RUN and not steps.started:
        chain, origin = _runs_from_values(steps)
    else:
        anchor = steps.start + phase
        origin = np.maximum(stamp - 1 - (stamp - 1 - anchor) % restart, -RUN)
        origin = np.where(steps.started & (stamp <= steps.start), stamp, origin)
    follows = np.append(False, (np.diff(chain) == 0) & (np.diff(origin) == 0))
    natural = stamp - np.where(follows, np.roll(stamp, 1), origin)
    lengths = np.unique(natural[(natural > 0) & (natural <= max(DAY, steps.spacing))]).tolist()
    lengths += [restart] * (restart <= DAY or (not lengths and restart < RUN))
    keys = chain * RUN + stamp
    options = []
    for length in sorted(set(lengths)) or [int(natural.max())]:
        offsets = (stamp - origin) % max(length, 1)
        usual, counts = np.unique(offsets[natural == length], return_counts=True)
        aligned = offsets == (usual[counts.argmax()] if usual.size else 0)
        before = np.searchsorted(keys, keys - length)
        known, first = keys[before] == keys - length, stamp - length == origin
        kept = aligned & (stamp > origin) & (first | (known & (origin[before] == origin)))
        covered = length * np.count_nonzero(kept & (known | (stamp - length == steps.start)))
        options.append((covered, Differences(length, kept, np.where(first, -1, before))))
    most = max(covered for covered, _ in options)
    return next(option for covered, option in options if covered >= 0.99 * most)


def _runs_from_values(steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Each row's run and the time from which that adds up, where the files state no starts."""
    first = np.append(True, np.diff(steps.chain) != 0)
    for row in np.flatnonzero(np.diff(steps.stretch)) + 1:
        if not first[row]:
            before, after = np.nansum(steps.sample(np.array([row - 1, row])), axis=1)
            first[row] = after < 0.9 * before
    heads, origins = np.flatnonzero(first), []
    for head, end in itertools.pairwise([*heads, first.size]):
        totals = np.nansum(steps.sample(np.arange(head, min(end, head + 2 * WINDOW))), axis=1)
        begins = steps.stamp[head] - steps.spacing
        if totals[0] == 0:
            # Either step 0, or a dry first step. Seasonal runs begin on the 1st, without step 0.
            start = Periods(np.array([int(begins)], "datetime64[s]"))
            alone = start.seconds_after(start.shifted(0)).item() == 0
        else:
            # A download that skips the first steps begins with a sum over all of them.
            alone = totals[0] <= 2 * np.diff(totals).max(initial=0)
        origins.append(begins if alone else begins - 1000 * DAY)
    run = np.cumsum(first) - 1
    return run, np.array(origins)[run]
