"""Telling from the values whether they add up over time, and when they start again."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xclimprob.cube.accumulation.hints import DAY, HOUR, RUN
from xclimprob.cube.accumulation.steps import Steps
from xclimprob.errors import InputError

OWN_STEP = 0
"""The verdict for values that do not add up."""
_FEWEST_WINDOWS, _MOST_WINDOWS = 3, 200
_ENOUGH = 3


class Verdict(NamedTuple):
    """The seconds between restarts, or None if the values do not show them."""

    restart: int | None
    falls: bool
    """Whether the values fall too much for a total that never restarts."""
    persists: bool
    """Whether they fall too seldom for the amounts of single steps."""


class _Pairs(NamedTuple):
    """For each two stamps that follow each other, sums and counts over the sampled cells."""

    part: np.ndarray
    earlier: np.ndarray
    later: np.ndarray
    rise: np.ndarray
    fall: np.ndarray
    rises: np.ndarray
    falls: np.ndarray
    held: np.ndarray

    def joined(self, restart: int, phase: float = 0) -> np.ndarray:
        """The pairs with no restart between them."""
        return (self.earlier - 1 - phase) // restart == (self.later - 1 - phase) // restart


@dataclass(frozen=True)
class Trial:
    """Changes below ``noise`` come from packing. A flux of ``either_sign`` can lower its total.

    ``strictness`` multiplies the evidence that is needed, where the metadata give little cause.
    """

    restarts: tuple[int, ...]
    noise: float
    either_sign: bool
    strictness: int

    def verdict(self, steps: Steps) -> Verdict:
        """Sample each file once, and then the record at random until the evidence is decisive."""
        windows = steps.windows()
        order = np.random.default_rng(0).permutation(len(windows))
        one_each = {steps.part[windows[k][0]]: k for k in order if windows[k].size >= 8}
        first = [k for k in one_each.values() if np.ptp(steps.part[windows[k]]) == 0]
        first = first if self.strictness == 1 else first[:_FEWEST_WINDOWS]
        queue = list(dict.fromkeys([*first, *order]))[: len(first) + _MOST_WINDOWS]
        tallies, found = [], None
        for count, k in enumerate(queue, 1):
            tallies.append(self._tally(steps, windows[k]))
            if count >= min(len(queue), max(len(first), _FEWEST_WINDOWS)):
                pairs = _Pairs(*np.concatenate(tallies, axis=1))
                if (found := self._judge(pairs, self.strictness)) is not None:
                    break
        if not tallies:
            return Verdict(None, False, False)
        if found in (RUN, DAY, OWN_STEP) and len(first) > 1:
            for own in (_Pairs(*tally) for tally in tallies[: len(first)]):
                alone = self._judge(own, strictness=3)
                if alone is not None and (alone == OWN_STEP) != (found == OWN_STEP):
                    raise InputError(
                        f"{steps.parts[int(own.part[0])].source} holds "
                        f"{'amounts for each step' if found else 'running totals'}, unlike the "
                        "other files. Open each kind by itself, and join them with xr.concat"
                    )
        inner = _within_days(pairs)
        if found is None and pairs.held.any() and not (pairs.rise + pairs.fall)[inner].any():
            found = OWN_STEP if inner.mean() > 0.7 else None  # A steady rate.
        falls = found != RUN and pairs.fall.sum() > self._slack * pairs.rise.sum()
        persists = pairs.held.sum() > 4 * pairs.falls.sum() and _weight(pairs.rises) >= 3 * _ENOUGH
        return Verdict(found, bool(falls), bool(persists))

    @property
    def _slack(self) -> float:
        return 0.6 if self.either_sign else 0.1

    def _tally(self, steps: Steps, rows: np.ndarray) -> np.ndarray:
        values, since = steps.sample(rows), (steps.stamp - steps.start)[rows]
        noise = max(self.noise, 1e-6 * np.nanmax(values, initial=0))
        change = np.diff(values, axis=0)
        rose, fell = change > noise, change < -noise
        held = (values[:-1] > noise) & (change >= -noise)
        cells = np.where(rose, change, 0), np.where(fell, -change, 0), rose, fell, held
        return np.stack([steps.part[rows[1:]], since[:-1], since[1:], *np.sum(cells, axis=2)])

    def _judge(self, pairs: _Pairs, strictness: int) -> int | None:
        def grows(chosen: np.ndarray) -> bool:
            return bool(pairs.fall[chosen].sum() < self._slack * pairs.rise[chosen].sum())

        def adds_up(chosen: np.ndarray) -> bool:
            held, rises = _weight(pairs.held[chosen]), _weight(pairs.rises[chosen])
            return grows(chosen) and min(held / 2, rises) >= _ENOUGH * strictness

        every, overnight = np.ones(pairs.part.size, bool), ~pairs.joined(DAY)
        if grows(every) and pairs.held[overnight].sum() > pairs.falls[overnight].sum():
            return RUN if adds_up(every) else None
        for restart in self.restarts:
            if adds_up(pairs.joined(restart)):
                return restart
        # Daily totals whose times were moved to another zone restart at another hour.
        if any(adds_up(pairs.joined(DAY, hour)) for hour in np.unique(pairs.earlier % DAY)[:96]):
            return None
        balanced = pairs.fall.sum() > 0.7 * pairs.rise.sum()
        frequent = 4 * pairs.falls.sum() > pairs.rises.sum()
        enough = _weight(pairs.falls[_within_days(pairs)]) >= _ENOUGH * strictness
        return OWN_STEP if balanced and frequent and enough else None


def _within_days(pairs: _Pairs) -> np.ndarray:
    """The pairs that a daily restart would not part; all, if the steps are days."""
    inner = pairs.joined(DAY)
    return inner if inner.any() else ~inner


def _weight(cells: np.ndarray) -> float:
    """Neighbouring cells share their weather, so many at one time count as few."""
    return float((cells**0.25).sum())


def restarts_to_try(steps: Steps, *, rain: bool, ecmwf: bool) -> tuple[int, ...]:
    """ERA5-Land's day, ERA-Interim's 12 hours and NOAA's 6 hours, where each could apply."""
    if not rain:
        # At a few hours of the day, the sun alone can make a flux grow from one to the next.
        return (DAY,) if steps.spacing <= HOUR else ()
    return DAY, *[12 * HOUR] * (steps.spacing >= 3 * HOUR), *[6 * HOUR] * (not ecmwf)
