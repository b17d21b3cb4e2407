"""Values that stay in their file until they are used, and are refused if it changes before then."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from xclimprob.errors import InputError

Read = Callable[[tuple[Any, ...]], np.ndarray]
_LONGEST_AXIS, _MOST_VALUES = 10**8, 10**14
_ZARR_METADATA = ("zarr.json", ".zarray", ".zattrs")
_FORMAT_LIBRARIES = ("gribapi", "zarr", "numcodecs", "zlib", "gzip", "isal", "igzip_lib")


def stamp_of(source: str, *, chunks: bool = False) -> tuple[int, ...]:
    """What changes when a file does. For a Zarr store, its metadata and, if asked, ``chunks``."""
    paths = [Path(source)]
    if chunks and paths[0].is_dir():
        paths = sorted(paths[0].rglob("*"))
    elif paths[0].is_dir():
        folders = [*paths, *sorted(paths[0].iterdir())]
        paths = [folder / name for folder in folders for name in _ZARR_METADATA]
    found = [path.stat() for path in paths if os.path.isfile(path)]  # noqa: PTH113 (any address)
    return tuple(number for status in found for number in (status.st_size, status.st_mtime_ns))


def require_sane_size(variables: Mapping[Any, xr.Variable]) -> None:
    """A small file can declare dimensions whose mere positions would fill the memory."""
    for name, variable in variables.items():
        if max(variable.shape, default=0) > _LONGEST_AXIS or variable.size > _MOST_VALUES:
            raise InputError(
                f"The variable {name!r} has the shape {variable.shape}. The limits are "
                f"{_LONGEST_AXIS:,} along a dimension and {_MOST_VALUES:.0e} in all; split the file"
            )


def is_damage(error: BaseException) -> bool:
    """Whether a format's own library blames the bytes. Any other error is not the file's fault."""
    text = str(getattr(error, "strerror", None) or error)
    return (
        isinstance(error, EOFError | UnicodeDecodeError | json.JSONDecodeError)
        or type(error).__module__.split(".")[0] in _FORMAT_LIBRARIES
        or (text.startswith("NetCDF: ") and "Memory allocation" not in text)
        or (isinstance(error, RuntimeError) and "decompression" in text)
    )


def guarded(
    variable: xr.Variable, source: str, stamp: tuple[int, ...], read: Read | None = None
) -> xr.Variable:
    """A lazy variable of a file, whose errors name that. ``read`` replaces its own indexing."""
    data: Any = indexing.LazilyIndexedArray(_Guarded(variable, source, stamp, read))
    return xr.Variable(variable.dims, data, variable.attrs, variable.encoding)


class _Guarded(xr.backends.BackendArray):
    """Written as xarray's guide to adding a backend describes."""

    def __init__(
        self, variable: xr.Variable, source: str, stamp: tuple[int, ...], read: Read | None
    ) -> None:
        self.variable, self.source, self.stamp, self.read = variable, source, stamp, read
        self.shape, self.dtype = variable.shape, variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._values)

    def _values(self, key: tuple[Any, ...]) -> np.ndarray:
        self._require_unchanged()
        try:
            values = self.variable[key].values if self.read is None else self.read(key)
        except Exception as error:
            self._require_unchanged()
            if not is_damage(error):
                raise
            raise InputError(
                f"{self.source}: cannot read the values ({error}). The file is damaged; "
                "download or copy it again"
            ) from error
        self._require_unchanged()
        return values

    def _require_unchanged(self) -> None:
        # Another file's values would get this one's dates, units and packing.
        if (stamp := stamp_of(self.source)) != self.stamp:
            what = "has changed" if stamp else "has gone, or cannot be seen from this worker,"
            raise InputError(f"{self.source}: the file {what} since it was opened; open it again")
