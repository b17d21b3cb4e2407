"""Random shocks that are correlated between places as their past residuals were.

Every place takes the same random combinations of its own residuals, scaled to unit length. Each
combination is standard normal, and two places correlate as their residuals do. No place needs
another's data, so nothing grows with the square of their number and chunking changes nothing.
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from xclimprob.kernels.compiler.jit import Array


class Shocks:
    """The random choices that all places share. Each stream of a seed is independent."""

    def __init__(self, paths: int, seed: int, stream: int = 0) -> None:
        self.paths, self._key = paths, (seed, stream)
        self._size = max(2048, paths)
        self._random = np.random.default_rng([*self._key, 0])

    def pool(self, residuals: Array, number: int = 1) -> Array:
        """From ``(cell, step)``, a ring of shocks; any ``paths`` consecutive ones make a draw."""
        combinations = _combinations(self._key, number, residuals.shape[1], self._size)
        half = np.ascontiguousarray(residuals[:, ::-1]) @ combinations
        length = np.sqrt(np.mean(half * half, axis=1, keepdims=True))
        spare = combinations[:1]
        half = np.divide(half, length, out=np.repeat(spare, len(half), axis=0), where=length > 0)
        return np.concatenate([half, -half, half[:, : self.paths]], axis=1)

    def offsets(self, *shape: int) -> Array:
        """Where draws start in a pool."""
        return (self._random.random(shape) * 2 * self._size).astype(np.intp)

    def draw(self, pool: Array, count: int) -> Array:
        """Independent draws, ``(cell, count, path)``."""
        return pool[:, self.offsets(count, 1) + np.arange(self.paths)]

    def uniform(self) -> Array:
        """One number per path, evenly spread over (0, 1) and shuffled."""
        return (self._random.permutation(self.paths) + 0.5) / self.paths

    def student_scale(self, dof: Array) -> Array:
        """Factors ``(cell, path)`` that turn normal draws into Student t (Wilson and Hilferty)."""
        spread = 2 / (9 * dof[:, None])
        return np.maximum(1 - spread + ndtri(self.uniform()) * np.sqrt(spread), 0.1) ** -1.5


@lru_cache(maxsize=6)
def _combinations(key: tuple[int, int], number: int, steps: int, size: int) -> Array:
    return np.random.default_rng([*key, number]).standard_normal((steps, size))


def bridge_gaps(residuals: Array, seen: Array, common: Array) -> Array:
    """Carry each cell's regression on the places' ``common`` residual across its gaps.

    Zeros in the gaps would weaken its correlation with the rest, and narrow a regional mean.
    """
    energy = np.sum(common * common * seen, axis=1, keepdims=True) + 1e-30
    shared = common * np.sum(residuals * common * seen, axis=1, keepdims=True) / energy
    stretch = np.sqrt((np.sum(common * common, axis=-1, keepdims=True) + 1e-30) / energy)
    return shared + np.where(seen, residuals - shared, 0) * stretch
