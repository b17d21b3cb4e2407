"""Clearing away what an earlier run wrote into a folder, and this run did not replace."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from xclimprob.errors import InputError
from xclimprob.io.save.atomic import atomic_output, noted_inputs, refuse_inputs
from xclimprob.io.save.resuming import stamp


class Ledger:
    """A hidden file with the size and time of each output, which tells ours from the user's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._stamps = dict(json.loads(path.read_text(encoding="utf-8"))["outputs"])
        except (OSError, ValueError, KeyError, TypeError):
            self._stamps = {}

    def add(self, output: Path) -> None:
        self._stamps[output.name] = stamp(output)
        with atomic_output(self._path) as hidden:
            hidden.write_text(json.dumps({"format": 1, "outputs": self._stamps}), encoding="utf-8")

    def clear(self, paths: Iterable[Path]) -> dict[str, list[Path]]:
        """Delete those that are still as we wrote them, and say what became of each."""
        fates: dict[str, list[Path]] = {}
        for path in filter(Path.exists, paths):
            if _is_input(path):
                continue
            ours = not path.is_symlink() and self._stamps.get(path.name, []) == stamp(path)
            if ours:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
            label = "Removed, as out of date" if ours else "Not from this run"
            fates.setdefault(label, []).append(path)
        return fates


def _is_input(path: Path) -> bool:
    try:
        refuse_inputs(path, noted_inputs())
    except InputError:
        return True
    return False
