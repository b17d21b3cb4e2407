"""Opening a global 1.5° hindcast of 11 members, and reading its weeks.

    python -m tests.benchmarks.study_runs FOLDER

The files are sparse, so they take no room on disk and the times are those of a warm cache.
"""

import sys
import time
import tracemalloc
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd

import xclimprob as xcp
from xclimprob.engine.chunks import selections
from xclimprob.engine.sources import source_of

GRID = {"lat": np.linspace(90, -90, 121), "lon": np.arange(240) * 1.5}


def write(path, starts, steps, length, members=11):
    axes = {"start": (starts - pd.Timestamp("2000-01-01")).days, "lead": length * np.arange(steps)}
    axes |= {"member": np.arange(members), **GRID}
    with netCDF4.Dataset(path, "w") as file:
        file.set_fill_off()
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        file["start"].units, file["lead"].units = "days since 2000-01-01", "days"
        rain = file.createVariable("pr", "f4", tuple(axes), contiguous=True, fill_value=False)
        rain.units = "mm/day"
        rain[-1, -1, -1, -1, -1] = 0
    if path.stat().st_blocks * 512 > 10**7:
        path.unlink()
        sys.exit("This folder cannot hold sparse files")


def study(folder, count, weeks, length, files, real_time=False):
    """Seconds to open, seconds for each start, and the most that one chunk's task holds."""
    days = pd.date_range("2000-01-03", periods=count * 4)
    starts = days[days.day_of_week.isin([0, 3])][:count]
    paths = [folder / f"{number}.nc" for number in range(files)]
    for number, path in enumerate(paths):
        write(path, starts[number::files], 7 * weeks // length, length)
    if real_time:
        paths.append(folder / "now.nc")
        write(paths[-1], pd.to_datetime(["2024-06-06"]), 7 * weeks // length, length, 101)
    began = time.process_time()
    runs = xcp.open_cube(paths, days=length)
    windows = [(7 * week + 1, 7 * week + 7) for week in range(weeks)]
    cube = runs if length == 7 else runs.prob.window(days=windows)
    opening, source = time.process_time() - began, source_of(cube)
    chunks = [tuple(box.values()) for box in selections(cube.chunksizes)]
    sample = [chunks[n] for n in np.random.default_rng(0).integers(len(chunks), size=8)]
    began = time.process_time()
    for box in sample:
        source[box]
    reading = (time.process_time() - began) * len(chunks) / len(sample)
    tracemalloc.start()
    source[sample[0]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with netCDF4.Dataset(paths[0]) as file:
        file.set_auto_mask(False)
        began = time.process_time()
        for start in range(4):
            file["pr"][start]
        plain = (time.process_time() - began) * count / 4
    print(
        f"{count} starts{' + real time' * real_time}, {weeks} weeks in steps of {length} d, "
        f"{files} files: open {opening:.2f} s; {len(chunks)} chunks of {cube.data.chunksize}, "
        f"{peak / 1e6:.0f} MB a task; read {reading:.0f} s, netCDF4 {plain:.0f} s"
    )
    for path in paths:
        path.unlink()


if __name__ == "__main__":
    for case in (
        *((count, weeks, 7, 1) for count, weeks in ((9, 4), (500, 4), (2000, 4), (2000, 8))),
        (2000, 4, 1, 1),
        (2000, 4, 1, 100),
        (2000, 4, 1, 100, True),
    ):
        study(Path(sys.argv[1]), *case)
