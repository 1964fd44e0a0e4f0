"""Values that wrap round, such as folded velocities, are fitted by their cosine and sine."""

import numpy as np

from ..._core.arrays import Array

_SAMPLE, _FEWEST = 2**16, 1000  # cells that are looked at: in all, and in a band
_BANDS = 4  # since a Doppler LIDAR's far gates hold only noise
_END = 0.02  # of the values' range
_ACROSS = 0.12  # the share of neighbours that jump nearly the whole range, up and down alike
_HALFWAY = 0.3  # over those, the most that may jump about half of it; uniform noise gives 5


def refuse_folded(values: Array) -> None:
    """Such values crowd up to both ends of their range, and neighbours jump from end to end.

    Two levels with noise thin out towards the ends, and clipped or binary values sit on them.
    """
    rows = values.reshape(-1, values.shape[-1])[:, :_SAMPLE]
    rows = rows[:: max(rows.size // _SAMPLE, 1)].astype(float)
    finite = rows[np.isfinite(rows)]
    if finite.size < _FEWEST or not 0 < np.ptp(finite / 2) < np.finfo(float).max / 2:
        return
    low, high = finite.min(), finite.max()
    places = np.where(np.isfinite(rows), (rows - low) / (high - low), np.nan)
    for band in np.array_split(places, min(finite.size // _FEWEST, _BANDS), axis=1):
        count, jumps = max(np.isfinite(band).sum(), _FEWEST), np.diff(band)
        ends = min(((end > 0) & (end < _END)).sum() for end in (band, 1 - band))
        across = 2 * min((jumps > 0.8).sum(), (jumps < -0.8).sum())
        halfway = (np.abs(np.abs(jumps) - 0.5) < 0.1).sum()
        if ends > _END * count and across > _ACROSS * count and halfway < _HALFWAY * across:
            raise ValueError(
                f"the values seem to wrap round from {high:.3g} to {low:.3g}, as folded velocities "
                f"do; give their period, about {high - low:.3g}, or period=inf if they have none"
            )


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
