"""Write values on a surface."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._core.metadata import float_dtype
from .._io.atomic import staged
from .._io.paths import PathLike
from .formats.cifti import Cifti
from .formats.value_files import Hemisphere, load_values, save_values, writer_for
from .identity import identity_of
from .inputs import VERTEX, checked_length
from .meshes import check_side, checked_hemisphere, named_hemisphere


def write_values(
    path: PathLike,
    values: ArrayLike,
    *,
    like: PathLike | None = None,
    hemisphere: Hemisphere = None,
    fwhm: float | None = None,
    overwrite: bool = False,
) -> None:
    """Write values in the format that the name's ending says; FreeSurfer's curv for other names.

    Parameters
    ----------
    path : path
        The file appears whole or not at all.
    values : array
        Of shape (vertices,) or (vertices, maps).
    like : path, optional
        The file that the values came from, whose structure, map names and time step are kept, and
        all its metadata if the formats agree. CIFTI needs it, and keeps all that `values` does
        not cover. Colours need it for their surface.
    hemisphere : {"left", "right"}, optional
        The side of `values`. For CIFTI they are otherwise the left followed by the right.
    fwhm : float, optional
        The width with which they were smoothed, for the record. By default, a DataArray's own.
    overwrite : bool
        Replace a file that exists.

    Examples
    --------
    >>> import tempfile, spatialkernel as sk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sk.mesh.write_values(f"{folder}/maps.func.gii", [[1, 2], [3, 4], [5, 6]])
    ...     sk.mesh.read_values(f"{folder}/maps.func.gii").shape
    (3, 2)
    """
    identity = identity_of(values)
    if isinstance(values, xr.DataArray) and VERTEX in values.dims:
        values, fwhm = values.transpose(VERTEX, ...), fwhm or values.attrs.get("fwhm")
    maps = np.asanyarray(values)
    if maps.ndim not in (1, 2) or not maps.size:
        raise ValueError(f"values has the shape {maps.shape}; give (vertices,) or (vertices, maps)")
    maps = np.ma.filled(maps.astype(float_dtype(maps.dtype)), np.nan).reshape(len(maps), -1)
    with staged(path, inputs=[like], overwrite=overwrite) as (target,):
        source = None if like is None else load_values(like, None, hemisphere)
        writer = writer_for(target, source)
        if writer is source and source.maps.shape != maps.shape:
            hint = " and its hemisphere" if isinstance(source, Cifti) else ""
            raise ValueError(
                f"values has the shape {maps.shape}, but {like} has {source.maps.shape}; "
                f"give the file that they came from{hint}"
            )
        if source is not None:
            check_side("values", identity.hemisphere, source.identity.hemisphere)
            identity = source.identity
        check_side("values", identity.hemisphere, checked_hemisphere(hemisphere))
        side = hemisphere or identity.hemisphere or named_hemisphere(target.name)
        identity = replace(identity, hemisphere=side)
        if fwhm is not None:
            identity = replace(identity, fwhms=(*identity.fwhms, checked_length("fwhm", fwhm)))
        save_values(writer, maps, identity, target)
