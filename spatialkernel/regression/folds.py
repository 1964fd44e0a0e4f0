"""A long series, folded so that its even stretches lie side by side.

They then share their nodes and stencils, which cost a lone series more than its sums do.
"""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core.arrays import Array
from .._core.axes import even_step
from .._core.chunks.windows import Halo, Window, Windows
from .arrays.ladder import Ladder
from .arrays.slabs import OWN

_LONGEST_UNFOLDED = 2**17  # cells, whose stencils stay in the cache
_PERIOD = 2**9  # cells, after which the nodes of the usual rungs and all blocks repeat
_FEWEST_FOLDS, _SHORTEST_FOLD = 4, 2  # the latter in halos
_TOLERANCE = 1e-6


def folded(series: Window, ladder: Ladder, halo: Halo) -> Iterator[Window]:
    """Windows that cover its core: by (fold, cell) where they can be, else of one dimension."""
    (x,), (core,) = series.positions, series.core
    size, margin = core.stop - core.start, halo.depth(len(x)) + 1
    length = _PERIOD * math.ceil(max(size / OWN, _SHORTEST_FOLD * margin) / _PERIOD)
    plain, done = Windows(series.inputs, series.outputs, [halo], series.core, (0,)), core.start
    for start, stop in [*_even_runs(x, core, length, margin, ladder), (core.stop, core.stop)]:
        for first in range(done, start, _LONGEST_UNFOLDED):
            last = min(first + _LONGEST_UNFOLDED, start)
            yield plain[(slice(first - core.start, last - core.start),)]
        if start < stop:
            yield _side_by_side(series, start, stop, length, margin)
        done = stop


def _even_runs(
    x: Array, core: slice, length: int, margin: int, ladder: Ladder
) -> Iterator[tuple[int, int]]:
    """The starts and stops of runs of folds that are alike, margins included."""
    repeats = np.array([_PERIOD * ladder.spacing / s for s in map(ladder.step, ladder.widths) if s])
    if not np.allclose(repeats, repeats.round(), rtol=1e-12):
        return

    def side(start: int) -> float:
        """Of the anchor, about which nodes are mirrored; zero for a fold that is like no other."""
        cells = x[start - margin : start + length + margin]
        is_even = math.isclose(even_step(cells, _TOLERANCE) or 0, ladder.spacing, rel_tol=1e-9)
        return is_even * np.trunc(np.sign(cells[[0, -1]] - ladder.anchor).mean())

    starts = range(max(core.start, margin), min(core.stop, len(x) - margin) - length + 1, length)
    for key, alike in groupby(starts, side):
        if key and len(run := list(alike)) >= _FEWEST_FOLDS:
            yield run[0], run[-1] + length


def _side_by_side(series: Window, start: int, stop: int, length: int, margin: int) -> Window:
    count, span, first = (stop - start) // length, length + 2 * margin, series.core[0].start
    inputs = [sliding_window_view(a[start - margin : stop + margin], span) for a in series.inputs]
    return Window(
        [folds[::length] for folds in inputs],
        [out[start - first : stop - first].reshape(count, length) for out in series.outputs],
        (slice(0, count), slice(margin, margin + length)),
        (np.arange(float(count)), series.positions[0][start - margin :][:span]),
        (),
    )
