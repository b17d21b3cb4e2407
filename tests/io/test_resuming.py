"""Real jobs, really killed."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import xclimprob as xcp
from tests.support import ROOT
from xclimprob import InputError
from xclimprob.engine import limits
from xclimprob.io.open.results import open_saved
from xclimprob.io.save.resuming import describe_job, work_folder

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and file locks")
CHUNKS = 8


def logged(block, folder, scale):
    """Notes each call, and makes the fifth fatal if a file asks for that."""
    log, order = Path(folder, "calls"), Path(folder, "stop")
    with log.open("a") as file:
        file.write("x")
    if log.stat().st_size == 5 and order.exists():
        if order.read_text() == "interrupt":
            raise KeyboardInterrupt
        os.kill(os.getpid(), signal.SIGKILL)
    return block * scale


def job(folder, scale=2):
    data = da.arange(CHUNKS * 3.0, chunks=3).map_blocks(
        logged, str(folder), scale, meta=np.array(())
    )
    return xr.DataArray(data, dims="x", name="result")


def run(folder, name="out.nc", scale=2, **options):
    with dask.config.set(scheduler="synchronous"):
        return job(folder, scale).prob.save(Path(folder, name), **options)


def assert_complete(path, scale=2):
    result = xr.load_dataarray(path, engine="zarr" if path.is_dir() else None)
    np.testing.assert_array_equal(result, np.arange(CHUNKS * 3) * scale)
    assert not list(path.parent.glob(".*"))


@pytest.fixture
def interrupted(tmp_path):
    (tmp_path / "stop").write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_a_killed_job_keeps_its_parts_and_ends_with_the_same_values(tmp_path, name):
    (tmp_path / "stop").touch()
    code = f"from tests.io.test_resuming import run; run({str(tmp_path)!r}, {name!r})"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == -signal.SIGKILL
    assert not (tmp_path / name).exists()
    kept = len(list(tmp_path.glob(".*/parts/*.npy")))
    assert kept > 0
    (tmp_path / "calls").unlink()
    (tmp_path / "stop").unlink()
    # In a process of its own again, so that the two agree only through what is on disk.
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    assert len((tmp_path / "calls").read_text()) == CHUNKS - kept
    assert_complete(tmp_path / name)


def test_changed_options_are_refused_until_restarted(interrupted):
    with pytest.raises(InputError, match=r"options have changed.*restart=True"):
        run(interrupted, scale=3)
    assert list(interrupted.glob(".*/parts/*.npy"))
    assert_complete(run(interrupted, scale=3, restart=True), scale=3)


def read_file(path):
    return xr.load_dataarray(path).values


def labelled(data):
    return xr.DataArray(data, dims=("time", "x"))


OPENERS = {
    "chunked afterwards": lambda: xr.open_dataset("in.nc")["tas"].chunk(x=1),
    "chunked at once": lambda: xr.open_dataarray("in.nc", chunks={"x": 1}),
    "many files": lambda: xr.open_mfdataset("in*.nc")["tas"].chunk(x=1),
    "scipy": lambda: xr.open_dataarray("in.nc3", engine="scipy", mmap=False).chunk(x=1),
    "open_zarr": lambda: xr.open_zarr("in.zarr")["tas"],
    "Zarr chunked afterwards": lambda: xr.open_dataset("in.zarr", engine="zarr")["tas"].chunk(x=1),
    "open_cube": lambda: xcp.open_cube("in.nc").chunk(x=1),
    "open_cube of Zarr": lambda: xcp.open_cube("in.zarr").chunk(x=1),
    "h5py": lambda: labelled(da.from_array(h5py.File("in.nc")["tas"], (3, 1), lock=True)),
    "delayed": lambda: labelled(
        da.from_delayed(dask.delayed(read_file)(Path("in.nc")), (3, CHUNKS), float).rechunk((3, 1))
    ),
    "memory": lambda: xr.load_dataarray("in.nc").chunk(x=1),
    "memory, unnamed": lambda: labelled(da.from_array(read_file("in.nc"), (3, 1), name=False)),
    "memory, one name": lambda: labelled(da.from_array(read_file("in.nc"), (3, 1), name="tas")),
}


def write_inputs(values):
    """A correction keeps every size and date, and is made within the Zarr store."""
    record = labelled(values).assign_coords(time=[1991, 1992, 1993]).to_dataset(name="tas")
    stats = {path: path.stat() for path in Path().glob("in*/**/*")}
    stats |= {path: path.stat() for path in Path().glob("in*")}
    for name, engine in (("in.nc", "netcdf4"), ("in.nc3", "scipy")):
        Path(name).unlink(missing_ok=True)
        record.to_netcdf(name, engine=engine)
    options = {"mode": "r+"} if stats else {"zarr_format": 2}
    record.chunk(x=1).to_zarr("in.zarr", **options)
    for path, stat in stats.items():
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("opener", OPENERS)
def test_however_it_was_opened_only_a_changed_input_is_refused(tmp_path, monkeypatch, opener):
    def save(name, **options):
        array = OPENERS[opener]()
        data = array.data.map_blocks(logged, str(tmp_path), 2, meta=np.empty((0, 0)))
        with dask.config.set(scheduler="synchronous"):
            return array.copy(data=data).prob.save(name, **options)

    monkeypatch.chdir(tmp_path)
    if len(opener) % 2:  # Large inputs are not read to compare them.
        monkeypatch.setattr(limits, "LARGE_CHUNK", 1000)
    values = np.arange(3.0 * CHUNKS).reshape(3, CHUNKS)
    write_inputs(values)
    Path("stop").write_text("interrupt")
    for name in ("changed.nc", "same.nc"):
        Path("calls").write_text("")
        with pytest.raises(KeyboardInterrupt):
            save(name)
    kept = len(list(Path(".same.nc.partial").rglob("*.npy")))
    np.testing.assert_array_equal(xr.load_dataarray(save("same.nc")), 2 * values)
    assert kept and len(Path("calls").read_text()) == 5 + CHUNKS - kept
    values[1, 2] += 1
    write_inputs(values)
    with pytest.raises(InputError, match=r"input.* changed.*restart=True"):
        save("changed.nc")
    np.testing.assert_array_equal(xr.load_dataarray(save("changed.nc", restart=True)), 2 * values)


def test_the_minute_in_which_grib_was_opened_is_not_part_of_the_job():
    def opened(minute):
        history = f"2024-05-02T10:{minute} GRIB to CDM+CF via cfgrib-0.9.15.1/ecCodes-2.50.0"
        data = da.ones((2, 2)).map_blocks(logged, {"history": history}, 1, meta=np.empty((0, 0)))
        return describe_job(labelled(data).to_dataset(name="tas"))

    assert opened(33) == opened(34)


def test_which_input_goes_where_is_part_of_the_job():
    def difference(first, second):
        a, b = (labelled(da.from_array(np.full((2, 2), n), name=False)) for n in (first, second))
        return describe_job(xr.Dataset({"sum": a + b, "less": (a + b) * 2 - a}))

    assert difference(1, 2) == difference(1, 2) != difference(2, 1)


def test_a_damaged_part_is_computed_again(interrupted):
    next(interrupted.glob(".*/parts/*.npy")).write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        run(interrupted)
    assert_complete(run(interrupted))


@pytest.mark.parametrize("name", ["forecast.nc", "forecast.zarr"])
def test_products_of_a_saved_forecast_are_the_same_job_each_time(tmp_path, name):
    models, obs = xcp.tutorial.seasonal(shape=(2, 2))
    path = models.prob.regress_downscale(obs).prob.mme_combine().prob.save(tmp_path / name)
    with open_saved(path) as first, open_saved(path) as second:
        jobs = [describe_job(f.prob.tercile_probs().to_dataset()) for f in (first, second)]
    assert jobs[0] == jobs[1]


def test_two_jobs_cannot_write_one_path(tmp_path):
    held = work_folder(xr.Dataset(), tmp_path / "out.nc", restart=False)
    with held, pytest.raises(InputError, match="Another job"):
        run(tmp_path)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_killed_worker_changes_nothing(tmp_path):
    (tmp_path / "stop").touch()
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster):
        assert_complete(job(tmp_path).prob.save(tmp_path / "out.zarr"))
    assert len((tmp_path / "calls").read_text()) > CHUNKS


def test_the_seasonal_chain_is_recognised_in_another_process(tmp_path):
    models, obs = xcp.tutorial.seasonal("rainfall", models=2, members=2, shape=(4, 5))
    models.to_netcdf(tmp_path / "models.nc")
    obs.to_netcdf(tmp_path / "obs.nc")
    code = """
import xarray as xr, xclimprob as xcp
from xclimprob.io.save.resuming import describe_job
ours = xcp.open_models("models.nc"), xcp.open_cube("obs.nc")
theirs = xr.open_dataarray("models.nc").chunk(time=9), xr.open_dataarray("obs.nc").chunk(lat=2)
for cv, (models, obs) in [(1, ours), (3, ours), (1, theirs)]:
    probs = models.prob.regress_downscale(obs, cv=cv).prob.mme_combine().prob.tercile_probs()
    print(describe_job(probs.to_dataset())["computation"])
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        ).split()
        for seed in "12"
    )
    assert first == second
    assert len(set(first)) == 3


def test_a_job_is_the_same_after_it_has_been_computed(tmp_path):
    models, obs = xcp.tutorial.seasonal("rainfall", models=2, members=2, shape=(4, 5))
    models.to_netcdf(tmp_path / "models.nc")
    each = xcp.open_models(tmp_path / "models.nc").prob.regress_downscale(obs.chunk(lat=2))
    forecast = each.prob.mme_combine()
    before = describe_job(forecast)
    forecast.prob.save(tmp_path / "out.nc")
    assert describe_job(forecast) == before
