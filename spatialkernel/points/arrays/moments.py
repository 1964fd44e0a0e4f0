"""Exact sums of (1 - r²)^power over dense points, without visiting most of the pairs.

Inside its radius the kernel is a polynomial, so the sources in the cells that a place's kernel
covers wholly count through their moments. Only those in the cells on its rim are visited.
"""

import math
from collections import Counter
from itertools import combinations_with_replacement, product

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.separable import read_only
from .pairs import NOBODY, bounds, by_axis, sum_runs

_POINTS_A_CELL = 24
_RUNS_A_BATCH, _PLACES_A_BATCH = 2**16, 2**15


def polynomial_sums(
    sources: Array, weights: Array, places: Array, power: int, neighbours: float
) -> Array:
    """A row of sums for each row of weights, for a kernel of radius 1.

    The points must span only a few radii, or the moments cancel. `neighbours`, the typical number
    of sources in a cube of side 1, sets the size of the cells.
    """
    ndim, (low, high) = sources.shape[1], bounds(np.concatenate([sources, places]))
    cuts = math.ceil((neighbours / _POINTS_A_CELL) ** (1 / ndim))  # cells to a radius
    sources, places = sources - (low + high) / 2, places - (low + high) / 2
    sizes = np.ceil((high - low) * cuts).astype(int) + 2 * cuts + 5
    strides = np.cumprod([1, *sizes[:-1]])

    def keys_of(points: Array) -> Array:
        return np.floor(points * cuts + sizes / 2).astype(int) @ strides

    keys, place_keys = keys_of(sources), keys_of(places)
    order, place_order = keys.argsort(), place_keys.argsort()
    sources, weights, place_keys = sources[order], weights[:, order], place_keys[place_order]
    cell_starts = np.append(0, np.bincount(keys, minlength=sizes.prod()).cumsum())
    columns, stencil = by_axis(sources), _stencil(cuts, strides)
    terms = list(combinations_with_replacement(range(ndim + 2), power))
    moments = [_running_moments(columns[:ndim], row, terms, cell_starts) for row in weights]
    sums = np.empty((len(weights), len(places)))
    batch = min(max(_RUNS_A_BATCH * _POINTS_A_CELL // stencil.shape[1], 1), _PLACES_A_BATCH)
    for start in range(0, len(places), batch):
        chosen, cells = place_order[start : start + batch], place_keys[start : start + batch]
        firsts = np.flatnonzero(np.diff(cells, prepend=-1, append=-1))
        here, ends = by_axis(places[chosen]), cells[firsts[:-1], None] + stencil[:, None]
        starts, stops = (cell_starts[np.hstack(list(ends[k::2]))] for k in (0, 1))
        runs = columns, here, firsts, starts, stops, np.arange(len(starts))
        factors, rim = _place_factors(here[:ndim], terms), np.empty(len(chosen))
        for row, running, out in zip(weights, moments, sums, strict=True):
            sum_runs(*runs, read_only(row), power, 1.0, NOBODY, rim)
            inner = running.take(ends[2].T, axis=0) - running.take(ends[1].T, axis=0)
            covered = inner.sum(axis=0).repeat(np.diff(firsts), axis=0)
            out[chosen] = rim + np.einsum("ij,ji->i", covered, factors)
    return sums


def _stencil(cuts: int, strides: Array) -> Array:
    """For each row of cells in reach of a cell: where its rim and covered part start and stop."""
    offsets = np.array([*product(range(-cuts, cuts + 1), repeat=len(strides) - 1)])
    rows = np.abs(offsets)
    nearest, furthest = (np.maximum(rows - 1, 0) ** 2).sum(axis=1), ((rows + 1) ** 2).sum(axis=1)
    outer, inner = (np.sqrt(np.maximum(cuts**2 - gap, 0)) for gap in (nearest, furthest))
    outer, inner = np.ceil(outer), np.floor(inner)
    ends = np.array([-outer, np.minimum(1 - inner, 0), inner, outer + 1]) + offsets @ strides[1:]
    return ends[:, nearest < cuts**2].astype(int)


def _running_moments(
    columns: Array, weights: Array, terms: list[tuple[int, ...]], cell_starts: Array
) -> Array:
    """Each term's sum over earlier cells, where 1 - |p - s|² = (1-|p|², 2p, -1)·(1, s, |s|²)."""
    parts = [1.0, *columns, (columns**2).sum(axis=0)]
    running, moments = np.zeros(len(weights) + 1), np.empty((len(cell_starts), len(terms)))
    for k, term in enumerate(terms):
        np.cumsum(math.prod((parts[j] for j in term if j), start=weights), out=running[1:])
        moments[:, k] = running[cell_starts]
    return moments


def _place_factors(columns: Array, terms: list[tuple[int, ...]]) -> Array:
    parts = [1 - (columns**2).sum(axis=0), *2 * columns, -1.0]
    factors = np.empty((len(terms), columns.shape[1]))
    for row, term in zip(factors, terms, strict=True):
        ways = math.factorial(len(term)) / math.prod(map(math.factorial, Counter(term).values()))
        row[:] = math.prod((parts[j] for j in term), start=ways)
    return factors
