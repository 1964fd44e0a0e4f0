"""A window on the sphere: its area, its kernel sums, and the mass of a kernel inside it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from ..._core.arrays import Array
from ..._core.arrays.sphere import LatitudeBands, SphereSums, arcs, unit_vectors
from ..arrays.kernels import RadialKernel
from ..inputs.windows import ObservationWindow, edges_of
from .longitudes import on_one_turn
from .sphere_edges import mass_in_polygon

_FAINT = 1e-7  # of a point's own term: less is beyond the sums' reach
_NEAREST = 16


@dataclass(frozen=True, eq=False)
class SphereWindow(ObservationWindow):
    """In degrees, with edges that are straight in longitude and latitude. Lengths are metres.

    Without a `polygon` it is the whole globe.
    """

    radius: float = 0.0
    polygon: Any = None

    @classmethod
    def of(cls, polygon: Any, radius: float, slack: float = 0.0) -> "SphereWindow":
        if polygon is None:
            return cls(np.array([-180.0, -90]), np.array([180.0, 90]), radius=radius)
        (polygon,) = on_one_turn(np.array([polygon]), polygon.bounds[0])
        low, high = np.reshape(polygon.bounds, (2, 2))
        if polygon.area > 360 * 180 * (1 - 1e-9):
            return cls(low, high, radius=radius)
        return cls(low, high, edges_of(polygon), slack, radius, polygon)

    @property
    def volume(self) -> float:
        x0, y0, x1, y1 = np.radians(self.edges).T
        sines = np.sin((y0 + y1) / 2) * np.sinc((y1 - y0) / (2 * math.pi))
        return float((x0 - x1) @ sines) * self.radius**2

    def contains(self, points: Array) -> Array:
        if self.polygon is None:
            return np.asarray(np.abs(points[:, 1]) <= 90 + 1e-9)
        lon = points[:, 0] - 360 * np.floor((points[:, 0] - self.low[0] + 1e-9) / 360)
        inside = super().contains(np.column_stack([lon, points[:, 1]]))
        seam = np.flatnonzero(lon < self.high[0] - 360 + 1e-9)  # both edges of the window
        inside[seam] |= super().contains(np.column_stack([lon[seam] + 360, points[seam, 1]]))
        return inside

    def mass(self, kernel: RadialKernel, places: Array) -> Array:
        """A kernel has the height that it would in the plane, so curvature too takes some mass."""
        reach = min((1 if kernel.power else 5) * _width(kernel) / self.radius, math.pi)
        angles = np.linspace(0, reach, 1025)
        rings = kernel.at_squared_radius((angles * self.radius / _width(kernel)) ** 2) * np.sin(
            angles
        )
        within = (
            np.append(0, (rings[1:] + rings[:-1]).cumsum()) * math.pi * angles[1] * self.radius**2
        )
        masses, near = np.full(len(places), within[-1]), self.is_near(places, reach)
        if near.any():
            vectors = unit_vectors(*np.radians(places[near]).T)
            masses[near] *= mass_in_polygon(self._arcs(reach), vectors, angles, within / within[-1])
        return masses

    def nodes(self, count: int) -> Array:
        """About so many of a Fibonacci spiral that lie in the window. The globe needs none."""
        total = min(round(count * 4 * math.pi * self.radius**2 / self.volume), 2**18)
        ranks = np.arange(total) + 0.5
        lon = ranks * 180 * (3 - 5**0.5) % 360
        nodes = np.column_stack([lon, np.degrees(np.arcsin(2 * ranks / total - 1))])
        return nodes[:0] if self.polygon is None else nodes[self.contains(nodes)]

    def is_near(self, places: Array, reach: float) -> Array:
        """Whether the outline may come within this angle of each place."""
        if self.polygon is None:
            return np.zeros(len(places), bool)
        rows = (places[:, 1] + 90).astype(int).clip(0, 179)
        return np.asarray(self._clearances[rows, (places[:, 0] % 360).astype(int) % 360] < reach)

    def _arcs(self, reach: float) -> Array:
        """The outline in pieces that are short beside this angle, by piece, end and axis."""
        step = math.degrees(min(reach / 15, 0.05))
        outline = shapely.segmentize(shapely.simplify(self.polygon, step / 30), step)
        return unit_vectors(*np.radians(edges_of(outline)).reshape(-1, 2, 2).transpose(2, 0, 1))

    @cached_property
    def _clearances(self) -> Array:
        """For each square degree, an angle within which the outline does not come."""
        from scipy.spatial import KDTree

        corners = shapely.get_coordinates(shapely.segmentize(self.polygon, 0.5))
        corners = np.unique(np.round(2 * corners), axis=0) / 2
        middles = np.radians(np.meshgrid(np.arange(360) + 0.5, np.arange(-89.5, 90)))
        chords = KDTree(unit_vectors(*np.radians(corners).T)).query(unit_vectors(*middles))[0]
        return arcs(chords) - math.radians(1.5)


@dataclass(frozen=True)
class SphereSummer:
    """What a `Summer` is to the plane. Places are in degrees."""

    kernel: RadialKernel
    radius: float
    tails: bool = False  # see SphereSums

    def at(self, sources: Array, weights: Array | None, places: Array | LatitudeBands) -> Array:
        """One row of sums for each row of weights. The places must be finite."""
        width = _width(self.kernel) / self.radius
        sums = SphereSums(np.radians(sources), min(width, 1e3), self.kernel.power, self.tails)
        columns = np.ones((len(sources), 1)) if weights is None else weights.T
        if isinstance(places, LatitudeBands):
            targets: LatitudeBands | None = places
        else:
            targets = None if places is sources else LatitudeBands.of(np.radians(places))
        found = sums(columns, targets)
        return np.asarray(np.multiply(found.T, self.kernel.height, order="C"))

    def without_own(self, points: Array, weights: Array | None, sums: Array) -> Array:
        """Take each point's own term from its sums. For a lone one, add up its nearest others."""
        from scipy.spatial import KDTree

        weights = np.ones((1, len(points))) if weights is None else weights
        sums = sums - self.kernel.height * weights
        lone = np.flatnonzero(
            (np.abs(sums) <= _FAINT * self.kernel.height * np.abs(weights)).all(axis=0)
        )
        if len(lone):
            vectors = unit_vectors(*np.radians(points).T)
            chords, near = KDTree(vectors).query(
                vectors[lone], range(1, min(_NEAREST, len(points)) + 1)
            )
            terms = self.kernel.at_squared_radius(
                (arcs(chords) * self.radius / _width(self.kernel)) ** 2
            )
            sums[:, lone] = (weights[:, near] * terms * (near != lone[:, None])).sum(axis=2)
        return np.asarray(sums)


def moved(points: Array, offsets: Array) -> Array:
    """Each point, moved along a great circle by each pair of angles east and north."""
    lat, angles = np.radians(points[:, 1:]), np.hypot(*offsets.T)
    east, north = offsets.T * np.sinc(angles / math.pi)
    outward = np.cos(lat) * np.cos(angles) - np.sin(lat) * north
    up = np.sin(lat) * np.cos(angles) + np.cos(lat) * north
    lon = points[:, :1] + np.degrees(np.arctan2(east, outward))
    return np.stack([lon, np.degrees(np.arcsin(up.clip(-1, 1)))], axis=-1)


def _width(kernel: RadialKernel) -> float:
    if kernel.shear is not None or np.ptp(kernel.widths) > 1e-9 * kernel.widths[0]:
        raise ValueError(
            "these points are too widely spread to project, and on the sphere a kernel is round; "
            "give one bandwidth, or map each region by itself with window="
        )
    return float(kernel.widths[0])
