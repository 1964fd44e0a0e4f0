"""Cells count equally, unless they are far noisier than those around them."""

from collections.abc import Sequence

import numpy as np

from ..._core.arrays import Array
from .ladder import Ladder
from .noise.blocks import Blocks, mean, ramp
from .noise.model import EstimatedNoise

# Variances up to this many times the typical one cost little. A profile must stand out further,
# since its weight also holds at the near gates, where the background does not matter.
_CELL_TOLERANCE, _PROFILE_TOLERANCE = 3.0, 6.0
_BIAS = (4.0, 2.5)  # standard errors, from no weighting to full
_BLOCK_CELLS = {1: 64, 2: 12, 3: 5}
_AREA = 2.0  # blocks


def weighting_reach(ladders: Sequence[Ladder], axis: int) -> float:
    cells = _BLOCK_CELLS[sum(ladder.smoothed for ladder in ladders)]
    return (2 * 1.5 + 2 * _AREA + 1) * cells * ladders[axis].spacing


def square_blocks(ladders: Sequence[Ladder], positions: Sequence[Array]) -> Blocks:
    """Each has enough cells to tell what variance is typical."""
    count = _BLOCK_CELLS[sum(ladder.smoothed for ladder in ladders)]
    return Blocks(ladders, positions, [count if own.smoothed else 1 for own in ladders])


def profile_weights(noise: EstimatedNoise | None) -> Array | None:
    if noise is None or noise.anomaly is None:
        return None
    weights = np.minimum(_PROFILE_TOLERANCE * np.exp(-noise.anomaly), 1)
    return weights if weights.min() < 1 else None


def cell_weights(
    values: Array, variance: Array, ladders: Sequence[Ladder], positions: Sequence[Array]
) -> Array | None:
    """None if all are one.

    Where the noisy cells differ from the rest, as high counts do, weights would bias the fit.
    """
    if not np.fmax.reduce(variance, None) > _CELL_TOLERANCE * np.fmin.reduce(variance, None):
        return None
    blocks, whole = square_blocks(ladders, positions), [slice(None)] * values.ndim
    sums = blocks.sums
    known = (variance > 0) & (values == values)
    own, ones = np.where(known, variance, 1), known.astype(values.dtype)
    typical = np.exp(
        mean(*(blocks.at_cells(blocks.across(sums(a)), whole) for a in (np.log(own), ones)))
    )
    cut = (1 - _CELL_TOLERANCE * typical / own).clip(0) * ones
    if not cut.any():
        return None
    values, kept = np.nan_to_num(values), (values == values) - cut
    shift = sums(cut * values) - sums(cut) * mean(sums(kept * values), sums(kept))
    spread = sums(cut * cut * own)
    scale = mean(np.ones_like(spread), np.sqrt(mean(spread, sums(cut * cut))))
    shift, spread = blocks.pool(np.stack([shift * scale, spread * scale**2]), [_AREA] * values.ndim)
    cut *= blocks.at_cells(blocks.across(ramp(mean(np.abs(shift), np.sqrt(spread)), *_BIAS)), whole)
    return 1 - cut.clip(0, 1 - 1e-6) if cut.any() else None
