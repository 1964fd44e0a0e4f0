"""The axes that a Gaussian smooths along, and its covariance, from a user's arguments."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from .._labels.axes import Axis, Dims, Widths, find_axes, listed, resolve_dim, widths_along
from .._numerics.constants import FWHM_PER_BANDWIDTH

Array = NDArray[Any]
Periodic = Hashable | Iterable[Hashable] | Mapping[Any, Any] | None

_LAYER_NAMES = {"band", "bands", "channel", "channels", "color", "colour", "rgb", "rgba"}
_EVEN = 1e-3  # of a cell: how far positions may stray from an even grid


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
    if dim is None:
        dim = [name for name in data.dims if not _holds_layers(data, name)]
    axes = find_axes(data, dim)
    if not axes:
        raise ValueError(f"no dimension of {data.dims} to smooth along; name one with dim")
    periods = {
        resolve_dim(data, name, "periodic"): periodic[name]
        if isinstance(periodic, Mapping)
        else None
        for name in listed(periodic)
    }
    if extra := periods.keys() - {axis.dim for axis in axes}:
        raise ValueError(f"periodic names {extra.pop()!r}, which is not smoothed; add it to dim")
    return [
        _grid_axis(axis, _period(axis, periods[axis.dim]) if axis.dim in periods else None)
        for axis in axes
    ]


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
    sigmas = np.array([by_dim[axis.dim] for axis in axes]).clip(1e-100, 1e100)  # can be squared
    return np.diag(np.square(sigmas / FWHM_PER_BANDWIDTH if argument == "fwhm" else sigmas))


def checked_covariance(covariance: ArrayLike, grid: Sequence[GridAxis]) -> Array:
    matrix, dims = np.array(covariance), [along.axis.dim for along in grid]
    shown = f"covariance={matrix.tolist()}"
    if matrix.shape != (len(dims),) * 2 or matrix.dtype.kind not in "iuf":
        raise ValueError(f"{shown} must be a square matrix of numbers, a row for each of {dims}")
    if np.isfinite(matrix).all() and (np.diag(matrix) > 0).all():
        correlation = matrix / np.outer(np.diag(matrix) ** 0.5, np.diag(matrix) ** 0.5)
        if np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 1e-12:
            return (matrix + matrix.T) / 2
    raise ValueError(f"{shown} must be finite, symmetric and positive definite")


def named_widths(axes: Sequence[Axis], widths: Array) -> dict[str, float]:
    """Widths as attributes: one for each axis, and `bandwidth` if they are all the same."""
    named = {f"bandwidth_{axis.dim}": float(w) for axis, w in zip(axes, widths, strict=True)}
    return named | {"bandwidth": float(widths[0])} if len(set(widths)) == 1 else named


def _holds_layers(data: xr.DataArray, dim: Hashable) -> bool:
    if str(dim).lower() in _LAYER_NAMES:
        return True
    return dim in data.coords and isinstance(next(iter(data.coords.variables[dim].values), 0), str)


def _period(axis: Axis, given: Any) -> float:
    span = float(np.ptp(axis.positions)) if axis.positions.size else 0.0
    if given is None:
        is_angle = axis.units.startswith("deg") or str(axis.name).lower() in ("lon", "longitude")
        if is_angle and math.isclose(span, 360, rel_tol=1e-6):  # the first cell is repeated
            return span
        return span + (_even_step(axis.positions) or axis.spacing)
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
    step = _even_step(axis.positions)
    if step and period and abs(period / step - len(axis.positions)) > _EVEN:
        step = None
    return GridAxis(axis, sign, step, period)


def _even_step(positions: Array) -> float | None:
    if len(positions) < 2:
        return 1.0
    step = float(positions[-1] - positions[0]) / (len(positions) - 1)
    strays = np.linspace(positions[0], positions[-1], len(positions))
    strays -= positions
    return step if max(strays.max(), -strays.min()) < _EVEN * step else None
