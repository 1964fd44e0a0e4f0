"""From a segmented or labelled image to the runs of pixels that make up its sections."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from skimage.measure import label
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from .probes import Floats

Integers = NDArray[np.intp]

SHAPE_PIXELS = 20  # smaller sections have no shape to speak of
_MAYBE_TOUCHING = 1.3  # axis ratio
_NECK_DEPTH = 0.7  # pixels


@dataclass(frozen=True)
class Runs:
    """The stretches of a row that lie in one section. Sections are numbered from 0."""

    shape: tuple[int, ...]
    row: Integers
    start: Integers
    length: Integers
    section: Integers

    @classmethod
    def of(cls, labels: NDArray[Any]) -> "Runs":
        begins = np.ones(labels.shape, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
        flat = np.flatnonzero(begins)
        length = np.diff(flat, append=labels.size)
        row, start = np.divmod(flat, labels.shape[1])
        section = labels[row, start].astype(np.intp) - 1
        kept = section >= 0
        return cls(labels.shape, row[kept], start[kept], length[kept], section[kept])

    def total(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self.section, values).astype(float)

    def axis_ratios(self) -> Floats:
        """For each section, that of the ellipse with the same area and moment of inertia."""
        area, inertia = self.total(self.length), self.total((self.length**3.0 - self.length) / 12)
        for place in (self.row, self.start + (self.length - 1) / 2):
            centre = self.total(self.length * place) / area
            inertia += self.total(self.length * (place - centre[self.section]) ** 2)
        excess = np.maximum(2 * np.pi * inertia / area**2, 1)
        return excess + np.sqrt(excess**2 - 1)

    def limits(self) -> tuple[Integers, Integers]:
        """The first and last (row, column) of each section."""
        first = np.full((2, self.section.max(initial=-1) + 1), max(self.shape))
        last = np.zeros_like(first)
        ends = ((self.row, self.row), (self.start, self.start + self.length - 1))
        for axis, (low, high) in enumerate(ends):
            np.minimum.at(first[axis], self.section, low)
            np.maximum.at(last[axis], self.section, high)
        return first, last


def phases(image: ArrayLike, background: float) -> NDArray[Any]:
    """A volume (z, y, x) that is 0 in the matrix; boolean if the particles carry no labels."""
    if np.ma.is_masked(image):
        raise ValueError("image has masked pixels; crop it to the part that was measured")
    values = np.asarray(image)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"image has the type {values.dtype}; give an array of labels or booleans")
    if values.ndim not in (2, 3) or not values.size:
        raise ValueError(f"image has the shape {values.shape}; give (y, x) or (z, y, x)")
    if values.dtype.kind == "f" and not np.all(np.isfinite(values) & (values == np.rint(values))):
        raise ValueError("image holds fractions or NaN, so it is not segmented; threshold it first")
    inside = values != background
    if values.ndim == 3 and values.shape[-1] <= 4:  # colours, perhaps with alpha
        colours = 3 if values.shape[-1] > 2 else 1
        inside = inside[..., :colours].any(axis=-1)
        values = values[..., :colours].astype(np.int64) @ 65536 ** np.arange(colours)
    present = values[inside]
    if present.size and present.min() != present.max():
        inside = np.where(inside, values.astype(np.int64) - int(present.min()) + 1, 0)
    return inside.reshape(-1, *inside.shape[-2:])


def section_runs(plane: NDArray[Any], split: bool) -> Runs:
    """Find the sections in one plane of `phases`."""
    binary = plane.dtype == bool
    labels = label(plane, connectivity=1 if binary else 2)
    runs = Runs.of(labels)
    area = runs.total(runs.length)
    if not binary and area.size > 100 and np.median(area) <= 2:
        raise ValueError(
            "image is not segmented: most regions of one value have 1 or 2 pixels; "
            "threshold or label it first, and do not save it as JPEG"
        )
    if not (binary and split):
        return runs
    first, last = runs.limits()
    count = area.size
    for k in np.flatnonzero((runs.axis_ratios() > _MAYBE_TOUCHING) & (area >= SHAPE_PIXELS)):
        box = labels[first[0, k] : last[0, k] + 1, first[1, k] : last[1, k] + 1]
        parts = _split_at_necks(box == k + 1)
        box[parts > 1] = parts[parts > 1] + count - 1
        count += parts.max() - 1
    return Runs.of(labels)


def _split_at_necks(blob: NDArray[np.bool_]) -> NDArray[Any]:
    """Number the parts of a blob from 1, by a watershed of the distance to its outline."""
    blob = np.pad(blob, 1)
    depth = ndimage.distance_transform_edt(blob)
    summits = local_maxima(reconstruction(depth - _NECK_DEPTH, depth))
    return watershed(-depth, label(summits & blob), mask=blob)[1:-1, 1:-1]
