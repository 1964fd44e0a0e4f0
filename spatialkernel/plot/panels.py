"""Panels on the axes of a curtain: dates, uneven cells and gaps."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colors, dates
from matplotlib.axes import Axes

from .._core.arrays.constants import DAY
from .._core.axes import Axis, find_axes
from .text import label

_MOST_CELLS = 1500  # along one side of a panel
_DECADES = 10  # a scale whose ends are further apart than this is logarithmic
_GAP = 3  # a step of this many usual ones is left blank


def draw_cells(
    panel: Axes, source: xr.Dataset, values: Any, axes: Sequence[Axis], **style: Any
) -> Any:
    """Colour the cells of two axes, the first one across; gaps and missing cells stay grey."""
    edges = [_edges(coordinates(source, axis)) for axis in axes]
    for k, (_, gaps) in enumerate(edges):
        values = np.insert(np.asarray(values, float), gaps, np.nan, axis=k)
    panel.set_facecolor("0.85")
    panel.set_ylabel(label(axes[1].name, axes[1].units))
    return panel.pcolorfast(edges[0][0], edges[1][0], values.T, **style)


def label_axis(panel: Axes, source: xr.Dataset | xr.DataArray, axis: Axis) -> None:
    """Name the horizontal axis, which holds `coordinates`."""
    if _is_date(source, axis):
        locator = dates.AutoDateLocator()
        panel.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    panel.set_xlabel(label(axis.name, "" if _is_date(source, axis) else axis.units))


def coordinates(source: xr.Dataset | xr.DataArray, axis: Axis) -> Any:
    """An axis's sorted positions as matplotlib takes them."""
    if _is_date(source, axis):
        return dates.date2num(np.datetime64("1970-01-01")) + (axis.origin + axis.positions) / DAY
    return axis.positions


def _is_date(source: xr.Dataset | xr.DataArray, axis: Axis) -> bool:
    return axis.name in source.coords and source[axis.name].dtype.kind == "M"


def visible(
    fields: xr.Dataset, dims: Sequence[Hashable], whole: Hashable = None
) -> tuple[xr.Dataset, list[Axis], str]:
    """The cells to draw, loaded and sorted, with their axes and the name of their slice."""
    middle = {dim: size // 2 for dim, size in fields.sizes.items() if dim not in (*dims, whole)}
    where = [f", {d} {fields[d].values[k]}" for d, k in middle.items() if fields.sizes[d] > 1]
    steps = {dim: -(-fields.sizes[dim] // _MOST_CELLS) for dim in dims}
    fields = fields.isel(middle | {dim: slice(None, None, step) for dim, step in steps.items()})
    fields = fields.compute().transpose(*dims, ...)
    axes = find_axes(fields["estimate"], dims)
    return fields.isel({axis.dim: axis.order for axis in axes}), axes, "".join(where)


def _edges(centres: Any) -> tuple[Any, Any]:
    """Cell edges with a blank cell in each gap, and the indices before which the blanks go."""
    steps = np.diff(centres)
    usual = np.median(steps[steps > 0]) if steps.any() else 1.0
    gaps = np.flatnonzero(steps > _GAP * usual)
    inner = np.where(steps > _GAP * usual, centres[:-1] + usual / 2, centres[:-1] + steps / 2)
    inner = np.insert(inner, gaps + 1, centres[gaps + 1] - usual / 2)
    return np.concatenate([[centres[0] - usual / 2], inner, [centres[-1] + usual / 2]]), gaps + 1


def signal_scale(estimate: Any, limits: Sequence[float] | None = None) -> colors.Normalize:
    """Logarithmic where the signal spans decades, as backscatter with clouds does.

    The ends are percentiles, so that neither spikes nor the noise of empty air set them.
    """
    finite = estimate[np.isfinite(estimate)]
    if limits is not None:
        low, high = limits
        return (colors.LogNorm if 0 < _DECADES * low < high else colors.Normalize)(low, high)
    if not finite.size or finite.min() == finite.max():
        centre = finite[0] if finite.size else 0
        return colors.Normalize(centre - (abs(centre) or 1), centre + (abs(centre) or 1))
    least, low, middle, high = np.percentile(finite, [0.5, 5, 50, 99.7])
    if high > _DECADES * abs(middle) and high > -3 * low and (finite > 0).mean() > 0.05:
        return colors.LogNorm(max(np.percentile(finite[finite > 0], 10), 1e-4 * high), high)
    return colors.Normalize(*((least, high) if least < high else (finite.min(), finite.max())))
