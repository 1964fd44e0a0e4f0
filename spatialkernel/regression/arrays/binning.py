"""Linear binning of scattered values onto an even grid, and their noise."""

from collections.abc import Sequence

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.separable import apply_bands, gaussian_average, read_only
from .blend import blended_fits
from .ladder import FAST, Ladder
from .sample import Observations, empty_fields
from .slabs import from_slabs, zero_slabs

_PILOT_POINTS = 30  # under the kernel whose residuals measure the noise
_NOISE_POINTS = 600  # over which they are averaged


def bin_points(
    coordinates: Sequence[Array],
    values: Array,
    extra: Array | None,
    grids: Sequence[Array],
    start: float,
) -> Array:
    """By (sum, *bins): weights, weighted values, and weighted `extra` or else squared values.

    `start` is taken from each value first.
    Points with a missing coordinate or value, or outside the grids, are left out.
    """
    shape = np.array([len(grid) for grid in grids])
    frame = np.array([(grid[0], (len(grid) - 1) / (grid[-1] - grid[0])) for grid in grids])
    sums = np.zeros((shape.prod(), 3))
    *points, values, third = (
        read_only(np.asarray(a, float))
        for a in (*coordinates, values, values[:0] if extra is None else extra)
    )
    _bin(tuple(points), values, third, start, frame, shape, sums)
    return np.ascontiguousarray(sums.T).reshape(3, *shape)


def residual_variance(sums: Array) -> Array:
    """The local variance of single values about a narrow local linear fit."""
    weights, values, squares = sums
    count, bins = weights.ndim, [np.arange(float(size)) for size in weights.shape]
    if not weights.any():
        return np.zeros_like(weights)
    density = (weights**2).sum() / weights.sum() - (2 / 3) ** count  # as a typical point sees it
    density = max(density, weights.mean())

    def width(points: float) -> float:
        return max((points / density) ** (1 / count) / np.sqrt(4 * np.pi), 0.7)

    ladders = [Ladder((width(_PILOT_POINTS),), 1.0, precision=FAST._replace(nodes_a_width=np.inf))]
    core = tuple(slice(0, size) for size in weights.shape)
    data = Observations(ladders * count, bins, core, empty_fields(3, weights.shape, weights.dtype))
    for which, field in enumerate((values, weights, weights)):
        data.field(which)[...] = field
    fit = blended_fits(data, zero_slabs(count, data.shape, data.dtype), 1, [data.orders()])
    pilot, error = (np.nan_to_num(from_slabs(fit, k, np.empty_like(weights))) for k in (0, 1))
    # A Gaussian kernel's weight on its own point is 2^(d/2) times the fit's variance.
    freedom = weights * (1 - (2 * 2 ** (count / 2) - 1) * error**2)
    residuals = (squares - 2 * pilot * values + pilot**2 * weights).clip(0)
    useful = freedom > 0.3 * weights
    pools = [gaussian_average(x, x, width(_NOISE_POINTS), 3 * width(_NOISE_POINTS)) for x in bins]
    top, bottom = (apply_bands(pools, part * useful) for part in (residuals, freedom))
    overall = residuals.sum() / max(freedom.clip(0).sum(), 1)
    prior = 0.01 * density  # where points are too sparse to tell, the overall variance stands in
    return (top + prior * overall * (bottom < prior)) / (bottom + prior * (bottom < prior))


@jit
def _bin(
    points: tuple[Array, ...],
    values: Array,
    extra: Array,
    start: float,
    frame: Array,
    shape: Array,
    sums: Array,
) -> None:
    count, flat = len(points), sums.reshape(-1)
    shares, strides = np.empty(count), np.ones(count, np.int64)
    for axis in range(count - 2, -1, -1):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    for i in range(values.size):
        value = values[i] - start
        third = extra[i] if extra.size else value * value
        first, inside = 0, abs(value) < np.inf and abs(third) < np.inf
        for axis in range(count):
            place = (points[axis][i] - frame[axis, 0]) * frame[axis, 1]
            inside &= -1e-6 < place < shape[axis] - 1 + 1e-6
            below = min(int(place), shape[axis] - 2) if inside else 0
            shares[axis] = min(max(place - below, 0.0), 1.0)
            first += below * strides[axis]
        if not inside:
            continue
        for corner in range(1 << count):
            at, weight = first, 1.0
            for axis in range(count):
                upper = corner >> axis & 1
                at += upper * strides[axis]
                weight *= shares[axis] if upper else 1 - shares[axis]
            flat[np.uint64(3 * at)] += weight
            flat[np.uint64(3 * at + 1)] += weight * value
            flat[np.uint64(3 * at + 2)] += weight * third
