"""Polygons around the significant parts of a map of relative risk."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from .cells import read_maps
from .hotspots import contours, with_labels

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def significant_areas(risk: xr.Dataset) -> "GeoDataFrame":
    """Polygons around the cells where the risk is significantly high or low. This computes.

    Parameters
    ----------
    risk : Dataset
        A map from `relative_risk`, whose `level` applies.

    Returns
    -------
    GeoDataFrame
        In the map's CRS, with a row for each connected area, the most significant first.
        ``significant`` is 1 for high risk and -1 for low. ``p_value`` and ``estimate`` are those
        of the area's most significant cell.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> rng = np.random.default_rng(0)
    >>> cases = np.vstack([rng.random((300, 2)), rng.normal(0.5, 0.03, (40, 2))])
    >>> areas = sk.significant_areas(sk.relative_risk(cases, rng.random((900, 2)), 0.05))
    >>> areas.significant.tolist(), areas.centroid.x.round(1).tolist()
    ([1], [0.5])
    """
    import geopandas

    if not isinstance(risk, xr.Dataset) or "significant" not in risk:
        raise TypeError("risk has no variable 'significant'; give a map from relative_risk")
    risk = risk.compute()
    signs, chances, estimates = (read_maps(risk, n) for n in ("significant", "p_value", "estimate"))
    cells, tables = signs.cells, []
    for k, values in enumerate(signs.values):
        for sign in (1, -1):
            is_in = values == sign
            (shapes,) = contours(is_in * 1.0, np.array([0.5]), cells.goes_round(values.shape[1]))
            j, i = np.nonzero(is_in)
            tree = shapely.STRtree(shapely.points(i + 0.5, j + 0.5))
            area, cell = tree.query(shapes, "intersects")
            table = pd.DataFrame({"significant": sign, "geometry": area})
            table["p_value"] = chances.values[k, j[cell], i[cell]]
            table["estimate"] = estimates.values[k, j[cell], i[cell]]
            table = table.sort_values("p_value").drop_duplicates("geometry")
            table["geometry"] = cells.from_cells(shapes[table.pop("geometry")])
            tables.append(with_labels(table, signs.labels, k))
    table = pd.concat(tables).sort_values("p_value", kind="stable", ignore_index=True)
    return geopandas.GeoDataFrame(table, geometry="geometry", crs=cells.crs)
