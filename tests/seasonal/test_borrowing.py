"""The default method's own properties; those that all methods share are tested with the rest."""

import weakref

import dask
import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from tests.support import no_compute
from xclimprob.engine import limits
from xclimprob.errors import InputError
from xclimprob.seasonal.methods import borrowing_summary

STUDENT = ["mu", "sigma", "dof"]


def sample(quantity="temperature", **sizes):
    return xcp.tutorial.seasonal(quantity, **{"models": 3, "members": 4, "shape": (6, 7), **sizes})


def combined(models, obs, **options):
    return models.prob.regress_downscale(obs, **options).prob.mme_combine()


def assert_same(first, second, rtol=1e-5):
    for name in STUDENT:
        np.testing.assert_allclose(first[name].transpose(*second[name].dims), second[name], rtol)


def rpss(forecast, **options):
    return forecast.prob.skill(scores=["rpss"], **options)["rpss"]


def coverage(forecast):
    return forecast.prob.calibration(scores="coverage", levels=0.9)["coverage"].values


def independent_cells(correlation, seed, years=30):
    """A model and observations on a 2° grid, with the given correlation in each cell."""
    noise = np.random.default_rng(seed).standard_normal((2, years, *np.shape(correlation)))
    lat, lon = (2.0 * np.arange(size) for size in np.shape(correlation))
    coords = {"time": np.arange(2020 - years, 2020), "lat": lat, "lon": lon}
    observed = correlation * noise[0] + np.sqrt(1 - np.square(correlation)) * noise[1]
    return [xr.DataArray(values, coords, name="t2m") for values in (noise[0], observed)]


@pytest.mark.parametrize("quantity", ["temperature", "rainfall"])
@pytest.mark.parametrize("cv", [1, 5, "forward"])
def test_no_left_out_year_leaks_through_neighbours_or_patterns(quantity, cv):
    models, obs = sample(quantity)
    obs[3:9, :2] = np.nan
    left_out = {1: [20], 5: range(18, 23), "forward": range(20, 30)}[cv]
    changed = obs.copy()
    changed[list(left_out)] = 100 * obs[0] + 7
    before, after = (models.prob.regress_downscale(y, cv=cv) for y in (obs, changed))
    assert_same(after.isel(time=20), before.isel(time=20))
    assert_same(after.prob.mme_combine().isel(time=20), before.prob.mme_combine().isel(time=20))
    assert not np.allclose(after["mu"].isel(time=-1), before["mu"].isel(time=-1))


def test_a_left_out_year_is_forecast_as_if_it_had_not_been_observed():
    models, obs = sample()
    expected = combined(models, obs).isel(time=11)
    assert_same(combined(models, obs.drop_isel(time=11)).isel(time=11), expected)
    blank = obs.where(obs["time"] != obs["time"][11])
    assert_same(combined(models, blank, cv=5).isel(time=11), expected)


@pytest.mark.filterwarnings("ignore::xclimprob.errors.DataWarning")
def test_a_wild_real_time_forecast_changes_no_other_year():
    models, obs = sample(real_time=2)
    wild = models.copy()
    wild[{"time": -2}] *= 1000
    result = combined(wild, obs)
    assert_same(result.drop_isel(time=-2), combined(models, obs).drop_isel(time=-2))


@pytest.mark.parametrize(
    "selection",
    [{"time": -1}, {"time": [9, 4]}, {"lat": 2, "lon": 3}, {"lon": slice(1, 3), "time": 5}],
)
def test_selecting_before_combining_changes_nothing(selection):
    models, obs = sample("rainfall")
    forecast = models.prob.regress_downscale(obs, cv=3)
    assert_same(
        forecast.isel(selection).prob.mme_combine(), forecast.prob.mme_combine().isel(selection)
    )


def test_masking_storing_and_joining_keep_what_is_borrowed(tmp_path):
    models, obs = sample()
    forecast = models.prob.regress_downscale(obs)
    expected = forecast.prob.mme_combine()
    north = obs["lat"] > 20
    assert_same(forecast.where(north).prob.mme_combine(), expected.where(north))
    forecast.to_netcdf(tmp_path / "forecast.nc")
    assert_same(xr.load_dataset(tmp_path / "forecast.nc").prob.mme_combine(), expected)
    singles = [models.sel(model=name).prob.regress_downscale(obs) for name in models["model"]]
    joined = xr.concat(singles, "model", data_vars="all", coords="different", compat="equals")
    assert_same(joined.prob.mme_combine(), expected)
    # This keeps only the first model's training data.
    joined = xr.concat(singles, "model", data_vars="all", coords="minimal", compat="override")
    with pytest.raises(InputError, match='coords="different" and compat="equals"'):
        joined.prob.mme_combine()
    with pytest.raises(InputError, match="without drop=True"):
        forecast.isel(lat=0, drop=True).prob.mme_combine()


def test_a_model_drops_out_where_it_is_missing_or_has_no_weight():
    models, obs = sample()
    expected = combined(models.isel(model=[0, 2]), obs)
    forecast = models.prob.regress_downscale(obs)
    assert_same(forecast.prob.mme_combine(weights=[1, 0, 1]), expected)
    assert_same(forecast.isel(model=[2, 0]).prob.mme_combine(), expected)
    models[{"model": 1, "time": -1}] = np.nan
    assert_same(combined(models, obs).isel(time=-1), expected.isel(time=-1))
    assert_same(forecast.isel(model=[0]).prob.mme_combine(), forecast.isel(model=0))


@pytest.mark.parametrize("held", [0, 2**30])
def test_sampled_domains_are_lazy_and_ignore_chunks_and_direction(monkeypatch, held):
    monkeypatch.setattr(borrowing_summary, "SAMPLE_SIZE", 20)
    monkeypatch.setattr(limits, "HELD", held)
    models, obs = sample(shape=(8, 10))
    expected = combined(models, obs)
    with no_compute():
        lazy = combined(models.chunk(lat=3, time=17), obs.chunk(lon=4))
    assert_same(lazy.compute(), expected)
    turned = [a.isel(lat=slice(None, None, -1)).transpose("lon", ...) for a in (models, obs)]
    assert_same(combined(*turned).sortby("lat"), expected)


def test_a_save_reads_a_large_lazy_cube_twice_and_never_holds_it(monkeypatch, tmp_path):
    monkeypatch.setattr(borrowing_summary, "SAMPLE_SIZE", 100)
    monkeypatch.setattr(limits, "HELD", 0)
    models, obs = sample(shape=(40, 16))
    models, blocks, held = models.isel(member=0), [], []

    def read(block):
        block = block.copy()
        blocks.append(weakref.ref(block))
        held.append(sum(alive() is not None for alive in blocks))
        return block

    lazy = models.chunk(lat=1)
    lazy = lazy.copy(data=lazy.data.map_blocks(read, meta=np.empty((0,) * 4, np.float32)))
    with dask.config.set(scheduler="synchronous"):
        combined(lazy, obs)["mu"].prob.save(tmp_path / "mu.nc")
    assert len(blocks) <= 2 * 40
    assert max(held) <= 4


def test_each_lead_of_one_season_borrows_by_itself():
    (near, obs), far = sample(), sample(seed=1)[0]
    leads = xr.concat([near, far.assign_coords(lead=13)], "lead", coords="minimal")
    for cv in (1, "forward"):
        both = combined(leads, obs, cv=cv)
        assert_same(both.sel(lead=13), combined(leads.sel(lead=13), obs, cv=cv))
        assert_same(both.sel(lead=1), combined(near, obs, cv=cv))


def test_longitude_convention_does_not_matter_across_the_date_line():
    models, obs = sample()
    east = [a.assign_coords(lon=a["lon"] + 100) for a in (models, obs)]
    west = [a.assign_coords(lon=(a["lon"] + 180) % 360 - 180) for a in east]
    assert_same(combined(*west), combined(*east))


@pytest.mark.parametrize("place", ["station", "region"])
def test_stations_and_regions_without_coordinates_borrow_too(place):
    models, obs = sample(correlation=0.45, shape=(12, 12), smoothness=1)
    flat = [a.stack({place: ["lat", "lon"]}).reset_index(place) for a in (models, obs)]
    if place == "region":
        models, obs = (a.drop_vars(["lat", "lon"]) for a in flat)
    else:
        obs = flat[1]
    assert rpss(combined(models, obs)) > rpss(combined(models, obs, neighbourhood=0)) + 0.005


def test_a_single_series_gains_from_the_trend():
    model, obs = (
        a.rename(lat="case", lon="draw") for a in independent_cells(np.zeros((20, 20)), 0)
    )
    obs = obs + 0.08 * (obs["time"] - 2005)
    forecast = model.prob.regress_downscale(obs)
    assert "neighbour" not in forecast.dims
    assert rpss(forecast, dim=...) > 0.1
    assert 0.88 < coverage(forecast).mean() < 0.92


def test_weak_skill_that_is_shared_is_found():
    model, obs = independent_cells(np.full((24, 24), 0.3), 1)
    assert rpss(model.prob.regress_downscale(obs)) > 0.043  # the true slope gives 0.049


def test_skill_stays_in_its_own_region():
    correlation = np.zeros((30, 30))
    correlation[:, :15] = 0.5
    model, obs = independent_cells(correlation, 2)
    forecast = model.prob.regress_downscale(obs)
    assert rpss(forecast.isel(lon=slice(None, 10))) > 0.125
    assert rpss(forecast.isel(lon=slice(20, None))) > -0.01


@pytest.mark.parametrize(("rule", "exception"), [(0.0, 0.8), (0.8, 0.0)])
def test_a_cell_unlike_its_neighbours_keeps_its_own_forecast(rule, exception):
    correlation = np.full((40, 40), rule)
    correlation[::5, ::5] = exception
    model, obs = independent_cells(correlation, 3)
    apart = {"lat": slice(None, None, 5), "lon": slice(None, None, 5)}
    borrowed, alone = (
        model.prob.regress_downscale(obs, neighbourhood=n).isel(apart) for n in (10, 0)
    )
    assert rpss(borrowed) > rpss(alone) - 0.03
    assert 0.86 < coverage(borrowed) < 0.93


def test_a_teleconnection_is_found_where_the_local_value_has_no_skill():
    model, obs = independent_cells(np.zeros((16, 16)), 4)
    index = xr.DataArray(np.random.default_rng(5).standard_normal(30), obs["time"].coords)
    model, obs = model + 1.5 * index * (model["lon"] < 10), obs - index * (obs["lon"] > 20)
    assert rpss(model.prob.regress_downscale(obs).sel(lon=slice(21, None))) > 0.2


@pytest.mark.parametrize("quantity", ["temperature", "rainfall"])
def test_ragged_models_and_gappy_observations_stay_calibrated(quantity):
    models, obs = sample(quantity, correlation=0.9, shape=(24, 24), smoothness=1)
    whole = rpss(combined(models, obs))
    models[{"model": 0, "time": slice(20, None)}] = np.nan
    models[{"model": 1, "time": slice(None, 10)}] = np.nan
    forecast = combined(models, obs.where(np.random.default_rng(0).random(obs.shape) > 0.1))
    assert rpss(forecast) > whole - 0.06
    wet = forecast.isel(lat=slice(None, 12))
    assert 0.88 < coverage(wet) < 0.92


def test_the_budget_adds_up():
    models, obs = sample()
    models[{"time": -1, "member": slice(2, None)}] = np.nan
    forecast = models.prob.regress_downscale(obs)
    budget = forecast.prob.error_budget()
    assert (budget >= 0).all() and (budget.mean(["model", "time", "lat", "lon"]) > 0).all()
    np.testing.assert_allclose(budget.sum("term"), forecast["sigma"] ** 2, 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neighbourhood": -1}, "2 to 90 degrees"),
        ({"neighbourhood": "wide"}, "2 to 90 degrees"),
        ({"neighbourhood": 5, "method": "ols"}, 'Only "shrinkage"'),
    ],
)
def test_bad_neighbourhoods_are_refused(options, message):
    models, obs = sample()
    with pytest.raises(InputError, match=message):
        models.prob.regress_downscale(obs, **options)


def test_an_index_serves_every_place():
    model, obs = independent_cells(np.zeros((12, 12)), 6)
    index = model.isel(lat=0, lon=0, drop=True).rename("nino34")
    assert rpss(index.prob.regress_downscale(obs - 0.5 * index)) > 0.09


def test_fewer_members_widen_the_forecast_enough():
    models, obs = sample(members=25, correlation=0.9, shape=(30, 30), years=45, smoothness=1)
    models[{"time": slice(30, None), "member": slice(5, None)}] = np.nan
    forecast = combined(models, obs.isel(time=slice(None, 30))).isel(time=slice(30, 45))
    bounds = forecast.prob.interval(0.9)
    held = (bounds.sel(bound="lower") <= obs) & (obs <= bounds.sel(bound="upper"))
    assert 0.88 < held.mean() < 0.92


def test_empty_and_constant_cells_stop_no_others():
    models, obs = sample()
    obs[:, 0, 0], obs[:, 0, 1], obs[4:, 0, 2] = np.nan, 3, np.nan
    models[{"lat": 0, "lon": 3}] = 1
    forecast = combined(models, obs)
    row = forecast.isel(lat=0)
    assert row["mu"].isel(lon=[0, 2]).isnull().all()
    assert (row["sigma"].isel(lon=1) == 0).all() and (row["flag"].isel(lon=[1, 3]) == 1).all()
    for name in STUDENT:
        np.testing.assert_allclose(row[name][:, 3], row[f"climatology_{name}"][:, 3], 1e-6)
    assert forecast["mu"].isel(lat=slice(1, None)).notnull().all()
