"""Run an estimator at the points themselves."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.chunks.parts import Parts, apply_to
from .._core.chunks.threads import thread_count, thread_map
from .arrays.kernels import RadialKernel
from .arrays.scattered import Summer, place_lattice
from .blocks import PointBlock, merge
from .estimators import Estimator, KernelSums, Tally
from .ground.sphere_window import SphereSummer, SphereWindow
from .inputs.study import Study, tallied
from .inputs.windows import ObservationWindow
from .methods import AtPlaces
from .plans import STREAMED_NODES, Plan, Reduced, gather
from .targets import Places

# A block, and the values at its points by variable and map.
Valued = tuple[PointBlock, Array]


def at_points(study: Study, estimator: Estimator, leave_one_out: bool) -> Parts:
    """Each block, `Valued`."""
    estimator = replace(estimator, period=study.space.period)
    plan = None if study.is_sphere or study.fits_memory else _streaming_plan(study, estimator)
    window = study.shared_window()
    if plan is not None:
        source = gather(study, study.blocks.again(), plan, window, reduce=True)
        return study.blocks.map(_block_from_reduced, source, plan, window, leave_one_out)
    settings = estimator, window, leave_one_out, study.is_lazy, not study.has_warned
    if not study.is_lazy:
        return Parts(_all_blocks(study.blocks.items, *settings))
    results = study.blocks.fold(list, len(study.blocks)).map(_all_blocks, *settings)
    return apply_to(results, list.__getitem__, range(len(study.blocks)))


def by_row(valued: Valued, dtype: Any) -> Array:
    block, values = valued
    return block.by_row(values.astype(dtype, copy=False))


def _streaming_plan(study: Study, estimator: Estimator) -> Plan | None:
    box = study.locate().low, study.locate().high
    kernels = [term.summed for term in estimator.terms]
    methods = [AtPlaces(k, place_lattice(k, *k.sheared_box(*box))) for k in kernels]
    plan = Plan(estimator, Places(np.array(box), (2,)), methods, study.dtype)
    return plan if plan.size <= 2 * STREAMED_NODES and kernels[0].power == 0 else None


def _block_from_reduced(
    block: PointBlock, source: Reduced, plan: Plan, window: ObservationWindow, leave_one_out: bool
) -> Valued:
    estimator, places = plan.estimator, Places(block.points, (len(block.points),))
    sums = KernelSums(estimator, places, window)
    for term, method, array in zip(estimator.terms, plan.methods, source.arrays, strict=True):
        values = method.read(array, places, ())
        if leave_one_out:
            index, _, weights = estimator.sources(term, block, window)
            own = 1 if weights is None else weights[:, : len(block.points[index])]
            left = values[:, index] - method.kernel.height * own
            is_rounding = np.abs(left[0]) < 2e-4 * np.abs(values[0, index])
            values[:, index] = np.where(is_rounding, 0, left)
        sums.add(term, values)
    return block, _finished(sums, source.tally)


def _all_blocks(
    blocks: list[PointBlock],
    estimator: Estimator,
    window: ObservationWindow,
    leave_one_out: bool,
    is_task: bool,
    warn: bool,
) -> list[Valued]:
    whole = merge(blocks)
    tally = tallied(whole, estimator.categories, warn)
    sums = KernelSums(estimator, Places(whole.points, (len(whole.points),)), window)
    for term in estimator.terms:
        index, points, weights = estimator.sources(term, whole, window)
        summer = _summer(term.summed, window, is_task)
        sources = whole.points if isinstance(index, slice) and not estimator.period else points
        values = summer.at(sources, weights, whole.points)
        if leave_one_out:
            values[:, index] = summer.without_own(points, weights, values[:, index])
        sums.add(term, values)
    cuts = np.cumsum([len(block.points) for block in blocks[:-1]], dtype=int)
    return list(zip(blocks, np.split(_finished(sums, tally), cuts, axis=-1), strict=True))


def _summer(
    kernel: RadialKernel, window: ObservationWindow, is_task: bool
) -> Summer | SphereSummer:
    if isinstance(window, SphereWindow):
        return SphereSummer(kernel, window.radius)
    return Summer(kernel) if is_task else Summer(kernel, thread_map, thread_count())


def _finished(sums: KernelSums, tally: Tally) -> Array:
    estimator = sums.estimator
    out = np.empty((len(estimator.variables), estimator.maps, *sums.target.shape))
    return sums.finish(tally, range(estimator.maps), out)
