"""A saved fit forecasts from real-time runs alone, as the chain would beside the hindcasts."""

import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from tests.seasonal.test_promises import LeastSquares, every_method, small
from xclimprob import DataWarning, Downscaler, InputError


def assert_as_chain(actual, expected):
    expected = expected.sel(time=actual["time"])
    for product in (lambda f: f.prob.tercile_probs(), lambda f: f.prob.interval(0.9)):
        found, wanted = (product(f).reset_coords(drop=True) for f in (actual, expected))
        assert np.isfinite(wanted).any()
        xr.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5, check_dim_order=False)


def reloaded(fit, folder):
    return Downscaler.load(fit.save(folder / "fit.nc"), method=fit.settings.estimator)


def at_stations(obs):
    points = {
        dim: xr.DataArray(obs[dim].values[:3] + 1.5, dims="station") for dim in ("lat", "lon")
    }
    return obs.sel(points, method="nearest").assign_coords(points | {"station": ["Ab", "Çe", "d"]})


def with_leads(models):
    later = models.roll(member=1).copy(data=models.values[::-1] * 1.1)
    return xr.concat([models, later.assign_coords(lead=2)], "lead", coords="minimal")


@pytest.fixture(scope="module")
def warm():
    models, obs = small("temperature")
    return Downscaler.fit(models[:, :, :-1], obs), models[:, :, -1:]


@every_method
@pytest.mark.parametrize("case", ["grid", "rain at stations", "leads"])
def test_a_reloaded_fit_gives_the_chains_forecast(options, case, tmp_path):
    models, obs = small("temperature" if case == "grid" else "rainfall")
    models = models.where((models.time < models.time[-1]) | (models.member < 4))
    obs = at_stations(obs) if "stations" in case else obs
    models, cv = (with_leads(models), "forward") if case == "leads" else (models, 3)
    fit = reloaded(Downscaler.fit(models.isel(time=slice(-1)), obs, cv=cv, **options), tmp_path)
    each = models.prob.regress_downscale(obs, cv=cv, **options)
    now = models.isel(time=-1).dropna("member", how="all")
    assert_as_chain(fit.forecast(now, None), each)
    assert_as_chain(fit.forecast(now), each.prob.mme_combine())


@pytest.mark.parametrize("method", ["shrinkage", "ols", "pcr", "cca", LeastSquares()])
def test_further_predictors(method, tmp_path):
    models, obs = small("rainfall")
    warmth = small("temperature")[0]
    more = [warmth, warmth[0, 0].mean(["lat", "lon"]).reset_coords(drop=True).rename("index")]
    past = Downscaler.fit(models[:, :, :-1], obs, method=method, predictors=more)
    fit, now = reloaded(past, tmp_path), models[:, :, -1:]
    chain = models.prob.regress_downscale(obs, method=method, predictors=more).prob.mme_combine()
    assert_as_chain(fit.forecast(now, predictors=[p.isel(time=[-1]) for p in more]), chain)
    with pytest.raises(InputError, match="as predictors="):
        fit.forecast(now)
    assert_as_chain(fit.forecast(now, predictors=more[::-1]), chain)
    with pytest.raises(InputError, match="Further predictor 1"):
        fit.forecast(now, predictors=[p.rename(None) for p in more[::-1]])


def test_a_predictor_from_other_months_is_refused(tmp_path):
    models, obs = small("temperature")
    months = xr.date_range("2000-01", "2021-05", freq="MS")
    index = xr.DataArray(np.random.default_rng(0).normal(size=len(months)), {"time": months})
    april, spring = (index.prob.season(s).prob.as_predictor("JJA") for s in ("Apr", "FMA"))
    fit = reloaded(Downscaler.fit(models, obs, predictors=[april]), tmp_path)
    with pytest.raises(InputError, match="is from FMA"):
        fit.forecast(models[:, :, -1:], predictors=[spring])
    with pytest.raises(InputError, match="is from FMA"):
        Downscaler.fit(april, obs).forecast(spring[-1:])


def test_unnamed_anomalies_of_rain_and_part_of_a_field_are_refused():
    models, obs = small("rainfall")
    fit, now = Downscaler.fit(models[:, :, :-1], obs, method="pcr"), models[:, :, -1:]
    with pytest.raises(InputError, match="negative rain"):
        fit.forecast(now.copy(data=now - models.mean(["member", "time"])))
    with pytest.raises(InputError, match="covers 40%"):
        fit.forecast(now.isel(lon=[0, 1]))


@every_method
def test_a_late_model_drops_out(options):
    models, obs = small("rainfall")
    # The fit has seen the year, which must leave no trace of the late model in it.
    fit, without = Downscaler.fit(models, obs, **options), models.copy()
    without[0, :, -1] = np.nan
    chain = without.prob.regress_downscale(obs, **options).prob.mme_combine()
    assert_as_chain(fit.forecast({"model_2": models[1, :, -1]}), chain)
    assert_as_chain(fit.forecast(without[:, :, -1:]), chain)


def test_files_in_other_units_and_on_another_grid(tmp_path):
    models, obs = small("temperature")
    for name, model in zip(["alpha", "beta"], models.drop_vars("model"), strict=True):
        model[:, :-1].to_netcdf(tmp_path / f"{name}_hindcast.nc")
        kelvin = (model[:, -1:] + 273.15).assign_attrs(units="K")
        kelvin.assign_coords(lon=kelvin.lon + 2).to_netcdf(tmp_path / f"{name}_2021.nc")
    fit = Downscaler.fit(xcp.open_models(tmp_path / "*_hindcast.nc"), obs)
    chain = xcp.open_models(tmp_path / "*.nc").prob.regress_downscale(obs).prob.mme_combine()
    chain = chain.compute()
    for path in tmp_path.glob("*_hindcast.nc"):
        path.unlink()
    assert fit.models == ["alpha", "beta"]
    assert_as_chain(fit.forecast(tmp_path / "*_2021.nc"), chain)
    late = fit.forecast({"beta": tmp_path / "beta_2021.nc"}, None)
    assert late["mu"].notnull().any(["time", "lat", "lon"]).values.tolist() == [False, True]


def test_monthly_leads_are_aggregated_to_the_fitted_season(tmp_path):
    obs = small("rainfall")[1]
    starts = xr.date_range("2005-05", periods=17, freq="12MS")
    labels = {"start": starts, "lead": range(5), "member": range(3), "lat": obs.lat, "lon": obs.lon}
    values = np.random.default_rng(0).gamma(3, size=[len(label) for label in labels.values()])
    runs = xr.DataArray(values, labels, list(labels), "pr", {"units": "mm/day"})
    runs["lead"].attrs["units"] = "months"
    chain = runs.prob.regress_downscale(obs, method="ols").prob.mme_combine()
    for past in (runs[:-1], runs[:-1].prob.season("JJA")):
        fit = reloaded(Downscaler.fit(past, obs, method="ols"), tmp_path)
        assert_as_chain(fit.forecast(runs[-1:]), chain)
        with pytest.raises(InputError, match="same season, start month and lead"):
            fit.forecast(runs[-1:].assign_coords(start=starts[-1:].shift(-1, "MS")))


MISTAKES = {
    "at lead 2": lambda now: now.assign_coords(lead=2),
    "states no start or lead": lambda now: now.drop_vars("lead"),
    "is for JAS": lambda now: now.assign_coords(time=now.indexes["time"].shift(1, "MS")),
    "is for Jun": lambda now: now.assign_coords(months=1),
    "disagree in units": lambda now: now.assign_attrs(units="m/s"),
    "holds anomalies": lambda now: now.assign_attrs(long_name="temperature anomaly"),
    "same variable": lambda now: (
        now.rename("sst")
        .drop_attrs(deep=False)
        .assign_attrs(
            now.attrs, long_name="sea surface temperature", standard_name="sea_surface_temperature"
        )
    ),
    "lies along": lambda now: now.mean(["lat", "lon"]),
    "no model 'other'": lambda now: now.assign_coords(model=["model_1", "other"]),
    "only missing values": lambda now: now.where(False),
    "hold nothing": lambda now: now[:0],
    "same domain|overlap|outside": lambda now: now.assign_coords(lon=now.lon + 150),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_runs_that_do_not_belong_are_refused(warm, message):
    fit, now = warm
    with pytest.raises(InputError, match=message):
        fit.forecast(MISTAKES[message](now))


def test_doubtful_runs_warn(warm):
    fit, now = warm
    with pytest.warns(DataWarning, match="no members"):
        fit.forecast(now.mean("member"))
    with pytest.warns(DataWarning, match="far outside"):
        fit.forecast(now.copy(data=now.values + 40))


def test_a_fit_owns_its_values():
    models, obs = (cube.copy() for cube in small("temperature"))
    fit, now = Downscaler.fit(models, obs), models[:, :, -1:].copy()
    expected = fit.forecast(now, None).copy(deep=True)
    models[:], obs[:] = 0, 0
    for variable in fit.forecast(now, None).variables.values():
        if variable.ndim > 1:
            variable.values[...] = 0
    xr.testing.assert_identical(fit.forecast(now, None), expected)


def test_too_few_years_are_refused_when_fitting():
    models, obs = small("temperature")
    with pytest.raises(InputError, match="Too few years"):
        Downscaler.fit(models[:, :, :4], obs)


def test_other_files_are_refused(warm, tmp_path):
    fit, now = warm
    whole = fit.save(tmp_path / "fit.nc").read_bytes()
    (tmp_path / "cut.nc").write_bytes(whole[: len(whole) // 2])
    now.to_netcdf(tmp_path / "run.nc")
    for name in ("cut.nc", "run.nc"):
        with pytest.raises(InputError, match="not a whole file from Downscaler"):
            Downscaler.load(tmp_path / name)
    xr.Dataset(attrs={"xclimprob_downscaler_format": 99}).to_netcdf(tmp_path / "later.nc")
    with pytest.raises(InputError, match="upgrade xclimprob"):
        Downscaler.load(tmp_path / "later.nc")


def test_a_failed_save_leaves_the_earlier_file(warm, tmp_path, monkeypatch):
    whole = warm[0].save(tmp_path / "fit.nc").read_bytes()

    def fail(tree, path, **options):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail)
    with pytest.raises(KeyboardInterrupt):
        warm[0].save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [whole]
