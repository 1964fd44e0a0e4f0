"""Smooth maps on a surface, in memory or through dask, with the set-up done once."""

import math
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, Literal, TypeVar, overload

import numpy as np
import xarray as xr
from dask import delayed

from .._core.arrays import Array
from .._core.arrays.clenshaw import block_width
from .._core.arrays.constants import FWHM_PER_BANDWIDTH
from .._core.chunks.threads import thread_map
from .._core.metadata import amounts, describe, float_dtype, labelled, refuse_codes
from .._core.units import units_of
from .._core.widths import named_widths
from .blocks import BlockSmoother, GapOptions, SurfaceKernel
from .containers import refuse_labels, unwrapped
from .geometry import face_areas
from .heat import HeatKernel
from .inputs import (
    VERTEX,
    PerVertex,
    Width,
    checked_areas,
    checked_bandwidth,
    checked_mask,
    find_regions,
    layout,
    vertex_first,
)
from .meshes import Mesh, MeshLike, as_mesh, check_anatomical
from .welding import WeldedMesh
from .zeros import Zeros, checked_zeros, report_zeros

Method = Literal["heat", "chung"]
Values = TypeVar("Values")


class Smoother:
    """`smooth` with its set-up done once: call it on any number of maps.

    It can be pickled, to be read by the same version of the package.

    Attributes
    ----------
    fwhm : float
        The total width asked for.
    achieved_fwhm : float
        For ``method="chung"``, the measured width. For the heat kernel, `fwhm`.

    Examples
    --------
    >>> import numpy as np, trimesh, spatialkernel as sk
    >>> ball = trimesh.creation.icosphere(3, radius=50)
    >>> smoother = sk.mesh.Smoother(ball, fwhm=10)
    >>> smoother(np.ones((642, 5), "float32")).shape
    (642, 5)
    """

    def __init__(
        self,
        mesh: MeshLike,
        *,
        fwhm: Width | None = None,
        bandwidth: Width | None = None,
        mask: PerVertex | None = None,
        parcels: PerVertex | None = None,
        areas: PerVertex | None = None,
        zeros: Zeros = "auto",
        fill_gaps: bool = False,
        fill_value: float = math.nan,
        method: Method = "heat",
        iterations: int | None = None,
    ) -> None:
        if method not in ("heat", "chung"):
            raise ValueError(f"method={method!r} is unknown; choose 'heat' or 'chung'")
        if method == "chung" and areas is not None:
            raise ValueError("method='chung' does not weight by areas; use method='heat'")
        mesh = as_mesh(mesh)
        step = checked_bandwidth(fwhm, bandwidth, mesh.metadata.get("units") or "mm")
        count = _count(iterations)
        check_anatomical(mesh)
        self._gaps = gap_options(zeros, fill_gaps, fill_value)
        self._mask, self._regions = checked_mask(mask, mesh), find_regions(parcels, mesh)
        self._places = WeldedMesh(mesh, self._regions)
        self._regions[self._places.unplaced] = 0
        self._areas = None if areas is None else self._places.sums(checked_areas(areas, mesh))
        self._outline = _outline(mesh)
        self._bandwidth = step * math.sqrt(count)
        self.method = method
        self.fwhm = self.achieved_fwhm = self._bandwidth * FWHM_PER_BANDWIDTH
        self._refuse_beyond_mesh()
        if method == "chung":
            self._plan_chung(None if iterations is None else (step, count))
        self._blocks  # noqa: B018 - built now, so that a bad mesh is refused now

    @overload
    def __call__(self, values: list[Any] | tuple[Any, ...]) -> Array: ...
    @overload
    def __call__(self, values: Values) -> Values: ...
    def __call__(self, values: Any) -> Any:
        """Smooth an array, a labelled array or an image, as `smooth` does."""
        if isinstance(values, xr.Dataset):
            return self._over_variables(values)
        values, wrap = unwrapped(values, self._outline, "values")
        refuse_labels(values)
        if isinstance(values, xr.DataArray):
            refuse_codes(values)
        out = self._smooth(vertex_first(values, len(self._regions)))
        if isinstance(values, xr.DataArray):
            result = labelled(out, values, *layout(values), self._attributes(values))
            return result.rename(values.name)
        if wrap is not None:
            return wrap(out, self.achieved_fwhm)
        return out.rechunk(values.chunks) if hasattr(values, "dask") else out

    def __getstate__(self) -> dict[str, Any]:
        """The kernel is several times the mesh's size, and quicker to rebuild than to send."""
        return {k: v for k, v in vars(self).items() if k != "_blocks"}

    def _refuse_beyond_mesh(self) -> None:
        surface = self._places.surface
        size = float(np.linalg.norm([np.ptp(column) for column in surface.vertices.T]))
        if self.fwhm > size:  # folds make a surface larger than its box
            own = face_areas(surface.lengths[surface.edges.sides])
            size = max(size, np.nansum(own if self._areas is None else self._areas) ** 0.5)
        if self.fwhm > size:
            raise ValueError(
                f"a FWHM of {self.fwhm:.4g} is beyond the mesh, which is {size:.4g} across; "
                "give the width in the units of the mesh's coordinates"
            )

    def _plan_chung(self, steps: tuple[float, int] | None) -> None:
        from .chung import achieved_bandwidth, plan_steps

        surface = self._places.surface
        if steps is None:
            step, count, achieved = plan_steps(surface, self._bandwidth)
        else:
            step, count, achieved = *steps, achieved_bandwidth(surface, *steps)
        self._steps, self.achieved_fwhm = (step, count), achieved * FWHM_PER_BANDWIDTH
        if abs(self.achieved_fwhm / self.fwhm - 1) > 0.05:
            warnings.warn(
                f"method='chung' achieves a FWHM of {self.achieved_fwhm:.3g} here, for a nominal "
                f"{self.fwhm:.3g}",
                stacklevel=3,
            )

    @cached_property
    def _blocks(self) -> BlockSmoother:
        places = self._places
        if self.method == "heat":
            kernel: SurfaceKernel = HeatKernel(places.surface, self._bandwidth, self._areas)
        else:
            from .chung import ChungKernel

            kernel = ChungKernel(places.surface, *self._steps)
        mask = places.sums(self._mask.astype(int)) > 0
        return BlockSmoother(kernel, places.firsts(self._regions), mask, places.zones, self._gaps)

    def _smooth(self, maps: Any) -> Any:
        if not hasattr(maps, "dask"):
            return self._in_memory(maps, thread_map)
        if len(maps.chunks[0]) > 1:
            maps = maps.rechunk((-1, *["auto"] * (maps.ndim - 1)))
        meta = np.empty((0,) * maps.ndim, float_dtype(maps.dtype))
        shared = delayed(self, pure=True)  # so that a worker builds the kernel once
        return maps.map_blocks(_smooth_chunk, shared, meta=meta)

    def _in_memory(self, maps: Array, mapper: Callable[..., Any] = map) -> Array:
        columns = maps.reshape(len(maps), maps[0].size)
        out = np.empty(columns.shape, float_dtype(maps.dtype))
        width = block_width(out.dtype)
        blocks = [np.s_[:, start : start + width] for start in range(0, out.shape[1], width)]
        # Neighbouring blocks share cache lines, so threads should not write them at once.
        zeros = mapper(partial(self._fill_block, columns, out), blocks[::2] + blocks[1::2])
        report_zeros(max(zeros, default=0), self._gaps.zeros)
        return out.reshape(maps.shape)

    def _fill_block(self, maps: Array, out: Array, columns: Any) -> int:
        out[columns], zeros = self.smooth_block(np.ascontiguousarray(maps[columns], out.dtype))
        return zeros

    def smooth_block(self, block: Array) -> tuple[Array, int]:
        # For other modules of the package: at most `block_width` maps, and no report of zeros.
        if not self._places.has_seams:
            return self._blocks(block)
        block = np.where(self._mask[:, None], block, np.nan)
        out, zeros = self._blocks(self._places.means(block))
        out = self._places.at_vertices(out)
        if not self._gaps.fill_gaps:
            out[~np.isfinite(block)] = self._gaps.fill_value
        return out, zeros

    def _over_variables(self, dataset: xr.Dataset) -> xr.Dataset:
        names = [name for name in amounts(dataset) if VERTEX in dataset[name].dims]
        if not names:
            raise ValueError(f"values has no numeric variable along {VERTEX!r}; rename a dimension")
        return dataset.assign({name: self(dataset[name]) for name in names})

    def _attributes(self, data: xr.DataArray) -> dict[str, Any]:
        attrs = {
            "long_name": f"smoothed {describe(data)}",
            "units": units_of(data),
            "method": self.method,
            **named_widths([VERTEX], [self._bandwidth]),
            "fwhm": self.fwhm,
            "zeros": self._gaps.zeros,
            "fill_gaps": int(self._gaps.fill_gaps),
        }
        if self.method == "chung":
            step, count = self._steps
            attrs |= {"achieved_fwhm": self.achieved_fwhm, "step": step, "iterations": count}
        return attrs


def _smooth_chunk(maps: Array, smoother: Smoother) -> Array:
    return smoother._in_memory(maps)


def gap_options(zeros: Zeros, fill_gaps: bool, fill_value: float) -> GapOptions:
    if isinstance(fill_value, bool) or not isinstance(fill_value, Real):
        raise TypeError(f"fill_value={fill_value!r} must be one number, such as 0 or NaN")
    return GapOptions(checked_zeros(zeros), bool(fill_gaps), float(fill_value))


def _outline(mesh: Mesh) -> Mesh:
    """The sides, their sizes and their names, which is all that values are checked against."""
    names = {key: mesh.metadata.get(key) for key in ("hemisphere", "structure")}
    vertices = np.empty((len(mesh.vertices), 0))
    return Mesh(vertices, np.empty((0, 3), int), names, tuple(map(_outline, mesh.hemispheres)))


def _count(iterations: Any) -> int:
    if iterations is not None and not (isinstance(iterations, Integral) and int(iterations) > 0):
        raise ValueError(f"iterations={iterations!r} must be a positive whole number")
    return 1 if iterations is None else int(iterations)
