"""Files that an earlier release saved open, and give the products that it gave."""

import tarfile

import numpy as np
import pytest
import xarray as xr

from tests.released import samples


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
            wanted = expected[f"{name}.{key}"]
            assert np.isfinite(wanted).any()
            np.testing.assert_allclose(values, wanted, rtol=2e-4, atol=2e-4, err_msg=key)


@pytest.mark.parametrize("name", [*samples.SEASONAL, *samples.OTHERS, "terciles"])
def test_a_released_file_gives_the_same_products(folder, name):
    assert_as_released(samples.products(name, xr.load_dataset(folder / f"{name}.nc")), name, folder)


@pytest.mark.parametrize("name", ["rainfall_shrinkage", "temperature_cca"])
def test_a_released_file_combines_lazily_and_after_saving_again(folder, name, tmp_path):
    with xr.open_dataset(folder / f"{name}.nc", chunks={"lon": 2}) as lazy:
        again = xr.load_dataset(lazy.prob.save(tmp_path / "again.nc"))
        for forecast in (lazy, again):
            found = samples.plain(forecast.prob.mme_combine().prob.tercile_probs())
            with np.load(folder / "expected.npz") as expected:
                np.testing.assert_allclose(found, expected[f"{name}.skill"], atol=2e-4)


def test_released_networks_forecast_the_same(folder):
    pytest.importorskip("torch")
    assert_as_released(samples.network_products(folder), "networks", folder)
