"""Pictures of maps made from points."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from .._core.arrays.constants import DAY
from .._core.metadata import describe
from ..points.cells import MapStack, read_maps
from .text import label, literal

_MOST_PANELS = 24
_MOST_PIXELS = 1500  # along a side
_FADING = (0.45, 0.85)  # standard errors of the log risk
_SHOWN_UNITS = {"m-2": ("km-2", 1e6), "s-1": ("day-1", DAY)}
_PEAKED = 30  # the greatest value over the mean, past which colours follow the square root


def intensity(
    raster: xr.DataArray | xr.Dataset,
    *,
    hotspots: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a map of intensity or of smoothed marks, with its window.

    Per m² is shown per km², and per second per day. Marks fade where they rest on few points.

    Parameters
    ----------
    raster : DataArray or Dataset
        Each category or time gets a panel, on one scale; of many, 24 evenly spaced ones do.
    hotspots : GeoDataFrame, optional
        From `spatialkernel.hotspots`, to outline.
    ax : matplotlib.axes.Axes, optional
        Draw one map here, rather than in a new figure.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> raster = sk.intensity(np.random.default_rng(0).normal(size=(500, 2)))
    >>> sk.plot.intensity(raster, hotspots=sk.hotspots(raster)).axes[1].get_ylabel()
    'intensity'
    """
    maps = read_maps(raster)
    data = raster["estimate"] if isinstance(raster, xr.Dataset) else raster
    attrs = data.attrs
    units, panels = str(attrs.get("units", "")).split(), _panels(maps, ax)
    images = _thinned(maps, panels)
    for unit, (shown, size) in _SHOWN_UNITS.items():
        if unit in units:
            images, units[units.index(unit)] = images * size, shown
    opacity = np.ones(images.shape)
    if isinstance(raster, xr.Dataset) and describe(data).startswith("local mean"):
        opacity = _support(images, _thinned(read_maps(raster, "stderr"), panels))
    finite = images[np.isfinite(images) & (opacity == 1)]
    finite = finite if len(finite) else np.zeros(1)
    scale = Normalize(finite.min(), finite.max())
    if finite.min() >= 0 and finite.max() > _PEAKED * finite.mean():
        scale = PowerNorm(0.5, 0, np.quantile(finite[finite > finite.mean()], 0.995))
    for (k, panel), image, alpha in zip(panels.items(), images, opacity, strict=True):
        _draw(panel, image, maps, k, cmap="magma_r", norm=scale, alpha=alpha)
        if hotspots is not None:
            _outline(panel, _of_map(hotspots, maps, k).geometry, "tab:cyan")
    figure = _titled(panels, attrs)
    name = label(describe(data), " ".join(units))
    figure.colorbar(
        ScalarMappable(scale, "magma_r"),
        ax=list(panels.values()),
        label=name,
        shrink=0.8,
        extend="max" if finite.max() > (scale.vmax or 0) else "neither",
    )
    return figure


def relative_risk(
    risk: xr.Dataset, *, areas: pd.DataFrame | None = None, ax: Axes | None = None
) -> Figure:
    """Draw a map of risk. Solid lines enclose significantly high risk, and dashed ones low risk.

    Colours fade where the risk rests on few points.

    Parameters
    ----------
    risk : Dataset
        From `spatialkernel.relative_risk`.
    areas : GeoDataFrame, optional
        To outline; by default, those that `spatialkernel.significant_areas` finds.
    ax : matplotlib.axes.Axes, optional
        Draw one map here, rather than in a new figure.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> cases, controls = np.random.default_rng(0).random((2, 400, 2))
    >>> sk.plot.relative_risk(sk.relative_risk(cases**2, controls)).axes[1].get_ylabel()
    'relative risk'
    """
    from ..points.significant_areas import significant_areas

    if not isinstance(risk, xr.Dataset) or "estimate" not in risk:
        raise TypeError(f"risk is a {type(risk).__name__}; give the Dataset from relative_risk")
    maps, name = read_maps(risk), str(risk["estimate"].attrs.get("long_name", "relative risk"))
    panels = _panels(maps, ax)
    images = _thinned(maps, panels)
    ratios = (np.exp(images) if name.startswith("log ") else images).clip(1e-30)
    errors = _thinned(read_maps(risk, "stderr"), panels) / (
        1 if name.startswith("log ") else ratios
    )
    opacity = np.nan_to_num(np.interp(errors, _FADING, (1, 0.1)), nan=0.1)
    if "significant" in risk:
        opacity[_thinned(read_maps(risk, "significant"), panels) != 0] = 1
    scale = _about_the_overall(ratios[np.isfinite(ratios) & (opacity > 0.5)], "per control" in name)
    if areas is None and "significant" in risk:
        areas = significant_areas(risk)
    for (k, panel), image, alpha in zip(panels.items(), ratios, opacity, strict=True):
        _draw(panel, image, maps, k, cmap="RdBu_r", norm=scale, alpha=alpha)
        for sign, style in ((1, "solid"), (-1, "dashed")) if areas is not None else ():
            own = _of_map(areas, maps, k)
            _outline(panel, own.geometry[own["significant"] == sign], "black", style)
    note = ""
    if areas is not None and "level" in risk.attrs:
        note = f"{'outlined:' if len(areas) else 'nothing is'} significant at {risk.level:.4g}"
    figure = _titled(panels, risk.attrs, note)
    bar = figure.colorbar(
        ScalarMappable(scale, "RdBu_r"), ax=list(panels.values()), extend="both", shrink=0.8
    )
    bar.set_label(name.removeprefix("log "))
    bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    bar.ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure


def _support(means: Any, errors: Any) -> Any:
    """Opacity: full up to the median error, or up to the spread of the means within that."""
    if np.isnan(errors).all():
        return np.ones(means.shape)
    typical = np.nanmedian(errors)
    limit = max(typical, np.std(means[errors <= typical]), 1e-300)
    return np.nan_to_num(np.interp(errors / limit, (1, 2), (1, 0.1)), nan=0.1)


def _about_the_overall(ratios: Any, is_per_control: bool) -> LogNorm:
    """From half to twice the overall risk, or up to ten times if the map needs that."""
    if not len(ratios):
        return LogNorm(0.5, 2)
    middle = np.median(ratios) if is_per_control else 1.0
    reach = np.clip(np.quantile(ratios / middle, 0.995), 2, 10)
    return LogNorm(middle / reach, middle * reach)


def _panels(maps: MapStack, ax: Axes | None) -> dict[int, Axes]:
    """By the number of the map that each is to show."""
    count = len(maps.values)
    if ax is not None:
        if count > 1:
            raise ValueError(f"ax holds one map, but there are {count}; select one of them")
        return {0: ax}
    shown = np.unique(np.linspace(0, count - 1, _MOST_PANELS).round().astype(int)).tolist()
    columns = len(shown) if len(shown) < 4 else 4 if len(shown) <= 16 else 6
    rows, side = math.ceil(len(shown) / columns), 6.5 / columns**0.6
    height, width = np.multiply(maps.values.shape[1:], np.abs(maps.cells.steps[::-1]))
    size = (side * columns + 1.3, side * rows * float(np.clip(height / width, 0.4, 1.3)) + 0.8)
    figure = plt.figure(figsize=size, layout="constrained")
    return {k: figure.add_subplot(rows, columns, place + 1) for place, k in enumerate(shown)}


def _thinned(maps: MapStack, panels: dict[int, Axes]) -> Any:
    stride = math.ceil(max(maps.values.shape[1:]) / _MOST_PIXELS)
    return np.asarray(maps.values[:, ::stride, ::stride][list(panels)])


def _draw(panel: Axes, image: Any, maps: MapStack, k: int, **style: Any) -> None:
    cells = maps.cells
    (x0, y0), (x1, y1) = cells.corner, cells.corner + cells.steps * maps.values.shape[:0:-1]
    panel.imshow(image, extent=(x0, x1, y1, y0), origin="upper", **style)
    if cells.window is not None:
        _outline(panel, [cells.from_cells(cells.window)], "0.4", width=0.6)
    panel.set(xlim=sorted((x0, x1)), ylim=sorted((y0, y1)))
    if maps.labels is not None:
        panel.set(xticks=[], yticks=[])
        levels = map(maps.labels.get_level_values, range(maps.labels.nlevels))
        panel.set_title(", ".join(_name(level, k) for level in levels), fontsize="medium")


def _name(labels: pd.Index, k: int) -> str:
    """Dates are as exact as their steps need."""
    if isinstance(labels, pd.DatetimeIndex):
        days = labels.unique().sort_values().diff().min() / pd.Timedelta(days=1)
        is_monthly = days >= 28 and labels.day.isin([1, 15, 16]).all()
        form = "%Y-%m" if is_monthly else "%Y-%m-%d %H:%M" if days < 1 else "%Y-%m-%d"
        return str(labels[k].strftime(form))
    return literal(f"{labels[k]:.6g}" if isinstance(labels[k], float) else labels[k])


def _of_map(shapes: Any, maps: MapStack, k: int) -> Any:
    """The rows that belong to one of the maps."""
    if maps.labels is not None:
        for level, name in enumerate(maps.labels.names):
            if name in shapes:
                shapes = shapes[shapes[name] == maps.labels.get_level_values(level)[k]]
    return shapes.to_crs(maps.cells.crs) if shapes.crs and maps.cells.crs else shapes


def _outline(panel: Axes, shapes: Any, colour: str, style: str = "solid", width: float = 1) -> None:
    rings = shapely.get_rings(shapely.get_parts(np.asarray(shapes, object)))
    lines = [shapely.get_coordinates(ring) for ring in rings]
    panel.add_collection(LineCollection(lines, colors=colour, linestyles=style, linewidths=width))


def _titled(panels: dict[int, Axes], attrs: Any, note: str = "") -> Figure:
    first, parts = next(iter(panels.values())), [note] if note else []
    if "bandwidth" in attrs:
        unit = str(attrs.get("bandwidth_units", "")).partition(" ")[0]
        width = float(f"{np.ravel(attrs['bandwidth'])[0]:.3g}")
        parts.insert(
            0, f"{'adaptive ' * int(attrs.get('adaptive', 0))}bandwidth {width:g} {unit}".strip()
        )
    figure = first.get_figure(root=True)
    assert isinstance(figure, Figure)
    write = figure.suptitle if first.get_title() else first.set_title
    write(literal("; ".join(parts)), fontsize="medium")
    return figure
