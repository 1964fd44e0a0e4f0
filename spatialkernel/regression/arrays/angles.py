"""Values that wrap round, such as folded velocities, are fitted by their cosine and sine."""

import math

import numpy as np

from ..._core.arrays import Array

_SAMPLE, _FEWEST = 2**16, 1000  # cells that are looked at: in all, and in a band
_BANDS = 4  # along each axis, since a Doppler LIDAR's far gates hold only noise
_END = 0.02  # of the values' range
_SPREAD = 0.4  # the values next to an end, over those at it
_ACROSS = 0.12  # the share of neighbours that jump nearly the whole range, up and down alike
_HALFWAY = 0.3  # over those, the most that may jump about half of it; uniform noise gives 5


def refuse_folded(values: Array, present: Array | None) -> None:
    """Such values crowd up to both ends of their range, and neighbours jump from end to end.

    Two levels with noise thin out towards the ends, and shares or clipped values sit on them.
    """
    width = values.shape[-1]
    some = (
        slice(None, None, max(values.size // width * min(width, _SAMPLE) // _SAMPLE, 1)),
        slice(_SAMPLE),
    )
    rows = values.reshape(-1, width)[some].astype(float)
    if present is not None:
        rows[~present.reshape(-1, width)[some]] = np.nan
    count = np.isfinite(rows).sum()
    if count < _FEWEST:
        return
    low, high = np.nanmin(rows), np.nanmax(rows)
    if not 0 < high / 2 - low / 2 < np.finfo(float).max / 2:
        return
    bands = min(math.isqrt(count // _FEWEST), _BANDS)
    for part in np.array_split((rows - low) / (high - low), bands):
        if any(map(_is_folded, np.array_split(part, bands, axis=1))):
            raise ValueError(
                f"the values seem to wrap round from {high:.3g} to {low:.3g}, as folded velocities "
                f"do; give their period, about {high - low:.3g}, or period=inf if they have none"
            )


def _is_folded(places: Array) -> bool:
    """`places` run from 0 to 1."""
    count, jumps = max(np.isfinite(places).sum(), _FEWEST), np.diff(places)
    across = 2 * min((jumps > 0.8).sum(), (jumps < -0.8).sum())
    if across < _ACROSS * count or (np.abs(np.abs(jumps) - 0.5) < 0.1).sum() > _HALFWAY * across:
        return False
    for depth in places, 1 - places:
        at_end, further = (((depth > k * _END) & (depth < (k + 1) * _END)).sum() for k in (0, 1))
        if not (at_end > _END * count and further > _SPREAD * at_end):
            return False
    return True


def as_angles(cosine: Array, sine: Array, derivatives: int, errors: bool) -> Array:
    """The fits are by (slab, member × field, row, lane), and both have the angle's variance.

    Where the values have no common direction, the mean vector is short and the error is large.
    """
    shape = (len(cosine), -1, 1 + errors, derivatives, *cosine.shape[2:])
    c, s = cosine.reshape(shape), sine.reshape(shape)
    out, length = np.empty_like(c), np.hypot(c[:, :, 0, :1], s[:, :, 0, :1])
    with np.errstate(divide="ignore", invalid="ignore"):
        out[:, :, 0] = (c[:, :, 0, :1] * s[:, :, 0] - s[:, :, 0, :1] * c[:, :, 0]) / length**2
        out[:, :, 1:] = c[:, :, 1:] / length[:, :, None]
    out[:, :, 0, 0] = np.arctan2(s[:, :, 0, 0], c[:, :, 0, 0])
    return out.reshape(cosine.shape)
