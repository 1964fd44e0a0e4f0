"""Checks on what users give for each vertex."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._labels.axes import Axis, find_axes
from .._labels.metadata import sorted_values
from .geometry import Array

VERTEX = "vertex"


def as_labelled(values: Any, size: int, argument: str = "values") -> xr.DataArray:
    """A DataArray with one entry along `vertex` for each of `size` vertices."""
    if not isinstance(values, xr.DataArray):
        values = values if hasattr(values, "dask") else np.asanyarray(values)
        if values.ndim == 0:
            raise TypeError(f"{argument}={values.item()!r} must be an array, a row for each vertex")
        values = xr.DataArray(values, dims=[VERTEX, *(f"dim_{k}" for k in range(1, values.ndim))])
    if VERTEX not in values.dims:
        raise ValueError(
            f"{argument} has the dimensions {values.dims}; rename one of them to {VERTEX!r}"
        )
    if values.sizes[VERTEX] != size:
        remedy = "put the vertex axis first" if size in values.shape else "use the matching surface"
        raise ValueError(
            f"{argument} has {values.sizes[VERTEX]} entries along the vertex axis, but the mesh "
            f"has {size} vertices; {remedy}"
        )
    return values


def vertex_first(data: xr.DataArray) -> tuple[Any, list[Any], list[Axis]]:
    """The values in the mesh's order, with the dimensions and axes that `labelled` needs.

    A coordinate that holds each vertex's number once says which row is which.
    """
    numbers = data[VERTEX].values if VERTEX in data.indexes else np.zeros(0)
    numbered = numbers.dtype.kind in "iu" and (np.sort(numbers) == np.arange(len(numbers))).all()
    axes = find_axes(xr.DataArray(numbers, [(VERTEX, numbers)]), VERTEX) if numbered else []
    dims = [VERTEX, *(dim for dim in data.dims if dim != VERTEX)]
    return sorted_values(data, dims, axes), dims, axes


def find_regions(size: int, mask: Any, parcels: Any = None) -> Array:
    """A number for each vertex: 0 where data do not count, and otherwise its parcel's."""
    regions = np.ones(size, np.int32)
    if parcels is not None:
        regions += pd.factorize(one_each(parcels, size, "parcels"))[0]
    if mask is not None:
        mask = one_each(mask, size, "mask")
        if mask.dtype.kind not in "biuf":
            raise TypeError(f"mask has the type {mask.dtype}; give true where data count")
        regions[~(mask > 0)] = 0
    return regions


def one_each(values: Any, size: int, argument: str) -> Array:
    data = as_labelled(values, size, argument)
    if data.size != size:
        raise ValueError(f"{argument} has the shape {data.shape}; give one entry for each vertex")
    return np.asarray(vertex_first(data)[0] if data.dtype.kind in "biuf" else data).ravel()
