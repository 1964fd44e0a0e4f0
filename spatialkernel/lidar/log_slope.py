"""The range slope of a logarithm of returns, which gives concentration and extinction."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from .._core.axes import Widths
from .._core.metadata import labelled
from ..regression.local_polynomial import local_polynomial
from ..regression.rodeo import rodeo
from .channel import Bandwidth, Channel, given_widths
from .outputs import PARTS, described, with_widths

_PRESENT = 1  # standard errors by which a smoothed return must exceed zero


def log_slope(
    dimmed: Channel, other: Channel | None, known: Any, bandwidth: Bandwidth, fwhm: Widths | None
) -> xr.Dataset:
    """The fit of `known` + ln(other / dimmed), without the logarithm of any noisy cell.

    Each logarithm is expanded about a smooth pilot μ, as ln μ + (P - μ) / μ. The pilots share
    their widths, so that structure common to the returns cancels.
    """
    like, beam = dimmed.signal, dimmed.beam
    terms = [(dimmed, -1)]
    if other is not None:
        terms.append((replace(other, widths={"bandwidth": dimmed.fit}), 1))
    total, variance, present = known, 0, np.isfinite(known)
    for channel, sign in terms:
        pilot, lit = channel.fit, beam.labelled(channel.lit(_PRESENT), channel.signal, {})
        mean = pilot.estimate.where(lit).astype(float)
        total = sign * (np.log(mean) + channel.signal / mean - 1) + total
        variance = (pilot.noise / mean) ** 2 + variance
        present = lit & present
    total = labelled(total.transpose(*like.dims).data, like, like.dims, [], {})
    options: dict[str, Any] = {"dim": beam.dims, "slope": [beam.dim], "level": dimmed.level}
    options |= {"resolution": True, "fill_gaps": True}
    options["noise"] = None if dimmed.noise is None else np.sqrt(variance)
    widths = given_widths(bandwidth, fwhm)
    if not widths:
        narrowest = {beam.dim: beam.axis.spacing * abs(beam.per_range)}
        fit = rodeo(total, optimize="slope", min_bandwidth=narrowest, **options)
    else:
        fit = local_polynomial(total, **widths, **options)
    shown = present.variable
    return fit.assign({k: v.variable.where(shown).astype(dimmed.dtype) for k, v in fit.items()})


def retrieved(
    fit: xr.Dataset, channel: Channel, factor: Any, name: str, what: str, units: str
) -> xr.Dataset:
    """`factor` times the slope per metre along the beam, with the widths."""
    beam, attrs = channel.beam, described(name, what, units, channel.level)
    ends = {"_lower": "_upper", "_upper": "_lower"} if beam.per_range < 0 else {}
    variables = {}
    for part in PARTS:
        slope = fit[f"slope_{beam.dim}{ends.get(part, part)}"]
        values = slope.astype(float) * beam.per_range * factor
        values = (abs(values) if part == "_stderr" else values).data.astype(slope.dtype)
        variables[name + part] = labelled(values, slope, slope.dims, [], attrs[name + part])
    variables |= {str(k): v for k, v in fit.items() if str(k).startswith("resolution_")}
    along = variables[f"resolution_{beam.dim}"]
    metres = along.copy(data=along.data * beam.metres).assign_attrs(units="m")
    settings = {"dims": " ".join(map(str, beam.dims)), "level": channel.level, **beam.settings}
    return with_widths(xr.Dataset(variables | {str(along.name): metres}, attrs=settings), fit)
