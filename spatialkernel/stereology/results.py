"""The labelled result of an unfolding, and other views of it."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from . import quantities
from .band import Curve
from .binning import Binned
from .probes import Floats
from .sample import Sample
from .units import described, millimetres

# What each curve is, and its power of length.
CURVES = {
    "intensity": ("spheres per unit volume per unit radius", -4),
    "density": ("number density of radius", -1),
    "volume_density": ("volume-weighted density of radius", -1),
}
_MOST_EVEN_STEPS = 2000
_WEIGHTINGS = {"": (0, "number"), "volume_": (3, "volume")}

Variables = dict[str, tuple[Any, ...]]


def unfolded(
    sample: Sample,
    binned: Binned,
    intensity: Curve,
    grid: Floats | None,
    level: float,
    units: str | None,
) -> xr.Dataset:
    """Everything that follows from the intensity, in the user's units."""
    cells = binned.cells * binned.length
    if grid is None:
        steps = max(int(40 * binned.cells[-1]), 200)
        grid = np.linspace(0, cells[-1], steps + 1) if steps <= _MOST_EVEN_STEPS else cells
    densities = {
        prefix: intensity.normalised(binned.radii**power, binned.widths)
        for prefix, (power, _) in _WEIGHTINGS.items()
    }
    variables: Variables = {}
    if sample.extent is not None:
        values = _on_grid(binned, intensity, grid, level) * (binned.unit / sample.extent)
        variables |= banded("intensity", "", values, level, units)
    for prefix, density in densities.items():
        name, values = f"{prefix}density", _on_grid(binned, density, grid, level) / binned.length
        variables |= banded(name, f"{name}_", values, level, units)
        variables[f"{prefix}cdf"] = (
            "radius",
            np.interp(grid, cells, quantities.cumulative(density, binned.cells)),
            described(f"share by {_WEIGHTINGS[prefix][1]} of smaller spheres", units, 0),
        )
    if sample.extent is None:
        variables |= {side: variables[f"density_{side}"] for side in ("lower", "upper")}
    variables |= _figures(sample, binned, intensity, densities, units)
    band_range = (binned.trusted[0] * binned.length, binned.trusted[1] * binned.length)
    return dataset(variables, grid, sample, level, band_range, units)


def _on_grid(binned: Binned, curve: Curve, grid: Floats, level: float) -> Floats:
    """The estimate and its two limits, as rows."""
    radii, (low, high) = binned.radii, binned.trusted
    band = curve.band(binned, level)
    at = grid / binned.length
    values = np.array([np.interp(at, radii, row) for row in (curve.estimate, *band)])
    values[0, at > binned.cells[-1] * (1 + 1e-12)] = 0
    values[1:, (grid < low * binned.length) | (grid > high * binned.length)] = np.nan
    return values


def banded(name: str, prefix: str, values: Floats, level: float, units: str | None) -> Variables:
    """A curve and its limits, whose names start with `prefix`."""
    meaning, power = CURVES[name]
    variables = {name: ("radius", values[0], described(meaning, units, power))}
    for side, row in zip(("lower", "upper"), values[1:], strict=True):
        long_name = f"{side} limit of the simultaneous {100 * level:g}% band for {name}"
        variables[prefix + side] = ("radius", row, described(long_name, units, power))
    return variables


def _figures(
    sample: Sample, binned: Binned, intensity: Curve, densities: dict[str, Curve], units: str | None
) -> Variables:
    variables: Variables = {}

    def add(name: str, figure: quantities.Figure, scale: float, meaning: str, power: int) -> None:
        variables[name] = ((), figure[0] * scale, described(meaning, units, power))
        error = described(f"standard error of {name}", units, power)
        variables[f"{name}_stderr"] = ((), figure[1] * scale, error)

    volume, surface, intercept = quantities.totals(sample)
    if sample.extent is not None:
        number = (float(binned.widths @ intensity.estimate), intensity.stderr(binned.widths))
        scale = binned.unit * binned.length / sample.extent
        add("N_V", number, scale, "spheres per unit volume", -3)
        add("V_V", volume, 1 / sample.extent, "volume fraction", 0)
        add("S_V", surface, 1 / sample.extent, "surface per unit volume", -1)
    for prefix, density in densities.items():
        for percent in (10, 50, 90):
            radius = quantities.quantile(density, binned.cells, percent / 100)
            meaning = f"diameter above {percent}% by {_WEIGHTINGS[prefix][1]}"
            add(f"{prefix}D{percent}", radius, 2 * binned.length, meaning, 1)
    add("mean_intercept", intercept, 1, "mean chord length", 1)
    if mm := millimetres(units):
        add("grain_size", quantities.grain_size(intercept, mm), 1, "ASTM E112 grain size", 0)
    return variables


def dataset(
    variables: Variables,
    grid: Floats,
    sample: Sample,
    level: float,
    band_range: tuple[float, float],
    units: str | None,
) -> xr.Dataset:
    attrs = {
        "probe": sample.probe.cuts,
        "observations": sample.sizes.size,
        "level": level,
        "band_range": np.array(band_range),
    }
    if sample.extent is not None:
        attrs["probe_length" if sample.probe.power == 2 else "section_area"] = sample.extent
    typed = {
        name: (dims, _narrowed(np.asarray(values), sample.dtype), about)
        for name, (dims, values, about) in variables.items()
    }
    radius = ("radius", grid, described("sphere radius", units, 1))
    return xr.Dataset(typed, {"radius": radius}, attrs)


def _narrowed(values: Floats, dtype: np.dtype[Any]) -> Floats:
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
    _check_fit(fit)
    if "radius" not in fit.dims:
        raise ValueError(f"fit lies along {list(fit.dims)}; give a result along 'radius'")
    result = fit.copy(deep=True).rename(radius="diameter")
    result["diameter"] = ("diameter", 2 * fit.radius.values, dict(fit.radius.attrs))
    for name, variable in result.variables.items():
        if name in result.data_vars and variable.ndim and not str(name).endswith("cdf"):
            variable.values /= 2
        if meaning := variable.attrs.get("long_name"):
            variable.attrs["long_name"] = meaning.replace("radius", "diameter")
    return result.assign_attrs(band_range=2 * fit.attrs["band_range"])


def _check_fit(fit: object) -> None:
    if not isinstance(fit, xr.Dataset):
        raise TypeError(f"fit is a {type(fit).__name__}; give the Dataset that unfolding returns")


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
    _check_fit(fit)
    rows = [
        (name, float(v), float(fit[f"{name}_stderr"]), v.attrs.get("units", ""), v.long_name)
        for name, v in fit.items()
        if f"{name}_stderr" in fit
    ]
    table = pd.DataFrame(rows, columns=["quantity", "value", "stderr", "units", "meaning"])
    return table.set_index("quantity")
