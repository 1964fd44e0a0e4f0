"""Radial kernels in one to three dimensions, stretched and sheared by a covariance matrix."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.weights import bell_of_squares

POWERS = {"gaussian": 0, "epanechnikov": 1, "quartic": 2}

# In standard deviations. Values at places need relative accuracy, so they look further.
GRID_REACH = 6.0
PLACE_REACH = 7.0


def compact_radius(ndim: int, power: int) -> float:
    """In standard deviations."""
    return math.sqrt(ndim + 2 * power + 2)


@dataclass(frozen=True, eq=False)
class RadialKernel:
    """`height` × exp(-r²/2) if `power` is 0, else × (1 - r²)^power; r = |shear @ x / widths|."""

    power: int
    widths: Array
    height: float
    shear: Array | None = None  # unit upper triangular, so it keeps areas and the last axis

    @classmethod
    def of(cls, covariance: Array, power: int = 0) -> "RadialKernel":
        """The probability density of this family that has this covariance."""
        ndim = len(covariance)
        upper = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
        widths = np.diag(upper).copy()
        shear = np.linalg.inv(upper / widths) if np.triu(covariance, 1).any() else None
        if power == 0:
            volume = (2 * np.pi) ** (ndim / 2)
        else:
            widths *= compact_radius(ndim, power)
            volume = np.pi ** (ndim / 2) * math.gamma(power + 1) / math.gamma(ndim / 2 + power + 1)
        return cls(power, widths, 1 / (volume * widths.prod()), shear)

    @property
    def is_separable(self) -> bool:
        return self.power == 0 and self.shear is None

    @property
    def radius(self) -> float:
        """The r beyond which the kernel is ignored."""
        return 1.0 if self.power else PLACE_REACH

    @property
    def reach(self) -> Array:
        """Half the sides of the box that holds the kernel."""
        if self.shear is None:
            return self.radius * self.widths
        return self.radius * np.linalg.norm(np.linalg.inv(self.shear) * self.widths, axis=1)

    @property
    def deviations(self) -> Array:
        """The standard deviation along each axis."""
        ndim = len(self.widths)
        return self.reach / (compact_radius(ndim, self.power) if self.power else self.radius)

    def scaled(self, factor: float) -> "RadialKernel":
        height = self.height / factor ** len(self.widths)
        return replace(self, widths=self.widths * factor, height=height)

    def squared(self) -> "RadialKernel":
        widths = self.widths if self.power else self.widths / math.sqrt(2)
        return RadialKernel(2 * self.power, widths, self.height**2, self.shear)

    def sheared(self, points: Array) -> Array:
        """Points in the frame where the kernel lies along the axes."""
        return points if self.shear is None else points @ self.shear.T

    def sheared_box(self, low: Array, high: Array) -> tuple[Array, Array]:
        if self.shear is None:
            return low, high
        centre, half = self.shear @ (low + high) / 2, np.abs(self.shear) @ (high - low) / 2
        return centre - half, centre + half

    def at_squared_radius(self, r2: Array) -> Array:
        shape = np.maximum(1 - r2, 0) ** self.power if self.power else bell_of_squares(r2)
        return self.height * shape
