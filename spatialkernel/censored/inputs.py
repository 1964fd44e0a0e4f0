"""From the caller's columns to a checked life table for each group."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array
from .._core.decoding import decoded
from .life_table import Counts, LifeTable

_MOST_GROUPS = 1000
_MOST_UNITS = 2.0**53


def life_tables(
    values: Any, observed: Any, counts: Any, entry: Any, by: Any
) -> dict[Hashable, LifeTable]:
    """By label, in sorted order; without `by` the one label is None."""
    if hasattr(values, "num_censored"):
        values, observed = _unpack(values, observed, counts, entry, by)
    codes, labels = (None, [None]) if by is None else _groups(by)
    given = {"values": values, "observed": observed, "counts": counts, "entry": entry, "by": codes}
    columns = {name: as_floats(v, name) for name, v in given.items() if v is not None}
    size = columns["values"].size
    present = np.ones(size, bool)
    for name, column in columns.items():
        if column.size != size:
            raise ValueError(f"{name} has {column.size} items and values {size}; give one for each")
        present &= np.isfinite(column)
    kept = present & (columns["counts"] != 0) if counts is not None else present
    _check(columns, kept)
    if not present.all():
        warnings.warn(f"left out {np.sum(~present)} missing values", stacklevel=3)
    if by is None:
        return {None: _table(columns, slice(None) if kept.all() else kept)}
    rows = pd.Series(np.flatnonzero(kept)).groupby(columns["by"][kept])
    return {labels[int(code)]: _table(columns, its.to_numpy()) for code, its in rows}


def as_floats(values: Any, argument: str) -> Array:
    """One-dimensional float64, with NaN where masked."""
    if isinstance(values, xr.DataArray) and values.dtype.kind in "iuf":
        values = decoded(values)
    array = values if np.ma.isMaskedArray(values) else np.asarray(values)
    try:
        if array.dtype.kind not in "biufO":
            raise TypeError
        array = np.ma.filled(array.astype(float, copy=False), np.nan)
    except (TypeError, ValueError):
        raise TypeError(f"{argument} holds {array.dtype} items; give real numbers") from None
    if np.squeeze(array).ndim > 1:
        raise ValueError(f"{argument} has shape {array.shape}; give one dimension")
    return array.ravel()


def _groups(by: Any) -> tuple[Array, list[Hashable]]:
    if np.ndim(by) != 1:
        raise TypeError(f"by has shape {np.shape(by)}; give a label for each value")
    column = pd.Series(by if isinstance(by, pd.Series | pd.Categorical | list) else np.asarray(by))
    codes, labels = pd.factorize(column, sort=True)
    if len(labels) > _MOST_GROUPS:
        raise ValueError(f"by has {len(labels)} labels, over the limit of {_MOST_GROUPS}; bin them")
    return np.where(codes < 0, np.nan, codes), list(labels)


def _check(columns: dict[str, Array], kept: Array) -> None:
    def require(name: str, good: Array, rule: str) -> None:
        if (wrong := np.flatnonzero(kept & ~good)).size:
            raise ValueError(
                f"{name} must be {rule}, but {name}[{wrong[0]}] is {columns[name][wrong[0]]:g} "
                f"({wrong.size} such items); correct or drop them"
            )

    values = columns["values"]
    if not kept.any():
        raise ValueError("the values are empty or missing; give at least one")
    require("values", values > 0, "positive")
    flags = columns.get("observed")
    if flags is not None and (odd := flags[kept & (flags != 0) & (flags != 1)]).size:
        raise ValueError(
            f"observed holds {odd[0]:g}; give true or 1 for an event, else false or 0. "
            "For other codes compare with that of an event, as in observed=(status == 2)"
        )
    if (counts := columns.get("counts")) is not None:
        require("counts", (counts > 0) & (counts == np.round(counts)), "whole numbers of units")
        if counts[kept].sum() > _MOST_UNITS:
            raise ValueError(f"counts add up to over {_MOST_UNITS:.0e}; give numbers of units")
    if (entry := columns.get("entry")) is not None:
        require("entry", (entry >= 0) & (entry < values), "0 or more, and less than its value")


def _table(columns: dict[str, Array], rows: Array | slice) -> LifeTable:
    own = {name: column[rows] for name, column in columns.items()}
    values, counts = own["values"], own.get("counts")
    parts: list[Any] = [slice(None), slice(0)]
    if "observed" in own:
        parts = [np.flatnonzero(own["observed"] == flag) for flag in (1, 0)]
    events, censored = (
        Counts.of(values[part], None if counts is None else counts[part]) for part in parts
    )
    if "entry" not in own or not own["entry"].any():
        return LifeTable(events, censored)
    table = LifeTable(events, censored, Counts.of(own["entry"], counts))
    early = (table.risk_sets == events.counts) & (events.values < table.last)
    if early.any():
        end = events.values[early][-1]
        raise ValueError(
            f"with this entry, every unit at risk fails at {end:g} and others enter only later, so "
            f"survival would be 0 from there on; drop the values up to {end:g} and raise earlier "
            "entries to it"
        )
    return table


def _unpack(data: Any, *others: Any) -> tuple[Array, Array]:
    """`scipy.stats.CensoredData` has no public way to its values.

    `scipy.stats.ecdf` gives only the product limit, which does not show ties or who was censored.
    """
    if any(other is not None for other in others):
        raise ValueError(
            "a CensoredData says itself what is censored, and keeps no order; leave observed, "
            "counts, entry and by out, or give the values as an array"
        )
    if data.num_censored() > data._right.size:
        raise ValueError("values holds left- or interval-censored items; give right-censored only")
    values = np.concatenate([data._uncensored, data._right])
    return values, np.arange(values.size) < data._uncensored.size
