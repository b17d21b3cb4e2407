"""The lines of a text file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from xclimprob.engine import limits
from xclimprob.errors import InputError
from xclimprob.io.save.atomic import PathLike, note_input


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Protect ``path`` as an input, and make each ``InputError`` name it once."""
    note_input(path)
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error


def existing_file(path: PathLike) -> Path:
    """The file, if it is there and small enough to be read into memory."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {path}.")
    if file.stat().st_size > limits.LOADED:
        raise InputError("Tables are limited to 2 GiB. Split it, or convert it to NetCDF.")
    return file


def read_lines(path: PathLike, encoding: str | None = None) -> list[str]:
    """A text file's lines, with accents composed and no byte order mark. UTF-8 is the default."""
    encoding = encoding or "utf-8"
    refusal = InputError(
        f'This is not {encoding} text. Pass its encoding, such as encoding="cp1252" for Windows '
        'in western languages or encoding="utf-16", or save it again as "CSV UTF-8".'
    )
    try:
        text = existing_file(path).read_text(encoding).strip("\ufeff").rstrip("\0\x1a")
    except UnicodeError as error:
        raise refusal from error
    except LookupError:
        raise InputError(f'encoding={encoding!r} is not known. Use one like "cp1252".') from None
    if "\0" in text:
        raise refusal
    return normalize("NFC", text).split("\n")
