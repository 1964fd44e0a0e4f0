"""A polygon's edges indexed by rows, for asking what is inside and how much of a kernel is."""

import math

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.ranges import joined
from ..._core.arrays.separable import read_only
from .kernels import RadialKernel

_CELLS = 512
_TOLERANCE = 1e-7  # in cells: points this near an edge are inside
_OUTSIDE, _INSIDE, _CROSSED = 0, 1, 2
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2


class Outline:
    """Edges are rows (x0, y0, x1, y1), directed so that the inside is on their left.

    A coarse raster answers for most points; only those in cells that an edge crosses are tested.
    """

    def __init__(self, edges: Array) -> None:
        self.edges = edges
        low, high = edges[:, :2].min(axis=0), edges[:, :2].max(axis=0)
        self._cell = (high - low) / (_CELLS - 1)
        self._origin = low - self._cell / 2
        self._scaled = (edges - np.tile(self._origin, 2)) / np.tile(self._cell, 2)
        heights = np.sort(self._scaled[:, 1::2], axis=1)
        self._bottoms = (heights[:, 0] - _TOLERANCE).astype(np.int64)
        spans = (heights[:, 1] + _TOLERANCE).astype(np.int64) + 1 - self._bottoms
        members = np.repeat(np.arange(len(edges)), spans)
        rows = joined(self._bottoms, self._bottoms + spans)
        self._members = members[rows.astype(np.int16).argsort(kind="stable")]
        self._firsts = np.append(0, np.bincount(rows, minlength=_CELLS).cumsum())
        self._states = np.zeros((_CELLS, _CELLS), np.uint8)
        _classify(*self._index(), self._states)

    def contains(self, points: Array) -> Array:
        """Of the first two columns."""
        out = np.empty(len(points), bool)
        frame = read_only(self._origin), 1 / self._cell
        _contains(read_only(points), *frame, *self._index(), read_only(self._states), out)
        return out

    def contains_grid(self, x: Array, y: Array) -> Array:
        x, y = (x - self._origin[0]) / self._cell[0], (y - self._origin[1]) / self._cell[1]
        out = np.zeros((len(y), len(x)), bool)
        _contains_grid(x, y, *self._index(), read_only(self._states), out)
        return out

    def mass(self, kernel: RadialKernel, places: Array) -> Array:
        """The kernel's integral over the polygon, about places inside it."""
        scaled = (places - self._origin) / self._cell
        columns, rows = scaled.astype(np.intp).clip(0, _CELLS - 1).T
        near = self._near_edges(kernel)[rows, columns]
        out = np.ones(len(places))
        out[near] = self._masses(kernel, scaled[near])
        return out

    def mass_on_grid(self, kernel: RadialKernel, x: Array, y: Array) -> Array:
        near = self.contains_grid(x, y)
        x, y = (x - self._origin[0]) / self._cell[0], (y - self._origin[1]) / self._cell[1]
        columns, rows = (at.clip(0, _CELLS - 1).astype(np.intp) for at in (x, y))
        near &= self._near_edges(kernel)[rows].take(columns, axis=1)
        rows, columns = np.divmod(np.flatnonzero(near), len(x))
        out = np.ones(near.shape)
        out[rows, columns] = self._masses(kernel, np.column_stack([x[columns], y[rows]]))
        return out

    def _near_edges(self, kernel: RadialKernel) -> Array:
        near = self._states == _CROSSED
        for reach in np.ceil(np.minimum(kernel.reach / self._cell, _CELLS)).astype(int):
            running = np.pad(near, [(0, 0), (reach + 1, reach)]).cumsum(axis=1, dtype=np.int16)
            near = (running[:, -_CELLS:] > running[:, :_CELLS]).T
        return near

    def _masses(self, kernel: RadialKernel, scaled: Array) -> Array:
        to_unit = np.eye(2) if kernel.shear is None else kernel.shear
        to_unit = to_unit * self._cell / kernel.widths[:, None]
        reach, out = kernel.reach / self._cell, np.empty(len(scaled))
        bottoms = read_only(self._bottoms)
        _masses(read_only(scaled), *self._index(), bottoms, reach, to_unit, kernel.power, out)
        return out

    def _index(self) -> tuple[Array, Array, Array]:
        return read_only(self._scaled), read_only(self._firsts), read_only(self._members)


@jit
def _is_inside(x: float, y: float, edges: Array, firsts: Array, members: Array) -> bool:
    inside = False
    for m in range(firsts[int(y)], firsts[int(y) + 1]):
        e = members[m]
        x0, y0, x1, y1 = edges[e, 0] - x, edges[e, 1] - y, edges[e, 2] - x, edges[e, 3] - y
        if max(x0, x1) < -_TOLERANCE or min(y0, y1) > _TOLERANCE or max(y0, y1) < -_TOLERANCE:
            continue
        cross = x0 * y1 - x1 * y0
        if min(x0, x1) <= _TOLERANCE and abs(cross) <= _TOLERANCE * (abs(x1 - x0) + abs(y1 - y0)):
            return True
        if (edges[e, 1] > y) != (edges[e, 3] > y) and (cross > 0) == (y1 > y0):
            inside = not inside
    return inside


@jit
def _classify(edges: Array, firsts: Array, members: Array, states: Array) -> None:
    for row in range(_CELLS):
        for m in range(firsts[row], firsts[row + 1]):
            e = members[m]
            x0, y0, x1, y1 = edges[e, 0], edges[e, 1], edges[e, 2], edges[e, 3]
            enters, leaves = 0.0, 1.0
            if y0 != y1:
                enters = min(max((row - _TOLERANCE - y0) / (y1 - y0), 0.0), 1.0)
                leaves = min(max((row + 1 + _TOLERANCE - y0) / (y1 - y0), 0.0), 1.0)
            a, b = x0 + enters * (x1 - x0), x0 + leaves * (x1 - x0)
            for column in range(int(min(a, b) - _TOLERANCE), int(max(a, b) + _TOLERANCE) + 1):
                states[row, column] = _CROSSED
        state = _OUTSIDE
        for column in range(1, _CELLS):
            if states[row, column] != _CROSSED:
                if states[row, column - 1] == _CROSSED:
                    state = int(_is_inside(column + 0.5, row + 0.5, edges, firsts, members))
                states[row, column] = state


@jit
def _contains(
    points: Array,
    origin: Array,
    scale: Array,
    edges: Array,
    firsts: Array,
    members: Array,
    states: Array,
    out: Array,
) -> None:
    for n in range(len(points)):
        x, y = (points[n, 0] - origin[0]) * scale[0], (points[n, 1] - origin[1]) * scale[1]
        state = states[int(y), int(x)] if 0 <= x < _CELLS and 0 <= y < _CELLS else _OUTSIDE
        out[n] = state == _INSIDE
        if state == _CROSSED:
            out[n] = _is_inside(x, y, edges, firsts, members)


@jit
def _contains_grid(
    xs: Array, ys: Array, edges: Array, firsts: Array, members: Array, states: Array, out: Array
) -> None:
    """Rows of the grid that fall in one row of the raster differ only in the crossed cells."""
    settled, crossed = np.zeros(len(xs), np.bool_), np.empty(len(xs), np.int64)
    row, count = -1, 0
    for j, y in enumerate(ys):
        if not 0 <= y < _CELLS:
            continue
        if int(y) != row:
            row, count = int(y), 0
            for i, x in enumerate(xs):
                state = states[row, int(x)] if 0 <= x < _CELLS else _OUTSIDE
                settled[i] = state == _INSIDE
                if state == _CROSSED:
                    crossed[count] = i
                    count += 1
        for i in range(len(xs)):
            out[j, i] = settled[i]
        for i in crossed[:count]:
            out[j, i] = _is_inside(xs[i], y, edges, firsts, members)


@jit
def _below(y: float, power: int) -> float:
    """The unit kernel's mass between heights 0 and y."""
    if power == 0:
        return 0.5 * math.erf(y / math.sqrt(2))
    y = min(max(y, -1.0), 1.0)
    c2 = 1 - y * y
    series = 1 + c2 * (2 / 3 + (8 / 15 * c2 if power == 2 else 0.0))
    return (math.asin(y) + y * math.sqrt(c2) * series) / math.pi


@jit
def _across(x: float, y: float, power: int) -> float:
    """The unit kernel's integral from (0, y) to (x, y), both within its radius."""
    if power == 0:
        return 0.5 * math.erf(x / math.sqrt(2)) * math.exp(-0.5 * y * y) / math.sqrt(2 * math.pi)
    room = 1 - y * y
    if power == 1:
        return 2 / math.pi * x * (room - x * x / 3)
    return 3 / math.pi * x * (room * room - 2 / 3 * room * x * x + x**4 / 5)


@jit
def _left_of(x: float, y: float, dx: float, dy: float, power: int) -> float:
    """The unit kernel's mass to the left of an edge, with the sign of dy."""
    radius = 1.0 if power else 6.0
    length2 = dx * dx + dy * dy
    nearest = -(x * dx + y * dy) / length2
    half = math.sqrt(max(radius**2 - (x * dy - y * dx) ** 2 / length2, 0.0) / length2)
    enters, leaves = min(max(nearest - half, 0.0), 1.0), min(max(nearest + half, 0.0), 1.0)
    total = 0.0
    for a, b in ((0.0, enters), (leaves, 1.0)):  # beyond the radius, all of a row or none of it
        level = min(max(-y / dy, a), b)
        if b > a and x + level * dx > 0:
            total += _below(y + b * dy, power) - _below(y + a * dy, power)
    if leaves > enters:
        total += (_below(y + leaves * dy, power) - _below(y + enters * dy, power)) / 2
        steps = math.ceil((leaves - enters) * math.sqrt(length2) / 2)
        stride = (leaves - enters) / steps
        for step in range(steps):
            for node in range(len(_NODES)):
                t = enters + (step + _NODES[node]) * stride
                total += _WEIGHTS[node] * stride * dy * _across(x + t * dx, y + t * dy, power)
    return total


@jit
def _masses(
    places: Array,
    edges: Array,
    firsts: Array,
    members: Array,
    bottoms: Array,
    reach: Array,
    to_unit: Array,
    power: int,
    out: Array,
) -> None:
    a, b, c = to_unit[0, 0], to_unit[0, 1], to_unit[1, 1]
    for n in range(len(places)):
        x, y = places[n, 0], places[n, 1]
        low, high = int(max(y - reach[1], 0.0)), int(min(y + reach[1] + 1, _CELLS))
        total = 0.0
        for row in range(low, high):
            for m in range(firsts[row], firsts[row + 1]):
                e = members[m]
                if row != max(bottoms[e], low):  # an edge is listed in every row that it spans
                    continue
                x0, y0, x1, y1 = edges[e, 0] - x, edges[e, 1] - y, edges[e, 2] - x, edges[e, 3] - y
                beside = min(y0, y1) < reach[1] and max(y0, y1) > -reach[1]
                if y0 != y1 and beside and max(x0, x1) > -reach[0]:
                    dx, dy = a * (x1 - x0) + b * (y1 - y0), c * (y1 - y0)
                    total += _left_of(a * x0 + b * y0, c * y0, dx, dy, power)
        out[n] = total
