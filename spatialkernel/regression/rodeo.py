"""RODEO: local linear regression with a bandwidth chosen for each cell and dimension."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Literal

import numpy as np
import xarray as xr

from .._core.axes import Dims, Widths, listed, widths_along
from .arrays.ladder import EXACT, FAST, Ladder
from .fitting import combined, regressions
from .inputs import Correlations, Data, Mask, Noise
from .job import WidthRule
from .layout import Layout, is_time, ladder, refuse_wider_than_map, spacing
from .scattered import Bins

PRECISIONS = {"pooled": FAST, "pointwise": EXACT}

# Default widths in cells, by the number of dimensions: (along time, along the others).
_WIDEST = {1: (256, 256), 2: (128, 32), 3: (16, 8)}
_NARROWEST = 0.25
_MAX_RUNGS = 20


def rodeo(
    data: Data,
    dim: Dims = None,
    *,
    noise: Noise = None,
    slope: Dims = None,
    min_bandwidth: Widths | None = None,
    max_bandwidth: Widths | None = None,
    rule: Literal["pooled", "pointwise"] = "pooled",
    level: float = 0.95,
    fill_gaps: bool = False,
    mask: Mask = None,
    period: float | None = None,
    noise_dim: Hashable | None = None,
    correlation: Correlations = None,
    optimize: Literal["value", "slope"] = "value",
    resolution: bool = False,
    grid: Bins = None,
) -> xr.Dataset:
    """Smooth heavily where the data are plain and lightly where they have structure.

    Each cell gets a local linear fit under a Gaussian kernel. Its widths start wide, and shrink
    while that changes the fit by more than the noise explains.

    Parameters
    ----------
    data
        Values on a grid, in memory or lazy, or scattered (see `grid`). The variables of a Dataset
        and the columns of a DataFrame are fitted one by one, and prefix their results' names.
    dim
        One to three dimensions to smooth along. Default: all but bands and lists of names.
    noise
        None to estimate it, its standard deviation (a number or an array), or "poisson" for whole
        counts. Cells that are far noisier than those around them count less.
    slope
        Dimensions along which to give the slope too; per second along time.
    min_bandwidth, max_bandwidth
        Limits on the Gaussian's standard deviation, in coordinate units, for all dimensions or by
        dimension. Default: a quarter of a cell; and, for a curtain, 128 profiles and 32 gates.
    rule
        "pooled" averages the evidence over a neighbourhood. "pointwise" is the published test,
        which is slower and leaves speckle beside edges.
    level
        The coverage of the pointwise intervals, which allow for structure that the fit leaves out.
    fill_gaps
        Whether to estimate missing cells too, within three of the widest widths of data.
    mask
        True where data count; other cells are missing. Quality flags are read by their
        `flag_meanings`, where those say which are good or valid.
    period
        The values wrap round with this period, as velocities fold at twice the Nyquist velocity.
        The estimate lies within half a period of the cell's own value. Values that seem to wrap
        are refused without it; `numpy.inf` says that they do not.
    noise_dim
        A dimension along which the noise is known to be independent.
    correlation
        By dimension, the noise's correlation at lags 1, 2, ... It is otherwise estimated with the
        noise, and taken as zero when the noise is given.
    optimize
        Whether the widths should suit the value, or the one slope that is asked for. For a slope
        the fit is quadratic, which keeps it right at edges, and `resolution` is the slope's.
    resolution
        Also give `resolution_<dim>`, the full width at half maximum of the response to a thin
        layer, away from edges.
    grid
        For scattered data, the bins that carry the result: their number, or by coordinate their
        number or even positions. Data are scattered if this is given, if they are a DataFrame, or
        if `dim` names several coordinates of one dimension.

    Returns
    -------
    Dataset
        `estimate`, `stderr`, `lower`, `upper`, `noise` and `bandwidth_<dim>`; for each slope
        `slope_<dim>`, `slope_<dim>_stderr`, `slope_<dim>_lower` and `slope_<dim>_upper`.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> scene = sk.datasets.curtain(400, 150)
    >>> fit = scene.signal.kernel.rodeo(slope="range")
    >>> bool((fit.estimate - scene.truth).std() < (scene.signal - scene.truth).std() / 2)
    True
    """
    if optimize != "value" and (optimize, rule, len(listed(slope))) != ("slope", "pooled", 1):
        raise ValueError(
            f"optimize={optimize!r} must be 'value', or 'slope' with one slope and the pooled rule"
        )
    fits = {}
    for regression in regressions(
        data,
        dim,
        slope=slope,
        noise=noise,
        noise_dim=noise_dim,
        correlation=correlation,
        mask=mask,
        period=period,
        level=level,
        fill_gaps=fill_gaps,
        grid=grid,
    ):
        ladders = adaptive_ladders(regression.layout, min_bandwidth, max_bandwidth, rule)
        aim = next(iter(regression.slopes.values())) if optimize == "slope" else None
        found = regression.fit(WidthRule(rule, ladders, aim=aim), degree=1 if aim is None else 2)
        if resolution:  # a quadratic's slope is as sharp as a line's
            found |= regression.resolutions(found, degree=1)
        fits[regression] = regression.dataset(found, method="rodeo", rule=rule, optimize=optimize)
    return combined(data, fits)


def adaptive_ladders(
    layout: Layout, narrowest: Widths | None, widest: Widths | None, rule: str
) -> list[Ladder]:
    """Along each axis, widths that halve, or nearly, from the widest to the narrowest."""
    if rule not in PRECISIONS:
        raise ValueError(f"rule={rule!r} is unknown; choose from {list(PRECISIONS)}")
    read = partial(widths_along, layout.data, layout.axes)
    refuse_wider_than_map(layout, narrowest, "min_bandwidth")
    lows = {} if narrowest is None else read(narrowest, "min_bandwidth")
    highs = {} if widest is None else read(widest, "max_bandwidth")
    count = max(sum(len(axis.positions) > 1 for axis in layout.axes), 1)
    found = []
    for axis in layout.axes:
        cell = spacing(axis)
        high = highs.get(axis.dim) or max(
            _WIDEST[count][not is_time(axis)] * cell, lows.get(axis.dim, 0)
        )
        low = lows.get(axis.dim, min(_NARROWEST * cell, high))
        if not 1 <= high / low <= 2 ** (_MAX_RUNGS - 1):
            raise ValueError(
                f"along {axis.dim!r}, max_bandwidth ({high:g}) must be 1 to "
                f"{2 ** (_MAX_RUNGS - 1)} times min_bandwidth ({low:g})"
            )
        rungs = math.ceil(math.log2(high / low) - 1e-3) + 1
        found.append(ladder(axis, np.geomspace(high, low, rungs).tolist(), PRECISIONS[rule]))
    return found
