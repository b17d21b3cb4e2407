"""Computing an array a second time, where keeping what it is made from would take more memory."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task

from xclimprob.engine.regrouping import Regrouping


def read_again(arrays: Sequence[Any]) -> list[Any]:
    """The same arrays of one chunk, from tasks that share nothing with the rest of the graph.

    What is to be regrouped is kept in any case, so only a save reads it twice, from disk.
    ``dask.graph_manipulation.clone`` is meant for this, but breaks on graphs that are then fused.
    """
    whole: Any = HighLevelGraph.merge(*(array.dask for array in arrays))
    stops = {name for name, layer in whole.layers.items() if isinstance(layer, Regrouping)}
    cut = HighLevelGraph(
        {name: {} if name in stops else layer for name, layer in whole.layers.items()},
        {name: set() if name in stops else needs for name, needs in whole.dependencies.items()},
    )
    keys = [(array.name, *[0] * array.ndim) for array in arrays]
    with dask.config.set({"optimization.fuse.active": True}):
        graph = da.optimize(cut.cull_layers([array.name for array in arrays]), keys)
    # Data that is already in memory, here or on a cluster, keeps its name.
    made = [
        key
        for key, node in graph.items()
        if isinstance(node, Task) or getattr(node, "dependencies", {key}) - {key}
    ]
    regrouped = [key for name in stops for key in whole.layers[name].get_output_keys()]
    names = {key: _again(key) for key in (*made, *regrouped)}
    tasks = {
        names.get(key, key): node.substitute(names, key=names[key]) if key in names else node
        for key, node in graph.items()
    }
    kept = whole.cull_layers(stops)
    layers, needs = dict(kept.layers), dict(kept.dependencies)
    for name in stops:
        layer = dataclasses.replace(whole.layers[name], name=_again(name), twin=name)
        layers[layer.name], needs[layer.name] = layer, {name}
    shared = _again(dask.base.tokenize(keys))
    layers[shared], needs[shared] = tasks, set(map(_again, stops))
    again = []
    for array, key in zip(arrays, keys, strict=True):
        own = (name := f"sample-{array.name}", *key[1:])
        alias: Any = {own: Alias(own, names.get(key, key))}
        graph = HighLevelGraph({**layers, name: alias}, {**needs, name: {shared}})
        again.append(da.Array(graph, name, array.chunks, array.dtype))
    return again


def _again(key: Any) -> Any:
    return (f"again-{key[0]}", *key[1:]) if isinstance(key, tuple) else f"again-{key}"
