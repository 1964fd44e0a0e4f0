"""The noise's level and gain in each block: its own where it holds noise, else its neighbours'."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...._core.arrays import Array
from .blocks import Blocks, mean, ramp
from .measure import Measured
from .spikes import heaviness

Widths = Sequence[Sequence[float]]

# A narrower mean replaces a wider one where they differ by this many variances, or where it has
# this precision.
_DISAGREEMENT, _PRECISE = 4.0, 250.0
_ACTIVE_CELLS = 300  # over which the share of cells with counts is taken: some thirty counts
_SPARSE = (0.3, 0.1)  # the share of active cells below which counts are lone
_STRUCTURE = (0.4, 0.1)  # its share of the differences, from no trust in a block to full
_LEAST_NOISE = 0.15  # the share of a block's differences that is left, however much is structure
_SURE = 1.5  # standard errors by which structure must show before it is taken off
# The least power of the lag by which structure rises. Long lags see turbulence's aliased tail.
_LEAST_POWER, _LEAST_POWER_ALIASED = 1.0, 0.65
_IN_TIME = 0.5  # blocks: a neighbour has a seventh of a block's own weight
_FEW = (0.6, 0.2)  # a block's share of that weight, from keeping its own fields to taking theirs
_EDGE = 3.0  # how much more structure the first gates may have, where lags cannot be compared
_RIDGE = (2.0, 1.0)  # in the logarithm of the variance: from no trust in a narrow ridge to full
_RIDGE_BLOCKS = 5
# At the long lags of correlated noise a deep layer of cirrus looks white too.
_LAYER, _LAYER_BLOCKS = (0.4, 1.0), 41
_CLOUDY = (0.95, 0.75)  # the trust nearby, below which that cirrus would pass for shot noise
_ALLOWANCE = 1.5  # what a block without trust may borrow, beyond its own level
_SIGNIFICANT = (2.8, 5.0)  # standard errors of the gain
# Correlated noise hides structure and gains little from narrow kernels, so doubt counts double.
_CAUTION = 2.0
LEAST_SHARE = 0.2  # of the level, where the signal is far below its surroundings'
_UNSEEN_SKEW = 0.2  # that of 25 counts of background, whose gain a cloud's texture hides


class Scales(NamedTuple):
    """How the noise is measured: sizes in cells, and pooling widths in blocks or regions."""

    block: tuple[float, ...]
    wider: tuple[tuple[float, ...], ...]
    purity: tuple[float, ...]
    shot: tuple[float, ...]
    tails: tuple[float, ...]
    region: tuple[float, ...]
    near: tuple[float, ...]
    vote: tuple[float, ...]


class Level(NamedTuple):
    """By block along the first axis, and by cell along the others."""

    log_level: Array  # NaN where nothing tells
    gain: Array
    unseen_gain: Array  # that intervals allow for
    centre: Array  # the signal at which the variance is the level
    usual: Array  # the block's own signal, above which that gain applies
    loading: Array  # of the background
    heavy: Array  # how far spikes are noise
    caution: Array  # widths are chosen as if the variance were smaller by this factor


def noise_level(
    measured: Measured, loading: Array, blocks: Blocks, scales: Scales, origin: float | None
) -> Level:
    """`origin` is that of a curtain's range."""
    (own, active), has_cells = _own_level(measured, blocks, scales.wider), measured.cells > 0
    structure, surely = _structure_share(measured, blocks, scales, origin is not None)
    is_correlated = ramp(measured.lag, 1, 3)
    is_plain = _plainness(own, is_correlated, blocks, origin is not None)
    trust = ramp(structure, *_STRUCTURE) * is_plain
    own += np.log((1 - surely).clip(_LEAST_NOISE))
    power = _range_power(own, trust * has_cells, blocks, origin)
    centre, trend = (
        mean(measured.signal, measured.cells),
        power * _log_range(blocks.centres[-1], blocks, origin),
    )
    fields = np.stack([own - trend, centre, loading, np.ones_like(own)])
    level, reference, loading, is_known = _borrowed(
        fields, (trust + 1e-4) * has_cells, blocks, scales.wider
    )
    level = np.where(has_cells, level + trend, trust * own + (1 - trust) * (level + trend))
    skew = _skew(measured, (1 - structure).clip(0.1) ** 2 * is_plain, blocks, scales.shot)
    if is_correlated.any():
        nearby = mean(*blocks.pool(np.stack([trust * has_cells, has_cells]), scales.shot))
        skew *= 1 - is_correlated * ramp(nearby, *_CLOUDY)
    # Lone counts are too few for a regression, but each has its size in the differences around it.
    lone = np.sqrt(3.0 ** sum(cells > 1 for cells in blocks.cells) / active.clip(1e-9)) * (
        active > 0
    )
    skew = np.maximum(skew, lone * trust * ramp(active, *_SPARSE))
    shot = (1 + skew * np.exp(-level / 2) * (centre - reference) * has_cells).clip(LEAST_SHARE)
    # Structure only adds to differences, so a block's own bound what it may borrow.
    excess = (level + np.log(shot) - own - np.log1p(_ALLOWANCE * (1 - trust))).clip(0)
    deviation = np.exp(level / 2 - excess)
    caution = 1 + _CAUTION * (1 - trust) * is_correlated
    # No more can be shot noise than the whole level, from the signal above that of the last gates.
    usual = np.where(has_cells, centre, reference)
    brightness = (usual - usual[..., -1:]) * np.exp(-level / 2)
    unseen = ramp(power, 0.5, 1.5) / brightness.clip(1 / _UNSEEN_SKEW)
    gains = skew * deviation, unseen * deviation
    heavy = heaviness(
        measured.spikes,
        measured.cells,
        trust * mean(measured.active, measured.cells),
        blocks,
        scales.tails,
    )
    fields = np.stack([level - excess, *gains, reference, usual, loading, heavy, caution])
    if origin is not None:
        fields = _with_neighbours_in_time(fields, measured.active, blocks)
    fields[0][is_known == 0] = np.nan
    found = Level(*map(blocks.across, fields))
    if origin is not None:  # the law also holds within the first block
        gates, first = (
            _log_range(x, blocks, origin) for x in (blocks.positions[1], blocks.centres[1][0])
        )
        found.log_level[...] += (1 - trust[:, :1]) * power * (gates - first).clip(None, 0)
    return found


def _own_level(measured: Measured, blocks: Blocks, wider: Widths) -> tuple[Array, Array]:
    """The logarithm of the mean square, and the share of the differences that are not zero."""
    tiny = np.finfo(measured.cells.dtype).tiny ** 0.8
    precision = measured.active / measured.scatter
    scale = np.log(mean(measured.squares, measured.active) + tiny)
    scale += 0.5 * mean(measured.active, measured.cells) / precision.clip(2)  # the logarithm's bias
    scale = _steadied(scale[None], precision, blocks, wider)[0]
    sums = np.stack([measured.active, measured.cells])
    counts = sums * ((1 - mean(*sums)) ** 4 + 1e-4)  # dense blocks say nothing of sparse ones
    for widths in wider:
        pooled, wanted = blocks.pool(counts, widths), _ACTIVE_CELLS * (1 - mean(*sums)) ** 4
        sums = sums + pooled * mean((wanted - sums[0]).clip(0), pooled[0]).clip(0, 1)
    return np.maximum(scale + np.log(mean(*sums) + tiny), np.log(tiny)), mean(*sums)


def _steadied(fields: Array, precision: Array, blocks: Blocks, wider: Widths) -> Array:
    """The widest local mean, corrected by narrower ones as far as they significantly differ."""
    stack, result = np.concatenate([precision[None], fields * precision]), fields
    for widths in [*reversed(wider), ()]:
        weight, *totals = blocks.pool(stack, widths)
        own = np.stack([mean(total, weight) for total in totals])
        if result is fields:
            result = own
        else:
            score = ((own - result) ** 2).mean(axis=0) * weight * (1.4 if widths else 1)
            share = np.maximum(
                1 - (_DISAGREEMENT / score.clip(_DISAGREEMENT)) ** 2,
                (weight / _PRECISE).clip(0, 1) ** 2,
            )
            result += (own - result) * share
    return result


def _structure_share(
    measured: Measured, blocks: Blocks, scales: Scales, is_curtain: bool
) -> tuple[Array, Array]:
    """Of the mean square at one lag, and a lower limit: noise is the same at all lags.

    What structure adds is taken to rise as a power of the lag, and is followed back to the first.
    """
    first, *others = measured.by_lag
    precision = measured.compared / measured.scatter * (first > 0)
    logs = np.log(np.stack([mean(other, first) for other in others]).clip(1e-2, 1e4))
    precision, *totals = blocks.pool(
        np.concatenate([precision[None], logs * precision]), scales.purity
    )
    logs = np.stack([mean(total, precision) for total in totals])
    logs = _steadied(logs, precision, blocks, scales.wider)
    two, three = np.expm1(logs).clip(1e-6)
    least = np.where(measured.lag > 1, _LEAST_POWER_ALIASED, _LEAST_POWER).astype(logs.dtype)
    power = (1 + 3 * np.log(three / two / 2)).clip(least, 4)  # solves (3ᵖ - 1) / (2ᵖ - 1), nearly
    error = (blocks.pool(precision, scales.wider[0]) + 1) ** -0.5
    share, surely = (
        rise / (3**power - 1) for rise in (three, np.expm1(logs[1] - _SURE * error).clip(0))
    )
    if is_curtain:
        unseen = 1 - mean(measured.compared, measured.active).clip(0, 1)
        share *= 1 + _EDGE * np.minimum.accumulate(unseen, axis=1)
    return share, surely


def _plainness(level: Array, is_correlated: Array, blocks: Blocks, is_curtain: bool) -> Array:
    """From 0 on a ridge to 1 elsewhere. A thin cloud may look white, but instruments have none."""
    size = [1, _RIDGE_BLOCKS] if is_curtain else [3 if cells > 1 else 1 for cells in blocks.cells]
    found = ramp(_ridges(level, size), *_RIDGE)
    if is_curtain and is_correlated.any():
        found *= 1 - is_correlated * ramp(_ridges(level, [1, _LAYER_BLOCKS]), *_LAYER)
    return found


def _ridges(level: Array, size: Sequence[int]) -> Array:
    """How far ridges narrower than `size` stand out. A rise that lasts to an end is none."""
    padded = np.pad(level, [(k - 1, k - 1) for k in size], "edge")
    inside = tuple(slice(k - 1, k - 1 + n) for k, n in zip(size, level.shape, strict=True))
    return level - ndimage.grey_opening(padded, size)[inside]


def _log_range(x: Array, blocks: Blocks, origin: float | None) -> Array:
    gates = 1.0 if origin is None else (x - origin) / blocks.ladders[-1].spacing
    return np.log(np.maximum(gates, 1), dtype="f4")


def _range_power(level: Array, trust: Array, blocks: Blocks, origin: float | None) -> Array:
    """Noise that grows with range is borrowed along that law, up to about r², as shot noise."""
    if origin is None:
        return np.zeros(1, level.dtype)
    distance = _log_range(blocks.centres[1], blocks, origin)
    weight = trust * np.exp(-distance)
    offset = distance - mean((weight * distance).sum(1), weight.sum(1))[:, None]
    power = mean((weight * offset * level).sum(1), (weight * offset**2).sum(1) + 1e-6).clip(0, 2.2)
    return power[:, None]


def _borrowed(fields: Array, weight: Array, blocks: Blocks, wider: Widths) -> Array:
    """Each block's fields as far as it has weight; the rest from ever wider neighbourhoods."""
    stack = np.concatenate([weight[None], fields * weight])
    total, left = stack.copy(), 1 - weight.clip(0, 1)
    for widths in wider:
        pooled = blocks.pool(stack, widths)
        share = left / np.maximum(pooled[0], 1.5)
        total += share * pooled
        left = (left - share * pooled[0]).clip(0)
    return np.stack([mean(field, total[0]) for field in total[1:]])


def _with_neighbours_in_time(fields: Array, active: Array, blocks: Blocks) -> Array:
    """A block of a few profiles, or of constant ones, would spoil the interpolation."""
    weight = active.sum(axis=1, keepdims=True) + 1e-6
    total = blocks.pool(weight, [_IN_TIME])
    return fields + (blocks.pool(fields * weight, [_IN_TIME]) / total - fields) * ramp(
        weight / total, *_FEW
    )


def _skew(measured: Measured, weight: Array, blocks: Blocks, widths: Sequence[float]) -> Array:
    """The gain over the noise's standard deviation: one over the root of the number of counts."""
    top, bottom, error = measured.shot
    top = top * np.sqrt(mean(measured.cells, measured.squares))
    terms = [top * weight, bottom * weight, error * weight**2 * measured.scatter / 7.5]
    top, bottom, error = blocks.pool(np.stack(terms), widths)
    return mean(top, bottom).clip(0) * ramp(mean(top, np.sqrt(error)), *_SIGNIFICANT)
