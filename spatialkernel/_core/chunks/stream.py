"""Compute dask arrays block by block into a sink, in bounded memory, here or on a cluster."""

import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.core import get_dependencies
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef
from threadpoolctl import threadpool_limits

from .footprint import WAITING_BLOCKS, footprint, free_bytes, held_bytes
from .graph import WORK
from .limits import thread_limit
from .threads import thread_pool
from .windows import Region

Index = tuple[int, ...]
Writes = tuple[dict[Any, Any], list[Any]]  # a graph, and the keys in it that call the sink

# Blocks are computed in compact batches. That bounds what the scheduler can hold, whatever order
# it picks, at the price of reading the chunks around each batch twice.
_BATCH_BLOCKS = 48


class Block(NamedTuple):
    """One position in the grid of chunks, and the region that each array has there."""

    label: str
    regions: dict[Hashable, Region]


Sink = Callable[..., None]  # called with a Block, then one array for each of its regions


def stream(
    variables: Mapping[Hashable, Any],
    sink: Sink,
    *,
    portable: bool = False,
    done: Container[str] = (),
    report: Callable[[int, int], None],
) -> None:
    """Feed `sink` the blocks of xarray variables whose chunks agree, except those `done`.

    The variables are computed together, so tasks that they share run once. `sink` is called from
    several threads; on a cluster it runs on the workers if `portable`, and otherwise here.
    """
    layers = HighLevelGraph.merge(*(v.data.dask for v in variables.values()))
    graph, blocks = dict(layers), _blocks(variables)
    left = {index: keys for index, (block, keys) in blocks.items() if block.label not in done}
    if not left:
        return
    engine = {name for name in layers.layers if str(name).startswith(WORK)}
    groups, finished = _groups(graph, engine, left), len(blocks) - len(left)
    client = getattr(get_scheduler(), "__self__", None)
    gather = client is not None and not portable
    name = f"write-{uuid.uuid4().hex}"

    def writes(batch: list[Index]) -> Writes:
        tasks, _ = cull(graph, [key for index in batch for key in left[index]])
        keys = [(name, *index) for index in batch]
        for key, index in zip(keys, batch, strict=True):
            arguments = DataNode(None, blocks[index][0]), *map(TaskRef, left[index])
            tasks[key] = Task(key, _pack if gather else sink, *arguments)
        return tasks, keys

    def advance(result: Any = None) -> None:
        nonlocal finished
        if gather:
            sink(*result)
        finished += 1
        report(finished, len(blocks))

    if client:
        threads = sum(client.nthreads().values())
        for batch in _batches(
            groups, max(WAITING_BLOCKS * threads, 8 if gather else _BATCH_BLOCKS)
        ):
            _run_on_cluster(client, *writes(batch), advance)
    else:
        written = sum(v.dtype.itemsize * math.prod(v.data.chunksize) for v in variables.values())
        threads, batches = _fit_memory(layers, written, groups, writes)
        for batch in batches:
            _run_here(*writes(batch), advance, threads)


def _fit_memory(
    layers: HighLevelGraph,
    block_bytes: int,
    groups: Sequence[list[Index]],
    writes: Callable[[list[Index]], Writes],
) -> tuple[int, list[list[Index]]]:
    """The threads and the batches. Batches shrink until what they hold leaves room for threads."""
    need = footprint(layers, block_bytes)
    room = free_bytes(need)
    most = min(max(int(room // need.thread_bytes), 1), thread_limit())
    size = min(max(_BATCH_BLOCKS, WAITING_BLOCKS * most), len(groups))
    while True:
        batches = _batches(groups, size)
        typical = max(batches[len(batches) // 3 :], key=len)  # the first lacks some neighbours
        spare = room - held_bytes(layers, *writes(typical))
        threads = min(int((spare - need.task_bytes) // need.thread_bytes) + 1, most)
        if size == 1 or threads >= max(min(most, size / WAITING_BLOCKS) / 2, 1):
            return max(threads, 1), batches
        size //= 2


def _blocks(variables: Mapping[Hashable, Any]) -> dict[Index, tuple[Block, list[Any]]]:
    """Each block with its dask keys. Arrays that lack a dimension have the index -1 along it.

    They are written apart, so that a curtain does not wait for a series that looks far ahead.
    """
    dims = list(dict.fromkeys(dim for variable in variables.values() for dim in variable.dims))
    blocks: dict[Index, tuple[Block, list[Any]]] = {}
    for name, variable in variables.items():
        cuts = (enumerate(pairwise([0, *accumulate(sizes)])) for sizes in variable.chunks)
        for cells in product(*cuts):
            at = {dim: k for dim, (k, _) in zip(variable.dims, cells, strict=True)}
            index = tuple(at.get(dim, -1) for dim in dims)
            if index not in blocks:
                blocks[index] = Block("-".join(map(str, index)), {}), []
            block, keys = blocks[index]
            block.regions[name] = tuple(slice(*ends) for _, ends in cells)
            keys.append((variable.data.name, *at.values()))
    return blocks


def _groups(
    graph: Mapping[Any, Any], engine: set[str], keys: Mapping[Index, list[Any]]
) -> list[list[Index]]:
    """The blocks that one task of the engine computes together. Parted, each would repeat it."""
    groups = defaultdict(list)
    for index, level in keys.items():
        found: list[Any] = []
        while engine and level and not found:
            found = [key for key in level if key[0] in engine]
            level = list({source for key in level for source in get_dependencies(graph, key)})
        groups[min(found, default=index)].append(index)
    return list(groups.values())


def _batches(groups: Sequence[list[Index]], size: int) -> list[list[Index]]:
    """Pack the groups into boxes of about `size` that are as near cubes as they fit."""
    corners = zip(*(group[0] for group in groups), strict=True)
    ranks = [np.unique(np.maximum(along, 0), return_inverse=True)[1].tolist() for along in corners]
    counts = [max(along) + 1 for along in ranks]
    sides, room = {}, float(size)
    for k, axis in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        sides[axis] = max(min(counts[axis], int(room ** (1 / (len(counts) - k)) + 1e-6)), 1)
        room /= sides[axis]
    boxes = defaultdict(list)
    for group, *place in zip(groups, *ranks, strict=True):
        boxes[tuple(k // sides[axis] for axis, k in enumerate(place))].extend(group)
    return list(boxes.values())


def _pack(*arguments: Any) -> tuple[Any, ...]:
    return arguments


def _run_here(
    tasks: dict[Any, Any], keys: list[Any], advance: Callable[[], None], threads: int
) -> None:
    def after(key: Any, *_: Any) -> None:
        if key in keys:
            advance()

    # Leaving the pool waits for running tasks, so none writes on after an error or Ctrl-C.
    with threadpool_limits(1), thread_pool(threads) as pool, Callback(posttask=after):
        dask.threaded.get(tasks, keys, pool=pool)


def _run_on_cluster(
    client: Any, tasks: dict[Any, Any], keys: list[Any], advance: Callable[[Any], None]
) -> None:
    from distributed import as_completed

    for future in as_completed(client.get(tasks, keys, sync=False), loop=client.loop):
        advance(future.result())
        future.release()
