"""Opening one NetCDF, GRIB or Zarr source without reading its values."""

import contextlib
import json
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from xclimprob.errors import InputError, require
from xclimprob.io.open.netcdf_store import Store

_ZARR_MARKERS = ("zarr.json", ".zgroup", ".zmetadata")
_PICKLE = re.compile(r'"(id|name)": "(numcodecs\.)?pickle"')
_MOST_COORDINATES = 10**8
_MAGIC = {
    b"CDF\x01": "classic",
    b"CDF\x02": "classic",
    b"CDF\x05": "cdf5",
    b"\x89HDF": "netcdf4",
    b"GRIB": "grib",
    b"PK\x03\x04": "archive",
    b"\x1f\x8b": "archive",
}
_BINARY_SUFFIXES = {".nc": "netcdf4", ".nc4": "netcdf4", ".cdf": "netcdf4", ".netcdf": "netcdf4"}
_BINARY_SUFFIXES |= dict.fromkeys((".grib", ".grib1", ".grib2", ".grb", ".grb2"), "grib")
# Building indexes would take longer than all the rest of opening a file.
_LAZY: dict[str, Any] = dict.fromkeys(
    ("decode_times", "decode_timedelta", "cache", "create_default_indexes"), False
)


def is_url(source: object) -> bool:
    """Whether a source is an address rather than a local path."""
    return isinstance(source, str) and "://" in source


def is_zarr(path: Path) -> bool:
    """Whether a folder is a Zarr store."""
    return any((path / marker).is_file() for marker in _ZARR_MARKERS)


def format_of(source: str) -> str:
    """The format that a file's first bytes show; "text" for any that is not a binary grid."""
    if is_url(source):
        return "zarr" if source.rstrip("/").endswith(".zarr") else "netcdf4"
    path = Path(source)
    if path.is_dir():
        return "zarr"
    with path.open("rb") as file:
        head = file.read(4)
    by_name = _BINARY_SUFFIXES.get(path.suffix.lower())
    found = next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), by_name)
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods") and head[:2] in (
        b"PK",
        b"\xd0\xcf",
    ):
        return "workbook"
    return found or "text"


def open_gridded(source: str, kind: str, variable: str | None = None) -> xr.Dataset:
    """The file's variables, lazily indexed, with times left as the numbers they are stored as."""
    return open_releasable(source, kind, variable)[0]


def open_releasable(
    source: str, kind: str, variable: str | None = None
) -> tuple[xr.Dataset, Callable[[], None] | None]:
    """As `open_gridded`, with a way to close the file that leaves its variables readable.

    A NetCDF file holds a 64 MB cache while open, so it is released after every read.
    """
    release = None
    if kind == "archive":
        raise InputError("This is a compressed archive (zip or gzip); unpack it first")
    if kind == "workbook":
        raise InputError('This is a spreadsheet workbook; save its sheet as "CSV UTF-8"')
    if kind == "zarr":
        require("zarr", "cluster")
    try:
        with warnings.catch_warnings():
            # Several fill values, or a Zarr store without consolidated metadata: both are fine.
            warnings.simplefilter("ignore", xr.SerializationWarning)
            warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated")
            if kind == "grib":
                dataset = _open_grib(source, variable)
            elif kind == "zarr":
                _refuse_pickles(Path(source))
                dataset = xr.open_dataset(source, engine="zarr", **_LAZY)
            else:
                store = Store.open(source)
                dataset = xr.open_dataset(store, engine="store", **_LAZY)
                release = None if is_url(source) else store.close
            if kind in ("classic", "cdf5"):
                _check_length(dataset, Path(source), kind)
            if any(c.size > _MOST_COORDINATES for c in dataset.coords.variables.values()):
                raise InputError(
                    f"A coordinate has over {_MOST_COORDINATES:,} values; split the file"
                )
            for coordinate in dataset.coords.variables.values():
                coordinate.load()
    except (InputError, ImportError, PermissionError):
        raise
    except Exception as error:  # each format's library has errors of its own
        raise _damaged(getattr(error, "strerror", None) or str(error)) from error
    return dataset, release


@contextlib.contextmanager
def reading_values(source: str) -> Iterator[None]:
    """Name the file in an error that shows only when its values are read."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"{source}: cannot read the values ({error}). The file is damaged, or was "
            "moved or changed after it was opened"
        ) from error


def _refuse_pickles(store: Path) -> None:
    """Zarr lets a store name a codec that would run code when a chunk is read."""
    for pattern in (".zmetadata", "zarr.json", "*/.zarray", "*/zarr.json"):
        for metadata in store.glob(pattern):
            if _PICKLE.search(json.dumps(json.loads(metadata.read_bytes()))):
                raise InputError("The store holds pickled data, which is not safe to read")


def _damaged(detail: str) -> InputError:
    return InputError(
        f"The file is truncated, damaged or not in the format its name says ({detail}). "
        "Download or copy it again"
    )


def _check_length(dataset: xr.Dataset, path: Path, kind: str) -> None:
    """The NetCDF library reads zeros past the end of a classic file, without complaint."""
    from scipy.io import netcdf_file

    size = path.stat().st_size
    needed = sum(v.size * v.encoding["dtype"].itemsize for v in dataset.variables.values())
    try:
        if size < needed:
            raise ValueError
        if kind == "classic" and size < 2**31:
            # scipy maps each variable at its offset, which fails if a single byte is lacking.
            with path.open("rb") as file:
                netcdf_file(file, mmap=True).close()
    except (ValueError, TypeError, IndexError):
        dataset.close()
        raise _damaged(f"its header describes more than its {size:,} bytes") from None


def _open_grib(source: str, variable: str | None) -> xr.Dataset:
    cfgrib = require("cfgrib", "grib")
    options = {
        # Without this, cfgrib writes an index beside the input.
        "indexpath": "",
        "errors": "raise",
        "time_dims": _grib_time_dims(source),
        "read_keys": ["stream", "marsClass", "stepRange"],
        "filter_by_keys": {} if variable is None else {"cfVarName": variable},
    }
    try:
        dataset = xr.open_dataset(source, engine="cfgrib", backend_kwargs=options, **_LAZY)
    except cfgrib.dataset.DatasetBuildError as error:
        raise InputError(
            "The GRIB messages do not form one cube. Choose one field with variable=, or split "
            f"the file by level type ({str(error).splitlines()[0][:200]})"
        ) from error
    if variable is not None and not dataset.data_vars:
        return _open_grib(source, None)
    return dataset


def _grib_time_dims(source: str) -> tuple[str, ...]:
    """Seasonal monthly means are indexed by nominal start, which unites lagged members."""
    import eccodes

    with Path(source).open("rb") as file:
        message = eccodes.codes_grib_new_from_file(file)
    if message is None:
        raise _damaged("it holds no GRIB message")
    try:
        keys = ("verifyingMonth", "indexingDate", "marsClass", "dataType")
        found = {
            k: eccodes.codes_get(message, k) for k in keys if eccodes.codes_is_defined(message, k)
        }
    finally:
        eccodes.codes_release(message)
    if "verifyingMonth" in found:
        return ("indexing_time" if "indexingDate" in found else "time", "forecastMonth")
    reanalysis = found.get("marsClass") in ("ea", "e5", "ei", "l5") or found.get("dataType") == "an"
    return ("valid_time",) if reanalysis else ("time", "step")
