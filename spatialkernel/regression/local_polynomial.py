"""Local polynomial regression with given bandwidths."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays.constants import FWHM_PER_BANDWIDTH
from .._core.axes import Dims, Widths, listed, widths_along
from .._core.widths import named_widths
from .arrays.ladder import FINE, Ladder
from .fitting import combined, regressions
from .inputs import Correlations, Data, Mask, Noise
from .job import WidthRule
from .layout import Layout, ladder, refuse_wider_than_map
from .rodeo import PRECISIONS
from .scattered import Bins

_MAP = "bandwidth_"


def local_polynomial(
    data: Data,
    bandwidth: Widths | xr.Dataset | None = None,
    dim: Dims = None,
    *,
    fwhm: Widths | None = None,
    degree: int = 1,
    slope: Dims = None,
    noise: Noise = None,
    level: float = 0.95,
    fill_gaps: bool = False,
    mask: Mask = None,
    period: float | None = None,
    noise_dim: Hashable | None = None,
    correlation: Correlations = None,
    resolution: bool = False,
    grid: Bins = None,
) -> xr.Dataset:
    """Fit a polynomial at each cell, by least squares under a Gaussian kernel.

    Parameters
    ----------
    data
        Values on a grid, in memory or lazy, or scattered, as in `rodeo`.
    bandwidth
        The Gaussian's standard deviation in coordinate units: one for all dimensions, or a
        mapping by dimension. Or an earlier fit on the same grid, whose bandwidth maps are reused
        so that the two results have the same resolution; a cell that it left missing stays so.
    dim
        One to three dimensions to smooth along. Default: those that `bandwidth` names, or all.
    fwhm
        The full width at half maximum, in place of `bandwidth`.
    degree
        The polynomial's total degree: 0, 1 or 2. Slopes need at least 1.
    slope, noise, fill_gaps, mask, period, noise_dim, correlation, resolution, grid
        As in `rodeo`.
    level
        The coverage of the pointwise intervals. They hold the truth *as smoothed by the kernel*.

    Returns
    -------
    Dataset
        The variables of `rodeo`.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> signal = sk.datasets.curtain(200, 100).signal
    >>> fit = signal.kernel.local_polynomial({"time": "2min", "range": 150}, slope="range")
    >>> fit.slope_range.units
    'm-1 sr-1 m-1'
    """
    if degree not in (0, 1, 2):
        raise ValueError(f"degree={degree!r} must be 0, 1 or 2")
    if degree == 0 and listed(slope):
        raise ValueError(f"slope={slope!r} needs degree=1 or 2, not 0")
    if (bandwidth is None) == (fwhm is None):
        raise ValueError("give exactly one of bandwidth and fwhm")
    size, earlier = fwhm if bandwidth is None else bandwidth, isinstance(bandwidth, xr.Dataset)
    fits = {}
    for regression in regressions(
        data,
        _named_dims(size) if dim is None else dim,
        slope=slope,
        noise=noise,
        noise_dim=noise_dim,
        correlation=correlation,
        mask=mask,
        period=period,
        level=level,
        fill_gaps=fill_gaps,
        grid=grid,
        widths=None if earlier else size,
        is_fwhm=fwhm is not None,
    ):
        layout, settings = (
            regression.layout,
            dict[str, Any](method="local_polynomial", degree=degree),
        )
        if isinstance(bandwidth, xr.Dataset):
            settings["rule"] = bandwidth.attrs.get("rule", "fixed")
            ladders, maps = _reused(layout, _maps(bandwidth, regression.name), settings["rule"])
            found = regression.fit(WidthRule("maps", ladders), degree, maps)
        else:
            ladders = fixed_ladders(layout, [size], "bandwidth" if fwhm is None else "fwhm")
            settings |= named_widths(layout.names, [own.widths[0] for own in ladders])
            found = regression.fit(WidthRule("rungs", ladders), degree)
        if resolution:
            found |= regression.resolutions(found, degree)
        fits[regression] = regression.dataset(found, **settings)
    return combined(data, fits)


def fixed_ladders(layout: Layout, family: list[Any], argument: str) -> list[Ladder]:
    """Along each axis, the width of each member of a family of bandwidths or of `fwhm`s."""
    members = [widths_along(layout.data, layout.axes, widths, argument) for widths in family]
    for widths, member in zip(family, members, strict=True):
        _require_all(layout, member)
        refuse_wider_than_map(layout, widths, argument)
    divisor = FWHM_PER_BANDWIDTH if argument == "fwhm" else 1
    return [ladder(a, [member[a.dim] / divisor for member in members], FINE) for a in layout.axes]


def _named_dims(bandwidth: Any) -> list[Hashable] | None:
    if isinstance(bandwidth, xr.Dataset):
        maps = (str(name) for name, array in bandwidth.items() if "widths" in array.attrs)
        return list(dict.fromkeys(name.rpartition(_MAP)[2] for name in maps)) or None
    return list(bandwidth) if isinstance(bandwidth, Mapping) else None


def _maps(fit: xr.Dataset, variable: Hashable) -> Any:
    """An earlier fit's bandwidth maps by dimension; a Dataset's fit has them for each variable."""
    for prefix in (f"{variable}_{_MAP}", _MAP):
        names = [str(name) for name in fit if str(name).startswith(prefix)]
        if names and all("widths" in fit[name].attrs for name in names):
            return {name.removeprefix(prefix): fit[name] for name in names}
    raise ValueError(
        f"bandwidth is a Dataset of {list(fit)}; give a result of rodeo or local_polynomial, "
        "with the attributes of its bandwidth maps kept"
    )


def _reused(layout: Layout, maps: Any, rule: Any) -> tuple[list[Ladder], list[Any]]:
    by_dim = {layout.axes[layout.index(name, "bandwidth")].dim: m for name, m in maps.items()}
    _require_all(layout, by_dim)
    ladders = [
        ladder(axis, np.ravel(by_dim[axis.dim].widths).tolist(), PRECISIONS.get(rule, FINE))
        for axis in layout.axes
    ]
    return ladders, [layout.beside(by_dim[axis.dim], "bandwidth") for axis in layout.axes]


def _require_all(layout: Layout, by_dim: Mapping[Hashable, Any]) -> None:
    lacking = [axis.dim for axis in layout.axes if axis.dim not in by_dim]
    if lacking:
        raise ValueError(f"bandwidth has no width for {lacking}; give one, or leave it out of dim")
