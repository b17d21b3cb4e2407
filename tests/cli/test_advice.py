"""An error's advice, in the command's spelling, and what comes of following it."""

import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob import InputError
from xclimprob.cli import main
from xclimprob.cli.advice import settled_by
from xclimprob.cli.arguments import reader_arguments, reader_options


@pytest.mark.parametrize(
    ("library", "command"),
    [
        ('Pass lead_units="days"', "Pass lead_units=days. Here, add --option lead_units=..."),
        ("Pass roles={'start': 'S'}.", "Pass roles=start:S. Here, add --option roles=..."),
        ('columns=["a", "b"]', "columns=a,b. Here, add --option columns=..."),
        ("sheet='Rain 2'", 'sheet="Rain 2". Here, add --option sheet=...'),
        ("Use .sel(lead=1) on data/lead=1/x.nc", "Use .sel(lead=1) on data/lead=1/x.nc"),
        ("Pass restart=True or rainfall=False", "Pass --restart or --no-rainfall"),
        ("Give baseline=(1991, 2020).", "Give --baseline 1991,2020."),
        ("Use .prob.season('DJF', year='first')", "Use --season DJF --year first"),
    ],
)
def test_arguments_are_respelt(library, command):
    flags = ["--restart", "--rainfall", "--baseline", "--season", "--year"]
    with pytest.raises(InputError) as error, settled_by("--option", flags=flags):
        raise InputError(library)
    assert str(error.value) == command


def test_every_keyword_of_the_openers_can_be_typed():
    for opener in (xcp.open_cube, xcp.open_models, xcp.open_cmip):
        parameters = inspect.signature(opener).parameters.values()
        assert {p.name for p in parameters if p.kind is p.KEYWORD_ONLY} <= {
            *reader_arguments(opener)
        }
    typed = ["months=3", "lead-units=days", "sheet=2020", "missing=-9,99", "roles={'lead': 'k'}"]
    assert reader_options([*typed, "lagged=False", "accumulated=24h", "units=1"]) == {
        **{"months": 3, "lead_units": "days", "sheet": "2020", "missing": [-9, 99]},
        **{"roles": {"lead": "k"}, "lagged": False, "accumulated": "24h", "units": "1"},
    }


def windows_text():
    Path("in.csv").write_text("year,Kédougou\n1991,1\n1992,2\n1993,4", encoding="cp1252")
    return "in.csv"


def unclear_dates():
    Path("in.csv").write_text("date,x\n01/06/1981,1\n01/06/1982,2")
    return "in.csv"


def workbook():
    pytest.importorskip("openpyxl")
    import pandas as pd

    with pd.ExcelWriter("in.xlsx") as book:
        for sheet, top in (("Rain", 30), ("Mean heat", 7)):
            table = pd.DataFrame({"year": [1991, 1992, 1993], "Maun": [1, 2, top]})
            table.to_excel(book, sheet_name=sheet, index=False)
    return "in.xlsx"


def leads_without_units():
    coords = {"start": np.array(["1991-05", "1992-05"], "M8[ns]"), "step": [24, 48, 72]}
    xr.DataArray(np.ones((2, 3)), coords, name="tas").to_netcdf("in.nc")
    return "in.nc"


@pytest.mark.parametrize(
    ("write", "name", "value", "understood"),
    [
        (windows_text, "encoding", "cp1252", "Kédougou"),
        (unclear_dates, "date_format", "%d/%m/%Y", "1981-06 to 1982-06"),
        (workbook, "sheet", "Mean heat", "1 to 7"),
        (leads_without_units, "lead_units", "hours", "1, 2, 3 (days from the start)"),
    ],
)
def test_advice_can_be_typed_or_put_in_the_config(files, capsys, write, name, value, understood):
    file = write()
    for command, flag in [
        (["inspect", file], "--option"),
        (["seasonal", "--models", "a.nc", "--obs", file, "--out", "o"], "--obs-option"),
        (["seasonal", "--models", file, "--obs", "obs.nc", "--out", "o"], "--model-option"),
        (["forecast", "obs.nc", "--horizon=1", "--covariate", file], "--covariate-option"),
    ]:
        assert main(command) == 1
        assert re.search(f"Here, add.* {flag} {name}=", capsys.readouterr().err)
    Path("job.toml").write_text(f'[inspect]\noption = {{ {name} = "{value}" }}')
    for words in (f'--option {name}="{value}"', "--config job.toml"):
        assert main(["inspect", file, *shlex.split(words)]) == 0
        assert understood in capsys.readouterr().out


def test_roles_in_the_config(run, files):
    xr.load_dataset("a.nc").rename(member="draw").drop_vars("draw").to_netcdf("odd.nc")
    Path("job.toml").write_text('option = { roles = { member = "draw" } }')
    assert re.search("member +4", run("inspect odd.nc --config job.toml")[1])


def test_project_takes_its_readers_arguments(run, files):
    rows = [f"{m};ssp245;{year};{year - 1900},5" for m in "AB" for year in range(1995, 2061)]
    Path("runs.csv").write_text("\n".join(["model;scenario;year;tas", *rows]))
    status, out, err = run("project runs.csv --method equal --option models=A --option decimal=,")
    assert status == 0 and "models: 1" in out and "46.0" in out, err
