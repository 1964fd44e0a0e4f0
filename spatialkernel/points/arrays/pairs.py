"""Pairs of nearby points, found by sorting into cells. Memory does not depend on the extent."""

import math
from itertools import product
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.ranges import joined, union
from ..._core.arrays.separable import read_only

NOBODY = np.empty(0, np.int64)


class Neighbours:
    """For each occupied cell of `places`, the runs of sorted `sources` in the cells around it."""

    def __init__(self, sources: Array, places: Array, reach: float) -> None:
        ndim = sources.shape[1]
        (low, high), (other_low, other_high) = bounds(sources), bounds(places)
        low, high = np.minimum(low, other_low), np.maximum(high, other_high)
        side = np.maximum(reach, (high - low) / 2 ** (60 // ndim - 1))  # keys fit in 64 bits
        strides = np.cumprod([1, *((high - low) // side + 4).astype(np.int64)[:-1]])
        self.source_order, keys = _sorted_keys(sources, low, side, strides)
        self.sources = sources.take(self.source_order, axis=0)
        self.place_order, place_keys, self.places = self.source_order, keys, self.sources
        if places is not sources:
            self.place_order, place_keys = _sorted_keys(places, low, side, strides)
            self.places = places.take(self.place_order, axis=0)
        self.firsts = np.flatnonzero(np.diff(place_keys, prepend=-1, append=-1))
        self.cells = ((self.places[self.firsts[:-1]] - low) / side).astype(np.int64)
        rows = np.array([strides[1:] @ row for row in product((-1, 0, 1), repeat=ndim - 1)], int)
        middles = rows[:, None] + place_keys[self.firsts[:-1]]
        self.starts = np.ascontiguousarray(keys.searchsorted(middles - 1, "left").T)
        self.stops = np.ascontiguousarray(keys.searchsorted(middles + 1, "right").T)
        self.reach, self.has_finest_cells = reach, bool((side == reach).all())
        columns = by_axis(self.sources)
        place_columns = columns if places is sources else by_axis(self.places)
        self._arrays = columns, place_columns, self.firsts, self.starts, self.stops

    def pair_counts(self) -> Array:
        """How many pairs each cell has to examine."""
        return np.diff(self.firsts) * (self.stops - self.starts).sum(axis=1)

    def places_in(self, cells: Array) -> Array:
        return joined(self.firsts[cells], self.firsts[cells + 1])

    def sources_near(self, cells: Array) -> Array:
        return union(self.starts[cells], self.stops[cells])

    def add_sums(self, cells: Array, weights: Array, power: int, skip: Array, out: Array) -> None:
        """Fill `out` in these cells with unit kernels' sums. Place i ignores source `skip[i]`."""
        sum_runs(*self._arrays, cells, read_only(weights), power, self.reach**2, skip, out)

    def distance_counts(self, bins: int) -> Array:
        """A histogram up to the reach. Bin 0 holds coincident pairs, bin k those up to k/bins."""
        counts = np.zeros(bins + 1)
        _count(*self._arrays, bins / self.reach, counts)
        return counts


def by_axis(points: Array) -> Array:
    """Three rows of coordinates, so that one compiled loop serves every dimension."""
    rows = np.zeros((3, len(points)))
    rows[: points.shape[1]] = points.T
    return rows


def bounds(points: Array) -> tuple[Array, Array]:
    """The least and greatest coordinates, ignoring NaN; +inf and -inf if there is none."""
    ends = np.empty((2, points.shape[1]))
    _bounds(read_only(points).ravel(), ends)
    return ends[0], ends[1]


def _sorted_keys(points: Array, low: Array, side: Array, strides: Array) -> tuple[Array, Array]:
    keys = np.zeros(len(points), np.int64)
    for axis, stride in enumerate(strides):
        keys += (((points[:, axis] - low[axis]) / side[axis]).astype(np.int64) + 1) * stride
    order = keys.argsort()
    return order, keys[order]


@jit
def _bounds(flat: Array, ends: Array) -> None:
    """Pieces of 64 points are compared element by element, which compiles to vector code."""
    size = 64 * ends.shape[1]
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    for start in range(0, len(flat), size):
        for k in range(np.uint64(min(size, len(flat) - start))):
            value = flat[np.uint64(start) + k]
            low[k] = value if value < low[k] else low[k]
            high[k] = value if value > high[k] else high[k]
    for axis in range(ends.shape[1]):
        least, greatest = np.inf, -np.inf
        for k in range(axis, size, ends.shape[1]):
            least, greatest = min(least, low[k]), max(greatest, high[k])
        ends[0, axis], ends[1, axis] = least, greatest


@jit
def _squared_distance(place: tuple[float, float, float], sources: Array, j: Any) -> float:
    total = (place[0] - sources[0, j]) ** 2 + (place[1] - sources[1, j]) ** 2
    return total + (place[2] - sources[2, j]) ** 2


@jit
def _run_sum(
    place: Any, sources: Array, weights: Array, start: int, stop: int, power: int, limit: float
) -> float:
    """Loops without branches, which compile to vector instructions."""
    total = 0.0
    if power:
        for j in range(np.uint64(start), np.uint64(stop)):
            value = 1 - _squared_distance(place, sources, j)
            value = value if value > 0 else 0.0
            value = value * value if power > 1 else value
            total += weights[j] * (value * value if power > 2 else value)
    elif limit < 64:
        for j in range(np.uint64(start), np.uint64(stop)):
            r2 = _squared_distance(place, sources, j)
            t = r2 * (-0.5 / 256)  # exp(t)^256, good to 1e-8
            value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t / 720)))))
            for _ in range(8):
                value *= value
            total += weights[j] * (value if r2 < limit else 0.0)
    else:
        for k in range(start, stop):
            r2 = _squared_distance(place, sources, k)
            if r2 < limit:
                total += weights[k] * math.exp(-0.5 * r2)
    return total


@jit
def sum_runs(
    sources: Array,
    places: Array,
    firsts: Array,
    starts: Array,
    stops: Array,
    cells: Array,
    weights: Array,
    power: int,
    limit: float,
    skip: Array,
    out: Array,
) -> None:
    """For the places of each cell, from `firsts`, sum over that cell's runs of sources."""
    for cell in cells:
        for i in range(firsts[cell], firsts[cell + 1]):
            place = places[0, i], places[1, i], places[2, i]
            total, own = 0.0, skip[i] if skip.size else -1
            for run in range(starts.shape[1]):
                start, stop = starts[cell, run], stops[cell, run]
                if start <= own < stop:
                    total += _run_sum(place, sources, weights, start, own, power, limit)
                    start = own + 1
                total += _run_sum(place, sources, weights, start, stop, power, limit)
            out[i] = total


@jit
def _count(
    sources: Array,
    places: Array,
    firsts: Array,
    starts: Array,
    stops: Array,
    scale: float,
    counts: Array,
) -> None:
    for cell in range(len(starts)):
        for i in range(firsts[cell], firsts[cell + 1]):
            place = places[0, i], places[1, i], places[2, i]
            for run in range(starts.shape[1]):
                for j in range(starts[cell, run], stops[cell, run]):
                    position = math.sqrt(_squared_distance(place, sources, j)) * scale
                    if position <= counts.size - 1:
                        counts[math.ceil(position)] += 1
