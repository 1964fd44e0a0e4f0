"""The power at each frequency in small blocks of an image, which shows where it is quietest.

Signal comes and goes from block to block, and falls with the frequency. White noise does neither.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from ..._core.arrays import Array
from .spectra import local_mean

_BLOCK_CELLS, _REGION_BLOCKS = 64, 25
_OVERLAP_BELOW = 2**17  # cells; smaller images need the steadier figures
_MIDDLE, _UPPER, _FINE = 0.2, 0.4, 0.7  # where bands begin, as shares of the highest frequency
_QUIET = (0.1, 0.2, 0.4, 0.7)  # the shares of the blocks, quietest first, that are read
# The signal left in the fine band, over its fall to that band: in quiet blocks, regions and all.
_LEAK_IN_QUIET, _LEAK_IN_REGIONS, _LEAK = 0.82, 4.2, 1.25
_CAUTION = 2.0  # added to the first, over the root of the number of blocks read
_LEAST = 0.1  # the share of the quietest fine power that is noise, however steep the fall
_CHANCE = 3.0  # standard errors by which a level spectrum may seem to fall


class BlockPowers:
    """Squared cosine coefficients. The first axis of `images` counts them, and gaps are NaN."""

    def __init__(self, images: Array) -> None:
        sides = box_sides(images.shape[1:], _BLOCK_CELLS)
        steps = [max(side // 2, 1) if images.size < _OVERLAP_BELOW else side for side in sides]
        present = np.isfinite(images)
        shares = _blocks(present, sides, steps).mean(tuple(range(-len(sides), 0)), "float32")
        kept = shares > shares.max() / 2

        def powers(values: Array) -> Array:
            if not present.all():
                values = np.where(present, values, np.nan)
                values = np.nan_to_num(np.where(present, values, local_mean(values, 1, True)))
            return _cosine_powers(_blocks(values, sides, steps)[kept]) / shares[kept, None]

        self.powers = powers(images)
        if not present.all():  # white noise shows how filling the gaps has tilted the spectrum
            white = np.random.default_rng(2).standard_normal(images.shape, "float32")
            intact = _cosine_powers(_blocks(white, sides, steps)[kept])
            self.powers *= intact.mean(axis=0) / np.maximum(powers(white).mean(axis=0), 1e-30)
        self._cells = np.count_nonzero(present)
        self.varies = self.powers.any(axis=1)  # padding and saturation do not
        self._regions = _regions(shares.shape, np.divide(sides, steps))[kept]

        indices = np.indices(sides).reshape(len(sides), -1)[:, 1:]
        self.orders = orders = indices.sum(axis=0)
        self._stripes = (indices >= _FINE * np.c_[sides]) & (orders - indices < 2)
        self._fine = orders >= _FINE * orders.max()
        self._middle = _narrowed(orders >= _MIDDLE * orders.max(), ~self._fine)
        self._upper = _narrowed(self._middle, orders >= _UPPER * orders.max())
        self._unseen = _narrowed(self._middle, orders % 2 == 0)

    def white_variance(self) -> float:
        """The fine power less the signal's part of it, wherever that leaves the most.

        Quiet blocks hold the least signal, regions show uneven noise, and sparse counts need all.
        """
        fine, upper = (self._medians(band) for band in (self._fine, self._upper))
        least = self._quiet_variance() * self.varies.mean()
        regional = np.maximum(_less_signal(fine, upper, _LEAK_IN_REGIONS), least)
        sizes = np.unique(self._regions, return_counts=True)[1]
        fine, middle = (self._mean(band).mean() for band in (self._fine, self._middle))
        fine *= 1 + _CHANCE * math.sqrt(2 / (self._cells * self._fine.mean()))
        return float(max(np.average(regional, weights=sizes), _less_signal(fine, middle, _LEAK)))

    def _quiet_variance(self) -> float:
        powers = np.array([self._quietest(share) for share in _QUIET])
        bands = self._fine, _narrowed(self._upper, self._unseen)
        fine, upper = (powers[:, band].mean(axis=1) for band in bands)
        leaks = _LEAK_IN_QUIET + _CAUTION / np.sqrt(np.multiply(_QUIET, self._cells / _BLOCK_CELLS))
        return float(max(_LEAST * fine[0], *_less_signal(fine, upper, leaks)))

    @property
    def flatness(self) -> float:
        """Fine over middle power in the quietest blocks: 1 where they hold only white noise."""
        quiet = self._quietest(_QUIET[0])
        # Noise that is correlated along one axis only has its power in stripes.
        bands = [band for band in (self._fine, self._unseen, *self._stripes) if band.any()]
        powers = [float(quiet[band].mean()) for band in bands]
        return powers[0] / max(*powers, 1e-300)

    def _quietest(self, share: float) -> Array:
        """The mean powers in this share of the blocks."""
        return self.powers[self._ranking[: math.ceil(share * self._ranking.size)]].mean(axis=0)

    @cached_property
    def _ranking(self) -> Array:
        """By half of the middle band, so that the choice does not lower the other half."""
        order = np.argsort(self._mean(_narrowed(self._middle, ~self._unseen)))
        return order[np.take(self.varies, order)]

    def _mean(self, band: Array) -> Array:
        return self.powers @ (band / band.sum()).astype(self.powers.dtype)

    def _medians(self, band: Array) -> Array:
        """By region, so that outlines do not count; scaled to the mean of Gaussian noise."""
        medians = ndimage.median(self._mean(band), self._regions, np.unique(self._regions))
        return np.asarray(medians) / (1 - 2 / (9 * band.sum())) ** 3


def _narrowed(band: Array, kept: Array) -> Array:
    """Tiny blocks have too few frequencies to spare any."""
    return band & kept if np.any(band & kept) else band


def _less_signal(fine: Array, coarser: Array, leak: Array | float) -> Array:
    return np.minimum(fine - leak * (coarser - fine), coarser)


def box_sides(shape: Sequence[int], cells: float) -> list[int]:
    """The box of about this many cells that is nearest to a cube and fits in `shape`."""
    sides = list(shape)
    for done, k in enumerate(np.argsort(shape, kind="stable")):
        sides[k] = min(shape[k], max(round(cells ** (1 / (len(shape) - done))), 2))
        cells /= sides[k]
    return sides


def _blocks(images: Array, sides: list[int], steps: list[int]) -> Array:
    windows = sliding_window_view(images, sides, tuple(range(1, images.ndim)))
    return windows[:, *(slice(None, None, step) for step in steps)]


def _cosine_powers(blocks: Array) -> Array:
    """A row for each block, without its mean. A constant block has exact zeros."""
    blocks -= blocks[:, *[slice(1)] * (blocks.ndim - 1)].copy()
    coefficients = fft.dctn(blocks, axes=range(1, blocks.ndim), norm="ortho", overwrite_x=True)
    return coefficients.reshape(len(blocks), -1)[:, 1:] ** 2


def _regions(counts: tuple[int, ...], overlaps: Array) -> Array:
    """A number for each block, which it shares with its neighbours in the same image."""
    across = _REGION_BLOCKS ** (1 / max(sum(n > 1 for n in counts[1:]), 1))
    parts = [
        counts[0],
        *(max(round(n / across / k), 1) for n, k in zip(counts[1:], overlaps, strict=True)),
    ]
    places = np.ix_(*(np.arange(n) * part // n for n, part in zip(counts, parts, strict=True)))
    return np.arange(1, math.prod(parts) + 1).reshape(parts)[places]
