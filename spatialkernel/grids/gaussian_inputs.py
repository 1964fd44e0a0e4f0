"""A labelled array and its barrier, checked and laid out for `smooth_array`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from .._labels.axes import Axis, Dims
from .._labels.metadata import sorted_values
from .gaussian_axes import GridAxis, Periodic, grid_axes


@dataclass(frozen=True)
class Image:
    """NumPy or dask arrays in the data's order of dimensions, sorted along the smoothed ones."""

    values: Any
    barrier: Any  # None, or true where blocked, with length 1 along the axes that it lacks
    grid: dict[int, GridAxis]  # by place in the arrays

    @property
    def axes(self) -> list[Axis]:
        return [along.axis for along in self.grid.values()]


def prepare(data: xr.DataArray, dim: Dims, periodic: Periodic, barrier: Any) -> Image:
    if not isinstance(data, xr.DataArray):
        raise TypeError(f"data is a {type(data).__name__}; give an xarray.DataArray")
    grid = {data.dims.index(along.axis.dim): along for along in grid_axes(data, dim, periodic)}
    axes = [along.axis for along in grid.values()]
    values = sorted_values(data, data.dims, axes)
    if barrier is not None:
        barrier = _aligned(barrier, data, [data.dims[k] for k in sorted(grid)])
        barrier = barrier.isel({axis.dim: axis.order for axis in axes}, missing_dims="ignore")
        barrier = barrier.set_dims(data.dims).data
        if barrier.dtype != bool:
            barrier = np.abs(barrier) > 0
        if data.chunks is None:
            barrier = np.asarray(barrier)
    return Image(values, barrier, grid)


def _aligned(barrier: Any, data: xr.DataArray, smoothed: list[Any]) -> xr.Variable:
    if not isinstance(barrier, xr.DataArray):
        dims = data.dims if np.ndim(barrier) == data.ndim else smoothed
        if np.ndim(barrier) != len(dims):
            raise ValueError(f"barrier has shape {np.shape(barrier)}; give a mask along {dims}")
        barrier = xr.DataArray(barrier, dims=dims)
    if barrier.dtype.kind not in "biuf":
        raise TypeError(f"barrier has type {barrier.dtype}; give a mask, true where blocked")
    for dim, size in barrier.sizes.items():
        if size != data.sizes.get(dim):
            raise ValueError(
                f"barrier has sizes {dict(barrier.sizes)} but the data have {dict(data.sizes)}; "
                "give a mask on the data's grid"
            )
        if dim in barrier.indexes and dim in data.indexes:
            barrier = barrier.isel({dim: _matching_cells(barrier[dim], data[dim])})
    return barrier.variable


def _matching_cells(theirs: xr.DataArray, ours: xr.DataArray) -> Any:
    """The index that puts the barrier's coordinate in the data's order."""
    have, want = theirs.values, ours.values
    if np.array_equal(have, want):
        return slice(None)
    index = np.argsort(have)[np.argsort(np.argsort(want))]
    if have.dtype.kind in "iuf" and want.dtype.kind in "iuf":
        matches = np.allclose(have[index], want, rtol=0, atol=0.01 * np.ptp(want) / len(want))
    else:
        matches = np.array_equal(have[index], want)
    if not matches:
        raise ValueError(
            f"barrier has other {ours.name!r} coordinates than the data; put it on their grid, "
            "with reindex_like or rio.reproject_match"
        )
    return index
