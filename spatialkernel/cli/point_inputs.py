"""The arguments that the `intensity` command reads from files, or joins from several options."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

from .._io.tables import read_table
from ..points.bandwidth.given import is_word
from ..points.bandwidth.selectors import MARK_SELECTORS
from ..points.bandwidth.smoothing import is_selector
from .files import points as point_files
from .files.arrays import open_array


def read_inputs(options: argparse.Namespace) -> dict[str, Any]:
    """None stands for an argument's default."""
    found = {
        "window": _window(options),
        "like": options.like and open_array(options.like),
        "bandwidth": _bandwidth(options),
        "resolution": _with_time(options.resolution, options.time_step, options),
        "weights": options.weights,
        "mark": options.mark,
    }
    if options.network:
        layer = options.network_layer
        found["network"] = point_files.read_window(
            options.network, layer, "Line", "--network-layer"
        )
    return found | _patterns(options)


def _patterns(options: argparse.Namespace) -> dict[str, Any]:
    own = {"--weights": options.weights, "--mark": options.mark}
    for option, width in {"--radius": options.radius, "--bandwidth": options.bandwidth}.items():
        own[option] = width if is_word(width) and width not in MARK_SELECTORS else None
    theirs = {"--control-weights": options.control_weights}
    weights = (options.weights, options.control_weights)
    if options.cases:
        column, equals, value = options.cases.partition("=")
        if not equals:
            raise ValueError(f"--cases {options.cases} needs a value, as in type=burglary")
        both = _points(options.points, options.layer, own | theirs, options, column)
        cases, controls = point_files.split(both, column, value)
        return {"cases": cases, "controls": controls, "weights": weights}
    points = _points(options.points, options.layer, own, options)
    if not options.controls:
        return {"points": points}
    controls = _points(options.controls, options.controls_layer, theirs, options)
    return {"cases": points, "controls": controls, "weights": weights}


def _points(
    path: Path, layer: str | None, numbers: dict[str, Any], options: Any, labels: str | None = None
) -> Any:
    """`numbers` are columns, by the option that names them."""
    text = {"--by": options.by, "--cases": labels, "--time": options.time}
    if point_files.is_parquet(path):
        return point_files.parquet_points(path, [options.x, options.y, *(numbers | text).values()])
    if path.suffix.lower() in point_files.VECTOR:
        option = "--layer" if path is options.points else "--controls-layer"
        points = point_files.read_layer(path, layer, "Point", option)
    else:
        table = read_table(path, sheet=options.sheet, decimal=options.decimal)
        points = point_files.text_points(table, options.x, options.y, numbers, text)
    if options.time in points:
        by_clock = options.period is not None
        points[options.time] = point_files.as_times(
            points[options.time], options.date_format, by_clock
        )
    return points


def _window(options: argparse.Namespace) -> Any:
    shapes = options.window and point_files.read_window(options.window, options.window_layer)
    if not options.time_range:
        return shapes
    is_iso = options.time_range[0][:4].isdigit()
    date_format = None if is_iso else options.date_format
    ends = point_files.as_times(pd.Series(options.time_range), date_format, by_clock=True)
    span = {options.time: ends.tolist()}
    return span if shapes is None else span | {"geometry": shapes}


def _bandwidth(options: argparse.Namespace) -> Any:
    plane, time = options.bandwidth, options.time_bandwidth
    is_length = not (plane is None or is_selector(plane) or isinstance(plane, dict))
    if options.time and is_length != (time is not None):
        raise ValueError("with --time, give both --bandwidth and --time-bandwidth, or neither")
    return _with_time(plane, time, options)


def _with_time(plane: Any, time: Any, options: argparse.Namespace) -> Any:
    """Widths in the plane and in time, as one mapping."""
    if not options.time or is_selector(plane) or (plane is None and time is None):
        return plane
    widths = plane if isinstance(plane, dict) else {"x": plane, "y": plane}
    return widths | ({} if time is None else {options.time: time})
