"""Waves and faint texture, which wide kernels average away and so cannot test for.

Along each axis, the evidence at a few narrow widths is averaged over a large area, where even a
slight excess is significant. It sets a floor: a level that the walk must reach before it may stop.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import loop
from ..._core.arrays.separable import apply_band, gaussian_average
from .evidence import Curvature, curvature_tests, evidence, fit_plane
from .ladder import Rung
from .lanes import LANES, store
from .moments import (
    INNER,
    LONE,
    OUTER,
    Nodes,
    Sums,
    begin_outer_level,
    begin_slab,
    in_slots,
    inflate,
)
from .noise.blocks import POOL_REACH, Blocks, ramp, spread
from .sample import Observations
from .slabs import from_slabs, slab_count

_LOOKS = 3  # along each axis, at every other width
_ACROSS_LEVEL = 3  # of the other axes, while looking along one
_AREA_ALONG, _AREA_ACROSS = 3.5, 2.5  # in widths
_CAP = 6.0  # keeps one sharp feature from passing for texture all round it
_EXCESS = (0.5, 1.5)  # mean evidence above that of noise: from no effect to the full one
_BEYOND = 0.4  # levels
_BLOCK_CELLS = 4
_TEXTURE_CELLS = 6.0  # texture is judged at the width nearest to this...
_TEXTURE = (1.3, 3.3)  # ...between these values of the mean evidence


class Floors(NamedTuple):
    blocks: Blocks
    levels: Array  # by (walk, test, lead block, cross block)
    texture: Array  # by block: the excess evidence that all axes have

    def nearest(self, slot: int, cells: Array) -> Array:
        """Where to find the cells' floors; the two cross axes' places are added."""
        stride = in_slots(self.blocks.shape, 1)[INNER] if slot == OUTER else 1
        return stride * in_slots(self.blocks.members, LONE.cells)[slot][cells]

    def texture_at(self, core: Sequence[slice]) -> Array:
        lead = self.blocks.members[0][core[0]]
        found = self.texture[lead[0] : lead[-1] + 1]
        for axis in range(found.ndim - 1, 0, -1):
            found = found.take(self.blocks.members[axis][core[axis]], axis)
        return found.take(lead - lead[0], 0)


def look_ahead(data: Observations, factors: Sequence[float], aim: int | None) -> Floors:
    """For each factor on the noise."""
    sizes = [_BLOCK_CELLS if ladder.smoothed else 1 for ladder in data.ladders]
    blocks, textures = Blocks(data.ladders, data.positions, sizes), []
    floors = np.zeros((len(factors), len(data.axes), *blocks.shape), data.dtype)
    finest = [max(sum(rung.step > 0 for rung in rungs) - 1, 0) for rungs in data.rungs]
    runs = [
        [_near_core(rung, core) for rung in rungs[: last + 2]]
        for rungs, core, last in zip(data.rungs, data.core, finest, strict=True)
    ]
    plan, tests = curvature_tests(data, in_slots(runs, [LONE])[1:], aim)
    for test, axis in enumerate(data.axes):
        # Clouds and their shadows change with every profile, so time is looked at more finely.
        ladder, levels = data.ladders[axis], [min(_ACROSS_LEVEL, level) for level in finest]
        finer = ladder.is_time and len(data.axes) > 1
        looks = range(min(finest[axis] + finer, len(runs[axis]) - 1), 0, -2)[:_LOOKS]
        for level in looks:
            levels[axis] = level
            nodes = [own[k] for own, k in zip(runs, levels, strict=True)]
            found = _evidence(plan.at(nodes[0]), tests, test, nodes, levels)
            for walk, factor in enumerate(factors):
                pooled, clear = _pooled(np.minimum(found / factor**2, _CAP), nodes, axis)
                floor = _at_blocks(clear * (level + _BEYOND), nodes, blocks)
                np.maximum(floors[walk, test], floor, out=floors[walk, test])
            if level == min(
                looks,
                key=lambda k: abs(math.log(ladder.widths[k] / ladder.spacing / _TEXTURE_CELLS)),
            ):
                textures.append(_at_blocks(pooled.clip(*_TEXTURE) - _TEXTURE[0], nodes, blocks))
    texture = reduce(np.minimum, textures) if textures else np.zeros_like(floors[0, 0])
    return Floors(blocks, floors.reshape(*floors.shape[:3], -1), texture)


def _near_core(rung: Rung, core: slice) -> Nodes:
    """The nodes that bear on the floors of a walk to the core. Most of a halo's do not."""
    ladder, x = rung.ladder, rung.positions
    reach = ladder.descent() + POOL_REACH * _AREA_ALONG * rung.width + 2 * rung.step
    reach += _BLOCK_CELLS * ladder.spacing
    first, stop = x[rung.cells].searchsorted([x[core.start] - reach, x[core.stop - 1] + reach])
    return Nodes(rung, int(first), int(stop))


def _evidence(
    sums: Sums, tests: Curvature, test: int, nodes: Sequence[Nodes], levels: Sequence[int]
) -> Array:
    shape, dtype = [run.stop - run.first for run in nodes], sums.fields.dtype
    slabs = np.empty((slab_count(shape[0]), 1, math.prod(shape[1:]), LANES), dtype)
    _, outer, inner = in_slots(levels, 0)
    _evidence_everywhere(sums, tests, test, outer, inner, slabs)
    return from_slabs(slabs, 0, np.empty(shape, dtype))


def _at_blocks(values: Array, nodes: Sequence[Nodes], blocks: Blocks) -> Array:
    return spread(values, [run.positions for run in nodes], blocks.centres)


def _pooled(found: Array, nodes: Sequence[Nodes], axis: int) -> tuple[Array, Array]:
    """The mean evidence along `axis`; and from 0 to 1, how clearly it exceeds that of noise."""
    smoothed = [a for a, run in enumerate(nodes) if run.rung.ladder.smoothed]
    shares = [np.ones(1, found.dtype)] * len(nodes)
    for a in smoothed:
        x, width = (
            nodes[a].positions,
            (_AREA_ALONG if a == axis else _AREA_ACROSS) * nodes[a].rung.width,
        )
        pool = gaussian_average(x, x, width, POOL_REACH * width)
        found = apply_band(pool, found, a)
        span = x[pool.starts + pool.counts - 1] - x[pool.starts]
        shares[a] = ((span / width + 0.6) / 3.6).clip(0, 1).astype(found.dtype)
    # Near edges, along short axes and in one dimension, chance plays a larger part.
    share = reduce(np.multiply.outer, shares) * (1 if len(smoothed) > 1 else 0.3)
    return found, ramp((found - 1) * np.sqrt(share), *_EXCESS)


@loop
def _evidence_everywhere(
    sums: Sums, tests: Curvature, test: int, outer: int, inner: int, out: Array
) -> None:
    for slab in range(len(out)):
        begin_slab(sums, slab)
        begin_outer_level(sums, outer)
        inflate(sums, tests.orders, outer, inner, tests.inflation)
        place = slab * out.shape[2] * LANES
        for i in range(sums.firsts[OUTER, outer], sums.firsts[OUTER, outer + 1]):
            for j in range(sums.firsts[INNER, inner], sums.firsts[INNER, inner + 1]):
                if len(tests.gram):
                    fit_plane(sums, tests, i, j)
                store(out, place, evidence(sums, tests, test, i, j))
                place += LANES
