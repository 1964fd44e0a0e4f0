"""Weighted means that leave out missing cells, from any filter that preserves constants."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import Array
from .jit import jit
from .separable import read_only

# Takes a window and an array that it may use for the result; returns the window's core.
WindowFilter = Callable[[Array, Array | None], Array]
# Takes several windows, and works out its weights once for all of them.
JointFilter = Callable[..., Sequence[Array]]


def smooth_with_gaps(
    smooth: WindowFilter,
    values: Array,
    core: tuple[slice, ...],
    out: Array,
    fill_gaps: bool,
    least_weight: float = 0.0,
    jointly: JointFilter | None = None,
) -> None:
    """Fill `out` with smooth(values) / smooth(is finite). Filling a gap takes `least_weight`."""
    values = read_only(values.astype(out.dtype, copy=False))
    low, high = values.min(), values.max()
    if np.isfinite(low) and np.isfinite(high):
        offset = _offset(low, high)
        result = smooth(values - offset if offset else values, out)
        if offset or result is not out:
            np.add(result, offset, out=out)
        return
    offset = _finite_offset(values)
    filled, present = np.empty_like(values), np.empty_like(values)
    _split(values.ravel(), offset, filled.ravel(), present.ravel())
    if jointly is None:
        totals, weights = smooth(filled, out), smooth(present, None)
    else:
        totals, weights = jointly(filled, present)
    totals, weights = np.ascontiguousarray(totals), np.ascontiguousarray(weights)
    kept = weights if fill_gaps else present[core]
    least = out.dtype.type(least_weight)
    _divide(totals.ravel(), weights.ravel(), kept.ravel(), least, offset)
    if totals is not out:
        out[...] = totals


def _offset(low: Any, high: Any) -> Any:
    """A level to work relative to, if subtracting it is exact: small changes keep their digits."""
    if low > 0 and high / 2 <= low:
        return low
    return high if high < 0 and low / 2 >= high else low.dtype.type(0)


def _finite_offset(values: Array) -> Any:
    def offset_of(cells: Array) -> Any:
        finite = cells[np.isfinite(cells)]
        return _offset(finite.min(), finite.max()) if finite.size else None

    if offset_of(values.ravel()[::997]) == 0:  # a sample usually rules it out
        return values.dtype.type(0)
    return offset_of(values) or values.dtype.type(0)


@jit
def _split(values: Array, offset: Any, filled: Array, present: Array) -> None:
    zero, one = values.dtype.type(0), values.dtype.type(1)
    for i in range(len(values)):
        is_finite = abs(values[i]) < np.inf
        filled[i] = values[i] - offset if is_finite else zero
        present[i] = one if is_finite else zero


@jit
def _divide(totals: Array, weights: Array, kept: Array, least: Any, offset: Any) -> None:
    missing = totals.dtype.type(np.nan)
    for i in range(len(totals)):
        mean = totals[i] / weights[i] + offset
        totals[i] = mean if kept[i] > least else missing
