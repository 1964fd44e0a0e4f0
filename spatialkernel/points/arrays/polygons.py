"""Integrals over polygons, by Green's theorem along their edges.

Edges are rows (x0, y0, x1, y1), directed so that the inside is on their left.
"""

import math

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.separable import read_only
from .lattice import Lattice

# Four Gauss-Legendre nodes on (0, 1), which integrate a quartic times a cubic exactly.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2


def spread_polygon(edges: Array, lattice: Lattice) -> Array:
    """What `Lattice.spread` gives for points that fill the polygon at unit intensity."""
    columns, rows = lattice.sizes
    scaled = (edges - np.tile(lattice.origin, 2)) / np.tile(lattice.step, 2)
    out = np.zeros((rows + 1, columns + 2))
    _spread_pieces(_cut(read_only(scaled), columns - 3, rows - 3), out)
    return out[:rows, :columns].cumsum(axis=1) * lattice.step.prod()


def integrate_cells(edges: Array, running: Array) -> float:
    """The sum of the cells' values, each times the share of it that the polygon covers.

    Cell (j, i) spans (i, i + 1) × (j, j + 1), and `running[j, i]` sums the cells to its left.
    """
    rows, columns = running.shape[0], running.shape[1] - 1
    j, i, across, rises = _in_cells(edges, columns, rows)
    return float((running[j, i] + across * (running[j, i + 1] - running[j, i])) @ rises)


def coverage(edges: Array, columns: int, rows: int) -> Array:
    """The share of each unit cell that the polygon covers; negative if it runs clockwise."""
    j, i, across, rises = _in_cells(edges, columns, rows)
    steps = np.zeros((rows, columns + 1))
    np.add.at(steps, (j, i), rises * (across - 1))
    np.add.at(steps, (j, i + 1), -rises * across)
    return steps.cumsum(axis=1, out=steps)[:, :-1]


def _in_cells(edges: Array, columns: int, rows: int) -> tuple[Array, Array, Array, Array]:
    """By piece of an edge: its cell's row and column, its middle across that, and its rise."""
    x0, y0, x1, y1 = _cut(read_only(edges), int(columns), int(rows)).T
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    i, j = np.minimum(x.astype(int), columns - 1), np.minimum(y.astype(int), rows - 1)
    return j, i, x - i, y1 - y0


def outline_of(cells: Array) -> Array:
    """The edges around the unit cells that are true."""
    padded = np.pad(cells, 1).view(np.int8)
    across, up = np.diff(padded[1:-1], axis=1), np.diff(padded[:, 1:-1], axis=0)
    j, i = across.nonzero()
    upright = np.column_stack([i, j + (across[j, i] > 0), i, j + (across[j, i] < 0)])
    j, i = up.nonzero()
    level = np.column_stack([i + (up[j, i] < 0), j, i + (up[j, i] > 0), j])
    return np.vstack([upright, level]).astype(float)


@jit
def _lines(start: float, stop: float, last: int) -> tuple[int, int, int]:
    """The whole numbers in [0, last] met on the way: the first, the direction and how many."""
    low = math.ceil(min(max(min(start, stop), 0.0), last + 1.0))
    high = math.floor(max(min(max(start, stop), float(last)), -1.0))
    count = max(high - low + 1, 0) if start != stop else 0
    return (low, 1, count) if stop > start else (high, -1, count)


@jit
def _cut(edges: Array, width: int, height: int) -> Array:
    """Edges cut into pieces that each lie in one unit cell. Those outside fall on the border."""
    total = 0
    for e in range(len(edges)):
        total += 1 + _lines(edges[e, 0], edges[e, 2], width)[2]
        total += _lines(edges[e, 1], edges[e, 3], height)[2]
    pieces, count = np.empty((total, 4)), 0
    for e in range(len(edges)):
        x0, y0, x1, y1 = edges[e, 0], edges[e, 1], edges[e, 2], edges[e, 3]
        column, rightwards, columns = _lines(x0, x1, width)
        row, upwards, rows = _lines(y0, y1, height)
        x, y = min(max(x0, 0.0), width), min(max(y0, 0.0), height)
        for _ in range(columns + rows + 1):
            at_column = (column - x0) / (x1 - x0) if columns else 2.0
            at_row = (row - y0) / (y1 - y0) if rows else 2.0
            t = min(at_column, at_row, 1.0)
            if at_column < at_row:
                column, columns = column + rightwards, columns - 1
            else:
                row, rows = row + upwards, rows - 1
            pieces[count, 0], pieces[count, 1] = x, y
            x = min(max(x0 + t * (x1 - x0), 0.0), width)
            y = min(max(y0 + t * (y1 - y0), 0.0), height)
            pieces[count, 2], pieces[count, 3] = x, y
            if y != pieces[count, 1]:
                count += 1
    return pieces[:count]


@jit
def _spread_pieces(pieces: Array, out: Array) -> None:
    """The differences along x of the splines' integrals: quartic in x, cubic in y."""
    for p in range(len(pieces)):
        x0, y0, x1, y1 = pieces[p, 0], pieces[p, 1], pieces[p, 2], pieces[p, 3]
        i, j = int((x0 + x1) / 2), int((y0 + y1) / 2)
        for node in range(4):
            t, v = x0 + _NODES[node] * (x1 - x0) - i, y0 + _NODES[node] * (y1 - y0) - j
            s, w = 1 - t, 1 - v
            quartic = (
                s**4,
                1 + s * (4 + s * (6 + s * (4 - 4 * s))),
                11 + t * (12 + t * (-6 + t * (-12 + 6 * t))),
                1 + t * (4 + t * (6 + t * (4 - 4 * t))),
                t**4,
            )
            cubic = (w**3, 4 + v * v * (3 * v - 6), 4 + w * w * (3 * w - 6), v**3)
            share = _WEIGHTS[node] * (y0 - y1) / (24 * 6)
            for b in range(4):
                for a in range(5):
                    out[j + b, i + a] += share * cubic[b] * quartic[a]
