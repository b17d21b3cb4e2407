"""The thread pool, also in a process that was forked after using it."""

import multiprocessing
import sys
import threading

import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.engine.threads import map_threads, thread_count


def test_results_keep_their_order_and_pools_do_not_nest():
    def work(number):
        return number, thread_count(), threading.current_thread() is threading.main_thread()

    assert map_threads(work, range(9), 3) == [(number, 1, False) for number in range(9)]


def save_lazily(path):
    _, obs = xcp.tutorial.seasonal(shape=(12, 12), models=1, members=1)
    (obs.chunk(lat=5) + 1).prob.save(path, progress=False)
    return obs.values + 1


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_a_forked_process_can_save_after_its_parent_has(tmp_path, suffix):
    expected = save_lazily(tmp_path / f"parent.{suffix}")
    path = tmp_path / f"child.{suffix}"
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(save_lazily, [path]).get(120)
    saved = xr.load_dataarray(path, engine="zarr" if path.is_dir() else None)
    np.testing.assert_array_equal(saved, expected)
