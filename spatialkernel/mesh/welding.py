"""The surface on which values really lie: of the true size, and with its seams joined."""

import numpy as np
from scipy import sparse

from .._core.arrays import Array
from .geometry import Surface, components, links_of
from .laplacian import laplacian
from .medial import medial_zones
from .meshes import Mesh, MeshLike, as_mesh

_SAME_PLACE = 1e-4  # mean edges; float32 coordinates differ by less through rounding


class WeldedMesh:
    """Vertices that coincide, on a boundary or at the ends of an edge, are one place.

    Closed surfaces that only touch stay apart, and so do different regions and hemispheres.
    """

    def __init__(self, mesh: Mesh, regions: Array | None = None) -> None:
        points, self.size = mesh.true_vertices(), len(mesh.vertices)
        surface = Surface(points, mesh.faces)
        self.unplaced = surface.unplaced
        if len(self.unplaced):
            surface = Surface(_patched(points, mesh.faces, self.unplaced), mesh.faces)
        keys = np.repeat(np.arange(len(mesh.sides)), [len(side.vertices) for side in mesh.sides])
        pairs = coincident_pairs(surface, keys if regions is None else keys + 2 * regions)
        self._numbers = components(pairs, self.size) if len(pairs) else None
        if self._numbers is not None:
            vertices = self.firsts(surface.vertices)
            surface = Surface(vertices, self._numbers[surface.faces])
        self.surface, self.zones = surface, self.firsts(medial_zones(mesh))

    @property
    def has_seams(self) -> bool:
        return self._numbers is not None

    def firsts(self, values: Array) -> Array:
        """Each place's value at its first vertex."""
        if self._numbers is None:
            return values
        return values[np.unique(self._numbers, return_index=True)[1]]

    def sums(self, values: Array) -> Array:
        if self._numbers is None:
            return values
        entries = np.ones(self.size, values.dtype), self._numbers, np.arange(self.size + 1)
        return sparse.csc_array(entries) @ values

    def means(self, values: Array) -> Array:
        """Of each place's finite values, or NaN."""
        if self._numbers is None:
            return values
        present = np.isfinite(values)
        counts = self.sums(present.astype(values.dtype))
        return self.sums(np.where(present, values, 0)) / np.where(counts > 0, counts, np.nan)

    def at_vertices(self, values: Array) -> Array:
        return values if self._numbers is None else values[self._numbers]


def _patched(points: Array, faces: Array, unplaced: Array) -> Array:
    """A lone vertex without coordinates goes amid its neighbours, so that it leaves no hole."""
    ends = faces[np.isin(faces, unplaced).any(axis=1)][:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    links = links_of(ends, len(points))[unplaced]
    points, counts = points.copy(), links.sum(axis=1)[:, None]
    points[unplaced] = np.nan
    points[unplaced] = links @ points / np.where(counts > 0, counts, np.nan)
    return points


def coincident_pairs(surface: Surface, keys: Array) -> Array:
    """Pairs that link up the vertices of each place. Those with different keys stay apart."""
    edges = surface.edges
    pairs = edges.ends[surface.lengths == 0]
    pairs = pairs[keys[pairs[:, 0]] == keys[pairs[:, 1]]]
    rim = np.unique(edges.ends[edges.face_counts == 1])
    if not len(rim):
        return pairs
    from scipy.spatial import KDTree

    steps = (surface.vertices[rim] - surface.vertices[rim[0]]) / surface.lengths.mean()
    points = np.column_stack([steps / _SAME_PLACE, 2 * keys[rim]])
    points, firsts, copies = np.unique(points.round(1), True, True, axis=0)
    near = KDTree(points).query_pairs(1, output_type="ndarray")
    same = np.column_stack([rim, rim[firsts[copies.ravel()]]])
    return np.concatenate([pairs, same[same[:, 0] != same[:, 1]], rim[firsts[near]]])


def vertex_areas(mesh: MeshLike) -> Array:
    """The area of each vertex's Voronoi cell: the weights of the mean that `smooth` preserves.

    Coincident vertices share their cell, and a recorded group area is honoured.

    Examples
    --------
    >>> import trimesh, spatialkernel as sk
    >>> print(round(sk.mesh.vertex_areas(trimesh.creation.box()).sum(), 6))
    6.0
    """
    places = WeldedMesh(as_mesh(mesh))
    return places.at_vertices(laplacian(places.surface).areas / places.sums(np.ones(places.size)))
