"""A window's data, ready to fit."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from .correlation import Correlation
from .ladder import Ladder, Rung
from .lanes import LANES

VALUES, VARIANCE, WEIGHTS = range(3)
Orders = tuple[int, ...]  # of a polynomial or a derivative, along each axis


def empty_fields(count: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Flat fields with a margin, since loops read whole vectors."""
    fields = np.empty((count, math.prod(shape) + LANES), dtype)
    fields[:, -LANES:] = 0
    return fields


@dataclass
class Observations:
    """`fields` holds the values times their weights, the variances of those, and any weights.

    All three are zero at a missing cell.
    """

    ladders: Sequence[Ladder]
    positions: Sequence[Array]
    core: tuple[slice, ...]
    fields: Array
    correlation: Correlation | None = None
    profile_weights: Array | None = None  # a further factor for each cell of the lead axis
    counts: bool = False  # the variance is Poisson's

    def __post_init__(self) -> None:
        self.shape, self.dtype = tuple(map(len, self.positions)), self.fields.dtype
        self.axes = [axis for axis, ladder in enumerate(self.ladders) if ladder.smoothed]
        self.rungs = [
            [Rung(ladder, width, x) for width in ladder.widths]
            for ladder, x in zip(self.ladders, self.positions, strict=True)
        ]

    def within(self, rows: slice) -> "Observations":
        """The same data, with these rows of the core as their core."""
        own, lead = copy(self), range(self.shape[0])[self.core[0]][rows]
        own.core = (slice(lead.start, lead.stop), *self.core[1:])
        return own

    @property
    def core_shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.core)

    @property
    def is_complete(self) -> bool:
        return len(self.fields) <= WEIGHTS

    def field(self, which: int) -> Array:
        return self.fields[which, :-LANES].reshape(self.shape)

    def core_cells(self, axis: int) -> Array:
        return np.arange(self.core[axis].start, self.core[axis].stop)

    def orders(self, *axes: int | None) -> Orders:
        """With one order for each of `axes`."""
        return tuple(axes.count(axis) for axis in range(len(self.ladders)))
