"""Writing a file or folder whole or not at all, and never over an input."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from xclimprob.errors import InputError

PathLike = str | os.PathLike[str]

_INPUTS: set[Path] = set()


def note_input(path: PathLike) -> None:
    """Remember that this process read ``path``, so that no output replaces it."""
    _INPUTS.add(Path(path).expanduser().resolve())


def noted_inputs() -> frozenset[Path]:
    """Every file or folder that this process has opened as an input."""
    return frozenset(_INPUTS)


def refuse_inputs(path: Path, inputs: frozenset[Path], remedy: str = "") -> None:
    """Raise if writing ``path`` would replace one of ``inputs`` or a part of one."""
    target = path.resolve()
    for source in inputs:
        nested = source.is_relative_to(target) or (
            target.is_relative_to(source) and source.suffix == ".zarr"
        )
        if source.exists() and (nested or (target.exists() and target.samefile(source))):
            raise InputError(
                f"Writing {path} would replace the input {source}. Choose another name{remedy}."
            )


@contextlib.contextmanager
def atomic_output(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write to, and move it to ``path`` if the block succeeds.

    The hidden path has the same name, so writers that read the suffix work. Missing folders are
    made. An ``OSError`` names ``path``. Only ``overwrite`` lets it replace a noted input.
    """
    path = Path(path).expanduser()
    if not overwrite:
        refuse_inputs(path, noted_inputs())
    target = path.resolve()
    with naming_failures(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(".partial", f".{target.name}.", target.parent))
        try:
            yield folder / path.name
            publish(folder / path.name, target)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Make a failed write name the output, and not its hidden stand-in or nothing."""
    try:
        yield
    except OSError as error:
        named = None if error.filename is None else Path(os.fsdecode(error.filename))
        elsewhere = named and ".partial" not in str(named) and named not in path.resolve().parents
        if error.errno is None or elsewhere:
            raise
        raise OSError(error.errno, f"Cannot write ({error.strerror})", str(path)) from error


def publish(finished: Path, target: Path) -> None:
    """Rename a finished file or folder to ``target``."""
    if finished.is_file():
        with finished.open("r+b") as file:
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, finished)
    elif target.is_dir():
        # A folder cannot be renamed over another, so the old one steps aside first.
        earlier = target.replace(finished.with_name(f"{finished.name}.earlier"))
        try:
            finished.replace(target)
        except BaseException:
            earlier.replace(target)
            raise
        return
    finished.replace(target)
