"""Walking forward through the training years: what each method learns, and how wrong it was.

Every error is filed under the year that revealed it, so a choice made at an origin can read only
what was known then.
"""

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.trends.methods import POINT_METHODS, Origin
from xclimprob.kernels.trends.network import Network
from xclimprob.kernels.trends.slopes import median

LEARNED = ("calibrated", "per_station", "mean", "median")
METHODS = (*POINT_METHODS, *LEARNED)
NEAR_YEARS = 3
_TESTED_HORIZON, _ORIGINS, _FIRST_ORIGIN = 10, 25, 12


class Walk:
    """Hindcasts of some methods from many origins. Climatology is always the first."""

    def __init__(self, values: Array, network: Network, drivers: Array, method: str) -> None:
        self.values, self.network, self.drivers = values, network, drivers
        self.guarded = method == "auto"
        wanted = {"climatology", method, *(["anchored"] if method == "calibrated" else [])}
        everything = method == "auto" or method in LEARNED[1:]
        self.names = [name for name in METHODS if everything or name in wanted]
        if values.shape[1] == 1 and "driven" in self.names:
            self.names.remove("driven")
        methods, panel = len(self.names), values.shape[1:]
        self.start = max(_FIRST_ORIGIN, len(values) - _ORIGINS)
        years = max(len(values) - self.start, 0)
        self.loss = np.zeros((years, 2, methods, panel[0]))
        self.own_loss = np.zeros((years, methods if everything else 0, *panel), np.float32)
        self.products = np.zeros((years, 5, panel[0]))
        self.misses = np.zeros((_TESTED_HORIZON, methods, panel[0]))
        self.cases = np.zeros((_TESTED_HORIZON, panel[0]))
        # A fixed method needs hindcasts only for its spread, and a few origins give that.
        origins = range(self.start, len(values), 1 if len(self.names) > 2 else 5)
        self.origins = len(origins)
        for known in origins if method != "climatology" else ():
            self._hindcast(known)

    def forecast(self, known: int, horizon: int) -> tuple[Origin, Array]:
        """Every method's forecast from the first ``known`` years: ``(method, horizon, *panel)``."""
        origin = Origin(self.values[:known], horizon, self.network, self.drivers)
        normal, past = origin.normal[0], slice(max(known - self.start, 0))
        out = np.empty((len(self.names), horizon, *normal.shape))
        for index, name in enumerate(self.names):
            if name in POINT_METHODS:
                point = POINT_METHODS[name](origin)
            elif name == "calibrated":
                point = _calibrated(origin, out[self.names.index("anchored")], self.products[past])
            elif name == "per_station":
                point = _per_station(out[:index], self.own_loss[past, :index])
            else:
                members = out[: self.names.index("calibrated")]
                point = (
                    members.mean(0)
                    if name == "mean"
                    else median(np.moveaxis(members, 0, -1).copy())
                )
            out[index] = np.where(np.isfinite(point + normal), point, normal)
        return origin, _guard(origin, out) if self.guarded else out

    def _hindcast(self, known: int) -> None:
        truth = self.values[known : known + _TESTED_HORIZON]
        origin, forecasts = self.forecast(known, len(truth))
        errors = np.nan_to_num(np.abs(forecasts - truth)).swapaxes(0, 1)
        ahead = np.arange(len(truth))
        years = known - self.start + ahead
        self.loss[years, (ahead >= NEAR_YEARS).astype(int)] += errors.sum(axis=-1)
        if self.own_loss.size:
            self.own_loss[years] += errors
        counts = np.isfinite(truth) & origin.varies
        per_noise = np.where(counts, 1 / origin.noise, 0)
        self.misses[ahead] += np.minimum(errors * per_noise[:, None], 8).sum(axis=-1)
        self.cases[ahead] += counts.sum(axis=-1)
        if "calibrated" in self.names:
            anchored = forecasts[self.names.index("anchored")]
            x, y = np.clip(
                np.nan_to_num((np.stack([anchored, truth]) - forecasts[0]) * per_noise), -4, 4
            )
            sums = np.stack([counts, x, y, x * x, x * y], axis=1).sum(axis=-1)
            self.products[years] += sums / np.maximum(sums[:, :1], 1)


def _calibrated(origin: Origin, anchored: Array, products: Array) -> Array:
    """The anchored trend's departure from climatology, with the best gain and offset so far."""
    count, x, y, xx, xy = products.sum(axis=0)[:, :, None]
    # A prior worth some years of hindcasts pulls the gain to one and the offset to zero.
    count, xx, xy = count + 40, xx + 3, xy + 3
    gain = np.clip((count * xy - x * y) / (count * xx - x * x), 0, 2)
    return (
        origin.normal[0]
        + gain * (anchored - origin.normal[0])
        + (y - gain * x) / count * origin.noise
    )


def _per_station(forecasts: Array, losses: Array) -> Array:
    """The method with the least error so far at each station; climatology where there is none."""
    return np.take_along_axis(forecasts, losses.sum(axis=0).argmin(axis=0)[None, None], axis=0)[0]


def _limits(origin: Origin) -> tuple[Array, Array]:
    """One range below and above the climatology's values."""
    low = np.min(origin.values, axis=0, where=origin.used, initial=1e300)
    high = np.max(origin.values, axis=0, where=origin.used, initial=-1e300)
    return 2 * low - high, 2 * high - low


def _guard(origin: Origin, forecasts: Array) -> Array:
    """Clamp runaway extrapolation, and hold thin records at climatology."""
    return np.where(held(origin), origin.normal[0], np.clip(forecasts, *_limits(origin)))


def restrained(origin: Origin, forecast: Array) -> Array:
    """Where a forecast is clamped, or held at climatology."""
    low, high = _limits(origin)
    return (forecast <= low) | (forecast >= high) | held(origin)


def held(origin: Origin) -> Array:
    """Stations with under 10 observations in the last 20 years, or none in the last 10."""
    seen = np.isfinite(origin.values[-20:])
    return (seen.sum(axis=0) < 10) | ~seen[-10:].any(axis=0)
