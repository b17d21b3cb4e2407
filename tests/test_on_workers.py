"""Every method gives on worker processes what it gives in memory."""

import pytest
import xarray as xr
from distributed import Client

from tests.benchmarks.sweep_calls import CALLS
from tests.benchmarks.sweep_inputs import inputs

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

# These draw, write files, give text or train a network, all in the calling process.
LOCAL = ("plot", "report", "save", "open_", "neural", "tracks", "cmip: statement")


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        yield client


def in_bands(obj):
    return obj.chunk({"lat": 6} if "lat" in obj.dims else {})


@pytest.mark.parametrize("name", [name for name in CALLS if not name.startswith(LOCAL)])
def test_workers_agree_with_memory(client, name):
    call = CALLS[name]
    arguments = inputs(call, "region")
    lazy = [in_bands(a) if isinstance(a, xr.DataArray | xr.Dataset) else a for a in arguments]
    found = call(*lazy).compute(scheduler=client)
    xr.testing.assert_allclose(found, call(*arguments), rtol=1e-4, atol=1e-4)
