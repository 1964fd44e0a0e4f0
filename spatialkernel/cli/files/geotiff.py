"""Stream a map to a tiled, compressed GeoTIFF.

GDAL lays the file out, without its tiles. Those are compressed in the computing threads, several
times faster than GDAL would, and appended.
"""

import json
import threading
import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import tifffile
import xarray as xr
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from ..._core.axes import even_step
from ..._core.chunks.stream import Block, stream
from ..._core.coordinates import mapping_of, role_and_units
from ..._core.crs import crs_of, length_unit
from ..._core.metadata import holds_codes
from ..._core.units import converts, factor, units_of
from .blocks import TILE, Report, chunk_shape, deflate
from .origin import Origin, mark_gaps, with_history
from .overviews import Overviews, tile_of
from .stacks import damage_raised
from .tie_points import tie_points

Plane = tuple[Hashable, Hashable]

_BIGTIFF_FROM = 2**31  # bytes before compression, which leaves room for overviews


class _Layer(NamedTuple):
    """One variable as (band, y, x), and the name and unit of each band."""

    values: xr.Variable
    names: list[str]
    units: list[str]


def write_geotiff(
    result: xr.Dataset | xr.DataArray, plane: Plane, path: Path, origin: Origin, report: Report
) -> None:
    is_one = isinstance(result, xr.DataArray)
    arrays: list[Any] = [result] if is_one else list(result.data_vars.values())
    arrays = [array for array in arrays if set(plane) <= set(array.dims)]
    layers = [_layer(array, plane, named=not is_one) for array in arrays]
    dtype = np.result_type(*(array.dtype for array in arrays), np.uint8)
    if has_alpha := is_one and origin.alpha is not None:
        opacity = origin.opacity(layers[0].values.notnull().any("band"))
        layers.append(_Layer(opacity.set_dims(("band", *plane)), ["alpha"], [""]))
    nodata = np.nan if dtype.kind == "f" else None
    if is_one and nodata and origin.nodata is not None and not has_alpha:
        with np.errstate(over="ignore"):
            nodata = float(dtype.type(origin.nodata))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        profile, raster = _profile(layers, dtype) | placement(arrays[0], plane), origin.raster
        with rasterio.open(path, "w", nodata=nodata, rpcs=raster.get("rpcs"), **profile) as file:
            file.update_tags(**_as_tags(with_history(origin.attrs | result.attrs)))
            file.descriptions = [name for layer in layers for name in layer.names]
            file.units = [units for layer in layers for units in layer.units]
            colours = raster.get("colorinterp", []) + [ColorInterp.alpha] * has_alpha
            if is_one and len(colours) == file.count and ColorInterp.palette not in colours:
                file.colorinterp = colours
                for band, tags in enumerate(raster["tags"], 1):
                    file.update_tags(band, **_as_tags(tags))
    shape = profile["count"], profile["height"], profile["width"]
    overviews = Overviews(shape, dtype, any(map(holds_codes, arrays)))
    with damage_raised():  # and tifffile's complaint at float32's lowest value as nodata hushed
        _write_tiles(layers, dtype, nodata, overviews, path, report)
        overviews.append(path, nodata)


def _layer(data: xr.DataArray, plane: Plane, named: bool) -> _Layer:
    others = [dim for dim in data.dims if dim not in plane]
    along = [dim for dim in others if data.sizes[dim] > 1] or others[:1]
    if len(along) > 1:
        raise ValueError(f"a GeoTIFF cannot hold the dimensions {data.dims}; write .nc or .zarr")
    data = data.squeeze([dim for dim in others if dim not in along])
    values = data.variable.transpose(*along, *plane).data
    count = len(values) if along else 1
    names = [str(data.name if named else data.attrs.get("long_name", ""))] * count
    if "band_name" in data.coords or (along and along[0] in data.coords and along != ["band"]):
        labels = data["band_name"].values if "band_name" in data.coords else data.indexes[along[0]]
        if count > 1 or isinstance(labels[0], str):
            names = [f"{data.name} {label}" if named else str(label) for label in labels]
    units = list(map(str, data["band_units"].values)) if "band_units" in data.coords else None
    bands = xr.Variable(("band", *plane), values if along else values[None])
    return _Layer(bands, names, units or [units_of(data)] * count)


def _profile(layers: list[_Layer], dtype: np.dtype[Any]) -> dict[str, Any]:
    count, (_, height, width) = sum(len(layer.names) for layer in layers), layers[0].values.shape
    return {
        "driver": "GTiff",
        "count": count,
        "height": height,
        "width": width,
        "dtype": dtype,
        "tiled": True,
        "blockxsize": TILE,
        "blockysize": TILE,
        "interleave": "band",
        "compress": "deflate",
        "predictor": 3 if dtype.kind == "f" else 1,
        "sparse_ok": True,
        "bigtiff": "yes" if count * height * width * dtype.itemsize > _BIGTIFF_FROM else "no",
    }


def placement(data: xr.DataArray, plane: Plane) -> dict[str, Any]:
    """The CRS, and a transform in the CRS's unit or else control points."""
    crs, mapping = crs_of(data), mapping_of(data)
    if not (crs and set(plane) <= set(data.coords)) and (ties := tie_points(data, plane)):
        points = [GroundControlPoint(**tie, id=str(k)) for k, tie in enumerate(ties)]
        return {"gcps": points, "crs": rasterio.CRS.from_epsg(4326)}
    placed = {"crs": crs and crs.to_wkt()}
    stored = rasterio.Affine.from_gdal(
        *map(float, mapping.get("GeoTransform", "0 1 0 0 0 1").split())
    )
    if not set(plane) <= set(data.coords):
        if "gcps" not in mapping:
            return placed | {"transform": stored}
        features = json.loads(mapping["gcps"])["features"]
        spots = (dict(zip("xyz", f["geometry"]["coordinates"], strict=False)) for f in features)
        points = [
            GroundControlPoint(**f["properties"], **s) for f, s in zip(features, spots, strict=True)
        ]
        return placed | {"gcps": points, "crs": placed["crs"] or rasterio.CRS()}
    (top, down), (left, across) = (
        _edge_and_step(data, dim, length_unit(crs), lone)
        for dim, lone in zip(plane, (stored.e, stored.a), strict=True)
    )
    measured = rasterio.Affine(across, 0, left, 0, down, top)
    is_current = np.allclose(stored[:6], measured[:6], rtol=1e-9, atol=0)
    return placed | {"transform": stored if is_current else measured}


def _edge_and_step(
    data: xr.DataArray, dim: Hashable, unit: str, lone: float
) -> tuple[float, float]:
    own = role_and_units(data, data[dim])[1]
    height = mapping_of(data).get("perspective_point_height")
    if height and converts(own, "rad"):  # a geostationary imager's scanning angle
        scale = factor(own, "rad") * float(height) * factor("m", unit)
    elif own and unit and not converts(own, unit):
        raise ValueError(f"{dim!r} is in {own} and its CRS in {unit}; write .nc or .zarr")
    else:
        scale = factor(own, unit) if own and unit else 1
    step = even_step(data[dim].values) if data.sizes[dim] > 1 else lone / scale
    if step is None:
        raise ValueError(f"a GeoTIFF needs even steps along {dim!r}; write .nc or .zarr")
    return (float(data[dim][0]) - step / 2) * scale, step * scale


def _as_tags(attrs: dict[Any, Any]) -> dict[str, str]:
    return {str(k): str(v) for k, v in attrs.items() if k not in ("_FillValue", "bidx", "ns")}


def _write_tiles(
    layers: list[_Layer],
    dtype: np.dtype[Any],
    nodata: float | None,
    overviews: Overviews,
    path: Path,
    report: Report,
) -> None:
    starts: Any = np.cumsum([0] + [len(layer.names) for layer in layers])
    grid = (starts[-1], *(-(-size // TILE) for size in layers[0].values.shape[1:]))
    offsets, sizes, lock = np.zeros(grid, int), np.zeros(grid, int), threading.Lock()

    def write(block: Block, *arrays: Any) -> None:
        for (k, (bands, rows, columns)), values in zip(block.regions.items(), arrays, strict=True):
            values = values.astype(dtype, copy=False)
            overviews.add(values, starts[k] + bands.start, rows.start, columns.start)
            if nodata is not None and not np.isnan(nodata):
                values = mark_gaps(values, nodata)
            first = np.array([starts[k] + bands.start, rows.start // TILE, columns.start // TILE])
            for band, j, i in np.ndindex(len(values), *(-(-n // TILE) for n in values.shape[1:])):
                tile = _packed(tile_of(values, band, j, i))
                with lock:
                    at = tuple(first + np.array([band, j, i]))
                    offsets[at], sizes[at] = file.tell(), file.write(tile)

    with path.open("ab") as file:
        stream(dict(enumerate(_in_whole_tiles(layers))), write, report=report)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, values in ("TileOffsets", offsets), ("TileByteCounts", sizes):
            kind = "Q" if tiff.is_bigtiff else "I"
            tiff.pages.first.tags[name].overwrite(values.ravel().tolist(), dtype=kind)


def _in_whole_tiles(layers: list[_Layer]) -> list[xr.Variable]:
    first = layers[0].values
    sides = first.data.chunksize if first.chunks else chunk_shape(first.shape)
    chunks = [
        side if side == size else TILE * max(round(side / TILE), 1)
        for side, size in zip(sides, first.shape, strict=True)
    ]
    aligned = dict(zip(first.dims, (sides[0], *chunks[1:]), strict=True))
    return [layer.values.chunk(aligned) for layer in layers]


def _packed(tile: Any) -> bytes:
    """A tile. Floats go as in Adobe's TIFF Technical Note 3: each row's bytes by significance,
    the highest first, as differences."""
    if tile.dtype.kind == "f":
        planes = tile.view("u1").reshape(TILE, TILE, -1)[..., :: -1 if np.little_endian else 1]
        rows = planes.transpose(0, 2, 1).reshape(TILE, -1)
        tile = rows.copy()
        tile[:, 1:] -= rows[:, :-1]
    return deflate(tile)
