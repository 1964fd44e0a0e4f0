"""The fit at each cell's own levels: a blend of the fits at the rungs on either side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import inline, loop, step
from ..._core.arrays.separable import Band
from .ladder import Ladder, Rung
from .lanes import (
    LANES,
    any_nonzero,
    larger,
    load,
    magnitude,
    smaller,
    store,
    where_above,
    whole_part,
    zeros,
)
from .local_fit import LocalFit, begin_fits, fit_node, local_fit
from .moments import (
    INNER,
    LEAD,
    LONE,
    OUTER,
    Nodes,
    Sums,
    begin_outer_level,
    begin_slab,
    in_slots,
    inflate,
)
from .sample import Observations, Orders
from .slabs import OWN, Links, linked, links

_WEIGHTS_AT_ONCE = 2**21  # along the lead axis
_SNAP = 0.1  # a level this close to a rung is taken as the rung
_TAPS = (4, 2)  # for values, and for errors, which linear interpolation keeps positive


def blend_reach(ladder: Ladder) -> float:
    """How far from a cell data can affect its fit."""
    widest = max(ladder.widths)
    return ladder.reach(widest) + (_TAPS[0] - 1) * 1.3 * ladder.step(widest)


class _Spread(NamedTuple):
    """From the nodes of each rung of a cross axis to the core's cells."""

    spans: Array  # by (level, cell, band): the first node, counted within the run, and the nodes
    weights: Array  # by (level, cell, band, tap)


class _Blend(NamedTuple):
    levels: Array  # by (slab, map × axis, row, lane)
    rungs: Array  # by (slab, map, slot, row): a bit for each rung in use; the last row has all
    axes: Array  # by slot: the axis, or -1
    outer: _Spread
    inner: _Spread
    at_nodes: Array  # by (cross node, field, lane)
    at_cells: Array  # by (inner level, row, field, lane)
    is_ready: Array  # by (nodes or cells, which)
    out: Array  # by (slab, map × field, row, lane)


def blended_fits(
    data: Observations,
    levels: Array,
    degree: int,
    derivatives: Sequence[Orders],
    errors: bool = True,
    out: Array | None = None,
) -> Array:
    """From maps of levels by (slab, map × axis, row, lane), their fits by (slab, map × field, ...).

    The fields are the derivatives, for a step of one cell, and then any standard errors. They
    are added to `out`, if it is given.
    """
    count, dtype = len(data.shape), data.dtype
    slabs, maps, rows = len(levels), levels.shape[1] // count, levels.shape[2]
    cells = [data.core_cells(axis) for axis in range(count)]
    rungs, cores = in_slots(data.rungs, [LONE.rung]), in_slots(cells, LONE.cells)
    (outer_runs, outer), (inner_runs, inner) = (
        _spread(rungs[k], cores[k], dtype) for k in (OUTER, INNER)
    )
    plan, fit = local_fit(data, [outer_runs, inner_runs], degree, derivatives, errors)
    fields = len(derivatives) * (1 + errors)
    nodes = max(run.stop - run.first for run in outer_runs) * len(plan.cells[-1])
    cells_in_all = len(inner_runs) * rows
    blend = _Blend(
        levels,
        np.zeros((slabs, maps, 3, rows + 1), np.int32),
        np.array(in_slots(range(count), -1)),
        outer,
        inner,
        np.empty((nodes, fields, LANES), dtype),
        np.empty(cells_in_all * fields * LANES, dtype),
        np.zeros((2, max(nodes, cells_in_all)), bool),
        np.zeros((slabs, maps * fields, rows, LANES), dtype) if out is None else out,
    )
    _mark_rungs(levels, blend.axes, np.array(list(map(len, rungs))), blend.rungs)
    for level, rung in enumerate(rungs[0]):
        used = np.flatnonzero((blend.rungs[:, :, 0, -1] >> level & 1).any(axis=1))
        for first, stop in _batches(rung, used):
            run, bands = _bands(rung, cells[0][first * OWN : stop * OWN])
            way = links(bands, not rung.step, dtype).by_source()
            _add_rung(plan.at(run), fit, blend, way, level, first)
    return blend.out


def _batches(rung: Rung, slabs: Array) -> list[tuple[int, int]]:
    """Runs of slabs that cover these, and whose weights take little memory."""
    if not slabs.size:
        return []
    a_cell = 2 * rung.ladder.reach(rung.width) / (rung.step or rung.ladder.spacing) + 1
    size = max(
        int(_WEIGHTS_AT_ONCE / a_cell / OWN), int(8 * rung.step / rung.ladder.spacing / OWN), 1
    )
    return [(k, min(k + size, slabs[-1] + 1)) for k in range(slabs[0], slabs[-1] + 1, size)]


def _bands(rung: Rung, cells: Array) -> tuple[Nodes, list[Band]]:
    bands = [rung.to_cells(cells, taps) for taps in _TAPS]
    run = Nodes.read_by(rung, bands[0])
    return run, [Band(band.starts - run.first, band.counts, band.weights) for band in bands]


def _spread(rungs: Sequence[Rung], cells: Array, dtype: np.dtype) -> tuple[list[Nodes], _Spread]:
    shape, runs = (len(rungs), len(cells), len(_TAPS)), []
    spread = _Spread(np.empty((*shape, 2), np.int64), np.zeros((*shape, _TAPS[0]), dtype))
    for rung, spans, weights in zip(rungs, *spread, strict=True):
        run, bands = _bands(rung, cells)
        runs.append(run)
        for k, band in enumerate(bands):
            spans[:, k, 0], spans[:, k, 1] = band.starts, band.counts
            weights[:, k, : band.weights.shape[1]] = band.weights
    return runs, spread


@inline
def _snapped(levels: Array) -> Array:
    whole = whole_part(levels)
    return whole + smaller(larger((levels - whole - _SNAP) * (1 / (1 - 2 * _SNAP)), 0), 1)


@inline
def _nearness(levels: Array, level: int) -> Array:
    return larger(1 - magnitude(levels - level), 0)


@loop
def _mark_rungs(levels: Array, axes: Array, counts: Array, out: Array) -> None:
    slabs, maps, _, rows = out.shape
    for slab in range(slabs):
        for member in range(maps):
            for slot, axis in enumerate(axes):
                first = (slab * levels.shape[1] + member * (levels.shape[1] // maps) + axis) * (
                    rows - 1
                )
                for row in range(rows - 1):
                    bits = 1
                    if axis >= 0:
                        bits, own = 0, _snapped(load(levels, (first + row) * LANES))
                        for level in range(counts[slot]):
                            bits |= any_nonzero(_nearness(own, level)) << level
                    out[slab, member, slot, row] = bits
                    out[slab, member, slot, rows - 1] |= bits


@loop
def _add_rung(sums: Sums, fit: LocalFit, blend: _Blend, way: Links, lead: int, first: int) -> None:
    """Add all that one rung of the lead axis gives the slabs from `first` on."""
    start, all_rows = 0, blend.rungs.shape[3] - 1
    while start < len(way.table):
        stop = start
        while stop < len(way.table) and way.table[stop, 0] == way.table[start, 0]:
            stop += 1
        begin_slab(sums, way.table[start, 0])
        for outer in range(len(blend.outer.spans)):
            is_begun = False
            for link in range(start, stop):
                slab = first + way.table[link, 1]
                for member in range(blend.rungs.shape[1]):
                    if _inner_rungs(blend.rungs, slab, member, all_rows, lead, outer):
                        if not is_begun:
                            is_begun = _begin(sums, fit, blend, outer)
                        _add_rows(sums, fit, blend, way, link, slab, member, lead, outer)
        start = stop


@inline
def _inner_rungs(rungs: Array, slab: int, member: int, row: int, lead: int, outer: int) -> int:
    """A bit for each that is used together with these rungs of the other axes."""
    is_used = rungs[slab, member, LEAD, row] >> lead & rungs[slab, member, OUTER, row] >> outer & 1
    return is_used * rungs[slab, member, INNER, row]


@step
def _begin(sums: Sums, fit: LocalFit, blend: _Blend, outer: int) -> bool:
    begin_fits(sums, fit)
    begin_outer_level(sums, outer)
    for inner in range(len(blend.inner.spans)):
        inflate(sums, fit.derivatives, outer, inner, fit.inflation[inner])
    for kind in range(2):
        for k in range(blend.is_ready.shape[1]):
            blend.is_ready[kind, k] = False
    return True


@step
def _add_rows(
    sums: Sums,
    fit: LocalFit,
    blend: _Blend,
    way: Links,
    link: int,
    slab: int,
    member: int,
    lead: int,
    outer: int,
) -> None:
    maps, rows, fields = blend.rungs.shape[1], blend.out.shape[2], blend.at_nodes.shape[1]
    first_level = (slab * maps + member) * (blend.levels.shape[1] // maps)
    for row in range(rows):
        bits, inner = _inner_rungs(blend.rungs, slab, member, row, lead, outer), -1
        if not bits:
            continue
        shared = _nearness(_levels(blend, first_level, LEAD, row), lead)
        shared *= _nearness(_levels(blend, first_level, OUTER, row), outer)
        levels = _levels(blend, first_level, INNER, row)
        while bits >> inner + 1:
            inner += 1
            share, place = shared * _nearness(levels, inner), inner * rows + row
            if not (bits >> inner & 1 and any_nonzero(share)):
                continue
            if not blend.is_ready[1, place]:
                _fit_row(sums, fit, blend, row, outer, inner)
            for field in range(fields):
                band = int(field >= len(fit.derivatives))
                own = linked(way, link, band, blend.at_cells, (place * fields + field) * LANES)
                at = (((slab * maps + member) * fields + field) * rows + row) * LANES
                store(blend.out, at, load(blend.out, at) + where_above(share, 0, share * own, 0))


@inline
def _levels(blend: _Blend, first: int, slot: int, row: int) -> Array:
    if blend.axes[slot] < 0:
        return zeros(blend.levels)
    return _snapped(
        load(blend.levels, ((first + blend.axes[slot]) * blend.out.shape[2] + row) * LANES)
    )


@inline
def _fit_row(sums: Sums, fit: LocalFit, blend: _Blend, row: int, outer: int, inner: int) -> None:
    """The fit at the slab's nodes, in one row of cells."""
    i, j = divmod(row, blend.inner.spans.shape[1])
    first, second = sums.firsts[OUTER, outer], sums.firsts[INNER, inner]
    width, fields = len(sums.inner.spans), blend.at_nodes.shape[1]
    across, along, place = blend.outer.spans, blend.inner.spans, inner * blend.out.shape[2] + row
    for a in range(across[outer, i, 0, 0], across[outer, i, 0, 0] + across[outer, i, 0, 1]):
        for b in range(
            second + along[inner, j, 0, 0], second + along[inner, j, 0, 0] + along[inner, j, 0, 1]
        ):
            if not blend.is_ready[0, a * width + b]:
                fit_node(
                    sums, fit, first + a, b, inner, blend.at_nodes, (a * width + b) * fields * LANES
                )
                blend.is_ready[0, a * width + b] = True
    for field in range(fields):
        total, band = zeros(blend.at_nodes), int(field >= len(fit.derivatives))
        for a in range(across[outer, i, band, 1]):
            node = (across[outer, i, band, 0] + a) * width + second + along[inner, j, band, 0]
            for b in range(along[inner, j, band, 1]):
                weight = (
                    blend.outer.weights[outer, i, band, a] * blend.inner.weights[inner, j, band, b]
                )
                if weight:
                    total += weight * load(blend.at_nodes, ((node + b) * fields + field) * LANES)
        store(blend.at_cells, (place * fields + field) * LANES, total)
    blend.is_ready[1, place] = True
