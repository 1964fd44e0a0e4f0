"""The pooled rule: each cell's level on the ladder of each axis."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from .lanes import LANES
from .lookahead import Floors, look_ahead
from .sample import WEIGHTS, Observations
from .slabs import slab_count, to_slabs
from .stages import walked
from .walk import BRIGHT, EVIDENCE, MOVES


class Choice(NamedTuple):
    levels: Array  # by (slab, walk × axis, row, lane)
    evidence: Array | None = None  # that the first walk leaves at those levels, summed over axes
    floors: Floors | None = None

    def within(self, piece: slice) -> "Choice":
        evidence = None if self.evidence is None else self.evidence[piece]
        return Choice(self.levels[piece], evidence, self.floors)


def pooled_levels(data: Observations, factors: Sequence[float], aim: int | None) -> Choice:
    """One walk for each factor on the noise, for the value or for the slope along `aim`."""
    floors = look_ahead(data, factors, aim)
    slabs, rows = slab_count(data.core_shape[0]), math.prod(data.core_shape[1:])
    levels = np.zeros((slabs, len(factors), len(data.shape), rows, LANES), data.dtype)
    evidence = np.empty((slabs, 1, rows, LANES), data.dtype)
    for piece, tallies in walked(data, factors, aim, floors):
        _fill_levels(data, tallies, levels[piece])
        evidence[piece, 0] = tallies[:, 0, EVIDENCE]
    return Choice(levels.reshape(slabs, -1, rows, LANES), evidence, floors)


def _fill_levels(data: Observations, tallies: Array, levels: Array) -> None:
    """A level is the mean number of moves. Beside bright structure it is at least their median.

    Masses that avoid a bright cell along different axes have a mean that does not avoid it, but
    the medians do. By Markov's inequality, no median exceeds log₄ of twice the mean of 4**moves.
    """
    for test, axis in enumerate(data.axes):
        own, moves, bright = (
            levels[:, :, axis],
            *(tallies[:, :, k + 2 * test] for k in (MOVES, BRIGHT)),
        )
        np.log2(np.maximum(bright, 0.5, out=own), out=own)
        own += 1
        own *= 0.5
        np.clip(own, moves, len(data.rungs[axis]) - 1, out=own)


def widen_in_gaps(data: Observations, levels: Array) -> None:
    """Raise the widths of each missing cell to its distance from data, so that it can be filled."""
    from scipy.ndimage import distance_transform_edt

    sampling = [1 if ladder.smoothed else 1e9 for ladder in data.ladders]
    cells = distance_transform_edt(data.field(WEIGHTS) == 0, sampling)[data.core].clip(1e-9)
    deepest = [np.floor(own.level_of(cells * own.spacing) + 1e-6) for own in data.ladders]
    by_walk = levels.reshape(len(levels), -1, len(data.shape), *levels.shape[2:])
    np.minimum(by_walk, to_slabs(np.array(deepest, data.dtype))[:, None], out=by_walk)
