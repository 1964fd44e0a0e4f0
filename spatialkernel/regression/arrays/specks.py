"""Specks: structure of a few cells that a fit has smoothed away, and that its residuals show.

Pooled evidence dilutes a speck, and a wide kernel hardly sees it. Where three residuals in a row
along the last axis are too large for the noise, the cell is fitted again with narrow widths.
"""

import math
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import inline, jit
from .sample import VALUES, VARIANCE, WEIGHTS, Observations

SPECK_MARGIN = 2  # cells that the test reads to either side
_SPECK = (25.0, 35.0)  # χ² of three residuals, from no speck to a sure one; noise gives 3
# Standard deviations between which one cell of white noise is a long tail, and counts no more.
_TAIL = (4.2, 10.0)
_CORRELATED = 0.98  # of the noise: a little is taken as white, so that whitening is stable


def speck_shares(data: Observations, estimate: Array, least: Array | None, factor: float) -> Array:
    """From 0 to 1 over the core. The variance is `least` or more; `factor` scales its root."""
    rows = np.arange(math.prod(data.shape[:-1])).reshape(data.shape[:-1])[data.core[:-1]].ravel()
    regions, lags = _correlations(data)
    out, limits = np.empty_like(estimate), np.array([*_SPECK, *_TAIL, factor**2], data.dtype)
    _shares(
        data.fields,
        rows * data.shape[-1] + data.core[-1].start,
        estimate.reshape(len(rows), -1),
        regions,
        lags,
        np.zeros((1, data.core_shape[-1]), data.dtype)
        if least is None
        else least.reshape(len(rows), -1),
        limits,
        out.reshape(len(rows), -1),
    )
    return out


def _correlations(data: Observations) -> tuple[Array, Array]:
    """Each row's region; and by (region, lag of 1 or 2, cell), the correlation along the rows."""
    own, last = data.correlation, len(data.shape) - 1
    if own is None or last not in own.lags:
        regions = np.zeros(data.core_shape[:-1], np.int64).ravel()
        return regions, np.zeros((1, 2, data.core_shape[-1]), data.dtype)
    *across, along = (members[part] for members, part in zip(own.members, data.core, strict=True))
    regions = np.arange(math.prod(own.shape[:-1])).reshape(own.shape[:-1])
    lags = np.zeros((2, *own.shape), data.dtype)
    lags[: len(own.lags[last])] = _CORRELATED * own.lags[last][:2]
    is_impossible = 1 + lags[1] - 2 * lags[0] ** 2 < (1 - _CORRELATED) / 2  # as if cut short
    lags[1][is_impossible] = lags[0][is_impossible] ** 2
    lags = lags.reshape(2, -1, own.shape[-1]).swapaxes(0, 1).take(along, axis=2)
    x = data.positions[-1]
    spans = np.concatenate([x[1:], x[-1:]]) - np.concatenate([x[:1], x[:-1]])
    lags *= spans[data.core[-1]] < 2.5 * data.ladders[-1].spacing  # not across a gap
    return regions[np.ix_(*across)].ravel(), lags


@jit
def _shares(
    fields: Array,
    starts: Array,
    estimate: Array,
    regions: Array,
    lags: Array,
    least: Array,
    limits: Array,
    out: Array,
) -> None:
    size, kind = out.shape[1], out.dtype.type
    residuals, variances, squares = np.zeros((3, size + 2), out.dtype)
    ones, (doubtful, sure, tail_from, tail_to, scale) = np.ones(size, out.dtype), limits
    for i, start in enumerate(starts):
        y, variance, fit = fields[VALUES, start:], fields[VARIANCE, start:], estimate[i]
        weight = fields[WEIGHTS, start:] if len(fields) > WEIGHTS else ones
        floor = least[min(i, len(least) - 1)]
        for j in range(size):
            residual, usual = y[j] - weight[j] * fit[j], weight[j] * floor[j]
            residuals[j + 1] = residual if residual == residual else kind(0)
            variances[j + 1] = usual if usual > variance[j] else variance[j]
        first, second = lags[regions[i], 0], lags[regions[i], 1]
        for j in range(size):
            most = scale * max(variances[j], variances[j + 1], variances[j + 2])
            unit = np.sqrt(most) / (kind(1) - first[j]) ** 2
            tail = tail_from * unit, tail_to * unit
            before, own = _less_tail(residuals[j], tail), _less_tail(residuals[j + 1], tail)
            total = _whitened(before, own, _less_tail(residuals[j + 2], tail), first[j], second[j])
            if not min(variances[j], variances[j + 2]) > 0:  # beside an end or a gap
                total = own * own
            squares[j + 1] = total / most if most > 0 else kind(0)
        shares, slope = out[i], kind(1) / (sure - doubtful)
        for j in range(size):
            pooled = kind(0.25) * (squares[j] + squares[j + 2]) + kind(0.5) * squares[j + 1]
            share = min(max((pooled - doubtful) * slope, kind(0)), kind(1))
            shares[j] = share if weight[j] > 0 else kind(0)


@inline
def _less_tail(value: float, tail: tuple[float, float]) -> float:
    return value + min(max(value, -tail[0]), tail[0]) - min(max(value, -tail[1]), tail[1])


@inline
def _whitened(before: float, own: float, after: float, first: float, second: float) -> Any:
    """rᵀR⁻¹r, for the correlations at the `first` and `second` lag."""
    odd, even = before - after, before + after - (first + first) * own
    left = np.float32(1) + second - (first + first) * first
    return own * own + np.float32(0.5) * (odd * odd / (np.float32(1) - second) + even * even / left)
