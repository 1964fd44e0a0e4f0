"""Who fails, leaves and is at risk when; and the Kaplan-Meier curve that follows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.arrays import Array


@dataclass(frozen=True)
class Counts:
    """Distinct values, ascending, and the number of units at each."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, values: Array, counts: Array | None) -> "Counts":
        if counts is None:
            values = np.sort(values)
            starts = np.append(values.size > 0, values[1:] != values[:-1])
            if starts.all():
                return cls(values, np.broadcast_to(1, values.size))
            starts = np.flatnonzero(starts)
            return cls(values[starts], np.diff(starts, append=values.size))
        distinct, places = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(places, counts, distinct.size).astype(int))

    @cached_property
    def running(self) -> Array:
        """The units before each value, and then all of them."""
        if self.counts.max(initial=1) == 1:
            return np.arange(self.counts.size + 1)
        running = np.zeros(self.counts.size + 1, int)
        np.cumsum(self.counts, out=running[1:])
        return running

    @property
    def total(self) -> int:
        return int(self.running[-1])

    def below(self, x: Array) -> Array:
        return self.running[np.searchsorted(self.values, x)]

    def gaps(self, places: Array) -> Array:
        """In the logarithm, from each of these values to the nearest other one."""
        logs = np.log(self.values.take([places - 1, places, places + 1], mode="clip"))
        gaps = np.diff(logs, axis=0)
        return np.where(gaps > 0, gaps, np.inf).min(axis=0)

    def time_within(self, edges: Array) -> Array:
        """The time spent in each bin by units that last from zero to these values."""
        places = np.searchsorted(self.values, edges)
        terms = self.values if self.total == self.values.size else self.values * self.counts
        sums, filled = np.zeros(edges.size - 1), np.diff(places) > 0
        sums[filled] = np.add.reduceat(terms[: places[-1]], places[:-1][filled])
        passed = self.running[places]
        return sums - np.diff(passed) * edges[:-1] + (self.total - passed[1:]) * np.diff(edges)


@dataclass(frozen=True)
class LifeTable:
    """A unit is at risk after its entry, up to and including its event or its censoring."""

    events: Counts
    censored: Counts
    entries: Counts | None = None  # all at zero

    @property
    def size(self) -> int:
        return self.events.total + self.censored.total

    @property
    def start(self) -> float:
        return 0.0 if self.entries is None else float(self.entries.values[0])

    @property
    def last(self) -> float:
        return float(max([*self.events.values[-1:], *self.censored.values[-1:]]))

    def at_risk(self, x: Array) -> Array:
        return self._entered(x) - self.events.below(x) - self.censored.below(x)

    def exposure(self, edges: Array) -> Array:
        """The total time at risk in each bin."""
        time = self.events.time_within(edges) + self.censored.time_within(edges)
        return time if self.entries is None else time - self.entries.time_within(edges)

    @cached_property
    def risk_sets(self) -> Array:
        """`at_risk` at the events."""
        if self._is_complete:
            return self.size - self.events.running[:-1]
        values = self.events.values
        places = np.searchsorted(values, self.censored.values, side="right")
        gone = np.repeat(self.censored.running, np.diff(places, prepend=0, append=values.size))
        gone += self.events.running[:-1]
        return np.subtract(self._entered(values), gone, out=gone)

    @cached_property
    def weights(self) -> Array:
        """The jumps of the Kaplan-Meier curve."""
        if self._is_complete:
            return self.events.counts / self.size
        return product_limit_jumps(self.events.counts / self.risk_sets)

    @cached_property
    def mass(self) -> float:
        has_survivors = (
            self.censored.total and (self.risk_sets[-1:] > self.events.counts[-1:]).all()
        )
        return float(self.failed[-1]) if has_survivors else 1.0

    @cached_property
    def failed(self) -> Array:
        """One minus the Kaplan-Meier curve: at zero, and at each event."""
        if self._is_complete:
            return self.events.running / self.size
        failed = np.zeros(self.weights.size + 1)
        np.cumsum(self.weights, out=failed[1:])
        return failed

    def kaplan_meier(self, x: Array) -> Array:
        passed = np.searchsorted(self.events.values, x, side="right")
        return np.where(passed < self.weights.size, 1 - self.failed[passed], 1 - self.mass)

    def life(self, share: float) -> float:
        """Where the Kaplan-Meier curve has lost this share: the middle, if it is level there."""
        places = np.searchsorted(self.failed[1:], share * (1 + np.array([-1e-9, 1e-9])))
        reached = self.events.values[places[places < self.events.values.size]]
        return float(reached.mean()) if reached.size else np.nan

    @property
    def _is_complete(self) -> bool:
        return not self.censored.total and self.entries is None

    def _entered(self, x: Array) -> Array | int:
        return self.size if self.entries is None else self.entries.below(x)


def product_limit_jumps(chances: Array) -> Array:
    """Along the last axis, from each event's share of those at risk, which it overwrites."""
    spared = 1 - chances[..., :-1]
    chances[..., 1:] *= np.cumprod(spared, axis=-1, out=spared)
    return chances
