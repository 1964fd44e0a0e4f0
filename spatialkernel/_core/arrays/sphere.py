"""Sums of a Gaussian of great-circle distance, between any places on the unit sphere.

Places are rows of longitude and latitude, and every angle is in radians. Variances add, so where
sources are crowded they are first gathered onto rings of nodes, with a part of the variance. A
target then has about a hundred neighbours, whatever the width.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import j0, j1

from . import Array
from .jit import jit
from .ranges import union
from .weights import bell

REACH = 6.0  # widths

_TURN = 2 * math.pi
_CROWD = 6  # sources in a square two widths across, from which gathering pays
_WIDEST_GATHER = 0.15  # wider Gaussians feel the antipode, and their variances no longer add
# In widths of the two steps' product, and of each step. Either error is then under 1e-4.
_NODE_STEP, _STEP_REACH = 1.3, 4.75
_TAIL_REACH = 6.5  # of each step, for 1% at six widths from a crowd
_POLAR_NODES = 6  # more on each ring, without which the shortest rings would alias
_TABLE = 4096
_KEYS_A_BAND = 8  # more than a turn


def unit_vectors(lon: Array, lat: Array) -> Array:
    """Along a new last axis."""
    across = np.cos(lat)
    parts = np.broadcast_arrays(across * np.cos(lon), across * np.sin(lon), np.sin(lat))
    return np.stack(parts, axis=-1)


def arcs(chords: Array) -> Array:
    return np.asarray(2 * np.arcsin(np.minimum(chords / 2, 1)))


@lru_cache
def kernel_mass(width: float) -> float:
    """The Gaussian's integral over the sphere: 2π width² while it is narrow."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    half = min(8 * width, math.pi) / 2
    distances = half * (nodes + 1)
    return float(_TURN * half * weights @ (bell(distances / width) * np.sin(distances)))


@dataclass(frozen=True)
class LatitudeBands:
    """Places sorted into bands of latitude, and by longitude within each."""

    height: float
    order: Array
    keys: Array
    places: Array
    vectors: Array

    @classmethod
    def of(cls, places: Array, height: float | None = None) -> "LatitudeBands":
        """By default, a band is twice the spacing that the places would have if spread out."""
        height = height or min(8 / math.sqrt(len(places) + 1), math.pi)
        places = np.column_stack([places[:, 0] % _TURN, places[:, 1]])
        keys = np.floor((places[:, 1] + math.pi / 2) / height) * _KEYS_A_BAND + places[:, 0]
        order = keys.argsort()
        places = places.take(order, axis=0)
        return cls(height, order, keys[order], places, unit_vectors(*places.T))

    def __getitem__(self, kept: Array) -> "LatitudeBands":
        parts = (self.order, self.keys, self.places, self.vectors)
        return LatitudeBands(self.height, *(part.compress(kept, axis=0) for part in parts))

    def __len__(self) -> int:
        return len(self.order)


class SphereSums:
    """Σ weights × exp(-z² / 2) over fixed sources, where z is distance / `width`.

    With a `power`, the kernel is (1 - z²)^power up to z = 1 instead, and is summed pair by pair.
    With `tails`, sums far from a crowd keep their relative accuracy, for twice the cost.
    """

    def __init__(self, sources: Array, width: float, power: int = 0, tails: bool = False) -> None:
        self._sources = bands = LatitudeBands.of(
            sources, min((0.3 if power else 2) * width, math.pi)
        )
        self._whole = _Profile.of(width, 1.0 if power else REACH, power)
        is_crowded, squares = _crowds(bands, len(bands) + 1 if power else _CROWD)
        self._lone, self._crowded = bands[~is_crowded], bands[is_crowded]
        if not len(self._crowded):
            return
        gather, spread = _two_steps(width)
        self._gather, self._spread = (
            _Profile.of(step, _TAIL_REACH if tails else _STEP_REACH) for step in (gather, spread)
        )
        # No place is further than 0.9 of a square's side from its middle, even at a pole.
        reach, step = (
            self._gather.reach + 0.9 * bands.height,
            _NODE_STEP / math.hypot(1 / gather, 1 / spread),
        )
        self._nodes, areas = _nodes_near(squares, reach, step)
        self._gains = (
            areas[:, None] * kernel_mass(width) / kernel_mass(gather) / kernel_mass(spread)
        )

    def __call__(self, weights: Array, targets: LatitudeBands | None = None) -> Array:
        """For each column of weights, the sums at the `targets`, or else at the sources."""
        at = self._sources if targets is None else targets
        weights = np.asarray(weights, float)
        sums = np.zeros((len(at), weights.shape[1]))
        self._whole.add(self._lone, weights.take(self._lone.order, axis=0), at, sums)
        if len(self._crowded):
            held = np.zeros((len(self._nodes), weights.shape[1]))
            crowded = weights.take(self._crowded.order, axis=0)
            self._gather.add(self._crowded, crowded, self._nodes, held)
            self._spread.add(self._nodes, held * self._gains, at, sums)
        result = np.empty_like(sums)
        result[at.order] = sums
        return result


@dataclass(frozen=True)
class _Profile:
    """A kernel's values at evenly spaced squared chords, from 0 to that of its reach."""

    reach: float
    table: Array
    scale: float  # entries in a unit of squared chord

    @classmethod
    def of(cls, width: float, widths: float, power: int = 0) -> "_Profile":
        reach = min(widths * width, math.pi)
        scale = _TABLE / (2 * math.sin(reach / 2)) ** 2
        z = arcs(np.sqrt(np.arange(_TABLE + 2) / scale)) / width
        return cls(reach, (1 - z**2).clip(0) ** power if power else bell(z), scale)

    def add(self, sources: LatitudeBands, weights: Array, at: LatitudeBands, sums: Array) -> None:
        """Each of the fewer places looks for its neighbours among the others, if that is easy."""
        bands = [
            len(a) * (2 + 2 * self.reach / b.height) for a, b in ((sources, at), (at, sources))
        ]
        gathers = bands[0] < bands[1]
        found, held, seekers, values = (
            (at, sums, sources, weights) if gathers else (sources, weights, at, sums)
        )
        halves = zonal_reach(seekers.places[:, 1], self.reach)
        _visit(
            *(found.keys, found.vectors, held, found.height),
            *(seekers.places, seekers.vectors, values, halves),
            *(self.reach, self.table, self.scale, gathers),
        )


def _crowds(bands: LatitudeBands, crowd: int) -> tuple[Array, Array]:
    """Which places share their square with many, and the middles of those squares."""
    lat = (bands.keys // _KEYS_A_BAND + 0.5) * bands.height - math.pi / 2
    lat = np.minimum(lat, math.pi / 2)
    side = _TURN / np.ceil(_TURN * np.cos(lat) / bands.height).clip(1)
    lon = (bands.places[:, 0] // side + 0.5) * side
    is_first = np.ones(len(bands), bool)
    is_first[1:] = (lon[1:] != lon[:-1]) | (lat[1:] != lat[:-1])
    firsts = np.flatnonzero(is_first)
    counts = np.diff(firsts, append=len(bands))
    firsts = firsts[counts >= crowd]
    return np.repeat(counts >= crowd, counts), np.column_stack([lon[firsts], lat[firsts]])


def heat_variance(width: float) -> float:
    """Of the heat kernel that has this Gaussian's shape, which curvature makes the smaller."""
    return 1 / (width**-2 + 1 / 6)


def _two_steps(width: float) -> tuple[float, float]:
    """Widths that make up `width`: those of two heat kernels, whose variances add."""
    variance = heat_variance(width)
    first = min(variance / 2, _WIDEST_GATHER**2)
    return (1 / first - 1 / 6) ** -0.5, (1 / (variance - first) - 1 / 6) ** -0.5


def _nodes_near(places: Array, reach: float, step: float) -> tuple[LatitudeBands, Array]:
    """Of a lattice that is fixed to the sphere, the nodes near `places`, and their areas."""
    count = math.ceil(math.pi / step)
    step, most = math.pi / (count + 0.5), 2 * count + _POLAR_NODES + 1

    def ring_sizes(rings: Array) -> Array:
        return np.ceil(2 * count * np.sin((rings + 0.75) * step)).astype(int) + _POLAR_NODES

    lon, lat = places.T[:, :, None]
    span = min(math.ceil(reach / step), count)
    rings = ((lat + math.pi / 2) // step + np.arange(-span, span + 1)).clip(0, count - 1)
    rings = rings.astype(int)
    sizes, half = ring_sizes(rings), zonal_reach(lat, reach)
    low, high = (np.ceil((lon + side) / _TURN * sizes).astype(int) for side in (-half, half))
    starts, stops = (
        np.concatenate([(end + turn * sizes).clip(0, sizes) + rings * most for turn in (-1, 0, 1)])
        for end in (low, high)
    )
    rings, columns = np.divmod(union(starts[starts < stops], stops[starts < stops]), most)
    sizes = ring_sizes(rings)
    distinct, which = np.unique(rings, return_inverse=True)
    lat, areas = (part[which] for part in _gauss_rings(distinct, count))
    bands = LatitudeBands.of(np.column_stack([columns * _TURN / sizes, lat]), step)
    return bands, (areas / sizes)[bands.order]


def _gauss_rings(rings: Array, count: int) -> tuple[Array, Array]:
    """The latitudes and areas of some of Gauss's rings, by their limit in Bessel functions.

    Evenly spaced rings would be 7% wrong at a pole.
    """
    zeros = math.pi * (np.minimum(rings, count - 1 - rings) + 0.75)
    for _ in range(2):
        zeros += j0(zeros) / j1(zeros)
    from_pole = zeros / (count + 0.5)
    areas = 2 * _TURN * np.sin(from_pole) / (zeros * j1(zeros) ** 2 * (count + 0.5))
    return np.where(2 * rings < count, -1, 1) * (math.pi / 2 - from_pole), areas


def zonal_reach(lat: Array, reach: float) -> Array:
    """The greatest difference of longitude within `reach` of a latitude."""
    sine = math.sin(reach) / np.maximum(np.cos(lat), 1e-300)
    return np.where(np.abs(lat) + reach < math.pi / 2, np.arcsin(sine.clip(0, 1)), math.pi)


@jit
def _visit(
    keys: Array,
    nodes: Array,
    held: Array,
    height: float,
    places: Array,
    vectors: Array,
    values: Array,
    halves: Array,
    reach: float,
    table: Array,
    scale: float,
    gathers: bool,
) -> None:
    """Add each place's weighted `values` to what nearby nodes hold, or the reverse."""
    cursors = np.zeros(64, np.int64)  # places come in order, so each band's search resumes
    found, weights = np.empty(len(keys), np.uint64), np.empty(len(keys))
    for i in range(len(places)):
        lon, rise, half = places[i, 0], places[i, 1] + math.pi / 2, halves[i]
        x, y, z = vectors[i, 0], vectors[i, 1], vectors[i, 2]
        count = 0
        for band in range(
            int(max(rise - reach, 0) / height), int(min(rise + reach, 3.1416) / height) + 1
        ):
            for turn in (-_TURN, 0.0, _TURN):
                low, high = max(lon - half + turn, 0.0), lon + half + turn
                if low > _TURN or high <= 0 or (turn != 0 and half >= math.pi):
                    continue
                if half >= math.pi:
                    low, high = 0.0, 7.0
                low, high = low + band * _KEYS_A_BAND, min(high, 7.0) + band * _KEYS_A_BAND
                cursors[band % 64] = first = _seek(keys, low, cursors[band % 64])
                for k in range(np.uint64(first), np.uint64(len(keys))):
                    if keys[k] > high:
                        break
                    square = (
                        (nodes[k, 0] - x) ** 2 + (nodes[k, 1] - y) ** 2 + (nodes[k, 2] - z) ** 2
                    )
                    entry = square * scale
                    found[np.uint64(count)], weights[np.uint64(count)] = k, entry
                    count += entry < _TABLE + 0.5
        for n in range(count):
            below = np.uint32(weights[n])
            weights[n] = table[below] + (weights[n] - below) * (table[below + 1] - table[below])
        _add(held, values[i], found[:count], weights, gathers)


@jit
def _add(held: Array, row: Array, found: Array, weights: Array, gathers: bool) -> None:
    if len(row) >= 8:
        for n in range(len(found)):
            source, target = (row, held[found[n]]) if gathers else (held[found[n]], row)
            for c in range(len(row)):
                target[c] += weights[n] * source[c]
        return
    for c in range(len(row)):
        total = row[c]
        if gathers:
            for n in range(len(found)):
                held[found[n], c] += weights[n] * total
        else:
            for n in range(len(found)):
                total += weights[n] * held[found[n], c]
            row[c] = total


@jit
def _seek(keys: Array, key: float, near: int) -> int:
    """The first place whose key is at least `key`, by galloping from one `near` it."""
    low, high, step = near, near, 1
    while low > 0 and keys[low - 1] >= key:
        low, high, step = max(low - step, 0), low, 2 * step
    while high < len(keys) and keys[high] < key:
        low, high, step = high + 1, min(high + step, len(keys)), 2 * step
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low
