"""The model's entry points, with cells last as the kernel runner wants them.

``values`` is ``(step, cell)`` and ``covariates`` is ``(covariate, step, cell)``. NaN is unknown.
A cell with too few observations gives NaN.
"""

import numpy as np

from xclimprob.kernels.bsts import components, mixture, seasons
from xclimprob.kernels.bsts.paths import simulate
from xclimprob.kernels.bsts.posterior import Posterior, fit, flexible_node
from xclimprob.kernels.bsts.records import Model, Records, gather
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.records.recent import masked_mean
from xclimprob.kernels.records.shocks import Shocks

TILE_CELLS = 64
# Values that must be left for a fit without the seasons that never vary.
_FEWEST_VARYING = 20


def bsts_mixture(
    values: Array,
    covariates: Array,
    expected: Array,
    doubt: Array,
    mu: Array,
    sigma: Array,
    weight: Array,
    dof: Array,
    parts: Array,
    coefficients: Array,
    noise: Array,
    model: Model,
) -> None:
    """The predictive mixture and the fit's summary.

    ``expected`` and ``doubt`` are the mean and variance of the covariates' futures.
    """
    covariates = np.concatenate([covariates, expected], axis=1)
    values, fixed = _without_fixed(values, model)
    records = _begin(values, covariates, model, mu, sigma, weight, dof, parts, coefficients, noise)
    if records is not None:
        posterior = fit(records)
        found = mixture.predict(records, posterior, doubt.transpose(2, 0, 1)[records.usable])
        for target, source in zip((mu, sigma, weight, dof), (*found, records.dof), strict=True):
            _put(target, source, records)
        _summarise(records, posterior, covariates, parts, coefficients, noise)
        if fixed is not None:
            np.copyto(sigma, 0, where=_restore_fixed(fixed, records, mu, parts))


def bsts_paths(
    values: Array,
    covariates: Array,
    common: Array,
    draws: Array,
    sample: Array,
    parts: Array,
    coefficients: Array,
    noise: Array,
    model: Model,
    seed: int,
) -> None:
    """Paths ``(path, horizon, cell)`` and the fit's summary.

    ``draws`` are the covariates' futures, ``(covariate, horizon, 1 or path, cell)``.
    """
    covariates = np.concatenate([covariates, draws[:, :, 0]], axis=1)
    values, fixed = _without_fixed(values, model)
    records = _begin(values, covariates, model, sample, parts, coefficients, noise)
    if records is not None:
        posterior, shocks = fit(records), Shocks(len(sample), seed)
        common = common.T[records.usable]
        paths = simulate(records, posterior, draws[..., records.usable], common, shocks)
        _put(sample, paths.transpose(0, 2, 1), records)
        _summarise(records, posterior, covariates, parts, coefficients, noise)
        if fixed is not None:
            _restore_fixed(fixed, records, sample, parts)


def rough_innovations(values: Array, out: Array, model: Model) -> None:
    """Each cell's innovations at a fixed node, with unit variance and NaN in its gaps."""
    records = _begin(values, _none(values), model, out)
    if records is not None:
        node, past = flexible_node(records), seasons.without_rough_cycle(records)
        seasons.first_look(records, past, node)
        white = np.where(records.seen, records.filter(past, node).white[:, :, 0], np.nan)
        out[:] = np.nan
        size = np.sqrt(np.nanmean(white * white, axis=1, keepdims=True)) + 1e-30
        _put(out[: white.shape[1]], white / size, records)


def forecast_moments(values: Array, mean: Array, variance: Array, model: Model) -> None:
    """A series' future: its values where it has them, and beyond those its forecast's moments."""
    mean[:] = components.bridged(values.T.copy()).T[len(values) - model.horizon :]
    variance[:] = _bridging_variance(values, model.horizon)
    unknown = np.isnan(mean) & _beyond(values, model.horizon)
    needed = unknown.any(axis=0)
    records = gather(np.where(needed, values, np.nan), _none(values), model)
    if records is not None:
        no_doubt = np.zeros((len(records.dof), 0, model.horizon))
        mu, sigma, weight = mixture.predict(records, fit(records), no_doubt)
        centre = weight[:, None] @ mu
        inflation = (records.dof / (records.dof - 2))[:, None, None]
        spread = weight[:, None] @ ((mu - centre) ** 2 + inflation * sigma**2)
        for target, source in ((mean, centre), (variance, spread)):
            known = target[:, records.usable]
            target[:, records.usable] = np.where(unknown[:, records.usable], source[:, 0].T, known)


def forecast_draws(values: Array, draws: Array, model: Model, seed: int, stream: int) -> None:
    """As :func:`forecast_moments`, but paths ``(horizon, path, cell)``."""
    draws[:] = components.bridged(values.T.copy()).T[len(values) - model.horizon :, None]
    if (variance := _bridging_variance(values, model.horizon)).any():
        random = np.random.default_rng([seed, stream])
        draws += np.sqrt(variance)[:, None] * random.standard_normal((*draws.shape[:2], 1))
    unknown = _beyond(values, model.horizon)
    records = gather(np.where(unknown[-1], values, np.nan), _none(values), model)
    if records is not None:
        cells, shocks = len(records.dof), Shocks(draws.shape[1], seed, stream)
        none, common = np.zeros((0, 0, 0, cells)), np.zeros((cells, len(values)))
        paths = simulate(records, fit(records), none, common, shocks).transpose(1, 2, 0)
        known = draws[..., records.usable]
        draws[..., records.usable] = np.where(unknown[:, None, records.usable], paths, known)


def _bridging_variance(values: Array, horizon: int) -> Array:
    """For gaps among the forecast steps, the error of bridging as far elsewhere in the series."""
    if np.isfinite(values[len(values) - horizon :]).all():
        return np.zeros((horizon, values.shape[1]))
    values = np.where(np.isfinite(values), values, np.nan)
    steps, seen = np.arange(len(values))[:, None], np.isfinite(values)
    before = np.maximum.accumulate(np.where(seen, steps, -np.inf))
    after = np.minimum.accumulate(np.where(seen, steps, np.inf)[::-1])[::-1]
    reach = np.where(np.isfinite(after - before), np.minimum(steps - before, after - steps), 0)
    reach = np.minimum(reach[len(values) - horizon :], max(len(values) // 4, 1)).astype(int)
    variance = np.zeros(reach.shape)
    for k in np.unique(reach[reach > 0]):
        misses = (values[k:-k] - (values[: -2 * k] + values[2 * k :]) / 2) ** 2
        variance += (reach == k) * np.nan_to_num(masked_mean(misses, np.isfinite(misses)))
    return variance


def _beyond(values: Array, horizon: int) -> Array:
    """Which forecast steps come after a cell's last value."""
    return ~np.logical_or.accumulate(np.isfinite(values[: -horizon - 1 : -1]), axis=0)[::-1]


def _none(values: Array) -> Array:
    return np.empty((0, *values.shape))


def _without_fixed(values: Array, model: Model) -> tuple[Array, Array | None]:
    """Make gaps of seasons that never vary, and give their values over the past and the future.

    A winter without cooling degree days would otherwise pin the trend of the summers.
    """
    fixed = seasons.fixed_seasons(values, model.period)
    if np.isnan(fixed).all():
        return values, None
    fixed = fixed[np.arange(len(values) + model.horizon) % model.period]
    varying = np.where(np.isnan(fixed[: len(values)]), values, np.nan)
    return np.where(np.isfinite(varying).sum(axis=0) >= _FEWEST_VARYING, varying, values), fixed


def _restore_fixed(fixed: Array, records: Records, forecast: Array, parts: Array) -> Array:
    """Put those seasons' values in the forecast and the cycle; returns where in the forecast."""
    steps, known = parts.shape[1], np.isfinite(fixed) & records.usable
    np.copyto(forecast, fixed[steps:], where=known[steps:])
    np.copyto(parts[1], fixed[:steps] - parts[0] - parts[2], where=known[:steps])
    return known[steps:]


def _begin(values: Array, covariates: Array, model: Model, *outputs: Array) -> Records | None:
    unknown = np.full((covariates.shape[1] - len(values), values.shape[1]), np.nan)
    records = gather(np.concatenate([values, unknown]), covariates, model)
    if records is None or not records.usable.all():
        for output in outputs:
            output[:] = np.nan
    return records


def _put(target: Array, source: Array, records: Records) -> None:
    target[..., slice(None) if records.usable.all() else records.usable] = np.moveaxis(
        source, 0, -1
    )


def _summarise(
    records: Records,
    posterior: Posterior,
    covariates: Array,
    parts: Array,
    coefficients: Array,
    noise: Array,
) -> None:
    past = covariates[:, : parts.shape[1]]
    _put(parts, components.components(records, posterior, past).swapaxes(0, 1), records)
    _put(coefficients, components.coefficients(records, posterior).swapaxes(0, 1), records)
    _put(noise, components.noise(records, posterior).T, records)
