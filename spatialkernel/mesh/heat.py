"""The heat kernel of a surface, from its cotangent Laplacian."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from .._core.arrays import Array
from .._core.arrays.clenshaw import ColumnWeights
from .._core.arrays.diffusion import Diffusion
from .._core.arrays.jit import jit
from .delaunay import follow_flips
from .gaps import EVERY_MAP, pinhole_gains
from .geometry import Surface, inner_edges
from .laplacian import laplacian
from .rings import Rings
from .stiffness import capped_weights

_TOLERANCE = 1e-5
_WIDEST = 1000  # bandwidth, in mean edge lengths
_ROOM_FOR_GAINS = 1.5  # times the median rate; real surfaces have vertices faster than that anyway
_FAINTEST = 1e-4  # of the kernel's peak, which it has at 4.3 bandwidths


class HeatKernel:
    """exp(-tΔ) with t = bandwidth² / 2, on values in the order of `rings`.

    One polynomial serves every pattern of gaps, so that maps with different gaps run together.
    """

    def __init__(self, surface: Surface, bandwidth: float, true_areas: Array | None = None) -> None:
        ends, lengths, weights, areas, mesh_ends, self._flips = laplacian(surface, true_areas)
        if bandwidth > _WIDEST * lengths.mean():
            raise ValueError(
                f"a bandwidth of {bandwidth:.4g} is over {_WIDEST} times the mean edge of "
                f"{lengths.mean():.4g}; give the width in the units of the mesh's coordinates"
            )
        self.rings = rings = Rings(ends, len(areas))
        self._mesh_ends = rings.rank[mesh_ends]
        self._time = max(bandwidth, 1e-12 * lengths.mean()) ** 2 / 2
        self._masses = np.where(areas > 0, areas, areas.mean() * 1e-12)[rings.order]
        shape = lengths, self._masses
        self._weights = capped_weights(rings, weights, *shape, surface.vertices, self._time)
        self._dispersion = _dispersion(rings, self._weights, *shape, self._time)
        self._rates = rings.sums(self._weights) / self._masses
        self._top_rate = max(self._rates.max(), _ROOM_FOR_GAINS * np.median(self._rates))
        self.least_weight = _FAINTEST / (1 + 4 * np.pi * self._time / areas.mean())

    def within(self, regions: Array) -> Diffusion:
        """The kernel with no flow between regions, or through region 0."""
        if (regions == 1).all():
            return self._whole
        is_open = self._open_edges(regions)
        own = self._own_weights(is_open, (regions == 0).astype(np.uint32), 1, np.dtype(float))
        gains = own.gains[own.rows, 0].take(self.rings.ends)
        weights = self.rings.matrix(
            self._weights * (is_open > 0) * gains[:, 0] * gains[:, 1]
        ).copy()
        weights.eliminate_zeros()  # so that a wall costs nothing
        return self._diffusion(weights)

    def each_within(self, regions: Array, missing: Array, values: Array) -> Array:
        """As `within`, for a block of maps that each have a bit in `missing`."""
        is_open = self._open_edges(regions, missing)
        return self._whole(values, self._own_weights(is_open, missing, len(values.T), values.dtype))

    def spreading(self, regions: Array) -> Callable[[Array], Array]:
        """A kernel whose tails are positive, and accurate down to `least_weight`."""
        weights = self.rings.matrix(self._weights * (self._open_edges(regions) > 0))
        tolerance = max(1e-4 * self.least_weight, 1e-13)
        return Diffusion(weights, self._masses, self._time, tolerance=tolerance)

    @cached_property
    def _whole(self) -> Diffusion:
        return self._diffusion(self.rings.matrix(self._weights))

    def _diffusion(self, weights: sparse.csr_array) -> Diffusion:
        return Diffusion(
            weights,
            self._masses,
            self._time,
            bound=2 * self._top_rate,
            dispersion=self._dispersion,
            tolerance=_TOLERANCE,
        )

    def _open_edges(self, regions: Array, missing: Array | None = None) -> Array:
        is_open = np.full(len(self._mesh_ends), EVERY_MAP)
        if missing is None or regions.max() > 1:
            is_open *= inner_edges(self._mesh_ends, regions)
        if missing is not None:
            ends = missing.take(self._mesh_ends)
            is_open &= ~(ends[:, 0] | ends[:, 1])
        follow_flips(self._flips, is_open)
        return is_open

    def _own_weights(
        self, is_open: Array, missing: Array, count: int, dtype: np.dtype
    ) -> ColumnWeights:
        is_open = is_open.take(self.rings.edges)
        return ColumnWeights(is_open, *self._gains(is_open, missing, count, dtype))

    @cached_property
    def _gains(self) -> Callable[..., tuple[Array, Array]]:
        """A gain is limited so that no vertex beside it passes the top rate."""
        rings = self.rings
        limits = _ratio(self._top_rate, _ring_maxima(rings.starts, rings.nodes, self._rates))
        return partial(pinhole_gains, rings.matrix(self._weights), limits.clip(1))


def _dispersion(rings: Rings, weights: Array, lengths: Array, masses: Array, time: float) -> Array:
    """Edges of length h slow a wave's decay from λ to λ - h²λ²/16, which this field undoes.

    It acts like explicit time steps of twice its value, and those can undershoot. So they are
    taken in full only if they are many, or if they are stable on all the triangles nearby.
    """
    second = weights * lengths**2
    wanted = _ratio(rings.sums(second * lengths**2), rings.sums(second)) / 8
    typical = np.median(wanted[wanted > 0])
    rates = rings.sums(weights) / masses
    bound = 2 * rates.max()
    for _ in range(3):
        rates = _ring_maxima(rings.starts, rings.nodes, rates)
    # Where the kernel is narrow for most of the mesh, its shape matters less than its sign.
    fewest = np.clip(8 - time / typical, 1.5, 4)
    stable = 1 / np.maximum(rates / 0.55, fewest / time)
    steps = np.minimum(wanted, np.maximum(stable, time / 10))
    # A field that jumps across a tiny triangle would undershoot too.
    blur = min(12 * typical, time / 2)
    evened = Diffusion(rings.matrix(weights), masses, blur, bound=bound, tolerance=1e-3)(steps)
    return evened.clip(0) / 2


def _ratio(above: Array | float, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)


@jit
def _ring_maxima(starts: Array, nodes: Array, values: Array) -> Array:
    out = np.empty_like(values)
    for i in range(len(values)):
        top = values[i]
        for e in range(starts[i], starts[i + 1]):
            top = max(top, values[nodes[e]])
        out[i] = top
    return out
