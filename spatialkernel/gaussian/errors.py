"""The integrated squared error of a smoothed image: known, or estimated from the image alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from .._core.arrays import Array
from .arrays.block_powers import box_sides
from .arrays.correlated_noise import fit_noise
from .arrays.unmeasured import drop_unmeasured
from .inputs import Image
from .jobs import smooth_array

_TILE_CELLS, _TILES = 2**19, 8  # the sample of a large image
_MOST_TRIED = 400  # tiles, in the search for ones with data
_FEWEST_CELLS = 30


class KnownError:
    """The error against a reference, over the cells where both have data."""

    def __init__(self, image: Image, reference: Any) -> None:
        self._image, self._reference = image, reference
        self.extents = np.array([along.extent for along in image.grid.values()])

    def __call__(self, widths: Array) -> float:
        image = self._image
        smoothed = smooth_array(image.values, image.grid, np.diag(widths**2), image.barrier)
        errors = np.subtract(smoothed, self._reference, dtype=float)
        return float(np.sum(np.where(np.isfinite(errors), errors, 0) ** 2)) * _cell_size(image)


class EstimatedError:
    """Cross-validation corrected for correlation.

    The residuals understate the error, because each cell's noise has a share in its own estimate,
    and so has the noise around it if the two are correlated. Smoothing simulated noise of the
    same spectrum measures that share, with any edges, gaps and barriers.
    """

    def __init__(self, image: Image) -> None:
        tiles, sampled_share = _sample(_canonical(image))
        values = np.stack([tile.values for tile, _ in tiles]).astype(float, order="C")
        values[~np.isfinite(values)] = np.nan
        if tiles[0][0].barrier is not None:
            values[np.broadcast_to([tile.barrier for tile, _ in tiles], values.shape)] = np.nan
        drop_unmeasured(values.reshape(-1, *values.shape[-len(image.grid) :]))
        _check_enough(int(np.isfinite(values).sum()))
        scale = float(np.nanstd(values)) or 1.0
        values = ((values - np.nanmean(values)) / scale).astype("float32", order="C")
        scored = values[:, *tiles[0][1]]
        noise = fit_noise(scored.reshape(-1, *scored.shape[-len(image.grid) :]))
        images = values.reshape(-1, *values.shape[-len(image.grid) :])
        draws = noise.simulate(images.shape, np.random.default_rng(0)).astype("float32")
        draws = draws.reshape(values.shape) + 0 * values
        self._tiles = list(zip(tiles, values, draws, strict=True))
        self._factor = scale**2 * _cell_size(image) / sampled_share
        self.noise_level = scale * noise.variance**0.5

        grid = tiles[0][0].grid
        dims_given, dims_here = (
            [along.axis.dim for along in axes.values()] for axes in (image.grid, grid)
        )
        self._order = [dims_given.index(dim) for dim in dims_here]
        self.extents = np.array([a.extent for a in grid.values()])[np.argsort(self._order)]

    def __call__(self, widths: Array) -> float:
        covariance, total = np.diag(widths[self._order] ** 2), 0.0
        for (tile, scored), values, draw in self._tiles:
            fitted = smooth_array(values, tile.grid, covariance, tile.barrier)[scored]
            echo = smooth_array(draw, tile.grid, covariance, tile.barrier)[scored]
            terms = (values[scored] - fitted) ** 2 + draw[scored] * (2 * echo - draw[scored])
            total += np.nansum(terms, dtype=float)
        return total * self._factor


def _cell_size(image: Image) -> float:
    return math.prod(along.spacing for along in image.grid.values())


def _check_enough(count: int) -> None:
    if count < _FEWEST_CELLS:
        raise ValueError(
            f"bandwidth='cv' needs {_FEWEST_CELLS} cells with data, and found {count}; give a width"
        )


def _canonical(image: Image) -> Image:
    """Batch axes first, then by name, all ascending: the layout must not affect the choice."""
    order = sorted(range(len(image.dims)), key=lambda k: (k in image.grid, str(image.dims[k])))
    index = tuple(slice(None, None, image.grid[k].sign if k in image.grid else 1) for k in order)
    return Image(
        image.values.transpose(order)[index],
        None if image.barrier is None else image.barrier.transpose(order)[index],
        {new: image.grid[k].ascending() for new, k in enumerate(order) if k in image.grid},
    )


def _sample(image: Image) -> tuple[list[tuple[Image, tuple[slice, ...]]], float]:
    """Tiles in memory, each with the part of it to score; and those parts' share of the image."""
    shape = image.values.shape
    if image.values.size == 0:
        _check_enough(0)
    sides = _tile_sides(shape, len(image.grid))
    # Near a cut the estimate would have an edge bias that the whole image does not.
    margins = [
        side // 8 if k in image.grid and side < shape[k] else 0 for k, side in enumerate(sides)
    ]
    scored = tuple(slice(m, side - m) for m, side in zip(margins, sides, strict=True))
    tiles, blank, tried = [], [], 0
    for index in islice(_shuffled_tiles(shape, sides), _MOST_TRIED):
        tile, tried = _loaded(image, index), tried + 1
        data = tile.values[scored][np.isfinite(tile.values[scored])]
        if data.size and data.min() < data.max():
            tiles.append((tile, scored))
        elif data.size:  # padding, unless the whole image is constant
            blank = [(tile, scored)]
        if len(tiles) == _TILES:
            break
    if not (tiles := tiles or blank):
        _check_enough(0)
    return tiles, tried * tiles[0][0].values[scored].size / image.values.size


def _tile_sides(shape: tuple[int, ...], smoothed: int) -> list[int]:
    if math.prod(shape) <= _TILES * _TILE_CELLS:
        return list(shape)
    sides = box_sides(shape[-smoothed:], _TILE_CELLS)
    room, counts = _TILE_CELLS / math.prod(sides), []
    for size in shape[:-smoothed]:
        counts.append(min(size, max(int(room), 1)))
        room /= counts[-1]
    return counts + sides


def _shuffled_tiles(shape: Sequence[int], sides: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Steps of the golden ratio spread any first few tiles over the whole array."""
    counts = [math.ceil(size / side) for size, side in zip(shape, sides, strict=True)]
    total = math.prod(counts)
    step = next(k for k in range(int(0.618 * total), total + 1) if math.gcd(k, total) == 1)
    for number in range(total):
        place = np.unravel_index((total // 2 + number * step) % total, counts)
        starts = place * np.subtract(shape, sides) // np.maximum(np.subtract(counts, 1), 1)
        yield tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))


def _loaded(image: Image, index: tuple[slice, ...]) -> Image:
    barrier = image.barrier
    if barrier is not None:
        parts = (p if n > 1 else slice(None) for p, n in zip(index, barrier.shape, strict=True))
        barrier = np.asarray(barrier[tuple(parts)])
    grid = {k: along.cut(index[k]) for k, along in image.grid.items()}
    return replace(image, values=np.asarray(image.values[index]), barrier=barrier, grid=grid)
