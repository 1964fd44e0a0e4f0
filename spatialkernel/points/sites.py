"""A random sample of a pattern's distinct locations, the same however the points are split."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._core.chunks.parts import Parts
from .arrays.hashing import distinct, hashes
from .arrays.pairs import bounds
from .blocks import Box, PointBlock, union

_KEYS = 2.0**64
_PIECE = 2**16  # points whose hashes stay in the cache


@dataclass(frozen=True)
class SiteSample:
    """The sites with the lowest `keys`, in that order, with the points and weight at each.

    `share` of all the sites are in it. `low`, `high` and `least_weight` are of all the points.
    """

    points: Array
    counts: Array
    weights: Array
    keys: Array
    share: float
    low: Array
    high: Array
    least_weight: float
    size: int  # the most sites that it may hold


def sample_sites(blocks: Parts, size: int) -> SiteSample:
    """Up to `size` sites, in one pass. This computes."""
    return blocks.map(_of_block, size).fold(_merged, 8).value()


def _of_block(block: PointBlock, size: int) -> SiteSample:
    weights, share = block.columns.get("weight"), 1.5 * (size + 20) / max(len(block.points), 1)
    while True:
        index, box = _scanned(block.points, share)
        chosen = block.take(index)
        ones = np.ones(len(chosen.points))
        amounts = chosen.columns.get("weight", ones)
        found = _lowest(size, chosen.points, ones, amounts, hashes(chosen.points))
        if share >= 1 or found[-1] < 1:
            least = 1.0 if weights is None else weights.min(initial=1.0)
            return SiteSample(*found, *box, least, size)
        share *= 8  # most points are duplicates


def _scanned(points: Array, share: float) -> tuple[Array | slice, Box]:
    """The points with the lowest hashes, and the bounds of all, in one pass through memory."""
    if share >= 1:
        return slice(None), bounds(points)
    limit, found, boxes = np.uint64(share * _KEYS), [], []
    for start in range(0, len(points), _PIECE):
        piece = points[start : start + _PIECE]
        found.append(start + np.flatnonzero(hashes(piece) < limit))
        boxes.append(bounds(piece))
    return np.concatenate(found), union(boxes)


def _merged(samples: list[SiteSample]) -> SiteSample:
    if len(samples) == 1:
        return samples[0]
    size = samples[0].size
    names = ("points", "counts", "weights", "keys")
    columns = (np.concatenate([getattr(sample, name) for sample in samples]) for name in names)
    points, counts, weights, keys, share = _lowest(size, *columns)
    return SiteSample(
        points,
        counts,
        weights,
        keys,
        min(share, *(sample.share for sample in samples)),
        *union([(sample.low, sample.high) for sample in samples]),
        min(sample.least_weight for sample in samples),
        size,
    )


def _lowest(
    size: int, points: Array, counts: Array, weights: Array, keys: Array
) -> tuple[Array, Array, Array, Array, float]:
    keys, first, site = distinct(keys)
    counts, weights = np.bincount(site, counts)[:size], np.bincount(site, weights)[:size]
    share = float(keys[size - 1]) / _KEYS if len(keys) > size else 1.0
    return points[first[:size]], counts, weights, keys[:size], share
