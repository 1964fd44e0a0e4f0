"""An image as runs of equal pixels along its rows, which are far fewer than the pixels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._core.arrays import Array, ranges

SHAPE_PIXELS = 20  # smaller sections have no shape to speak of


@dataclass(frozen=True)
class Runs:
    """Stretches of a row. What is measured for each value needs them numbered from 0."""

    shape: tuple[int, ...]
    row: Array
    start: Array
    length: Array
    value: Array

    @classmethod
    def of(cls, image: Array) -> "Runs":
        begins = np.ones(image.shape, bool)
        np.not_equal(image[:, 1:], image[:, :-1], out=begins[:, 1:])
        flat = np.flatnonzero(begins)
        row, start = np.divmod(flat, image.shape[1])
        return cls(image.shape, row, start, np.diff(flat, append=image.size), image[row, start])

    def holding(self, value: Array) -> "Runs":
        return replace(self, value=value)

    def where(self, kept: Array) -> "Runs":
        parts = self.row, self.start, self.length, self.value
        return Runs(self.shape, *(part[kept] for part in parts))

    def painted(self, values: Array) -> Array:
        """An image with one of `values` on each run, and 0 between the runs."""
        begins = self.row * self.shape[1] + self.start
        limits = np.column_stack([begins, begins + self.length]).ravel()
        stretches = np.zeros(limits.size + 1, values.dtype)
        stretches[1::2] = values
        lengths = np.diff(limits, prepend=0, append=np.prod(self.shape))
        return np.repeat(stretches, lengths).reshape(self.shape)

    def labels(self) -> Array:
        """The image of sections' runs."""
        return self.painted(self.value.astype(np.int32) + 1)

    def joined(self) -> "Runs":
        """With neighbours of one value made one. The runs must cover the image."""
        first = np.flatnonzero((self.start == 0) | (np.diff(self.value, prepend=0) != 0))
        return replace(self.where(first), length=np.add.reduceat(self.length, first))

    def sections(self) -> "Runs":
        """Of runs that hold labels, those of the labels from 1 up, with values from 0 up."""
        return self.holding(self.value.astype(np.intp) - 1).where(self.value > 0)

    def pairs(self, down: int, reach: Array | int) -> tuple[Array, Array]:
        """The runs of one value that lie `down` rows apart, and overlap if widened by `reach`."""
        width = self.shape[1]
        begins, below = self.row * width + self.start, (self.row + down) * width
        left = below + np.maximum(self.start - reach, 0)
        right = below + np.minimum(self.start + self.length + reach, width)
        first = np.searchsorted(begins + self.length, left, "right")
        stop = np.searchsorted(begins, right)
        upper = np.repeat(np.arange(begins.size), stop - first)
        lower = ranges.joined(first, stop)
        same = self.value[upper] == self.value[lower]
        return upper[same], lower[same]

    def regions(self, diagonal: Array | bool) -> Array:
        """Number the connected regions of one value. Runs that are `diagonal` join at corners."""
        pairs = self.pairs(1, np.asarray(diagonal, int))
        links = coo_array((np.ones(pairs[0].size), pairs), (self.row.size,) * 2)
        return connected_components(links, directed=False)[1]

    def total(self, values: Array) -> Array:
        return np.bincount(self.value, values).astype(float)

    def areas(self) -> Array:
        return self.total(self.length)

    def gap_width(self) -> float:
        """The mean width of what lies between the runs, if that is a net of lines."""
        between = np.prod(self.shape) - self.length.sum()
        return float(2 / np.pi * between / max(self.length.size, 1))

    def axis_ratios(self, aspect: float = 1) -> Array:
        """That of the ellipse with the same area and moment of inertia, in pixels `aspect` high."""
        area, inertia = self.areas(), self.total((self.length**3.0 - self.length) / 12)
        for place in (self.row * aspect, self.start + (self.length - 1) / 2):
            centre = self.total(self.length * place) / area
            inertia += self.total(self.length * (place - centre[self.value]) ** 2)
        excess = np.maximum(2 * np.pi * inertia / area**2 / aspect, 1)
        return excess + np.sqrt(excess**2 - 1)

    def telling_ratios(self, aspect: float = 1) -> Array:
        """The axis ratios of the whole sections that are large enough to have a shape."""
        return self.axis_ratios(aspect)[self.clear() & (self.areas() >= SHAPE_PIXELS)]

    def limits(self) -> tuple[Array, Array]:
        """The first and last (row, column) of each value."""
        first = np.full((2, self.value.max(initial=-1) + 1), max(self.shape))
        last = np.zeros_like(first)
        ends = ((self.row, self.row), (self.start, self.start + self.length - 1))
        for axis, (low, high) in enumerate(ends):
            np.minimum.at(first[axis], self.value, low)
            np.maximum.at(last[axis], self.value, high)
        return first, last

    def clear(self) -> Array:
        """Which values do not touch the border."""
        height, width = self.shape
        at_side = (self.start == 0) | (self.start + self.length == width)
        return self.total(at_side | (self.row == 0) | (self.row == height - 1)) == 0
