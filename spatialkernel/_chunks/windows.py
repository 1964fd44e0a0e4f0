"""The chunk engine: run a local computation over padded windows of NumPy or dask arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .threads import thread_count, thread_map

Array = NDArray[Any]


@dataclass(frozen=True)
class Halo:
    """What an output cell reads along one axis: all within `reach`, then `cells` more.

    `positions` are sorted. A batch axis has none, and no halo.
    """

    positions: Array | None = None
    reach: float = 0.0
    cells: int = 0

    def around(self, core: slice, size: int) -> slice:
        if self.positions is None:
            return core
        start = self.positions.searchsorted(self.positions[core.start] - self.reach, "left")
        stop = self.positions.searchsorted(self.positions[core.stop - 1] + self.reach, "right")
        return slice(max(int(start) - self.cells, 0), min(int(stop) + self.cells, size))

    def depth(self, size: int) -> int:
        """The halo's typical length in cells."""
        padded = self.around(slice(size // 2, size // 2 + 1), size)
        return (padded.stop - padded.start) // 2

    def cut(self, index: slice) -> "Halo":
        if self.positions is None:
            return self
        return Halo(self.positions[index], self.reach, self.cells)


@dataclass(frozen=True)
class Window:
    """One piece of work: read the padded `inputs`, and fill `outputs`, which cover `core`."""

    inputs: Sequence[Array]
    outputs: Sequence[Array]
    core: tuple[slice, ...]
    positions: tuple[Any, ...]
    start: tuple[int, ...]  # where the inputs begin in the whole array


@dataclass(frozen=True)
class Job:
    """A function that fills windows, its outputs' types, and its preferred cells a window."""

    fill: Callable[[Window], None]
    dtypes: Sequence[DTypeLike]
    tile_cells: int = 2**20


def map_windows(job: Job, arrays: Sequence[Any], halos: Sequence[Halo]) -> list[Any]:
    """Run `job` over arrays of one shape: lazily if any is a dask array, else on all cores."""
    if any(hasattr(array, "dask") for array in arrays):
        from .graph import lazy_windows

        return lazy_windows(job, arrays, halos)
    whole = tuple(slice(0, size) for size in arrays[0].shape)
    return fill_block(job, arrays, halos, whole, (0,) * len(whole), threaded=True)


def fill_block(
    job: Job,
    arrays: Sequence[Array],
    halos: Sequence[Halo],
    core: tuple[slice, ...],
    start: tuple[int, ...],
    threaded: bool = False,
) -> list[Array]:
    """Compute `core` of the arrays tile by tile, which bounds the job's scratch memory."""
    shape = tuple(part.stop - part.start for part in core)
    outputs = [np.empty(shape, dtype) for dtype in job.dtypes]

    def fill(tile: tuple[slice, ...]) -> None:
        inner = [shift(part, origin.start) for part, origin in zip(tile, core, strict=True)]
        padded = tuple(map(Halo.around, halos, inner, arrays[0].shape))
        window = Window(
            [array[padded] for array in arrays],
            [output[tile] for output in outputs],
            tuple(shift(part, -pad.start) for part, pad in zip(inner, padded, strict=True)),
            tuple(halo.cut(pad).positions for halo, pad in zip(halos, padded, strict=True)),
            tuple(first + pad.start for first, pad in zip(start, padded, strict=True)),
        )
        job.fill(window)

    if 0 in shape:
        return outputs
    depths = list(map(Halo.depth, halos, arrays[0].shape))
    tiles = _tiles(shape, depths, job.tile_cells, thread_count() if threaded else 1)
    if threaded:
        thread_map(fill, tiles)
    else:
        for tile in tiles:
            fill(tile)
    return outputs


def shift(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)


def _tiles(
    shape: tuple[int, ...], depths: Sequence[int], cells: int, threads: int
) -> list[tuple[slice, ...]]:
    """Cut where halos cost least, until tiles are small and the threads have equal shares."""
    counts = [1] * len(shape)
    wanted = math.ceil(math.prod(shape) / cells)
    if math.prod(shape) > cells // 8:
        wanted = math.ceil(wanted / threads) * threads
    while math.prod(counts) < wanted:
        room = [
            size / (count + 1) / (depth + 1e-3) if count < size else 0
            for size, count, depth in zip(shape, counts, depths, strict=True)
        ]
        if max(room) < 2:
            break
        counts[room.index(max(room))] += 1
    cuts = (
        [slice(a, b) for a, b in pairwise(size * k // count for k in range(count + 1))]
        for size, count in zip(shape, counts, strict=True)
    )
    return list(product(*cuts))
