"""The axes that a Gaussian smooths along, and its covariance, from a user's arguments."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array
from .._core.arrays.constants import FWHM_PER_BANDWIDTH, ROUNDED_LONGITUDE
from .._core.axes import (
    EVEN,
    Axis,
    Dims,
    Widths,
    default_dims,
    even_step,
    find_axes,
    listed,
    resolve_dim,
    widths_along,
)

Periodic = Hashable | Iterable[Hashable] | Mapping[Any, Any] | None


@dataclass(frozen=True)
class GridAxis:
    """An axis to smooth along. One that descends is mirrored, which spares reversing the data."""

    axis: Axis
    sign: int  # -1 if mirrored
    step: float | None  # if evenly spaced
    period: float | None

    @property
    def size(self) -> int:
        return len(self.axis.positions)

    @property
    def spacing(self) -> float:
        return self.step or self.axis.spacing

    @property
    def extent(self) -> float:
        return float(np.ptp(self.axis.positions)) + self.spacing

    def ascending(self) -> "GridAxis":
        """The axis once the data of a mirrored one have been reversed."""
        positions = self.sign * self.axis.positions[:: self.sign]
        return replace(self, axis=replace(self.axis, positions=positions), sign=1)

    def cut(self, index: slice) -> "GridAxis":
        positions = self.axis.positions[index]
        period = self.period if len(positions) == self.size else None
        return replace(self, axis=replace(self.axis, positions=positions), period=period)


def grid_axes(data: xr.DataArray, dim: Dims, periodic: Periodic) -> list[GridAxis]:
    """The axes that `dim` names; by default all but bands, colours and labelled categories."""
    axes = find_axes(data, default_dims(data) if dim is None else dim)
    if not axes:
        raise ValueError(f"no dimension of {data.dims} to smooth along; name one with dim")
    periods = {
        resolve_dim(data, name, "periodic"): periodic[name]
        if isinstance(periodic, Mapping)
        else None
        for name in listed(None if periodic is False else periodic)
    }
    if extra := periods.keys() - {axis.dim for axis in axes}:
        raise ValueError(f"periodic names {extra.pop()!r}, which is not smoothed; add it to dim")
    grid = []
    for axis in axes:
        period = _period(axis, periods[axis.dim]) if axis.dim in periods else None
        if period in (None, 360) and periodic is not False and _is_longitude(data, axis):
            axis, period = _round_the_globe(axis) if period is None else (axis, period)
            axis = _without_repeat(axis, period)
        grid.append(_grid_axis(axis, period))
    return grid


def _is_longitude(data: xr.DataArray, axis: Axis) -> bool:
    in_degrees = axis.units.lower().startswith("deg") or not axis.units
    return axis.role == "lon" and in_degrees and axis.name in data.coords


def _round_the_globe(axis: Axis) -> tuple[Axis, float | None]:
    """Longitudes that start after their widest gap, and their period if they close the circle."""
    positions = axis.positions
    if len(positions) < 3 or not 180 < np.ptp(positions) < 360 + ROUNDED_LONGITUDE * axis.spacing:
        return axis, None
    gaps = np.diff(positions, append=positions[0] + 360)
    first, second = np.sort(gaps)[:-3:-1]
    if first < 1.5 * second:
        return axis, max(360.0, float(positions[-1] - positions[0]))
    start = (int(gaps.argmax()) + 1) % len(positions)
    if start == 0:
        return axis, None
    order = np.roll(np.arange(len(positions))[axis.order], -start)
    return replace(
        axis, positions=np.r_[positions[start:], positions[:start] + 360], order=order
    ), None


def _without_repeat(axis: Axis, period: float | None) -> Axis:
    """An even grid's one meridian that is given twice, as 0° and 360° are, counts once."""
    ahead = np.diff(axis.positions, append=axis.positions[:1] + (period or np.inf))
    (twins,) = np.nonzero(ahead < ROUNDED_LONGITUDE * axis.spacing)
    if len(twins) != 1 or len(ahead) < 4:
        return axis
    twin, repeat = sorted((int(twins[0]), (int(twins[0]) + 1) % len(ahead)))
    positions, order = np.delete(axis.positions, repeat), np.arange(len(ahead))[axis.order]
    if even_step(positions, ROUNDED_LONGITUDE) is None:
        return axis
    sources = np.insert(np.arange(len(positions)), repeat, twin)[np.argsort(order)]
    return replace(axis, positions=positions, order=np.delete(order, repeat), sources=sources)


def diagonal_covariance(
    data: xr.DataArray, grid: Sequence[GridAxis], widths: Widths, argument: str
) -> Array:
    """The covariance for a `bandwidth` or `fwhm`, in the order of `grid`."""
    if isinstance(widths, list | tuple) or bool(getattr(widths, "shape", None)):
        raise TypeError(f"{argument}={widths!r} must be one width, or a mapping by dimension")
    axes = [along.axis for along in grid]
    by_dim = widths_along(data, axes, widths, argument)
    if missing := [axis.dim for axis in axes if axis.dim not in by_dim]:
        raise ValueError(f"{argument}={widths!r} has no width for {missing[0]!r}; add one")
    scale = FWHM_PER_BANDWIDTH if argument == "fwhm" else 1
    sigmas = [min(max(by_dim[axis.dim], 1e-100), 1e100) / scale for axis in axes]  # can be squared
    return np.diag([sigma**2 for sigma in sigmas])


def _period(axis: Axis, given: Any) -> float:
    span = float(np.ptp(axis.positions)) if axis.positions.size else 0.0
    if given is None:
        is_angle = axis.units.startswith("deg") or str(axis.name).lower() in ("lon", "longitude")
        if is_angle and math.isclose(span, 360, rel_tol=1e-6):  # the first cell is repeated
            return span
        return span + (even_step(axis.positions) or axis.spacing)
    period = axis.width(given, "periodic")
    if period < span:
        raise ValueError(
            f"periodic={given!r} is shorter than {axis.dim!r}, which spans {span:g}; give the "
            "length of one whole turn"
        )
    return period


def _grid_axis(axis: Axis, period: float | None) -> GridAxis:
    sign = -1 if isinstance(axis.order, slice) and axis.order.step == -1 else 1
    if sign < 0:
        axis = replace(axis, positions=-axis.positions[::-1], order=slice(None))
    step = even_step(axis.positions)
    if step and period and abs(period / step - len(axis.positions)) > EVEN:
        step = None
    return GridAxis(axis, sign, step, period)
