"""What netCDF, HDF5 and Zarr files hold, undecoded, as each format's library lists it."""

import base64
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import xarray as xr

from ..._core.decoding import default_fill
from ..._core.units import units_of
from ..._io.paths import UnreadableError, is_zarr_store, reading
from .blocks import NETCDF_LOCK
from .netcdf3 import check_complete
from .zarr_chunks import read_region

ROOT = PurePosixPath("/")
_NETCDF = (".nc", ".nc4", ".cdf", ".netcdf")
_NETCDF_MAGIC = (b"CDF", b"\x0e\x03\x13\x01")  # version 3, and HDF4, which some builds read
_HDF5_LINKS = ("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST")


@dataclass(frozen=True)
class Entry:
    """One variable of an open file. A dimension that has no name is None."""

    dims: tuple[str | None, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    attrs: dict[str, Any]
    chunks: tuple[int, ...] | None
    load: Callable[[], Any]  # while the file is open
    unwritten: Any = None  # what cells hold that were never written, if no attribute says
    is_alias: bool = False


@dataclass(frozen=True)
class Catalogue:
    path: Path
    entries: dict[PurePosixPath, Entry]
    attrs: dict[PurePosixPath, dict[str, Any]]  # of the groups
    read: Callable[[Path, str, Any], Any]  # a region of a variable, once the file is closed


@contextmanager
def catalogue(path: Path) -> Iterator[Catalogue]:
    if path.is_dir() and not is_zarr_store(path):
        raise ValueError(f"{path} is a folder, not a Zarr store; for files in it use '{path}/*.nc'")
    with ExitStack() as stack:
        with reading(path):
            found = _lister(path)(path, stack)
        yield found


def _lister(path: Path) -> Callable[[Path, ExitStack], Catalogue]:
    """The netCDF library crashes on some of HDF5's types, and lacks some of its filters."""
    if path.is_dir():
        return _zarr
    if path.suffix.lower() in _NETCDF:
        return _netcdf
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return _netcdf if {"_NCProperties", "_nc3_strict"} & set(file.attrs) else _hdf5
    with path.open("rb") as file:
        if file.read(4).startswith(_NETCDF_MAGIC):
            return _netcdf
    raise UnreadableError(
        f"cannot read {path}, which is not netCDF or HDF5; convert it to one of those or to a .tif"
    )


def _labels(attrs: Any) -> dict[str, Any]:
    """Attributes with text as text, and the unit under its CF name."""
    labels = {name: _text(value) for name, value in attrs.items()}
    units = units_of(xr.Variable((), 0, labels)) if "units" not in labels else ""
    return labels | {"units": units} if units else labels


def _text(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "OS":
        value = value.item()
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else value


def _netcdf(path: Path, stack: ExitStack) -> Catalogue:
    import netCDF4

    check_complete(path)
    found = Catalogue(path, {}, {}, _read_netcdf)
    groups = [stack.enter_context(netCDF4.Dataset(path))]
    groups[0].set_auto_maskandscale(False)
    for group in groups:
        groups.extend(group.groups.values())
        found.attrs[ROOT / group.path] = group.__dict__
        for name, variable in group.variables.items():
            if isinstance(variable.datatype, np.dtype | netCDF4.EnumType) or variable.dtype is str:
                found.entries[ROOT / group.path / name] = _netcdf_entry(variable)
    return found


def _netcdf_entry(variable: Any) -> Entry:
    dtype, attrs, chunks = np.dtype(variable.dtype), _labels(variable.__dict__), variable.chunking()
    dims = tuple(None if dim.startswith("phony_dim") else dim for dim in variable.dimensions)
    if dtype == "S1" and dims:  # the last dimension runs along the text
        variable.set_auto_chartostring(False)
        attrs.pop("_Encoding", None)
        return Entry(
            dims[:-1],
            variable.shape[:-1],
            np.dtype(str),
            attrs,
            None,
            lambda: _joined(variable[...]),
        )
    if classes := getattr(variable.datatype, "enum_dict", None):
        attrs |= {"flag_values": list(classes.values()), "flag_meanings": " ".join(classes)}
    unwritten = None if "_FillValue" in attrs else default_fill(dtype)
    chunks = tuple(chunks) if isinstance(chunks, list) else None
    return Entry(dims, variable.shape, dtype, attrs, chunks, lambda: variable[...], unwritten)


def _joined(letters: Any) -> Any:
    return np.ascontiguousarray(letters).view(f"S{letters.shape[-1]}")[..., 0]


def _read_netcdf(path: Path, name: str, region: Any) -> Any:
    import netCDF4

    with NETCDF_LOCK, netCDF4.Dataset(path) as file:
        file[name].set_auto_maskandscale(False)
        return file[name][region]


def _hdf5(path: Path, stack: ExitStack) -> Catalogue:
    import h5py

    found = Catalogue(path, {}, {}, _read_hdf5)

    def add(name: str, node: Any, is_link: bool = False) -> None:
        attrs = _labels({key: node.attrs[key] for key in node.attrs if key not in _HDF5_LINKS})
        if isinstance(node, h5py.Group):
            found.attrs[ROOT / name] = attrs
        elif getattr(node, "shape", None) is not None and node.dtype.kind in "biufS":
            dims = tuple(_hdf5_dim(node, axis) for axis in node.dims)
            is_alias = is_link and node.file == file
            entry = Entry(
                dims, node.shape, node.dtype, attrs, node.chunks, lambda: node[...], None, is_alias
            )
            found.entries[ROOT / name] = entry

    file = stack.enter_context(h5py.File(path))
    add("", file)
    file.visititems(add)
    listed = {*found.entries, *found.attrs}
    links: list[str] = []
    file.visit_links(links.append)
    for name in links:  # a second name for a dataset, as NeXus gives them
        if ROOT / name not in listed and isinstance(node := file.get(name), h5py.Dataset):
            add(name, node, is_link=True)
    return found


def _hdf5_dim(dataset: Any, axis: Any) -> str | None:
    scale = axis[0] if len(axis) else dataset if dataset.is_scale and dataset.ndim == 1 else None
    return (axis.label or None) if scale is None else PurePosixPath(scale.name).name


def _read_hdf5(path: Path, name: str, region: Any) -> Any:
    import h5py

    with NETCDF_LOCK, h5py.File(path) as file:
        return file[name][region]


def _zarr(path: Path, stack: ExitStack) -> Catalogue:
    import zarr

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        top = zarr.open(path, mode="r")
        if isinstance(top, zarr.Array):  # as `zarr.save` and `dask.array.to_zarr` write it
            entries = {ROOT / path.stem: _zarr_entry(top, path)}
            return _with_grid_mappings(Catalogue(path, entries, {}, _read_zarr))
        nodes = dict(zarr.open_group(path, mode="r", use_consolidated=False).members(None))
    found = Catalogue(path, {}, {ROOT: dict(top.attrs)}, _read_zarr)
    for name, node in sorted(nodes.items()):
        if isinstance(node, zarr.Array):
            found.entries[ROOT / name] = _zarr_entry(node, path / name)
        else:
            found.attrs[ROOT / name] = dict(node.attrs)
    return _with_grid_mappings(found)


def _with_grid_mappings(found: Catalogue) -> Catalogue:
    """GDAL gives each Zarr array its CRS as the attribute `_CRS`, in any of three forms."""
    for place, entry in list(found.entries.items()):
        forms = entry.attrs.pop("_CRS", {})
        if given := forms.get("wkt") or forms.get("projjson") or forms.get("url"):
            from ..._core.crs import as_crs, grid_mapping

            crs = as_crs(given, f"the _CRS of {place.name}")
            assert crs is not None
            mapping = Entry((), (), np.dtype(int), grid_mapping(crs), None, int)
            name = "spatial_ref"
            if found.entries.setdefault(place.with_name(name), mapping).attrs != mapping.attrs:
                name = f"{place.name}_{name}"
                found.entries[place.with_name(name)] = mapping
            entry.attrs.setdefault("grid_mapping", name)
    return found


def _zarr_entry(array: Any, folder: Path) -> Entry:
    """As xarray's Zarr encoding specification lays dimensions and fill values out."""
    attrs = _labels(array.attrs)
    names = attrs.pop("_ARRAY_DIMENSIONS", getattr(array.metadata, "dimension_names", None))
    if array.metadata.zarr_format == 2 and names is not None and array.fill_value is not None:
        attrs["_FillValue"] = array.fill_value
    elif array.dtype.kind == "f" and isinstance(fill := attrs.get("_FillValue"), str):
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")[0]
    dims = tuple(names or [None] * array.ndim)
    load = partial(read_region, array, folder, (slice(None),) * array.ndim)
    return Entry(dims, array.shape, array.dtype, attrs, array.chunks, load)


def _read_zarr(path: Path, name: str, region: Any) -> Any:
    import zarr

    folder = path / name if is_zarr_store(path / name) else path
    return read_region(zarr.open_array(folder, mode="r"), folder, region)
