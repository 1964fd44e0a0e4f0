"""Gaussian smoothing round obstacles: no-flux diffusion between the open cells of a grid.

Positions are in units of the kernel's width along each axis, so the diffusion time is 1/2.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from ..._core.arrays import Array
from ..._core.arrays.diffusion import Diffusion
from ..._core.arrays.jit import jit
from .explicit_steps import Step, around, step_shares

_STEPS = 8  # along each axis: the peak is then within 0.6% for each, at any width
_WIDE = 25  # a variance in cells, from which diffusion alone is as good


def grid_diffusion(
    is_open: Array, positions: Sequence[Array | None], variances: Mapping[int, float]
) -> Step:
    """Between cells that share a face, along the axes that have positions. It takes columns.

    `variances` are by axis, in the whole grid's smallest steps, so that its windows agree.
    """
    along = {
        axis: cells for axis, cells in enumerate(positions) if cells is not None and len(cells) > 1
    }

    def spread(vector: Array, axis: int) -> Array:
        return vector.reshape(-1, *[1] * (is_open.ndim - axis - 1))

    masses = np.ones(is_open.shape)
    for axis, cells in along.items():
        masses *= spread(np.gradient(cells) / np.diff(cells).min(), axis)
    shares = {
        axis: np.array(step_shares(np.array(variance), _STEPS * (variance < _WIDE)))
        for axis, variance in variances.items()
    }
    weights, directions = sparse.csr_array((is_open.size, is_open.size)), []
    for axis, cells in along.items():
        is_linked = is_open & np.roll(is_open, -1, axis)
        stride, sizes = math.prod(is_open.shape[axis + 1 :]), np.gradient(cells)
        rates = np.array([1 / sizes[:-1], 1 / sizes[1:]]) / np.diff(cells)
        lines = np.ascontiguousarray(is_linked).reshape(-1, len(cells), stride)
        directions.append([partial(_step, lines, rates * share / 2) for share in shares[axis]])
        left = np.append(rates[0], 0) * max(1 - shares[axis].sum(), 0)
        links = [(masses * spread(left, axis) * is_linked).ravel()[:-stride]] * 2
        weights += sparse.diags_array(links, offsets=[stride, -stride], format="csr")
    bound = sum(4 * variances[axis] * max(1 - own.sum(), 0) for axis, own in shares.items())
    return around(Diffusion(weights, masses.ravel(), 0.5, bound=bound), directions)


def _step(is_linked: Array, rates: Array, values: Array) -> Array:
    cells = np.ascontiguousarray(values.T).reshape(-1, *is_linked.shape)
    out = cells.copy()
    _exchange(cells, is_linked, rates.astype(values.dtype), out)
    return out.reshape(values.shape[::-1]).T


@jit
def _exchange(cells: Array, is_linked: Array, rates: Array, out: Array) -> None:
    """Along the third of four axes. `rates` are for the cells before and after each link."""
    layers, rows, size, stride = cells.shape
    for n in range(layers):
        for row in range(rows):
            u, links, total = cells[n, row], is_linked[row], out[n, row]
            if stride == 1:  # the same, in loops that are vectorised
                line, linked, sums = u.ravel(), links.ravel(), total.ravel()
                for i in range(size - 1):
                    sums[i] += rates[0, i] * (line[i + 1] - line[i]) * linked[i]
                for i in range(size - 1):
                    sums[i + 1] -= rates[1, i] * (line[i + 1] - line[i]) * linked[i]
                continue
            for i in range(size - 1):
                before, after = rates[0, i], rates[1, i]
                for k in range(stride):
                    total[i, k] += before * (u[i + 1, k] - u[i, k]) * links[i, k]
                for k in range(stride):
                    total[i + 1, k] -= after * (u[i + 1, k] - u[i, k]) * links[i, k]
