"""Robust sums of second differences in each block, from which the noise's level is found."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.arrays.jit import jit
from .background import Background
from .blocks import Blocks, Part, mean
from .differences import mixed_difference, seen_by_difference
from .variogram import difference_variance

LONGEST_LAG = 6
_DECORRELATED = 0.8  # the lag is the first at which a difference has this share of the variance
# Differences of interpolated data are zero between the knots. Longer lags are taken while they have
# less than this share, and grow by this much as the lag doubles; a running mean's only double.
_FAR_LAGS, _SLIGHT, _STEEP = (LONGEST_LAG, 9, 13, 19, 28), 0.25, 4
_TRIM = 3.5**2  # variances
_KEPT_VARIANCE = 0.99389  # of a normal variable, after that trimming
_TRIMMINGS = 2
_GEOMETRIC = 3.562  # a normal variable's variance over the geometric mean of its square
_CAP = 60.0  # variances, which one cell may add to the comparison of lags
_LEVERAGE = 16.0  # variances: a signal further from the block's mean says less about the gain
_EXTRAPOLATION = 0.75  # of the rise from one lag to two: the structure's part in the first
_ROUNDING = 1e-6  # of a value


class Measured(NamedTuple):
    """By block."""

    cells: Array  # that trimming keeps
    active: Array  # those whose difference is not zero
    squares: Array
    signal: Array
    by_lag: Array  # capped squares at one, two and three lags, in the cells that have them all
    compared: Array  # those cells
    shot: Array  # the covariance of squares and signal; the signal's variance; the first's error
    spikes: Array  # the cells beyond trimming that lie far above the signal's mean, and far below
    scatter: Array  # the variance of the logarithm of a mean square, times its cells
    lag: Array  # the longest along any axis


def measure(
    values: Array,
    blocks: Blocks,
    correlation: Mapping[int, Array],
    sizes: Sequence[int],
    background: Background | None,
    period: float | None,
) -> Measured:
    """Differences are taken at lags beyond the `correlation` in each block."""
    lags = {axis: _lags(rho, sizes[axis]) for axis, rho in correlation.items()}
    sums = np.zeros((13, *blocks.shape), values.dtype)
    for part in blocks.parts():
        own = np.stack([lag[part.blocks] for lag in lags.values()], axis=-1)
        rho = {axis: lags[:, part.blocks] for axis, lags in correlation.items()}
        for choice in np.unique(own.reshape(-1, len(lags)), axis=0):
            steps = [
                {
                    a: min(times * k, max((sizes[a] - 1) // 4, 1))
                    for a, k in zip(lags, choice, strict=True)
                }
                for times in (1, 2, 3)
            ]
            factors = (
                [np.ones_like(part.flat(values[part.cells]))] * len(steps)
                if background is None
                else background.seen_by_differences(part.cells, [step[0] for step in steps])
            )
            fine, middle, wide = (
                _squares(values, part, step, rho, factor, period)
                for step, factor in zip(steps, factors, strict=True)
            )
            signal = part.flat(seen_by_difference(values, part.cells, blocks.positions, steps[0]))
            found = _sums(part, fine, middle, wide, signal, factors[0])
            np.copyto(sums[:, part.blocks], found, where=(own == choice).all(axis=-1))
    if period:
        sums[8:] = 0  # a direction has no brightness, and no spikes
    # Neighbouring differences share cells, which nearly doubles the scatter along each axis.
    scatter = 2 * np.prod([1.94 * np.maximum(0.8 * lag, 1) for lag in lags.values()], axis=0)
    squares = sums[0] / _KEPT_VARIANCE
    return Measured(
        sums[2],
        sums[1],
        squares,
        sums[3],
        sums[4:7],
        sums[7],
        sums[8:11],
        sums[11:],
        scatter.astype(values.dtype),
        np.max(list(lags.values()), axis=0).astype(values.dtype),
    )


def _lags(correlation: Array, size: int) -> Array:
    lags = np.ones(correlation.shape[1:], int)
    for lag in range(1, min(LONGEST_LAG, (size - 1) // 8)):
        lags += (lags == lag) & (difference_variance(correlation, lag) < _DECORRELATED)
    for last, lag in pairwise(k for k in _FAR_LAGS if k <= (size - 1) // 8):
        own, doubled = (difference_variance(correlation, k * last) for k in (1, 2))
        lags[(lags == last) & (own < np.minimum(_SLIGHT, doubled / _STEEP))] = lag
    return lags


def _squares(
    values: Array,
    part: Part,
    lags: Mapping[int, int],
    correlation: Mapping[int, Array],
    factor: Array,
    period: float | None,
) -> Array:
    """Squared differences over the background's `factor`, whose mean is the noise's level."""
    variance = np.prod(
        [difference_variance(correlation[a], lag) for a, lag in lags.items()], axis=0
    )
    detail, before = map(
        part.flat, mixed_difference(values, part.cells, part.whole.positions, lags, period)
    )
    _square(
        detail,
        before,
        part.flat(values[part.cells]),
        factor,
        part.members,
        part.columns(1 / variance),
    )
    return detail


def _sums(
    part: Part, fine: Array, middle: Array, wide: Array, signal: Array, factor: Array
) -> Array:
    """Trimming starts from the geometric mean of the squares that are not zero.

    That leaves clouds out, as a median would, yet sparse counts keep their true variance.
    """
    sums = part.column_sums(2, fine.dtype)
    with np.errstate(divide="ignore"):
        _sum_finite(np.log(fine), part.members, sums)
    scale = _GEOMETRIC * np.exp(mean(*part.totals(sums)))
    for _ in range(_TRIMMINGS + 1):
        sums = part.column_sums(4, fine.dtype)
        _sum_trimmed(fine, signal, part.members, part.columns(_TRIM * scale), sums)
        trimmed = part.totals(sums)
        scale = mean(trimmed[0], trimmed[1])
    variance, centre = mean(trimmed[0], trimmed[2]), mean(trimmed[3], trimmed[2])
    sums, inverse = part.column_sums(9, fine.dtype), mean(np.ones_like(variance), variance)
    _sum_lags(fine, middle, wide, part.members, part.columns(_CAP * scale), sums)
    scale, centre, inverse = map(part.columns, (scale, centre, inverse))
    _sum_shot(fine, middle, signal, factor, part.members, scale, centre, inverse, sums)
    _count_spikes(fine, signal, part.members, _TRIM * scale, centre, sums)
    return np.concatenate([trimmed, part.totals(sums)])


@jit
def _square(
    detail: Array, before: Array, values: Array, factor: Array, members: Array, gains: Array
) -> None:
    """In place. What is left of a background between sparse counts is mere rounding, so zero."""
    kind = detail.dtype.type
    for i in range(len(detail)):
        row, first, y, f, gain = detail[i], before[i], values[i], factor[i], gains[members[i]]
        for j in range(row.size):
            least = max(kind(100 * _ROUNDING) * abs(first[j]), kind(_ROUNDING) * abs(y[j]))
            row[j] = kind(0) if abs(row[j]) < least else row[j] * row[j] * gain[j] / f[j]


@jit
def _sum_finite(values: Array, members: Array, sums: Array) -> None:
    zero, one = values.dtype.type(0), values.dtype.type(1)
    for i in range(len(values)):
        row, total, count = values[i], sums[0, members[i]], sums[1, members[i]]
        for j in range(row.size):
            finite = abs(row[j]) < np.inf
            total[j] += row[j] if finite else zero
            count[j] += one if finite else zero


@jit
def _sum_trimmed(squares: Array, signal: Array, members: Array, limits: Array, sums: Array) -> None:
    zero, one = squares.dtype.type(0), squares.dtype.type(1)
    for i in range(len(squares)):
        row, y, limit, block = squares[i], signal[i], limits[members[i]], members[i]
        total, active, cells, signals = (
            sums[0, block],
            sums[1, block],
            sums[2, block],
            sums[3, block],
        )
        for j in range(row.size):
            kept, value = row[j] <= limit[j], y[j]
            square = row[j] if kept else zero
            total[j] += square
            active[j] += one if square > zero else zero
            cells[j] += one if kept else zero
            signals[j] += value if kept else zero


@jit
def _sum_lags(
    fine: Array, middle: Array, wide: Array, members: Array, caps: Array, sums: Array
) -> None:
    zero, one = fine.dtype.type(0), fine.dtype.type(1)
    for i in range(len(fine)):
        a, b, c, cap, block = fine[i], middle[i], wide[i], caps[members[i]], members[i]
        first, second, third, count = sums[0, block], sums[1, block], sums[2, block], sums[3, block]
        for j in range(a.size):
            limit = cap[j]
            limit = limit if a[j] + b[j] + c[j] >= zero else zero
            count[j] += one if limit > zero else zero
            first[j] += a[j] if a[j] < limit else limit
            second[j] += b[j] if b[j] < limit else limit
            third[j] += c[j] if c[j] < limit else limit


@jit
def _sum_shot(
    fine: Array,
    middle: Array,
    signal: Array,
    factor: Array,
    members: Array,
    scales: Array,
    centres: Array,
    inverses: Array,
    sums: Array,
) -> None:
    """A regression of the squares, less their structure, on the signal; in units of the noise."""
    kind = fine.dtype.type
    for i in range(len(fine)):
        a, b, y, f, block = fine[i], middle[i], signal[i], factor[i], members[i]
        scale, centre, inverse = scales[block], centres[block], inverses[block]
        top, bottom, error = sums[4, block], sums[5, block], sums[6, block]
        for j in range(a.size):
            kept, offset = a[j] + b[j] < kind(6 * _TRIM) * scale[j], y[j] - centre[j]
            weight = offset / (kind(1) + offset * offset / (kind(_LEVERAGE) * scale[j]))
            term = weight * ((a[j] + kind(_EXTRAPOLATION) * (a[j] - b[j])) * inverse[j] - kind(1))
            spread, term = weight * offset / f[j] * inverse[j], term if kept else kind(0)
            top[j] += term
            bottom[j] += spread if kept else kind(0)
            error[j] += term * term * inverse[j]


@jit
def _count_spikes(
    fine: Array, signal: Array, members: Array, limits: Array, centres: Array, sums: Array
) -> None:
    zero, one = fine.dtype.type(0), fine.dtype.type(1)
    for i in range(len(fine)):
        row, y, limit, centre = fine[i], signal[i], limits[members[i]], centres[members[i]]
        up, down = sums[7, members[i]], sums[8, members[i]]
        for j in range(row.size):
            offset = y[j] - centre[j]
            is_spike = (row[j] > limit[j]) & (offset * offset > limit[j])
            up[j] += one if is_spike & (offset > zero) else zero
            down[j] += one if is_spike & (offset < zero) else zero
