"""Gaussian filters with a full covariance. The kernel spans some of a window's axes."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import fft

from ..._core.arrays import Array
from ..._core.arrays.discrete_gaussian import REACH
from ..._core.arrays.weights import bell_of_squares


def sampled_kernel(precision: Array, radii: Sequence[int]) -> Array:
    """exp(-kᵀPk / 2) on the cells within `radii` of the middle."""
    offsets = np.ix_(*(np.arange(-radius, radius + 1) for radius in radii))
    return bell_of_squares(_quadratic(precision, offsets))


def convolve_even(kernel: Array, core: tuple[slice, ...], *windows: Array) -> list[Array]:
    """Weighted means under a symmetric `kernel` with as many axes as each window, by FFT."""
    radii, shape = [length // 2 for length in kernel.shape], windows[0].shape
    axes = [axis for axis, radius in enumerate(radii) if radius]
    if not axes:
        return [values[core].copy() for values in windows]
    sizes = [fft.next_fast_len(shape[axis] + radii[axis] + 1, real=True) for axis in axes]
    gains, mass = fft.rfftn(kernel, sizes, axes), _mass_inside(kernel, shape, core)
    shifted = tuple(slice(c.start + r, c.stop + r) for c, r in zip(core, radii, strict=True))

    def convolve(values: Array) -> Array:
        spectrum = fft.rfftn(values.astype(float, copy=False), sizes, axes)
        spectrum *= gains
        means = fft.irfftn(spectrum, sizes, axes, overwrite_x=True)[shifted]
        means /= mass
        # Rounding must not make a positive image negative.
        return means.clip(values.min(), values.max(), out=means).astype(values.dtype, copy=False)

    return list(map(convolve, windows))


def convolve_uneven(
    precision: Array, positions: Sequence[Array | None], core: tuple[slice, ...], *windows: Array
) -> list[Array]:
    """Weighted means at any sorted positions, neighbour by neighbour. A batch axis has none."""
    values = np.stack(windows)
    along = {axis: cells for axis, cells in enumerate(positions) if cells is not None}
    widths = np.diag(np.linalg.inv(precision)) ** 0.5
    moves = [
        _moves(cells, core[axis], REACH * width, len(core) - axis)
        for (axis, cells), width in zip(along.items(), widths, strict=True)
    ]
    totals, mass = np.zeros(values[:, *core].shape), np.zeros(())
    for move in product(*moves):
        targets, distances, near = zip(*move, strict=True)
        weights, moved = bell_of_squares(_quadratic(precision, distances)), values
        for axis, cells, is_near in zip(along, targets, near, strict=True):
            weights, moved = weights * is_near, moved.take(cells, axis + 1)
        totals += weights * moved
        mass = mass + weights
    return list((totals / mass).astype(values.dtype))


def _moves(positions: Array, core: slice, reach: float, ndim: int) -> list[tuple[Array, ...]]:
    """For each k: every core cell's kth neighbour, its distance, and whether there is one."""
    here = positions[core]
    starts = positions.searchsorted(here - reach, "left")
    stops = positions.searchsorted(here + reach, "right")
    shape = (-1,) + (1,) * (ndim - 1)
    moves: list[tuple[Array, ...]] = []
    for k in range((stops - starts).max()):
        cells = np.minimum(starts + k, stops - 1)
        distances, is_near = positions[cells] - here, starts + k < stops
        moves.append((cells, distances.reshape(shape), is_near.reshape(shape)))
    return moves


def _quadratic(matrix: Array, vector: Sequence[Array]) -> Any:
    return sum(matrix[i, j] * vector[i] * vector[j] for i, j in np.ndindex(matrix.shape))


def _mass_inside(kernel: Array, shape: tuple[int, ...], core: tuple[slice, ...]) -> Array:
    """The sum of the weights that fall inside the window, for each cell of the core."""
    mass = kernel
    for axis, (length, size, part) in enumerate(zip(kernel.shape, shape, core, strict=True)):
        if length > 1:
            sums = np.insert(mass.cumsum(axis), 0, 0, axis)
            first = length // 2 - np.arange(part.start, part.stop)
            mass = sums.take(first + size, axis, mode="clip") - sums.take(first, axis, mode="clip")
    return mass
