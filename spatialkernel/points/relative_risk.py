"""The relative risk of two point patterns."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import erfc

from .._core.arrays import Array
from .._core.axes import Width
from .._core.options import checked_level
from .arguments import (
    AxisWidths,
    ChunkSizes,
    Column,
    CrsLike,
    Edge,
    KernelName,
    Points,
    Raster,
    WindowLike,
    check_choice,
)
from .bandwidth.risk import RISK_SELECTORS
from .bandwidth.smoothing import Smoothing, choose_smoothing, is_chosen
from .estimators import FAINTEST, UNSQUARED, Estimator, KernelSums, Tally, Term
from .evaluation import evaluate
from .inputs.patterns import Pattern, has_column, labelled_union, read_pattern
from .inputs.study import Study, projected
from .labels import labelled, with_stderr
from .layout import Layout
from .significance import TESTED_REACH, critical_score, effective_size, signed_root

# A width that was chosen by the labels is like the best of this many independent tests.
WIDTHS_TRIED = 3
# With these second-order terms, a ratio of small counts and its logarithm are within three errors
# of the truth as often as a normal estimate is.
SKEW, LOG_SKEW = 7, 2


def relative_risk(
    cases: Points,
    controls: Points,
    bandwidth: AxisWidths = "auto",
    *,
    fwhm: AxisWidths | None = None,
    window: WindowLike | None = None,
    resolution: AxisWidths | None = None,
    like: Raster | None = None,
    at: Points | str | None = None,
    edge: Edge = "uniform",
    weights: Hashable | tuple[Column | None, Column | None] | Mapping[str, Column] | None = None,
    normalize: bool = True,
    log: bool = False,
    level: float | None = 0.95,
    adaptive: bool | None = None,
    kernel: KernelName = "gaussian",
    crs: CrsLike | None = None,
    chunks: ChunkSizes | None = None,
    leave_one_out: bool = False,
    x: Hashable = "x",
    y: Hashable | None = "y",
    z: Hashable | None = None,
    time: Hashable | None = None,
    period: Width | Mapping[str, Width] | None = None,
    points_crs: CrsLike | None = None,
) -> xr.Dataset:
    """The density of cases over the density of controls, and where that is more than chance.

    Both patterns get the same kernels. Options that are not described here, and what dask-backed
    points compute, are as for `intensity`.

    Parameters
    ----------
    cases, controls : points, as for `intensity`
        They may have different CRSs. ``at="points"`` gives the cases, then the controls.
    bandwidth : as for `intensity`
        "auto" chooses the width, and whether to adapt it, that best tells left-out cases from
        controls. The other selectors look at the two patterns as one.
    weights : column name, pair or mapping, optional
        A column of either table or of both; or a column, an array or None for each of them, as a
        pair or under "cases" and "controls".
    normalize : bool
        If true, 1 is the overall risk. If false, the result is the number of cases per control.
    log : bool
        Give the natural logarithm, whose errors are nearer to normal.
    level : float or None
        The chance that nothing on the whole map is ``significant`` if the labels are random. None
        leaves that variable out, and saves a pass over the points.

    Returns
    -------
    Dataset
        ``estimate`` and ``stderr`` are NaN outside the window, and far from every control.
        ``p_value`` is two-sided, for each cell by itself. ``significant`` is 1 where the risk is
        high, -1 where it is low, and otherwise 0.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> controls = np.random.default_rng(0).random((20000, 2))
    >>> cases = controls[controls[:, 0] < 0.5]
    >>> risk = sk.relative_risk(cases, controls, 0.05, at=[(0.1, 0.5), (0.9, 0.5)])
    >>> risk.estimate.values.round(1).tolist()
    [2.0, 0.0]
    """
    check_choice("edge", edge, Edge)
    level = None if level is None else checked_level(level)
    axes = {"x": x, "y": y, "z": z, "time": time, "period": period}
    pattern = _read_both(cases, controls, axes, points_crs, weights)
    needs_extent = is_chosen(bandwidth, fwhm) or (like is None and at is None)
    study = Study(pattern, window, crs, like, needs_extent)
    layout = Layout(study, resolution=resolution, at=at, chunks=chunks, leave_one_out=leave_one_out)
    smoothing = choose_smoothing(
        study, bandwidth, fwhm=fwhm, kernel=kernel, adaptive=adaptive, selectors=RISK_SELECTORS
    )
    estimator = _estimator(smoothing, edge, "weight" in pattern.units, normalize, log)
    fields = {name: maps[0] for name, maps in evaluate(estimator, smoothing, layout).items()}
    name = ("log " if log else "") + ("relative risk" if normalize else "cases per control")
    attrs = smoothing.attrs | layout.attrs | {"edge": edge or "none", "units": "1"}
    risk = with_stderr(fields, attrs | {"long_name": name})
    risk["p_value"] = labelled(
        fields["p_value"], "p_value", attrs | {"long_name": "two-sided p-value"}
    )
    if level is not None:
        signs = _significant(fields["score"], study, smoothing, level)
        attrs |= {"long_name": "significantly high (1) or low (-1) risk", "level": level}
        risk["significant"], risk.attrs["level"] = labelled(signs, "significant", attrs), level
    return risk


def _read_both(
    cases: Any, controls: Any, axes: Mapping[str, Any], crs: Any, weights: Any
) -> Pattern:
    """One pattern, in which the cases have the label 0."""
    sides = zip((cases, controls), _each_weight(weights, cases, controls), strict=True)
    first, second = (read_pattern(points, axes, crs, weight=weight) for points, weight in sides)
    if first.space.dates != second.space.dates:
        raise ValueError(
            f"cases have the axes {first.space.names} and controls {second.space.names}; "
            "give both the same"
        )
    second = replace(second, blocks=projected(second.blocks, second.crs, first.crs))
    return replace(labelled_union([first, second]), crs=first.crs or second.crs)


def _each_weight(weights: Any, cases: Any, controls: Any) -> Sequence[Any]:
    if isinstance(weights, Mapping) and weights.keys() <= {"cases", "controls"}:
        return weights.get("cases"), weights.get("controls")
    if isinstance(weights, tuple | list) and len(weights) == 2:
        return weights
    if not isinstance(weights, str | None):
        raise TypeError(
            f"weights is a {type(weights).__name__}; name a column, or give a pair for the cases "
            "and the controls, such as (None, 'population')"
        )
    found = [weights if has_column(points, weights) else None for points in (cases, controls)]
    return found if any(found) else (weights, weights)


def _tests(smoothing: Smoothing) -> int:
    return WIDTHS_TRIED if smoothing.attrs.get("bandwidth_selector") == "auto" else 1


def _significant(
    scores: xr.DataArray, study: Study, smoothing: Smoothing, level: float
) -> xr.DataArray:
    found = critical_score(study, smoothing.kernel, (1 - level) / _tests(smoothing))
    critical = (found.to_array(((1,),), float) if found.is_lazy else found.value())[0]
    high, low = (sign * scores.data > critical for sign in (1, -1))
    return scores.copy(data=high.astype(scores.dtype) - low)


def _estimator(
    smoothing: Smoothing, edge: Edge, is_weighted: bool, normalize: bool, log: bool
) -> Estimator:
    kinds = [(False, False), (True, False), (True, True)][: 2 + is_weighted]
    terms = [
        Term(kernel, label, rung, is_squared, is_mixed=is_mixed)
        for rung, kernel in smoothing.rungs.items()
        for label in (0, 1)
        for is_squared, is_mixed in kinds
    ]
    correction = edge if edge == "diggle" else None  # the uniform one cancels in a ratio
    variables = ("estimate", "stderr", "p_value", "score")
    return _Risk(
        terms,
        correction,
        variables,
        categories=2,
        normalize=normalize,
        log=log,
        tests=_tests(smoothing),
    )


class _Sides:
    """The sums of the cases (0) and the controls (1), with weights scaled to count points.

    `one` is what a typical point of either side adds to a sum, Σ k² / Σ k.
    """

    def __init__(self, sums: KernelSums, tally: Tally, height: float) -> None:
        units = tally.squares / tally.totals
        self.units, self.sizes, self.height = units, tally.totals / units, height
        self.plain = [sums.plain(k)[0] / units[k] for k in (0, 1)]
        lost = [UNSQUARED * height * side for side in self.plain]
        self.mixed = [np.maximum(sums.mixed(k)[0] / units[k], lost[k]) for k in (0, 1)]
        self.squared = [np.maximum(sums.squared(k)[0] / units[k] ** 2, lost[k]) for k in (0, 1)]
        self.total = self.plain[0] + self.plain[1]
        self.total[self.total <= FAINTEST * height] = np.nan
        self.one = np.minimum((self.mixed[0] + self.mixed[1]) / self.total, self.total)

    def local_weight(self, side: int) -> Array:
        return (self.squared[side] + self.one**2) / (self.mixed[side] + self.one**2)

    def step(self, side: int) -> Array:
        """The variance of a side's sum over its mean. Where it has few points, both sides say."""
        return (self.squared[side] + self.one**2) / (self.plain[side] + self.one)


@dataclass(frozen=True)
class _Risk(Estimator):
    """`score` is the signed root deviance where a cell is near enough to the points to test."""

    normalize: bool = True
    log: bool = False
    tests: int = 1

    def formula(self, sums: KernelSums, tally: Tally, category: int) -> dict[str, Array]:
        sums.clip()
        sides = _Sides(sums, tally, min(term.kernel.height for term in self.terms))
        return self._test(sides) | self._ratio(sides)

    def _test(self, sides: _Sides) -> dict[str, Array]:
        count = sides.sizes.sum()
        overall = sides.sizes[0] / count
        size = effective_size(sides.total, sides.total * sides.one, count)
        if any(term.is_mixed for term in self.terms):  # weights may be heavier here than overall
            size /= (1 - overall) * sides.local_weight(0) + overall * sides.local_weight(1)
        score = signed_root(sides.plain[0] / sides.total, size, overall)
        chance = erfc(np.abs(score) / math.sqrt(2))
        if self.tests > 1:
            chance = -np.expm1(self.tests * np.log1p(-chance))
        is_near = sides.one > sides.height * math.exp(-(TESTED_REACH**2) / 2)
        return {"p_value": chance, "score": score * is_near}

    def _ratio(self, sides: _Sides) -> dict[str, Array]:
        """Poisson errors, widened where few points make the estimate skewed."""
        (cases, controls), steps = sides.plain, [sides.step(0), sides.step(1)]
        for side in sides.plain if self.log else [controls]:
            side[side <= FAINTEST * sides.height] = np.nan
        scale = sides.sizes[1] / sides.sizes[0] if self.normalize else np.divide(*sides.units)
        factor, of_controls = scale / controls, steps[1] / controls
        if self.log:
            variance = sum(v * (1 + LOG_SKEW * v) for v in (steps[0] / cases, of_controls))
            return {"estimate": np.log(cases * factor), "stderr": np.sqrt(variance)}
        shared = cases * of_controls
        variance = cases * (steps[0] + shared) + SKEW * (steps[0] + 2 * shared) ** 2
        return {"estimate": cases * factor, "stderr": np.sqrt(variance) * factor}
