"""The axes of a point pattern, and users' numbers along them."""

import datetime
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._core.arrays import Array
from ..._core.arrays.constants import DAY
from ..._core.axes import Axis
from ..._core.coordinates import Role
from ..._core.units import converts, factor
from .calendars import CalendarStep, since_monday

_EPOCH = np.datetime64(0, "s")
_CLOCK = {"h": 3600.0, "d": DAY}


@dataclass(frozen=True)
class Space:
    """Axes in the order x, y, z. Dates are held as seconds since 1970.

    The last axis is a circle if it has a `period`. Dates on it are held in `time_unit`.
    """

    names: tuple[str, ...]  # of the result's dimensions
    columns: tuple[Any, ...]  # that the coordinates came from
    dates: tuple[bool, ...]
    times: tuple[bool, ...]  # not measured in the unit of the other axes
    unit: str = ""
    period: float = 0.0
    time_unit: str = ""
    zone: Any = None  # of the dates

    def __len__(self) -> int:
        return len(self.names)

    @property
    def units(self) -> list[str]:
        kinds = zip(self.dates, self.times, strict=True)
        return [
            "s" if is_date else self.time_unit if is_time else self.unit
            for is_date, is_time in kinds
        ]

    @property
    def has_plane(self) -> bool:
        return len(self) > 1 and not any(self.times[:2])

    def per(self, wanted: Any) -> tuple[float, str]:
        """The volume that an intensity is per, in the axes' units; and the intensity's units."""
        powers = Counter(self.units)
        named, size = {unit: f"{unit}-{power}" for unit, power in powers.items()}, 1.0
        words = re.split(r"[\s,/*]+", wanted) if isinstance(wanted, str) else list(wanted or ())
        for word in (word for word in words if word not in ("", "per")):
            base = re.sub(r"\^?[23²³]$", "", word)
            for unit, power in powers.items():
                if converts(word, f"{unit}{power}" if unit else ""):
                    size *= factor(word, f"{unit}{power}")
                    named[unit] = f"{base}-{1 if base == word else power}"
                    break
            else:
                raise ValueError(
                    f"per={wanted!r} does not fit the axes {self.names}, whose units are "
                    f"{self.units}; give 'km2' for points with a CRS, 'day' for dates, or both"
                )
        return size, " ".join(named.values()) if all(powers) else ""

    def with_period(self, period: Any) -> "Space":
        """Dates become hours or days into the period."""
        if self.has_plane and len(self) == 2:
            raise ValueError(f"period={period!r} needs an axis to wrap; name a column with time=")
        if isinstance(period, Mapping):
            *others, period = self.by_axis(period, "period")
            if any(others):
                raise ValueError(f"period can wrap only the last axis, {self.names[-1]!r}")
        length = self.width(len(self) - 1, period, "period")
        if not self.dates[-1]:
            return replace(self, period=length)
        if any(self.dates[:-1]) or any(self.times[:-1]):
            raise ValueError(f"period={period!r} needs the dates to be the only axis of time")
        unit = "h" if length <= 2 * DAY else "d"
        dates = (*self.dates[:-1], False)
        return replace(self, dates=dates, period=length / _CLOCK[unit], time_unit=unit)

    def read(self, k: int, values: Any) -> Array:
        """A column as positions along axis k."""
        if not self.period or k < len(self) - 1:
            return as_numbers(values)
        if self.time_unit and values.dtype.kind == "M":
            values = since_monday(values) / _CLOCK[self.time_unit]
        with np.errstate(invalid="ignore"):
            return as_numbers(values) % self.period

    def calendar_step(self, k: int, side: Any) -> CalendarStep | None:
        """If cells of this side along axis k are whole weeks or months."""
        step = CalendarStep.parse(side)
        return step if self.dates[k] and step and not step.count % 1 else None

    def by_axis(self, values: Mapping[Any, Any], argument: str) -> list[Any]:
        """A mapping's values in the order of the axes, None where it has none."""
        positions = {key: k for keys in (self.names, self.columns) for k, key in enumerate(keys)}
        found: list[Any] = [None] * len(self)
        for key, value in values.items():
            if key not in positions:
                raise ValueError(f"{argument} names {key!r}; choose from {list(self.names)}")
            found[positions[key]] = value
        return found

    def widths(self, value: Any, argument: str) -> Array:
        """Positive lengths, from one for all axes, one for each, or a mapping."""
        values = self._each(value, argument)
        return np.array([self.width(k, width, argument) for k, width in enumerate(values)])

    def cell_sides(self, resolution: Any) -> list[Any]:
        """What is given for each axis. Of space and time, one may be left to its default."""
        if isinstance(resolution, Mapping):
            sides = self.by_axis(resolution, "resolution")
            if self.has_plane and (sides[0] is None) != (sides[1] is None):
                raise ValueError(f"resolution={resolution!r} needs both x and y, or neither")
            return sides
        sides = self._each(resolution, "resolution")
        is_mixed = self.units[-1] in ("s", "h", "d") and self.times[-1] and not all(self.times)
        if not is_mixed or np.ndim(np.array(resolution, object)):
            return sides
        is_time = _is_duration(resolution)
        return [resolution if kind == is_time else None for kind in self.times]

    def _each(self, value: Any, argument: str) -> list[Any]:
        if isinstance(value, Mapping):
            values = self.by_axis(value, argument)
        else:
            values = [value] * len(self) if np.ndim(np.array(value, object)) == 0 else list(value)
        if len(values) != len(self) or any(width is None for width in values):
            raise ValueError(f"{argument}={value!r} needs one value for each of {self.names}")
        return values

    def width(self, k: int, value: Any, argument: str) -> float:
        if self.times[k] and (step := CalendarStep.parse(value)):
            value = pd.Timedelta(seconds=step.seconds)
        elif self.times[k] and isinstance(value, str) and value.isalpha():  # "D", "day" or "h"
            value = f"1{value}"
        kinds = (int, float, np.number, str, datetime.timedelta)
        is_numpy = isinstance(value, np.generic)
        value = value.item() if getattr(value, "shape", None) == () and not is_numpy else value
        if isinstance(value, bool) or not isinstance(value, kinds):
            raise TypeError(f"{argument} holds {value!r}; give a positive number")
        name = self.names[k]
        role: Role | None = "time" if self.times[k] else None
        axis = Axis(name, name, np.empty(0), slice(None), self.units[k], self.dates[k], role=role)
        return axis.width(value, argument)

    def numbers(self, k: int, values: Any, argument: str) -> Array:
        """Positions along axis k."""
        try:
            if self.dates[k] and np.asarray(values).dtype.kind in "iuf":
                raise TypeError("give dates")
            if not self.dates[k]:
                return as_numbers(values)
            dates = pd.to_datetime(values, format="mixed")
            is_local = self.zone and dates.tz is None and np.asarray(values).dtype.kind != "M"
            return as_numbers(dates.tz_localize(self.zone) if is_local else dates)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{argument} does not fit {self.names[k]!r}: {error}") from None

    def labels(self, k: int, numbers: Array) -> Array:
        """Undo `numbers`."""
        if not self.dates[k]:
            return numbers
        return np.round(numbers * 1e6).astype("datetime64[us]").astype("datetime64[ns]")


PLANE = Space(("x", "y"), ("x", "y"), (False, False), (False, False))


def _is_duration(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, datetime.timedelta | np.timedelta64 | pd.offsets.BaseOffset)
    return not converts(value.lstrip("0123456789.e ") or "m", "m")


def as_numbers(values: Any) -> Array:
    """Floats, with NaN for what is missing or masked; dates as seconds since 1970 in UTC."""
    if isinstance(values, pd.Series | pd.Index):
        if values.dtype.kind == "M":
            values = pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_convert(None).values
        elif not isinstance(values.dtype, np.dtype) or values.dtype == object:
            values = values.to_numpy(float, na_value=np.nan)
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    values = np.asarray(values)
    if values.dtype.kind == "M":
        return (values - _EPOCH) / np.timedelta64(1, "s")
    return values.astype(float, copy=False)
