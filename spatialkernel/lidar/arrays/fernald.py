"""The Klett-Fernald inversion of elastic returns, with its errors.

With Y the signal freed of the air's known part, the total backscatter is Y / (C - 2 S ∫ Y dr).
A calibration gives C, and so does a stretch of clean air: the two directions are one formula.
"""

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from .baseline import baseline_error
from .features import OPAQUE

AIR_RATIO = 8 * np.pi / 3  # sr: the extinction of molecules over their backscatter

_REFERENCE_DEPTH = 1000.0  # m
_REFERENCE_NOISE = 0.1  # the largest relative error of a reference
_REFERENCE_TILT = 0.03  # by which its halves may differ, beyond their noise
_REFERENCE_AEROSOL = 0.03  # standard deviation of what clean air holds, as a share of its return
_UNSEEN_ERROR = 0.5  # relative, of the aerosol nearer than the first gate
_CERTAIN, _MOST_DEFICIT = 4.0, 0.15  # standard errors; a larger share is an offset, not the air
_STABLE = 3.0  # standard errors by which the denominator must exceed zero


def find_reference(
    estimate: Array,
    stderr: Array,
    air: Array,
    depth: Array,
    *,
    ranges: Array,
    nearest: int,
    allowed: Array,
    search: bool,
    ratio: float,
) -> dict[str, Array]:
    """By profile, the reference's `start` and `stop` gates, its `calibration` and relative `error`.

    It is all the `allowed` gates or, in a `search`, their cleanest stretch; NaN if none will do.
    Gates before the `nearest` are not used.
    """
    (gates,) = np.nonzero(allowed)
    size = int(_REFERENCE_DEPTH / np.median(np.diff(ranges))) if search else len(gates)
    found = np.full((4, len(estimate)), np.nan)
    span = gates[0], gates[-1] + 1, min(max(size, 2), len(gates))
    _search(estimate, stderr, air, depth, ranges, nearest, *span, search, ratio, found)
    return dict(zip(("start", "stop", "calibration", "error"), found, strict=True))


@jit
def _search(
    signal: Array,
    stderr: Array,
    air: Array,
    depth: Array,
    ranges: Array,
    nearest: int,
    first: int,
    last: int,
    size: int,
    flat: bool,
    ratio: float,
    found: Array,
) -> None:
    """Particles only raise the C that a stretch implies, so the least upper bound is cleanest."""
    gates = len(ranges)
    gain, y, lost = np.empty(gates), np.empty(gates), np.empty(gates)
    implied, noise, count = np.zeros(gates + 1), np.zeros(gates + 1), np.zeros(gates + 1)
    for row in range(len(signal)):
        near = _first_present(signal[row], nearest)
        if near >= last:
            continue
        _integrate(signal[row], depth[row], ranges, near, last, ratio, 1.0, gain, y, lost)
        for i in range(last):
            present = i >= near and abs(signal[row, i] + air[row, i]) < np.inf
            implied[i + 1] = implied[i] + (y[i] / air[row, i] + lost[i] if present else 0.0)
            noise[i + 1] = noise[i] + (stderr[row, i] * gain[i] / air[row, i] if present else 0.0)
            count[i + 1] = count[i] + present
        best = np.inf
        for start in range(max(first, near), last - size + 1):
            middle, stop = start + size // 2, start + size
            cells, half = count[stop] - count[start], count[middle] - count[start]
            if 2 * cells < size:
                continue
            mean, error = (
                (implied[stop] - implied[start]) / cells,
                (noise[stop] - noise[start]) / cells,
            )
            tilt = 2 * abs((implied[middle] - implied[start]) / half - mean)
            own = mean - lost[middle]  # what the stretch itself returns
            usable = error < _REFERENCE_NOISE * own and mean + 2 * error < best
            if usable and (not flat or tilt < 2 * error + _REFERENCE_TILT * own):
                best = mean + 2 * error
                found[0, row], found[1, row], found[2, row] = start, stop, mean
                found[3, row] = np.hypot(error / own, _REFERENCE_AEROSOL)


def invert(
    estimate: Array,
    upper: Array,
    noise: Array,
    bandwidth: Array,
    air: Array,
    depth: Array,
    start: Array,
    stop: Array,
    calibration: Array,
    error: Array,
    *,
    ranges: Array,
    first: int,
    blind: bool,
    per_range: float,
    ratio: float,
    ratio_error: float,
    air_error: float,
    z: float,
) -> dict[str, Array]:
    """Backscatter, extinction and optical depth, from the `first` gate to the last with a value.

    Where a profile has a reference, its `calibration` is not used. If the instrument is `blind`
    nearer than the first gate, the aerosol there is as at that gate.
    """
    out = np.full((3, 4, *estimate.shape), np.nan)
    reach = 2 * np.sqrt(np.pi) * bandwidth / abs(per_range) + 3 * np.gradient(ranges)
    ends = len(ranges) - np.isfinite(estimate)[:, ::-1].argmax(axis=1)
    spans = np.nan_to_num(np.stack([start, stop], axis=1)).astype(np.int64)
    shared = ranges, first, blind, ratio, ratio_error, air_error, z
    spread = (upper - estimate) / z
    spread = np.hypot(spread, baseline_error(estimate, spread, noise)[:, None] * noise)
    _invert(estimate, spread, reach, air, depth, ends, spans, calibration, error, *shared, out)
    return {
        name + part: values
        for name, parts in zip(("backscatter", "extinction", "optical_depth"), out, strict=True)
        for part, values in zip(("", "_stderr", "_lower", "_upper"), parts, strict=True)
    }


@jit
def _invert(
    signal: Array,
    spread: Array,
    reach: Array,
    air: Array,
    depth: Array,
    ends: Array,
    spans: Array,
    calibration: Array,
    error: Array,
    ranges: Array,
    first: int,
    blind: bool,
    ratio: float,
    ratio_error: float,
    air_error: float,
    z: float,
    out: Array,
) -> None:
    """Each assumption is moved to both ends of its interval, and the changes add in quadrature."""
    gates = len(ranges)
    work, best, moved = np.empty((3, gates)), np.empty((3, gates)), np.empty((3, gates))
    down, up, by = np.empty((3, gates)), np.empty((3, gates)), np.empty(4)
    for row in range(len(signal)):
        near, end = _first_present(signal[row], first), ends[row]
        start, stop = max(spans[row, 0], near), min(spans[row, 1], end)
        if near >= end or not calibration[row] > 0:
            continue
        profile = signal[row], air[row], depth[row], ranges
        where = near, end, start, stop, calibration[row]
        unseen = max(ranges[near], 0.0) if blind else 0.0
        _solve(*profile, *where, 1.0, ratio, 1.0, unseen, work, best)
        dim = end if stop else _first_below(work[2], near, end, OPAQUE * calibration[row])
        anchor = (start + stop) // 2 if stop else near
        last = _noise(spread[row], reach[row], ranges, near, end, anchor, ratio, z, work, best, up)
        down[:] = up
        deficit = _deficit(best[0, near:last], up[0, near:last], air[row, near:last], z)
        dense = max(air_error, deficit)
        errors = error[row], ratio_error / ratio, dense, _UNSEEN_ERROR if unseen else 0.0
        for k in range(len(errors)):
            for shift in (-z * errors[k], z * errors[k]):
                if shift:
                    by[:] = 1.0
                    by[k] = max(1 + shift, 0.01)
                    assumed = by[0], by[1] * ratio, by[2], by[3] * unseen
                    _solve(*profile, *where, *assumed, work, moved)
                    _widen(best, moved, near, last, down, up)
        for q in range(3):
            for i in range(near, last):
                if signal[row, i] == signal[row, i] and (i < dim or up[0, i] < np.inf):
                    below, above = np.sqrt(down[q, i]), np.sqrt(up[q, i])
                    out[q, 0, row, i], out[q, 1, row, i] = best[q, i], (below + above) / (2 * z)
                    out[q, 2, row, i], out[q, 3, row, i] = best[q, i] - below, best[q, i] + above


@jit
def _first_present(values: Array, i: int) -> int:
    while i < len(values) and values[i] != values[i]:
        i += 1
    return i


@jit
def _first_below(left: Array, i: int, end: int, least: float) -> int:
    """Where the forward solution has so little light left that it magnifies every error."""
    while i < end and left[i] >= least:
        i += 1
    return i


@jit
def _deficit(best: Array, squares: Array, air: Array, z: float) -> float:
    """The largest share of the air's return that is certainly missing.

    Aerosol cannot be negative, so the air or the calibration is wrong by about that much.
    """
    most = 0.0
    for i in range(len(best)):
        if best[i] < 0:
            most = max(most, (-best[i] - _CERTAIN / z * np.sqrt(squares[i])) / air[i])
    return min(most, _MOST_DEFICIT)


@jit
def _integrate(
    signal: Array,
    depth: Array,
    ranges: Array,
    near: int,
    end: int,
    ratio: float,
    dense: float,
    gain: Array,
    y: Array,
    lost: Array,
) -> None:
    """Y, which is `gain` times the signal and bridges gaps, and 2 S ∫ Y dr from the `near` gate."""
    rate = 2 * dense * (1 - ratio / AIR_RATIO)
    gain[near] = np.exp(2 * dense * depth[near])
    y[near], lost[near] = signal[near] * gain[near], 0.0
    for i in range(near + 1, end):
        x = rate * (depth[i] - depth[i - 1])
        gain[i] = gain[i - 1] * (1 + x * (1 + x * (0.5 + x / 6)) if abs(x) < 0.03 else np.exp(x))
        y[i] = signal[i] * gain[i] if signal[i] == signal[i] else y[i - 1]
        lost[i] = lost[i - 1] + ratio * (y[i] + y[i - 1]) * (ranges[i] - ranges[i - 1])


@jit
def _solve(
    signal: Array,
    air: Array,
    depth: Array,
    ranges: Array,
    near: int,
    end: int,
    start: int,
    stop: int,
    calibration: float,
    scale: float,
    ratio: float,
    dense: float,
    unseen: float,
    work: Array,
    out: Array,
) -> None:
    """Backscatter, extinction and optical depth; inf where the solution has run away.

    `scale` multiplies the calibration or the reference's signal, and `dense` the air; the `unseen`
    metres before the near gate hold aerosol like it. `work` keeps the gain, Y and C - 2 S ∫ Y.
    """
    gain, y, left = work[0], work[1], work[2]
    _integrate(signal, depth, ranges, near, end, ratio, dense, gain, y, left)
    constant = cells = 0.0
    for i in range(start, stop):
        if abs(signal[i] + air[i]) < np.inf:
            constant, cells = constant + scale * y[i] / (dense * air[i]) + left[i], cells + 1
    constant = constant / cells if stop else scale * calibration
    for _ in range(0 if stop else 20):  # the unseen aerosol dims the first gate
        hidden = ratio * unseen * max(y[near] / constant - dense * air[near], 0.0)
        constant = scale * calibration * np.exp(-2 * hidden)
    tau = ratio * unseen * max(y[near] / constant - dense * air[near], 0.0)
    alive, before = constant > 0, 0.0
    for i in range(near, end):
        left[i] = constant - left[i]
        alive &= left[i] > 0
        out[0, i] = y[i] / left[i] - dense * air[i] if alive else np.inf
        out[1, i] = ratio * out[0, i]
        here = out[1, i] if out[1, i] == out[1, i] else before
        tau += (here + before) / 2 * (ranges[i] - ranges[i - 1]) if i > near else 0.0
        out[2, i], before = tau, here


@jit
def _noise(
    spread: Array,
    reach: Array,
    ranges: Array,
    near: int,
    end: int,
    anchor: int,
    ratio: float,
    z: float,
    work: Array,
    best: Array,
    out: Array,
) -> int:
    """The squared half-widths due to noise, and the gate at which the solution turns unstable.

    The fit's errors are correlated over `reach`. They add up from the `anchor`, where C is known.
    """
    gain, y, left = work[0], work[1], work[2]
    summed, total = out[2], 0.0
    for i in range(near, end):
        if spread[i] == spread[i]:
            length = ranges[max(i, 1)] - ranges[max(i, 1) - 1]
            total += (2 * ratio * spread[i] * gain[i]) ** 2 * length * reach[i]
        summed[i] = total
    at_anchor = summed[anchor]
    for i in range(near, end):
        between, before = abs(summed[i] - at_anchor), min(summed[i], at_anchor)
        if not (best[2, i] < np.inf and left[i] ** 2 > _STABLE**2 * between):
            return i
        inverse = 1 / left[i]
        out[0, i] = (z * inverse) ** 2 * (
            (spread[i] * gain[i]) ** 2 + (y[i] * inverse) ** 2 * between
        )
        out[1, i] = ratio**2 * out[0, i]
        lever = inverse - (1 / left[near] if i < anchor else 0.0)
        out[2, i] = z**2 / 4 * (before / left[near] ** 2 + between * lever**2)
    return end


@jit
def _widen(best: Array, moved: Array, near: int, last: int, down: Array, up: Array) -> None:
    for q in range(3):
        for i in range(near, last):
            change = moved[q, i] - best[q, i]
            up[q, i] += max(change, 0.0) ** 2
            down[q, i] += min(change, 0.0) ** 2
