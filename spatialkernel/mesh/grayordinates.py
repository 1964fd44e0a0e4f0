"""Plan a smoother for each structure of a CIFTI file, and run the file through them in parts."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.arrays.clenshaw import block_width
from .._core.arrays.constants import FWHM_PER_BANDWIDTH
from .._core.chunks.limits import PROGRAM_BYTES, memory_budget
from .._core.chunks.threads import thread_map
from .._core.metadata import float_dtype
from .._io.paths import reading
from .blocks import GapOptions
from .formats.cifti import (
    CORTEX,
    Structure,
    held_kind,
    is_cifti,
    opened_cifti,
    structures,
    voxel_grid,
)
from .formats.surface_files import load_surface
from .formats.value_files import loaded_values
from .identity import FWHM_KEY
from .inputs import checked_mask, one_each
from .meshes import Mesh, as_mesh, join_hemispheres
from .smoother import Smoother
from .voxels import VoxelSmoother
from .zeros import report_zeros

# Of one structure. An HCP run's cortex fits, and is read and written in one piece.
_PART_BYTES = 160 * 2**20
_READ_BYTES = 2**22

Write = Callable[[slice, slice, Array], None]  # takes rows, frames and their values


@dataclass
class StructureSmoother:
    """Smooths rows of grayordinates. It can be pickled."""

    structure: Structure
    smoother: Smoother | VoxelSmoother

    def __call__(self, rows: Array) -> Array:
        rows = rows.copy()
        self.in_place(rows, map)
        return rows

    def in_place(self, rows: Array, mapper: Callable[..., Any] = thread_map) -> int:
        """Returns the number of grayordinates with missing zeros."""
        width = block_width(rows.dtype)
        return max(
            mapper(self._fill, [rows[:, k : k + width] for k in range(0, len(rows.T), width)])
        )

    def _fill(self, block: Array) -> int:
        if not self.structure.size:
            block[:], zeros = self.smoother.smooth_block(block)
            return zeros
        whole = np.zeros((self.structure.size, block.shape[1]), block.dtype)
        whole[self.structure.indices] = block
        whole, zeros = self.smoother.smooth_block(whole)
        block[:] = whole.take(self.structure.indices, axis=0)
        return zeros


class CiftiSmoother:
    """The set-up for all files with the grayordinates of `image`, which are its `parts`.

    `meshes` are by structure, and `vertexwise` holds `Smoother`'s options for their vertices.
    A structure with no mesh, and the voxels if `volume_fwhm` is 0, pass through.
    """

    def __init__(
        self,
        image: Any,
        parts: list[Structure],
        meshes: Mapping[str, Mesh],
        vertexwise: Mapping[str, Any],
        volume_fwhm: float | None,
        gaps: GapOptions,
        **kernel: Any,
    ) -> None:
        self._structures, self._gaps = parts, gaps
        self._smoothers: dict[str, StructureSmoother] = {}
        self.fwhms: dict[str, float] = {}
        given = {name: _by_structure(v, meshes, name) for name, v in vertexwise.items()}
        for part in (part for part in self._structures if part.size and part.name in meshes):
            options: dict[str, Any] = {
                name: values.get(part.name) for name, values in given.items()
            }
            options["mask"] = _listed(part, meshes[part.name], options.get("mask"))
            smoother = Smoother(meshes[part.name], **options, **gaps._asdict(), **kernel)
            self._smoothers[part.name] = StructureSmoother(part, smoother)
            self.fwhms[FWHM_KEY] = smoother.achieved_fwhm
        voxels = [part for part in self._structures if not part.size]
        self._grid = voxel_grid(image)[1] if voxels else None
        if voxels and volume_fwhm:
            widths = volume_fwhm / FWHM_PER_BANDWIDTH / _voxel_sizes(image)
            mask = _voxel_mask(vertexwise.get("mask"), image)
            for part in voxels:
                in_box = VoxelSmoother(part.indices, widths, mask[tuple(part.indices.T)], gaps)
                self._smoothers[part.name] = StructureSmoother(part, in_box)
            self.fwhms[f"Volume{FWHM_KEY}"] = volume_fwhm

    @property
    def passed_through(self) -> list[str]:
        return [part.name for part in self._structures if part.name not in self._smoothers]

    def fits(self, image: Any, theirs: list[Structure]) -> bool:
        return (
            len(theirs) == len(self._structures)
            and all(map(_are_alike, self._structures, theirs))
            and (self._grid is None or np.array_equal(self._grid, voxel_grid(image)[1]))
        )

    def run(self, image: Any, write: Write, remote: Callable[..., Array] | None = None) -> None:
        """`remote(function, rows)` applies a function elsewhere than on this machine's cores."""
        zeros = dict.fromkeys(self._smoothers, 0)
        for part, frames, rows in _parts(image, self._structures):
            if (smoother := self._smoothers.get(part.name)) and remote:
                rows = remote(smoother, rows)
            elif smoother:
                zeros[part.name] = max(zeros[part.name], smoother.in_place(rows))
            write(part.rows, frames, rows)
        where = ", ".join(name for name, count in zeros.items() if count)
        report_zeros(sum(zeros.values()), self._gaps.zeros, f" in {where}")


def result_dtype(image: Any) -> np.dtype[Any]:
    return float_dtype(image.dataobj.dtype)


def dense_structures(image: Any) -> list[Structure]:
    name, kind = _name(image), held_kind(image)
    if kind == "dlabel":
        raise ValueError(f"{name} holds labels, whose mean is no label; give it as parcels")
    if kind == "dconn":
        raise ValueError(
            f"{name} has grayordinates along both axes, and smoothing one would spoil its "
            "symmetry; smooth the time series that it came from"
        )
    return structures(image, name)


def loaded_mesh(mesh: Any) -> Mesh:
    return load_surface(mesh) if isinstance(mesh, str | os.PathLike) else as_mesh(mesh)


def _name(image: Any) -> str:
    return Path(image.get_filename() or "the image").name


def _are_alike(one: Structure, other: Structure) -> bool:
    alike = (one.name, one.rows, one.size) == (other.name, other.rows, other.size)
    return alike and np.array_equal(one.indices, other.indices)


def _parts(image: Any, parts: list[Structure]) -> Iterator[tuple[Structure, slice, Array]]:
    """Each structure's rows, for as many frames as fit. The parts share one buffer."""
    count, dtype = image.shape[0], result_dtype(image)
    width, most = block_width(dtype), max(len(part.indices) for part in parts)
    room = min(_PART_BYTES, (memory_budget() - PROGRAM_BYTES) // 4)
    buffer = np.empty(min(max(room // dtype.itemsize, most * width), most * count), dtype)
    for part in parts:
        size = len(part.indices)
        span = count if size * count <= len(buffer) else len(buffer) // size // width * width
        for first in range(0, count, span):
            frames = slice(first, min(first + span, count))
            rows = buffer[: size * (frames.stop - first)].reshape(size, -1)
            step = max(_READ_BYTES // rows[0].nbytes, 1)
            with reading(_name(image)):
                for k in range(0, size, step):
                    piece, start = rows[k : k + step], part.rows.start + k
                    piece[:] = image.dataobj[frames, start : start + len(piece)].T
            yield part, frames, rows


def _listed(part: Structure, mesh: Mesh, mask: Array | None) -> Array:
    if len(mesh.vertices) != part.size:
        raise ValueError(
            f"{part.name} lies on {part.size} vertices, but its surface has {len(mesh.vertices)}; "
            "give the matching surface"
        )
    listed = np.zeros(part.size, bool)
    listed[part.indices] = True
    return listed & checked_mask(mask, mesh)


def _by_structure(values: Any, meshes: Mapping[str, Mesh], argument: str) -> dict[str, Array]:
    """An option for both hemispheres, or for each, as an array for each."""
    sides = {name: meshes[name] for name in CORTEX.values() if name in meshes}
    if values is None or not sides:
        return {}
    mesh = join_hemispheres(*sides.values()) if len(sides) == 2 else next(iter(sides.values()))
    column = one_each(loaded_values(values, mesh), mesh, argument)
    return dict(zip(sides, np.split(column, [len(mesh.sides[0].vertices)]), strict=False))


def _voxel_sizes(image: Any) -> Array:
    axes = voxel_grid(image)[1][:, :3]
    sizes = np.linalg.norm(axes, axis=0)
    if not np.allclose(axes.T @ axes, np.diag(sizes**2), atol=1e-2 * sizes.min() ** 2):
        raise ValueError(f"the voxels of {_name(image)} are sheared; resample them to a true grid")
    return sizes


def _voxel_mask(mask: Any, image: Any) -> Array:
    """True throughout the volume, unless `mask` is a CIFTI file that has voxels."""
    shape, grid = voxel_grid(image)
    if not is_cifti(mask):
        return np.ones(shape, bool)
    with opened_cifti(mask) as held:
        parts = [part for part in structures(held, "mask") if not part.size]
        if parts and (voxel_grid(held)[0] != shape or not np.allclose(voxel_grid(held)[1], grid)):
            raise ValueError(f"mask has other voxels than {_name(image)}; give one on its grid")
        volume = np.full(shape, not parts)
        for part in parts:
            volume[tuple(part.indices.T)] = held.dataobj[0, part.rows] > 0
    return volume
