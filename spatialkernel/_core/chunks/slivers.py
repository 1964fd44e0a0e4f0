"""The one exception to keeping an input's chunks: slivers, such as single profiles, are merged.

Dask spends about as long on scheduling a chunk of each result as on smoothing a thousand cells.
"""

import math
from typing import Any

_MANY_CHUNKS, _SLIVER_CELLS, _SMALL_ARRAY = 1000, 2**13, 2**18
_MERGED_CELLS, _FEWEST_MERGED = 2**21, 2


def merged(array: Any) -> Any:
    """A dask array with the chunks of its results. Any other array comes back as it is."""
    if not hasattr(array, "dask") or (chunks := result_chunks(array.chunks)) == array.chunks:
        return array
    from .long_reads import rechunked

    return rechunked(array, chunks, {})


def result_chunks(chunks: tuple[tuple[int, ...], ...]) -> tuple[tuple[int, ...], ...]:
    """The same chunks, unless a large array is cut into many slivers."""
    shape, count = list(map(sum, chunks)), math.prod(map(len, chunks))
    size = math.prod(shape)
    if count <= _MANY_CHUNKS or not _SMALL_ARRAY < size < _SLIVER_CELLS * count:
        return chunks
    sides = list(map(max, chunks))
    while 2 * math.prod(sides) <= min(_MERGED_CELLS, size / _FEWEST_MERGED):
        _, thinnest = min((side, k) for k, side in enumerate(sides) if side < shape[k])
        sides[thinnest] = min(2 * sides[thinnest], shape[thinnest])
    return tuple(
        tuple(min(side, length - start) for start in range(0, length, side))
        for side, length in zip(sides, shape, strict=True)
    )
