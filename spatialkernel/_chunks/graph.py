"""The dask graph behind `map_windows`: each task assembles its own padded window."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, product
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from .windows import Array, Halo, Job, fill_block, shift

# Chunks shorter than this many halos are worked together, so that halos stay a minor cost.
_HALOS_A_BLOCK = 2


class _Span(NamedTuple):
    """One block's extent along one axis."""

    padded: slice
    core: slice  # within padded
    halo: Halo
    reads: list[tuple[int, slice, slice]]  # chunk, part of it, place in the window
    writes: list[tuple[int, slice]]  # chunk, part of the core


def lazy_windows(job: Job, arrays: Sequence[Any], halos: Sequence[Halo]) -> list[da.Array]:
    """Outputs have the chunks of the first dask array."""
    chunks = next(array.chunks for array in arrays if isinstance(array, da.Array))
    arrays = [as_chunks(array, chunks) for array in arrays]
    token = tokenize(job, arrays, halos)
    work, shared = f"windows-{token}", f"job-{token}"
    names = [f"output{k}-{token}" for k in range(len(job.dtypes))]
    tasks: dict[Any, Any] = {shared: DataNode(shared, job)}
    layers: list[dict[Any, Any]] = [{} for _ in names]
    for block in product(*(enumerate(spans) for spans in map(_spans, chunks, halos))):
        index, spans = zip(*block, strict=True)
        key = (work, *index)
        reads = [[chunk for chunk, _, _ in span.reads] for span in spans]
        sources = (List(*(TaskRef((a.name, *at)) for at in product(*reads))) for a in arrays)
        tasks[key] = Task(key, _compute_block, TaskRef(shared), DataNode(None, spans), *sources)
        for written in product(*(span.writes for span in spans)):
            at, part = zip(*written, strict=True)
            for k, name in enumerate(names):
                layers[k][name, *at] = Task((name, *at), _pick, TaskRef(key), k, part)
    base = HighLevelGraph.from_collections(work, tasks, dependencies=arrays)
    return [
        da.Array(
            HighLevelGraph({**base.layers, name: layer}, {**base.dependencies, name: {work}}),
            name,
            chunks,
            meta=np.empty((0,) * len(chunks), dtype),
        )
        for name, layer, dtype in zip(names, layers, job.dtypes, strict=True)
    ]


def as_chunks(array: Any, chunks: tuple[tuple[int, ...], ...]) -> da.Array:
    """A dask array with these chunks; a broadcast NumPy array stays as small as it was."""
    if isinstance(array, da.Array):
        return array.rechunk(chunks)
    repeated = [stride == 0 for stride in array.strides]
    compact = array[tuple(slice(0, 1) if flag else slice(None) for flag in repeated)]
    small = tuple((1,) if flag else sizes for flag, sizes in zip(repeated, chunks, strict=True))
    return da.broadcast_to(da.from_array(compact, small), array.shape, chunks)


def _spans(chunks: tuple[int, ...], halo: Halo) -> list[_Span]:
    edges = [0, *accumulate(chunks)]
    shortest = max(_HALOS_A_BLOCK * halo.depth(edges[-1]), 1)
    spans, first = [], 0
    while first < len(chunks):
        last = min(bisect_left(edges, edges[first] + shortest), len(chunks))
        if edges[last] == edges[-1]:  # take along trailing empty chunks
            last = len(chunks)
        spans.append(_span(edges, first, last, halo))
        first = last
    return spans


def _span(edges: list[int], first: int, last: int, halo: Halo) -> _Span:
    core = slice(edges[first], edges[last])
    padded = halo.around(core, edges[-1])
    reads = []
    for chunk in range(bisect_right(edges, padded.start) - 1, bisect_left(edges, padded.stop)):
        part = slice(max(edges[chunk], padded.start), min(edges[chunk + 1], padded.stop))
        reads.append((chunk, shift(part, -edges[chunk]), shift(part, -padded.start)))
    writes = [(k, shift(slice(edges[k], edges[k + 1]), -core.start)) for k in range(first, last)]
    return _Span(padded, shift(core, -padded.start), halo.cut(padded), reads, writes)


def _compute_block(job: Job, spans: Sequence[_Span], *sources: list[Array]) -> list[Array]:
    return fill_block(
        job,
        [_assemble(spans, chunks) for chunks in sources],
        [span.halo for span in spans],
        tuple(span.core for span in spans),
        tuple(span.padded.start for span in spans),
    )


def _assemble(spans: Sequence[_Span], chunks: list[Array]) -> Array:
    window = np.empty([span.padded.stop - span.padded.start for span in spans], chunks[0].dtype)
    for chunk, reads in zip(chunks, product(*(span.reads for span in spans)), strict=True):
        _, part, place = zip(*reads, strict=True)
        window[place] = chunk[part]
    return window


def _pick(outputs: list[Array], which: int, part: tuple[slice, ...]) -> Array:
    return outputs[which][part]
