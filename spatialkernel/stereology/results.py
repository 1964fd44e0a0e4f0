"""The labelled result of an unfolding, and other views of it."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array
from . import quantities
from .band import SizeCurve, may_be_empty
from .binning import CutCounts
from .cuts import Cuts
from .shapes import ShapedEstimate
from .units import described, millimetres

# What each curve is, and its power of length.
CURVES = {
    "intensity": ("particles per unit volume per unit radius", -4),
    "density": ("number density of radius", -1),
    "volume_density": ("volume-weighted density of radius", -1),
    "cdf": ("share by number of smaller particles", 0),
    "volume_cdf": ("share by volume of smaller particles", 0),
}
_MEANINGS = {"mean_diameter": "mean diameter", "diameter_sd": "standard deviation of diameter"}
_MOST_EVEN_STEPS = 2000
_WEIGHTINGS = {"": (0, "number"), "volume_": (3, "volume")}

Variables = dict[str, tuple[Any, ...]]


def unfolded(
    shaped: ShapedEstimate,
    intensity: SizeCurve,
    grid: Array | None,
    level: float,
    units: str | None,
) -> xr.Dataset:
    """Everything that follows from the intensity, in the user's units."""
    binned, rival, doubt = shaped.binned, shaped.rival, shaped.doubt
    cuts, length = binned.histogram.cuts, binned.histogram.length
    cells = binned.cells * length
    if grid is None:
        steps = max(int(40 * binned.cells[-1]), 200)
        grid = np.linspace(0, cells[-1], steps + 1) if steps <= _MOST_EVEN_STEPS else cells
    densities, sizes = {}, {}
    for prefix, (power, _) in _WEIGHTINGS.items():
        # The shapes are normalised apart: their numbers of particles may differ a hundredfold.
        own = intensity.normalised(binned.radii**power, binned.widths)
        other = rival and rival.normalised(binned.radii**power, binned.widths)
        densities[prefix] = own.allowing_for(other, doubt)
        sizes[prefix] = (
            quantities.sizes_by_volume(own, binned)
            if power
            else quantities.sizes(own, binned.cells)
        )
        for name, figure in (quantities.sizes(other, binned.cells) if other else {}).items():
            sizes[prefix][name] = sizes[prefix][name].allowing_for(figure, doubt)
    intensity = intensity.allowing_for(rival, doubt)
    variables: Variables = {}
    if cuts.extent is not None:
        values = _density_on(grid, binned, intensity, level) * (binned.unit / cuts.extent)
        variables |= banded("intensity", "", values, level, units)
    for prefix, density in densities.items():
        name, values = f"{prefix}density", _density_on(grid, binned, density, level) / length
        variables |= banded(name, f"{name}_", values, level, units)
        name, values = f"{prefix}cdf", _cumulative_on(grid, binned, density, level)
        variables |= banded(name, f"{name}_", values, level, units)
    if cuts.extent is None:
        variables |= {side: variables[f"density_{side}"] for side in ("lower", "upper")}
    variables |= _figures(binned, intensity, sizes, doubt, units)
    low, high = binned.histogram.trusted
    return dataset(variables, grid, cuts, level, (low * length, high * length), units)


def _density_on(grid: Array, binned: CutCounts, curve: SizeCurve, level: float) -> Array:
    """The estimate and its two limits, as rows."""
    lower, upper = curve.band(_trusted(binned.radii, binned), level)
    # A limit just above zero comes from the prior, not from the counts.
    lower[may_be_empty(binned) | (lower < curve.estimate / 10)] = 0
    rows = [curve.estimate, lower, upper]
    values = _interpolated(grid, binned, binned.radii, rows)
    values[0, grid > binned.cells[-1] * binned.histogram.length * (1 + 1e-12)] = 0
    return values


def _cumulative_on(grid: Array, binned: CutCounts, density: SizeCurve, level: float) -> Array:
    below = density.cumulative(binned.widths)
    inside = _trusted(binned.cells, binned)
    lower, upper = below.band(inside, level)
    # As much again as the last cells hold may lie beyond them.
    heaped = np.append(may_be_empty(binned), True)
    lower *= below.estimate[heaped][0]
    upper[heaped] = 1
    # The truth rises, so a limit holds beyond its own radius too.
    lower = np.maximum.accumulate(np.where(inside, lower, 0))
    upper[inside] = np.minimum.accumulate(upper[inside][::-1])[::-1]
    return _interpolated(grid, binned, binned.cells, [below.estimate, lower, upper.clip(max=1)])


def _trusted(radii: Array, binned: CutCounts, length: float = 1) -> Array:
    low, high = binned.histogram.trusted
    return (radii >= low * length) & (radii <= high * length)


def _interpolated(grid: Array, binned: CutCounts, radii: Array, rows: list[Array]) -> Array:
    length = binned.histogram.length
    values = np.array([np.interp(grid / length, radii, row) for row in rows])
    values[1:, ~_trusted(grid, binned, length)] = np.nan
    return values


def banded(name: str, prefix: str, values: Array, level: float, units: str | None) -> Variables:
    """A curve and its limits, whose names start with `prefix`."""
    meaning, power = CURVES[name]
    variables = {name: ("radius", values[0], described(meaning, units, power))}
    for side, row in zip(("lower", "upper"), values[1:], strict=True):
        long_name = f"{side} limit of the simultaneous {100 * level:g}% band for {name}"
        variables[prefix + side] = ("radius", row, described(long_name, units, power))
    return variables


def _figures(
    binned: CutCounts,
    intensity: SizeCurve,
    sizes: dict[str, dict[str, quantities.Quantity]],
    doubt: float,
    units: str | None,
) -> Variables:
    variables: Variables = {}

    def add(name: str, figure: quantities.Quantity, scale: float, meaning: str, power: int) -> None:
        variables[name] = ((), figure.value * scale, described(meaning, units, power))
        about: dict[str, Any] = described(f"standard error of {name}", units, power)
        if figure.shape_error:
            about["shape_part"] = abs(figure.shape_error) * scale
        if figure.tail_error:
            about["tail_part"] = figure.tail_error * scale
        variables[f"{name}_stderr"] = ((), figure.stderr * scale, about)

    cuts, length = binned.histogram.cuts, binned.histogram.length
    volume, surface, intercept = quantities.totals(cuts, binned.shape, doubt)
    if cuts.extent is not None:
        number = quantities.weighted_sum(intensity, binned.widths)
        add("N_V", number, binned.unit * length / cuts.extent, "particles per unit volume", -3)
        add("V_V", volume, 1 / cuts.extent, "volume fraction", 0)
        add("S_V", surface, 1 / cuts.extent, "surface per unit volume", -1)
    for prefix, figures in sizes.items():
        for name, radius in figures.items():
            meaning = _MEANINGS.get(name, f"diameter above {name[1:]}%")
            add(prefix + name, radius, 2 * length, f"{meaning} by {_WEIGHTINGS[prefix][1]}", 1)
    add("mean_intercept", intercept, 1, "mean chord length", 1)
    if mm := millimetres(units):
        add("grain_size", quantities.grain_size(intercept, mm), 1, "ASTM E112 grain size", 0)
    return variables


def dataset(
    variables: Variables,
    grid: Array,
    cuts: Cuts,
    level: float,
    band_range: tuple[float, float],
    units: str | None,
) -> xr.Dataset:
    attrs = {
        "probe": cuts.probe.cuts,
        "observations": cuts.count,
        "level": level,
        "band_range": np.array(band_range),
    }
    if cuts.extent is not None:
        attrs[cuts.probe.extent] = cuts.extent
    typed = {
        name: (dims, _narrowed(np.asarray(values), cuts.dtype), about)
        for name, (dims, values, about) in variables.items()
    }
    radius = ("radius", grid, described("particle radius", units, 1))
    return xr.Dataset(typed, {"radius": radius}, attrs)


def _narrowed(values: Array, dtype: np.dtype[Any]) -> Array:
    """A copy in `dtype`, unless out of its range, as a length to the power −4 can be."""
    peak = np.nanmax(np.abs(values), initial=0)
    return values.astype(dtype if peak == 0 or 1e-30 < peak < 1e30 else float)


def by_diameter(fit: xr.Dataset) -> xr.Dataset:
    """The same result along `diameter`, with densities per unit diameter.

    Parameters
    ----------
    fit : xarray.Dataset
        A result of unfolding, along `radius`.

    Returns
    -------
    xarray.Dataset
        ``attrs["band_range"]`` is in diameters too.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> spheres = sk.datasets.random_spheres(np.random.default_rng(0).gamma(16, 0.5, 5000))
    >>> fit = sk.stereology.unfold_sections(radii=spheres.sections()[0])
    >>> sk.stereology.by_diameter(fit).density.dims
    ('diameter',)
    """
    check_fit(fit)
    if "radius" not in fit.dims:
        raise ValueError(f"fit lies along {list(fit.dims)}; give a result along 'radius'")
    result = fit.copy(deep=True).rename(radius="diameter")
    result["diameter"] = ("diameter", 2 * fit.radius.values, dict(fit.radius.attrs))
    for name, variable in result.variables.items():
        if name in result.data_vars and variable.ndim and "cdf" not in str(name):
            variable.values /= 2
        if meaning := variable.attrs.get("long_name"):
            variable.attrs["long_name"] = meaning.replace("radius", "diameter")
    return result.assign_attrs(band_range=2 * fit.attrs["band_range"])


def check_fit(fit: object, name: str = "fit") -> None:
    if not isinstance(fit, xr.Dataset):
        raise TypeError(
            f"{name} is a {type(fit).__name__}; give the Dataset that unfolding returns"
        )


def summary(fit: xr.Dataset) -> pd.DataFrame:
    """The single figures of a result, as a table.

    Parameters
    ----------
    fit : xarray.Dataset
        A result of unfolding.

    Returns
    -------
    pandas.DataFrame
        A row for each quantity, with its `value`, `stderr`, `units` and `meaning`.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> spheres = sk.datasets.random_spheres(np.random.default_rng(0).gamma(16, 0.5, 5000))
    >>> radii, area = spheres.sections()
    >>> fit = sk.stereology.unfold_sections(radii=radii, section_area=area)
    >>> round(float(sk.stereology.summary(fit).loc["V_V", "value"]), 1)
    0.1
    """
    check_fit(fit)
    rows = [
        (name, float(v), float(fit[f"{name}_stderr"]), v.attrs.get("units", ""), v.long_name)
        for name, v in fit.items()
        if f"{name}_stderr" in fit
    ]
    table = pd.DataFrame(rows, columns=["quantity", "value", "stderr", "units", "meaning"])
    return table.set_index("quantity")
