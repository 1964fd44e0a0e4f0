"""All the daily products of an instrument's file."""

import xarray as xr

from ._boundary_layer_top import tracked_top
from ._channels import channels
from ._classify import classified, scene_of
from ._elastic_extinction import Inversion, Reference, without_cloud
from ._ratio import divided
from .air import air_optics
from .arrays.features import ATTENUATED
from .atmosphere import nanometres
from .beam import find_beam
from .channel import BACKSCATTER, Channel, needed_calibration, prepare, stated_wavelength
from .outputs import PARTS, described
from .quantities import Quantity


def products(
    file: xr.Dataset,
    *,
    wavelength: Quantity | None = None,
    variable: str | None = None,
    lidar_ratio: Quantity | None = None,
    lidar_ratio_error: Quantity | None = None,
    calibration: float | None = None,
    calibration_error: float = 0.0,
    reference: Reference = None,
    cloud_threshold: Quantity | None = None,
    min_height: Quantity | None = None,
    station_altitude: Quantity | None = None,
    zenith: Quantity | None = None,
    level: float = 0.95,
) -> xr.Dataset:
    """Clouds, the boundary layer, aerosol and depolarisation, from an instrument's file.

    Parameters
    ----------
    file, wavelength, variable
        As in `channels`.
    lidar_ratio, lidar_ratio_error, calibration_error, reference
        As in `elastic_extinction`. A signal with only a nominal calibration is inverted backward.
    calibration
        The value of the file's backscatter at 1 m⁻¹ sr⁻¹. Default: what its units say.
    cloud_threshold, station_altitude, zenith, level
        As in `classify`.
    min_height
        In metres: the height below which there is no boundary-layer top, and the range within
        which there is no aerosol. Default: the instrument's incomplete overlap.

    Returns
    -------
    Dataset
        The smooth `attenuated_backscatter`; the variables of `classify` and `elastic_extinction`;
        `boundary_layer_top`; and any `depolarisation`. Each has `_stderr`, `_lower` and `_upper`.
        The coordinate `gate_height` is the height above the ground.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> day = sk.lidar.products(sk.datasets.sky(100)[["signal"]], wavelength=532)
    >>> day.cloud_base.dims, day.extinction.dims
    (('time',), ('time', 'range'))
    """
    returns = channels(file, wavelength=wavelength, variable=variable)
    beam = find_beam(returns["backscatter"], None, "the backscatter", station_altitude, zenith)
    lowest = returns.overlap if min_height is None else min_height
    inversion = Inversion.checked(lidar_ratio, lidar_ratio_error, calibration_error, lowest)
    if reference is None and calibration is None and "nominal_factor" in returns.attrs:
        reference = "auto"
    total = prepare(_calibrated(returns, calibration), beam, None, None, level)
    air = air_optics(total, None, nanometres(stated_wavelength(None, total.signal)))

    cells = classified(total, air, xr.Variable((), 1.0), cloud_threshold)
    top = tracked_top(total, 1.0, air.wavelength, lowest)
    parts = [
        _smoothed(total),
        scene_of(total, cells),
        top.rename({f"height{part}": f"boundary_layer_top{part}" for part in PARTS}),
        inversion.run(without_cloud(total, cells["feature"]), air, 1.0, reference),
    ]
    if "cross" in returns:
        parts.append(_depolarisation(returns, total, cells["feature"]))
    return _merged(parts, total).assign_attrs(returns.attrs, method="products")


def _calibrated(returns: xr.Dataset, calibration: float | None) -> xr.DataArray:
    signal = returns["backscatter"]
    constant = needed_calibration(signal, calibration)
    if calibration is not None:
        constant *= returns.attrs.get("nominal_factor", 1)
    return (signal if constant == 1 else signal / constant).assign_attrs(units=BACKSCATTER)


def _smoothed(total: Channel) -> xr.Dataset:
    name = "attenuated_backscatter"
    attrs = described(name, "smoothed attenuated backscatter", BACKSCATTER, total.level)
    attrs[name]["standard_name"] = "volume_attenuated_backwards_scattering_function_in_air"
    fields = {name + part: total.fit[part.lstrip("_") or "estimate"] for part in PARTS}
    return xr.Dataset({k: (field.dims, field.data, attrs[k]) for k, field in fields.items()})


def _depolarisation(returns: xr.Dataset, total: Channel, feature: xr.Variable) -> xr.Dataset:
    cross, co = (prepare(returns[k], total.beam, None, None, total.level) for k in ("cross", "co"))
    what = "volume linear depolarisation ratio"
    return divided(cross, co, "depolarisation", what, feature != ATTENUATED)


def _merged(parts: list[xr.Dataset], total: Channel) -> xr.Dataset:
    """With the geometry that was used, and each quantity linked to its errors as CF has it."""
    variables = {name: array.variable for part in parts for name, array in part.items()}
    for name, values in variables.items():
        if f"{name}_stderr" in variables:
            values.attrs["ancillary_variables"] = " ".join(f"{name}{part}" for part in PARTS[1:])
    beam = total.beam
    height = {"long_name": "height above the ground", "standard_name": "height", "units": "m"}
    geometry = {
        "gate_height": beam.along(beam.heights).assign_attrs(height, positive="up"),
        "station_altitude": ((), beam.station, {"long_name": "station altitude", "units": "m"}),
        "zenith": ((), beam.zenith, {"standard_name": "zenith_angle", "units": "degree"}),
    }
    settings = {key: value for part in parts for key, value in part.attrs.items()}
    return xr.Dataset(variables, total.signal.coords, settings).assign_coords(geometry)
