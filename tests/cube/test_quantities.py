import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xclimprob as xcp
from tests.support import no_compute
from xclimprob import InputError
from xclimprob.cube.quantities import RUNNING_TOTAL, STEP_TOTAL, quantity_of, subject_of

MONTHS = pd.date_range("2003-01", periods=24, freq="MS")
YEARS = pd.date_range("1991-12", periods=30, freq="12MS")
LABELS = [
    # name, long name, units; kind, of, difference
    ("pr", "", "kg/(m2 s)", "rate", "rain", ""),
    ("PRECTOTCORR", "", "mm/day", "rate", "rain", ""),
    ("prAdjust", "Bias-Adjusted Precipitation", "kg m-2 s-1", "rate", "rain", ""),
    ("x", "Précipitations", "mm", "amount", "rain", ""),
    ("Niederschlagshöhe", "", "l/m²", "amount", "rain", ""),
    ("chuva", "", "", "amount", "rain", ""),
    ("x", "anomalía de lluvia", "mm/mes", "rate", "rain", "anomaly"),
    ("pr", "", "mm/quinzaine", "unknown", "rain", ""),
    ("tas", "Bias corrected temperature", "K", "temperature", "air temperature", ""),
    ("tas", "temperature under climate change", "°C", "temperature", "air temperature", ""),
    ("tas", "change in JJA temperature", "K", "temperature", "air temperature", "change"),
    ("tas", "", "K per decade", "rate", "air temperature", "trend"),
    ("ssta", "", "degC", "temperature", "sea temperature", "anomaly"),
    ("dtr", "diurnal temperature range", "K", "temperature", "air temperature", "range"),
    ("x", "onset of the rains", "days", "date", "rain", ""),
    ("x", "début de la saison des pluies", "", "date", "rain", ""),
    ("cdd", "consecutive dry days", "days", "count", "", ""),
    ("clt", "", "percent", "share", "cloud", ""),
    ("x", "probability of rain below 20 mm over Kenya", "%", "probability", "rain", ""),
    ("fgco2", "air-sea exchange", "mol m-2", "unknown", "", ""),
]


def labelled(name, long_name, units, **attrs):
    stated = {"long_name": long_name, "units": units} | attrs
    return xr.DataArray(0.0, name=name, attrs={key: text for key, text in stated.items() if text})


def monthly(values, name="pr", **attrs):
    return xr.DataArray(values * np.ones(24), {"time": MONTHS}, name=name, attrs=attrs)


def winters(centre, spread, name, units, seed=0):
    """Models of 6 members, and the observations that they have some skill for."""
    random = np.random.default_rng(seed)
    values = centre + spread * (random.normal(size=(30, 4)) + random.normal(size=(7, 30, 4))) / 2
    coords = {"member": range(7), "time": YEARS, "station": list("abcd")}
    cube = xr.DataArray(values, coords, name=name, attrs={"units": units}).assign_coords(months=3)
    return cube[1:], cube[0].drop_vars("member")


def amount(value, units):
    return xr.DataArray(value, attrs={"units": units})


@pytest.mark.parametrize("row", LABELS, ids=lambda row: " ".join(row[:3]))
def test_labels_decide_the_record_and_attributes_keep_it(row):
    quantity = quantity_of(labelled(*row[:3]))
    assert (quantity.kind, quantity.of, quantity.difference) == row[3:]
    assert quantity_of(xr.DataArray(0.0, attrs=quantity.attrs())) == quantity
    assert subject_of(xr.Dataset(attrs=quantity.subject_attrs())) == quantity


def test_running_totals_are_marked_and_cleared():
    wrf = labelled("RAINNC", "", "mm", description="ACCUMULATED TOTAL GRID SCALE PRECIPITATION")
    grib = labelled("tp", "", "m", GRIB_stepType="accum")
    assert quantity_of(wrf).kind == "running total"
    assert (quantity_of(grib).kind, quantity_of(grib).may_accumulate) == ("amount", True)
    assert quantity_of(grib.assign_attrs(cell_methods=RUNNING_TOTAL)).kind == "running total"
    for array in (wrf, grib):
        cleared = quantity_of(array.assign_attrs(cell_methods=STEP_TOTAL))
        assert (cleared.kind, cleared.may_accumulate) == ("amount", False)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (("rfe", "", "mm"), True),
        (("x", "rainfall anomaly", "mm"), True),
        (("spi3", "Standardized Precipitation Index", "1"), True),
        (("obs", "", ""), None),
        (("obs", "", "mm"), None),
        (("onset", "", ""), False),
        (("x", "end of the rainy season", "days"), False),
        (("x", "longest dry spell", ""), False),
        (("x", "days with precipitation below 1 mm", "days"), False),
        (("maize", "", "t/ha"), False),
        (("t2m", "", "K"), False),
    ],
)
def test_what_counts_as_the_same_as_modelled_rain(other, expected):
    rain, other = quantity_of(labelled("pr", "", "mm/day")), quantity_of(labelled(*other))
    assert rain.same_as(other) is other.same_as(rain) is expected


def test_an_onset_may_come_earlier_with_more_rain():
    rain, obs = winters(300, 60, "pr", "mm")
    onset = (200 - obs / 6).rename("onset").assign_attrs(units="day of year")
    median = rain.prob.regress_downscale(onset).prob.quantile(0.5)
    assert xr.corr(median, rain.mean("member")) < -0.7


@given(
    st.sampled_from(
        [("mm/jour", 1), ("kg s-1 m-2", 86400), ("in/h", 609.6), ("cm/semana", 10 / 7)]
    ),
    st.integers(0, 99),
    st.booleans(),
)
def test_a_total_is_the_same_from_days_months_and_seasons(spelling, seed, lazy):
    (units, factor), days = spelling, pd.date_range("2003", "2004-12-31")
    truth = pd.Series(np.random.default_rng(seed).gamma(0.5, 8, days.size), days)
    rate = xr.DataArray(truth / factor, {"time": days}, name="pr", attrs={"units": units})
    rate = rate.chunk(time=100) if lazy else rate
    for source in (rate, rate.prob.season(1), rate.prob.season("DJF")):
        total = source.prob.season("DJF", how="total")
        in_mm = total * {"in/h": 25.4, "cm/semana": 10}.get(units, 1)
        np.testing.assert_allclose(in_mm, truth["2003-12":"2004-02"].sum())
        assert quantity_of(total).kind == "amount"


def test_the_mean_of_monthly_amounts_is_an_amount_a_month():
    rain = monthly(np.arange(24.0), units="mm")
    for source in (rain, rain.prob.season("JJA")):
        mean = source.prob.season("JJA", how="mean")
        assert mean.units == "mm/month"
        np.testing.assert_allclose(mean, [6, 18])
        np.testing.assert_allclose(mean.prob.season("JJA", how="total"), [18, 54])


def test_anomalies_of_rain_are_totalled_like_rain():
    rain = monthly(np.arange(24.0) ** 2, units="mm")
    first, second = rain.prob.anomalies().prob.season("JJA"), rain.prob.season("JJA")
    np.testing.assert_allclose(first, second.prob.anomalies())


@pytest.mark.parametrize(
    ("values", "wrong", "message", "right"),
    [
        (3 * MONTHS.days_in_month, ("mm/day", "sum"), "out of date", ("mm", "sum")),
        (3, ("mm/day", "sum"), "out of date", ("mm/day", "mean")),
        (3, ("mm", "mean"), "out of date", ("mm/day", "mean")),
        (3 * MONTHS.days_in_month, ("mm", "mean"), "out of date", ("mm", "sum")),
        (3, ("mm/siku", "mean"), "not known", ("mm/day", "mean")),
        (3, ("kg m-2 s-1", "mean"), "cannot be true", ("mm/day", "mean")),
        (3 * MONTHS.days_in_month, ("m", "sum"), "cannot be true", ("mm", "sum")),
    ],
)
def test_doubtful_units_are_refused_and_the_advice_is_right(
    values, wrong, message, right, tmp_path
):
    rain = monthly(np.asarray(values), units=wrong[0], cell_methods=f"time: {wrong[1]}")
    rain.to_netcdf(path := tmp_path / "rain.nc")
    for source in (rain, xcp.open_cube(path)):
        with pytest.raises(InputError, match=message):
            source.prob.season("JJA", how="total").compute()
    stated = rain.assign_attrs(units=right[0], cell_methods=f"time: {right[1]}")
    for source in (stated, xcp.open_cube(path, units=right[0])):
        np.testing.assert_allclose(source.prob.season("JJA", how="total"), 276)


def test_daily_gauge_analyses_may_call_their_amounts_means():
    days = pd.date_range("2003", "2003-12-31")
    attrs = {"units": "mm", "cell_methods": "time: mean"}
    rain = xr.DataArray(np.full(365, 3.0), {"time": days}, name="rr", attrs=attrs)
    assert rain.prob.season("JJA") == 276


def test_thresholds_convert_by_each_seasons_length():
    models, obs = winters(4, 1, "pr", "mm/day")
    forecast = models.prob.regress_downscale(obs)
    days = xr.DataArray(90 + ((YEARS.year + 1) % 4 == 0), {"time": YEARS})
    found = forecast.prob.exceedance(amount(36, "cm"))
    np.testing.assert_allclose(found, forecast.prob.exceedance(360 / days).transpose(*found.dims))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("centre", "name", "wrong", "right", "threshold", "plainly"),
    [
        (570, "pr", "mm/day", "mm", amount(57, "cm"), 570),
        (295, "tas", "Celsius", "K", amount(71.33, "degF"), 295),
        (22, "tas", "K", "degC", amount(71.6, "degF"), 22),
    ],
)
def test_impossible_units_stop_only_what_depends_on_them(
    lazy, centre, name, wrong, right, threshold, plainly
):
    models, obs = winters(centre, centre / 200, name, right)
    models, obs = (cube.assign_coords(time=YEARS.shift(-6, "MS")) for cube in (models, obs))
    expected = models.prob.regress_downscale(obs).prob.exceedance(plainly)
    fitted = (models.chunk() if lazy else models).prob.regress_downscale
    obs = obs.chunk(station=2) if lazy else obs
    forecast = fitted(obs.assign_attrs(units=wrong))
    np.testing.assert_allclose(forecast.prob.exceedance(plainly), expected, atol=1e-6)
    if lazy:
        with no_compute():
            forecast.prob.exceedance(threshold)
    with pytest.raises(InputError, match="cannot be true"):
        forecast.prob.exceedance(threshold).compute()
    found = fitted(obs).prob.exceedance(threshold).transpose(*expected.dims)
    np.testing.assert_allclose(found, expected, atol=1e-6)

    def scores(record, names):
        return models.prob.skill(record, scores=names).compute()

    mislabelled, free = obs.assign_attrs(units=wrong), ["pearson", "rpss"]
    xr.testing.assert_allclose(scores(mislabelled, free), scores(obs, free))
    with pytest.raises(InputError, match="cannot be true"):
        scores(mislabelled, "crps")


def test_observed_totals_set_the_terciles_of_a_rate():
    models, obs = winters(4, 1, "pr", "mm/day")
    days = xr.DataArray(90 + ((YEARS.year + 1) % 4 == 0), {"time": YEARS})
    totals = (obs * days).assign_attrs(units="mm").rename("pr")
    found, expected = (models.prob.tercile_probs(climatology=o) for o in (totals, obs))
    xr.testing.assert_allclose(found, expected)


def test_anomalies_are_verified_without_an_offset():
    models, obs = winters(290, 1, "tas", "K")
    anomalies = models.prob.anomalies()
    expected = anomalies.prob.skill(obs.prob.anomalies(), scores="crps")["crps"]
    fahrenheit = (1.8 * obs - 459.67).assign_attrs(units="degF")
    for record in (fahrenheit.prob.anomalies(), fahrenheit - fahrenheit.mean("time")):
        found = anomalies.prob.skill(record.assign_attrs(units="degF"), scores="crps")["crps"]
        np.testing.assert_allclose(found, 1.8 * expected)


def test_anomalies_that_do_not_say_so_are_refused_until_marked():
    models, _ = winters(0, 1, "tas", "K")
    threshold = amount(0.5, "degC")
    with pytest.raises(InputError, match="units_metadata"):
        models.prob.exceedance(threshold)
    marked = models.assign_attrs(units_metadata="temperature: difference")
    np.testing.assert_array_equal(marked.prob.exceedance(threshold), models.prob.exceedance(0.5))


def differences():
    models, obs = winters(290, 1, "tas", "K")
    marked = (obs - 290).assign_attrs(units="K", units_metadata="temperature: difference")
    models = xr.concat([models, models + 1], pd.Index(["A", "B"], name="model"))
    runs = xcp.tutorial.cmip()[0].sel(scenario="ssp245").assign_attrs(units="degC")
    record = marked.isel(station=0)
    return {
        "regression": lambda: models.prob.regress_downscale(marked),
        "combined": lambda: models.prob.regress_downscale(marked).prob.mme_combine(),
        "pooled": lambda: models.prob.anomalies().prob.mme_combine("mean"),
        "change": lambda: runs.prob.change((2041, 2060), (1995, 2014)).prob.mme_combine("family"),
        "trend": lambda: record.prob.trend_forecast(3),
        "several": lambda: (
            xr.Dataset({"a": record, "b": obs[:, 0]}).prob.trend_forecast(3).sel(variable="a")
        ),
        "paths": lambda: obs[:, 0].prob.bsts_forecast(3, paths=50).prob.anomalies(),
    }


@pytest.mark.parametrize(
    "way", ["regression", "combined", "pooled", "change", "trend", "several", "paths"]
)
def test_a_forecast_remembers_that_it_is_a_difference(way, tmp_path):
    forecast = differences()[way]()
    forecast.prob.save(tmp_path / "forecast.nc")
    for kept in (forecast, xr.load_dataset(tmp_path / "forecast.nc")):
        found = kept.prob.exceedance(amount(0.9, "degF"))
        np.testing.assert_allclose(found, forecast.prob.exceedance(0.5), atol=1e-6)
        assert quantity_of(kept.prob.quantile(0.5)).is_difference
        assert (quantity_of(found).kind, quantity_of(found).event) == ("probability", "above")


@pytest.mark.parametrize("name", ["change in JJA tas", "2 m temperature anomaly"])
def test_forecasts_of_version_0_2_name_their_differences(name):
    attrs = {"xclimprob_format": 1, "quantity": name, "quantity_units": "K"}
    forecast = xr.Dataset({"mu": 1.0, "sigma": 1.0, "dof": 9.0}, attrs=attrs)
    assert forecast.prob.exceedance(amount(1, "degC")) == pytest.approx(0.5)


def test_an_event_is_scored_the_right_way_up():
    models, obs = winters(300, 60, "pr", "mm")
    dry = models.prob.cdf(280)
    expected = float(((dry - (obs <= 280)) ** 2).mean())
    named = dry.drop_attrs().rename("p").assign_attrs(long_name="probabilidad de menos de 280 mm")
    for chance, record, edges in [
        (dry, obs <= 280, None),
        (models.prob.exceedance(280), obs > 280, None),
        (dry.rename("drought"), obs, [280]),
        ((100 * named).assign_attrs(named.attrs, units="percent"), obs, [280]),
    ]:
        score = chance.prob.skill(record, scores="brier", edges=edges)["brier"]
        np.testing.assert_allclose(score, expected, rtol=1e-6)
    with pytest.raises(InputError, match=r"astype\(bool\)"):
        dry.prob.skill(1.0 * (obs <= 280), edges=[0.5])


@pytest.mark.parametrize(
    "labels",
    [
        "supérieur à la normale|proche de la normale|inférieur à la normale",
        "excédentaire|normal|déficitaire",
        "sobre lo normal|normal|bajo lo normal",
        "acima|normal|abaixo",
        "überdurchschnittlich|normal|unterdurchschnittlich",
        "67-100%|33-67%|0-33%",
        "1|0|-1",
        "much above|above|normal|below|much below",
        "Q5|Q4|Q3|Q2|Q1",
    ],
)
def test_categories_are_ordered_by_their_labels(labels):
    obs, labels = winters(20, 1, "tas", "degC")[1], labels.split("|")
    random = np.random.default_rng(0).dirichlet(np.ones(len(labels)), obs.shape)
    probs = xr.DataArray(random, obs.coords, (*obs.dims, "category"))
    expected = probs.prob.skill(obs, scores="rps")
    turned = probs[..., ::-1].assign_coords(category=labels)
    xr.testing.assert_allclose(turned.prob.skill(obs, scores="rps"), expected)
    unknown = turned.assign_coords(category=list("zyxwv"[: len(labels)]))
    with pytest.raises(InputError, match="which is the lowest"):
        unknown.prob.skill(obs)
    numbered = unknown.assign_coords(category=np.arange(len(labels), 0, -1))
    xr.testing.assert_allclose(numbered.prob.skill(obs, scores="rps"), expected)


@pytest.mark.parametrize(("none", "fitted"), [(-1e-12, False), (-1e-12, True), (-0.4, True)])
def test_rain_just_below_zero_is_verified_as_none(none, fitted):
    models, obs = (cube.clip(0) for cube in winters(0, 40, "pr", "mm"))

    def verified(forecast, obs):
        found = forecast.prob.calibration(obs, scores="coverage")
        return found.merge(forecast.prob.skill(obs, scores=["rpss", "crps"]))

    record = obs.where(obs > 0, none)
    forecast = models.prob.regress_downscale(record) if fitted else models.where(models > 0, none)
    expected = verified(forecast if fitted else models, obs)
    xr.testing.assert_allclose(verified(forecast, record), expected, atol=1e-6)


PACKED = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 250.0, "_FillValue": 32766}


@pytest.mark.parametrize(
    ("name", "attrs", "encoding", "usual", "odd", "masked"),
    [
        ("sic", {"units": "%", "valid_range": [0.0, 100.0]}, {}, 100, 251, True),
        ("pr", {"units": "mm", "valid_min": 0.0}, {}, 0, -9.9, True),
        ("pr", {"units": "mm", "valid_max": 900.0}, {}, 12.5, 999, True),
        ("air", {"units": "K", "valid_range": np.int16([-9000, 9000])}, PACKED, 290, 400, True),
        ("air", {"units": "K", "valid_range": np.float32([150, 350])}, PACKED, 290, 400, True),
        # Ranges that a change of units, a sum or a subtraction has left behind.
        ("air", {"units": "degC", "valid_range": [150.0, 350.0]}, {}, 20, 25, False),
        ("prate", {"units": "mm/day", "valid_range": [-0.02, 0.032]}, {}, 0, 7, False),
        ("pr", {"units": "mm", "valid_range": [0.0, 500.0]}, {}, 80, 612.3, False),
        ("anomaly", {"units": "mm", "valid_min": 0.0}, {}, 3, -3, False),
        ("x", {"valid_range": [1.0, -1.0]}, {}, 0, 5, False),
    ],
)
def test_flags_outside_the_valid_range(name, attrs, encoding, usual, odd, masked, tmp_path):
    july = MONTHS.month == 7
    cube = monthly(np.where(july, odd, usual), name, **attrs)
    cube.to_netcdf(tmp_path / "a.nc", encoding={name: encoding})
    expected = np.where(july, np.nan if masked else odd, usual)
    np.testing.assert_allclose(xcp.open_cube(tmp_path / "a.nc"), expected, atol=0.01)


@pytest.mark.parametrize("attrs", [{"units": "mm2"}, {"long_name": "rain error variance"}])
def test_a_variance_of_rain_may_be_large(attrs, tmp_path):
    monthly(250_000.5, **attrs).to_netcdf(tmp_path / "a.nc")
    assert (xcp.open_cube(tmp_path / "a.nc") == 250_000.5).all()
