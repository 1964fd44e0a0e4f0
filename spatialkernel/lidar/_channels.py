"""An instrument's returns and geometry, found by the names that its files use."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from .._core.coordinates import is_time
from .._core.decoding import decoded
from .._core.units import units_of
from .atmosphere import nanometres
from .beam import find_gates, site_variables
from .channel import BACKSCATTER, declared_calibration
from .quantities import Quantity


class Instrument(NamedTuple):
    """Variables' names, in which {} is a channel's label, and what the files leave unsaid."""

    name: str
    backscatter: str
    mark: str  # a variable that tells it from the others
    wavelength: str | float | None  # a variable, or nm; None if the label is the wavelength
    overlap: float  # m: nearer gates are not to be trusted
    polarised: tuple[str, ...] = ()  # cross and co, or their ratio
    precipitation: str = ""
    nominal: float | None = None  # m-1 sr-1 for each unit of a signal that has no units


INSTRUMENTS = (
    Instrument("E-PROFILE", "attenuated_backscatter_{}", "l{}_wavelength", "l{}_wavelength", 200),
    Instrument(
        "PollyXT",
        "attenuated_backscatter_{}nm",
        "height",
        None,
        400,
        ("volume_depolarization_ratio_{}nm",),
    ),
    Instrument(
        "CL61", "beta_att", "p_pol", 910.55, 100, ("x_pol", "p_pol"), "precipitation_detection"
    ),
    Instrument("CHM15k", "beta_raw", "cho", "wavelength", 200, (), "sci", 3e-12),
    Instrument("CHM15k", "beta_att", "cho", "wavelength", 200, (), "sci", 3e-12),
    Instrument("Cloudnet", "beta_raw", "wavelength", "wavelength", 200, ("depolarisation_raw",)),
    Instrument("Cloudnet", "beta", "wavelength", "wavelength", 200),
)
_UNKNOWN = Instrument("unknown", "", "", "wavelength", 100)
_GREEN = "532"  # the channel of choice, where there are several


def channels(
    file: xr.Dataset, *, wavelength: Quantity | None = None, variable: str | None = None
) -> xr.Dataset:
    """The returns in an E-PROFILE, Cloudnet, CL61, CHM15k or PollyXT file, ready for `sk.lidar`.

    Parameters
    ----------
    file
        The opened file, or several joined along time.
    wavelength
        In nm: which of several channels to take, or the laser's if the file does not say.
        Default: 532 nm, or else the first.
    variable
        The attenuated backscatter, in a file of another kind that holds several curtains.

    Returns
    -------
    Dataset
        `backscatter`, and `cross` and `co` if it is polarised. Their coordinates hold the
        wavelength, the station's altitude, the tilt and any flag of `precipitation`. The attributes
        name the `instrument` and its `overlap`, the least height to trust; and the
        `nominal_factor` by which a signal without units was multiplied.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> file = sk.datasets.sky(20).rename(signal="beta_att", co="p_pol", cross="x_pol")
    >>> returns = sk.lidar.channels(file)
    >>> returns.instrument, list(returns), float(returns.wavelength)
    ('CL61', ['backscatter', 'cross', 'co'], 910.55)
    """
    if not isinstance(file, xr.Dataset):
        raise TypeError(f"file is a {type(file).__name__}; give the result of xarray.open_dataset")
    file = _timed(file)
    wanted = None if wavelength is None else nanometres(wavelength)
    instrument, label = _recognised(file, wanted, variable)
    backscatter = _plain(file[instrument.backscatter.format(label)])
    attrs = {"instrument": instrument.name, "overlap": float(instrument.overlap)}
    if instrument.nominal and declared_calibration(backscatter) is None:
        backscatter = (backscatter * instrument.nominal).assign_attrs(units=BACKSCATTER)
        attrs["nominal_factor"] = instrument.nominal
    returns = {"backscatter": backscatter} | _polarised(file, instrument, label, backscatter)

    gates = find_gates(backscatter, None, "the backscatter")
    names = site_variables(file, gates.dim)
    if instrument.precipitation in file:
        names["precipitation"] = instrument.precipitation
    coords = {fact: _beside(file[name], backscatter) for fact, name in names.items()}
    if nm := wanted or _wavelength(file, instrument, label):
        coords["wavelength"] = xr.Variable((), nm, {"long_name": "laser wavelength", "units": "nm"})
    found = xr.Dataset(returns, attrs=attrs)
    return found.drop_vars(names.values(), errors="ignore").assign_coords(coords)


def _recognised(
    file: xr.Dataset, wavelength: float | None, variable: str | None
) -> tuple[Instrument, str]:
    """The instrument, and the label of the channel to take."""
    if variable is not None and variable not in file:
        raise ValueError(f"variable={variable!r} is not in the file; choose from {_curtains(file)}")
    for instrument in sorted(INSTRUMENTS, key=partial(_is_uncalibrated, file)):
        pattern = re.compile(instrument.backscatter.format(r"(\d+)") + "()")
        matches = (pattern.fullmatch(str(name)) for name in ([variable] if variable else file))
        labels = [m[1] for m in matches if m and instrument.mark.format(m[1]) in file.variables]
        offered = {label: _wavelength(file, instrument, label) for label in labels}
        if offered and wavelength is None:
            return instrument, _GREEN if _GREEN in labels else labels[0]
        for label, nm in offered.items():
            if nm is None or np.isclose(nm, wavelength or nm, rtol=0.02):
                return instrument, label
        if offered:
            raise ValueError(
                f"wavelength={wavelength:g} is not among the file's: {[*offered.values()]}"
            )
    names = [variable] if variable else _curtains(file)
    if len(names) != 1:
        known = ", ".join(dict.fromkeys(instrument.name for instrument in INSTRUMENTS))
        raise ValueError(
            f"the file is none of {known}; name its attenuated backscatter as the variable, "
            f"from {names}"
        )
    return _UNKNOWN._replace(backscatter=names[0].replace("{", "{{").replace("}", "}}")), ""


def _is_uncalibrated(file: xr.Dataset, instrument: Instrument) -> bool:
    """Some networks call their photon counts `beta_raw`, beside a calibrated `beta`."""
    signal = file.get(instrument.backscatter)
    return signal is not None and not (instrument.nominal or declared_calibration(signal))


def _curtains(file: xr.Dataset) -> list[str]:
    return [str(name) for name, array in file.items() if array.ndim > 1]


def _wavelength(file: xr.Dataset, instrument: Instrument, label: str) -> float | None:
    if not isinstance(instrument.wavelength, str):
        return instrument.wavelength or float(label)
    name = instrument.wavelength.format(label)
    if name not in file.variables:
        return None
    return nanometres(file[name].isel(dict.fromkeys(file[name].dims, 0)), name)


def _timed(file: xr.Dataset) -> xr.Dataset:
    """With `time` as a coordinate of dates. PollyXT spells `unit`, and misnames its calendar."""
    if "time" not in file.variables:
        return file
    time = file["time"]
    if not is_time(time) and " since " in units_of(time):
        bare = xr.Dataset({"dates": (time.dims, time.values, {"units": units_of(time)})})
        return file.assign_coords(time=xr.decode_cf(bare)["dates"].variable)
    if time.dtype == object and is_time(time) and time.dt.calendar == "julian":
        dates = np.array([date.isoformat() for date in time.values], "datetime64[ns]")
        return file.assign_coords(time=(time.dims, dates))
    return file.set_coords("time")


def _plain(array: xr.DataArray) -> xr.DataArray:
    attrs = {"long_name": "attenuated backscatter", "units": units_of(array)}
    return decoded(array).drop_attrs(deep=False).assign_attrs(attrs)


def _polarised(
    file: xr.Dataset, instrument: Instrument, label: str, total: xr.DataArray
) -> dict[str, xr.DataArray]:
    names = [name.format(label) for name in instrument.polarised]
    if not names or any(name not in file for name in names):
        return {}
    if len(names) == 2:
        cross, co = (_plain(file[name]) for name in names)
    else:
        co = total / (1 + decoded(file[names[0]]))
        co = co.where(total != 0, 0).where(lambda part: abs(part) != np.inf)
        cross, co = (
            part.drop_attrs(deep=False).assign_attrs(total.attrs) for part in (total - co, co)
        )
    return {
        "cross": cross.assign_attrs(long_name="cross-polarised attenuated backscatter"),
        "co": co.assign_attrs(long_name="co-polarised attenuated backscatter"),
    }


def _beside(array: xr.DataArray, backscatter: xr.DataArray) -> xr.Variable:
    """A small variable, loaded, without dimensions that the backscatter lacks."""
    array = decoded(array).isel({dim: 0 for dim in array.dims if dim not in backscatter.dims})
    attrs = {"long_name": array.attrs.get("long_name"), "units": units_of(array)}
    return xr.Variable(array.dims, array.values, {k: v for k, v in attrs.items() if v})
