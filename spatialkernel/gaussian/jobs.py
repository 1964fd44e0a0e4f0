"""Gaussian smoothing as work for the chunk engine: along the axes, rotated, or round a barrier."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.arrays.discrete_gaussian import REACH, matched_precision, matched_width, radius
from .._core.arrays.gaps import JointFilter, WindowFilter, smooth_with_gaps
from .._core.arrays.gaussian import AxisKernel, Steps, apply_filters, axis_filters
from .._core.chunks.engine import map_windows
from .._core.chunks.windows import Halo, Job, Window
from .._core.metadata import float_dtype
from .axes import GridAxis

# The smoothed axes, by their place in the array, in the order of the covariance's rows.
Grid = Mapping[int, GridAxis]

_ROW_CELLS = 2**15
_DIFFUSION_REACH = 6  # widths; the mass that goes further is under 1e-8
WIDEST_DIFFUSION = 5000  # cells
# FFTs and polynomials are exact only to rounding, so smaller weights than these mean nothing.
_LEAST_FFT_WEIGHT, _LEAST_DIFFUSED_WEIGHT = 1e-7, 1e-4


def smooth_array(
    values: Any, grid: Grid, covariance: Array, barrier: Any = None, fill_gaps: bool = False
) -> Any:
    """Smooth a NumPy or dask array. `barrier` has as many axes, each as long or of length 1."""
    order = _memory_order(values)
    if order != sorted(order):
        grid = {order.index(k): along for k, along in grid.items()}
        barrier = None if barrier is None else barrier.transpose(order)
        result = smooth_array(values.transpose(order), grid, covariance, barrier, fill_gaps)
        return result.transpose(np.argsort(order))
    if values.size == 0:
        return values.astype(float_dtype(values.dtype))
    arrays, widths = [values], np.sqrt(covariance.diagonal()).tolist()
    is_rotated = np.count_nonzero(covariance) > len(covariance)
    if barrier is not None and is_rotated:
        raise ValueError("barrier does not work with a rotated covariance; give a bandwidth")
    if barrier is not None:
        arrays.append(np.broadcast_to(barrier, values.shape))
        scheme = _diffusion(grid, widths, barrier.shape)
    else:
        scheme = _rotated(grid, covariance) if is_rotated else _separable(grid, widths)
    cells = scheme.tile_cells
    if not isinstance(values, np.ndarray):  # out of core, memory counts for more than halos
        cells = min(cells, 2**21)
    dtype = float_dtype(values.dtype)
    scratch = scheme.scratch_values * dtype.itemsize + scheme.scratch_bytes
    job = Job(partial(scheme.fill, fill_gaps), [dtype], cells, _ROW_CELLS, scratch)
    return map_windows(job, arrays, [scheme.halos.get(k, Halo()) for k in range(values.ndim)])[0]


@dataclass(frozen=True)
class _Scheme:
    """One way to smooth. Scratch memory is for each cell of a padded window."""

    fill: Callable[[bool, Window], None]  # takes `fill_gaps` first
    halos: dict[int, Halo]
    tile_cells: int
    scratch_bytes: int = 0
    scratch_values: int = 5  # of the result's type


def _memory_order(values: Any) -> list[int]:
    """The axes from slowest to fastest in memory: a transposed view need not be copied."""
    strides = values.strides if isinstance(values, np.ndarray) else None
    return sorted(range(values.ndim), key=lambda k: -(abs(strides[k]) or np.inf) if strides else 0)


def _separable(grid: Grid, widths: Sequence[float]) -> _Scheme:
    kernels, halos = {}, {}
    for (k, along), width in zip(grid.items(), widths, strict=True):
        kernels[k], halos[k] = axis_kernel(along, width, len(grid) == 1)
    # Wide kernels have long halos, but need little scratch memory.
    first = min(grid)
    scale = min(max(halos[first].depth(grid[first].size) / 16, 1), 16)
    return _Scheme(partial(_fill_separable, kernels), halos, int(2**20 * scale))


def axis_kernel(along: GridAxis, width: float, is_alone: bool) -> tuple[AxisKernel, Halo]:
    positions = along.axis.positions
    if along.step and width < along.step * along.size / (12 if along.period else 1):
        kernel = AxisKernel.even(matched_width(width / along.step), along.size, is_alone)
        cells = math.ceil(kernel.reach) if kernel.node_step else radius(kernel.width)
        return kernel, Halo(cells=cells, period=along.period)
    steps = np.diff(positions)
    if (steps > 0).any():
        finest = steps[steps > 0].min()
        width = finest * matched_width(width / finest)
    middle = (positions[0] + positions[-1]) / 2
    kernel = AxisKernel.uneven(width, middle, along.spacing)
    if along.period and kernel.node_step and 2 * kernel.reach > along.period:
        return kernel.wrapped(along.period), Halo(positions, cells=along.size)
    return kernel, Halo(positions, kernel.reach, period=along.period)


def window_filters(kernels: Mapping[int, AxisKernel], window: Window) -> list[Steps]:
    extents = zip(window.positions, window.start, window.inputs[0].shape, window.core, strict=True)
    return [axis_filters(kernels[k], *at) if k in kernels else [] for k, at in enumerate(extents)]


def _fill_separable(kernels: Mapping[int, AxisKernel], fill_gaps: bool, window: Window) -> None:
    smooth = partial(apply_filters, window_filters(kernels, window))
    smooth_with_gaps(smooth, window.inputs[0], window.core, window.outputs[0], fill_gaps)


def _rotated(grid: Grid, covariance: Array) -> _Scheme:
    widths = np.sqrt(np.diag(covariance))
    _refuse_many_turns(grid, widths)
    signs = np.array([along.sign for along in grid.values()])
    order = np.ix_(*[np.argsort(list(grid))] * 2)
    covariance = covariance * np.outer(signs, signs)
    if not all(along.step for along in grid.values()):
        halos = {
            k: Halo(along.axis.positions, REACH * width, period=along.period)
            for (k, along), width in zip(grid.items(), widths, strict=True)
        }
        fill = partial(_fill_rotated_uneven, np.linalg.inv(covariance[order]))
        return _Scheme(fill, halos, 2**17, 128)
    steps = np.array([along.step for along in grid.values()])
    halos = {
        k: Halo(cells=radius(w if along.period else min(w, along.size)), period=along.period)
        for (k, along), w in zip(grid.items(), widths / steps, strict=True)
    }
    radii = {k: halos[k].cells for k in sorted(grid)}
    precision = matched_precision((covariance / np.outer(steps, steps))[order])
    cells = np.clip(math.prod(16 * r for r in radii.values()), 2**20, 2**23)
    return _Scheme(partial(_fill_rotated, precision, radii), halos, int(cells), 56)


def _fill_rotated(
    precision: Array, radii: Mapping[int, int], fill_gaps: bool, window: Window
) -> None:
    from .arrays.rotated import convolve_even, sampled_kernel

    values = window.inputs[0]
    kernel = sampled_kernel(precision, [min(r, values.shape[k] - 1) for k, r in radii.items()])
    kernel = np.expand_dims(kernel, [k for k in range(values.ndim) if k not in radii])
    fill_jointly(partial(convolve_even, kernel, window.core), window, fill_gaps, _LEAST_FFT_WEIGHT)


def _fill_rotated_uneven(precision: Array, fill_gaps: bool, window: Window) -> None:
    from .arrays.rotated import convolve_uneven

    fill_jointly(
        partial(convolve_uneven, precision, window.positions, window.core), window, fill_gaps
    )


def fill_jointly(
    smooth: JointFilter, window: Window, fill_gaps: bool, least_weight: float = 0.0
) -> None:
    """For a filter whose weights are costly: one set serves the values and their gaps."""

    def alone(cells: Array, _: Array | None) -> Array:
        return smooth(cells)[0]

    values, out = window.inputs[0], window.outputs[0]
    smooth_with_gaps(alone, values, window.core, out, fill_gaps, least_weight, smooth)


def _diffusion(grid: Grid, widths: Sequence[float], barrier_shape: tuple[int, ...]) -> _Scheme:
    _refuse_many_turns(grid, widths)
    halos, variances = {}, {}
    for (k, along), width in zip(grid.items(), widths, strict=True):
        positions = along.step * np.arange(along.size) if along.step else along.axis.positions
        seam = [positions[0] + along.period] if along.period else []
        finest = np.diff(np.append(positions, seam)).min(initial=np.inf)
        if width > WIDEST_DIFFUSION * finest:
            raise ValueError(
                f"with a barrier, the width ({width:g}) may be at most {WIDEST_DIFFUSION} times "
                f"the smallest step of {along.axis.dim!r} ({finest:g}); drop repeated "
                "coordinates, coarsen the data or narrow the kernel"
            )
        variances[k] = float(width / finest) ** 2
        halos[k] = Halo(
            positions / width, _DIFFUSION_REACH, 4, along.period and along.period / width
        )
    shared = [k for k, size in enumerate(barrier_shape) if size == 1 and k not in grid]
    cells = math.prod(8 * halos[k].depth(along.size) for k, along in grid.items())
    fill = partial(_fill_diffused, shared, variances)
    return _Scheme(fill, halos, int(np.clip(cells, 2**20, 2**22)), 120 * len(grid))


def _fill_diffused(
    shared: Sequence[int], variances: Mapping[int, float], fill_gaps: bool, window: Window
) -> None:
    """Along the `shared` axes the barrier is the same, so their slices share one graph."""
    from .arrays.barriers import grid_diffusion

    values, barrier = window.inputs
    walls = barrier[tuple(slice(1 if k in shared else None) for k in range(values.ndim))]
    diffusion = grid_diffusion(~walls, window.positions, variances)
    last = range(-len(shared), 0)

    def smooth(cells: Array, _: Array | None) -> Array:
        cells = np.moveaxis(cells, shared, last)
        diffused = diffusion(cells.reshape(walls.size, -1)).reshape(cells.shape)
        return np.moveaxis(diffused, last, shared)[window.core]

    smooth_open_cells(smooth, window, barrier, fill_gaps, _LEAST_DIFFUSED_WEIGHT)


def smooth_open_cells(
    smooth: WindowFilter, window: Window, barrier: Array, fill_gaps: bool, least_weight: float
) -> None:
    """Fill the window's output, which is NaN in the barrier."""
    values, out = window.inputs[0], window.outputs[0]
    # Nothing flows out of a barrier, so any ordinary value may stand in it.
    stand_in = values.flat[np.argmax(np.isfinite(values) & ~barrier)]
    values = np.where(barrier, stand_in, values)
    smooth_with_gaps(smooth, values, window.core, out, fill_gaps, least_weight)
    out[barrier[window.core]] = np.nan


def _refuse_many_turns(grid: Grid, widths: Sequence[float] | Array) -> None:
    for along, width in zip(grid.values(), widths, strict=True):
        if along.period and width > along.period / 2:
            raise ValueError(
                f"with a barrier or a rotated kernel, the width ({width:g}) may be at most half "
                f"the period of {along.axis.dim!r} ({along.period:g}); narrow the kernel"
            )
