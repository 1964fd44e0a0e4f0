"""An estimate as a list of kernel sums, and the formula that combines them."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .arrays.kernels import GRID_REACH, RadialKernel
from .blocks import PointBlock
from .edges import mass_at
from .inputs.windows import ObservationWindow
from .targets import Target

RUNGS_AN_OCTAVE = 6
FAINTEST = 1e-5  # of one point's peak
# Sums of squares leave out the points whose kernel is under this share of its peak. They are raised
# to so much of the plain sum, or errors would collapse far from the points.
UNSQUARED = math.exp(-((GRID_REACH - 0.5) ** 2) / 4)
_STRIP_VALUES = 2**16


class Tally(NamedTuple):
    """Counts of points, and the sums of the weights and their squares in each category."""

    kept: int
    missing: int
    outside: int
    totals: Array
    squares: Array

    def __add__(self, other: Any) -> "Tally":
        return Tally(*(a + b for a, b in zip(self, other, strict=True)))

    @classmethod
    def of(cls, block: PointBlock, categories: int = 1) -> "Tally":
        weights, count = block.columns.get("weight"), len(block.points)
        if categories > 1:
            labels = block.columns["label"].astype(int)
            totals = np.bincount(labels, weights, categories)
            squares = totals if weights is None else np.bincount(labels, weights**2, categories)
        else:
            totals = np.array([count if weights is None else weights.sum()])
            squares = totals if weights is None else np.array([weights @ weights])
        return cls(count, block.missing, block.outside, totals, squares)


@dataclass(frozen=True)
class Term:
    """Σ w k, or Σ (w k)², over one category and one rung of the ladder of adaptive widths.

    With `powers`, there is a row of sums for each of these powers of the mark. If it
    `is_mixed`, the kernel is squared but not the weight.
    """

    kernel: RadialKernel
    category: int | None = None
    rung: int | None = None
    is_squared: bool = False
    powers: int = 1
    is_mixed: bool = False

    @property
    def summed(self) -> RadialKernel:
        return self.kernel.squared() if self.is_squared else self.kernel


@dataclass(frozen=True)
class Estimator:
    """Which sums an estimate needs, and what it makes of them: here, the sum itself.

    The result has one array for each of `variables` and each of `maps`. There is one map, or one
    for each of the points' `categories`. `period` is that of the last axis. If it
    `conserves_plane`, the uniform edge correction gives way to Diggle's along x and y.
    """

    terms: Sequence[Term]
    edge: str | None
    variables: tuple[str, ...] = ("estimate",)
    categories: int = 1
    maps: int = 1
    period: float = 0.0
    conserves_plane: bool = False

    def formula(self, sums: "KernelSums", tally: Tally, category: int) -> dict[str, Array]:
        """One map's variables. This may overwrite the sums."""
        return {"estimate": sums.plain(category)[0]}

    def terms_of(self, maps: range) -> list[int]:
        """The numbers of the terms that these maps need."""
        return [k for k, term in enumerate(self.terms) if self.maps == 1 or term.category in maps]

    def sources(
        self, term: Term, block: PointBlock, window: Any
    ) -> tuple[Any, Array, Array | None]:
        """Which points a term sums over, their coordinates, and their rows of weights.

        On a circle, their images a period away follow them.
        """
        index = _members(term, block)
        columns = {name: values for name, values in block.columns.items() if name != "label"}
        chosen = replace(block, columns=columns).take(index)
        weights = chosen.columns.get("weight")
        if term.is_mixed and weights is not None:
            weights = np.sqrt(weights)
        if self.edge == "diggle" or self.conserves_plane:
            window = window.in_plane if self.conserves_plane else window
            weights = _times(weights, 1 / mass_at(window, term.kernel, chosen.points))
        if term.is_squared and weights is not None:
            weights = weights**2
        if term.rung is not None:
            weights = _times(weights, _cubic_share(chosen.columns["rung"] - term.rung))
        if term.powers > 1:
            weights = _times(weights, chosen.columns["mark"] ** np.arange(term.powers)[:, None])
        points, weights = chosen.points, None if weights is None else np.atleast_2d(weights)
        if self.period:
            points, owners = _with_images(points, self.period, term.kernel.reach[-1])
            weights = None if weights is None else weights[:, owners]
        return index, points, weights


class KernelSums:
    """An estimator's sums on one target: corrected at the edge, and added over the rungs."""

    def __init__(
        self,
        estimator: Estimator,
        target: Target,
        window: ObservationWindow,
        masks: list[Array] | None = None,
    ) -> None:
        self.estimator, self.target, self.window = estimator, target, window
        self._masks = masks or target.masks(window)
        self._sums: dict[tuple[int, bool, bool], Array] = {}
        self._kernel: RadialKernel | None = None
        self._masses: list[Array] = []

    def add(self, term: Term, values: Array, is_corrected: bool = False) -> None:
        if self.estimator.edge == "uniform" and term.kernel is not self._kernel:
            self._kernel = term.kernel
            window = self.window.off_plane if self.estimator.conserves_plane else self.window
            self._masses = self.target.masses(window, term.kernel, self._masks)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            for mass in [] if is_corrected else self._masses:
                values /= mass * mass if term.is_squared else mass
            key = (term.category or 0, term.is_squared, term.is_mixed)
            if key in self._sums:
                values += self._sums[key]
        self._sums[key] = values

    def clip(self) -> None:
        """Interpolated widths can dip below 0 in the far tails."""
        for values in self._sums.values():
            np.maximum(values, 0, out=values)

    def plain(self, category: int = 0) -> Array:
        """Σ w k, with a row for each power of the mark."""
        return self._sums[category, False, False]

    def squared(self, category: int = 0) -> Array:
        """Σ (w k)²."""
        return self._sums[category, True, False]

    def mixed(self, category: int = 0) -> Array:
        """Σ w k², which without weights is the same."""
        return self._sums.get((category, True, True), self.squared(category))

    def finish(self, tally: Tally, maps: range, out: Array) -> Array:
        """Fill `out`, whose axes are the variables, these maps and those of the target."""
        estimator = self.estimator
        for (rows, sums), (k, category) in product(self._strips(), enumerate(maps)):
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                found = estimator.formula(sums, tally, category)
                for variable, name in zip(out, estimator.variables, strict=True):
                    variable[k, rows] = found[name]
        for mask in self._masks:
            if not mask.all():
                np.copyto(out, np.nan, where=~mask)
        return out

    def _strips(self) -> Iterator[tuple[slice, "KernelSums"]]:
        """Views so small that a formula's temporary arrays stay in the cache."""
        length, *others = self.target.shape
        step = max(_STRIP_VALUES // max(math.prod(others) * len(self.estimator.variables), 1), 1)
        for start in range(0, length, step):
            rows, strip = slice(start, start + step), copy(self)
            strip._sums = {key: values[:, rows] for key, values in self._sums.items()}
            yield rows, strip


def _members(term: Term, block: PointBlock) -> Any:
    tests = [] if term.category is None else [block.columns["label"] == term.category]
    if term.rung is not None:
        tests += [block.columns["rung"] > term.rung - 2, block.columns["rung"] < term.rung + 2]
    is_member = reduce(np.logical_and, tests) if tests else np.True_
    return slice(None) if is_member.all() else np.flatnonzero(is_member)


def _with_images(points: Array, period: float, reach: float) -> tuple[Array, Array]:
    """Points and those of their images that are in reach, and which point each one is."""
    turns = math.ceil(reach / period)
    shifts = period * np.array(sorted(range(-turns, turns + 1), key=abs))
    along = points[:, -1] + shifts[:, None]
    turn, owners = np.nonzero(np.abs(along - period / 2) <= period / 2 + reach)
    return np.column_stack([points[owners, :-1], along[turn, owners]]), owners


def _times(weights: Array | None, factor: Array) -> Array:
    return factor if weights is None else weights * factor


def _cubic_share(offset: Array) -> Array:
    """A rung's weight in Lagrange interpolation through the nearest four."""
    t = np.abs(offset)
    return (t - 1) * (t - 2) * np.where(t < 1, (t + 1) / 2, (3 - t) / 6)
