"""Clear air, aerosol, cloud and shadow, with the clouds' bases and tops."""

from collections.abc import Hashable
from functools import partial
from statistics import NormalDist

import numpy as np
import xarray as xr

from .._core.arrays.constants import DAY
from .._core.chunks.engine import map_windows
from .._core.chunks.windows import Halo, Job, Window
from .air import Air, Density, air_optics
from .arrays.features import FAINTEST_WATER, GROWTH, confirmed, evidence, features
from .arrays.layers import cloud_layers
from .atmosphere import nanometres
from .beam import find_beam
from .channel import (
    BACKSCATTER,
    Channel,
    ReturnNoise,
    needed_calibration,
    on_grid,
    prepare,
    stated_wavelength,
)
from .outputs import as_dataset, described
from .quantities import Quantity, in_units, number_in

FEATURES = ("clear", "aerosol", "cloud", "attenuated")
_WARM, _COLD = 4000.0, 6000.0  # m: the altitudes up to and from which each threshold holds
_FAINTEST_ICE = 1.8e-6  # m-1 sr-1 at 532 nm
_ANGSTROM = 1.5  # aerosol that high is fine, so it fades with wavelength; ice does not
_LAYERS = 5


def classify(
    backscatter: xr.DataArray,
    *,
    wavelength: Quantity | None = None,
    cloud_threshold: Quantity | None = None,
    calibration: float | None = None,
    density: Density = None,
    station_altitude: Quantity | None = None,
    zenith: Quantity | None = None,
    dim: Hashable | None = None,
    noise: ReturnNoise = None,
    level: float = 0.95,
) -> xr.Dataset:
    """Tell clear air, aerosol, cloud and shadow apart, and find the clouds' bases and tops.

    Parameters
    ----------
    backscatter
        Attenuated backscatter, not screened for noise, in units like m⁻¹ sr⁻¹.
    wavelength
        In nm. Default: the coordinate of that name.
    cloud_threshold
        The particles' backscatter from which they are cloud, in m⁻¹ sr⁻¹; it may vary by cell.
        Default: 2e-5 up to an altitude of 4 km, falling to 1.8e-6 (532 nm / λ)^1.5 at 6 km.
    calibration
        For a range-corrected signal in other units, its value at 1 m⁻¹ sr⁻¹.
    density
        Molecules of air per m³ at the gates. Default: `standard_atmosphere`.
    station_altitude, zenith, dim
        As in `geometry`.
    noise
        None to estimate it, or its standard deviation.
    level
        The chance that a day of clear air has no detection, and the coverage of the intervals.

    Returns
    -------
    Dataset
        `feature`: 0 clear, 1 aerosol, 2 cloud, 3 attenuated. For each profile, the lowest cloud's
        `cloud_base` and `cloud_top` in metres above the ground, with `_stderr`, `_lower` and
        `_upper`; and `cloud_layer_base` and `cloud_layer_top` of the lowest five. A side that the
        light does not reach is NaN.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> sky = sk.datasets.sky(100)
    >>> scene = sk.lidar.classify(sky.signal, wavelength=532)
    >>> bool(((scene.feature == 2) == sky.cloud).mean() > 0.95)
    True
    """
    beam = find_beam(backscatter, dim, "backscatter", station_altitude, zenith)
    wavelength = nanometres(stated_wavelength(wavelength, backscatter))
    calibration = needed_calibration(backscatter, calibration)
    channel = prepare(backscatter, beam, noise, None, level)
    air = air_optics(channel, density, wavelength)
    cells = classified(channel, air, xr.Variable((), calibration), cloud_threshold)
    return scene_of(channel, cells).assign_attrs(wavelength=wavelength)


def classified(
    channel: Channel,
    air: Air,
    calibration: xr.Variable,
    threshold: Quantity | None = None,
) -> dict[str, xr.Variable]:
    """Along the beam, each cell's `feature`, and the `bits` of evidence for it."""
    gates, ranges = channel.beam.dim, channel.beam.ranges
    optics = air.profiles | {"calibration": calibration}
    found = channel.each_profile(
        evidence,
        channel.take("estimate", "stderr", "noise")
        | optics
        | {"threshold": _threshold(channel, air.wavelength, threshold)},
        {"bits": (gates, np.uint8), "transmission": (gates, np.float32)},
        ranges=ranges,
        z=channel.z,
        z_day=_z_for_a_day(channel),
    )
    found["bits"] = _confirmed(found["bits"], len(channel.beam.dims))
    inputs = found | channel.take("raw", "noise", "estimate", "stderr") | optics
    outputs = {"feature": (gates, channel.dtype)}
    return {"bits": found["bits"]} | channel.each_profile(features, inputs, outputs, ranges=ranges)


def scene_of(channel: Channel, cells: dict[str, xr.Variable]) -> xr.Dataset:
    """The result of `classify`."""
    layer = "cloud_layer"
    names = [side + end for side in ("base", "top") for end in ("", "_lower", "_upper")]
    outputs = dict.fromkeys(names, ((layer, _LAYERS), channel.dtype))
    heights = channel.beam.heights
    layers = channel.each_profile(cloud_layers, cells, outputs, heights=heights, most=_LAYERS)
    values = {f"cloud_{name}": layers[name].isel({layer: 0}) for name in names} | cells
    flags = {"flag_values": np.arange(4, dtype=channel.dtype), "flag_meanings": " ".join(FEATURES)}
    attrs: dict[str, dict] = {"feature": {"long_name": "what the cell holds", **flags}}
    for side in "base", "top":
        name, what = f"cloud_{side}", f"height above the ground of the lowest cloud's {side}"
        values[f"{name}_stderr"] = (
            (values[f"{name}_upper"] - values[f"{name}_lower"]) / 2 / channel.z
        )
        values[f"{layer}_{side}"] = layers[side]
        attrs |= described(name, what, "m", channel.level)
        attrs[f"{layer}_{side}"] = {"long_name": what.replace("the lowest", "each"), "units": "m"}
    return as_dataset(channel, values, attrs, method="classify")


def _threshold(channel: Channel, wavelength: float, given: Quantity | None) -> xr.Variable:
    beam = channel.beam
    if given is None:
        ice = _FAINTEST_ICE * (532 / wavelength) ** _ANGSTROM
        logs = np.interp(beam.altitudes, [_WARM, _COLD], np.log([FAINTEST_WATER, ice]))
        return xr.Variable([beam.dim], np.exp(logs))
    if isinstance(given, xr.DataArray):
        field = in_units(given, BACKSCATTER, "cloud_threshold")
        field = on_grid(field, channel.signal, "cloud_threshold").drop_attrs()
        return channel.laid_out(field + beam.along(0 * beam.ranges))
    number = number_in(given, BACKSCATTER, "cloud_threshold", least=0)
    return xr.Variable([beam.dim], np.full(len(beam.ranges), number))


def _z_for_a_day(channel: Channel) -> float:
    """Bonferroni's threshold for a day's cells, whatever the record's length."""
    profiles = max(DAY / channel.beam.step, 1)
    return -NormalDist().inv_cdf((1 - channel.level) / (profiles * len(channel.beam.ranges)))


def _confirmed(bits: xr.Variable, axes: int) -> xr.Variable:
    halos = [Halo()] * (bits.ndim - axes) + [Halo(cells=GROWTH)] * axes
    job = Job(partial(_confirm, axes), [np.uint8], scratch_bytes=8)
    return bits.copy(data=map_windows(job, [bits.data], halos)[0])


def _confirm(axes: int, window: Window) -> None:
    window.outputs[0][...] = confirmed(window.inputs[0], axes)[window.core]
