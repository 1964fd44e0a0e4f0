"""The way in to the chunk engine: one call for NumPy and dask arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from .limits import memory_budget
from .threads import thread_count, thread_map
from .tiles import Extent, fit_tiles, tiles
from .windows import Halo, Job, Windows


def is_lazy(arrays: Sequence[Any]) -> bool:
    return any(hasattr(array, "dask") for array in arrays)


def map_windows(
    job: Job, arrays: Sequence[Any], halos: Sequence[Halo], out: Sequence[Array] = ()
) -> list[Any]:
    """Run `job` over arrays of one shape: lazily if any is a dask array, else on threads.

    Arrays in memory may be given their outputs, as `out`.
    """
    if is_lazy(arrays):
        from .graph import lazy_windows

        return lazy_windows(job, arrays, halos)
    shape = arrays[0].shape
    outputs = list(out) or [np.empty(shape, dtype) for dtype in job.dtypes]
    if 0 in shape:
        return outputs
    block = [
        Extent(size, halo.depth(size), size + 2 * halo.depth(size) if halo.period else size)
        for size, halo in zip(shape, halos, strict=True)
    ]
    sides, threads, _ = fit_tiles(job, block, thread_count(), memory_budget())
    whole = tuple(slice(0, size) for size in shape)
    windows = Windows(arrays, outputs, halos, whole, (0,) * len(shape))
    if threads > 1:
        thread_map(lambda tile: job.fill(windows[tile]), tiles(shape, sides), threads)
    else:
        for tile in tiles(shape, sides):
            job.fill(windows[tile])
    return outputs
