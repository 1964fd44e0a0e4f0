"""Points that are repeats of one place, though a geocoder or a GPS has scattered them.

Left in, a repeat predicts its twin, and a selector shrinks the kernel to the size of the scatter.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.units import converts, factor
from ..arrays.hashing import distinct, hashes
from ..arrays.pairs import bounds

# Groups can be repeats if they are at most this wide: in metres, and in a small plot as a share of
# the pattern's extent; with no unit, as a lesser share; always, as a share of the places' spacing.
SCATTER_METRES, PLOT_SHARE, UNITLESS_SHARE = 60, 1 / 64, 1 / 384
COINCIDENT = 0.02
TOWN_SHARE = 1 / 40  # of the distinct locations: a larger group is a cluster, however tight
SPARSEST = 0.2  # of the probes: scatter shows best where places are far apart
_PROBES = 2048


@dataclass(frozen=True)
class Repeats:
    """For each place, in random order, the `first` of its points; for each point, its `place`.

    `spacing` is the median distance to the eighth nearest place, and `narrowest` the least
    distance that tells places apart.
    """

    first: Array
    place: Array
    spacing: float
    narrowest: float

    @classmethod
    def of(cls, points: Array, unit: str | None) -> "Repeats":
        """`unit` is that of the coordinates: "" if unknown, and None if they are not lengths."""
        points = points - bounds(points)[0]
        extent = float(points.max()) or 1.0
        rounded = np.rint(points / (1e-9 * extent))
        _, first, place = distinct(hashes(rounded))
        tree, (nearest, eighth), spacing = _survey(points[first])
        widest = max(_widest(extent, unit), COINCIDENT * spacing)
        probes = np.flatnonzero(
            (eighth >= np.quantile(eighth, 1 - SPARSEST)) & (nearest <= 4 * widest)
        )
        link = _scatter(tree, tree.data[probes], nearest[probes], widest)
        if link:
            leaders = first[_leaders(tree.data, link)]
            # Another order than the first, in which the leaders of large groups come early.
            _, kept, group = distinct(hashes(rounded[leaders] + 1))
            first, place = leaders[kept], group[place]
            spacing = _survey(points[first])[2]
        return cls(first, place, spacing, COINCIDENT * spacing)

    def merged(self, rows: Array) -> Array:
        """Rows of amounts for each point, added up for each place."""
        return np.stack([np.bincount(self.place, row) for row in rows])


def _survey(points: Array) -> tuple[Any, Array, float]:
    """Their tree, each probe's distances to its first and eighth neighbours, and the spacing."""
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    distances = tree.query(points[:_PROBES], [2, min(9, len(points))])[0].T
    return tree, distances, float(np.median(distances[1]))


def _widest(extent: float, unit: str | None) -> float:
    if unit is None:
        return 0.0
    if not converts("m", unit):
        return UNITLESS_SHARE * extent
    return min(SCATTER_METRES * factor("m", unit), PLOT_SHARE * extent)


def _scatter(tree: Any, probes: Array, nearest: Array, widest: float) -> float:
    """The radius, up to `widest`, that holds tight groups with room around them; or 0.

    In any pattern that fills an area or a line, a point has no fewer neighbours between one and
    two radii than within one. A sign test finds the radius at which the opposite is true.
    """
    radius, scores = 2 * widest, {}
    outer = tree.query_ball_point(probes, 2 * radius, return_length=True) - 1
    while np.count_nonzero(nearest <= radius) > 9:  # fewer signs cannot pass the test
        inner = tree.query_ball_point(probes, radius, return_length=True) - 1
        signs = np.sign(2 * inner - outer)
        if signs.sum() > 3 * np.count_nonzero(signs) ** 0.5:
            scores[radius] = signs.sum()
        radius, outer = radius / 2, inner
    enough = 0.9 * max(scores.values(), default=0)
    radius = min((at for at, score in scores.items() if score >= enough), default=0.0)
    return radius if radius <= widest else 0.0


def _leaders(points: Array, link: float) -> Array:
    """For each point, the first of those to which it is joined by steps of about `link`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    # One point stands for each small cell, so that a crowd has few pairs.
    _, first, cell = distinct(hashes(np.floor(points / (link / 2))))
    pairs = KDTree(points[first]).query_pairs(link, output_type="ndarray").T
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(len(first),) * 2)
    group = connected_components(graph, directed=False)[1][cell]
    _, leader, sizes = np.unique(group, return_index=True, return_counts=True)
    return np.where(sizes[group] > TOWN_SHARE * len(points), np.arange(len(points)), leader[group])
