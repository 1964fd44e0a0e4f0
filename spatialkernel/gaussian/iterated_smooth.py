"""Gaussian smoothing of images and cubes, in physical units."""

from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._core.axes import Dims, Widths
from .._core.metadata import describe, labelled
from .._core.units import units_of
from .._core.widths import named_widths
from .axes import Periodic
from .inputs import Image, prepare
from .kernels import Gaussian, KernelSize, smoothed_dims, step_gaussian
from .variables import over_variables

if TYPE_CHECKING:
    from os import PathLike

    from trimesh import Trimesh

Data = TypeVar("Data", xr.DataArray, xr.Dataset)


def iterated_smooth(
    data: Data,
    bandwidth: Widths | None = None,
    *,
    fwhm: Widths | None = None,
    covariance: ArrayLike | None = None,
    dim: Dims = None,
    iterations: int | None = None,
    stack: bool | Iterable[int] = False,
    periodic: Periodic = None,
    barrier: ArrayLike | None = None,
    fill_gaps: bool = False,
    mesh: "Trimesh | str | PathLike[str] | None" = None,
    mask: ArrayLike | None = None,
) -> Data:
    """Smooth with a Gaussian, so that constants stay constant at edges and gaps.

    Each cell becomes the weighted mean of the cells that hold data. NaN, ±inf and a declared
    nodata value carry no weight. A dask array stays lazy, except that ``bandwidth="cv"`` computes
    a sample of it at the call.

    Parameters
    ----------
    data : DataArray or Dataset
        Of a Dataset, each numeric variable is smoothed along those of the dimensions that it has.
        Flags and cell bounds are carried over.
    bandwidth : number, string with a unit, mapping by dimension, or "cv"
        The standard deviation in coordinate units, such as ``30`` or ``{"time": "5min"}``; in
        cells along a dimension with no coordinate. On a longitude-latitude, curvilinear or
        distorted grid, a length such as ``"300km"`` is great-circle distance, and cells weigh
        as their areas. ``"cv"`` takes the width at which `smoothing_criterion` is least.
    fwhm : number, string with a unit, or mapping by dimension
        The full width at half maximum, in place of `bandwidth`.
    covariance : matrix
        A rotated kernel, in place of `bandwidth`. Rows are in the order of `dim`, in coordinate
        units squared; time is in seconds.
    dim : name or names, optional
        The dimensions to smooth along; the others are batch dimensions. By default, those that a
        mapping of widths names, or that a length can measure; else all except bands, colour
        channels and text labels.
    iterations : int, optional
        The number of steps. The width is then one step's, and the total is √n times that.
    stack : bool or sequence of int
        Return the result after every step, or after these steps, along a dimension ``iteration``.
    periodic : name, names, or mapping from name to period, optional
        Dimensions that wrap round. By default the first cell follows one step after the last.
        A full circle of longitude wraps by itself; in degrees, ``False`` prevents that.
    barrier : mask, optional
        True at cells that the kernel must go round. They are NaN in the result. Where the other
        cells have no gaps, the integral over each connected region is conserved.
    fill_gaps : bool
        Also estimate missing cells that lie within about four widths of data.
    mesh, mask : optional
        Smooth along ``vertex`` on this surface instead, with `spatialkernel.mesh.smooth`.

    Returns
    -------
    DataArray or Dataset
        Floats with the data's coordinates and chunks. The total widths are in the attributes
        ``bandwidth_<dim>``, and in ``bandwidth`` if they are all the same.

    Examples
    --------
    >>> import numpy as np, xarray as xr, spatialkernel
    >>> row = xr.DataArray([2, 2, np.nan, 2], coords={"x": [0, 10, 20, 30]})
    >>> row.kernel.iterated_smooth(15).values
    array([ 2.,  2., nan,  2.])
    >>> round(row.kernel.iterated_smooth(0.4, iterations=250).attrs["bandwidth"], 2)
    6.32
    """
    size = KernelSize.given(bandwidth=bandwidth, fwhm=fwhm, covariance=covariance)
    steps = _checked_steps(iterations)
    kept = _kept_steps(stack, steps)
    if mesh is not None:
        unused = {"stack": kept, "periodic": periodic, "barrier": barrier, "dim": dim}
        return _on_mesh(data, mesh, mask, size, steps, fill_gaps, unused)
    if mask is not None:
        raise ValueError("mask belongs with mesh; on a grid use data.where(mask), or barrier")
    if isinstance(data, xr.Dataset):
        each = partial(iterated_smooth, iterations=steps, stack=kept or False, fill_gaps=fill_gaps)
        return over_variables(each, data, size, dim, periodic, barrier)

    along = smoothed_dims(data, size, dim)
    image = prepare(data, along.all_dims, periodic, barrier)
    if size.is_cv:
        step = _cross_validated(image).repeated(1 / steps)
    else:
        step = step_gaussian(data, image, along, size)
    attrs = _attributes(data, image, step.repeated(steps), steps, fill_gaps)
    results = [
        labelled(step.repeated(count).smooth(image, fill_gaps), data, data.dims, image.axes, attrs)
        for count in kept or [steps]
    ]
    result = results[0] if kept is None else _stacked(results, step, kept)
    result.name = data.name
    return result


def _checked_steps(iterations: Any) -> int:
    if iterations is None:
        return 1
    if not isinstance(iterations, Integral) or isinstance(iterations, bool):
        raise TypeError(f"iterations={iterations!r} must be a whole number of steps")
    if int(iterations) < 1:
        raise ValueError(f"iterations={iterations!r} must be at least 1")
    return int(iterations)


def _kept_steps(stack: Any, steps: int) -> list[int] | None:
    if isinstance(stack, bool | np.bool_):
        return list(range(1, steps + 1)) if stack else None
    kept = list(stack) if isinstance(stack, Iterable) else []
    if not kept or not all(isinstance(k, Integral) and 1 <= int(k) <= steps for k in kept):
        raise ValueError(
            f"stack={stack!r} must be True, or list steps from 1 to iterations={steps}"
        )
    return kept


def _cross_validated(image: Image) -> Gaussian:
    from .smoothing_criterion import cross_validated_widths

    widths = cross_validated_widths(image)
    return Gaussian([axis.dim for axis in image.axes], np.diag(widths**2))


def _attributes(
    data: xr.DataArray, image: Image, total: Gaussian, steps: int, fill_gaps: bool
) -> dict[str, Any]:
    return {
        "units": units_of(data),
        "standard_name": data.attrs.get("standard_name", ""),
        "long_name": f"smoothed {describe(data)}",
        **total.attrs,
        **({} if image.barrier is None else {"barrier": 1}),
        "periodic": " ".join(str(a.axis.dim) for a in image.grid.values() if a.period),
        "iterations": steps,
        "fill_gaps": int(fill_gaps),
    }


def _stacked(results: list[xr.DataArray], step: Gaussian, kept: list[int]) -> xr.DataArray:
    if "iteration" in results[0].dims:
        raise ValueError("stack adds the dimension 'iteration', which the data have; rename theirs")
    stacked = xr.concat(results, "iteration", coords="minimal", compat="override")
    widths = named_widths(step.dims, step.widths)
    return stacked.assign_coords(
        {name: ("iteration", width * np.sqrt(kept)) for name, width in widths.items()}
        | {"iteration": ("iteration", np.array(kept))}
    )


def _on_mesh(
    data: Any,
    mesh: Any,
    mask: Any,
    size: KernelSize,
    steps: int,
    fill_gaps: bool,
    unused: dict[str, Any],
) -> Any:
    from ..mesh import smooth

    if isinstance(unused["dim"], str) and unused["dim"] == "vertex":
        del unused["dim"]
    for name, value in unused.items():
        if value is not None and value is not False:
            raise ValueError(f"{name} does not work with mesh; leave it out")
    if size.argument == "covariance" or size.is_cv or isinstance(size.value, Mapping):
        raise ValueError(f"{size} does not work with mesh; give one bandwidth or fwhm")
    width = {size.argument: size.value}
    return smooth(mesh, data, **width, mask=mask, iterations=steps, fill_gaps=fill_gaps)
