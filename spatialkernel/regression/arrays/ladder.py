"""The widths tried along one axis, and the nodes at which each is evaluated."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from ..._core.arrays.separable import Band, interpolation, read_only

# Narrow kernels reach this many cells, where a faint tail keeps slopes defined beside gaps.
# The odd hundredths keep a cut-off from falling on a cell, where rounding would decide.
MIN_REACH = 8.03
NODE_SLACK = 1.2  # nodes lie further apart beside gaps


class Precision(NamedTuple):
    """How closely the Gaussian fit is followed."""

    reach: float  # in widths
    nodes_a_width: float
    pivot: float  # a term is undetermined when less than this share of it is new


FAST = Precision(3.03, 1, 1e-5)
FINE = Precision(6.03, 8, 1e-10)
EXACT = FINE._replace(nodes_a_width=np.inf)


@dataclass(frozen=True)
class Ladder:
    """Descending widths along one axis. Nodes and blocks are laid out from `anchor`.

    A *level* counts rungs from the widest; between two rungs it follows the width's logarithm.
    """

    widths: tuple[float, ...]
    spacing: float
    anchor: float = 0.0
    precision: Precision = FAST
    smoothed: bool = True
    is_time: bool = False

    def reach(self, width: float) -> float:
        return max(self.precision.reach * width, MIN_REACH * self.spacing) * self.smoothed

    def step(self, width: float) -> float:
        """The distance between nodes, or 0 where every cell is one."""
        step = width / self.precision.nodes_a_width
        return step if step > 1.9 * self.spacing else 0.0

    def descent(self) -> float:
        """How far from a cell lie the nodes that it descends from, rung by rung."""
        return NODE_SLACK * sum(map(self.step, self.widths))

    def blocks(self, positions: Array, step: float) -> Array:
        """The number of each cell's block; blocks lie symmetrically about the anchor."""
        return _block_numbers(
            read_only(positions, float), float(self.anchor), 0.37 * self.spacing, float(step)
        )

    def only(self, level: int) -> "Ladder":
        return replace(self, widths=(self.widths[level],)) if self.smoothed else self

    def width_at(self, levels: Array) -> Array:
        """In place."""
        levels *= self._log_ratio
        np.exp(levels, out=levels)
        levels *= self.widths[0]
        return levels

    def level_of(self, widths: Array) -> Array:
        levels = np.log(widths / self.widths[0]) / (self._log_ratio or 1)
        return np.nan_to_num(levels).clip(0, len(self.widths) - 1)

    def levels_of_power(self, cells: float, power: float) -> tuple[float, float, int]:
        """Widths of `cells` × xᵖ have the level min(a + b log x, c); this gives a, b and c."""
        ratio = self._log_ratio or -1
        at_one = float(np.log(cells * self.spacing / self.widths[0]))
        return at_one / ratio, power / ratio, len(self.widths) - 1

    @property
    def _log_ratio(self) -> float:
        return float(np.log(self.widths[1] / self.widths[0])) if len(self.widths) > 1 else 0.0


@jit
def _block_numbers(positions: Array, anchor: float, shift: float, step: float) -> Array:
    """The `shift` keeps a block's end from falling on a cell, where rounding would decide."""
    return np.sign(positions - anchor) * np.floor((np.abs(positions - anchor) + shift) / step + 0.5)


BATCH = Ladder((1.0,), 1.0, smoothed=False)


class Rung:
    """One width along one axis of a window.

    A fit is smooth at the scale of its width, so wide ones are evaluated at nodes only: a cell in
    each block, and the cells that end a stretch without gaps. Windows that overlap share nodes.
    """

    def __init__(self, ladder: Ladder, width: float, positions: Array) -> None:
        self.ladder, self.width, self.positions = ladder, width, positions
        self.step = ladder.step(width)
        self.cells = np.arange(len(positions))
        if self.step:
            self._gaps = np.flatnonzero(np.diff(positions) > 0.77 * self.step)
            self.cells = self._nodes()

    def to_cells(self, cells: Array, taps: int) -> Band:
        """Interpolation from the nodes; for chosen widths, only from those that were tested."""
        if not self.step:
            return Band(cells, np.ones_like(cells), np.ones((len(cells), 1)))
        nodes = self.positions[self.cells]
        breaks = np.searchsorted(nodes, self.positions[self._gaps + 1])
        return interpolation(
            nodes, self.positions[cells], taps, breaks, taps > 2 and self.ladder.precision == FAST
        )

    def _nodes(self) -> Array:
        x = self.positions
        firsts, lasts = np.append(0, self._gaps + 1), np.append(self._gaps, len(x) - 1)
        blocks = self.ladder.blocks(x, self.step)
        changes = np.flatnonzero(blocks[1:] != blocks[:-1])
        inner = changes + (blocks[changes + 1] > 0)
        stretch = np.searchsorted(lasts, inner)
        room = np.minimum(x[inner] - x[firsts[stretch]], x[lasts[stretch]] - x[inner])
        short = x[lasts] - x[firsts] < 3.03 * self.step  # still needs four nodes for a cubic
        third = short * ((lasts - firsts + 1) // 3)
        inner = inner[(room > 0.43 * self.step) & ~short[stretch]]
        cells = np.sort(np.concatenate([firsts, firsts + third, inner, lasts - third, lasts]))
        return cells[np.diff(x[cells], prepend=-np.inf) > 0]
