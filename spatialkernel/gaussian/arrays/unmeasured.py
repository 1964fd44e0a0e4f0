"""Cells that hold no measurement though nothing declares it: fill values, padding, hot pixels."""

from itertools import product

import numpy as np
from scipy import ndimage

from ..._core.arrays import Array

_WILD = 3  # times the 99th percentile of the steps between cells
_MOST_FILLS = 4  # distinct values
_SPIKE = 2  # a fill value is over so many times as frequent as the values next to it
_PATCHED = 1.2  # equal neighbours of a cell, beyond chance: a line gives nearly 2
_ABRUPT = 0.25  # how often data turn back beyond a patch's edge: half, if they are unrelated to it
_MIXED = 0.2  # how often the value recurs there, if data hold it too, as showers hold zeros
_GROUND = 2 / 3  # of the cells: values that cover more may be the ground of print or a drawing
_STROKES = 0.15  # of their neighbours, which the strokes on such a ground have in it
_COUNTED = 0.4  # of the cells beside zero counts, which are one level away
_CLEAR = 0.25  # of the data must lie clear of a saturated area, or its value is merely frequent
_FEW_EDGES = 10  # too few to show a chance
_STEPS, _CELLS = 2**18, 2**16  # the samples read


def drop_unmeasured(images: Array) -> None:
    """Put NaN in such cells. The first axis counts the images, and their gaps are NaN."""
    values, counts = np.unique(images[np.isfinite(images)], return_counts=True)
    is_apart = _are_apart(images, values, counts)
    images[np.isin(images, values[is_apart])] = np.nan
    values, counts = values[~is_apart], counts[~is_apart]
    spikes = _spikes(counts)
    may_be_ground = counts[spikes].sum() > _GROUND * counts.sum()
    for value in values[spikes]:
        images[_blank_cells(images - value, may_be_ground)] = np.nan
    images[_wild_cells(images)] = np.nan


def _blank_cells(images: Array, may_be_ground: bool) -> Array:
    """The zeros, if they form patches at which the data break off, or else saturate."""
    zeros, data, box = images == 0, _Surroundings(images), [1, *[3] * (images.ndim - 1)]
    if data.equal_neighbours() > _PATCHED:
        if data.break_off() and not (may_be_ground and data.are_strokes()):
            return ndimage.grey_opening(zeros, box) if data.are_mixed() else zeros
        if not (may_be_ground or data.are_counts()):
            near = ndimage.maximum_filter(zeros, box)  # where only low noise escaped clipping
            if np.isfinite(images[~near]).sum() > _CLEAR * np.isfinite(images[~zeros]).sum():
                return near
    return np.zeros_like(zeros)


def _wild_step(images: Array) -> float:
    stride = images.size // _STEPS | 1
    steps = [np.diff(images, axis=axis).ravel()[::stride] for axis in range(1, images.ndim)]
    sizes = np.abs(np.concatenate(steps))
    sizes = sizes[sizes > 0]
    return float(_WILD * np.quantile(sizes, 0.99, method="lower")) if sizes.size else np.inf


def _are_apart(images: Array, values: Array, counts: Array) -> Array:
    """Which of the distinct values are repeated, and lie a wild step beyond all the data."""
    outer = min(_MOST_FILLS, values.size // 4)
    if not outer or max(*counts[:outer], *counts[-outer:]) < 2:
        return np.zeros(values.size, bool)
    is_inner = (images >= values[outer]) & (images <= values[-1 - outer])
    is_gap = np.diff(values) > _wild_step(np.where(is_inner, images, np.nan))
    clusters = np.append(0, np.cumsum(is_gap))
    return ((clusters < clusters[outer]) | (clusters > clusters[-1 - outer])) & (counts > 1)


def _spikes(counts: Array) -> Array:
    """The places of the highest counts that stand out in a histogram, or end it."""
    beside = np.pad(counts, 1)
    beside = np.maximum(beside[:-2], beside[2:])
    beside[:1] = beside[-1:] = 1
    spikes = np.flatnonzero(counts > _SPIKE * beside)
    is_inner = (spikes > 0) & (spikes < counts.size - 1)
    return spikes[np.lexsort((-counts[spikes], is_inner))[:_MOST_FILLS]]


class _Surroundings:
    """The next two cells from the zeros, and the next from the others. A row is a direction."""

    def __init__(self, images: Array) -> None:
        ndim = images.ndim - 1
        padded = np.pad(images, [(0, 0), *[(2, 2)] * ndim], constant_values=np.nan)
        moves = np.array([move for move in product((-1, 0, 1), repeat=ndim) if any(move)])
        cells, offsets = padded.ravel(), (moves @ padded.strides[1:] // padded.itemsize)[:, None]
        zeros, others = (_some(np.flatnonzero(mask)) for mask in (cells == 0, np.abs(cells) > 0))
        self._first, self._second = cells[zeros + offsets], cells[zeros + 2 * offsets]
        self._others, self._beside = cells[others], cells[others + offsets]
        self._at_edge = (self._first != 0) & np.isfinite(self._first + self._second)
        self._edge = np.abs([self._first[self._at_edge], self._second[self._at_edge]])

    def break_off(self) -> bool:
        first, second = self._edge
        return bool(np.sum((second < first) & (second > 0)) >= _ABRUPT * first.size)

    def are_mixed(self) -> bool:
        return bool(np.sum(self._edge[1] == 0) > _MIXED * self._edge[1].size)

    def are_strokes(self) -> bool:
        return bool(np.sum(self._beside == 0) >= _STROKES * self._beside.size)

    def are_counts(self) -> bool:
        return bool(np.mean(self._edge[0] <= np.abs(self._others).min()) > _COUNTED)

    def equal_neighbours(self) -> float:
        """Beyond chance, which is high where other values tie, or zeros recur past an edge."""
        ties = _share(self._beside == self._others, np.abs(self._beside) > 0)
        chance = np.maximum(ties, _share(self._second == 0, self._at_edge, _FEW_EDGES))
        return float(np.sum((_share(self._first == 0, np.isfinite(self._first)) - chance).clip(0)))


def _some(places: Array) -> Array:
    return np.random.default_rng(0).choice(places, min(places.size, _CELLS), replace=False)


def _share(holds: Array, among: Array, fewest: int = 1) -> Array:
    return np.sum(holds & among, axis=1) / np.maximum(among.sum(axis=1), fewest)


def _wild_cells(images: Array) -> Array:
    """Hot pixels, alone or in pairs, whose squares rule any sum."""
    limit = _wild_step(images)
    neighbours, towers = np.zeros((2, *images.shape), "int8")
    for axis in range(1, images.ndim):
        step = np.moveaxis(np.diff(images, axis=axis), axis, 0)
        known, rise = np.isfinite(step), (step > limit).astype("int8") - (step < -limit)
        for side, sign in ((slice(1, None), 1), (slice(-1), -1)):
            np.moveaxis(neighbours, axis, 0)[side] += known
            np.moveaxis(towers, axis, 0)[side] += sign * rise
    return np.abs(towers) >= np.maximum(neighbours - (neighbours > 2), 1)
