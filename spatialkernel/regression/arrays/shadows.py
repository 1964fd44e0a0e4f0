"""Profiles behind a cloud that their neighbours lack.

There the signal is too faint to show its shadow cell by cell, and a wide kernel fills it in. But
the cloud is plain: its return, summed along the beam, is several times that of the clear air below.
All the cells beyond it together then tell whether the light got through.
"""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from .noise.blocks import Blocks, mean, ramp
from .sample import VALUES, VARIANCE, WEIGHTS, Observations

_PROFILES, _GATES = 64, 8  # in a block
_PLAIN = (3.0, 6.0)  # standard errors, from which a strip's return counts
# Times the neighbours' summed return. A boundary layer's is about a quarter of an opaque cloud's.
_OPAQUE = (1.6, 3.0)
_RECEDING = (1.5, 3.0)  # the noise's variance in the far half of the gates, over the near half's
_VISIBLE = (3.0, 1.5)  # the signal over the noise, below which a shadow may go unseen
_OWN_CLOUD = 3.0  # standard errors above the lit strips, beyond which a strip says no more
_PLAINLY = (1.0, 2.5)  # standard errors of the transmission


class Shadows(NamedTuple):
    rows: Array  # of the core
    borrowed: Array  # by (row, gate): the part of the fit that may be the neighbours'
    doubt: Array  # by (row, 1): the standard error of the share of it that is real


def remove_shadows(
    data: Observations, estimate: Array, offset: float, scale: float
) -> Shadows | None:
    """In place. `estimate` covers the core, and is `offset` + `scale` × a fit of the `data`."""
    blocks = Blocks(data.ladders, data.positions, (_PROFILES, _GATES))
    if blocks.shape[1] < 2:
        return None
    total, variance = (blocks.sum_along(1, data.field(which)) for which in (VALUES, VARIANCE))
    gates = np.bincount(blocks.members[1]).astype(data.dtype)
    weight = gates + 0 * total if data.is_complete else blocks.sum_along(1, data.field(WEIGHTS))
    total += offset / scale * weight
    behind = _behind_cloud(total, variance, weight, gates, blocks)
    rows = np.flatnonzero(behind[data.core[0]].any(axis=1))
    if not rows.size:
        return None
    own, strips = data.core[0].start + rows, blocks.members[1][data.core[1]]
    sums = [_nearby((1 - behind) * a, blocks)[own] for a in (total, variance, weight)]
    lit, error = mean(sums[0], sums[2]), _PLAINLY[1] * mean(np.sqrt(sums[1]), sums[2])
    total, variance, weight, behind = (a[own] for a in (total, variance, weight, behind))
    behind *= ramp(mean(lit, np.sqrt(mean(variance, weight))), *_VISIBLE)
    through, doubt = _transmission(total, lit * weight, variance * _inflation(data, own), behind)
    # The fit tells the lit air's return more precisely, as far as the two agree.
    low, high = (scale * (lit + sign * error).clip(0)[:, strips] for sign in (-1, 1))
    lit, behind = estimate[rows].clip(low, high), behind[:, strips]
    estimate[rows] -= behind * (estimate[rows] - through * lit).clip(0, (1 - through) * lit)
    return Shadows(rows, behind * lit, doubt)


def _transmission(total: Array, lit: Array, variance: Array, say: Array) -> tuple[Array, Array]:
    """By (profile, 1), the regression of strips on the `lit` ones nearby, and its standard error.

    It is one unless it is plainly less, and then zero unless it is plainly more.
    """
    bound, weight = _OWN_CLOUD * np.sqrt(variance), mean(say * lit, variance)
    information = (weight * lit).sum(axis=1, keepdims=True) + 1e-9
    through = (weight * np.minimum(total, lit + bound)).sum(axis=1, keepdims=True) / information
    doubt = information**-0.5
    lost = (1 - through * ramp(through / doubt, *_PLAINLY)) * ramp((1 - through) / doubt, *_PLAINLY)
    return 1 - lost, doubt


def _behind_cloud(
    total: Array, variance: Array, weight: Array, gates: Array, blocks: Blocks
) -> Array:
    """From 0 to 1, by profile and strip of gates. Only an instrument's noise grows with range."""
    plain = mean(total, weight) * gates * ramp(mean(total, np.sqrt(variance)), *_PLAIN)
    summed = plain.cumsum(axis=1) - plain
    is_whole = (np.minimum.accumulate(weight, axis=1) > 0) & (summed > 0)
    inverse = np.divide(1, summed, out=np.zeros_like(summed), where=is_whole)
    typical = mean(_nearby(inverse, blocks), _nearby(is_whole.astype(total.dtype), blocks))
    by_block = mean(blocks.sum_along(0, variance), blocks.sum_along(0, weight))
    near, far = (np.median(half, axis=1) for half in np.array_split(by_block, 2, axis=1))
    recedes = blocks.along(0, ramp(mean(far, near), *_RECEDING))
    return ramp(summed * typical, *_OPAQUE) * recedes[:, None]


def _nearby(values: Array, blocks: Blocks) -> Array:
    return blocks.along(0, blocks.sum_along(0, values))


def _inflation(data: Observations, profiles: Array) -> Array | float:
    """What correlation along the range does to the variance of a long sum."""
    own = data.correlation
    if own is None or 1 not in own.lags:
        return 1.0
    factors = (1 + 2 * own.lags[1].sum(axis=0).mean(axis=1)).clip(1).astype(data.dtype)
    return factors[own.members[0][profiles], None]
