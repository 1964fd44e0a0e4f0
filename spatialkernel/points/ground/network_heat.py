"""The heat kernel of a network, by linear elements along its chains."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from ..._core.arrays import Array
from ..._core.arrays.diffusion import Diffusion
from .chains import Chains, even_cuts, merged

ELEMENTS_A_WIDTH = 8
# The cost grows as the root of the greatest rate, which one tiny stretch between two junctions
# would set. So the ends of an element that is faster than this, in widths, become one node...
_STIFF = 4000
_KNOT = 1 / 64  # ...if they lie in one square of so many widths, or else a dense town would too.
_TOLERANCE = 1e-10  # so that cutting off what is negative leaves the mass alone


class NetworkHeat:
    """Diffusion to the variance `width`², between nodes at most `width` / `fineness` apart."""

    def __init__(self, chains: Chains, width: float, fineness: float = ELEMENTS_A_WIDTH) -> None:
        self._cuts, chain = even_cuts(chains.bounds, width / fineness)
        lengths, ends = np.diff(self._cuts) / width, _element_ends(chains, chain)
        masses = np.bincount(ends.ravel(), lengths.repeat(2) / 2).clip(1e-300)
        if (_rates(ends, lengths, masses) > _STIFF).any():
            places = np.zeros((len(masses), 2))
            places[ends[:, 0]] = chains.places(self._cuts[:-1]) / width
            places[ends[:, 1]] = chains.places(self._cuts[1:], "left") / width
            ends, lengths, masses = _tie_knots(ends, lengths, masses, places)
        weights = (ends[:, 0] != ends[:, 1]) / lengths
        order = reverse_cuthill_mckee(_matrix(ends, weights, len(masses)), symmetric_mode=True)
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        self._ends, self._masses = rank[ends], masses[order] * width
        matrix = _matrix(self._ends, weights, len(masses))
        self._diffusion = Diffusion(matrix, masses[order], 0.5, tolerance=_TOLERANCE)

    def __call__(self, positions: Array, weights: Array, columns: Array, count: int) -> Array:
        """The intensity at each node, in `count` columns, from points that each belong to one."""
        ends, shares = self._between(positions)
        index = (ends * np.int64(count) + columns[:, None]).ravel()
        held = np.bincount(index, (shares * weights[:, None]).ravel(), len(self._masses) * count)
        return self._diffusion(held.reshape(-1, count) / self._masses[:, None])

    def at(self, values: Array, positions: Array) -> Array:
        """The nodes' `values` at some positions, by position and column."""
        ends, shares = self._between(positions)
        first, second = (values.take(ends[:, k], axis=0) * shares[:, k, None] for k in range(2))
        return np.asarray(first + second)

    def means(self, values: Array, cuts: Array) -> Array:
        """Their mean between each two `cuts`, which span the network."""
        edges = merged(cuts, self._cuts)
        lengths = np.diff(edges)
        middles = np.minimum(edges[:-1] + lengths / 2, np.nextafter(edges[1:], 0))
        amounts = self.at(values, middles) * lengths[:, None]
        totals = np.add.reduceat(amounts, edges.searchsorted(cuts[:-1]))
        return np.asarray(totals / np.diff(cuts)[:, None])

    def _between(self, positions: Array) -> tuple[Array, Array]:
        """The nodes on each side, and their shares."""
        found = (self._cuts.searchsorted(positions, "right") - 1).clip(0, len(self._ends) - 1)
        low, high = self._cuts[found], self._cuts[found + 1]
        onward = (positions - low) / (high - low)
        return self._ends.take(found, axis=0), np.column_stack([1 - onward, onward])


def _element_ends(chains: Chains, chain: Array) -> Array:
    """Junctions keep their numbers, and the nodes between them follow."""
    is_first = np.append(True, chain[1:] != chain[:-1])
    inner = chains.junctions.max() + (~is_first).cumsum()
    starts = np.where(is_first, chains.junctions[chain, 0], inner)
    stops = np.where(np.roll(is_first, -1), chains.junctions[chain, 1], np.roll(starts, -1))
    return np.column_stack([starts, stops])


def _rates(ends: Array, lengths: Array, masses: Array) -> Array:
    starts, stops = ends.T
    return np.asarray((starts != stops) * (1 / masses[starts] + 1 / masses[stops]) / lengths)


def _tie_knots(
    ends: Array, lengths: Array, masses: Array, places: Array
) -> tuple[Array, Array, Array]:
    """Merge the ends of stiff elements. No short one crosses the sides of all three grids."""
    for shift in (0, 1 / 3, 2 / 3):
        stiff = ends[_rates(ends, lengths, masses) > _STIFF]
        squares = np.floor(places[stiff] / _KNOT + shift)
        tied = stiff[(squares[:, 0] == squares[:, 1]).all(axis=1)]
        if not len(tied):
            continue
        knots = connected_components(_matrix(tied, np.ones(len(tied)), len(masses)))[1]
        moments = [np.bincount(knots, masses * along) for along in places.T]
        ends, masses = knots[ends], np.bincount(knots, masses)
        places = np.column_stack(moments) / masses[:, None]
        # An element now runs to a knot's middle, which gives back the length that was tied up.
        lengths = np.maximum(lengths, np.hypot(*(places[ends[:, 1]] - places[ends[:, 0]]).T))
    return ends, lengths, masses


def _matrix(ends: Array, weights: Array, size: int) -> sparse.csr_array:
    half = sparse.csr_array((weights, tuple(ends.T)), shape=(size, size))
    return half + half.T
