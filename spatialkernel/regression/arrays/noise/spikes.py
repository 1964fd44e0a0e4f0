"""Heavy-tailed noise, such as that of a ratio with a vanishing denominator.

Lone spikes are structure, unless they are common and go both ways. Then each is its own variance.
"""

from collections.abc import Sequence

import numpy as np

from ...._core.arrays import Array
from .blocks import Blocks, mean, ramp

_COMMON = (0.001, 0.002)  # the share of spikes of the rarer sign, from none being noise to all
_MOST = 0.01  # of a block's cells that count, so that those of a cloud layer are not common


def heaviness(
    spikes: Array, cells: Array, trust: Array, blocks: Blocks, widths: Sequence[float]
) -> Array:
    """From 0 to 1 by block. `spikes` counts those that go up, and those that go down."""
    own = np.minimum(spikes, _MOST * cells + 0.5) * trust
    up, down, total = blocks.pool(np.stack([*own, cells]), widths)
    return trust * ramp(mean(np.minimum(up, down) - 2, total), *_COMMON)


def add_spikes(values: Array, heavy: Array, axis: int, variance: Array) -> None:
    """A spike stands out from both its neighbours along `axis`, so a lasting cloud is none."""
    values, heavy, variance = (np.moveaxis(a, axis, 0) for a in (values, heavy, variance))
    steps = np.diff(values, axis=0, prepend=np.nan, append=np.nan)
    before, after = steps[:-1], -steps[1:]
    heights = np.nan_to_num(np.fmin(np.abs(before), np.abs(after)) * ~(before * after < 0))
    variance += heavy * heights**2
