"""Second differences, which cancel a line and keep the variance of independent noise."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ...._core.arrays import Array
from ...._core.arrays.jit import inline, jit
from ...._core.arrays.separable import read_only

SEARCH = 24  # cells to look past missing neighbours: a join with an instrument 25 times faster


def mixed_difference(
    values: Array,
    rows: slice,
    positions: Sequence[Array],
    lags: Mapping[int, int],
    period: float | None = None,
    search: int = SEARCH,
) -> tuple[Array, Array]:
    """In these rows, a second difference along each axis in turn; and the one before the last.

    A difference is a cell less the line through the cells a lag away, and NaN if those are missing,
    as well as the `search` cells beyond them.
    """
    detail = before = values[rows]
    for k, (axis, lag) in enumerate(lags.items()):
        before, source = detail, detail if axis else values
        turn = 0 if k else period or 0
        detail = _combined(source, rows, positions[axis], axis, lag, False, turn, search)
    return detail, before if len(lags) > 1 else detail


def seen_by_difference(
    values: Array, rows: slice, positions: Sequence[Array], lags: Mapping[int, int]
) -> Array:
    """The mean of the cells in a `mixed_difference`, weighted as their variances are in it."""
    result = values[rows]
    for axis, lag in lags.items():
        result = _combined(result if axis else values, rows, positions[axis], axis, lag, True)
    return result


def _combined(
    values: Array,
    rows: slice,
    x: Array,
    axis: int,
    lag: int,
    squared: bool,
    period: float = 0,
    search: int = SEARCH,
) -> Array:
    """Along the first axis, `values` are the whole window; along the others, just the rows."""
    part = slice(0, len(x)) if axis else rows
    out = np.empty(
        (*values.shape[:axis], part.stop - part.start, *values.shape[axis + 1 :]), values.dtype
    )
    planes = math.prod(values.shape[:axis])
    source, target = (
        read_only(values).reshape(planes, len(x), -1),
        out.reshape(planes, out.shape[axis], -1),
    )
    _combine(
        source, read_only(x), int(part.start), int(lag), squared, float(period), search, target
    )
    return out


@jit
def _combine(
    values: Array,
    x: Array,
    first: int,
    lag: int,
    squared: bool,
    period: float,
    search: int,
    out: Array,
) -> None:
    """As own + a (before - own) + b (after - own), less own for a difference: constants cancel."""
    width, keep = values.shape[2], values.dtype.type(squared)
    low = min(max(first, lag), first + out.shape[1])
    count = max(min(first + out.shape[1], len(x) - lag) - low, 0)
    a, b = np.empty(count, values.dtype), np.empty(count, values.dtype)
    for i in range(count):
        a[i], b[i] = _weights(x[low + i - lag], x[low + i], x[low + i + lag], squared)
    for plane in range(len(values)):
        source, target, broken = values[plane].reshape(-1), out[plane].reshape(-1), 0
        for j in range((low - first) * width):
            target[j] = np.nan
        for j in range((low - first + count) * width, target.size):
            target[j] = np.nan
        before, own = source[(low - lag) * width :], source[low * width :]
        after, result = source[(low + lag) * width :], target[(low - first) * width :]
        for i in range(count if width == 1 else 0):
            result[i] = keep * own[i] + a[i] * (before[i] - own[i]) + b[i] * (after[i] - own[i])
            broken += (result[i] != result[i]) & (own[i] == own[i])
        for i in range(count if width > 1 else 0):
            p, q = a[i], b[i]
            for j in range(np.uint64(i * width), np.uint64((i + 1) * width)):
                result[j] = keep * own[j] + p * (before[j] - own[j]) + q * (after[j] - own[j])
                broken += (result[j] != result[j]) & (own[j] == own[j])
        for i in range(low, low + count if (broken and search) or period else 0):
            _bridge(values[plane], x, i, lag, squared, period, search, out[plane, i - first])


@inline
def _bridge(
    values: Array, x: Array, i: int, lag: int, squared: bool, period: float, search: int, out: Array
) -> None:
    """Redo one row with the nearest cells beyond missing neighbours, and the short way round."""
    for j in range(out.size):
        own = values[i, j]
        if own == own and (period or out[j] != out[j]):
            p, q = i - lag, i + lag
            while values[p, j] != values[p, j] and p > max(i - lag - search, 0):
                p -= 1
            while values[q, j] != values[q, j] and q < min(i + lag + search, len(x) - 1):
                q += 1
            before, after = values[p, j] - own, values[q, j] - own
            if period:
                before -= period * np.rint(before / period)
                after -= period * np.rint(after / period)
            a, b = _weights(x[p], x[i], x[q], squared)
            out[j] = squared * own + a * before + b * after


@inline
def _weights(before: float, here: float, after: float, squared: bool) -> tuple[float, float]:
    share = (after - here) / (after - before) if after > before else 0.5
    norm = 1 / math.sqrt(1 + share**2 + (1 - share) ** 2)
    a, b = share * norm, (1 - share) * norm
    return (a * a, b * b) if squared else (a, b)
