"""A picture of an unfolded size distribution."""

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .text import label


def size_distribution(fit: xr.Dataset) -> Figure:
    """Draw the distributions by number and by volume with their bands, and the cumulative curves.

    Parameters
    ----------
    fit : xarray.Dataset
        A result of `spatialkernel.stereology`, along `radius` or `diameter`.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> spheres = sk.datasets.random_spheres(np.random.default_rng(0).gamma(16, 0.5, 5000))
    >>> fit = sk.stereology.unfold_sections(radii=spheres.sections()[0])
    >>> len(sk.plot.size_distribution(fit).axes)
    3
    """
    if not isinstance(fit, xr.Dataset) or "volume_density" not in fit:
        raise TypeError(f"fit is a {type(fit).__name__} without sizes; give a result of unfolding")
    (size,) = fit["density"].dims
    fit = fit.sortby(size)
    count = 2 + ("cdf" in fit)
    figure, panels = plt.subplots(
        1, count, figsize=(4.2 * count, 3.8), sharex=True, layout="constrained"
    )
    _draw(panels[0], fit, "intensity" if "intensity" in fit else "density", "", "C0")
    _draw(panels[1], fit, "volume_density", "volume_density_", "C1")
    panels[0].set_title("By number")
    panels[1].set_title("By volume")
    if "cdf" in fit:
        panels[2].plot(fit[size], fit["cdf"], label="by number")
        panels[2].plot(fit[size], fit["volume_cdf"], label="by volume")
        panels[2].set(title="Cumulative", ylabel="share of smaller spheres", ylim=(0, 1.02))
    # A lone giant must not squeeze the rest into a corner.
    right = min(float(fit[size].max()), 2 * fit.attrs["band_range"][1])
    for panel in panels:
        panel.set_xlabel(label(f"sphere {size}", fit[size].attrs.get("units")))
        panel.set_xlim(float(fit[size].min()), right)
        panel.legend(frameon=False)
    return figure


def _draw(panel: Axes, fit: xr.Dataset, name: str, prefix: str, colour: str) -> None:
    curve = fit[name]
    size = fit[curve.dims[0]]
    panel.plot(size, curve, color=colour, label="estimate")
    if f"{prefix}lower" in fit:
        band = f"{100 * fit.attrs['level']:g}% simultaneous band"
        lower, upper = fit[f"{prefix}lower"], fit[f"{prefix}upper"]
        panel.fill_between(size, lower, upper, color=colour, alpha=0.25, linewidth=0, label=band)
    panel.set_ylabel(label(name.replace("_", " "), curve.attrs.get("units")))
    panel.set_ylim(min(float(curve.min()), 0), 1.15 * panel.get_ylim()[1])
