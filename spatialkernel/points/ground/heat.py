"""The intensity under the window's heat kernel, which stays inside it and keeps its mass."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ..._core.arrays import Array
from ..._core.chunks.parts import Parts, Region, add, apply_to, regions
from ..bandwidth.smoothing import Smoothing
from ..blocks import PointBlock
from ..estimators import Tally
from ..inputs.study import report_left_out
from ..inputs.windows import ObservationWindow
from ..labels import measures
from ..layout import Layout
from ..targets import CellGrid, Target, all_of, tiling
from .shore_lattice import ShoreLattice

_CELLS_A_WIDTH = 2  # at least, on a default grid
_NODES_A_WIDTH, _NODES_A_SIDE = 4, 512  # at least, where the nodes are not a map's cells
_MOST_NODES = 2**24
_MOST_WORK = 2**28  # nodes × the width in steps: a few seconds
_WIDEST = 20  # times the window's longer side
_BATCH = 2**20


def evaluate_heat(smoothing: Smoothing, layout: Layout, normalize: bool) -> dict[str, xr.DataArray]:
    """Share the points out among a lattice's nodes, diffuse, and read the result."""
    study, widths = layout.study, smoothing.deviations
    if len(study.space) != 2 or any(study.space.times) or smoothing.kernel.shear is not None:
        raise ValueError(
            "method='heat' needs points in the plane, and a kernel that is not rotated"
        )
    if study.is_sphere:
        raise ValueError(
            "method='heat' needs a window small enough to project; map each region by itself"
        )
    window = study.locate()
    if widths.max() > _WIDEST * (window.high - window.low).max():
        raise ValueError(
            f"with method='heat', a bandwidth of {widths.max():g} is over {_WIDEST} times the "
            f"window's side; give it in {study.space.unit or 'the unit of the coordinates'}"
        )
    target = None if layout.is_at_points else layout.target(widths / _CELLS_A_WIDTH)
    maps = 1 if study.pattern.categories is None else len(study.pattern.categories)
    chunks = None if target is None else layout.chunks_of(target.shape, 1, maps)
    lattice, hops = _lattice(window, target, widths)
    blocks = study.blocks if chunks is None else study.blocks.lazy()
    held = blocks.map(_held, lattice, maps).fold(add)
    heat = _Heat(lattice, window, widths, hops, normalize, study.dtype)
    field = held.map(_diffused, heat, not study.has_warned)
    if target is None:
        again = study.blocks.again()
        return layout.along_points(again.map(_at_points, field), ("estimate",), maps)
    values = _on_target(field, target, chunks, maps, study.dtype)
    (estimate,) = layout.on_target(values, target, ("estimate",)).values()
    if isinstance(target, CellGrid):  # a cell on the shore holds all of its part of the window
        estimate = estimate.assign_coords(measures(replace(target, counts_plane=True), study, True))
    return {"estimate": estimate}


def _lattice(
    window: ObservationWindow, target: Target | None, widths: Array
) -> tuple[ShoreLattice, int]:
    """A map's own cells, whose sum is then exact, unless they are needlessly fine; and the hops."""
    sides = window.high - window.low
    steps = np.minimum(widths / _NODES_A_WIDTH, sides.max() / _NODES_A_SIDE)
    steps *= max((sides / steps).prod() / _MOST_NODES, 1) ** 0.5
    steps = sides / np.ceil(sides / steps)
    origin, hops = window.low + steps / 2, 2
    if isinstance(target, CellGrid) and target.steps is not None:
        cell = np.abs(target.steps)
        work = (sides / cell).prod() * max((widths / cell).max(), _MOST_WORK / _MOST_NODES)
        if work <= _MOST_WORK or (cell >= steps).all():
            origin, steps, hops = np.array([axis[0] for axis in target.axes]), cell, 1
    lattice = ShoreLattice(window, origin, steps)
    if not lattice.size:
        raise ValueError("no cell's centre lies in the window; give a finer resolution")
    return lattice, hops


def _held(block: PointBlock, lattice: ShoreLattice, maps: int) -> list[Any]:
    """The weight at each node for each category; how many points have no node; their tally."""
    held, stranded = np.zeros((lattice.size, maps)), 0
    for start in range(0, len(block.points), _BATCH):
        part = block.take(slice(start, start + _BATCH))
        shares = lattice.shares(part.points)
        stranded += int(np.sum(shares.sum(axis=1) == 0))
        weights = part.columns.get("weight", np.ones(part.size))
        labels = part.columns.get("label", np.zeros(part.size))
        for k in range(maps):
            held[:, k] += (weights * (labels == k)) @ shares
    return [held, stranded, Tally.of(block)]


@dataclass(frozen=True)
class _Heat:
    lattice: ShoreLattice
    window: ObservationWindow
    widths: Array
    hops: int
    normalize: bool
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class _HeatField:
    heat: _Heat
    values: Array  # by node and map

    def at(self, places: Array) -> Array:
        """By map and place."""
        values = self.heat.lattice.shares(places) @ self.values
        return np.asarray(values.T, self.heat.dtype)


def _diffused(found: list[Any], heat: _Heat, warn: bool) -> _HeatField:
    held, stranded, tally = found
    if warn:
        report_left_out(tally)
    if stranded:
        warnings.warn(
            f"left out {stranded} points on parts of the window too small to hold a cell's "
            "centre; give a finer resolution",
            stacklevel=2,
        )
    values = heat.lattice.diffusion(heat.widths, heat.hops)(held / heat.lattice.steps.prod())
    if held.min() >= 0:
        np.maximum(values, 0, out=values)
    if heat.normalize:
        totals = held.sum(axis=0)
        values /= np.where(totals == 0, 1, totals)
    return _HeatField(heat, values)


def _at_points(block: PointBlock, field: _HeatField) -> Array:
    return block.by_row(field.at(block.points))[None]


def _on_target(field: Parts, target: Target, chunks: Any, maps: int, dtype: Any) -> Any:
    if chunks is not None:
        return apply_to(field, _tile, regions(chunks), target).to_array(
            ((1,), (maps,), *chunks), dtype
        )
    strips = regions(tiling(target.shape))
    return np.concatenate(apply_to(field, _tile, strips, target).items, axis=2)


def _tile(field: _HeatField, region: Region, target: Target) -> Array:
    part = target.part(region)
    inside = all_of(part.masks(field.heat.window), part.shape)
    values = np.full((1, field.values.shape[1], *part.shape), np.nan, field.heat.dtype)
    values[0][:, inside] = field.at(part.places.points[inside.ravel()])
    return values
