"""Which pixels of a field are the matrix, and whether that is only a net of grain boundaries."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from .._core.arrays import Array
from .cuts import FEWEST_CUTS
from .fields import FieldOfView
from .necks import split_at_necks
from .runs import Runs
from .shapes import CROWDED, ROUND

_CLEARLY = 4  # times more of one phase than of the other lies in islands
_FEW_ISLANDS = 10  # too few to tell by, and to unfold
_MANY_ISLANDS = 100  # enough for a corner of the image to speak for the whole
_FEW_SHAPES = 5
_FULL = 0.85  # particles that fill more of the image cannot be spheres
_SPARSE = 0.3  # not even wide lines leave grains less
_DRAWN = 0.95  # the share of the pixels of thin lines that lie next to a grain
_POCKETS = 0.005  # the share of the pixels of even lines that lie deeper than the lines are wide
_UNEVEN = 0.025  # likewise for half as deep: 0.01 in wide lines, 0.07 between crowded particles
_EVEN_GAPS = 0.75  # lower quartile over median: 0.65 between scattered particles, 0.85 for lines
_LINEAR = 8  # the median axis ratio of fragments of lines
_SMALLEST_FRAMED = 100  # pixels; in less, a particle may well fill a row
_SAMPLE_SIDE = 800


def is_binary(field: FieldOfView) -> bool:
    low, high = field.values.min(), field.values.max()
    return bool(np.all((field.values == low) | (field.values == high)))


def matrix_values(fields: list[FieldOfView]) -> list[float]:
    """The value of the matrix in each field. A field that does not show it follows the others."""
    found = [_evident_matrix(field) for field in fields]
    evident = {value for value in found if value is not None}
    values = []
    for field, value in zip(fields, found, strict=True):
        if value is None:
            value = next(iter(evident)) if len(evident) == 1 else _black_if_few(field)
        if field.missing not in (None, value):
            raise ValueError(
                f"{field.name} has missing pixels besides the matrix; give crop= to leave them out"
            )
        values.append(value)
    return values


def _evident_matrix(field: FieldOfView) -> float | None:
    if field.background is not None:
        return field.background
    return _matrix_of_two_phases(field) if is_binary(field) else _matrix_of_labels(field)


def _matrix_of_two_phases(field: FieldOfView) -> float | None:
    """Particles and grains are islands, around which the matrix or the boundaries run."""
    values = int(field.values.min()), int(field.values.max())
    shares, count = _islands(field.values[:, :_SAMPLE_SIDE, :_SAMPLE_SIDE] > values[0])
    if count < _MANY_ISLANDS:
        shares, count = _islands(field.values > values[0])
    best = int(shares.argmax())
    matrix = values[1 - best] if shares[best] > _CLEARLY * shares[1 - best] else None
    phases = [_sample(field) == value for value in values]
    is_minor, ratio = _share(phases[best]) < CROWDED, _median_ratio(phases[best], field, False)
    if is_minor and ratio > _LINEAR:
        raise ValueError(
            f"{field.name} shows lines that enclose next to nothing, so it has no sections to "
            "unfold. Close the boundaries; or, if the lines are the particles, give "
            f"background={values[1 - best]:g}"
        )
    # The pores between particles that touch are islands too, but not round.
    if matrix is None or (is_minor and ratio > ROUND):
        ratios = np.nan_to_num([_median_ratio(phase, field, True) for phase in phases], nan=np.inf)
        if ratios.min() < ROUND:
            return values[ratios.argmax()]
    return matrix


def _share(mask: Array) -> float:
    return np.count_nonzero(mask) / mask.size


def _sample(field: FieldOfView) -> Array:
    """A corner of the middle plane."""
    return field.values[len(field.values) // 2, :_SAMPLE_SIDE, :_SAMPLE_SIDE]


def _islands(light: Array) -> tuple[Array, int]:
    """The share of the dark and of the light phase in regions clear of the border; their number."""
    enclosed, total, count = np.zeros(2), np.zeros(2), 0
    for plane in light:
        runs = Runs.of(plane)
        # Thin lines hold together at corners, and what they part does not.
        regions = runs.holding(runs.regions(runs.value == (_share(plane) < 0.5)))
        islands = regions.clear() & (regions.areas() > 3)
        enclosed += np.bincount(runs.value, runs.length * islands[regions.value], 2)
        total += np.bincount(runs.value, runs.length, 2)
        count += islands.sum()
    return enclosed / total.clip(1), count


def _black_if_few(field: FieldOfView) -> float:
    low, high = int(field.values.min()), int(field.values.max())
    if _islands(field.values == high)[1] >= _FEW_ISLANDS:
        raise ValueError(
            f"cannot tell which phase of {field.name} is the particles; give background=0 if the "
            f"matrix or the boundaries are black, or background=255 if they are white "
            f"(here the values are {low:g} and {high:g})"
        )
    return low if low < high else 0


def _matrix_of_labels(field: FieldOfView) -> float:
    """The value that most edges have on one side; or else 0, which need not occur."""
    values = np.concatenate([Runs.of(plane).value for plane in field.values])
    distinct, counts = np.unique(values, return_counts=True)
    is_evident = counts.max() > values.size / 3 and counts.max() > counts[distinct == 0].sum() * 2
    return int(distinct[counts.argmax()]) if is_evident else 0


def _median_ratio(mask: Array, field: FieldOfView, split: bool) -> float:
    """The axis ratio of a sample of a phase's regions, or of their parts; NaN if there are none."""
    runs = Runs.of(mask)
    runs = runs.where(runs.value)
    runs = runs.holding(runs.regions(not split))
    ratios = (split_at_necks(runs, field.aspect) if split else runs).telling_ratios(field.aspect)
    return float(np.median(ratios)) if ratios.size >= _FEW_SHAPES else np.nan


def without_frame(field: FieldOfView, matrix: float, has_grains: bool) -> FieldOfView:
    """A frame or a data bar has rows or columns all in one particle, or all in the boundaries."""
    values = field.values
    if min(values.shape[1:]) < _SMALLEST_FRAMED or not (has_grains or is_binary(field)):
        return field
    content = (values != matrix) if has_grains else (values == matrix)
    rows = _inside_frame(content.any(axis=(0, 2)))
    return replace(field, values=values[:, rows, _inside_frame(content[:, rows].any(axis=(0, 1)))])


def _inside_frame(has_content: Array) -> slice:
    """From each plain end of a side, up to the stretch with content that takes up most of it."""
    runs = Runs.of(has_content[None])
    most = runs.where(runs.value & (runs.length > has_content.size / 2))
    if not most.row.size:
        return slice(None)
    start, end = most.start[0], most.start[0] + most.length[0]
    return slice(None if has_content[0] else start, None if has_content[-1] else end)


def fills_field(field: FieldOfView, matrix: float) -> bool:
    """Whether the sections are grains, parted by nothing or by boundaries."""
    if not _SPARSE < (share := _share(field.values != matrix)) <= _FULL:
        return bool(share > _FULL)
    between = _sample(field) == matrix
    if share <= CROWDED and not (between.any() and _share_deeper(between, 0.5) < _UNEVEN):
        return False
    return _median_ratio(~between, field, True) > ROUND


def refuse_wide_lines(field: FieldOfView, matrix: float) -> None:
    """Sections that seem to be particles, but are angular and all about one distance apart."""
    between = _sample(field) == matrix
    if not between.any() or not _median_ratio(~between, field, False) > ROUND:
        return
    sections, count = ndimage.label(~between)
    depth, nearest = ndimage.distance_transform_edt(between, return_indices=True)
    zones = sections[tuple(nearest)]
    is_midway = (zones[1:, 1:] != zones[:-1, 1:]) | (zones[1:, 1:] != zones[1:, :-1])
    quartile, median = np.quantile(depth[1:, 1:][is_midway], [0.25, 0.5])
    if count >= FEWEST_CUTS and quartile > _EVEN_GAPS * median:
        raise ValueError(
            f"cannot tell whether {field.name} shows particles in a matrix, or grains between "
            f"boundaries that cover {between.mean():.0%} of it; give fill_boundaries=True for "
            "grains, or fill_boundaries=False for particles"
        )


def are_drawn_lines(field: FieldOfView, matrix: float) -> bool:
    """Whether the boundaries are thin or of even width. A second phase gathers in pockets."""
    lines = _sample(field) == matrix
    if ndimage.minimum_filter(lines, 3).sum() <= (1 - _DRAWN) * lines.sum():
        return True
    return _share_deeper(lines, 1) < _POCKETS


def _share_deeper(lines: Array, widths: float) -> float:
    """Of the pixels between the sections, those further from one than so many mean gaps."""
    depth = widths * Runs.of(~lines).sections().gap_width() + 1
    return float(np.mean(ndimage.distance_transform_edt(lines)[lines] > depth))
