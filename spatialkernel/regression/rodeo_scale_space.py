"""RODEO fits along the assumed noise level."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from .._core.axes import Dims, Widths
from .families import MAX_MEMBERS, family_of
from .fitting import combined, regressions
from .inputs import Correlations, Data, Mask, Noise
from .job import WidthRule
from .outputs import named_outputs
from .rodeo import adaptive_ladders

_DEFAULT_NOISE_LEVELS = 2 ** np.arange(0, 4.6, 0.5)


def rodeo_scale_space(
    data: Data,
    noise_levels: Sequence[float] | None = None,
    dim: Dims = None,
    *,
    slope: Dims = None,
    noise: Noise = None,
    min_bandwidth: Widths | None = None,
    max_bandwidth: Widths | None = None,
    fill_gaps: bool = False,
    mask: Mask = None,
    period: float | None = None,
    noise_dim: Hashable | None = None,
    correlation: Correlations = None,
) -> xr.Dataset:
    """The generalised scale space: RODEO fits that assume more and more noise.

    A feature that survives to noise level 4 would stand out of four times the noise.

    Parameters
    ----------
    noise_levels
        Factors on the noise's standard deviation. Default: ten from 1 to 23; at 1 the fit is
        that of `rodeo`.
    data, dim, slope, min_bandwidth, max_bandwidth, fill_gaps, mask, period
        As in `rodeo`.
    noise, noise_dim, correlation
        As in `rodeo`.

    Returns
    -------
    Dataset
        Along a new dimension `noise_level`: `estimate`, `bandwidth_<dim>` and any `slope_<dim>`.
        `noise` is the actual noise.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> family = sk.datasets.curtain(200, 100).signal.kernel.rodeo_scale_space([1, 8])
    >>> mean_width = family.bandwidth_range.mean(["time", "range"])
    >>> bool(mean_width[1] > mean_width[0])
    True
    """
    factors = np.asarray(_DEFAULT_NOISE_LEVELS if noise_levels is None else noise_levels, float)
    if (
        factors.ndim != 1
        or not 0 < len(factors) <= MAX_MEMBERS
        or not all(0 < f < np.inf for f in factors)
    ):
        raise ValueError(
            f"noise_levels={noise_levels!r} must list 1 to {MAX_MEMBERS} positive factors"
        )
    level, fits = ("noise_level", factors, {"long_name": "assumed noise over actual noise"}), {}
    for regression in regressions(
        data,
        dim,
        slope=slope,
        noise=noise,
        noise_dim=noise_dim,
        correlation=correlation,
        mask=mask,
        period=period,
        fill_gaps=fill_gaps,
    ):
        ladders = adaptive_ladders(regression.layout, min_bandwidth, max_bandwidth, "pooled")
        names = list(named_outputs(regression.layout, regression.slopes, ("estimate",)))
        family = family_of(
            regression, WidthRule("pooled", ladders, factors.tolist()), names, "noise_level"
        )
        fit = regression.dataset(family, method="rodeo_scale_space")
        fits[regression] = fit.assign_coords(noise_level=level)
    return combined(data, fits)
