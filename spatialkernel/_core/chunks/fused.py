"""Merge slivers of any history: one task runs, in turn, the tasks of all the slivers in a chunk.

That spares dask scheduling them, and what they read of a stored array is read in one call.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten, iskey, istask
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, GraphNode, List, Task, TaskRef

from ..arrays import Array
from .stored import Store, stores_of

_MOST_REPEATS = 2  # of the graph's tasks: slivers that share more, as in a running sum, stay apart
_MOST_UNUSED = 4  # a read may span so many times the chunks that are needed of it


class _Steps(NamedTuple):
    """What makes one chunk."""

    reads: list[tuple[Task, dict[Any, tuple[slice, ...]]]]  # each with the stored chunks in it
    tasks: dict[Any, GraphNode]  # each after those that it needs
    outside: list[Any]  # the keys that dask provides
    slivers: Any  # their keys, in nested lists


def fused(array: da.Array, chunks: tuple[tuple[int, ...], ...]) -> da.Array:
    """The same values, cut at those of the array's own edges that are next to these chunks'."""
    edges = [[0, *accumulate(sizes)] for sizes in array.chunks]
    cuts = [
        sorted({0, len(old) - 1, *(bisect_left(old, edge) for edge in accumulate(sizes[:-1]))})
        for old, sizes in zip(edges, chunks, strict=True)
    ]
    stores, name = stores_of(array.dask), f"fused-{tokenize(array.name, chunks)}"
    nodes = _sliver_tasks(array, stores, math.prod(map(len, chunks)))
    tasks: dict[Any, Task] = {}
    allowed = _MOST_REPEATS * len(nodes)
    for block in product(*(enumerate(pairwise(along)) for along in cuts)):
        index, spans = zip(*block, strict=True)
        steps = _steps(_keys((array.name,), spans), nodes, stores)
        if (allowed := allowed - len(steps.tasks)) < 0:
            return array
        key = (name, *index)
        tasks[key] = Task(key, _run, DataNode(None, steps), *map(TaskRef, steps.outside))
    # Nothing tells which layers hold the outside keys, so the new one follows them all.
    layers, links = array.dask.layers, array.dask.dependencies
    graph = HighLevelGraph({**layers, name: tasks}, {**links, name: set(layers)})
    sizes = [np.diff(np.take(old, along)).tolist() for old, along in zip(edges, cuts, strict=True)]
    return da.Array(graph, name, sizes, meta=array)


def _keys(start: tuple[Any, ...], spans: Sequence[tuple[int, int]]) -> Any:
    return [_keys((*start, k), spans[1:]) for k in range(*spans[0])] if spans else start


def _sliver_tasks(array: da.Array, stores: Mapping[str, Store], count: int) -> dict[Any, GraphNode]:
    """Those of the layers that have more than `count`; but not data, futures or reads."""
    graph = array.dask.cull(set(flatten(array.__dask_keys__())))
    known = array.dask.get_all_external_keys()
    found: dict[Any, GraphNode] = {}
    for layer in graph.layers.values():
        if len(layer) > count and getattr(layer, "output", None) not in stores:
            for key, task in layer.items():
                node = task if isinstance(task, GraphNode) else _spelt_anew(task, known, layer)
                if isinstance(node, Task | Alias) and key not in node.dependencies:
                    found[key] = node
    return found


def _spelt_anew(term: Any, *keys: Any) -> Any:
    """Dask still writes some tasks as tuples, and gives no public way to convert them."""
    if istask(term) and isinstance(term, tuple):
        return Task(None, term[0], *(_spelt_anew(own, *keys) for own in term[1:]))
    if isinstance(term, list):
        return List(*(_spelt_anew(own, *keys) for own in term))
    return Alias(term) if iskey(term) and any(term in own for own in keys) else term


def _steps(slivers: Any, nodes: Mapping[Any, GraphNode], stores: Mapping[str, Store]) -> _Steps:
    tasks: dict[Any, GraphNode] = {}
    stored, outside = defaultdict(set), dict[Any, None]()
    waiting = [(key, False) for key in flatten(slivers)]
    while waiting:
        key, is_ready = waiting.pop()
        if is_ready:
            tasks[key] = nodes[key]
        elif key[0] in stores:
            stored[key[0]].add(key)
        elif key not in nodes:
            outside[key] = None
        elif key not in tasks:
            waiting += [(key, True), *((source, False) for source in nodes[key].dependencies)]
    reads = [read for name, keys in stored.items() for read in _reads(stores[name], list(keys))]
    outside |= {source: None for task, _ in reads for source in task.dependencies}
    return _Steps(reads, tasks, list(outside), slivers)


def _reads(store: Store, keys: list[Any]) -> list[tuple[Task, dict[Any, tuple[slice, ...]]]]:
    """One for all these chunks of the store, unless they are far apart."""
    spans = [(min(along), max(along) + 1) for along in zip(*(key[1:] for key in keys), strict=True)]
    if math.prod(stop - first for first, stop in spans) > _MOST_UNUSED * len(keys):
        return [read for key in keys for read in _reads(store, [key])]
    box = tuple(slice(at[a], at[b]) for at, (a, b) in zip(store.edges, spans, strict=True))
    parts = {
        key: tuple(
            slice(at[k] - whole.start, at[k + 1] - whole.start)
            for at, k, whole in zip(store.edges, key[1:], box, strict=True)
        )
        for key in keys
    }
    return [(store.read(None, box), parts)]


def _run(steps: _Steps, *outside: Any) -> Array:
    values = dict(zip(steps.outside, outside, strict=True))
    for read, parts in steps.reads:
        whole = read({source: values[source] for source in read.dependencies})
        values |= {key: whole[part] for key, part in parts.items()}
    for key, task in steps.tasks.items():
        values[key] = task({source: values[source] for source in task.dependencies})
    return _joined(steps.slivers, values, 0)


def _joined(keys: Any, values: Mapping[Any, Array], axis: int) -> Array:
    if not isinstance(keys, list):
        return values[keys]
    parts = [_joined(own, values, axis + 1) for own in keys]
    join = np.ma.concatenate if np.ma.isMaskedArray(parts[0]) else np.concatenate
    return join(parts, axis) if len(parts) > 1 else parts[0]
