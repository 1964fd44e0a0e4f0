"""The topology and curvature of a surface."""

import numpy as np
import pandas as pd

from .._core.arrays import Array
from .geometry import (
    Edges,
    Surface,
    components,
    cotangents,
    face_areas,
    padded_lengths,
    vertex_sums,
)
from .laplacian import laplacian
from .meshes import MeshLike, as_mesh


def topology(mesh: MeshLike) -> pd.DataFrame:
    """Count and classify each connected component of a surface.

    Returns
    -------
    DataFrame
        A row for each component, in the order of their first vertices, with the columns

        - ``vertices``, ``edges``, ``faces``, and ``euler``, the characteristic χ = V - E + F;
        - ``genus``, missing unless the component is manifold and orientable;
        - ``boundary_loops``, ``nonmanifold_edges``, ``nonmanifold_vertices``, ``orientable``;
        - ``min_degree``, ``mean_degree``, ``max_degree`` and ``area``;
        - ``total_curvature``, the Gaussian curvature's integral, and ``boundary_curvature``, the
          boundary's turning, which by Gauss–Bonnet add up to ``two_pi_euler``;
        - ``is_sphere``.

        ``attrs`` counts what is left out: ``isolated_vertices``, and ``collapsed_faces``, which
        name a vertex twice or one without coordinates. `defects` says where each is.

    Examples
    --------
    >>> import trimesh, spatialkernel as sk
    >>> report = sk.mesh.topology(trimesh.creation.torus(3, 1))
    >>> report[["euler", "genus", "is_sphere"]].to_dict("records")
    [{'euler': 0, 'genus': 1, 'is_sphere': False}]
    """
    mesh = as_mesh(mesh)
    surface = mesh.surface()
    vertices = vertex_table(surface, surface.edges)
    report = component_table(surface, vertices)
    report.attrs = {
        "isolated_vertices": int((vertices["degree"] == 0).sum()),
        "collapsed_faces": len(mesh.faces) - len(surface.faces),
    }
    return report


def component_table(surface: Surface, vertices: pd.DataFrame) -> pd.DataFrame:
    """The totals of a `vertex_table`."""
    used = vertices[vertices["degree"] > 0]
    groups = used.groupby(components(surface.edges.ends, len(vertices))[used.index], sort=False)
    sums, degrees = groups.sum(), groups["degree"]
    counts = {
        "vertices": groups.size(),
        "edges": sums["degree"] // 2,
        "faces": sums["corners"] // 3,
    }
    euler = counts["vertices"] - counts["edges"] + counts["faces"]
    orientable = sums["twisted"] == 0
    regular = orientable & (sums["nonmanifold_edges"] + sums["nonmanifold_vertices"] == 0)
    columns = {
        "euler": euler,
        "genus": ((2 - euler - sums["boundary_loops"]) // 2).astype("Int64").where(regular),
        **sums[["boundary_loops", "nonmanifold_edges", "nonmanifold_vertices"]],
        "orientable": orientable,
        **degrees.agg(["min", "mean", "max"]).add_suffix("_degree"),
        **sums[["area", "total_curvature", "boundary_curvature"]],
        "two_pi_euler": 2 * np.pi * euler,
        "is_sphere": regular & (euler == 2),
    }
    return pd.DataFrame(counts | columns).reset_index(drop=True).rename_axis("component")


def vertex_curvature(mesh: MeshLike, *, integrated: bool = False) -> Array:
    """The Gaussian curvature at each vertex: its angle defect over its area.

    It is NaN on a boundary and at isolated vertices. With `integrated`, the defects themselves
    are returned, with the turning angle on a boundary; they sum to 2πχ.

    Examples
    --------
    >>> import trimesh, spatialkernel as sk
    >>> curvature = sk.mesh.vertex_curvature(trimesh.creation.icosphere(3, radius=2))
    >>> print(round(curvature.mean(), 2))
    0.25
    """
    surface = as_mesh(mesh).surface()
    edges = surface.edges
    defects = _angle_defects(surface, edges, padded_lengths(surface))
    if integrated:
        return defects
    areas = laplacian(surface).areas
    areas[edges.ends[edges.face_counts == 1]] = 0
    return defects / np.where(areas > 0, areas, np.nan)


def neighbours(mesh: MeshLike) -> list[Array]:
    """For each vertex, the sorted numbers of the vertices that share an edge with it.

    Examples
    --------
    >>> import trimesh, spatialkernel as sk
    >>> square = trimesh.Trimesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2, 3]])
    >>> [ring.tolist() for ring in sk.mesh.neighbours(square)]
    [[1, 2, 3], [0, 2], [0, 1, 3], [0, 2]]
    """
    surface = as_mesh(mesh).surface()
    ends = surface.edges.ends
    tails, heads = ends.ravel(), ends[:, ::-1].ravel()
    degrees = np.bincount(tails, minlength=len(surface.vertices))
    return np.split(heads[np.lexsort((heads, tails))], np.cumsum(degrees)[:-1])


def vertex_table(surface: Surface, edges: Edges) -> pd.DataFrame:
    """What each vertex adds to its component's totals."""

    def tally(vertices: Array) -> Array:
        return np.bincount(vertices.ravel(), minlength=len(surface.vertices))

    lengths = padded_lengths(surface)
    defects = _angle_defects(surface, edges, lengths)
    fans, twisted = _fans_and_twists(surface, edges)
    owners = np.empty(fans.max() + 1, int)
    owners[fans] = surface.faces.ravel()
    rim = fans[_other_corners(edges.corners[edges.face_counts == 1, 0])]
    loops = np.unique(components(rim, len(owners))[rim[:, 0]], return_index=True)[1]
    on_rim = tally(owners[rim]) > 0
    return pd.DataFrame(
        {
            "degree": tally(edges.ends),
            "corners": tally(surface.faces),
            "boundary_loops": tally(owners[rim[loops, 0]]),
            "nonmanifold_edges": tally(edges.ends[edges.face_counts > 2, 0]),
            "nonmanifold_vertices": tally(owners) > 1,
            "twisted": tally(surface.faces[twisted, 0]),
            "area": vertex_sums(surface.faces, face_areas(lengths[edges.sides]) / 3, len(defects)),
            "total_curvature": defects * ~on_rim,
            "boundary_curvature": defects * on_rim,
        }
    )


def _fans_and_twists(surface: Surface, edges: Edges) -> tuple[Array, Array]:
    """Each corner's fan of faces round its vertex, and the faces that cannot be wound alike."""
    vertex, count = surface.faces.ravel(), len(surface.faces)
    opposite = edges.corners[edges.face_counts == 2]
    here, there = _other_corners(opposite[:, 0]), _other_corners(opposite[:, 1])
    alike = vertex[here[:, 0]] != vertex[there[:, 0]]
    there[alike] = there[alike, ::-1]
    fans = components(np.column_stack([here.ravel(), there.ravel()]), 3 * count)
    # Face f has the sides f and f + count. On a twisted surface, a walk joins the two.
    joined = opposite // 3 + np.outer(~alike, [0, count])
    sides = components(np.concatenate([joined, (joined + count) % (2 * count)]), 2 * count)
    return fans, sides[:count] == sides[count:]


def _other_corners(corners: Array) -> Array:
    return (corners - corners % 3)[:, None] + (corners[:, None] + [1, 2]) % 3


def _angle_defects(surface: Surface, edges: Edges, lengths: Array) -> Array:
    """2π less the angles at a vertex, or π less them on a boundary."""
    size = len(surface.vertices)
    outer_angles = np.pi - np.arctan2(1, cotangents(lengths[edges.sides]))
    degrees = np.bincount(edges.ends.ravel(), minlength=size)
    turned = np.bincount(surface.faces.ravel(), outer_angles.ravel(), size)
    return np.where(degrees > 0, turned + np.pi * (2 - degrees), 0)
