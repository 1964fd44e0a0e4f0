"""Clear air, aerosol, cloud and shadow along profiles of attenuated backscatter."""

import numpy as np
from scipy import ndimage

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from .baseline import baseline_error
from .shadows import redundancy

CLEAR, AEROSOL, CLOUD, ATTENUATED = range(4)
# What is known of a cell, as bits: it holds particles, at the level of one cell and of a day; and
# the upper end of its interval, its estimate, and the lower end are those of a cloud; it is dense.
_PARTICLES, _CERTAIN, MAYBE_CLOUD, _CLOUDY, SURELY_CLOUD, _DENSE = 1, 2, 4, 8, 16, 32

GROWTH = 12  # cells through which a certain detection vouches for its neighbours
FAINTEST_WATER = 2e-5  # m-1 sr-1: a low cloud must outshine haze
FOOT = 130.0  # m: on the way into a cloud, the return grows by e in less than this
_AEROSOL_RATIO, _CLOUD_RATIO = 50.0, 22.0  # sr
_LEAST_LOSS = 0.4  # the least lidar ratios, as a share of those
_AIR_TOLERANCE = 0.2  # errors of calibration and density can add this share of the air's return
_BRIGHTEST_AIR = 1.5  # a cloud outshines undimmed air by this: in the ultraviolet, air is bright
_LEAST_AEROSOL = 5e-8  # m-1 sr-1
_LEAST_TRANSMISSION = 0.25  # thresholds follow the transmission no further: its error grows
OPAQUE = 0.25  # a transmission that cannot be told from 0, if calibration is 30% out
_THICK_HAZE = 0.6  # the transmission below which aerosol alone may have put the beam out
_DECISIVE = 3.0  # standard errors by which the air's return is seen, or ruled out
_SHOWS_THROUGH = 6.0  # standard errors for a further cloud, whose cells these data helped to pick
_DIM = 0.15  # of the air's return: if that much is ruled out, the beam is extinguished
_DENSE_WATER, _DAZZLING = 5e-5, 1000.0  # a cloud so bright and so near saturates the detector
_AFTERGLOW = 1e-3  # of a cloud's peak: what a dazzled detector may show beyond it
_OWN_ZERO = 0.12  # of the noise: the error of the background that each profile had subtracted
SKIRT = 150.0  # m: a cloud's return trails this far, and nearer clouds are one layer


def evidence(
    estimate: Array,
    stderr: Array,
    noise: Array,
    air: Array,
    depth: Array,
    threshold: Array,
    calibration: Array,
    *,
    ranges: Array,
    z: float,
    z_day: float,
) -> dict[str, Array]:
    """Each cell's `bits`, and the two-way `transmission` of the particles up to its far side.

    Particles exceed the air by `z` standard errors. They are certain if they exceed it by `z_day`,
    beyond the error of the instrument's zero.
    """
    bits, transmission = np.zeros(estimate.shape, np.uint8), np.empty(estimate.shape)
    unit = calibration[:, None] * np.exp(-2 * depth)
    certain = z_day * stderr + z * baseline_error(estimate, stderr, noise)[:, None] * noise
    cells = estimate / unit, stderr / unit, certain / unit
    _weigh(*cells, air, threshold, np.gradient(ranges), z, bits, transmission)
    return {"bits": bits, "transmission": transmission}


@jit
def _weigh(
    signal: Array,
    stderr: Array,
    certain: Array,
    air: Array,
    threshold: Array,
    lengths: Array,
    z: float,
    bits: Array,
    transmission: Array,
) -> None:
    """Thresholds follow the likely transmission. The air is subtracted at the highest likely one,
    or too high a lidar ratio would turn it into particles, which would dim the beam further.
    """
    for row in range(len(signal)):
        lost = 0.0
        for i in range(len(lengths)):
            share, error = max(1 - lost, _LEAST_TRANSMISSION), stderr[row, i]
            molecules = max(1 - _LEAST_LOSS * lost, share) * air[row, i]
            excess = signal[row, i] - molecules
            cloud = max(share * threshold[row, i], _BRIGHTEST_AIR * air[row, i] - molecules)
            floor = max(_AIR_TOLERANCE * molecules, share * _LEAST_AEROSOL)
            known = MAYBE_CLOUD if excess + z * error > cloud else 0
            if excess > max(z * error, floor) and error >= 0:
                known |= _PARTICLES | (_CERTAIN if excess > certain[row, i] else 0)
                known |= _CLOUDY if excess > cloud else 0
                known |= SURELY_CLOUD if excess - z * error > cloud else 0
                known |= _DENSE if excess > max(cloud, _DENSE_WATER) else 0
                ratio = _CLOUD_RATIO if excess > cloud else _AEROSOL_RATIO
                lost += 2 * ratio * lengths[i] * excess
            bits[row, i], transmission[row, i] = known, 1 - lost


def confirmed(bits: Array, axes: int) -> Array:
    """Without the particles that no certain cell vouches for, along the last `axes` axes."""
    neighbours = ndimage.generate_binary_structure(axes, 1)[(None,) * (bits.ndim - axes)]
    real = ndimage.binary_dilation(bits & _CERTAIN, neighbours, GROWTH, mask=bits & _PARTICLES)
    return np.where(real, bits, bits & MAYBE_CLOUD)


def features(
    bits: Array,
    transmission: Array,
    raw: Array,
    noise: Array,
    estimate: Array,
    stderr: Array,
    air: Array,
    depth: Array,
    calibration: Array,
    *,
    ranges: Array,
) -> dict[str, Array]:
    """Each cell's class; NaN where it is missing."""
    feature = np.empty(raw.shape)
    clear = calibration[:, None] * air * np.exp(-2 * depth)
    worth = redundancy(raw, noise, estimate)
    zero = np.hypot(baseline_error(estimate, stderr, noise), _OWN_ZERO)
    bits = bits.astype(np.uint8)
    _label(bits, transmission, raw, noise, estimate, clear, worth, zero, ranges, feature)
    return {"feature": feature}


@jit
def _label(
    bits: Array,
    transmission: Array,
    raw: Array,
    noise: Array,
    estimate: Array,
    clear: Array,
    worth: Array,
    zero: Array,
    ranges: Array,
    feature: Array,
) -> None:
    for row in range(len(raw)):
        known, left = bits[row], transmission[row]
        cells = raw[row], noise[row], estimate[row], clear[row]
        dark = _first_dark(known, left, *cells, worth[row], zero[row], ranges)
        for i in range(len(ranges)):
            kind = CLOUD if known[i] & _CLOUDY else AEROSOL if known[i] & _PARTICLES else CLEAR
            present = abs(estimate[row, i] + clear[row, i]) < np.inf
            feature[row, i] = np.nan if not present else ATTENUATED if i >= dark else kind


@jit
def _first_dark(
    bits: Array,
    left: Array,
    y: Array,
    sd: Array,
    estimate: Array,
    clear: Array,
    worth: float,
    zero: float,
    ranges: Array,
) -> int:
    """The nearest end of a cloud or thick haze beyond which no light is seen.

    Going inwards, the profile's own cells are regressed on the return of clear air, and on that of
    further clouds. Where neither decides, dense cloud or a great loss of light does. `left` is
    the transmission, `y` and `sd` the raw cells and their noise, `worth` their `redundancy`, and
    `zero` the error of the instrument's zero as a share of `sd`.
    """
    gates = len(ranges)
    dark, far, peaks = gates, gates, np.zeros(gates)  # of the clouds nearer than each gate
    for i in range(1, gates):
        peaks[i] = max(peaks[i - 1], estimate[i - 1] if bits[i - 1] & _CLOUDY else 0.0)
    air_seen = air_weight = air_total = glow = cloud_seen = cloud_weight = 0.0
    for i in range(gates - 1, 0, -1):
        while far > i and ranges[far - 1] > ranges[i] + SKIRT:
            far -= 1
            if sd[far] > 0 and abs(y[far] * clear[far]) < np.inf:
                air_seen += y[far] / sd[far] * clear[far] / sd[far]
                air_weight += (clear[far] / sd[far]) ** 2
                air_total += clear[far] / sd[far]
                glow += _AFTERGLOW / sd[far] * clear[far] / sd[far]
                if bits[far] & _CLOUDY:
                    cloud_seen += y[far] / sd[far] * estimate[far] / sd[far]
                    cloud_weight += (estimate[far] / sd[far]) ** 2
        leaves_cloud = bits[i - 1] & _CLOUDY and not bits[i] & _CLOUDY
        in_haze = peaks[i] == 0 and left[i] < _THICK_HAZE and not bits[i] & _PARTICLES
        if not (leaves_cloud or in_haze):
            continue
        error = np.sqrt(worth * air_weight + (zero * air_total) ** 2)
        if air_seen - _DECISIVE * error > peaks[i] * glow:
            continue
        if cloud_seen > _SHOWS_THROUGH * np.sqrt(worth * cloud_weight):
            continue
        inside = i - 1
        while inside > 0 and bits[inside] & _CLOUDY and not bits[inside] & _DENSE:
            inside -= 1
        saturates = bits[inside] & _DENSE and ranges[inside] < _DAZZLING
        if air_seen + _DECISIVE * error < _DIM * air_weight or left[i] < OPAQUE or saturates:
            dark = i
    is_blank = not (bits & _PARTICLES).any()  # as under a covered window
    if is_blank and air_seen + _DECISIVE * np.sqrt(worth * air_weight) < _DIM * air_weight:
        return 0
    return dark


def before_cloud(feature: Array, estimate: Array, *, ranges: Array) -> dict[str, Array]:
    """The cells nearer than any shadow or cloud, and than the foot at which the return climbs."""
    return {"open": np.arange(len(ranges)) < _open_gates(feature, estimate, ranges)[:, None]}


@jit
def _open_gates(feature: Array, estimate: Array, ranges: Array) -> Array:
    counts = np.zeros(len(feature), np.int64)
    for row in range(len(feature)):
        end, known = 0, False
        while end < len(ranges) and not feature[row, end] >= CLOUD:
            known |= feature[row, end] < CLOUD
            end += 1
        while 1 < end < len(ranges):
            growth = 1 + (ranges[end - 1] - ranges[end - 2]) / FOOT
            if not estimate[row, end - 1] > growth * estimate[row, end - 2] > 0:
                break
            end -= 1
        counts[row] = end if known else 0
    return counts
