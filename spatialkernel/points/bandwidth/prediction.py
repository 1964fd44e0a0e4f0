"""The default selector: the width, fixed or adaptive, that best predicts left-out points.

Widths are tried on a ladder of half octaves. Points in one place are left out together.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.chunks.threads import thread_count, thread_map
from ..arrays.kernels import RadialKernel
from ..arrays.lattice import GRID_NODES
from ..arrays.scattered import Summer
from ..edges import mass_at
from ..inputs.windows import ObservationWindow
from .abramson import TRIM

UNIFORM_SHARE = 0.01  # of the prediction, so that an isolated point costs a bounded amount
# Log likelihood that each narrower step must gain, since few points often cluster by chance.
CAUTION = 0.5
STEP = math.sqrt(2)
TESTED = 2**13  # sites at which the prediction is scored
QUADRATURE = 1024


class PlaneSites:
    """Distinct places in random order, and kernel sums between them.

    A kernel's deviations are `aspect` times its width, plus those that are `held`.
    """

    held: Array | float = 0.0

    def __init__(
        self, points: Array, window: ObservationWindow, aspect: Array, held: Array | float = 0.0
    ) -> None:
        self.points, self.window, self.aspect, self.held = points, window, aspect, held
        sides = (window.high - window.low)[aspect > 0] / aspect[aspect > 0]
        self.volume, self.widest = window.volume, float(np.linalg.norm(sides)) / 2
        self.nodes = _spread_evenly(window)

    def deviations(self, width: float) -> Array:
        return self.aspect * width + self.held

    def summer(self, width: float) -> Summer:
        kernel = RadialKernel.of(np.diag(self.deviations(width) ** 2))
        return Summer(kernel, thread_map, thread_count(), GRID_NODES)


def _spread_evenly(window: ObservationWindow) -> Array:
    ndim, sides = len(window.low), window.high - window.low
    count = round(min(QUADRATURE * sides.prod() / window.volume, 2**16) ** (1 / ndim))
    mesh = np.stack(np.meshgrid(*[(np.arange(count) + 0.5) / count] * ndim), -1).reshape(-1, ndim)
    nodes = window.low + mesh * sides
    return nodes[window.contains(nodes)]


@dataclass(frozen=True)
class Optimum:
    """The best step of the ladder, between whole ones, and the score near it."""

    step: float
    score: float
    adaptive: bool


@dataclass(frozen=True)
class Prediction:
    """What is to be predicted: rows of amounts at points, which are `share` of the pattern's.

    `score` judges the sums over the other sites. Unasked, adaptive widths must win by `gain`.
    A density is corrected at the edges, and scored at some of the sites only.
    """

    points: Array
    rows: Array
    score: Callable[["WidthLadder", Array, float], float]
    long_name: str
    share: float
    gain: float
    is_density: bool


class WidthLadder:
    """Scores of the widths `sites.widest / STEP**step`, down to `narrowest`."""

    def __init__(self, task: Prediction, sites: PlaneSites, rows: Array, narrowest: float) -> None:
        self.task, self.sites, self.rows = task, sites, rows
        self.tested = min(rows.shape[1], TESTED) if task.is_density else rows.shape[1]
        self._last = int(np.clip(math.log(sites.widest / max(narrowest, 1e-300), STEP), 2, 60))
        self._scores: dict[bool, dict[int, float]] = {False: {}, True: {}}
        self._edges: dict[float, tuple[Array, Array]] = {}

    def width(self, step: float) -> float:
        return self.sites.widest / STEP**step

    def best(self, adaptive: bool | None = False) -> Optimum:
        # Points in one place may be repeats of one, or as many rounded ones.
        cost = CAUTION / math.sqrt(self.tested * self.rows[:, : self.tested].sum())
        found: list[Optimum] = []
        for adapts in [False] if adaptive is False else [False, True]:
            scores = self._scores[adapts]
            for step in _steps(scores, round(found[0].step) if adapts else None, self._last):
                if step not in scores:
                    scores[step] = self.score(step, adapts) - cost * (step + adapts)
            found.append(_peak(scores, adapts))
        if adaptive is not None:
            return found[-1]
        fixed, adapted = found
        to_beat = fixed.score
        if not self.task.is_density:  # on equal terms
            to_beat = self.score(fixed.step, False, TRIM) - cost * fixed.step
        return adapted if adapted.score > to_beat + self.task.gain else fixed

    def score(self, step: float, adaptive: bool, wider: float = 1) -> float:
        """Of the sums over the other sites. A density's are divided by its integral.

        One point counts for the peak of the widest kernel, or of one so many times `wider`.
        """
        points, tested = self.sites.points, self.tested
        total, integral = np.zeros((len(self.rows), tested)), 0.0
        for rung, shares in (self._abramson(step) if adaptive else {step: None}).items():
            rows = self.rows if shares is None else self.rows * shares
            index = slice(None) if shares is None else np.flatnonzero(shares)
            summer, own = self.sites.summer(self.width(rung)), rows[:, :tested]
            others = summer.at(points[index], rows[:, index], points[:tested])
            others -= summer.kernel.height * own
            if self.task.is_density:
                if rung not in self._edges:
                    self._edges[rung] = self._edge_terms(summer)
                masses, integrals = self._edges[rung]
                others /= masses
                integral += own.sum(axis=0) @ integrals / self.rows[:, :tested].sum()
            total += others
        widest = self.sites.summer(self.width(step) * (TRIM if adaptive else wider))
        return self.task.score(self, total.clip(0) / (integral or 1), widest.kernel.height)

    def _abramson(self, step: float) -> dict[float, Array]:
        """Abramson's widths, as each site's share in the two nearest steps."""
        sites, amounts = self.sites, self.rows.sum(axis=0)
        summer = sites.summer(self.width(step))
        pilot = summer.at(sites.points, amounts[None], sites.points)[0]
        pilot /= mass_at(sites.window, summer.kernel, sites.points, is_trial=True)
        logs = np.log(np.maximum(pilot, 1e-300))
        up = np.maximum((logs - np.average(logs, weights=amounts)) / 2, -math.log(TRIM))
        up /= math.log(STEP)
        rungs = range(math.floor(up.min()), math.ceil(up.max()) + 1)
        return {step + k: (1 - np.abs(up - k)).clip(0) for k in rungs}

    def _edge_terms(self, summer: Summer) -> tuple[Array, Array]:
        """At each tested site, the kernel's mass in the window and its integral once corrected."""
        sites, kernel, places = self.sites, summer.kernel, self.sites.points[: self.tested]
        masses, ones = mass_at(sites.window, kernel, places, is_trial=True), np.ones(self.tested)
        if kernel.height * sites.volume > len(sites.nodes) / 4:  # too narrow for it to matter
            return masses, ones
        inverse = 1 / mass_at(sites.window, kernel, sites.nodes, is_trial=True)
        corrected, plain = summer.at(sites.nodes, np.stack([inverse, inverse**0]), places)
        return masses, np.divide(masses * corrected, plain, out=ones, where=plain > 0)


def _steps(scores: dict[int, float], start: int | None, last: int) -> Iterator[int]:
    """The steps to score: `start`, or else every octave; then those beside the best so far."""
    for step in range(0, last + 1, 2) if start is None else [start]:
        yield step
        if scores[step] < min(max(scores.values()) - 1, -1):  # most sites are out of all reach
            break
    while True:
        best = max(scores, key=scores.__getitem__)
        beside = [k for k in (best + 1, best - 1) if 0 <= k <= last and k not in scores]
        if not beside:
            return
        yield beside[0]


def _peak(scores: dict[int, float], adaptive: bool) -> Optimum:
    """Of the parabola through the best score and its neighbours."""
    step = max(scores, key=scores.__getitem__)
    if not {step - 1, step + 1} <= scores.keys():
        return Optimum(step, scores[step], adaptive)
    before, here, after = (scores[step + k] for k in (-1, 0, 1))
    shift = (after - before) / (2 * max(2 * here - before - after, 1e-300))
    return Optimum(step + shift, here + shift * (after - before) / 4, adaptive)
