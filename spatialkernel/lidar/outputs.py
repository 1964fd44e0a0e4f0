"""The names and attributes of results."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from ..regression.outputs import long_name
from .channel import Channel

PARTS = ("", "_stderr", "_lower", "_upper")


def described(name: str, what: str, units: str, level: float) -> dict[str, dict[str, str]]:
    """The attributes of a quantity, its standard error and the ends of its interval."""
    return {
        name + part: {"long_name": long_name(part.lstrip("_"), what, level), "units": units}
        for part in PARTS
    }


def as_dataset(
    channel: Channel,
    values: Mapping[str, xr.Variable],
    attrs: Mapping[str, Mapping[str, Any]],
    **settings: Any,
) -> xr.Dataset:
    """The `values` that `attrs` describes, back on the signal's grid."""
    beam = channel.beam
    variables = {k: beam.labelled(values[k], channel.signal, own) for k, own in attrs.items()}
    shared = {"dims": " ".join(map(str, beam.dims)), "level": channel.level, **beam.settings}
    return xr.Dataset(variables, attrs=shared | settings)


def with_widths(result: xr.Dataset, fit: xr.Dataset) -> xr.Dataset:
    """With a fit's bandwidth maps, so that the result can serve as another's `bandwidth`."""
    maps = {k: v.variable for k, v in fit.items() if str(k).startswith("bandwidth_")}
    kept = {k: v for k, v in fit.attrs.items() if k == "rule" or k.startswith("bandwidth")}
    return result.assign(maps).assign_attrs(kept)
