"""Polygons around the highest parts of a map."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .arguments import Raster
from .cells import MapCells, counts_in, read_maps
from .ground.longitudes import joined_at_the_seam
from .inputs.windows import repaired
from .layout import MAX_CELLS_IN_MEMORY

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def hotspots(
    raster: Raster, *, share: ArrayLike | None = None, levels: ArrayLike | None = None
) -> "GeoDataFrame":
    """Polygons around the highest parts of a map. A lazy map is computed, and held in memory.

    Parameters
    ----------
    raster : DataArray
        A map from `intensity`; with `levels`, any map.
    share : float or sequence of floats
        Outline the smallest area that holds this share of the map's integral. The default is 0.5.
    levels : float or sequence of floats
        Outline the area above these values instead.

    Returns
    -------
    GeoDataFrame
        In the map's CRS, with a row for each connected hotspot at each level, the largest count
        first. The columns are ``level``, ``share`` if that set it, ``expected_count``, and the
        category or time if there are several maps.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> raster = sk.intensity([(0, 0), (10, 10)], 1, window=(-9, -9, 19, 19))
    >>> sk.hotspots(raster, share=0.9).expected_count.round(2).tolist()
    [0.9, 0.9]
    """
    import geopandas

    maps = read_maps(raster)
    if share is not None and levels is not None:
        raise ValueError("share and levels each set the contours; give only one")
    wanted = np.ravel(levels if levels is not None else 0.5 if share is None else share).astype(
        float
    )
    if (
        not len(wanted)
        or not (np.isfinite(wanted) if levels is not None else (wanted > 0) & (wanted < 1)).all()
    ):
        raise ValueError(
            f"share={share!r} must lie between 0 and 1, and levels={levels!r} be finite"
        )
    if maps.values.size > MAX_CELLS_IN_MEMORY:
        raise ValueError(
            f"raster has {maps.values.size} cells, too many to contour; select a part of it"
        )
    tables = []
    for k, values in enumerate(np.asarray(maps.values)):
        table = _hotspots(values, maps.cells, wanted, is_share=levels is None)
        table["expected_count"] *= maps.scales[k]
        tables.append(with_labels(table, maps.labels, k))
    return geopandas.GeoDataFrame(
        pd.concat(tables, ignore_index=True), geometry="geometry", crs=maps.cells.crs
    )


def with_labels(table: pd.DataFrame, labels: pd.Index | None, k: int) -> pd.DataFrame:
    """With a first column for each dimension that says which map this is."""
    for level, name in enumerate([] if labels is None else labels.names):
        table.insert(level, name, labels.get_level_values(level)[k])  # type: ignore[union-attr]
    return table


def _hotspots(values: Array, cells: MapCells, wanted: Array, is_share: bool) -> pd.DataFrame:
    whole = tuple(slice(0, size) for size in values.shape)
    counts = cells.counts(values[None], whole)
    levels = _levels_holding(values, counts[0], wanted) if is_share else wanted
    found = contours(values, levels, cells.goes_round(values.shape[1]))
    which = np.repeat(np.arange(len(levels)), [len(shapes) for shapes in found])
    shapes = np.concatenate(found)
    table = pd.DataFrame({"level": levels[which]} | ({"share": wanted[which]} if is_share else {}))
    table["expected_count"] = counts_in(counts, whole, cells.in_window(shapes))[:, 0]
    table["geometry"] = cells.from_cells(shapes)
    return table.iloc[np.lexsort([-table["expected_count"], which])]


def _levels_holding(values: Array, counts: Array, shares: Array) -> Array:
    is_counted = (counts > 0) & (values > 0)
    values, counts = values[is_counted], counts[is_counted]
    if not len(values):
        return np.full(len(shares), np.inf)
    total = counts.sum()
    # Cells below this hold too little to be in any hotspot, and need no sorting.
    low = (1 - shares.max()) * total / (counts / values).sum()
    high = np.flatnonzero(values >= (values * (values <= low)).max())
    order = high[values[high].argsort()[::-1]]
    held = counts[order].cumsum()
    return np.interp(shares * total, held - counts[order] / 2, values[order])


def contours(values: Array, levels: Array, goes_round: bool) -> list[Array]:
    """In cell units. The outermost cells count to their edges, not just to their centres."""
    from contourpy import contour_generator

    y, x = (np.clip(np.arange(-1, size + 1) + 0.5, 0, size) for size in values.shape)
    padded = np.pad(values, 1, "edge")
    if goes_round:
        ends = padded[:, 0], padded[:, -1]
        padded[:, [0, -1]] = (np.fmin(*ends) + np.fmax(*ends))[:, None] / 2
    generator = contour_generator(x, y, padded, fill_type="OuterOffset")
    found = []
    for level in levels:
        outlines: Any = generator.filled(level, np.inf) if level < np.inf else ([], [])
        rings = [np.split(points, ends[1:-1]) for points, ends in zip(*outlines, strict=True)]
        polygons = np.array([shapely.Polygon(shell, holes) for shell, *holes in rings], object)
        polygons = repaired(polygons[shapely.area(polygons) > 0])
        found.append(joined_at_the_seam(polygons, values.shape[1]) if goes_round else polygons)
    return found
