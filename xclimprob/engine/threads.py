"""The one thread pool."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def thread_count() -> int:
    """``XCLIMPROB_THREADS`` if set, otherwise every core that this process may use."""
    if threading.current_thread() is not threading.main_thread():
        return 1  # dask or another pool is already supplying the cores
    if chosen := os.environ.get("XCLIMPROB_THREADS"):
        return max(1, int(chosen))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """A pool for one piece of work. A lasting one would hang in a forked process."""
    return ThreadPoolExecutor(threads, thread_name_prefix="xclimprob")


def map_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int | None = None
) -> list[_Result]:
    """``list(map(function, items))``, on `thread_count` threads unless told otherwise."""
    return list(in_turn(function, items, threads))


def in_turn(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int | None = None
) -> Iterator[_Result]:
    """As `map_threads`, but each result is handed over as soon as it is ready, in order."""
    items = list(items)
    threads = min(threads or thread_count(), len(items))
    if threads <= 1:
        yield from map(function, items)
    else:
        with thread_pool(threads) as pool:
            yield from pool.map(function, items)
