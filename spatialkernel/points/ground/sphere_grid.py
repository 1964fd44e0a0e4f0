"""The grid of a map on the sphere: longitudes and latitudes, or a projection that was named."""

import math
import warnings
from typing import Any

import numpy as np
import xarray as xr

from ..._core.arrays import Array
from ..._core.crs import globe_radius, length_unit, transform
from ..._core.units import converts, factor, quantity
from ..grids import MAX_CELLS_AN_AXIS
from ..inputs.study import Study
from ..inputs.templates import Template
from .longitudes import seam_of

_DEFAULT_CELLS = 720, 2880  # along the longer side: usually, and at most
_MOST_DEGREES = 90  # a greater bare resolution is in metres; cells so small would be too many


def sphere_template(study: Study, resolution: Any, width: float) -> Template:
    """`width` is the kernel's, in metres."""
    window, crs = study.locate(), study.named_crs or study.crs
    low, high = window.low, window.high
    if crs.is_geographic:
        metres_a_unit = math.radians(globe_radius(crs))
    else:
        seam = low[0] + (seam_of(crs) - low[0]) % 360
        lon = np.r_[np.linspace(low[0], high[0], 361), seam[seam < high[0]]]
        mesh = np.stack(np.meshgrid(lon, np.linspace(low[1], high[1], 361)), -1).reshape(-1, 2)
        mesh = transform(mesh, study.crs, crs)
        mesh = mesh[np.isfinite(mesh).all(axis=1)]
        low, high = mesh.min(axis=0), mesh.max(axis=0)
        metres_a_unit = crs.axis_info[0].unit_conversion_factor
    sides = high - low
    if resolution is None:
        wanted = sides.max() * metres_a_unit / width
        cell = sides.max() / np.clip(360 * math.ceil(wanted / 360), *_DEFAULT_CELLS)
        if cell * metres_a_unit > 2 * width:
            warnings.warn(
                f"the default cells ({cell * metres_a_unit:.4g} m) are much wider than the "
                "bandwidth, so the map lacks its finest detail; for that, give a finer resolution",
                stacklevel=2,
            )
    else:
        cell = _cell(study, resolution, crs, metres_a_unit)
        if crs.is_geographic:  # maps of one resolution line up, whatever their windows
            cell, origin = 180 / math.ceil(180 / cell - 1e-6), np.array([-180, -90])
            low = origin + cell * np.floor((low - origin) / cell + 1e-6)
            sides = np.minimum(cell * np.ceil((high - low) / cell - 1e-6), 360)
    counts = np.ceil(sides / cell - 1e-6).clip(1)
    if counts.max() > MAX_CELLS_AN_AXIS:
        raise ValueError(
            f"resolution={resolution!r} makes {counts.prod():.3g} cells; give a coarser one"
        )
    steps = sides / counts  # the cells fill the window, or a map of the world would overlap itself
    axes = [
        centre + (np.arange(count) - (count - 1) / 2) * step
        for centre, count, step in zip(low + sides / 2, counts, steps * (1, -1), strict=True)
    ]
    coords = _coordinates(crs, axes)
    return Template(xr.Dataset(coords=coords), tuple(coords), axes, crs)


def _cell(study: Study, resolution: Any, crs: Any, metres_a_unit: float) -> float:
    if isinstance(resolution, str):
        number, unit = quantity(resolution)
        if converts(unit, "degree") and number > 0:
            return math.radians(number * factor(unit, "degree")) * globe_radius(crs) / metres_a_unit
    cell = float(study.space.widths(resolution, "resolution").min())
    is_own_unit = not isinstance(resolution, str) and (cell <= _MOST_DEGREES or crs.is_projected)
    return cell if is_own_unit else cell / metres_a_unit


def _coordinates(crs: Any, axes: list[Array]) -> dict[str, Any]:
    if crs.is_geographic:
        labels = {"lon": ("longitude", "degrees_east"), "lat": ("latitude", "degrees_north")}
    else:
        labels = {dim: (f"projection_{dim}_coordinate", length_unit(crs)) for dim in "xy"}
    return {
        dim: (dim, values, {"axis": axis, "standard_name": name, "units": units})
        for (dim, (name, units)), values, axis in zip(labels.items(), axes, "XY", strict=True)
    }
