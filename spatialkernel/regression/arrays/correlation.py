"""How correlation between neighbouring cells changes the variance of a kernel sum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ..._core.arrays import Array
from .ladder import Rung
from .stencils import ORDERS

_SMALLEST_FACTOR = 0.01  # an estimated correlation need not be positive definite


@dataclass
class Correlation:
    """For some axes, the noise's correlation by (lag from 1, *region)."""

    members: Sequence[Array]  # along each axis, the region of each cell
    lags: Mapping[int, Array]
    _known: dict[tuple[int, float, int], Array] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.lags.values())).shape[1:]

    def inflation(self, axis: int, rung: Rung, degree: int) -> Array:
        """kᵀRk / kᵀk by (derivative, *region), for the kernel k of a fit far from edges."""
        if axis not in self.lags:
            return np.ones((ORDERS, *self.shape))
        if (key := (axis, rung.width, degree)) not in self._known:
            overlaps = _overlaps(rung.width / rung.ladder.spacing, degree, len(self.lags[axis]))
            factors = 1 + 2 * np.einsum("dk,k...->d...", overlaps, self.lags[axis])
            self._known[key] = factors.clip(_SMALLEST_FACTOR).astype(self.lags[axis].dtype)
        return self._known[key]

    def along_profiles(self) -> Array:
        """By (profile, 1), the factor on the variance of a sum over many of a curtain's gates."""
        if 1 not in self.lags:
            return np.ones((len(self.members[0]), 1))
        return (1 + 2 * self.lags[1].sum(axis=0).mean(axis=1)).clip(1)[self.members[0], None]


def equivalent_kernel(width: float, degree: int, derivative: int, half: int) -> Array:
    """A fit's weights on `half` even cells to either side; the width counts cells."""
    offsets = np.arange(-half, half + 1) / max(width, 0.25)
    root = np.exp(-0.25 * offsets**2) + 1e-4 * (np.abs(np.arange(-half, half + 1)) <= 2)
    design = np.vander(offsets, degree + 1, increasing=True) * root[:, None]
    return np.linalg.pinv(design)[derivative] * root


@lru_cache(maxsize=1024)
def _overlaps(width: float, degree: int, lags: int) -> Array:
    width = min(width, 200)
    half = int(4 * width) + lags + ORDERS
    kernels = (equivalent_kernel(width, max(degree, k), k, half) for k in range(ORDERS))
    return np.array([np.correlate(k, k, "full")[2 * half + 1 :][:lags] / (k @ k) for k in kernels])
