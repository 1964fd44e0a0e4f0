"""Control points for a grid that only its 2-D longitudes and latitudes place."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..._core.coordinates import cell_coordinate, role_of

_SIDE = 17  # points along each axis: GDAL's thin-plate spline is quick with a few hundred


def curvilinear(data: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray] | None:
    """The longitudes and latitudes, if they lie on the same two horizontal dimensions."""
    lon, lat = cell_coordinate(data, "lon"), cell_coordinate(data, "lat")
    if lon is None or lat is None or set(lon.dims) != set(lat.dims):
        return None
    return None if {role_of(data[dim]) for dim in lon.dims} & {"time", "vertical"} else (lon, lat)


def tie_points(data: xr.DataArray, plane: tuple[Hashable, Hashable]) -> list[dict[str, Any]]:
    """A lattice of cells' centres, with longitudes that do not jump across the grid."""
    if (degrees := curvilinear(data)) is None or set(degrees[0].dims) != set(plane):
        return []
    rows, cols = (np.unique(np.linspace(0, data.sizes[d] - 1, _SIDE).astype(int)) for d in plane)
    lon, lat = (c.variable.transpose(*plane)[rows, cols].values.astype(float) for c in degrees)
    known = np.isfinite(lon + lat)
    if not known.any():
        return []
    middle = np.degrees(np.angle(np.exp(1j * np.radians(lon[known])).mean()))
    lon = lon - 360 * np.round((lon - middle) / 360)
    return [
        {"row": rows[j] + 0.5, "col": cols[i] + 0.5, "x": lon[j, i], "y": lat[j, i]}
        for j, i in np.argwhere(known)
    ]
