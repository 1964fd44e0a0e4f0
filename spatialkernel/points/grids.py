"""The grid of a map: its cells, where they lie, and whether they hold values or means."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.crs import transform
from .arrays.polygons import coverage, outline_of
from .inputs.space import Space
from .inputs.windows import ObservationWindow
from .targets import CellGrid

MAX_CELLS_AN_AXIS = 2**24
# Cells along the longest side of a default grid: usually, and at most.
_DEFAULT_CELLS = {1: (512, 2**20), 2: (512, 4096), 3: (64, 256)}
_LAYER_CELLS = 128, 1024  # if the cells along the other axes are given
_STEPS_A_PERIOD = 24  # at least
ACROSS = 2  # cells to the mean thickness of a polygon, for its shape to be resolved
_SLACK = 1e-6  # of a cell
_MAX_ROUNDED_CELLS = 2**25


def default_cell(window: ObservationWindow, space: Space, deviations: Array, given: Array) -> Array:
    """Where `given` is NaN: square cells that resolve kernel and window, and fill its box."""
    sides = window.high - window.low
    usual, most = _DEFAULT_CELLS[len(sides)]
    cell, is_open = given.copy(), np.isnan(given)
    if not is_open.all():
        usual, most = _LAYER_CELLS
    for group in (is_open & space.times, is_open & ~np.array(space.times)):
        if group.any():
            longest, finest = sides[group].max(), deviations[group].min()
            finest = min(finest, window.thickness / ACROSS) if group[0] else finest
            fewest = math.ceil(np.clip(longest / finest, usual, most))
            counts = np.arange(fewest, min(fewest * 9 // 8, most) + 1)[:, None]
            fits = sides[group] / longest * counts
            overhang = (np.ceil(fits - _SLACK) / fits - 1).sum(axis=1)
            cell[group] = longest / counts[np.maximum(overhang, 2e-4).argmin(), 0]
    if is_open[-1] and len(sides) > 1 and space.period in range(1, usual + 1):
        cell[-1] = _round_step(space.period, deviations[-1], most)
    if (cell > 2 * deviations)[is_open].any():
        warnings.warn(
            f"the default cells ({cell[is_open].max():.4g}) are much wider than the bandwidth, so "
            "the map lacks its finest detail; give a finer resolution, with chunks='auto'",
            stacklevel=2,
        )
    return cell


def _round_step(period: float, deviation: float, most: int) -> float:
    """Whole hours or days, halved until they resolve the period and the kernel."""
    step = 1.0
    while step > min(deviation, period / _STEPS_A_PERIOD) and 2 * period / step <= most:
        step /= 2
    return step


def covering_grid(
    window: ObservationWindow, space: Space, cell: Array, sides: list[Any]
) -> CellGrid:
    """North-up. Cells whose `sides` are given end at multiples of those, or by a calendar."""
    edges, steps = [], cell.copy()
    for k, (low, high) in enumerate(zip(window.low, window.high, strict=True)):
        if step := space.calendar_step(k, sides[k]):
            edges.append(step.edges(low, high, space.zone))
            steps[k] = np.nan
            continue
        if sides[k] is None or (space.period and k == len(space) - 1):
            count = max(math.ceil((high - low) / cell[k] - _SLACK), 1)
            steps[k] = cell[k] if sides[k] is None else (high - low) / count
            edges.append((low + high) / 2 + (np.arange(count + 1) - count / 2) * steps[k])
        else:
            first, last = _multiples(low, high, cell[k])
            edges.append(np.arange(first, last + 1) * cell[k])
    if space.names[:2] == ("x", "y"):
        edges[1], steps[1] = edges[1][::-1], -steps[1]
    return CellGrid([(along[:-1] + along[1:]) / 2 for along in edges], steps, edges=edges)


def _multiples(low: float, high: float, step: float) -> tuple[int, int]:
    first = math.floor(low / step + _SLACK)
    return first, max(math.ceil(high / step - _SLACK), first + 1)


def for_counts(grid: CellGrid, space: Space, deviations: Array, is_thin: bool) -> CellGrid:
    """Cells hold means along axes where they are coarse or a calendar's, and in a thin window."""
    averaged = np.array(grid.coarse_for(deviations))
    if space.has_plane:
        averaged[:2] = averaged[:2].any() or is_thin
    if grid.steps is not None:
        averaged |= np.isnan(grid.steps)
    return replace(
        grid, averaged=tuple(averaged.tolist()), counts_plane=space.has_plane and bool(averaged[0])
    )


def cut_to_window(grid: CellGrid, window: ObservationWindow, space: Space) -> CellGrid:
    """Off the plane, the first and last cells end with the window, and none is empty."""
    axes, edges = list(grid.axes), list(grid.edges)
    for k in range(2 * space.has_plane, len(space)):
        inside = np.flatnonzero((axes[k] >= window.low[k]) & (axes[k] <= window.high[k]))
        if len(inside) and not any(grid.averaged[k : k + 1]):
            axes[k], edges[k] = axes[k][inside], edges[k][inside[0] : inside[-1] + 2]
        ends = [window.low[k], window.high[k]][:: 1 if edges[k][0] < edges[k][-1] else -1]
        edges[k] = np.r_[ends[0], edges[k][1:-1], ends[1]]
    return replace(grid, axes=axes, edges=edges)


def is_thin(window: ObservationWindow, grid: CellGrid) -> bool:
    """Whether the centres of the cells may miss much of the window."""
    least = ACROSS * grid.spacing[:2] * (1 - _SLACK)
    return window.thickness < least.max() or bool(((window.high - window.low)[:2] < least).any())


def onto_strip(grid: CellGrid, window: ObservationWindow) -> CellGrid:
    """Where the window lies between the centres of a map's cells, one row is centred on it."""
    axes, edges = list(grid.axes), list(grid.edges)
    for k, (low, high) in enumerate(zip(window.low[:2], window.high[:2], strict=True)):
        if not ((axes[k] >= low) & (axes[k] <= high)).any():
            axes[k] = np.array([(low + high) / 2])
            edges[k] = axes[k] + np.diff(edges[k][:2]) * (-0.5, 0.5)
    return replace(grid, axes=axes, edges=edges)


def whole_cells(window: ObservationWindow, grid: CellGrid) -> ObservationWindow:
    """The window, grown to the edges of the cells that count as wholes."""
    low, high, edges = window.low.copy(), window.high.copy(), window.polygon_edges
    is_shaped = grid.counts_plane and (edges is not None or grid.warp is not None)
    for k in range(2 * (is_shaped or grid.warp is not None), len(low)):
        if grid.averaged[k]:
            low[k], high[k] = _outwards(low[k], high[k], np.sort(grid.edges[k]))
    if (
        is_shaped
        and np.isfinite(low[:2]).all()
        and (stairs := _staircase(window, grid)) is not None
    ):
        edges, low[:2], high[:2] = stairs, stairs[:, :2].min(axis=0), stairs[:, :2].max(axis=0)
    return replace(window, low=low, high=high, polygon_edges=edges)


def _outwards(low: float, high: float, edges: Array) -> tuple[float, float]:
    """An interval whose ends, if they lie among the edges, are moved out to the next."""
    slack = _SLACK * np.diff(edges).min()
    if edges[0] < low < edges[-1]:
        low = edges[edges <= low + slack][-1]
    if edges[0] < high < edges[-1]:
        high = edges[edges >= high - slack][0]
    return low, high


def _staircase(window: ObservationWindow, grid: CellGrid) -> Array | None:
    """The outline of the cells that overlap the window, unless they are too many to matter."""
    corner = np.array([edges[0] for edges in grid.edges[:2]])
    side = np.array([abs(edges[-1] - edges[0]) / (len(edges) - 1) for edges in grid.edges[:2]])
    edges = window.edges
    if grid.warp is not None:  # straight edges bend in the grid's CRS
        cuts = np.linspace(edges[:, :2], edges[:, 2:], max(1024 // len(edges), 1) + 1)
        edges = np.concatenate([cuts[:-1], cuts[1:]], axis=-1)
    corners = (grid.from_plane(edges.reshape(-1, 2)) - corner) / side
    first = np.floor(corners.min(axis=0))
    size = np.ceil(corners.max(axis=0)) - first
    if not size.prod() <= _MAX_ROUNDED_CELLS:
        return None
    edges, (columns, rows) = (corners - first).reshape(-1, 4), size.astype(int)
    touched, band = np.empty((rows, columns), bool), max(2**18 // columns, 1)
    for top in range(0, rows, band):
        shares = coverage(edges - (0, top, 0, top), columns, min(band, rows - top))
        touched[top : top + band] = np.abs(shares) > _SLACK
    stairs = (outline_of(touched).reshape(-1, 2) + first) * side + corner
    return (transform(stairs, *grid.warp) if grid.warp else stairs).reshape(-1, 4)
