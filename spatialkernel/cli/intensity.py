"""`spatialkernel intensity POINTS OUT.tif`: intensity, relative risk or smoothed marks."""

import argparse
import warnings
from pathlib import Path
from typing import Any

from .._core.arrays.constants import DAY
from .options import (
    add_overwrite,
    add_scheduler,
    add_table_options,
    add_width,
    outputs,
    parse_widths,
    picture,
    scheduler,
)

_MOST_VALUES_DRAWN = 2**27
_SHARED = ("fwhm", "kernel", "crs", "points_crs", "time", "period")
# The options that only some of the estimates take.
_OWN = {
    "intensity": (
        *("radius", "per", "by", "normalize", "adaptive", "stderr"),
        *("method", "network", "snap", "share", "hotspots"),
    ),
    "relative_risk": ("control_weights", "log", "level", "adaptive", "hotspots"),
    "smooth_marks": (),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("points", type=Path, help="GeoPackage, GeoJSON, shapefile, (Geo)Parquet, CSV or Excel")
    add("output", type=Path, help="the map: .tif, .nc or .zarr; a network: .gpkg, .parquet, …")
    add(
        "--window", type=Path, metavar="FILE", help="polygons or a mask (default: the bounding box)"
    )
    add("--weights", metavar="COLUMN", help="weigh the points by this column")
    _add_kernel(parser.add_argument_group("kernel"))
    _add_result(parser.add_argument_group("result"))
    _add_time(parser.add_argument_group("time"))
    _add_ratios(parser.add_argument_group("risk and marks"))
    _add_reading(parser.add_argument_group("reading"))
    add_table_options(parser)
    add_overwrite(parser)
    add_scheduler(parser)


def _add_kernel(group: Any) -> None:
    add = group.add_argument
    add_width(
        group,
        "--bandwidth",
        "auto (default), cvl, likelihood, diggle, scott, a column, or the kernel's standard "
        "deviation: 2km, or a number in the CRS's unit (metres for longitudes and latitudes)",
    )
    add_width(group, "--fwhm", "the full width at half maximum, instead")
    add("--radius", type=_widths, help="a length or a column, instead; the kernel is then quartic")
    add("--kernel", choices=["gaussian", "quartic", "epanechnikov"], help="default: gaussian")
    add("--edge", choices=["uniform", "diggle", "none"], default="uniform", help="edge correction")
    add(
        "--adaptive",
        action=argparse.BooleanOptionalAction,
        help="give each point its own bandwidth (default: auto decides)",
    )
    add("--method", choices=["direct", "heat"], help="heat stays in the window")
    add("--network", type=Path, metavar="FILE", help="lines, along which to map the points")
    add_width(group, "--snap", "leave out points that are further than this from --network")
    add("--crs", help="the projection to work in, such as EPSG:32633")


def _add_result(group: Any) -> None:
    add, flag = group.add_argument, {"action": "store_true", "default": None}
    add("--resolution", type=_widths, help="the side of a cell, such as 50 or 1km")
    add("--like", type=Path, metavar="RASTER", help="use the grid of this raster")
    add("--per", metavar="UNITS", help="count per km2, ha, day, or km2,day")
    add("--by", metavar="COLUMN", help="write one band for each category of this column")
    add("--normalize", **flag, help="give a probability density")
    add("--stderr", **flag, help="add a band with the standard error")
    add("--keep", nargs="+", action="extend", metavar="NAME", help="write only these variables")
    add("--hotspots", type=Path, metavar="FILE", help="also write hotspots, or significant risk")
    add("--share", type=float, nargs="+", help="of the points that hotspots hold (default: 0.5)")
    add("--plot", type=picture, metavar="PICTURE", help="also draw the map: .png, .pdf or .svg")


def _add_time(group: Any) -> None:
    add = group.add_argument
    add("--time", metavar="COLUMN", help="write one band for each step of these dates or numbers")
    add("--time-step", type=_widths, metavar="STEP", help="such as month, week, 3D or 1h")
    add("--time-bandwidth", type=_widths, metavar="WIDTH", help="with --bandwidth; such as 14D")
    add("--time-range", nargs=2, metavar=("START", "END"), help="default: that of the points")
    add("--period", type=_widths, help="wrap time around: day or week, or 24 for hours")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, where that is ambiguous")


def _add_ratios(group: Any) -> None:
    add, one = group.add_argument, group.add_mutually_exclusive_group().add_argument
    one("--controls", type=Path, metavar="FILE", help="map the risk of POINTS relative to these")
    one("--cases", metavar="COLUMN=VALUE", help="map the risk of these rows relative to the rest")
    one("--mark", metavar="COLUMN", help="map the local mean of this column")
    add("--control-weights", metavar="COLUMN", help="weigh the controls; --weights is for cases")
    add("--log", action="store_true", default=None, help="give the logarithm of the risk")
    add("--level", type=float, help="for significance on the whole map (default: 0.95)")


def _add_reading(group: Any) -> None:
    add = group.add_argument
    add("--points-crs", metavar="CRS", help="the points' CRS, if the file has none")
    add("--x", metavar="COLUMN", help="default: x, easting, lon or longitude")
    add("--y", metavar="COLUMN", help="default: y, northing, lat or latitude")
    add("--layer", help="the layer of POINTS")
    for name in ("window", "network", "controls"):
        add(f"--{name}-layer", metavar="LAYER", help=f"the layer of --{name}")


def _widths(text: str) -> Any:
    return parse_widths([text])


def run(options: argparse.Namespace) -> None:
    from .files.arrays import NETCDF, TIFF, ZARR, check_format
    from .files.shapes import SHAPES, write_shapes

    kind = _kind(options)
    inputs = [options.points, options.controls, options.window, options.like, options.network]
    targets = options.output, options.hotspots, options.plot
    with outputs(options, *targets, inputs=inputs) as (out, shapes, png):
        check_format(out, SHAPES if options.network else TIFF + NETCDF + ZARR)
        if shapes:
            check_format(shapes, SHAPES)
        with scheduler(options):
            result = _estimate(kind, options)
            if options.network:
                write_shapes(result, out)
            else:
                result = _write_map(result, out, options)
        areas = _areas(kind, result, options.share) if shapes or options.share else None
        if shapes:
            write_shapes(areas, shapes)
        if png:
            _draw(kind, result, areas).savefig(png, dpi=130)
    _report(result.attrs)


def _kind(options: argparse.Namespace) -> str:
    """The function to call. Options that it does not take are refused."""
    kind, reason = "intensity", "needs --controls or --cases"
    if options.controls or options.cases:
        kind, reason = "relative_risk", "does not work with --controls or --cases"
    elif options.mark:
        kind, reason = "smooth_marks", "does not work with --mark"
    refused = {name: reason for names in _OWN.values() for name in names if name not in _OWN[kind]}
    if not options.time:
        timed = ("time_step", "time_bandwidth", "time_range", "period", "date_format")
        refused |= dict.fromkeys(timed, "needs --time")
    if not (options.hotspots or options.plot):
        refused.setdefault("share", "needs --hotspots or --plot")
    if options.network:
        refused |= dict.fromkeys(("hotspots", "share", "keep"), "does not work with --network")
    for name, problem in refused.items():
        if getattr(options, name) is not None:
            raise ValueError(f"--{name.replace('_', '-')} {problem}")
    if bool(options.x) != bool(options.y):
        raise ValueError("--x and --y go together; give both")
    return kind


def _estimate(kind: str, options: argparse.Namespace) -> Any:
    import spatialkernel

    from .point_inputs import read_inputs

    names = set(_SHARED + _OWN[kind]) - {"control_weights", "share", "hotspots", "network"}
    given = {name: getattr(options, name) for name in names}
    given |= {"x": options.x, "y": options.y, "chunks": None if options.network else "auto"}
    if options.radius is not None:
        given["kernel"] = options.kernel or "quartic"
    settings = {k: v for k, v in (given | read_inputs(options)).items() if v is not None}
    edge = None if options.edge == "none" else options.edge
    return getattr(spatialkernel, kind)(edge=edge, **settings)


def _write_map(result: Any, out: Path, options: argparse.Namespace) -> Any:
    """The map is returned in memory if it is also to be outlined or drawn."""
    from .files.arrays import TIFF, write_array

    if out.suffix.lower() in TIFF and options.by and options.time:
        raise ValueError("a GeoTIFF cannot hold both --by and --time; write .nc or .zarr")
    if options.hotspots or options.plot:
        if result.nbytes > 8 * _MOST_VALUES_DRAWN:
            raise ValueError(
                f"the map takes {result.nbytes / 1e9:.3g} GB, too much for --hotspots or --plot; "
                "give a coarser --resolution"
            )
        result = result.compute()
    if "spatial_ref" not in result.coords:
        warnings.warn("the map has no CRS; give one with --points-crs", stacklevel=1)
    write_array(result, out, keep=options.keep)
    return result


def _areas(kind: str, result: Any, share: Any) -> Any:
    from ..points.hotspots import hotspots
    from ..points.significant_areas import significant_areas

    return significant_areas(result) if kind == "relative_risk" else hotspots(result, share=share)


def _draw(kind: str, result: Any, areas: Any) -> Any:
    from .. import plot

    if kind == "relative_risk":
        return plot.relative_risk(result, areas=areas)
    return (
        plot.network(result)
        if hasattr(result, "geometry")
        else plot.intensity(result, hotspots=areas)
    )


def _report(attrs: dict[str, Any]) -> None:
    widths, units = attrs["bandwidth"], attrs.get("bandwidth_units", "").split() or [""]
    widths, tail = list(widths) if isinstance(widths, list) else [widths], ""
    if len(units) > 1:
        time, unit = widths.pop(), units[1]
        tail = (
            f"; in time, {time / DAY:.4g} days" if unit == "s" else f"; in time, {time:.4g} {unit}"
        )
    shown = ", ".join(dict.fromkeys(f"{width:.6g}" for width in widths))
    print(
        f"bandwidth: {shown} {units[0]}".strip() + tail + " (adaptive)" * attrs.get("adaptive", 0)
    )
    if "points_snapped" in attrs:
        print(
            "snapped {points_snapped} points by {moved_mean:.3g} on average and {moved_max:.3g} at "
            "most; left out {points_dropped}".format_map(attrs)
        )
