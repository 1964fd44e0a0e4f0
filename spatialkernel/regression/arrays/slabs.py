"""The layout of compiled loops: a *slab* holds a run of the lead's nodes, one in each lane.

Everything across the other axes is then a sum of whole vectors, in the cache, and can be skipped
row by row. The lanes at either end repeat the neighbouring slabs' nodes, for pooling.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import inline, jit, loop, step
from ..._core.arrays.separable import Band
from .lanes import (
    LANES,
    any_nonzero,
    first_halves,
    load,
    load_one,
    magnitude,
    second_halves,
    store,
    where_above,
    zeros,
)

MARGIN = 2
OWN = LANES - 2 * MARGIN
TILE = LANES * LANES
# Work that needs no halo is done a piece at a time, so that its temporaries stay in the cache.
_PIECE_CELLS, _PIECE_SLABS = 2**19, 4


def slab_count(nodes: int) -> int:
    return -(-nodes // OWN)


def fits_a_piece(slabs: int, rows: int) -> bool:
    return slabs <= _slabs_a_piece(rows)


def pieces(shape: Sequence[int]) -> list[slice]:
    """Runs of slabs that cover an array. A series is one, as its cells need their neighbours."""
    slabs = slab_count(shape[0])
    size = _slabs_a_piece(math.prod(shape[1:])) if len(shape) > 1 else slabs
    return [slice(first, first + size) for first in range(0, slabs, size)]


def _slabs_a_piece(rows: int) -> int:
    return max(_PIECE_CELLS // (OWN * rows), _PIECE_SLABS)


def rows_of(piece: slice) -> slice:
    """The nodes of the lead axis that these slabs own."""
    return slice(piece.start * OWN, piece.stop * OWN)


def lane_nodes(first: int, stop: int) -> Array:
    """By (slab, lane), for slabs that own these nodes; it runs past both ends."""
    return first - MARGIN + OWN * np.arange(slab_count(stop - first))[:, None] + np.arange(LANES)


class Links(NamedTuple):
    """An interpolation between two runs of slabs, as one dense block for each pair that meet.

    `table` is (source, target, first lane, lanes, place in `weights`), in order of target.
    Where lanes is zero, the two slabs hold the same nodes.
    """

    table: Array
    weights: Array  # by (band, place, lane)

    def by_source(self) -> "Links":
        return self._replace(table=self.table[np.argsort(self.table[:, 0], kind="stable")])


def links(bands: list[Band], is_identity: bool, dtype: np.dtype) -> Links:
    """The other bands read no more nodes than the first. All count nodes from the first slab."""
    if is_identity or not bands:
        table = np.zeros((slab_count(len(bands[0].starts)) if bands else 0, 5), np.int64)
        table[:, :2] = np.arange(len(table))[:, None]
        return Links(table, np.zeros((len(bands), 0, LANES), dtype))
    table = _link_table(bands[0].starts, bands[0].starts + bands[0].counts)
    weights = np.zeros((len(bands), table[:, 3].sum(), LANES), dtype)
    for band, out in zip(bands, weights, strict=True):
        _link_weights(band.starts, band.counts, band.weights, table, out)
    return Links(table, weights)


@jit
def _link_table(starts: Array, stops: Array) -> Array:
    slabs = -(-len(starts) // OWN)
    table, count, place = np.empty((4 * slabs + stops[-1] // OWN, 5), np.int64), 0, 0
    for target in range(slabs):
        low, high = starts[target * OWN], stops[min((target + 1) * OWN, len(stops)) - 1]
        for source in range(low // OWN, (high - 1) // OWN + 1):
            first, stop = max(low - source * OWN, 0), min(high - source * OWN, OWN)
            for k, entry in enumerate((source, target, MARGIN + first, stop - first, place)):
                table[count, k] = entry
            count, place = count + 1, place + stop - first
    return table[:count]


@jit
def _link_weights(starts: Array, counts: Array, weights: Array, table: Array, out: Array) -> None:
    for link in range(len(table)):
        first, target = table[link, 0] * OWN + table[link, 2] - MARGIN, table[link, 1] * OWN
        for i in range(target, min(target + OWN, len(starts))):
            for k in range(counts[i]):
                if 0 <= starts[i] + k - first < table[link, 3]:
                    out[table[link, 4] + starts[i] + k - first, MARGIN + i - target] = weights[i, k]


@inline
def linked(links: Links, link: int, band: int, source: Array, offset: int) -> Array:
    """What the source slab's vector at `offset` gives the target slab. NaN goes no further."""
    first, count = links.table[link, 2], links.table[link, 3]
    if not count:
        return load(source, offset)
    place, values = (
        (band * links.weights.shape[1] + links.table[link, 4]) * LANES,
        load(source, offset),
    )
    if not any_nonzero(values * 0):
        return weighted(links.weights, place, LANES, source, offset + first, count)
    total = zeros(source)
    for k in range(count):
        weights = load(links.weights, place + k * LANES)
        total += where_above(
            magnitude(weights), 0, load_one(source, offset + first + k) * weights, 0
        )
    return total


@inline
def weighted(
    vectors: Array, offset: int, stride: int, weights: Array, place: int, count: int
) -> Array:
    """A sum of vectors, in two halves that need not wait for each other."""
    even, odd = zeros(vectors), zeros(vectors)
    for k in range(0, count - 1, 2):
        even += load_one(weights, place + k) * load(vectors, offset + k * stride)
        odd += load_one(weights, place + k + 1) * load(vectors, offset + (k + 1) * stride)
    if count & 1:
        even += load_one(weights, place + count - 1) * load(vectors, offset + (count - 1) * stride)
    return even + odd


def interpolated(way: Links, source: Array) -> Array:
    """From one array by (slab, ..., lane) to another."""
    out = np.empty((way.table[-1, 1] + 1, *source.shape[1:]), source.dtype)
    _interpolate(way, source, out)
    return out


@loop
def _interpolate(way: Links, source: Array, out: Array) -> None:
    size = source.size // len(source)
    for link in range(len(way.table)):
        is_first = link == 0 or way.table[link, 1] != way.table[link - 1, 1]
        for offset in range(0, size, LANES):
            own = load(source, way.table[link, 0] * size + offset)
            if any_nonzero(own):
                own = linked(way, link, 0, source, way.table[link, 0] * size + offset)
            place = way.table[link, 1] * size + offset
            store(out, place, own if is_first else own + load(out, place))


@step
def transpose(tiles: Array) -> None:
    """From the first of two square tiles into the second."""
    source = 0
    for _ in range(int(math.log2(LANES))):  # an odd number
        for k in range(LANES // 2):
            a, b = load(tiles, source + k * LANES), load(tiles, source + k * LANES + TILE // 2)
            store(tiles, TILE - source + 2 * k * LANES, first_halves(a, b))
            store(tiles, TILE - source + (2 * k + 1) * LANES, second_halves(a, b))
        source = TILE - source


def from_slabs(slabs: Array, field: int, out: Array, factor: float = 1.0) -> Array:
    """One field of an array by (slab, field, row, lane), as the contiguous (lead, *cross) `out`."""
    _from_slabs(
        slabs,
        field,
        slabs.dtype.type(factor),
        np.zeros(2 * TILE, slabs.dtype),
        out.reshape(len(out), -1),
    )
    return out


def to_slabs(fields: Array) -> Array:
    """From (field, lead, *cross) to (slab, field, row, lane)."""
    nodes = lane_nodes(0, fields.shape[1]).clip(0, fields.shape[1] - 1)
    return np.ascontiguousarray(
        fields.reshape(*fields.shape[:2], -1)[:, nodes].transpose(1, 0, 3, 2)
    )


@loop
def _from_slabs(slabs: Array, field: int, factor: float, tiles: Array, out: Array) -> None:
    _, fields, rows, _ = slabs.shape
    for slab in range(len(slabs)):
        count, start = min(OWN, len(out) - slab * OWN), (slab * fields + field) * rows * LANES
        for block in range(0, rows if rows >= LANES else 0, LANES):
            first = min(block, rows - LANES)
            for k in range(LANES):
                store(tiles, k * LANES, load(slabs, start + (first + k) * LANES) * factor)
            transpose(tiles)
            for k in range(count):
                store(
                    out, (slab * OWN + k) * rows + first, load(tiles, TILE + (MARGIN + k) * LANES)
                )
        for row in range(rows if rows < LANES else 0):
            for k in range(count):
                out[slab * OWN + k, row] = slabs[slab, field, row, MARGIN + k] * factor


def zero_slabs(fields: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    return np.zeros((slab_count(shape[0]), fields, math.prod(shape[1:]), LANES), dtype)
