"""Faint texture, which wide kernels average away and so cannot test for.

Evidence at two middling widths is averaged over a large area, where even a slight excess is
significant. Where every axis shows one, the widths are narrowed to those.
"""

from collections.abc import Sequence

import numpy as np

from ..jit import jit
from ..separable import Array, apply_band, gaussian_average
from .evidence import curvature_evidence
from .sums import LeadSums, NodeGrid, Sample

_LEVELS = (3, 4)
_AREA = 3.0  # in widths
_CAP = 5.0  # keeps one sharp feature from passing for texture all round it
_EVIDENCE = (1.4, 2.3)  # from no narrowing to full narrowing
_BEYOND = 0.4  # levels


def allow_for_texture(sample: Sample, maps: Sequence[Array], factors: Sequence[float]) -> None:
    """Narrow the maps of levels in place."""
    for level in _LEVELS:
        ladders = [sample.rungs[axis] for axis in sample.axes]
        if not all(len(rungs) > level + 1 and rungs[level].step for rungs in ladders):
            return
        *others, last = (level * ladder.smoothed for ladder in sample.ladders)
        grid = NodeGrid(LeadSums(sample, last, slice(None)), others, [slice(None)] * len(others))
        evidence = curvature_evidence(grid, sample.axes)[0]
        for factor, levels in zip(factors, maps, strict=True):
            excess = _excess(grid, np.minimum(evidence / factor**2, _CAP)).ravel()
            for axis in sample.axes:
                _narrow(excess, level + _BEYOND, levels[axis].reshape(-1))


def _excess(grid: NodeGrid, evidence: Array) -> Array:
    """At each cell, the mean evidence along the axis that has least. It is 1 for pure noise."""
    sample = grid.sample
    for axis in sample.axes:
        x, width = grid.stencils[axis].targets, _AREA * grid.stencils[axis].rung.width
        evidence = apply_band(gaussian_average(x, x, width, 2.03 * width), evidence, axis + 1)
    least = evidence.min(axis=0)
    for axis, core in reversed(list(enumerate(sample.core))):
        band = grid.stencils[axis].rung.to_cells(np.arange(core.start, core.stop), 2)
        least = apply_band(band, least, axis)
    return least


@jit
def _narrow(excess: Array, level: float, levels: Array) -> None:
    kind = levels.dtype.type
    low, span = kind(_EVIDENCE[0]), kind(_EVIDENCE[1] - _EVIDENCE[0])
    for i in range(levels.size):
        share = min(max((excess[i] - low) / span, kind(0)), kind(1))
        levels[i] += share * max(kind(level) - levels[i], kind(0))
