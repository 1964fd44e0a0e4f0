"""Limits of the survival and of B-lives, by the beta product: binomial without censoring."""

from collections.abc import Callable

import numpy as np
from scipy.special import betaincinv

from .._core.arrays import Array
from .life_table import LifeTable

_PROBES = 200  # in each round of a search
_BLOCK = 2**13  # events at a time, which stay in the cache
_RUN = 2**6  # events to a stored sum
_HELD = 0.8  # the level of the limits that hold a smooth curve; below any in common use


class SurvivalLimits:
    """d events among n at risk multiply the survival by a Beta(n − d + 1, d) variable.

    The upper limit is a quantile of that product. The lower one supposes a further event at once.
    The product is replaced by the beta variable of the same mean and variance.
    """

    def __init__(self, table: LifeTable, level: float) -> None:
        self._table, self._tail = table, (1 - level) / 2
        sums = [np.zeros((2, 1))]
        for start in range(0, table.risk_sets.size, _BLOCK):
            terms = self._terms(slice(start, start + _BLOCK))
            sums.append(np.add.reduceat(terms, np.arange(0, terms.shape[1], _RUN), axis=1))
        self._before_runs = np.hstack(sums).cumsum(axis=1)

    def _terms(self, places: slice | Array) -> Array:
        return _log_moments(self._table.risk_sets[places], self._table.events.counts[places])

    def _moments(self, passed: Array) -> Array:
        """Of the product over so many events. Only the runs in which those end are read again."""
        runs, own = np.unique(passed // _RUN, return_inverse=True)
        sums = np.zeros((2, runs.size, _RUN))
        if size := self._table.risk_sets.size:
            places = (runs[:, None] * _RUN + np.arange(_RUN - 1)).clip(max=size - 1)
            sums[..., 1:] = self._terms(places).cumsum(axis=-1)
        return self._before_runs[:, passed // _RUN] + sums[:, own, passed % _RUN]

    def upper(self, x: Array) -> Array:
        passed = np.searchsorted(self._table.events.values, x, side="right")
        return np.where(passed > 0, _quantile(self._moments(passed), 1 - self._tail), 1.0)

    def lower(self, x: Array) -> Array:
        events = self._table.events
        passed = np.searchsorted(events.values, x, side="right")
        left = self._table.at_risk(x) - (events.running[passed] - events.below(x))
        moments = self._moments(passed) + _log_moments(np.maximum(left, 1), 1)
        found = np.where(left > 0, _quantile(moments, self._tail), 0.0)
        return np.where(x > self._table.start, found, 1.0)

    def of_life(self, share: float) -> tuple[float, float]:
        """Between which values this share has failed. The upper one is NaN if none is known."""
        events, censored = self._table.events.values, self._table.censored.values
        lower = self._table.start
        for values in (events, censored):
            safe = _last(values, lambda x: self.lower(np.nextafter(x, 0)) >= 1 - share)
            lower = max([lower, *values[safe : safe + 1]]) if safe >= 0 else lower
        beyond = _last(events, lambda x: self.upper(x) > 1 - share) + 1
        return lower, events[beyond] if beyond < events.size else np.nan


def held_to_the_data(survival: Array, table: LifeTable, x: Array) -> Array:
    """A smooth curve cannot follow heavy ties or a sudden drop. There it runs along the limits."""
    limits = SurvivalLimits(table, _HELD)
    return np.where(x > table.last, 0, survival.clip(limits.lower(x), limits.upper(x)))


def _log_moments(at_risk: Array, events: Array | int) -> Array:
    """The logarithms of each factor's mean, and of its mean square over its squared mean."""
    ratios, units = np.empty((2, *at_risk.shape)), at_risk + 1.0
    losses = -np.asarray(events, float)
    np.divide(losses, units, out=ratios[0])
    np.divide(losses, (units + losses) * (-1 - units), out=ratios[1])
    return np.log1p(ratios, out=ratios)


def _quantile(log_moments: Array, share: float) -> Array:
    mean, rest = np.exp(log_moments[0]), -np.expm1(log_moments[0])
    size = rest / np.maximum(mean * np.expm1(log_moments[1]), 1e-300) - 1
    return betaincinv(mean * size, rest * size, share)


def _last(values: Array, holds: Callable[[Array], Array]) -> int:
    """The last place where a condition holds, or −1. Late entry makes it fail at first, too."""
    start, stop, found = 0, values.size, -1
    while start < stop:
        step = -((start - stop) // _PROBES)
        probes = np.arange(start, stop, step)
        found = max([found, *probes[holds(values[probes])]])
        start, stop = max(found + 1, start + 1), min(max(found, start) + step, stop)
    return found
