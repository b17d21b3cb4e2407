"""The hidden folder in which an unfinished save keeps its parts, and whether they still apply."""

import contextlib
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr
from dask.base import tokenize

from xclimprob.errors import InputError
from xclimprob.io.save.atomic import noted_inputs
from xclimprob.io.save.parts import lazy_variables

# After an error, less work than this is not worth a leftover folder.
_WORTH_KEEPING_SECONDS = 10


@contextlib.contextmanager
def work_folder(dataset: xr.Dataset, path: Path, restart: bool) -> Iterator[Path]:
    """Yield the folder for ``path``'s parts, and remove it once the block has succeeded."""
    target = path.resolve()
    folder = target.with_name(f".{target.name}.partial")
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, path):
        resumed = not restart and any(folder.glob("parts/*.npy"))
        if resumed:
            _check_unchanged(dataset, folder, path)
        else:
            shutil.rmtree(folder / "parts", ignore_errors=True)
        shutil.rmtree(folder / "output", ignore_errors=True)
        start = time.monotonic()
        try:
            if not resumed:
                (folder / "job.json").write_text(
                    json.dumps(describe_job(dataset)), encoding="utf-8"
                )
            yield folder
        except Exception:
            brief = not resumed and time.monotonic() - start < _WORTH_KEEPING_SECONDS
            shutil.rmtree(folder if brief else folder / "output", ignore_errors=True)
            raise
        shutil.rmtree(folder / "parts", ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: Path, path: Path) -> Iterator[None]:
    """The system drops the lock when a job is killed. Some disks have no locks at all."""
    with (folder / "lock").open("w") as lock:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another job is writing {path}. Wait for it to end.") from None
            except OSError:
                pass
        yield


def describe_job(dataset: xr.Dataset) -> dict[str, Any]:
    """A dask array's name is a hash of its inputs and of every step and option since."""
    arrays = [(str(key), a.name, a.chunks) for key, a in lazy_variables(dataset).items()]
    return {
        "version": version("xclimprob"),
        "computation": tokenize(arrays),
        "inputs": {str(file): stamp(file) for file in sorted(noted_inputs())},
    }


def stamp(path: Path) -> list[int] | None:
    """Size and time of the last change; of all its files, for a folder."""
    try:
        files = [Path(top, name) for top, _, names in os.walk(path) for name in names] or [path]
        stats = [file.stat() for file in files]
    except OSError:
        return None
    return [sum(stat.st_size for stat in stats), max(stat.st_mtime_ns for stat in stats)]


def _check_unchanged(dataset: xr.Dataset, folder: Path, path: Path) -> None:
    now = describe_job(dataset)
    try:
        then = json.loads((folder / "job.json").read_text(encoding="utf-8"))
        changed = [file for file, was in then["inputs"].items() if stamp(Path(file)) != was]
    except (OSError, ValueError, KeyError):
        then, changed = {}, []
    if changed:
        cause = f"the input {changed[0]} has changed"
    elif then.get("version") != now["version"]:
        cause = "it was not begun by this version of xclimprob"
    elif then.get("computation") != now["computation"]:
        cause = "the inputs or options have changed"
    else:
        return
    raise InputError(
        f"Cannot resume the unfinished {path}: {cause}. To start afresh, pass restart=True "
        f"(--restart on the command line) or delete {folder}."
    )
