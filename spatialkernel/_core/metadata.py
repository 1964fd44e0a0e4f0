"""What goes into a computation from a labelled array, and how results are labelled."""

import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from .axes import Axis
from .chunks.slivers import result_chunks
from .coordinates import MAPPING_MARKS, mapping_name
from .decoding import decoded
from .decoding import float_dtype as float_dtype

CODE_MARKS = {"flag_values", "flag_masks", "flag_meanings", "flag_method"}
_CODE_NAME = re.compile(r"(^|_)(qc|flags?)(_|$)", re.IGNORECASE)
_CODE_LIST = re.compile(
    r"(?<![\w.])0 ?[:=] ?[a-z].*(?<![\w.])1 ?[:=] ?[a-z]", re.IGNORECASE | re.DOTALL
)
_NO_UNITS = ("", "1", "none", "unitless")
_CLASSES = re.compile(rb'<CategoryNames>|tableType="thematic"')  # in GDAL's .aux.xml


def holds_codes(data: xr.DataArray) -> bool:
    """Whether its values are flags or classes, of which a mean says nothing."""
    source = str(data.encoding.get("source"))
    if "int" in str(data.encoding.get("rasterio_dtype")) and Path(source).is_file():
        import rasterio  # rioxarray leaves a palette and the names of classes in the file

        with warnings.catch_warnings(action="ignore"), rasterio.open(source) as file:
            if file.count and is_class_raster(file):
                return True
    stored = np.dtype(data.encoding.get("dtype", data.dtype))
    return are_codes(str(data.name), data.encoding | data.attrs, stored)


def are_codes(name: str, attrs: Mapping[Any, Any], stored: np.dtype[Any]) -> bool:
    """By CF's attributes (3.5), an enumerated type, a name such as qc_beta, or a list of codes."""
    texts = (str(attrs.get(key)) for key in ("long_name", "comment", "definition", "description"))
    is_described = bool(_CODE_NAME.search(name)) or any(map(_CODE_LIST.search, texts))
    is_whole = stored.kind in "iu" and attrs.get("scale_factor", 1) == 1  # so not a fraction
    is_bare = str(attrs.get("units", attrs.get("unit", ""))).lower() in _NO_UNITS
    return (
        bool(attrs.keys() & CODE_MARKS)
        or str(attrs.get("standard_name")).endswith(("status_flag", "quality_flag"))
        or "enum" in (stored.metadata or {})
        or (is_whole and (name.startswith("qc_") or (is_bare and is_described)))
    )


def is_class_raster(file: Any) -> bool:
    """Of a dataset that rasterio has open."""
    tags = file.tags(1)
    if tags.get("LAYER_TYPE") == "thematic" or {*tags, *file.tags()} & CODE_MARKS:
        return True
    sidecars = (Path(name).read_bytes() for name in file.files if name.endswith(".aux.xml"))
    return file.colorinterp[0].name == "palette" or any(map(_CLASSES.search, sidecars))


def refuse_codes(data: xr.DataArray) -> None:
    if data.name is not None and data.name in _bounds(data.coords):
        raise ValueError(f"{data.name!r} holds the bounds of cells; smooth a variable on them")
    if holds_codes(data):
        raise ValueError(
            f"{repr(data.name) if data.name else 'the input'} holds flags or classes, which cannot "
            "be averaged; smooth a mask of one class, as in (data == code).drop_attrs(deep=False)"
        )


def amounts(dataset: xr.Dataset) -> list[Hashable]:
    """The variables that can be smoothed: not codes, cell bounds, grid mappings, text or dates."""
    bounds = _bounds(dataset)
    return [
        name
        for name, data in dataset.data_vars.items()
        if data.dtype.kind in "biuf"
        and not (name in bounds or holds_codes(data) or data.attrs.keys() & MAPPING_MARKS)
    ]


def _bounds(holder: xr.Dataset | xr.Coordinates) -> set[str]:
    return {
        str(labels[key])
        for variable in holder.variables.values()
        for labels in (variable.attrs, variable.encoding)
        for key in labels.keys() & {"bounds", "climatology"}
    }


def sorted_values(data: xr.DataArray, dims: Sequence[Hashable], axes: Sequence[Axis]) -> Any:
    """The NumPy or dask array, `decoded`, in the order `dims` and sorted along `axes`."""
    return _reordered(decoded(data).data, data.dims, {a.dim: a.order for a in axes}, dims)


def labelled(
    values: Any,
    like: xr.DataArray,
    dims: Sequence[Hashable],
    axes: Sequence[Axis],
    attrs: Mapping[str, Any],
) -> xr.DataArray:
    """Undo `sorted_values`: a fresh array with the coordinates, CRS and chunks of `like`."""
    values = _reordered(values, dims, {axis.dim: axis.unsort for axis in axes}, like.dims)
    if _is_chunked(like):
        values = xr.Variable(like.dims, values).chunk(_result_chunks(like)).data
    result = like.copy(deep=False, data=values)
    result.name, result.encoding = None, {}
    result.attrs = {k: v for k, v in attrs.items() if not isinstance(v, str) or v}
    named = like.encoding.get("grid_mapping", like.attrs.get("grid_mapping", "spatial_ref"))
    if (grid_mapping := mapping_name(named, like.dims)) in like.coords:
        result.encoding["grid_mapping"] = grid_mapping
        names = like.attrs.get("long_name")
        if isinstance(names, tuple) and result.shape[:-2] == (len(names),):
            result.attrs["long_name"] = names  # of the bands
        declare_nodata(result)
    elif "grid_mapping" in like.attrs:  # a variable beside it in a Dataset
        result.attrs["grid_mapping"] = named
    return result


def _is_chunked(data: xr.DataArray) -> bool:
    """Far quicker than asking for the chunks, and it reads nothing."""
    return data.variable.__dask_graph__() is not None


def _result_chunks(data: xr.DataArray) -> dict[Hashable, tuple[int, ...]]:
    return dict(zip(data.dims, result_chunks(data.chunks or ()), strict=True))


def declare_nodata(raster: xr.DataArray) -> None:
    """Make `rio.to_raster` declare that NaN is missing."""
    if raster.dtype.kind == "f":
        raster.encoding["_FillValue"] = np.nan


def describe(data: xr.DataArray) -> str:
    """What to call the data in a `long_name`."""
    name = data.attrs.get("long_name")
    name = name if isinstance(name, str) else None  # a raster may have one for each band
    return " ".join(str(name or data.name or "value").split())


def per(units: str, divisor: str) -> str:
    """The units of a ratio, as UDUNITS reads them."""
    if divisor in ("", "1"):
        return units
    inverse = f"{divisor}-1" if divisor.isalpha() else f"({divisor})-1"
    if units in ("", "1"):
        return inverse
    return f"({units}) {inverse}" if "/" in units else f"{units} {inverse}"


def _reordered(
    values: Any,
    dims: Sequence[Hashable],
    orders: Mapping[Hashable, Any],
    wanted: Sequence[Hashable],
) -> Any:
    needed = {dim: o for dim, o in orders.items() if not isinstance(o, slice) or o != slice(None)}
    if not needed and tuple(dims) == tuple(wanted):
        return values
    return xr.Variable(dims, values).isel(needed).transpose(*wanted).data
