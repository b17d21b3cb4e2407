import os

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.engine import limits
from xclimprob.engine.sources import source_of, thinned
from xclimprob.io.open import netcdf_store
from xclimprob.io.open.gridded import open_gridded
from xclimprob.io.open.netcdf_classic import needed_length
from xclimprob.seasonal.methods import borrowing_summary


@pytest.fixture(autouse=True)
def small_files_count(monkeypatch):
    monkeypatch.setattr(netcdf_store, "_SMALLEST_VARIABLE", 1000)


def write(path, shape, dtype="f4", written=..., seed=0, **options):
    dims = tuple("abcd"[: len(shape)])
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in zip(dims, shape, strict=True):
            file.createDimension(dim, size)
        values = np.random.default_rng(seed).integers(-999, 999, shape)
        file.createVariable("v", dtype, dims, **options)[written] = values[written]


def random_index(rng, size):
    first, last = np.sort(rng.integers(0, size + 1, 2))
    choices = [
        slice(None),
        slice(first, last),
        slice(first, None, 3),
        slice(None, None, -2),
        int(rng.integers(size)),
        rng.integers(0, size, 4),
    ]
    return choices[rng.integers(len(choices))]


@pytest.mark.parametrize(
    ("shape", "options", "direct"),
    [
        ((5, 4, 9, 300), {}, True),
        ((5, 4, 9, 300), {"chunksizes": (1, 1, 9, 300)}, True),
        ((5, 4, 9, 300), {"chunksizes": (2, 3, 4, 300), "dtype": "f8"}, True),
        ((7, 40, 20), {"chunksizes": (3, 40, 20), "dtype": "i2", "fill_value": 5}, True),
        ((7, 40, 20), {"dtype": ">f4", "endian": "big"}, True),
        ((900,), {}, True),
        ((7, 40, 20), {"chunksizes": (1, 40, 20), "written": slice(3), "fill_value": -1}, True),
        ((7, 40, 20), {"written": slice(0), "fill_value": -1}, True),
        ((5, 4, 9, 300), {"chunksizes": (1, 1, 9, 100)}, False),
        ((7, 40, 20), {"zlib": True}, False),
        ((5, 4, 9, 300), {"zlib": True, "chunksizes": (2, 3, 4, 170)}, False),
        ((7, 60, 50), {"zlib": True, "shuffle": False, "chunksizes": (2, 60, 50)}, False),
        ((7, 60, 50), {"zlib": True, "chunksizes": (2, 60, 50), "written": slice(3)}, False),
        ((7, 40, 20), {"fletcher32": True}, False),
    ],
)
def test_any_selection_equals_the_netcdf_librarys(tmp_path, shape, options, direct):
    path, rng = tmp_path / "v.nc", np.random.default_rng(1)
    write(path, shape, **options)
    expected = xr.load_dataset(path)["v"]
    with open_gridded(str(path), "netcdf4") as found:
        assert found["v"].encoding.get("direct", False) == direct
        for _ in range(40):
            key = tuple(random_index(rng, size) for size in shape)
            xr.testing.assert_equal(found["v"][key], expected[key])


def test_a_rewritten_file_is_not_read_at_its_old_positions(tmp_path):
    path = tmp_path / "v.nc"
    write(path, (7, 40, 20))
    with open_gridded(str(path), "netcdf4") as found:
        found["v"][0].load()
    write(path, (7, 40, 20), seed=1, chunksizes=(2, 40, 20))
    with open_gridded(str(path), "netcdf4") as found:
        xr.testing.assert_equal(found["v"], xr.load_dataset(path)["v"])


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_file_replaced_after_opening_is_not_read_with_the_old_scale(tmp_path, kind):
    _, obs = xcp.tutorial.seasonal()
    for name, scale in (("obs.nc", 0.1), ("new.nc", 0.01)):
        packing = {"dtype": "i2", "scale_factor": scale, "_FillValue": -9999}
        obs.to_netcdf(tmp_path / name, format=kind, encoding={obs.name: packing})
    os.utime(tmp_path / "obs.nc", (0, 0))
    opened = xcp.open_cube(tmp_path / "obs.nc")
    (tmp_path / "new.nc").replace(tmp_path / "obs.nc")
    with pytest.raises(xcp.InputError, match=r"obs\.nc.*has changed"):
        opened.compute()


def test_an_unlimited_axis_in_the_middle_is_read_in_the_newest_layout(tmp_path):
    values = np.random.default_rng(0).random((7, 30, 300))
    with h5py.File(tmp_path / "v.nc", "w", libver=("v110", "v110")) as file:
        file.create_dataset("v", data=values, chunks=(2, 8, 300), maxshape=(7, None, 300))
    with open_gridded(str(tmp_path / "v.nc"), "netcdf4") as found:
        np.testing.assert_array_equal(found["v"], values)


def test_a_link_to_another_file_is_followed(tmp_path):
    values = np.random.default_rng(0).random((7, 300))
    with h5py.File(tmp_path / "other.nc", "w") as other, h5py.File(tmp_path / "v.nc", "w") as file:
        other["v"], file["v"] = values, -values
        file["linked"] = h5py.ExternalLink(tmp_path / "other.nc", "v")
    with open_gridded(str(tmp_path / "v.nc"), "netcdf4") as found:
        np.testing.assert_array_equal(found["linked"], values)


@pytest.fixture
def hindcast_files(tmp_path, monkeypatch):
    """One file for each start, as the real ones come, and many bands of places."""
    monkeypatch.setattr(limits, "CHUNK", 20_000)
    monkeypatch.setattr(limits, "STRETCH", 1)
    models, obs = xcp.tutorial.seasonal("rainfall", models=2, members=3, shape=(32, 20))
    for name in range(2):
        for start in range(0, models.sizes["time"], 11):
            part = models.isel(model=name, time=slice(start, start + 11), drop=True)
            part.to_netcdf(tmp_path / f"gcm{name}_{start}.nc")
    names = {n: str(tmp_path / f"gcm{i}_*.nc") for i, n in enumerate(models["model"].values)}
    return xcp.open_models(names), models, obs


@pytest.mark.parametrize("same_grid", [True, False])
def test_reading_in_windows_and_samples_changes_no_forecast(hindcast_files, monkeypatch, same_grid):
    opened, models, obs = hindcast_files
    monkeypatch.setattr(limits, "HELD", 0)
    monkeypatch.setattr(borrowing_summary, "SAMPLE_SIZE", 100)
    obs = obs if same_grid else obs.coarsen(lat=2, lon=2).mean()
    found, expected = (m.prob.regress_downscale(obs).prob.mme_combine() for m in (opened, models))
    layers = " ".join(map(str, found["mu"].data.dask))
    assert "windows-open" in layers
    assert "thinned" in layers
    for name in ("mu", "sigma"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4)


def test_only_untouched_values_are_read_from_their_source(hindcast_files):
    opened, models, _ = hindcast_files
    assert source_of(opened.rename(lat="y").assign_attrs(units="mm")) is not None
    for changed in (opened * 2, opened.isel(lat=slice(3)), opened.transpose(), opened.persist()):
        assert source_of(changed) is None
    strides = {"lat": slice(1, None, 5), "lon": slice(2, None, 3)}
    np.testing.assert_array_equal(thinned(opened, strides), models.isel(strides))


def test_a_file_cut_short_after_opening_is_named(hindcast_files, tmp_path):
    opened, *_ = hindcast_files
    path = tmp_path / "gcm1_11.nc"
    path.write_bytes(path.read_bytes()[:-20_000])
    with pytest.raises(xcp.InputError, match=r"gcm1_11\.nc.*has changed"):
        opened.compute()


def test_a_damaged_compressed_chunk_is_named(tmp_path):
    path = tmp_path / "obs.nc"
    _, obs = xcp.tutorial.seasonal(shape=(32, 20))
    obs.to_netcdf(path, encoding={obs.name: {"zlib": True}})
    content = bytearray(path.read_bytes())
    content[-5000:-4900] = bytes(100)
    path.write_bytes(content)
    with pytest.raises(xcp.InputError, match=r"obs\.nc.*decompressed"):
        xcp.open_cube(path).compute()


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [False, True])
@pytest.mark.parametrize("dtypes", [["f4"], ["i2"], ["i1", "f8", "i2", "f4"]])
def test_classic_files_equal_the_netcdf_librarys(tmp_path, form, unlimited, dtypes):
    path, rng, shape = tmp_path / "v.nc", np.random.default_rng(1), (5, 41, 33)
    with netCDF4.Dataset(path, "w", format=form) as file:
        for dim, size in zip("abc", shape, strict=True):
            file.createDimension(dim, None if unlimited and dim == "a" else size)
        for dtype in dtypes:
            file.createVariable(dtype, dtype, tuple("abc"))[:] = rng.integers(-99, 99, shape)
    expected = xr.load_dataset(path, engine="netcdf4")
    with open_gridded(str(path), "netcdf4") as found:
        for name in dtypes * 10:
            key = tuple(random_index(rng, size) for size in shape)
            xr.testing.assert_equal(found[name][key], expected[name][key])
            assert found[name][key].values.dtype == name
    assert 0 <= path.stat().st_size - needed_length(str(path)) < 4
