"""Which cells are missing and how values unpack: one rule, netCDF4's, for files and for arrays."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from .chunks.slivers import merged
from .units import units_of

_FILLS = ("_FillValue", "missing_value", "nodata", "nodatavals")
_LIMITS = ("valid_range", "valid_min", "valid_max")
_PACKING = ("scale_factor", "add_offset", "_Unsigned")
_BY_BAND = ("scales", "offsets")  # rioxarray's, where the bands differ
_ARITHMETIC = ("add-", "sub-", "mul-", "truediv-", "pow-", "neg-", "log-", "log10-")  # in dask
_FEW_MARKS = 16  # distinct values: gaps are marked by no more, and measurements have more
_MOSTLY = 3  # distinct values outside a valid range, for each one inside
_SAMPLE_CELLS = 2**15
_SPENT = frozenset(_FILLS + _LIMITS + _PACKING + _BY_BAND)


def float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of results: float32 where it holds every input value, otherwise float64."""
    if dtype.kind not in "biuf":
        raise TypeError(f"cannot smooth values of type {dtype}; give real numbers")
    return np.dtype("float32" if np.can_cast(dtype, "float32") else "float64")


def decoded(data: xr.DataArray) -> xr.DataArray:
    """Plain, unpacked numbers, with NaN where missing, whether or not xarray has decoded them.

    Lazy stays lazy, with slivers merged. If nothing is declared, even integers stay as they are.
    """
    if hasattr(data.data, "magnitude"):  # a pint quantity
        data = data.copy(deep=False, data=data.data.magnitude).assign_attrs(units=units_of(data))
    values, dtype = merged(data.data), float_dtype(data.dtype)
    if isinstance(getattr(values, "_meta", None), np.ma.MaskedArray):
        plain = np.empty((0,) * values.ndim, dtype)
        values = values.astype(dtype).map_blocks(np.ma.filled, np.nan, meta=plain)
    coding = _coding_of(data)
    if (coding.low, coding.high) != (None, None) and not data.attrs.keys() & {*_PACKING}:
        values = _within_limits(data, values, coding)
    elif coding != Coding(data.dtype):
        values = coding.decode(values)
    if data.attrs.keys() & {*_BY_BAND} and data.coords.keys() & {"band", "spatial_ref"}:
        values = (values * _by_band(data, "scales", 1) + _by_band(data, "offsets", 0)).astype(dtype)
    if values is data.data:
        return data
    result = data.copy(deep=False, data=values)
    result.attrs = without_coding(data.attrs)
    result.encoding = {k: v for k, v in data.encoding.items() if k == "grid_mapping"}
    return result


def without_coding(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    return {name: value for name, value in attrs.items() if name not in _SPENT}


def default_fill(dtype: np.dtype[Any]) -> Any:
    """What marks cells that were never written. In bytes, nothing does: every value may be data."""
    from netCDF4 import default_fillvals

    fill = (
        default_fillvals.get(dtype.str[1:]) if dtype.kind in "iuf" and dtype.itemsize > 1 else None
    )
    return None if fill is None else dtype.type(fill)


@dataclass(frozen=True)
class Coding:
    """How stored numbers stand for values. Fills and limits are stored numbers (CF 2.5.1)."""

    stored: np.dtype[Any]
    fills: tuple[Any, ...] = ()
    low: Any = None
    high: Any = None
    scale: Any = 1
    offset: Any = 0

    @classmethod
    def declared(cls, attrs: Mapping[Any, Any], dtype: np.dtype[Any]) -> "Coding":
        dtype = stored = dtype.newbyteorder("=")
        sign = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower())
        if sign and dtype.kind in "iu":
            stored = np.dtype(f"{sign}{dtype.itemsize}")

        def numbers(name: str, rounded: bool = False) -> list[Any]:
            """An attribute that the type cannot hold is ignored, but a float fill may round."""
            given = np.ravel(attrs.get(name, []))
            for held in (dtype, stored) if given.dtype.kind in "iuf" else ():
                with np.errstate(all="ignore"):
                    cast = given.astype(held)
                if (rounded and dtype.kind == "f") or np.array_equal(cast, given):
                    return list(cast.view(stored)[np.isfinite(cast)])
            return []

        fills = dict.fromkeys(fill for name in _FILLS for fill in numbers(name, rounded=True))
        limits = numbers("valid_range")
        if len(limits) != 2:
            limits = [next(iter(numbers(name)), None) for name in ("valid_min", "valid_max")]
        scale, offset = _number(attrs, "scale_factor", 1), _number(attrs, "add_offset", 0)
        return cls(stored, tuple(fills), limits[0], limits[1], scale, offset)

    @property
    def is_packed(self) -> bool:
        return bool(self.scale != 1 or self.offset != 0)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Packed integers unpack to the type of their scale and offset (CF 8.1), or a wider one."""
        widths = (self.scale, self.offset) if self.is_packed and self.stored.kind != "f" else ()
        return np.result_type(
            float_dtype(self.stored), *(w for w in widths if isinstance(w, float))
        )

    def decode(self, values: Any) -> Any:
        """Floats from a NumPy or dask array of stored numbers."""
        if hasattr(values, "map_blocks"):
            return values.map_blocks(self.decode, meta=np.empty((0,) * values.ndim, self.dtype))
        values = np.asarray(values)
        values = values.astype(self.stored, copy=False)  # a change of sign wraps round
        result = self._unpacked(values, self.dtype)
        for fill in self.fills:
            np.copyto(result, np.nan, where=values == fill)
        if (self.low, self.high) != (None, None):
            np.copyto(result, np.nan, where=self.beyond(values))
        return result

    def beyond(self, values: Any) -> Any:
        below = False if self.low is None else values < self.low
        return below | (False if self.high is None else values > self.high)

    def once_unpacked(self, dtype: np.dtype[Any]) -> "Coding":
        """The same rule for values that xarray has unpacked, by the same arithmetic."""
        fills = tuple(self._unpacked(fill, dtype)[()] for fill in self.fills)
        ends = [v if v is None else self._unpacked(v, dtype)[()] for v in (self.low, self.high)]
        low, high = ends[::-1] if self.scale < 0 else ends
        return Coding(dtype, fills, low, high)

    def _unpacked(self, values: Any, dtype: np.dtype[Any]) -> Any:
        result = np.array(values, dtype)
        if self.is_packed:
            with np.errstate(over="ignore"):  # of a fill
                result *= self.scale
                result += self.offset
        return result


def _number(attrs: Mapping[Any, Any], name: str, default: int) -> Any:
    given = np.ravel(attrs.get(name, default))
    if given.size != 1 or given.dtype.kind not in "iuf":
        raise ValueError(f"the attribute {name}={attrs[name]!r} must be one number")
    return given[0]


def _coding_of(data: xr.DataArray) -> Coding:
    attrs, encoding = data.attrs, _lost_packing(data) | data.encoding
    if data.dtype.kind == "b":
        return Coding(data.dtype)
    stored = np.dtype(encoding.get("dtype", data.dtype))
    # A computed array has lost its encoding. In floats, the default fill is nobody's measurement.
    is_netcdf = "original_shape" in encoding or (
        "dtype" not in encoding and stored.kind == "f" and _on_coordinates(data, "original_shape")
    )
    if is_netcdf and "_FillValue" not in {*attrs, *encoding}:
        attrs = attrs | {"_FillValue": default_fill(stored)}
    if not (encoding or attrs.keys() & _SPENT):
        return Coding(data.dtype)
    packing = {name: encoding[name] for name in _PACKING if name in encoding}
    if packing and not attrs.keys() & {*_PACKING}:
        return Coding.declared(attrs | packing, stored).once_unpacked(data.dtype)
    coding = Coding.declared(attrs, data.dtype)
    if stored != data.dtype and stored.kind in "iuf":  # limits count if the file's type holds them
        on_file = Coding.declared(attrs, stored)
        coding = replace(coding, low=on_file.low, high=on_file.high)
    return coding


def _lost_packing(data: xr.DataArray) -> dict[str, Any]:
    """A computed array keeps its range in stored integers, but only its file has their scale."""
    limits = {name: data.attrs[name] for name in _LIMITS if name in data.attrs}
    is_stored = any(np.asarray(limit).dtype.kind in "iu" for limit in limits.values())
    if not is_stored or data.dtype.kind != "f" or "dtype" in data.encoding:
        return {}
    for source in {c.encoding.get("source") for c in data.coords.variables.values()} - {None}:
        with (
            suppress(OSError, KeyError, ValueError),
            xr.open_dataset(source, decode_cf=False) as file,
        ):
            stored = file.variables[data.name]
            if all(np.array_equal(stored.attrs[name], limit) for name, limit in limits.items()):
                packing = {name: stored.attrs[name] for name in _PACKING if name in stored.attrs}
                return packing and packing | {"dtype": stored.dtype}
    return {}


def _on_coordinates(data: xr.DataArray, key: str) -> bool:
    return any(key in coordinate.encoding for coordinate in data.coords.variables.values())


def _within_limits(data: xr.DataArray, values: Any, coding: Coding) -> Any:
    """Decode, if the valid range still holds. xarray keeps it through `t.where(good)`, where it
    does, and through `t - 273`, where it does not. Both drop the array's encoding, so a dask graph
    or else the values must tell which it was."""
    unlimited = replace(coding, low=None, high=None)
    layers = getattr(getattr(values, "dask", None), "layers", ())
    is_rescaled = any(str(name).startswith(_ARITHMETIC) for name in layers)
    if "dtype" in data.encoding and not is_rescaled:
        if not layers and _outgrow(values, coding, _MOSTLY):  # arithmetic in place leaves no trace
            raise ValueError(
                f"most of {data.name or 'the array'!r} lies outside its valid range; if it was "
                f"rescaled, drop the attributes {[n for n in _LIMITS if n in data.attrs]}"
            )
        return coding.decode(values)
    odds = 0 if _on_coordinates(data, "dtype") else _MOSTLY  # a range given by hand is meant

    name = data.name or "the array"
    if not layers:
        is_rescaled = not np.any(np.isfinite(values) & ~coding.beyond(values))

    def decode(block: Any) -> Any:
        if is_rescaled or _outgrow(block, coding, odds):
            return _unmarked(unlimited.decode(block), name)
        return coding.decode(block)

    if layers:
        return values.map_blocks(decode, meta=np.empty((0,) * values.ndim, coding.dtype))
    return decode(values)


def _unmarked(values: Any, name: Any) -> Any:
    """Refuse a repeated value further from the rest than they spread: a range had masked it."""
    some = values.flat[:: values.size // _SAMPLE_CELLS | 1]
    distinct, counts = np.unique(some[np.isfinite(some)], return_counts=True)
    if distinct.size <= 2 * _FEW_MARKS:
        return values
    distinct = distinct.astype(float)
    widest = int(np.diff(distinct).argmax()) + 1
    parts = slice(widest), slice(widest, None)
    marks, rest = parts if 2 * widest < distinct.size else parts[::-1]
    is_apart = distinct[widest] - distinct[widest - 1] > np.ptp(distinct[rest])
    if is_apart and counts[marks].size <= _FEW_MARKS and counts[marks].mean() >= 2:
        raise ValueError(
            f"{name!r} was rescaled, so its valid range no longer tells whether its cells of "
            f"{distinct[marks][0]:g} are missing; mask them before you compute with it, or drop "
            "the range's attributes if they are data"
        )
    return values


def _outgrow(values: Any, coding: Coding, odds: int) -> bool:
    """Whether more distinct values lie outside than could mark gaps, and `odds` for each inside."""

    def distinct(where: Any, among: int) -> int:
        return np.unique(values[where][:: 1 + among // _SAMPLE_CELLS]).size

    beyond = coding.beyond(values) & np.isfinite(values)
    return distinct(beyond, beyond.sum()) > _FEW_MARKS and (
        not odds or distinct(beyond, values.size) > odds * distinct(~beyond, values.size)
    )


def _by_band(data: xr.DataArray, name: str, default: int) -> Any:
    if name not in data.attrs:
        return default
    given = np.ravel(data.attrs[name])
    bands = data.coords.variables.get("band", xr.Variable((), 0))
    if len(set(given)) == 1:
        return given[0]
    if not np.isin(bands.values, np.arange(len(given)) + 1).all():
        raise ValueError(
            f"the attribute {name} differs between bands, but the bands' numbers are gone; open "
            "the raster with mask_and_scale=True"
        )
    factors = xr.Variable(bands.dims, given[bands.values - 1])
    return factors.set_dims(data.dims).values
