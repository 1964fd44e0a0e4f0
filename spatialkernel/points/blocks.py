"""A block of points: the unit of work, whether it is a dask partition or a share of an array."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.chunks.parts import Parts
from .arrays.pairs import bounds

Box = tuple[Array, Array]


@dataclass(frozen=True)
class PointBlock:
    """The points that are kept of `size` that were read.

    `columns` may hold `weight`, `mark`, `label` (a category's number) and `rung` (an adaptive
    width). `rows` says which of those read the points are; None means all, in order.
    """

    points: Array
    size: int
    columns: dict[str, Array] = field(default_factory=dict)
    rows: Array | None = None
    missing: int = 0
    outside: int = 0

    def take(self, index: Any) -> "PointBlock":
        """Some of the points, for summing: which rows they were is forgotten."""
        columns = {name: values[index] for name, values in self.columns.items()}
        is_slice = isinstance(index, slice)
        points = self.points[index] if is_slice else self.points.take(index, axis=0)
        return PointBlock(points, len(points), columns)

    def keep(self, good: Array, reason: str | None) -> "PointBlock":
        """Leave the other points out, and count them as `missing` or `outside`."""
        if good.all():
            return self
        index = np.flatnonzero(good)
        kept = self.take(index)
        dropped = len(good) - len(index)
        count: dict[str, Any] = {reason: getattr(self, reason) + dropped} if reason else {}
        rows = index if self.rows is None else self.rows[index]
        return replace(self, points=kept.points, columns=kept.columns, rows=rows, **count)

    def within(self, low: Array, high: Array) -> "PointBlock":
        inside = in_box(self.points, low, high)
        return self if inside is None else self.take(np.flatnonzero(inside))

    def with_column(self, name: str, values: Array) -> "PointBlock":
        return replace(self, columns=self.columns | {name: values})

    def by_row(self, values: Array) -> Array:
        """Values at the points as values for every row read, NaN for those left out."""
        if self.rows is None:
            return values
        out = np.full((*values.shape[:-1], self.size), np.nan, values.dtype)
        out[..., self.rows] = values
        return out


def merge(blocks: list[PointBlock]) -> PointBlock:
    if len(blocks) == 1:
        return blocks[0]
    starts = np.cumsum([0, *(block.size for block in blocks)])
    rows = None
    if any(block.rows is not None for block in blocks):
        each = (np.arange(b.size) if b.rows is None else b.rows for b in blocks)
        rows = np.concatenate([part + start for part, start in zip(each, starts, strict=False)])
    return PointBlock(
        np.concatenate([block.points for block in blocks]),
        int(starts[-1]),
        {name: np.concatenate([b.columns[name] for b in blocks]) for name in blocks[0].columns},
        rows,
        sum(block.missing for block in blocks),
        sum(block.outside for block in blocks),
    )


def in_box(points: Array, low: Array, high: Array) -> Array | None:
    """Which finite points are in a closed box, or None if all are."""
    least, greatest = bounds(points)
    inside = None
    for axis in np.flatnonzero((least < low) | (greatest > high)):
        along = (points[:, axis] >= low[axis]) & (points[:, axis] <= high[axis])
        inside = along if inside is None else inside & along
    return inside


def into_rows(points: Array) -> tuple[Array, Array, Array]:
    """An order that groups points into bands along their last axis; the bands' edges and starts."""
    low, high = (ends[-1] if len(points) else 0.0 for ends in bounds(points))
    count = 256  # few enough for a one-byte radix sort
    width = (high - low) / (count - 0.5) or 1.0
    bands = ((points[:, -1] - low) / width).astype(np.uint8)
    starts = np.append(0, np.bincount(bands, minlength=count).cumsum())
    return bands.argsort(kind="stable"), low + width * np.arange(count), starts


def extent(blocks: Parts, through: Callable[[Array], Array] | None = None) -> Parts:
    """The bounds of the points, after a function if one is given."""
    return blocks.map(_bounds, through).fold(union, 16)


def _bounds(block: PointBlock, through: Callable[[Array], Array] | None) -> Box:
    return bounds(block.points if through is None else through(block.points))


def union(boxes: list[Box]) -> Box:
    return np.min([low for low, _ in boxes], axis=0), np.max([high for _, high in boxes], axis=0)
