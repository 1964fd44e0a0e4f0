"""`spatialkernel unfold`: particle or grain sizes from a table of cuts, or from images."""

import argparse
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from .. import plot, stereology
from .._io.tables import TABLES, read_table, write_table
from ..stereology.shapes import SHAPES
from ..stereology.units import unit_symbol
from . import size_tables
from .files.arrays import IMAGES, TIFF, check_format, open_array
from .options import add_overwrite, add_table_options, number_or_text, outputs, picture

_TABLE_OPTIONS = ("column", "counts", "perimeters", "sheet", "decimal", "bandwidth")
_IMAGE_OPTIONS = ("pixel_size", "background", "threshold", "crop", "min_diameter")
_SWITCHES = ("split", "fill_boundaries")
_FIELDS_SHOWN = 3


@dataclass(frozen=True)
class Specimen:
    """What the command found in one specimen's files."""

    fit: xr.Dataset
    source: str
    pictures: tuple[xr.Dataset, ...] = ()


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="FILE", help="a table, or images of one specimen")
    add("-o", "--output", type=Path, help="table of the curves (default: NAME-unfolded.csv)")
    add("--summary", type=Path, help="table of the figures (default: OUTPUT-summary.csv)")
    add("--plot", type=picture, help="picture of the curves (default: OUTPUT.png)")
    add("--compare", nargs="+", type=Path, metavar="FILE", help="a second specimen")
    add("--shape", choices=SHAPES, default="auto", help="of the particles (default: auto)")
    add("--kind", choices=size_tables.KINDS, help="what the sizes are; for images, area or chord")
    add("--units", help="unit of length: nm, um, mm, ...; needed for the ASTM grain size")
    add("--by", choices=["radius", "diameter"], default="radius", help="default: radius")
    add("--log", action="store_true", help="draw sizes on a logarithmic axis")
    add("--level", type=float, default=0.95, help="of the bands (default: 0.95)")
    add_overwrite(parser)
    add = parser.add_argument_group("tables").add_argument
    add("--column", help="the column of sizes (default: found by its heading)")
    add("--counts", metavar="COLUMN", help="the count of each class (default: by its heading)")
    add("--perimeters", metavar="COLUMN", help="for an S_V and G that hold for any shape")
    add("--section-area", type=float, help="area searched for sections")
    add("--probe-length", type=float, help="total length of the lines that cut the chords")
    add("--method", choices=["default", "erm"], default="default", help="erm: as published")
    add("--bandwidth", type=float, help="for --method erm, instead of its own choice")
    add_table_options(parser)
    add, switch = parser.add_argument_group("images").add_argument, argparse.BooleanOptionalAction
    add("--pixel-size", type=number_or_text, help="0.4 or 0.4um (default: each file's own)")
    add("--ignore-calibration", action="store_true", default=None, help="of the files")
    add("--background", type=float, help="value of the matrix or boundaries (default: found)")
    add("--threshold", type=number_or_text, help="a grey level, or otsu, li, yen, triangle")
    add("--crop", nargs=4, type=int, metavar=("TOP", "BOTTOM", "LEFT", "RIGHT"), help="in pixels")
    add("--min-diameter", type=float, help="smaller specks count in nothing (default: 2 pixels)")
    add("--split", action=switch, help="part touching particles (default: grains only at gaps)")
    add("--fill-boundaries", action=switch, help="give them to the grains (default: if even)")


def run(options: argparse.Namespace) -> None:
    table = options.output or Path(f"{options.inputs[0].stem}-unfolded.csv")
    summary = options.summary or table.with_name(f"{table.stem}-summary.csv")
    comparison = options.compare and table.with_name(f"{table.stem}-comparison.csv")
    targets = table, summary, options.plot or table.with_suffix(".png"), comparison
    check_format(table, TABLES)
    check_format(summary, TABLES)
    inputs = [*options.inputs, *(options.compare or [])]
    with outputs(options, *targets, inputs=inputs) as (curves, figures, png, differences), _flags():
        specimens = _specimens(options)
        fits = {name: specimen.fit for name, specimen in specimens.items()}
        if differences:
            compared = stereology.compare(*fits.values(), level=options.level).to_dataframe()
            write_table(compared.reset_index(), differences)
        write_table(_joined({name: _curves(fit) for name, fit in fits.items()}), curves)
        write_table(_joined({name: stereology.summary(fit) for name, fit in fits.items()}), figures)
        shown = _FIELDS_SHOWN // len(specimens)
        pictures = [each for specimen in specimens.values() for each in specimen.pictures[:shown]]
        drawn = plot.size_distribution(
            *fits.values(), names=[*fits], log=options.log, sections=pictures
        )
        drawn.savefig(png, dpi=130)
    for specimen in specimens.values():
        _print_summary(specimen, options.by)
    if comparison:
        _print_comparison(compared, [*fits], options.level)
    print("wrote", ", ".join(str(target) for target in targets if target))


@contextmanager
def _flags() -> Iterator[None]:
    """Errors name the library's arguments; here they name the command's options."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2]
        return {"True": f"--{name}", "False": f"--no-{name}"}.get(value, f"--{name} {value}")

    try:
        yield
    except ValueError as error:
        names = "|".join((*_IMAGE_OPTIONS, *_SWITCHES, "shape", "units"))
        text = re.sub(rf"(?<= )({names})=(True|False|)", flag, f" {error}")
        raise ValueError(
            text.replace("drop the calibration", "pass --ignore-calibration")
        ) from error


def _specimens(options: argparse.Namespace) -> dict[str, Specimen]:
    first = _specimen(options.inputs, options)
    if not options.compare:
        return {options.inputs[0].name: first}
    # The probe's extent is the first specimen's; the comparison needs none.
    rest = argparse.Namespace(**vars(options) | {"section_area": None, "probe_length": None})
    rest.kind = options.kind or ("chord" if options.probe_length else None)
    paths = options.inputs[0], options.compare[0]
    names = [path.name if paths[0].name != paths[1].name else str(path) for path in paths]
    if names[0] == names[1]:
        raise ValueError(f"--compare {names[1]} is the first specimen; give another")
    return {names[0]: first, names[1]: _specimen(options.compare, rest)}


def _specimen(paths: list[Path], options: argparse.Namespace) -> Specimen:
    are_images = all(path.suffix.lower() in IMAGES + TIFF for path in paths)
    specimen = _from_images(paths, options) if are_images else _from_table(paths, options)
    fit = specimen.fit
    if "V_V" in fit and fit["V_V"] > 1.02 + 3 * fit["V_V_stderr"]:
        warnings.warn(
            f"the volume fraction is {float(fit['V_V']):.3g}, above 1: is the probe's length "
            "or area in the same units as the sizes?",
            stacklevel=1,
        )
    return replace(specimen, fit=stereology.by_diameter(fit) if options.by == "diameter" else fit)


def _refuse(options: argparse.Namespace, names: tuple[str, ...], case: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise ValueError(f"--{name.replace('_', '-')} does not apply to {case}; leave it out")


def _from_images(paths: list[Path], options: argparse.Namespace) -> Specimen:
    from ..stereology._unfold_image import unfold_segmentation
    from ..stereology.measure import section_map
    from ..stereology.segments import segment

    _refuse(options, (*_TABLE_OPTIONS, "section_area", "probe_length"), "images")
    if options.kind in ("diameter", "radius") or options.method == "erm":
        raise ValueError("images take --kind area or --kind chord, and the default --method")
    images = [open_array(path).squeeze().rename(path.name) for path in paths]
    if options.ignore_calibration:
        images = [image.drop_vars(list(image.coords)) for image in images]
    given = {name: getattr(options, name) for name in _IMAGE_OPTIONS + _SWITCHES}
    found = segment(images, units=options.units, **given)
    if found.is_in_pixels:
        if options.units and unit_symbol(options.units) != "pixel":
            raise ValueError(f"--units {options.units} needs --pixel-size, in that unit")
        found = replace(found, units="pixel")
    probe = "chords" if options.kind == "chord" else "sections"
    fit = unfold_segmentation(found, options.shape, probe, None, options.level)
    middles = [planes[len(planes) // 2] for planes in found.fields[:_FIELDS_SHOWN]]
    source = f"{', '.join(map(str, paths))} ({fit.attrs['image']})"
    return Specimen(fit, source, tuple(section_map(plane, found.units) for plane in middles))


def _from_table(paths: list[Path], options: argparse.Namespace) -> Specimen:
    if len(paths) > 1:
        raise ValueError(
            f"{len(paths)} files given; give one table, or only images, and a second specimen "
            "after --compare"
        )
    _refuse(options, (*_IMAGE_OPTIONS, *_SWITCHES, "ignore_calibration"), "tables")
    if options.method != "erm":
        _refuse(options, ("bandwidth",), "the default --method")
    table = read_table(paths[0], sheet=options.sheet, decimal=options.decimal)
    column = size_tables.read_sizes(table, options)
    source = f"{table.path}, column {column.heading!r} ({column.kind})"
    if column.kind == "chord":
        return Specimen(_from_chords(column, options), source)
    _refuse(options, ("probe_length",), "sections, which take --section-area")
    if options.method == "erm":
        raise ValueError("--method erm is for chords; leave it out")
    sizes: dict[str, Any] = {
        "radii" if column.kind == "radius" else f"{column.kind}s": column.sizes
    }
    fit = stereology.unfold_sections(
        **sizes,
        counts=column.counts,
        section_area=options.section_area,
        shape=options.shape,
        axis_ratios=size_tables.axis_ratios(table),
        perimeters=size_tables.perimeters(table, options.perimeters),
        level=options.level,
        units=column.units,
    )
    return Specimen(fit, source)


def _from_chords(column: size_tables.SizeColumn, options: argparse.Namespace) -> xr.Dataset:
    _refuse(options, ("section_area", "perimeters"), "chords, which take --probe-length")
    shared = {"probe_length": options.probe_length, "level": options.level, "units": column.units}
    if options.method != "erm":
        return stereology.unfold_chords(
            column.sizes, counts=column.counts, shape=options.shape, **shared
        )
    if column.counts is not None or options.shape == "grain" or options.compare:
        raise ValueError("--method erm is for one list of the chords of spheres; leave it out")
    if options.probe_length is None:
        raise ValueError("--method erm needs --probe-length")
    return stereology.unfold_chords_erm(column.sizes, bandwidth=options.bandwidth, **shared)


def _curves(fit: xr.Dataset) -> pd.DataFrame:
    return fit[[name for name in fit if fit[name].ndim]].to_dataframe()


def _joined(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Two specimens share a table, with a column that tells them apart."""
    table = pd.concat(tables, names=["specimen"]).reset_index()
    return table if len(tables) > 1 else table.drop(columns="specimen")


def _print_summary(specimen: Specimen, size: str) -> None:
    fit = specimen.fit
    low, high = fit.attrs["band_range"]
    print(f"{fit.attrs['observations']} {fit.attrs['probe']} from {specimen.source}")
    if "shape_basis" in fit.attrs:
        print(f"shape: {fit.attrs['shape']} ({fit.attrs['shape_basis']})")
    print(
        f"the {100 * fit.attrs['level']:g}% band holds for {size} {low:.4g} to {high:.4g}",
        fit[size].attrs.get("units", "in the input's units"),
    )
    for name, (value, stderr, units, meaning) in stereology.summary(fit).iterrows():
        figure = f"{value:.4g} +/- {stderr:.2g} {'' if units == '1' else units}"
        print(f"  {name:<20} {figure:<32} {meaning}")
    if "intensity" not in fit:
        flag = "--probe-length" if fit.attrs["probe"] == "chords" else "--section-area"
        print(f"pass {flag} for N_V, V_V and S_V")
    if "mean_intercept" in fit and "grain_size" not in fit:
        print("pass --units (and --pixel-size for an image) for the ASTM grain size")
    if "chance of" in fit.attrs.get("shape_basis", ""):
        print("the shape is in doubt; pass --shape grain for a polycrystal, or --shape sphere")
    if "image" in fit.attrs and fit["D50"] < fit.attrs["min_diameter"]:
        print("D50 rests on the smallest sections; if those are dust, pass --min-diameter")
    if "count as matrix" in fit.attrs.get("image", ""):
        print("if the boundaries are not a second phase, pass --fill-boundaries")


def _print_comparison(table: pd.DataFrame, names: list[str], level: float) -> None:
    print(f"{names[1]} less {names[0]}, with simultaneous {100 * level:g}% intervals")
    for name, row in table.iterrows():
        unit = "" if row["unit"] == "1" else row["unit"]
        figure = f"{row['difference']:+.3g} ({row['lower']:+.3g} to {row['upper']:+.3g}) {unit}"
        verdict = "differs" if row["significant"] else "no clear difference"
        print(f"  {name:<20} {figure:<40} {verdict}")
