"""The Laplacian of a surface: finite volumes on its intrinsic Voronoi cells."""

from typing import Any, NamedTuple

import numpy as np

from .delaunay import intrinsic_delaunay
from .geometry import (
    Array,
    Surface,
    as_surface,
    cotangents,
    find_edges,
    padded_lengths,
    vertex_sums,
)

_MOST_TRIMS = 20


class Laplacian(NamedTuple):
    """Delaunay edges, which `flips` made from those of the mesh, and each vertex's area."""

    ends: Array
    lengths: Array
    weights: Array
    areas: Array
    mesh_ends: Array
    flips: Array


def laplacian(surface: Surface) -> Laplacian:
    edges = find_edges(surface)
    ends, sides, lengths, flips = intrinsic_delaunay(surface, edges, padded_lengths(surface, edges))
    weights = _cotangent_weights(sides, cotangents(lengths[sides]))
    areas = vertex_sums(ends, weights * lengths**2 / 4, len(surface.vertices))
    return Laplacian(ends, lengths, weights, areas, edges.ends, flips)


def vertex_areas(mesh: Any) -> Array:
    """The area of each vertex's Voronoi cell: the weights of the mean that `smooth` preserves.

    Examples
    --------
    >>> import trimesh, spatialkernel as sk
    >>> print(round(sk.mesh.vertex_areas(trimesh.creation.box()).sum(), 6))
    6.0
    """
    return laplacian(as_surface(mesh)).areas


def _cotangent_weights(sides: Array, cots: Array) -> Array:
    """An edge that could not be flipped, as on a boundary, cuts off the cells that reach it."""
    for _ in range(_MOST_TRIMS):
        weights = np.bincount(sides.ravel(), cots.ravel()) / 2
        if weights.min() > -1e-6:
            break
        faces, obtuse = np.nonzero((weights < 0)[sides] & (cots < 0))
        first, second = (obtuse + 1) % 3, (obtuse + 2) % 3
        cots[faces, first], cots[faces, second] = 1 / cots[faces, second], 1 / cots[faces, first]
        cots[faces, obtuse] = 0
    return weights.clip(0)
