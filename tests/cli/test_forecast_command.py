import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xclimprob as xcp
from xclimprob.cli import main


@pytest.fixture
def panel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel = xcp.tutorial.station_panel(stations=5, years=(1991, 2020))
    panel.to_dataframe().rename_axis(["year", "station"]).to_csv("panel.csv", sep=";")
    return panel


def test_a_table_of_stations_gives_quantiles_and_scores(panel, capsys):
    assert (
        main(["forecast", "panel.csv", "--horizon=3", "--out=o.csv", "--backtest=2012,2015"]) == 0
    )
    table = pd.read_csv("o.csv").set_index(["variable", "station", "time"])
    expected = panel.prob.trend_forecast(3).prob.quantile(0.95).transpose(*table.index.names)
    np.testing.assert_allclose(table["q95"], expected.values.ravel())
    assert f"{pd.read_csv('o_scores.csv')['score'][0]:.1f} (90 %" in capsys.readouterr().out


def test_a_monthly_record_with_a_covariate_starts_after_its_last_value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    past, _, covariates = xcp.tutorial.warming_series(months=120, missing=0)
    past.where(past["time"] < past["time"][-4]).to_netcdf("past.nc")
    covariates.to_netcdf("x.nc")
    assert main(["forecast", "past.nc", "--horizon=9", "--covariate=pdo=x.nc", "--plot=f.png"]) == 0
    expected = past[:-4].prob.bsts_forecast(9, covariates=covariates[["pdo"]])
    xr.testing.assert_allclose(xr.load_dataset("forecast.nc").prob.mean(), expected.prob.mean())
    assert (tmp_path / "f.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method=magic"], "choose from auto"),
        (["--variable=snow"], "snow"),
        (["--bounds=low"], "LOW,HIGH"),
        (["--plot=f.png"], "--variable temperature"),
        (["--plot=f.doc"], "should end in"),
        (["--method=pooled", "--damping=0.5"], "need --method bsts"),
        (["--backtest=2030"], "nothing to verify"),
        (["--out=panel.csv"], "panel.csv"),
    ],
)
def test_mistakes_give_one_line_and_no_files(panel, tmp_path, capsys, words, message):
    before = (tmp_path / "panel.csv").read_bytes()
    assert main(["forecast", "panel.csv", "--horizon=3", *words]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
