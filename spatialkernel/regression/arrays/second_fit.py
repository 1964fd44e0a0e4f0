"""Cells that the first fit got wrong are given narrower widths, to be fitted again."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from .noise.blocks import mean, ramp
from .prepare import Prepared
from .sample import VARIANCE, Observations
from .slabs import MARGIN, OWN, from_slabs, pieces, rows_of
from .specks import speck_shares
from .weighting import square_blocks

_NARROWEST = 0.25  # cells: the width at a share of one
_HEAVY = 0.2  # from which spikes are noise enough that none is a speck
_UNCHANGED = -9  # a level that no rung is near


def narrow(
    data: Prepared, levels: Array, fits: Sequence[Array], factors: Sequence[float]
) -> Array | None:
    """Deepen the `levels` in place, and clear those cells in each component's `fits`.

    Returns levels under which `blended_fits` fills just those cells in again; None if none.
    """
    first, changed = data.components[0], None
    by_member = (len(levels), len(factors), -1, *levels.shape[2:])
    # A cell's own weight in its kernel then goes as the square of its share.
    lines = np.zeros((len(first.shape), 3))
    for axis in first.axes:
        lines[axis] = first.ladders[axis].levels_of_power(_NARROWEST, -2 / len(first.axes))
    given = _given_variance(data)
    for piece in pieces(first.core_shape):
        part = data.within(rows_of(piece))
        for member, factor in enumerate(factors):
            for own, fit in zip(part.components, fits, strict=True):
                place = member * fit.shape[1] // len(factors)
                estimate = from_slabs(fit[piece], place, np.empty(own.core_shape, own.dtype))
                usual = given(own.core) if given else _usual_variance(part, estimate)
                shares = _shares(part, own, estimate, usual, factor).reshape(len(estimate), -1)
                if shares.any():
                    changed = np.full_like(levels, _UNCHANGED) if changed is None else changed
                    maps = (whole.reshape(by_member)[piece] for whole in (levels, changed))
                    _deepen(shares, lines, member, *maps)
    if changed is not None:
        for fit in fits:
            _clear(changed.reshape(by_member), fit.reshape(by_member))
    return changed


def _shares(
    data: Prepared, own: Observations, estimate: Array, usual: Array | None, factor: float
) -> Array:
    """From 0 to 1 over the core, how far each cell is a speck or wild."""
    shares, noise = speck_shares(own, estimate, usual, factor), data.noise
    if noise is not None and noise.level.heavy.any():
        shares *= ramp(noise.blocks.at_cells(noise.level.heavy, own.core), _HEAVY, 0)
    if data.wild is not None:
        shares[data.wild.cells] = np.maximum(shares[data.wild.cells], data.wild.shares)
    return shares


def _usual_variance(data: Prepared, estimate: Array) -> Array | None:
    """A low cell's own shot noise is low too, so the test takes that of the cells around."""
    if data.noise is None:  # counts
        return estimate
    if not data.noise.level.gain.any():
        return None
    out = np.empty_like(estimate)
    data.noise.variance(estimate, data.components[0].core, out)
    return out


def _given_variance(data: Prepared) -> Callable[[Sequence[slice]], Array] | None:
    """Likewise for given noise: its local mean, in any part of the window."""
    own = data.components[0]
    if own.counts or data.noise is not None:
        return None
    blocks = square_blocks(own.ladders, own.positions)
    sums = [blocks.sums(a) for a in (own.field(VARIANCE), np.ones(own.shape, own.dtype))]
    return partial(blocks.at_cells, blocks.across(mean(*sums)))


@jit
def _deepen(shares: Array, lines: Array, member: int, levels: Array, changed: Array) -> None:
    """By axis, `lines` are the level at a share of one, its slope in the logarithm, its most."""
    for i in range(len(shares)):
        slab, lane, row = i // OWN, MARGIN + i % OWN, shares[i]
        for j in range(row.size if row.sum() > 0 else 0):
            is_deeper = False
            for axis in range(len(lines) if row[j] > 0 else 0):
                level = min(lines[axis, 0] + lines[axis, 1] * np.log(row[j]), lines[axis, 2])
                if level > levels[slab, member, axis, j, lane]:
                    levels[slab, member, axis, j, lane], is_deeper = level, True
            for axis in range(len(lines) if is_deeper else 0):
                changed[slab, member, axis, j, lane] = levels[slab, member, axis, j, lane]


@jit
def _clear(changed: Array, fits: Array) -> None:
    for slab in range(len(fits)):
        for member in range(fits.shape[1]):
            is_changed = changed[slab, member, 0].reshape(-1)
            for place in np.flatnonzero(is_changed >= 0):
                row, lane = divmod(place, fits.shape[4])
                for field in range(fits.shape[2]):
                    fits[slab, member, field, row, lane] = 0
