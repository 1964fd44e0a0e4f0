"""What the selectors need of points on the sphere."""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.sphere import unit_vectors
from ..._core.chunks.parts import add
from ..arrays.kernels import RadialKernel
from ..bandwidth.criteria import WidthTrials
from ..bandwidth.prediction import QUADRATURE, PlaneSites
from ..blocks import PointBlock
from ..estimators import Tally
from ..inputs.study import Study
from .sphere_window import SphereSummer, SphereWindow, moved

_NODES, _DISTANCES, _BEARINGS = 2048, 33, 8


class SphereTrials(WidthTrials):
    """To the criteria, the window is a square of the same area."""

    window: SphereWindow

    def __init__(self, study: Study, adaptive: bool | None = False) -> None:
        window = study.locate()
        assert isinstance(window, SphereWindow)
        self.study, self.window, self.adaptive = study, window, adaptive
        tally, resultant = study.blocks.map(_resultant).fold(add, 16).value()
        self.count = study.counted(tally).kept
        spread = 1 - np.linalg.norm(resultant) / max(self.count, 1)  # the variance along each axis
        if self.count < 3 or spread < 1e-14:
            raise ValueError(
                f"no bandwidth can be chosen from {self.count} points that are too few or in one "
                "spot; give bandwidth as a number"
            )
        self.deviations, self.aspect = np.full(2, window.radius * spread**0.5), np.ones(2)
        self.volume = window.volume
        self.sides = np.full(2, self.volume**0.5)
        self.spacing, self.widest = (self.volume / self.count) ** 0.5, window.radius

    def summer(self, width: float) -> Any:
        return SphereSummer(self.kernel(width), self.window.radius)

    def at_nodes(self, kernel: RadialKernel, points: Array, weights: Array) -> tuple[Array, Array]:
        nodes = self.window.nodes(_NODES)
        if not len(nodes) or kernel.widths[0] < (self.volume / _NODES) ** 0.5 / 8:
            return np.empty((len(weights), 0)), np.empty(0)
        sums = SphereSummer(kernel, self.window.radius).at(points, weights, nodes)
        return sums, self.window.mass(kernel, nodes)

    def overlap(self, distances: Array) -> Array:
        if not len(nodes := self.window.nodes(_NODES)):
            return np.ones(len(distances))
        tried = np.linspace(0, distances[-1], _DISTANCES)
        bearings = np.arange(_BEARINGS) * 2 * np.pi / _BEARINGS + 0.3
        steps = np.column_stack([np.sin(bearings), np.cos(bearings)]) / self.window.radius
        shares = [
            self.window.contains(moved(nodes, steps * d).reshape(-1, 2)).mean() for d in tried
        ]
        return np.interp(distances, tried, shares)

    @property
    def is_streamed(self) -> bool:
        return False

    def in_space(self, points: Array) -> Array:
        return self.window.radius * unit_vectors(*np.radians(points).T)


def _resultant(block: PointBlock) -> list[Any]:
    return [Tally.of(block), unit_vectors(*np.radians(block.points).T).sum(axis=0)]


class SphereSites(PlaneSites):
    """Distinct places in random order, and great-circle sums between them."""

    window: SphereWindow

    def __init__(self, points: Array, window: Any, aspect: Array) -> None:
        self.points, self.window, self.aspect = points, window, aspect
        self.volume, self.widest = window.volume, window.radius
        self.nodes = window.nodes(QUADRATURE)

    def summer(self, width: float) -> Any:
        return SphereSummer(RadialKernel.of(width**2 * np.eye(2)), self.window.radius)
