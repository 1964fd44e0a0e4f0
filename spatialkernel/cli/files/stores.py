"""Stream a Dataset to netCDF or Zarr."""

import json
import shutil
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..._core.chunks.stream import Block, stream
from ..._io.atomic import JOURNAL
from .blocks import NETCDF_LOCK, Report, chunk_shape, deflate
from .origin import mark_gaps, origin_of, with_history
from .times import dates, time_encoding

_HEADER_BYTES = 2**15
_SMALL_CELLS = 4096  # the index of a compressed variable takes more room than it saves


def as_stored(result: xr.Dataset | xr.DataArray, like: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """The result with what it inherits from its input: metadata, the station and time's units."""
    origin = origin_of(like)
    if isinstance(result, xr.DataArray):
        result = _with_nodata(result, origin.nodata).to_dataset(name=result.name or "value")
    stored = result.assign_coords(_inherited(result, like)).copy()
    stored.attrs = _storable(with_history(origin.attrs | result.attrs))
    for name, variable in stored.variables.items():
        is_cftime, attrs = variable.dtype.kind == "O", _storable(variable.attrs)
        kept = ("grid_mapping", "calendar") + (("units",) if is_cftime else ())
        variable.encoding = {k: v for k, v in variable.encoding.items() if k in kept}
        if name in stored.dims:  # which CF allows no missing values
            variable.encoding["_FillValue"] = None
        if variable.dtype.kind == "M":
            variable.encoding |= time_encoding(variable)
        for key in ("bounds", "climatology"):
            if key in attrs and (variable.dtype.kind in "MO" or attrs[key] not in stored.variables):
                del attrs[key]
        variable.attrs = attrs
    return stored


def _inherited(result: xr.Dataset, like: xr.Dataset | xr.DataArray) -> dict[Hashable, xr.Variable]:
    """The input's own times and station variables, along the dimensions that have not changed."""
    origin = origin_of(like)
    given = {name: v for name, v in like.coords.variables.items() if v.ndim == 1}
    given |= {name: dates(raw) for name, raw in origin.times.items()}
    moved = {
        name for name, v in given.items() if name in result.coords and not v.equals(result[name])
    }
    changed = {dim for name in moved for dim in given[name].dims}
    wanted = {name: v for name, v in origin.times.items() if name in result.coords.keys() - moved}
    for name, variable in origin.station.items():
        fits = all(result.sizes.get(dim, n) == n for dim, n in variable.sizes.items())
        runs_along = set(variable.dims[:1]) <= result.sizes.keys() - changed
        if fits and runs_along and name not in result.variables and name not in result.dims:
            wanted[name] = variable
    return wanted


def _storable(attrs: dict[Any, Any]) -> dict[str, Any]:
    """HDF5 and Zarr hold attributes that netCDF cannot; those become JSON text."""

    def storable(value: Any) -> Any:
        if isinstance(value, str):
            return value
        is_nested = isinstance(value, list) and any(isinstance(v, list | dict) for v in value)
        array = np.asarray(None if is_nested else value)
        if array.dtype.kind in "iuf" and array.ndim <= 1:
            return array.astype("f4") if array.dtype == "f2" else value
        if array.dtype.kind in "SU" and array.size:
            return np.char.decode(array, "latin-1").tolist() if array.dtype.kind == "S" else value
        return json.dumps(value.tolist() if hasattr(value, "tolist") else value, default=str)

    return {str(name).replace("/", "_").strip(): storable(value) for name, value in attrs.items()}


def _with_nodata(result: xr.DataArray, nodata: float | None) -> xr.DataArray:
    # NaN is written anyway, and netCDF's default of 1e37 was nobody's choice.
    if nodata is None or result.dtype.kind != "f" or not abs(nodata) < 9e36:
        return result
    marked = result.chunk().data.map_blocks(mark_gaps, nodata, meta=np.empty(0, result.dtype))
    filled = result.copy(deep=False, data=marked if result.chunks else marked.compute())
    return filled.assign_attrs(_FillValue=result.dtype.type(nodata))


def write_netcdf(result: xr.Dataset, path: Path, report: Report) -> None:
    """The netCDF library lays the file out. It would compress slowly and in one thread, so chunks
    are compressed in the computing threads and handed to HDF5 as they are."""
    import h5py
    import netCDF4

    layout, lazy = _split(result)
    compressed = {"zlib": True, "complevel": 1, "shuffle": True}
    for name, variable in layout.variables.items():
        if name in lazy:
            variable.encoding |= compressed | {"chunksizes": lazy[name].data.chunksize}
        elif variable.dtype.kind in "iufM" and variable.size > _SMALL_CELLS:
            variable.encoding |= compressed
    # On a full disk the netCDF library names no cause, and complains again at exit.
    path.write_bytes(bytes(_HEADER_BYTES + sum(index.nbytes for index in layout.indexes.values())))
    # `to_netcdf` would import dask.distributed, which takes as long as compressing 0.2 GB.
    with netCDF4.Dataset(path, "w") as file:
        layout.dump_to_store(xr.backends.NetCDF4DataStore(file))
    # Through a Python file, a full disk is an ordinary error with its cause.
    with path.open("r+b") as raw, h5py.File(raw, "r+") as file:
        arrays = {name: file.get(f"_nc4_non_coord_{name}") or file[str(name)] for name in lazy}
        layouts = {name: (array.chunks, array.dtype) for name, array in arrays.items()}

        def write(block: Block, *blocks: Any) -> None:
            for (name, region), values in zip(block.regions.items(), blocks, strict=True):
                chunk = deflate(_shuffled(values, *layouts[name]))
                with NETCDF_LOCK:
                    arrays[name].id.write_direct_chunk([part.start for part in region], chunk)

        stream(lazy, write, report=report)


def _shuffled(values: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """A whole chunk as HDF5's shuffle filter has it: the first byte of each value, and so on."""
    cells = np.ascontiguousarray(values, dtype)[..., None].view("u1")
    planes = np.zeros((dtype.itemsize, *shape), "u1")
    planes[:, *map(slice, values.shape)] = np.moveaxis(cells, -1, 0)
    return planes


def write_zarr(result: xr.Dataset, path: Path, report: Report) -> None:
    """Write Zarr format 2, which every reader knows. Blocks in the journal are not done again."""
    from numcodecs import Blosc

    layout, lazy = _split(result)
    compressors = [Blosc("lz4", clevel=1, shuffle=Blosc.SHUFFLE)]
    for name, variable in lazy.items():
        encoding = {"chunks": variable.data.chunksize, "compressors": compressors}
        layout.variables[name].encoding.update(encoding)
    journal = path.with_name(JOURNAL)
    if not (journal.is_dir() and path.is_dir()):
        shutil.rmtree(journal, ignore_errors=True)
        layout.to_zarr(path, mode="w", zarr_format=2, compute=False, safe_chunks=False)
        journal.mkdir()
    done = {entry.name for entry in journal.iterdir()}
    stream(lazy, _ZarrSink(path.resolve()), portable=True, done=done, report=report)
    for stray in path.rglob("*.partial"):  # the chunk that a killed process was writing
        if stray.is_file():
            stray.unlink()


@dataclass(frozen=True)
class _ZarrSink:
    path: Path

    def __call__(self, block: Block, *arrays: Any) -> None:
        import zarr

        for (name, region), values in zip(block.regions.items(), arrays, strict=True):
            zarr.open_array(self.path / str(name), mode="r+", zarr_format=2)[region] = values
        (self.path.with_name(JOURNAL) / block.label).touch()


def _split(result: xr.Dataset) -> tuple[xr.Dataset, dict[Hashable, xr.Variable]]:
    """The Dataset with placeholders for its big arrays, and those arrays in even chunks."""
    layout = result.copy()
    chunks = _even_chunks(result)
    lazy = {}
    for name, variable in layout.variables.items():
        is_big = variable.chunks is not None or name in result.data_vars
        if is_big and variable.ndim and variable.size and variable.dtype.kind in "biuf":
            lazy[name] = variable.chunk({dim: chunks[dim] for dim in variable.dims})
            variable.data = da.empty(variable.shape, dtype=variable.dtype, chunks=-1)
        else:
            variable.load()
    return layout, lazy


def _even_chunks(dataset: xr.Dataset) -> dict[Hashable, int]:
    """One chunk length for each dimension, from the first lazy variable that has it."""
    chunks: dict[Hashable, int] = {}
    arrays = [*dataset.data_vars.values(), *dataset.coords.values()]
    for array in sorted(arrays, key=lambda array: array.chunks is None):
        shape = array.data.chunksize if array.chunks else chunk_shape(array.shape)
        chunks = dict(zip(array.dims, shape, strict=True)) | chunks
    return chunks
