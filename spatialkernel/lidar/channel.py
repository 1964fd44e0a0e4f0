"""One return, ready for a retrieval: its beam, its noise, and its smooth fit."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray as xr

from .._core.arrays import Array
from .._core.axes import Widths
from .._core.decoding import decoded
from .._core.metadata import float_dtype
from .._core.options import checked_level, positive
from .._core.units import converts, factor, units_of
from ..regression.local_polynomial import local_polynomial
from ..regression.rodeo import rodeo
from .arrays.shadows import lit_cells
from .beam import Beam
from .quantities import Quantity, in_units

ReturnNoise: TypeAlias = Literal["poisson"] | float | xr.DataArray | None
Background: TypeAlias = float | xr.DataArray | slice | None
Bandwidth: TypeAlias = Widths | xr.Dataset | None

BACKSCATTER = "m-1 sr-1"
_PLAUSIBLE = 1e-9, 5e-5  # m-1 sr-1, for the median cell of a curtain
_SLAB = 2**15  # cells that go to a compiled loop at once, in double precision


@dataclass(frozen=True)
class Channel:
    """A signal with its background removed, and the `noise` and `widths` to smooth it with."""

    signal: xr.DataArray
    beam: Beam
    noise: ReturnNoise
    level: float
    widths: Mapping[str, Any]

    @property
    def dtype(self) -> np.dtype[Any]:
        return float_dtype(self.signal.dtype)

    @property
    def z(self) -> float:
        """Standard errors in half of an interval."""
        return NormalDist().inv_cdf((1 + self.level) / 2)

    @cached_property
    def fit(self) -> xr.Dataset:
        smooth: Any = local_polynomial if self.widths else rodeo
        options = {"dim": self.beam.dims, "noise": self.noise, "level": self.level}
        return smooth(self.signal, **self.widths, **options)

    @cached_property
    def profiles(self) -> dict[str, xr.Variable]:
        """The `raw` signal and the fit's variables, laid out along the beam."""
        names = ("estimate", "stderr", "upper", "noise", f"bandwidth_{self.beam.dim}")
        fields = {name.partition("_")[0]: self.fit[name] for name in names} | {"raw": self.signal}
        return {name: self.laid_out(field) for name, field in fields.items()}

    @property
    def dry(self) -> xr.Variable:
        """The profiles in which the instrument flags no precipitation."""
        flag = self.signal.coords.get("precipitation")
        return xr.Variable((), True) if flag is None else ~(self.laid_out(flag) > 0)

    def take(self, *names: str) -> dict[str, xr.Variable]:
        return {name: self.profiles[name] for name in names}

    def laid_out(self, field: xr.DataArray) -> xr.Variable:
        return self.beam.profiles(field, self.signal)

    def lit(self, z: float) -> xr.Variable:
        """Along the beam, where the return is `z` standard errors above zero and not in shadow."""
        inputs = self.take("raw", "noise", "estimate", "stderr")
        return self.each_profile(lit_cells, inputs, {"lit": (self.beam.dim, bool)}, z=z)["lit"]

    def range_corrected(self) -> "Channel":
        squares = self.beam.along(self.beam.ranges**2).astype(self.dtype)
        noise = _photon_noise(self.signal, self.beam) if isinstance(self.noise, str) else self.noise
        signal = (self.signal * squares).drop_attrs(deep=False)
        return replace(self, signal=signal, noise=None if noise is None else noise * squares)

    def each_profile(
        self,
        function: Callable[..., Mapping[str, Array]],
        inputs: Mapping[str, xr.Variable],
        outputs: Mapping[str, tuple[Any, Any]],
        **constants: Any,
    ) -> dict[str, xr.Variable]:
        """Apply a function of (profile, gate) arrays, lazily if they are lazy.

        Each output has a type, and a last dimension: the gates', a new (name, size), or None.
        """
        dim = self.beam.dim
        sizes = {dim: self.signal.sizes[dim]}
        sizes |= dict(last for last, _ in outputs.values() if last is not None and last != dim)
        lasts = [[] if d is None else [d if d == dim else d[0]] for d, _ in outputs.values()]
        shapes = {
            name: ([sizes[d] for d in last], dtype)
            for (name, (_, dtype)), last in zip(outputs.items(), lasts, strict=True)
        }
        whole = [v.chunk({dim: -1}) if v.chunks and dim in v.dims else v for v in inputs.values()]
        with _footprint(whole, len(outputs)):
            results = xr.apply_ufunc(
                partial(_in_slabs, partial(function, **constants), list(inputs), shapes),
                *whole,
                kwargs={"gated": [dim in variable.dims for variable in inputs.values()]},
                input_core_dims=[[dim] if dim in v.dims else [] for v in inputs.values()],
                output_core_dims=lasts,
                dask="parallelized",
                dask_gufunc_kwargs={"output_sizes": {d: sizes[d] for last in lasts for d in last}},
                output_dtypes=[dtype for _, dtype in outputs.values()],
                keep_attrs=False,
            )
        return dict(zip(outputs, results if len(outputs) > 1 else [results], strict=True))


def prepare(
    signal: xr.DataArray,
    beam: Beam,
    noise: ReturnNoise,
    background: Background,
    level: float,
    bandwidth: Bandwidth = None,
    fwhm: Widths | None = None,
) -> Channel:
    """Decode a signal, subtract its background, and drop gates that are not in the air."""
    units, signal = units_of(signal), decoded(signal)
    dtype, counts = float_dtype(signal.dtype), signal
    if background is not None:
        signal = (signal - _background(background, signal, beam, units)).astype(dtype)
    if isinstance(noise, str) and noise.lower() == "poisson":
        # The variance of counts includes their background, so without one it must be estimated.
        if background is None:
            noise = None
        elif not (isinstance(background, int | float) and background == 0):
            noise = _photon_noise(counts, beam)
    elif isinstance(noise, str):
        raise ValueError(f"noise={noise!r} is unknown; give None, an sd or 'poisson'")
    elif noise is not None:
        noise = in_units(noise, units, "noise")
    if not beam.in_air.all():
        signal = signal.astype(dtype).where(beam.along(beam.in_air))
    signal = signal.drop_attrs(deep=False).assign_attrs({"units": units} if units else {})
    return Channel(signal, beam, noise, checked_level(level), given_widths(bandwidth, fwhm))


def given_widths(bandwidth: Bandwidth, fwhm: Widths | None) -> dict[str, Any]:
    return {k: v for k, v in {"bandwidth": bandwidth, "fwhm": fwhm}.items() if v is not None}


def pair(value: Any) -> tuple[Any, Any]:
    """An option for each of two channels, from one for both."""
    first, second = value if isinstance(value, tuple | list) else (value, value)
    return first, second


def on_grid(field: Any, signal: xr.DataArray, argument: str) -> xr.DataArray:
    if not isinstance(field, xr.DataArray):
        raise TypeError(f"{argument} is a {type(field).__name__}; give an xarray.DataArray")
    try:
        if not {*field.dims} <= {*signal.dims}:
            raise ValueError(f"it has the dimensions {field.dims}, not {signal.dims}")
        xr.align(signal, field, join="exact", copy=False)
    except ValueError as error:
        raise ValueError(f"{argument} and the signal must lie on one grid: {error}") from None
    return field


def declared_calibration(signal: xr.DataArray, calibration: float | None = None) -> float | None:
    """The signal's value at an attenuated backscatter of 1 m⁻¹ sr⁻¹, if it is known."""
    if calibration is not None:
        return positive("calibration", calibration)
    units = units_of(signal)
    # A steradian converts to 1, but m-1 alone is what air / r² inherits from an extinction.
    is_backscatter = "sr" in units.lower().replace("ster", "sr") and converts(units, BACKSCATTER)
    return factor(BACKSCATTER, units) if is_backscatter else None


def needed_calibration(signal: xr.DataArray, calibration: float | None) -> float:
    """Values without units are in m⁻¹ sr⁻¹ if they are in memory and can be nothing else."""
    if (found := declared_calibration(signal, calibration)) is not None:
        return found
    is_bare = not units_of(signal) and signal.chunks is None
    if is_bare and _PLAUSIBLE[0] < abs(decoded(signal)).median() < _PLAUSIBLE[1]:
        return 1.0
    raise ValueError(
        f"the signal's units are {units_of(signal)!r}, and clouds are told by their attenuated "
        f"backscatter; set `units` to {BACKSCATTER!r} or the like, or give calibration="
    )


def stated_wavelength(wavelength: Quantity | None, signal: xr.DataArray) -> Any:
    return signal.coords.get("wavelength") if wavelength is None else wavelength


def _background(background: Any, signal: xr.DataArray, beam: Beam, units: str) -> Any:
    if isinstance(background, xr.DataArray):
        return on_grid(in_units(background, units, "background"), signal, "background")
    if not isinstance(background, slice):
        if np.ndim(background) or not np.isfinite(background):
            raise ValueError("background must be a number, a DataArray or a slice of ranges")
        return float(background)
    near, far = (
        default if end is None else in_units(end, "m", "background")
        for end, default in ((background.start, -np.inf), (background.stop, np.inf))
    )
    inside = beam.along((near <= beam.ranges) & (beam.ranges <= far))
    if not inside.any():
        raise ValueError(
            f"background={background!r} holds no gate; the ranges run from {beam.ranges[0]:g} m "
            f"to {beam.ranges[-1]:g} m"
        )
    return signal.isel({beam.dim: inside.values}).mean([beam.dim])


def _photon_noise(counts: xr.DataArray, beam: Beam) -> xr.DataArray:
    return rodeo(counts, beam.dims, noise="poisson").noise.drop_attrs(deep=False)


def _footprint(inputs: list[xr.Variable], outputs: int) -> AbstractContextManager[None]:
    """What a lazy task holds, for the memory budget."""
    chunks = [v.dtype.itemsize * math.prod(v.data.chunksize) for v in inputs if v.chunks]
    if not chunks:
        return nullcontext()
    from .._core.chunks.footprint import declared

    return declared(sum(chunks) + outputs * max(chunks))


def _in_slabs(
    function: Callable[..., Mapping[str, Array]],
    names: list[str],
    shapes: Mapping[str, tuple[list[int], Any]],
    *arrays: Array,
    gated: list[bool],
) -> Any:
    """Loops then see few types, and their scratch stays in the cache."""
    tails = [a.shape[-1:] if has else () for a, has in zip(arrays, gated, strict=True)]
    heads = (a.shape[: a.ndim - len(tail)] for a, tail in zip(arrays, tails, strict=True))
    head = np.broadcast_shapes(*heads)
    rows = {
        name: np.broadcast_to(array, head + tail).reshape(-1, *tail)
        for name, array, tail in zip(names, arrays, tails, strict=True)
    }
    count, step = int(np.prod(head)), max(_SLAB // max(tails)[0], 1)
    results = {name: np.empty((count, *tail), dtype) for name, (tail, dtype) in shapes.items()}
    for start in range(0, count, step):
        slab = {
            name: np.array(a[start : start + step], float, order="C") for name, a in rows.items()
        }
        for name, values in function(**slab).items():
            results[name][start : start + step] = values
    whole = tuple(result.reshape((*head, *result.shape[1:])) for result in results.values())
    return whole if len(whole) > 1 else whole[0]
