"""The cells of a finished map, and what they count for in polygons."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from .._core.arrays import Array
from .._core.chunks.parts import Region
from .._core.crs import as_crs
from .arrays.polygons import coverage, integrate_cells
from .ground.longitudes import cut_at_the_seam, in_degrees, on_one_turn
from .ground.world_maps import areas_on_globe
from .inputs.space import PLANE, as_numbers
from .inputs.templates import Template, cell_step
from .inputs.windows import edges_of, owned_edges, repaired, reprojected
from .targets import cell_areas

_EQUAL_AREA = "EPSG:6933"
FILL_REACH = 8  # in cells
SLIVER = 1e-9  # of a cell


@dataclass(frozen=True)
class MapCells:
    """The geometry of a map. Cell (j, i) spans (i, i + 1) × (j, j + 1) in cell units.

    `window` is in those units. Cells that it cuts have the value at their centres, or none; or if
    they count as wholes, the count within the window over their whole area.
    """

    corner: Array
    steps: Array
    crs: Any
    working_crs: Any  # in which the values are per unit area, if it is another
    window: Any = None
    counts_wholes: bool = False

    def areas(self, region: Region) -> Any:
        if self.working_crs is None:
            return abs(self.steps.prod())
        ends = zip(region[::-1], self.steps, self.corner, strict=True)
        x, y = (np.arange(part.start, part.stop + 1) * step + at for part, step, at in ends)
        if self.working_crs.is_geographic:
            return areas_on_globe(x, y, self.crs, self.working_crs)
        if self.is_in_degrees:
            x = np.arange(2) * self.steps[0] if self.working_crs == _EQUAL_AREA else x  # as at 0°
            y = y.clip(-90, 90)
        return cell_areas(x, y, self.crs, self.working_crs)

    @property
    def is_in_degrees(self) -> bool:
        return self.crs is not None and bool(self.crs.is_geographic)

    def goes_round(self, columns: int) -> bool:
        return self.is_in_degrees and abs(columns - 360 / abs(self.steps[0])) < 0.1

    def shares(self, region: Region) -> Array:
        """How much of each cell is in the window."""
        (top, rows), (left, columns) = ((part.start, part.stop - part.start) for part in region)
        return coverage(edges_of(self.window) - (left, top, left, top), columns, rows)

    def counts(self, values: Array, region: Region) -> Array:
        """What each cell would hold if all of it were like its part in the window."""
        values = values.astype(float)
        if self.window is not None:
            shares = self.shares(region)
            j, i = np.nonzero((shares > SLIVER) & (shares < 1 - SLIVER))
            if self.counts_wholes:
                values[:, j, i] /= shares[j, i]
            else:
                centres = i + region[1].start + 0.5, j + region[0].start + 0.5
                is_out = ~shapely.intersects_xy(self.window, *centres)
                _fill(values, j[is_out], i[is_out])
        values *= self.areas(region)
        np.copyto(values, 0, where=~np.isfinite(values))
        return values

    def to_cells(self, shapes: Array, crs: Any, columns: int) -> Array:
        """Valid polygons, from any CRS. Longitudes a turn apart are one place."""
        if self.is_in_degrees:
            west = self.corner[0] + min(self.steps[0] * columns, 0)
            shapes = on_one_turn(in_degrees(shapes, crs, self.crs, "polygons"), west)
        else:
            if self.working_crs is not None and self.working_crs.is_geographic:
                shapes, crs = cut_at_the_seam(shapes, crs, self.crs, "polygons")
            shapes = repaired(reprojected(shapes, crs, self.crs, "polygons"))
        return shapely.transform(shapes, lambda points: (points - self.corner) / self.steps)

    def from_cells(self, shapes: Array) -> Array:
        return shapely.transform(shapes, lambda points: points * self.steps + self.corner)

    def in_window(self, shapes: Array) -> Array:
        """The parts of some polygons, in cell units, that count."""
        if self.window is None:
            return shapes
        shapely.prepare(self.window)
        cut = ~shapely.contains_properly(self.window, shapes)
        shapes = shapes.copy()
        shapes[cut] = shapely.intersection(shapes[cut], self.window)
        return shapes


def _fill(values: Array, j: Array, i: Array) -> None:
    """Give these cells, where they are missing, the mean of the nearest that are not."""
    offsets = np.mgrid[-FILL_REACH : FILL_REACH + 1, -FILL_REACH : FILL_REACH + 1].reshape(2, -1)
    distances, found = (offsets**2).sum(axis=0), values[:, j, i]
    for distance in np.unique(distances[distances <= FILL_REACH**2])[1:]:
        if not len(todo := np.flatnonzero(np.isnan(found).any(axis=0))):
            break
        rows, columns = offsets[:, None, distances == distance] + [j[todo, None], i[todo, None]]
        on_map = (
            (rows >= 0) & (rows < values.shape[1]) & (columns >= 0) & (columns < values.shape[2])
        )
        near = np.where(on_map, values[:, rows * on_map, columns * on_map], np.nan)
        with np.errstate(invalid="ignore"):
            means = np.nansum(near, axis=-1) / np.isfinite(near).sum(axis=-1)
        found[:, todo] = np.where(np.isnan(found[:, todo]), means, found[:, todo])
    values[:, j, i] = found


@dataclass(frozen=True)
class MapStack:
    """Maps as one array (map, y, x). An integral over the plane times `scales` is a count."""

    values: Any
    scales: Array
    labels: pd.Index | None
    cells: MapCells


def read_maps(raster: Any, variable: str = "estimate") -> MapStack:
    if isinstance(raster, xr.Dataset) and variable in raster:
        raster = raster[variable]
    if not isinstance(raster, xr.DataArray):
        raise TypeError(f"raster is a {type(raster).__name__}; give a map from intensity")
    template = Template.read(raster, PLANE, "raster")
    data = raster.transpose(..., *template.dims[::-1])
    others = [data.get_index(dim) for dim in data.dims[:-2]]
    labels = pd.MultiIndex.from_product(others) if len(others) > 1 else next(iter(others), None)
    values = data.data.reshape(-1, *data.shape[-2:])
    return MapStack(values, _scales(data), labels, _cells(raster, template))


def _scales(data: xr.DataArray) -> Array:
    """The time or depth that each map stands for, over the volume that its values are per."""
    scales = xr.DataArray(np.ones(data.shape[:-2]), dims=data.dims[:-2])
    steps = [step for name, step in data.coords.items() if str(name).endswith("_step")]
    dates = [data[dim] for dim in data.dims[:-2] if data[dim].dtype.kind == "M"]
    if steps:
        scales = scales * steps[0].variable
    elif dates and len(dates[-1]) > 1 and "s-1" in str(data.attrs.get("units")):
        seconds = np.abs(np.gradient(as_numbers(dates[-1].values)))
        scales = scales * xr.Variable(dates[-1].dims, seconds)
    return scales.values.ravel() / float(data.attrs.get("unit_volume", 1))


def _cells(raster: xr.DataArray, template: Template) -> MapCells:
    steps = [
        raster[dim].attrs.get("step") if len(axis) == 1 else cell_step(axis)
        for dim, axis in zip(template.dims, template.axes, strict=True)
    ]
    if None in steps:
        raise ValueError(
            f"raster has the sizes {dict(raster.sizes)}; give at least 2 × 2 evenly spaced cells"
        )
    corner = np.array([axis[0] for axis in template.axes]) - np.array(steps) / 2
    working = as_crs(raster.attrs.get("working_crs"), "attrs['working_crs']")
    if working is None and template.crs is not None and template.crs.is_geographic:
        working = as_crs(_EQUAL_AREA, "crs")
    cells = MapCells(corner, np.array(steps), template.crs, working)
    if (window := window_of(raster)) is None:
        return cells
    (shape,) = cells.to_cells(*window, len(template.axes[0]))
    return replace(cells, window=shape, counts_wholes=raster["window"].attrs["cells"] == "whole")


def window_of(raster: xr.DataArray | xr.Dataset) -> tuple[Array, Any] | None:
    """The window that a map carries, as an array of one shape, and its CRS."""
    attrs = raster["window"].attrs if "window" in raster.coords else {}
    if "wkt" not in attrs:
        return None
    return shapely.from_wkt([attrs["wkt"]]), as_crs(attrs.get("wkt_crs"), "window")


def counts_in(counts: Array, region: Region, shapes: Array) -> Array:
    """For each polygon and each map, the sum of the cells by the shares of them that it covers."""
    (top, bottom), (left, right) = ((part.start, part.stop) for part in region)
    running = np.pad(counts.cumsum(axis=2), [(0, 0), (0, 0), (1, 0)])
    boxes = shapely.bounds(shapes)
    near = np.flatnonzero(
        ((boxes[:, :2] < (right, bottom)) & (boxes[:, 2:] > (left, top))).all(axis=1)
    )
    edges, owners = owned_edges(shapes[near])
    each = np.split(edges - (left, top, left, top), owners.searchsorted(np.arange(1, len(near))))
    found = np.zeros((len(shapes), len(counts)))
    for k, own in zip(near, each, strict=False):
        found[k] = [integrate_cells(own, layer) for layer in running]
    return found if (counts < 0).any() else found.clip(0)
