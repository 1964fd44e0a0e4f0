"""Widths that the points bring with them, in a column."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..arrays.kernels import RadialKernel
from ..blocks import PointBlock
from ..estimators import RUNGS_AN_OCTAVE
from ..inputs.patterns import has_column
from ..inputs.study import Study
from .selectors import SELECTORS

_EXACT = 48  # so many distinct widths get a kernel each
_COMPACT_RUNGS_AN_OCTAVE = 24  # a kernel with a rim is less smooth in its width than a Gaussian
_MAX_RATIO = 2**12


def is_word(width: Any) -> bool:
    """Whether it is text that names something, unlike "2km"."""
    return isinstance(width, str) and not width.lstrip("+-. ")[:1].isdigit()


def width_column(points: Any, bandwidth: Any, radius: Any) -> Any:
    """The column or array that gives each point its width, if there is one."""
    if radius is not None:
        is_column = is_word(radius) or hasattr(radius, "npartitions") or np.ndim(radius)
        return radius if is_column else None
    return bandwidth if has_column(points, bandwidth) and bandwidth not in SELECTORS else None


@dataclass(frozen=True)
class OwnWidths:
    """Their geometric mean and range, and the widths themselves if few are distinct."""

    mean: float
    least: float
    greatest: float
    distinct: Array | None

    @classmethod
    def of(cls, study: Study, argument: str) -> "OwnWidths":
        """This computes."""
        if any(study.space.times) and len(study.space) > 1:
            raise ValueError(f"{argument} from a column cannot be both a length and a time")
        counts, logs, ranges = zip(*study.blocks.map(_summary).compute(), strict=True)
        widths = np.unique(np.concatenate(ranges))
        if not (len(widths) and 0 < widths[-1] <= _MAX_RATIO * widths[0]):
            raise ValueError(
                f"{argument} runs over {widths[:1].tolist() + widths[-1:].tolist()}; give positive "
                f"widths, the greatest at most {_MAX_RATIO} times the least"
            )
        distinct = widths if len(widths) <= _EXACT else None
        return cls(math.exp(sum(logs) / sum(counts)), widths[0], widths[-1], distinct)

    def assign_rungs(self, study: Study, kernel: RadialKernel) -> dict[int, RadialKernel]:
        """Give each point its place on a ladder of kernels; `kernel` has the mean width."""
        if self.distinct is not None:
            study.blocks = study.blocks.map(_on_own_rungs, self.distinct)
            return {2 * k: kernel.scaled(w / self.mean) for k, w in enumerate(self.distinct)}
        density = _COMPACT_RUNGS_AN_OCTAVE if kernel.power else RUNGS_AN_OCTAVE
        study.blocks = study.blocks.map(_between_rungs, self.mean, density)
        first, last = np.floor(density * np.log2([self.least, self.greatest] / np.array(self.mean)))
        return {k: kernel.scaled(2 ** (k / density)) for k in range(int(first) - 1, int(last) + 3)}


def _summary(block: PointBlock) -> tuple[int, float, Array]:
    widths = block.columns["width"]
    distinct = np.unique(widths)
    ends = np.r_[distinct[:_EXACT], distinct[_EXACT:][-1:]]
    return len(widths), np.log(widths[widths > 0]).sum(), ends


def _on_own_rungs(block: PointBlock, distinct: Array) -> PointBlock:
    """Rungs that are two apart share no points."""
    return block.with_column("rung", 2.0 * distinct.searchsorted(block.columns["width"]))


def _between_rungs(block: PointBlock, mean: float, density: int) -> PointBlock:
    return block.with_column("rung", density * np.log2(block.columns["width"] / mean))
