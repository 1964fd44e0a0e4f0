"""The coordinates, names and attributes of results."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from .._core.arrays import Array
from .._core.crs import grid_mapping
from .._core.metadata import declare_nodata
from .inputs.study import Study
from .inputs.templates import Template, cell_step
from .targets import CellGrid

Coords = dict[Hashable, Any]
_LEADING = ("<variable>", "<map>")
_PLAIN = ("string", "boolean", "integer", "floating", "mixed-integer-float")  # as files hold them


def indexed(values: Any, index: Any) -> xr.DataArray:
    is_plain = index is not None and not isinstance(index, pd.MultiIndex)
    coords = {"point": np.asarray(index)} if is_plain else None
    return xr.DataArray(values, coords, (*_LEADING, "point"))


def on_grid(values: Any, grid: CellGrid, study: Study, more: Coords) -> xr.DataArray:
    space = study.space
    coords: Coords = {}
    for k, (name, unit) in enumerate(zip(space.names, space.units, strict=True)):
        attrs: dict[str, Any] = {"units": unit} if unit and not space.dates[k] else {}
        if study.crs is not None and k < 2:
            attrs |= {"axis": name.upper(), "standard_name": f"projection_{name}_coordinate"}
        if space.has_plane and k < 2 and len(grid.axes[k]) == 1 and grid.steps is not None:
            attrs["step"] = float(grid.steps[k])  # which one centre does not show
        coords[name] = (name, space.labels(k, grid.axes[k]), attrs)
    coords |= _reference(study.crs, grid.axes, grid.steps)
    return xr.DataArray(values, coords | more, (*_LEADING, *space.names[::-1]))


def on_template(values: Any, template: Template, study: Study, more: Coords) -> xr.DataArray:
    coords: Coords = {
        dim: (dim, template.data[dim].values, template.data[dim].attrs) for dim in template.dims
    }
    steps = [cell_step(axis) for axis in template.axes[:2]]
    crs = template.crs or study.source_crs
    coords |= _reference(crs, template.axes, None if None in steps else steps)
    result = xr.DataArray(values, coords | more, (*_LEADING, *template.dims[::-1]))
    if warp := CellGrid.of(template, study.source_crs, study.crs).warp:
        result.attrs["working_crs"] = warp[1].to_wkt()
    if isinstance(template.data, xr.DataArray):
        return result.transpose(*_LEADING, *(d for d in template.data.dims if d in template.dims))
    return result


def _reference(crs: Any, axes: list[Array], steps: Any) -> Coords:
    if crs is None or len(axes) < 2:
        return {}
    attrs = grid_mapping(crs)
    if steps is not None:
        corner = [axes[k][0] - steps[k] / 2 for k in range(2)]
        numbers = (corner[0], steps[0], 0, corner[1], 0, steps[1])
        attrs["GeoTransform"] = " ".join(repr(float(number)) for number in numbers)
    return {"spatial_ref": ((), 0, attrs)}


def measures(grid: CellGrid, study: Study, counts: bool = False) -> Coords:
    """A map's window; and if it holds `counts`, the length of each cell off the plane."""
    space, template, coords = study.space, study.template, Coords()
    if counts and grid.edges and len(space) > 2 * space.has_plane:
        dim = (template.dims if template else space.names)[-1]
        attrs = {"long_name": "length of the cell", "units": space.units[-1] or "1"}
        coords[f"{dim}_step"] = (dim, np.abs(np.diff(grid.edges[-1])), attrs)
    if not space.has_plane or (template and not study.limits.has_plane):
        return coords
    shape = study.limits.shape() if study.limits.has_plane else None
    if shape is None:
        shape = shapely.box(*study.locate().low[:2], *study.locate().high[:2])
    if grid.edges and not grid.warp and not study.is_polygon:
        ends = np.sort([edges[[0, -1]] for edges in grid.edges[:2]]).T.ravel()
        if np.allclose(ends, shape.bounds, rtol=0, atol=1e-6 * grid.spacing[:2].min()):
            return coords
    return coords | window_coordinate(shape, study.crs, grid.counts_plane)


def window_coordinate(shape: Any, crs: Any, counts_wholes: bool) -> Coords:
    attrs = {"wkt": shapely.to_wkt(shape, -1), "cells": "whole" if counts_wholes else "centres"}
    return {"window": ((), 0, attrs | ({"wkt_crs": crs.to_wkt()} if crs else {}))}


def labelled(values: xr.DataArray, name: str, attrs: dict[str, Any]) -> xr.DataArray:
    result = values.rename(name)
    result.attrs = {key: value for key, value in (values.attrs | attrs).items() if value != ""}
    if "spatial_ref" in result.coords:
        result.encoding["grid_mapping"] = "spatial_ref"
    declare_nodata(result)
    return result


def by_category(maps: xr.DataArray, categories: pd.Index | None, by: Any = None) -> xr.DataArray:
    """The one map, or all of them along a dimension that is named after the column `by`."""
    if categories is None:
        return maps[0]
    taken = (*maps.dims[1:], "estimate", "stderr", "intensity", "density")
    dim = by if isinstance(by, str) and by not in taken else "category"
    if isinstance(categories.dtype, pd.PeriodDtype):
        categories = categories.to_timestamp()
    elif isinstance(categories.dtype, pd.DatetimeTZDtype):
        categories = categories.tz_localize(None)
    elif categories.inferred_type == "date":
        categories = pd.to_datetime(categories)
    elif categories.dtype.kind == "O" and categories.inferred_type not in _PLAIN:
        categories = categories.map(str)
    labels = np.array(categories.tolist() if categories.dtype.kind == "O" else categories)
    return maps.rename({maps.dims[0]: dim}).assign_coords({dim: labels})


def with_band_names(maps: xr.DataArray, categories: pd.Index | None) -> xr.DataArray:
    """Have `rio.to_raster` name the bands of this array after its categories.

    rioxarray takes the names from a tuple in `long_name`. Every selection and sum would inherit
    that, and then fail to be written, so it is supplied only during the writing.
    """
    if categories is not None and maps.ndim == 3 and hasattr(xr.DataArray, "rio"):
        maps.rio.to_raster = partial(_to_named_bands, maps, maps.attrs["long_name"])
    return maps


def _to_named_bands(maps: xr.DataArray, default: str, *args: Any, **options: Any) -> Any:
    if maps.attrs.get("long_name") != default:
        return type(maps.rio).to_raster(maps.rio, *args, **options)
    named = maps.assign_attrs(long_name=tuple(map(str, maps.get_index(maps.dims[0]))))
    named.rio.set_spatial_dims(maps.rio.x_dim, maps.rio.y_dim, inplace=True)
    return named.rio.to_raster(*args, **options)


def with_stderr(fields: dict[str, xr.DataArray], attrs: dict[str, Any]) -> xr.Dataset:
    """The Dataset of an estimate and its standard error."""
    error = attrs | {"long_name": f"standard error of the {attrs['long_name']}"}
    estimate = labelled(fields["estimate"], "estimate", attrs)
    settings = {k: v for k, v in estimate.attrs.items() if k not in ("long_name", "units")}
    variables = {"estimate": estimate, "stderr": labelled(fields["stderr"], "stderr", error)}
    return xr.Dataset(variables, attrs=settings)
