"""Timing and reporting for the benchmarks."""

import contextlib
import os
import time
import tracemalloc

import dask
from threadpoolctl import threadpool_limits


@contextlib.contextmanager
def threads(count):
    """Hold our thread pool, dask and BLAS to ``count`` threads."""
    before = os.environ.get("XCLIMPROB_THREADS", "")
    os.environ["XCLIMPROB_THREADS"] = str(count)
    try:
        with dask.config.set(scheduler="threads", num_workers=count), threadpool_limits(count):
            yield
    finally:
        os.environ["XCLIMPROB_THREADS"] = before


def seconds(call, *, repeats=3, warm=True, cores=1):
    """Best time of ``call()``: CPU time on one core, wall time on more."""
    clock = time.process_time if cores == 1 else time.perf_counter
    times = []
    with threads(cores):
        for _ in range(repeats + warm):
            start = clock()
            call()
            times.append(clock() - start)
    return min(times[warm:])


def extra_bytes(call):
    """Peak memory that ``call()`` allocates through Python and numpy, its result included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def report(case, value, unit="", *, at_least=None, at_most=None, detail=""):
    """Print one row of the results table."""
    target = ""
    if at_least is not None:
        target = f"≥ {at_least:g}{unit}" + ("" if value >= at_least else " **missed**")
    elif at_most is not None:
        target = f"≤ {at_most:g}{unit}" + ("" if value <= at_most else " **missed**")
    figure = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    print(f"| {case} | {figure}{unit} | {target} | {detail} |", flush=True)


def compare(case, ours, peer, theirs, *, at_least=None):
    """Report how many times faster we are, from two times in seconds for the same work."""
    detail = f"{_duration(ours)}; {peer} {_duration(theirs)}"
    report(case, theirs / ours, "×", at_least=at_least, detail=detail)


def _duration(value):
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:.3g} {unit}"
