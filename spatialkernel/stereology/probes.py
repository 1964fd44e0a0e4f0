"""What a line and a plane see of spheres: the only place where the two problems differ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Probe:
    """A line or a plane. Its cuts have a size x: half a chord, or a section's radius."""

    cuts: str
    power: int  # a sphere is hit in proportion to this power of its radius
    moments: tuple[float, float]  # E r / E x and E r² / E x², among the spheres hit
    volume: Callable[[Floats], Floats]  # a cut's share of V_V times the probe's extent
    surface: Callable[[Floats], Floats]  # the same for S_V
    _primitive: Callable[[Floats, Floats], Floats]

    def cuts_beyond(self, sizes: Floats, cells: Floats) -> Floats:
        """Cuts larger than each size (rows) per unit of probe, from unit intensity in each cell."""
        x = sizes[:, None]
        return np.diff(self._primitive(x, np.maximum(cells, x)), axis=1)


def _line_primitive(x: Floats, r: Floats) -> Floats:
    """The integral of π(r² − x²) from x to r."""
    return np.pi * (r - x) ** 2 * (r + 2 * x) / 3


def _plane_primitive(x: Floats, r: Floats) -> Floats:
    """The integral of 2√(r² − x²) from x to r."""
    depth = np.sqrt(r * r - x * x)
    return r * depth - x * x * np.log((r + depth) / x)


LINE = Probe(
    "chords", 2, (1.5, 2.0), lambda x: 2 * x, lambda x: np.full_like(x, 4), _line_primitive
)
PLANE = Probe(
    "sections", 1, (4 / np.pi, 1.5), lambda x: np.pi * x * x, lambda x: 8 * x, _plane_primitive
)
