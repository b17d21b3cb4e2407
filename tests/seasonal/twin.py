"""The default method in plain NumPy: its kernels' oracle, and docs/methods/borrowing.md as code.

It forecasts one year, refitting everything, for a quantity that needs no transform. ``models`` is
shaped (models, years, places) and ``observed`` (years, places). A year is NaN everywhere or
nowhere, and places count equally, as stations do. Matrices of moments are in the order:
observations, pattern, trend, and then the other predictors.
"""

from typing import NamedTuple

import numpy as np

CORRELATION_VARIANCE, TREND_VARIANCE, SEASON_VARIANCE = 0.1, 0.06**2, 0.15**2
PATTERN, TREND = 0, 1  # among the predictors, and so one later among the moments


class Place(NamedTuple):
    """One place's training years, in standard deviations."""

    moments: np.ndarray
    new: np.ndarray  # the predictors in the year that is forecast
    mean: float  # of the observations, in their own units
    sd: float
    trend_years: float  # as many hindcast years would give the trend as well as the record does
    years: float  # of the whole record
    shift: float  # the record's mean less the hindcast years'
    drift: float  # the part of that which the trend gives
    reach: float  # that part's variance
    follows: np.ndarray  # how far each predictor moves with the observations' mean


def forecast(models, observed, target, trained, lat=None, lon=None, *, further=(), prior=None):
    """``mu``, ``sigma`` and ``dof`` at each place, from the observed years marked ``trained``.

    Without ``lat`` and ``lon`` each place stands alone. ``further`` predictors are shaped like
    ``observed``, and ``prior`` is what `season_prior` gives.
    """
    count, years = len(models), np.arange(len(observed), dtype=float)
    trained = trained & np.isfinite(observed[:, 0])
    paired, alone = trained & np.isfinite(models[0, :, 0]), lat is None
    n, ways = paired.sum(), 1 if alone else 3
    pattern, regional = np.zeros_like(observed), np.zeros_like(models)
    if not alone:
        shares = node_shares(lat, lon)
        # Each node's weights on the places, and last the domain's.
        pools = np.vstack([shares, np.ones(len(lat))])
        pools /= pools.sum(axis=1, keepdims=True)
        past = np.isfinite(models[0, :, 0]) & (years <= years[np.isfinite(observed[:, 0])].max())
        fields = standardised(models.swapaxes(0, 1), past).swapaxes(0, 1).clip(-5, 5)
        regional = fields @ pools[:-1].T @ shares
        dates = np.sqrt(0.1) * standardised(years, past)
        features = [np.c_[field * np.sqrt(pools[-1]), dates] for field in fields]
        pattern = np.mean([nested_ridge(f, observed, paired, target) for f in features], axis=0)

    # Each model has its local value, its regional mean, and a copy of each further predictor.
    series, kinds = [observed, pattern, np.broadcast_to(years[:, None], observed.shape)], []
    for model in range(count):
        series += [models[model], regional[model], *further]
        kinds += ["local", "regional", *["further"] * len(further)]
    kinds = np.array(["pattern", "trend", *kinds])
    places = [describe(table, paired, trained, target) for table in np.moveaxis(series, 2, 0)]
    moments = np.array([place.moments for place in places])
    counts = np.array([np.where(kinds == "trend", place.trend_years, n - 1) for place in places])
    bar = np.full(len(kinds), 1 + 2 * np.log(count + 2))
    rules = Rules(kinds, TREND_VARIANCE * years[paired].var(), count)

    def first_move(moments, noise, bar):
        """From the correlations that the models are expected to have."""
        mean, usual = np.zeros(len(kinds)), np.full(len(kinds), CORRELATION_VARIANCE)
        for kind in ("local", "regional") if prior is not None else ():
            mean[kinds == kind], usual[kinds == kind] = prior
        usual[TREND] = 0
        company = moments[1:, 1:].clip(0) @ (mean != 0)
        weights = mean / np.where(company > 0, company, np.inf)
        short = (mean - moments[0, 1:]).clip(0) * (mean > 0)
        return move(moments, weights, noise, bar, np.maximum(usual / ways, short**2 - noise), rules)

    if alone:
        fits = [first_move(own, 1 / years, bar) for own, years in zip(moments, counts, strict=True)]
    else:
        coherence = np.square(pools @ standardised(observed[paired]).T).mean(axis=1)
        q = coherence.clip(1 / len(places), 1)[:, None]
        q = np.where(np.isin(kinds, ["pattern", "local"]), q / (2 - q), q)
        q = np.where(kinds == "trend", q, 0.1 + 0.9 * q)
        pooled, noise = np.tensordot(pools, moments, 1), q / (pools @ counts)
        domain, spent = first_move(pooled[-1], noise[-1], np.where(kinds == "trend", 3, bar))
        moved = [move(pooled[i], domain, noise[i], bar, 0, rules) for i in range(len(shares))]
        weights, more = (shares.T @ np.array(part) for part in zip(*moved, strict=True))
        fits = []
        for own, years, near, before in zip(moments, counts, weights, spent + more, strict=True):
            final, last = move(own, near, 1 / years, bar * max(25 / (n - 1), 1), 0, rules, steps=1)
            fits.append((final, before + last))
    return np.transpose([predict(place, *fit, n) for place, fit in zip(places, fits, strict=True)])


def standardised(values, rows=slice(None)):
    return (values - values[rows].mean(axis=0)) / values[rows].std(axis=0)


def node_shares(lat, lon, spacing=10):
    """Each place's bilinear shares in the nodes around it, shaped (nodes, places)."""
    north, east = np.mgrid[-90:91:spacing, 0:360:spacing].reshape(2, -1, 1)
    shares = (1 - abs(lat - north) / spacing).clip(0) * (1 - abs(lon - east) / spacing).clip(0)
    return shares[shares.any(axis=1)]


def nested_ridge(features, observed, paired, target):
    """Each year's anomaly as the other training years would forecast it from the whole field."""
    anomalies = np.zeros_like(observed)
    for year in [*np.flatnonzero(paired), target]:
        others = paired & (np.arange(len(paired)) != year)
        centred = features - features[others].mean(axis=0)
        x = centred[others]
        normal = x.T @ x + 3 * np.eye(x.shape[1])
        anomalies[year] = centred[year] @ np.linalg.solve(normal, x.T @ observed[others])
    return anomalies


def line(t, y, weight):
    """The slope of a weighted line, and the sums of squares of the dates and the residuals."""
    (tt, ty), (_, yy) = np.cov(t, y, aweights=weight, ddof=0) * weight.sum()
    return ty / tt, tt, yy - ty**2 / tt


def describe(table, paired, trained, target):
    """The moments of one place's series, as if its hindcasts were as long as its record."""
    (y, _, t, *_), n = table, paired.sum()
    # The record's own line, and the scatter about it. Far years without a hindcast count less.
    weight = np.where(paired, 1, (1 - abs((t - t[target]) / 50) ** 3).clip(0) ** 3)[trained]
    if (added := weight.sum() - n) > 0:
        # So do years that scatter far more than the hindcast years.
        own = line(t[paired], y[paired], np.ones(n))[2]
        allowed = own * added / (n - 2) * (1 + 3 * np.sqrt(2 / added + 2 / (n - 2)))
        trust = min(allowed / (line(t[trained], y[trained], weight)[2] - own), 1) ** 2
        weight = np.where(paired[trained], 1, trust * weight)
    total, (slope, tt, scatter) = weight.sum(), line(t[trained], y[trained], weight)
    scatter *= (n - 1) / n / (total - 1)
    later, shift = (np.average(v[trained], weights=weight) - v[paired].mean() for v in (t, y))

    # Give the hindcast years that line and scatter. The predictors keep their regression on both.
    past = (table[:, paired] - table[:, paired].mean(axis=1, keepdims=True)).T
    dates, left = (
        past[:, 2],
        past[:, 0] - past[:, 2] * (past[:, 0] @ past[:, 2]) / (past[:, 2] @ past[:, 2]),
    )
    follows = left @ past / (left @ left)
    wanted = slope * dates + left * np.sqrt(scatter) / left.std()
    past = past + np.outer(wanted - past[:, 0], follows)

    sd = past.std(axis=0)
    sd[1] = sd[0]  # A weak pattern stays small.
    sd[sd == 0] = np.inf
    new = (table[:, target] - table[:, paired].mean(axis=1)) / sd
    return Place(
        moments=(past / sd).T @ (past / sd) / n,
        new=new[1:],
        mean=y[paired].mean(),
        sd=sd[0],
        trend_years=(n - 1) * tt / (dates @ dates),
        years=total,
        shift=shift / sd[0],
        drift=slope * later / sd[0],
        reach=later**2 / tt,
        follows=(follows * sd[0] / sd)[1:],
    )


class Rules(NamedTuple):
    kinds: np.ndarray
    trend_variance: float  # the prior one of the correlation with the year
    models: int


def unexplained(moments, weights):
    return 1 - 2 * weights @ moments[0, 1:] + weights @ moments[1:, 1:] @ weights


@np.errstate(divide="ignore", invalid="ignore")
def move(moments, weights, noise, bar, usual, rules, steps=8):
    """The weights after one level's move, and the parameters that it spends over n - 1."""
    b, c = moments[0, 1:], moments[1:, 1:]
    variance, gradient = np.diag(c), b - c @ weights
    left, gain = unexplained(moments, weights), gradient**2 / variance
    error, z_squared = noise * (left - gain).clip(0, 1), gain / (noise * min(left, 1))
    chance = (bar - (gradient * weights < 0)) / z_squared
    large = 1 - chance * np.minimum(3 * chance, 1)
    large[TREND] *= rules.trend_variance / (rules.trend_variance + error[TREND])
    kept = np.maximum(usual / (usual + error), large)
    # Many models have no more freedom than one.
    kept[2:] /= kept[2:] + rules.models * (1 - kept[2:])
    kept = np.where(variance > 0, kept, 0)

    lowest = np.where(np.isin(rules.kinds, ["trend", "further"]), -np.inf, 0)
    room = (lowest - weights) * variance / gradient
    spent = np.linalg.norm(np.where((gradient < 0) & (room < kept), room, kept) * noise)
    penalty = np.where(kept > 0, variance * (1 - kept) / kept, 0)
    moved = weights.copy()
    for _ in range(steps):
        pull = b - c @ moved - penalty * (moved - weights)
        step = np.maximum(np.where(kept > 0, pull * kept / variance, 0), lowest - moved)
        if (curvature := step @ c @ step + penalty @ step**2) > 1e-30:
            moved += step * min(step @ pull / curvature, 1)
    return moved, spent


def predict(place, weights, spent, n):
    """The Student t that the weights give."""
    share, signal = unexplained(place.moments, weights), weights @ place.new
    fitted = weights @ place.moments[1:, 1:] @ weights
    leverage = signal**2 / fitted * (n - 1) / n if fitted > 1e-11 else 0
    kept = np.clip(weights @ place.moments[1 + TREND, 1:] / place.moments[1 + TREND, 0], 0, 1)
    signal += (place.shift - kept * place.drift) * (1 - weights @ place.follows)
    v = min(share, 1)
    mean_error = v * (1 / place.years + kept * place.reach) + (1 - v) / n
    variance = n / (n - 1) * share * (1 + spent) * (1 + mean_error + spent * leverage)
    dof = 1 / (v**2 / (place.years - 1) + (1 - v**2) / (n - 1) + 1 / 40)
    return place.mean + place.sd * signal, place.sd * np.sqrt(variance), dof


def season_prior(others):
    """The mean and variance of each model's correlation, given other single months'.

    ``others`` holds, for each: its distance in months, and its models, observations and years
    without those that lie within a year of the target.
    """
    total, precision = 0, 1 / (CORRELATION_VARIANCE - SEASON_VARIANCE)
    for apart, models, observed, years in others:
        line = np.c_[np.ones(len(years)), years]
        x, y = (values - line @ np.linalg.pinv(line) @ values for values in (models, observed))
        r = (x * y).sum(axis=1) / np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=0))
        weight = 1 / (SEASON_VARIANCE * (1 + (apart / 6) ** 2) + 1 / (len(years) - 2))
        total, precision = total + weight * r.mean(axis=1), precision + weight
    return np.maximum(total / precision, 0), SEASON_VARIANCE + 1 / precision
