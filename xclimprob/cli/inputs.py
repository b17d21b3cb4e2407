"""Opening a command's input files."""

import contextlib
import re
from collections.abc import Iterator
from typing import Annotated, Any

import dask
import xarray as xr
from typer import Option

import xclimprob as xcp
from xclimprob.cli.arguments import READER_OPTIONS, path_list, reader_options
from xclimprob.errors import InputError

# Below this, loading first is quicker than building and running graphs.
_SMALL_BYTES = 256 * 2**20

ObsOptions = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="How to read --obs, as in variable=pr or units=mm."),
]
Options = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="How to read the file, as in date_format=%d/%m/%Y."),
]
Baseline = Annotated[
    str | None, Option(metavar="YEAR-YEAR", help="The years that set the terciles. [default: all]")
]


@contextlib.contextmanager
def settled_by(flag: str | None) -> Iterator[None]:
    """Where an error names a reader's argument, add how to give it on the command line.

    It goes in ``flag``, or else is an option of its own.
    """
    try:
        yield
    except InputError as error:
        if not (found := re.search(rf"\b({'|'.join(READER_OPTIONS)})=", str(error))):
            raise
        remedy = f"{flag} {found[1]}=..." if flag else f"--{found[1]} ..."
        raise InputError(f"{str(error).rstrip('.')}. Here, add {remedy}") from error


def open_observations(paths: list[str], options: list[str] | None, **given: Any) -> xr.DataArray:
    """The cube that ``--obs`` and ``--obs-option`` describe."""
    keywords = reader_options(options, **given)
    with settled_by("--obs-option"):
        return xcp.open_cube([path for text in paths for path in path_list(text)], **keywords)


def open_any(paths: list[str], options: list[str] | None) -> xr.Dataset | xr.DataArray:
    """The saved forecast or the cube that a command's argument and ``--option`` describe."""
    from xclimprob.io.open.results import open_result

    keywords = reader_options(options)
    with settled_by("--option"):
        return open_result(paths, **keywords)


def loaded(*objects: Any) -> list[Any]:
    """In memory if they are small together. Workers that the user asked for are always used."""
    on_workers = dask.config.get("scheduler", None) == "dask.distributed"
    if on_workers or sum(obj.nbytes for obj in objects if obj is not None) > _SMALL_BYTES:
        return list(objects)
    return [None if obj is None else obj.compute() for obj in objects]
