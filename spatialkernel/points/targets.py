"""Where an estimate is wanted: on a grid or at scattered places."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.chunks.parts import Chunks, Region
from .._core.chunks.threads import thread_count
from .._core.crs import box_outline, differ, transform
from .arrays.kernels import RadialKernel
from .arrays.pairs import bounds
from .blocks import Box
from .edges import compact_mass_on_grid, interval_masses, mass_at, polygon_mass_on_grid
from .inputs.templates import Template, cell_step
from .inputs.windows import ObservationWindow

# In standard deviations. Values at the centres of wider cells miss over 0.1% of a point's count.
COARSE = 1.5
_TILE_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Places:
    """Locations in the working plane, in C order of an array of `shape`. They may be NaN."""

    points: Array
    shape: tuple[int, ...]

    def part(self, region: Region) -> "Places":
        points = self.points.reshape(*self.shape, self.points.shape[1])[region]
        return Places(points.reshape(-1, points.shape[-1]), points.shape[:-1])

    @property
    def places(self) -> "Places":
        return self

    @cached_property
    def finite(self) -> Any:
        with np.errstate(invalid="ignore"):
            is_whole = np.isfinite(self.points.sum())
        return slice(None) if is_whole else np.isfinite(self.points).all(axis=1)

    @cached_property
    def box(self) -> Box:
        low, high = bounds(self.points[self.finite])
        return (low, high) if (low <= high).all() else (np.zeros_like(low), np.zeros_like(low))

    def masks(self, window: ObservationWindow) -> list[Array]:
        inside = np.zeros(len(self.points), bool)
        inside[self.finite] = window.contains(self.points[self.finite])
        return [inside.reshape(self.shape)]

    def masses(
        self, window: ObservationWindow, kernel: RadialKernel, masks: list[Array]
    ) -> list[Array]:
        inside = all_of(masks, self.shape)
        if inside.all():
            return [mass_at(window, kernel, self.points).reshape(self.shape)]
        mass = np.ones(self.shape)
        mass[inside] = mass_at(window, kernel, self.points.compress(inside.ravel(), axis=0))
        return [mass]


@dataclass(frozen=True, eq=False)
class CellGrid:
    """Cell centres along x, y and z. Arrays have the reverse order.

    `steps` are signed; None if they are not known, and NaN along a calendar. `warp` is a pair of
    CRSs, the grid's and the working plane's, if those differ. `edges` bound the cells, where that
    is known. If counts are to add up, `averaged` says along which axes cells hold means, and
    `counts_plane` whether the window is made of whole cells there.
    """

    axes: list[Array]
    steps: Array | None
    warp: tuple[Any, Any] | None = None
    edges: Sequence[Array] = ()
    averaged: tuple[bool, ...] = ()
    counts_plane: bool = False

    @classmethod
    def of(cls, template: Template, source: Any, working: Any) -> "CellGrid":
        """`source` is the CRS to assume if the template has none."""
        crs, steps = template.crs or source, [cell_step(axis) for axis in template.axes]
        warp = (crs, working) if differ(crs, working) else None
        if None in steps:
            return cls(template.axes, None, warp)
        pairs = zip(template.axes, np.array(steps), strict=True)
        edges = [at[0] + (np.arange(len(at) + 1) - 0.5) * step for at, step in pairs]
        return cls(template.axes, None if warp else np.array(steps), warp, edges)

    @property
    def is_even(self) -> bool:
        return self.steps is not None and not np.isnan(self.steps).any()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes[::-1])

    def part(self, region: Region) -> "CellGrid":
        axes = [axis[index] for axis, index in zip(self.axes, region[::-1], strict=True)]
        cuts = [index.indices(size) for index, size in zip(region, self.shape, strict=True)][::-1]
        edges = [along[a : b + 1] for along, (a, b, _) in zip(self.edges, cuts, strict=False)]
        return replace(self, axes=axes, edges=edges)

    def coarse_for(self, deviations: Array) -> tuple[bool, ...]:
        return tuple((self.spacing > COARSE * deviations).tolist())

    def averaged_for(self, kernel: RadialKernel) -> tuple[bool, ...]:
        """Also the axes that are coarse for only this one of several kernels."""
        return tuple(
            a or b for a, b in zip(self.averaged, self.coarse_for(kernel.deviations), strict=False)
        )

    def from_plane(self, points: Array) -> Array:
        """Places in the working plane, in the grid's coordinates."""
        if self.warp is None:
            return points
        points = transform(points, *self.warp[::-1])
        if self.warp[0].is_geographic:
            points[:, 0] -= 360 * np.round((points[:, 0] - self.axes[0].mean()) / 360)
        return points

    @cached_property
    def places(self) -> Places:
        mesh = np.meshgrid(*self.axes[::-1], indexing="ij", copy=False)[::-1]
        points = np.stack(mesh, axis=-1).reshape(-1, len(self.axes))
        return Places(transform(points, *self.warp) if self.warp else points, self.shape)

    @cached_property
    def box(self) -> Box:
        """Of the centres, in the working plane."""
        return self._box_of(self.axes)

    @cached_property
    def cover(self) -> Box:
        """Of all the places that the cells' values stand for."""
        return self._box_of(self.edges) if self.averaged else self.box

    def _box_of(self, axes: Sequence[Array]) -> Box:
        low, high = np.array([(axis.min(), axis.max()) for axis in axes]).T
        if self.warp:
            mesh = transform(box_outline(low, high), *self.warp)
            least, greatest = Places(mesh, (len(mesh),)).box
            margin = (greatest - least) / 50  # the mesh's sides bulge between its nodes
            low[:2], high[:2] = least - margin, greatest + margin
        return low, high

    @cached_property
    def spacing(self) -> Array:
        """The mean distance between cells in the working plane."""
        low, high = self._box_of(self.edges) if self.edges else self.box
        return (high - low) / np.maximum(np.array(self.shape[::-1]) - (not self.edges), 1)

    def masks(self, window: ObservationWindow) -> list[Array]:
        """Factors of the array that says which cells are inside the window."""
        return self._middles.places.masks(window) if self.warp else window.masks(self._middles.axes)

    @property
    def _middles(self) -> "CellGrid":
        """A cell that was cut at the window's end keeps its label, which may lie outside."""
        if not any(self.averaged):
            return self
        return replace(self, axes=[(along[:-1] + along[1:]) / 2 for along in self.edges])

    def masses(
        self, window: ObservationWindow, kernel: RadialKernel, masks: list[Array]
    ) -> list[Array]:
        """Factors of the kernel's mass in the window, about the cells inside it."""
        if window.has_no_edge:
            return []
        if (
            kernel.power
            and len(self.axes) == 2
            and not (self.warp or window.wraps or kernel.shear is not None)
        ):
            return [compact_mass_on_grid(window, kernel, self._middles.axes)]
        if self.warp or not kernel.is_separable:
            return self._middles.places.masses(window, kernel, masks)
        spans = {k: self.edges[k] for k, is_mean in enumerate(self.averaged) if is_mean}
        factors = interval_masses(window, kernel, self.axes, spans)
        if window.polygon_edges is not None:
            factors.append(polygon_mass_on_grid(window, kernel, self.axes[:2], self.steps))
        return factors


Target = CellGrid | Places


def all_of(masks: list[Array], shape: tuple[int, ...]) -> Array:
    """The one mask of which these are the factors."""
    return np.broadcast_to(reduce(np.logical_and, masks), shape)


def tiling(shape: tuple[int, ...], least_cells: int = _TILE_CELLS // 2) -> Chunks:
    """Strips of a target, as many for each thread, and none under `least_cells` if several."""
    cells, threads = math.prod(shape), thread_count()
    count = math.ceil(cells / _TILE_CELLS / threads) * threads
    count = max(min(count, cells // least_cells, shape[0]), 1)
    first = np.diff(shape[0] * np.arange(count + 1) // count)
    return (tuple(first.tolist()), *((size,) for size in shape[1:]))


def cell_areas(x: Array, y: Array, crs: Any, working: Any) -> Array:
    """Of cells between these edges, in a working plane."""
    mesh = np.stack(np.meshgrid(x, y), -1)
    corners = transform(mesh.reshape(-1, 2), crs, working).reshape(mesh.shape)
    with np.errstate(invalid="ignore"):
        a, b = corners[1:, 1:] - corners[:-1, :-1], corners[1:, :-1] - corners[:-1, 1:]
        return np.abs(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]) / 2
