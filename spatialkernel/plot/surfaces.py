"""Values on a surface."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..mesh.geometry import as_surface
from ..mesh.inputs import one_each
from . import text

# The picture's right and up, where x runs to the head's right, y to its front and z to its top.
_VIEWS = {
    "left": ((0, -1, 0), (0, 0, 1)),
    "right": ((0, 1, 0), (0, 0, 1)),
    "top": ((1, 0, 0), (0, 1, 0)),
    "bottom": ((-1, 0, 0), (0, 1, 0)),
    "front": ((-1, 0, 0), (0, 0, 1)),
    "back": ((1, 0, 0), (0, 0, 1)),
}


def surface(
    mesh: Any,
    values: Any,
    *,
    views: str | Sequence[str] = ("left", "right"),
    cmap: str = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    label: str | None = None,
    figure: Any = None,
) -> Figure:
    """Draw one map on a shaded surface, with missing values in grey.

    Parameters
    ----------
    mesh : trimesh.Trimesh
    values : array or DataArray
        One value for each vertex.
    views : str or sequence of str
        Where to look from: "left", "right", "top", "bottom", "front" or "back".
    cmap, vmin, vmax
        The colour scale. By default it spans the 1st to the 99th percentile.
    label : str, optional
        For the colour bar. By default, a DataArray's name and units.
    figure : Figure or SubFigure, optional
        Where to draw.

    Examples
    --------
    >>> import trimesh, spatialkernel as sk
    >>> ball = trimesh.creation.icosphere(2)
    >>> figure = sk.plot.surface(ball, ball.vertices[:, 2], views="front")
    """
    views = [views] if isinstance(views, str) else list(views)
    if not views or set(views) - set(_VIEWS):
        raise ValueError(f"views={views!r} must be among {list(_VIEWS)}")
    vertices, faces = as_surface(mesh)
    shown = np.ma.masked_invalid(one_each(values, len(vertices), "values").astype(float))
    low, high = np.percentile(shown.compressed(), [1, 99]) if shown.count() else (0, 1)
    limits = Normalize(low if vmin is None else vmin, high if vmax is None else vmax)
    scale = ScalarMappable(limits, plt.get_cmap(cmap).with_extremes(bad="0.75"))
    if figure is None:
        figure = plt.figure(figsize=(4.5 * len(views) + 1, 3.6), dpi=150, layout="constrained")
    panels = figure.subplots(1, len(views), squeeze=False)[0]
    figure.colorbar(scale, ax=panels, shrink=0.7, label=_label(values, label))
    colours = scale.to_rgba(shown.filled(np.nan)[faces].mean(axis=1))[:, :3]
    for panel, view in zip(panels, views, strict=True):
        right, up = _VIEWS[view]
        _draw(panel, (vertices @ np.transpose([right, up, np.cross(right, up)]))[faces], colours)
    return figure


def _label(values: Any, label: str | None) -> str:
    if label is not None:
        return text.literal(label)
    attrs = getattr(values, "attrs", {})
    return text.label(
        attrs.get("long_name") or getattr(values, "name", "") or "", attrs.get("units")
    )


def _draw(panel: Any, triangles: NDArray[Any], colours: NDArray[Any]) -> None:
    """Paint from back to front, lit from the eye."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    facing = np.abs(normals[:, 2:]) / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    order = np.argsort(triangles[:, :, 2].sum(axis=1))
    outlines: Any = triangles[order, :, :2]
    faces = PolyCollection(
        outlines,
        facecolors=(colours * (0.4 + 0.6 * facing))[order],
        linewidths=0,
        antialiased=False,
        rasterized=True,
    )
    panel.add_collection(faces, autolim=False)
    panel.update_datalim(triangles[:, :, :2].reshape(-1, 2))
    panel.autoscale_view()
    panel.set(aspect="equal")
    panel.set_axis_off()
