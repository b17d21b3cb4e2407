import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from tests.support import no_compute
from xclimprob import InputError
from xclimprob.engine import limits
from xclimprob.engine.apply import In, Out, apply_kernel
from xclimprob.kernels.compiler.lanes import LANES
from xclimprob.kernels.seasonal.members import member_moments

SIZES = {"model": 3, "time": 5, "lat": 4, "lon": 7}


def scaled_sums(values, offset, running, total, factor):
    assert values.flags.c_contiguous
    assert not values.flags.writeable
    running[:] = factor * values.cumsum(axis=0) + offset
    total[:] = values.sum(axis=0)


def run(values, offset, **options):
    inputs = [In(values, ["time"]), In(offset, dtype=float)]
    return apply_kernel(scaled_sums, inputs, [Out(float, {"time": 5}), Out(float)], 2.0, **options)


@pytest.fixture(scope="module")
def values():
    data = np.random.default_rng(0).normal(size=tuple(SIZES.values()))
    return xr.DataArray(data, {dim: np.arange(size) for dim, size in SIZES.items()})


@given(
    order=st.permutations(list(SIZES)),
    chunks=st.dictionaries(st.sampled_from(list(SIZES)), st.integers(1, 7)),
    tile_cells=st.integers(1, 100),
)
def test_result_ignores_order_chunks_and_tiles(values, order, chunks, tile_cells):
    offset = xr.DataArray(np.arange(8).reshape(4, 2), dims=["lat", "level"])
    given_values = values.transpose(*order)
    with no_compute():
        running, total = run(
            given_values.chunk(chunks) if chunks else given_values, offset, tile_cells=tile_cells
        )
    assert (running.chunks is not None) == bool(chunks)
    expected = 2 * values.cumsum("time").assign_coords(time=values.time) + offset
    xr.testing.assert_allclose(running, expected.transpose(*running.dims))
    xr.testing.assert_allclose(total.isel(level=0), values.sum("time"), check_dim_order=False)


@pytest.mark.parametrize("lazy", [False, True])
def test_single_series(values, lazy):
    series = values.isel(model=0, lat=0, lon=0)
    _, total = run(series.chunk(2) if lazy else series, xr.DataArray(0))
    assert float(total) == pytest.approx(float(series.sum()))


def test_other_coordinates_are_refused(values):
    with pytest.raises(InputError, match="coordinates differ"):
        run(values, values.lat.assign_coords(lat=values.lat + 1))


def test_strided_input_gives_the_same_result(values):
    outputs = [Out(float), Out(float), Out(np.int16)]
    mean, variance, _ = apply_kernel(
        member_moments,
        [In(values, ["time"], strided=True)],
        outputs,
        np.inf,
        tile_cells=28,
        lanes=LANES,
    )
    xr.testing.assert_allclose(mean, values.mean("time"))
    xr.testing.assert_allclose(variance, values.var("time", ddof=1))


@given(order=st.permutations(list(SIZES)), batch=st.integers(1, 5000))
def test_result_ignores_the_order_in_memory(values, order, batch):
    grid = values.transpose(*order)
    stored = grid.copy(data=np.ascontiguousarray(grid.values)).transpose(*values.dims)
    offset, target = xr.DataArray(np.arange(4), dims="lat"), values.isel(lon=[1, 3])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "TILE", 0)
        patch.setattr(limits, "BATCH", batch)
        running, total = run(stored, offset, tile_cells=1 + batch % 50)
        mean, regridded = stored.prob.area_mean(), stored.prob.regrid(target)
    xr.testing.assert_allclose(running.transpose(*values.dims), 2 * values.cumsum("time") + offset)
    xr.testing.assert_allclose(total, values.sum("time"))
    xr.testing.assert_allclose(regridded, target)
    xr.testing.assert_allclose(mean, values.prob.area_mean())
