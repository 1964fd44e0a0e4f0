"""Slow down the few tiny triangles that would otherwise set the cost of a whole diffusion.

A vertex's rate is the sum of its weights over its mass, and the cost grows as the root of the
greatest rate. An edge carries weight × length² / 2 of the surface's area, and the kernel's
variance shrinks by the share of the area that is given up.
"""

import numpy as np

from .._core.arrays import Array
from .._core.arrays.constants import FWHM_PER_BANDWIDTH
from .._core.arrays.ranges import joined
from .rings import Rings

_LOWEST_CAP = 4  # times the median rate
_CHEAP, _DEAREST = 100, 6e6  # rate × time
_LOSS = 0.01  # of the whole area
_LOCAL_LOSS = 0.04  # of the square FWHM, in any cube of that side


def capped_weights(
    rings: Rings, weights: Array, lengths: Array, masses: Array, points: Array, time: float
) -> Array:
    """The weights under the lowest cap on rates that costs little area, overall and locally."""
    rates = rings.sums(weights) / masses
    fwhm = FWHM_PER_BANDWIDTH * np.sqrt(2 * time)
    cap = min(max(_LOWEST_CAP * np.median(rates), _CHEAP / time), _DEAREST / time)
    while 2 * cap < rates.max():  # a cap that saves less is not worth its error
        capped = _under_budgets(rings, weights, np.flatnonzero(rates > cap), cap * masses)
        cut = np.flatnonzero(capped < weights)
        lost = (weights[cut] - capped[cut]) * lengths[cut] ** 2 / 2
        local = _greatest_in_a_cube(lost, points[rings.order[rings.ends[cut, 0]]] / fwhm)
        harmless = lost.sum() <= _LOSS * masses.sum() and local <= _LOCAL_LOSS * fwhm**2
        if harmless or cap * time >= _DEAREST:
            return capped
        cap *= np.sqrt(2)
    return weights


def _under_budgets(rings: Rings, weights: Array, stiff: Array, budgets: Array) -> Array:
    """Cut only each stiff vertex's heaviest edges, to one level at which the sum is in budget."""
    counts = np.diff(rings.starts)[stiff]
    firsts = np.cumsum(counts) - counts
    edges = rings.edges[joined(rings.starts[stiff], rings.starts[stiff + 1])]
    ring_weights, levels = weights[edges], budgets[stiff] / counts
    for _ in range(3):  # the levels rise, and never pass the budget
        heavy = ring_weights > np.repeat(levels, counts)
        spare = budgets[stiff] - np.add.reduceat(ring_weights * ~heavy, firsts)
        levels = spare / np.add.reduceat(heavy, firsts, dtype=int).clip(1)
    capped = weights.copy()
    np.minimum.at(capped, edges, np.repeat(levels, counts))
    return capped


def _greatest_in_a_cube(amounts: Array, points: Array) -> float:
    """Over unit cubes on two interleaved grids, since one grid could cut a crowded spot up."""
    greatest = 0.0
    for cubes in np.floor(points), np.floor(points + 0.5):
        order = np.lexsort(cubes.T)
        numbers = np.diff(cubes[order], axis=0, prepend=np.nan).any(axis=1).cumsum()
        greatest = max(greatest, np.bincount(numbers, amounts[order]).max(initial=0))
    return greatest
