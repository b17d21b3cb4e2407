"""The point forecasters that need nothing but the record. Each gives ``(horizon, *panel)``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xclimprob.kernels.bsts.posterior import fit
from xclimprob.kernels.bsts.records import Model, gather
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.records.recent import (
    NORMAL_YEARS,
    least_scale,
    masked_mean,
    most_recent,
    recent_climatology,
)
from xclimprob.kernels.trends.network import Network
from xclimprob.kernels.trends.slopes import (
    Line,
    damped_smoothing,
    regress,
    slope_variance,
    theil_sen,
    years_of,
)

_TREND_YEARS, _RECENT_YEARS, _LONGEST_YEARS = 40, 20, 80
_HALF_LIFE, _KEPT = 15.0, 0.75
# The sd of real slopes, in noise per year: 0.15 K a decade, where years differ by 0.5 K.
_USUAL_SLOPE = 0.03
_STATE_SPACE = Model(horizon=1, damping=0.98, persistence=0.0)
_FITTED_TOGETHER = 256


@dataclass
class Origin:
    """A panel as it was known in one year, and the fits that several methods share."""

    values: Array
    horizon: int
    network: Network
    drivers: Array

    @property
    def ahead(self) -> Array:
        return np.arange(1.0, self.horizon + 1)[:, None, None]

    @cached_property
    def normal(self) -> Array:
        """The climatology's location, scale and degrees of freedom."""
        fitted = np.empty((3, *self.values.shape[1:]))
        recent_climatology(self.values, *fitted)
        return fitted

    @cached_property
    def used(self) -> Array:
        return most_recent(self.values)

    @cached_property
    def normal_line(self) -> Line:
        return regress(self.values, years_of(self.values), self.used)

    @cached_property
    def residuals(self) -> Array:
        """Departures from a line through the climatology's years; 0 in the others."""
        return np.where(self.used, self.values - self.normal_line.at(years_of(self.values)), 0)

    @cached_property
    def noise(self) -> Array:
        """The sd from year to year. Slopes are pooled in these units."""
        sd = np.sqrt(np.sum(self.residuals**2, axis=0) / (self.normal[2] - 1))
        return np.maximum(sd, least_scale(self.normal[0]))

    @property
    def varies(self) -> Array:
        return self.noise > least_scale(self.normal[0])

    @cached_property
    def normal_slope_variance(self) -> Array:
        return slope_variance(self.used)

    @cached_property
    def slope_variance(self) -> Array:
        """That of a slope through the recent years, which the methods mostly rest on."""
        return slope_variance(np.isfinite(self.values[-_TREND_YEARS:]))

    @cached_property
    def likely_slope(self) -> Array:
        """The squared slope to expect, in noise per year: the usual, and any that is plain."""
        own = (self.normal_line.slope / self.noise) ** 2
        # About the 97.5 % point of Student's t, since a short record misjudges its noise too.
        chance = (2 + 3 / (self.normal[2] - 1)) ** 2 * self.normal_slope_variance
        return _USUAL_SLOPE**2 + np.maximum(own - chance, 0)

    @cached_property
    def trust(self) -> Array:
        """The share of a fitted trend to believe: nearly all, for a full record among others."""
        stations = np.maximum(self.changes.sum(axis=-1, keepdims=True), 1)
        excused = 12 / (_TREND_YEARS**3 - _TREND_YEARS) * (1 - 1 / stations)
        doubt = np.maximum(self.slope_variance - excused, 0)
        return self.changes * self.likely_slope / (self.likely_slope + doubt)

    @property
    def changes(self) -> Array:
        """Whether the climatology's years differ at all, if only by a trend."""
        return self.normal[1] > least_scale(self.normal[0])

    @cached_property
    def robust_line(self) -> Line:
        window = self.values[-_TREND_YEARS:]
        line = theil_sen(window)
        return line._replace(slope=np.where(np.isfinite(window).sum(0) >= 8, line.slope, np.nan))

    def shareable(self, slope: Array) -> Array:
        """A slope in units of the noise, or NaN where a station should not lend it."""
        lends = np.isfinite(self.values[-_TREND_YEARS:]).sum(axis=0) >= min(20, len(self.values))
        # A flat record says nothing of others, and an almost flat one must not shout.
        lends &= self.varies
        return np.where(lends, np.clip(slope / self.noise, -1, 1), np.nan)

    @cached_property
    def borrows(self) -> Array:
        """Stations too thin to lend a slope, whose pooled slope is thus the others' alone."""
        lends = np.isfinite(self.shareable(self.normal_line.slope))
        return ~lends & lends.any(axis=-1, keepdims=True) & self.changes

    def shrunk(self, slope: Array, own: float) -> Array:
        """The share ``own`` of a station's slope; the regional and global ones halve the rest."""
        shared = self.shareable(slope)
        around = (self.network.regional(shared) + self.network.everywhere(shared)) / 2 * self.noise
        lenders = np.isfinite(shared).any(axis=-1, keepdims=True)
        mixed = np.where(
            np.isnan(shared), around, slope + (1 - own) * (around - shared * self.noise)
        )
        return np.where(lenders, mixed, slope)

    @cached_property
    def pooled_slope(self) -> Array:
        return self.shrunk(self.robust_line.slope, own=0.5)

    @cached_property
    def anchored(self) -> Array:
        """A mostly shared trend, from where a station has lately stood against its neighbours."""
        window = self.values[-_TREND_YEARS:]
        years = years_of(window)
        slope = self.shrunk(regress(window, years, np.isfinite(window)).slope, own=0.1)
        line = self.normal_line._replace(slope=slope)
        return line.at(self.ahead) + self.local_shift(window - line.at(years))

    def local_shift(self, residuals: Array) -> Array:
        """The lasting part of the recent residuals that the neighbours' do not explain.

        Weather is shared between neighbours, so a move or a growing city shows within a few years
        once it is taken out. How much lasts is read from the autocorrelation at lags 1 to 3.
        """
        z = np.clip(residuals[-NORMAL_YEARS:] / self.noise, -6, 6)
        around = self.network.others(z.reshape(-1, z.shape[-1])).reshape(z.shape)
        seen = np.isfinite(z)
        link = np.clip(np.nan_to_num(regress(z, around, seen).slope), 0, 1.5)
        own = np.where(seen, z - link * around, 0)
        lagged = sum(np.sum(own[lag:] * own[:-lag], axis=(0, 2)) for lag in (1, 2, 3)) / 3
        # Taking out a mean biases an autocorrelation by about -1/n.
        lasting = np.clip(lagged / (np.sum(own * own, axis=(0, 2)) + 1e-30) + 1 / len(z), 0, 1)
        gain = lasting / (lasting + (1 - lasting) * (1 - _KEPT) / (1 + _KEPT))
        weights = seen * _KEPT ** -years_of(z)
        return gain[:, None] * np.nan_to_num(masked_mean(own, weights)) * self.noise

    def from_normal(self, slope: Array) -> Array:
        """A line with this slope through the middle of the climatology."""
        return self.normal_line._replace(slope=slope).at(self.ahead)


def _climatology(origin: Origin) -> Array:
    return origin.normal[0] + 0 * origin.ahead


def _recent_mean(years: int) -> Callable[[Origin], Array]:
    return lambda o: masked_mean(o.values, most_recent(o.values, years)) + 0 * o.ahead


def _theil_sen(origin: Origin) -> Array:
    return origin.robust_line.at(origin.ahead)


def _pooled(origin: Origin) -> Array:
    return origin.from_normal(origin.pooled_slope)


def _state_space(origin: Origin) -> Array:
    """The posterior mean of the structural model with a damped trend and white noise."""
    values = origin.values[-_LONGEST_YEARS:]
    values = values.reshape(len(values), -1)
    out = np.full((origin.horizon, values.shape[1]), np.nan)
    damping = _STATE_SPACE.damping
    for start in range(0, values.shape[1], _FITTED_TOGETHER):
        block = values[:, start : start + _FITTED_TOGETHER]
        if (records := gather(block, np.empty((0, *block.shape)), _STATE_SPACE)) is not None:
            posterior = fit(records)
            level, slope = posterior.mean(np.vstack([posterior.nodes.level, posterior.nodes.slope]))
            gaps = origin.ahead[:, 0] + len(values) - 1 - records.last
            mean = level + slope * (1 - damping**gaps) / (1 - damping)
            cells = start + np.flatnonzero(records.usable)
            out[:, cells] = records.centre[:, 0] + records.spread[:, 0] * mean
    return out.reshape(origin.horizon, *origin.values.shape[1:])


def _damped(origin: Origin) -> Array:
    window = origin.values[-_LONGEST_YEARS:]
    return np.where(
        np.isfinite(window).sum(0) >= 8, damped_smoothing(window, origin.horizon), np.nan
    )


def _neighbours(origin: Origin) -> Array:
    shared = origin.shareable(origin.robust_line.slope)
    return origin.from_normal(origin.network.nearby(shared) * origin.noise)


def _weighted(origin: Origin) -> Array:
    values = origin.values[-_LONGEST_YEARS:]
    weights = np.isfinite(values) * 0.5 ** (-years_of(values) / _HALF_LIFE)
    return regress(values, years_of(values), weights).at(origin.ahead)


def _two_rate(origin: Origin) -> Array:
    """A line that bends 20 years ago, by an amount shrunk toward the other stations' and zero."""
    values = origin.values[-3 * _RECENT_YEARS :]
    years, seen = years_of(values), np.isfinite(values)
    hinge = np.maximum(years + _RECENT_YEARS, 0)
    line, hinge_line = regress(values, years, seen), regress(hinge, years, seen)
    kink = hinge - hinge_line.at(years)
    size = masked_mean(kink * kink, seen)
    # The ridge halves the bend of a complete record, and removes it where one side is missing.
    bend = masked_mean(kink * (values - line.at(years)), seen) / (size + 8)
    future = origin.ahead + _RECENT_YEARS - hinge_line.at(origin.ahead)
    return line.at(origin.ahead) + origin.shrunk(bend, own=0.2) * future


def _horizon_blend(origin: Origin) -> Array:
    """The mean of the last ten years at first, giving way to the anchored trend."""
    return origin.anchored + (_recent_mean(10)(origin) - origin.anchored) * 0.7**origin.ahead


def _driven(origin: Origin) -> Array:
    """The driver's anchored trend, through each station's regression on the driver."""
    driver = origin.values[:, origin.drivers]
    link = regress(origin.values, driver, most_recent(origin.values + driver))
    shift = origin.local_shift(origin.values - link.at(driver))
    return link.at(origin.anchored[:, origin.drivers]) + shift


def closest_drivers(values: Array) -> Array:
    """For each variable, the other whose changes from year to year correlate best with its own."""
    changes = np.nan_to_num(np.diff(values, axis=0))
    changes /= np.sqrt(np.sum(changes**2, axis=0)) + 1e-30
    rows = changes.swapaxes(0, 1).reshape(values.shape[1], -1)
    closeness = np.abs(rows @ rows.T)
    np.fill_diagonal(closeness, -1)
    return closeness.argmax(axis=1)


POINT_METHODS: dict[str, Callable[[Origin], Array]] = {
    "climatology": _climatology,
    "recent_mean": _recent_mean(10),
    "recent_mean_20": _recent_mean(20),
    "theil_sen": _theil_sen,
    "pooled": _pooled,
    "state_space": _state_space,
    "damped": _damped,
    "neighbours": _neighbours,
    "weighted": _weighted,
    "two_rate": _two_rate,
    "horizon_blend": _horizon_blend,
    "anchored": lambda origin: origin.anchored,
    "driven": _driven,
}
