"""Exact kernel sums on an even grid: each point adds its kernel to the cells that it reaches."""

import math
from collections.abc import Sequence

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.separable import read_only
from .kernels import GRID_REACH, RadialKernel
from .lattice import add_four, weighing

_CELLS_A_RUN, _CELLS_A_SWEPT_CELL = 72, 6  # stamping so many costs as much
_MOST_RADII = 100  # along a row; the polynomials' terms cancel as the fourth power of this


def stamp(
    points: Array, weights: Array | None, kernel: RadialKernel, axes: Sequence[Array], steps: Array
) -> Array:
    """The sum of unsheared kernels of height 1 on `axes`, which advance by the signed `steps`."""
    shape = [len(axis) for axis in axes]
    out = np.zeros([1, 1, *shape[::-1]][-3:])
    first = np.array([axis[0] for axis in axes])
    cell = np.abs(steps) / kernel.widths
    arguments = read_only(first), read_only(steps), read_only(cell)
    if len(axes) == 2 and kernel.power in (1, 2) and _sweeping_pays(len(points), cell, shape):
        centres = (points - first) / steps
        order = centres[:, 1].argsort()
        chosen = None if weights is None else weights[order]
        _sweep(read_only(centres[order]), weighing(chosen), read_only(cell), kernel.power, out[0])
    elif kernel.power:
        _stamp_compact(read_only(points), weighing(weights), *arguments, kernel.power, out)
    else:
        # However narrow the kernel, its nearest cell is in reach.
        reach = np.hypot(GRID_REACH / cell, 0.501)
        _stamp_gaussian(read_only(points), weighing(weights), *arguments, reach, out)
    return out.reshape(shape[::-1])


def _sweeping_pays(count: int, cell: Array, shape: list[int]) -> bool:
    columns, rows = np.minimum(2 / cell, shape)
    saved = count * rows * (columns - _CELLS_A_RUN)
    return bool(saved > _CELLS_A_SWEPT_CELL * math.prod(shape) and cell[0] * shape[0] < _MOST_RADII)


@jit
def _span(centre: float, reach: float, size: int) -> tuple[int, int]:
    """The cells within `reach` cells of `centre`, as a start and a count."""
    start = math.ceil(min(max(centre - reach, 0.0), size))
    return start, max(math.floor(max(min(centre + reach, size - 1.0), -1.0)) + 1 - start, 0)


@jit
def _stamp_gaussian(
    points: Array, weights: Array, first: Array, steps: Array, cell: Array, reach: Array, out: Array
) -> None:
    starts, counts = np.zeros(3, np.int64), np.ones(3, np.int64)
    taps = np.ones((3, max(out.shape)))
    decay = np.exp(-cell * cell)
    for n in range(len(points)):
        for axis in range(len(cell)):
            centre = (points[n, axis] - first[axis]) / steps[axis]
            starts[axis], counts[axis] = _span(centre, reach[axis], out.shape[2 - axis])
            s = cell[axis]
            z = (starts[axis] - centre) * s
            if counts[axis] < 4:
                for i in range(counts[axis]):
                    taps[axis, i] = math.exp(-0.5 * (z + i * s) ** 2)
            else:  # the ratios of successive values form a geometric series
                value, ratio = math.exp(-0.5 * z * z), math.exp(-s * (z + 0.5 * s))
                for i in range(counts[axis]):
                    taps[axis, i] = value
                    value *= ratio
                    ratio *= decay[axis]
        weight = weights[n] if weights.size else 1.0
        start, count = np.uint64(starts[0]), np.uint64(counts[0])
        for k in range(counts[2]):
            for j in range(counts[1]):
                share = weight * taps[2, k] * taps[1, j]
                layer, row = np.uint64(starts[2] + k), np.uint64(starts[1] + j)
                for i in range(count):
                    out[layer, row, start + i] += share * taps[0, i]


@jit
def _stamp_compact(
    points: Array, weights: Array, first: Array, steps: Array, cell: Array, power: int, out: Array
) -> None:
    centre, scale = np.zeros(3), np.ones(3)
    for axis in range(len(cell)):
        scale[axis] = cell[axis]
    across = np.empty(out.shape[2])
    for n in range(len(points)):
        for axis in range(len(cell)):
            centre[axis] = (points[n, axis] - first[axis]) / steps[axis]
        weight = weights[n] if weights.size else 1.0
        left, columns = _span(centre[0], 1 / scale[0], out.shape[2])
        top, rows = _span(centre[1], 1 / scale[1], out.shape[1])
        front, layers = _span(centre[2], 1 / scale[2], out.shape[0])
        for i in range(columns):
            across[i] = ((left + i - centre[0]) * scale[0]) ** 2
        for k in range(front, front + layers):
            for j in range(top, top + rows):
                room = 1 - ((k - centre[2]) * scale[2]) ** 2 - ((j - centre[1]) * scale[1]) ** 2
                if room <= 0:
                    continue
                for i in range(np.uint64(columns)):
                    value = room - across[i]
                    value = value if value > 0 else 0.0
                    value = value * value if power > 1 else value
                    value = value * value if power > 2 else value
                    out[np.uint64(k), np.uint64(j), np.uint64(left) + i] += weight * value


@jit
def _sweep(centres: Array, weights: Array, cell: Array, power: int, out: Array) -> None:
    """Along a row, a compact kernel is a polynomial: add it where it starts, and take it off again.

    The centres are in cells, in the order of their rows.
    """
    size = out.shape[1]
    changes, first = np.zeros((size + 1) * 8), 0  # five coefficients, and the number of kernels
    least, cells_a_radius = 0.0 if (weights >= 0).all() else -np.inf, 1 / cell[0]
    for j in range(len(out)):
        while first < len(centres) and (j - centres[first, 1]) * cell[1] >= 1:
            first += 1
        for n in range(np.uint64(first), np.uint64(len(centres))):
            room = 1 - ((centres[n, 1] - j) * cell[1]) ** 2
            if room <= 0 and centres[n, 1] > j:
                break
            start, count = _span(centres[n, 0], math.sqrt(max(room, 0.0)) * cells_a_radius, size)
            x, w = (centres[n, 0] - size / 2) * cell[0], weights[n] if weights.size else 1.0
            a, b = room - x * x, 2 * x  # 1 - r² is a + b t - t²
            low, high = (a, b, -1.0, 0.0), (0.0, 1.0, 0.0, 0.0)
            if power > 1:
                low, high = (a * a, 2 * a * b, b * b - 2 * a, -2 * b), (w, 1.0, 0.0, 0.0)
            if count:
                add_four(changes, 8 * start, low, w)
                add_four(changes, 8 * start + 4, high, 1.0)
                add_four(changes, 8 * (start + count), low, -w)
                add_four(changes, 8 * (start + count) + 4, high, -1.0)
        c0 = c1 = c2 = c3 = c4 = kernels = 0.0
        for i in range(size):
            at = 8 * i
            c0, c1, c2 = c0 + changes[at], c1 + changes[at + 1], c2 + changes[at + 2]
            c3, c4, kernels = c3 + changes[at + 3], c4 + changes[at + 4], kernels + changes[at + 5]
            t = (i - size / 2) * cell[0]
            out[j, i] = max(c0 + t * (c1 + t * (c2 + t * (c3 + t * c4))), least) if kernels else 0.0
        changes[:] = 0
