"""Choose how many of a lazy array's chunks one task works on, and in which tiles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import dask.array as da
import numpy as np

from .footprint import Footprint
from .limits import PROGRAM_BYTES, memory_budget, thread_limit
from .spans import Span, block_spans, shortest_block
from .tiles import Extent, fit_tiles
from .windows import Halo, Job

# Chunks are worked together until they are so many halos long, so that halos stay a minor cost.
# Blocks are longer if the threads then end sooner, and shorter only if they would not fit.
_USUAL, _LONGER, _SHORTER = 2, 3, (1, 0.5, 0.25)


class Blocking(NamedTuple):
    spans: list[list[Span]]  # the blocks along each axis
    sides: tuple[int, ...]  # of their tiles
    need: Footprint  # of the largest


def fit_blocks(job: Job, arrays: Sequence[da.Array], halos: Sequence[Halo]) -> Blocking:
    """For arrays with the same chunks."""
    room = memory_budget() - PROGRAM_BYTES
    for length in _USUAL, *_SHORTER:
        shortest = shortest_block(arrays[0], halos, job.tile_cells, length)
        blocking = _blocking(job, arrays, halos, shortest, room)
        if blocking.need.task_bytes + blocking.need.waiting_bytes <= room:
            break
    longer = shortest_block(arrays[0], halos, job.tile_cells, _LONGER)
    if length == _USUAL and np.greater(longer, [min(sizes) for sizes in arrays[0].chunks]).any():
        other = _blocking(job, arrays, halos, longer, room)
        if thread_limit() * other.need.thread_bytes <= room:
            return min(blocking, other, key=_duration)
    return blocking


def _duration(blocking: Blocking) -> float:
    """In cells: a job spends about as long on a block's core as on its padded window."""
    cores = math.prod(sum(s.core.stop - s.core.start for s in axis) for axis in blocking.spans)
    padded = math.prod(sum(s.padded.stop - s.padded.start for s in axis) for axis in blocking.spans)
    count = math.prod(map(len, blocking.spans))
    return math.ceil(count / thread_limit()) * (cores + padded) / count


def _blocking(
    job: Job, arrays: Sequence[da.Array], halos: Sequence[Halo], shortest: list[int], room: float
) -> Blocking:
    spans, block = block_spans(arrays[0], halos, shortest), []
    for axis, halo, size in zip(spans, halos, arrays[0].shape, strict=True):
        core = max(span.core.stop - span.core.start for span in axis)
        padded = max(span.padded.stop - span.padded.start for span in axis)
        block.append(Extent(core, max(halo.depth(size), (padded - core) // 2), padded))
    read = sum(array.itemsize for array in arrays)
    written = sum(np.dtype(dtype).itemsize for dtype in job.dtypes)
    cells = math.prod(axis.size for axis in block)
    held = Footprint(read * math.prod(a.longest for a in block) + written * cells, read * cells)
    threads = min(thread_limit(), math.prod(map(len, spans)))
    copying = replace(job, scratch_bytes=job.scratch_bytes + read)  # windows are put together
    tiling = fit_tiles(copying, block, threads, room, held.thread_bytes)
    need = held._replace(task_bytes=held.task_bytes + tiling.scratch_bytes)
    return Blocking(spans, tiling.sides, need)
