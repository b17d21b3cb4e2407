"""The power transform of bounded quantities, without a call to ``pow``."""

from typing import Any

from xclimprob.kernels.compiler.elementary import exp, log
from xclimprob.kernels.compiler.formulas import at_least, at_most, formula, where
from xclimprob.kernels.compiler.jit import Array, kernel


@formula
def raised(y: Any, power: Any) -> Any:
    """sign(y) |y|**power; exactly y where the power is 1 or NaN."""
    size = exp(log(abs(y)) * power)
    return where(abs(power - 1) > 0, where(y < 0, -size, size), y)


@formula
def lowered(z: Any, power: Any) -> Any:
    """The inverse of ``raised``."""
    return raised(z, 1 / power)


@formula
def _restored(z: Any, power: Any, lower: Any, upper: Any) -> Any:
    return at_most(at_least(lowered(z, power), lower), upper)


@kernel
def transform(y: Array, power: Array, z: Array) -> None:
    """Rows of values on the transformed scale."""
    for row in range(y.shape[0]):
        for cell in range(y.shape[1]):
            z[row, cell] = raised(y[row, cell], power[cell])


@kernel
def restore(z: Array, power: Array, lower: Array, upper: Array, y: Array) -> None:
    """Rows of transformed values back in their own units, and within the bounds."""
    for row in range(z.shape[0]):
        for cell in range(z.shape[1]):
            y[row, cell] = _restored(z[row, cell], power[cell], lower[cell], upper[cell])


@kernel
def censor(z: Array, limits: Array, strict: bool, probability: Array) -> None:
    """Set a distribution function to 0 below the first limit and to 1 above the second."""
    zero, one = probability.dtype.type(0), probability.dtype.type(1)
    for row in range(z.shape[0]):
        for c in range(z.shape[1]):
            at, p = z[row, c], probability[row, c]
            below = (at < limits[0, c]) | ((at == limits[0, c]) & strict)
            above = (at > limits[1, c]) | ((at == limits[1, c]) & (not strict))
            probability[row, c] = zero * p if below else zero * p + one if above else p
