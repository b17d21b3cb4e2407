import numpy as np
import pandas as pd
import pytest
import xarray as xr

from xclimprob import InputError
from xclimprob.io.tables.reader import find_column, read_table
from xclimprob.io.text.cells import numbers
from xclimprob.io.text.dates import iso_periods, parse_times
from xclimprob.io.text.missing_codes import mask_codes


def table(tmp_path, text, **options):
    path = tmp_path / "table.csv"
    path.write_text(text, encoding="utf-8", newline="")
    return read_table(path, **options)


def test_rows_keep_their_line_numbers_and_identifiers_their_zeros(tmp_path):
    frame = table(tmp_path, "Rain gauges\n\nStation ID;Rain\n12;1,5\n\n007;\nNA;2\nTotal;3,5\n")
    assert frame.index.tolist() == [4, 6, 7]
    assert frame[find_column(frame, "station_id")].tolist() == ["12", "007", "NA"]
    np.testing.assert_array_equal(frame["Rain"], [1.5, np.nan, 2])
    assert frame.attrs["notes"] == ["Rain gauges", "Total;3,5"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_cells_past_the_sampled_rows_are_checked_too(tmp_path, ending):
    rows = [f"{n:03d};{n},125;{n}" for n in range(300)]
    rows[200], rows[250] = "200;n/a;200", ";;"
    text = ending.join(["id;rain;count", *rows[:280]]) + "\r" + "\r\n".join(rows[280:])
    frame, kept = table(tmp_path, text, decimal=","), np.delete(np.arange(300), 250)
    assert frame.index.tolist() == (kept + 2).tolist()
    assert frame["id"].tolist() == [f"{n:03d}" for n in kept]
    np.testing.assert_array_equal(frame["rain"], np.where(kept == 200, np.nan, kept + 0.125))
    with pytest.raises(InputError, match="Line 151 has more"):
        table(tmp_path, text.replace(rows[149], f"{rows[149]};7"))


def test_a_table_of_text_alone_has_a_header(tmp_path):
    frame = table(tmp_path, 'model,family\nA,"x, y"\nB,"two\nlines"\nC,z\n')
    assert frame.to_dict("list") == {"model": ["A", "B", "C"], "family": ["x, y", "two lines", "z"]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "−2", "n/a", "#DIV/0!", "inf"], [1234.5, -2, np.nan, np.nan, np.nan]),
        (["1.234,5", "0,25", "1 000"], [1234.5, 0.25, 1000]),
    ],
)
def test_rarer_spellings_of_numbers(cells, expected):
    np.testing.assert_array_equal(numbers(pd.Series(cells)), expected)


def test_a_comma_that_could_be_either_needs_the_argument(tmp_path):
    text = "year;rain\n1981;1,234\n1982;2,345\n"
    with pytest.raises(InputError, match=r"Line 2.*'1,234'.*decimal="):
        numbers(table(tmp_path, text)["rain"])
    assert numbers(table(tmp_path, text, decimal=",")["rain"]).tolist() == [1.234, 2.345]
    assert numbers(table(tmp_path, text)["rain"], decimal=".").tolist() == [1234, 2345]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("year,rain\n", "no rows"),
        ("year,rain\n1981,1\n1982,2\n1983,3,5\n1984,4\n1985,4\n", "Line 4 has more"),
        ("year,a,a\n1981,1,2\n", "Two columns are named 'a'"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        table(tmp_path, text)


def test_other_encodings_are_refused_with_the_remedy(tmp_path):
    (tmp_path / "t.csv").write_text("año,lluvia\n1981,2\n", encoding="utf-16")
    with pytest.raises(InputError, match='encoding="utf-16"'):
        read_table(tmp_path / "t.csv")
    assert list(read_table(tmp_path / "t.csv", encoding="utf-16")) == ["año", "lluvia"]
    with pytest.raises(InputError, match="'klingon' is not known"):
        read_table(tmp_path / "t.csv", encoding="klingon")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-cmd", "+x", "plain"]
    xr.DataArray(np.full(5, -1.5), {"=name": names}, name="x").prob.save(tmp_path / "t.csv")
    raw = pd.read_csv(tmp_path / "t.csv")
    assert raw.columns[0] == "'=name"
    assert raw.iloc[:, 0].tolist() == ["'=1+1", "'@SUM(A1)", "'-cmd", "'+x", "plain"]
    assert raw["x"].eq(-1.5).all()
    assert read_table(tmp_path / "t.csv")["=name"].tolist() == names


@pytest.mark.parametrize("frequency", ["D", "MS", "ME"])
@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y",
     "%Y-%m-%dT00:00:00+02:00", "%m/%d/%Y 12:00 AM"],
)  # fmt: skip
def test_spellings_of_dates(frequency, spelling):
    dates = pd.date_range("1961-01-01", periods=30, freq=frequency)
    np.testing.assert_array_equal(parse_times(pd.Series(dates.strftime(spelling))).values, dates)


@pytest.mark.parametrize(
    "cells",
    [["1981-01", "1981-02"], ["Jan 1981", "févr. 1981"], ["01/1981", "02/1981"], [198101, 198102],
     [1981.042, 1981.125], [1981.0, 1981.083], [29587, 29618]],
)  # fmt: skip
def test_spellings_of_months(cells):
    expected = np.array(["1981-01", "1981-02"], "datetime64[s]")
    np.testing.assert_array_equal(parse_times(pd.Series(cells)).values, expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/06/1981", "01/06/1982"], "day or its month first"),
        (["Jan-61", "Feb-61"], "four-digit year"),
        (["1981/82", "1982/83"], "not a date"),
        (["1981-02-28", "1981-02-30"], "Line 1.*'1981-02-30'"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(InputError, match=f"{message}.*date_format="):
        parse_times(pd.Series(cells))


def test_date_format_settles_the_order():
    times = parse_times(pd.Series(["01/06/1981"]), date_format="%d/%m/%Y")
    assert times.values[0] == np.datetime64("1981-06-01")


@pytest.mark.parametrize(
    ("label", "start", "months"),
    [
        ("1980-06", "1980-06", 1),
        ("1980-06/09", "1980-06", 4),
        ("1980-12/1981-02", "1980-12", 3),
        ("1980-12/02", "1980-12", 3),
        ("2020-06-01/09-30", "2020-06", 4),
        ("2011/2020", "2011-01", 120),
    ],
)
def test_iso_periods(label, start, months):
    times = iso_periods([label])
    assert times.values[0] == np.datetime64(start)
    assert times.months[0] == months


def test_a_run_of_weeks_has_no_months():
    times = iso_periods(["2012-05-06/12", "2012-05-13/19"])
    assert (times.values[0], times.months) == (np.datetime64("2012-05-06"), None)


@pytest.mark.parametrize(
    ("values", "masked"),
    [
        ([0, 250, 99.9, -99.9], [-99.9]),
        ([0, 250, 99.9, -999, -9999], [-999, -9999]),
        ([-2.1, 1.5, 99.99], [99.99]),
        ([-9.9, -4, 12], []),
        ([-99, -82, 148], []),
        ([20, 950, 999], []),
        ([1.5, np.float32(-99.99)], [-99.99]),
    ],
)
def test_customary_codes_count_only_when_they_stand_apart(values, masked):
    values = np.array(values, float)
    assert mask_codes(values) == masked
    assert np.isnan(values).sum() == len(masked)
