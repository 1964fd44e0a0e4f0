"""The kinds of grid on the globe: how far a cell reads, and how a window finds its cells."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.arrays.constants import ROUNDED_LONGITUDE
from .._core.arrays.sphere import unit_vectors
from .._core.axes import even_step
from .._core.chunks.windows import Halo
from .._core.units import to_radians, units_of
from .arrays.curvilinear import CurvilinearGrid, repeated_columns
from .arrays.graticule import ROW_REACH, Graticule
from .axes import GridAxis
from .ground import Ground, in_crs_units
from .inputs import Image

_SAMPLES = 33  # along each side of a projected grid, to find its smallest cells
_SAFETY = 1.1  # for cells between those samples
_PARALLEL = 1e-9  # radians


@dataclass(frozen=True)
class WindowCells:
    """A window's cells. If `is_transposed`, their rows are the window's columns."""

    grid: Graticule | CurvilinearGrid
    is_transposed: bool = False


@dataclass(frozen=True)
class GroundGrid:
    """`cells` takes a window's `y` and `x` positions, and its part of each of `coordinates`."""

    halos: tuple[Halo, Halo]
    cells: Callable[..., WindowCells]
    typical_rate: float | None = None  # see CellMetric; None if a window holds the whole grid
    coordinates: Mapping[str, Any] = field(default_factory=dict)
    scratch_bytes: int = 420


def ground_grid(image: Image, ground: Ground, widths: tuple[float, float]) -> GroundGrid:
    """`widths` are northward and eastward, in radians."""
    y, x = (image.along(dim) for dim in ground.dims)
    if ground.crs is not None:
        return _projected(ground.crs, y, x, _one_width(widths))
    if ground.lon_lat is None:
        return _lon_lat(y, x, widths)
    coordinates = {
        name: image.laid_out(angles).astype(float) * to_radians(units_of(angles))
        for name, angles in zip(("lon", "lat"), ground.lon_lat, strict=True)
    }
    return GroundGrid(_whole(y, x), partial(_given, _one_width(widths)), None, coordinates)


def _lon_lat(y: GridAxis, x: GridAxis, widths: tuple[float, float]) -> GroundGrid:
    """A mirrored axis serves as it is, since the sphere is its own mirror image."""
    lon, lat = (along.axis.positions * to_radians(along.axis.units) for along in (x, y))
    whole = _graticule(lon, lat, widths)
    if whole is None:
        return GroundGrid(_whole(y, x), partial(_crossed, _one_width(widths), lon, lat))
    columns = Halo(np.arange(x.size), cells=x.size if whole.goes_round else whole.reach)
    halos = Halo(lat, ROW_REACH * widths[0], cells=2), columns
    return GroundGrid(halos, partial(_part, whole), whole.metric().typical_rate, scratch_bytes=72)


def _projected(crs: Any, y: GridAxis, x: GridAxis, width: float) -> GroundGrid:
    ys, xs = (along.axis.positions * in_crs_units(along.axis, crs) for along in (y, x))
    place = partial(_unprojected, crs, y.sign, x.sign)
    cells = partial(_projected_cells, place, width)
    whole = Halo(ys, cells=y.size), Halo(xs, cells=x.size)
    if min(y.size, x.size) < 2:
        return GroundGrid(whole, cells)
    rows, columns = (np.linspace(at[0], at[-1], _SAMPLES) for at in (ys, xs))
    vectors = unit_vectors(*place(rows, columns))
    if not np.ptp(vectors, axis=(0, 1)).max() < 1.5:  # a map of the world, whose edges may meet
        return GroundGrid(whole, cells)
    down, along = np.gradient(vectors, rows, columns, axis=(0, 1))
    scales = np.linalg.svd(np.stack([down, along], axis=-1), compute_uv=False)
    reach = _SAFETY * ROW_REACH * width / scales.min()
    side = np.median(scales) * max(np.ptp(at) / (len(at) - 1) for at in (ys, xs))
    return GroundGrid((Halo(ys, reach, 2), Halo(xs, reach, 2)), cells, float(width / side) ** 2)


def _whole(y: GridAxis, x: GridAxis) -> tuple[Halo, Halo]:
    return Halo(cells=y.size), Halo(cells=x.size)


def _one_width(widths: tuple[float, float]) -> float:
    if not math.isclose(*widths):
        raise ValueError(
            "on a curvilinear, uneven or distorted grid, a length is the same in every direction; "
            "smooth both horizontal dimensions by one width"
        )
    return widths[0]


def _graticule(lon: Array, lat: Array, widths: tuple[float, float]) -> Graticule | None:
    step = even_step(lon, ROUNDED_LONGITUDE) if len(lon) > 1 else 2 * math.pi
    if step is None or not (np.diff(lat) > 0).all():
        return None
    grid = Graticule(lat, abs(step), len(lon), widths)
    return grid if grid.can_transform else None


def _part(whole: Graticule, y: Array, x: Array) -> WindowCells:
    return WindowCells(replace(whole, lat=y, columns=len(x)))


def _crossed(width: float, lon: Array, lat: Array, **_: Array) -> WindowCells:
    return _given(width, *np.meshgrid(lon, lat))


def _projected_cells(place: Callable[..., Any], width: float, y: Array, x: Array) -> WindowCells:
    return _given(width, *place(y, x))


def _unprojected(crs: Any, y_sign: int, x_sign: int, y: Array, x: Array) -> Array:
    from .._core.crs import lon_lat

    places = np.stack(np.meshgrid(x_sign * x, y_sign * y), axis=-1)
    angles = np.radians(lon_lat(places.reshape(-1, 2), crs)).T.reshape(2, len(y), len(x))
    return np.where(np.isfinite(angles), angles, np.nan)


def _given(width: float, lon: Array, lat: Array, **_: Array) -> WindowCells:
    """Parallels and meridians in disguise are treated as what they are."""
    for is_transposed, (lons, lats) in enumerate([(lon, lat), (lon.T, lat.T)]):
        if max(np.ptp(lons, axis=0).max(), np.ptp(lats, axis=1).max()) < _PARALLEL:
            rising = lats[:, 0] * (np.sign(lats[-1, 0] - lats[0, 0]) or 1)
            if (grid := _graticule(np.unwrap(lons[0]), rising, (width, width))) is not None:
                return WindowCells(grid, bool(is_transposed))
    ends = np.r_[: min(5, len(lon)), -min(5, len(lon)) : 0]
    if repeated_columns(unit_vectors(lon[ends].T, lat[ends].T)) is not None:
        return WindowCells(CurvilinearGrid(lon.T, lat.T, width), True)
    return WindowCells(CurvilinearGrid(lon, lat, width))
