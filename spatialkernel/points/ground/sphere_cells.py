"""The cells of a map on the sphere: which of them the window and the map's rim cut, and where."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from ..._core.arrays import Array
from ..._core.chunks.parts import Region
from ..cells import SLIVER, MapCells
from ..grids import ACROSS
from ..targets import COARSE, CellGrid, Places
from .longitudes import in_degrees, on_one_turn
from .sphere_window import SphereWindow
from .world_maps import unprojected

_AT_THE_RIM = 2  # times as long as at the middle of a rounded map
_SLACK = 1e-3  # of a cell
_PROBES, _AGREEMENT = 64, 0.97  # along a side; the share of them that an outline must get right
_WITHIN_A_CELL = np.stack(np.meshgrid(*[np.arange(1, 16, 2) / 16] * 2), -1).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class SphereCells:
    """An even grid. `map.window` is the part of it that shows the `window`, unless that is all."""

    grid: CellGrid
    window: SphereWindow
    map: MapCells

    @classmethod
    def of(cls, grid: CellGrid, window: SphereWindow, crs: Any) -> "SphereCells":
        corner, steps = np.array([(edges[0], edges[1] - edges[0]) for edges in grid.edges]).T
        cells = cls(grid, window, MapCells(corner, steps, grid.warp[0] if grid.warp else crs, crs))
        return replace(cells, map=replace(cells.map, window=cells._outline()))

    def for_counts(self, deviation: float, conserves: bool) -> "SphereCells":
        """Cells count as wholes if they are coarse, or if counts are conserved in a thin window."""
        outline = self.map.window
        is_thin = conserves and outline is not None and 2 * outline.area < ACROSS * outline.length
        stretch = _AT_THE_RIM if self.is_rounded else 1
        is_whole = is_thin or stretch * self.side > COARSE * deviation
        return replace(self, map=replace(self.map, counts_wholes=bool(is_whole)))

    @property
    def side(self) -> float:
        """The longer one, in metres where the grid is true."""
        scale = self.window.radius if self.map.is_in_degrees else 1
        unit = self.map.crs.axis_info[0].unit_conversion_factor
        return float(np.abs(self.map.steps).max() * unit * scale)

    @property
    def is_rounded(self) -> bool:
        corners = np.array([(0, 0), (1, 1), (0, 1), (1, 0)]) * (np.array(self.grid.shape[::-1]) - 1)
        return bool(np.isnan(self._in_degrees(corners + 0.5)).any())

    @property
    def turn(self) -> float:
        """The columns in a turn of longitude; 0 in a projection."""
        return float(360 / abs(self.map.steps[0])) if self.map.is_in_degrees else 0.0

    def place(self, points: Array) -> Array:
        """Longitudes and latitudes, along the last axis, in cell units."""
        at = np.array(self.grid.from_plane(points.reshape(-1, 2)))
        if self.map.is_in_degrees:
            at[:, 0] -= 360 * np.floor((at[:, 0] - self.grid.axes[0].mean()) / 360 + 0.5)
        return ((at - self.map.corner) / self.map.steps).reshape(points.shape)

    def covered(self, region: Region) -> tuple[Places, Array]:
        """The place that each cell stands for, and the share of it that is in the window."""
        centres = on_the_globe(self.grid.part(region))
        if self.map.window is None:
            return centres, centres.masks(self.window)[0].astype(float)
        shares = self.map.shares(region)
        if not self.map.counts_wholes:
            return centres, shares
        j, i = np.nonzero((shares > SLIVER) & (shares < 1 - SLIVER))
        probes = np.column_stack([i + region[1].start, j + region[0].start])[:, None]
        probes = probes + _WITHIN_A_CELL
        inside = shapely.intersects_xy(self.map.window, probes[..., 0], probes[..., 1])
        is_hit = inside.any(axis=1)
        middles = probes[is_hit].mean(axis=1, where=inside[is_hit, :, None])
        points = centres.points.reshape(*centres.shape, 2).copy()
        points[j[is_hit], i[is_hit]] = self._in_degrees(middles)
        return Places(points.reshape(-1, 2), centres.shape), shares

    def _in_degrees(self, places: Array) -> Array:
        at = places * self.map.steps + self.map.corner
        return unprojected(at, self.map.crs, self.map.working_crs)

    def _outline(self) -> Any:
        """A map of a region may have no place for the window's far parts; those are cut off."""
        frame = shapely.box(0, 0, *self.grid.shape[::-1])
        across = (np.arange(_PROBES) + 0.5) / _PROBES
        probes = np.stack(np.meshgrid(across, across), -1).reshape(-1, 2) * self.grid.shape[::-1]
        inside = Places(self._in_degrees(probes), (len(probes),)).masks(self.window)[0]
        whole = self.window.polygon or shapely.box(-180, -90, 180, 90)
        for is_cut in (False, True):
            with suppress(ValueError, shapely.errors.GEOSException):
                shape = whole & self._footprint(frame) if is_cut else whole
                shapes = np.array([shape]), self.map.working_crs
                (outline,) = self.map.to_cells(*shapes, self.grid.shape[1])
                if np.mean(shapely.intersects_xy(outline, *probes.T) == inside) >= _AGREEMENT:
                    is_all = (frame - outline).area < _SLACK
                    return None if is_all else outline.simplify(_SLACK)
        return None

    def _footprint(self, frame: Any) -> Any:
        shapes = np.array([self.map.from_cells(frame.buffer(1, join_style="mitre"))])
        shapes = in_degrees(shapes, self.map.crs, self.map.working_crs, "like")
        return on_one_turn(shapes, self.window.low[0])[0]


def on_the_globe(grid: CellGrid) -> Places:
    """The centres of the cells."""
    mesh = np.stack(np.meshgrid(*grid.axes), -1).reshape(-1, 2)
    return Places(unprojected(mesh, *grid.warp) if grid.warp else mesh, grid.shape)
