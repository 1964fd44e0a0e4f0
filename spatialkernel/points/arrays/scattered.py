"""Kernel sums at scattered places: pair by pair, or where points are dense, in bulk.

Weights have one row for each sum wanted; None stands for one row of ones. Every row goes through
the same linear map, so that ratios and differences of the sums are consistent.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.weights import bell
from .kernels import RadialKernel
from .lattice import PLACE_NODES, Lattice
from .moments import polynomial_sums
from .pairs import NOBODY, Neighbours, bounds

_FINE_NODES = 6
_NODES_A_PLACE = 8  # the most at which one lattice over everything is worth its cost
_PAIRS_A_NODE = 24  # a node costs as much as this many pairs
_TILE_CELLS = {1: 512, 2: 6, 3: 2}
# For compact kernels: cells to a tile's side, and the pairs at which moments begin to pay.
_MOMENT_TILE_CELLS = {1: 4, 2: 4, 3: 3}
_PAIRS_A_POINT = {1: 1000, 2: 4000, 3: 30_000}
_PAIRS_A_TILE = 2**22
_POINTS_A_THREAD = 2**16


def rows(weights: Array | None) -> Iterable[Array | None]:
    return [None] if weights is None else weights


def place_lattice(kernel: RadialKernel, low: Array, high: Array) -> Lattice:
    """A lattice for reading anywhere in a box of the sheared frame; finer if that is cheap."""
    low, high = low - kernel.radius * kernel.widths, high + kernel.radius * kernel.widths
    fine = Lattice.covering(low, high, kernel.widths / _FINE_NODES)
    return fine if fine.size <= 2**18 else Lattice.covering(low, high, kernel.widths / PLACE_NODES)


@dataclass(frozen=True)
class Summer:
    """Sums of one kernel. `run` maps a function over pieces of work, on up to `threads` threads.

    `nodes` to a standard deviation, if given, trades the accuracy of single values for speed.
    """

    kernel: RadialKernel
    run: Callable[[Any, Any], Iterable[Any]] = map
    threads: int = 1
    nodes: float | None = None

    def at(self, sources: Array, weights: Array | None, places: Array) -> Array:
        """One row of sums for each row of weights. The places must be finite."""
        if not (len(sources) and len(places)):
            return np.zeros((1 if weights is None else len(weights), len(places)))
        same = places is sources
        sources = self.kernel.sheared(sources)
        places = sources if same else self.kernel.sheared(places)
        lattice = self._lattice(self.kernel, places)
        if self.kernel.power == 0 and lattice.size <= _NODES_A_PLACE * len(places):
            sums = self._through(lattice, self.kernel.widths, sources, weights, places)
        else:
            sources = sources / self.kernel.widths
            sums = self._in_tiles(
                sources, weights, sources if same else places / self.kernel.widths
            )
        sums *= self.kernel.height
        return sums

    def without_own(self, points: Array, weights: Array | None, sums: Array) -> Array:
        """Take each point's own term from its sums, and redo those of which too little is left.

        The sums are at the first of the points. The first row decides, as it divides any others.
        """
        weights = np.ones((1, len(points))) if weights is None else weights
        own = weights[:, : sums.shape[1]]
        sums = sums / self.kernel.height - own
        doubtful = np.flatnonzero(np.abs(sums[0]) < 0.2 * np.abs(own[0]))
        points = self.kernel.sheared(points) / self.kernel.widths
        # A Gaussian underflows at 38.6.
        for reach in [1.0] if self.kernel.power else [7.0, 14.0, 39.0]:
            if doubtful.size:
                sums[:, doubtful] = self._exact(points, weights, doubtful, reach)
                beyond = np.abs(weights[0]).sum() * bell(reach)
                doubtful = doubtful[np.abs(sums[0, doubtful]) < 1e3 * beyond]
        return sums * self.kernel.height

    def _lattice(self, kernel: RadialKernel, places: Array) -> Lattice:
        low, high = bounds(places)
        if self.nodes is None:
            return place_lattice(kernel, low, high)
        margin = kernel.radius * kernel.widths
        return Lattice.covering(low - margin, high + margin, kernel.widths / self.nodes)

    def _through(
        self, lattice: Lattice, widths: Array, sources: Array, weights: Array | None, places: Array
    ) -> Array:
        sums = np.zeros((1 if weights is None else len(weights), len(places)))
        shares = self._shares(len(sources) - lattice.size, len(sources))
        parts = self._shares(len(places), len(places))
        for row, out in zip(rows(weights), sums, strict=True):
            jobs = [
                partial(lattice.spread, sources[s], row if row is None else row[s]) for s in shares
            ]
            first, *others = self.run(call, jobs)
            field = lattice.filtered(sum(others, first), widths)
            reads = [partial(lattice.read, field, places[part], out[part]) for part in parts]
            list(self.run(call, reads))
        return sums

    def _shares(self, work: int, size: int) -> list[slice]:
        count = max(min(self.threads, work // _POINTS_A_THREAD), 1)
        return [slice(size * k // count, size * (k + 1) // count) for k in range(count)]

    def _in_tiles(self, sources: Array, weights: Array | None, places: Array) -> Array:
        """For coordinates in units of the kernel's widths."""
        unit = RadialKernel(self.kernel.power, np.ones(sources.shape[1]), 1.0)
        near = Neighbours(sources, places, unit.radius)
        weights = np.ones((1, len(sources))) if weights is None else weights[:, near.source_order]
        sums = np.empty((len(weights), len(places)))
        dense, sparse = self._divide(near)
        inner = Summer(unit, nodes=self.nodes or PLACE_NODES)
        pairs, ndim = near.pair_counts(), sources.shape[1]

        def in_bulk(cells: Array) -> None:
            here, around = near.places_in(cells), near.sources_near(cells)
            at, sources, rows = near.places[here], near.sources[around], weights[:, around]
            if unit.power:
                neighbours = pairs[cells].sum() / len(here) / 3**ndim
                sums[:, here] = polynomial_sums(sources, rows, at, unit.power, neighbours)
            else:
                lattice = inner._lattice(unit, at)
                sums[:, here] = inner._through(lattice, unit.widths, sources, rows, at)

        def directly(cells: Array) -> None:
            for row, out in zip(weights, sums, strict=True):
                near.add_sums(cells, row, unit.power, NOBODY, out)

        list(self.run(in_bulk, dense))
        shares = min(4 * self.threads, pairs[sparse].sum() // 2**19 + 1)
        list(self.run(directly, np.array_split(sparse, shares)))
        return _unsorted(sums, near.place_order)

    def _divide(self, near: Neighbours) -> tuple[list[Array], Array]:
        """The cells of each tile that is cheaper in bulk, and all the other cells."""
        ndim = near.cells.shape[1]
        tiles = near.cells // (_MOMENT_TILE_CELLS if self.kernel.power else _TILE_CELLS)[ndim]
        keys = np.ravel_multi_index(tuple(tiles.T), tuple(tiles.max(axis=0) + 1))
        order = keys.argsort()
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
        pairs = np.add.reduceat(near.pair_counts()[order], firsts[:-1])
        if self.kernel.power:
            points = np.maximum(np.diff(near.firsts), (near.stops - near.starts).sum(1) / 3**ndim)
            cost = _PAIRS_A_POINT[ndim] * np.add.reduceat(points[order], firsts[:-1])
            is_dense = (pairs > cost + _PAIRS_A_TILE) & near.has_finest_cells
        else:
            nodes = ((_TILE_CELLS[ndim] + 2) * near.reach * (self.nodes or PLACE_NODES)) ** ndim
            is_dense = pairs > _PAIRS_A_NODE * nodes
        dense = [order[firsts[k] : firsts[k + 1]] for k in np.flatnonzero(is_dense)]
        return dense, order[np.repeat(~is_dense, np.diff(firsts))]

    def _exact(self, points: Array, weights: Array, chosen: Array, reach: float) -> Array:
        near = Neighbours(points, points[chosen], reach)
        rank = _unsorted(np.arange(len(points)), near.source_order)
        own, cells = rank[chosen[near.place_order]], np.arange(len(near.cells))
        sums = np.empty((len(weights), len(chosen)))
        for row, out in zip(weights, sums, strict=True):
            near.add_sums(cells, row[near.source_order], self.kernel.power, own, out)
        return _unsorted(sums, near.place_order)


def _unsorted(values: Array, order: Array) -> Array:
    out = np.empty_like(values)
    out[..., order] = values
    return out
