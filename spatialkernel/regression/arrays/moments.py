"""Kernel-weighted sums at a slab's nodes, each worked out when it is first asked for.

Sums go along the lead axis, then the outer cross axis, then the inner one. Data of fewer than
three dimensions have cross axes of one cell.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import inline, step
from ..._core.arrays.separable import Band
from .ladder import BATCH, Rung
from .lanes import LANES, load, store
from .sample import Observations, Orders
from .slabs import MARGIN, OWN, TILE, lane_nodes, transpose, weighted
from .stencils import ORDERS, Stencils, Weighting, stencils

LEAD, OUTER, INNER = range(3)


class Moment(NamedTuple):
    """Σ field · w**gaussian · q_first · q_second, for products over the axes."""

    field: int
    gaussian: int
    first: Orders
    second: Orders


class Nodes(NamedTuple):
    """A run of one rung's nodes."""

    rung: Rung
    first: int
    stop: int

    @classmethod
    def read_by(cls, rung: Rung, band: Band) -> "Nodes":
        return cls(rung, int(band.starts[0]), int(band.starts[-1] + band.counts[-1]))

    @classmethod
    def whole(cls, rung: Rung) -> "Nodes":
        return cls(rung, 0, len(rung.cells))

    @property
    def cells(self) -> Array:
        return self.rung.cells[self.first : self.stop]

    @property
    def positions(self) -> Array:
        return self.rung.positions[self.cells]

    def with_margin(self) -> "Nodes":
        stop = min(self.stop + MARGIN, len(self.rung.cells))
        return Nodes(self.rung, max(self.first - MARGIN, 0), stop)

    def lane_cells(self) -> Array:
        return self.rung.cells.take(lane_nodes(self.first, self.stop), mode="clip")


LONE = Nodes.whole(Rung(BATCH, 1.0, np.zeros(1)))


def slots(count: int) -> list[int]:
    """Which of the lead, outer and inner axes each of so many axes is."""
    return [LEAD, *range(4 - count, 3)]


def in_slots(items: Sequence, absent: object) -> list:
    """One for each of the three axes."""
    return [items[0], *[absent] * (3 - len(items)), *items[1:]]


class Sums(NamedTuple):
    """The data, the weights and the scratch of one rung of the lead axis."""

    fields: Array
    sides: tuple[int, int]  # the cells of the outer and the inner axis
    lead: Stencils
    outer: Stencils
    inner: Stencils
    firsts: Array  # by (axis, level): where a cross axis's nodes begin in its stencils
    steps: Array  # by (axis, sum): what it reads from the axis before, and with which weighting
    state: Array  # the lead stencil in the slab's first lane; the slab's nodes; the outer level
    slab: Array  # by (lead sum, cross cell, lane)
    in_slab: Array  # by (lead sum, block of cross cells): whether it is there yet
    partial: Array  # by (outer sum, outer node, inner cell, lane)
    in_partial: Array
    tiles: Array
    inflation: Array  # by (axis, level, order, lead region, cross region); empty if none
    regions: Array  # by (axis, node): its region, counted as in `inflation`


class SumPlan:
    """How to get some moments at some nodes of each cross axis's rungs."""

    def __init__(
        self,
        data: Observations,
        moments: Sequence[Moment],
        cross: Sequence[Sequence[Nodes]],
        degree: int,
        slopes: Sequence[int] = (),
    ) -> None:
        """`cross` has the runs of the outer and of the inner axis. `slopes` are slots too."""
        self.data, self.cross, self.slopes = data, cross, slopes
        self.weightings: list[dict[Weighting, int]] = [{}, {}, {}]
        steps: list[dict[tuple[int, int], int]] = [{}, {}, {}]
        self.index: dict[Moment, int] = {}
        for moment in moments:
            source = moment.field
            pairs = zip(in_slots(moment.first, 0), in_slots(moment.second, 0), strict=True)
            for axis, pair in enumerate(pairs):
                if axis != OUTER or len(data.shape) == 3:
                    known = self.weightings[axis]
                    weighting = known.setdefault(
                        Weighting(moment.gaussian, *sorted(pair)), len(known)
                    )
                    source = steps[axis].setdefault((source, weighting), len(steps[axis]))
            self.index[moment] = source
        self.counts = [len(own) for own in steps]
        self.steps = np.zeros((3, max(self.counts), 2), np.int64)
        for own, out in zip(steps, self.steps, strict=True):
            out[: len(own)] = np.reshape(list(own), (-1, 2))
        self.firsts = np.zeros((3, max(map(len, cross)) + 1), np.int64)
        for runs, firsts in zip(cross, self.firsts[1:], strict=True):
            firsts[1 : len(runs) + 1] = np.cumsum([run.stop - run.first for run in runs])
        self.cells = [np.concatenate([run.cells for run in runs]) for runs in cross]
        self.stencils = self._stencils(OUTER, cross[0]), self._stencils(INNER, cross[1])
        sides = in_slots(data.shape, 1)
        self.sides = sides[OUTER], sides[INNER]
        blocks, outer_nodes = -(-math.prod(self.sides) // LANES), np.diff(self.firsts[OUTER]).max()
        partial = (self.counts[OUTER], outer_nodes)
        self.scratch = (
            np.empty((self.counts[LEAD], blocks * LANES, LANES), data.dtype),
            np.zeros((self.counts[LEAD], blocks), bool),
            np.empty((*partial, self.sides[1], LANES), data.dtype),
            np.zeros(partial, bool),
            np.zeros(2 * TILE, data.dtype),
        )
        self.degree = degree
        self.cross_regions = math.prod(data.correlation.shape[1:]) if data.correlation else 1

    def places(self, moments: Sequence[Moment]) -> Array:
        """As `moment` takes them."""
        return np.array([self.index[own] for own in moments], np.int64)

    def at(self, lead: Nodes) -> Sums:
        padded = lead.with_margin()
        own = self._stencils(LEAD, [padded], self.data.profile_weights)
        state = np.array([0, lead.first - padded.first - MARGIN, -1])
        (outer, inner), (inflation, regions) = self.stencils, self._inflation(padded)
        tables = own, outer, inner, self.firsts, self.steps, state
        return Sums(self.data.fields, self.sides, *tables, *self.scratch, inflation, regions)

    def _stencils(self, axis: int, runs: Sequence[Nodes], weights: Array | None = None) -> Stencils:
        rung, cells = runs[0].rung, [run.cells for run in runs]
        widths = np.repeat([run.rung.width for run in runs], list(map(len, cells)))
        weightings = list(self.weightings[axis]) or [Weighting(1, 0, 0)]
        options = (self.data.dtype, weights, self.data.is_complete, axis in self.slopes)
        return stencils(
            rung.ladder, rung.positions, np.concatenate(cells), widths, weightings, *options
        )

    def _inflation(self, lead: Nodes) -> tuple[Array, Array]:
        correlation, runs = self.data.correlation, [[lead], *self.cross]
        if correlation is None:
            return np.ones((0,) * 5, self.data.dtype), np.zeros((3, 0), np.int64)
        cells, sides = [lead.cells, *self.cells], in_slots(correlation.shape, 1)
        shape = (3, max(map(len, runs)), ORDERS, sides[LEAD], sides[OUTER] * sides[INNER])
        inflation = np.ones(shape, self.data.dtype)
        regions = np.zeros((3, max(map(len, cells))), np.int64)
        for axis, slot in enumerate(slots(len(self.data.shape))):
            stride = sides[INNER] if slot == OUTER else 1
            regions[slot, : len(cells[slot])] = stride * correlation.members[axis][cells[slot]]
            for level, run in enumerate(runs[slot]):
                factors = correlation.inflation(axis, run.rung, self.degree)
                inflation[slot, level] = factors.reshape(shape[2:])
        return inflation, regions


@step
def begin_slab(sums: Sums, slab: int) -> None:
    sums.state[0], sums.state[2] = sums.state[1] + slab * OWN, -1
    for k in range(len(sums.in_slab)):
        for block in range(sums.in_slab.shape[1]):
            sums.in_slab[k, block] = False


@step
def begin_outer_level(sums: Sums, level: int) -> None:
    if sums.state[2] != level:
        sums.state[2] = level
        for k in range(len(sums.in_partial)):
            for node in range(sums.in_partial.shape[1]):
                sums.in_partial[k, node] = False


@inline
def lane_node(sums: Sums, lane: int) -> int:
    return min(max(sums.state[0] + lane, 0), len(sums.lead.spans) - 1)


@inline
def moment(sums: Sums, which: int, outer: int, inner: int) -> Array:
    """At the slab's nodes, crossed with one node of each cross axis."""
    source, weighting = sums.steps[INNER, which, 0], sums.steps[INNER, which, 1]
    spans = sums.inner.spans
    start, count, place = (
        spans[inner, weighting, 0],
        spans[inner, weighting, 1],
        spans[inner, weighting, 2],
    )
    if len(sums.partial):
        node = outer - sums.firsts[OUTER, sums.state[2]]
        if not sums.in_partial[source, node]:
            _sum_outer(sums, source, outer, node)
        first = (source * sums.partial.shape[1] + node) * sums.sides[1] + start
        return weighted(sums.partial, first * LANES, LANES, sums.inner.weights, place, count)
    for block in range(start // LANES, (start + count - 1) // LANES + 1):
        if not sums.in_slab[source, block]:
            _sum_lead(sums, source, block)
    first = source * sums.slab.shape[1] + start
    return weighted(sums.slab, first * LANES, LANES, sums.inner.weights, place, count)


@step
def _sum_lead(sums: Sums, which: int, block: int) -> None:
    field, weighting = sums.steps[LEAD, which, 0], sums.steps[LEAD, which, 1]
    width, spans, weights = sums.sides[0] * sums.sides[1], sums.lead.spans, sums.lead.weights
    for lane in range(LANES):
        node = lane_node(sums, lane)
        start, count, place = (
            spans[node, weighting, 0],
            spans[node, weighting, 1],
            spans[node, weighting, 2],
        )
        if width == 1:
            total = sums.slab.dtype.type(0)
            for k in range(count):
                total += weights[np.uint64(place + k)] * sums.fields[field, np.uint64(start + k)]
            sums.slab[which, 0, lane] = total
        else:
            offset = field * sums.fields.shape[1] + start * width + block * LANES
            store(
                sums.tiles,
                lane * LANES,
                weighted(sums.fields, offset, width, weights, place, count),
            )
    if width > 1:
        transpose(sums.tiles)
        first = (which * sums.slab.shape[1] + block * LANES) * LANES
        for k in range(0, TILE, LANES):
            store(sums.slab, first + k, load(sums.tiles, TILE + k))
    sums.in_slab[which, block] = True


@step
def _sum_outer(sums: Sums, which: int, outer: int, node: int) -> None:
    source, weighting = sums.steps[OUTER, which, 0], sums.steps[OUTER, which, 1]
    spans, width = sums.outer.spans, sums.sides[1]
    start, count, place = (
        spans[outer, weighting, 0],
        spans[outer, weighting, 1],
        spans[outer, weighting, 2],
    )
    for block in range(start * width // LANES, ((start + count) * width - 1) // LANES + 1):
        if not sums.in_slab[source, block]:
            _sum_lead(sums, source, block)
    for cell in range(width):
        offset = (source * sums.slab.shape[1] + start * width + cell) * LANES
        total = weighted(sums.slab, offset, width * LANES, sums.outer.weights, place, count)
        store(sums.partial, ((which * sums.partial.shape[1] + node) * width + cell) * LANES, total)
    sums.in_partial[which, node] = True


@step
def inflate(sums: Sums, orders: Array, outer_level: int, inner_level: int, out: Array) -> None:
    """By (sum, cross region, lane), what correlation does to the variances of sums of `orders`."""
    for k in range(len(orders) if len(sums.inflation) else 0):
        for lane in range(LANES):
            region = sums.regions[LEAD, lane_node(sums, lane)]
            for other in range(sums.inflation.shape[4]):
                out[k, other, lane] = (
                    sums.inflation[LEAD, 0, orders[k, LEAD], region, other]
                    * sums.inflation[OUTER, outer_level, orders[k, OUTER], region, other]
                    * sums.inflation[INNER, inner_level, orders[k, INNER], region, other]
                )


@inline
def inflated(sums: Sums, variance: Array, factors: Array, k: int, outer: int, inner: int) -> Array:
    if not len(sums.inflation):
        return variance
    region = sums.regions[OUTER, outer] + sums.regions[INNER, inner]
    return variance * load(factors, (k * factors.shape[1] + region) * LANES)
