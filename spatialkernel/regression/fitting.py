"""The regression of one array, from labelled data to labelled results."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.axes import Dims, Widths, listed
from .._core.chunks.engine import is_lazy, map_windows
from .._core.metadata import float_dtype, labelled
from .._core.options import checked_level
from . import scattered
from .inputs import Correlations, Data, Mask, Noise, counted, noise_model, own_noise, variables
from .job import WidthRule, WindowFit
from .layout import Layout, spacing
from .outputs import attributes, named_outputs
from .resolution import resolution_of


class Regression:
    """One array, binned if it is scattered, with the options that all local regressions share.

    See `rodeo`. `widths` are fixed ones, which the bins of scattered data must resolve.
    """

    def __init__(
        self,
        data: xr.DataArray,
        dim: Dims,
        *,
        slope: Dims = None,
        noise: Noise = None,
        noise_dim: Hashable | None = None,
        correlation: Correlations = None,
        mask: Mask = None,
        period: float | None = None,
        level: float = 0.95,
        fill_gaps: bool = False,
        grid: scattered.Bins = None,
        widths: Widths | None = None,
        is_fwhm: bool = False,
    ) -> None:
        self.name, self.level, self.fill_gaps = data.name, checked_level(level), fill_gaps
        self.noise_setting = (
            "estimated" if noise is None else noise if isinstance(noise, str) else "given"
        )
        sd, counts, mask = own_noise(noise, data), None, None if mask is None else counted(mask)
        self.is_binned = grid is not None or scattered.share_a_dimension(data, listed(dim))
        if self.is_binned:
            if period is not None:
                raise ValueError(f"period={period!r} needs data on a grid; leave it out")
            data = data if mask is None else data.where(mask)
            data, sd, counts = scattered.binned(data, listed(dim), grid, sd, widths, is_fwhm)
            self.fill_gaps, mask = True, None
        self.layout = layout = Layout(data, dim)
        self.slopes = layout.slopes(slope)
        self.noise = noise_model(layout, sd, noise_dim, correlation, period)
        fields = {
            "noise": sd if self.noise.kind == "given" else None,
            "mask": mask,
            "counts": counts,
        }
        self.inputs = {"values": layout.values()} | {
            name: layout.beside(field, name) for name, field in fields.items() if field is not None
        }

    def fit(
        self,
        rule: WidthRule,
        degree: int = 1,
        maps: Sequence[Any] = (),
        names: Sequence[str] = (),
        along: str = "",
    ) -> dict[str, xr.Variable]:
        """All variables, or the named ones. Those of a family's members lie `along` a dimension."""
        layout = self.layout
        members = [named_outputs(layout, self.slopes, member=k) for k in range(rule.members)]
        wanted = {
            name: [own[name] for own in members[: 1 if name == "noise" else None]]
            for name in names or members[0]
        }
        arrays = self.inputs | {f"map {axis}": widths for axis, widths in enumerate(maps)}
        outputs, inputs = list(chain(*wanted.values())), list(arrays.values())
        fit = WindowFit(rule, self.noise, outputs, degree, self.level, self.fill_gaps, list(arrays))
        shape, dtype = inputs[0].shape, float_dtype(inputs[0].dtype)
        job, halos = fit.job(shape, [axis.positions for axis in layout.axes], dtype)
        stacks: list[Any]
        if is_lazy(inputs):
            results = iter(map_windows(job, inputs, halos))
            stacks = [list(islice(results, len(own))) for own in wanted.values()]
        else:
            stacks = [np.empty((len(own), *shape), dtype) for own in wanted.values()]
            map_windows(job, inputs, halos, list(chain(*stacks)))
        return {
            name: self._labelled(stack, along, attributes(layout, fit, own[0]))
            for (name, own), stack in zip(wanted.items(), stacks, strict=True)
        }

    def _labelled(self, stack: Any, along: str, attrs: dict[str, Any]) -> xr.Variable:
        like, dims, values = self.layout.data, self.layout.dims, stack[0]
        if len(stack) > 1:
            like, dims = like.expand_dims({along: len(stack)}), [along, *dims]
            like = like.chunk({along: 1}) if like.chunks else like
            values = np.stack(stack) if isinstance(stack, list) else stack
        return labelled(values, like, dims, self.layout.axes, attrs).variable

    def resolutions(self, found: Mapping[str, xr.Variable], degree: int) -> dict[str, xr.Variable]:
        return {
            f"resolution_{name}": resolution_of(found[f"bandwidth_{name}"], spacing(axis), degree)
            for name, axis in zip(self.layout.names, self.layout.axes, strict=True)
        }

    def dataset(self, found: Mapping[str, Any], **settings: Any) -> xr.Dataset:
        shared = {
            "dims": " ".join(map(str, self.layout.names)),
            "noise": self.noise_setting,
            "level": self.level,
            "fill_gaps": int(self.fill_gaps),
        }
        period = {"period": self.noise.period} if self.noise.period else {}
        return xr.Dataset(found, self.layout.data.coords, settings | shared | period)


def regressions(data: Data, dim: Dims, **options: Any) -> list[Regression]:
    """One for an array, or for each variable of a Dataset or a table."""
    if isinstance(data, pd.DataFrame) and options.get("grid") is None:
        options["grid"] = {}
    return [
        Regression(array, dim, **options) for array in variables(data, dim, options.get("slope"))
    ]


def combined(data: Data, fits: Mapping[Regression, xr.Dataset]) -> xr.Dataset:
    """Several variables prefix their results' names. On a grid, the others are carried over."""
    first = next(iter(fits.values()))
    if isinstance(data, xr.DataArray):
        return first
    results: dict[Hashable, Any] = {
        f"{own.name}_{k}": v for own, fit in fits.items() for k, v in fit.items()
    }
    if isinstance(data, xr.Dataset) and not any(own.is_binned for own in fits):
        fitted = [own.name for own in fits]
        results = {
            k: v for k, v in data.items() if k not in fitted and k not in first.coords
        } | results
    return xr.Dataset(results, attrs=first.attrs)
