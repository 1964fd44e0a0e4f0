"""Blocks of cells, the same in every window, over which the noise is measured."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.arrays.jit import jit
from ...._core.arrays.separable import Band, apply_band, gaussian_average, interpolation, read_only
from ..ladder import Ladder

POOL_REACH = 2.03  # in widths
_WIDE = 6  # blocks
_CELLS_AT_ONCE = 2**18  # few enough to stay in the cache
_RECEDING = (1.5, 3.0)  # the noise's variance in the far half of the gates, over the near half's


class Blocks:
    """`cells` long along each axis. Arrays by block may be stacked along leading axes."""

    def __init__(
        self, ladders: Sequence[Ladder], positions: Sequence[Array], cells: Sequence[float]
    ) -> None:
        self.ladders, self.positions, self.cells = ladders, positions, cells
        self.centres, self.members, self._boxes = [], [], []
        for ladder, x, count in zip(ladders, positions, cells, strict=True):
            length = count * ladder.spacing
            numbers = ladder.blocks(x, length) if count > 1 else np.arange(len(x))
            is_first = np.diff(numbers, prepend=-np.inf) > 0
            starts = np.flatnonzero(is_first)
            counts = np.diff(starts, append=len(x))
            self.centres.append(ladder.anchor + length * numbers[starts] if count > 1 else x)
            self.members.append(is_first.cumsum() - 1)
            self._boxes.append(Band(starts, counts, np.ones((len(starts), counts.max()), "f4")))
        self.shape = tuple(map(len, self.centres))

    def parts(self) -> Iterator["Part"]:
        """Runs of blocks along the first axis."""
        a_block = self.cells[0] * math.prod(map(len, self.positions[1:]))
        count, starts = max(int(_CELLS_AT_ONCE / a_block), 2), self._boxes[0].starts
        for first in range(0, len(starts), count):
            stop = min(first + count, len(starts))
            cells = slice(starts[first], starts[stop - 1] + self._boxes[0].counts[stop - 1])
            yield Part(self, slice(first, stop), cells, self.members[0][cells] - first)

    def everywhere(self, values: Sequence[float], dtype: np.dtype) -> Array:
        return np.multiply.outer(values, np.ones(self.shape)).astype(dtype)

    def at_blocks(self, coarse: Array, finer: "Blocks") -> Array:
        """The value in which each finer block's centre lies; on an edge, that nearer the anchor."""
        for axis, (ours, theirs) in enumerate(zip(self.centres, finer.centres, strict=True)):
            inward = 0.01 * self.ladders[axis].spacing * np.sign(self.ladders[axis].anchor - theirs)
            index = np.searchsorted((ours[1:] + ours[:-1]) / 2, theirs + inward)
            coarse = coarse.take(
                index if self.cells[axis] > 1 else np.arange(len(ours)), axis - len(self.shape)
            )
        return coarse

    def sums(self, values: Array) -> Array:
        for axis in range(values.ndim):
            values = self.sum_along(axis, values)
        return values

    def sum_along(self, axis: int, values: Array) -> Array:
        """From cells to blocks."""
        if self.cells[axis] == 1:
            return values
        box = self._boxes[axis]
        if axis < len(self.shape) - 1:
            return apply_band(box, values, values.ndim - len(self.shape) + axis)
        out = np.empty((*values.shape[:-1], len(box.starts)), values.dtype)
        _sum_runs(
            read_only(values).reshape(-1, values.shape[-1]),
            box.starts,
            box.counts,
            out.reshape(-1, len(box.starts)),
        )
        return out

    def along(self, axis: int, coarse: Array, part: slice = slice(None)) -> Array:
        """From blocks to cells, linearly."""
        return apply_band(self._ways[axis].rows(part), coarse, axis)

    @cached_property
    def _ways(self) -> list[Band]:
        ways = []
        for centres, x, count in zip(self.centres, self.positions, self.cells, strict=True):
            if count > 1:
                ways.append(interpolation(centres, x, 2))
            else:
                cells = np.arange(len(x))
                ways.append(Band(cells, np.ones_like(cells), np.ones((len(x), 2)) * [1, 0]))
        return ways

    def between(self, rows: slice) -> tuple[Array, Array, Array]:
        """For cells of the first axis: the blocks on either side, and the second one's share."""
        band = self._ways[0].rows(rows)
        return band.starts, band.starts + band.counts - 1, np.ascontiguousarray(band.weights[:, 1])

    def across(self, coarse: Array) -> Array:
        """From blocks to cells along all axes but the first."""
        for axis in range(coarse.ndim - 1, 0, -1):
            coarse = self.along(axis, coarse)
        return coarse

    def at_cells(self, columns: Array, part: Sequence[slice]) -> Array:
        """The rest of the way, after `across`, for a part of the window."""
        return self.along(0, columns[(slice(None), *part[1:])], part[0])

    def pool(self, coarse: Array, widths: Sequence[float]) -> Array:
        """Sums over nearby blocks, under a Gaussian of peak 1 whose widths count blocks.

        Wide sums are taken a width apart, and interpolated.
        """
        for axis, width in enumerate(widths):
            ladder, x = self.ladders[axis], self.centres[axis]
            if not (width and ladder.smoothed):
                continue
            length, nodes = width * self.cells[axis] * ladder.spacing, x
            if width > _WIDE:
                below = np.floor((x - ladder.anchor) / length)
                nodes = ladder.anchor + length * np.union1d(below, below + 1)
            band = gaussian_average(x, nodes, length, POOL_REACH * length, normalise=False)
            place = coarse.ndim - len(self.shape) + axis
            coarse = apply_band(band, coarse, place)
            if nodes is not x:
                coarse = apply_band(interpolation(nodes, x, 2), coarse, place)
        return coarse


class Part(NamedTuple):
    """Loops add each of its rows of cells to the row of its block, the `members`."""

    whole: Blocks
    blocks: slice
    cells: slice
    members: Array

    def flat(self, values: Array) -> Array:
        return values.reshape(len(values), -1)

    def column_sums(self, count: int, dtype: np.dtype) -> Array:
        """Zeros by (sum, block of the first axis, cell of the others)."""
        columns = math.prod(map(len, self.whole.positions[1:]))
        return np.zeros((count, self.blocks.stop - self.blocks.start, columns), dtype)

    def totals(self, sums: Array) -> Array:
        """Finish `column_sums` along the other axes."""
        sums = sums.reshape(*sums.shape[:-1], *map(len, self.whole.positions[1:]))
        for axis in range(1, len(self.whole.shape)):
            sums = self.whole.sum_along(axis, sums)
        return sums

    def columns(self, coarse: Array) -> Array:
        """Values by block, laid out like one of the `column_sums`."""
        for axis in range(1, len(self.whole.shape)):
            coarse = coarse.take(self.whole.members[axis], axis)
        return self.flat(coarse)


def spread(coarse: Array, centres: Sequence[Array], targets: Sequence[Array]) -> Array:
    """Interpolate linearly along each axis, the last one first."""
    for axis in reversed(range(coarse.ndim)):
        if centres[axis] is not targets[axis]:
            coarse = apply_band(interpolation(centres[axis], targets[axis], 2), coarse, axis)
    return coarse


def ramp(values: Array, low: float, high: float) -> Array:
    """From 0 at `low` to 1 at `high`."""
    return ((values - low) / (high - low)).clip(0, 1)


def receding(variance: Array) -> Array:
    """From 0 to 1 for each row. Only an instrument's noise grows with the range."""
    half = (variance.shape[1] + 1) // 2
    near, far = (np.median(part, axis=1) for part in (variance[:, :half], variance[:, -half:]))
    return ramp(mean(far, near), *_RECEDING)


def mean(total: Array, weight: Array) -> Array:
    """Zero where there is no weight."""
    return np.divide(total, weight, out=np.zeros(total.shape, total.dtype), where=weight > 0)


@jit
def _sum_runs(values: Array, starts: Array, counts: Array, out: Array) -> None:
    for i in range(len(values)):
        for k in range(len(starts)):
            total = out.dtype.type(0)
            for j in range(np.uint64(starts[k]), np.uint64(starts[k] + counts[k])):
                total += values[i, j]
            out[i, k] = total
