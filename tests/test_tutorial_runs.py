import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.cube.roles import as_cube


def test_the_runs_are_a_standard_cube_that_ends_with_a_real_time_start():
    runs, obs = xcp.tutorial.subseasonal("rainfall", years=2, shape=(2, 3))
    xr.testing.assert_equal(as_cube(runs), runs)
    assert runs.dtype == obs.dtype == np.float32
    assert runs["start"][-1] == obs["time"][-1] + np.timedelta64(1, "D")
    assert 0.2 < (obs == 0).mean() < 0.6
    assert runs.prob.window(days=(8, 14)).mean() == pytest.approx(7 * runs.mean().item(), rel=0.1)


@pytest.mark.parametrize("horizon", [0, 14])
def test_skill_fades_as_stated(horizon):
    runs, obs = xcp.tutorial.subseasonal(
        models=1, members=40, years=3, days=7, shape=(1, 20), smoothness=0, horizon=horizon
    )
    said = runs.isel(model=0, lead=-1, lat=0, start=slice(-2)).mean("member")
    seen = obs.isel(lat=0).sel(time=said["start"] + said["lead"])
    angle = 2 * np.pi * seen["time"].dt.dayofyear.values / 365.25
    cycle = np.stack([angle**0, np.cos(angle), np.sin(angle)], 1)
    x, y = (a.values - cycle @ np.linalg.lstsq(cycle, a.values)[0] for a in (said, seen))
    expected = np.exp(-7 / horizon) if horizon else 0
    assert np.corrcoef(x.ravel(), y.ravel())[0, 1] == pytest.approx(expected, abs=0.06)
