"""A picture of the curve from which a bandwidth is chosen."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from .text import label

_LOG_AXIS_RATIO = 20  # between the largest and the smallest value


def criterion(curve: xr.DataArray) -> Figure:
    """Draw a criterion against the bandwidth, and mark the chosen width.

    Parameters
    ----------
    curve : xarray.DataArray
        Along ``bandwidth``, with the chosen width in ``attrs["bandwidth"]``, such as the result
        of `spatialkernel.smoothing_criterion`.

    Examples
    --------
    >>> import spatialkernel as sk, xarray as xr
    >>> curve = xr.DataArray([5, 3, 4], {"bandwidth": [1, 2, 4]}, attrs={"bandwidth": 2})
    >>> sk.plot.criterion(curve).axes[0].get_xscale()
    'log'
    """
    if not isinstance(curve, xr.DataArray) or curve.dims != ("bandwidth",):
        found = f"along {curve.dims}" if isinstance(curve, xr.DataArray) else type(curve).__name__
        raise TypeError(f"curve is {found}; give a DataArray along 'bandwidth'")
    curve = curve.sortby("bandwidth")
    widths, units = curve["bandwidth"].values, curve["bandwidth"].attrs.get("units", "")
    figure, panel = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
    panel.plot(widths, curve.values, marker=".")
    if "bandwidth" in curve.attrs:
        chosen = label(f"chosen: {curve.attrs['bandwidth']:.4g} {units}".strip())
        panel.axvline(curve.attrs["bandwidth"], color="C3", linestyle="--", label=chosen)
        panel.legend(frameon=False)
    finite = curve.values[np.isfinite(curve.values)]
    if finite.size and finite.max() > _LOG_AXIS_RATIO * finite.min() > 0:
        panel.set_yscale("log")
    panel.set_xscale("log")
    if widths.size and widths[-1] < 1000 * widths[0]:
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.set_xlabel(label("bandwidth", units))
    panel.set_ylabel(label(curve.name or "criterion", curve.attrs.get("units")))
    panel.set_title(label(curve.attrs.get("long_name", "")), fontsize="medium", wrap=True)
    return figure
