import numba
import numpy as np

from xclimprob.kernels.compiler.elementary import exp, log
from xclimprob.kernels.compiler.lanes import (
    LANES,
    any_lane,
    finite,
    load,
    lookup,
    sqrt,
    store,
    where,
)


@numba.njit
def evaluate(x, table, out):
    for cell in range(0, len(x), LANES):
        value = load(x, cell)
        store(out, exp(value), 0, cell)
        store(out, log(exp(value)), 1, cell)
        store(out, where((value > 1) & finite(value), sqrt(value), 1 - 2 * -value / 4), 2, cell)
        store(out, lookup(table, where(finite(value), abs(value), 0)), 3, cell)
        store(out, 1.0 if any_lane(~finite(value)) else 0.0, 4, cell)


def test_lanes_match_numpy():
    x = np.linspace(-600, 600, 64 * LANES, dtype=np.float32)
    x[1] = np.nan
    table = np.arange(601.0) ** 2
    out = np.empty((5, len(x)))
    evaluate(x, table, out)
    x = x.astype(float)
    np.testing.assert_allclose(out[0], np.exp(x), rtol=1e-12)
    np.testing.assert_allclose(out[1], x, rtol=1e-12)
    np.testing.assert_allclose(out[2], np.where(x > 1, np.sqrt(abs(x)), 1 + x / 2))
    np.testing.assert_array_equal(out[3], table[np.nan_to_num(abs(x)).astype(int)])
    np.testing.assert_array_equal(out[4], np.arange(len(x)) < LANES)
