"""Weighted values, and how a few hundred can stand in for millions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .kernels import Kernel
from .sample import Array

_BLOCK_CELLS = 2**15  # stays in the processor's cache


class Nodes(NamedTuple):
    values: Array  # ascending
    weights: Array


def bin_starts(values: Array, kernel: Kernel, h: float, bins_a_width: float) -> Array:
    """Where each occupied bin begins among the sorted values."""
    bins = kernel.ruler(values, h)
    bins *= bins_a_width
    np.floor(bins, out=bins)
    return np.append(0, np.flatnonzero(bins[1:] != bins[:-1]) + 1)


def condensed(nodes: Nodes, kernel: Kernel, h: float, bins_a_width: float = 2) -> Nodes:
    """Two nodes for each bin, which keep its weight and three moments (Gauss quadrature).

    Sums of kernels no narrower than `h` then change by under 1e-4 of their peak.
    """
    starts = bin_starts(nodes.values, kernel, h, bins_a_width)
    if 2 * starts.size >= nodes.values.size:
        return nodes
    total = np.add.reduceat(nodes.weights, starts)
    mean = np.add.reduceat(nodes.weights * nodes.values, starts) / total
    offsets = np.repeat(1 / mean, np.diff(starts, append=nodes.values.size))
    offsets *= nodes.values
    offsets -= 1
    squares = offsets * offsets
    squares *= nodes.weights
    variance = np.add.reduceat(squares, starts) / total + 1e-30
    lean = np.add.reduceat(squares * offsets, starts) / total / (2 * variance)
    half = np.sqrt(variance + lean**2)
    values = mean * (1 + lean + np.stack([-half, half]))
    weights = total * (half + np.stack([lean, -lean])) / (2 * half)
    kept = weights.T > 0
    return Nodes(values.T[kept], weights.T[kept])


def in_blocks(function: Callable[[Array], Array], x: Array, row_cells: int) -> Array:
    """Apply a function that needs `row_cells` of scratch for each x, a few x at a time."""
    rows = max(_BLOCK_CELLS // row_cells, 4)
    return np.concatenate([function(x[k : k + rows]) for k in range(0, max(x.size, 1), rows)])
