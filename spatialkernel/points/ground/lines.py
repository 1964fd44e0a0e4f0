"""Lines as closely spaced points that weigh their length, whose intensity is length per area."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from ..._core.arrays import Array
from ..._core.arrays.ranges import joined
from ..._core.chunks.parts import Parts
from ..._core.crs import TooWide, as_crs, length_unit, lon_lat, transform, working_crs
from ..._core.widths import checked_covariance
from ..bandwidth.smoothing import is_selector
from ..blocks import merge
from ..inputs.patterns import Pattern, read_pattern
from ..inputs.space import Space
from ..inputs.windows import read_limits, reprojected
from .segments import extent_of, geometries_of, segments_of

MAX_SAMPLES = 2**25
_SAMPLES_A_WIDTH = 5  # the error is then under 0.1% of a line's ridge, even at its ends
_GLANCE = 100  # geometries
_AXES = {"x": "x", "y": "y", "z": None, "time": None}


def holds_lines(data: Any) -> bool:
    """Whether geometries in memory start with a line. Any points among them are refused later."""
    if hasattr(data, "npartitions"):
        return False
    shapes = getattr(data, "geometry", data) if hasattr(type(data), "total_bounds") else data
    if isinstance(shapes, shapely.Geometry):
        shapes = [shapes]
    if (
        not isinstance(shapes, list | tuple | np.ndarray | pd.Series)
        or getattr(shapes, "ndim", 1) != 1
    ):
        return False
    first = shapes.iloc[:_GLANCE] if isinstance(shapes, pd.Series) else shapes[:_GLANCE]
    found = [s for s in first if isinstance(s, shapely.Geometry) and not s.is_empty]
    return bool(found) and shapely.get_dimensions(found[0]) == 1


class _Ruler:
    """Measures segments on the ground, in `unit`."""

    def __init__(self, segments: Array, source: Any, requested: Any) -> None:
        self._source = source
        try:
            self._plane = working_crs(source, requested, extent_of(segments))
            self._is_flat, self.unit = True, length_unit(self._plane)
        except TooWide:
            self._is_flat, self.unit = False, "m"

    def __call__(self, starts: Array, stops: Array) -> Array:
        if self._is_flat:
            first, last = (transform(end, self._source, self._plane) for end in (starts, stops))
            return np.asarray(np.hypot(*(last - first).T))
        first, last = (lon_lat(end, self._source) for end in (starts, stops))
        return np.asarray(self._source.get_geod().inv(*first.T, *last.T)[2])


def lines_as_points(
    lines: Any,
    bandwidth: Any,
    spans: dict[str, Any],
    *,
    window: Any,
    crs: Any,
    points_crs: Any,
    **columns: Any,
) -> tuple[Pattern, Any]:
    """The pattern, and the bandwidth in place of "auto".

    `spans` are the arguments that may replace the bandwidth; `columns` the weight and label.
    """
    shapes, rows = _rows(lines, points_crs, columns)
    requested = as_crs(crs, "crs")
    limits = read_limits(window, rows.space)
    source = rows.crs or requested or limits.crs
    if limits.has_plane:
        shapes = _clipped(shapes, reprojected(limits.shape(), limits.crs, source, "window"))
    table = merge(rows.blocks.items)
    segments, owners = segments_of(shapes if table.rows is None else shapes[table.rows], "points")
    if source is not None and source.is_geographic:  # take the short way across 180°
        segments[:, 1, 0] -= 360 * np.round(np.diff(segments[..., 0])[:, 0] / 360.000001)
    ruler = _Ruler(segments, source, None if rows.crs is None else requested)
    lengths = ruler(segments[:, 0], segments[:, 1])
    space = replace(rows.space, unit=ruler.unit)
    spans = {name: span for name, span in spans.items() if span is not None}
    if not spans and is_selector(bandwidth):
        bandwidth = _default_width(bandwidth, segments, lengths, len(np.unique(owners)), ruler)
    step = _narrowest(space, bandwidth, spans) / _SAMPLES_A_WIDTH
    places, shares, segment = _samples(segments, lengths, step, ruler)
    found = {role: values[owners[segment]] for role, values in table.columns.items()}
    weights = shares * found.get("weight", 1.0)
    pattern = read_pattern(places, _AXES, rows.crs, weight=weights)
    blocks = pattern.blocks
    if "label" in found:
        blocks = Parts([merge(blocks.items).with_column("label", found["label"])])
    units = {"weight": ruler.unit}
    return replace(pattern, blocks=blocks, categories=rows.categories, units=units), bandwidth


def _rows(lines: Any, points_crs: Any, columns: dict[str, Any]) -> tuple[Array, Pattern]:
    """The shapes, and a pattern of one stand-in point a row, which has read the rows' columns."""
    shapes, crs = geometries_of(lines, "points")
    if len(others := shapes[(shapely.get_dimensions(shapes) == 0) & ~shapely.is_empty(shapes)]):
        raise TypeError(f"points holds lines and {len(others)} points; give only one of the two")
    table = (
        pd.DataFrame(lines)
        if isinstance(lines, pd.DataFrame)
        else pd.DataFrame(index=range(len(shapes)))
    )
    table = table.select_dtypes(exclude="geometry").assign(**{"<x>": 0.0, "<y>": 0.0})
    axes = _AXES | {"x": "<x>", "y": "<y>"}
    return shapes, read_pattern(table, axes, crs if points_crs is None else points_crs, **columns)


def _clipped(shapes: Array, window: Any) -> Array:
    shapely.prepare(window)
    is_cut = ~shapely.covers(window, shapes)
    shapes = shapes.copy()
    # Segment by segment, because an intersection would merge a line's repeated stretches.
    segments, owners = segments_of(shapes[is_cut], "points")
    parts, whole = shapely.get_parts(
        shapely.intersection(shapely.linestrings(segments), window), return_index=True
    )
    is_line = shapely.length(parts) > 0
    inside = np.full(is_cut.sum(), None, object)
    if is_line.any():
        shapely.multilinestrings(parts[is_line], indices=owners[whole[is_line]], out=inside)
    shapes[is_cut] = inside
    return shapes


def _default_width(
    selector: str, segments: Array, lengths: Array, count: int, ruler: _Ruler
) -> float:
    """Scott's rule for the lines' spread. A line counts as one point, or as one in each spread."""
    if selector not in ("auto", "scott"):
        raise ValueError(
            f"bandwidth={selector!r} does not work with lines; give 'auto' or a length"
        )
    if not lengths.sum() > 0:
        raise ValueError("no bandwidth can be chosen from lines of no length; give it as a number")
    middles = segments.mean(axis=1)
    pairs = np.random.default_rng(0).choice(len(lengths), (2, 4096), p=lengths / lengths.sum())
    # Two random places on the lines are on average four variances apart.
    variance = (
        np.mean(ruler(*middles[pairs]) ** 2) / 4 + np.average(lengths**2, weights=lengths) / 24
    )
    return float(variance**0.5 * max(count, lengths.sum() / variance**0.5) ** (-1 / 6))


def _narrowest(space: Space, bandwidth: Any, spans: dict[str, Any]) -> float:
    for name, span in spans.items():
        return float(space.widths(span, name).min()) / 3  # no span is over three widths
    if np.ndim(np.array(bandwidth, object)) == 2:
        return float(
            np.linalg.eigvalsh(checked_covariance(bandwidth, space.names, "bandwidth"))[0] ** 0.5
        )
    return float(space.widths(bandwidth, "bandwidth").min())


def _samples(
    segments: Array, lengths: Array, step: float, ruler: _Ruler
) -> tuple[Array, Array, Array]:
    """Places, the length that each stands for, and their segments."""
    if (total := lengths.sum() / step) > MAX_SAMPLES:
        raise ValueError(
            f"so narrow a kernel needs {total:.3g} points along the lines (the limit is "
            f"{MAX_SAMPLES}); give a greater bandwidth, in {ruler.unit or 'their own unit'}"
        )
    counts = np.ceil(lengths / step).astype(int)
    segment = np.repeat(np.arange(len(counts)), counts)
    ranks = joined(np.zeros_like(counts), counts)
    moves = np.diff(segments, axis=1)[segment, 0] / counts[segment, None]
    starts = segments[segment, 0] + ranks[:, None] * moves
    places, shares = starts + moves / 2, ruler(starts, starts + moves)
    if not len(segments):
        return places, shares, segment
    # The outermost vertices weigh nothing, but make the default window that of the whole lines.
    corners = segments.reshape(-1, 2)
    outermost = np.r_[corners.argmin(axis=0), corners.argmax(axis=0)]
    inward = corners[outermost] + 1e-9 * (corners[outermost ^ 1] - corners[outermost])
    return np.r_[places, inward], np.r_[shares, np.zeros(4)], np.r_[segment, outermost // 2]
