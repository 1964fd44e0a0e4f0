"""Ordinary images, held in memory, as a viewer shows them."""

import html
import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..._io.paths import UnreadableError, reading, world_file
from .blocks import chunk_shape
from .origin import Origin

_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # a PNG header's bit depth and colour type
_PLAIN_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "F", "RGB", "RGBA")


def open_image(path: Path) -> xr.DataArray:
    with reading(path):
        with path.open("rb") as file:
            header = file.read(26)
        is_deep = header.startswith(b"\x89PNG") and header[24:] in _DEEP_COLOUR
        place = _place(path)
        pixels, options = (_read_deep(path), {}) if is_deep else _read(path, upright=not place)
    dims = ["frame", "y", "x", "band"][: pixels.ndim]
    image = xr.DataArray(pixels, place, dims)
    image = image.squeeze("frame") if len(pixels) == 1 else image
    return as_image(image, image.sizes.get("band") in (2, 4), picture=options)


def _place(path: Path) -> dict[str, Any]:
    """GDAL is slow to import, so it is asked only if the image has one of its sidecars."""
    ends = world_file(path).suffix, f"{path.suffix}w", ".wld", f"{path.suffix}.aux.xml"
    if not any(path.with_suffix(case(e)).exists() for e in ends for case in (str, str.upper)):
        return {}
    from .rasters import place_of

    return place_of(path)


def as_image(image: xr.DataArray, has_alpha: bool, **options: Any) -> xr.DataArray:
    """In chunks, with transparent pixels missing, and frames not smoothed into one another."""
    dtype, alpha = image.dtype, None
    if has_alpha:
        alpha, image = image.variable.isel(band=-1), image.isel(band=slice(-1))
        image = image.squeeze("band") if image.sizes["band"] == 1 else image
        image = image if alpha.all() else image.where(alpha != 0)
    for dim in {"frame", "position"} & set(image.dims):
        image.coords[dim] = (dim, np.arange(image.sizes[dim]), {"layers": 1})
    image = image.chunk(dict(zip(image.dims, chunk_shape(image.shape), strict=True)))
    image.encoding["origin"] = Origin(alpha=alpha, dtype=dtype, **options)
    return image


def _read(path: Path, upright: bool) -> tuple[Any, dict[str, Any]]:
    """The frames in colours, and what to save a result with."""
    from PIL import Image, ImageOps, ImageSequence

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            file = Image.open(path)
    except Image.DecompressionBombError:
        raise UnreadableError(f"{path} is too large to hold; convert it to a tiled TIFF") from None
    with file:
        is_clear = file.has_transparency_data
        mode = file.mode if file.mode in _PLAIN_MODES else "RGB"
        mode = {"L": "LA", "1": "LA", "RGB": "RGBA"}.get(mode, mode) if is_clear else mode
        kept = ("dpi", "icc_profile") if file.mode != "CMYK" else ("dpi",)
        options = {key: file.info[key] for key in kept if key in file.info}
        frames = [file] if file.format == "MPO" else ImageSequence.Iterator(file)
        turned = (ImageOps.exif_transpose(frame) if upright else frame for frame in frames)
        pixels = np.array([frame.convert(mode) for frame in turned])
        if file.format == "PPM" and mode == "I":
            pixels = pixels.astype("uint16")
    return pixels, options


def _read_deep(path: Path) -> Any:
    """Through GDAL, since Pillow keeps only 8 of a colour's 16 bits."""
    import rasterio

    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        return np.moveaxis(file.read(), 0, -1)[None]


def with_alpha(data: xr.DataArray, origin: Origin) -> xr.DataArray:
    """The result in memory, colours last, with the input's alpha as one more band."""
    data = data.transpose(..., "band", missing_dims="ignore").compute()
    if origin.alpha is None:
        return data
    colours = data.variable if "band" in data.dims else data.variable.set_dims((*data.dims, "band"))
    alpha = origin.opacity(colours.notnull().any("band")).astype(data.dtype)
    alpha = alpha.set_dims(colours.sizes | {"band": 1}).compute()
    return xr.DataArray(xr.Variable.concat([colours.fillna(0), alpha], "band"))


def write_image(data: xr.DataArray, path: Path, origin: Origin) -> None:
    """Rounded to the input's integer type."""
    from PIL import Image

    suffix, dtype = path.suffix.lower(), origin.dtype or data.dtype
    scale, dtype = (255, np.dtype("uint8")) if dtype.kind == "b" else (1, dtype)
    colours = data.sizes.get("band", 1)
    has_room = colours in (1, 3) and data.ndim - ("band" in data.dims) == 2
    is_deep = dtype == np.uint16 and (suffix == ".png" or (suffix, colours) == (".pgm", 1))
    if not (has_room and (dtype == np.uint8 or is_deep)):
        raise ValueError(
            f"{path.suffix} cannot hold {dtype} values of shape {dict(data.sizes)}; "
            "write .tif, .nc or .zarr"
        )
    top = np.iinfo(dtype).max
    data = top - data * scale if origin.tiff.get("photometric") == "miniswhite" else data * scale
    data = with_alpha(data, origin if suffix in (".png", ".webp") else Origin())
    pixels = np.rint(np.nan_to_num(data.values)).clip(0, top).astype(dtype)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if is_deep and pixels.ndim == 3:
        _write_deep(pixels, path)
    else:
        Image.fromarray(pixels).save(path, quality=95, lossless=True, **origin.picture)


def write_place(data: xr.DataArray, plane: tuple[Hashable, Hashable], path: Path) -> None:
    """A world file, which counts from the first pixel's centre, and the CRS as GDAL keeps it."""
    from .geotiff import placement

    place = placement(data, plane)
    cells, crs = place.get("transform"), html.escape(str(place["crs"] or ""))
    if cells is not None and not cells.is_identity:
        numbers = cells.a, cells.d, cells.b, cells.e, *(cells * (0.5, 0.5))
        world_file(path).write_text("".join(f"{float(number)!r}\n" for number in numbers))
    points = "".join(
        f'<GCP Pixel="{p.col}" Line="{p.row}" X="{p.x}" Y="{p.y}" Z="{p.z or 0}"/>'
        for p in place.get("gcps", ())
    )
    if points or crs:
        text = f'<GCPList Projection="{crs}">{points}</GCPList>' if points else f"<SRS>{crs}</SRS>"
        aux = path.with_name(f"{path.name}.aux.xml")
        aux.write_text(f"<PAMDataset>{text}</PAMDataset>\n", "utf-8")


def _write_deep(pixels: Any, path: Path) -> None:
    import rasterio

    height, width, count = pixels.shape
    with warnings.catch_warnings(action="ignore"), rasterio.MemoryFile() as memory:
        with memory.open("PNG", width, height, count, dtype="uint16") as file:
            file.write(np.moveaxis(pixels, -1, 0))
        path.write_bytes(memory.read())
