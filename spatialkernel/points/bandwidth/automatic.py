"""`bandwidth="auto"`: a sample of the sites chooses, and the width is scaled to all of them."""

import math
from collections.abc import Callable

import numpy as np

from ..._core.arrays import Array
from ..ground.sphere_trials import SphereSites
from ..inputs.windows import ObservationWindow
from ..sites import sample_sites
from .criteria import Selection, WidthTrials
from .prediction import CAUTION, STEP, TESTED, UNIFORM_SHARE, PlaneSites, Prediction, WidthLadder
from .repeats import Repeats

SAMPLED_SITES = {1: 2**18, 2: 2**18, 3: 2**14}
ADAPTIVE_GAIN = 0.01  # in the mean log density: less is not worth a slower, less plain map
STACK_QUANTILE = 0.99  # no place counts for more points than this share of the places have
# A pattern this much longer than wide gets a kernel of its own shape, if that gains so much.
ELONGATED, STRETCH_GAIN = 1.5, 0.02
# The narrowest width in a cube, over the distance to the eighth neighbour, since addresses recur.
REVISITED = 0.25
ROUNDED = 0.6  # the narrowest width, in steps of rounded times: less would show the steps
_MAX_HALVINGS = 8
_MAX_ADAPTIVE_POINTS, _MAX_ADAPTIVE_MAPS = 2**22, 16


def _of_density(trials: WidthTrials) -> Prediction:
    sample = sample_sites(trials.study.blocks, SAMPLED_SITES[len(trials.aspect)])
    counts = np.minimum(sample.counts, np.quantile(sample.counts, STACK_QUANTILE, method="lower"))
    gain = ADAPTIVE_GAIN / sample.share ** (4 / (len(trials.aspect) + 4))  # more points gain less
    return Prediction(
        sample.points,
        counts[None],
        _log_density,
        "mean log density of left-out points, over uniform",
        share=sample.share,
        gain=gain if sample.least_weight >= 0 else math.inf,
        is_density=True,
    )


def _log_density(ladder: WidthLadder, sums: Array, peak: float) -> float:
    counts, tested = ladder.rows[0], ladder.rows[0, : ladder.tested]
    density = sums[0] * ladder.sites.volume / (counts.sum() - tested)
    return float(np.average(np.log((1 - UNIFORM_SHARE) * density + UNIFORM_SHARE), weights=tested))


def predictive(
    trials: WidthTrials, task_of: Callable[[WidthTrials], Prediction] = _of_density
) -> Selection:
    """The kernel that best predicts what is at each place from the other places."""
    task, times = task_of(trials), np.array(trials.study.space.times)
    if times.sum() == 1 < len(times):
        ladder = _in_space_and_time(task, trials, times)
    elif len(times) == 1:
        ladder = _on_a_line(task, task.points, trials.window)[0]
    else:
        ladder, *stretched = _in_space(task, trials)
        for other in stretched:
            if other.best().score > ladder.best().score + STRETCH_GAIN + 2 / ladder.rows.shape[1]:
                ladder = other
    best = ladder.best(_adaptive(trials))
    shrink = task.share ** (1 / (len(times) + 4))
    deviations = shrink * ladder.sites.deviations(ladder.width(best.step))

    def criterion(width: float) -> float:
        return ladder.score(best.step + math.log(deviations[0] / width, STEP), best.adaptive)

    widths = deviations[0] * np.geomspace(1 / 4, min(8, STEP**best.step), 21)
    return Selection(deviations, task.long_name, criterion, widths, best.adaptive)


def _in_space(task: Prediction, trials: WidthTrials) -> list[WidthLadder]:
    """For a round kernel; and if the pattern is elongated, for one of its shape."""
    places = Repeats.of(trials.in_space(task.points), trials.length_unit)
    points, rows = task.points[places.first], places.merged(task.rows)
    shapes = [trials.aspect, trials.deviations / trials.deviations[0]]
    is_elongated = np.ptp(np.log(shapes[1] / shapes[0])) >= math.log(ELONGATED)
    kind = SphereSites if trials.study.is_sphere else PlaneSites
    return [
        WidthLadder(task, kind(points, trials.window, shape), rows, places.narrowest)
        for shape in shapes[: 1 + is_elongated]
    ]


def _on_a_line(
    task: Prediction, points: Array, span: ObservationWindow
) -> tuple[WidthLadder, float]:
    """Also the narrowest width.

    Whole hours or days are scattered over their steps: one left out would leave a hole.
    """
    places = Repeats.of(points, None)
    points, rows, narrowest = points[places.first], places.merged(task.rows), places.narrowest
    gaps, amounts = np.diff(np.sort(points[:, 0])), rows.ravel()
    step = float(np.median(gaps)) if len(gaps) else 0.0
    if amounts.sum() > 2 * len(points) and 0 < step < 1.01 * gaps.min():
        rng, count = np.random.default_rng(0), min(round(amounts.sum()), TESTED)
        marks = (np.arange(count) + 0.5) * amounts.sum() / count
        row, site = np.divmod(rng.permutation(amounts.cumsum().searchsorted(marks)), len(points))
        span = ObservationWindow(
            np.fmin(span.low, points.min() - step / 2), np.fmax(span.high, points.max() + step / 2)
        )
        points = points[site] + step * rng.uniform(-0.5, 0.5, (count, 1))
        rows, narrowest = np.eye(len(rows))[:, row], ROUNDED * step
    return WidthLadder(task, PlaneSites(points, span, np.ones(1)), rows, narrowest), narrowest


def _in_space_and_time(task: Prediction, trials: WidthTrials, times: Array) -> WidthLadder:
    """Time gets the width that suits the dates alone, or a narrower one if the pattern moves.

    Chosen together, both widths would serve the places, and erase the seasons or the hours.
    """
    window = trials.window
    span = ObservationWindow(window.low[times], window.high[times])
    dates, shortest = _on_a_line(task, task.points[:, times], span)
    longest = dates.width(dates.best().step)
    narrowest = REVISITED * Repeats.of(task.points[:, ~times], trials.study.space.unit).spacing
    found: dict[WidthLadder, float] = {}
    for halvings in range(int(np.clip(math.log2(longest / shortest) + 1, 1, _MAX_HALVINGS))):
        sites = PlaneSites(task.points, window, 1.0 * ~times, times * longest / 2**halvings)
        ladder = WidthLadder(task, sites, task.rows, narrowest)
        found[ladder] = ladder.best().score - 2 * CAUTION * halvings / len(task.points)
        if found[ladder] < max(found.values()) - 2 * STRETCH_GAIN:
            break
    return max(found, key=found.__getitem__)


def _adaptive(trials: WidthTrials) -> bool | None:
    """Unasked, widths adapt only where that is affordable."""
    categories = trials.study.pattern.categories
    is_costly = (
        trials.count > _MAX_ADAPTIVE_POINTS
        or len(trials.aspect) > 2
        or (categories is not None and len(categories) > _MAX_ADAPTIVE_MAPS)
    )
    return False if trials.adaptive is None and is_costly else trials.adaptive
