"""Coordinate reference systems: the plane to work in, so that widths and areas are true."""

import json
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion
from pyproj.exceptions import CRSError, ProjError

from .arrays import Array
from .arrays.constants import EARTH_RADIUS
from .coordinates import mapping_of, role_of
from .units import converts, factor, units_of

Box = tuple[Array, Array]
# The bounds of some locations, after they have been through a function if one is given.
Extent = Callable[[Callable[[Array], Array] | None], Box]

# At this distance from its centre, the local projection stretches widths by 5%.
MAX_RADIUS_KM = 4000
_STRETCH = 0.05
_CENTRAL_AREA_ERROR = 0.01
_EQUATOR = 4e7  # metres
_SYMBOLS = {"metre": "m", "kilometre": "km", "foot": "ft", "US survey foot": "US_survey_foot"}


class TooWide(ValueError):
    """An extent that no one plane does justice to."""


def as_crs(value: Any, argument: str) -> CRS | None:
    if value is None:
        return None
    try:
        return value if isinstance(value, CRS) else CRS.from_user_input(value)
    except CRSError:
        raise ValueError(f"{argument}={value!r} is not a CRS; give one like 'EPSG:32633'") from None


def crs_of(data: xr.DataArray | xr.Dataset) -> CRS | None:
    """The CRS in a CF grid mapping, or in a `crs` attribute."""
    attrs = mapping_of(data)
    if attrs.keys() & {"crs_wkt", "spatial_ref", "grid_mapping_name"}:
        try:
            return _from_cf(json.dumps(attrs | _false_origin(data, attrs), default=_plain))
        except (CRSError, KeyError) as error:
            raise ValueError(f"the grid mapping is not a whole CRS ({error}); mend it") from None
    return as_crs(data.attrs.get("crs"), "attrs['crs']")


def _false_origin(data: xr.DataArray | xr.Dataset, attrs: dict[Any, Any]) -> dict[str, float]:
    """In metres, as pyproj reads it. CF gives it in the unit of the coordinates, but many files in
    km give it in metres, which shows where it would reach round the Earth."""
    units = {role_of(c): units_of(c) for c in data.coords.values() if c.ndim == 1}
    keys = {"false_easting": units.get("x", ""), "false_northing": units.get("y", "")}
    metres = {
        key: float(attrs[key]) * factor(unit, "m")
        for key, unit in keys.items()
        if attrs.get(key) and converts(unit, "m")
    }
    return metres if all(abs(value) < _EQUATOR for value in metres.values()) else {}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


@lru_cache(maxsize=16)
def _from_cf(attrs: str) -> CRS:
    return CRS.from_cf(json.loads(attrs))


def length_unit(crs: CRS | None) -> str:
    name = crs.axis_info[0].unit_name if crs and crs.axis_info else ""
    return _SYMBOLS.get(name, name.replace(" ", "_"))


def grid_mapping(crs: CRS) -> dict[str, Any]:
    return dict(_cf_attributes(crs))


@lru_cache(maxsize=16)
def _cf_attributes(crs: CRS) -> dict[str, Any]:
    attrs = crs.to_cf()
    return attrs | {"spatial_ref": attrs["crs_wkt"]}


@lru_cache(maxsize=16)
def _transformer(source: CRS, target: CRS) -> Transformer:
    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError:
        raise ValueError(
            f"cannot convert from the CRS {source.name!r} to {target.name!r}; "
            "give the points, the window and the template in one CRS"
        ) from None


def differ(source: CRS | None, target: CRS | None) -> bool:
    return source is not None and target is not None and source is not target and source != target


def transform(points: Array, source: CRS | None, target: CRS | None) -> Array:
    """Convert the first two columns. Locations that cannot be converted become infinite."""
    if not (differ(source, target) and len(points)):
        return points
    x, y = _transformer(source, target).transform(points[:, 0], points[:, 1])
    return np.column_stack([x, y, points[:, 2:]])


def lon_lat(points: Array, crs: Any) -> Array:
    """Longitudes and latitudes in degrees, on the CRS's own datum."""
    return transform(points[:, :2], crs, geographic(crs)) * _degrees_a_unit(crs)


def globe_radius(crs: CRS | None) -> float:
    """In metres: the mean of the ellipsoid's three semi-axes. Without a CRS, the Earth's."""
    if crs is None or crs.ellipsoid is None:
        return EARTH_RADIUS
    return (2 * crs.ellipsoid.semi_major_metre + crs.ellipsoid.semi_minor_metre) / 3


def box_outline(low: Array, high: Array, count: int = 33) -> Array:
    """A mesh of locations that spans a two-dimensional box."""
    return np.stack(np.meshgrid(*np.linspace(low[:2], high[:2], count).T), -1).reshape(-1, 2)


def working_crs(source: CRS | None, requested: CRS | None, extent: Extent) -> CRS | None:
    """`requested`; else `source` if it is true on the ground; else a local equal-area plane."""
    if requested is not None:
        if requested.is_geographic:
            raise ValueError(
                f"crs={requested.name!r} is in degrees; name a projected CRS, or leave crs out"
            )
        if _is_web_mercator(requested):
            warnings.warn("in Web Mercator, widths and areas are not true", stacklevel=2)
        return requested
    if source is None or source.geodetic_crs is None:
        return source
    low, high = extent(None)
    if not (low <= high).all() or is_true(source, low, high):
        return source
    return _local_plane(source, _degrees(source, low, high, extent))


def is_true(crs: CRS, low: Array, high: Array) -> bool:
    """Whether lengths and areas in this box of `crs` are those on the ground."""
    return _is_true(crs, tuple(low[:2]), tuple(high[:2]))


@lru_cache(maxsize=16)
def _is_true(crs: CRS, low: tuple[float, ...], high: tuple[float, ...]) -> bool:
    if is_distorted(crs):
        return False
    if (ellipsoid := crs.get_geod()) is None:
        return True
    at = box_outline(np.array(low), np.array(high), 3)
    step = 1 / crs.axis_info[0].unit_conversion_factor
    start, *ends = (lon_lat(at + move, crs) for move in step * np.eye(3, 2, -1))
    legs = np.array([ellipsoid.inv(*start.T, *end.T) for end in ends])
    bearings, lengths = np.radians(legs[:, 0]), legs[:, 2]
    jacobians = (lengths * [np.sin(bearings), np.cos(bearings)]).T
    is_on_globe = np.isfinite(jacobians).all(axis=(1, 2))
    if not is_on_globe.all():  # the corners of a map of the world; or the CRS is only a label
        return not is_on_globe[len(at) // 2]
    scales = np.linalg.svd(jacobians, compute_uv=False)
    area_error = abs(scales[len(at) // 2].prod() - 1)
    return bool(area_error < _CENTRAL_AREA_ERROR and np.abs(scales - 1).max() < _STRETCH)


def is_distorted(crs: CRS) -> bool:
    """Whether it is nowhere true on the ground."""
    return crs.is_geographic or _is_web_mercator(crs)


def _is_web_mercator(crs: CRS) -> bool:
    operation = crs.coordinate_operation
    return operation is not None and "Pseudo Mercator" in operation.method_name


def geographic(crs: Any) -> Any:
    """True longitudes and latitudes on the datum of `crs`, also where its pole is rotated."""
    base = crs.geodetic_crs
    return base.source_crs if base.is_derived else base


def _degrees_a_unit(crs: Any) -> float:
    return float(np.degrees(geographic(crs).axis_info[0].unit_conversion_factor))


def _degrees(source: Any, low: Array, high: Array, extent: Extent) -> Box:
    """The narrowest box of longitudes and latitudes, which may reach past 180°."""
    scale = _degrees_a_unit(source)

    def wrapped(points: Array) -> Array:
        lon, lat = lon_lat(points, source).T
        with np.errstate(invalid="ignore"):  # off the globe
            return np.column_stack([(lon + 180) % 360 - 180, lon % 360, lat])

    if source.is_geographic and (np.abs([low[:2], high[:2]]) * scale > [360, 90]).any():
        raise ValueError(
            f"coordinates from {low[:2]} to {high[:2]} are not longitudes and latitudes, as their "
            f"CRS {source.name!r} says; set the right CRS, or swap x and y"
        )
    outline = wrapped(box_outline(low, high))
    low, high = outline.min(axis=0), outline.max(axis=0)
    if not (high - low)[:2].min() < 180:
        low, high = extent(wrapped)
    chosen = [int((high - low)[1] < (high - low)[0] - 1e-6), 2]
    return low[chosen], high[chosen]


def _local_plane(source: Any, box: Box) -> CRS:
    low, high = box
    lon, lat = np.round((low + high) / 2)  # so that subsets of one city share a plane
    if high[0] - low[0] > 180:
        lon, lat = 0.0, np.copysign(90.0, lat)
    outline = box_outline(low, high)
    radius = source.get_geod().inv(*np.full_like(outline, (lon, lat)).T, *outline.T)[2].max() / 1e3
    if not radius <= MAX_RADIUS_KM:
        raise TooWide(
            f"the extent reaches {radius:.0f} km from its centre, too far for one projection "
            f"(the limit is {MAX_RADIUS_KM} km); map each region by itself with window=, or name "
            "an equal-area projection, such as crs='EPSG:6933', and accept its stretched widths"
        )
    return _azimuthal(geographic(source), float((lon + 180) % 360 - 180), float(lat))


@lru_cache(maxsize=16)
def _azimuthal(datum: CRS, lon: float, lat: float) -> CRS:
    conversion = LambertAzimuthalEqualAreaConversion(lat, lon)
    plane = ProjectedCRS(conversion, "Local equal-area", geodetic_crs=datum.to_2d())
    return CRS.from_wkt(plane.to_wkt())
