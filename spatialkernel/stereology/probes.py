"""What a line and a plane see of spheres: the only place where the two problems differ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]


@dataclass(frozen=True)
class Probe:
    """A line or a plane. Its cuts have a size x: half a chord, or a section's radius."""

    cuts: str
    power: int  # a sphere is hit in proportion to this power of its radius
    moments: tuple[float, float]  # E r / E x and E r² / E x², among the spheres hit
    volume_factor: float  # V_V times the probe's extent is this times the sum of x ** (3 − power)
    surface_factor: float  # the same for S_V, with x ** (2 − power)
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


LINE = Probe("chords", 2, (1.5, 2.0), 2.0, 4.0, _line_primitive)
PLANE = Probe("sections", 1, (4 / np.pi, 1.5), np.pi, 8.0, _plane_primitive)
