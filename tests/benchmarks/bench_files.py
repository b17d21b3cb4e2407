"""Reading and writing text, saving NetCDF, and the command line."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tests.benchmarks.harness import compare, report, seconds
from tests.support import DATA
from xclimprob.io.cpt.reader import read_cpt
from xclimprob.io.text_cubes import read_text_cube


def rainfall(times, **place):
    coords = {"time": pd.date_range("1901", periods=times, freq="MS"), "months": 1, **place}
    coords = xr.Coordinates(coords)
    values = np.random.default_rng(0).gamma(2, 50, tuple(coords.sizes.values()))
    return xr.DataArray(values.astype("float32"), coords, tuple(coords.sizes), name="rain")


def grid(times, rows, columns):
    return rainfall(times, lat=np.arange(rows) / 4, lon=np.arange(columns) / 4)


def stations(times, count):
    position = ("station", np.linspace(0, 50, count).round(3))
    return rainfall(times, station=[f"{n:05d}" for n in range(count)], lat=position, lon=position)


def cpt_reading(folder):
    for name, cube in {
        "40 grids of 33 × 30": grid(40, 33, 30),
        "1,200 grids of 20 × 20": grid(1200, 20, 20),
        "40 grids of 180 × 360": grid(40, 180, 360),
        "1,200 months at 500 stations": stations(1200, 500),
    }.items():
        path, plain = cube.prob.save(folder / f"{cube.size}.tsv"), folder / "plain.tsv"
        np.savetxt(plain, cube.values.reshape(-1, cube.shape[-1]), "%.7g", "\t")
        ours = seconds(partial(read_cpt, path))
        theirs = seconds(partial(pd.read_csv, plain, sep="\t", header=None))
        detail = f"{ours * 1e3:.3g} ms"
        report(f"CPT, {name}: time over read_csv's", ours / theirs, "×", at_most=3, detail=detail)


def table_reading(folder):
    cube = stations(1200, 500)
    long, wide = cube.prob.save(folder / "long.csv"), folder / "wide.csv"
    cube.to_pandas().to_csv(wide)

    def by_hand_long():
        frame = pd.read_csv(long, dtype={"station": str}, parse_dates=["time"])
        return frame.set_index(["time", "station"]).to_xarray()

    def by_hand_wide():
        return xr.DataArray(pd.read_csv(wide, index_col=0, parse_dates=True))

    for path, by_hand in ((long, by_hand_long), (wide, by_hand_wide)):
        ours = seconds(partial(read_text_cube, path))
        compare(f"Station table, {path.stem}, 600,000 values", ours, "pandas", seconds(by_hand))


def writing(folder):
    cube = grid(30, 100, 100)
    ours = seconds(lambda: cube.prob.save(folder / "a.csv", progress=False))
    theirs = seconds(lambda: cube.to_dataframe().to_csv(folder / "b.csv"), repeats=1)
    compare("Tidy CSV, 300,000 rows", ours, "pandas", theirs, at_least=2)
    large = grid(60, 250, 250)
    for name, array in (("in memory", large), ("on dask", large.chunk(lat=50))):
        ours = seconds(partial(array.prob.save, folder / "a.nc", progress=False), repeats=2)
        peer = partial(array.to_netcdf, folder / "b.nc", encoding={"rain": {"zlib": True}})
        compare(f"Compressed NetCDF, 15 MB, {name}", ours, "xarray", seconds(peer, repeats=2))


def command_line(folder):
    files = DATA / "seasonal" / "southasia_monsoon_members"
    if not files.is_dir():
        return
    command = [Path(sys.executable).with_name("xclimprob"), "seasonal", "--out", folder]
    command += ["--models", files / "C*.nc", "--obs", files / "UCSB.PRCP.nc"]
    for name, extra in (("forecast", ["--no-maps", "--no-report"]), ("forecast and report", [])):
        times = []
        for _ in range(2):
            before = sum(os.times()[2:4])
            subprocess.run([*command, *extra], check=True, capture_output=True)
            times.append(sum(os.times()[2:4]) - before)
        report(f"`xclimprob seasonal`, South Asia to a saved {name}", min(times), " s", at_most=10)


def main():
    for part in (cpt_reading, table_reading, writing, command_line):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))


if __name__ == "__main__":
    main()
