"""Pointwise intervals of the kernel sum, from drawing the events in each risk set again."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .estimate import Bandwidth, KernelDensity
from .life_table import LifeTable, product_limit_jumps
from .nodes import Nodes, bin_starts, in_blocks

# Resamples are smoothed less than the estimate, so that their spread is not shifted by its bias.
_NARROWING = 0.3
_MANY_EVENTS = 75  # fewer may hide a second mode, and the resamples are narrowed further
_UNSEEN = (-0.5, 1.0)  # events added to each limit: no resample has one where the sample has none
_BINS_A_WIDTH = 6


@dataclass(frozen=True)
class _Narrowed:
    bandwidth: Bandwidth
    factor: float

    @property
    def smallest(self) -> float:
        return self.factor * self.bandwidth.smallest

    def __call__(self, x: Array) -> Array:
        return self.factor * self.bandwidth(x)


def resampled_densities(
    table: LifeTable, estimate: KernelDensity, resamples: int, seed: int
) -> KernelDensity:
    share = np.clip(table.events.total / _MANY_EVENTS, 1 / 3, 1)
    bandwidth = _Narrowed(estimate.bandwidth, _NARROWING * share)
    starts = bin_starts(table.events.values, estimate.kernel, bandwidth.smallest, _BINS_A_WIDTH)
    nodes = _resampled(table, starts, resamples, np.random.default_rng(seed))
    return KernelDensity(estimate.kernel, nodes, bandwidth, estimate.end)


def bootstrap_limits(
    table: LifeTable, replicas: KernelDensity, x: Array, level: float, with_hazard: bool
) -> dict[str, Array]:
    """Percentile limits of the density and, if asked, of its ratio to the survival."""
    masses, tails = replicas.nodes.weights.sum(axis=0), [(1 - level) / 2, (1 + level) / 2]

    def percentiles(part: Array) -> Array:
        if with_hazard:
            curves = replicas.curves(part, masses)
            # A resample that has run out of survivors has an unbounded hazard.
            rows = [curves["density"], np.nan_to_num(curves["hazard"], nan=np.inf, posinf=np.inf)]
        else:
            rows = [replicas.density(part, masses)]
        return np.quantile(rows, tails, axis=-1, method="nearest").T

    found = in_blocks(percentiles, x).transpose(1, 2, 0)
    unseen = np.outer(_UNSEEN, _one_event(table, replicas, x))
    survival = np.maximum(table.kaplan_meier(x), 1 / table.size)
    limits = dict(zip(("lower", "upper"), (found[0] + unseen * survival).clip(0), strict=True))
    if with_hazard:
        limits["hazard_lower"], limits["hazard_upper"] = (found[1] + unseen).clip(0)
    return limits


def _one_event(table: LifeTable, estimate: KernelDensity, x: Array) -> Array:
    """Its share of the hazard."""
    inside = (x > 0) & (x <= estimate.end)
    peak = estimate.own_kernel(np.where(inside, x, table.events.values[0]))
    return inside * peak / np.maximum(table.at_risk(x), 1)


def _resampled(table: LifeTable, starts: Array, resamples: int, rng: np.random.Generator) -> Nodes:
    """Events are pooled in fine bins, so that a resample costs the same for any n."""
    values, counts = table.events.values, table.events.counts
    pooled = np.add.reduceat(counts, starts)
    offsets = values - np.repeat(values[starts], np.diff(starts, append=values.size))
    centres = values[starts] + np.add.reduceat(counts * offsets, starts) / pooled
    chances = 1 - np.multiply.reduceat(1 - counts / table.risk_sets, starts)
    at_risk = np.round(pooled / chances).astype(int)
    draws = rng.binomial(at_risk, chances, (resamples, starts.size))
    return Nodes(centres, product_limit_jumps(draws / at_risk).T)
