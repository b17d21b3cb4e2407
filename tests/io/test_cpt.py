import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from xclimprob import DataWarning, InputError, open_cube
from xclimprob.io.cpt.reader import read_cpt

OPENING = "xmlns:cpt=http://iri.columbia.edu/CPT/v10/\n"
LAYOUT = "cpt:nrow=2, cpt:ncol=3, cpt:row=Y, cpt:col=X"
GRID = f"""{OPENING}cpt:nfields=1
cpt:T\t1990-12/1991-02\t1991-12/1992-02
cpt:field=prec, cpt:S=1990-11-01T00:00, cpt:T=1990-12/1991-02, {LAYOUT}, cpt:units=mm, cpt:missing=-1
\t10.\t11.\t12.
5.\t1\t2\t3
4.\t4\t-1.0\t6
cpt:S=1991-11-01T00:00, cpt:T=1991-12/1992-02
   10.0   11.0   12.0
5.0   7   0.8D+01   9
4.0   10   11   *****
"""  # noqa: E501
STATIONS = f"""{OPENING}cpt:field=tmax, cpt:nrow=2, cpt:ncol=2, cpt:row=T, cpt:col=station
\t007\tNew Town
cpt:Y\t-5\t-6
cpt:X\t30\t31
cpt:elev\t1200\t
1991-06\t20.5\t
1992-06\t21.5\t-999
"""
INDEX = "cpt:nrow=1, cpt:ncol=1, cpt:row=T, cpt:col=index"
PROBABILITIES = f"{OPENING}cpt:ncats=3\ncpt:field=p, {INDEX}, " + "".join(
    f"cpt:C={category}\n\tA\n2020-06/08\t{percent}\n"
    for category, percent in ((1, 50), (2, 30), (3, 20))
)


@pytest.fixture
def read(tmp_path):
    def reader(text, **options):
        (tmp_path / "file.tsv").write_text(text, encoding="utf-8")
        return read_cpt(tmp_path / "file.tsv", **options)

    return reader


@pytest.mark.parametrize("separator", ["\t", ";", ","])
def test_grid_with_omitted_tags_and_fortran_numbers(read, separator):
    cube = read(GRID.replace("\t", separator).replace("   ", separator))["prec"]
    np.testing.assert_array_equal(
        cube, [[[1, 2, 3], [4, np.nan, 6]], [[7, 8, 9], [10, 11, np.nan]]]
    )
    np.testing.assert_array_equal(cube["time"], pd.to_datetime(["1990-12", "1991-12"]))
    assert (cube["months"], cube["lead"], cube.attrs["units"]) == (3, 1, "mm")
    assert cube["lat"].values.tolist() == [5, 4]


def test_stations(read):
    cube = read(STATIONS)["tmax"]
    assert cube["station"].values.tolist() == ["007", "New Town"]
    assert (cube["lat"].values.tolist(), cube["lon"].values.tolist()) == ([-5, -6], [30, 31])
    np.testing.assert_array_equal(cube, [[20.5, np.nan], [21.5, np.nan]])


def test_percentages_become_fractions(read):
    probs = read(PROBABILITIES)["p"].squeeze()
    assert probs.to_series().to_dict() == {"below": 0.5, "normal": 0.3, "above": 0.2}


def block(tags, value, lons="1 2 3"):
    return f"{tags}, {LAYOUT}\n{lons}\n" + "".join(f"{y} {value} 0 0\n" for y in (5, 4))


def test_interleaved_fields_keep_their_own_tags(read):
    text = OPENING + "cpt:nfields=2\n" + block("cpt:field=a, cpt:T=1991-01, cpt:units=K", 1)
    text += block("cpt:field=b", 2) + block("cpt:field=a, cpt:T=1992-01", 3)
    dataset = read(text + block("cpt:field=b, cpt:T=1992-01", 4)).isel(lat=0, lon=0)
    assert (dataset["a"].values.tolist(), dataset["b"].values.tolist()) == ([1, 3], [2, 4])
    assert (dataset["a"].attrs, dataset["b"].attrs) == ({"units": "K"}, {})


def test_fields_on_other_grids_are_picked_by_name(read):
    text = OPENING + "cpt:nfields=2\n" + block("cpt:field=a, cpt:T=1991-01", 1)
    text += block("cpt:field=b", 2, lons="7 8 9")
    with pytest.raises(InputError, match=r"a, b differ.*variable="):
        read(text)
    assert read(text, variable="b")["lon"].values.tolist() == [7, 8, 9]


def test_members_and_leads_become_dimensions(read):
    text = OPENING + "".join(
        block(f"cpt:M={member}, cpt:S=1991-05-01, cpt:T=1991-0{month}", 10 * member + month)
        for member in (1, 2)
        for month in (6, 7)
    )
    cube = read(text)["value"].isel(lat=0, lon=0)
    np.testing.assert_array_equal(cube.sel(member=2, lead=[1, 2]), [[26, np.nan], [np.nan, 27]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID.rsplit("4.0", 1)[0], "Line 8: .*truncated"),
        (GRID.replace("nrow=2", "nrow=1"), "Line 7: .*Check cpt:nrow"),
        (GRID.replace("\t2\t3", "\t2"), "Line 6: there are 2 values"),
        (GRID.replace("\t2\t3", "\t2\tx"), "Line 6: 'x' is not a number"),
        (GRID.replace("11.0", "11.5"), "Line 8: .*places differ"),
        (GRID.replace("T=1991-12/1992-02", "T=DJF"), "line 8, 'DJF' is not a date"),
        (STATIONS.replace("1992-06", "1991-06"), "same time"),
        (PROBABILITIES.split("cpt:C=3")[0], "2 of 3 categories"),
    ],
    ids=range(8),
)
def test_errors_name_the_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_file_cut_between_blocks_warns(read):
    with pytest.warns(DataWarning, match="lists 2 times but holds 1"):
        read(GRID.split("cpt:S=1991")[0])


def test_a_huge_claim_is_refused_without_allocating(read):
    tracemalloc.start()
    with pytest.raises(InputError, match="beyond the limit of 250,000,000"):
        read(GRID.replace("nrow=2", "nrow=2000000").replace("ncol=3", "ncol=3000000"))
    with pytest.raises(InputError, match="truncated"):
        read(GRID.replace("nrow=2", "nrow=80000000"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_xarray_opens_it_with_or_without_being_told(tmp_path):
    path = tmp_path / "file.tsv"
    path.write_text(GRID)
    for engine in ("cpt", None):
        xr.testing.assert_identical(xr.load_dataset(path, engine=engine), read_cpt(path))


def test_real_stations_match_pandas(data_dir):
    path = data_dir / "seasonal" / "zoo" / "GHCN_Jun_cptv10.tsv"
    rows = pd.read_csv(path, sep="\t", skiprows=4, index_col=0).filter(like="-06", axis=0)
    expected = rows.astype(float).replace(-99.99, np.nan)
    cube = read_cpt(path)["prcp"]
    np.testing.assert_array_equal(cube, expected)
    assert cube["station"].values.tolist() == list(expected)


def test_a_start_that_is_stuck_in_the_first_year_gives_one_lead(read):
    xr.testing.assert_identical(read(GRID.replace("S=1991-11", "S=1990-11")), read(GRID))


def test_stations_as_a_spreadsheet_user_writes_them(read):
    edited = STATIONS.replace(".5", ",5").replace("cpt:Y", "LAT").replace("cpt:X", "Longitude")
    xr.testing.assert_identical(read(edited), read(STATIONS))


def test_weeks_keep_their_dates_or_are_refused(tmp_path):
    def opened(*periods):
        layout = INDEX.replace("nrow=1", f"nrow={len(periods)}")
        rows = "".join(f"{period}\t1\n" for period in periods)
        (tmp_path / "weeks.tsv").write_text(f"{OPENING}cpt:field=t, {layout}\n\tA\n{rows}")
        return open_cube(tmp_path / "weeks.tsv")["time"].dt.day.values.tolist()

    assert opened("1991-06-22/28", "1991-06-29/07-05", "1991-07-06/12") == [22, 29, 6]
    assert opened("1991-06-01/30", "1992-06-01/30") == [1, 1]
    assert opened("1991-06-08/14", "1992-06-08/14") == [8, 8]
    assert open_cube(tmp_path / "weeks.tsv")["days"].values.flat[0] == 7
    with pytest.raises(InputError, match="not whole months"):
        opened("1991-06-08/14", "1992-06-08/20")


@pytest.mark.parametrize(
    "time", [{"time": [1990, 1991]}, {"time": pd.to_datetime(["1990-12", "1991-12"]), "months": 3}]
)
@pytest.mark.parametrize(
    "place",
    [
        {"lat": [1.0, 2], "lon": [3.0]},
        {"station": ["A", "B"], "lat": ("station", [1.0, 2]), "lon": ("station", [3.0, 4])},
    ],
)
@pytest.mark.parametrize(
    "extra",
    [
        {"member": [0, 1, 2]},
        {"member": ["r2", "r1"], "model": ["A", "B"]},
        {"lead": [1, 2]},
        {"member": [0, 1], "category": ["below", "normal", "above"]},
        {"quantile": [0.1, 0.9]},
    ],
)
def test_saved_fields_stack_only_as_other_readers_can(tmp_path, time, place, extra):
    """cptio stacks a field's blocks along T, and along C or M counted from 1; S goes with T."""
    coords = xr.Coordinates(extra | time | place)
    values = np.random.default_rng(0).uniform(size=tuple(coords.sizes.values()))
    cube = xr.DataArray(values, coords, tuple(coords.sizes), name="x")
    path = cube.prob.save(tmp_path / "x.tsv")
    fields = {}
    for line in path.read_text().splitlines():
        if line.startswith("cpt:field"):
            tags = dict(tag.removeprefix("cpt:").split("=") for tag in line.split(", "))
            assert not {"C", "M"} <= set(tags)
            assert "T" in tags or "S" not in tags
            count = int(tags.get("C") or tags.get("M") or 1)
            fields.setdefault(tags["field"], []).append((tags.get("T"), count))
    for blocks in fields.values():
        counts = list(dict.fromkeys(count for _, count in blocks))
        assert len(set(blocks)) == len(blocks)
        assert counts == list(range(1, len(counts) + 1))
    xr.testing.assert_allclose(read_cpt(path)["x"].transpose(*cube.dims), cube)
