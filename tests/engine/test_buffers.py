import numpy as np

from xclimprob.engine import buffers
from xclimprob.engine.buffers import recycled, release_idle

SHAPE = (300, 300)


def address(array):
    return array.__array_interface__["data"][0]


def test_memory_is_used_again_only_after_its_last_view_is_gone():
    release_idle()
    array = recycled(SHAPE, float)
    first, view = address(array), array[5:].T[::2]
    array[...] = 1
    del array
    other = recycled(SHAPE, float)
    other[...] = 2
    assert (view == 1).all()
    del view
    assert address(recycled(SHAPE, np.int64)) == first


def test_idle_memory_is_bounded(monkeypatch):
    release_idle()
    monkeypatch.setattr(buffers, "_IDLE_BYTES", 2 * 10**6)
    arrays = [recycled(SHAPE, float) for _ in range(10)]
    arrays.clear()
    assert len(buffers._idle) == 2
