"""Separable filters: one banded matrix for each axis, on even or uneven coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import Array
from .jit import inline, jit


@dataclass(frozen=True)
class Band:
    """A banded matrix: output i is `weights[i, :counts[i]]` times the inputs from `starts[i]`."""

    starts: NDArray[np.int64]
    counts: NDArray[np.int64]
    weights: Array

    def reweighted(self, weights: Array) -> "Band":
        return Band(self.starts, self.counts, weights)

    def rows(self, index: Array | slice) -> "Band":
        weights = self.weights[index] if isinstance(index, slice) else self.weights.take(index, 0)
        return Band(self.starts[index], self.counts[index], weights)


def spans(positions: Array, targets: Array, reach: float | Array) -> tuple[Array, Array]:
    """The first of the sorted `positions` within `reach` of each target, and their number."""
    starts = _ranks(read_only(positions), targets - reach, False)
    return starts, _ranks(read_only(positions), targets + reach, True) - starts


def neighbours(positions: Array, targets: Array, reach: float) -> tuple[Band, Array]:
    """Unit weights on the sorted `positions` within `reach` of each target, and their offsets."""
    starts, counts = spans(positions, targets, reach)
    taps = np.arange(counts.max(initial=1))
    inside = taps < counts[:, None]
    offsets = positions.take(starts[:, None] + taps, mode="clip") - targets[:, None]
    return Band(starts, counts, inside.astype(float)), offsets * inside


def gaussian_average(
    positions: Array, targets: Array, width: float, reach: float, normalise: bool = True
) -> Band:
    """Gaussian weights that sum to one at each target, or else peak at one."""
    starts, counts = spans(positions, targets, reach)
    weights = np.zeros((len(targets), counts.max(initial=1)))
    places = read_only(positions, float), read_only(targets, float)
    _gaussian_rows(*places, starts, counts, float(width), normalise, weights)
    return Band(starts, counts, weights)


def interpolation(
    nodes: Array, targets: Array, taps: int, breaks: Array | None = None, centred: bool = False
) -> Band:
    """Lagrange interpolation through `taps` of the distinct, sorted `nodes`; constant outside.

    A stencil never crosses a break, the index of a node that begins a new stretch. At its ends
    the stencil shifts inwards, or if it is `centred`, loses nodes.
    """
    edges = np.concatenate([[0], [] if breaks is None else breaks, [len(nodes)]]).astype(np.int64)
    starts, counts = np.empty((2, len(targets)), np.int64)
    weights = np.zeros((len(targets), taps))
    places = read_only(nodes, float), read_only(targets, float)
    _lagrange(*places, edges, centred, starts, counts, weights)
    return Band(starts, counts, weights)


def apply_band(band: Band, values: Array, axis: int = 0) -> Array:
    """Multiply float `values` by `band` along `axis`."""
    shape = values.shape
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    out = np.empty((*shape[:axis], len(band.starts), *shape[axis + 1 :]), values.dtype)
    source, target = read_only(values).reshape(before, shape[axis], after), out
    is_rolled = after == 1 and before > 4 and band.weights.shape[1] > 2
    if is_rolled:  # to vectorise across the rows
        source = read_only(roll_axes(source[..., 0]))[None]
        target = np.empty((len(band.starts), before), values.dtype)
    (_multiply if source.shape[2] > 1 else _multiply_last)(
        np.ascontiguousarray(band.starts),
        np.ascontiguousarray(band.counts),
        np.ascontiguousarray(band.weights, values.dtype),
        source,
        target.reshape(len(source), len(band.starts), source.shape[2]),
    )
    return roll_axes(target, out=out) if is_rolled else out


def apply_bands(bands: Sequence[Band], values: Array) -> Array:
    """Multiply by one band along each axis."""
    for axis, band in enumerate(bands):
        values = apply_band(band, values, axis)
    return values


def roll_axes(values: Array, count: int = 1, out: Array | None = None) -> Array:
    """A contiguous copy with the first `count` axes moved to the end."""
    first, rest = values.shape[:count], values.shape[count:]
    if out is None:
        out = np.empty(rest + first, values.dtype)
    rows, columns = math.prod(first), math.prod(rest)
    _transpose(read_only(values).reshape(rows, columns), out.reshape(columns, rows))
    return out


def read_only(values: Array, dtype: DTypeLike | None = None) -> Array:
    """Writable and read-only inputs then share one compiled signature."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


@jit
def _multiply(starts: Array, counts: Array, weights: Array, values: Array, out: Array) -> None:
    for b in range(out.shape[0]):
        for i in range(out.shape[1]):
            row, w, start, count = out[b, i], weights[i], starts[i], counts[i]
            for j in range(row.size):
                row[j] = 0
            # Four taps a sweep keep the loop bound by arithmetic, not by stores.
            for k in range(0, count - 3, 4):
                w0, w1, w2, w3 = w[k], w[k + 1], w[k + 2], w[k + 3]
                v0, v1 = values[b, start + k], values[b, start + k + 1]
                v2, v3 = values[b, start + k + 2], values[b, start + k + 3]
                for j in range(row.size):
                    row[j] += w0 * v0[j] + w1 * v1[j] + w2 * v2[j] + w3 * v3[j]
            for k in range(count - count % 4, count):
                w0, v0 = w[k], values[b, start + k]
                for j in range(row.size):
                    row[j] += w0 * v0[j]


@jit
def _multiply_last(starts: Array, counts: Array, weights: Array, values: Array, out: Array) -> None:
    one = np.uint64(1)
    linear = weights.shape[1] == 2 and (counts == 2).all()
    for b in range(out.shape[0]):
        row, target, flat = values[b].reshape(-1), out[b].reshape(-1), weights.reshape(-1)
        if linear:
            for i in range(target.size):
                start = np.uint64(starts[i])
                target[i] = flat[2 * i] * row[start] + flat[2 * i + 1] * row[start + one]
            continue
        for i in range(target.size):
            total, first = out.dtype.type(0), starts[i]
            for k in range(counts[i]):
                total += weights[i, k] * row[np.uint64(first + k)]
            target[i] = total


@jit
def _ranks(positions: Array, targets: Array, after_ties: bool) -> NDArray[np.int64]:
    """As `np.searchsorted`, but each search starts where the last one ended."""
    out, rank = np.empty(len(targets), np.int64), 0
    for i, target in enumerate(targets):
        if i == 0 or not target >= targets[i - 1]:
            rank = np.searchsorted(positions, target)
        while rank < len(positions) and (
            positions[rank] < target or (after_ties and positions[rank] == target)
        ):
            rank += 1
        out[i] = rank
    return out


@jit
def _gaussian_rows(
    x: Array,
    targets: Array,
    starts: Array,
    counts: Array,
    width: float,
    normalise: bool,
    out: Array,
) -> None:
    for i in range(len(targets)):
        is_same = i > 0 and counts[i] == counts[i - 1]
        for k in range(counts[i] if is_same else 0):
            is_same &= x[starts[i] + k] - targets[i] == x[starts[i - 1] + k] - targets[i - 1]
        total = 0.0
        for k in range(counts[i]):
            offset = (x[starts[i] + k] - targets[i]) / width
            out[i, k] = out[i - 1, k] if is_same else math.exp(-0.5 * offset * offset)
            total += out[i, k]
        for k in range(counts[i] if normalise and not is_same else 0):
            out[i, k] /= max(total, 1e-300)


@jit
def _lagrange(
    nodes: Array,
    targets: Array,
    edges: Array,
    centred: bool,
    starts: Array,
    counts: Array,
    out: Array,
) -> None:
    """Targets between the same two nodes share their stencil and its denominators."""
    taps, left, start, count = out.shape[1], -1, 0, 0
    scales = np.empty(taps)
    for i in range(targets.size):
        target, last = min(max(targets[i], nodes[0]), nodes[-1]), left
        if left < 0 or not target >= nodes[left]:
            left = np.searchsorted(nodes, target, side="right") - 1
        while left + 1 < len(nodes) and nodes[left + 1] <= target:
            left += 1
        if left != last:
            start, count = _stencil(left, taps, edges, centred)
            for j in range(count):
                scales[j] = _product(nodes, start, count, j, nodes[start + j])
        starts[i], counts[i] = start, count
        if count == 2:  # loops of a known length are unrolled
            _weigh(nodes, start, 2, target, scales, out, i)
        elif count == 4:
            _weigh(nodes, start, 4, target, scales, out, i)
        else:
            _weigh(nodes, start, count, target, scales, out, i)


@inline
def _weigh(
    nodes: Array, start: int, count: int, target: float, scales: Array, out: Array, row: int
) -> None:
    for j in range(count):
        out[row, j] = _product(nodes, start, count, j, target) / scales[j]


@inline
def _stencil(left: int, taps: int, edges: Array, centred: bool) -> tuple[int, int]:
    stretch = np.searchsorted(edges, left, side="right") if len(edges) > 2 else 1
    low, high = edges[stretch - 1], edges[stretch]
    start = max(left - (taps - 1) // 2, low)
    if centred:
        return start, min(left + taps // 2 + 1, high) - start
    count = min(taps, high - low)
    return min(start, high - count), count


@inline
def _product(nodes: Array, start: int, count: int, without: int, x: float) -> float:
    found = 1.0
    for k in range(count):
        found *= 1.0 if k == without else x - nodes[np.uint64(start + k)]
    return found


@jit
def _transpose(values: Array, out: Array) -> None:
    rows, columns = values.shape
    for i in range(0, rows - 7, 8):
        for j in range(columns):
            for k in range(8):
                out[j, np.uint64(i + k)] = values[np.uint64(i + k), j]
    for i in range(rows - rows % 8, rows):
        for j in range(columns):
            out[j, i] = values[i, j]
