"""Kernels of height 1 averaged over cells, so that each point counts once however wide they are.

Along each axis a cell runs between two neighbouring `edges`, which ascend or descend. With
`power=2`, each point's mean is squared, as a variance needs.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import betaincinv, chdtr, ndtr, ndtri

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.separable import Band, read_only
from .kernels import GRID_REACH
from .lattice import weighing

_SUBPOINTS = 128


def mean_band(nodes: Array, edges: Array, width: float, power: int) -> Band:
    """The filter from the nodes of a lattice of cubic splines to a Gaussian's means in cells."""
    low, high = np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:])
    starts = nodes.searchsorted(low - GRID_REACH * width)
    counts = nodes.searchsorted(high + GRID_REACH * width, "right") - starts
    at = nodes[0] + (nodes[1] - nodes[0]) * (starts[:, None] + np.arange(-2, counts.max() + 2))
    shares = ndtr((high[:, None] - at) / width) - ndtr((low[:, None] - at) / width)
    means = (shares * (width * math.sqrt(2 * math.pi) / (high - low))[:, None]) ** power
    # The series for the spline's inverse, 1 - δ²/6 + δ⁴/36, undoes the spreading.
    weights = means[:, 2:-2] - np.diff(means, 2)[:, 1:-1] / 6 + np.diff(means, 4) / 36
    return Band(starts, counts, weights.clip(0))


def stamp_means(
    points: Array,
    weights: Array | None,
    widths: Array,
    spans: Sequence[tuple[Array, Array]],
    power: int,
) -> Array:
    """Gaussians along the axes, in cells with these (start, end); equal ends give values."""
    shape = [len(start) for start, _ in spans]
    signs = np.array([-1.0 if start[0] > end[-1] else 1.0 for start, end in spans])
    ends = np.zeros((2, len(spans), max(shape)))
    for axis, span in enumerate(spans):
        ends[:, axis, : shape[axis]] = np.multiply(span, signs[axis] / widths[axis])
    out = np.zeros([1, 1, *shape[::-1]][-3:])
    _stamp(read_only(points), weighing(weights), signs / widths, ends[0], ends[1], power, out)
    return out.reshape(shape[::-1])


def bin_means(
    points: Array,
    frames: Array,
    weights: Array | None,
    edges: Sequence[Array],
    kind: int,
    power: int,
) -> Array:
    """Each cell's share of kernels of the power `kind`, from a fixed set of points within each.

    `frames` map the unit kernel to the cells' coordinates: one matrix, or one for each point.
    """
    shape = [len(along) - 1 for along in edges]
    signs = np.array([np.sign(along[-1] - along[0]) for along in edges])
    table = np.zeros((len(edges), max(shape) + 1))
    for axis, along in enumerate(edges):
        table[axis, : len(along)] = along * signs[axis]
    out, offsets = np.zeros(shape[::-1]), unit_draws(len(edges), kind)
    points, frames = read_only(points * signs), read_only(frames * signs[:, None])
    _bin(points, frames, weighing(weights), offsets, table, np.array(shape), power, out.reshape(-1))
    return out


@cache
def unit_draws(ndim: int, kind: int) -> Array:
    """Evenly spread draws from the unit kernel, in opposite pairs."""
    from scipy.stats import qmc

    half = qmc.Sobol(ndim, scramble=False).random(_SUBPOINTS // 2) + 1 / _SUBPOINTS
    half[:, 0] /= 2
    normal = ndtri(np.vstack([half, 1 - half]))
    if kind:
        r2 = (normal**2).sum(axis=1, keepdims=True)
        normal *= np.sqrt(betaincinv(ndim / 2, kind + 1, chdtr(ndim, r2)) / r2)
    return normal


@jit
def _erf(z: float) -> float:
    """Twice the normal mass between 0 and z, which is all of it past the kernel's reach."""
    return math.erf(z / math.sqrt(2)) if abs(z) < GRID_REACH else math.copysign(1.0, z)


@jit
def _stamp(
    points: Array, weights: Array, scale: Array, low: Array, high: Array, power: int, out: Array
) -> None:
    starts, counts = np.zeros(3, np.int64), np.ones(3, np.int64)
    taps = np.ones((3, max(out.shape)))
    for n in range(len(points)):
        for axis in range(len(scale)):
            at, size = points[n, axis] * scale[axis], out.shape[2 - axis]
            first = last = np.searchsorted(high[axis, :size], at - GRID_REACH)
            below = 0.0
            while last < size and low[axis, last] < at + GRID_REACH:
                a, b = low[axis, last] - at, high[axis, last] - at
                if a == b:
                    mean = math.exp(-0.5 * a * a)
                else:
                    below = _erf(a) if last == first else below
                    above = _erf(b)
                    mean, below = (above - below) * math.sqrt(math.pi / 2) / (b - a), above
                taps[axis, last - first] = mean * mean if power > 1 else mean
                last += 1
            starts[axis], counts[axis] = first, last - first
        weight, start = weights[n] if weights.size else 1.0, np.uint64(starts[0])
        for k in range(counts[2]):
            for j in range(counts[1]):
                share = weight * taps[2, k] * taps[1, j]
                layer, row = np.uint64(starts[2] + k), np.uint64(starts[1] + j)
                for i in range(np.uint64(counts[0])):
                    out[layer, row, start + i] += share * taps[0, i]


@jit
def _bin(
    points: Array,
    frames: Array,
    weights: Array,
    offsets: Array,
    edges: Array,
    sizes: Array,
    power: int,
    out: Array,
) -> None:
    cells, hits = np.empty(len(offsets), np.int64), np.zeros(len(out), np.uint8)
    for n in range(len(points)):
        frame, stride = frames[min(n, len(frames) - 1)], 1
        cells[:] = 0
        for axis, size in enumerate(sizes):
            home = np.searchsorted(edges[axis, : size + 1], points[n, axis], "right") - 1
            for q in range(len(offsets)):
                at, cell = points[n, axis], home
                for other in range(len(sizes)):
                    at += frame[axis, other] * offsets[q, other]
                while cell >= 0 and at < edges[axis, cell]:
                    cell -= 1
                while cell < size and at >= edges[axis, cell + 1]:
                    cell += 1
                cells[q] = cells[q] + cell * stride if 0 <= cell < size and cells[q] >= 0 else -1
            stride *= size
        for cell in cells:
            if cell >= 0:
                hits[cell] += 1
        for cell in cells:
            if cell >= 0 and hits[cell]:
                share = hits[cell] / len(offsets)
                out[cell] += (weights[n] if weights.size else 1.0) * share**power
                hits[cell] = 0
