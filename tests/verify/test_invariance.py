import pickle
import tracemalloc

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import xclimprob as xcp
from tests.support import no_compute
from tests.verify.samples import gaussian, hindcasts, probabilities
from xclimprob.engine import limits
from xclimprob.verify import results
from xclimprob.verify.scores import cases as fields

MODELS, RAIN = xcp.tutorial.seasonal("rainfall", models=2, members=5, years=16, shape=(5, 4))
MODELS, RAIN = MODELS.astype(float), RAIN.astype(float).where(RAIN.quantile(0.3) < RAIN, 0)
ENSEMBLE, OBS = hindcasts()


@pytest.fixture(scope="module")
def subjects():
    downscaled = MODELS.prob.regress_downscale(RAIN)
    return {
        "downscaled": downscaled,
        "mixture": downscaled.prob.mme_combine("tpf"),
        "ensemble": MODELS,
        "probabilities": downscaled.prob.tercile_probs(),
    }


def everything(forecast, obs, dim):
    parts = [forecast.prob.skill(obs, dim=dim), forecast.prob.calibration(obs, dim=dim)]
    if dim in (None, "time"):
        tested = forecast.prob.significance(obs, dim=dim, scores=["rpss", "groc"], draws=40)
        parts.append(tested.rename(rpss="tested_rpss", groc="tested_groc"))
    return xr.merge(parts, compat="override", join="exact", combine_attrs="drop")


@pytest.mark.parametrize("kind", ["downscaled", "mixture", "ensemble", "probabilities"])
@settings(max_examples=3)
@given(
    sizes=st.lists(st.integers(2, 4), min_size=4, max_size=4),
    dim=st.sampled_from([None, "time", ["lat", "lon"]]),
)
def test_results_are_lazy_and_do_not_depend_on_chunks_or_order(subjects, kind, sizes, dim):
    forecast = subjects[kind]
    chunks = dict(
        zip(("lat", "lon", "member", "time"), np.multiply(sizes, [1, 1, 1, 3]), strict=True)
    )
    chunked = forecast.chunk({name: int(n) for name, n in chunks.items() if name in forecast.dims})
    with no_compute(), pytest.MonkeyPatch.context() as patch:
        # So that these few cells are pooled across blocks, as many would be.
        patch.setattr(results, "_WHOLE_CASES", 0)
        lazy = everything(chunked.transpose(*list(forecast.dims)[::-1]), RAIN.chunk(lon=3), dim)
    assert all(array.chunks is not None for array in lazy.values())
    expected, lazy = everything(forecast, RAIN, dim), lazy.compute(scheduler="synchronous")
    for name, array in expected.items():
        tolerance = 2e-3 if name == "roc_area" else 1e-7
        xr.testing.assert_allclose(lazy[name].transpose(*array.dims), array, atol=tolerance)


@pytest.mark.parametrize("dim", [None, "time", ["time", "lon"], ["lat", "model"], ...])
def test_blocks_tiles_and_threads_change_nothing(subjects, monkeypatch, dim):
    forecast = subjects["downscaled"]
    monkeypatch.setattr(results, "_WHOLE_CASES", 0)
    expected = everything(forecast, None, dim)
    monkeypatch.setenv("XCLIMPROB_THREADS", "2")
    monkeypatch.setattr(limits, "CHUNK", 20_000)
    monkeypatch.setattr(fields, "_TILE_CASES", 60)
    xr.testing.assert_allclose(everything(forecast, None, dim), expected, atol=1e-9)


def test_padding_with_missing_members_changes_nothing():
    padded = ENSEMBLE.pad(member=(2, 3))
    padded[0] = np.inf
    expected, ours = everything(ENSEMBLE, OBS, None), everything(padded, OBS, None)
    xr.testing.assert_allclose(ours.isel(rank=slice(10)), expected)
    assert (ours["rank_histogram"][10:] == 0).all()


@pytest.mark.parametrize("form", [lambda e: e, gaussian, lambda e: probabilities(gaussian(e))])
def test_empty_cells_give_nan_and_leave_the_others_alone(form):
    ensemble, obs = ENSEMBLE.copy(), OBS.copy()
    ensemble[..., 0, 0], obs[:, 0, 1] = np.nan, np.nan
    forecast = form(ensemble) if form is gaussian else form(ENSEMBLE).where(ensemble[0].notnull())
    ours = everything(forecast, obs, "time")
    empty = ours.isel(lat=0, lon=[0, 1])
    assert (empty["count"] == 0).all()
    assert [name for name in empty.drop_vars("count") if empty[name].notnull().any()] == []
    whole = everything(form(ENSEMBLE), OBS, "time")
    xr.testing.assert_allclose(ours.isel(lat=[1, 2]), whole.isel(lat=[1, 2]))
    assert np.isfinite(forecast.prob.skill(obs)["rpss"])


def test_a_constant_cell_has_no_correlation_and_stops_nothing():
    obs = OBS.copy()
    obs[:, 0, 0] = 0.1
    ours = ENSEMBLE.prob.skill(obs, dim="time")
    assert (
        ours[["pearson", "spearman", "msss", "crpss"]]
        .isel(lat=0, lon=0)
        .to_dataarray()
        .isnull()
        .all()
    )
    assert ours["pearson"].count() == 11


def test_all_scores_share_one_reading_of_the_data():
    reads = []

    def read(block):
        reads.append(block.size)
        return block

    lazy = ENSEMBLE.chunk(lat=1)
    lazy = lazy.copy(data=lazy.data.map_blocks(read, meta=lazy.data._meta))
    lazy.prob.skill(OBS, scores="all").compute(scheduler="synchronous")
    assert sum(reads) == ENSEMBLE.size


def test_graphs_pickle_and_are_named_by_their_content(subjects):
    def build():
        return subjects["downscaled"].chunk(lat=2).prob.significance(scores="rpss", draws=40)

    assert build()["rpss"].data.name == build()["rpss"].data.name
    copied, expected = dask.compute(pickle.loads(pickle.dumps(build())), build())
    xr.testing.assert_identical(copied, expected)


def test_extra_memory_stays_under_the_input(monkeypatch):
    monkeypatch.setenv("XCLIMPROB_THREADS", "1")
    ensemble, obs = hindcasts(shape=(100, 100), members=12)
    ensemble[..., :2, :2].prob.skill(obs[:, :2, :2])
    tracemalloc.start()
    ensemble.prob.skill(obs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < ensemble.nbytes


def test_results_survive_netcdf(subjects, tmp_path):
    forecast = subjects["downscaled"]
    for result in (forecast.prob.skill(scores="all"), forecast.prob.significance(draws=40)):
        result.to_netcdf(tmp_path / "scores.nc")
        xr.testing.assert_identical(xr.load_dataset(tmp_path / "scores.nc"), result)
        assert result["rpss"].attrs["units"] == "1"
    assert forecast.prob.skill()["crps"].attrs["units"] == RAIN.attrs["units"]
