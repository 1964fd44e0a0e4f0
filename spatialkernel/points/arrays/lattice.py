"""Gaussian sums through a lattice: spread with cubic B-splines, filter, and read off.

A B-spline has the same variance wherever a point falls among the nodes, so a slightly narrower
Gaussian filter makes up the wanted kernel to fourth order. No weight is negative.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.separable import Band, apply_band, read_only, spans
from ..._core.arrays.vectors import Vectors, intrinsic, unboxed
from .kernels import GRID_REACH, PLACE_REACH

# Nodes to a standard deviation, with one spline in the path (grids) and with two (places).
GRID_NODES = 3
PLACE_NODES = 4
_RELAY_NODES = 5
_CACHED_NODES, _AHEAD = 2**19, 12  # on a larger lattice, fetch the nodes of a point so far ahead


@dataclass(frozen=True, eq=False)
class Lattice:
    """Node i of an axis is at `origin + (i - 1) × step`. Arrays have their axes reversed."""

    origin: Array
    step: Array
    sizes: tuple[int, ...]

    @classmethod
    def covering(cls, low: Array, high: Array, step: Array) -> "Lattice":
        """Nodes are whole multiples of `step`, so that overlapping lattices agree."""
        first, last = np.floor(low / step) - 1, np.floor(high / step) + 1
        return cls(first * step, step, tuple(int(size) for size in last - first + 4))

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    def nodes(self, axis: int) -> Array:
        return self.origin[axis] + (np.arange(self.sizes[axis]) - 1) * self.step[axis]

    def spread(self, points: Array, weights: Array | None) -> Array:
        """Share each point's weight among its nodes. Points off the lattice are dropped."""
        out = np.zeros(self.sizes[::-1])
        _transfer(read_only(points), weighing(weights), *self._frame(), out.reshape(-1), None)
        return out

    def on_grid(
        self,
        spread: Array,
        widths: Array,
        axes: Sequence[Array],
        cells: Array | None,
        bands: dict[int, Band] | None = None,
    ) -> Array:
        """The sum of Gaussians of height 1 on a grid, whose spacing is `cells` if that is even.

        Along an axis with very fine cells, it is found on fewer nodes and then interpolated.
        `bands` replace the filters along some axes.
        """
        filters, splines = [], []
        for axis, (targets, width) in enumerate(zip(axes, widths, strict=True)):
            if bands and axis in bands:
                filters.append(bands[axis])
                continue
            steps = [self.step[axis]]
            if cells is not None and abs(cells[axis]) * 2 * _RELAY_NODES < width:
                steps.append(width / _RELAY_NODES)
                targets, spline = _spline_band(targets, steps[1])
                splines.append((axis, spline))
            filters.append(_gaussian_band(self.nodes(axis), targets, width, steps, GRID_REACH))
        used = [slice(band.starts.min(), (band.starts + band.counts).max()) for band in filters]
        values = spread[tuple(used[::-1])]
        for axis, (band, part) in enumerate(zip(filters, used, strict=True)):
            band = Band(band.starts - part.start, band.counts, band.weights)
            values = apply_band(band, values, len(axes) - 1 - axis)
        for axis, band in splines:
            values = apply_band(band, values, len(axes) - 1 - axis)
        return values

    def filtered(self, spread: Array, widths: Array) -> Array:
        """The spline coefficients, for `read`, of the sum of Gaussians of height 1."""
        for axis, width in enumerate(widths):
            nodes, step = self.nodes(axis), self.step[axis]
            band = _gaussian_band(nodes, nodes, width, [step, step], PLACE_REACH)
            spread = apply_band(band, spread, len(widths) - 1 - axis)
        return spread

    def read(self, coefficients: Array, places: Array, out: Array | None = None) -> Array:
        """The spline's values; 0 off the lattice. `out`, if given, must hold zeros."""
        out = np.zeros(len(places)) if out is None else out
        nodes = read_only(coefficients).ravel()
        _transfer(read_only(places), weighing(None), *self._frame(), nodes, out)
        return out

    def read_grid(self, coefficients: Array, axes: Sequence[Array]) -> Array:
        """The spline's values on a grid. Beyond the lattice, they are those at its ends."""
        for axis, targets in enumerate(axes):
            nodes, step = self.nodes(axis), self.step[axis]
            used, band = _spline_band(targets.clip(nodes[1] + step / 2, nodes[-2] - step / 2), step)
            band = Band(band.starts + round((used[0] - nodes[0]) / step), band.counts, band.weights)
            coefficients = apply_band(band, coefficients, len(axes) - 1 - axis)
        return coefficients

    def _frame(self) -> tuple[tuple[float, ...], tuple[float, ...], tuple[int, ...]]:
        """Tuples, so that each dimension compiles to a loop of its own."""
        return tuple(self.origin.tolist()), tuple((1 / self.step).tolist()), self.sizes


def _gaussian_band(
    nodes: Array, targets: Array, width: float, splines: list[float], reach: float
) -> Band:
    """The filter that makes a Gaussian of this width, together with splines of these steps."""
    variance = width**2 - sum(step**2 for step in splines) / 3
    # A Hermite term cancels the splines' mean fourth cumulant, -step⁴/30 each.
    hermite = sum(step**4 for step in splines) / (720 * variance**2)
    reach += 1e-6  # else rounding, and so the unit, decides whether a node at the very end counts
    starts, counts = spans(nodes, targets, reach * width)
    weights = np.empty((len(targets), max(counts.max(), 1)))
    deviation = math.sqrt(variance)
    first = (nodes.take(starts, mode="clip") - targets) / deviation
    _gaussian_rows(first, splines[0] / deviation, hermite, width / deviation, weights)
    return Band(starts, counts, weights)


def _spline_band(targets: Array, step: float) -> tuple[Array, Band]:
    """Nodes around the targets, and the band that evaluates a cubic spline on them."""
    cells, t = np.divmod(targets / step, 1)
    s, first = 1 - t, cells.min()
    weights = np.column_stack([s**3, 4 + t * t * (3 * t - 6), 4 + s * s * (3 * s - 6), t**3]) / 6
    band = Band((cells - first).astype(np.int64), np.full(len(targets), 4), weights)
    return np.arange(first - 1, cells.max() + 3) * step, band


def weighing(weights: Array | None) -> Array:
    """As compiled loops take them: empty for None, so that one signature serves."""
    return read_only(np.empty(0) if weights is None else weights)


@jit
def _gaussian_rows(first: Array, step: float, hermite: float, height: float, out: Array) -> None:
    decay = math.exp(-step * step)
    for i, z in enumerate(first):
        value, ratio = height * math.exp(-0.5 * z * z), math.exp(-step * (z + 0.5 * step))
        for k in range(out.shape[1]):
            z2 = (z + k * step) ** 2
            out[i, k] = value * (1 + hermite * ((z2 - 6) * z2 + 3))
            value *= ratio
            ratio *= decay


@jit
def _taps(u: float) -> tuple[int, tuple[float, float, float, float]]:
    node = int(u)
    t = u - node
    s = 1 - t
    return node, (
        s * s * s * (1 / 6),
        2 / 3 + t * t * (0.5 * t - 1),
        2 / 3 + s * s * (0.5 * s - 1),
        t * t * t * (1 / 6),
    )


@intrinsic
def add_four(_: Any, array: Any, index: Any, taps: Any, share: Any) -> Any:
    """`array[index : index + 4] += taps × share` in one instruction, which numba would not find."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, at, taps, share = unboxed(context, builder, signature, values)
        four = Vectors(context, builder, types.float64, 4)
        terms = four.times(share, four.packed(cgutils.unpack_tuple(builder, taps)))
        four.store(four.plus(four.load(data, at), terms), data, at)
        return context.get_dummy_value()

    return types.void(array, index, taps, share), emit


@intrinsic
def _plus_four(_: Any, array: Any, index: Any, sums: Any, share: Any) -> Any:
    """`sums + array[index : index + 4] × share`, likewise."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, at, sums, share = unboxed(context, builder, signature, values)
        four = Vectors(context, builder, types.float64, 4)
        terms = four.times(share, four.load(data, at))
        total = four.plus(four.packed(cgutils.unpack_tuple(builder, sums)), terms)
        return context.make_tuple(builder, signature.return_type, four.unpacked(total))

    return sums(array, index, sums, share), emit


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for an element to be brought into the cache. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, at = unboxed(context, builder, signature, values)
        pointer = Vectors(context, builder, types.float64, 4).address(data, at)
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # for reading, to keep, data
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, *flags])
        return context.get_dummy_value()

    return types.void(array, index), emit


@jit
def _transfer(
    points: Array, weights: Array, origin: Any, scale: Any, sizes: Any, nodes: Array, out: Any
) -> None:
    """Spread the points onto the nodes if `out` is None; else read the nodes into it."""
    ndim = len(sizes)
    y, z = min(1, ndim - 1), ndim - 1
    for n in range(len(points)):
        if ndim == 2 and nodes.size > _CACHED_NODES and n + _AHEAD < len(points):
            u = (points[n + _AHEAD, 0] - origin[0]) * scale[0]
            v = (points[n + _AHEAD, y] - origin[y]) * scale[y]
            if 0 <= u < sizes[0] and 0 <= v < sizes[y]:
                for b in range(4):
                    _prefetch(nodes, (int(v) + b) * sizes[0] + int(u))
                    _prefetch(nodes, (int(v) + b) * sizes[0] + int(u) + 3)
        u = (points[n, 0] - origin[0]) * scale[0]
        v = (points[n, y] - origin[y]) * scale[y]
        w = (points[n, z] - origin[z]) * scale[z]
        if not (0 <= u < sizes[0] - 3 and 0 <= v < sizes[y] - 3 and 0 <= w < sizes[z] - 3):
            continue
        (i, along_x), (j, along_y), (k, along_z) = _taps(u), _taps(v), _taps(w)
        weight, sums = weights[n] if weights.size else 1.0, (0.0, 0.0, 0.0, 0.0)
        for c in range(4 if ndim > 2 else 1):
            for b in range(4 if ndim > 1 else 1):
                share, row = weight, 0
                if ndim > 2:
                    share, row = share * along_z[c], (k + c) * sizes[y]
                if ndim > 1:
                    share, row = share * along_y[b], (row + j + b) * sizes[0]
                if out is None:
                    add_four(nodes, row + i, along_x, share)
                else:
                    sums = _plus_four(nodes, row + i, sums, share)
        if out is not None:
            first = sums[0] * along_x[0] + sums[1] * along_x[1]
            out[n] = first + sums[2] * along_x[2] + sums[3] * along_x[3]
