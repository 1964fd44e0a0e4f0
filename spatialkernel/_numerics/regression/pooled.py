"""The pooled rule: each cell's level on the ladder of each axis.

A unit of mass starts at the widest widths at every node. At each combination of widths the
evidence is averaged over the kernel's neighbourhood; the stronger it is, the more of the mass moves
one rung down, along the axis with the most evidence. A cell's level is the mean number of moves.
Work is done only at the rows and columns of nodes that some mass reaches.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from ..jit import jit
from ..separable import Array, Band, apply_band, gaussian_average
from .evidence import curvature_evidence
from .ladder import Ladder, Rung
from .lookahead import Lookahead
from .patches import Patch
from .sums import LeadSums, NodeGrid, Sample

# Pure noise gives evidence 1. Mass starts to move at the first value, and all moves at the second.
_EVIDENCE = (2.8, 9.0)
_RIVAL = 0.5  # axes with more than this share of the strongest evidence take part of the move
_TRACE = 0.02  # so little mass stays where it is, which saves following it
_POOL_WIDTH = 1.1  # in widths
_POOL_REACH = 2.03
_FAR_OUTSIDE = 30.0  # leverage; 12 at one width beyond a straight edge

Levels = tuple[int, ...]


def pooled_reach(ladder: Ladder) -> float:
    """How far from a cell data can affect its level."""
    steps = sum(1.5 * ladder.step(width) for width in ladder.widths)
    return (
        steps + _POOL_REACH * _pool_width(ladder, ladder.widths[0]) + ladder.reach(ladder.widths[0])
    )


def pooled_levels(sample: Sample, factors: Sequence[float]) -> tuple[Array, Array]:
    """For each factor on the noise: the levels by (axis, *core), and the evidence left at them."""
    walk = _Walk(sample, factors)
    for lead_level in range(len(sample.rungs[-1])):
        walk.visit(lead_level)
    totals = walk.totals()
    return totals[:, :-1], totals[:, -1]


def widen_in_gaps(sample: Sample, maps: Sequence[Array]) -> None:
    """Raise the widths of each missing cell to its distance from data, so that it can be filled."""
    from scipy.ndimage import distance_transform_edt

    sampling = [1 if ladder.smoothed else 1e9 for ladder in sample.ladders]
    cells = distance_transform_edt(sample.weights == 0, sampling)[sample.core]
    for levels, axis in product(maps, sample.axes):
        ladder = sample.ladders[axis]
        deepest = ladder.level_of(cells.clip(1e-9) * ladder.spacing)
        np.minimum(levels[axis], np.floor(deepest + 1e-6), out=levels[axis])


def _pool_width(ladder: Ladder, width: float) -> float:
    return float(np.hypot(_POOL_WIDTH * width, ladder.spacing))


class _Step:
    """The nodes of one rung that bear on the core, and the way from them to the rung below."""

    def __init__(self, rung: Rung, below: Array) -> None:
        band = rung.to_cells(below, 2)
        self.rung, self.nodes = rung, band.support()
        self.down = band.within(self.nodes)

    @cached_property
    def pool(self) -> Band:
        ladder, x = self.rung.ladder, self.rung.positions[self.rung.cells]
        width = _pool_width(ladder, self.rung.width)
        return gaussian_average(x, x[self.nodes], width, _POOL_REACH * width * ladder.smoothed)

    def reached(self, index: Array) -> Array:
        """The nodes below that take anything from these."""
        stops = self.down.starts + self.down.counts
        return np.flatnonzero(index.searchsorted(stops) > index.searchsorted(self.down.starts))


def _steps(rungs: Sequence[Rung], core: slice) -> list[_Step]:
    steps, cells = [], np.arange(core.start, core.stop)
    for rung in reversed(rungs):
        steps.append(_Step(rung, cells))
        cells = rung.cells[steps[-1].nodes]
    return steps[::-1]


def _union(indices: Sequence[Array]) -> Array:
    return np.flatnonzero(np.bincount(np.concatenate(indices)))


class _Arrival(NamedTuple):
    """Mass on its way down one axis, and the nodes that it will reach."""

    mass: Patch
    axis: int
    step: _Step | None
    reached: list[Array]

    def add_to(self, mass: Patch) -> None:
        if self.step is None or not self.step.rung.step:
            self.mass.add_to(mass)
            return
        band = self.step.down.rows(mass.index[self.axis])
        above = band.support()
        values = self.mass.at([above if a == self.axis else at for a, at in enumerate(mass.index)])
        np.add(mass.values, apply_band(band.within(above), values, self.axis + 1), out=mass.values)


class _Walk:
    def __init__(self, sample: Sample, factors: Sequence[float]) -> None:
        self.sample, self.dtype = sample, sample.values.dtype
        self.gains = np.array(factors, self.dtype) ** -2
        self.steps = list(map(_steps, sample.rungs, sample.core))
        self.lookahead = Lookahead(sample, factors)
        self.moves: dict[Levels, Array] = {}
        self.arrivals: dict[Levels, list[_Arrival]] = defaultdict(list)
        shape = [len(steps[0].nodes) for steps in self.steps]
        everything = Patch.whole(np.ones((len(factors), *shape), self.dtype))
        self.arrivals[(0,) * len(shape)].append(_Arrival(everything, 0, None, [*everything.index]))

    def visit(self, lead_level: int) -> None:
        """Move the mass on from every combination with this level along the lead axis."""
        waiting = [a for at, some in self.arrivals.items() if at[-1] == lead_level for a in some]
        if not waiting:
            return
        rows = _union([arrival.reached[-1] for arrival in waiting])
        pool = self.steps[-1][lead_level].pool.rows(rows)
        nodes = pool.support()
        lead, pool = LeadSums(self.sample, lead_level, nodes), pool.within(nodes)
        step = self.steps[-1][lead_level]
        floors = self.lookahead.along_lead(step.rung.cells[step.nodes[rows]])
        for others in product(*(range(len(steps)) for steps in self.steps[:-1])):
            levels = (*others, lead_level)
            arrivals = self.arrivals.pop(levels, [])
            axes = [a for a, level in enumerate(levels) if level + 1 < len(self.steps[a])]
            if arrivals and axes:
                reached = zip(*(arrival.reached[:-1] for arrival in arrivals), strict=True)
                index = [*map(_union, reached), rows]
                mass = Patch.zeros(index, len(self.gains), self.dtype)
                for arrival in arrivals:
                    arrival.add_to(mass)
                evidence = self._evidence(lead, pool, floors, levels, index, axes)
                self._move(mass, *evidence, levels, axes)

    def _evidence(
        self,
        lead: LeadSums,
        lead_pool: Band,
        floors: dict[int, Array],
        levels: Levels,
        index: list[Array],
        axes: list[int],
    ) -> tuple[Array, Array]:
        """The pooled evidence, and the share of the mass that may not stop, whatever that says."""
        steps = [steps[level] for steps, level in zip(self.steps, levels, strict=True)]
        pools = [step.pool.rows(at) for step, at in zip(steps[:-1], index, strict=False)]
        nodes = [pool.support() for pool in pools]
        grid = NodeGrid(lead, levels[:-1], nodes)
        evidence, leverage = curvature_evidence(grid, axes)
        for axis, pool in enumerate([*map(Band.within, pools, nodes), lead_pool]):
            if self.sample.ladders[axis].smoothed:
                evidence = apply_band(pool, evidence, axis + 1)
        cells = [step.rung.cells[step.nodes[at]] for step, at in zip(steps, index, strict=True)]
        forced = self.lookahead.shares(floors, levels, cells, axes)
        if leverage is not None and leverage.max() > _FAR_OUTSIDE:
            leverage = Patch(grid.cells, leverage).at(cells)
            leverage *= self.sample.weights[np.ix_(*cells)] == 0  # type: ignore[index]
            np.maximum(
                forced, (0.5 * (leverage[:, None] / _FAR_OUTSIDE - 1)).clip(0, 1), out=forced
            )
        return evidence, forced

    def _move(
        self, mass: Patch, evidence: Array, forced: Array, levels: Levels, axes: list[int]
    ) -> None:
        moved = np.empty((len(axes) + 1, *mass.values.shape), self.dtype)
        size = evidence[0].size
        _share_out(
            mass.values.reshape(-1, size),
            evidence.reshape(-1, size),
            forced.reshape(-1, len(self.gains), size),
            self.gains,
            moved.reshape(len(moved), -1, size),
        )
        tally = self._tally(levels)
        Patch(mass.index, moved[-1]).add_to(Patch.whole(tally[-1]))
        for axis, values in zip(axes, moved[:-1], strict=True):
            patch, step = Patch(mass.index, values), self.steps[axis][levels[axis]]
            reached = patch.occupied()
            if reached[0].size:
                patch.add_to(Patch.whole(tally[axis]))
                reached[axis] = step.reached(reached[axis])
                below = tuple(level + (a == axis) for a, level in enumerate(levels))
                self.arrivals[below].append(_Arrival(patch, axis, step, reached))

    def _tally(self, levels: Levels) -> Array:
        """Moves by axis, then the evidence left. Rungs as fine as the cells share one grid."""
        key = tuple(
            level if steps[level].rung.step else len(steps)
            for steps, level in zip(self.steps, levels, strict=True)
        )
        if key not in self.moves:
            shape = [len(steps[at].nodes) for steps, at in zip(self.steps, levels, strict=True)]
            self.moves[key] = np.zeros((len(levels) + 1, len(self.gains), *shape), self.dtype)
        return self.moves[key]

    def totals(self) -> Array:
        total = self._gather(())
        if total is None:
            shape = [part.stop - part.start for part in self.sample.core]
            total = np.zeros((len(shape) + 1, len(self.gains), *shape), self.dtype)
        return total.swapaxes(0, 1)

    def _gather(self, suffix: Levels) -> Array | None:
        """Sum the tallies at the cells, carrying a running total from coarse nodes to fine."""
        axis = len(self.steps) - 1 - len(suffix)
        if axis < 0:
            return self.moves.pop(suffix, None)
        total = None
        for level, step in [*enumerate(self.steps[axis]), (len(self.steps[axis]), None)]:
            part = self._gather((level, *suffix)) if step is None or step.rung.step else None
            if part is not None:
                total = part if total is None else np.add(total, part, out=total)
            if total is not None and step is not None and step.rung.step:
                total = apply_band(step.down, total, axis + 2)
        return total


@jit
def _share_out(mass: Array, evidence: Array, forced: Array, gains: Array, moved: Array) -> None:
    """Fill `moved` with the mass that moves along each axis, then the evidence times the rest."""
    kind = mass.dtype.type
    zero, one, rival = kind(0), kind(1), kind(_RIVAL)
    low, high = kind(_EVIDENCE[0]), kind(_EVIDENCE[1])
    axes, size = evidence.shape
    for start in range(0, size, 1024):
        part, count = slice(start, start + 1024), min(1024, size - start)
        best, total, contenders = np.zeros((3, count), mass.dtype)
        for axis in range(axes):
            own = evidence[axis, part]
            for i in range(count):
                best[i] = max(best[i], own[i])
                total[i] += own[i]
        for axis in range(axes):
            own = evidence[axis, part]
            for i in range(count):
                contenders[i] += max(own[i] - rival * best[i], kind(1e-30))
        for k in range(len(gains)):
            left, gain, stopped = mass[k, part], gains[k], moved[axes, k, part]
            for i in range(count):
                going = left[i] * min(max((gain * best[i] - low) / (high - low), zero), one)
                going = min(max(kind(2) * going - kind(2 * _TRACE), zero), going)
                stopped[i], left[i] = left[i] - going, going / contenders[i]
            for axis in range(axes):
                own, out = evidence[axis, part], moved[axis, k, part]
                for i in range(count):
                    out[i] = left[i] * max(own[i] - rival * best[i], zero)
            _force(forced, k, part, moved)
            for i in range(count):
                stopped[i] *= min(gain * total[i], kind(axes) * high)


@jit
def _force(forced: Array, k: int, part: slice, moved: Array) -> None:
    """Move the largest of the axes' shares of the stopped mass, split in their proportions."""
    stopped = moved[-1, k, part]
    most, total = np.zeros((2, stopped.size), moved.dtype)
    for axis in range(len(forced)):
        share = forced[axis, k, part]
        for i in range(stopped.size):
            most[i] = max(most[i], share[i])
            total[i] += share[i]
    for i in range(stopped.size):
        total[i] = stopped[i] * most[i] / max(total[i], moved.dtype.type(1e-30))
        stopped[i] -= stopped[i] * most[i]
    for axis in range(len(forced)):
        share, out = forced[axis, k, part], moved[axis, k, part]
        for i in range(stopped.size):
            out[i] += total[i] * share[i]
