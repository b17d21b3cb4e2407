"""The Student t kind, and mixtures of it."""

import functools

import numpy as np

from xclimprob.forecast.laws import FAR_SCORE, Law
from xclimprob.forecast.scale import Scale, frozen
from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.distributions import draws, student

# A t raised to 1/power has moments only of order below dof × power. Where that is 6 or less,
# rare draws would swamp the variance, so the top ten-thousandth is put on its threshold.
_HEAVY_TAIL, _HEAVY_TAIL_SCORE = 6, 3.719016485455709
_MOST_STEPS = 200
_MOST_SHARED = 128
_FEWEST_ROOTS = 8192


class Student(Law):
    def __init__(self, scale: Scale | None, mu: Array, sigma: Array, dof: Array) -> None:
        super().__init__(scale)
        self.mu, self.sigma, self.dof = mu, sigma, dof

    def uncensored_cdf(self, z: Array, strict: bool) -> Array:
        out = np.empty(z.shape, self.mu.dtype)
        for row, result in zip(frozen(z), out, strict=True):
            student.row_cdf(row, self.mu, self.sigma, self.dof, float(not strict), result)
        return out

    def uncensored_quantile(self, q: Array) -> Array:
        from scipy.special import ndtri

        return self.at_score(ndtri(q))

    def draw(self, uniform: Array) -> Array:
        work, score = np.empty((2, uniform.size), self.mu.dtype)
        draws.normal_scores(uniform.ravel(), work, score)
        return self.restore(self.at_score(score.reshape(uniform.shape)))

    def at_score(self, score: Array) -> Array:
        if score.size == len(score) <= _MOST_SHARED and (
            dof := np.fmin.reduce(self.dof)
        ) == np.fmax.reduce(self.dof):
            t = _shared_t(tuple(score[:, 0].tolist()), dof)
        else:
            t = _standard_t(score, self.dof)
        out = np.empty((len(score), self.mu.size), self.mu.dtype)
        student.rows_located(t, self.mu, self.sigma, self.dof, out)
        return out

    def moments(self) -> tuple[Array, Array]:
        if self.scale is not None:
            heavy = (self.dof * self.scale.power <= _HEAVY_TAIL) & (self.scale.power < 1)
            top = np.where(heavy, _HEAVY_TAIL_SCORE, FAR_SCORE).astype(self.mu.dtype)
            nodes = 24 if self.mu.itemsize == 4 else 48
            return self.integrated_moments(self.at_score, [-FAR_SCORE, top], nodes)
        mean = np.empty((1, self.mu.size), self.mu.dtype)
        student.rows_located(
            frozen(np.zeros((1, 1), mean.dtype)), self.mu, self.sigma, self.dof, mean
        )
        inflation = np.where(self.sigma > 0, 1 / np.maximum(1 - 2 / self.dof, 0), 0)
        return mean[0], self.sigma * self.sigma * inflation + 0 * mean[0]

    def crps(self, y: Array, out: Array, fair: bool) -> None:
        from xclimprob.kernels.distributions import crps

        if self.scale is None:
            crps.student_crps(self.mu, self.sigma, self.dof, y, out)
        else:
            single = (self.mu, self.sigma, self.dof, frozen(np.ones_like(self.mu)))
            Mixture(self.scale, *(array[None] for array in single)).crps(y, out, fair)


class Mixture(Law):
    def __init__(self, scale: Scale | None, mu: Array, sigma: Array, dof: Array, weight: Array):
        super().__init__(scale)
        self.mu, self.sigma, self.dof, self.weight = mu, sigma, dof, weight

    def uncensored_cdf(self, z: Array, strict: bool) -> Array:
        out = np.zeros((len(z) + 1, z.shape[1]), self.mu.dtype)
        tie = float(not strict)
        student.mixture_cdf(frozen(z), self.mu, self.sigma, self.dof, self.weight, tie, out)
        return out[:-1]

    def uncensored_quantile(self, q: Array) -> Array:
        from scipy.special import ndtri

        shares, shape = self._shares(), (len(q), self.mu.shape[1])
        score = frozen(ndtri(q).astype(shares.dtype), shape)
        guess, t = np.zeros(shape, shares.dtype), np.empty(shape, shares.dtype)
        for mu, sigma, dof, share in zip(self.mu, self.sigma, self.dof, shares, strict=True):
            student.rows_at_scores(score, dof, t)
            guess += np.where(share == 0, 0, share * (mu + sigma * t))
        # Rows are solved together where each alone would be too short to pay for the calls.
        together = max(1, _FEWEST_ROOTS // shape[1])
        parts, levels = (self.mu, self.sigma, self.dof, shares), np.broadcast_to(q, shape)
        for start in range(0, len(q), together):
            rows = slice(start, start + together)
            tiled = (np.tile(part, len(guess[rows])) for part in parts)
            roots = _solve(levels[rows].ravel(), guess[rows].ravel(), *tiled)
            guess[rows] = roots.reshape(-1, shape[1])
        return guess

    def moments(self) -> tuple[Array, Array]:
        parts = zip(self.mu, self.sigma, self.dof, strict=True)
        means, variances = np.stack([Student(self.scale, *part).moments() for part in parts], 1)
        shares = self._shares()
        mean = np.where(shares == 0, 0, shares * means).sum(0)
        return mean, np.where(shares == 0, 0, shares * (variances + (means - mean) ** 2)).sum(0)

    def crps(self, y: Array, out: Array, fair: bool) -> None:
        from xclimprob.kernels.distributions import crps

        power, lower, upper = map(frozen, self.scale_arrays(y))
        crps.mixture_crps(self.mu, self.sigma, self.dof, self.weight, power, lower, upper, y, out)

    def density(self, z: Array) -> Array:
        """At one row of values, given weights that already sum to one."""
        out = np.zeros_like(z)
        student.mixture_density(frozen(z), self.mu, self.sigma, self.dof, self.weight, out)
        return out

    def _shares(self) -> Array:
        """Weights that sum to one over the usable components; NaN where there are none."""
        usable = np.isfinite(self.mu + self.sigma + self.weight)
        usable &= (self.sigma >= 0) & (self.dof > 0) & (self.weight > 0)
        weight = np.where(usable, self.weight, 0)
        return weight / weight.sum(0)


@functools.lru_cache(maxsize=256, typed=True)
def _shared_t(scores: tuple[float, ...], dof: np.floating) -> Array:
    return _standard_t(np.array(scores)[:, None], np.array([dof]))


def _standard_t(score: Array, dof: Array) -> Array:
    """Standard t values at normal scores."""
    from scipy.special import ndtr

    shape = (len(score), dof.size)
    t = np.empty(shape, dof.dtype)
    student.rows_at_scores(frozen(score.astype(dof.dtype, copy=False), shape), frozen(dof), t)
    few = (dof < student.FEW_DOF[dof.itemsize]) & (dof > 0)
    if few.any():
        few = np.broadcast_to(few, shape)
        scores, dofs = np.broadcast_to(score, shape)[few], np.broadcast_to(dof, shape)[few][None]
        one = np.ones_like(dofs)
        lower_half = _solve(ndtr(-np.abs(scores)), -np.abs(t[few]), 0 * one, one, dofs, one)
        t[few] = np.copysign(lower_half, scores)
    return frozen(t)


def _solve(level: Array, guess: Array, mu: Array, sigma: Array, dof: Array, shares: Array) -> Array:
    """Mixture quantiles by Newton's method on the log of the nearer tail, kept in a bracket."""
    dtype = guess.dtype
    # Mirroring the upper half leaves only lower tails, which keep their relative precision.
    side = np.where(level > 0.5, -1, 1).astype(dtype)
    target = np.log(np.minimum(level, 1 - level)).astype(dtype)
    result = np.where(np.isfinite(target), guess, side * target + 0 * shares.sum(0))
    cells = np.flatnonzero(np.isfinite(result))
    mu, x, target = mu * side, (guess * side)[cells], target[cells]
    reach = np.where(shares > 0, shares * (sigma + np.abs(mu - guess * side)), 0).sum(0)[cells]
    finest = np.where(shares > 0, sigma, np.inf).min(0)[cells]
    low, high = np.full_like(x, -np.inf), np.full_like(x, np.inf)
    # Newton's method doubles the digits with each step, so a step this small is the last.
    precision, grain = (3e-4 if dtype.itemsize == 4 else 1e-7), np.finfo(dtype).eps
    for _ in range(_MOST_STEPS):
        if not cells.size:
            break
        parts = [
            frozen(part.take(cells, axis=1) if cells.size < side.size else part)
            for part in (mu, sigma, dof, shares)
        ]
        unsolved = Mixture(None, *parts)
        tail, slope = unsolved.uncensored_cdf(x[None], False)[0], unsolved.density(x)
        error = np.log(tail) - target
        low, high = np.where(error < 0, x, low), np.where(error < 0, high, x)
        step = -error * tail / slope
        settled = np.abs(step) <= precision * finest
        trusted = settled | ((np.abs(step) < reach) & (x + step > low) & (x + step < high))
        bracketed = np.isfinite(high - low)
        x = np.where(
            trusted, x + step, np.where(bracketed, (low + high) / 2, x - np.copysign(reach, error))
        )
        reach = np.where(bracketed, np.minimum(reach, high - low), 2 * reach)
        result[cells] = x * side[cells]
        going = ~(settled | (error == 0) | (reach <= 2 * grain * np.abs(x)))
        cells, x, target, reach, finest, low, high = (
            state[going] for state in (cells, x, target, reach, finest, low, high)
        )
    return result
