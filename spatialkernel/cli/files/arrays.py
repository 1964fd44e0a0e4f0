"""Open one variable of an array file lazily, and stream results to a file of any format."""

import argparse
import shutil
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import xarray as xr

from ..._core.coordinates import role_of
from ..._io.paths import IMAGES, TIFF, PathLike, UnreadableError, expand
from .origin import Origin, origin_of
from .tie_points import curvilinear

NETCDF = (".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5")
ZARR = (".zarr",)
NIFTI = (".nii", ".nii.gz")
_PLANE = ("x", "y", "lon", "lat")
_BEST_COMPRESSION = 20  # of a map that is mostly empty


def open_array(source: PathLike | list[PathLike], variable: str | None = None) -> xr.DataArray:
    """One variable as a dask-backed array in chunks of a few million cells, with missing as NaN.

    `source` is netCDF, HDF5, Zarr, a GeoTIFF, NIfTI, an ordinary image, or a glob or list of
    netCDF, HDF5 or Zarr files, which are joined along time. `variable` may be `group/name`, and
    may be left out where there is one candidate. Times and ranges come along as coordinates.

    A raster has the dimensions ([band,] y, x). An image has ([frame,] [z,] y, x[, band]) and its
    own type, and is held in memory. `band` is never a spatial dimension.
    """
    paths = _paths(source)
    if paths[0].name.lower().endswith(NIFTI):
        if len(paths) > 1:
            raise ValueError(f"{source} matches {len(paths)} volumes; give one at a time")
        from .nifti import open_nifti

        return open_nifti(paths[0])
    if paths[0].suffix.lower() not in TIFF + IMAGES:
        dataset = _open_files(paths, [variable])
        (data,) = dataset.data_vars.values()
        data.name = data.encoding.pop("name")
        data.encoding["origin"] = dataset.encoding["origin"]
        return data
    if len(paths) > 1:
        raise ValueError(f"{source} matches {len(paths)} images; give one at a time")
    if paths[0].suffix.lower() in IMAGES:
        from .images import open_image

        return open_image(paths[0])
    from .rasters import open_raster
    from .stacks import open_stack

    raster = open_raster(paths[0])
    return open_stack(paths[0], variable) if raster is None else raster


def open_dataset(
    source: PathLike | list[PathLike], variables: Sequence[str] | None = None
) -> xr.Dataset:
    """Several variables of the same files, as `open_array` gives them, under the names given.

    By default, all the numbers in the top group, scalars included. `attrs` are the files' own.
    """
    return _open_files(_paths(source), variables)


def _paths(source: PathLike | list[PathLike]) -> list[Path]:
    return [p for name in (source if isinstance(source, list) else [source]) for p in expand(name)]


def _open_files(paths: list[Path], variables: Sequence[str | None] | None) -> xr.Dataset:
    from .containers import open_file
    from .joins import join

    datasets = [open_file(path, variables) for path in paths]
    return datasets[0] if len(paths) == 1 else join(datasets, paths, strict=variables is not None)


def add_keep(parser: argparse.ArgumentParser) -> None:
    """`--keep`, to pass on to `write_array`."""
    parser.add_argument(
        "--keep",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="write only these variables; 'slope_*' is a pattern (default: all)",
    )


def kept(result: xr.Dataset, keep: Sequence[str] | None) -> xr.Dataset:
    """The variables that `--keep` names, with all the coordinates."""
    if not keep:
        return result
    names = list(map(str, result.data_vars))
    chosen = set()
    for pattern in (part for word in keep for part in word.split(",") if part):
        matches = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        if not matches:
            raise ValueError(f"--keep {pattern}: no such variable; choose from {', '.join(names)}")
        chosen.update(matches)
    return result.drop_vars(set(names) - chosen)


def check_format(
    path: PathLike, allowed: tuple[str, ...] = NETCDF + ZARR + TIFF + IMAGES + NIFTI
) -> None:
    """Refuse an output whose name does not say which of the `allowed` formats it is to have."""
    if not Path(path).name.lower().endswith(allowed):
        raise ValueError(f"output {Path(path).name} must end in one of {', '.join(allowed)}")


def write_array(
    result: xr.Dataset | xr.DataArray,
    path: PathLike,
    *,
    like: xr.DataArray | xr.Dataset | None = None,
    keep: Sequence[str] | None = None,
    progress: bool = True,
) -> None:
    """Stream a result to a path from `staged`, in the format that its suffix names.

    All variables are computed together, once, on dask's current scheduler. The output inherits
    the metadata of `like`, the input as it was opened. The variables of a Dataset, or those that
    `keep` names, become the bands of a GeoTIFF.
    """
    from .progress import Progress

    path = Path(path)
    check_format(path)
    if isinstance(result, xr.Dataset):
        result = kept(result, keep)
    elif keep:
        kept(result.to_dataset(name=result.name or "value"), keep)
    like = result if like is None else like
    _check_room(path, result.nbytes)
    with _writing(path), Progress(path.name, shown=progress) as report:
        if path.name.lower().endswith(NIFTI):
            from .nifti import write_nifti

            write_nifti(result, path, like, report)
        elif path.suffix.lower() in TIFF + IMAGES:
            _write_picture(result, path, origin_of(like), report)
        else:
            from .stores import as_stored, write_netcdf, write_zarr

            write = write_zarr if path.suffix.lower() in ZARR else write_netcdf
            write(as_stored(result, like), path, report)


def _write_picture(
    result: xr.Dataset | xr.DataArray, path: Path, origin: Origin, report: Any
) -> None:
    is_tiff = path.suffix.lower() in TIFF
    places = {
        c.dims[0]: n for n, c in result.coords.items() if c.ndim == 1 and role_of(c) in _PLANE
    }
    if len(places) == 2 and not set(places.values()) & set(result.dims):  # as in lat(j), lon(i)
        result = result.swap_dims(places)
    arrays = [result] if isinstance(result, xr.DataArray) else result.data_vars.values()
    plane = _map_plane(max(arrays, key=lambda array: array.ndim), origin)
    if is_tiff and plane:
        from .geotiff import write_geotiff

        write_geotiff(result, plane, path, origin, report)
        return
    from .images import write_image, write_place
    from .stacks import write_stack

    image = result if isinstance(result, xr.DataArray) else result.to_dataarray("band")
    (write_stack if is_tiff else write_image)(image, path, origin)
    if plane:
        write_place(image, plane, path)
    report(1, 1)


def _map_plane(data: xr.DataArray, origin: Origin) -> tuple[Hashable, Hashable] | None:
    """The dimensions that run north and east, where the array is a map."""
    dims = {role_of(data[dim]): dim for dim in data.dims}
    y, x = dims.get("lat", dims.get("y")), dims.get("lon", dims.get("x"))
    if (y is None or x is None or x not in data.coords) and (degrees := curvilinear(data)):
        y, x = (dim for dim in data.dims if dim in degrees[0].dims)
        return y, x
    has_mapping = origin.raster or "spatial_ref" in data.coords
    is_map = has_mapping or (x in data.coords and origin.dtype is None)
    return (y, x) if y is not None and x is not None and is_map else None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableError:
        raise
    except (OSError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not str(error).startswith("NetCDF"):
            raise
        cause = getattr(error, "strerror", None) or f"{error.__cause__ or error}; is the disk full?"
        raise OSError(f"cannot write {path.name}: {cause}") from error


def _check_room(path: Path, size: int) -> None:
    """A job that cannot end need not begin."""
    free = shutil.disk_usage(path.parent).free
    if size > _BEST_COMPRESSION * free:
        raise OSError(
            f"cannot write {path.name}: it holds {size / 1e9:.3g} GB before compression, and the "
            f"disk has {free / 1e9:.3g} GB of space left"
        )


def read_result(path: PathLike) -> xr.Dataset:
    """A netCDF or Zarr result, lazily: a picture can be drawn from it without computing again."""
    from .blocks import NETCDF_LOCK
    from .times import dates

    # xarray's own lock would let this file and an input be read at once, which crashes HDF5.
    netcdf = {"engine": "netcdf4", "lock": NETCDF_LOCK}
    options: dict[str, Any] = {"engine": "zarr"} if Path(path).is_dir() else netcdf
    result = xr.open_dataset(path, chunks={}, decode_coords="all", decode_times=False, **options)
    decoded = result.assign(
        {
            name: dates(v.to_base_variable())
            for name, v in result.variables.items()
            if " since " in str(v.attrs.get("units"))
        }
    )
    decoded.set_close(result.close)
    return decoded
