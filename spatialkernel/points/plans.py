"""The work for one target: gather what it needs of the points, then fill it tile by tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.chunks.parts import Parts, Region, add
from .blocks import Box, PointBlock, into_rows, merge
from .cell_means import method_of
from .estimators import Estimator, KernelSums, Tally
from .inputs.study import Study, report_left_out
from .inputs.windows import ObservationWindow
from .methods import Method
from .targets import CellGrid, Target

STREAMED_NODES = 2**23


@dataclass(frozen=True)
class Plan:
    """A method for each of the estimator's terms."""

    estimator: Estimator
    target: Target
    methods: Sequence[Method]
    dtype: Any

    @classmethod
    def of(cls, estimator: Estimator, target: Target, study: Study) -> "Plan":
        cheap_nodes = min(study.size // len(estimator.terms), STREAMED_NODES)
        methods = [method_of(term, target, cheap_nodes) for term in estimator.terms]
        return cls(estimator, target, methods, study.dtype)

    @property
    def size(self) -> int:
        terms = zip(self.methods, self.estimator.terms, strict=True)
        return sum(method.size * term.powers for method, term in terms)

    def reduces(self, count: int, limit: int) -> bool:
        """Whether to reduce `count` points, if that is known, to arrays of up to `limit` values.

        A compact kernel's work is all in `collect`, so few points are better summed tile by tile.
        """
        is_sparse = 0 < count < self.size and self.estimator.terms[0].kernel.power > 0
        return self.size <= limit and not is_sparse

    def on(self, region: Region) -> "Plan":
        part = self.target.part(region)
        return replace(self, target=part, methods=[method.on(part) for method in self.methods])

    def catchment(self, part: Target) -> Box:
        """Where the points are that count on a part of the target."""
        reach = np.max([term.kernel.reach for term in self.estimator.terms], axis=0)
        low, high = part.cover if isinstance(part, CellGrid) else part.box
        if isinstance(part, CellGrid) and part.steps is not None:
            reach += np.nan_to_num(np.abs(part.steps))  # a stamp always reaches its nearest cell
        if self.estimator.period:
            reach[-1] = np.inf
        return low - reach, high + reach


@dataclass(frozen=True)
class Reduced:
    """All the points, reduced to one array for each term."""

    arrays: list[Array]
    tally: Tally

    def __add__(self, other: "Reduced") -> "Reduced":
        return Reduced(add([self.arrays, other.arrays]), self.tally + other.tally)


@dataclass(frozen=True)
class Banded:
    """The points near a target, sorted into bands with these edges and starts."""

    block: PointBlock
    edges: Array
    starts: Array
    tally: Tally

    def within(self, low: Array, high: Array) -> PointBlock:
        first, last = self.edges.searchsorted([low[-1], high[-1]], "right")
        band = slice(self.starts[max(first - 1, 0)], self.starts[last])
        return self.block.take(band).within(low, high)


def gather(study: Study, blocks: Parts, plan: Plan, window: Any, reduce: bool) -> Parts:
    """One `Reduced` or one `Banded`."""
    warn, plans = not study.has_warned, Parts([plan]).lazy() if blocks.is_lazy else Parts([plan])
    if not reduce:
        return blocks.map(_in_catchment, plans).fold(list, len(blocks)).map(_banded, warn)
    window = window if plan.estimator.edge == "diggle" or plan.estimator.conserves_plane else None
    return blocks.map(_collect, plans, window).fold(add).map(_settle, plans, warn)


def _collect(block: PointBlock, plan: Plan, window: ObservationWindow | None) -> Reduced:
    arrays = []
    for term, method in zip(plan.estimator.terms, plan.methods, strict=True):
        _, points, weights = plan.estimator.sources(term, block, window)
        arrays.append(method.collect(points, weights))
    return Reduced(arrays, Tally.of(block, plan.estimator.categories))


def _settle(total: Reduced, plan: Plan, warn: bool) -> Reduced:
    if warn:
        report_left_out(total.tally)
    arrays = [m.settle(array) for m, array in zip(plan.methods, total.arrays, strict=True)]
    return Reduced(arrays, total.tally)


def _in_catchment(block: PointBlock, plan: Plan) -> tuple[PointBlock, Tally]:
    near = block.take(slice(None)).within(*plan.catchment(plan.target))
    return near, Tally.of(block, plan.estimator.categories)


def _banded(parts: list[tuple[PointBlock, Tally]], warn: bool) -> Banded:
    block, tally = merge([block for block, _ in parts]), add([tally for _, tally in parts])
    if warn:
        report_left_out(tally)
    order, edges, starts = into_rows(block.points)
    return Banded(block.take(order), edges, starts, tally)


def fill_tile(
    source: Reduced | Banded,
    tile: Region,
    plan: Plan,
    window: ObservationWindow,
    whole: Array | None = None,
) -> Array:
    """The variables on a tile, whose first slice is of the maps; written into `whole` if given."""
    estimator, maps, region = plan.estimator, range(tile[0].start, tile[0].stop), tile[1:]
    part = plan.target.part(region)
    sums = KernelSums(estimator, part, window)
    if isinstance(source, Banded):
        near = source.within(*plan.catchment(part))
    for k in estimator.terms_of(maps):
        term, method = estimator.terms[k], plan.methods[k]
        if isinstance(source, Reduced):
            sums.add(term, method.read(source.arrays[k], part, region))
            continue
        _, points, weights = estimator.sources(term, near, window)
        if not len(points):
            sums.add(term, np.zeros((term.powers, *part.shape)))
            continue
        method = method.on(part)
        settled = method.settle(method.collect(points, weights))
        sums.add(term, method.read(settled, part, (slice(None),) * len(region)))
    shape = (len(estimator.variables), len(maps), *part.shape)
    out = np.empty(shape, plan.dtype) if whole is None else whole[:, *tile]
    return sums.finish(source.tally, maps, out)
