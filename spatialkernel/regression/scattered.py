"""Scattered values as weighted means on a grid, ready for local regression."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array
from .._core.arrays.constants import FWHM_PER_BANDWIDTH
from .._core.axes import Axis, as_positions, even_step, listed
from .._core.chunks.engine import is_lazy
from .._core.chunks.parts import Parts, add
from .._core.chunks.threads import thread_count
from .._core.metadata import float_dtype, sorted_values
from .._core.units import units_of
from .arrays.binning import bin_points, residual_variance
from .arrays.prepare import refuse_negative_noise, refuse_other_than_counts

Bins = int | Mapping[Any, Any] | None

MAX_BINS = 2**24
_BINS = {1: 401, 2: 129, 3: 41}
_BINS_A_WIDTH = 4
_WORTH_THREADS = 2**18  # points


class Binned(NamedTuple):
    """Each bin's mean, the standard deviation of one value in it, and its number of values."""

    means: xr.DataArray
    noise: Any
    weights: Any


def as_dataset(data: pd.DataFrame, dim: Any) -> xr.Dataset:
    """A table as a Dataset whose coordinates are the columns `dim`."""
    if not listed(dim) or not set(listed(dim)) <= set(data.columns):
        raise ValueError(f"dim={dim!r} must name the columns of positions, among {list(data)}")
    kinds = "biufmM"
    columns = {name: column for name, column in data.items() if column.dtype.kind in kinds}
    variables = {name: ("point", _plain(column)) for name, column in columns.items()}
    if not set(listed(dim)) <= set(variables):
        raise TypeError(f"dim={dim!r} must name columns of numbers or dates")
    return xr.Dataset(variables).set_coords(listed(dim))


def _plain(column: pd.Series) -> Array:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[ns]")
    return column.to_numpy(float, na_value=np.nan)


def share_a_dimension(data: xr.DataArray, names: Sequence[Hashable]) -> bool:
    """Whether several of the names are coordinates of one list of points."""
    return data.ndim == 1 and len(set(names)) > 1 and all(name in data.coords for name in names)


def binned(
    data: xr.DataArray,
    names: Sequence[Hashable],
    grid: Bins,
    noise: Any,
    widths: Any,
    is_fwhm: bool,
) -> Binned:
    """Bins are at most a quarter of a bandwidth apart, unless `grid` says otherwise."""
    names = list(names or data.dims)
    if data.ndim != 1 or len(names) > max(_BINS) or any(n not in data.coords for n in names):
        raise ValueError(
            f"scattered data have one dimension, and dim={names} names one to three of their "
            f"coordinates; these have dims {data.dims} and coordinates {list(data.coords)}"
        )
    places = [_Place(data[name]) for name in names]
    grids = _grids(places, grid, widths, is_fwhm)
    values = sorted_values(data, data.dims, [])
    start = 0.0 if hasattr(values, "dask") else _first_finite(values)
    columns = [values, _variance(data, values, noise), *(place.positions for place in places)]
    sums = _parts(columns).map(_bin_part, grids, start).fold(add, 8)
    stack = sums.map(_summarise, start, noise is None)
    shape = (3, *map(len, grids))
    fields = stack.to_array(tuple((n,) for n in shape), float) if stack.is_lazy else stack.value()
    coords = {p.axis.name: p.coordinate(g) for p, g in zip(places, grids, strict=True)}
    means = xr.DataArray(fields[0], coords, names)
    means.name = data.name
    means.attrs = {key: data.attrs[key] for key in ("units", "long_name") if key in data.attrs}
    return Binned(means.astype(float_dtype(data.dtype), copy=False), fields[1], fields[2])


class _Place:
    """One coordinate of the points, as numbers."""

    def __init__(self, source: xr.DataArray) -> None:
        self.source, is_time = source, source.dtype.kind in "mM"
        if not is_time and source.dtype.kind not in "biuf":
            raise TypeError(
                f"coordinate {source.name!r} holds {source.dtype}; give numbers or dates"
            )
        self.positions: Any
        self.positions, origin = as_positions(source.values) if is_time else (source.data, 0.0)
        units = "" if is_time else units_of(source)
        self.axis = Axis(source.name, source.name, np.zeros(0), slice(None), units, is_time, origin)

    def extent(self) -> tuple[float, float]:
        x = self.positions
        low, high = (float(x.min()), float(x.max())) if x.size else (0, 0)
        if not math.isfinite(high - low):
            x = np.where(np.isfinite(x), x, np.nan)
            low, high = float(np.nanmin(x)), float(np.nanmax(x))
        if not low < high:
            raise ValueError(f"coordinate {self.source.name!r} needs two distinct, finite values")
        return low, high

    def nodes(self, wanted: Any) -> Array:
        """A grid that the user gave, in the units of the positions."""
        nodes, origin = as_positions(np.asarray(wanted))
        if nodes.ndim != 1 or len(nodes) < 2 or not (even_step(nodes) or 0) > 0:
            raise ValueError(f"grid for {self.source.name!r} must ascend in even steps")
        return nodes + (origin - self.axis.origin)

    def coordinate(self, nodes: Array) -> xr.Variable:
        values: Any = nodes
        if self.axis.is_time:
            values = np.rint(nodes * 1e9).astype("timedelta64[ns]")
        if self.source.dtype.kind == "M":
            values = values + np.datetime64(int(self.axis.origin), "s")
        attrs = {k: v for k, v in self.source.attrs.items() if k in ("units", "long_name")}
        return xr.Variable([self.source.name], values, attrs)


def _grids(places: Sequence[_Place], grid: Bins, widths: Any, is_fwhm: bool) -> list[Array]:
    names = [place.axis.name for place in places]
    wanted: dict[Any, Any] = dict(grid) if isinstance(grid, Mapping) else dict.fromkeys(names, grid)
    if not set(wanted) <= set(names):
        raise ValueError(f"grid names {list(wanted)}; choose from {names}")
    argument, factor = ("fwhm", FWHM_PER_BANDWIDTH) if is_fwhm else ("bandwidth", 1)
    specs: list[Any] = []
    for place, name in zip(places, names, strict=True):
        if np.ndim(wanted.get(name, 0)):
            nodes = place.nodes(wanted[name])
            specs.append((nodes[0], nodes[-1], len(nodes)))
            continue
        (low, high), count = place.extent(), wanted.get(name)
        width = widths.get(name) if isinstance(widths, Mapping) else widths
        if count is None:
            needed = 0 if width is None else (high - low) / place.axis.width(width, argument)
            count = max(_BINS[len(places)], math.ceil(_BINS_A_WIDTH * factor * needed) + 1)
        if not isinstance(count, int | np.integer) or count < 2:
            raise ValueError(f"grid={grid!r} must give at least 2 bins, or the bins' positions")
        specs.append((low, high, int(count)))
    if math.prod(spec[2] for spec in specs) > MAX_BINS:
        raise ValueError(
            f"a grid of {[spec[2] for spec in specs]} bins exceeds {MAX_BINS}; "
            "give a smaller grid or a wider bandwidth"
        )
    return [np.linspace(*spec) for spec in specs]


def _variance(data: xr.DataArray, values: Any, noise: Any) -> Any:
    """Each value's variance, or None if it is to be estimated."""
    if noise is None or (isinstance(noise, str) and noise.lower() == "poisson"):
        if noise is not None and isinstance(values, np.ndarray):
            refuse_other_than_counts(values)
        return None if noise is None else values.clip(0)
    sd = noise.data if isinstance(noise, xr.DataArray) else noise
    if (
        isinstance(sd, str)
        or np.shape(sd) not in ((), data.shape)
        or (np.ndim(sd) == 0 and not sd > 0)
    ):
        raise ValueError("noise must be None, 'poisson', or a positive sd for all points or each")
    if not is_lazy([sd, values]):
        refuse_negative_noise(np.where(np.isfinite(values), sd, 0))
    return np.broadcast_to(np.square(sd), data.shape)


def _first_finite(values: Array) -> float:
    """Sums of squares are taken about a typical value, so that an offset costs no accuracy."""
    finite = values[:64][np.isfinite(values[:64])]
    return float(np.median(finite)) if finite.size else 0.0


def _parts(columns: Sequence[Any]) -> Parts:
    """Lists of the columns' matching pieces; a column may be None."""
    chunks = next((column.chunks for column in columns if hasattr(column, "dask")), None)
    if chunks is None:
        size = len(columns[0])
        step = -(-size // (thread_count() if size > _WORTH_THREADS else 1))
        starts = range(0, size, step)
        return Parts([c if c is None else c[k : k + step] for c in columns] for k in starts)
    from .._core.chunks.graph import as_chunks

    return Parts.zip(
        [
            Parts([None] * len(chunks[0])).lazy()
            if column is None
            else Parts.of_delayed(as_chunks(column, chunks).to_delayed().tolist())
            for column in columns
        ]
    )


def _bin_part(columns: Sequence[Any], grids: Sequence[Array], start: float) -> Array:
    values, variance, *coordinates = columns
    return bin_points(coordinates, values, variance, grids, start)


def _summarise(sums: Array, start: float, estimate_noise: bool) -> Array:
    weights = sums[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = residual_variance(sums) if estimate_noise else sums[2] / weights
        return np.stack([sums[1] / weights + start, np.sqrt(variance), weights])
