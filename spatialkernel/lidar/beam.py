"""Where each gate is: its range, its height above the ground and its altitude."""

import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr

from .._core.arrays import Array
from .._core.arrays.constants import DAY
from .._core.axes import Axis, default_dims, find_axes
from .._core.metadata import labelled, sorted_values
from .._core.units import converts, factor
from ..regression.layout import spacing
from .quantities import Quantity, in_units, number_in

Datum = Literal["range", "height", "altitude"]

# What files call each fact: its unit, how much it may vary in a still beam, and its names.
SITE = {
    "station_altitude": ("m", 30, ("station_altitude", "altitude", "alt")),
    "ground_altitude": ("m", 30, ("ground_altitude", "surface_altitude", "elevation")),
    "height_offset": ("m", 30, ("height_offset",)),
    "zenith": ("degree", 2, ("zenith", "zenith_angle", "tilt_angle")),
}
_DATUMS: dict[Datum, str] = {
    "altitude": r"sea.level|\ba?m\.?s\.?l\b|\ba\.?s\.?l\b",
    "height": r"above.(the.)?(ground|surface|lidar|instrument)|\ba\.?g\.?l\b",
    "range": r"distance",
}
_LEAST_BARE_GATE = 3  # a coordinate without units and with shorter steps may be in km
_UNTIMED_STEP = 60.0  # s, between profiles whose times have no units


@dataclass(frozen=True)
class Gates:
    """A return's axes. The coordinate of `axis` is `metres` m a unit, and measures `datum`."""

    axis: Axis
    time: Axis | None
    metres: float
    datum: Datum

    @property
    def dim(self) -> Hashable:
        return self.axis.dim

    @property
    def axes(self) -> list[Axis]:
        return [self.axis] if self.time is None else [self.time, self.axis]

    @property
    def dims(self) -> list[Hashable]:
        """What is smoothed."""
        return [axis.dim for axis in self.axes]

    @property
    def seconds(self) -> Array:
        """The profiles' sorted times, on the clock where they are dates."""
        if self.time is None:
            return np.zeros(1)
        origin = self.time.origin if converts(self.time.units, "s") else 0.0
        return origin + self.time.positions * _unit_seconds(self.time)

    @property
    def step(self) -> float:
        """Seconds between profiles. A lone one stands for a day."""
        return DAY if self.time is None else spacing(self.time) * _unit_seconds(self.time)

    def layout(self, like: xr.DataArray) -> list[Hashable]:
        return [dim for dim in like.dims if dim not in self.dims] + self.dims

    def profiles(self, field: xr.DataArray, like: xr.DataArray) -> xr.Variable:
        """A field that goes with the return `like`, sorted, with the gates last."""
        dims = [dim for dim in self.layout(like) if dim in field.dims]
        axes = [axis for axis in self.axes if axis.dim in dims]
        return xr.Variable(dims, sorted_values(field, dims, axes))

    def labelled(
        self, values: xr.Variable, like: xr.DataArray, attrs: Mapping[str, Any]
    ) -> xr.DataArray:
        """Undo `profiles`. The gates may have gone, or given way to a new dimension."""
        if self.dim not in values.dims:
            like = like.drop_vars([k for k, c in like.coords.items() if self.dim in c.dims])
            like = like.isel({self.dim: 0})
            new = {dim: size for dim, size in values.sizes.items() if dim not in like.dims}
            like = like.expand_dims(new, axis=[-1] * len(new)) if new else like
        axes = [axis for axis in self.axes if axis.dim in values.dims]
        return labelled(values.data, like, values.dims, axes, attrs)


@dataclass(frozen=True)
class Beam(Gates):
    """Gates in the order in which the light meets them, with `axis.positions` as range in m."""

    station: float
    ground: float
    zenith: float

    @property
    def climb(self) -> float:
        """Metres up for each metre along the beam."""
        return round(math.cos(math.radians(self.zenith)), 12)

    @property
    def per_range(self) -> float:
        """The coordinate's units for each metre along the beam."""
        return (1 if self.datum == "range" else self.climb) / self.metres

    @property
    def ranges(self) -> Array:
        return self.axis.positions

    @property
    def altitudes(self) -> Array:
        return self.station + self.climb * self.ranges

    @property
    def heights(self) -> Array:
        return self.altitudes - self.ground

    @property
    def in_air(self) -> Array:
        """Which gates lie beyond the instrument, and clear of the ground's own echo."""
        clearance = -1.5 * self.climb * self.axis.spacing if self.climb < 0 else -np.inf
        return (self.ranges > 0) & (self.heights > clearance)

    @property
    def settings(self) -> dict[str, float]:
        return {"station_altitude": self.station, "zenith": self.zenith}

    def along(self, values: Array) -> xr.DataArray:
        """A value for each gate, in the data's order."""
        return xr.DataArray(values[self.axis.unsort], dims=[self.dim])


def find_gates(signal: xr.DataArray, dim: Hashable | None, argument: str) -> Gates:
    if not isinstance(signal, xr.DataArray):
        remedy = "an xarray.DataArray; sk.lidar.channels finds those of an instrument's Dataset"
        raise TypeError(f"{argument} is a {type(signal).__name__}; give {remedy}")
    axes = find_axes(signal, default_dims(signal))
    times = [axis for axis in axes if axis.role == "time" or str(axis.dim).lower() == "time"]
    others = [axis for axis in axes if all(axis is not time for time in times)]
    others = others if dim is None else find_axes(signal, [dim])
    named = [a for a in others if a.role == "vertical" or _named_datum(str(a.name).lower())]
    if len(named or others) != 1:
        raise ValueError(f"cannot tell which of {list(signal.dims)} is range; name it as dim=")
    (axis,) = named or others
    if len(axis.positions) < 3:
        raise ValueError(f"{argument} has {len(axis.positions)} gates; it needs at least three")
    time = next((a for a in times if a.dim != axis.dim and np.ptp(a.positions) > 0), None)
    return Gates(axis, time, _metres(signal, axis), _datum(signal[axis.name], axis.units))


def find_beam(
    signal: xr.DataArray,
    dim: Hashable | None,
    argument: str,
    station_altitude: Quantity | None = None,
    zenith: Quantity | None = None,
) -> Beam:
    """The geometry: from the arguments, else the coordinates, else up from sea level."""
    gates = find_gates(signal, dim, argument)
    given = {"station_altitude": station_altitude, "zenith": zenith}
    site = {k: number_in(v, SITE[k][0], k) for k, v in given.items() if v is not None}
    site = _site(signal.coords, gates.dim, site)
    if gates.datum == "altitude" and "station_altitude" not in site:
        site = _site_in_file(signal, gates.dim, site)
    station, ground, tilt = _pointing(gates, site)
    positions, order = gates.metres * gates.axis.positions, gates.axis.order
    if gates.datum != "range":
        altitudes = positions + (ground if gates.datum == "height" else 0)
        positions = (altitudes - station) / math.cos(math.radians(tilt))
        if tilt > 90:
            positions, order = positions[::-1], np.arange(len(positions))[order][::-1]
    if positions[-1] <= 0:
        raise ValueError(
            f"no gate of {gates.axis.name!r} lies along a beam from station_altitude={station:g} "
            f"at zenith={tilt:g}; zenith is 0 looking up and 180 looking down"
        )
    axis = replace(gates.axis, positions=positions, order=order)
    return Beam(axis, gates.time, gates.metres, gates.datum, station, ground, tilt)


def _unit_seconds(time: Axis) -> float:
    return factor(time.units, "s") if converts(time.units, "s") else _UNTIMED_STEP / time.spacing


def _metres(signal: xr.DataArray, axis: Axis) -> float:
    if axis.changing is not None:
        raise ValueError(f"{axis.changing!r} differs between profiles; interpolate to common gates")
    if axis.name in signal.coords and converts(axis.units, "m"):
        return factor(axis.units, "m")
    may_count_gates = axis.name not in signal.coords or signal[axis.name].dtype.kind in "iu"
    if not (axis.units or may_count_gates) and axis.spacing >= _LEAST_BARE_GATE:
        return 1.0
    raise ValueError(
        f"{axis.name!r} needs a coordinate whose `units` attribute is a length, such as m or km; "
        f"its units are {axis.units!r}"
    )


def _datum(coordinate: xr.DataArray, units: str) -> Datum:
    """What the attributes say in words counts before the names, which files use loosely."""
    standard, long = (str(coordinate.attrs.get(k, "")) for k in ("standard_name", "long_name"))
    for text in units, standard, long:
        for datum, pattern in _DATUMS.items():
            if re.search(pattern, text, re.IGNORECASE):
                return datum
    return _named_datum(standard) or _named_datum(str(coordinate.name).lower()) or "range"


def _named_datum(name: str) -> Datum | None:
    if name == "alt":
        return "altitude"
    return next((datum for datum in reversed(_DATUMS) if datum in name), None)


def site_variables(variables: Mapping[Any, xr.DataArray], dim: Hashable) -> dict[str, Hashable]:
    """Which of the variables state each fact of `SITE`."""
    found: dict[str, Hashable] = {}
    for fact, (unit, _, names) in SITE.items():
        for name in (name for name in names if name in variables):
            own = str(variables[name].attrs.get("units", unit))
            is_angle = name == "elevation" and not converts(own, unit)
            if dim not in variables[name].dims and not is_angle:
                found.setdefault(fact, name)
    return found


def _site(variables: Any, dim: Hashable, known: Mapping[str, float]) -> dict[str, float]:
    site = dict(known)
    for fact, name in site_variables(variables, dim).items():
        unit, slack, _ = SITE[fact]
        values = np.asarray(in_units(variables[name], unit, str(name)), float)
        values = values[np.isfinite(values)]
        if fact in site or not values.size:
            continue
        if np.ptp(values) > slack:
            raise ValueError(
                f"{name!r} varies from {values.min():g} to {values.max():g} {unit}, and the beam "
                f"must be still; select profiles that share one, or drop {name!r}"
            )
        site[fact] = float(np.median(values))
    if "station_altitude" not in site and "ground_altitude" in site and site.get("zenith", 0) <= 90:
        site["station_altitude"] = site["ground_altitude"] + site.get("height_offset", 0)
    return site


def _site_in_file(signal: xr.DataArray, dim: Hashable, known: dict[str, float]) -> dict[str, float]:
    """A variable taken from a Dataset leaves its station behind, but remembers its file."""
    path = Path(str(signal.encoding.get("source", "")))
    if not path.is_file():
        return known
    with xr.open_dataset(path, decode_times=False, decode_timedelta=False) as file:
        return _site(file, dim, known)


def _pointing(gates: Gates, site: Mapping[str, float]) -> tuple[float, float, float]:
    """The altitudes of the station and the ground, and the zenith angle."""
    name, zenith = gates.axis.name, abs(site.get("zenith", 0))
    if zenith > 180 or (gates.datum != "range" and abs(zenith - 90) < 1):
        raise ValueError(
            f"zenith={zenith:g} must be 0 to 180 degrees; a level beam needs a range coordinate"
        )
    if "station_altitude" not in site and (gates.datum == "altitude" or zenith > 90):
        why = f"{name!r} is an altitude, not a range" if zenith <= 90 else "the beam looks down"
        raise ValueError(f"{why}; give the instrument's own as station_altitude=")
    station = site.get("station_altitude", 0.0)
    if gates.datum == "altitude" and "zenith" not in site:
        rise = gates.metres * gates.axis.positions[[0, -1]] - station
        if min(-rise[0], rise[1]) > 0.1 * np.ptp(rise):
            raise ValueError(
                f"{name!r} has gates both above and below station_altitude={station:g}; "
                "give zenith=0 for a beam that looks up, or zenith=180"
            )
        zenith = 0 if rise.sum() > 0 else 180
    below = station - site.get("height_offset", 0) if zenith <= 90 else 0.0
    return station, site.get("ground_altitude", below), float(zenith)
