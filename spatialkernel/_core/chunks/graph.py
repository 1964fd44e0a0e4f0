"""The dask graph behind `map_windows`: each task assembles its own padded window.

A block of chunks reads its own chunks whole. Of its neighbours it reads only their rims, which
one task a chunk copies out, so that a chunk need not outlive its block or travel between workers.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.blockwise import Blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from ..arrays import Array
from .blocks import fit_blocks
from .footprint import declared
from .repeat import repeated
from .slivers import merged
from .spans import Bounds, Read, Span
from .tiles import tiles
from .windows import Halo, Job, Windows, within

# Where more bytes than this would wait for their neighbours, stored chunks are read twice.
_MOST_WAITING = 2**27

WORK = "windows-"  # begins the name of the tasks that run a job

Rim = dict[tuple[Bounds, ...], Array]


def lazy_windows(job: Job, arrays: Sequence[Any], halos: Sequence[Halo]) -> list[da.Array]:
    """Outputs have the chunks of the first dask array, unless those are slivers."""
    like = merged(next(array for array in arrays if isinstance(array, da.Array)))
    if like.size == 0:
        return [da.empty(like.shape, dtype=dtype, chunks=like.chunks) for dtype in job.dtypes]
    arrays = [as_chunks(array, like.chunks) for array in arrays]
    spans, sides, need = fit_blocks(job, arrays, halos)
    token = tokenize(job, arrays, halos, sides, [[span.writes[0][0] for span in a] for a in spans])
    work = f"{WORK}{token}"
    rims = [f"rim{k}-{token}" for k in range(len(arrays))]
    tasks = _block_tasks(work, job, sides, spans, [array.name for array in arrays], rims)
    for name, array in zip(rims, arrays, strict=True):
        tasks.update(_rim_tasks(name, array, spans))
    with declared(*need):
        base = HighLevelGraph.from_collections(work, tasks, dependencies=arrays)
    outputs = []
    for k, dtype in enumerate(job.dtypes):
        name = f"output{k}-{token}"
        layers = {**base.layers, name: dict(_output_tasks(name, work, k, spans))}
        graph = HighLevelGraph(layers, {**base.dependencies, name: {work}})
        outputs.append(da.Array(graph, name, like.chunks, meta=np.empty((0,) * like.ndim, dtype)))
    return outputs


def as_chunks(array: Any, chunks: tuple[tuple[int, ...], ...]) -> da.Array:
    """A dask array with these chunks; a broadcast NumPy array stays as small as it was."""
    if isinstance(array, da.Array):
        return array.rechunk(chunks)
    spread = [stride == 0 for stride in array.strides]
    compact = array[tuple(slice(0, 1) if flag else slice(None) for flag in spread)]
    small = tuple((1,) if flag else sizes for flag, sizes in zip(spread, chunks, strict=True))
    return da.broadcast_to(da.from_array(compact, small), array.shape, chunks)


def _read_twice(array: da.Array, spans: Sequence[Sequence[Span]]) -> bool:
    """Whether rims should come from a second reading of the array.

    Otherwise a whole front of chunks waits in memory, and the front grows with the array. Only
    arrays that are read and converted chunk by chunk are cheap enough to make twice.
    """
    linked = [len(axis) for axis in spans if not all(read.is_own for read in axis[0].reads)]
    if len(linked) < 2:
        return False
    front = array.nbytes / math.prod(map(len, spans)) * math.prod(linked) / max(linked)
    graph = array.dask
    sources = (layer for name, layer in graph.layers.items() if not graph.dependencies[name])
    return (
        front > _MOST_WAITING
        and all(isinstance(layer, Blockwise) or len(layer) == 1 for layer in sources)
        and all(len(layer) <= 4 * array.npartitions for layer in graph.layers.values())
        and not any(str(name).startswith(WORK) for name in graph.layers)
    )


def _block_tasks(
    name: str,
    job: Job,
    sides: Sequence[int],
    spans: Sequence[Sequence[Span]],
    chunks: list[str],
    rims: list[str],
) -> dict[Any, Any]:
    shared = f"job-{name}"
    tasks: dict[Any, Any] = {shared: DataNode(shared, job)}
    for block in product(*map(enumerate, spans)):
        index, extent = zip(*block, strict=True)
        sources = [
            TaskRef((whole if all(r.is_own for r in reads) else rim, *(r.chunk for r in reads)))
            for reads in product(*(span.reads for span in extent))
            for whole, rim in zip(chunks, rims, strict=True)
        ]
        key = (name, *index)
        tasks[key] = Task(
            key, _compute_block, TaskRef(shared), sides, DataNode(None, extent), *sources
        )
    return tasks


def _rim_tasks(name: str, array: da.Array, spans: Sequence[Sequence[Span]]) -> dict[Any, Any]:
    wanted: list[dict[int, list[Read]]] = [{} for _ in spans]
    for by_chunk, axis in zip(wanted, spans, strict=True):
        for read in (read for span in axis for read in span.reads):
            by_chunk.setdefault(read.chunk, []).append(read)
    rims = {}
    for chunk in product(*(by_chunk.items() for by_chunk in wanted)):
        index, reads = zip(*chunk, strict=True)
        if not all(read.is_own for along in reads for read in along):
            rims[name, *index] = reads
    sources = [(array.name, *key[1:]) for key in rims]
    tasks: dict[Any, Any] = {}
    if _read_twice(array, spans):
        sources, tasks = repeated(array.dask, sources, name)
    for (key, reads), source in zip(rims.items(), sources, strict=True):
        tasks[key] = Task(key, _copy_rim, TaskRef(source), DataNode(None, reads))
    return tasks


def _output_tasks(
    name: str, work: str, which: int, spans: Sequence[Sequence[Span]]
) -> Iterator[tuple[Any, Task]]:
    writes = [
        [(k, *write) for k, span in enumerate(axis) for write in span.writes] for axis in spans
    ]
    for written in product(*writes):
        block, chunk, part = zip(*written, strict=True)
        yield (name, *chunk), Task((name, *chunk), _pick, TaskRef((work, *block)), which, part)


def _copy_rim(chunk: Array, wanted: Sequence[Sequence[Read]]) -> Rim:
    parts = {
        tuple(read.part for read in reads)
        for reads in product(*wanted)
        if not all(read.is_own for read in reads)
    }
    return {part: _take(chunk, part).copy() for part in parts}


def _compute_block(
    job: Job, sides: Sequence[int], spans: Sequence[Span], *sources: Array | Rim
) -> list[Array]:
    count = len(sources) // math.prod(len(span.reads) for span in spans)
    shape = [span.core.stop - span.core.start for span in spans]
    outputs = [np.empty(shape, dtype) for dtype in job.dtypes]
    windows = Windows(
        [_Mosaic(spans, sources[k::count]) for k in range(count)],
        outputs,
        [span.halo for span in spans],
        tuple(span.core for span in spans),
        tuple(span.padded.start for span in spans),
    )
    for tile in tiles(shape, sides):
        job.fill(windows[tile])
    return outputs


class _Mosaic:
    """A block's padded window. Each tile is put together when it is read, and only then."""

    def __init__(self, spans: Sequence[Span], sources: Sequence[Array | Rim]) -> None:
        self.shape = tuple(span.padded.stop - span.padded.start for span in spans)
        self._pieces = []
        for source, reads in zip(sources, product(*(span.reads for span in spans)), strict=True):
            _, part, place, _ = zip(*reads, strict=True)
            piece = source[part] if isinstance(source, dict) else _take(source, part)
            self._pieces.append((place, piece))

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        if len(self._pieces) == 1:
            return self._pieces[0][1][index]
        tile = np.empty([part.stop - part.start for part in index], self._pieces[0][1].dtype)
        for place, piece in self._pieces:
            shared = list(map(_overlap, index, place))
            if all(part.start < part.stop for part in shared):
                tile[within(shared, index)] = piece[within(shared, place)]
        return tile


def _overlap(a: slice, b: slice) -> slice:
    return slice(max(a.start, b.start), min(a.stop, b.stop))


def _take(chunk: Array, part: tuple[Bounds, ...]) -> Array:
    return chunk[tuple(slice(*bounds) for bounds in part)]


def _pick(outputs: list[Array], which: int, part: tuple[slice, ...]) -> Array:
    return outputs[which][part]
