"""The observation window: a box, or a polygon times an interval of the third axis."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
import xarray as xr

from ..._core.arrays import Array
from ..._core.crs import differ, transform
from ..._core.decoding import decoded
from ..arrays.outline import Outline
from ..blocks import Box, in_box
from .space import PLANE, Space
from .templates import Template, cell_step

_SEGMENTS = 256  # to the window's width, so that its straight edges bend in another CRS
_SLACK = 2e-6  # of the width: more than those segments cut off


@dataclass(frozen=True, eq=False)
class ObservationWindow:
    """Its boundary is inside, and so are points within `slack` of a polygon's.

    If it `wraps`, its last axis is a circle.
    """

    low: Array
    high: Array
    polygon_edges: Array | None = None
    slack: float = 0.0
    wraps: bool = field(default=False, kw_only=True)

    def ends(self, axis: int) -> tuple[float, float]:
        """Where kernels are cut along an axis."""
        is_circle = self.wraps and axis == len(self.low) - 1
        return (-np.inf, np.inf) if is_circle else (self.low[axis], self.high[axis])

    @property
    def has_no_edge(self) -> bool:
        return bool(np.isinf([self.ends(axis) for axis in range(len(self.low))]).all())

    @cached_property
    def in_plane(self) -> "ObservationWindow":
        """Without its ends along the third axis."""
        return replace(self, low=np.r_[self.low[:2], -np.inf], high=np.r_[self.high[:2], np.inf])

    @cached_property
    def off_plane(self) -> "ObservationWindow":
        """With only those ends."""
        low, high = np.r_[-np.inf, -np.inf, self.low[2:]], np.r_[np.inf, np.inf, self.high[2:]]
        return ObservationWindow(low, high, wraps=self.wraps)

    @property
    def thickness(self) -> float:
        """Twice a polygon's area over its perimeter, which is the width of a strip."""
        if self.polygon_edges is None:
            return np.inf
        perimeter = np.hypot(*(self.edges[:, 2:] - self.edges[:, :2]).T).sum()
        return float(2 * self.volume / (self.high - self.low)[2:].prod() / perimeter)

    @cached_property
    def edges(self) -> Array:
        """Of the first two axes."""
        if self.polygon_edges is not None:
            return self.polygon_edges
        return edges_of(shapely.box(*self.low[:2], *self.high[:2]))

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.edges)

    @property
    def volume(self) -> float:
        sides = self.high - self.low
        if self.polygon_edges is None:
            return float(sides.prod())
        x0, y0, x1, y1 = (self.edges - np.tile(self.low[:2], 2)).T
        return float((x0 + x1) @ (y1 - y0) / 2 * sides[2:].prod())

    def contains(self, points: Array) -> Array:
        """Of finite points."""
        if self.polygon_edges is None:
            inside = in_box(points, self.low, self.high)
            return np.ones(len(points), bool) if inside is None else inside
        inside = self.outline.contains(points)
        if self.slack and not inside.all():
            near = points[~inside, :2]
            moves = self.slack * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
            inside[~inside] = np.any([self.outline.contains(near + move) for move in moves], axis=0)
        for axis in range(2, len(self.low)):
            inside &= (points[:, axis] >= self.low[axis]) & (points[:, axis] <= self.high[axis])
        return inside

    def masks(self, axes: list[Array]) -> list[Array]:
        """Arrays that broadcast to a grid, and whose product says which cells are inside."""
        masks = [(at >= self.low[k]) & (at <= self.high[k]) for k, at in enumerate(axes)]
        masks = [along(mask, k) for k, mask in enumerate(masks)]
        if self.polygon_edges is not None:
            masks[:2] = [self.outline.contains_grid(axes[0], axes[1])]
        return masks


def along(values: Array, axis: int) -> Array:
    """A vector shaped to broadcast along axis x, y or z of a grid."""
    return values.reshape(-1, *[1] * axis)


def edges_of(polygons: Any) -> Array:
    """Rows (x0, y0, x1, y1) with the inside on the left."""
    return owned_edges(polygons)[0]


def owned_edges(polygons: Any) -> tuple[Array, Array]:
    """Those rows, and which of the polygons each belongs to."""
    parts, owners = shapely.get_parts(shapely.orient_polygons(polygons), return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    is_edge = ring[:-1] == ring[1:]
    return np.hstack([corners[:-1], corners[1:]])[is_edge], owners[part[ring[1:][is_edge]]]


@dataclass(frozen=True)
class WindowLimits:
    """What a user said of the window. NaN marks the ends that the points are to supply."""

    low: Array
    high: Array
    polygon: Any = None
    crs: Any = None
    slack: float = 0.0
    wraps: bool = False

    @property
    def is_complete(self) -> bool:
        return not np.isnan(self.low).any()

    @property
    def has_plane(self) -> bool:
        return len(self.low) > 1 and not np.isnan(self.low[:2]).any()

    def shape(self) -> Any:
        """The window in the first two axes."""
        return self.polygon or shapely.box(*self.low[:2], *self.high[:2])

    def to_crs(self, source: Any, target: Any) -> "WindowLimits":
        """`source` applies if the window has no CRS of its own."""
        source = self.crs or source
        if not differ(source, target):
            return self
        if not self.has_plane:
            if not np.isnan(self.low[:2]).all():
                raise ValueError("window limits only one of x and y; limit both, or neither")
            return self
        polygon = reprojected(self.shape(), source, target, "window")
        limits = _with_polygon(self.low, self.high, dissolved(polygon, "window"), target)
        size = (limits.high - limits.low)[:2].max()
        return replace(limits, slack=_SLACK * size, wraps=self.wraps)

    def window(self, box: Box | None = None) -> ObservationWindow:
        """Ends that are not given come from `box`, and are infinite without it."""
        low, high = box or (-np.inf, np.inf)
        edges = None if self.polygon is None else edges_of(self.polygon)
        is_open = np.isnan(self.low)
        low, high = np.where(is_open, low, self.low), np.where(is_open, high, self.high)
        return ObservationWindow(low, high, edges, self.slack, wraps=self.wraps)


def reprojected(shapes: Any, source: Any, target: Any, argument: str) -> Any:
    if not differ(source, target):
        return shapes
    # Cutting up the edges of an invalid polygon can leave only its outline.
    shapes = repaired(np.ravel(shapes)).reshape(np.shape(shapes))[()]
    corners = shapely.total_bounds(shapes)
    shapes = shapely.segmentize(
        shapes, np.fmax((corners[2:] - corners[:2]).max(), 1e-9) / _SEGMENTS
    )
    shapes = shapely.transform(shapes, lambda points: transform(points, source, target))
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise ValueError(f"{argument} does not fit the CRS {target.name!r}; check its own CRS")
    return shapes


def dissolved(shapes: Any, argument: str) -> Any:
    """The valid union of some polygons."""
    shapes = np.ravel(shapes)
    shapes = shapes[~(shapely.is_missing(shapes) | shapely.is_empty(shapes))]
    shapes = repaired(shapes[shapely.get_dimensions(shapes) == 2])
    union = shapes[0] if len(shapes) == 1 else shapely.union_all(shapes)
    if not 0 < union.area < np.inf:
        raise ValueError(f"{argument} has no area; give one or more polygons")
    return union


def repaired(shapes: Array) -> Array:
    """Valid polygons or multipolygons."""
    bad = ~shapely.is_valid(shapes) | (shapely.get_type_id(shapes) == 7)
    shapes = shapes.copy()
    shapes[bad] = shapely.make_valid(shapes[bad], method="structure", keep_collapsed=False)
    shapes[bad] = shapely.buffer(shapes[bad], 0)
    return shapes


def shapes_of(value: Any) -> tuple[Array, Any] | None:
    """The geometries and the CRS of a shapely or geopandas object; None for anything else."""
    if isinstance(value, xr.DataArray) and value.ndim > 1 and value.size > 6:
        return _mask_shapes(value)
    value = value.compute() if hasattr(value, "npartitions") else value
    if hasattr(type(value), "total_bounds"):
        return np.asarray(getattr(value, "geometry", value)), value.crs
    shapes = np.ravel(np.array(value, object))
    return (shapes, None) if len(shapes) and shapely.is_geometry(shapes).all() else None


def _mask_shapes(mask: xr.DataArray) -> tuple[Array, Any]:
    """Polygons around the cells of a raster that are neither 0 nor missing."""
    from rasterio.features import shapes

    template = Template.read(mask, PLANE, "window")
    values = decoded(mask).squeeze(
        [d for d in mask.dims if d not in template.dims and mask.sizes[d] == 1]
    )
    steps = [cell_step(axis) for axis in template.axes]
    if None in steps or values.ndim != 2:
        raise ValueError(f"window has the sizes {dict(mask.sizes)}; give one band of even cells")
    inside = np.nan_to_num(values.transpose(*template.dims[::-1]).values) != 0
    if not inside.any():
        raise ValueError("window is a raster whose cells are all 0 or missing; mark those inside")
    found = [shapely.geometry.shape(shape) for shape, _ in shapes(inside.astype("u1"), inside)]
    corner = np.array([axis[0] for axis in template.axes]) - np.array(steps) / 2
    whole = shapely.transform(shapely.MultiPolygon(found), lambda at: at * steps + corner)
    return np.array([whole]), template.crs


def read_limits(window: Any, space: Space) -> WindowLimits:
    limits = _read_limits(window, space)
    if not space.period:
        return limits
    if not np.isnan(limits.low[-1]) and (limits.low[-1], limits.high[-1]) != (0, space.period):
        raise ValueError(f"window limits {space.names[-1]!r}, which has a period; leave that out")
    low, high = np.r_[limits.low[:-1], 0], np.r_[limits.high[:-1], space.period]
    return replace(limits, low=low, high=high, wraps=True)


def _read_limits(window: Any, space: Space) -> WindowLimits:
    low, high = np.full((2, len(space)), np.nan)
    if window is None:
        return WindowLimits(low, high)
    found, ranges = None, []
    if isinstance(window, Mapping):
        found = shapes_of(window["geometry"]) if "geometry" in window else None
        named = {key: ends for key, ends in window.items() if key != "geometry" or found is None}
        ranges = space.by_axis(named, "window")
    elif (found := shapes_of(window)) is None:
        is_flat = len(space) == 3 and np.shape(np.array(window, object)) == (4,)
        ranges = _ranges(window, 2 if is_flat else len(space))
    for k, ends in enumerate(ranges):
        if ends is not None:
            numbers = space.numbers(k, list(ends) if np.ndim(ends) else [ends], "window")
            if len(numbers) != 2 or not -np.inf < numbers[0] < numbers[1] < np.inf:
                raise ValueError(f"window runs {ends} along {space.names[k]!r}; give (low, high)")
            low[k], high[k] = numbers
    if found is None:
        return WindowLimits(low, high)
    if len(space) < 2:
        raise ValueError("window is a geometry, but the points lie on a line; give (low, high)")
    return _with_polygon(low, high, dissolved(found[0], "window"), found[1])


def _ranges(window: Any, ndim: int) -> list[Any]:
    ends = np.array(window, object)
    if ends.shape == (2 * ndim,):
        return list(ends.reshape(2, ndim).T)
    if ends.shape != (ndim, 2):
        raise TypeError(
            f"window={window!r} is not a window; give polygons, {ndim} pairs (low, high), or "
            "bounds such as (xmin, ymin, xmax, ymax)"
        )
    return list(ends)


def _with_polygon(low: Array, high: Array, polygon: Any, crs: Any) -> WindowLimits:
    corners = np.array(polygon.bounds)
    is_box = polygon.area >= (corners[2:] - corners[:2]).prod() * (1 - 1e-12)
    low, high = np.append(corners[:2], low[2:]), np.append(corners[2:], high[2:])
    return WindowLimits(low, high, None if is_box else polygon, crs)
