"""The differences between two specimens."""

import numpy as np
import xarray as xr
from scipy.special import ndtri

from .._core.options import checked_level
from .results import check_fit
from .units import millimetres


def compare(fit_a: xr.Dataset, fit_b: xr.Dataset, *, level: float = 0.95) -> xr.Dataset:
    """Whether two specimens differ in D50, volume D50 or grain size, and by how much.

    Parameters
    ----------
    fit_a, fit_b : xarray.Dataset
        Results of unfolding separate specimens. Lengths are given in the unit of the first.
    level : float
        The probability that all three intervals hold at once.

    Returns
    -------
    xarray.Dataset
        Along `quantity` (`D50`, `volume_D50` and `grain_size`, or `mean_intercept` where there
        is no unit of length): the values `a` and `b`, their `difference` b − a with its `stderr`
        and its interval `lower` to `upper`, and whether that excludes zero, `significant`.
        The coordinate `unit` has each quantity's unit.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> radii = np.random.default_rng(0).gamma(16, 0.5, (2, 10_000)) * [[1], [1.1]]
    >>> sections = [sk.datasets.random_spheres(r).sections()[0] for r in radii]
    >>> a, b = (sk.stereology.unfold_sections(radii=x, units="um") for x in sections)
    >>> sk.stereology.compare(a, b).significant.values
    array([ True,  True,  True])
    """
    level = checked_level(level)
    _check_comparable(fit_a, fit_b)
    names = ["D50", "volume_D50", "grain_size" if "grain_size" in fit_a else "mean_intercept"]
    scales = np.where(np.equal(names, "grain_size"), 1, unit_ratio(fit_b, fit_a))
    # An error in the law of a shape moves both specimens alike.
    same_law = fit_a.attrs.get("shape") == fit_b.attrs.get("shape")
    a, a_error, a_shape = _figures(fit_a, names)
    b, b_error, b_shape = _figures(fit_b, names) * scales
    stderr = np.sqrt(a_error**2 + b_error**2 - 2 * same_law * a_shape * b_shape)
    reach = stderr * ndtri((1 + level ** (1 / len(names))) / 2)  # Šidák's inequality
    interval = f"limit of the simultaneous {100 * level:g}% interval"
    variables = {
        "a": (a, "first specimen"),
        "b": (b, "second specimen"),
        "difference": (b - a, "second specimen less the first"),
        "stderr": (stderr, "standard error of the difference"),
        "lower": (b - a - reach, f"lower {interval}"),
        "upper": (b - a + reach, f"upper {interval}"),
        "significant": (np.abs(b - a) > reach, "whether the interval excludes zero"),
    }
    return xr.Dataset(
        {name: ("quantity", v, {"long_name": about}) for name, (v, about) in variables.items()},
        {"quantity": names, "unit": ("quantity", [fit_a[k].attrs.get("units", "") for k in names])},
        {"level": level},
    )


def unit_ratio(fit: xr.Dataset, reference: xr.Dataset) -> float:
    """What to multiply the lengths of `fit` by, to have them in the unit of `reference`."""
    units = [each[each["density"].dims[0]].attrs.get("units") for each in (fit, reference)]
    one, other = map(millimetres, units)
    if units[0] != units[1] and not (one and other):
        raise ValueError(
            f"the specimens' units are {units[1]!r} and {units[0]!r}; unfold both with units="
        )
    return one / other if one and other else 1.0


def _check_comparable(fit_a: xr.Dataset, fit_b: xr.Dataset) -> None:
    for name, fit in (("fit_a", fit_a), ("fit_b", fit_b)):
        check_fit(fit, name)
        if "D50_stderr" not in fit:
            raise ValueError(
                f"{name} has no D50_stderr; give a result of unfold_sections, unfold_chords or "
                "unfold_image"
            )
    shapes = [fit.attrs.get("shape", "sphere") for fit in (fit_a, fit_b)]
    chosen = any(fit.attrs.get("shape_basis", "given") != "given" for fit in (fit_a, fit_b))
    if shapes[0] != shapes[1] and chosen:
        raise ValueError(
            f"the specimens were taken for {shapes[0]}s and for {shapes[1]}s, which alone would "
            "make them differ; unfold both with shape="
        )


def _figures(fit: xr.Dataset, names: list[str]) -> np.ndarray:
    """Rows of values, standard errors, and the part of those that is due to the shape's law.

    The allowance for an unseen tail is left out: equal specimens lack the same tail.
    """
    errors = [fit[f"{name}_stderr"] for name in names]
    parts = [error.attrs.get("shape_part", 0) for error in errors]
    squares = [float(error) ** 2 - error.attrs.get("tail_part", 0) ** 2 for error in errors]
    return np.array([[fit[name] for name in names], np.sqrt(squares), parts], float)
