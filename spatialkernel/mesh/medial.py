"""Where a hemisphere's medial wall lies, which is at the middle of the brain."""

import numpy as np

from .._core.arrays import Array
from .meshes import Mesh

_MIDLINE = 0.2  # of its width: how near to x = 0 a hemisphere in a brain's coordinates ends
# Shares of a hemisphere's vertices, from the middle outwards. Real walls cover from a third to all
# of the first, and lie mostly within the second.
_CENTRE, _ZONE = 0.01, 0.25
_WITHIN = 0.75  # fs_LR's wall has an eighth outside

OUTER, MEDIAL, CENTRAL = 0, 1, 2


def medial_zones(mesh: Mesh) -> Array:
    """For each vertex, one of the three. All are outer unless the mesh is known as a hemisphere."""
    return np.concatenate([_zones(side) for side in mesh.sides])


def _zones(side: Mesh) -> Array:
    zones = np.full(len(side.vertices), OUTER, np.int8)
    if side.hemisphere is None:
        return zones
    x, y, z = np.nan_to_num(side.vertices.T)
    if min(abs(x.min()), abs(x.max())) < _MIDLINE * np.ptp(x):
        squares = x**2 + (y - y.mean()) ** 2 + (z - z.mean()) ** 2
        ranks = [int(share * len(x)) for share in (_CENTRE, _ZONE)]
        order = squares.argpartition(ranks)
        zones[order[: ranks[1]]], zones[order[: ranks[0]]] = MEDIAL, CENTRAL
    return zones


def in_medial_patches(zones: Array, patches: Array) -> Array:
    """Given the zone and the patch of some vertices, whether that patch lies as a wall does."""
    within = np.bincount(patches, zones != OUTER) >= _WITHIN * np.bincount(patches)
    return np.asarray((within & (np.bincount(patches, zones == CENTRAL) > 0))[patches])
