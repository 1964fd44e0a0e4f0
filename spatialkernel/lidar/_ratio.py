"""The ratio of two channels, with Fieller's interval."""

from collections.abc import Hashable
from dataclasses import replace

import xarray as xr

from .._core.axes import Widths
from .._core.metadata import describe, per
from .._core.units import converts, factor, units_of
from .arrays.fieller import fieller
from .beam import find_beam
from .channel import Background, Bandwidth, Channel, ReturnNoise, on_grid, pair, prepare
from .outputs import as_dataset, described, with_widths
from .quantities import Quantity

_USABLE = 5.0  # standard errors: a weaker denominator leaves a ratio near 1 uncertain by half


def ratio(
    numerator: xr.DataArray,
    denominator: xr.DataArray,
    *,
    station_altitude: Quantity | None = None,
    zenith: Quantity | None = None,
    dim: Hashable | None = None,
    noise: ReturnNoise | tuple[ReturnNoise, ReturnNoise] = None,
    background: Background | tuple[Background, Background] = None,
    bandwidth: Bandwidth = None,
    fwhm: Widths | None = None,
    level: float = 0.95,
) -> xr.Dataset:
    """One return over another, both smoothed alike: depolarisation, or water vapour over nitrogen.

    Parameters
    ----------
    numerator, denominator
        Two returns on one grid, with independent noise. The widths are chosen for the numerator.
    station_altitude, zenith, dim
        As in `geometry`.
    noise, background, bandwidth, fwhm
        As in `dial_concentration`.
    level
        The coverage of the pointwise intervals, which allow for the denominator's noise.

    Returns
    -------
    Dataset
        `ratio`, never negative, with `_stderr`, `_lower` and `_upper`; and `bandwidth_<dim>`. NaN
        where the denominator is within five standard errors of zero, the numerator is
        significantly negative, or the beam is extinguished.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> sky = sk.datasets.sky(100)
    >>> depolarisation = sk.lidar.ratio(sky.cross, sky.co).ratio
    >>> round(float(depolarisation.where(sky.cloud & (sky.range > 7000)).median()), 1)
    0.3
    """
    beam = find_beam(numerator, dim, "numerator", station_altitude, zenith)
    on_grid(numerator, on_grid(denominator, numerator, "denominator"), "numerator")
    noises, backgrounds = pair(noise), pair(background)
    above = prepare(numerator, beam, noises[0], backgrounds[0], level, bandwidth, fwhm)
    below = prepare(denominator, beam, noises[1], backgrounds[1], level)
    what = f"ratio of {describe(numerator)} to {describe(denominator)}"
    return with_widths(divided(above, below, "ratio", what), above.fit)


def divided(
    above: Channel, below: Channel, name: str, what: str, seen: xr.Variable | bool = True
) -> xr.Dataset:
    """The ratio of two channels in the cells `seen`, at the widths of the one above."""
    below = replace(below, widths=above.widths or {"bandwidth": above.fit})
    top, bottom = units_of(above.signal), units_of(below.signal)
    alike = converts(top, bottom)
    attrs = described(name, what, "1" if alike else per(top, bottom) or "1", above.level)
    inputs = {f"top_{k}": v for k, v in above.take("estimate", "upper").items()}
    inputs |= {f"bottom_{k}": v for k, v in below.take("estimate", "upper").items()}
    values = above.each_profile(
        fieller,
        inputs | {"usable": below.lit(_USABLE) & seen},
        dict.fromkeys(attrs, (above.beam.dim, above.dtype)),
        name=name,
        scale=factor(top, bottom) if alike else 1.0,
        z=above.z,
    )
    return as_dataset(above, values, attrs, method="ratio")
