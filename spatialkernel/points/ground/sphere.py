"""Run an estimator on the sphere, onto a grid or given places. The points are held in memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ..._core.arrays import Array
from ..._core.arrays.sphere import LatitudeBands
from ..._core.chunks.parts import Region, apply_to, regions
from ..blocks import PointBlock, merge
from ..cells import SLIVER
from ..estimators import Estimator, KernelSums, Tally, Term
from ..inputs.study import tallied
from ..labels import window_coordinate
from ..layout import Layout
from ..targets import CellGrid, Places, Target, tiling
from .sphere_cells import SphereCells, on_the_globe
from .sphere_shares import Shares, among_coarse_cells
from .sphere_window import SphereSummer, SphereWindow

_THREAD_CELLS = 2**16


@dataclass(frozen=True)
class _Sources:
    """A term's points and weights that are summed at places, and the others' shares of cells."""

    points: Array
    weights: Array | None
    shares: Shares | None = None


def evaluate_on_sphere(
    estimator: Estimator, target: Target, layout: Layout, deviation: float
) -> dict[str, xr.DataArray]:
    study, layers = layout.study, (len(estimator.variables), estimator.maps)
    chunks, window = layout.chunks_of(target.shape, *layers), study.locate()
    assert isinstance(window, SphereWindow)
    cells = None
    if isinstance(target, CellGrid) and target.edges:
        cells = SphereCells.of(target, window, study.crs)
        if layout.adds_up:
            cells = cells.for_counts(deviation, layout.holds == "conserved counts")
        if cells.map.counts_wholes and estimator.edge:  # as in the plane, Diggle's adds up
            estimator = replace(estimator, edge="diggle")
    counted = cells if layout.adds_up else None
    blocks = study.blocks if chunks is None else study.blocks.lazy()
    whole = blocks.fold(merge, len(blocks))
    sources = whole.map(_all_sources, estimator, window, counted, not study.has_warned)
    settings = (target, estimator, window, counted, study.dtype)
    if chunks is None:
        strips = regions(tiling(target.shape, _THREAD_CELLS))
        values = np.concatenate(apply_to(sources, _tile, strips, *settings).items, axis=2)
    else:
        tiles = apply_to(sources, _tile, regions(chunks), *settings)
        values = tiles.to_array((*((size,) for size in layers), *chunks), study.dtype)
    fields = layout.on_target(values, target, estimator.variables)
    if isinstance(target, Places):
        return fields
    coords = {}
    if cells is not None and cells.map.window is not None:
        outline = cells.map.from_cells(cells.map.window)
        coords = window_coordinate(outline, cells.map.crs, cells.map.counts_wholes)
    attrs = {"working_crs": study.crs.to_wkt()}  # the values are per unit area of the sphere
    return {name: field.assign_coords(coords).assign_attrs(attrs) for name, field in fields.items()}


def _all_sources(
    block: PointBlock,
    estimator: Estimator,
    window: SphereWindow,
    cells: SphereCells | None,
    warn: bool,
) -> tuple[list[_Sources], Tally]:
    sources = [_sources(term, block, estimator, window, cells) for term in estimator.terms]
    return sources, tallied(block, estimator.categories, warn)


def _sources(
    term: Term,
    block: PointBlock,
    estimator: Estimator,
    window: SphereWindow,
    cells: SphereCells | None,
) -> _Sources:
    if cells is None or not (coarse := among_coarse_cells(cells, term.kernel, block.points)).any():
        return _Sources(*estimator.sources(term, block, window)[1:])
    binned, summed = (block.take(np.flatnonzero(kind)) for kind in (coarse, ~coarse))
    _, points, weights = replace(estimator, edge=None).sources(term, binned, window)
    shares = Shares.of(cells, term, points, weights, estimator.edge is not None)
    return _Sources(*estimator.sources(term, summed, window)[1:], shares)


def _tile(
    counted: tuple[list[_Sources], Tally],
    region: Region,
    target: Target,
    estimator: Estimator,
    window: SphereWindow,
    cells: SphereCells | None,
    dtype: Any,
) -> Array:
    (sources, tally), part = counted, target.part(region)
    is_whole = cells is not None and cells.map.counts_wholes
    if cells is None:
        places, covered = part if isinstance(part, Places) else on_the_globe(part), np.ones(())
    else:
        places, covered = cells.covered(region)
    shown = covered > SLIVER if is_whole else places.masks(window)[0]
    sums = KernelSums(estimator, places, window, [shown])
    inside = np.flatnonzero(shown.ravel() & np.isfinite(places.points).all(axis=1))
    bands = LatitudeBands.of(np.radians(places.points[inside]))
    if cells is not None and any(own.shares for own in sources):
        areas = (cells.map.areas(region) * (1 if is_whole else covered)).clip(1e-100)
    for term, own in zip(estimator.terms, sources, strict=True):
        power = 1 + term.is_squared
        values = np.zeros((term.powers, *places.shape))
        if len(own.points):
            summer = SphereSummer(term.summed, window.radius, tails=isinstance(target, Places))
            values.reshape(term.powers, -1)[:, inside] = summer.at(own.points, own.weights, bands)
        sums.add(term, values * covered**power if is_whole else values)
        if cells is not None and own.shares is not None:
            means = own.shares.counts(region, cells.turn) / areas**power
            sums.add(term, means, is_corrected=True)
    out = np.empty((len(estimator.variables), estimator.maps, *places.shape), dtype)
    return sums.finish(tally, range(estimator.maps), out)
