"""From a walk through the training years to a forecast: which method, and how wide."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.records.recent import masked_mean
from xclimprob.kernels.records.shocks import Shocks, bridge_gaps
from xclimprob.kernels.trends.methods import Origin, closest_drivers
from xclimprob.kernels.trends.network import Network
from xclimprob.kernels.trends.slopes import years_of
from xclimprob.kernels.trends.walk import METHODS, NEAR_YEARS, Walk, held, restrained

_FAVOURITE = "calibrated"
# Standard errors by which a method must beat climatology (one-sided 10 %), and the favourite.
_OVER_CLIMATOLOGY, _OVER_FAVOURITE = 1.28, 2.0
_FEWEST_YEARS, _HALF_LIFE = 8, 30.0
# The mean absolute error of a Student t with about 28 degrees of freedom, per unit of scale.
_MEAN_MISS = 0.82
# The methods that borrow no slope, and about how many years theirs rests on.
_OWN_SLOPE = {"theil_sen": 40, "weighted": 50, "state_space": 50, "damped": 50, "two_rate": 50}
# Standard errors of a line's forecast beyond which a restrained forecast is plainly behind it.
_PLAIN_TREND = 3.0


def trend_outlook(
    values: Array,
    lat: Array,
    lon: Array,
    mu: Array,
    sigma: Array,
    dof: Array,
    chosen: Array,
    sample: Array,
    method: str,
    drivers: tuple[int, ...],
    seed: int,
) -> None:
    """Forecast panels ``(year, variable, station, panel)``. ``sample`` may have no paths.

    ``chosen`` indexes ``METHODS``. A driver of -1 is chosen from the record.
    """
    for panel in range(values.shape[-1]):
        record = np.where(np.isfinite(values[..., panel]), values[..., panel], np.nan)
        # Empty stations, such as a land grid's ocean, would only cost time.
        live = np.isfinite(record).any(axis=(0, 1))
        for output in (mu, sigma, dof, sample):
            output[..., panel] = np.nan
        chosen[..., panel] = 0
        if live.any():
            network = Network(lat[live, panel], lon[live, panel])
            found = _outlook(record[..., live], network, len(mu), method, np.array(drivers))
            for output, result in zip((mu, sigma, dof, chosen), found[1:], strict=True):
                output[..., live, panel] = result
            if len(sample):
                sample[..., live, panel] = _paths(*found[:4], Shocks(len(sample), seed))


def _outlook(
    values: Array, network: Network, horizon: int, method: str, drivers: Array
) -> tuple[Origin, Array, Array, Array, Array]:
    drivers = np.where(drivers < 0, closest_drivers(values), drivers)
    walk = Walk(values, network, drivers, method)
    origin, forecasts = walk.forecast(len(values), horizon)
    normal, normal_scale, dof = origin.normal
    if method == "auto":
        picks = choose(walk.loss, walk.names.index(_FAVOURITE))
        index = picks[(np.arange(horizon) >= NEAR_YEARS).astype(int), :, None]
        index = np.where(held(origin), 0, index)
    else:
        index = np.full(forecasts.shape[1:], walk.names.index(method))
    mu = np.take_along_axis(forecasts, index[None], axis=0)[0]
    widths = _widths(walk, horizon)[..., None]
    sigma = origin.noise * np.take_along_axis(widths, index[None], axis=0)[0]
    if method in _OWN_SLOPE:
        sigma = np.maximum(sigma, origin.noise * _line_width(origin, _OWN_SLOPE[method]))
    # Climatology keeps at least its own spread, which includes whatever trend it ignores.
    sigma = np.where(mu == normal, np.maximum(sigma, normal_scale), sigma)
    if method == "climatology":
        sigma = normal_scale + 0 * mu
    elif method == "auto":
        untested = restrained(origin, mu) | (len(walk.loss) < _FEWEST_YEARS)
        sigma = np.hypot(sigma, np.where(untested, _trend_left_out(origin, mu), 0))
    return origin, mu, sigma, dof, np.array([METHODS.index(name) for name in walk.names])[index]


def choose(loss: Array, favourite: int) -> Array:
    """A method for each band and variable, from losses ``(year, band, method, variable)``.

    Years, not stations, are the independent cases. The best of many methods looks better than it
    is, so one must beat climatology clearly to be used, and beat the favourite more clearly still
    to displace it. The other band's errors count half.
    """
    loss = loss + loss[:, ::-1] / 2
    tested = loss[:, :, :1] > 0
    weights = tested * 0.5 ** (np.arange(len(loss))[::-1, None, None, None] / _HALF_LIFE)
    weights /= weights.sum(axis=0) + 1e-30

    def margin(over: int, errors: float) -> Array:
        gain = loss[:, :, over : over + 1] - loss
        mean = np.sum(weights * gain, axis=0)
        return mean - errors * np.sqrt(np.sum((weights * (gain - mean)) ** 2, axis=0))

    allowed = (margin(0, _OVER_CLIMATOLOGY) > 0) & (tested.sum(axis=0) >= _FEWEST_YEARS)
    return np.where(allowed, margin(favourite, _OVER_FAVOURITE), -np.inf).argmax(axis=1)


def _widths(walk: Walk, horizon: int) -> Array:
    """The scale in units of a station's noise: ``(method, horizon, variable)``.

    It is a rising line through the hindcasts' mean errors, drawn toward the width of a fitted
    line's forecast where the hindcasts are few.
    """
    ahead = np.arange(1.0, len(walk.cases) + 1)[:, None, None]
    cases = walk.cases[:, None]
    # Stations share their weather, so however many there are they count as a handful.
    evidence = np.minimum(cases, 6 * walk.origins)
    observed = walk.misses / np.maximum(cases, 1) / _MEAN_MISS
    weight = evidence + 10
    width = (evidence * observed + 10 * (1.06 + 0.015 * ahead)) / weight
    centre, mean = ((weight * x).sum(axis=0) / weight.sum(axis=0) for x in (ahead, width))
    rise = (weight * (ahead - centre) * width).sum(axis=0) / (weight * (ahead - centre) ** 2).sum(0)
    steps = np.arange(1.0, horizon + 1)[:, None, None]
    return np.maximum(mean + np.maximum(rise, 0.005) * (steps - centre), 1).swapaxes(0, 1)


def _leverage(used: Array, ahead: Array) -> Array:
    """The variance of a line fitted to the ``used`` years, in units of the noise's; 0 if none."""
    years = years_of(used)
    centre = masked_mean(years, used)
    spread = masked_mean((years - centre) ** 2, used)
    relative = 1 + (ahead - centre) ** 2 / np.where(spread > 0, spread, np.nan)
    return np.nan_to_num(relative / np.maximum(used.sum(axis=0), 1))


def _line_width(origin: Origin, years: int) -> Array:
    """Hindcast errors are pooled, and say too little of a station that is short or long closed."""
    return np.sqrt(1 + _leverage(np.isfinite(origin.values[-years:]), origin.ahead))


def _trend_left_out(origin: Origin, mu: Array) -> Array:
    """How far the station's own line runs from the forecast, beyond what chance would give."""
    gap = origin.normal_line.at(origin.ahead) - mu
    chance = origin.noise**2 * _leverage(origin.used, origin.ahead)
    return np.sqrt(np.maximum(gap**2 - _PLAIN_TREND**2 * chance, 0))


def _paths(origin: Origin, mu: Array, sigma: Array, dof: Array, shocks: Shocks) -> Array:
    """Paths with the forecast's own margins: the noise is new each year, the rest of it lasts."""
    residuals = origin.residuals / origin.noise
    common = (
        np.nansum(residuals, axis=-1, keepdims=True) / np.maximum(origin.used.sum(-1), 1)[..., None]
    )
    rows = [
        np.nan_to_num(np.broadcast_to(x, residuals.shape)).reshape(len(residuals), -1).T
        for x in (residuals, origin.used, common)
    ]
    draws = shocks.draw(shocks.pool(bridge_gaps(*rows)), len(mu) + 1)
    scale = shocks.student_scale(dof.ravel())[:, None]
    draws = (draws * scale).T.reshape(shocks.paths, len(mu) + 1, *dof.shape)
    noise = np.minimum(origin.noise, sigma)
    return mu + noise * draws[:, 1:] + np.sqrt(sigma**2 - noise**2) * draws[:, :1]
