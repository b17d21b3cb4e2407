import calendar
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from xclimprob import InputError
from xclimprob.io.open.text import read_text_cube

TIMES = pd.date_range("1981-01", periods=36, freq="MS")
STATIONS = {"007": (-12.5, 30.25), "0120": (-13.75, 31.5)}
VALUES = np.random.default_rng(0).gamma(2, 40, (36, 2)).round(1)
VALUES[4, 1] = np.nan


def cell(value):
    return "-99.9" if np.isnan(value) else str(value)


def long_form():
    yield "station,lat,lon,date,rain"
    for at, (name, (lat, lon)) in enumerate(STATIONS.items()):
        for time, value in zip(TIMES, VALUES[:, at], strict=True):
            yield f"{name},{lat},{lon},{time:%Y-%m-%d},{cell(value)}"


def station_columns():
    yield ",007,0120"
    yield "Lat,-12.5,-13.75"
    yield "Lon,30.25,31.5"
    for time, row in zip(TIMES, VALUES, strict=True):
        yield f"{time:%Y-%m-%d},{cell(row[0])},{cell(row[1])}"


def month_columns():
    yield f"ID,Lat,Lon,Year,{','.join(calendar.month_abbr[1:])},Annual"
    for at, (name, (lat, lon)) in enumerate(STATIONS.items()):
        for year, row in enumerate(VALUES[:, at].reshape(3, 12), 1981):
            yield f"{name},{lat},{lon},{year},{','.join(map(cell, row))},{np.nansum(row):.1f}"


def date_columns():
    yield f"station,lat,lon,{','.join(TIMES.strftime('%Y-%m-%d'))}"
    for at, (name, (lat, lon)) in enumerate(STATIONS.items()):
        yield f"{name},{lat},{lon},{','.join(map(cell, VALUES[:, at]))}"


def respell(pattern):
    return lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", pattern, text)


SAVED_AS = {
    "clean": lambda text: text,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capitals": str.upper,
    "day first": respell(r"\3/\2/\1"),
    "month first": respell(r"\2/\3/\1"),
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "title and footer": lambda text: f"Rainfall, 1981 to 1983\nSource,Met office\n{text}\nEnd",
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "padded": lambda text: text.replace(",", " , ").replace("\n", ",\n") + ",",
}


@pytest.fixture
def read(tmp_path):
    def reader(text, **options):
        path = tmp_path / "table.csv"
        path.write_text(text, encoding="utf-8", newline="")
        return read_text_cube(path, **options)

    return reader


def assert_is_the_rainfall(dataset):
    (cube,) = dataset.data_vars.values()
    assert cube.dims == ("time", "station")
    np.testing.assert_array_equal(cube, VALUES)
    np.testing.assert_array_equal(cube["time"], TIMES)
    assert cube["station"].values.tolist() == list(STATIONS)
    assert list(zip(cube["lat"].values, cube["lon"].values, strict=True)) == [*STATIONS.values()]


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("layout", [long_form, station_columns, month_columns, date_columns])
def test_every_layout_however_saved_gives_the_same_cube(read, layout, saved_as):
    assert_is_the_rainfall(read(SAVED_AS[saved_as]("\n".join(layout()))))


def test_positions_from_a_second_file_whose_identifiers_lost_their_zeros(read, tmp_path):
    listing = tmp_path / "stations.csv"
    listing.write_text("Name;ID;Longitude;Latitude\nB;120;31,5E;13,75S\nC;9;0;0\nA;7;30,25;-12,5")
    text = "\n".join(line for line in station_columns() if not line.startswith("L"))
    dataset = read(f"time{text}", stations=listing)
    assert_is_the_rainfall(dataset)
    assert dataset["name"].values.tolist() == ["A", "B"]
    with pytest.raises(InputError, match="not listed: 0121"):
        read(f"time{text}".replace("0120", "0121"), stations=listing)


def test_parquet(tmp_path):
    index = pd.MultiIndex.from_product([TIMES, STATIONS], names=["time", "station"])
    frame = pd.DataFrame([*STATIONS.values()] * 36, index, columns=["lat", "lon"])
    frame.assign(rain=VALUES.ravel()).to_parquet(tmp_path / "t.parquet")
    assert_is_the_rainfall(read_text_cube(tmp_path / "t.parquet"))


def test_day_columns_skip_days_that_no_month_has(read):
    days = ",".join(map(str, range(1, 32)))
    cube = read(f"year,month,{days}\n1981,1,{days}\n1981,2,{days}")["value"]
    np.testing.assert_array_equal(cube["time"], pd.date_range("1981-01-01", "1981-02-28"))
    np.testing.assert_array_equal(cube, cube["time"].dt.day)


@pytest.mark.parametrize(
    ("text", "last_time", "values"),
    [
        ("YEAR,DOY,rain\n1984,59,T\n1984,60,2", "1984-02-29", [0, 2]),
        ("date,time,x\n1984-02-29,06:00,1\n1984-02-29,18:30,2", "1984-02-29T18:30", [1, 2]),
        ("Month,1983,1984\nJan,1,3\nFeb,2,4", "1984-02", [1, 2, 3, 4]),
        ("Year Jan Feb\n1982 1 2\n1983 1 2\n1984 1.5-999.9", "1984-02", [1, 2, 1, 2, 1.5, np.nan]),
        ("YR MON NINO3 ANOM NINO4 ANOM\n1984 1 20 1 21 2\n1984 2 20 3 21 4", "1984-02", [2, 4]),
        ("mm,date\n1,1984-01-01\n2,1984-02-01", "1984-02", [1, 2]),
    ],
)
def test_rarer_layouts(read, text, last_time, values):
    *_, series = read(text).data_vars.values()
    np.testing.assert_array_equal(series, values)
    assert series["time"][-1] == np.datetime64(last_time)


def test_any_column_that_names_each_position_identifies_stations(read):
    dataset = read("poste,lat,lon,year,rain\nA,1,2,1981,5\nB,3,4,1981,6")
    assert dataset["station"].values.tolist() == ["A", "B"]


def test_a_variable_that_is_not_there_is_refused(read):
    with pytest.raises(InputError, match=r"no 'tmax'.*\['rain'\]"):
        read("year,rain\n1981,5", variable="tmax")


def test_quantities_are_variables_and_one_station_can_be_picked(read):
    dataset = read("year,Rain (mm),Tmax (°C)\n1981,5,30\n1982,7,31")
    assert {k: v.attrs["units"] for k, v in dataset.items()} == {"Rain": "mm", "Tmax": "°C"}
    picked = read("year,Maun,Kasane\n1981,5,30\n1982,7,31", variable="Kasane")["Kasane"]
    xr.testing.assert_equal(picked, xr.DataArray([30.0, 31], {"time": [1981, 1982]}))


def test_observations_beside_members_or_models(read):
    members = read("year,obs,m1,m2\n1981,1,2,3\n1982,4,5,6")
    assert members["models"].sel(member=2).values.tolist() == [3, 6]
    bare = read("1981,1,2,3\n1982,4,5,6")
    assert bare["obs"].values.tolist() == [1, 4]
    assert bare["models"].sel(model="model_2").values.tolist() == [3, 6]
    unobserved = read("2021,,2,3")
    assert unobserved["obs"].isnull().all()
    assert unobserved["models"].values.tolist() == [[2], [3]]


def test_twelve_unnamed_columns_need_the_argument(read):
    text = "\n".join(f"{year},{','.join(['2.5'] * 12)}" for year in (1981, 1982))
    with pytest.raises(InputError, match='columns="months"'):
        read(text)
    assert read(text, columns="months").sizes == {"time": 24}


def test_a_column_that_tells_repeated_times_apart_becomes_a_dimension(read):
    cube = read("source,year,mean\na,1981,1\na,1982,2\nb,1981,3\nB,1982,4\nb,1983,5")["mean"]
    np.testing.assert_array_equal(cube, [[1, 2, np.nan], [3, 4, 5]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,rain\n1981,1\n1982,2\n1981,3", "Lines 2 and 4 have the same time"),
        ("year,rain\n1981,1\n1982,about 2\n1983,3", "Line 3, column 'rain': 'about 2'"),
        ("year,rain\n1981,1\n1982,2\n1983,3\n1984,x", "Line 5, column 'rain': 'x'"),
        ("year,jan,feb,mra,apr\n1981,1,2,3,4", "'mra' is among months"),
        ("year,month,rain\n1981,12,1\n1981,13,1", "Line 3"),
        ("id,lat,lon,year,rain\nA,130,20,1981,1", "130 is not a latitude"),
        ("id,lat,lon,year,rain\nA,10,20,1981,1\nA,15,20,1982,1", "over a degree apart"),
        ("id,year,rain\nA,1981,1\n,1982,1\nA,1983,1", "Line 3: 'id' is empty"),
        ("id,lat,lon\nA,10,20", "pass this file as stations="),
        ("year a b\n1981 1 2\n1982   2\n1983 1 2\n1984 1 2", "Line 3 has fewer than 3 cells"),
        ("year,doy,x\n1981,365,1\n1981,366,1", "Line 3: the year has no such day"),
        ("Year Rain mm Temp C\n1981 1 2\n1982 1 2\n1983 1 2", "does not match the 3 columns"),
        ("a,b\n1,2\n3,4", "No column holds times"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_two_real_layouts_of_the_same_stations_agree(data_dir):
    zoo = data_dir / "seasonal" / "zoo"
    by_month = read_text_cube(next(zoo.glob("PRCPTOT*.csv")))["value"]
    by_station = read_text_cube(zoo / "predictand_test_format.csv")["value"]
    by_month = by_month.sel(station=by_station["station"])
    np.testing.assert_array_equal(by_month, by_station)
    np.testing.assert_allclose(by_month["lon"], by_station["lon"])
    assert by_month.min() == 0
    assert by_month.isel(time=-1).isnull().all()


@pytest.mark.parametrize(
    ("name", "variable", "time", "value", "last"),
    [
        ("GLB.Ts+dSST.txt", "value", "1880-02", -0.25, "2026-07"),
        ("ersst.v5.pdo.dat", "value", "1854-01", 0.11, "2026-03"),
        ("nina34.anom.data", "value", "1950-01", -1.99, "2026-02"),
        ("co2_mm_mlo.txt", "column_4", "1958-03", 315.71, "2026-07"),
    ],
)
def test_published_monthly_records(data_dir, name, variable, time, value, last):
    series = read_text_cube(data_dir / "monthly_records" / name)[variable].dropna("time")
    assert series.sel(time=np.datetime64(time)) == value
    assert series["time"][-1] == np.datetime64(last)


def test_a_real_panel_matches_pandas(data_dir):
    path = data_dir / "station_panel" / "us_cities_annual_1950-2021.csv"
    ours, frame = read_text_cube(path), pd.read_csv(path)
    for name in frame.columns[6:]:
        expected = frame.pivot(index="year", columns="station_id", values=name)
        np.testing.assert_allclose(ours[name].sel(station=list(expected)), expected, err_msg=name)


@pytest.mark.parametrize(
    ("text", "times", "values"),
    [
        ("Year,Nov,Dec,Jan\n1981/82,1,2,3", ["1981-11", "1981-12", "1982-01"], [1, 2, 3]),
        ("init,lead,x\n1981-11-01,2,5\n1982-11-01,2,6", ["1982-01", "1983-01"], [5, 6]),
        ("year,season,rain\n1981,JJA,3\n1982,JJA,4", ["1981-06", "1982-06"], [3, 4]),
        ("ID,007\nLON,30\nDAILY/LAT,4\n19810101,1\n19810102,2", ["1981-01", "1981-01-02"], [1, 2]),
        (
            "ID,007\nLON,30\nLAT,4\nDEKADAL/ELV,900\n1981012,1\n1981013,2\n1981021,-99",
            ["1981-01-11", "1981-01-21", "1981-02"],
            [1, 2, np.nan],
        ),
        (
            "year,rain\n1981,30\n1982,-9.9\n1983,-9.9\n1984,200",
            None,
            [30, np.nan, np.nan, 200],
        ),
    ],
)
def test_times_as_weather_services_write_them(tmp_path, text, times, values):
    (tmp_path / "t.csv").write_text(text)
    (cube,) = read_text_cube(tmp_path / "t.csv").values()
    np.testing.assert_array_equal(cube.squeeze(), values)
    assert times is None or (cube.time.values == np.array(times, "datetime64[s]")).all()


def test_a_bare_year_for_months_across_new_year_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("Year,Nov,Dec,Jan\n1981,1,2,3")
    with pytest.raises(InputError, match="1981/82"):
        read_text_cube(tmp_path / "t.csv")
