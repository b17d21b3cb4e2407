"""The one way that kernels are compiled."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt
from numba.core.caching import FunctionCache, IndexDataCacheFile

Array = npt.NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_IMPORT = re.compile(r"^from (xclimprob\.kernels[\w.]*) import (\([^)]*|.*)", re.MULTILINE)

# Only the fast-math flags that keep NaN and inf, which mark missing data.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz"},
}


class _Files(IndexDataCacheFile):
    """Two workers that save at once can take the same file, so each file says whose it is."""

    def load(self, key: Any) -> Any:
        stored = super().load(key)
        return stored[1] if stored and stored[0] == key else None

    def save(self, key: Any, data: Any) -> None:
        # A full home folder only costs compiling again.
        with contextlib.suppress(OSError):
            super().save(key, (key, data))

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except (ImportError, AttributeError):
            return {}  # It was left by another version, and names types that have since moved.


class _Cache(FunctionCache):
    """Numba notices only changes to a kernel's own file, and would run stale helpers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, stamp)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), _sources_digest(self._py_func.__module__))


@functools.cache
def _sources_digest(module: str) -> str:
    """A hash of a module and of all the kernel modules that it imports, directly or not."""
    sources, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and (path := getattr(sys.modules.get(name), "__file__", None)):
            sources[name] = Path(path).read_text(encoding="utf-8")
            for home, names in _IMPORT.findall(sources[name]):
                waiting += [home, *(f"{home}.{each}" for each in re.findall(r"\w+", names))]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def kernel(function: _Function) -> _Function:
    """Compile on first call, cache on disk and release the GIL."""
    compiled = numba.njit(**_OPTIONS)(function)
    # With no folder to write to, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(_Function, compiled)


def inline(function: _Function) -> _Function:
    """Compile a small helper that LLVM inlines, so that the calling loop still vectorises."""
    return cast(_Function, numba.njit(forceinline=True, **_OPTIONS)(function))
