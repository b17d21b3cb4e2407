"""Weighted sums over chosen time steps."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel


def window_sums(values: Array, out: Array, steps: Array, weights: Array) -> None:
    """``out[i] = Σ weights[i, k] values[steps[i, k]]``, with the core axes flattened."""
    cells = values.shape[-1]
    _window_sums(values.reshape(-1, cells), out.reshape(-1, cells), steps, weights)


@kernel
def _window_sums(values: Array, out: Array, steps: Array, weights: Array) -> None:
    cells = values.shape[1]
    total = np.empty(cells)
    for window in range(steps.shape[0]):
        for cell in range(cells):
            total[cell] = 0.0
        for k in range(steps.shape[1]):
            weight, row = weights[window, k], np.ascontiguousarray(values[steps[window, k]])
            for cell in range(cells):
                total[cell] += weight * row[cell]
        for cell in range(cells):
            # Adding the difference turns an infinite sum into NaN.
            out[window, cell] = total[cell] + (total[cell] - total[cell])
