"""Read neighbouring chunks of a stored array in one call, instead of joining them afterwards.

That is possible where the graph reads, crops and concatenates, as `open_mfdataset` does, and then
works cell by cell. Any other graph is `fused`, which is slower.
"""

import operator
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate, pairwise, product
from numbers import Integral
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.chunk import astype, getitem
from dask.base import tokenize
from dask.blockwise import Blockwise
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, Task, TaskRef

from ..arrays import Array
from .fused import fused
from .stored import Store, stores_of

Chunks = tuple[tuple[int, ...], ...]

_OPERATORS = "abs add and_ eq ge gt invert le lt mul ne neg or_ pow sub truediv"
_CELL_BY_CELL = np.where, np.clip, astype, *operator.attrgetter(*_OPERATORS.split())(operator)


class Placing(NamedTuple):
    """Where an array lies in a stored one. Chunks with the same placing can be read together."""

    store: str  # the layer that reads it
    offsets: tuple[int, ...]  # along the stored axes
    kept: tuple[int, ...]  # those that were not indexed away

    def region(self, bounds: list[tuple[int, int]]) -> tuple[int | slice, ...]:
        index: list[int | slice] = list(self.offsets)
        for axis, (start, stop) in zip(self.kept, bounds, strict=True):
            index[axis] = slice(self.offsets[axis] + start, self.offsets[axis] + stop)
        return tuple(index)


def rechunked(array: da.Array, chunks: Chunks, done: dict[str, da.Array]) -> da.Array:
    """`array.rechunk(chunks)`. `done` holds, by name, the operands that have been rechunked."""
    layer = array.dask.layers.get(array.name)
    if not _is_cell_by_cell(layer, array.dask.layers):
        long = _long_reads(array, chunks)
        return (fused(array, chunks) if long is None else long).rechunk(chunks)
    for name in {name for name, axes in layer.indices if axes is not None} - done.keys():
        about = array.dask.layers[name].collection_annotations
        shape, meta = about["shape"], np.empty(0, about["dtype"])
        operand = da.Array(array.dask, name, _broadcast(array.chunks, shape), meta=meta)
        done[name] = rechunked(operand, _broadcast(chunks, shape), done)
    operands = [value if axes is None else done[value] for value, axes in layer.indices]
    return da.map_blocks(layer.task.func, *operands, meta=array, **layer.task.kwargs)


def _is_cell_by_cell(layer: Any, layers: Mapping[str, Any]) -> bool:
    function = layer.task.func if isinstance(layer, Blockwise) and not layer.io_deps else None
    if not (
        function.signature is None if isinstance(function, np.ufunc) else function in _CELL_BY_CELL
    ):
        return False
    return len(layer.task.args) == len(layer.indices) and all(
        not isinstance(value, TaskRef)
        if axes is None
        else axes == layer.output_indices
        and getattr(layers.get(value), "collection_annotations", None)
        for value, axes in layer.indices
    )


def _broadcast(chunks: Chunks, shape: tuple[int, ...]) -> Chunks:
    return tuple((1,) if size == 1 else sizes for sizes, size in zip(chunks, shape, strict=True))


def _long_reads(array: da.Array, chunks: Chunks) -> da.Array | None:
    """The same values, cut only between files and between `chunks`."""
    layers, edges = array.dask.layers, [[0, *accumulate(sizes)] for sizes in array.chunks]
    stores = stores_of(array.dask)
    placings: dict[Any, int] = {}
    labels = []
    for index in product(*map(range, array.numblocks)):
        if (found := _first_cell((array.name, *index), layers, stores)) is None:
            return None
        store, cell, kept = found
        for axis, along, k in zip(kept, edges, index, strict=True):
            cell[axis] -= along[k]
        labels.append(placings.setdefault((store, tuple(cell), kept), len(placings)))
    grid, listed = np.reshape(labels, array.numblocks), [Placing(*p) for p in placings]
    cuts = [_cuts(grid, axis, edges[axis], chunks[axis]) for axis in range(array.ndim)]

    name = f"read-{tokenize(array.name, chunks)}"
    tasks: dict[Any, Task] = {}
    for piece in product(*(enumerate(pairwise(along)) for along in cuts)):
        key, bounds = (name, *(k for k, _ in piece)), [ends for _, ends in piece]
        first = (
            bisect_right(along, ends[0]) - 1 for along, ends in zip(edges, bounds, strict=True)
        )
        placing = listed[grid[tuple(first)]]
        tasks[key] = stores[placing.store].read(key, placing.region(bounds))
    held = {source for placing in listed for source in array.dask.dependencies[placing.store]}
    graph = HighLevelGraph(
        {**{source: layers[source] for source in held}, name: tasks},
        {**{source: set() for source in held}, name: held},
    )
    return da.Array(graph, name, [np.diff(along).tolist() for along in cuts], meta=array)


def _first_cell(
    key: Any, layers: Mapping[str, Any], stores: Mapping[str, Store]
) -> tuple[str, list[int], tuple[int, ...]] | None:
    """The store of a chunk, the chunk's first cell there, and the axes that it keeps."""
    if not isinstance(key[0], str):  # a task, in dask's old spelling
        return None
    if key[0] in stores:
        starts = stores[key[0]].edges
        return key[0], list(map(list.__getitem__, starts, key[1:])), tuple(range(len(starts)))
    if not isinstance(layer := layers.get(key[0]), MaterializedLayer):
        return None
    node = layer.get(key)
    if isinstance(node, Alias | tuple):  # one key stands for another
        return _first_cell(getattr(node, "target", node), layers, stores)
    if not (isinstance(node, Task) and node.func is getitem and isinstance(node.args[0], TaskRef)):
        return None
    found, index = _first_cell(node.args[0].key, layers, stores), node.args[1]
    if found is None or not isinstance(index, tuple) or len(index) != len(found[2]):
        return None
    store, cell, axes = found
    for axis, part in zip(axes, index, strict=True):
        start = (part.start or 0) if isinstance(part, slice) and part.step in (None, 1) else part
        if not isinstance(start, Integral) or int(start) < 0:
            return None
        cell[axis] += int(start)
    return store, cell, tuple(a for a, p in zip(axes, index, strict=True) if isinstance(p, slice))


def _cuts(labels: Array, axis: int, edges: list[int], sizes: tuple[int, ...]) -> list[int]:
    """The edges at which any label changes, and those of chunks of these `sizes`."""
    changes = np.moveaxis(np.diff(labels, axis=axis), axis, 0).any(tuple(range(1, labels.ndim)))
    return sorted({0, *accumulate(sizes), *(edges[k + 1] for k in np.flatnonzero(changes))})
