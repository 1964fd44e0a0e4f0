"""How smooth a map is, as the width of the kernel that would make it from white noise."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array
from .._core.arrays.constants import FWHM_PER_BANDWIDTH
from .._core.arrays.jit import jit
from .._core.metadata import describe, float_dtype
from .blocks import shared_gaps
from .containers import refuse_labels, unwrapped
from .gaps import as_bits, put
from .geometry import links_of
from .inputs import VERTEX, PerVertex, checked_areas, checked_mask, layout, vertex_first
from .laplacian import laplacian
from .meshes import MeshLike, as_mesh, check_anatomical
from .welding import WeldedMesh
from .zeros import ZeroRule, Zeros, checked_zeros, report_zeros

_BLOCK = 16  # maps


def estimate_fwhm(
    mesh: MeshLike,
    values: PerVertex,
    *,
    mask: PerVertex | None = None,
    areas: PerVertex | None = None,
    zeros: Zeros = "auto",
    pool: bool = False,
) -> float | Array | xr.DataArray:
    """Estimate each map's smoothness from the differences between neighbouring vertices.

    The estimate is the FWHM of the Gaussian kernel that would give white noise the same
    correlation along edges. Signal counts as smoothness, so use residuals to measure noise.

    Parameters
    ----------
    mesh, values, mask, areas, zeros
        As for `smooth`, except that `values` is not a Dataset.
    pool : bool
        Give one width for a run: each vertex's mean over the frames is taken off, and the frames
        are pooled.

    Returns
    -------
    float, array or DataArray
        One width for each map, in the mesh's units; lazy if `values` is. It is 0 where neighbours
        are not correlated, and NaN for a map that is constant or empty.

    Examples
    --------
    >>> import numpy as np, trimesh, spatialkernel as sk
    >>> ball = trimesh.creation.icosphere(5, radius=100)
    >>> noise = np.random.default_rng(0).normal(size=10242)
    >>> round(sk.mesh.estimate_fwhm(ball, sk.mesh.smooth(ball, noise, fwhm=12)))
    12
    """
    mesh = as_mesh(mesh)
    check_anatomical(mesh)
    true_areas = None if areas is None else checked_areas(areas, mesh)
    gauge = _Gauge(WeldedMesh(mesh), checked_mask(mask, mesh), true_areas, checked_zeros(zeros))
    values = unwrapped(values, mesh, "values")[0]
    refuse_labels(values)
    maps = vertex_first(values, len(mesh.vertices))
    widths = _pooled(gauge, maps) if pool else _each(gauge, maps)
    if not isinstance(values, xr.DataArray):
        return widths
    dims = [] if pool else layout(values)[0][1:]
    coords = {name: c for name, c in values.coords.items() if set(c.dims) <= set(dims) - {VERTEX}}
    attrs = {"long_name": f"smoothness of {describe(values)} as a FWHM"}
    return xr.DataArray(widths, coords, dims, "fwhm", attrs)


class _Gauge:
    """Sums over the edges and vertices where each map has data."""

    def __init__(self, places: WeldedMesh, mask: Array, areas: Array | None, zeros: Zeros) -> None:
        self._places, self._mask, self._zeros = places, mask, zeros
        mask[places.unplaced] = False
        self._true_areas = None if areas is None else places.sums(areas)

    @cached_property
    def _geometry(self) -> tuple[Array, Array, Array]:
        ends, lengths, weights, areas, _, _ = laplacian(self._places.surface, self._true_areas)
        weights = weights.clip(max=2)  # the shortest edges would otherwise decide
        return ends.T.copy(), weights * lengths ** np.array([[0], [2], [4]]), areas

    def widths(self, maps: Array) -> Array:
        flat = maps.reshape(len(maps), maps[0].size)
        sums = [row for block in self._blocks(flat) for row in self._sums(block)]
        widths = np.array([_fwhm(*row) for row in sums], float_dtype(maps.dtype))
        return widths.reshape(maps.shape[1:])

    def totals(self, maps: Array) -> Array:
        """Each place's sum and count over the maps."""
        totals = np.zeros((2, len(self._places.surface.vertices)))
        for block in self._blocks(maps):
            totals += np.nansum(block, axis=1), np.isfinite(block).sum(axis=1)
        return totals

    def pooled_sums(self, maps: Array, totals: Array) -> Array:
        means = totals[0] / np.where(totals[1] > 1, totals[1], np.nan)
        return np.concatenate([self._sums(block - means[:, None]) for block in self._blocks(maps)])

    def _blocks(self, maps: Array) -> Iterator[Array]:
        """With NaN for all that is missing."""
        ends, _, areas = self._geometry
        rule, count = ZeroRule(links_of(ends.T, len(areas)), self._zeros, self._places.zones), 0
        for start in range(0, maps.shape[1], _BLOCK):
            block = maps[:, start : start + _BLOCK].astype(float, "C")
            block[~(np.isfinite(block) & self._mask[:, None])] = np.nan
            block = self._places.means(block)
            put(block, zeros := rule(block, as_bits(np.isnan(block))), np.nan)
            count = max(count, int(np.count_nonzero(zeros)))
            yield block
        report_zeros(count, self._zeros)

    def _sums(self, block: Array) -> Array:
        """For each map: the variance, Σ w (xᵢ - xⱼ)², Σ w, Σ w ℓ² and Σ w ℓ⁴."""
        (tails, heads), moments, areas = self._geometry
        sums = np.zeros((5, block.shape[1]))
        _add_edges(block, tails, heads, moments, sums[1:])
        present = ~np.isnan(block)
        block = np.where(present, block - block[present.argmax(axis=0), np.arange(len(block.T))], 0)
        area = (areas @ shared_gaps(present)).clip(1e-300)
        sums[0] = areas @ block**2 / area - (areas @ block / area) ** 2
        return sums.T


@jit
def _add_edges(block: Array, tails: Array, heads: Array, moments: Array, sums: Array) -> None:
    squares, totals, seconds, fourths = sums[0], sums[1], sums[2], sums[3]
    for e in range(len(tails)):
        tail, head = block[tails[e]], block[heads[e]]
        weight, second, fourth = moments[0, e], moments[1, e], moments[2, e]
        for k in range(len(squares)):
            rise = tail[k] - head[k]
            has_data = rise == rise
            squares[k] += weight * rise * rise if has_data else 0.0
            totals[k] += weight if has_data else 0.0
            seconds[k] += second if has_data else 0.0
            fourths[k] += fourth if has_data else 0.0


def _each(gauge: _Gauge, maps: Any) -> Any:
    if not hasattr(maps, "dask"):
        return gauge.widths(maps)[()]
    meta = np.empty(0, float_dtype(maps.dtype))
    return maps.rechunk({0: -1}).map_blocks(gauge.widths, drop_axis=0, meta=meta)


def _pooled(gauge: _Gauge, maps: Any) -> Any:
    dtype = float_dtype(maps.dtype)
    if maps.ndim != 2 or maps.shape[1] < 2:
        raise ValueError(
            f"values has the shape {maps.shape}; to pool, give a run of several frames"
        )
    if not hasattr(maps, "dask"):
        return _pooled_fwhm([gauge.pooled_sums(maps, gauge.totals(maps))], dtype)
    import dask.array as da
    from dask import delayed

    blocks, shared = maps.rechunk({0: -1}).to_delayed().ravel(), delayed(gauge)
    totals = delayed(sum)([shared.totals(block) for block in blocks])
    sums = [shared.pooled_sums(block, totals) for block in blocks]
    return da.from_delayed(delayed(_pooled_fwhm)(sums, dtype), (), dtype)


def _pooled_fwhm(sums: list[Array], dtype: np.dtype[Any]) -> Any:
    frames = np.concatenate(sums)
    variance = frames[:, 0] @ frames[:, 2] / max(frames[:, 2].sum(), 1e-300)
    return dtype.type(_fwhm(variance, *frames[:, 1:].sum(axis=0)))


def _fwhm(variance: float, rises: float, total: float, second: float, fourth: float) -> float:
    """Solve Σ w (1 - exp(-ℓ²/4σ²)) = rises / 2 variance, taking ℓ² to have a gamma distribution."""
    if not (variance > 0 and total > 0):
        return np.nan
    roughness = rises / (2 * variance)
    if not 0 < roughness < total:
        return 0.0 if roughness else np.inf
    mean = second / total
    scale = max(fourth / second - mean, 1e-9 * mean)
    decay = np.expm1(-np.log1p(-roughness / total) * scale / mean) / scale
    return FWHM_PER_BANDWIDTH / np.sqrt(4 * decay)
