"""What users say about their data: which variables to fit, their noise, and which cells count."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from .._core.axes import Axis, Dims, listed
from .._core.decoding import decoded
from .._core.metadata import amounts, holds_codes
from .._core.options import positive
from . import scattered
from .arrays.noise.model import NoiseModel
from .layout import Layout, is_time

Data: TypeAlias = xr.DataArray | xr.Dataset | pd.DataFrame
Noise: TypeAlias = Literal["poisson"] | float | np.ndarray | xr.DataArray | xr.Dataset | None
Correlations: TypeAlias = Mapping[Any, Sequence[float]] | None
Mask: TypeAlias = xr.DataArray | ArrayLike | None

_LONGEST_PROFILE = 2**14  # gates; beyond this, windows could not hold whole profiles
_HEIGHT = re.compile(r"height|(\b|_)(alt|z\b)", re.IGNORECASE)
_FLAG_NAME = re.compile(r"quality|flag|(^|_)qc($|_)", re.IGNORECASE)
_GOOD = re.compile(r"(^|_)(good|valid|ok|pass|passed)($|_)", re.IGNORECASE)
_NOT_GOOD = re.compile(r"(^|_)(not|no|bad|outside)_", re.IGNORECASE)


def variables(data: Data, dim: Dims, slope: Dims) -> list[xr.DataArray]:
    """An array, or each variable of amounts that has the named dimensions."""
    if isinstance(data, xr.DataArray):
        return [data]
    source = scattered.as_dataset(data, dim) if isinstance(data, pd.DataFrame) else data
    if not isinstance(source, xr.Dataset):
        raise TypeError(f"data is a {type(data).__name__}; wrap it in an xarray.DataArray")
    needed = listed(dim) + listed(slope)
    source = source.set_coords([name for name in needed if name in source.data_vars])
    arrays = [source[name] for name in amounts(source)]
    arrays = [array for array in arrays if array.ndim and {*needed} <= {*array.dims, *array.coords}]
    if not arrays:
        raise ValueError(f"no numeric variable among {list(source)} has the dims {needed}")
    return arrays


def own_noise(noise: Noise, data: xr.DataArray) -> Any:
    """A Dataset holds the noise of each variable, under its name."""
    if isinstance(noise, xr.Dataset):
        if data.name not in noise:
            raise ValueError(f"noise has no variable {data.name!r}; it holds {list(noise)}")
        noise = noise[data.name]
    return decoded(noise) if isinstance(noise, xr.DataArray) else noise


def noise_model(
    layout: Layout,
    noise: Any,
    noise_dim: Hashable | None,
    correlation: Correlations,
    period: float | None,
) -> NoiseModel:
    axes, sizes = layout.axes, [len(axis.positions) for axis in layout.axes]
    if correlation is not None and not isinstance(correlation, Mapping):
        raise TypeError(f"correlation={correlation!r} must map a dimension to its lags' values")
    lags = {layout.index(k, "correlation"): _lags(v) for k, v in (correlation or {}).items()}
    if period is not None:
        period = 0.0 if period == np.inf else positive("period", period)
    kind = _kind(noise, period)
    if kind == "estimated" and max(sizes) < 3:
        raise ValueError(
            f"estimating the noise needs three cells along one of {layout.names}; "
            "give its standard deviation as noise="
        )
    if noise_dim is not None:
        lags.setdefault(layout.index(noise_dim, "noise_dim"), (0.0,))
    is_curtain = (
        is_time(axes[0]) and len(axes) == 2 and min(sizes) > 2 and sizes[1] <= _LONGEST_PROFILE
    )
    origin = _range_origin(axes[1]) if is_curtain else None
    is_height = is_curtain and bool(_HEIGHT.search(_names(layout.data, axes[1])))
    time_axis = 0 if is_time(axes[0]) else None
    return NoiseModel(kind, sizes, lags, time_axis, origin, period, is_height)


def _kind(noise: Any, period: float | None) -> Literal["estimated", "given", "poisson"]:
    if noise is None:
        return "estimated"
    if isinstance(noise, str):
        if noise.lower() != "poisson":
            raise ValueError(f"noise={noise!r} is unknown; give None, an sd or 'poisson'")
        if period:
            raise ValueError(f"period={period!r} does not fit counts; leave it out, or the noise")
        return "poisson"
    if np.isscalar(noise) and not 0 < float(noise) < np.inf:  # type: ignore[arg-type]
        raise ValueError(f"noise={noise!r} must be a positive, finite standard deviation")
    return "given"


def _names(data: xr.DataArray, axis: Axis) -> str:
    attrs = data[axis.name].attrs if axis.name in data.coords else {}
    return f"{axis.name} {attrs.get('standard_name', '')}"


def _range_origin(axis: Axis) -> float:
    """Where an instrument would be: at zero, unless the axis is an altitude or starts below it."""
    below_first = float(axis.positions[0] - axis.spacing)
    return below_first if below_first < 0 or "alt" in str(axis.name).lower() else 0.0


def _lags(values: Sequence[float]) -> tuple[float, ...]:
    lags = np.atleast_1d(np.asarray(values, float))
    if lags.ndim != 1 or not lags.size or not (np.abs(lags) <= 1).all():
        raise ValueError(f"correlation={values!r} must list values in [-1, 1] for lags 1, 2, ...")
    return tuple(lags.tolist())


def counted(mask: Any) -> Any:
    """True where data count. Quality flags are read by their CF meanings, never by guessing."""
    mask = mask if hasattr(mask, "dtype") else np.asarray(mask)
    if mask.dtype.kind not in "biuf":
        raise TypeError(f"mask holds {mask.dtype}; give one that is true where data count")
    if mask.dtype.kind == "b":
        return mask
    name = getattr(mask, "name", None)
    if not (isinstance(mask, xr.DataArray) and (holds_codes(mask) or _FLAG_NAME.search(str(name)))):
        if getattr(mask, "chunks", None) is None and not np.isin(np.nan_to_num(mask), (0, 1)).all():
            raise ValueError(
                "mask holds values other than 0 and 1; say which count, as in mask=flags == 0"
            )
        return mask > 0
    meanings = str(mask.attrs.get("flag_meanings", "")).split()
    codes = np.ravel(mask.attrs.get("flag_values", []))
    good = [
        code
        for code, word in zip(codes, meanings, strict=False)
        if _GOOD.search(word) and not _NOT_GOOD.search(word)
    ]
    if not good:
        raise ValueError(
            f"mask={mask.name!r} holds flags, and no flag_meanings says which are good; say which "
            f"count, as in mask={mask.name} == 0 (in the command, --mask {mask.name}=0)"
        )
    return mask.isin(good)
