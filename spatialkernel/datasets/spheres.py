"""Spheres placed at random in a box, and what planes, lines and pixels see of them."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

Floats = NDArray[np.float64]

_DENSEST = 0.3
_ROUNDS = 3000


@dataclass(frozen=True)
class Spheres:
    """Spheres that do not overlap, in a box whose opposite faces are joined. Axes are z, y, x."""

    centres: Floats
    radii: Floats
    box: Floats

    @property
    def number_density(self) -> float:
        """N_V, the spheres per unit volume."""
        return float(self.radii.size / self.box.prod())

    def sections(self) -> tuple[Floats, float]:
        """The section radii on planes too far apart to share a sphere, and the planes' area."""
        squares, planes = self._cut(self.radii**2, 0)
        return np.sqrt(squares[squares > 0]), float(planes * self.box[1] * self.box[2])

    def chords(self) -> tuple[Floats, float]:
        """The chords on lines too far apart to share a sphere, and the lines' total length."""
        squares, planes = self._cut(self.radii**2, 0)
        squares, lines = self._cut(squares, 1)
        return 2 * np.sqrt(squares[squares > 0]), float(planes * lines * self.box[2])

    def image(self, *, pixel_size: float = 1.0, z: float = 0.0) -> NDArray[np.int32]:
        """The plane at height `z`. A pixel whose centre lies in sphere k holds k + 1, others 0."""
        side = int(self.box[1] / pixel_size)
        squares = self.radii**2 - _wrapped(self.centres[:, 0] - z, self.box[0]) ** 2
        places = (np.arange(side) + 0.5) * pixel_size
        image = np.zeros((side, side), np.int32)
        for k in np.flatnonzero(squares > 0):
            (rows, dy), (columns, dx) = (
                _near(places, centre, np.sqrt(squares[k]), self.box[1])
                for centre in self.centres[k, 1:]
            )
            i, j = np.nonzero(dy[:, None] ** 2 + dx**2 < squares[k])
            image[rows[i], columns[j]] = k + 1
        return image

    def voxels(self, *, pixel_size: float = 1.0) -> NDArray[np.int32]:
        """The whole box in cubic voxels, labelled like `image`."""
        heights = (np.arange(int(self.box[0] / pixel_size)) + 0.5) * pixel_size
        return np.array([self.image(pixel_size=pixel_size, z=z) for z in heights])

    def _cut(self, squares: Floats, axis: int) -> tuple[Floats, int]:
        count = int(self.box[axis] / (2 * self.radii.max()))
        return squares - _wrapped(self.centres[:, axis], self.box[axis] / count) ** 2, count


def _wrapped(offsets: Floats, period: float | Floats) -> Floats:
    return offsets - period * np.rint(offsets / period)


def _near(
    places: Floats, centre: float, reach: float, period: float
) -> tuple[NDArray[np.intp], Floats]:
    """The places that may lie within `reach` of a centre, and their offsets from it."""
    start, stop = places.searchsorted([(centre - reach) % period, (centre + reach) % period])
    wraps = centre < reach or centre + reach >= period
    index = np.arange(start, stop + places.size * wraps) % places.size
    return index, _wrapped(places[index] - centre, period)


def random_spheres(
    radii: ArrayLike, *, volume_fraction: float = 0.1, depth: float | None = None, seed: int = 0
) -> Spheres:
    """Place spheres of the given radii at random, without overlaps.

    Parameters
    ----------
    radii : array_like
        One for each sphere. All are placed, so their distribution is the known truth.
    volume_fraction : float
        The share of the box that they fill, at most 0.3. It sets the size of the box.
    depth : float, optional
        The box's thickness; a thin box gives large images from few spheres. Default: a cube.
    seed : int
        Seeds the positions.

    Returns
    -------
    Spheres
        With `centres`, `radii`, `box` and `number_density`, and the methods `sections()`,
        `chords()`, `image()` and `voxels()`.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> voxels = sk.datasets.random_spheres([4.0] * 100, volume_fraction=0.2).voxels()
    >>> voxels.shape, round(float((voxels > 0).mean()), 1)
    ((51, 51, 51), 0.2)
    """
    sizes = np.array(radii, float)
    if sizes.ndim != 1 or not sizes.size or not np.all((sizes > 0) & np.isfinite(sizes)):
        raise ValueError(f"radii={sizes}: give a flat list of positive numbers")
    if not 0 < volume_fraction <= _DENSEST:
        raise ValueError(f"volume_fraction={volume_fraction}: give above 0 and up to {_DENSEST}")
    if depth is not None and not depth > 0:
        raise ValueError(f"depth={depth}: give a positive number")
    volume = 4 / 3 * np.pi * (sizes**3).sum() / volume_fraction
    depth = depth or np.cbrt(volume)
    box = np.array([depth, *[np.sqrt(volume / depth)] * 2])
    if box.min() <= 2 * sizes.max():
        raise ValueError(
            f"the box {box} cannot hold a sphere of radius {sizes.max():g}; "
            "give more radii or another depth"
        )
    return Spheres(_scatter(sizes, box, np.random.default_rng(seed)), sizes, box)


def _scatter(radii: Floats, box: Floats, rng: np.random.Generator) -> Floats:
    """Move the smaller of each overlapping pair to a new random place, until none is left."""
    centres = np.empty((radii.size, 3))
    moving = np.arange(radii.size)
    for _ in range(_ROUNDS):
        centres[moving] = rng.random((moving.size, 3)) * box
        tree = KDTree(centres, boxsize=box, balanced_tree=False)
        near = tree.query_ball_point(centres[moving], radii[moving] + radii.max())
        i = np.repeat(moving, [len(found) for found in near])
        j = np.fromiter(chain.from_iterable(near), np.intp)
        gaps = np.linalg.norm(_wrapped(centres[i] - centres[j], box), axis=1) - radii[i] - radii[j]
        clash = (gaps < 0) & (i != j)
        i, j = i[clash], j[clash]
        j_yields = (radii[j] < radii[i]) | ((radii[j] == radii[i]) & np.isin(j, moving) & (j > i))
        moving = np.unique(np.where(j_yields, j, i))
        if not moving.size:
            return centres
    raise ValueError("the spheres jam before all are placed; lower volume_fraction")
