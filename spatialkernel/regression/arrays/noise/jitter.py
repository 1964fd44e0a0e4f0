"""An offset that is new in each profile and the same at all its gates, as analogue channels have.

It is measured from strips of each profile, less their slow change. An offset that lasts for
several profiles is measured as well as any signal, and is left in.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...._core.arrays import Array
from .blocks import mean, ramp, receding
from .model import EstimatedNoise

_STRIPS = 8
_SLOW = 8.0  # profiles: the width of changes that stay
_AROUND = 32.0  # profiles: the width over which the rest is judged
_PLAIN = (2.5, 5.0)  # the offset's variance over that which the cells' noise gives it
_UNIFORM = (4.0, 2.0)  # what is left in a typical strip, over its noise
_EVERYWHERE = (2.0, 1.3)  # what is left in any strip, over what it had
_WHITE = (2.5, 1.7)  # the offset's variance over that which its second differences imply


class Jitter(NamedTuple):
    """By (profile, 1)."""

    offset: Array  # to take from the values
    sd: Array

    def error(self, rows: slice, is_slope: bool) -> Array:
        """Of the slow part that stays in the value, or in its slope for each profile."""
        return self.sd[rows] / math.sqrt(
            2 * math.sqrt(math.pi) * _SLOW * (2 * _SLOW**2) ** is_slope
        )


def find_jitter(values: Array, variance: Array, noise: EstimatedNoise) -> Jitter | None:
    """In a curtain whose noise does not grow with the range: an offset would then grow too."""
    level = np.exp(np.nan_to_num(noise.level.log_level))
    is_raw = 1 - noise.blocks.along(0, receding(level)[:, None])
    if not is_raw.any() or values.shape[1] < _STRIPS:
        return None
    fast, chance, known = _strips(values, variance, noise)
    middle = np.median(fast, axis=1, keepdims=True)
    weights = mean(known, _around((fast - middle) ** 2, known) + chance)
    total = weights.sum(axis=1, keepdims=True)
    offset = mean((weights * fast).sum(axis=1, keepdims=True), total)
    present = known.max(axis=1, keepdims=True)
    size = _around(offset**2, present)
    share = is_raw * ramp(size * _around(total, present), *_PLAIN)
    if not share.any():
        return None
    left = _around((fast - offset) ** 2, known)
    share *= ramp(np.median(mean(left, chance), axis=1, keepdims=True), *_UNIFORM)
    share *= ramp(mean(left, _around(fast**2, known)).max(axis=1, keepdims=True), *_EVERYWHERE)
    share *= ramp(mean(size, _white_variance(offset, present)), *_WHITE)
    return Jitter(share * offset, share * np.sqrt(size)) if share.any() else None


def _strips(values: Array, variance: Array, noise: EstimatedNoise) -> tuple[Array, Array, Array]:
    """By (profile, strip): the mean less its slow part, its noise's variance, and 1 if known."""
    starts = np.arange(_STRIPS) * values.shape[1] // _STRIPS
    cells = np.diff(starts, append=values.shape[1]) + np.zeros((len(values), 1), values.dtype)
    sums = [np.add.reduceat(a, starts, axis=1) for a in (values, variance)]
    if np.isnan(sums[0]).any():
        is_there = values == values
        fields = np.where(is_there, values, 0), np.where(is_there, variance, 0), is_there
        *sums, cells = (np.add.reduceat(a, starts, axis=1, dtype=values.dtype) for a in fields)
    means, chance, known = mean(sums[0], cells), mean(sums[1], cells**2), 1.0 * (cells > 0)
    if noise.correlation is not None:
        chance *= noise.correlation.along_profiles()
    return known * (means - _around(means, known, _SLOW)), _around(chance, known), known


def _white_variance(series: Array, present: Array) -> Array:
    """From the mean absolute second difference, to which a lone flash or a step adds little."""
    rows = np.flatnonzero(present)
    steps, counts = np.zeros((2, *series.shape))
    steps[rows[1:-1]], counts[rows[1:-1]] = np.abs(np.diff(series[rows], 2, axis=0)), 1
    return math.pi / 12 * _around(steps, counts) ** 2


def _around(values: Array, known: Array, width: float = _AROUND) -> Array:
    sums = gaussian_filter1d([values * known, known], width, 1, mode="constant", truncate=2.5)
    return mean(*sums)
