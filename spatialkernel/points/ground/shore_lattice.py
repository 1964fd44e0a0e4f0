"""Diffusion between the nodes of a grid that lie in a polygon. No link crosses its outline."""

from functools import cached_property

import numpy as np
import shapely
from scipy import sparse

from ..._core.arrays import Array
from ..._core.arrays.diffusion import Diffusion
from ..._core.arrays.ranges import joined
from ..inputs.windows import ObservationWindow
from ..targets import all_of

_TOLERANCE = 1e-10  # so that cutting off what is negative leaves the mass alone
_ON_NODE = 1e-7  # of a step
_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])


class ShoreLattice:
    """Nodes at `origin` + whole `steps`, with one to spare on each side of the window."""

    def __init__(self, window: ObservationWindow, origin: Array, steps: Array) -> None:
        first = np.floor((window.low - origin) / steps) - 1
        self.origin, self.steps = origin + first * steps, steps
        counts = np.ceil((window.high - self.origin) / steps).astype(int) + 2
        axes = [self.origin[k] + steps[k] * np.arange(counts[k]) for k in range(2)]
        is_open = all_of(window.masks(axes), tuple(counts[::-1]))
        self.size = int(is_open.sum())
        self._numbers = np.where(is_open, is_open.cumsum().reshape(is_open.shape) - 1, -1)
        self._edges = (window.edges.reshape(-1, 2, 2) - self.origin) / steps
        self._onward = _clear_links(is_open, self._edges)
        self._upward = _clear_links(is_open.T, self._edges[..., ::-1]).T

    def diffusion(self, widths: Array, hops: int) -> Diffusion:
        """Each of `hops` between places and nodes adds a sixth of a step² to the variance."""
        rates = ((widths / self.steps) ** 2 - hops / 6).clip(0)
        half = sparse.csr_array((self.size, self.size))
        for rate, is_clear, axis in ((rates[0], self._onward, 1), (rates[1], self._upward, 0)):
            ends = self._numbers[is_clear], np.roll(self._numbers, -1, axis)[is_clear]
            half += sparse.csr_array((np.full(len(ends[0]), rate), ends), shape=half.shape)
        # Steps of h slow a wave's decay by about h²/16 of its square, which this undoes.
        dispersion = 1 / (16 * rates.max()) if rates.min() > 2 else 0.0
        masses = np.ones(self.size)
        return Diffusion(half + half.T, masses, 0.5, dispersion=dispersion, tolerance=_TOLERANCE)

    def shares(self, places: Array) -> sparse.csr_array:
        """Each place's bilinear shares in the nodes that it can see. An islet may have none."""
        scaled = (places - self.origin) / self.steps
        cells = (
            np.floor(scaled + _ON_NODE)
            .astype(np.intp)
            .clip(0, np.array(self._numbers.shape[::-1]) - 2)
        )
        onward, upward = ((scaled - cells) * (scaled - cells > _ON_NODE)).clip(0, 1).T
        across = np.column_stack([1 - onward, onward])
        weights = np.hstack([across * (1 - upward)[:, None], across * upward[:, None]])
        columns = self._numbers.shape[1]
        flat = cells[:, 1] * columns + cells[:, 0]
        nodes = self._numbers.take(flat[:, None] + _CORNERS @ (1, columns))
        near = np.flatnonzero(~self._is_whole.take(flat))
        if len(near):
            nodes[near], weights[near] = self._seen(
                scaled[near], cells[near], nodes[near], weights[near]
            )
        rows = np.arange(0, nodes.size + 1, 4)
        return sparse.csr_array(
            (weights.ravel(), nodes.ravel().clip(0), rows), (len(places), self.size)
        )

    @cached_property
    def _is_whole(self) -> Array:
        """Of each square of four nodes: whether all its sides are links."""
        onward, upward = self._onward, self._upward
        return np.asarray(onward & np.roll(onward, -1, 0) & upward & np.roll(upward, -1, 1))

    def _seen(
        self, places: Array, cells: Array, nodes: Array, weights: Array
    ) -> tuple[Array, Array]:
        weights = weights * (nodes >= 0)
        place, corner = np.nonzero((weights > 0) & (weights < 1))
        if len(place):
            ends = np.stack([places[place], cells[place] + _CORNERS[corner]], axis=1)
            # Stop short of both ends, either of which may lie on the outline.
            sights = shapely.linestrings(ends + 1e-6 * (ends[:, ::-1] - ends))
            hidden = self._outline.query(sights, "crosses")[0]
            weights[place[hidden], corner[hidden]] = 0
        if len(lost := np.flatnonzero(~weights.any(axis=1))):
            nodes[lost, 0] = self._nearest_on_land(places[lost])
            weights[lost, 0] = nodes[lost, 0] >= 0
        return nodes, weights / weights.sum(axis=1, keepdims=True).clip(1e-300)

    @cached_property
    def _outline(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.linestrings(self._edges))

    def _nearest_on_land(self, places: Array) -> Array:
        """For places in inlets under a step wide: the nearest node in their polygon, or -1."""
        from scipy.spatial import KDTree

        parts = shapely.get_parts(
            shapely.build_area(shapely.multilinestrings(self._outline.geometries))
        )
        owners = shapely.STRtree(parts).nearest(shapely.points(places))
        is_whole = self._is_whole & np.roll(self._is_whole, (1, 1), (0, 1))
        rows, columns = np.nonzero((self._numbers >= 0) & ~is_whole)
        found = np.full(len(places), -1)
        for owner in np.unique(owners):
            own = np.flatnonzero(shapely.intersects_xy(parts[owner], columns, rows))
            if len(own):
                tree = KDTree(np.column_stack([columns[own], rows[own]]))
                nearest = own[tree.query(places[owners == owner])[1]]
                found[owners == owner] = self._numbers[rows[nearest], columns[nearest]]
        return found


def _clear_links(is_open: Array, edges: Array) -> Array:
    """Whether each node is linked to the next in its row. A wall of any thinness cuts a link."""
    (x0, y0), (x1, y1) = edges.transpose(1, 2, 0)
    low, high = np.ceil(np.minimum(y0, y1)).astype(int), np.ceil(np.maximum(y0, y1)).astype(int)
    edge = np.repeat(np.arange(len(edges)), high - low)
    rows = joined(low, high)
    crossings = x0[edge] + (rows - y0[edge]) / (y1 - y0)[edge] * (x1 - x0)[edge]
    # The inside is to an edge's left, so the link that an edge through a node cuts is on its right.
    columns = np.floor(crossings + np.sign(y1 - y0)[edge] * _ON_NODE).astype(int)
    is_clear = is_open & np.roll(is_open, -1, 1)
    is_clear[rows, columns] = False
    return np.asarray(is_clear)
