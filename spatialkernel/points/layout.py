"""Where a result is: on a new grid or a template, at given places, or at the points."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import xarray as xr

from .._core.arrays import Array
from .._core.chunks.parts import Chunks, Parts
from .._core.crs import transform
from .blocks import merge
from .grids import (
    MAX_CELLS_AN_AXIS,
    covering_grid,
    cut_to_window,
    default_cell,
    for_counts,
    is_thin,
    onto_strip,
)
from .ground.sphere_grid import sphere_template
from .inputs.patterns import Pattern, read_pattern
from .inputs.study import Study
from .labels import indexed, measures, on_grid, on_template
from .targets import CellGrid, Places, Target

MAX_CELLS_IN_MEMORY = 2**29
MAX_CHUNKS = 2**17
_CHUNK_CELLS = 2**22

# What a map's cells hold. Counts per volume are to add up on coarse cells, and conserved ones also
# in a window that is thinner than the cells. The nodes of a diffusion add up as they are.
Holds = Literal["ratios", "counts", "conserved counts", "nodes"]


class Layout:
    """A user's options for where the result is. Made before the bandwidth, so as to fail early."""

    def __init__(
        self,
        study: Study,
        *,
        resolution: Any = None,
        at: Any = None,
        chunks: Any = None,
        leave_one_out: bool = False,
        holds: Holds = "ratios",
    ) -> None:
        given = {"resolution": resolution, "like": study.template, "at": at}
        if len(names := [name for name, value in given.items() if value is not None]) > 1:
            raise ValueError(f"{' and '.join(names)} each say where the result is; give only one")
        self.is_at_points = isinstance(at, str)
        if self.is_at_points and at != "points":
            raise ValueError(f"at={at!r} is unknown; give 'points' or an array of locations")
        if leave_one_out and not self.is_at_points:
            raise ValueError("leave_one_out=True needs at='points'")
        self.study, self.resolution, self.chunks = study, resolution, chunks
        self.leave_one_out, self.holds = leave_one_out, holds
        self.adds_up = holds in ("counts", "conserved counts")
        self.attrs = {"leave_one_out": 1} if leave_one_out else {}
        space, is_default = study.space, resolution is None or study.is_sphere
        self._sides = [None] * len(space) if is_default else space.cell_sides(resolution)
        sides = enumerate(self._sides)
        self._cell = np.array(
            [np.nan if s is None else space.width(k, s, "resolution") for k, s in sides]
        )
        self._places, self._index = None, None
        if at is not None and not self.is_at_points:
            self._places, self._index = read_places(at, study.pattern, study.source_crs, study.crs)

    def target(self, deviations: Array) -> Target:
        study, space = self.study, self.study.space
        if self._places is not None:
            return self._places
        if study.is_sphere and study.template is None:
            study.template = sphere_template(study, self.resolution, deviations[0])
        if study.template:
            grid = CellGrid.of(study.template, study.source_crs, study.crs)
        else:
            grid = self._grid(deviations)
        if self.adds_up and grid.edges and not study.is_sphere:
            in_strips = self.holds == "conserved counts" and is_thin(study.limits.window(), grid)
            grid = for_counts(grid, space, deviations, in_strips)
        if study.template:
            return grid
        if space.has_plane and not grid.counts_plane:
            grid = onto_strip(grid, study.locate())
        return cut_to_window(grid, study.locate(), space)

    def on_target(
        self, values: Any, target: Target, variables: tuple[str, ...]
    ) -> dict[str, xr.DataArray]:
        """Label an array whose axes are the variables, the maps and those of the target."""
        study = self.study
        if isinstance(target, Places):
            return dict(zip(variables, indexed(values, self._index), strict=True))
        is_bare = self.holds == "nodes" or study.is_sphere
        coords = {} if is_bare else measures(target, study, self.adds_up)
        if study.template:
            result = on_template(values, study.template, study, coords)
        else:
            result = on_grid(values, target, study, coords)
        return dict(zip(variables, result, strict=True))

    def along_points(
        self, blocks: Parts, variables: tuple[str, ...], maps: int = 1
    ) -> dict[str, xr.DataArray]:
        """Label each block's such array, which has a value for every row that was read."""
        study = self.study
        if blocks.is_lazy:
            chunks = ((len(variables),), (maps,), study.lengths)
            result = indexed(blocks.to_array(chunks, study.dtype), None)
        else:
            result = indexed(np.concatenate(blocks.items, axis=-1), study.pattern.index)
        result = result if self.chunks is None else result.chunk(point=self.chunks)
        return dict(zip(variables, result, strict=True))

    def _grid(self, deviations: Array) -> CellGrid:
        window, space = self.study.locate(), self.study.space
        cell = default_cell(window, space, deviations, self._cell)
        with np.errstate(over="ignore"):
            counts = np.ceil((window.high - window.low) / cell)
        if counts.max() > MAX_CELLS_AN_AXIS:
            raise ValueError(self._too_many(counts, "give a coarser resolution"))
        return covering_grid(window, space, cell, self._sides)

    def chunks_of(self, shape: tuple[int, ...], variables: int, maps: int) -> Chunks | None:
        """Of a target of this shape, or None if the result is to be in memory."""
        chunks, template = self.chunks, self.study.template
        if chunks is None and template is not None:
            chunks = template.chunks
        if chunks is None and not self.study.is_lazy:
            if variables * maps * math.prod(shape) > MAX_CELLS_IN_MEMORY:
                remedy = "give a coarser resolution, or chunks='auto' for a lazy result"
                raise ValueError(self._too_many(shape[::-1], remedy))
            return None
        dims = (template.dims if template else self.study.space.names)[::-1]
        sides = _chunk_sides(chunks, shape, variables, ["point"] if self._places else dims)
        counts = [
            math.ceil(n / s) if isinstance(s, int) else len(s)
            for n, s in zip(shape, sides, strict=True)
        ]
        if math.prod(counts) > MAX_CHUNKS:
            remedy = f"that is over {MAX_CHUNKS} chunks; give a coarser resolution or larger chunks"
            raise ValueError(self._too_many(shape[::-1], remedy))
        from dask.array.core import normalize_chunks

        return normalize_chunks(tuple(sides), shape)

    def _too_many(self, counts: Any, remedy: str) -> str:
        cause = (
            "the grid has" if self.resolution is None else f"resolution={self.resolution!r} makes"
        )
        unit = f" (it is a cell's side, in {self.study.space.unit or 'coordinate units'})"
        return f"{cause} {' × '.join(f'{n:.6g}' for n in counts)} cells: {remedy}{unit}"


def read_places(at: Any, points: Pattern, source: Any, plane: Any) -> tuple[Places, Any]:
    """A user's places in the working plane, and their labels."""
    pattern = read_pattern(*_as_points(at, points))
    if pattern.space.dates != points.space.dates:
        raise ValueError(f"at has the axes {pattern.space.names}; give {points.space.names}")
    block = merge(pattern.blocks.compute())
    places = transform(block.points, pattern.crs or source, plane)
    if period := points.space.period:
        places = np.column_stack([places[:, :-1], places[:, -1] % period])
    return Places(np.ascontiguousarray(block.by_row(places.T).T), (block.size,)), pattern.index


def _as_points(at: Any, pattern: Pattern) -> tuple[Any, dict[str, Any]]:
    """A user's places, and the columns to read them by."""
    space, plain = pattern.space, {"x": "x", "y": "y", "z": None, "time": None}
    if hasattr(at, "geometry"):
        return at, dict(pattern.axes) | {"x": "x", "y": "y"}
    if hasattr(at, "columns") or hasattr(at, "data_vars"):
        return at, dict(pattern.axes)
    if len(space) == 1:
        return space.labels(0, space.numbers(0, np.ravel(at), "at")), plain
    if np.ndim(at) < 2:
        values = np.ravel(at)
        return (values if values.dtype == object else values[None]), plain
    return at, plain


def _chunk_sides(chunks: Any, shape: tuple[int, ...], layers: int, dims: Any) -> list[Any]:
    """For each dimension, the length of a chunk or those of all."""
    if isinstance(chunks, Mapping) and set(chunks) <= set(dims):
        given = [chunks.get(dim, "auto") for dim in dims]
    elif isinstance(chunks, tuple | list):
        given = list(chunks)
    else:
        given = ["auto" if chunks is None or chunks is True else chunks] * len(dims)
    automatic = max(round((_CHUNK_CELLS / layers) ** (1 / len(shape))), 1)
    sides = []
    for side, size in zip(given, shape, strict=False):
        side = automatic if side == "auto" else max(size, 1) if side in (-1, None) else side
        sides.append(int(side) if isinstance(side, np.integer) else side)
    if len(given) != len(shape) or not all(
        isinstance(side, tuple) or (isinstance(side, int) and side > 0) for side in sides
    ):
        raise ValueError(
            f"chunks={chunks!r} does not fit {tuple(dims)}; give 'auto' or cell counts"
        )
    return sides
