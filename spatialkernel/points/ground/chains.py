"""A network of lines as chains from junction to junction, laid end to end along one scale.

A *position* is a distance along that scale, so that whatever happens on a network is 1-D.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.ranges import joined

_SAME_VERTEX = 1e-11  # of the largest coordinate: what rounding leaves of one place


@dataclass(frozen=True)
class Chains:
    """Straight segments in the order of the chains. Segment k runs from `marks[k]` to the next."""

    segments: Array  # by segment, end and axis
    marks: Array
    owners: Array  # the line that each segment came from
    firsts: Array  # each chain's first segment
    junctions: Array  # the numbers of each chain's two ends

    @classmethod
    def of(cls, segments: Array, owners: Array) -> "Chains":
        """Segments join where their ends coincide. One that is given twice counts once."""
        grain = 2.0 ** np.ceil(np.log2(_SAME_VERTEX * np.abs(segments).max(initial=1e-30)))
        ends = pd.factorize(np.rint(segments / grain).view(complex).ravel() + 0.0)[0].reshape(-1, 2)
        pairs = ends.min(axis=1) * ends.size + ends.max(axis=1)
        kept = np.flatnonzero((ends[:, 0] != ends[:, 1]) & ~pd.Index(pairs).duplicated())
        if not len(kept):
            raise ValueError("network has no length; give one or more lines")
        tails = ends[kept].ravel()
        steps, firsts = _walk(tails, np.bincount(tails))
        lasts = np.append(firsts[1:], len(steps)) - 1
        junctions = pd.factorize(
            np.column_stack([tails[steps[firsts]], tails[steps[lasts] ^ 1]]).ravel()
        )[0]
        sources = kept[steps // 2]
        ordered = segments[sources[:, None], (steps[:, None] ^ [0, 1]) % 2]
        lengths = np.hypot(*(ordered[:, 1] - ordered[:, 0]).T)
        marks = np.append(0, lengths.cumsum())
        return cls(ordered, marks, owners[sources], firsts, junctions.reshape(-1, 2))

    @property
    def length(self) -> float:
        return float(self.marks[-1])

    @property
    def bounds(self) -> Array:
        """The position at which each chain starts, and that at which the last one ends."""
        return np.append(self.marks[self.firsts], self.length)

    @property
    def diagonal(self) -> float:
        return float(np.hypot(*(np.ptp(self.segments[..., k]) for k in range(2))))

    def places(self, positions: Array, side: str = "right") -> Array:
        """Coordinates. Where one chain ends and the next starts, "left" is the one that ends."""
        found = np.searchsorted(self.marks, positions, side) - 1  # type: ignore[call-overload]
        found = found.clip(0, len(self.segments) - 1)
        starts, stops = self.marks[found], self.marks[found + 1]
        shares = ((positions - starts) / (stops - starts))[:, None]
        segments = self.segments.take(found, axis=0)
        return np.asarray((1 - shares) * segments[:, 0] + shares * segments[:, 1])

    def nearest(self, points: Array) -> tuple[Array, Array]:
        """The position nearest each point, and how far away it is."""
        tree = shapely.STRtree(shapely.linestrings(self.segments))
        found = tree.nearest(shapely.points(points))
        starts, moves = self.segments[found, 0], np.diff(self.segments[found], axis=1)[:, 0]
        shares = (((points - starts) * moves).sum(axis=1) / (moves**2).sum(axis=1)).clip(0, 1)
        distances = np.hypot(*(starts + shares[:, None] * moves - points).T)
        low, high = self.marks[found], self.marks[found + 1]
        return np.minimum(low + shares * (high - low), np.nextafter(high, 0)), distances

    def pieces(self, longest: float) -> tuple[Array, Array, Array]:
        """Cut each line evenly between junctions: the cuts, and the pieces' lines and shapes."""
        is_first = np.append(True, self.owners[1:] != self.owners[:-1])
        is_first[self.firsts] = True
        cuts, runs = even_cuts(np.append(self.marks[:-1][is_first], self.length), longest)
        corners = merged(cuts, self.marks)[:-1]
        piece = cuts.searchsorted(corners, "right") - 1
        count = len(cuts) - 1
        # Each piece has the corners that it starts with or holds, and then its end.
        lasts = np.bincount(piece, minlength=count).cumsum() + np.arange(count)
        vertices = np.empty((len(corners) + count, 2))
        vertices[np.arange(len(corners)) + piece] = self.places(corners)
        vertices[lasts] = self.places(cuts[1:], "left")
        offsets = (np.append(0, lasts + 1),)
        shapes = shapely.from_ragged_array(shapely.GeometryType.LINESTRING, vertices, offsets)
        return cuts, self.owners[is_first][runs], shapes


def even_cuts(bounds: Array, longest: float) -> tuple[Array, Array]:
    """Cut each stretch between `bounds` evenly: all the cuts, and each part's stretch."""
    lengths = np.diff(bounds)
    counts = np.ceil(lengths / longest - 1e-9).astype(int).clip(1) * (lengths > 0)
    stretch = np.repeat(np.arange(len(counts)), counts)
    ranks = joined(np.zeros_like(counts), counts)
    cuts = bounds[stretch] + ranks * (lengths[stretch] / counts[stretch])
    return np.append(cuts, bounds[-1]), stretch


def merged(cuts: Array, others: Array) -> Array:
    """The union of two ascending arrays."""
    both = np.sort(np.concatenate([cuts, others]), kind="stable")
    return both[np.append(True, both[1:] > both[:-1])]


@jit
def _walk(tails: Array, degrees: Array) -> tuple[Array, Array]:
    """Steps in the order of the chains, and where in them each chain starts.

    Step 2k goes along segment k and step 2k + 1 goes back; `tails` are the vertices they leave.
    """
    leaving = np.zeros(len(degrees), np.int64)  # the sum of a vertex's steps
    for step in range(len(tails)):
        leaving[tails[step]] += step
    is_done = np.zeros(len(tails) // 2, np.bool_)
    steps, firsts = np.empty(len(is_done), np.int64), np.empty(len(is_done), np.int64)
    count = chains = 0
    for takes_rings in (False, True):  # a ring has no junction to start from
        for first in range(len(tails)):
            if is_done[first // 2] or (degrees[tails[first]] == 2 and not takes_rings):
                continue
            firsts[chains], step = count, first
            chains += 1
            while not is_done[step // 2]:
                steps[count], is_done[step // 2] = step, True
                count += 1
                if degrees[tails[step ^ 1]] != 2:
                    break
                step = leaving[tails[step ^ 1]] - (step ^ 1)
    return steps, firsts[:chains]
