"""Each cell's share of kernels on the sphere, where cells are too wide for values at centres.

Most kernels are flat in the grid's coordinates. Near a pole, a seam or the window's edge, draws
from the kernel are placed on the sphere one by one.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.sphere import unit_vectors
from ..._core.chunks.parts import Region
from ..arrays.hashing import distinct, hashes
from ..arrays.kernels import RadialKernel
from ..arrays.means import bin_means, unit_draws
from ..arrays.scattered import rows
from ..estimators import Term
from ..targets import COARSE
from .sphere_cells import SphereCells
from .sphere_window import moved

_BENT = 0.25  # of a kernel's reach: a flat one misplaces its furthest draws by so much
_STRETCHED = 2  # deviations: the centres of longer cells miss over 1% of a point's count
_MERGED = 0.15  # widths; the kernel loses 0.2% of its variance
_BATCH = 2**11  # points
_NUDGE = 1e-6  # radians, to find a projection's scales
_CROSS = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])


def among_coarse_cells(cells: SphereCells, kernel: RadialKernel, points: Array) -> Array:
    """All or none of the points; but a world projection stretches some of its cells."""
    from scipy.ndimage import maximum_filter1d

    deviation = kernel.deviations[0]
    if (is_coarse := cells.side > COARSE * deviation) or cells.map.is_in_degrees:
        return np.full(len(points), is_coarse)
    size = 1 + 2 * math.ceil(math.degrees(2 * deviation / cells.window.radius))
    is_reached = maximum_filter1d(_lengths(cells) > _STRETCHED * deviation, size, axis=0)
    i, j = ((points + np.array([180, 90])) // (10, 1)).astype(int).T
    return np.asarray(is_reached[j.clip(0, 179), i % 36])


@lru_cache(1)
def _lengths(cells: SphereCells) -> Array:
    """Of a cell on the ground, at each degree of latitude and every ten of longitude."""
    mesh = np.stack(np.meshgrid(np.arange(-175, 180, 10), np.arange(-89.5, 90)), -1)
    frames = _frames(cells, mesh.reshape(-1, 2), _NUDGE)[1] / (_NUDGE * cells.window.radius)
    scales = np.linalg.svd(np.where(np.isfinite(frames), frames, np.eye(2)), compute_uv=False)
    return np.asarray(1 / scales[:, 1].clip(1e-100).reshape(mesh.shape[:2]))


@dataclass(frozen=True)
class Shares:
    """A term's kernels in cell units: the flat ones, and the cells that others' draws fall in."""

    term: Term
    places: Array
    frames: Array
    weights: list[Array]
    hit: Array
    amounts: Array

    @classmethod
    def of(
        cls, cells: SphereCells, term: Term, points: Array, weights: Array | None, conserves: bool
    ) -> "Shares":
        """If it `conserves` counts, a point's draws within the window have all its weight."""
        weights = np.stack([np.ones(len(points)) if w is None else w for w in rows(weights)])
        draws = unit_draws(2, term.kernel.power)
        width, furthest = term.kernel.widths[0] / cells.window.radius, np.hypot(*draws.T).max()
        points, weights = _merged(points, weights, _MERGED * width)
        places, frames, is_bent = _frames(cells, points, width * furthest)
        spans = np.linalg.norm(frames, axis=2)
        is_split = (np.floor(places - spans) != np.floor(places + spans)).any(axis=1)
        is_drawn = is_bent | (is_split & cells.window.is_near(points, width * furthest))
        flat, drawn = np.flatnonzero(is_split & ~is_drawn), np.flatnonzero(is_drawn)
        whole = np.flatnonzero(~is_split & ~is_drawn)
        hit, amounts = [np.floor(places[whole])], [weights[:, whole]]
        for batch in np.split(drawn, range(_BATCH, len(drawn), _BATCH)):
            own, point, shares = _drawn(cells, points[batch], width * draws, conserves)
            hit.append(own)
            amounts.append(weights[:, batch[point]] * shares ** (1 + term.is_squared))
        kept = places[flat], frames[flat] / furthest, list(weights[:, flat])
        return cls(term, *kept, np.concatenate(hit), np.concatenate(amounts, axis=1))

    def counts(self, region: Region, turn: float) -> Array:
        """For each row of weights. Columns a `turn` apart are the same places."""
        corner, size = np.array([(part.start, part.stop - part.start) for part in region[::-1]]).T
        edges, power = [np.arange(n + 1.0) for n in size], 1 + self.term.is_squared
        out = np.zeros((len(self.amounts), *size[::-1]))
        reach = size / 2 + math.ceil(4 * np.abs(self.frames).max(initial=0) * 2**0.5)
        for shift in {-turn, 0, turn}:
            origin = corner + np.array([shift, 0])
            near = np.flatnonzero((np.abs(self.places - origin - size / 2) < reach).all(axis=1))
            kernels = self.places[near] - origin, self.frames[near]
            cells = self.hit - origin.round()
            inside = np.flatnonzero(((cells >= 0) & (cells < size)).all(axis=1))
            i, j = cells[inside].astype(int).T
            for total, weights, amounts in zip(out, self.weights, self.amounts, strict=True):
                total += bin_means(*kernels, weights[near], edges, self.term.kernel.power, power)
                np.add.at(total, (j, i), amounts[inside])
        return out


def _frames(cells: SphereCells, points: Array, reach: float) -> tuple[Array, Array, Array]:
    """In cell units: the points, and steps east and north; and whether those bend or break."""
    places = cells.place(points)
    with np.errstate(invalid="ignore"):
        steps = cells.place(moved(points, reach * _CROSS)) - places[:, None]
        if cells.turn:
            steps[..., 0] -= cells.turn * np.round(steps[..., 0] / cells.turn)
        frames = (steps[:, :2] - steps[:, 2:]).swapaxes(1, 2) / 2
        bends = np.abs(steps[:, :2] + steps[:, 2:]).max(axis=1) / 2
        is_flat = (bends <= _BENT * np.linalg.norm(frames, axis=2)).all(axis=1)
    return places, frames, ~(is_flat & np.isfinite(bends).all(axis=1))


def _merged(points: Array, weights: Array, side: float) -> tuple[Array, Array]:
    """The points in each small cube become one, at their centre of mass."""
    vectors = unit_vectors(*np.radians(points).T)
    _, first, cube = distinct(hashes(np.floor(vectors / side)))
    masses = np.abs(weights[0]).clip(1e-100)
    x, y, z = (np.bincount(cube, masses * along) for along in vectors.T)
    centres = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).T
    centres = np.where(np.bincount(cube)[:, None] > 1, centres, points[first])
    return centres, np.stack([np.bincount(cube, row) for row in weights])


def _drawn(
    cells: SphereCells, points: Array, offsets: Array, conserves: bool
) -> tuple[Array, Array, Array]:
    """For each pair of a cell and a point whose draws fall in it: those, and the share."""
    draws = moved(points, offsets)
    inside = cells.window.contains(draws.reshape(-1, 2)).reshape(draws.shape[:2])
    missed = ~inside.any(axis=1)  # in a window far thinner than the kernel
    draws[missed, 0], inside[missed, 0] = points[missed], True
    point = inside.nonzero()[0]
    hit = np.floor(cells.place(draws[inside]))
    order = np.lexsort([*hit.T, point])
    pairs = np.column_stack([hit, point])[order]
    firsts = np.flatnonzero(np.r_[len(pairs) > 0, (pairs[1:] != pairs[:-1]).any(axis=1)])
    point = point[firsts]
    totals = inside.sum(axis=1)[point] if conserves else len(offsets)
    return pairs[firsts, :2], point, np.diff(firsts, append=len(pairs)) / totals
