"""Run an estimator over blocks of points, onto a grid or given places.

If the methods' arrays are small enough, each block is reduced to them and then forgotten.
Otherwise the points are sorted into bands, and each tile of the target sums those near it.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from .._core.chunks.parts import Chunks, Parts, apply_to, regions
from .._core.chunks.threads import thread_map
from .at_points import at_points, by_row
from .bandwidth.smoothing import Smoothing
from .estimators import Estimator
from .grids import whole_cells
from .ground.sphere import evaluate_on_sphere
from .inputs.study import Study
from .layout import Layout
from .plans import STREAMED_NODES, Plan, fill_tile, gather
from .targets import CellGrid, tiling

_CACHED_NODES = 4_190_000  # in memory, larger arrays are slower than sorting the points
_CHUNK_VALUES = 2**22  # of all the maps in a tile
_FEW_BLOCKS = 4
_MAX_PASSES = 16


def evaluate(estimator: Estimator, smoothing: Smoothing, layout: Layout) -> dict[str, xr.DataArray]:
    """Each of the estimator's variables, with the maps before the dimensions of the layout."""
    study = layout.study
    _check_edge(estimator, smoothing, study)
    if layout.is_at_points:
        blocks = at_points(study, estimator, layout.leave_one_out).map(by_row, study.dtype)
        return layout.along_points(blocks, estimator.variables, estimator.maps)
    target = layout.target(smoothing.deviations)
    if study.is_sphere:
        return evaluate_on_sphere(estimator, target, layout, smoothing.deviations[0])
    chunks = layout.chunks_of(target.shape, len(estimator.variables), estimator.maps)
    estimator, window = replace(estimator, period=study.space.period), study.shared_window()
    if isinstance(target, CellGrid) and any(target.averaged):
        estimator = _conserving(estimator, target, smoothing)
        window = (
            window.map(whole_cells, target)
            if isinstance(window, Parts)
            else whole_cells(window, target)
        )
    plan = Plan.of(estimator, target, study)
    if chunks is not None:
        return layout.on_target(_lazy(study, plan, window, chunks), target, estimator.variables)
    values = np.empty((len(estimator.variables), estimator.maps, *target.shape), study.dtype)
    source = gather(
        study, study.blocks, plan, window, plan.reduces(study.size, _CACHED_NODES)
    ).value()
    tiles = regions(_with_maps(tiling(target.shape), estimator))
    thread_map(partial(fill_tile, source, plan=plan, window=window, whole=values), tiles)
    return layout.on_target(values, target, estimator.variables)


def _check_edge(estimator: Estimator, smoothing: Smoothing, study: Study) -> None:
    ndim = len(study.space)
    is_no_box = (ndim == 3 and study.is_polygon) or (ndim > 1 and study.space.period)
    if estimator.edge and is_no_box and not smoothing.kernel.is_separable:
        raise ValueError(
            "with a period, or a polygon in three dimensions, edge correction needs a Gaussian "
            "kernel along the axes; give one, or edge=None"
        )


def _conserving(estimator: Estimator, grid: CellGrid, smoothing: Smoothing) -> Estimator:
    """Within cells much wider than the kernel, both corrections agree, and Diggle's adds up."""
    if estimator.edge != "uniform":
        return estimator
    is_coarse = all(grid.coarse_for(smoothing.deviations))
    if is_coarse or (
        grid.counts_plane and (len(grid.axes) == 2 or not smoothing.kernel.is_separable)
    ):
        return replace(estimator, edge="diggle")
    return replace(estimator, conserves_plane=grid.counts_plane)


def _lazy(study: Study, plan: Plan, window: Any, chunks: Chunks) -> Any:
    """A dask array, made of strips if the points have to be read more than once."""
    import dask.array as da

    edges = np.cumsum([0, *chunks[0]])
    strips = np.linspace(0, edges[-1], _passes(study, plan) + 1).astype(int)
    edges, arrays = np.union1d(edges, strips), []
    variables, maps = (len(plan.estimator.variables),), _with_maps(chunks, plan.estimator)[0]
    for start, stop in pairwise(np.unique(strips) if edges[-1] else (0, 0)):
        rows = tuple(np.diff(edges[(edges >= start) & (edges <= stop)]).tolist()) or (0,)
        strip = plan.on((slice(start, stop), *[slice(None)] * (len(chunks) - 1)))
        tiles = (maps, rows, *chunks[1:])
        blocks = study.blocks.again() if start else study.blocks.lazy()
        limit = STREAMED_NODES if study.is_lazy else _CACHED_NODES
        source = gather(study, blocks, strip, window, strip.reduces(study.size, limit))
        filled = apply_to(source, fill_tile, regions(tiles), strip, window)
        arrays.append(filled.to_array((variables, *tiles), study.dtype))
        study.has_warned = True
    return da.concatenate(arrays, axis=2).rechunk((variables, maps, *chunks))


def _passes(study: Study, plan: Plan) -> int:
    """Many lazy points are read again for each strip of a large target, to bound the memory."""
    if not study.is_lazy or len(study.blocks) <= _FEW_BLOCKS or plan.size <= STREAMED_NODES:
        return 1
    return min(math.ceil(1.2 * plan.size / STREAMED_NODES), _MAX_PASSES)


def _with_maps(chunks: Chunks, estimator: Estimator) -> Chunks:
    """A tile holds as many of the categories' maps as fit in it."""
    values = math.prod(map(max, chunks)) * len(estimator.variables)
    step = max(_CHUNK_VALUES // max(values, 1), 1)
    return (tuple(min(step, estimator.maps - k) for k in range(0, estimator.maps, step)), *chunks)
