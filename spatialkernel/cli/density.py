"""`spatialkernel density`: density, survival, hazard and B-lives from a life table."""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr

from .._io.tables import TABLES, read_table, write_table
from ..censored import density
from ..censored.outputs import each_group, life_name
from .files.arrays import check_format, write_array
from .life_tables.columns import Columns, read_columns
from .options import add_overwrite, add_table_options, outputs, picture


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="FILE", help="a CSV, TSV, Excel or Parquet table")
    parser.add_argument("output", metavar="OUT", nargs="?", help="write the curves (table or .nc)")
    parser.add_argument("--column", help="the column of values; a trailing + marks a censored one")
    status = parser.add_mutually_exclusive_group()
    status.add_argument("--observed", metavar="COLUMN", help="a column that is 1 for an event")
    status.add_argument("--censored", metavar="COLUMN", help="a column that is 1 where censored")
    status.add_argument("--uncensored", action="store_true", help="every value is an event")
    parser.add_argument(
        "--event",
        nargs="+",
        metavar="CODE",
        help="the status codes of an event; others are censored",
    )
    parser.add_argument("--counts", metavar="COLUMN", help="the number of units in each row")
    parser.add_argument("--entry", metavar="COLUMN", help="the value from which each was watched")
    parser.add_argument("--by", metavar="COLUMN", help="fit each group in this column alone")
    parser.add_argument(
        "--ignore",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns to pass over",
    )
    parser.add_argument(
        "--b-lives",
        nargs="+",
        type=float,
        default=[1, 10, 25, 50, 75, 90],
        metavar="PERCENT",
        help="the percentages failed at which to give the life",
    )
    parser.add_argument("--hazard", choices=["likelihood", "ratio"], default="likelihood")
    parser.add_argument("--kernel", choices=["lognormal", "inverse_gaussian"], default="lognormal")
    parser.add_argument(
        "--bandwidth",
        type=lambda text: text if text.isalpha() else float(text),
        default="bayes",
        help="bayes (default), cv, or h: for the lognormal kernel, a variance of the logarithm",
    )
    parser.add_argument("--prior", nargs=2, type=float, metavar=("SHAPE", "SCALE"), help="of h")
    parser.add_argument("--upper-limit", type=float, help="the end of the support")
    parser.add_argument("--level", type=float, default=0.95, help="of the two-sided limits (0.95)")
    parser.add_argument("--plot", type=picture, metavar="PICTURE", help="draw the curves")
    add_table_options(parser)
    add_overwrite(parser)


def run(options: argparse.Namespace) -> None:
    with outputs(options, options.output, options.plot, inputs=[options.input]) as (out, png):
        if out:
            check_format(out, (*TABLES, ".nc"))
        table = read_table(options.input, sheet=options.sheet, decimal=options.decimal)
        columns = read_columns(table, options)
        names = "kernel", "bandwidth", "prior", "hazard", "upper_limit", "b_lives", "level"
        fit = density(**columns.arguments, **{name: getattr(options, name) for name in names})
        if out:
            _write(fit, out)
        if png:
            from ..plot.densities import density as draw

            draw(fit).savefig(png)
    print(_sources(columns))
    for label, group in each_group(fit).items():
        print((f"\n{label}: " if label else "") + _summary(group, options.b_lives))


def _write(fit: xr.Dataset, path: Path) -> None:
    if path.suffix.lower() == ".nc":
        write_array(fit, path, progress=False)
    else:
        curves = fit[[name for name in fit if "value" in fit[name].dims]]
        write_table(curves.to_dataframe(list(fit.density.dims)).reset_index(), path)


def _sources(columns: Columns) -> str:
    used = ", ".join(f"{role} from {name!r}" for role, name in columns.headings.items())
    return used + (f"; not used: {', '.join(map(repr, columns.unused))}" if columns.unused else "")


def _summary(fit: xr.Dataset, percents: list[float]) -> str:
    facts, last = fit.attrs, fit.attrs["last_value"]
    lines = [f"{facts['size']} values, {facts['censored']} censored"]
    if facts.get("first_entry", 0) > 0:
        lines.append(f"for units that last until {facts['first_entry']:.6g}, the earliest entry")
    if facts["mass"] < 1:
        lines.append(
            f"mass {facts['mass']:.4g}: the rest lies beyond the largest value, which is censored"
        )
    limits = f"{100 * facts['level']:g}% limits"
    end = fit.sel(value=last)
    lines.append(
        f"survival at {last:.6g}, where the data end: {end.kaplan_meier:.4g} "
        f"({limits} {end.survival_lower:.4g} to {end.survival_upper:.4g})"
    )
    for percent in percents:
        life, lower, upper = (fit[life_name(percent) + k].item() for k in ("", "_lower", "_upper"))
        name = "median" if percent == 50 else f"{percent:g}% quantile"
        found = "not reached" if np.isnan(life) else f"{life:.6g}"
        span = f"{lower:.6g} " + ("or more" if np.isnan(upper) else f"to {upper:.6g}")
        lines.append(f"{name:<12} {found:<12} (B{percent:g}; {limits} {span})")
    return "\n".join(lines)
