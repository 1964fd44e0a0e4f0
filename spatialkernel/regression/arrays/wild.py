"""Wild cells: far beyond all their neighbours, which agree with one another.

Each is set aside before the fit and given back after it, so that the cells around stay smooth.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from .noise.blocks import ramp
from .sample import VALUES, VARIANCE, Observations

# From tame to wild, in the neighbours' standard deviations: the cell's height, and their span.
_HEIGHT, _SPAN = (20.0, 40.0), (10.0, 6.0)
_NOT_NOISE = (5.0, 8.0)  # the height in the cell's own standard deviations


class Wild(NamedTuple):
    cells: tuple[Array, ...]  # indices into the core
    shares: Array
    heights: Array  # what was set aside
    errors: Array  # its standard deviation

    def within(self, box: Sequence[slice]) -> "Wild | None":
        """Those in a box, counted from its corner. It may leave out the last axes."""
        kept, cells = self.shares > 0, list(self.cells)
        for axis, part in enumerate(box):
            kept &= (cells[axis] >= part.start) & (cells[axis] < part.stop)
            cells[axis] = cells[axis] - part.start
        found = Wild(tuple(i[kept] for i in cells), *(own[kept] for own in self[1:]))
        return found if kept.any() else None


def set_aside(data: Observations) -> Wild | None:
    """Move wild cells to their neighbours' mean. Missing cells are NaN, and have no say."""
    values, variance = data.field(VALUES), data.field(VARIANCE)
    found = _peaks(values.reshape(-1, data.shape[-1]), variance.reshape(-1, data.shape[-1]))
    if not found.size:
        return None
    cells = np.unravel_index(found, data.shape)
    around, noise = (_neighbours(field, cells, data.axes) for field in (values, variance))
    noise[np.isnan(around)] = np.nan
    centre, typical = np.nanmean(around, axis=0), np.nanmean(noise, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        height = np.abs(values[cells] - centre) / np.sqrt(typical)
        span = (np.nanmax(around, axis=0) - np.nanmin(around, axis=0)) / np.sqrt(typical)
        own = np.abs(values[cells] - centre) / np.sqrt(variance[cells])
    shares = np.nan_to_num(ramp(height, *_HEIGHT) * ramp(span, *_SPAN) * ramp(own, *_NOT_NOISE))
    shares *= np.isfinite(around).sum(axis=0) > len(data.axes)
    heights = shares * (values[cells] - centre)
    errors = shares * np.sqrt((variance[cells] - typical).clip(0))
    for field, usual in (values, centre), (variance, typical):
        field[cells] = np.where(
            shares > 0, usual + (1 - shares) * (field[cells] - usual), field[cells]
        )
    return Wild(cells, shares, heights, errors).within(data.core)


def _neighbours(field: Array, cells: tuple[Array, ...], axes: list[int]) -> Array:
    """By (neighbour, cell); NaN beyond the ends."""
    found = []
    for axis in axes:
        for index in cells[axis] - 1, cells[axis] + 1:
            inside = index.clip(0, field.shape[axis] - 1)
            own = field[(*cells[:axis], inside, *cells[axis + 1 :])]
            found.append(np.where(index == inside, own, math.nan))
    return np.array(found)


@jit
def _peaks(values: Array, variance: Array) -> Array:
    """Flat indices of the cells that may be wild, judged by their neighbours in the row."""
    size, found = values.shape[1], [0][:0]
    is_peak, least = np.zeros(size, np.uint8), values.dtype.type((_HEIGHT[0] / 2) ** 2)
    for i in range(len(values) if size > 1 else 0):
        y, noise, count = values[i], variance[i], 0
        for j in range(size):
            k, m = j - 1 if j else 1, j + 1 if j + 1 < size else j - 1
            before, after = y[j] - y[k], y[j] - y[m]
            limit = least * (noise[k] if before == before else noise[m])
            before = before if before == before else after
            is_peak[j] = before * (after if after == after else before) > limit
            count += is_peak[j]
        for j in range(size if count else 0):
            if is_peak[j]:
                found.append(i * size + j)
    return np.array(found)
