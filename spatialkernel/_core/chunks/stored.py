"""The layers of a dask graph that read an array on disk, as `dask.array.from_array` makes them."""

from itertools import accumulate
from typing import Any, NamedTuple

from dask.array.core import getter, getter_nofancy
from dask.blockwise import Blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArraySliceDep
from dask.task_spec import DataNode, Task, TaskRef


class Store(NamedTuple):
    layer: Blockwise
    edges: list[list[int]]  # of its chunks, along each axis

    def read(self, key: Any, region: tuple[int | slice, ...]) -> Task:
        source, task = self.layer.indices[0][0], self.layer.task
        held = source if isinstance(source, TaskRef) else DataNode(None, source)
        return Task(key, task.func, held, DataNode(None, region), **task.kwargs)


def stores_of(graph: HighLevelGraph) -> dict[str, Store]:
    """By the name in their chunks' keys."""
    return {
        layer.output: Store(layer, [[0, *accumulate(sizes)] for sizes in slices.chunks])
        for layer in graph.layers.values()
        if isinstance(layer, Blockwise)
        and getattr(layer.task, "func", None) in (getter, getter_nofancy)
        for slices in layer.io_deps.values()
        if isinstance(slices, ArraySliceDep)
    }
