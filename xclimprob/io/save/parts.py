"""Computing a lazy Dataset chunk by chunk into files, so that a killed job can carry on.

All missing chunks go into one graph, so nothing that they share is computed twice, and whichever
worker finishes a chunk writes it. No data pass through the calling process. An array that must be
regrouped is stored the same way first, and read back in its new chunks, which bounds the memory.
"""

import contextlib
import itertools
import os
import threading
import time
import uuid
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from xclimprob.engine.buffers import recycled
from xclimprob.engine.regrouping import Regrouping
from xclimprob.engine.sources import Chunks, Source, overlaps
from xclimprob.errors import InputError
from xclimprob.io.save.progress import progress_bar

# Chunks, by their keys in a graph, and where each is stored.
Files = list[tuple[Any, Path]]


def lazy_variables(dataset: xr.Dataset) -> dict[Hashable, Any]:
    """The dask arrays of numbers or dates in a Dataset, in a fixed order."""
    return {
        name: variable.data
        for name, variable in sorted(dataset.variables.items(), key=lambda item: str(item[0]))
        if variable.chunks is not None and not variable.dtype.hasobject
    }


def compute_parts(
    dataset: xr.Dataset, folder: Path, label: str, progress: bool | None
) -> xr.Dataset:
    """Compute the chunks that ``folder`` lacks, and return a Dataset that reads them from it."""
    arrays = lazy_variables(dataset)
    stores = [_Parts(folder, str(n), a.chunks, a.dtype) for n, a in enumerate(arrays.values())]
    names = [array.name for array in arrays.values()]
    files = list(itertools.chain(*map(_Parts.files, stores, names)))
    folder.mkdir(exist_ok=True)
    finished = _finished(folder)
    graph = HighLevelGraph.merge(*(array.dask for array in arrays.values()))
    regroupings = [layer for layer in graph.layers.values() if isinstance(layer, Regrouping)]
    for layer in regroupings:
        # Under the same name, and without a getter that dask would merge later slices into.
        read = _sources(layer, folder).lazy(layer.name, layer.new, getitem=_Parts.__getitem__).dask
        graph = HighLevelGraph.merge(graph, read)
    if stages := list(_stages(graph, files, regroupings, folder)):
        total = len(finished) + len({file for stage in stages for _, file in stage})
        with _watching(folder, progress_bar(label, total, progress, done=len(finished))):
            for stage in stages:
                _store(graph, _missing(stage, folder), folder)

    stored = dataset.copy()
    for key, store in zip(arrays, stores, strict=True):
        name = f"part-{uuid.uuid4().hex}"
        reads: Any = {at: (_read_part, str(file)) for at, file in store.files(name)}
        stored.variables[key].data = da.Array(reads, name, store.chunks, dtype=store.dtype)
    return stored


class _Parts(Source):
    """An array that is stored with one file for each chunk."""

    def __init__(self, folder: Path, prefix: str, chunks: Chunks, dtype: np.dtype) -> None:
        self.folder, self.prefix, self.chunks, self.dtype = folder, prefix, chunks, dtype
        self.shape = tuple(map(sum, chunks))

    def files(self, name: str) -> Files:
        return [((name, *at), self._file(at)) for at in np.ndindex(*map(len, self.chunks))]

    def _file(self, index: tuple[int, ...]) -> Path:
        return self.folder / f"{'-'.join(map(str, (self.prefix, *index)))}.npy"

    def __getitem__(self, key: Any) -> np.ndarray:
        values = recycled(tuple(span.stop - span.start for span in key), self.dtype)
        origins = [np.cumsum([0, *sizes]) for sizes in self.chunks]
        for index, within, piece in overlaps(key, self.chunks):
            corner = (own[at] for own, at in zip(origins, index, strict=True))
            part = (slice(p.start - c, p.stop - c) for p, c in zip(piece, corner, strict=True))
            values[within] = _read_part(str(self._file(index)))[*part]
        return values


def _sources(layer: Regrouping, folder: Path) -> _Parts:
    return _Parts(folder, f"regrouped-{tokenize(layer.source)}", layer.old, layer.dtype)


def _stages(
    graph: Any, files: Files, regroupings: list[Regrouping], folder: Path
) -> Iterator[Files]:
    """The chunks to store in turn, so that these ones are stored in the end."""
    if not (files := _missing(files, folder)):
        return
    if regroupings:
        upstream = graph.cull_layers({key[0] for key, _ in files})
        needed = upstream.cull({key for key, _ in files}).get_all_external_keys()
        earlier: dict[Any, Path] = {}
        for layer in regroupings:
            sources = layer.sources_of(needed & layer.get_output_keys())
            earlier |= {
                k: f for k, f in _sources(layer, folder).files(layer.source) if k in sources
            }
        yield from _stages(graph, list(earlier.items()), regroupings, folder)
    yield files


def _missing(files: Files, folder: Path) -> Files:
    finished = _finished(folder)
    return [(key, file) for key, file in files if file.name not in finished]


def _store(graph: Any, files: Files, folder: Path) -> None:
    if not files:
        return
    name, sources = f"save-{uuid.uuid4().hex}", {key[0] for key, _ in files}
    tasks: Any = {(name, at): (_write_part, key, str(file)) for at, (key, file) in enumerate(files)}
    graph = graph.cull_layers(sources)
    graph = HighLevelGraph({**graph.layers, name: tasks}, {**graph.dependencies, name: sources})
    da.Array(graph, name, ((1,) * len(tasks),), dtype=bool).compute()
    if _missing(files, folder):
        raise InputError(f"The workers' files did not reach {folder}. Save on a shared disk.")


def _finished(folder: Path) -> set[str]:
    return {name for name in os.listdir(folder) if name.endswith(".npy")}  # noqa: PTH208


def _write_part(block: np.ndarray, file: str) -> np.ndarray:
    # A name of its own, since a worker that was given up for dead may still be writing.
    unfinished = Path(f"{file}.{uuid.uuid4().hex}")
    block = np.asarray(block, order="C")
    with unfinished.open("wb") as stream:
        # Not np.save, whose short writes lose the reason, such as a full disk.
        np.lib.format.write_array_header_1_0(
            stream, np.lib.format.header_data_from_array_1_0(block)
        )
        stream.write(block.reshape(-1).view(np.uint8).data)
    unfinished.replace(file)
    return np.ones(1, bool)


def _read_part(file: str) -> np.ndarray:
    try:
        return np.asarray(np.load(file, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError) as error:
        Path(file).unlink()
        raise InputError(f"The part {file} was damaged. Run again to recompute it.") from error


@contextlib.contextmanager
def _watching(folder: Path, bar: Any) -> Iterator[None]:
    """Counting files works the same on every scheduler."""
    stop = threading.Event()

    def watch() -> None:
        pause = 0.2
        while not stop.wait(pause):
            start = time.perf_counter()
            bar.update(len(_finished(folder)) - bar.n)
            pause = max(0.2, 50 * (time.perf_counter() - start))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
        with bar:
            bar.update(len(_finished(folder)) - bar.n)
