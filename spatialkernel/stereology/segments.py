"""From fields of view to their sections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np
from skimage.segmentation import expand_labels

from .._core.arrays import Array
from .._core.options import positive
from .calibration import PixelSize, pixel_sides
from .fields import FieldOfView, Images, field_of_view, named_images
from .necks import TracedSections, close_gaps, split_at_necks
from .outlines import crossing_step, surfaces
from .phases import (
    are_drawn_lines,
    fills_field,
    is_binary,
    matrix_values,
    refuse_wide_lines,
    without_frame,
)
from .runs import Runs

_LEAST_PIXELS_ACROSS = 2
_GREY_EDGES = 0.2  # of the runs; in a segmented image hardly any are specks between two regions


class ImageOptions(TypedDict, total=False):
    """How to read an image; `unfold_image` describes each."""

    pixel_size: PixelSize
    units: str | None
    background: float | None
    threshold: float | str | None
    crop: Sequence[int] | None
    min_diameter: float | None
    split: bool | None
    fill_boundaries: bool | None


@dataclass(frozen=True)
class FieldReading:
    """What a field was taken to show."""

    field: FieldOfView
    matrix: float
    is_binary: bool
    has_grains: bool
    splits: bool | None  # None parts particles that touch, but grains only at gaps
    fills_boundaries: bool

    @cached_property
    def description(self) -> str:
        if not self.is_binary:
            kind = "labelled grains" if self.has_grains else "labelled particles"
        else:
            is_light = self.matrix > self.field.values.min()
            matrix, rest = ("light", "dark") if is_light else ("dark", "light")
            kind = f"grains with {matrix} boundaries" if self.has_grains else f"{rest} particles"
        if self.has_grains and np.mean(self.field.values == self.matrix) > 0.01:
            kind += ", filled in" if self.fills_boundaries else ", which count as matrix"
        return kind


@dataclass(frozen=True)
class SectionedPlane:
    """The sections in one plane of a field, numbered from 0."""

    reading: FieldReading
    runs: Runs
    specks: Runs
    was_split: Array
    surfaces: Array  # each one's part in S_V times the area
    particles: Array  # shared between the planes of one stack

    @property
    def sides(self) -> tuple[float, float]:
        return self.reading.field.sides

    @property
    def pixel_area(self) -> float:
        return self.sides[0] * self.sides[1]

    @property
    def area(self) -> float:
        return float(np.prod(self.runs.shape) * self.pixel_area)


@dataclass(frozen=True)
class Segmentation:
    """The planes of every field."""

    fields: list[list[SectionedPlane]]
    min_diameter: float
    units: str | None
    is_in_pixels: bool  # no size of pixel was given or found

    @property
    def planes(self) -> list[SectionedPlane]:
        return [plane for field in self.fields for plane in field]


def segment(
    image: Images,
    *,
    pixel_size: PixelSize = None,
    units: str | None = None,
    background: float | None = None,
    threshold: float | str | None = None,
    crop: Sequence[int] | None = None,
    min_diameter: float | None = None,
    split: bool | None = None,
    fill_boundaries: bool | None = None,
) -> Segmentation:
    images = named_images(image)
    sides, units = pixel_sides(images, pixel_size, units)
    fields = [
        field_of_view(name, pixels, pair, background, threshold, crop)
        for (name, pixels), pair in zip(images, sides or [(1.0, 1.0)] * len(images), strict=True)
    ]
    if min_diameter is None:
        min_diameter = _LEAST_PIXELS_ACROSS * max(np.sqrt(np.prod(f.sides)) for f in fields)
    min_diameter = positive("min_diameter", min_diameter)
    planes, taken = [], 0
    for field, matrix in zip(fields, matrix_values(fields), strict=True):
        binary, grains = is_binary(field), fills_field(field, matrix)
        if crop is None:
            field = without_frame(field, matrix, grains)
        if fill_boundaries is None and not grains:
            refuse_wide_lines(field, matrix)
        splits = split if binary else False
        fills = (
            grains and are_drawn_lines(field, matrix)
            if fill_boundaries is None
            else fill_boundaries
        )
        reading = FieldReading(field, matrix, binary, grains or fills, splits, fills)
        planes.append(list(_planes(reading, min_diameter, taken)))
        taken += sum(plane.particles.size for plane in planes[-1])
    return Segmentation(planes, min_diameter, units, sides is None)


def _planes(reading: FieldReading, min_diameter: float, taken: int) -> Iterator[SectionedPlane]:
    field, last = reading.field, None
    least_pixels = np.pi / 4 * min_diameter**2 / np.prod(field.sides)
    for pixels in field.values:
        whole, values, specks = _sections(pixels, reading, least_pixels)
        runs = _parted(whole, reading)
        parted = runs.areas()
        was_split = np.ones(parted.size, bool)
        was_split[: values.size] = parted[: values.size] < whole.areas()
        step = crossing_step(runs, reading.fills_boundaries)
        if reading.fills_boundaries and 0 < runs.length.sum() < pixels.size:
            runs = Runs.of(expand_labels(runs.labels(), np.inf, (field.aspect, 1))).sections()
        areas = runs.areas()
        own, taken = taken + np.arange(areas.size), taken + areas.size
        traced = TracedSections(runs, areas, None if reading.is_binary else values, own, areas)
        last = traced.after(last) if last else traced
        outlines = surfaces(runs, field.sides, step)
        yield SectionedPlane(reading, runs, specks, was_split, outlines, last.particles)


def _parted(runs: Runs, reading: FieldReading) -> Runs:
    if reading.splits is None and reading.has_grains:
        return close_gaps(runs, reading.field.aspect)
    return split_at_necks(runs, reading.field.aspect) if reading.splits in (None, True) else runs


def _sections(pixels: Array, reading: FieldReading, least: float) -> tuple[Runs, Array, Runs]:
    """The sections; the value of each in the image; and the specks.

    A speck, in the matrix or in a particle, becomes what lies beside it in its row.
    """
    runs = Runs.of(pixels)
    is_matrix = runs.value == reading.matrix
    region = runs.regions(is_matrix | (not reading.is_binary))
    area = np.bincount(region, runs.length)
    if not reading.is_binary:
        _refuse_grey_levels(runs, area[region] <= 2, reading.field.name)
    values = np.empty(area.size, pixels.dtype)
    values[region] = runs.value
    is_section = (area >= least) & (values != reading.matrix)
    numbers = (np.cumsum(is_section) * is_section).astype(np.int32)[region]
    is_speck = area[region] < least
    source = _nearest_kept(runs.row, ~is_speck)
    sections = runs.holding(numbers[source]).joined().sections()
    return sections, values[is_section], runs.holding(region).where(is_speck)


def _nearest_kept(row: Array, kept: Array) -> Array:
    """For each run, the last kept one up to it in its row; or else the next; or else itself."""
    own = np.arange(row.size)
    before = np.maximum.accumulate(np.where(kept, own, 0))
    after = np.minimum.accumulate(np.where(kept, own, own[-1])[::-1])[::-1]
    choices = [before, after]
    return np.select([kept[k] & (row[k] == row) for k in choices], choices, own)


def _refuse_grey_levels(runs: Runs, is_tiny: Array, name: str) -> None:
    between = is_tiny[1:-1] & (runs.value[2:] != runs.value[:-2])
    if between.sum() > max(_GREY_EDGES * (~is_tiny).sum(), 100):
        raise ValueError(
            f"{name} is not segmented: it has grey levels, as photographs and JPEG files do; "
            "give threshold='otsu' or a level"
        )
