"""Projections that show the globe: which of their places are on it, and their cells' areas."""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.crs import globe_radius, transform

_ASTRAY = 0.01  # of the globe's radius
_NUDGE = 1e-4  # degrees
_CENTRE_AND_CORNERS = 0.5 + 0.49 * np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])


def unprojected(places: Array, crs: Any, degrees: Any) -> Array:
    """Beyond its rim, a projection may give the places of its other side. Those become NaN."""
    points = transform(places, crs, degrees)
    if crs.is_geographic:
        return points
    misses = np.hypot(*(transform(points, degrees, crs) - places).T)[:, None]
    metres = misses * crs.axis_info[0].unit_conversion_factor
    return np.where(metres <= _ASTRAY * globe_radius(crs), points, np.nan)


def areas_on_globe(x: Array, y: Array, crs: Any, degrees: Any) -> Array:
    """Of the cells between these even edges, as if the map went on beyond its rim."""
    square_degree = np.radians(globe_radius(degrees)) ** 2
    if crs.is_geographic:
        bands = np.degrees(np.diff(np.sin(np.radians(y.clip(-90, 90)))))
        return np.asarray(np.abs(np.outer(bands, np.diff(x))) * square_degree)
    corners = np.stack(np.meshgrid(x[:-1], y[:-1]), -1).reshape(-1, 2)
    sides, points = np.array([x[1] - x[0], y[1] - y[0]]), np.full(corners.shape, np.nan)
    for within in _CENTRE_AND_CORNERS:
        is_off = np.isnan(points[:, 0])
        points[is_off] = unprojected(corners[is_off] + within * sides, crs, degrees)
    scales = square_degree / _map_areas(points, crs, degrees)
    scales[~np.isfinite(scales)] = crs.axis_info[0].unit_conversion_factor ** 2
    return np.asarray(abs(sides.prod()) * scales.reshape(len(y) - 1, -1))


def _map_areas(points: Array, crs: Any, degrees: Any) -> Array:
    """What a square degree of arc covers on the map. The shorter step crosses no seam."""
    lon, lat = points[:, 0], points[:, 1].clip(10 * _NUDGE - 90, 90 - 10 * _NUDGE)
    here, east, west, north = (
        transform(np.column_stack([lon + across, lat + up]), degrees, crs)
        for across, up in _NUDGE * np.array([(0, 0), (1, 0), (-1, 0), (0, 1)])
    )
    with np.errstate(invalid="ignore"):
        (ax, ay), (bx, by), (x, y) = ((moved - here).T for moved in (east, west, north))
        areas = np.fmin(np.abs(ax * y - ay * x), np.abs(bx * y - by * x))
    return np.asarray(areas / _NUDGE**2 / np.cos(np.radians(lat)))
