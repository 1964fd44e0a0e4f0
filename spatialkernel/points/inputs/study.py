"""A pattern made ready for estimation: in the working plane, and cut to its window."""

import warnings
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import shapely

from ..._core.arrays import Array
from ..._core.chunks.parts import Parts, add
from ..._core.crs import as_crs, differ, is_distorted, is_true, length_unit, transform
from ..arrays.pairs import bounds
from ..blocks import Box, PointBlock, extent
from ..estimators import Tally
from ..ground.sphere_study import sphere_window, with_one_longitude, working_surface
from ..targets import CellGrid
from .patterns import Pattern, drop_missing
from .strays import without_strays
from .templates import Template
from .windows import ObservationWindow, WindowLimits, read_limits, reprojected

MAX_POINTS_IN_MEMORY = 2**24  # of a dask-backed pattern
_MARGIN = 7  # standard deviations around a bounding box that has no area


class Study:
    """`source_crs` is the points' own CRS, and `crs` that of the working plane.

    If `is_sphere`, no plane would do: the points are in degrees, and lengths in metres.

    With `needs_extent`, the points' extent decides a grid or a width: they are read at once, and
    strays are left out. Otherwise dask-backed points are read only to choose a projection, and by
    `locate` and `lengths`.
    """

    def __init__(
        self, pattern: Pattern, window: Any, crs: Any, like: Any = None, needs_extent: bool = True
    ) -> None:
        limits = read_limits(window, pattern.space)
        assumed = pattern.crs or as_crs(crs, "crs")
        template = None if like is None else Template.read(like, pattern.space, "like", assumed)
        self.pattern, self.dtype, self.template = pattern, pattern.dtype, template
        self.source_crs, requested = _declared(pattern, as_crs(crs, "crs"), limits, template)
        self.named_crs = requested
        self.blocks, self._box = pattern.blocks, None
        needs_plane = self.source_crs is not None and not (requested or limits.has_plane)
        if not limits.is_complete and (needs_extent or (needs_plane and not self._true_box())):
            self.blocks, self._box = without_strays(
                self.blocks, pattern.space, np.isnan(limits.low), self.source_crs
            )
        is_plane = len(pattern.space) == 2
        self.crs, self.is_sphere = working_surface(
            self.source_crs, requested, partial(self._extent, limits), is_plane, self.is_lazy
        )
        unit = "m" if self.is_sphere else length_unit(self.crs) or pattern.space.unit
        self.space = replace(pattern.space, unit=unit)
        self.blocks = projected(self.blocks, self.source_crs, self.crs)
        self._margin: Array | None = None
        self._window: ObservationWindow | None
        given: ObservationWindow
        if self.is_sphere:
            self.blocks = self.blocks.map(with_one_longitude)
            self.limits = limits
            self._window = given = sphere_window(limits, self.source_crs, self.crs)
        else:
            self.limits = limits.to_crs(self.source_crs, self.crs)
            given = self.limits.window()
            self._window = given if self.limits.is_complete else None
        self.is_polygon = given.polygon_edges is not None
        if window is not None:
            self.blocks = self.blocks.map(_inside, given)
        if window is not None or pattern.space.period or differ(self.source_crs, self.crs):
            self._box = None
        self.size = sum(pattern.lengths or ())  # how many points there are; 0 until that is known
        self.has_warned = False
        if not self.is_lazy:
            self.counted(add([Tally.of(block) for block in self.blocks.items]))

    @property
    def is_lazy(self) -> bool:
        return self.blocks.is_lazy

    def allow_flat(self, deviations: Array) -> None:
        """With a bandwidth known, points on a line or in one spot get a window around them."""
        self._margin = _MARGIN * deviations

    def widen(self, margin: Array | None) -> None:
        """Move the ends that the points supply outwards; by None, out of the way altogether."""
        is_open = np.isnan(self.limits.low)
        if self.is_sphere:
            return
        if margin is None:
            self._window = self.limits.window()
        elif is_open.any():
            window, margin = self.locate(), np.where(is_open, margin, 0)
            self._window = replace(window, low=window.low - margin, high=window.high + margin)

    def locate(self) -> ObservationWindow:
        """The window, for which the points are read if they are to supply its ends."""
        if self._window is None:
            box = self._box or extent(self.blocks).value()
            self._window = _bounding_window(box, self.limits, self._margin, self._spare_box())
        return self._window

    def shared_window(self) -> Any:
        """The window for `Parts.map`, without computing it."""
        if self._window or self._box or not self.is_lazy:
            return self.locate()
        return self._lazy_extent.map(_bounding_window, self.limits, self._margin, self._spare_box())

    def counted(self, tally: Tally) -> Tally:
        """Note how many points there are, and warn once of those that are left out."""
        if not self.has_warned:
            report_left_out(tally)
        self.size, self.has_warned = tally.kept + tally.missing + tally.outside, True
        return tally

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return self.pattern.lengths or tuple(self.pattern.blocks.map(_size).compute())

    @property
    def fits_memory(self) -> bool:
        return not self.is_lazy or sum(self.lengths) <= MAX_POINTS_IN_MEMORY

    @cached_property
    def _lazy_extent(self) -> Parts:
        return extent(self.blocks.again())

    def _spare_box(self) -> Box | None:
        return (
            None
            if self.template is None
            else CellGrid.of(self.template, self.source_crs, self.crs).box
        )

    def _true_box(self) -> Box | None:
        """The template's bounds, if the points' CRS is true there and need not be changed."""
        if self.template is None:
            return None
        box = CellGrid.of(self.template, self.source_crs, self.source_crs).box
        return box if is_true(self.source_crs, *box) else None

    def _extent(self, limits: WindowLimits, through: Any) -> Box:
        """What locates the study: the window, else the template or the points."""
        source = self.source_crs
        if limits.has_plane:
            shape = reprojected(limits.shape(), limits.crs, source, "window")
            corners = shapely.get_coordinates(shapely.segmentize(shape, shape.length / 64))
            return bounds(corners if through is None else through(corners))
        if through is not None:
            return extent(self.blocks, through).value()
        low, high = self._true_box() or self._box or extent(self.blocks).value()
        if self.template is not None and (low > high).any():
            return CellGrid.of(self.template, source, source).box
        return low, high


def _declared(
    pattern: Pattern, crs: Any, limits: WindowLimits, template: Template | None
) -> tuple[Any, Any]:
    """The points' CRS, and the working CRS if the user chose it."""
    if len(pattern.space) < 2 or any(pattern.space.times[:2]):
        if crs is not None:
            raise ValueError(f"crs={crs.name!r} needs points with an x and a y; leave it out")
        return None, None
    if pattern.crs is not None:
        return pattern.crs, crs
    if crs is not None:
        return crs, None if is_distorted(crs) else crs
    return limits.crs or (template.crs if template else None), None


def projected(blocks: Parts, source: Any, target: Any) -> Parts:
    return blocks.map(_projected, source, target) if differ(source, target) else blocks


def _projected(block: PointBlock, source: Any, target: Any) -> PointBlock:
    return drop_missing(replace(block, points=transform(block.points, source, target)))


def _inside(block: PointBlock, window: ObservationWindow) -> PointBlock:
    return block.keep(window.contains(block.points), "outside")


def _size(block: PointBlock) -> int:
    return block.size


def _bounding_window(
    box: Box, limits: WindowLimits, margin: Array | None, spare: Box | None
) -> ObservationWindow:
    low, high = box
    is_open = np.isnan(limits.low)
    if (low > high).any():
        if spare is None:
            raise ValueError("there are no points, and so no bounding box; give a window")
        low, high = spare
    if ((high - low <= 1e-14 * np.abs(high)) & is_open).any():
        if margin is None:
            raise ValueError(
                "the points lie in one spot or on one line, so no bandwidth can be chosen from "
                "them; give bandwidth as a number"
            )
        low, high = low - margin, high + margin
    return limits.window((low, high))


def tallied(block: PointBlock, categories: int, warn: bool) -> Tally:
    tally = Tally.of(block, categories)
    if warn:
        report_left_out(tally)
    return tally


def report_left_out(tally: Tally) -> None:
    reasons = {
        "with a missing or infinite coordinate or value": tally.missing,
        "outside the window": tally.outside,
    }
    found = [f"{count} {reason}" for reason, count in reasons.items() if count]
    if found:
        count = tally.missing + tally.outside
        hint = "" if tally.kept else "; do the points and the window have the right CRS?"
        message = f"left out {count} of {count + tally.kept} points: {' and '.join(found)}{hint}"
        warnings.warn(message, stacklevel=2)
