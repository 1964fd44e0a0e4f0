"""Pictures of a curtain and its fit."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colors, dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._labels.axes import Axis, find_axes, resolve_dim
from .._labels.metadata import describe
from .text import label, literal

_MOST_CELLS = 1500  # along one side of a panel
_GAP = 3  # a step of this many usual ones is left blank


def curtain(data: xr.DataArray, fit: xr.Dataset) -> Figure:
    """The data, their estimate, any slopes, and the bandwidth maps.

    Parameters
    ----------
    data, fit
        An array, and the result of `rodeo` or `local_polynomial` on it. Long axes are thinned
        before anything is computed. Of further dimensions, the middle slice is shown.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> signal = sk.datasets.curtain(200, 100).signal
    >>> figure = sk.plot.curtain(signal, signal.kernel.rodeo())
    """
    maps = [str(name) for name in fit if str(name).startswith("bandwidth_")]
    if "estimate" not in fit or not maps:
        raise ValueError(f"fit holds {list(fit)}; give the result of rodeo on one variable")
    slopes = [name for name in fit if f"{name}_stderr" in fit]
    dims = [resolve_dim(data, name.removeprefix("bandwidth_"), "fit") for name in maps]
    dims = [dim for dim in dims if data.sizes[dim] > 1][:2] or dims[:1]
    needed = ["estimate", *slopes, *maps] + (["lower", "upper"] if len(dims) == 1 else [])
    shown, axes, title = _visible(fit[needed].assign(data=data.variable), dims)
    names = ["estimate", *slopes, *maps] if len(dims) == 1 else ["data", "estimate", *slopes, *maps]
    figure = Figure(figsize=(11, 0.6 + 2.2 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), sharex=True)
    for panel, name in zip(panels, names, strict=True):
        (_draw_line if len(dims) == 1 else _draw_map)(panel, shown, str(name), axes)
        panel.set_title(literal(str(name).replace("_", " ")), loc="left", fontsize="medium")
    label_axis(panels[-1], shown, axes[0])
    figure.suptitle(literal(describe(data)[:90] + title))
    return figure


def label_axis(panel: Axes, source: xr.Dataset | xr.DataArray, axis: Axis) -> None:
    """Name the horizontal axis, which holds `coordinates`."""
    if _is_date(source, axis):
        locator = dates.AutoDateLocator()
        panel.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    panel.set_xlabel(label(axis.name, "" if _is_date(source, axis) else axis.units))


def coordinates(source: xr.Dataset | xr.DataArray, axis: Axis) -> Any:
    """An axis's sorted positions as matplotlib takes them."""
    if _is_date(source, axis):
        return dates.date2num(np.datetime64("1970-01-01")) + (axis.origin + axis.positions) / 86400
    return axis.positions


def diverging(values: Any) -> colors.Normalize:
    size = np.abs(values[np.isfinite(values) & (values != 0)])
    low, high = np.percentile(size, [70, 99.5]) if size.size else (1, 1)
    return colors.AsinhNorm(low, -high, high) if high > 30 * low else colors.CenteredNorm(0, high)


def _is_date(source: xr.Dataset | xr.DataArray, axis: Axis) -> bool:
    return axis.name in source.coords and source[axis.name].dtype.kind == "M"


def _visible(fields: xr.Dataset, dims: Sequence[Hashable]) -> tuple[xr.Dataset, list[Axis], str]:
    """The cells to draw, loaded and sorted, with their axes and the name of their slice."""
    middle = {dim: size // 2 for dim, size in fields.sizes.items() if dim not in dims}
    where = [f", {d} {fields[d].values[k]}" for d, k in middle.items() if fields.sizes[d] > 1]
    steps = {dim: -(-fields.sizes[dim] // _MOST_CELLS) for dim in dims}
    fields = fields.isel(middle | {dim: slice(None, None, step) for dim, step in steps.items()})
    fields = fields.map(xr.DataArray.compute, keep_attrs=True).transpose(*dims, ...)
    axes = find_axes(fields["estimate"], dims)
    return fields.isel({axis.dim: axis.order for axis in axes}), axes, "".join(where)


def _draw_line(panel: Axes, shown: xr.Dataset, name: str, axes: Sequence[Axis]) -> None:
    x = coordinates(shown, axes[0])
    if name == "estimate":
        panel.plot(x, shown["data"], ".", color="0.7", markersize=2)
        panel.fill_between(x, shown["lower"], shown["upper"], alpha=0.3, linewidth=0)
    panel.plot(x, shown[name])
    panel.set_yscale("log" if name.startswith("bandwidth_") else "linear")
    panel.set_ylabel(literal(shown[name].attrs.get("units", "")))


def _draw_map(panel: Axes, shown: xr.Dataset, name: str, axes: Sequence[Axis]) -> None:
    values = shown[name].values.astype(float)
    if name.startswith("bandwidth_"):
        widths = np.ravel(shown[name].attrs.get("widths", 1))
        norm, palette = colors.LogNorm(0.99 * widths.min(), 1.01 * widths.max()), "cividis"
    elif name.startswith("slope_"):
        norm, palette = diverging(values), "RdBu_r"
    else:
        norm, palette = _signal_scale(shown["estimate"].values), "viridis"
        values = np.where(np.isfinite(values), np.maximum(values, norm.vmin or 0), np.nan)
    edges = [_edges(coordinates(shown, axis)) for axis in axes]
    for k, (_, gaps) in enumerate(edges):
        values = np.insert(values, gaps, np.nan, axis=k)
    mesh = panel.pcolorfast(edges[0][0], edges[1][0], values.T, norm=norm, cmap=palette)
    panel.set_facecolor("0.85")
    panel.set_ylabel(label(axes[1].name, axes[1].units))
    bar = panel.figure.colorbar(mesh, pad=0.01, label=literal(shown[name].attrs.get("units", "")))
    if isinstance(norm, colors.AsinhNorm):  # its own ticks crowd round zero
        bar.set_ticks(norm.inverse(np.linspace(0.05, 0.95, 5)))
        bar.formatter = ticker.FuncFormatter(lambda x, _: f"{x * (abs(x) > 1e-9 * norm.vmax):.1g}")
        bar.minorticks_off()


def _signal_scale(estimate: Any) -> colors.Normalize:
    """Logarithmic where the signal spans decades, as backscatter with clouds does."""
    finite = estimate[np.isfinite(estimate)]
    if not finite.size or finite.min() == finite.max():
        centre = finite[0] if finite.size else 0
        return colors.Normalize(centre - (abs(centre) or 1), centre + (abs(centre) or 1))
    low, middle, high = np.percentile(finite, [0.5, 50, 99.9])
    if high > 20 * abs(middle) and high > -2 * low and (finite > 0).mean() > 0.05:
        return colors.LogNorm(max(np.percentile(finite[finite > 0], 5), 1e-5 * high), high)
    return colors.Normalize(*((low, high) if low < high else (finite.min(), finite.max())))


def _edges(centres: Any) -> tuple[Any, Any]:
    """Cell edges with a blank cell in each gap, and the indices before which the blanks go."""
    steps = np.diff(centres)
    usual = np.median(steps[steps > 0]) if steps.any() else 1.0
    gaps = np.flatnonzero(steps > _GAP * usual)
    inner = np.where(steps > _GAP * usual, centres[:-1] + usual / 2, centres[:-1] + steps / 2)
    inner = np.insert(inner, gaps + 1, centres[gaps + 1] - usual / 2)
    return np.concatenate([[centres[0] - usual / 2], inner, [centres[-1] + usual / 2]]), gaps + 1
