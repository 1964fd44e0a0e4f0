"""Fits along the bandwidth, with a SiZer map of where their slopes are significant."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .._core.axes import Dims, Width
from .arrays.ladder import FINE, Ladder
from .arrays.significance import slope_thresholds
from .families import MAX_MEMBERS, family_of
from .fitting import Regression, combined, regressions
from .inputs import Correlations, Data, Mask, Noise
from .job import WidthRule
from .layout import Layout, ladder, spacing
from .local_polynomial import fixed_ladders

SIZER = {"falling": -1, "neither": 0, "rising": 1, "too_little_data": 2}

_DEFAULT_CELLS = 2 ** np.arange(0, 5.1, 0.5)
_ENOUGH_DATA = 5  # independent values under the kernel


def scale_space(
    data: Data,
    bandwidth: Sequence[Width] | Mapping[Any, Any] | None = None,
    dim: Dims = None,
    *,
    fwhm: Sequence[Width] | Mapping[Any, Any] | None = None,
    slope: Hashable | None = None,
    noise: Noise = None,
    level: float = 0.95,
    mask: Mask = None,
    period: float | None = None,
    noise_dim: Hashable | None = None,
    correlation: Correlations = None,
) -> xr.Dataset:
    """Local linear fits at a series of bandwidths, and where their slopes are significant.

    Parameters
    ----------
    data, dim, noise, mask, period, noise_dim, correlation
        As in `rodeo`.
    bandwidth
        A list of widths in coordinate units; or, by dimension, such a list or one width for the
        whole family. Default: eleven widths from 1 to 32 cells.
    fwhm
        The same as full widths at half maximum, in place of `bandwidth`.
    slope
        The dimension whose slope is tested. Default: the last smoothed one that is not time.
    level
        On pure noise, the whole map (all cells and widths of one batch item) is free of features
        with at least this probability.

    Returns
    -------
    Dataset
        Along a new dimension `bandwidth`, the width along `slope`: `estimate`, `stderr`,
        `slope_<dim>`, `slope_<dim>_stderr`, and `sizer`, which is 1 where the slope is
        significantly rising, -1 where falling, 0 where neither, and 2 where data are too few.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> profile = sk.datasets.curtain(1, 300).signal[0]
    >>> family = profile.kernel.scale_space([60, 120, 240])
    >>> int(family.sizer.sel(bandwidth=120, range=1020))
    -1
    """
    if bandwidth is not None and fwhm is not None:
        raise ValueError("give only one of bandwidth and fwhm")
    argument, sizes = ("bandwidth", bandwidth) if fwhm is None else ("fwhm", fwhm)
    named = list(sizes) if isinstance(sizes, Mapping) and dim is None else dim
    fits = {}
    for regression in regressions(
        data,
        named,
        noise=noise,
        noise_dim=noise_dim,
        correlation=correlation,
        mask=mask,
        period=period,
        level=level,
    ):
        ladders = _family(regression.layout, sizes, argument)
        fits[regression] = _tested(
            regression, ladders, regression.layout.names[-1] if slope is None else slope
        )
    return combined(data, fits)


def _tested(regression: Regression, ladders: Sequence[Ladder], slope: Hashable) -> xr.Dataset:
    layout = regression.layout
    regression.slopes = layout.slopes([slope])
    axis, positions = regression.slopes[slope], [axis.positions for axis in layout.axes]
    names = ["estimate", "stderr", "noise", f"slope_{slope}", f"slope_{slope}_stderr"]
    family = family_of(regression, WidthRule("rungs", ladders), names, "bandwidth")
    limits = slope_thresholds(ladders, positions, axis, regression.noise, regression.level)
    family["sizer"] = _sizer(limits, *(family[key] for key in names[1:]))
    coords = {
        f"bandwidth_{label}": ("bandwidth", list(own.widths), {"units": along.units or "1"})
        for label, along, own in zip(layout.names, layout.axes, ladders, strict=True)
    }
    coords["bandwidth"] = list(coords.values())[axis]
    coords["threshold"] = ("bandwidth", limits.tolist(), {"long_name": "critical |slope| / stderr"})
    return regression.dataset(family, method="scale_space").assign_coords(coords)


def _family(layout: Layout, bandwidth: Any, argument: str) -> list[Ladder]:
    if bandwidth is None:
        return [
            ladder(axis, (spacing(axis) * _DEFAULT_CELLS).tolist(), FINE) for axis in layout.axes
        ]
    by_dim = bandwidth if isinstance(bandwidth, Mapping) else dict.fromkeys(layout.names, bandwidth)
    counts = {len(widths) for widths in by_dim.values() if np.ndim(widths)}
    if len(counts) != 1 or not 0 < max(counts) <= MAX_MEMBERS:
        raise ValueError(
            f"{argument}={bandwidth!r} must list 1 to {MAX_MEMBERS} widths, in lists of one length"
        )
    members = [
        {dim: w[k] if np.ndim(w) else w for dim, w in by_dim.items()} for k in range(max(counts))
    ]
    return fixed_ladders(layout, members, argument)


def _sizer(
    limits: Any,
    stderr: xr.Variable,
    noise: xr.Variable,
    slope: xr.Variable,
    slope_stderr: xr.Variable,
) -> xr.Variable:
    significant = abs(slope) > slope_stderr * xr.Variable("bandwidth", limits.astype(slope.dtype))
    codes = (significant & (slope > 0)).astype("int8") - (significant & (slope < 0)).astype("int8")
    enough = (stderr * _ENOUGH_DATA**0.5 <= noise) | (noise == 0)
    codes = codes.where(enough & slope_stderr.notnull(), np.int8(SIZER["too_little_data"]))
    attrs = {
        "long_name": f"significance of the {slope.attrs['long_name']}",
        "flag_values": list(SIZER.values()),
        "flag_meanings": " ".join(SIZER),
    }
    return xr.Variable(codes.dims, codes.data, attrs, slope.encoding)
