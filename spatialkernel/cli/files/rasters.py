"""Read a GeoTIFF out of core. GDAL says what is missing, how values unpack and where cells lie."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from rasterio.enums import MaskFlags

from ..._core.crs import as_crs, grid_mapping, length_unit
from ..._core.decoding import float_dtype, without_coding
from ..._core.metadata import is_class_raster
from ..._io.paths import UnreadableError, reading
from .blocks import Stored
from .origin import Origin

_GDAL_CACHE_BYTES = 2**26
_PLAIN_TIFF_CELLS = 2**27  # a larger one is read block by block, like a GeoTIFF
# Tags that describe the stored numbers or another file's layout, and would be false of a result.
_STALE_TAG = re.compile(r"STATISTICS_|NETCDF_|TIFFTAG_M(IN|AX)|_|coordinates$|grid_mapping$|.*[#/]")


def open_raster(path: Path) -> xr.DataArray | None:
    """None for a TIFF that is an ordinary image."""
    # Not in a context, since blocks are read later and in other threads.
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=rasterio.errors.NodataShadowWarning)
    with reading(path), rasterio.open(path) as file:
        return _open_raster(file, path) if _is_raster(file) else None


def place_of(path: Path) -> dict[str, Any]:
    """The coordinates that a world file or GDAL's `.aux.xml` gives to an ordinary image."""
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        return _place(file)


def _is_raster(file: Any) -> bool:
    """Whether it holds anything that only GDAL understands, or is too big for memory."""
    placed = file.crs or not file.transform.is_identity or file.gcps[0] or file.rpcs
    is_masked = file.nodata is not None or file.mask_flag_enums[0] == [MaskFlags.per_dataset]
    is_labelled = _is_packed(file) or any(file.descriptions + file.units)
    big = file.width * file.height > _PLAIN_TIFF_CELLS
    return bool(placed or is_masked or ((big or is_labelled) and not file.subdatasets))


def _is_packed(file: Any) -> bool:
    return set(file.scales) != {1} or set(file.offsets) != {0}


def _tags(file: Any, band: int = 0) -> dict[str, str]:
    return {k: v for k, v in without_coding(file.tags(band)).items() if not _STALE_TAG.match(k)}


def _open_raster(file: Any, path: Path) -> xr.DataArray:
    if file.dtypes[0].startswith("complex"):
        raise UnreadableError(f"{path} holds complex numbers; take their amplitude first")
    bands, alpha = _bands(file)
    dtype = float_dtype(np.dtype(file.dtypes[0]))
    stored = Stored(_read_values, path.resolve(), "", (len(bands), *file.shape), dtype)
    tags = _tags(file)
    attrs: dict[str, str] = {
        name: tags.pop(name) for name in ("units", "long_name") if name in tags
    }
    coords = _place(file) | {"band": ("band", bands)}
    for name, key, labels in (
        ("band_name", "long_name", file.descriptions),
        ("band_units", "units", file.units),
    ):
        labels = [labels[band - 1] or "" for band in bands]
        if len(bands) > 1 and any(labels) and (key == "long_name" or len(set(labels)) > 1):
            coords[name] = ("band", labels)
            attrs.pop(key, None)
        elif labels[0]:
            attrs[key] = labels[0]
    if is_class_raster(file):
        attrs["flag_method"] = "classes of a raster"
    values = stored.lazy((1, *file.block_shapes[0]))
    data = xr.DataArray(values, coords, ("band", "y", "x"), attrs=attrs)
    data.name = None  # not the dask array's
    data = data.squeeze("band", drop=True) if len(bands) == 1 else data
    raster = {"colorinterp": [file.colorinterp[band - 1] for band in bands], "rpcs": file.rpcs}
    raster["tags"] = [_tags(file, band) for band in bands]
    opacity = None
    if alpha:
        layer = Stored(_read_alpha, path.resolve(), "alpha", file.shape, np.dtype(file.dtypes[0]))
        opacity = xr.Variable(("y", "x"), layer.lazy(file.block_shapes[0]))
    nodata, pixel = (None, None) if _is_packed(file) else (file.nodata, np.dtype(file.dtypes[0]))
    data.encoding["origin"] = Origin(tags, nodata=nodata, alpha=opacity, raster=raster, dtype=pixel)
    if "spatial_ref" in coords:
        data.encoding["grid_mapping"] = "spatial_ref"
    return data


def _bands(file: Any) -> tuple[list[int], int | None]:
    """The numbers of the bands that hold values, and of the one that is their mask."""
    is_alpha = file.count > 1 and file.colorinterp[-1].name == "alpha"
    return list(file.indexes[: file.count - is_alpha]), file.count if is_alpha else None


def _place(file: Any) -> dict[str, Any]:
    """CF coordinates. A rotated or tied grid has none, and is placed by its grid mapping alone."""
    points, tied_crs = file.gcps
    given, transform = tied_crs if points else file.crs, file.transform
    crs = as_crs(given.to_wkt(version="WKT2_2019"), "the raster's crs") if given else None
    mapping = grid_mapping(crs) if crs else {}
    if points:
        mapping["gcps"] = _as_geojson(points)
    elif crs or not transform.is_identity:
        mapping["GeoTransform"] = " ".join(map(repr, transform.to_gdal()))
    coords: dict[str, Any] = {"spatial_ref": ((), 0, mapping)} if mapping else {}
    if "GeoTransform" not in mapping or transform.b or transform.d:
        return coords
    for dim, size, start, step, angle, way in (
        ("y", file.height, transform.f, transform.e, "latitude", "north"),
        ("x", file.width, transform.c, transform.a, "longitude", "east"),
    ):
        attrs = {"axis": dim.upper()} | ({"units": length_unit(crs)} if crs else {})
        if crs and crs.is_projected:
            attrs["standard_name"] = f"projection_{dim}_coordinate"
        elif crs and crs.is_derived:  # a rotated pole
            attrs["standard_name"] = f"grid_{angle}"
        elif attrs.get("units") == "degree":
            attrs |= {"standard_name": angle, "units": f"degrees_{way}"}
        coords[dim] = (dim, start + step * (np.arange(size) + 0.5), attrs)
    return coords


def _as_geojson(points: list[Any]) -> str:
    """Control points as GeoJSON, as rioxarray keeps them."""
    features = [
        {
            "type": "Feature",
            "properties": {"id": p.id, "info": p.info, "row": p.row, "col": p.col},
            "geometry": {"type": "Point", "coordinates": [p.x, p.y, p.z]},
        }
        for p in points
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def _read_values(path: Path, _: str, region: tuple[slice, slice, slice]) -> Any:
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES), rasterio.open(path) as file:
        bands, alpha = _bands(file)
        bands, window = bands[region[0]], _window(file, region[1:])
        dtype = float_dtype(np.dtype(file.dtypes[0]))
        values = file.read(bands, window=window, masked=True, out_dtype=dtype).filled(np.nan)
        if alpha:  # which GDAL passes over in a float raster, or beside a nodata value
            values[:, file.read(alpha, window=window) == 0] = np.nan
        for layer, band in zip(values, bands, strict=True):
            if (file.scales[band - 1], file.offsets[band - 1]) != (1, 0):
                layer[:] = layer * np.float64(file.scales[band - 1]) + file.offsets[band - 1]
    return values


def _read_alpha(path: Path, _: str, region: tuple[slice, slice]) -> Any:
    with rasterio.open(path) as file:
        return file.read(file.count, window=_window(file, region))


def _window(file: Any, region: tuple[slice, ...]) -> Any:
    return tuple(part.indices(size)[:2] for part, size in zip(region, file.shape, strict=True))
