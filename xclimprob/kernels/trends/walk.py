"""Walking forward through the training years: what each method learns, and how wrong it was.

Every error is filed under the year that revealed it, so a method that learns can read only
what was known at its origin.
"""

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.trends.methods import POINT_METHODS, Origin
from xclimprob.kernels.trends.network import Network
from xclimprob.kernels.trends.slopes import median
from xclimprob.kernels.trends.spread import TESTED_YEARS, Misses

LEARNED = ("calibrated", "per_station", "mean", "median")
METHODS = (*POINT_METHODS, *LEARNED)
# What "auto" averages, and each one's weight before any hindcast. Trends that start from where a
# station has lately stood count most, and the chance of no trend at all least.
AVERAGED = {
    "climatology": 1,
    "pooled": 2,
    "two_rate": 2,
    "state_space": 2,
    "anchored": 2,
    "horizon_blend": 4,
    "calibrated": 4,
}
_ORIGINS, _FIRST_ORIGIN = 25, 12


class Walk:
    """Hindcasts of a method from many origins. It is the last of ``names``, after what it needs."""

    def __init__(self, values: Array, network: Network, drivers: Array, method: str) -> None:
        self.values, self.network, self.drivers = values, network, drivers
        needs: tuple[str, ...] = ()
        if method == "auto":
            needs = tuple(AVERAGED)
        elif method == "calibrated":
            needs = ("anchored",)
        elif method in LEARNED:
            needs = tuple(name for name in POINT_METHODS if name != "driven" or len(drivers) > 1)
        if method == "per_station":
            needs += ("calibrated",)
        self.names, panel = (*needs, method), values.shape[1:]
        self.start = max(_FIRST_ORIGIN, len(values) - _ORIGINS)
        years = max(len(values) - self.start, 0)
        self.loss = np.zeros((years, len(AVERAGED), panel[0]))
        self.own_loss = np.zeros((years, len(needs) * (method == "per_station"), *panel), "f4")
        self.products = np.zeros((years, 5, panel[0]))
        self.misses = Misses(panel[0])
        # A fixed method needs hindcasts only for its spread, and a few origins give that.
        origins = range(self.start, len(values), 1 if needs else 5)
        for known in origins if method != "climatology" else ():
            self._hindcast(known)

    def forecast(self, known: int, horizon: int) -> tuple[Origin, Array]:
        """Every method's forecast from the first ``known`` years: ``(method, horizon, *panel)``."""
        origin = Origin(self.values[:known], horizon, self.network, self.drivers)
        normal, past = origin.normal[0], self._before(origin)
        out = np.empty((len(self.names), horizon, *normal.shape))
        for index, name in enumerate(self.names):
            if name in POINT_METHODS:
                point = POINT_METHODS[name](origin)
            elif name == "auto":
                point = normal + np.einsum(
                    "m...,mh...->h...", self.weights(origin), out[:index] - normal
                )
            elif name == "calibrated":
                point = _calibrated(origin, out[self.names.index("anchored")], self.products[past])
            elif name == "per_station":
                point = _per_station(out[:index], self.own_loss[past])
            elif name == "mean":
                point = out[:index].mean(axis=0)
            else:
                point = median(np.moveaxis(out[:index], 0, -1).copy())
            out[index] = np.where(np.isfinite(point + normal), point, normal)
        return origin, out

    def weights(self, origin: Origin) -> Array:
        """The share of each of ``AVERAGED`` in ``"auto"``: ``(method, *panel)``.

        The likelihood of n Laplace errors of unknown size is their sum to the power -n. Methods
        that did about equally well thus stay about equal, and a far better one takes nearly all.
        A year counts as half a case, since the methods' errors last from one year to the next.
        """
        loss = self.loss[self._before(origin)]
        total, years = loss.sum(axis=0) + 1e-30, loss.any(axis=1).sum(axis=0)
        odds = np.array([*AVERAGED.values()])[:, None] * (total.min(axis=0) / total) ** (years / 2)
        weights = (odds / odds.sum(axis=0))[..., None] * origin.trust
        for name, where in (("pooled", origin.borrows), ("climatology", ~origin.borrows)):
            weights[list(AVERAGED).index(name)] += where * (1 - origin.trust)
        return weights

    def _before(self, origin: Origin) -> slice:
        return slice(max(len(origin.values) - self.start, 0))

    def _hindcast(self, known: int) -> None:
        truth = self.values[known : known + TESTED_YEARS]
        origin, forecasts = self.forecast(known, len(truth))
        self.misses.add(origin, forecasts[-1], truth)
        years = slice(known - self.start, known - self.start + len(truth))
        if self.names[-1] in ("auto", "per_station"):
            errors = np.nan_to_num(np.abs(forecasts[:-1] - truth)).swapaxes(0, 1)
            if self.own_loss.size:
                self.own_loss[years] += errors
            else:
                per_spread = np.where(origin.changes, 1 / origin.normal[1], 0)
                self.loss[years] += np.minimum(errors * per_spread, 8).sum(axis=-1)
        if "calibrated" in self.names:
            counts = np.isfinite(truth) & origin.varies
            per_noise = np.where(counts, 1 / origin.noise, 0)
            pair = np.stack([forecasts[self.names.index("anchored")], truth])
            x, y = np.clip(np.nan_to_num((pair - origin.normal[0]) * per_noise), -4, 4)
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
