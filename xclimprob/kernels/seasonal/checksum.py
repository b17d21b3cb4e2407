"""A small checksum of each value of a forecast."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel

# The checksum of a missing forecast.
ABSENT = 0
_ODD = np.uint32(0x9E3779B1)


def checksums(*arrays: Array) -> None:
    """Hash float32 arrays, cell by cell, into the last one. The first says which are missing."""
    *values, out = arrays
    rows = [row for array in values for row in array.reshape(-1, len(out))]
    state = np.zeros(len(out), np.uint32)
    for row in rows:
        _stir(row.view(np.uint32), state)
    _finish(rows[0], state, out)


@kernel
def _stir(bits: Array, state: Array) -> None:
    for cell in range(len(state)):
        mixed = np.uint32((state[cell] ^ bits[cell]) * _ODD)
        state[cell] = mixed ^ (mixed >> np.uint32(15))


@kernel
def _finish(first: Array, state: Array, out: Array) -> None:
    for cell in range(len(state)):
        code = np.uint32(state[cell] * _ODD) >> np.uint32(18)
        out[cell] = ABSENT if np.isnan(first[cell]) else code + np.uint32(1)
