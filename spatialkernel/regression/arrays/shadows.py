"""Profiles behind a cloud that their neighbours lack.

There the signal is too faint to show its shadow cell by cell, and a wide kernel fills it in. But
the cloud is plain: its return, summed along the beam, is several times that of the clear air below.
All the cells beyond it together then tell whether it casts a shadow, and how deep.
"""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from .noise.blocks import Blocks, mean, ramp, receding
from .noise.model import NoiseModel
from .sample import VALUES, VARIANCE, WEIGHTS, Observations

_PROFILES, _GATES = 64, 8  # in a block
_PLAIN = (4.0, 7.0)  # standard errors, from which a strip's return counts
# Times the neighbours' summed return, which is about a quarter of an opaque cloud's: a profile's
# own sum, and that of its brightest strip.
_OPAQUE, _DENSE = (1.6, 3.0), (0.3, 0.7)
_DISTANT = 3  # the first range, over the span of the gates
_MIXING = (0.4, 1.0)  # widths in profiles, between which a fit becomes its neighbours'
_DIM, _NOT_BLACK = (1.5, 3.1), (0.5, 2.0)  # standard errors of the light that is lost, and left
_OWN_CLOUD = 1.5  # standard errors above the lit strips, beyond which a strip says no more
_AIR = (9.0, 4.5)  # standard errors: brighter lit strips may hold clouds of their own
_DARKEST = 1e-3  # of the fit, which keeps the ratio of two channels finite


class Shadows(NamedTuple):
    rows: Array  # of the core
    borrowed: Array  # by (row, gate): the part of the fit that may be the neighbours'
    doubt: Array  # by (row, 1): the standard error of the share of it that is real


class Strips:
    """Sums over runs of gates in each profile of a window, whose data lack an `offset`."""

    def __init__(self, data: Observations, offset: float, model: NoiseModel) -> None:
        self.data, self.blocks = data, Blocks(data.ladders, data.positions, (_PROFILES, _GATES))
        self.total, self.variance = (self._sums(data.field(k)) for k in (VALUES, VARIANCE))
        gates = np.bincount(self.blocks.members[1]).astype(data.dtype)
        self.weight = (
            gates + 0 * self.total if data.is_complete else self._sums(data.field(WEIGHTS))
        )
        self.total += offset * self.weight
        is_plain = ramp(mean(np.abs(self.total), np.sqrt(self.variance)), *_PLAIN)
        plain = mean(self.total, self.weight) * gates * is_plain
        self.behind = np.zeros_like(plain)
        for share, way in zip(self._directions(model), (1, -1), strict=True):
            if share.any():
                cloudiness = self._cloudiness(plain[:, ::way], self.weight[:, ::way] > 0)
                self.behind += share * cloudiness[:, ::way]
        if self.behind.any():
            self.lit = self._nearby(mean(self.total, self.weight), (1 - self.behind) * self.weight)

    def rows(self, profiles: slice) -> Array:
        """Which of them have a cloud."""
        return np.flatnonzero(self.behind[profiles].any(axis=1))

    def darken(self, profiles: slice, estimate: Array, widths: Array, scale: float) -> Shadows:
        """Take from the `estimate` of whole `profiles` what their own cells plainly lack.

        It is `scale` times a fit of the data. The `widths` of its `rows` count profiles.
        """
        data, rows = self.data, self.rows(profiles)
        own = profiles.start + rows
        fit, behind = np.nan_to_num(estimate[rows]), self.behind[own]
        borrowed = behind[:, self.blocks.members[1]] * ramp(widths, *_MIXING) * fit.clip(0)
        weight = (1 if data.is_complete else data.field(WEIGHTS)[own]) / scale
        lack = self._sums(weight * fit) - self.total[own]
        lost, doubt = self._regression(lack, self._sums(weight * borrowed), own)
        is_dim, error = self._dimness(own)
        is_shadow = is_dim * ramp(lost / doubt, 0, 1)
        left = (1 - lost) * ramp((1 - lost) / doubt, *_NOT_BLACK)
        estimate[rows] -= is_shadow * (1 - left.clip(_DARKEST)) * borrowed
        return Shadows(rows, borrowed, np.minimum(doubt, error))

    def _dimness(self, profiles: Array) -> tuple[Array, Array]:
        """From 0 to 1, how plainly they are dimmer than the lit ones nearby; and the error.

        That tells better than the fit whether there is a shadow, but not how deep it is.
        """
        lit, error = self.lit[profiles] * self.weight[profiles], np.sqrt(self.variance[profiles])
        lack = np.maximum(lit - self.total[profiles], -_OWN_CLOUD * error)
        is_air = self.behind[profiles] * ramp(mean(lit, error), *_AIR)
        dimming, doubt = self._regression(lack, is_air * lit, profiles)
        return ramp(dimming / doubt, *_DIM), doubt

    def _sums(self, values: Array) -> Array:
        return self.blocks.sum_along(1, values)

    def _nearby(self, values: Array, counts: Array) -> Array:
        """The mean over the profiles around, as far as each `counts`."""
        blocks, terms = self.blocks, np.stack([values * counts, counts], dtype=self.total.dtype)
        total, weight = blocks.sum_along(0, terms)
        return mean(blocks.along(0, total), blocks.along(0, weight))

    def _cloudiness(self, plain: Array, has_data: Array) -> Array:
        """From 0 to 1, how far the return before each strip outshines the dimmer profiles nearby.

        Theirs is summed without its sign, so that a field such as the wind shows no excess.
        """
        before = np.pad(plain[:, :-1], [(0, 0), (1, 0)])
        size = np.abs(before).cumsum(axis=1)
        counts = size > 0
        if not has_data.all():
            is_usual = has_data | (self._nearby(has_data, np.ones_like(plain)) < 0.5)
            counts &= np.logical_and.accumulate(is_usual, axis=1)
        scale = self._nearby(mean(np.ones_like(size), size), counts)
        total, peak = before.cumsum(axis=1), np.maximum.accumulate(before, axis=1)
        return ramp(total * scale, *_OPAQUE) * ramp(peak * scale, *_DENSE)

    def _directions(self, model: NoiseModel) -> tuple[Array, Array]:
        """By (profile, 1) and from 0 to 1, whether a beam runs up the axis, and down it.

        Noise grows away from an instrument, unless that is as distant as a satellite.
        """
        x = self.data.positions[1]
        by_block = mean(*(self.blocks.sum_along(0, a) for a in (self.variance, self.weight)))
        up = self.blocks.along(0, receding(by_block))[:, None]
        if model.is_height:
            return up, 1 - up
        return np.maximum(up, x[0] > _DISTANT * np.ptp(x)), 0 * up

    def _regression(self, values: Array, regressor: Array, profiles: Array) -> tuple[Array, Array]:
        """By (profile, 1), a coefficient and its standard error."""
        leverage, own = mean(regressor, self.variance[profiles]), self.data.correlation
        if own is not None:
            leverage /= own.along_profiles()[profiles]
        information = (leverage * regressor).sum(axis=1, keepdims=True) + 1e-9
        return (leverage * values).sum(axis=1, keepdims=True) / information, information**-0.5
