"""Aerosol backscatter, extinction and optical depth from an elastic return."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray as xr

from .._core.axes import Widths
from .._core.options import positive
from .._core.units import units_of
from ._classify import classified
from .air import Air, Density, air_optics
from .arrays.features import before_cloud
from .arrays.fernald import find_reference, invert
from .atmosphere import nanometres
from .beam import find_beam
from .channel import (
    BACKSCATTER,
    Background,
    Bandwidth,
    Channel,
    ReturnNoise,
    declared_calibration,
    prepare,
    stated_wavelength,
)
from .outputs import as_dataset, described, with_widths
from .quantities import Quantity, number_in

Reference: TypeAlias = Literal["auto"] | tuple[Quantity, Quantity] | None

_USUAL_RATIO, _USUAL_RATIO_ERROR = 50.0, 15.0  # sr: sea salt has about 20, and smoke 70
_LOWEST_REFERENCE = 2000.0  # m above the ground: a mixed layer can be as even as clean air


def elastic_extinction(
    signal: xr.DataArray,
    *,
    wavelength: Quantity | None = None,
    lidar_ratio: Quantity | None = None,
    lidar_ratio_error: Quantity | None = None,
    range_corrected: bool | None = None,
    calibration: float | None = None,
    calibration_error: float = 0.0,
    reference: Reference = None,
    min_range: Quantity = 0.0,
    density: Density = None,
    station_altitude: Quantity | None = None,
    zenith: Quantity | None = None,
    dim: Hashable | None = None,
    noise: ReturnNoise = None,
    background: Background = None,
    bandwidth: Bandwidth = None,
    fwhm: Widths | None = None,
    level: float = 0.95,
) -> xr.Dataset:
    """Aerosol backscatter, extinction and optical depth by the Klett-Fernald inversion.

    Parameters
    ----------
    signal
        An elastic return: attenuated backscatter, or counts.
    wavelength
        In nm. Default: the coordinate of that name.
    lidar_ratio, lidar_ratio_error
        The aerosol's extinction over its backscatter in sr, and the standard deviation of that.
        Default: 50, give or take 15; a ratio that is given without an error is exact.
    range_corrected
        Whether the signal is multiplied by the range squared. Default: what its units imply.
    calibration, calibration_error
        The range-corrected signal at 1 m⁻¹ sr⁻¹, if its units do not say; and its relative
        standard deviation.
    reference
        Two heights above the ground with clean air between them, or "auto" to find the cleanest
        kilometre of each profile. Default: forward from the calibration if there is one, or "auto".
    min_range
        Where the overlap is full, in metres. Nearer aerosol is taken to be as it is there.
    density
        Molecules of air per m³ at the gates, give or take 1%. Default: `standard_atmosphere`,
        give or take 3%.
    station_altitude, zenith, dim
        As in `geometry`.
    noise, background, bandwidth, fwhm
        As in `dial_concentration`.
    level
        The coverage of the pointwise intervals, which hold the noise and the errors above.

    Returns
    -------
    Dataset
        `backscatter`, `extinction`, and `optical_depth` along the beam up to each gate, each with
        `_stderr`, `_lower` and `_upper`; `bandwidth_<dim>`; and any `reference_height`. NaN from
        the first cloud on; in a profile that has no reference before it, or whose coordinate
        `precipitation` is not zero; and where the forward solution is about to run away.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> sky = sk.datasets.sky(100, 200)
    >>> aerosol = sk.lidar.elastic_extinction(sky.signal, wavelength=532, lidar_ratio=50)
    >>> bool(abs(aerosol.extinction - sky.aerosol_extinction).median() < 3e-6)
    True
    """
    beam = find_beam(signal, dim, "signal", station_altitude, zenith)
    wavelength = nanometres(stated_wavelength(wavelength, signal))
    channel = prepare(signal, beam, noise, background, level, bandwidth, fwhm)
    if not _is_range_corrected(signal, range_corrected):
        channel = channel.range_corrected()
    constant = declared_calibration(channel.signal, calibration)
    inversion = Inversion.checked(lidar_ratio, lidar_ratio_error, calibration_error, min_range)
    air = air_optics(channel, density, wavelength)
    clear = without_cloud(channel, inversion.features(channel, air, constant, reference))
    return with_widths(inversion.run(clear, air, constant, reference), clear.fit)


def without_cloud(channel: Channel, feature: xr.Variable) -> Channel:
    """To be smoothed afresh, so that no cloud, shadow or rain leaks into the aerosol."""
    beam, inputs = channel.beam, channel.take("estimate") | {"feature": feature}
    cells = channel.each_profile(
        before_cloud, inputs, {"open": (beam.dim, bool)}, ranges=beam.ranges
    )
    kept = beam.labelled(cells["open"] & channel.dry, channel.signal, {}).variable
    signal = channel.signal.astype(channel.dtype)
    return replace(channel, signal=signal.copy(data=signal.variable.where(kept).data))


@dataclass(frozen=True)
class Inversion:
    """What the inversion assumes of the aerosol and the instrument."""

    lidar_ratio: float
    lidar_ratio_error: float
    calibration_error: float
    min_range: float

    @classmethod
    def checked(
        cls,
        ratio: Quantity | None,
        ratio_error: Quantity | None,
        calibration_error: float,
        min_range: Quantity,
    ) -> "Inversion":
        if not 0 <= calibration_error < 1:
            raise ValueError(
                f"calibration_error={calibration_error!r} must be a share, such as 0.1"
            )
        if ratio_error is None:
            ratio_error = _USUAL_RATIO_ERROR if ratio is None else 0.0
        ratio = _USUAL_RATIO if ratio is None else ratio
        return cls(
            positive("lidar_ratio", number_in(ratio, "sr", "lidar_ratio")),
            number_in(ratio_error, "sr", "lidar_ratio_error", least=0),
            float(calibration_error),
            number_in(min_range, "m", "min_range"),
        )

    def features(
        self, channel: Channel, air: Air, calibration: float | None, reference: Reference
    ) -> xr.Variable:
        """Each cell's class. A signal with no calibration gets a rough one from its reference."""
        if calibration is None:
            constant = self._reference(channel, air, reference)["calibration"]
        else:
            constant = xr.Variable((), calibration)
        return classified(channel, air, constant)["feature"]

    def run(
        self, channel: Channel, air: Air, calibration: float | None, reference: Reference
    ) -> xr.Dataset:
        """Anchor each profile of a channel that holds no cloud, and invert it."""
        beam, wavelength = channel.beam, air.wavelength
        forward = reference is None and calibration is not None
        if forward:
            given = {
                "start": 0,
                "stop": 0,
                "calibration": calibration,
                "error": self.calibration_error,
            }
            anchor = {name: xr.Variable((), value) for name, value in given.items()}
        else:
            anchor = self._reference(channel, air, reference)
        attrs = _attributes(wavelength, channel.level)
        inputs = channel.take("estimate", "upper", "noise", "bandwidth") | air.profiles | anchor
        values = channel.each_profile(
            invert,
            inputs,
            dict.fromkeys(attrs, (beam.dim, channel.dtype)),
            ranges=beam.ranges,
            first=int(beam.ranges.searchsorted(self.min_range)),
            blind=beam.climb >= 0,
            per_range=beam.per_range,
            ratio=self.lidar_ratio,
            ratio_error=self.lidar_ratio_error,
            air_error=air.error,
            z=channel.z,
        )
        if not forward:
            values["reference_height"] = _middle(channel, anchor)
            attrs["reference_height"] = {"long_name": "middle of the reference", "units": "m"}
        settings = vars(self) | {"direction": "forward" if forward else "backward"}
        settings |= {"method": "elastic_extinction", "wavelength": wavelength}
        return as_dataset(channel, values, attrs, **settings)

    def _reference(self, channel: Channel, air: Air, reference: Any) -> dict[str, xr.Variable]:
        heights, search = channel.beam.heights, reference is None or reference == "auto"
        if not search and (not isinstance(reference, tuple | list) or len(reference) != 2):
            raise ValueError(f"reference={reference!r} must be 'auto' or two heights")
        ends = (
            (_LOWEST_REFERENCE, np.inf)
            if search
            else (number_in(h, "m", "reference") for h in reference)
        )
        low, high = sorted(ends)
        allowed = (low <= heights) & (heights <= high) & (channel.beam.ranges >= self.min_range)
        if allowed.sum() < 2:
            raise ValueError(
                f"no reference lies between {low:g} m and {high:g} m, as the heights run from "
                f"{heights.min():g} m to {heights.max():g} m; give reference= or calibration="
            )
        return channel.each_profile(
            find_reference,
            channel.take("estimate", "stderr") | air.profiles,
            dict.fromkeys(("start", "stop", "calibration", "error"), (None, float)),
            ranges=channel.beam.ranges,
            nearest=int(channel.beam.ranges.searchsorted(self.min_range)),
            allowed=allowed,
            search=search,
            ratio=self.lidar_ratio,
        )


def _middle(channel: Channel, anchor: dict[str, xr.Variable]) -> xr.Variable:
    heights = channel.beam.heights
    return xr.apply_ufunc(
        np.interp,
        (anchor["start"] + anchor["stop"] - 1) / 2,
        kwargs={"xp": np.arange(len(heights)), "fp": heights},
        dask="parallelized",
        output_dtypes=[float],
    ).astype(channel.dtype)


def _is_range_corrected(signal: xr.DataArray, stated: bool | None) -> bool:
    is_backscatter = declared_calibration(signal) is not None
    if stated is None and not is_backscatter and units_of(signal) not in ("count", "counts"):
        raise ValueError(
            f"the signal's units are {units_of(signal)!r}, so say whether it is multiplied by the "
            "range squared: range_corrected=True or False"
        )
    return is_backscatter if stated is None else stated


def _attributes(wavelength: float, level: float) -> dict[str, dict[str, str]]:
    at = f"at {wavelength:g} nm"
    return (
        described("backscatter", f"aerosol backscatter {at}", BACKSCATTER, level)
        | described("extinction", f"aerosol extinction {at}", "m-1", level)
        | described("optical_depth", f"aerosol optical depth {at} up to the gate", "1", level)
    )
