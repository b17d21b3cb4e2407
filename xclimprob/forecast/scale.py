"""The transform and bounds of a tile of cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.distributions import powers


def frozen(values: Array, shape: tuple[int, ...] | None = None) -> Array:
    """Contiguous and read-only, like a tile's inputs, so that each kernel compiles only once."""
    if shape not in (None, values.shape):
        values = np.broadcast_to(values, shape)
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True)
class Scale:
    """z = y**power, with y censored to ``[lower, upper]``. A NaN bound is no bound."""

    power: Array
    lower: Array
    upper: Array

    def transform(self, y: Array) -> Array:
        z = np.empty_like(y, order="C")
        powers.transform(frozen(y), self.power, z)
        return z

    def restore(self, z: Array) -> Array:
        y = np.empty_like(z, order="C")
        powers.restore(frozen(z), self.power, self.lower, self.upper, y)
        return y

    @cached_property
    def limits(self) -> Array:
        """The two bounds on the transformed scale."""
        return self.transform(np.stack([np.fmax(self.lower, -np.inf), np.fmin(self.upper, np.inf)]))

    def censor(self, z: Array, probability: Array, strict: bool) -> Array:
        """Turn the uncensored P(Z ≤ z), or P(Z < z) if strict, into the censored one."""
        powers.censor(frozen(z), self.limits, strict, probability)
        return probability
