"""The top of the boundary layer, tracked through time."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import xarray as xr

from .._core.chunks.engine import map_windows
from .._core.chunks.windows import Halo, Job, Window
from .arrays.features import FAINTEST_WATER
from .arrays.fernald import AIR_RATIO
from .arrays.tracking import BLOCK, CANDIDATES, MARGIN, drops, on_path
from .atmosphere import molecular_extinction, standard_atmosphere
from .beam import find_beam
from .channel import Channel, ReturnNoise, declared_calibration, prepare, stated_wavelength
from .outputs import as_dataset, described
from .quantities import Quantity, number_in

MIN_HEIGHT, MAX_HEIGHT, MIN_DROP = 100.0, 4000.0, 0.15
_RAIN = 6e-6  # m-1 sr-1 more than the air's, beneath a cloud
_CANDIDATE = "candidate"


def boundary_layer_top(
    signal: xr.DataArray,
    *,
    min_height: Quantity = MIN_HEIGHT,
    max_height: Quantity = MAX_HEIGHT,
    min_drop: float = MIN_DROP,
    wavelength: Quantity | None = None,
    calibration: float | None = None,
    station_altitude: Quantity | None = None,
    zenith: Quantity | None = None,
    dim: Hashable | None = None,
    noise: ReturnNoise = None,
    level: float = 0.95,
) -> xr.Dataset:
    """The lowest lasting drop of backscatter with height, below any cloud.

    Parameters
    ----------
    signal
        Range-corrected backscatter. If it is calibrated, rain is recognised, and the base of a
        low cloud with no drop beneath it is the top.
    min_height, max_height
        Where to search, in metres above the ground. Set the first above the incomplete overlap.
    min_drop
        The least share of its value that the signal must lose, from 0 to 1.
    wavelength
        In nm, to tell rain from bright air. Default: the coordinate of that name, or 532.
    calibration, station_altitude, zenith, dim, noise
        As in `classify`.
    level
        The coverage of the intervals, given that the right layer is tracked.

    Returns
    -------
    Dataset
        `height` above the ground in metres, with `_stderr`, `_lower` and `_upper`. NaN in fog and
        rain, where a coordinate `precipitation` is not zero, and where the track has no drop.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> sky = sk.datasets.sky(100, 150)
    >>> top = sk.lidar.boundary_layer_top(sky.signal)
    >>> bool(abs(top.height - sky.boundary_layer_top).median() < 30)
    True
    """
    beam = find_beam(signal, dim, "signal", station_altitude, zenith)
    channel = prepare(signal, beam, noise, None, level)
    calibration = declared_calibration(signal, calibration)
    wavelength = stated_wavelength(wavelength, signal)
    return tracked_top(channel, calibration, wavelength, min_height, max_height, min_drop)


def tracked_top(
    channel: Channel,
    calibration: float | None,
    wavelength: Quantity | None,
    min_height: Quantity,
    max_height: Quantity = MAX_HEIGHT,
    min_drop: float = MIN_DROP,
) -> xr.Dataset:
    low, high = number_in(min_height, "m", "min_height"), _ceiling(channel, max_height)
    if not low < high:
        raise ValueError(
            f"min_height={min_height!r} must be below max_height={max_height!r} and the last gate"
        )
    if not 0 <= min_drop <= 1:
        raise ValueError(f"min_drop={min_drop!r} must lie between 0 and 1")
    density = standard_atmosphere(channel.beam.ground)
    air = molecular_extinction(density, 532 if wavelength is None else wavelength) / AIR_RATIO
    found = channel.each_profile(
        drops,
        channel.take("estimate", "stderr"),
        dict.fromkeys(("height", "stderr", "reward"), ((_CANDIDATE, CANDIDATES), channel.dtype)),
        heights=channel.beam.heights,
        limits=(low, high),
        min_drop=min_drop,
        rain=(calibration or np.nan) * (air + _RAIN),
        cloud=(calibration or np.nan) * (air + FAINTEST_WATER),
    )
    found = {name: values.where(channel.dry) for name, values in found.items()}
    chosen = _tracked(channel, found["height"], found["reward"], high)
    height, stderr = (
        found[k].where(chosen).sum(_CANDIDATE, min_count=1) for k in ("height", "stderr")
    )
    values = {"height": height, "height_stderr": stderr}
    values |= {
        "height_lower": height - channel.z * stderr,
        "height_upper": height + channel.z * stderr,
    }
    attrs = described("height", "boundary-layer top above the ground", "m", channel.level)
    attrs["height"]["standard_name"] = "atmosphere_boundary_layer_thickness"
    settings = {"min_height": low, "max_height": high, "min_drop": min_drop}
    return as_dataset(channel, values, attrs, method="boundary_layer_top", **settings)


def _ceiling(channel: Channel, max_height: Quantity) -> float:
    if not channel.beam.climb:
        raise ValueError("zenith=90 is a level beam, which does not cross the boundary layer's top")
    highest = float(channel.beam.heights.max())
    return (
        highest if max_height == np.inf else min(number_in(max_height, "m", "max_height"), highest)
    )


def _tracked(
    channel: Channel, height: xr.Variable, reward: xr.Variable, highest: float
) -> xr.Variable:
    seconds, timed = channel.beam.seconds, channel.beam.time is not None
    arrays = [v.data if timed else v.data[..., None, :] for v in (height, reward)]
    halos = [Halo()] * (arrays[0].ndim - 2) + [
        Halo(seconds, BLOCK + MARGIN),
        Halo(cells=CANDIDATES),
    ]
    track = partial(_track, channel.beam.step, highest)
    job = Job(track, [bool], row_cells=CANDIDATES, scratch_bytes=96)
    (chosen,) = map_windows(job, arrays, halos)
    return height.copy(data=chosen if timed else chosen[..., 0, :])


def _track(step: float, highest: float, window: Window) -> None:
    height, reward = window.inputs
    for at in np.ndindex(height.shape[:-2]):
        chosen = on_path(height[at], reward[at], window.positions[-2], step, highest)
        window.outputs[0][at] = chosen[window.core[-2:]]
