"""The criteria that choose a bandwidth, as functions of one width."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.chunks.parts import Parts, add
from ..._core.chunks.threads import thread_count, thread_map
from ..arrays.kernels import RadialKernel
from ..arrays.lattice import GRID_NODES, Lattice
from ..arrays.pairs import Neighbours
from ..arrays.scattered import Summer
from ..blocks import PointBlock, into_rows, merge
from ..edges import mass_at
from ..estimators import Tally
from ..inputs.study import MAX_POINTS_IN_MEMORY, Study
from ..methods import method_for
from ..plans import STREAMED_NODES
from ..targets import CellGrid, all_of
from .repeats import Repeats

_SORTED_FROM = 2**18  # points; so many are worth putting in an order that suits the cache
_QUADRATURE_CELLS = 2**14
_MAX_PAIRS = 2e8


@dataclass(frozen=True)
class Selection:
    """The standard deviation along each axis, and the criterion as a function of the first."""

    deviations: Array
    long_name: str
    criterion: Callable[[float], float]
    widths: Array  # that show the criterion well
    adaptive: bool = False


class WidthTrials:
    """A study's points, for trying widths. A width is in the unit of the first axis.

    `adaptive` says whether the map's widths will adapt; None leaves that to the selector.
    """

    def __init__(self, study: Study, adaptive: bool | None = False) -> None:
        self.adaptive = adaptive
        self.study, self.window = study, replace(study.locate(), wraps=False)
        ndim, centre = len(study.space), (self.window.low + self.window.high) / 2
        tally, first, second = study.blocks.map(_moments, centre).fold(add, 16).value()
        self.count = study.counted(tally).kept
        covariance = second - np.outer(first, first) / max(self.count, 1)
        self.deviations = np.sqrt(np.diag(covariance).clip(0) / max(self.count - 1, 1))
        is_flat = self.count <= ndim or (np.diag(covariance) <= 1e-13 * np.diag(second)).any()
        if is_flat or np.linalg.det(covariance) < 1e-12 * np.diag(covariance).prod():
            raise ValueError(
                f"no bandwidth can be chosen from {self.count} points that are too few, in one "
                "spot or on one line; give bandwidth as a number"
            )
        # A time axis gets the width that is to its spread as the others' is to theirs.
        times = np.array(study.space.times)
        spread = np.exp(np.log(self.deviations[~times]).mean()) if not times.all() else 1.0
        aspect = np.where(times, self.deviations, spread)
        self.aspect = aspect / aspect[0]
        self.sides = (self.window.high - self.window.low) / self.aspect
        self.volume = self.window.volume / self.aspect.prod()
        self.spacing = (self.volume / self.count) ** (1 / ndim)
        self.widest = float(np.linalg.norm(self.sides)) / 2

    def kernel(self, width: float) -> RadialKernel:
        return RadialKernel.of(np.diag((self.aspect * width) ** 2))

    def summer(self, width: float) -> Summer:
        return Summer(self.kernel(width), thread_map, thread_count(), GRID_NODES)

    def in_space(self, points: Array) -> Array:
        """Coordinates in which the kernel is round."""
        return points / self.aspect

    def at_nodes(self, kernel: RadialKernel, points: Array, weights: Array) -> tuple[Array, Array]:
        """Rows of sums at even nodes in the window, and the masses; none for a narrow kernel."""
        grid = _coarse_grid(self, _QUADRATURE_CELLS)
        if (kernel.widths < grid.spacing / 8).all():
            return np.empty((len(weights), 0)), np.empty(0)
        method = method_for(kernel, grid)
        sums = method.settle(method.collect(points, weights))
        sums = method.read(sums, grid, (slice(None),) * len(grid.axes))
        inside = all_of(grid.masks(self.window), grid.shape)
        masses = math.prod(grid.masses(self.window, kernel, []))
        return sums[:, inside], np.broadcast_to(masses, grid.shape)[inside]

    def overlap(self, distances: Array) -> Array:
        """The share of the window that stays in it when moved so far, over all directions."""
        from scipy.ndimage import map_coordinates

        grid = _coarse_grid(self, 2**16)
        inside = all_of(grid.masks(self.window), grid.shape).T.astype(float)
        axes = tuple(range(inside.ndim))
        padded = [2 * size for size in inside.shape]
        overlaps = np.fft.irfftn(np.abs(np.fft.rfftn(inside, padded, axes)) ** 2, padded, axes)
        directions = np.random.default_rng(0).normal(size=(len(axes), 256))
        directions *= (inside.shape / self.sides)[:, None] / np.linalg.norm(directions, axis=0)
        shifts = directions[:, :, None] * distances
        shares = map_coordinates(overlaps, shifts, order=1, mode="grid-wrap").mean(axis=0)
        return np.asarray(shares / max(inside.sum(), 1))

    @property
    def length_unit(self) -> str | None:
        """None unless every axis is a length, and there are several."""
        space = self.study.space
        return space.unit if len(space) > 1 and not any(space.times) else None

    @property
    def is_streamed(self) -> bool:
        return self.study.is_lazy and self.count > MAX_POINTS_IN_MEMORY

    @cached_property
    def block(self) -> PointBlock:
        if self.is_streamed:
            raise ValueError(
                f"this selector holds the points in memory, and there are {self.count} (the limit "
                f"is {MAX_POINTS_IN_MEMORY}); give bandwidth as 'auto', 'cvl', 'scott' or a number"
            )
        return merge(self.study.blocks.map(_in_cache_order).compute())

    @cached_property
    def sites(self) -> tuple[Array, Array]:
        """The distinct locations, and which of them each point is at."""
        points = self.block.points
        order = np.lexsort(points.T)
        is_new = np.append(True, np.diff(points[order], axis=0).any(axis=1))
        site = np.empty(len(points), np.intp)
        site[order] = is_new.cumsum() - 1
        return points[order[is_new]], site

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The same, with scattered repeats of a place taken as one."""
        sites, site = self.sites
        repeats = Repeats.of(self.in_space(sites), self.length_unit)
        order = np.argsort(repeats.first)  # that of the sites suits the cache
        return sites[repeats.first[order]], order.argsort()[repeats.place[site]]


def _in_cache_order(block: PointBlock) -> PointBlock:
    return block.take(into_rows(block.points)[0]) if len(block.points) > _SORTED_FROM else block


def _moments(block: PointBlock, centre: Array) -> list[Any]:
    first, second = np.zeros(len(centre)), np.zeros((len(centre), len(centre)))
    for start in range(0, len(block.points), 2**15):
        offsets = np.subtract(block.points[start : start + 2**15].T, centre[:, None], order="C")
        first += offsets.sum(axis=1)
        second += np.einsum("in,jn->ij", offsets, offsets)
    return [Tally.of(block), first, second]


class CronieVanLieshout:
    """Σ 1/λ(xᵢ) over the window's area, less 1. No edge correction; each point counts itself."""

    def __init__(self, trials: WidthTrials) -> None:
        self._trials = trials
        self._spread: tuple[float, Lattice, Array] | None = None

    def __call__(self, width: float) -> float:
        trials = self._trials
        if trials.is_streamed:
            total = self._streamed(width)
        else:
            points = trials.block.points
            values = trials.summer(width).at(points, None, points)
            total = np.reciprocal(values, out=values).sum()
        return float(total / trials.window.volume - 1)

    def guess(self) -> float:
        """The root for uniform points, where the edges' loss makes up for the points' own terms."""
        trials, ndim = self._trials, len(self._trials.sides)
        own = trials.spacing**ndim * ((2 * np.pi) ** (-ndim / 2) - (4 * np.pi) ** (-ndim / 2))
        return max(float(own / (1 / trials.sides).sum()) ** (1 / (ndim + 1)), self.narrowest)

    @property
    def narrowest(self) -> float:
        """Streamed points are so many that a coarse lattice's errors average out."""
        return 1.2 * self._finest_step if self._trials.is_streamed else 0.0

    @property
    def _finest_step(self) -> float:
        return float(self._trials.sides.prod() / STREAMED_NODES) ** (1 / len(self._trials.sides))

    def _streamed(self, width: float) -> float:
        """One pass spreads the points, and serves an octave of widths; another reads the sums."""
        trials, blocks = self._trials, self._trials.study.blocks
        octaves = max(math.floor(math.log2(width / GRID_NODES / self._finest_step)), 0)
        if self._spread is None or self._spread[0] != octaves:
            step = self._finest_step * 2**octaves * trials.aspect
            lattice = Lattice.covering(trials.window.low, trials.window.high, step)
            self._spread = None
            self._spread = octaves, lattice, blocks.map(_spread, lattice).fold(add).value()
        (_, lattice, spread), kernel = self._spread, trials.kernel(width)
        field = Parts([lattice.filtered(spread, kernel.widths)])
        return blocks.map(_inverse_sum, lattice, field).fold(add, 16).value() / kernel.height


def _spread(block: PointBlock, lattice: Lattice) -> Array:
    return lattice.spread(block.points, None)


def _inverse_sum(block: PointBlock, lattice: Lattice, field: Array) -> float:
    return float((1 / lattice.read(field, block.points)).sum())


def likelihood(trials: WidthTrials, width: float) -> float:
    """Σ log λ₋ᵢ(xᵢ) - ∫λ with uniform edge correction. Coincident points are left out together."""
    sites, site = trials.sites
    counts = np.bincount(site).astype(float)
    summer = trials.summer(width)
    others = summer.without_own(sites, counts[None], summer.at(sites, counts[None], sites))[0]
    mass = mass_at(trials.window, summer.kernel, sites, is_trial=True)
    logs = np.log(np.maximum(others / summer.kernel.height, 1e-300) / mass)
    integral = _integral(trials, summer.kernel, sites, counts, mass)
    return float(counts @ logs + trials.count * math.log(summer.kernel.height) - integral)


def _integral(
    trials: WidthTrials, kernel: RadialKernel, sites: Array, counts: Array, mass: Array
) -> float:
    """As a ratio to Diggle's estimate, whose integral is the count: the grid's errors cancel."""
    (uniform, diggle), masses = trials.at_nodes(kernel, sites, np.stack([counts, counts / mass]))
    total = diggle.sum()
    return float(trials.count * ((uniform / masses).sum() / total if total else 1))


def _coarse_grid(trials: WidthTrials, cells: int) -> CellGrid:
    window, count = trials.window, round(cells ** (1 / len(trials.sides)))
    steps = (window.high - window.low) / count
    return CellGrid(list((window.low + steps * (np.arange(count) + 0.5)[:, None]).T), steps)


def mark_error(trials: WidthTrials, width: float) -> float:
    """The mean squared error of predicting each mark from those at other places."""
    sites, site = trials.places
    marks = trials.block.columns["mark"]
    weights = trials.block.columns.get("weight", np.ones(len(marks)))
    marks = marks - np.average(marks, weights=weights)
    rows = np.stack([np.bincount(site, weights), np.bincount(site, weights * marks)])
    summer = trials.summer(width)
    total, weighted = summer.without_own(sites, rows, summer.at(sites, rows, sites))
    predicted = np.divide(weighted, total, out=np.zeros(len(sites)), where=total > 0)
    return float(np.average((marks - predicted[site]) ** 2, weights=weights))


@dataclass(frozen=True)
class ErrorCurve:
    widths: Array
    values: Array


def berman_diggle(trials: WidthTrials) -> ErrorCurve:
    """The mean squared error of a disc kernel of radius r, less a constant, from the K function."""
    from scipy.special import betainc

    ndim, count, bins = len(trials.sides), trials.count, 512
    ball = np.pi ** (ndim / 2) / math.gamma(ndim / 2 + 1)
    reach = min(trials.sides.min() / 4, (1000 / ball) ** (1 / ndim) * trials.spacing)
    points = trials.in_space(trials.block.points)
    near, centres = Neighbours(points, points, reach), count
    if (stride := math.ceil(near.pair_counts().sum() / _MAX_PAIRS)) > 1:
        chosen = trials.in_space(trials.sites[0][np.sort(trials.sites[1])[::stride]])
        near, centres = Neighbours(points, chosen, reach), len(chosen)
    distances = np.append(0, np.arange(bins) + 0.5) * reach / bins
    pairs = near.distance_counts(bins) / trials.overlap(distances).clip(1e-3)
    radii = np.arange(1, bins // 2 + 1) * reach / bins
    # The share of a ball that an equal one covers, with their centres so far apart.
    shared = betainc((ndim + 1) / 2, 0.5, (1 - (distances / (2 * radii[:, None])) ** 2).clip(0))
    error = shared @ pairs - 2 * pairs[1 : len(radii) + 1].cumsum()
    scale = trials.volume / (centres * (count - 1) * ball * radii**ndim)
    return ErrorCurve(radii / math.sqrt(ndim + 2), error * scale)
