"""Smooth a block of maps, each round its own gaps."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from .._core.arrays import Array
from .gaps import EVERY_MAP, are_scattered, as_bits, as_flags, put
from .rings import Rings
from .zeros import ZeroRule, Zeros

_BALANCING_STEPS = 6  # each leaves at most a third of the imbalance


class SurfaceKernel(Protocol):
    rings: Rings
    least_weight: float

    def within(self, regions: Array) -> Callable[[Array], Array]: ...

    def each_within(self, regions: Array, missing: Array, values: Array) -> Array: ...

    def spreading(self, regions: Array) -> Callable[[Array], Array]: ...


class GapOptions(NamedTuple):
    zeros: Zeros
    fill_gaps: bool
    fill_value: float


class BlockSmoother:
    """Takes at most `block_width` maps. Nothing flows between `regions`, or through region 0."""

    def __init__(
        self, kernel: SurfaceKernel, regions: Array, mask: Array, zones: Array, options: GapOptions
    ) -> None:
        self._kernel, self._options = kernel, options
        self._links = kernel.rings.links()
        self._missing_zeros = ZeroRule(self._links, options.zeros, zones[kernel.rings.order])
        regions, mask = regions[kernel.rings.order], mask[kernel.rings.order]
        self._masked = EVERY_MAP * ~(mask & (regions > 0))
        is_samples = are_scattered(self._links, regions > 0, self._masked, 1)[0]
        self._regions = regions if is_samples else regions * mask
        self._within = lru_cache(2)(lambda key: kernel.within(np.frombuffer(key, np.int32)))

    def __call__(self, block: Array) -> tuple[Array, int]:
        """The smoothed block, and the number of vertices at which it had missing zeros."""
        block = block.take(self._kernel.rings.order, axis=0)
        every = EVERY_MAP >> np.uint32(32 - block.shape[1])
        missing = self._masked & every
        if not (is_finite := np.isfinite(block)).all():
            missing |= as_bits(is_finite) ^ every
        zeros = self._missing_zeros(block, missing)
        missing |= zeros
        put(block, missing, 0.0)
        scattered = are_scattered(self._links, self._regions > 0, missing, block.shape[1])
        out = block.copy() if scattered.all() else self._round_gaps(block, missing, every)
        put(out, missing, self._options.fill_value)
        put(out, zeros, 0.0)
        self._across_gaps(block, missing, scattered, out)
        return out.take(self._kernel.rings.rank, axis=0), int(np.count_nonzero(zeros))

    def _round_gaps(self, block: Array, missing: Array, every: np.uint32) -> Array:
        if ((missing == 0) | (missing == every)).all():
            return self._within((self._regions * (missing == 0)).tobytes())(block)
        return self._kernel.each_within(self._regions, missing, block)

    def _across_gaps(self, block: Array, missing: Array, scattered: Array, out: Array) -> None:
        """Kernel-weighted means: at the data where those are scattered, and in gaps to fill."""
        count, chosen = block.shape[1], scattered
        if self._options.fill_gaps:
            gaps = np.bitwise_or.reduce(missing[self._regions > 0], keepdims=True)
            chosen = as_flags(gaps, count)[0]
        if not chosen.any():
            return
        maps = slice(None) if chosen.all() else chosen
        present = ~as_flags(missing, count)[:, maps]
        values, weights = block[:, maps].astype(float), shared_gaps(present).astype(float)
        if self._options.fill_gaps:
            totals = self._spread(weights)
            totals[totals < self._kernel.least_weight] = 0
            means = weighted_means(self._spread, values, weights, totals)
        else:
            means = _balanced_means(self._spread, values, weights)
        wanted = (present & scattered[maps]) | (~present & self._options.fill_gaps)
        out[:, maps] = np.where(wanted & ~np.isnan(means), means, out[:, maps])

    @cached_property
    def _spread(self) -> Callable[[Array], Array]:
        return self._kernel.spreading(self._regions)


def _balanced_means(spread: Callable[[Array], Array], values: Array, weights: Array) -> Array:
    """Reweighted so that each value gives as much as it takes, which keeps their mean."""
    totals = spread(weights)
    for _ in range(_BALANCING_STEPS):
        weights = np.cbrt(weights / np.where(weights > 0, totals, 1) ** 2)
        totals = spread(weights)
    # Written as an exchange, it keeps the mean exactly, though the balance is not exact.
    return values + weights * totals * (weighted_means(spread, values, weights, totals) - values)


def shared_gaps(present: Array) -> Array:
    """One column, if that serves all the maps."""
    return present[:, :1] if (present == present[:, :1]).all() else present


def weighted_means(
    spread: Callable[[Array], Array], values: Array, weights: Array, totals: Array
) -> Array:
    """spread(weights × values) / totals, where `totals` is spread(weights); NaN where that is 0."""
    levels = values[weights.argmax(axis=0), np.arange(values.shape[1])]  # keeps constants exact
    return levels + spread((values - levels) * weights) / np.where(totals > 0, totals, np.nan)
