"""Each point's own bandwidth."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from .._core.arrays import Array
from .arguments import AxisWidths, Column, CrsLike, Points, WindowLike
from .bandwidth.smoothing import choose_smoothing
from .blocks import PointBlock
from .estimators import RUNGS_AN_OCTAVE
from .inputs.patterns import read_pattern
from .inputs.study import Study
from .labels import labelled
from .layout import Layout


def adaptive_bandwidths(
    points: Points,
    bandwidth: AxisWidths = "auto",
    *,
    fwhm: AxisWidths | None = None,
    window: WindowLike | None = None,
    weights: Column | None = None,
    crs: CrsLike | None = None,
    x: Hashable = "x",
    y: Hashable | None = "y",
    z: Hashable | None = None,
    time: Hashable | None = None,
    points_crs: CrsLike | None = None,
) -> xr.DataArray:
    """Abramson's width for each point, as ``intensity(adaptive=True)`` uses it. This computes.

    A width is inversely proportional to the square root of the fixed-width intensity at its
    point. The widths have the geometric mean `bandwidth`, and are then trimmed at five times that.

    Parameters
    ----------
    points, bandwidth, fwhm, window, weights, crs, x, y, z, time, points_crs
        As for `intensity`.

    Returns
    -------
    DataArray
        Along ``point``: the standard deviation along the first axis, NaN for points left out.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> sk.adaptive_bandwidths([0, 0, 0, 0, 50], 1, window=(-50, 99)).values.round(2).tolist()
    [0.87, 0.87, 0.87, 0.87, 1.74]
    """
    axes = {"x": x, "y": y, "z": z, "time": time}
    pattern = read_pattern(points, axes, points_crs, weight=weights)
    study = Study(pattern, window, crs)
    smoothing = choose_smoothing(study, bandwidth, fwhm=fwhm, adaptive=True)
    blocks = study.blocks.map(_widths, smoothing.deviations[0], pattern.dtype)
    widths = Layout(study, at="points").along_points(blocks, ("bandwidth",))["bandwidth"][0]
    attrs = smoothing.attrs | {"long_name": "adaptive bandwidth", "units": study.space.units[0]}
    return labelled(widths, "bandwidth", attrs)


def _widths(block: PointBlock, mean: float, dtype: Any) -> Array:
    widths = mean * 2 ** (block.columns["rung"] / RUNGS_AN_OCTAVE)
    return block.by_row(widths[None, None].astype(dtype))
