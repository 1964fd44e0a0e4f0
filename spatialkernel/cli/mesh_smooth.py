"""`spatialkernel mesh-smooth SURFACE VALUES... OUT --fwhm 10`."""

import argparse
import math
import operator
import os
import re
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from .._core.arrays import Array
from .._core.arrays.constants import FWHM_PER_BANDWIDTH
from .._core.chunks.threads import thread_map
from ..mesh._smooth_cifti import volume_width
from ..mesh.containers import refuse_labels
from ..mesh.formats import cifti
from ..mesh.formats.packing import packed
from ..mesh.formats.value_files import load_values, save_values, writer_for
from ..mesh.grayordinates import CiftiSmoother, dense_structures, result_dtype
from ..mesh.inputs import checked_bandwidth
from ..mesh.meshes import Mesh
from ..mesh.smoother import Smoother, gap_options
from .mesh_options import add_inputs, given_mesh, per_vertex_files, per_vertex_values, shared_inputs
from .options import add_overwrite, add_scheduler, outputs, picture, scheduler

_MAPS_A_CHUNK = 64
_SMALL_BYTES = 2**22
_ENDING = re.compile(
    r"(?i)(\.(func|shape|time|[dp](scalar|tseries)))?\.(gii|nii)(\.gz)?$|\.mg[hz]$"
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_inputs(parser, "mask", "areas", "parcels")
    add("output", metavar="OUT", help="a file, a folder, or a pattern: {folder}/{stem}_s6{ending}")
    width = parser.add_mutually_exclusive_group(required=True)
    width.add_argument("--fwhm", metavar="MM", help="full width at half maximum")
    width.add_argument("--bandwidth", metavar="MM", help="standard deviation")
    add("--volume-fwhm", metavar="MM", help="for a CIFTI file's voxels; 0 leaves them as they are")
    add("--fill-gaps", action="store_true", help="estimate missing vertices near data")
    add("--fill-value", type=float, default=math.nan, metavar="X", help="for gaps (default: nan)")
    add("--method", choices=["heat", "chung"], default="heat", help="the kernel (default: heat)")
    add("--iterations", type=int, metavar="N", help="make the width that of one of N steps")
    add("--plot", type=picture, metavar="FILE", help="also draw the first smoothed map")
    add("--underlay", metavar="FILE", help="for --plot: curvature or sulcal depth, drawn in grey")
    add("--threshold", type=float, metavar="X", help="for --plot: hide values of smaller size")
    add("--symmetric", action="store_true", help="for --plot: centre the colours on zero")
    add_overwrite(parser)
    add_scheduler(parser)


def run(options: argparse.Namespace) -> None:
    if options.plot and len(options.values) > 1:
        raise ValueError("--plot draws one file; give one")
    if not options.plot and (options.underlay or options.threshold or options.symmetric):
        raise ValueError(
            "--underlay, --threshold and --symmetric only change a figure; give --plot"
        )
    files, inputs = _FileSmoother(options), [*shared_inputs(options), options.underlay]
    first, *rest = zip(options.values, _targets(options, inputs), strict=True)

    def smooth_one(names: tuple[str, str]) -> None:
        source, target = names
        with outputs(options, target, options.plot, inputs=[*inputs, source]) as (out, png):
            summary = files.smooth_file(source, out)
            if png:
                _draw(options, files.mesh, out, png)
        print(f"{target}: {summary}\n", end="")

    with scheduler(options):
        smooth_one(first)
        # A large file keeps all cores busy by itself; small ones mostly wait for the disk.
        sizes = [Path(source).expanduser().stat().st_size for source, _ in rest]
        are_small = options.scheduler is None and max(sizes, default=0) < _SMALL_BYTES
        thread_map(smooth_one, rest, None if are_small else 1)


class _FileSmoother:
    """What all the files share is set up once, when it is first needed."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._kernel = {k: vars(options)[k] for k in ("fwhm", "bandwidth", "method", "iterations")}
        self._gaps = gap_options(options.zeros, options.fill_gaps, options.fill_value)
        self._remote = None if options.scheduler is None else _on_cluster
        self._whole_brain: CiftiSmoother | None = None

    @cached_property
    def mesh(self) -> Mesh:
        return given_mesh(self._options)

    @cached_property
    def _per_vertex(self) -> dict[str, Any]:
        return per_vertex_values(self._options, self.mesh)

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self.mesh, **self._kernel, **self._gaps._asdict(), **self._per_vertex)

    def smooth_file(self, path: str, out: Path) -> str:
        if re.search(r"(?i)\.nii(\.gz)?$", out.name) and cifti.is_cifti(path):
            return self._smooth_cifti(path, out)
        if self._options.volume_fwhm is not None:
            raise ValueError("--volume-fwhm is for a CIFTI file's voxels; give CIFTI in and out")
        source = load_values(path, self.mesh)
        refuse_labels(source.values(), path)
        writer, smoother = writer_for(out, source), self._smoother
        maps = self._remote(smoother, source.maps) if self._remote else smoother(source.maps)
        save_values(writer, maps, source.identity_on(self.mesh, smoother.achieved_fwhm), out)
        if source.passed_through:
            warnings.warn(f"left out: {source.passed_through}", stacklevel=1)
        return f"{maps.shape[1]} map(s) at FWHM {smoother.achieved_fwhm:.4g}"

    def _smooth_cifti(self, path: str, out: Path) -> str:
        with cifti.opened_cifti(path) as image, packed(out) as plain:
            smoother, parts = self._whole_brain, dense_structures(image)
            if smoother is None or not smoother.fits(image, parts):
                smoother = self._whole_brain = self._plan_cifti(image, parts, Path(path))
            cifti.check_name(out, image, path)
            with cifti.writing_like(image, plain, result_dtype(image), smoother.fwhms) as write:
                smoother.run(image, write, self._remote)
        if rest := smoother.passed_through:
            warnings.warn(f"passed through unsmoothed: {', '.join(rest)}", stacklevel=1)
        widths = " and ".join(dict.fromkeys(f"{fwhm:.4g}" for fwhm in smoother.fwhms.values()))
        return f"{image.shape[0]} map(s) at FWHM {widths}"

    def _plan_cifti(self, image: Any, parts: list[cifti.Structure], path: Path) -> CiftiSmoother:
        """With one surface of two, the voxels are left: a run for each would smooth them twice."""
        options, mesh = self._options, self.mesh
        found = {part.name: part for part in parts}
        present = [side for side, name in cifti.CORTEX.items() if name in found]
        sides = cifti.chosen_sides(found, len(mesh.vertices), mesh.hemisphere, path)
        if len(sides) != len(mesh.sides):
            raise ValueError(f"{path.name} needs one surface for each of its sides, {present}")
        meshes = {cifti.CORTEX[s]: m.on_side(s) for s, m in zip(sides, mesh.sides, strict=True)}
        steps = math.sqrt(options.iterations or 1)
        total = checked_bandwidth(options.fwhm, options.bandwidth) * FWHM_PER_BANDWIDTH * steps
        in_volume = volume_width(options.volume_fwhm, total if sides == present else 0)
        per_vertex = self._per_vertex
        if cifti.is_cifti(options.mask):  # it has voxels too
            per_vertex = per_vertex | {"mask": per_vertex_files(options)["mask"]}
        return CiftiSmoother(
            image, parts, meshes, per_vertex, in_volume, self._gaps, **self._kernel
        )


def _targets(options: argparse.Namespace, inputs: list[str | None]) -> list[str]:
    """The name of each output. Among several, a clash is refused before any is written."""
    pattern = options.output
    if pattern.endswith(("/", os.sep)) or Path(pattern).expanduser().is_dir():
        pattern = str(Path(pattern, "{stem}{ending}"))
    targets = [_filled(pattern, Path(source)) for source in options.values]
    if len(targets) == 1:
        return targets
    sources = {Path(name).expanduser().resolve() for name in (*inputs, *options.values) if name}
    finals = [Path(target).expanduser().resolve() for target in targets]
    if len(set(finals)) < len(finals):
        raise ValueError(
            f"several files would be written to one name in {options.output}; give a folder, "
            "or a pattern such as '{folder}/{stem}_smooth{ending}'"
        )
    for source, target, final in zip(options.values, targets, finals, strict=True):
        if not Path(source).expanduser().exists():
            raise FileNotFoundError(f"no such file: {source}")
        if final in sources:
            raise ValueError(f"output {target} is an input; choose another name")
        if final.exists() and not options.overwrite:
            raise FileExistsError(f"output {target} exists; pass --overwrite to replace it")
    return targets


def _filled(pattern: str, source: Path) -> str:
    """FreeSurfer's names, such as lh.thickness, have no ending."""
    match = _ENDING.search(source.name)
    is_curv = source.name.startswith(("lh.", "rh.")) and source.name.count(".") == 1
    ending = match[0] if match else "" if is_curv else source.suffix
    parts = {"folder": source.parent, "stem": source.name.removesuffix(ending), "ending": ending}
    return re.sub(r"\{(folder|stem|ending)\}", lambda field: str(parts[field[1]]), pattern)


def _draw(options: argparse.Namespace, mesh: Mesh, result: Path, png: Path) -> None:
    from ..plot import surface

    underlay = options.underlay and load_values(options.underlay, mesh).values()
    first = load_values(result, mesh).maps[:, 0]
    style = {"threshold": options.threshold, "symmetric": options.symmetric}
    surface(mesh, first, underlay=underlay, label=result.name, **style).savefig(png)


def _on_cluster(function: Callable[[Array], Array], maps: Array) -> Array:
    """The maps stay out of the graph, and every worker gets a copy, so that one may die."""
    import numpy as np
    from distributed import get_client

    client = get_client()
    blocks = [maps[:, k : k + _MAPS_A_CHUNK] for k in range(0, maps.shape[1], _MAPS_A_CHUNK)]
    shared, *sent = client.scatter([function, *blocks], broadcast=True, hash=False)
    return np.hstack(client.gather(client.map(operator.call, [shared] * len(sent), sent)))
