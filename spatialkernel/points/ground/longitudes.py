"""Polygons in degrees, whose longitudes are the same places a turn apart."""

from typing import Any

import numpy as np
import shapely

from ..._core.arrays import Array
from ..._core.crs import differ
from ..inputs.windows import repaired, reprojected

_STEP = 0.25  # degrees: a longer edge would cut across the rim of a rounded map
_HAIR = 1e-7  # degrees: the seam itself lies on both sides of a map


def in_degrees(shapes: Array, source: Any, target: Any, argument: str) -> Array:
    """Valid polygons in the geographic CRS `target`, whole even across 180° or round a pole."""
    if not differ(source, target):
        return repaired(shapes)
    moved = reprojected(shapes, source, target, argument)
    if not source.is_geographic or np.abs(shapely.total_bounds(shapes)).max() > 180:
        for k in np.flatnonzero(np.diff(shapely.bounds(moved)[:, ::2])[:, 0] > 180):
            moved[k] = shapely.union_all([_unwrapped(part) for part in shapely.get_parts(moved[k])])
    return repaired(moved)


def on_one_turn(shapes: Array, west: float) -> Array:
    """The same valid polygons, cut and moved to lie between `west` and a turn east of it."""
    low, high = ((shapely.bounds(shapes)[:, ::2] - west) / 360).T
    turn, shapes = shapely.box(west, -90, west + 360, 90), shapes.copy()
    for k in np.flatnonzero((low < 0) | (high > 1)):
        turns = range(int(np.floor(low[k])), int(np.ceil(high[k])))
        parts = shapely.get_parts([_shifted(shapes[k], -360 * n) & turn for n in turns])
        shapes[k] = shapely.union_all(parts[shapely.area(parts) > 0])
    return shapes


def seam_of(world: Any) -> Array:
    """The longitudes just inside a projection's western and eastern edges."""
    params = getattr(world.coordinate_operation, "params", ())
    middles = (p.value * p.unit_conversion_factor for p in params if p.name.startswith("Longitude"))
    return np.asarray(np.degrees(next(middles, 0)) + (180 - _HAIR) * np.array([-1, 1]))


def cut_at_the_seam(shapes: Array, source: Any, world: Any, argument: str) -> tuple[Array, Any]:
    """Polygons in parts that each lie on one side of a `world` projection's seam; and their CRS."""
    if not differ(source, world):
        return shapes, source
    west, east = seam_of(world)
    shapes = on_one_turn(in_degrees(shapes, source, world.geodetic_crs, argument), west - _HAIR)
    shapes, inside = shapely.segmentize(shapes, _STEP), ((west, -90), (east, 90))
    return shapely.transform(shapes, lambda corners: corners.clip(*inside)), world.geodetic_crs


def _shifted(shape: Any, degrees: float) -> Any:
    return shapely.transform(shape, lambda corners: corners + np.array([degrees, 0]))


def _unwrapped(polygon: Any) -> Any:
    shell, *holes = (_enclosed(ring) for ring in shapely.get_rings(polygon))
    return shapely.difference(shell, shapely.union_all(holes)) if holes else shell


def _enclosed(ring: Any) -> Any:
    """A ring that ends a turn from where it began goes round the nearer pole."""
    lon, lat = shapely.get_coordinates(ring).T
    lon = np.unwrap(lon, period=360)
    if abs(lon[-1] - lon[0]) > 180:
        pole = np.copysign(90, lat.mean())
        lon, lat = np.r_[lon, lon[-1], lon[0]], np.r_[lat, pole, pole]
    return on_one_turn(repaired(np.array([shapely.Polygon(np.c_[lon, lat])])), -180)[0]


def joined_at_the_seam(shapes: Array, width: float) -> Array:
    """Polygons between x = 0 and `width`, of which those that meet across the seam become one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    left, right = shapely.STRtree(shapes).query(_shifted(shapes, width), "dwithin", 1e-9)
    if not len(left):
        return shapes
    links = coo_array((np.ones(len(left)), (left, right)), shape=(len(shapes),) * 2)
    count, groups = connected_components(links, directed=False)
    parts, owners = shapely.get_parts(shapes, return_index=True)
    found = [parts[groups[owners] == group] for group in range(count)]
    return np.array(
        [own[0] if len(own) == 1 else shapely.MultiPolygon(own) for own in found], object
    )
