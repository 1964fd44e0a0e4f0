"""A picture of a fit from `censored.density`."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from .text import label

_LOG_AXIS_RATIO = 300  # between the 95% and the 5% quantile


def density(fit: xr.Dataset, *, log: bool | None = None) -> Figure:
    """Draw the density, survival and hazard, with their intervals if the fit has them.

    Parameters
    ----------
    fit : xarray.Dataset
        The result of `spatialkernel.censored.density`.
    log : bool, optional
        Whether the value axis is logarithmic. By default it is for values that span decades.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> figure = sk.plot.density(sk.censored.density([12, 19, 25, 31, 38, 44, 52, 60]))
    >>> len(figure.axes)
    3
    """
    if not (isinstance(fit, xr.Dataset) and {"density", "survival", "hazard"} <= set(fit)):
        raise TypeError(f"fit is a {type(fit).__name__}; give the result of censored.density")
    fit = fit.sortby("value")
    x, mass = fit["value"].values, fit.attrs.get("mass", 1.0)
    passed = (1 - fit["survival"].values) / mass
    low, high, last = np.interp([0.05, 0.95, 0.98], passed, x)
    log = bool(high > _LOG_AXIS_RATIO * low > 0) if log is None else log
    figure, panels = plt.subplots(3, sharex=True, figsize=(6.4, 7), layout="constrained")
    for panel, name in zip(panels, ("density", "survival", "hazard"), strict=True):
        prefix = "" if name == "density" else f"{name}_"
        panel.plot(x, fit[name], label="estimate")
        if "lower" in fit:
            band = f"{100 * fit.attrs['level']:g}% pointwise interval"
            limits = fit[f"{prefix}lower"], fit[f"{prefix}upper"]
            panel.fill_between(x, *limits, alpha=0.25, linewidth=0, label=band)
        # The extreme tails, where few values lie, do not set the scale.
        bulk = fit[name].where((x >= low) & (x <= high) & (fit[name] > 0))
        if name == "survival":
            panel.set_ylim(0, 1.02)
        elif bulk.count() and log:
            panel.set(yscale="log", ylim=(bulk.min().item() / 10, bulk.max().item() * 10))
        elif bulk.count():
            panel.set_ylim(0, 1.7 * bulk.max().item())
        panel.set_ylabel(label(name, fit[name].attrs.get("units")))
    axis = fit["value"].attrs
    panels[-1].set_xlabel(label(axis.get("long_name", "value"), axis.get("units")))
    panels[-1].set_xscale("log" if log else "linear")
    if last > x[0]:
        panels[-1].set_xlim(None if log else x[0], last)
    if "lower" in fit:
        panels[1].legend(frameon=False)
    panels[0].set_title(_title(fit))
    return figure


def _title(fit: xr.Dataset) -> str:
    if "size" not in fit.attrs:
        return ""
    title = f"{fit.attrs['size']:,} values, {fit.attrs['censored']:,} censored"
    return title if fit.attrs["mass"] == 1 else f"{title}; mass {fit.attrs['mass']:.3g}"
