"""A picture of the intensity along a network."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from ..points.ground.segments import segments_of
from .text import label, literal

_MOST_PANELS = 12
# From grey, so that quiet streets still show.
_COLOURS = LinearSegmentedColormap.from_list("network", ["0.8", "#f9b641", "#d9322b", "#3b0f4f"])


def network(pieces: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw each piece of a network with a colour and a thickness that show its intensity.

    Parameters
    ----------
    pieces : GeoDataFrame
        From ``intensity(points, network=...)``. Each category gets a panel, on one scale.
    ax : matplotlib.axes.Axes, optional
        Draw here, rather than in a new figure.

    Examples
    --------
    >>> import shapely, spatialkernel as sk
    >>> road = shapely.LineString([(0, 0), (100, 0), (100, 80)])
    >>> figure = sk.plot.network(sk.intensity([(90, 0)], 20, network=road))
    >>> figure.axes[1].get_ylabel()
    'intensity'
    """
    names = [name for name in ("intensity", "density") if name in getattr(pieces, "columns", ())]
    if not names or not hasattr(type(pieces), "total_bounds"):
        raise TypeError("pieces must be a GeoDataFrame from intensity(points, network=...)")
    name, by = names[0], pieces.attrs.get("category")
    groups = list(pieces.groupby(by, observed=True)) if by in pieces.columns else [("", pieces)]
    if len(groups) > (most := _MOST_PANELS if ax is None else 1):
        raise ValueError(f"pieces has {len(groups)} categories; select at most {most} of them")
    panels = _panels(len(groups)) if ax is None else [ax]
    scale = Normalize(min(pieces[name].min(), 0), pieces[name].max() or 1)
    for panel, (category, part) in zip(panels, groups, strict=True):
        part = part.sort_values(name)  # the highest on top
        segments, piece = segments_of(np.asarray(part.geometry), "pieces")
        values = part[name].to_numpy()[piece]
        lines = LineCollection(
            list(segments),
            array=values,
            cmap=_COLOURS,
            norm=scale,
            linewidths=0.6 + 2.2 * scale(values),
            capstyle="round",
        )
        panel.add_collection(lines)
        panel.autoscale_view()
        panel.set(aspect="equal", xticks=[], yticks=[], title=literal(category))
    figure = panels[0].get_figure(root=True)
    assert isinstance(figure, Figure)
    figure.colorbar(lines, ax=panels, label=label(name, pieces.attrs.get("units")))
    return figure


def _panels(count: int) -> list[Axes]:
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(1.5 + 5.5 * columns, 5.5 * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
