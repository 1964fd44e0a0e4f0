"""What goes into a computation from a labelled array, and how results are labelled."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .axes import Axis


def float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of results: float32 where it holds every input value, otherwise float64."""
    if dtype.kind not in "biuf":
        raise TypeError(f"cannot smooth values of type {dtype}; give real numbers")
    return np.dtype("float32" if np.can_cast(dtype, "float32") else "float64")


def sorted_values(data: xr.DataArray, dims: Sequence[Hashable], axes: Sequence[Axis]) -> Any:
    """The NumPy or dask array in the order `dims`, sorted along `axes`.

    Masked cells and cells that hold a declared fill value become NaN. The type is otherwise kept.
    """
    values = data.variable.isel({axis.dim: axis.order for axis in axes}).transpose(*dims).data
    dtype = float_dtype(values.dtype)
    if isinstance(getattr(values, "_meta", None), np.ma.MaskedArray):
        plain = np.empty((0,) * values.ndim, dtype)
        values = values.astype(dtype).map_blocks(np.ma.filled, np.nan, meta=plain)
    for name in ("_FillValue", "missing_value", "nodata"):
        for fill in np.ravel(data.attrs.get(name, [])):
            if isinstance(fill, np.number) and np.isfinite(fill):
                values = np.where(values == fill.astype(data.dtype), dtype.type(np.nan), values)
    return values


def labelled(
    values: Any,
    like: xr.DataArray,
    dims: Sequence[Hashable],
    axes: Sequence[Axis],
    attrs: Mapping[str, Any],
) -> xr.DataArray:
    """Undo `sorted_values`: a fresh array with the coordinates, CRS and chunks of `like`."""
    variable = xr.Variable(dims, values).isel({axis.dim: axis.unsort for axis in axes})
    variable = variable.transpose(*like.dims)
    if like.chunks is not None:
        variable = variable.chunk(dict(like.chunksizes))
    result = xr.DataArray(variable, like.coords, attrs={k: v for k, v in attrs.items() if v != ""})
    grid_mapping = like.encoding.get("grid_mapping", like.attrs.get("grid_mapping"))
    if grid_mapping in like.coords:
        result.encoding["grid_mapping"] = grid_mapping
    return result


def describe(data: xr.DataArray) -> str:
    """What to call the data in a `long_name`."""
    return " ".join(str(data.attrs.get("long_name") or data.name or "value").split())


def per(units: str, divisor: str) -> str:
    """The units of a ratio, as UDUNITS reads them."""
    if divisor in ("", "1"):
        return units
    inverse = f"{divisor}-1" if divisor.isalpha() else f"({divisor})-1"
    if units in ("", "1"):
        return inverse
    return f"({units}) {inverse}" if "/" in units else f"{units} {inverse}"
