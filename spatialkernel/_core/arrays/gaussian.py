"""Gaussian filters along the axes, at a cost that does not grow with the width.

Variances add, so a wide Gaussian is two steps: one that gathers the cells onto coarse nodes, and
one that spreads the nodes back. The nodes are fixed to the middle of the whole axis, which makes
the result the same for any window and either direction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from . import Array
from .discrete_gaussian import REACH, radius
from .ranges import joined
from .sweeps import Filter, Slide
from .weights import bell

Steps = Sequence[Filter | Slide]  # along one axis

# Widths in cells from which two steps cost less than one. Along a long axis that is smoothed
# alone, there may be too few lines to repay setting them up.
_WIDE, _WIDE_FOR_SERIES = 5, 80
_LONG = 2**15
# Nodes are at most _NODE_STEP widths apart. Spreading is _SPREAD node steps wide and reads
# _SPREAD_REACH nodes to each side. Aliasing and truncation then each stay under 1e-4.
_NODE_STEP = 0.6
_SPREAD = 0.88
_SPREAD_REACH = 4


@dataclass(frozen=True)
class AxisKernel:
    """A Gaussian along one axis, in the units of its positions.

    On an evenly spaced axis the positions are the cells' indices, and are not passed round.
    """

    width: float
    middle: float  # of the whole axis
    node_step: float = 0.0  # zero for a kernel applied in one step
    period: float = 0.0  # set if the kernel wraps round by itself, and needs the whole axis

    @classmethod
    def even(cls, width: float, size: int, is_alone: bool = False) -> "AxisKernel":
        is_wide = width >= (_WIDE_FOR_SERIES if is_alone and size > _LONG else _WIDE)
        return cls(width, (size - 1) / 2, int(_NODE_STEP * width) if is_wide else 0)

    @classmethod
    def uneven(cls, width: float, middle: float, spacing: float) -> "AxisKernel":
        return cls(width, middle, _NODE_STEP * width if width >= _WIDE * spacing else 0)

    def wrapped(self, period: float) -> "AxisKernel":
        width = min(self.width, 2 * period)  # flat by then
        return AxisKernel(width, self.middle, period / math.ceil(2 * period / width), period)

    @property
    def step_widths(self) -> tuple[float, float]:
        """The widths of gathering and of spreading."""
        spread = _SPREAD * self.node_step
        return math.sqrt(self.width**2 - spread**2), spread

    @property
    def reach(self) -> float:
        return REACH * self.step_widths[0] + _SPREAD_REACH * self.node_step


def axis_filters(
    kernel: AxisKernel, positions: Array | None, start: int, size: int, core: slice
) -> Steps:
    """The one or two filters that take a window of `size` cells from `start` to its `core`."""
    if positions is not None:
        make = _wrapped_filters if kernel.period else _uneven_filters
        return _normalised(make(kernel, positions, positions[core]), size)
    middle = (kernel.middle - start) % kernel.node_step if kernel.node_step else 0
    make_even = _cached_even_filters if size <= _LONG else _even_filters
    return make_even(replace(kernel, middle=middle), size, core.start, core.stop)


def apply_filters(filters: Sequence[Steps], values: Array, out: Array | None = None) -> Array:
    """Apply each axis's filters, doing as much as possible while the array is coarse."""
    steps = [(axis, pair[0]) for axis, pair in enumerate(filters) if len(pair) == 2]
    single = [(axis, only[0]) for axis, only in enumerate(filters) if len(only) == 1]
    steps += single + [(axis, filters[axis][1]) for axis, _ in reversed(steps)]
    for axis, step in steps[:-1]:
        values = step(values, axis)
    axis, step = steps[-1]
    return step(values, axis, out if out is not None and out.flags.c_contiguous else None)


def _even_filters(kernel: AxisKernel, size: int, first: int, stop: int) -> Steps:
    step = int(kernel.node_step)
    if not step:
        cells = radius(kernel.width)
        weights = bell(np.arange(-cells, cells + 1) / kernel.width)
        return [Slide(weights / weights.sum(), first - cells, stop - first, size)]
    # Node k is at whole + fraction + k × step, where the fraction is 0 or 1/2.
    whole, fraction = int(kernel.middle), kernel.middle % 1
    gather_width, spread_width = kernel.step_widths
    below, phases = np.divmod(np.arange(first, stop) - whole - math.ceil(fraction), step)
    nodes = np.arange(below[0] + 1 - _SPREAD_REACH, below[-1] + 1 + _SPREAD_REACH)
    reach = REACH * gather_width
    offsets = np.arange(math.ceil(fraction - reach), math.floor(fraction + reach) + 1)
    weights = bell((offsets - fraction) / gather_width)
    gather = Filter.repeating(whole + nodes * step + offsets[0], 0, weights[None] / weights.sum())
    distances = np.arange(1 - _SPREAD_REACH, 1 + _SPREAD_REACH) * step - fraction
    distances = distances - np.arange(step)[:, None]
    table = bell(distances / spread_width) * (distances < _SPREAD_REACH * step)
    return _normalised([gather, Filter.repeating(below - below[0], phases, table)], size)


_cached_even_filters = lru_cache(64)(_even_filters)


def _uneven_filters(kernel: AxisKernel, positions: Array, targets: Array) -> list[Filter]:
    if not kernel.node_step:
        return [_sampled(positions, targets, kernel.width, kernel.reach)]
    below = np.unique(np.floor((targets - kernel.middle) / kernel.node_step))
    numbers = np.unique(below[:, None] + np.arange(1 - _SPREAD_REACH, 1 + _SPREAD_REACH))
    nodes = kernel.middle + numbers * kernel.node_step
    gather_width, spread_width = kernel.step_widths
    return [
        _sampled(positions, nodes, gather_width, REACH * gather_width),
        _sampled(nodes, targets, spread_width, _SPREAD_REACH * kernel.node_step),
    ]


def _wrapped_filters(kernel: AxisKernel, positions: Array, targets: Array) -> list[Filter]:
    """A kernel that reaches far round a period has few nodes, and every cell feeds them all."""
    nodes = kernel.middle + kernel.node_step * np.arange(round(kernel.period / kernel.node_step))
    most = math.ceil(kernel.reach / kernel.period) + 1
    turns = kernel.period * np.arange(-most, most + 1)
    filters = []
    for sources, sinks, width in zip(
        (positions, nodes), (nodes, targets), kernel.step_widths, strict=True
    ):
        table = np.sum([bell((sinks[:, None] - sources + turn) / width) for turn in turns], axis=0)
        filters.append(Filter.repeating(np.zeros(len(sinks), int), np.arange(len(sinks)), table))
    return filters


def _sampled(positions: Array, targets: Array, width: float, reach: float) -> Filter:
    starts = positions.searchsorted(targets - reach, "left")
    stops = positions.searchsorted(targets + reach, "right")
    counts = stops - starts
    offsets = np.cumsum(counts) - stops
    sources = joined(starts, stops)
    weights = bell((positions[sources] - targets.repeat(counts)) / width)
    return Filter(starts, stops, offsets, weights, np.ones(len(targets)))


def _normalised(filters: list[Filter], size: int) -> list[Filter]:
    """Rescale the outputs so that constants stay constant, at the ends too."""
    totals = apply_filters([filters], np.ones(size))
    return [*filters[:-1], replace(filters[-1], scales=1 / totals)]
