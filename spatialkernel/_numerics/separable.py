"""Separable filters: one banded matrix for each axis, on even or uneven coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import jit

Array = NDArray[Any]


@dataclass(frozen=True)
class Band:
    """A banded matrix: output i is `weights[i, :counts[i]]` times the inputs from `starts[i]`."""

    starts: NDArray[np.int64]
    counts: NDArray[np.int64]
    weights: Array

    def reweighted(self, weights: Array) -> "Band":
        return Band(self.starts, self.counts, weights)

    def rows(self, index: Array | slice) -> "Band":
        return Band(self.starts[index], self.counts[index], self.weights[index])

    def support(self) -> NDArray[np.int64]:
        """The sorted inputs that any output reads."""
        stops = self.starts + self.counts
        size = int(stops.max(initial=0)) + 1
        opened = np.bincount(self.starts, minlength=size) - np.bincount(stops, minlength=size)
        return np.flatnonzero(np.cumsum(opened))

    def within(self, inputs: Array) -> "Band":
        """The same matrix for an array holding only `inputs`, a sorted superset of the support."""
        return Band(np.searchsorted(inputs, self.starts), self.counts, self.weights)


def neighbours(positions: Array, targets: Array, reach: float) -> tuple[Band, Array]:
    """Unit weights on the sorted `positions` within `reach` of each target, and their offsets."""
    starts = np.searchsorted(positions, targets - reach, side="left")
    counts = np.searchsorted(positions, targets + reach, side="right") - starts
    taps = np.arange(counts.max(initial=1))
    inside = taps < counts[:, None]
    offsets = positions.take(starts[:, None] + taps, mode="clip") - targets[:, None]
    return Band(starts, counts, inside.astype(float)), offsets * inside


def apply_band(band: Band, values: Array, axis: int = 0) -> Array:
    """Multiply float `values` by `band` along `axis`. The last axis costs two transpositions."""
    shape = values.shape
    before, after = int(np.prod(shape[:axis])), int(np.prod(shape[axis + 1 :]))
    if after == 1 and before > 1:
        return roll_axes(apply_band(band, roll_axes(values, axis)))
    out = np.empty((before, len(band.starts), after), values.dtype)
    _multiply(
        np.ascontiguousarray(band.starts),
        np.ascontiguousarray(band.counts),
        np.ascontiguousarray(band.weights, values.dtype),
        _read_only(values).reshape(before, shape[axis], after),
        out,
    )
    return out.reshape(*shape[:axis], len(band.starts), *shape[axis + 1 :])


def apply_bands(bands: Sequence[Band], values: Array) -> Array:
    """Multiply by one band along each axis."""
    for axis, band in enumerate(bands):
        values = apply_band(band, values, axis)
    return values


def roll_axes(values: Array, count: int = 1) -> Array:
    """A contiguous copy with the first `count` axes moved to the end."""
    first, rest = values.shape[:count], values.shape[count:]
    out = np.empty((int(np.prod(rest)), int(np.prod(first))), values.dtype)
    _transpose(_read_only(values).reshape(out.shape[::-1]), out)
    return out.reshape(rest + first)


def _read_only(values: Array) -> Array:
    """Writable and read-only inputs then share one compiled signature."""
    view = np.ascontiguousarray(values).view()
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
def _transpose(values: Array, out: Array) -> None:
    rows, columns = values.shape
    for i in range(0, rows - 7, 8):
        for j in range(columns):
            for k in range(8):
                out[j, np.uint64(i + k)] = values[np.uint64(i + k), j]
    for i in range(rows - rows % 8, rows):
        for j in range(columns):
            out[j, i] = values[i, j]
