import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp
from tests.verify.samples import EDGES, assert_close, gaussian, hindcasts, probabilities

ENSEMBLE, OBS = hindcasts()
NORMAL, MEAN = gaussian(ENSEMBLE), ENSEMBLE.mean("member")
PROBS = probabilities(NORMAL)
LABELLED = PROBS.assign_coords(category=["below", "normal", "above"])


@pytest.mark.parametrize(
    "written",
    [
        100 * PROBS,
        LABELLED.sortby("category"),
        PROBS.assign_coords(category=["BN", "NN", "AN"])[::-1].rename(category="Tercile"),
        PROBS.assign_coords(category=["Below normal", "Near normal", "Above normal"])[::-1],
        LABELLED.to_dataset("category"),
        PROBS.assign_coords(category=[1, 2, 3])[::-1].rename(category="C"),
        LABELLED[::-1].rename(category="outcome"),
        PROBS.assign_coords(category=["prob_below", "prob_norm", "prob_above"])[::-1].to_dataset(
            "category"
        ),
        PROBS.assign_coords(category=["tercile_1", "tercile_2", "tercile_3"])[[1, 2, 0]],
    ],
)
def test_probabilities_score_the_same_however_they_are_written(written):
    xr.testing.assert_allclose(written.prob.skill(OBS), PROBS.prob.skill(OBS))


@pytest.mark.parametrize("wrong", [0.5 * PROBS, PROBS.where(PROBS > 0.1, -999), PROBS[:2]])
def test_what_is_not_probabilities_is_refused(wrong):
    with pytest.raises(xcp.InputError, match="add up to 1 or to 100"):
        wrong.prob.skill(OBS)


def test_the_probability_of_one_event_is_scored_as_such():
    chance, happened = NORMAL.prob.exceedance(0.5), OBS > 0.5
    expected = ((chance - happened) ** 2).mean("time")
    bare = chance.drop_attrs().rename(None)
    for forecast, obs, edges in [
        (chance, OBS, [0.5]),
        (NORMAL.prob.cdf(0.5), OBS, [0.5]),
        (bare, happened, None),
        ((100 * bare).assign_attrs(units="%"), happened, None),
    ]:
        scores = forecast.prob.skill(obs, edges=edges, dim="time")
        assert_close(scores["brier"].sel(category="above"), expected)
    with pytest.raises(xcp.InputError, match="probability of one event"):
        chance.prob.skill(OBS)


def test_members_may_be_true_or_false():
    members, obs = ENSEMBLE.assign_attrs(units="degC"), OBS.assign_attrs(units="K")
    expected = ENSEMBLE.prob.skill(OBS, scores="brier", edges=[0.5])["brier"]
    assert_close((members > 0.5).prob.skill(obs > 0.5, scores="brier")["brier"], expected, 1e-6)
    for amounts in (members, NORMAL):
        with pytest.raises(xcp.InputError, match="true or false"):
            amounts.prob.skill(obs > 0.5)


def test_an_array_of_quantiles_is_a_forecast():
    quantiles = NORMAL.prob.quantile([0.1, 0.3, 0.5, 0.7, 0.9])
    expected = xr.Dataset({"value": quantiles}).prob.skill(OBS)
    xr.testing.assert_allclose(quantiles.prob.skill(OBS), expected)


def test_a_model_and_a_longer_record_are_categorised_by_the_same_years():
    warming = OBS + 0.3 * (OBS["time"] - 1991)
    perfect = warming[-12:] + 5
    for forecast in (perfect, perfect.expand_dims(member=2).prob.tercile_probs()):
        assert forecast.prob.skill(warming, scores="rpss")["rpss"] > 0.9


def test_a_reference_may_be_constant():
    expected = 1 - ((MEAN - OBS) ** 2).sum("time") / (OBS**2).sum("time")
    for reference in (0, 0 * OBS.mean("time")):
        assert_close(MEAN.prob.skill(OBS, reference=reference, dim="time")["msss"], expected)


def test_dimensions_can_be_named_by_their_roles():
    forecast, obs = (x.rename(lat="latitude") for x in (MEAN, OBS))
    assert forecast.prob.skill(obs, scores="rmse", dim=["time", "lat"])["rmse"].dims == ("lon",)


def test_probabilities_of_other_categories_keep_their_levels():
    forecast = ENSEMBLE.prob.regress_downscale(OBS)
    levels = (0.1, 0.5, 0.8)
    probs = forecast.prob.tercile_probs(levels=levels)
    expected = forecast.prob.skill(categories=levels)
    assert_close(probs.prob.skill(OBS)["rpss"], expected["rpss"])
    assert expected.sizes["category"] == 4
    assert expected["groc"] > 0.6


def test_the_dry_mask_leaves_out_categorical_cases():
    obs = OBS + xr.where(OBS["lon"] > 0, 10, 0)
    masked = ENSEMBLE.prob.skill(obs, scores="rpss", dry=5)
    assert_close(masked["rpss"], ENSEMBLE[..., 1:].prob.skill(obs[..., 1:], scores="rpss")["rpss"])


def test_units_are_converted_to_the_observations():
    celsius, kelvin = OBS.assign_attrs(units="degC"), (ENSEMBLE + 273.15).assign_attrs(units="K")
    ours = kelvin.prob.skill(celsius)
    xr.testing.assert_allclose(ours, ENSEMBLE.prob.skill(OBS))
    assert ours["rmse"].attrs["units"] == "degC"
    forecast = ENSEMBLE.prob.regress_downscale(celsius)
    in_kelvin = forecast.prob.skill((OBS + 273.15).assign_attrs(units="K"))
    xr.testing.assert_allclose(in_kelvin, forecast.prob.skill())


def test_units_that_cannot_meet_leave_only_the_unit_free_scores():
    heights, celsius = ENSEMBLE.assign_attrs(units="m"), OBS.assign_attrs(units="degC")
    with pytest.warns(xcp.DataWarning, match="'m' cannot be converted to 'degC'"):
        ours = heights.prob.skill(celsius)
    assert {"rpss", "pearson"} <= set(ours)
    assert {"rmse", "crps", "msss"}.isdisjoint(ours)
    with pytest.raises(xcp.InputError, match=r"Cannot work out rmse.*units"):
        heights.prob.skill(celsius, scores="rmse")


def test_times_are_matched_by_their_labels():
    ours = MEAN[2:].prob.skill(OBS[:-3].sortby("time", ascending=False), dim="time")
    assert_close(ours["mae"], abs(MEAN - OBS)[2:-3].mean("time"))
    assert (ours["count"] == 19).all()
    renamed = MEAN.rename(time="year").prob.skill(OBS, dim="year", scores="mae")
    assert_close(renamed["mae"], abs(MEAN - OBS).mean("time"))


def test_monthly_observations_are_averaged_to_the_forecast_season():
    starts = pd.to_datetime([f"{year}-06-01" for year in OBS["time"].values])
    months = pd.date_range("1991-01", periods=24 * 12, freq="MS")
    monthly = OBS.isel(time=np.arange(24 * 12) // 12).assign_coords(time=months)
    monthly = monthly + 100 * (abs(monthly["time.month"] - 7) > 1)
    ours = MEAN.assign_coords(time=starts, months=3).prob.skill(monthly, scores="rmse")
    assert_close(ours["rmse"], MEAN.prob.skill(OBS)["rmse"])


def test_a_seasonal_cycle_is_not_skill():
    months = pd.date_range("1991-01", periods=240, freq="MS")
    rng, cycle = np.random.default_rng(0), 10 * np.sin(np.arange(240) * np.pi / 6)
    forecast, obs = (xr.DataArray(cycle + rng.normal(size=240), {"time": months}) for _ in "ab")
    ours = forecast.prob.skill(obs)
    assert ours["msss"] < 0
    assert abs(ours["groc"] - 0.5) < 0.1
    assert obs.prob.skill(obs)["two_afc"] > 0.9


def test_a_constant_forecast_discriminates_nothing():
    constant = xr.Dataset({"mu": 0 * OBS, "sigma": 1.0})
    ours = constant.prob.skill(OBS, scores=["roc_area", "groc"], dim="time")
    assert (ours.to_dataarray() == 0.5).all()


def test_sample_edges_lend_a_downscaled_forecast_no_discrimination():
    ensemble, obs = hindcasts(shape=(20, 20), members=2, signal=0)
    ours = ensemble.prob.regress_downscale(obs).prob.skill(scores="roc_area", climatology="sample")
    assert (ours["roc_area"] < 0.525).all()


def test_members_moved_to_a_finer_grid_in_bands_score_the_same(monkeypatch):
    fine = OBS.interp(lat=np.linspace(-10, 70, 9), lon=np.linspace(0, 15, 7))
    fine = fine.assign_coords(lon=fine["lon"] * 3)  # the last columns lie beyond the forecast
    stations = fine.stack(station=["lat", "lon"]).reset_index("station")
    records = fine, fine.transpose("lon", ...), fine.chunk(lon=1), stations
    expected = [ENSEMBLE.prob.skill(obs, dim="time", scores=["rpss", "crps"]) for obs in records]
    monkeypatch.setattr("xclimprob.engine.limits.BATCH", 1)
    monkeypatch.setattr("xclimprob.engine.limits.CHUNK", 5_000)
    for obs, whole in zip(records, expected, strict=True):
        ours = ENSEMBLE.prob.skill(obs, dim="time", scores=["rpss", "crps"])
        assert bool(ours.chunks) == bool(obs.chunks)
        xr.testing.assert_allclose(ours.compute(), whole.compute())


def test_scores_name_a_quantity_that_has_no_units():
    forecast = ENSEMBLE.prob.regress_downscale(OBS.drop_attrs().rename("flow"))
    assert forecast.prob.skill(scores="rmse").attrs["quantity"] == "flow"


def test_stations_read_the_grid():
    at = {dim: xr.DataArray(i, dims="station") for dim, i in (("lat", [0, 2]), ("lon", [3, 1]))}
    stations = OBS.isel(at).assign_coords(station=["a", "b"])
    for forecast in (ENSEMBLE, NORMAL, PROBS):
        ours = forecast.prob.skill(stations, dim="time", scores="rpss")
        assert_close(ours["rpss"], forecast.prob.skill(OBS, dim="time")["rpss"].isel(at))
        assert ours["station"].values.tolist() == ["a", "b"]


def test_scores_commute_with_selecting_a_year_or_a_place():
    forecast = ENSEMBLE.prob.regress_downscale(OBS)
    yearly = forecast.prob.skill(dim=["lat", "lon"], scores=["rpss", "crpss"])
    one = forecast.sel(time=2000).prob.skill(scores=["rpss", "crpss"])
    assert_close(one.to_dataarray(), yearly.sel(time=2000).to_dataarray())
    for whole in (forecast, ENSEMBLE):
        cell = whole.isel(lat=1, lon=2).prob.skill(OBS)
        assert_close(cell["crpss"], whole.prob.skill(OBS, dim="time")["crpss"][1, 2])


def test_arrays_without_times_are_paired_by_position():
    ours = MEAN.isel(time=0, drop=True).prob.skill(OBS.isel(time=0, drop=True), weights=False)
    assert_close(ours["mae"], abs(MEAN - OBS)[0].mean())
    assert "rpss" not in ours


@pytest.mark.parametrize(
    ("forecast", "obs", "options", "message"),
    [
        (MEAN, None, {}, "carries no observations"),
        (MEAN, OBS.values, {}, "must be an xarray DataArray"),
        (MEAN, ENSEMBLE, {}, "not swapped"),
        (MEAN, OBS.assign_coords(time=OBS["time"] + 100), {}, "No overlap in time"),
        (MEAN, OBS.mean(["lat", "lon"]), {}, "observations have no place"),
        (MEAN.isel(time=[0, 0, 1]), OBS, {}, "(?i)repeat"),
        (MEAN, OBS, {"scores": "rmes"}, "Did you mean 'rmse'"),
        (MEAN, OBS, {"scores": "spread"}, "single value"),
        (MEAN, OBS, {"dim": "level"}, "Cannot reduce 'level'"),
        (MEAN, OBS, {"reference": "persistence"}, "reference must be"),
        (MEAN, OBS, {"weights": -(OBS[0] ** 2)}, "negative"),
        (NORMAL, OBS[:3], {"scores": "rpss"}, "needs 4 other years and there are 3"),
        (NORMAL, OBS, {"scores": "rpss", "baseline": (1900, 1930)}, "within the baseline"),
        (NORMAL, OBS, {"edges": EDGES[::-1]}, "increasing order"),
        (NORMAL, OBS, {"climatology": "normal"}, "climatology must be one of"),
        (PROBS, OBS, {"scores": "crps"}, "only category probabilities"),
        (PROBS, OBS, {"categories": [0.5]}, "3 categories, which need 2 edges"),
    ],
)
def test_errors_name_the_cause(forecast, obs, options, message):
    with pytest.raises(xcp.InputError, match=message):
        forecast.prob.skill(obs, **options)


def test_real_files_are_verified_as_they_come(data_dir):
    folder = data_dir / "seasonal" / "nmme_nino34_members"
    models = xcp.open_cube(next(folder.glob("nmme*.nc")), variable="ssta")
    obs = xcp.open_cube(next(folder.glob("obs*.nc")), variable="n34")
    ours = models.prob.skill(obs, scores=["pearson", "rpss", "count"]).compute()
    assert ours["pearson"].dims in (("model", "lead"), ("lead", "model"))
    assert 0.8 < ours["pearson"].sel(lead=6).median() < 0.95
    assert (ours["rpss"].isnull() == (ours["count"] == 0)).all()


def test_anomalies_are_not_subtracted_from_whole_values():
    models, obs = xcp.tutorial.seasonal(models=1, members=3, shape=(2, 2), real_time=0)
    obs[:, 0, 0] = np.nan
    runs = models.isel(model=0).prob.anomalies()
    for given in (runs, runs.chunk()):
        with pytest.raises(xcp.InputError, match="Only the forecasts"):
            given.prob.skill(obs, scores="rmse").compute()
    assert runs.prob.skill(obs, scores="pearson")["pearson"] > 0
    by_hand, advised = obs - obs.mean("time"), obs.prob.anomalies()
    xr.testing.assert_allclose(*(runs.prob.skill(o, scores="rmse") for o in (by_hand, advised)))
