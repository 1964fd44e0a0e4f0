"""Run an estimator on the sphere, onto a grid or given places. The points are held in memory."""

from typing import Any

import numpy as np
import xarray as xr

from ..._core.arrays import Array
from ..._core.arrays.sphere import LatitudeBands
from ..._core.chunks.parts import Region, apply_to, regions
from ..._core.crs import globe_radius
from ..blocks import PointBlock, merge
from ..estimators import Estimator, KernelSums, Tally
from ..inputs.study import report_left_out
from ..layout import Layout
from ..targets import CellGrid, Places, Target, tiling
from .sphere_cells import cell_means, is_coarse
from .sphere_window import SphereSummer, SphereWindow

_THREAD_CELLS = 2**16
_ASTRAY = 0.01  # of the globe's radius


def evaluate_on_sphere(
    estimator: Estimator, target: Target, layout: Layout
) -> dict[str, xr.DataArray]:
    study, layers = layout.study, (len(estimator.variables), estimator.maps)
    chunks = layout.chunks_of(target.shape, *layers)
    blocks = study.blocks if chunks is None else study.blocks.lazy()
    whole = blocks.fold(merge, len(blocks)).map(_counted, estimator, not study.has_warned)
    settings = (target, estimator, study.locate(), layout.adds_up, study.dtype)
    if chunks is None:
        strips = regions(tiling(target.shape, _THREAD_CELLS))
        values = np.concatenate(apply_to(whole, _tile, strips, *settings).items, axis=2)
    else:
        tiles = apply_to(whole, _tile, regions(chunks), *settings)
        values = tiles.to_array((*((size,) for size in layers), *chunks), study.dtype)
    fields = layout.on_target(values, target, estimator.variables)
    if not isinstance(target, Places):  # its values are per unit area of the sphere
        fields = {k: v.assign_attrs(working_crs=study.crs.to_wkt()) for k, v in fields.items()}
    return fields


def _counted(block: PointBlock, estimator: Estimator, warn: bool) -> tuple[PointBlock, Tally]:
    tally = Tally.of(block, estimator.categories)
    if warn:
        report_left_out(tally)
    return block, tally


def _on_the_globe(target: Target) -> Places:
    """Beyond its rim, a projection may give the places of its other side. Those become NaN."""
    places = target.places
    if not isinstance(target, CellGrid) or target.warp is None or target.warp[0].is_geographic:
        return places
    crs, back = target.warp[0], target.from_plane(places.points)[:, 0].reshape(places.shape)
    misses = np.abs(back - target.axes[0]) * crs.axis_info[0].unit_conversion_factor
    is_astray = misses.reshape(-1, 1) > _ASTRAY * globe_radius(crs)
    return Places(np.where(is_astray, np.nan, places.points), places.shape)


def _tile(
    counted: tuple[PointBlock, Tally],
    region: Region,
    target: Target,
    estimator: Estimator,
    window: SphereWindow,
    adds_up: bool,
    dtype: Any,
) -> Array:
    (block, tally), part = counted, target.part(region)
    places = _on_the_globe(part)
    sums = KernelSums(estimator, places, window)
    inside = np.flatnonzero(places.masks(window)[0])
    bands = LatitudeBands.of(np.radians(places.points[inside]))
    for term in estimator.terms:
        _, points, weights = estimator.sources(term, block, window)
        if adds_up and is_coarse(target, term.kernel, window.radius):
            sums.add(term, cell_means(part, term, points, weights, window.radius))
            continue
        summer = SphereSummer(term.summed, window.radius, tails=isinstance(target, Places))
        found = summer.at(points, weights, bands)
        values = np.zeros((len(found), len(places.points)))
        values[:, inside] = found
        sums.add(term, values.reshape(len(found), *places.shape))
    out = np.empty((len(estimator.variables), estimator.maps, *places.shape), dtype)
    return sums.finish(tally, range(estimator.maps), out)
