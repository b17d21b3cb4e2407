"""Cubes that come field by field, and are needed place by place."""

from collections import Counter

import dask
import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.engine import limits, stages
from xclimprob.engine.chunks import rechunked

READS = Counter()


@pytest.fixture(autouse=True)
def small_counts_as_large(monkeypatch):
    monkeypatch.setattr(limits, "TASK", 200_000)
    monkeypatch.setattr(limits, "LARGE_CHUNK", 5_000)
    monkeypatch.setattr(limits, "HELD", 0)
    READS.clear()
    with dask.config.set(scheduler="synchronous"):
        yield


def counted(block, block_id=None):
    READS[block_id] += 1
    return block


def by_field(array, **more):
    data = array.chunk(time=4, **more).data
    return array.copy(data=data.map_blocks(counted, meta=data._meta))


def terciles(models, obs):
    return models.prob.regress_downscale(obs).prob.mme_combine().prob.tercile_probs()


@pytest.fixture(scope="module")
def cubes():
    return xcp.tutorial.seasonal("rainfall", models=2, members=3, shape=(24, 20))


@pytest.mark.parametrize("same_grid", [True, False])
def test_saving_reads_each_field_once_and_changes_no_value(cubes, tmp_path, same_grid):
    models, obs = cubes
    obs = obs if same_grid else obs.coarsen(lat=2, lon=2).mean()
    lazy, expected = terciles(by_field(models, model=1), obs.chunk(time=1)), terciles(models, obs)
    saved = xr.load_dataarray(lazy.prob.save(tmp_path / "terciles.nc"))
    assert set(READS.values()) == {1}
    assert [path.name for path in tmp_path.iterdir()] == ["terciles.nc"]
    np.testing.assert_allclose(saved.transpose(*expected.dims), expected, atol=1e-4)
    np.testing.assert_allclose(lazy.compute(), expected, atol=1e-4)


def test_a_job_stopped_after_reading_does_not_read_again(cubes, tmp_path, monkeypatch):
    lazy = terciles(by_field(cubes[0], model=1), cubes[1])

    def stop(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as stopping, pytest.raises(KeyboardInterrupt):
        stopping.setattr(stages, "_read", stop)
        lazy.prob.save(tmp_path / "terciles.nc")
    READS.clear()
    saved = xr.load_dataarray(lazy.prob.save(tmp_path / "terciles.nc"))
    assert not READS
    np.testing.assert_allclose(saved.transpose(*lazy.dims), terciles(*cubes), atol=1e-4)


def test_a_selection_stores_only_what_it_needs_through_two_regroupings(cubes, tmp_path):
    obs = cubes[1]
    rows = rechunked(by_field(obs, lon=10).data, (-1, 5, 10))
    fields = rechunked(rows * 2, (3, -1, 10))
    saved = obs.copy(data=fields).isel(lon=slice(2, 7)).prob.save(tmp_path / "part.nc")
    np.testing.assert_array_equal(xr.load_dataarray(saved), 2 * obs.isel(lon=slice(2, 7)))
    assert {block[-1] for block in READS} == {0}
