"""The walk down the lead axis's rungs: the nodes of each, their pools, and what they hand on."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.separable import Band
from ..._core.arrays.weights import bell
from .evidence import curvature_tests
from .ladder import NODE_SLACK, Ladder, Rung
from .lanes import LANES
from .lookahead import Floors
from .moments import INNER, LEAD, LONE, OUTER, Nodes, in_slots
from .sample import Observations
from .slabs import MARGIN, Links, fits_a_piece, interpolated, lane_nodes, links, rows_of, slab_count
from .walk import Descent, Moved, Stage, Walks, descend

_POOL_WIDTH, _POOL_CELLS = 1.4, 0.5  # in widths, and in cells
_POOL_REACH = 2.03  # in pooling widths
# Pure noise gives evidence 1. By the width in cells: where mass starts to move, and where all has.
_RAMPS = {1.0: (2.8, 10.0), 2.0: (2.8, 9.0), 8.0: (2.5, 8.0)}


class _Walked(NamedTuple):
    """Some nodes of a rung, once the walk has passed them."""

    run: Nodes
    leaving: Moved
    tallies: Array


def pooled_reach(ladder: Ladder) -> float:
    """How far from a cell data can affect its level."""
    widest = ladder.widths[0]
    pool = MARGIN * ladder.step(widest) or _POOL_REACH * _pool_width(ladder, widest)
    return ladder.descent() + NODE_SLACK * pool + ladder.reach(widest)


def walked(
    data: Observations, factors: Sequence[float], aim: int | None, floors: Floors
) -> Iterator[tuple[slice, Array]]:
    """Pieces of the core's slabs, each with its tallies by (slab, walk, tally, row, lane).

    A finer rung has more nodes, so a piece is halved on its way down, and its tallies stay small.
    """
    rungs = in_slots(data.rungs, [LONE.rung])
    cores = in_slots(list(map(data.core_cells, range(len(data.shape)))), LONE.cells)
    runs = [_runs(rungs[slot], cores[slot], slot != LEAD) for slot in range(3)]
    plan, tests = curvature_tests(data, runs[1:], aim)
    walks, cells = _walks(data, rungs, runs, factors, floors), math.prod(data.core_shape[1:])
    waiting: list[tuple[slice, list[Nodes], int, _Walked | None]]
    waiting = [(slice(0, slab_count(len(cores[LEAD]))), runs[LEAD], 0, None)]
    while waiting:
        piece, (run, *below), level, above = waiting.pop()
        slabs = slab_count(len(run.cells))
        if not fits_a_piece(slabs, len(factors) * cells):
            middle, left = (piece.start + piece.stop) // 2, 1 + len(below)
            for half in slice(middle, piece.stop), slice(piece.start, middle):
                own = _runs(rungs[LEAD][-left:], cores[LEAD][rows_of(half)], False)
                waiting.append((half, own[-left:], level, above))
            continue
        way, arrived, tallies = _handed_down(above, run, walks, cells)
        leaving = _no_mass(slabs, arrived.mass.shape[1:], data.dtype)
        if level < len(rungs[LEAD]) and (not level or arrived.has_mass.any()):
            places = _lane_pools(run, data.dtype), floors.nearest(LEAD, run.lane_cells())
            stage = Stage(level, *places, way, arrived, leaving, tallies)
            descend(plan.at(run), tests, stage, walks)
        if below:
            waiting.append((piece, below, level + 1, _Walked(run, leaving, tallies)))
        else:
            yield piece, tallies.reshape(slabs, len(factors), -1, cells, LANES)


def _handed_down(
    above: _Walked | None, run: Nodes, walks: Walks, cells: int
) -> tuple[Links, Moved, Array]:
    """The way from the rung above to these nodes, the mass that takes it, and their tallies."""
    dtype = walks.work.dtype
    if above is None:
        shape = slab_count(len(run.cells)), len(walks.gains) * walks.tallies.shape[2], cells, LANES
        nothing = _no_mass(0, walks.moved.mass.shape[1:], dtype)
        return links([], False, dtype), nothing, np.zeros(shape, dtype)
    is_same = not above.run.rung.step
    way = links([_down(above.run, run)], is_same, dtype)
    return way, above.leaving, above.tallies if is_same else interpolated(way, above.tallies)


def _runs(rungs: Sequence[Rung], core: Array, is_cross: bool) -> list[Nodes]:
    """The nodes of each rung that bear on the core; then its cells, unless those are the last.

    The nodes of a cross axis come with those that they are pooled with.
    """
    finest = rungs[-1]
    runs = [Nodes(Rung(finest.ladder, 0.0, finest.positions), int(core[0]), int(core[-1]) + 1)]
    for rung in reversed(rungs):
        runs.append(Nodes.read_by(rung, rung.to_cells(runs[-1].cells[[0, -1]], 2)))
    own = [run.with_margin() if is_cross else run for run in runs[:0:-1]]
    return own if own[-1][1:] == runs[0][1:] and not finest.step else [*own, runs[0]]


def _down(above: Nodes, run: Nodes) -> Band:
    """Nodes that lie beyond those above take nothing."""
    band = above.rung.to_cells(run.cells, 2)
    starts = band.starts - above.first
    inside = (starts >= 0) & (starts + band.counts <= above.stop - above.first)
    return Band(starts, band.counts * inside, band.weights)


def _pool_width(ladder: Ladder, width: float) -> float:
    return math.hypot(_POOL_WIDTH * width, _POOL_CELLS * ladder.spacing)


def _pools(run: Nodes, dtype: np.dtype) -> Array:
    """By (node, tap), weights on the run's nodes that sum to one."""
    ladder, x = run.rung.ladder, run.positions
    offsets = np.full((2 * MARGIN + 1, len(x)), np.inf, dtype)
    for shift in range(min(MARGIN + 1, len(x)) if ladder.smoothed else 1):
        distances = (x[shift:] - x[: len(x) - shift]) / _pool_width(ladder, run.rung.width)
        offsets[MARGIN + shift, : len(x) - shift] = offsets[MARGIN - shift, shift:] = distances
    weights = bell(offsets) * (offsets <= _POOL_REACH)
    return (weights / weights.sum(axis=0)).T


def _lane_pools(run: Nodes, dtype: np.dtype) -> Array:
    padded = run.with_margin()
    nodes = lane_nodes(run.first, run.stop) - padded.first
    return np.ascontiguousarray(_pools(padded, dtype).T.take(nodes, 1, mode="clip").swapaxes(0, 1))


def _descent(runs: Sequence[Nodes], floors: Floors, slot: int, dtype: np.dtype) -> Descent:
    top = np.zeros(len(runs[0].cells), np.int64)
    bands = [Band(top, top, top[:, None]), *map(_down, runs, runs[1:])]
    return Descent(
        np.ascontiguousarray(np.concatenate([_pools(run, dtype) for run in runs])),
        np.concatenate([np.column_stack([band.starts, band.counts]) for band in bands]),
        np.concatenate([band.weights * np.ones(2) for band in bands], dtype=dtype),
        floors.nearest(slot, np.concatenate([run.cells for run in runs])),
    )


def _no_mass(count: int, shape: Sequence[int], dtype: np.dtype) -> Moved:
    return Moved(np.empty((count, *shape), dtype), np.zeros((count, *shape[:-1]), bool))


def _walks(
    data: Observations,
    rungs: Sequence[Sequence[Rung]],
    runs: Sequence[Sequence[Nodes]],
    factors: Sequence[float],
    floors: Floors,
) -> Walks:
    dtype, walks, tests = data.dtype, len(factors), len(data.axes)
    sizes = np.outer(
        [len(run.cells) for run in runs[OUTER]], [len(run.cells) for run in runs[INNER]]
    )
    rows, nodes = sizes.sum(), sizes.max()
    ramps, is_coarse = (
        np.zeros((3, max(map(len, rungs)), 2), dtype),
        np.zeros((3, max(map(len, rungs))), bool),
    )
    for slot, own in enumerate(rungs):
        cells = np.log([rung.width / rung.ladder.spacing for rung in own])
        ramps[slot, : len(own)].T[...] = [
            np.interp(cells, np.log(list(_RAMPS)), ends)
            for ends in zip(*_RAMPS.values(), strict=True)
        ]
        is_coarse[slot, : len(own)] = [rung.step > 0 for rung in own]
    return Walks(
        gains=np.power(factors, -2.0).astype(dtype),
        rungs=np.array(list(map(len, rungs))),
        ramps=ramps,
        is_coarse=is_coarse,
        outer=_descent(runs[OUTER], floors, OUTER, dtype),
        inner=_descent(runs[INNER], floors, INNER, dtype),
        first_rows=(sizes.cumsum() - sizes.ravel()).reshape(sizes.shape),
        floors=floors.levels,
        slab_floors=np.zeros((walks, tests, floors.levels.shape[3], LANES), dtype),
        moved=_no_mass(2, (walks, rows, LANES), dtype),
        tallies=np.empty((walks, rows, 1 + 2 * tests, LANES), dtype),
        has_tallies=np.zeros((walks, rows), bool),
        is_live=np.zeros((walks, *sizes.shape), bool),
        evidence=np.empty((nodes, 2, tests, LANES), dtype),
        has_evidence=np.zeros(nodes, bool),
        work=np.zeros((2 * tests + 2, LANES), dtype),
    )
