"""What each piece of hand-written machinery gains: the main chain's time without it, over with it.

Run as ``python -m tests.benchmarks.study_machinery [gigabytes] [layout ...]``, on an idle machine.
"""

import contextlib
import functools
import math
import sys
import tempfile
from pathlib import Path
from unittest import mock

from tests.benchmarks.bench_seasonal import chain, cube
from tests.benchmarks.harness import report, seconds
from tests.benchmarks.study_scale import measured, save_terciles, write_hindcast

# What to replace, and by what. These act where the job is built, so workers need no patch.
PIECES = {
    "engine.deferred": ("xclimprob.engine.limits.DEFERRED", math.inf),
    "io.save.deflate": ("xclimprob.io.save.cf_writers._written_quickly", lambda *_: False),
    "io.open.netcdf_bytes": ("xclimprob.io.open.netcdf_store._SMALLEST_VARIABLE", math.inf),
    "engine.sources": ("xclimprob.engine.sources.source_of", lambda _: None),
    "engine.stages": ("xclimprob.engine.stages.stage", lambda _, moved: moved),
}


def gains(case, timed, names):
    whole = timed()
    for name in names:
        without = math.inf  # if a worker is killed
        with mock.patch(*PIECES[name]), contextlib.suppress(AssertionError):
            without = timed()
        report(f"{name}, {case}", without / whole, "×", detail=f"{whole:.2f} s with it")


def main(gigabytes=8, *layouts):
    run = chain(*cube(shape=(90, 180)))
    gains("in memory", functools.partial(seconds, run, repeats=5), ["engine.deferred"])
    with tempfile.TemporaryDirectory() as name:
        save = functools.partial(run().prob.save, Path(name, "terciles.nc"), progress=False)
        gains("saving terciles", functools.partial(seconds, save), ["io.save.deflate"])
    for layout in layouts or ("contiguous", "compressed"):
        for size, where in ((0.3, "threads"), (float(gigabytes), "workers")):
            with tempfile.TemporaryDirectory() as name:
                write_hindcast(folder := Path(name), layout, size)
                timed = functools.partial(on_threads if where == "threads" else on_workers, folder)
                gains(f"{size:g} GB, {layout}, on {where}", timed, list(PIECES)[2:])


def on_threads(folder):
    return seconds(lambda: save_terciles(folder), repeats=2, cores=2)


def on_workers(folder):
    return measured(save_terciles, folder)[0]


if __name__ == "__main__":
    main(*sys.argv[1:])
