"""Diffusion between the open cells of a grid on the sphere, whose cells may be slivers.

Lengths are in the kernel's widths, so the time is 1/2. Towards a pole the rate between neighbours
in a row grows without limit, and the cost with it. There a row's conductance is given to links
that skip cells instead: one of s cells needs 1/s² of the rate for the same variance.

Links between cells damp short waves too little, which shows when a kernel is few cells wide. Then
each direction starts with explicit steps, and its operator is raised to a higher order. For a wider
kernel, a correction that is the same in every direction is enough, and costs nothing.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ..._core.arrays import Array
from ..._core.arrays.diffusion import Diffusion
from .explicit_steps import Step, around, later_series, step_shares

Links = tuple[Array, Array, Array]  # two cells and a weight each

_SLIVER = 16  # times a typical cell's rate, from which links skip cells
_LEAST_TOP_RATE = 64  # so that they are under a quarter of a width long
_MIXING = 1 / 8  # of the top rate, on each shorter link, or the skipped cells would not mix
_STIFFEST = 16  # times the top rate: a cell this fast only follows its neighbours
NARROW, _NARROWER = 20, 8  # typical rates under which operators are of fourth and sixth order
_STEPPED, _STEPS = 2.5, 2  # under this typical rate, so many explicit steps make the kernel's core
_COARSE = 0.75, 1.5  # without steps, orders rise between these rates, or cells would dip below 0
_STILL = 1e-6  # a rate this low is that of a dimension which is not smoothed
_TOLERANCE = 1e-8  # windows have polynomials of their own, and must agree


@dataclass(frozen=True)
class CellMetric:
    """Cells' areas, and conductances to the next row and column. They broadcast to the grid."""

    masses: Array
    downward: Array
    onward: Array
    wraps: bool  # from the last column to the first
    skew: Array | None = None  # of each 2 × 2 block: the conductance along its main diagonal
    links: Links | None = None  # any others, by flat index

    @property
    def typical_rate(self) -> float:
        """Along a typical cell's longer side."""
        typical = []
        for conductances, masses in ((self.downward, self.masses), (self.onward.T, self.masses.T)):
            if len(masses) > 1:  # the last face is no face, or is the seam
                conductances, masses = conductances[:-1], (masses[1:] + masses[:-1]) / 2
            rates = conductances / masses
            if (rates > _STILL).any():
                typical.append(float(np.median(rates[rates > _STILL])))
        return min(typical, default=_STILL)


def ground_diffusion(metric: CellMetric, is_open: Array, typical_rate: float) -> Step:
    """On the open cells, in C order."""
    top = max(_SLIVER * typical_rate, _LEAST_TOP_RATE)
    numbers = np.where(is_open, is_open.cumsum(dtype=np.int32).reshape(is_open.shape) - 1, -1)
    numbers = numbers.astype(np.int32)
    masses, downward, onward = np.broadcast_arrays(metric.masses, metric.downward, metric.onward)
    others = []
    if metric.skew is not None:
        skew = _usable_skew(metric.skew, downward, onward, numbers, metric.wraps)
        others.append(_diagonal_links(skew, numbers))
        downward = downward - (np.abs(skew) + np.roll(np.abs(skew), 1, 1)) / 2
        onward = onward - (np.abs(skew) + np.roll(np.abs(skew), 1, 0)) / 2
    along = _row_links(numbers, onward, masses, top, metric.wraps, others)
    if masses.shape[1] > 1:
        down = _row_links(numbers.T, downward.T, masses.T, top, False, others)
    else:
        down = [(numbers[:-1], numbers[1:], downward[:-1])]
    if metric.links is not None:
        down.append((numbers.flat[metric.links[0]], numbers.flat[metric.links[1]], metric.links[2]))
    masses = np.broadcast_to(masses, is_open.shape)[is_open]
    matrix = partial(_matrix, masses=masses, most_rate=_STIFFEST * top)
    if typical_rate >= NARROW:  # cells of side h slow a wave's decay by about h²/16 of its square
        return _diffusion(matrix(along + down + others), masses, 1 / (16 * typical_rate))
    weights, directions = matrix(others), []
    count = _STEPS if typical_rate < _STEPPED else 0
    for way in map(matrix, (along, down)):
        steps, rest = _split(way, masses, count)
        rates = _strongest(way) / masses
        series = later_series(rates, count)[: 1 + (typical_rate < _NARROWER)]
        fade = 1 if count else np.interp(rates, _COARSE, (0, 1))
        weights += _raised(rest, *(fade * term for term in series))
        directions.append(steps)
    return around(_diffusion(weights, masses, 0.0), directions)


def _diffusion(weights: sparse.csr_array, masses: Array, dispersion: float) -> Diffusion:
    bound = float(np.max((weights.sum(axis=1) + abs(weights).sum(axis=1)) / masses))
    return Diffusion(weights, masses, 0.5, bound=bound, dispersion=dispersion, tolerance=_TOLERANCE)


def _split(
    weights: sparse.csr_array, masses: Array, count: int
) -> tuple[list[Step], sparse.csr_array]:
    """One direction's explicit steps, and the weights that they leave to diffusion."""
    if not count:
        return [], weights
    own = masses.repeat(np.diff(weights.indptr))
    shares = step_shares(weights.data / np.minimum(own, masses[weights.indices]), count)
    rates = [_scaled(weights, share / (2 * own)) for share in shares]
    steps: list[Step] = [partial(_step, part, part.sum(axis=1)[:, None]) for part in rates]
    return steps, _scaled(weights, (1 - np.sum(shares, axis=0)).clip(0))


def _step(rates: sparse.csr_array, totals: Array, values: Array) -> Array:
    return np.asarray(values + (rates @ values - totals * values), values.dtype)


def _scaled(weights: sparse.csr_array, factors: Array) -> sparse.csr_array:
    return sparse.csr_array(
        (weights.data * factors, weights.indices, weights.indptr), weights.shape
    )


def _strongest(weights: sparse.csr_array) -> Array:
    return np.asarray(weights.max(axis=1).toarray().ravel())


def _raised(
    weights: sparse.csr_array, square: Array, cube: Array | None = None
) -> sparse.csr_array:
    """The weights of L + square L² (1 + cube L), where L is these ones' second difference.

    Powers of L keep to its paths, so they cross no wall, lose no mass and amplify no wave.
    """
    generator = weights - sparse.diags_array(weights.sum(axis=1), format="csr")  # -L
    entries, unit = np.diff(generator.indptr), -1 / _strongest(weights).clip(1e-300)
    second = _scaled(generator, (square * unit).repeat(entries))
    series = sparse.eye_array(len(square), format="csr") + second
    if cube is not None:
        series += _scaled(generator, (cube * unit).repeat(entries)) @ second
    total = generator @ series
    total.data[total.indices == np.arange(len(square)).repeat(np.diff(total.indptr))] = 0
    return total


def _row_links(
    numbers: Array, conductances: Array, masses: Array, top: float, wraps: bool, mixing: list[Links]
) -> list[Links]:
    """Links of 1, 2, 4, … cells along each row, as far as its rate needs. None crosses a wall.

    Each row's longest are returned, and the shorter ones are added to `mixing`.
    """
    before, after = np.roll(conductances, 1, 1), conductances.copy()
    if not wraps:
        before[:, 0], after[:, -1] = after[:, 0], before[:, -1]
    centred = (before + after) / 2
    rates = np.where(centred > 0, centred / masses, np.inf).min(axis=1, keepdims=True)
    # How many cells each can go ahead and behind, up to the stride.
    ahead = ((numbers >= 0) & (np.roll(numbers, -1, 1) >= 0)).astype(np.int32)
    ahead[:, -1] *= wraps
    behind, stride, left = np.roll(ahead, 1, 1), 1, np.ones(rates.shape)
    longest: list[Links] = []
    while len(numbers):
        goes_on = (top * stride**2 < left * rates) & (rates < np.inf)
        goes_on &= 8 * stride <= numbers.shape[1]
        shares = np.where(goes_on, _MIXING * top / rates, left / stride**2)
        halves = np.broadcast_to(shares * centred / 2, numbers.shape)
        weights = shares * conductances if stride == 1 else halves + np.roll(halves, -stride, 1)
        ends = np.where(ahead == stride, numbers, -1), np.roll(numbers, -stride, 1)
        for links, picked in ((mixing, goes_on[:, 0]), (longest, ~goes_on[:, 0])):
            links.append((ends[0][picked], ends[1][picked], weights[picked]))
            if stride > 1:
                cells, half, front, back = (a[picked] for a in (numbers, halves, ahead, behind))
                links.append(_rebounds(cells, half, front, back, stride))
                links.append(_rebounds(cells, half, back, front, -stride))
        rows = (numbers, centred, rates, ahead, behind, left - shares * stride**2)
        numbers, centred, rates, ahead, behind, left = (part[goes_on[:, 0]] for part in rows)
        ahead += (ahead == stride) * np.roll(ahead, -stride, 1)
        behind += (behind == stride) * np.roll(behind, stride, 1)
        stride *= 2
    return longest


def _rebounds(numbers: Array, halves: Array, ahead: Array, behind: Array, step: int) -> Links:
    """The links that meet a wall and are mirrored in it. Each is found from both of its ends."""
    cells = rows, columns = np.nonzero((ahead < abs(step)) & (numbers >= 0))
    run = behind[cells] + ahead[cells] + 1
    place = (behind[cells] + abs(step)) % (2 * run)
    moves = np.sign(step) * (np.minimum(place, 2 * run - 1 - place) - behind[cells])
    ends = numbers[rows, (columns + moves) % numbers.shape[1]]
    return numbers[cells], ends, halves[cells] * (moves != 0)


def _usable_skew(skew: Array, downward: Array, onward: Array, numbers: Array, wraps: bool) -> Array:
    """None where a block has a closed cell, and never so much that a side's weight is negative."""
    is_clear = (numbers >= 0) & (np.roll(numbers, -1, 1) >= 0)
    is_clear &= np.roll(is_clear, -1, 0)
    is_clear[-1] = False
    is_clear[:, -1] &= wraps
    sides = [downward, np.roll(downward, -1, 1), onward, np.roll(onward, -1, 0)]
    most = np.minimum.reduce(sides) * is_clear
    return skew.clip(-most, most)


def _diagonal_links(skew: Array, numbers: Array) -> Links:
    beside, below = np.roll(numbers, -1, 1), np.roll(numbers, -1, 0)
    is_main = skew > 0
    ends = np.where(is_main, numbers, beside), np.where(is_main, np.roll(below, -1, 1), below)
    return *ends, np.abs(skew)


def _matrix(links: list[Links], masses: Array, most_rate: float) -> sparse.csr_array:
    kept = []
    for starts, ends, weights in (np.broadcast_arrays(*link) for link in links):
        exists = (starts >= 0) & (ends >= 0) & (weights > 0)
        kept.append((starts[exists], ends[exists], weights[exists]))
    starts, ends, weights = map(np.concatenate, zip(*kept, strict=True))
    weights = np.minimum(weights, most_rate * np.minimum(masses[starts], masses[ends]))
    half = sparse.csr_array((weights, (starts, ends)), shape=(len(masses),) * 2)
    return half + half.T
