"""Where a surface is damaged."""

import numpy as np
import pandas as pd

from .._core.arrays import Array
from ._topology import component_table, vertex_table
from .geometry import Surface, face_areas
from .handles import handle_vertices
from .meshes import MeshLike, as_mesh
from .welding import coincident_pairs

_FLAT = 1e-7  # area, over the square of the mean edge


def defects(mesh: MeshLike) -> pd.DataFrame:
    """List the vertices at which a surface is not one clean, closed sheet.

    Returns
    -------
    DataFrame
        A row for each defect at each vertex, with the columns ``defect``, ``vertex``, ``x``, ``y``
        and ``z``. The defects are "missing coordinates", "coincident vertices", "isolated vertex",
        "collapsed face", "face of no area", "repeated face", "non-manifold edge",
        "non-manifold vertex", "reversed winding", "boundary" and "handle". A handle is marked at
        one or two vertices where it is narrowest; those beyond fifty may go unmarked.

    Examples
    --------
    >>> import trimesh, spatialkernel as sk
    >>> box = trimesh.creation.box()
    >>> box.faces = box.faces[1:]
    >>> sk.mesh.defects(box)[["defect", "vertex"]].values.tolist()
    [['boundary', 0], ['boundary', 1], ['boundary', 3]]
    """
    mesh = as_mesh(mesh)
    surface, size = mesh.surface(), len(mesh.vertices)
    edges, faces = surface.edges, surface.faces
    table = vertex_table(surface, edges)
    genera = component_table(surface, table)["genus"].fillna(0).to_numpy(int)
    with np.errstate(invalid="ignore"):
        is_flat = ~(face_areas(surface.lengths[edges.sides]) > _FLAT * surface.lengths.mean() ** 2)
    found = {
        "missing coordinates": surface.unplaced,
        "coincident vertices": coincident_pairs(surface, np.zeros(size, int)),
        "isolated vertex": np.flatnonzero(np.bincount(mesh.faces.ravel(), minlength=size) == 0),
        "collapsed face": mesh.faces[(np.diff(np.sort(mesh.faces)) == 0).any(axis=1)],
        "face of no area": faces[is_flat],
        "repeated face": faces[pd.DataFrame(np.sort(faces)).duplicated()],
        "non-manifold edge": edges.ends[edges.face_counts > 2],
        "non-manifold vertex": np.flatnonzero(table["nonmanifold_vertices"]),
        "reversed winding": _reversed_edges(surface),
        "boundary": edges.ends[edges.face_counts == 1],
        "handle": handle_vertices(surface, genera),
    }
    listed = [np.unique(vertices).astype(int) for vertices in found.values()]
    vertices = np.concatenate(listed)
    columns = {"defect": np.repeat(list(found), list(map(len, listed))), "vertex": vertices}
    return pd.DataFrame(columns | dict(zip("xyz", mesh.vertices[vertices].T, strict=True)))


def _reversed_edges(surface: Surface) -> Array:
    """Those that both their faces run along in the same direction."""
    edges, tails = surface.edges, surface.faces[:, [1, 2, 0]].ravel()
    first, last = tails[edges.corners].T
    return edges.ends[(edges.face_counts == 2) & (first == last)]
