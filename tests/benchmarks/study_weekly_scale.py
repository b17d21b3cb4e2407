"""A global weekly hindcast, from files to saved terciles, on two workers of 1 GB each.

Run as ``python -m tests.benchmarks.study_weekly_scale [share] [layout ...]``. ``share`` is the part
of the 1.5° globe. The whole has 2,000 starts, 11 members and four weeks: 5 GB of packed values,
for which it needs 20 GB of free disk and a machine with nothing else to do.
"""

import os
import sys
import tempfile
from pathlib import Path

import dask
import netCDF4
import numpy as np
import xarray as xr

import xclimprob as xcp
from tests.benchmarks.harness import report
from tests.benchmarks.study_scale import measured

STARTS, MEMBERS, WEEKS, GLOBE = 2000, 11, 4, (121, 240)
LAYOUTS = ("packed", "compressed", "rainfall")
_SINCE = "days since 2001-01-01"


def write(path, axes, layout, fields):
    """``fields`` gives the values for each position along the first axis."""
    rain = layout == "rainfall"
    with netCDF4.Dataset(path, "w") as file:
        for name, (values, attrs) in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name).setncatts(attrs)
            file[name][:] = values
        shape = [len(values) for values, _ in axes.values()]
        storage = {"zlib": True, "complevel": 1, "chunksizes": [1] * (len(shape) - 2) + shape[-2:]}
        variable = file.createVariable(
            "pr" if rain else "tas", "i2", tuple(axes), **storage if layout == "compressed" else {}
        )
        variable.setncatts({"scale_factor": np.float32(0.01), "units": "mm" if rain else "degC"})
        variable.set_auto_maskandscale(False)
        for at, field in enumerate(fields):
            variable[at] = 100 * (np.maximum(field + 0.5, 0) ** 2 if rain else 3 * field)


def write_hindcast(folder, layout, share, starts=STARTS, weeks=WEEKS):
    """A file for each 100 starts, on Mondays and Thursdays, and daily observations."""
    rng, shape = np.random.default_rng(0), [round(size * share**0.5) for size in GLOBE]
    grid = {
        "latitude": (90 - 1.5 * np.arange(shape[0]), {"units": "degrees_north"}),
        "longitude": (1.5 * np.arange(shape[1]), {"units": "degrees_east"}),
    }
    days, noise = np.arange(starts) * 7 // 2, rng.standard_normal((997, *shape), np.float32)

    def weather(day):
        return noise[day // 7 % len(noise)] + np.float32(np.cos(day / 58.13))

    def runs(day):
        signal = np.stack([weather(day + 7 * week) / (1 + week) for week in range(weeks)])
        return signal + noise[rng.integers(len(noise), size=(MEMBERS, weeks))]

    for first in range(0, starts, 100):
        own = days[first : first + 100]
        axes = {
            "start": (own, {"units": _SINCE, "standard_name": "forecast_reference_time"}),
            "number": (np.arange(MEMBERS), {"standard_name": "realization"}),
            "lead": (7 * np.arange(weeks), {"units": "days", "standard_name": "forecast_period"}),
        }
        write(folder / f"runs_{first:04d}.nc", axes | grid, layout, map(runs, own))
    every = np.arange(days[-1] + 7 * weeks)
    observed = (weather(day) + noise[rng.integers(len(noise))] for day in every)
    write(folder / "obs.nc", {"time": (every, {"units": _SINCE})} | grid, layout, observed)
    os.sync()  # or flushing them would compete with what is timed


def read_and_sum(folder):
    """The floor: plain xarray and dask, in chunks of tens of megabytes in the files' own order."""
    sums = []
    for path in sorted(folder.glob("*.nc")):
        (array,) = xr.open_dataset(path, decode_timedelta=False).data_vars.values()
        step = max(1, 10**7 * len(array) // array.size)
        sums.append(array.chunk({array.dims[0]: step}).sum(skipna=False))
    dask.compute(sums)


def save_terciles(folder):
    runs = xcp.open_cube(folder / "runs_*.nc", days=7, accumulated="no")
    forecast = runs.prob.regress_downscale(xcp.open_cube(folder / "obs.nc")).prob.mme_combine()
    forecast.prob.tercile_probs().prob.save(folder / "terciles.zarr", progress=False)


def cost(layout, share, job=save_terciles, **sizes):
    with tempfile.TemporaryDirectory() as name:
        write_hindcast(Path(name), layout, share, **sizes)
        jobs = [job, read_and_sum][: 1 if sizes else 2]
        return [measured(each, Path(name), rehearsal=rehearsal(layout)) for each in jobs]


def rehearsal(layout):
    return lambda folder: write_hindcast(folder, layout, 0.002, starts=500, weeks=2)


def main(share=1, *layouts):
    share = float(share)
    for layout in layouts or LAYOUTS:
        (seconds, peak, cpu), (floor, _, floor_cpu) = cost(layout, share)
        detail = f"{seconds:.1f} s, {peak:.2f} GB a worker; reading {floor:.1f} s"
        detail += f"; CPU {cpu:.1f} s against {floor_cpu:.1f} s"
        case = f"{share:.0%} of the globe, {layout}, over reading"
        report(case, seconds / floor, "×", at_most=5, detail=detail)
        if layout == "packed" and not layouts:
            for what, sizes in (("starts", {"starts": 500}), ("leads", {"weeks": 1})):
                ((_, small_peak, small_cpu),) = cost(layout, share, **sizes)
                report(f"CPU time at four times the {what}", cpu / small_cpu, "×", at_most=4.8)
                report(f"Peak memory at four times the {what}", peak / small_peak, "×", at_most=4)


if __name__ == "__main__":
    main(*sys.argv[1:])
