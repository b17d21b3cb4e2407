"""Files that an earlier release saved open, and give the products that it gave."""

import tarfile

import numpy as np
import pytest
import xarray as xr

from tests.released import samples

# "skill" refits these with today's default method, which has changed.
DEFAULT_METHOD = ("temperature_shrinkage", "rainfall_shrinkage", "forward")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(samples.ARCHIVE) as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def assert_as_released(found, name, folder):
    with np.load(folder / "expected.npz") as expected:
        assert {f"{name}.{key}" for key in found} == {
            k for k in expected if k.startswith(f"{name}.")
        }
        for key, values in found.items():
            if name in DEFAULT_METHOD and key.startswith("skill"):
                continue
            wanted = expected[f"{name}.{key}"]
            assert np.isfinite(wanted).any()
            np.testing.assert_allclose(values, wanted, rtol=2e-4, atol=2e-4, err_msg=key)


@pytest.mark.parametrize("name", [*samples.SEASONAL, *samples.OTHERS, "terciles"])
def test_a_released_file_gives_the_same_products(folder, name):
    assert_as_released(samples.products(name, xr.load_dataset(folder / f"{name}.nc")), name, folder)


@pytest.mark.parametrize("name", ["rainfall_ols", "temperature_cca"])
def test_a_released_file_combines_lazily_and_after_saving_again(folder, name, tmp_path):
    with xr.open_dataset(folder / f"{name}.nc", chunks={"lon": 2}) as lazy:
        again = xr.load_dataset(lazy.prob.save(tmp_path / "again.nc"))
        for forecast in (lazy, again):
            found = samples.plain(forecast.prob.mme_combine().prob.tercile_probs())
            with np.load(folder / "expected.npz") as expected:
                np.testing.assert_allclose(found, expected[f"{name}.skill"], atol=2e-4)


@pytest.mark.parametrize("chunks", [None, {"lon": 2}])
@pytest.mark.parametrize("name", DEFAULT_METHOD)
def test_a_released_default_forecast_combines_as_a_new_one(folder, name, chunks):
    models, obs = samples.hindcasts("temperature" if "temperature" in name else "rainfall")
    new = models.prob.regress_downscale(obs, cv="forward" if name == "forward" else 1)
    # Places with many dry years are now treated otherwise before the models are combined.
    alike = new.get("dry_share", xr.DataArray(0)).reset_coords(drop=True) < 1 / 3
    with xr.open_dataset(folder / f"{name}.nc", chunks=chunks) as old:
        found, wanted = (
            samples.plain(each.prob.mme_combine().prob.tercile_probs().where(alike))
            for each in (old, new)
        )
    assert np.isfinite(wanted).mean() > 0.3
    np.testing.assert_allclose(found, wanted, atol=2e-4)


def test_released_networks_forecast_the_same(folder):
    pytest.importorskip("torch")
    assert_as_released(samples.network_products(folder), "networks", folder)
