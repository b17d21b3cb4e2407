"""What a model's skill in other seasons, at about the same lead, says of its skill in this one."""

from typing import NamedTuple

import numpy as np

from xclimprob.kernels.borrowing.series import signed_root
from xclimprob.kernels.borrowing.weights import CORRELATION_VARIANCE
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.folds import FEWEST_YEARS, ROUNDING
from xclimprob.kernels.seasonal.regression import Options

# How much true correlations differ between seasons. It doubles for those half a year apart.
_BETWEEN_SEASONS = 0.15**2
# The same between leads, per squared logarithm of their ratio: skill falls fastest at first.
_BETWEEN_LEADS = 0.25**2
_FARTHEST_LEAD = 3  # months
# A mean over more places than this is hardly more certain.
_PLACES = 64


class Calendar(NamedTuple):
    """The hindcasts' targets, in months."""

    months: Array
    observed: Array  # each one's index in the record, or -1
    length: int
    leads: Array
    before: Array  # (leads): another season's target must begin this long before the one forecast
    after: float  # or this long after it


def expected_skill(
    hindcast: Array,
    observed: Array,
    prior: Array,
    calendar: Calendar,
    order: Array,
    area: Array,
    options: Options,
) -> None:
    """Fill ``prior`` with the mean and variance of the correlation that each target can expect.

    Shapes are (leads, models, times, places, cells) for ``hindcast``, (record, places, cells) for
    ``observed``, and (leads, models, 2, times, cells) for ``prior``. ``order`` sorts the places.
    """
    known = np.asarray(np.isfinite(observed).any(axis=2))
    places = order[known[:, order].any(axis=0)]
    places = places[:: -(-len(places) // _PLACES) or 1]
    paired = (calendar.observed >= 0) & known[calendar.observed].any(axis=1)
    observed = observed[:, places].astype(float)
    observed = signed_root(observed) if options.rain else observed
    seasons = calendar.months % 12
    sources = np.unique(seasons[paired])
    total, precision = np.zeros((2, *prior[:, :, 0].shape))
    for season in sources:
        rows = np.flatnonzero(paired & (seasons == season))
        rows = rows[np.argsort(calendar.months[rows])]
        x, y = hindcast[:, :, rows[:, None], places], observed[calendar.observed[rows]]
        mean, weight = _evidence(x, y, calendar.months[rows], area[places], calendar)
        # Seasons that share months tell the same story.
        repeats = _overlap(sources - season, calendar.length).sum()
        weight *= ((1 - _overlap(seasons - season, calendar.length)) / repeats)[:, None]
        total, precision = total + weight * mean, precision + weight
    precision += 1 / (CORRELATION_VARIANCE - _BETWEEN_SEASONS)
    prior[:, :, 0] = (total / precision).clip(min=0 if options.positive else None)
    prior[:, :, 1] = _BETWEEN_SEASONS + 1 / precision


def _apart(months: Array) -> Array:
    return np.abs((months + 6) % 12 - 6)


def _overlap(months: Array, length: int) -> Array:
    """The share of calendar months in common, of seasons that begin so far apart."""
    apart = _apart(months)
    return ((length - apart).clip(0) + (length - 12 + apart).clip(0)).clip(max=length) / length


def _evidence(
    x: Array, y: Array, months: Array, area: Array, calendar: Calendar
) -> tuple[Array, Array]:
    """One season's correlation and its precision, as each lead and target may know them."""
    leads, targets = calendar.leads, calendar.months
    total, weights, best = np.zeros((3, *x.shape[:2], len(targets), x.shape[-1]))
    between = _BETWEEN_SEASONS * (1 + (_apart(targets - months[0]) / 6) ** 2)
    row, after = np.arange(len(months)), np.searchsorted(months, targets + calendar.after)
    for source in np.flatnonzero(np.isfinite(x).any(axis=(1, 2, 3, 4))):
        near = np.flatnonzero(np.abs(leads - leads[source]) <= _FARTHEST_LEAD)
        before = np.searchsorted(months, targets - calendar.before[near, None], "right")
        windows, which = np.unique(before * (len(row) + 1) + after, return_inverse=True)
        first, last = np.divmod(windows[:, None], len(row) + 1)
        r, years = _correlations(x[source], y, months, (row < first) | (row >= last), area)
        for lead, window in zip(near, which.reshape(before.shape), strict=True):
            fall = np.log((max(leads[lead], 0) + 0.5) / (max(leads[source], 0) + 0.5))
            variance, n = (between + _BETWEEN_LEADS * fall**2)[:, None], years[:, window]
            weight = (n - 2).clip(0) / (1 + (n - 2).clip(0) * variance)
            total[lead] += weight * r[:, window]
            weights[lead] += weight
            # All leads are scored against the same observations, so they count once.
            best[lead] = np.maximum(best[lead], weight)
    return total / np.where(weights > 0, weights, 1), best


@np.errstate(divide="ignore", invalid="ignore")
def _correlations(
    x: Array, y: Array, months: Array, trained: Array, area: Array
) -> tuple[Array, Array]:
    """Area means of the detrended correlation and of its years, shaped (models, windows, cells)."""
    known = np.isfinite(x + y)
    t = (months - months.mean())[:, None, None]
    x, y, t = (np.where(known, values.astype(float), 0) for values in (x, y, t))

    def total(values: Array) -> Array:
        return (trained @ values.reshape(*x.shape[:2], -1)).reshape(len(x), -1, *x.shape[2:])

    n, sx, sy, st = total(known.astype(float)), total(x), total(y), total(t)
    xx, yy = total(x * x), total(y * y)
    tt, tx, ty = total(t * t) - st * st / n, total(t * x) - st * sx / n, total(t * y) - st * sy / n
    x_left, y_left = xx - sx * sx / n - tx * tx / tt, yy - sy * sy / n - ty * ty / tt
    r = (total(x * y) - sx * sy / n - tx * ty / tt) / np.sqrt(x_left * y_left)
    usable = (n >= FEWEST_YEARS) & (x_left > ROUNDING * xx) & (y_left > ROUNDING * yy)
    weights = usable * area[:, None]
    weights /= np.maximum(weights.sum(axis=2, keepdims=True), 1e-300)
    return (np.where(usable, r, 0) * weights).sum(axis=2), (n * weights).sum(axis=2)
