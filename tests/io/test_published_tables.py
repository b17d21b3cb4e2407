"""Tables in the layouts that agencies publish, and as offices in other countries keep them."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp
from tests.io.test_cpt import STATIONS
from tests.io.test_table_cubes import date_columns, long_form, month_columns, station_columns
from xclimprob.cube.quantities import quantity_of

MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
THREE = ["DJF", "JFM", "FMA", "MAM", "AMJ", "MJJ", "JJA", "JAS", "ASO", "SON", "OND", "NDJ"]
TWO = ["DJ", "JF", "FM", "MA", "AM", "MJ", "JJ", "JA", "AS", "SO", "ON", "ND"]
nan = np.nan


@pytest.fixture
def opened(tmp_path):
    def opener(text, saved_as="utf-8", **options):
        (tmp_path / "table.txt").write_text(text, encoding=saved_as)
        return xcp.open_cube(tmp_path / "table.txt", **options)

    return opener


def dates(cube):
    return cube["time"].dt.strftime("%Y-%m-%d").values.tolist()


STATION_RECORD = """\
Gull Point
Location: 100E 200N, Lat 54.481 Lon -0.624, 41 metres amsl
Values with * are estimates, and --- is a gap.
A # marks the automatic sensor.
   yyyy  mm   tmax    tmin      af    rain     sun
              degC    degC    days      mm   hours
   1999   1    8.1    -1.5      12    61.0    ---
   1999   2    9.0*    2.0*      3*   40.5    80.2$
   1999   3   11.2     3.1       1    33.3
   1999   4   13.0||   ---       0    ---    150.9#  Moved to the pier
   1999   5   16.4     7.7       0    25.0*  201.0#  Provisional
Site closed
"""


@pytest.mark.parametrize(
    ("variable", "units", "values"),
    [
        ("tmax", "degC", [8.1, 9, 11.2, 13, 16.4]),
        ("tmin", "degC", [-1.5, 2, 3.1, nan, 7.7]),
        ("af", "days", [12, 3, 1, 0, 0]),
        ("rain", "mm", [61, 40.5, 33.3, nan, 25]),
        ("sun", "hours", [nan, 80.2, nan, 150.9, 201]),
    ],
)
def test_a_met_office_station_with_its_flags_and_remarks(opened, variable, units, values):
    cube = opened(STATION_RECORD, variable=variable)
    np.testing.assert_array_equal(cube, values)
    assert (cube.attrs["units"], cube["lat"], cube["lon"]) == (units, 54.481, -0.624)
    assert dates(cube)[::4] == ["1999-01-01", "1999-05-01"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("yyyy mm tmax rain\n2024 1 8 5 Provisional\n2024 2 9 6 Provisional", [5, 6]),
        ("year rain\n2001 1\n2002** 2\n2003 3", [1, 2, 3]),
        ('"","year","rain"\n"1",2001,5\n"NA.1",NA,NA\n"2",2002,6\n"NA",NA,NA', [5, 6]),
        ("year  rain\n----  ----\n2001     1\n2002-999.9\n2003 -12.5", [1, nan, -12.5]),
        ("year;rain\n2001;1,5*\n2002;2,5", [1.5, 2.5]),
    ],
)
def test_small_habits(opened, text, values):
    np.testing.assert_array_equal(opened(text, variable="rain"), values)


def test_a_name_with_spaces_is_not_taken_for_a_remark(opened):
    with pytest.raises(xcp.InputError, match="Line 4 has more"):
        opened(
            "year rain city\n2001 1 Oslo\n2002 2 Oslo\n2001 3 New York\n2003 4 Oslo\n2004 4 Oslo"
        )


def fixed_width(title, values):
    rows = (f"{1990 + n}" + "".join(f"{v:6.1f}" for v in row) for n, row in enumerate(values))
    return "\n".join(["PRESSURE INDEX", title, "", "YEAR   " + "   ".join(MONTHS), *rows, ""])


def test_two_tables_in_one_file_are_never_mixed(opened):
    raw = np.arange(48.0).reshape(4, 12) - 24
    raw[0, :3] = raw[-1] = -999.9
    scaled = np.where(raw < -900, raw, raw / 2)
    text = fixed_width("   ANOMALY", raw) + fixed_width("STANDARDIZED    DATA", scaled)
    with pytest.raises(xcp.InputError, match=r"sheet=.*\['ANOMALY', 'STANDARDIZED DATA'\]"):
        opened(text)
    for sheet, values in (("ANOMALY", raw), ("standardized", scaled), (1, scaled)):
        expected = np.where(values < -900, nan, values).ravel()
        np.testing.assert_array_equal(opened(text, sheet=sheet), expected)


def test_a_title_repeated_on_each_page_is_one_table(opened):
    page = "Rain at the dam\nyear,rain\n{},1\n{},2\n{},3\n"
    assert opened(page.format(2001, 2002, 2003) + page.format(2004, 2005, 2006)).size == 6


def season_rows(names, step=1):
    rows = [f"{name} {1991 + y} {12 * y + k}" for y in range(3) for k, name in enumerate(names)]
    return "\n".join(["SEAS YR ANOM", *rows[::step]])


def season_columns(names):
    rows = (f"{1991 + y} " + " ".join(str(12 * y + k) for k in range(12)) for y in range(3))
    return "\n".join([" ".join(["YEAR", *names]) if names else "", *rows])


@pytest.mark.parametrize(
    ("text", "first", "months"),
    [
        (season_rows(THREE), "1990-12", 3),
        (season_rows(THREE, step=-1), "1990-12", 3),
        (season_rows([*THREE[1:], "DJF"]), "1991-01", 3),
        (season_rows(TWO), "1990-12", 2),
        (season_columns(THREE), "1990-12", 3),
        (season_columns(TWO), "1990-12", 2),
        (season_columns([MONTHS[k - 1] + MONTHS[k] for k in range(12)]), "1990-12", 2),
        (season_columns([]) + f"\n-999.00\nColumns (YEAR {' '.join(TWO)})", "1990-12", 2),
    ],
    ids=range(8),
)
def test_running_seasons_are_one_time_axis(opened, text, first, months):
    cube = opened(text)
    np.testing.assert_array_equal(cube, np.arange(36))
    np.testing.assert_array_equal(cube["time"], pd.date_range(first, periods=36, freq="MS"))
    assert (cube["months"] == months).all()


def test_a_mistyped_season_is_named(opened):
    with pytest.raises(xcp.InputError, match="Line 4: 'FAM' is not a season"):
        opened(season_rows(THREE).replace("FMA", "FAM", 1))


def test_one_season_is_taken_from_running_ones(opened):
    spring = opened(season_rows(THREE)).prob.season("FMA")
    assert (spring.values.tolist(), dates(spring)[0]) == ([2, 14, 26], "1991-02-01")
    for text in (season_rows(THREE), season_columns(THREE)):
        winter = opened(text, variable="DJF")
        assert (winter.values.tolist(), dates(winter)[0]) == ([0, 12, 24], "1990-12-01")


@pytest.mark.parametrize("names", [["DJF"], ["DJF", "JJA", "MAM", "SON"], ["SON", "DJF", "MAM"]])
def test_a_winter_whose_year_the_order_leaves_open_is_refused(opened, names):
    with pytest.raises(xcp.InputError, match=r"DJF runs across New Year.*1981/82"):
        opened(season_rows(names))
    text = season_rows(names)
    for year in (1991, 1992, 1993):
        text = text.replace(f"DJF {year}", f"DJF {year}/{year % 100 + 1}")
    assert dates(opened(text).prob.season("DJF"))[0] == "1991-12-01"


def test_seasons_of_different_lengths_are_opened_one_at_a_time(opened):
    text = "YEAR,JF,MAM,JJAS,OND,ANNUAL\n1991,1,2,3,4,10\n1992,5,6,7,8,26"
    with pytest.raises(xcp.InputError, match=r"differ in length.*variable="):
        opened(text)
    monsoon = opened(text, variable="JJAS")
    assert (monsoon.values.tolist(), dates(monsoon)[0]) == ([3, 7], "1991-06-01")
    assert (monsoon["months"] == 4).all()


POWER = """\
-BEGIN HEADER-
Location: Latitude  -1.25   Longitude 36.75
Parameter(s):
PRECTOTCORR     Precipitation Corrected (mm/day)
T2M             Temperature at 2 Meters (C)
-END HEADER-
"""


def test_nasa_power_states_units_above_the_table(opened):
    rows = [
        f"{n},{y}" + f",{v}" * 13
        for n, v in (("PRECTOTCORR", 2), ("T2M", 19))
        for y in (1991, 1992)
    ]
    monthly = POWER + "\n".join([f"PARAMETER,YEAR,{','.join(MONTHS)},ANN", *rows])
    rain = opened(monthly, variable="PRECTOTCORR")
    assert rain.prob.season("JJA", how="total").values.tolist() == [184, 184]
    assert opened(monthly, variable="T2M").attrs["units"] == "C"
    with pytest.raises(xcp.InputError, match="T2M"):
        opened(monthly)
    with pytest.raises(xcp.InputError, match="no 'T2M'"):
        opened(monthly.split("\nT2M,")[0], variable="T2M")
    daily = opened(
        POWER + "YEAR,DOY,T2M,PRECTOTCORR\n1991,1,19,2\n1991,2,20,-999", variable="PRECTOTCORR"
    )
    assert quantity_of(daily).is_rainfall
    assert (daily.attrs["units"], daily["lat"], daily.count()) == ("mm/day", -1.25, 1)


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("year,Tmax [°C]\n1991,1", "°C"),
        ("year,Pluie (en mm)\n1991,1", "mm"),
        ("year,rain (in)\n1991,1", "in"),
        ("year,rain\n,mm/day\n1991,1\n1992,2", "mm/day"),
        ("year,Jan (mm),Feb (mm)\n1991,1,2", "mm"),
        ("year,Jan,Feb\n,inches,inches\n1991,1,2\n1992,1,2", "inches"),
        (
            "Monthly rainfall (mm) at Maun\nElevation (m): 945\nyear,Jan,Feb\n1991,1,2\n1992,1,2",
            "mm",
        ),
        ("# Units: degF\nyear,Jan,Feb\n1991,1,2", "degF"),
        ("Height (m): 945\nyear,Jan,Feb\n1991,1,2\n1992,1,2", None),
        ("year,rain\n,measured\n1991,1\n1992,2", None),
    ],
)
def test_stated_units_are_read(opened, text, units):
    assert opened(text).attrs.get("units") == units


@pytest.mark.parametrize(
    "title", ["Temperature anomaly (°C)", "Land anomalies\nUnits: Degrees Celsius"]
)
def test_a_title_that_gives_the_units_also_tells_an_anomaly(opened, title):
    quantity = quantity_of(opened(f"{title}\nYear,Value\n1991,1\n1992,2"))
    assert (quantity.kind, quantity.difference) == ("temperature", "anomaly")


@pytest.mark.parametrize(
    "header",
    [
        "Stations;Latitudes;Longitudes;Years;Months;Days;rain",
        "Poste;Latitude;Longitude;Années;Mois;Jour;Pluie",
        "Estación;Latitud;Longitud;Años;Meses;Días;Lluvia",
        "Estação;Latitude;Longitude;Ano;Mês;Dia;Chuva",
        "Stations_ID;Breite;Länge;Jahr;Monat;Tag;Niederschlag",
    ],
)
def test_column_names_in_five_languages(opened, header):
    rows = [f"0{s};{s};2;1991;{m};{d};{s},5" for s in (1, 2) for m in (1, 2) for d in (1, 2)]
    cube = opened("\n".join([header, *rows]), saved_as="cp1252", encoding="cp1252")
    assert cube.values.tolist() == [[1.5, 2.5]] * 4
    assert dates(cube) == ["1991-01-01", "1991-01-02", "1991-02-01", "1991-02-02"]
    assert (cube["station"].values.tolist(), cube["lat"].values.tolist()) == (["01", "02"], [1, 2])


@pytest.mark.parametrize("day", ["Dia{}", "Día {}", "Jour_{:02}", "Tag{}"])
def test_numbered_day_columns(opened, day):
    days = range(1, 32)
    cube = opened(f"Ano,Mes,{','.join(map(day.format, days))}\n1991,4,{','.join(map(str, days))}")
    assert cube.values.tolist() == cube["time"].dt.day.values.tolist() == list(range(1, 31))


def test_words_with_two_meanings(opened):
    assert dates(opened("Chuva,Estação,Obs.,Data\n1,A,,25/10/2001", variable="Chuva")) == [
        "2001-10-25"
    ]
    towns = opened("año,Quito,Cuenca,Nome\n1991,1,2,3.5\n1992,4,5,6")
    assert towns["station"].values.tolist() == ["Quito", "Cuenca", "Nome"]
    assert opened("year,Windhoek,Tempe\n1991,1,2").sizes["station"] == 2
    assert opened("year,data\n1991,3\n1992,4").values.tolist() == [3, 4]
    assert opened("year,month,days\n1991,1,3\n1991,2,4").values.tolist() == [3, 4]
    assert opened("Jahr;Jan;Feb;Jahr\n1991;1;2;3").values.tolist() == [1, 2]


@pytest.mark.parametrize(
    "text", ["init,lead (days),x\n2001-05-01,3,1", "init,lead,x\n2001-05-01,3,1\n2001-05-04,3,1"]
)
def test_leads_in_days_do_not_pass_for_months(opened, text):
    with pytest.raises(xcp.InputError, match="months"):
        opened(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_cpt_text_and_station_lists_take_the_encoding(opened, tmp_path, encoding):
    text = STATIONS.replace("New Town", "Kédougou")
    with pytest.raises(xcp.InputError, match="encoding="):
        opened(text, saved_as=encoding)
    (tmp_path / "list.csv").write_text("id,lat,lon\n007,1,2\nKédougou,3,4", encoding=encoding)
    cube = opened(text, saved_as=encoding, encoding=encoding, stations=tmp_path / "list.csv")
    assert cube["lat"].sel(station="Kédougou") == 3


def typed(cell):
    """As a spreadsheet stores what is typed into it, with identifiers formatted as text."""
    for kind in (int, float, datetime.datetime.fromisoformat):
        try:
            return cell if cell.startswith("0") and cell.isdigit() else kind(cell)
        except ValueError:
            pass
    return cell or None


def workbook(path, **sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(map(typed, row.split(","))) if isinstance(row, str) else row)
    book.save(path)
    return path


@pytest.mark.parametrize("layout", [long_form, station_columns, month_columns, date_columns])
def test_a_workbook_gives_what_its_csv_gives(opened, tmp_path, layout):
    rows = ["Rainfall (mm)", "", *layout()]
    path = workbook(tmp_path / "book.xlsx", about=["Kept by the office"], rain=rows)
    xr.testing.assert_identical(xcp.open_cube(path), opened("\n".join(rows)))


def test_sheets_are_chosen_by_name_or_position(tmp_path):
    path = workbook(
        tmp_path / "book.xlsx",
        rain=["year,A,B", [1991, 1.234, "2,5"], [1992, "3,5", "#DIV/0!"]],
        bad=["", "year,A", "1991,1", "1992,2", "1993,oops"],
        Stations=["id,lat,lon", "A,1,2", "B,3,4"],
    )
    for sheet in (None, "Rain", 7):
        with pytest.raises(xcp.InputError, match=r"sheet= from.*'rain', 'bad'"):
            xcp.open_cube(path, sheet=sheet)
    for sheet in ("rain", 1):
        cube = xcp.open_cube(path, sheet=sheet, stations=path)
        np.testing.assert_array_equal(cube, [[1.234, 2.5], [3.5, nan]])
        assert cube["lon"].values.tolist() == [2, 4]
    with pytest.raises(xcp.InputError, match="Line 5, column 'A'"):
        xcp.open_cube(path, sheet="bad")
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(xcp.InputError, match="workbook cannot be read"):
        xcp.open_cube(path)


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize(("step", "days"), [("D", 1), ("7D", 7), ("365D", 7), ("365D", 1)])
def test_days_and_weeks_reopen_as_they_were_saved(tmp_path, suffix, step, days):
    coords = {"time": pd.date_range("2001-10-25", periods=3, freq=step), "region": ["A", "B"]}
    cube = xr.DataArray(np.arange(6.0).reshape(3, 2), coords, name="rain", attrs={"units": "mm"})
    cube = cube.assign_coords(days=("time", [float(days)] * 3))
    again = xcp.open_cube(cube.prob.save(tmp_path / f"saved{suffix}"))
    xr.testing.assert_equal(again, cube)


def test_each_column_takes_the_scale_in_its_own_line(opened):
    text = (
        "# TG : Mean temperature in (0.1 degrees Celsius)\n"
        "# RH : Precipitation amount (in 0.1 mm) (-1 for <0.05 mm)\n"
        "# SQ : Sunshine\n"
        "# STN,YYYYMMDD,TG,RH,SQ\n1,20010101,-1,-1,7\n1,20010102,125,31,8"
    )
    for name, units, values in (
        ("TG", "degC", [-0.1, 12.5]),
        ("RH", "mm", [0, 3.1]),
        ("SQ", None, [7, 8]),
    ):
        cube = opened(text, variable=name)
        assert (cube.attrs.get("units"), cube.values.ravel().tolist()) == (units, values)
    assert quantity_of(opened(text, variable="RH")).is_rainfall


@pytest.mark.parametrize(
    ("text", "units", "value"),
    [
        (
            "24-28 TG : Mean in 0.1 &#176;C\n\nSTAID,SOUID,DATE,TG,Q_TG\n1,2,20010101,25,0",
            "degC",
            2.5,
        ),
        ("Rainfall (tenths of mm)\nyear,Jan,Feb\n1991,25,1\n1992,1,1", "mm", 2.5),
        ("Rain days (0.1 mm)\nyear,Jan,Feb\n1991,25,1\n1992,1,1", None, 25),
        ("year,rain (0.1 mm)\n1991,25", "0.1 mm", 25),
        (
            "STATION,DATE,LATITUDE,LONGITUDE,ELEVATION,NAME,PRCP,PRCP_ATTRIBUTES\n"
            'US1,2001-01-01,1,2,3,Town,25,",,W"',
            "0.1 mm",
            25,
        ),
        ("STATIONS_ID;MESS_DATUM_BEGINN;MESS_DATUM_ENDE;MO_RR\n4;20010101;20010131;25", None, 25),
    ],
    ids=range(6),
)
def test_tenths_and_flags(opened, text, units, value):
    cube = opened(text)
    assert (cube.attrs.get("units"), cube.values.flat[0]) == (units, value)


@pytest.mark.parametrize(
    ("title", "units", "season"),
    [
        ("U.S. monthly rainfall", None, 6),
        ("Pluviométrie mensuelle en mm", "mm", 6),
        ("Precipitation\nUnits: Inches", "Inches", 6),
        ("River discharge near the rain gauge", None, 2),
    ],
)
def test_a_title_names_rain(opened, title, units, season):
    roman = "I,II,III,IV,V,VI,VII,VIII,IX,X,XI,XII"
    cube = opened(f"{title}\nyear,{roman}\n1991{',2' * 12}\n1992{',2' * 12}").prob.season("JJA")
    assert cube.attrs.get("units") == units
    np.testing.assert_allclose(cube, season)


@pytest.mark.parametrize(
    ("head", "code", "count"),
    [
        ("year,rain", -1, 20),
        ("year,rain", -88.8, 20),
        ("year,rain anomaly", -1, 21),
        ("year,tmin", -1, 21),
        ("Missing value: -1\nyear,flow", -1, 20),
        ("Missing days: 9\nyear,flow", 9, 21),
    ],
)
def test_other_codes_for_missing_values(opened, head, code, count):
    rows = [f"{1980 + at},{value}" for at, value in enumerate([*range(20), code])]
    assert opened("\n".join([head, *rows])).count() == count


def test_dates_that_a_spreadsheet_swapped_are_refused(tmp_path):
    swapped = [[datetime.datetime(2001, day, 1), day] for day in range(1, 13)]
    path = workbook(tmp_path / "book.xlsx", rain=["date,rain", *swapped, "13/01/2001,13"])
    with pytest.raises(xcp.InputError, match=r"Line 14.*swapped"):
        xcp.open_cube(path)


@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_saved_text_keeps_anomalies_and_categories(tmp_path, ending):
    models, obs = xcp.tutorial.seasonal("temperature", shape=(2, 2), models=1)

    def reopened(cube):
        cube.prob.save(tmp_path / f"x.{ending}", overwrite=True)
        return xcp.open_cube(tmp_path / f"x.{ending}")

    assert quantity_of(reopened(obs.prob.anomalies())).difference == "anomaly"
    assert not quantity_of(reopened(obs)).difference
    fixed = {"edges": obs.quantile([0.1, 0.9]).values.tolist()}
    for made, scored in [({"levels": (0.2, 0.8)}, {"categories": (0.2, 0.8)}), (fixed, fixed)]:
        if ending == "csv" or "levels" in made:
            again = reopened(models.isel(model=0).prob.tercile_probs(**made))
            xr.testing.assert_allclose(
                again.prob.skill(obs, scores="rps"), again.prob.skill(obs, scores="rps", **scored)
            )


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("Probabilité de pluie < 270 mm", "below"),
        ("Probabilité de non-dépassement", "below"),
        ("Probabilidad de no excedencia", "below"),
        ("Unterschreitungswahrscheinlichkeit", "below"),
        ("Chance of rain not above 5 mm", "below"),
        ("Chance of rain not less than 5 mm", "above"),
        ("Überschreitungswahrscheinlichkeit", "above"),
    ],
)
def test_the_event_of_another_centres_probability(name, event):
    assert quantity_of(xr.DataArray(name=name)).event == event
