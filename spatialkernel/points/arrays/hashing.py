"""A random order of locations that depends on their coordinates alone."""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.separable import read_only


def hashes(points: Array) -> Array:
    """For each location, a 64-bit number that is as good as random."""
    out = np.empty(len(points), np.uint64)
    _hash(read_only(np.asarray(points, float)).view(np.uint64).ravel(), (0,) * points.shape[1], out)
    return out


def distinct(keys: Array) -> tuple[Array, Array, Array]:
    """The keys in order, a position of each, and which of them is at each position.

    `numpy.unique` gives the first positions, for which it needs a sort that is four times slower.
    """
    found, which = np.unique(keys, return_inverse=True)
    first = np.empty(len(found), np.intp)
    first[which[::-1]] = np.arange(len(keys))[::-1]
    return found, first, which


@jit
def _hash(bits: Array, axes: Any, out: Array) -> None:
    """`axes` is a tuple, whose length is then a constant, so that the loop is vectorised."""
    odd, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)  # 2⁶⁴ over the golden ratio
    for n in range(len(out)):
        state = odd
        for axis in range(len(axes)):
            word = bits[n * len(axes) + axis]
            state += word if word << np.uint64(1) else np.uint64(0)  # -0 is 0
            for _ in range(2):
                state = (state ^ (state >> half)) * odd
        out[n] = state
