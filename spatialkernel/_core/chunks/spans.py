"""Group an array's chunks into blocks, and list what each block reads and writes."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import dask.array as da
import numpy as np

from .windows import Halo, shift

# Chunks of fewer cells than this are worked together, while the array still makes a few blocks.
_BLOCK_CELLS, _FEWEST_BLOCKS = 2**20, 8

Bounds = tuple[int, int]


class Read(NamedTuple):
    """What a block takes from one chunk, along one axis."""

    chunk: int
    part: Bounds
    place: slice  # in the window
    is_own: bool


class Span(NamedTuple):
    """One block's extent along one axis."""

    padded: slice
    core: slice  # within padded
    halo: Halo
    reads: list[Read]
    writes: list[tuple[int, slice]]  # chunk, part of the core


def block_spans(
    array: da.Array, halos: Sequence[Halo], shortest: Sequence[int]
) -> list[list[Span]]:
    """For each axis, the blocks along it."""
    return list(map(_spans, array.chunks, halos, shortest))


def shortest_block(
    array: da.Array, halos: Sequence[Halo], tile_cells: int, length: float
) -> list[int]:
    """Along each axis, `length` halos or more. Small blocks grow where halos cost most."""
    shape, depths = array.shape, list(map(Halo.depth, halos, array.shape))
    shortest = [  # where every window has the whole axis, cutting it would save nothing
        size if 2 * depth + 1 >= size else max(int(length * depth), 1)
        for size, depth in zip(shape, depths, strict=True)
    ]
    lengths = np.clip(np.divide(shape, array.numblocks), shortest, shape)
    while 2 * lengths.prod() <= min(tile_cells, _BLOCK_CELLS, array.size / _FEWEST_BLOCKS):
        k = np.argmax(np.add(depths, 1e-3) / lengths * (lengths < shape))
        lengths[k] = min(2 * lengths[k], shape[k])
        shortest[k] = math.ceil(lengths[k])
    return shortest


def _spans(chunks: tuple[int, ...], halo: Halo, shortest: int) -> list[Span]:
    edges = [0, *accumulate(chunks)]
    spans, first = [], 0
    while first < len(chunks):
        last = min(bisect_left(edges, edges[first] + shortest), len(chunks))
        if edges[last] == edges[-1]:  # take along trailing empty chunks
            last = len(chunks)
        spans.append(_span(edges, range(first, last), halo))
        first = last
    return spans


def _span(edges: list[int], own: range, halo: Halo) -> Span:
    core = slice(edges[own.start], edges[own.stop])
    padded = halo.around(core, edges[-1])
    reads, done, length = [], 0, padded.stop - padded.start
    while done < length:
        cell = (padded.start + done) % edges[-1]
        chunk = bisect_right(edges, cell) - 1
        first, count = cell - edges[chunk], min(edges[chunk + 1] - cell, length - done)
        reads.append(Read(chunk, (first, first + count), slice(done, done + count), chunk in own))
        done += count
    writes = [(k, shift(slice(edges[k], edges[k + 1]), -core.start)) for k in own]
    return Span(padded, shift(core, -padded.start), halo.cut(padded), reads, writes)
