"""One-dimensional filters whose outputs share weights, tuned for large images.

Unlike a `separable.Band`, a `Filter` on evenly spaced cells stores its kernel only once.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import jit
from .separable import _read_only, roll_axes

Array = NDArray[Any]

_SHORT_ROW = 16  # cells; shorter rows do not fill the vector registers
_CACHED_ROWS = 64


@dataclass(frozen=True)
class Filter:
    """Output i is scales[i] × Σ weights[offsets[i] + j] × input[j] over starts[i] <= j < stops[i].

    Starts and stops ascend. Inputs past either end count as zero. A filter that `slides` has one
    kernel, which moves one input for each output.
    """

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    offsets: NDArray[np.int64]
    weights: Array
    scales: Array
    slides: bool = False

    def __call__(self, values: Array, axis: int = 0, out: Array | None = None) -> Array:
        """Filter float `values` along `axis`, using the contiguous array `out` if it can."""
        leading, trailing = values.shape[:axis], values.shape[axis + 1 :]
        before, after = math.prod(leading), math.prod(trailing)
        if after < _SHORT_ROW <= before and not self.slides:
            return roll_axes(self(roll_axes(values, axis)), values.ndim - axis)
        if out is None:
            out = np.empty((*leading, len(self.starts), *trailing), values.dtype)
        arrays = (
            self.weights.astype(values.dtype),
            self.scales.astype(values.dtype),
            _read_only(values).reshape(before, -1),
            out.reshape(before, -1),
            after,
        )
        if self.slides and after < _SHORT_ROW:
            _slide(self.starts[0], *arrays)
        else:
            limits = np.maximum(self.starts, 0), np.minimum(self.stops, values.shape[axis])
            _combine_rows(*limits, self.offsets, *arrays)
        return out


@jit
def _combine_rows(
    starts: Array,
    stops: Array,
    offsets: Array,
    weights: Array,
    scales: Array,
    values: Array,
    out: Array,
    length: int,
) -> None:
    """A long filter takes the input rows a group at a time, so that each is fetched once."""
    for b in range(len(out)):
        source, target = values[b], out[b]
        done, unfinished, limit = starts.copy(), 0, 0
        while unfinished < len(starts):
            limit += _CACHED_ROWS if length > 1 else len(source)
            for i in range(unfinished, len(starts)):
                if starts[i] > limit:
                    break
                first = done[i]
                if first == starts[i]:
                    target[i * length : (i + 1) * length] = 0
                done[i] = min(first + ((limit - first) // 8 + 1) * 8, stops[i])
                taps = weights[offsets[i] + first : offsets[i] + max(done[i], first)]
                row = target[i * length : (i + 1) * length]
                _add_taps(row, source[first * length :], length, taps, scales[i])
                if i == unfinished and done[i] == stops[i]:
                    unfinished += 1


@jit
def _slide(
    start: int, weights: Array, scales: Array, values: Array, out: Array, stride: int
) -> None:
    """Filter whole lines at once, as sums of shifted copies."""
    padded = np.zeros(out.shape[1] + (len(weights) - 1) * stride, out.dtype)
    skipped, blank = max(start, 0) * stride, max(-start, 0) * stride
    inside = padded[blank : blank + values.shape[1] - skipped]
    factors = np.empty(out.shape[1], out.dtype)
    for j in range(len(factors)):
        factors[j] = scales[j // stride]
    for b in range(len(out)):
        source, row = values[b, skipped:], out[b]
        for j in range(len(inside)):
            inside[j] = source[j]
        row[:] = 0
        _add_taps(row, padded, stride, weights, out.dtype.type(1))
        for j in range(len(row)):
            row[j] *= factors[j]


@jit
def _add_taps(row: Array, values: Array, stride: int, taps: Array, scale: Any) -> None:
    """row[j] += scale × Σ taps[k] × values[k × stride + j], many taps to each store."""
    s, size, k = np.uint64(stride), np.uint64(len(row)), 0
    if stride == 1 and size == 1:
        total = row.dtype.type(0)
        for k in range(len(taps)):
            total += taps[k] * values[k]
        row[0] += scale * total
        return
    while k + 8 <= len(taps):
        w0, w1, w2, w3, w4, w5, w6, w7 = taps[k : k + 8]
        p0 = np.uint64(k) * s
        p1, p2, p3, p4 = p0 + s, p0 + s + s, p0 + s + s + s, p0 + s + s + s + s
        p5, p6, p7 = p4 + s, p4 + s + s, p4 + s + s + s
        for j in range(size):
            row[j] += scale * (
                w0 * values[p0 + j] + w1 * values[p1 + j] + w2 * values[p2 + j]
                + w3 * values[p3 + j] + w4 * values[p4 + j] + w5 * values[p5 + j]
                + w6 * values[p6 + j] + w7 * values[p7 + j]
            )  # fmt: skip
        k += 8
    while k < len(taps):  # up to three at a time; a missing tap repeats the last with no weight
        k1, k2, zero = min(k + 1, len(taps) - 1), min(k + 2, len(taps) - 1), row.dtype.type(0)
        w0, w1, w2 = taps[k], taps[k1] if k1 > k else zero, taps[k2] if k2 > k1 else zero
        p0, p1, p2 = np.uint64(k) * s, np.uint64(k1) * s, np.uint64(k2) * s
        for j in range(size):
            row[j] += scale * (w0 * values[p0 + j] + w1 * values[p1 + j] + w2 * values[p2 + j])
        k += 3
