"""Calendar steps, and dates as the time of day or of the week."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._core.arrays import Array
from ..._core.arrays.constants import DAY

_MONTH = 365.2425 / 12 * DAY
_SECONDS = {"W": 7 * DAY, "M": _MONTH, "Q": 3 * _MONTH, "Y": 12 * _MONTH}
_STEP = re.compile(
    r"\s*(?P<count>\d+\.?\d*)?\s*(?:(?P<code>[MQY])[SE]?|(?P<week>W(?:-[A-Z]{3})?)"
    r"|(?i:(?P<word>week|month|quarter|year)(?:s|ly)?))\s*"
)
_MONDAY = np.datetime64("2024-01-01")


@dataclass(frozen=True)
class CalendarStep:
    """A number of weeks, months, quarters or years; `unit` is a pandas period's frequency."""

    count: float
    unit: str

    @classmethod
    def parse(cls, value: Any) -> "CalendarStep | None":
        """From "MS", "3M", "2 weeks" or "W-SAT", say. Anything else, such as "1ms", gives None."""
        value = value.freqstr if isinstance(value, pd.offsets.BaseOffset) else value
        if not (match := isinstance(value, str) and _STEP.fullmatch(value)):
            return None
        unit = match["code"] or match["week"] or match["word"][0].upper()
        return cls(float(match["count"] or 1), unit)

    @property
    def seconds(self) -> float:
        """Its mean length."""
        return self.count * _SECONDS[self.unit[0]]

    def edges(self, low: float, high: float, zone: Any) -> Array:
        """The starts of the steps that cover a time, and the last one's end, in seconds."""
        count = int(self.count)
        ends = pd.to_datetime([low, high], unit="s", utc=True).tz_convert(zone).tz_localize(None)
        first, last = ends.to_period(self.unit)
        periods = pd.period_range(first - first.ordinal % count, last + count)[::count]
        starts = periods.start_time.tz_localize(zone, ambiguous=False, nonexistent="shift_forward")
        edges = np.array([start.timestamp() for start in starts])
        return edges[: max(int(edges.searchsorted(high)), 1) + 1]


def since_monday(dates: Any) -> Array:
    """Seconds by the dates' own clock, from the midnight that starts a week and a year."""
    clock = pd.DatetimeIndex(dates).tz_localize(None)
    return (clock.values - _MONDAY) / np.timedelta64(1, "s")
