"""Choosing the width of a Gaussian by its integrated squared error."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.axes import Axis, Dims, Widths
from .._core.metadata import describe, sorted_values
from .._core.units import units_of
from .._core.widths import named_widths
from .axes import Periodic, diagonal_covariance
from .errors import EstimatedError, KnownError
from .inputs import Image, aligned, prepare

Error = EstimatedError | KnownError

_NARROWEST = 0.08  # cells: all but no smoothing
_RATIO = 2 ** (1 / 3)  # between the widths tried
_OVERSHOOT = 6  # the search ends at this multiple of the best width so far


def smoothing_criterion(
    data: xr.DataArray,
    bandwidths: Iterable[Widths] | None = None,
    *,
    reference: ArrayLike | None = None,
    dim: Dims = None,
    periodic: Periodic = None,
    barrier: ArrayLike | None = None,
) -> xr.DataArray:
    """The integrated squared error of `iterated_smooth`, for a range of widths.

    Without a `reference` the error is estimated by cross-validation, corrected for noise that is
    correlated over a few cells. A dask array is computed at the call: a sample of four million
    cells for cross-validation, and all of it for each width against a reference.

    Parameters
    ----------
    data : DataArray
    bandwidths : sequence of widths, optional
        The total widths to try, each as `iterated_smooth` takes it. By default they run from a
        fraction of a cell to well past the best. Dimensions in the same units then share one
        width; for others, such as time and range, the best ratio is found first.
    reference : DataArray or array, optional
        The true image, on the data's grid.
    dim, periodic, barrier : optional
        As in `iterated_smooth`.

    Returns
    -------
    DataArray
        Along ``bandwidth``, the width along the first smoothed dimension; the coordinates
        ``bandwidth_<dim>`` give it for each. Attributes of the same names hold the best widths.
        `spatialkernel.plot.criterion` draws it.

    Examples
    --------
    >>> import numpy as np, xarray as xr, spatialkernel
    >>> truth = xr.DataArray(np.sin(np.arange(500) / 20), dims="x")
    >>> noisy = truth + np.random.default_rng(0).normal(0, 0.5, 500)
    >>> noisy.kernel.smoothing_criterion([1, 5, 25], reference=truth).attrs["bandwidth"]
    5.0
    """
    if bandwidths is not None:
        if isinstance(bandwidths, str | Mapping) or not isinstance(bandwidths, Iterable):
            raise TypeError(f"bandwidths={bandwidths!r} must be a sequence of widths")
        bandwidths = list(bandwidths.values if isinstance(bandwidths, xr.DataArray) else bandwidths)
        if not bandwidths:
            raise ValueError("bandwidths=[] must hold at least one width")
        if dim is None and isinstance(bandwidths[0], Mapping):
            dim = list(bandwidths[0])
    image = prepare(data, dim, periodic, barrier)
    grid = list(image.grid.values())
    given = [diagonal_covariance(data, grid, width, "bandwidths") for width in bandwidths or []]
    error = _error(data, image, reference)
    widths = [np.sqrt(np.diag(covariance)) for covariance in given]
    curve = {tuple(w): error(w) for w in widths} if given else _search(error, image)
    return _labelled_curve(curve, data, image.axes, error)


def cross_validated_widths(image: Image) -> Array:
    """The best width along each axis of the grid."""
    curve = _search(EstimatedError(image), image)
    return np.array(min(curve, key=curve.__getitem__))


def _error(data: xr.DataArray, image: Image, reference: Any) -> Error:
    if reference is None:
        return EstimatedError(image)
    reference = aligned(reference, data, image.axes, "reference")
    reference = xr.DataArray(reference.set_dims(dict(data.sizes)), attrs=reference.attrs)
    return KnownError(image, sorted_values(reference, data.dims, image.axes))


def _search(error: Error, image: Image) -> dict[tuple[float, ...], float]:
    """The error along a ladder of widths that has the best ratio between unlike axes."""
    grid = list(image.grid.values())
    spacings = np.array([along.spacing for along in grid])
    # Wider than these, a kernel is flat or winds round a periodic axis.
    widest = error.extents / 2
    kinds = sorted({_kind(axis) for axis in image.axes})
    groups = [np.array([_kind(axis) == kind for axis in image.axes]) for kind in kinds]
    shape = np.sum([group * spacings[group].min() for group in groups], axis=0)
    periods = np.array([along.period or np.inf for along in grid])

    @cache
    def error_at(widths: tuple[float, ...]) -> float:
        return error(np.minimum(widths, periods / 2))

    curve = _ladder(error_at, shape, spacings, widest)
    if len(groups) > 1:
        best = _descend(error_at, min(curve, key=error_at), groups, _NARROWEST * spacings, widest)
        curve = _ladder(error_at, best, spacings, widest)
    return curve


def _kind(axis: Axis) -> str:
    """Axes of one kind share a width."""
    return "degrees" if axis.units.startswith("deg") else axis.units


def _ladder(
    error_at: Callable[[tuple[float, ...]], float], shape: Array, spacings: Array, widest: Array
) -> dict[tuple[float, ...], float]:
    """The error at multiples of `shape`, closer together around the least."""
    first = np.floor(np.log(_NARROWEST * np.min(spacings / shape)) / np.log(_RATIO) + 1e-6)
    last = np.log(np.max(widest / shape)) / np.log(_RATIO)

    def widths(rung: float) -> tuple[float, ...]:
        return tuple(shape * _RATIO**rung)

    rungs: list[float] = []
    for rung in np.arange(first, last + 1e-6, 2):
        rungs.append(rung)
        best = min(rungs, key=lambda rung: error_at(widths(rung)))
        if _RATIO ** (rung - best) > _OVERSHOOT and np.max(widths(rung) / spacings) > 8:
            break
    for parts in ((-1, 1), (-2 / 3, -1 / 3, 1 / 3, 2 / 3)):
        best = min(rungs, key=lambda rung: error_at(widths(rung)))
        rungs += [best + part for part in parts if first < best + part < last + 1e-6]
    return {widths(rung): error_at(widths(rung)) for rung in sorted(rungs)}


def _descend(
    error_at: Callable[[tuple[float, ...]], float],
    best: tuple[float, ...],
    groups: list[Array],
    narrowest: Array,
    widest: Array,
) -> Array:
    """Widen or narrow one group of axes at a time, or trade one against the rest."""
    for factor in (2, 2**0.5):
        while True:
            moves = [factor**group for group in groups] + [factor ** (2 * g - 1.0) for g in groups]
            tried = [best * move**sign for move in moves for sign in (1.0, -1.0)]
            allowed = (w for w in tried if np.all((w <= np.fmax(widest, best)) & (w >= narrowest)))
            better = min([best, *map(tuple, allowed)], key=error_at)
            if better == best:
                break
            best = better
    return np.array(best)


def _labelled_curve(
    curve: dict[tuple[float, ...], float], data: xr.DataArray, axes: list[Axis], error: Error
) -> xr.DataArray:
    widths, errors = np.array(list(curve)), np.array(list(curve.values()))
    coords = {
        f"bandwidth_{axis.dim}": ("bandwidth", along, {"units": axis.units} if axis.units else {})
        for axis, along in zip(axes, widths.T, strict=True)
    }
    coords["bandwidth"] = next(iter(coords.values()))
    best = widths[errors.argmin()]
    attrs: dict[str, Any] = {"long_name": f"integrated squared error of {describe(data)}"}
    if isinstance(error, EstimatedError):
        attrs = {"long_name": f"estimated {attrs['long_name']}", "noise": error.noise_level}
    if units := units_of(data):
        measures = (axis.units for axis in axes if axis.units)
        attrs["units"] = " ".join([f"({units})2", *measures])
    attrs |= {"bandwidth": float(best[0])} | named_widths([axis.dim for axis in axes], best)
    return xr.DataArray(errors, coords, "bandwidth", "criterion", attrs)
