import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xclimprob as xcp
from tests.cube.samples import grid, hindcast, series, stations
from tests.support import no_compute
from xclimprob import InputError
from xclimprob.cube.conversion import convert_units
from xclimprob.cube.quantities import is_rainfall
from xclimprob.cube.roles import as_cube
from xclimprob.cube.space.places import area_weights, place_of
from xclimprob.cube.time.calendars import month_numbers, parse_season
from xclimprob.cube.time.periods import season_label

IRI = {"units": "months since 1960-01-01", "calendar": "360"}


def dates(cube):
    return [str(time)[:10] for time in np.atleast_1d(cube.time.values)]


@given(
    st.sets(st.integers(0, 40), min_size=1, max_size=8),
    st.lists(st.integers(0, 11), min_size=2, max_size=5, unique=True),
    st.booleans(),
)
def test_every_start_and_lead_lands_on_its_target(offsets, leads, lazy):
    starts = [pd.Timestamp("1990-11") + pd.DateOffset(months=n) for n in offsets]
    raw = hindcast(starts, leads).expand_dims(ens=2)
    with no_compute():
        cube = as_cube(raw.chunk(init=2, lead=1) if lazy else raw)
    expected = 100.0 * month_numbers(cube.time)[:, None] + cube.lead.values
    values = cube.isel(member=1).transpose("time", "lead").values
    assert np.isfinite(values).sum() == len(starts) * len(leads)
    assert (values == expected)[np.isfinite(values)].all()
    assert as_cube(cube) is cube


@pytest.mark.parametrize(
    ("lead", "width", "first", "whole"), [(3.0, 4, "06", 1), (2.5, 3, "06", 1), (0.5, 1, "05", 0)]
)
def test_iri_leads_are_the_middles_of_seasons(lead, width, first, whole):
    coords = {"S": ("S", [376.0, 388.0], IRI), "L": ("L", [lead], {"pointwidth": width})}
    cube = as_cube(xr.DataArray(np.ones((2, 1)), coords, dims=("S", "L")))
    assert dates(cube) == [f"1991-{first}-01", f"1992-{first}-01"]
    assert (cube.dims, cube.lead, cube.months) == (("time",), whole, width)


def test_a_season_across_new_year_is_labelled_by_its_first_month():
    time = ("T", [372.5, 384.5], {**IRI, "pointwidth": 3.0})
    cube = as_cube(xr.DataArray([1.0, 2.0], {"T": time}))
    assert dates(cube) == ["1990-12-01", "1991-12-01"]
    assert (season_label(cube), season_label(cube[0])) == ("DJF", "DJF 1990/91")


@pytest.mark.parametrize(
    "time",
    [
        pd.to_datetime(["1991-12-16", "1992-01-16"]),
        pd.to_datetime(["1991-12-31", "1992-01-31"]),
        xr.date_range("1991-12-30", periods=2, freq="30D", calendar="360_day"),
        ("Date", [17452032, 17452776], {"units": "hours since 1-1-1 00:00:0.0"}),
        [199112, 199201],
        [19911201, 19920101],
        ["1991-12", "1992-01"],
        [1991.917, 1992.0],
        [1991.958, 1992.042],
    ],
)
def test_monthly_times_in_any_spelling(time):
    cube = as_cube(xr.DataArray([1.0, 2.0], {"Date": time}))
    assert (dates(cube), cube.months) == (["1991-12-01", "1992-01-01"], 1)


def test_bounds_overrule_a_stamp_at_the_end_of_the_period():
    ends = pd.date_range("2000-01-01", periods=4, freq="3MS").values
    dataset = xr.Dataset(
        {"tas": ("time", [1.0, 2, 3]), "edges": (("time", "two"), np.c_[ends[:-1], ends[1:]])},
        {"time": ("time", ends[1:], {"bounds": "edges"})},
    )
    cube = as_cube(dataset)
    assert (dates(cube), cube.months) == (["2000-01-01", "2000-04-01", "2000-07-01"], 3)


def test_pycpt_output_is_read_from_the_ends_of_its_seasons():
    stamps = {"T": "07-17", "Ti": "06-01", "Tf": "09-01", "S": "05-01"}
    coords = {k: ("T", pd.to_datetime([f"1991-{v}", f"1992-{v}"])) for k, v in stamps.items()}
    cube = as_cube(xr.DataArray([1.0, 2.0], coords, dims="T"))
    assert (dates(cube), cube.months, cube.lead) == (["1991-06-01", "1992-06-01"], 3, 1)


def test_years_by_months_become_one_axis():
    table = xr.DataArray(
        np.arange(24.0).reshape(2, 12), {"year": [2000, 2001], "month": range(1, 13)}
    )
    assert as_cube(table.T).sel(time="2001-02-01") == 13


def test_daily_data_stay_daily_and_times_are_sorted():
    daily = as_cube(series("2000-01-01", 40, "D"))
    assert daily.sizes["time"] == 40 and (daily.days == 1).all()
    assert as_cube(daily) is daily
    xr.testing.assert_identical(as_cube(daily[::-1]), daily)


def test_roles_come_from_cf_attributes_or_the_user():
    coords = {
        "a": ("a", [1, 2], {"standard_name": "realization"}),
        "b": ("b", [0.0, 31.0], {"units": "days since 2000-01-01"}),
        "c": ("c", [0.0, 1.0], {"units": "degrees_north"}),
        "d": ("d", [0.0, 1.0], {"units": "degrees_east"}),
    }
    raw = xr.DataArray(np.ones((2,) * 5), coords, dims=list("abcde"))
    cube = raw.prob.as_cube(roles={"model": "e"})
    assert cube.dims == ("member", "time", "c", "d", "model")
    assert place_of(cube).dims == ("c", "d")


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (xr.DataArray(np.ones((2, 2)), dims=("ens", "number")), "ambiguous.*roles="),
        (xr.DataArray([1.0, 2], {"time": [2000, 2000]}), "repeated.*2000.*drop_duplicates"),
        (series("2000", 9)[[0, 1, 1, 2, 3]], "repeated.*2000-02-01"),
        (series("2000", 3, "YS").rename(time="init"), "which months.*lead="),
        (hindcast(["2000"], [1, 2]).rename(init="T", lead="L"), "starts or the targets"),
        (xr.Dataset({"a": ("time", [1]), "b": ("time", [1])}), "variable='a'"),
        (np.ones(3), "DataArray or Dataset"),
    ],
)
def test_what_is_ambiguous_is_refused(raw, message):
    with pytest.raises(InputError, match=message):
        as_cube(raw)


def test_kinds_of_place():
    field = grid([0, 60], [0, 10])
    assert place_of(field.rename(lat="Y", lon="X").T).dims == ("Y", "X")
    assert place_of(stations([0], [0])).kind == "station"
    assert place_of(field.isel(lat=0, lon=0)).kind == "none"
    assert place_of(field.rename(lat="y", lon="x").assign_coords(x=[0, 5e4])).lat is None
    np.testing.assert_allclose(area_weights(field), [[1, 1], [0.5, 0.5]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DJF", (11, 3)),
        ("jjas", (5, 4)),
        ("Nov-Mar", (10, 5)),
        ("July", (6, 1)),
        ("MAM", (2, 3)),
        ("MAR", (2, 1)),
    ],
)
def test_season_names(text, expected):
    assert parse_season(text) == expected


@pytest.mark.parametrize(
    ("name", "attrs", "expected"),
    [
        ("rf", {}, True),
        ("aprod", {"standard_name": "lwe_pecipitation_rate"}, True),
        ("x", {"units": "mm/day"}, True),
        ("pr", {"long_name": "Precipitation anomaly"}, False),
        ("e", {"long_name": "Evaporation", "units": "mm/day"}, False),
        ("pwat", {"long_name": "precipitable water"}, False),
        ("tas", {"long_name": "pre-industrial temperature over terrain"}, False),
    ],
)
def test_rain_is_recognised(name, attrs, expected):
    assert is_rainfall(xr.DataArray(0, name=name, attrs=attrs)) is expected


@pytest.mark.parametrize(
    ("source", "to", "expected"),
    [
        ("mm/s", "mm/day", 86400),
        ("m s**-1", "mm/day", 86400e3),
        ("kg m-2 s-1", "mm day-1", 86400),
        ("kg/m^2/s", "mm/day", 86400),
        ("Celsius_scale", "Kelvin_scale", 274.15),
        ("degC", "degF", 33.8),
        ("inches", "mm", 25.4),
        ("mm/day", "mm", [91, 90]),
        ("mm/month", "mm", 3),
    ],
)
def test_units_convert(source, to, expected):
    winters = series("1999-12", 2, "12MS", 1, units=source).assign_coords(months=3)
    np.testing.assert_allclose(convert_units(winters, to), expected)


@pytest.mark.parametrize("source", ["K", "unitless", "9**9**9**9", "))"])
def test_other_units_are_refused(source):
    with pytest.raises(InputError, match="Cannot convert"):
        convert_units(series("2000", 2, units=source), "mm")


def test_very_many_tiny_chunks_are_joined():
    values = np.random.default_rng(0).normal(size=(20, 30, 2000))
    cube = xr.DataArray(values, {"time": np.arange(1991, 2011)}, ("time", "member", "station"))
    joined = cube.chunk(time=1, member=1).prob.as_cube()
    assert joined.data.npartitions == 2
    xr.testing.assert_identical(joined.compute(), cube)
    few = cube.chunk(time=1, member=3)
    assert few.prob.as_cube().chunks == few.chunks


def test_big_endian_coordinates_can_be_scored():
    models, obs = xcp.tutorial.seasonal(models=1, members=3, shape=(2, 3))
    swapped = [x.assign_coords(lat=x["lat"].values.astype(">f8")) for x in (models, obs)]
    scores = swapped[0].prob.skill(swapped[1], scores="crps")
    xr.testing.assert_allclose(scores, models.prob.skill(obs, scores="crps"))
    assert swapped[0].prob.regress_downscale(swapped[1])["lat"].dtype.isnative
