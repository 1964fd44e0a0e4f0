"""How each profile's background differs from its neighbours': daylight, glare, laser power."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...._core.arrays import Array
from ...._core.arrays.jit import jit
from ..ladder import Ladder
from .blocks import Blocks, mean
from .differences import mixed_difference, seen_by_difference

_PROFILES, _GATES = 64, 16  # in a block
_LEAST_SCATTER = 0.15  # the variance of the logarithm of a mean square of so many gates
_MOST_LOADING = 1.6
_SCALES = (1.5, 6.0)  # in profiles: changes faster than these are kept only if they are real
_AGREEMENT = 12.0  # profiles, over which that is judged


class Background(NamedTuple):
    """A factor on the variance: exp(loading × anomaly).

    The anomaly belongs to the whole profile. The loading, by block of profiles, is near one where
    the background dominates the noise, and near zero where the signal does.
    """

    blocks: Blocks
    anomaly: Array
    factor: Array  # at a loading of one
    loading: Array

    def by_block(self, blocks: Blocks) -> Array:
        """The loading in narrower blocks of the same profiles."""
        return blocks.sum_along(1, self.loading) / blocks.sum_along(1, np.ones_like(self.loading))

    def seen_by_differences(self, rows: slice, lags: Sequence[int]) -> list[Array]:
        """The factors on the variances of second differences in time."""
        loading, factors = self.blocks.along(0, self.loading, rows), []
        for lag in lags:
            mixed = seen_by_difference(self.factor, rows, self.blocks.positions, {0: lag})
            logs = loading * np.nan_to_num(np.log(mixed))[:, None]
            factors.append(np.exp(logs, out=logs))
        return factors


def profile_background(
    values: Array, ladders: Sequence[Ladder], positions: Sequence[Array], period: float | None
) -> Background:
    """From the mean squares of differences along range, in strips of each profile."""
    blocks = Blocks(ladders, positions, (_PROFILES, _GATES))
    sums = np.zeros((2, len(values), blocks.shape[1]), values.dtype)
    edges = np.searchsorted(blocks.members[1], np.arange(blocks.shape[1] + 1))
    for part in blocks.parts():
        detail, _ = mixed_difference(values, part.cells, positions, {1: 1}, period)
        _sum_strips(detail, edges, sums[0, part.cells], sums[1, part.cells])
    known = ((sums[1] > _GATES / 4) & (sums[0] > 0)).astype(values.dtype)
    logs = np.log(mean(*sums), out=np.zeros_like(known), where=known > 0)

    def by_block(total: Array, weight: Array) -> Array:
        return mean(blocks.sum_along(0, total), blocks.sum_along(0, weight))

    logs -= mean(*(blocks.along(0, blocks.sum_along(0, a)) for a in (logs, known)))
    logs *= known
    strays = by_block(known * (logs - np.median(logs, axis=1, keepdims=True)) ** 2, known)
    weights = known / (strays[blocks.members[0]] + _LEAST_SCATTER) ** 2
    anomaly = _confirmed(logs * weights, weights)
    loading = by_block(logs * anomaly[:, None], known * (anomaly[:, None] ** 2 + 1e-3))
    loading = blocks.pool(loading, (0, 1)) / blocks.pool(np.ones_like(loading), (0, 1))
    return Background(
        blocks, anomaly, np.exp(anomaly), blocks.across(loading.clip(0, _MOST_LOADING))
    )


def _confirmed(total: Array, weights: Array) -> Array:
    """The mean anomaly, with each time scale kept as far as alternate strips agree on it."""
    sums = [np.column_stack([a[:, 1::2].sum(1), a[:, ::2].sum(1)]) for a in (total, weights)]
    present = (sums[1].min(axis=1, keepdims=True) > 0).astype(total.dtype)

    def smooth(values: Array, width: float) -> Array:
        sums = gaussian_filter1d(
            np.hstack([values * present, present]), width, 0, mode="constant", truncate=2
        )
        return mean(sums[:, :2], sums[:, [2, 2]])

    halves, kept = mean(sums[0], sums[1] + 1) * present, 0
    for scale in _SCALES:
        slow = smooth(halves, scale)
        (odd, even), halves = (halves - slow).T, slow
        both = np.column_stack([odd + even, odd - even])
        agreed, differing = smooth(both**2, _AGREEMENT).T
        kept += both[:, 0] / 2 * mean(agreed - 1.5 * differing, agreed - differing / 2).clip(0, 1)
    return (kept + halves.mean(axis=1)) * present[:, 0]


@jit
def _sum_strips(detail: Array, edges: Array, squares: Array, counts: Array) -> None:
    zero, one = detail.dtype.type(0), detail.dtype.type(1)
    for i in range(len(detail)):
        for strip in range(len(edges) - 1):
            total = count = zero
            for j in range(np.uint64(edges[strip]), np.uint64(edges[strip + 1])):
                square = detail[i, j] * detail[i, j]
                total += square if square < np.inf else zero
                count += one if square < np.inf else zero
            squares[i, strip], counts[i, strip] = total, count
