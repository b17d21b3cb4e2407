"""The lines of a text file: as strings or, for a large table, as positions among its bytes."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

import numpy as np

from xclimprob.errors import InputError
from xclimprob.io.save.atomic import PathLike, note_input

MAX_TEXT_BYTES = 2 * 2**30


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


def read_lines(path: PathLike) -> list[str]:
    """The lines of a UTF-8 text file."""
    return io.TextIOWrapper(io.BytesIO(read_utf8(path)), "utf-8").read().split("\n")


def read_utf8(path: PathLike) -> bytes:
    """A text file's bytes, with accents composed and no byte order mark."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {path}.")
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise InputError("Text files are limited to 2 GiB. Split it, or convert it to NetCDF.")
    data = file.read_bytes().replace(b"\0", b"")
    try:
        return data if data.isascii() else normalize("NFC", data.decode("utf-8-sig")).encode()
    except UnicodeDecodeError as error:
        raise InputError('This is not UTF-8 text. Save it again as "CSV UTF-8".') from error


class Lines:
    """Text as bytes, and the positions of each line's first byte and of its line feed."""

    def __init__(self, data: bytes) -> None:
        self._index(data if data.endswith(b"\n") else data + b"\n")
        if b"\r" in data and self._has_lone_returns():
            self._index(b"\n".join([*data.splitlines(), b""]))

    def _has_lone_returns(self) -> bool:
        paired = np.count_nonzero(self.bytes.take(self.ends - 1) == ord("\r"))
        return bool(np.count_nonzero(self.bytes == ord("\r")) > paired)

    def _index(self, data: bytes) -> None:
        self.data, self.bytes = data, np.frombuffer(data, np.uint8)
        self.ends = np.flatnonzero(self.bytes == ord("\n"))
        self.starts = np.r_[0, self.ends[:-1] + 1]
        self.initials = self.bytes.take(self.starts)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, at: int) -> str:
        return self.data[self.starts[at] : self.ends[at]].decode().rstrip("\r")

    def as_list(self) -> list[str]:
        return self.data.replace(b"\r", b"").decode().split("\n")[:-1]

    def joined(self, positions: np.ndarray, before: bytes = b"") -> bytes:
        """The lines at these rising positions, copied a run at a time."""
        gaps = np.flatnonzero(np.diff(positions) > 1)
        firsts, lasts = positions[np.r_[0, gaps + 1]], positions[np.r_[gaps, -1]]
        runs = map(slice, self.starts[firsts].tolist(), (self.ends[lasts] + 1).tolist())
        return b"".join([before, *map(memoryview(self.data).__getitem__, runs)])

    def matching(self, line: str) -> list[int]:
        """Positions of the lines that equal ``line``, which is not empty."""
        wanted = line.encode()
        near = np.flatnonzero(self.initials == wanted[0])
        for offset, byte in enumerate(wanted[:16]):
            near = near[self.bytes[self.starts[near] + offset] == byte]
        return [at for at in near.tolist() if self[at] == line]
