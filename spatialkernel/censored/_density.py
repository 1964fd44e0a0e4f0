"""`density`: check the arguments, fit, and label the result."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.options import checked_level
from .bandwidths import BayesBandwidth, fit_density
from .bootstrap import bootstrap_limits, resampled_densities
from .estimate import KernelDensity
from .hazard import fit_hazard
from .inputs import as_floats, life_tables
from .kernels import KERNELS
from .life_table import LifeTable
from .limits import SurvivalLimits, held_to_the_data
from .outputs import default_points, labelled, life_name, stacked

if TYPE_CHECKING:
    from scipy.stats import CensoredData

_GRID_TAIL = 1e-4
_STUDY_END_TIES = 5
_MAX_RESAMPLES = 20_000


def density(
    values: "ArrayLike | CensoredData",
    observed: ArrayLike | None = None,
    *,
    counts: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    by: ArrayLike | None = None,
    at: ArrayLike | None = None,
    kernel: str = "lognormal",
    bandwidth: str | float = "bayes",
    prior: tuple[float, float] | None = None,
    hazard: Literal["likelihood", "ratio"] = "likelihood",
    upper_limit: float | None = None,
    b_lives: Sequence[float] = (1, 10, 50),
    level: float | None = None,
    resamples: int = 1000,
    seed: int = 0,
) -> xr.Dataset:
    """Estimate the density, survival and hazard of positive, right-censored values.

    The kernels live on the positive half-line and carry Kaplan-Meier weights. Lazy inputs are
    computed, since the weights depend on all values.

    Parameters
    ----------
    values : array_like or scipy.stats.CensoredData
        Strengths, lifetimes or other positive values. Missing ones are left out with a warning.
    observed : array_like of bool, optional
        True for an event, false for a right-censored value. By default all are events.
    counts : array_like of int, optional
        The number of units that each value stands for.
    entry : array_like, optional
        The value from which each unit was watched (late entry, or left truncation). Results are
        then for units that last until the earliest entry.
    by : array_like, optional
        A label for each value. Each group is fitted alone, and the result gains a dimension
        with the name of `by`, or ``group``.
    at : array_like, optional
        Where to evaluate. By default 512 round numbers, about even in the logarithm.
    kernel : {"lognormal", "inverse_gaussian"}
    bandwidth : {"bayes", "cv"} or float
        The posterior mean of h at each point, one cross-validated h, or a fixed h. For the
        lognormal kernel h is the **variance** of the logarithm, so 0.01 smooths by about 10%.
        For the inverse Gaussian kernel h has the unit of 1 / value.
    prior : (float, float), optional
        Shape and scale of the inverse gamma prior on h. The default adapts to the sample.
    hazard : {"likelihood", "ratio"}
        By penalised likelihood, with `survival` as exp(−∫ hazard). Or as published: `survival` is
        1 − ∫ density, which runs high in the tail, and the hazard is their ratio, which runs low.
        Only the second depends on `kernel`, `bandwidth` and `prior`.
    upper_limit : float, optional
        The end of the support: no mass lies beyond it, and the estimate is corrected beside it.
        By default there is none, unless five or more values are censored together at the largest
        value, which then marks the end of the study. `numpy.inf` turns that off.
    b_lives : sequence of float
        Percentages failed, at which to give the life as ``b1``, ``b10`` and so on.
    level : float, optional
        Add pointwise two-sided limits at this level, such as 0.95.
    resamples, seed : int
        The size and the seed of the bootstrap that gives the density's limits.

    Returns
    -------
    xarray.Dataset
        Along `value`: `density`, `bandwidth`, `survival`, `hazard`, `kaplan_meier` and `at_risk`;
        and the B-lives, NaN if not reached. With `level` also `lower` and `upper` for the density,
        and `survival_lower`, `b10_upper` and so on. Past the largest value the hazard is NaN,
        and so is the survival if any value is censored. The density integrates to the Kaplan-Meier
        mass, `attrs["mass"]`, which is below 1 when the largest value is censored.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> hours = [12, 19, 25, 31, 38, 44, 52, 60]
    >>> fit = sk.censored.density(hours, [1, 1, 0, 1, 1, 0, 1, 0])
    >>> round(fit.attrs["mass"], 3), round(float(fit.density.integrate("value")), 2)
    (0.775, 0.77)
    """
    name = _kernel_name(kernel)
    _check_bandwidth(bandwidth, prior)
    _check_bootstrap(level, resamples)
    if hazard not in ("likelihood", "ratio"):
        raise ValueError(f"hazard={hazard!r} must be 'likelihood' or 'ratio'")
    percents = _percents(b_lives)
    tables = life_tables(values, observed, counts, entry, by)
    if level is None and not any(table.events.total for table in tables.values()):
        raise ValueError(
            "the values are all censored (observed is false for each), so there is no density; "
            "give level, such as 0.95, for limits of the survival"
        )
    ends = {label: _end(table, upper_limit) for label, table in tables.items()}
    estimates = {
        label: fit_density(table, KERNELS[name], bandwidth, prior, ends[label])
        for label, table in tables.items()
        if table.events.total
    }
    x = _span(list(tables.values()), list(estimates.values())) if at is None else _points(at)
    attrs: dict[str, Any] = {"kernel": name, "bandwidth": bandwidth, "hazard": hazard}
    if level is not None:
        attrs |= {"level": level, "resamples": resamples, "seed": seed}
    fits = {}
    for label, table in tables.items():
        estimate = estimates.get(label)
        found = _smooth_curves(table, estimate, x, hazard, level)
        if estimate and level is not None:
            replicas = resampled_densities(table, estimate, resamples, seed)
            found |= bootstrap_limits(table, replicas, x, level, hazard == "ratio")
        found |= _product_limit(table, x, percents, level)
        settings = attrs | _settings(table, estimate)
        fits[label] = labelled(x, _claimed(found, table, x), values, name == "lognormal", settings)
    return fits[None] if by is None else stacked(fits, by)


def _smooth_curves(
    table: LifeTable, estimate: KernelDensity | None, x: Array, hazard: str, level: float | None
) -> dict[str, Array]:
    if estimate is None:  # no event, so only the survival has an upper limit
        fixed = {"density": 0, "survival": 1, "hazard": 0, "bandwidth": np.nan}
        if level is not None:
            fixed |= {"lower": 0, "upper": np.nan, "hazard_lower": 0, "hazard_upper": np.nan}
        return {name: np.full(x.shape, value, float) for name, value in fixed.items()}
    if hazard == "ratio":
        curves = estimate.curves(x, table.mass)
    else:
        curves = {"density": estimate.density(x, table.mass)} | fit_hazard(table).curves(x, level)
        curves["survival"] = held_to_the_data(curves["survival"], table, x)
    return curves | {"bandwidth": estimate.bandwidth(x)}


def _product_limit(
    table: LifeTable, x: Array, percents: Array, level: float | None
) -> dict[str, Any]:
    lives = {life_name(percent): percent / 100 for percent in percents}
    found: dict[str, Any] = {"kaplan_meier": table.kaplan_meier(x), "at_risk": table.at_risk(x)}
    found |= {name: table.life(share) for name, share in lives.items()}
    if level is not None:
        limits = SurvivalLimits(table, level)
        found |= {"survival_lower": limits.lower(x), "survival_upper": limits.upper(x)}
        for name, share in lives.items():
            found[f"{name}_lower"], found[f"{name}_upper"] = limits.of_life(share)
    return found


def _claimed(found: dict[str, Any], table: LifeTable, x: Array) -> dict[str, Any]:
    """Limits widened to hold their curve; and NaN where no unit was watched."""
    found = dict(found)
    for curve, prefix in (("density", ""), ("survival", "survival_"), ("hazard", "hazard_")):
        if f"{prefix}lower" in found:
            found[f"{prefix}lower"] = np.minimum(found[f"{prefix}lower"], found[curve])
            found[f"{prefix}upper"] = np.maximum(found[f"{prefix}upper"], found[curve])
    early, late = (x < table.start) & (table.start > 0), x > table.last
    # The survival's limits hold past the end, and so does the curve if every unit has failed.
    lasting = {"survival_lower", "survival_upper"}
    lasting |= set() if table.censored.total else {"survival", "kaplan_meier", "lower", "upper"}
    for name in found:
        if name.startswith(("survival", "hazard", "kaplan_meier", "lower", "upper")):
            found[name] = np.where(early if name in lasting else early | late, np.nan, found[name])
    return found


def _kernel_name(kernel: Any) -> str:
    name = str(kernel).lower().replace("-", "_").replace(" ", "_")
    if name not in KERNELS:
        raise ValueError(f"kernel={kernel!r} is unknown; choose from {list(KERNELS)}")
    return name


def _is_between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def _check_bandwidth(bandwidth: Any, prior: Any) -> None:
    is_rule = isinstance(bandwidth, str) and bandwidth in ("bayes", "cv")
    if not (is_rule or _is_between(bandwidth, 0, np.inf)):
        raise ValueError(f"bandwidth={bandwidth!r} must be 'bayes', 'cv' or a positive number")
    if prior is None:
        return
    if bandwidth != "bayes":
        raise ValueError(f"prior has no effect with bandwidth={bandwidth!r}; leave one out")
    shape, scale = prior if np.shape(prior) == (2,) else (None, None)
    if not (_is_between(shape, 0.5, np.inf) and _is_between(scale, 0, np.inf)):
        raise ValueError(f"prior={prior!r} must be (shape, scale), with shape > 0.5 and scale > 0")


def _check_bootstrap(level: Any, resamples: Any) -> None:
    if level is not None:
        checked_level(level)
    if not (isinstance(resamples, Integral) and 20 <= int(resamples) <= _MAX_RESAMPLES):
        raise ValueError(f"resamples={resamples!r} must be a whole number, 20 to {_MAX_RESAMPLES}")


def _percents(b_lives: Sequence[float]) -> Array:
    percents = as_floats(b_lives, "b_lives")
    if not np.all((percents > 0) & (percents < 100)):
        raise ValueError(f"b_lives={b_lives!r} must be percentages between 0 and 100, such as 10")
    return percents


def _end(table: LifeTable, upper_limit: Any) -> float:
    if upper_limit is None:
        stopped = table.censored.total - table.censored.below(np.array(table.last))
        return table.last if stopped >= _STUDY_END_TIES else np.inf
    if not (isinstance(upper_limit, Real) and float(upper_limit) >= table.last):
        raise ValueError(
            f"upper_limit={upper_limit!r} must be a number no less than the largest value, "
            f"{table.last:g}"
        )
    return float(upper_limit)


def _span(tables: list[LifeTable], estimates: list[KernelDensity]) -> Array:
    lasts = [table.last for table in tables]
    ends = [end for estimate in estimates for end in estimate.span(_GRID_TAIL)] or [
        min(lasts) / 100
    ]
    return default_points(min(ends + lasts), max(ends + lasts), lasts)


def _points(at: ArrayLike) -> Array:
    x = as_floats(at, "at").copy()
    if not x.size or not np.isfinite(x).all():
        raise ValueError("at is empty or holds NaN or infinity; give finite values")
    return x


def _settings(table: LifeTable, estimate: KernelDensity | None) -> dict[str, Any]:
    attrs = {"mass": table.mass, "size": table.size, "censored": table.censored.total}
    attrs["last_value"] = table.last
    if table.entries is not None:
        attrs["first_entry"] = table.start
    if estimate and isinstance(estimate.bandwidth, BayesBandwidth):
        attrs |= {"prior_shape": estimate.bandwidth.shape, "prior_scale": estimate.bandwidth.scale}
    if estimate and estimate.end < np.inf:
        attrs["upper_limit"] = float(estimate.end)
    return attrs
