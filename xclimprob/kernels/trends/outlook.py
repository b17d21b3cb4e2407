"""From a walk through the training years to a forecast, and to its paths."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.records.shocks import Shocks, bridge_gaps
from xclimprob.kernels.trends.methods import Origin, closest_drivers
from xclimprob.kernels.trends.network import Network
from xclimprob.kernels.trends.walk import AVERAGED, METHODS, Walk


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

    ``chosen`` indexes ``METHODS``, for the largest weight of ``"auto"``. A driver of -1 is chosen
    from the record.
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
    mu, (_, normal_scale, dof) = forecasts[-1], origin.normal
    sigma = normal_scale + 0 * mu if method == "climatology" else walk.misses.scale(origin, mu)
    heaviest = np.nan_to_num(walk.weights(origin)).argmax(axis=0) if method == "auto" else 0
    return origin, mu, sigma, dof, np.array([METHODS.index(name) for name in AVERAGED])[heaviest]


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
