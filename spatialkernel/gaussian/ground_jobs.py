"""Smoothing in ground distance as work for the chunk engine."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.arrays.gaussian import AxisKernel, apply_filters
from .._core.chunks.engine import map_windows
from .._core.chunks.windows import Halo, Job, Window
from .._core.metadata import float_dtype
from .arrays.ground_graph import NARROW, ground_diffusion
from .ground import Ground
from .ground_grids import GroundGrid, WindowCells, ground_grid
from .inputs import Image
from .jobs import WIDEST_DIFFUSION, axis_kernel, fill_jointly, smooth_open_cells, window_filters

# Takes planes, of shape (count, rows, columns), and the rows that are wanted.
PlaneSmoother = Callable[[Array, slice], Array]

_LEAST_WEIGHT = 1e-6  # a thousand times the error of a transform or a polynomial
_LEAST_NARROW_WEIGHT = 1e-5  # ten times the dips round a diffused kernel one cell wide
_NARROWEST = 1e-9  # radians: along a dimension that is not smoothed
_GRAPH_BYTES, _NARROW_GRAPH_BYTES = 200, 550  # a cell
_TILE_CELLS, _MOST_TILE_CELLS = 2**21, 2**23
_PLANES_A_TILE = 8  # they share the weights, which cost as much as smoothing several


def smooth_on_ground(
    image: Image, ground: Ground, widths: Mapping[Hashable, float], fill_gaps: bool
) -> Any:
    """`widths` are by dimension: metres along the ground, and any other axis's own units."""
    values, dtype = image.values, float_dtype(image.values.dtype)
    if values.size == 0:
        return values.astype(dtype)
    north, east = (max(widths.get(dim, 0) / ground.radius, _NARROWEST) for dim in ground.dims)
    grid = ground_grid(image, ground, (north, east))
    plane = image.dims.index(ground.dims[0]), image.dims.index(ground.dims[1])
    kernels, halos = {}, dict(zip(plane, grid.halos, strict=True))
    for k in image.grid.keys() - plane:
        kernels[k], halos[k] = axis_kernel(image.grid[k], widths[image.dims[k]], False)
    arrays, scratch = dict(grid.coordinates), grid.scratch_bytes
    if image.barrier is not None:
        _check_barrier(image, kernels, grid)
        arrays["barrier"] = image.barrier
        scratch += _NARROW_GRAPH_BYTES if (grid.typical_rate or 0) < NARROW else _GRAPH_BYTES
    tile = math.prod(min(12 * halos[k].depth(a.size) + 1, a.size) for k, a in image.grid.items())
    job = Job(
        _GroundFill(grid.cells, grid.typical_rate, plane, kernels, tuple(arrays), fill_gaps),
        [dtype],
        tile_cells=max(tile, _TILE_CELLS, min(_PLANES_A_TILE * tile, _MOST_TILE_CELLS)),
        row_cells=tile if grid.typical_rate is None else 0,
        scratch_bytes=scratch,
    )
    inputs = [values, *(np.broadcast_to(array, values.shape) for array in arrays.values())]
    return map_windows(job, inputs, [halos.get(k, Halo()) for k in range(values.ndim)])[0]


def _check_barrier(image: Image, kernels: Mapping[int, AxisKernel], grid: GroundGrid) -> None:
    if changing := [image.dims[k] for k in kernels if image.barrier.shape[k] > 1]:
        raise ValueError(
            f"with a width along the ground, barrier may not change along {changing[0]!r}, which "
            "is smoothed too; smooth along that in a call of its own"
        )
    _check_rate(grid.typical_rate or 0)


def _check_rate(typical_rate: float) -> None:
    if typical_rate > WIDEST_DIFFUSION**2:
        raise ValueError(
            f"with a barrier, the width may be at most {WIDEST_DIFFUSION} cells, not "
            f"{typical_rate**0.5:.0f}; coarsen the data or narrow the kernel"
        )


@dataclass(frozen=True)
class _GroundFill:
    """Filters a window along any other axes, and then each of its planes."""

    cells: Callable[..., WindowCells]
    typical_rate: float | None
    plane: tuple[int, int]
    kernels: Mapping[int, AxisKernel]
    names: tuple[str, ...]  # of the inputs that follow the values
    fill_gaps: bool

    def __call__(self, window: Window) -> None:
        values, *others = window.inputs
        inputs = dict(zip(self.names, others, strict=True))
        barrier = inputs.pop("barrier", None)
        first = (0,) * (values.ndim - 2)
        angles = {name: np.moveaxis(a, self.plane, (-2, -1))[first] for name, a in inputs.items()}
        y, x = (window.positions[k] for k in self.plane)
        cells = self.cells(y=y, x=x, **angles)
        plane = self.plane[::-1] if cells.is_transposed else self.plane
        own = values.shape[plane[1]] - cells.grid.repeats
        if barrier is None:
            smooth = partial(self._smooth, window, cells.grid.means, plane, own)
            fill_jointly(smooth, window, self.fill_gaps, _LEAST_WEIGHT)
            return
        kept = tuple(slice(None) if k in plane else c for k, c in enumerate(window.core))
        means = _RoundBarriers(cells, _planes(barrier[kept], plane, own), self.typical_rate)
        smooth = partial(self._smooth, window, means, plane, own)
        smooth_open_cells(
            lambda cells, _: smooth(cells)[0], window, barrier, self.fill_gaps, means.least_weight
        )

    def _smooth(
        self, window: Window, means: PlaneSmoother, plane: tuple[int, int], own: int, *arrays: Array
    ) -> list[Array]:
        if self.kernels:
            arrays = tuple(apply_filters(window_filters(self.kernels, window), a) for a in arrays)
        rows, columns = (window.core[k] for k in plane)
        wanted = columns if columns.stop <= own else np.arange(columns.start, columns.stop) % own
        batch = [size for k, size in enumerate(arrays[0].shape) if k not in plane]
        stacks = [_planes(a, plane, own) for a in arrays]
        results = (r[..., wanted] for r in _means_of_distinct(means, stacks, rows))
        return [np.moveaxis(r.reshape(*batch, *r.shape[1:]), (-2, -1), plane) for r in results]


def _means_of_distinct(means: PlaneSmoother, stacks: list[Array], rows: slice) -> list[Array]:
    """In one call. Maps mostly share their gaps, and then one plane of weights serves them all."""
    if len(stacks) == 1:
        return [means(stacks[0], rows)]
    values, weights = stacks
    distinct = weights[:1] if (weights == weights[:1]).all() else weights
    totals, weights = np.split(means(np.concatenate([values, distinct]), rows), [len(values)])
    return [totals, np.broadcast_to(weights, totals.shape)]


def _planes(values: Array, plane: tuple[int, int], columns: int) -> Array:
    values = np.moveaxis(values, plane, (-2, -1))[..., :columns]
    return values.reshape(-1, *values.shape[-2:])


class _RoundBarriers:
    """Diffuses each plane between its open cells. Planes with one barrier share a graph."""

    def __init__(self, cells: WindowCells, barriers: Array, typical_rate: float | None) -> None:
        metric = cells.grid.metric()
        rate = typical_rate or metric.typical_rate
        _check_rate(rate)
        self.least_weight = max(_LEAST_NARROW_WEIGHT / max(rate, 1), _LEAST_WEIGHT)
        alike: dict[bytes, list[int]] = {}
        for k, barrier in enumerate(barriers):
            alike.setdefault(np.packbits(barrier).tobytes(), []).append(k)
        opened = ((planes, ~barriers[planes[0]]) for planes in alike.values())
        self._groups = [
            (
                np.ix_(np.array(planes), np.flatnonzero(is_open)),
                ground_diffusion(metric, is_open, rate),
            )
            for planes, is_open in opened
            if is_open.any()
        ]

    def __call__(self, planes: Array, rows: slice) -> Array:
        out = planes.reshape(len(planes), -1).copy()
        for index, diffusion in self._groups:
            out[index] = diffusion(out[index].T).T
        return out.reshape(planes.shape)[:, rows]
