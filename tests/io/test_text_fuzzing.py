"""Damaged files either open or raise InputError. ``FUZZ_ROUNDS`` makes a longer run."""

import contextlib
import os
import random
import re

import pytest

from tests.io.test_cpt import GRID, PROBABILITIES, STATIONS
from tests.io.test_table_cubes import date_columns, long_form, month_columns, station_columns
from xclimprob import InputError
from xclimprob.io.open.text import read_text_cube

SAMPLES = [
    GRID,
    STATIONS,
    PROBABILITIES,
    *(
        "\n".join([*rows()][:8])
        for rows in (long_form, station_columns, month_columns, date_columns)
    ),
    "year,doy,gauge,lat,lon,rain\n1984,59,A,1,2,T\n1984,60,B,2,3,2",
    "Month,1983,1984\nJan,1,3\nFeb,2,4",
    "date,time,a,b\n13/01/1984,06:00,1,2\n13/01/1984,18:00,1,2",
    "1981,1,2,3\n1982,4,5,6\n1983,4,5,6",
    "Title\nyear month day obs m1 m2\n1981 1 1 2 3 4\n1981 1 2 2 3 4\n -99.9",
    "lat;lon;lead;time;months;v (mm)\n1;2;1;1 Jan 1981;3;1,5\n2;2;2;1 Jan 1982;3;2,5",
]
PIECES = [
    *('"', ",", ";", "\t", "\n", " ", "", "=", "/", "-", "#", "\0", "²", "٣", "é", "\ud800"),
    *("0", "-1", "13", "1e999", "nan", "inf", "9" * 30, "0000", "1981", "1981-06/09", "True"),
    *("cpt:", "cpt:T=", "cpt:nrow=1", ", cpt:M=2", ", cpt:lat=1", "cpt:X", "index", "cpt:C=1"),
    *("time", "year", "month", "lat", "station", "value", "name", "model", "lead", "Jan", "units"),
]


def damaged(text, rng):
    for _ in range(rng.randint(1, 4)):
        parts = rng.choice([text.splitlines(True), re.split(r"([\s,;=])", text), list(text)]) or [
            ""
        ]
        at = rng.randrange(len(parts))
        parts[at : at + rng.choice([0, 1, 1, 1, 3, len(parts)])] = rng.choice(
            [[], [rng.choice(PIECES)], [rng.choice(PIECES)], [rng.choice(parts)]]
        )
        text = "".join(parts)
    return text


@pytest.mark.filterwarnings("ignore::xclimprob.DataWarning")
@pytest.mark.parametrize("number", range(len(SAMPLES)))
def test_only_clear_errors(tmp_path, number):
    rng, path, opened = random.Random(number), tmp_path / "file.txt", 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 60))):
        path.write_bytes(damaged(SAMPLES[number], rng).encode(errors="surrogatepass"))
        with contextlib.suppress(InputError):
            opened += bool(read_text_cube(path).data_vars)
    assert opened
