"""Large changes of chunks, which a save makes through the disk, and anything else by tasks."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.array.rechunk import old_to_new
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph, Layer
from dask.task_spec import Alias

from xclimprob.engine.sources import Chunks

# Regrouping keeps many pieces in flight, so its blocks must be small.
_BLOCK_BYTES = 32 * 2**20
_HELD_BYTES = 64 * 2**20


@dataclass(eq=False)
class Regrouping(Layer):
    """The array ``source`` in new chunks. Its many tasks are made only if they are looked at."""

    name: str
    source: str
    dtype: np.dtype
    old: Chunks
    new: Chunks
    twin: str | None = None  # a layer that makes the same chunks

    def __post_init__(self) -> None:
        super().__init__()

    @functools.cached_property
    def _tasks(self) -> dict[Any, Any]:
        tasks, made = {}, self.twin
        if made is None:
            alone = HighLevelGraph({self.source: {}}, {self.source: set()})
            new = _by_tasks(da.Array(alone, self.source, self.old, self.dtype), self.new)
            tasks, made = new.dask.to_dict(), new.name
        return tasks | {key: Alias(key, (made, *key[1:])) for key in self.get_output_keys()}

    def sources_of(self, keys: set[Any]) -> set[Any]:
        """The source's chunks that these new ones are made from, and perhaps a few more."""
        axes = []
        for axis, shares in enumerate(old_to_new(self.old, self.new), 1):
            axes.append({old for new in {key[axis] for key in keys} for old, _ in shares[new]})
        return set(itertools.product([self.source], *axes))

    def get_output_keys(self) -> Any:
        return {(self.name, *index) for index in np.ndindex(*map(len, self.new))}

    def is_materialized(self) -> bool:
        return "_tasks" in vars(self)

    def __getitem__(self, key: Any) -> Any:
        return self._tasks[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)


def in_chunks(data: Any, chunks: Any) -> Any:
    new = da.core.normalize_chunks(chunks, data.shape)
    if not _holds_much(data, new):
        return _by_tasks(data, new)
    name = f"regroup-{tokenize(data.name, new)}"
    layer = Regrouping(name, data.name, data.dtype, data.chunks, new)
    graph = HighLevelGraph.from_collections(name, layer, [data])
    return da.Array(graph, name, new, meta=data._meta)


def is_regrouped(data: Any) -> bool:
    return any(isinstance(layer, Regrouping) for layer in data.dask.layers.values())


def _by_tasks(data: da.Array, chunks: Chunks) -> Any:
    """Workers can spill plain tasks' results to disk. A peer-to-peer shuffle overruns them."""
    return data.rechunk(chunks, block_size_limit=_BLOCK_BYTES, method="tasks")


def _holds_much(data: da.Array, new: Chunks) -> bool:
    """Whether chunks are cut along one axis and joined along another, on a large scale."""
    sizes = list(zip(data.chunksize, map(max, new), strict=True))
    crosswise = any(a > 2 * b for a, b in sizes) and any(b > 2 * a for a, b in sizes)
    held = math.prod(map(max, sizes)) * data.dtype.itemsize
    return crosswise and held > _HELD_BYTES and not data.dtype.hasobject
