"""How wide an outlook is: the errors to expect of it, corrected by those of its hindcasts."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.trends.methods import Origin
from xclimprob.kernels.trends.slopes import regress

# Records are too short to check intervals further ahead, where a change of course is most of them.
LONGEST_OUTLOOK = 30
TESTED_YEARS = 10
# Slopes drift at random. Over this many years, the mean one departs from today's by the first sd
# (in noise per year) and by the second (as a share of today's slope).
_DRIFT_YEARS, _DRIFT, _DRIFT_SHARE = 25, 0.03, 0.7
# The mean absolute error of a Student t with about 28 degrees of freedom, per unit of scale.
_MEAN_MISS = 0.82
# Stations share their weather, so however many there are they count as a few cases a year.
_CASES_A_YEAR, _PRIOR_CASES = 3, 10


def expected_variances(origin: Origin, mu: Array) -> tuple[Array, Array]:
    """The squared error to expect of ``mu`` in any case, and what the record's trend adds to it.

    Both are in units of the noise's variance.
    """
    line, trust = origin.normal_line, origin.trust
    span = origin.ahead - line.centre
    # Slopes have been drifting unseen since the last year that any station observed.
    unseen = origin.used[::-1].any(axis=-1, keepdims=True).argmax(axis=0)
    drift = (origin.ahead + unseen) ** 3 / _DRIFT_YEARS
    # Half of one line's variance, since forecasts draw on longer records and on neighbours.
    slope_error = np.minimum(trust * origin.slope_variance, origin.normal_slope_variance) / 2
    always = 1 + 1 / (origin.normal[2] + 1) + slope_error * span**2 + _DRIFT**2 * drift
    slope = line.slope / origin.noise
    taken, rise = (mu - line.level) / origin.noise, slope * span
    chance = origin.normal_slope_variance * span**2
    likely = trust * rise
    if origin.borrows.any():
        shared = origin.network.everywhere(origin.shareable(line.slope))
        likely += origin.borrows * (1 - trust) * shared * span
    # A forecast is off if it leaves out a plain trend, and if it follows a doubtful one.
    off = np.maximum((taken - rise) ** 2 - chance, (taken - likely) ** 2 - trust**2 * chance)
    return always, np.maximum(off, 0) + (_DRIFT_SHARE * trust * slope) ** 2 * drift


class Misses:
    """Hindcast errors as shares of those expected, summed by ``(horizon, variable)``."""

    def __init__(self, variables: int) -> None:
        self.total, self.cases, self.years = np.zeros((3, TESTED_YEARS, variables, 1))

    def add(self, origin: Origin, mu: Array, truth: Array) -> None:
        shares = np.abs(mu - truth) / origin.noise / np.sqrt(sum(expected_variances(origin, mu)))
        counts = np.isfinite(shares) & origin.varies
        cases = counts.sum(axis=-1, keepdims=True)
        self.total[: len(mu)] += np.minimum(shares, 8).sum(axis=-1, keepdims=True, where=counts)
        self.cases[: len(mu)] += cases
        self.years[: len(mu)] += cases > 0

    def scale(self, origin: Origin, mu: Array) -> Array:
        """The Student t's scale about ``mu``."""
        tested = np.arange(1.0, TESTED_YEARS + 1)[:, None, None]
        evidence = np.minimum(self.cases, _CASES_A_YEAR * self.years)
        weights = evidence + _PRIOR_CASES
        observed = self.total / np.maximum(self.cases, 1) / _MEAN_MISS
        ratio = regress((evidence * observed + _PRIOR_CASES) / weights, tested, weights)
        rise, beyond = np.maximum(ratio.slope, 0), np.maximum(origin.ahead - TESTED_YEARS, 0)
        factor = ratio._replace(slope=rise).at(origin.ahead - beyond)
        always, added = expected_variances(origin, mu)
        # Errors that outgrew the expected ones go on growing, as those of a random walk do.
        variance = factor**2 * (always + added) + 2 * ratio.level * rise * beyond
        return origin.noise * np.sqrt(np.maximum(variance, always))
