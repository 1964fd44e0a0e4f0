"""Smooth all of a CIFTI file."""

import math
from collections.abc import Mapping

import numpy as np
from nibabel.cifti2 import Cifti2Image, ScalarAxis

from .._core.arrays import Array
from .._core.arrays.constants import FWHM_PER_BANDWIDTH
from .._io.paths import PathLike
from .formats.cifti import CORTEX, Structure, image_like, opened_cifti
from .grayordinates import CiftiSmoother, dense_structures, loaded_mesh, result_dtype
from .inputs import PerVertex, Width, checked_bandwidth, checked_length
from .meshes import Mesh, MeshLike
from .smoother import gap_options
from .zeros import Zeros


def smooth_cifti(
    image: Cifti2Image | PathLike,
    left: MeshLike | PathLike | None = None,
    right: MeshLike | PathLike | None = None,
    *,
    fwhm: Width | None = None,
    bandwidth: Width | None = None,
    volume_fwhm: float | str | None = None,
    mask: PerVertex | PathLike | None = None,
    parcels: PerVertex | PathLike | None = None,
    areas: PerVertex | PathLike | None = None,
    zeros: Zeros = "auto",
    fill_gaps: bool = False,
    fill_value: float = math.nan,
    surfaces: Mapping[str, MeshLike | PathLike] | None = None,
) -> Cifti2Image:
    """Smooth each surface and each subcortical structure of a dense CIFTI file by itself.

    Parameters
    ----------
    image : Cifti2Image or path
        A dscalar or a dtseries.
    left, right : mesh or path
        The anatomical surface of each cortex that the file has.
    fwhm, bandwidth : number or length
        Give one: the full width at half maximum, or the standard deviation, in millimetres.
    volume_fwhm : number or length, optional
        Another width for the voxels; 0 leaves them as they are.
    mask, parcels, areas : optional
        As for `smooth`: ``{"left": ..., "right": ...}``, or one for the left cortex followed by
        the right; each may be a path. A mask that is a CIFTI file, or has an entry for each
        grayordinate, also applies to the voxels.
    zeros, fill_gaps, fill_value
        As for `smooth`.
    surfaces : mapping, optional
        The mesh of any other structure that lies on one, such as ``{"CEREBELLUM": mesh}``.

    Returns
    -------
    Cifti2Image
        In memory, with the input's headers. The widths are in its metadata, as ``SmoothingFWHM``
        and ``VolumeSmoothingFWHM``.

    Examples
    --------
    >>> import numpy as np, trimesh, spatialkernel as sk
    >>> from nibabel.cifti2 import BrainModelAxis, Cifti2Image, SeriesAxis
    >>> places = BrainModelAxis.from_surface(np.arange(642), 642, "CortexLeft")
    >>> places += BrainModelAxis.from_mask(np.ones((4, 4, 4)), "ThalamusLeft", np.eye(4))
    >>> run = Cifti2Image(np.ones((5, 706), "float32"), (SeriesAxis(0, 0.72, 5), places))
    >>> sk.mesh.smooth_cifti(run, left=trimesh.creation.icosphere(3, 50), fwhm=6).shape
    (5, 706)
    """
    total = checked_bandwidth(fwhm, bandwidth) * FWHM_PER_BANDWIDTH
    gaps = gap_options(zeros, fill_gaps, fill_value)
    with opened_cifti(image) as source:
        given = {"mask": mask, "parcels": parcels, "areas": areas}
        vertexwise = {name: _on_grayordinates(values, source) for name, values in given.items()}
        parts = dense_structures(source)
        meshes = _meshes(parts, {"left": left, "right": right}, surfaces or {})
        in_volume = volume_width(volume_fwhm, total)
        smoother = CiftiSmoother(source, parts, meshes, vertexwise, in_volume, gaps, fwhm=total)
        data = np.empty(source.shape, result_dtype(source), "F")

        def write(rows: slice, frames: slice, values: Array) -> None:
            data.T[rows, frames] = values

        smoother.run(source, write)
        return image_like(source, data, smoother.fwhms)


def volume_width(volume_fwhm: float | str | None, fwhm: float) -> float:
    if volume_fwhm is None:
        return fwhm
    return 0 if volume_fwhm in (0, "0", "0.0") else checked_length("volume_fwhm", volume_fwhm)


def _on_grayordinates(values: object, image: Cifti2Image) -> object:
    """An array with an entry for each grayordinate becomes an image, which says where each is."""
    if not isinstance(values, np.ndarray) or values.shape != image.shape[1:]:
        return values
    return Cifti2Image(values[None].astype(float), (ScalarAxis([""]), image.header.get_axis(1)))


def _meshes(
    parts: list[Structure],
    sides: Mapping[str, MeshLike | PathLike | None],
    others: Mapping[str, MeshLike | PathLike],
) -> dict[str, Mesh]:
    """By structure. Every structure on a surface must have one."""
    meshes = {name.upper().removeprefix("CIFTI_STRUCTURE_"): m for name, m in others.items()}
    loaded = {name: loaded_mesh(mesh) for name, mesh in meshes.items()}
    for side, mesh in sides.items():
        if mesh is not None:
            loaded[CORTEX[side]] = loaded_mesh(mesh).on_side(side, f"the surface given as {side}")
    needed = [part.name for part in parts if part.size]
    for name in needed:
        if name not in loaded:
            argument = {v: k for k, v in CORTEX.items()}.get(name, f"surfaces[{name!r}]")
            raise ValueError(f"the image has data on {name}; give its surface as {argument}")
    return {name: loaded[name] for name in needed}
