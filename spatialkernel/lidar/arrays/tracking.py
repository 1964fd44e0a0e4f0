"""The top of the boundary layer: drops in each profile, and one path through them in time."""

import numpy as np
from scipy import ndimage

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from .features import FOOT

CANDIDATES = 8  # a profile's lowest drops
BLOCK, MARGIN = 3 * 3600.0, 2 * 3600.0  # s: the path is found for each block of the clock, padded

_BLUR = 25.0  # m: finer structure is eddies, or noise
_FLANK, _DEEPEST = 0.2, 300.0  # a drop extends to this share of its steepest slope, or this far
_SIGNIFICANT = 3.0  # standard errors
_CONVINCING = 0.15  # a drop earns its full reward at this much more than the least that counts
_ROUGHNESS = 0.08  # eddies move the steepest point by this share of the drop's depth

_JUMP, _JUMP_DEPTH = 3.0, 120.0  # a cloud is this many times brighter than all this far below it
_NEAREST = 30.0  # m: nearer gates hold the instrument's own echo
_FOG = 250.0  # m: a cloud with a lower base is fog, or lifted fog
_EXTINCT, _EXTINCT_AT = 0.01, 500.0  # a return that falls to this share by this height dies in fog
_HIGHEST_CAP = 2500.0  # m: a cloud's base stands for the top, if nothing lower does

_LEVEL = 30.0  # m between the heights that the path can take
_NEAR = 120.0  # m from a drop, within which the path earns its reward
_CLIMB = 1.2  # s of full reward that it costs to move a metre


def drops(
    estimate: Array,
    stderr: Array,
    *,
    heights: Array,
    limits: tuple[float, float],
    min_drop: float,
    rain: float,
    cloud: float,
) -> dict[str, Array]:
    """By (profile, candidate), lowest first: the `height`, `stderr` and `reward` of each drop.

    `rain` and `cloud` are the least signals of each; NaN if the signal is not calibrated.
    """
    order = slice(None, None, 1 if heights[-1] >= heights[0] else -1)
    value, error, x = (np.ascontiguousarray(a[..., order]) for a in (estimate, stderr, heights))
    blur = max(_BLUR / np.median(np.diff(x)), 0.5)
    kernel = ndimage.gaussian_filter1d(np.eye(1, 2 * int(3 * blur) + 3, int(3 * blur) + 1)[0], blur)
    found = np.full((3, len(value), CANDIDATES), np.nan)
    _scan(value, error, x, kernel, *limits, float(min_drop), float(rain), float(cloud), found)
    return dict(zip(("height", "stderr", "reward"), found, strict=True))


@jit
def _scan(
    value: Array,
    error: Array,
    x: Array,
    kernel: Array,
    lowest: float,
    highest: float,
    min_drop: float,
    rain: float,
    cloud: float,
    found: Array,
) -> None:
    nearest, first, last = np.searchsorted(x, np.array([_NEAREST, lowest, highest + _DEEPEST]))
    for row in range(len(value)):
        foot = _cloud_foot(value[row], error[row], x, rain, cloud)
        if foot < len(x) and (x[foot] < _FOG or _is_rain(value[row, first : foot + 1], rain)):
            continue
        if _is_mist(value[row, nearest : first + 1], rain) or _dies(value[row], x):
            continue
        part = slice(first, min(foot + 1, last))
        smooth = _blurred(value[row, part], kernel)
        out = found[:, row]
        count = _profile_drops(smooth, error[row, part], x[part], highest, min_drop, out)
        capped = foot < len(x) and rain > 0 and lowest <= x[foot] <= min(highest, _HIGHEST_CAP)
        if capped and count == 0:
            out[0, 0], out[1, 0], out[2, 0] = x[foot], _BLUR + x[foot] - x[foot - 1], 1.0


@jit
def _cloud_foot(value: Array, error: Array, x: Array, rain: float, cloud: float) -> int:
    """The last gate below the lowest cloud; the number of gates if there is none."""
    below, brightest = 0, 0.0
    for i in range(len(x)):
        while x[below] <= x[i] - _JUMP_DEPTH:
            if value[below] + error[below] > brightest:
                brightest = value[below] + error[below]
            below += 1
        least = value[i] - 2 * _SIGNIFICANT * error[i]
        jumps = brightest > 0 and least > _JUMP * brightest and not least < rain
        if x[i] >= _NEAREST and (jumps or least > cloud):
            while i > 0 and value[i] > value[i - 1] * (1 + (x[i] - x[i - 1]) / FOOT) > 0:
                i -= 1
            return i
    return len(x)


@jit
def _is_rain(beneath: Array, rain: float) -> bool:
    """Whether a third of the way up to the cloud is as bright as rain."""
    wet = 0
    for value in beneath:
        wet += value > rain
    return 3 * wet > len(beneath)


@jit
def _is_mist(unsearched: Array, rain: float) -> bool:
    """Whether a bright layer ends below the lowest height searched."""
    brightest: float = np.nanmax(unsearched) if len(unsearched) else np.nan
    return bool(brightest > rain and brightest > _JUMP * unsearched[-1])


@jit
def _dies(value: Array, x: Array) -> bool:
    near, far = np.searchsorted(x, _EXTINCT_AT), np.searchsorted(x, _EXTINCT_AT + _DEEPEST)
    if not 0 < near < far:
        return False
    return bool(np.nanmax(value[near:far]) < _EXTINCT * np.nanmax(value[:near]))


@jit
def _blurred(value: Array, kernel: Array) -> Array:
    smooth, half = np.empty(len(value)), len(kernel) // 2
    for i in range(len(value)):
        total = weight = 0.0
        for j in range(max(i - half, 0), min(i + half + 1, len(value))):
            if value[j] == value[j]:
                total += kernel[j - i + half] * value[j]
                weight += kernel[j - i + half]
        smooth[i] = total / weight
    return smooth


@jit
def _profile_drops(
    value: Array, error: Array, x: Array, highest: float, min_drop: float, out: Array
) -> int:
    """Fill `out`, and give the count. Step `i` lies between gates `i` and `i + 1`."""
    steps, count = len(x) - 1, 0
    fall = np.empty(max(steps, 0))
    for i in range(steps):
        fall[i] = (value[i] - value[i + 1]) / (x[i + 1] - x[i])
    for i in range(steps):
        if not fall[i] > 0:
            continue
        low, high = _flank(fall, x, i, -1), _flank(fall, x, i, 1)
        if low < 0 or high < 0:
            continue
        if min(fall[max(low - 1, 0)], fall[min(high + 1, steps - 1)]) > fall[i] / 2:
            continue  # a steady decay
        size, spread = value[low] - value[high + 1], np.hypot(error[low], error[high + 1])
        if not (size > _SIGNIFICANT * spread and size >= min_drop * value[low] > 0):
            continue
        moment = mass = 0.0
        for j in range(low, high + 1):
            weight = max(fall[j] - fall[i] / 2, 0.0)
            moment, mass = moment + weight * (x[j] + x[j + 1]) / 2, mass + weight
        if i > 0 and moment / mass <= highest and count < CANDIDATES:
            blur = (spread / 2) ** 2 + (_ROUGHNESS * size) ** 2
            out[0, count] = moment / mass
            out[1, count] = np.sqrt(blur / fall[i] ** 2 + (x[i + 1] - x[i]) ** 2 / 12)
            out[2, count] = min((size / value[low] - min_drop) / _CONVINCING, 1.0)
            count += 1
    return count


@jit
def _flank(fall: Array, x: Array, peak: int, step: int) -> int:
    """The last step of a drop on one side; -1 if it gets steeper there."""
    i = peak
    while 0 <= i + step < len(fall) and abs(x[i + step] - x[peak]) < _DEEPEST:
        if fall[i + step] > fall[peak] or (fall[i + step] == fall[peak] and step < 0):
            return -1
        if not fall[i + step] > _FLANK * fall[peak]:
            break
        i += step
    return i


def on_path(height: Array, reward: Array, seconds: Array, step: float, highest: float) -> Array:
    """Which candidate of each profile, if any, lies on the path that earns most."""
    height, reward = (np.array(a, float, order="C") for a in (height, reward))
    chosen = np.zeros(height.shape, bool)
    for block in np.unique(seconds // BLOCK) * BLOCK:
        ends = [block - MARGIN, block, block + BLOCK, block + BLOCK + MARGIN]
        first, start, stop, last = seconds.searchsorted(ends)
        part = slice(first, last)
        path = _best_path(
            height[part], reward[part], seconds[part], step, int(highest / _LEVEL) + 2
        )
        away = np.abs(height[start:stop] - path[start - first : stop - first, None])
        away = np.where(away < _NEAR, away, np.inf)
        nearest = np.arange(height.shape[1]) == away.argmin(axis=1)[:, None]
        chosen[start:stop] = nearest & np.isfinite(away)
    return chosen


@jit
def _best_path(height: Array, reward: Array, seconds: Array, step: float, levels: int) -> Array:
    """Viterbi's algorithm. A drop rewards the levels near it, and costs all above it as much."""
    origin = np.empty((len(height), levels), np.int32)
    earned = np.zeros(levels)
    for row in range(len(height)):
        gap = max(seconds[row] - seconds[max(row - 1, 0)], step)
        cost, came = _CLIMB * _LEVEL * step / gap, origin[row]
        for k in range(levels):
            came[k] = k
            if k and earned[k - 1] - cost > earned[k]:
                earned[k], came[k] = earned[k - 1] - cost, came[k - 1]
        for k in range(levels - 2, -1, -1):
            if earned[k + 1] - cost > earned[k]:
                earned[k], came[k] = earned[k + 1] - cost, came[k + 1]
        for c in range(height.shape[1]):
            if height[row, c] == height[row, c]:
                for k in range(max(int((height[row, c] - _NEAR) / _LEVEL), 0), levels):
                    above = (k * _LEVEL - height[row, c]) / _NEAR
                    share = max(1 - above**2, -1.0 if above > 0 else 0.0)
                    earned[k] += step * reward[row, c] * share
    path, level = np.empty(len(height)), np.argmax(earned)
    for row in range(len(height) - 1, -1, -1):
        path[row], level = level * _LEVEL, origin[row, level]
    return path
