"""What an input holds beside its values, on its way to the output."""

from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import xarray as xr

from ... import __version__

COMMAND_LINE = ContextVar("COMMAND_LINE", default="")


@dataclass(frozen=True, eq=False)
class Origin:
    """A reader leaves this in the `encoding` of what it opens, and writers take it from `like`."""

    attrs: dict[str, Any] = field(default_factory=dict)  # of the whole file
    station: dict[Hashable, xr.Variable] = field(default_factory=dict)  # also cell bounds
    times: dict[Hashable, xr.Variable] = field(default_factory=dict)  # as the file counts them
    nodata: float | None = None  # if it marks values that were not packed
    alpha: xr.Variable | None = None
    raster: dict[str, Any] = field(default_factory=dict)  # attributes of a rasterio dataset
    dtype: np.dtype[Any] | None = None  # of an image's pixels
    picture: dict[str, Any] = field(default_factory=dict)  # options for Pillow
    tiff: dict[str, Any] = field(default_factory=dict)  # options for tifffile

    def __deepcopy__(self, _: Any) -> "Origin":
        return self

    def isel(self, rows: dict[Hashable, Any]) -> "Origin":
        times, station = (
            {name: variable.isel(rows, missing_dims="ignore") for name, variable in held.items()}
            for held in (self.times, self.station)
        )
        return replace(self, times=times, station=station)

    def opacity(self, has_data: xr.Variable) -> xr.Variable:
        """The input's alpha for a result: clear where it has no data, and opaque in filled gaps."""
        assert self.alpha is not None
        opaque = np.iinfo(self.alpha.dtype).max if self.alpha.dtype.kind in "iu" else 1
        return self.alpha.where(self.alpha != 0, opaque).where(has_data, 0)


def origin_of(like: xr.DataArray | xr.Dataset) -> Origin:
    return like.encoding.get("origin", Origin())


def with_history(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """The attributes with a line for this run at the end of `history` (CF 2.6.2)."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    line = f"{now} spatialkernel {COMMAND_LINE.get()} (version {__version__})".replace("  ", " ")
    earlier = str(attrs.get("history", attrs.get("History", ""))).rstrip()
    others = {name: value for name, value in attrs.items() if name != "history"}
    return others | {"history": f"{earlier}\n{line}".lstrip()}


def mark_gaps(values: Any, nodata: float) -> Any:
    """NaN as `nodata`. A value that happens to equal it moves by a few roundings, to stay data."""
    mark = values.dtype.type(nodata)
    beside = mark * (1 - 16 * np.finfo(np.float32).eps) if mark else np.finfo(np.float32).tiny
    marked = values.copy()
    np.copyto(marked, beside, where=values == mark)
    np.copyto(marked, mark, where=np.isnan(values))
    return marked
