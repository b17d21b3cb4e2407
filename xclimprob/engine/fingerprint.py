"""Recognising the same computation in another process.

Dask's own names will not do. They are random for a file that xarray opened and chunked afterwards,
and they stay the same when a Zarr store is corrected in place. So the tasks themselves are hashed.
"""

import hashlib
import io
import os
import re
import sys
import threading
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
from dask.base import tokenize
from dask.task_spec import Alias, DataNode, Task, TaskRef

# What dask and xarray put into the names of tasks, locks and open files; and cfgrib's note of
# the minute in which it opened one.
_TOKEN = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}|^\S+ GRIB to CDM.*")
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


def fingerprint(arrays: Sequence[Any]) -> tuple[str, set[str]]:
    """A hash of the steps, options and values in memory behind some dask arrays.

    With it comes all the text that the tasks hold, in which the caller can look for files.
    """
    layers = {name: layer for array in arrays for name, layer in array.dask.layers.items()}
    digest = hashlib.sha256()
    walker = _Walker(digest.update, layers)
    try:
        walker.dump([(array.name, array.chunks) for array in arrays])
        # Layers are taken as their names are met, an order that the names do not decide.
        while layers:
            name = walker.reached.popleft() if walker.reached else next(iter(layers))
            walker.dump(list(layers.pop(name, {}).items()))
    except Exception:  # What cannot be described is never taken for the same job.
        return uuid.uuid4().hex, set()
    return digest.hexdigest(), walker.texts


class _Walker(cloudpickle.Pickler):
    """Pickling visits all that a task holds. The bytes are only hashed, and never loaded."""

    def __init__(self, write: Any, layers: Mapping[str, Any]) -> None:
        super().__init__(SimpleNamespace(write=write))
        self.reached: deque[str] = deque()
        self.texts: set[str] = set()
        self._layers = layers
        self._numbers: dict[str, int] = {}
        self._arrays: dict[int, tuple[np.ndarray, int]] = {}

    def persistent_id(self, obj: Any) -> Any:
        """What stands in for an object whose pickle would vary, or None for any other."""
        if isinstance(obj, str):
            return self._number(obj)
        if isinstance(obj, int | tuple | slice | type):
            return None
        if isinstance(obj, Task):
            return [obj.func, obj.args, obj.kwargs]
        if isinstance(obj, TaskRef | Alias | DataNode):
            return self._reference(obj)
        if isinstance(obj, set | frozenset):
            return sorted(obj, key=lambda item: _TOKEN.sub("", repr(item)))
        if isinstance(obj, np.ndarray) and not obj.dtype.hasobject:
            if id(obj) not in self._arrays:
                self._arrays[id(obj)] = obj, int(tokenize(obj), 16)
            return self._arrays[id(obj)][1]
        return self._handle(obj)

    def _number(self, text: str) -> int:
        """A token counts only by where else it appears."""
        if text not in self._numbers:
            plain = _TOKEN.sub(f"#{len(self._numbers)}", text).encode(errors="replace")
            self._numbers[text] = int.from_bytes(hashlib.blake2b(plain, digest_size=8).digest())
            self.texts.add(text)
            self.reached += [text] * (text in self._layers)
        return self._numbers[text]

    def _reference(self, obj: Any) -> list[Any]:
        if client := getattr(obj, "client", None):  # A chunk that was persisted on the workers.
            return [int(client.submit(tokenize, obj, pure=False).result(), 16)]
        if isinstance(obj, DataNode):
            return [obj.value]
        return [obj.target if isinstance(obj, Alias) else obj.key]

    def _handle(self, obj: Any) -> list[Any] | None:
        if isinstance(obj, os.PathLike):
            return [os.fspath(obj)]
        if isinstance(obj, io.BufferedReader):
            return [obj.name]
        if "h5py" in sys.modules and isinstance(obj, sys.modules["h5py"].Dataset):
            return [obj.file.filename, obj.name]
        return [] if isinstance(obj, _LOCKS) else None
