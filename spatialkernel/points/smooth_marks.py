"""The local mean of a number measured at the points."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array
from .._core.axes import Width
from .._core.chunks.parts import Parts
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
from .bandwidth.selectors import MARK_SELECTORS
from .bandwidth.smoothing import choose_smoothing, is_chosen
from .blocks import PointBlock
from .estimators import FAINTEST, UNSQUARED, Estimator, KernelSums, Tally, Term
from .evaluation import evaluate
from .inputs.patterns import read_pattern
from .inputs.study import Study
from .labels import with_stderr
from .layout import Layout

_GLANCE = 4  # blocks in which to look for a typical mark


def smooth_marks(
    points: Points,
    mark: Column,
    bandwidth: AxisWidths = "cv",
    *,
    fwhm: AxisWidths | None = None,
    window: WindowLike | None = None,
    resolution: AxisWidths | None = None,
    like: Raster | None = None,
    at: Points | str | None = None,
    edge: Edge = "uniform",
    weights: Column | None = None,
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
    """The kernel-weighted mean of a number measured at the points, with its standard error.

    Options that are not described here, and what dask-backed points compute, are as for
    `intensity`.

    Parameters
    ----------
    mark : column name or array
    bandwidth : "cv", or as for `intensity`
        "cv" chooses the width that best predicts each mark from those at other locations.

    Returns
    -------
    Dataset
        ``estimate`` and ``stderr``; NaN outside the window, and far from every point. The error is
        also NaN where one point has nearly all the weight.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> points = np.random.default_rng(0).random((5000, 2))
    >>> fit = sk.smooth_marks(points, 10 * points[:, 0], 0.03, at=[(0.5, 0.5)])
    >>> round(fit.estimate.item())
    5
    """
    check_choice("edge", edge, Edge)
    if mark is None:
        raise TypeError("mark=None; name a column of numbers, or give an array")
    axes = {"x": x, "y": y, "z": z, "time": time, "period": period}
    pattern = read_pattern(points, axes, points_crs, weight=weights, mark=mark)
    needs_extent = is_chosen(bandwidth, fwhm) or (like is None and at is None)
    study = Study(pattern, window, crs, like, needs_extent)
    layout = Layout(study, resolution=resolution, at=at, chunks=chunks, leave_one_out=leave_one_out)
    smoothing = choose_smoothing(
        study, bandwidth, fwhm=fwhm, kernel=kernel, selectors=MARK_SELECTORS
    )
    offset = _centre_marks(study)
    terms = [Term(smoothing.kernel, powers=3), Term(smoothing.kernel, is_squared=True)]
    # The uniform correction cancels in a ratio.
    estimator = _LocalMean(terms, edge if edge == "diggle" else None, ("estimate", "stderr"))
    fields = {name: maps[0] for name, maps in evaluate(estimator, smoothing, layout).items()}
    fields["estimate"] = fields["estimate"].copy(
        data=(fields["estimate"].data + offset).astype(study.dtype)
    )
    name = f"local mean of {mark if isinstance(mark, str) else 'the mark'}"
    attrs = {"edge": edge or "none", "long_name": name, "units": pattern.units["mark"]}
    return with_stderr(fields, smoothing.attrs | layout.attrs | attrs)


def _centre_marks(study: Study) -> Any:
    """Take a typical mark from all, so that their squares keep the variance; and return it."""
    read = study.pattern.blocks.again()
    typical = Parts(read.items[:_GLANCE], read.graph).map(_typical_mark).fold(_first_known, _GLANCE)
    study.blocks = study.blocks.map(_less, typical)
    return (typical.to_array(((1,),), float) if typical.is_lazy else typical.value())[0]


def _typical_mark(block: PointBlock) -> Array:
    marks = block.columns["mark"]
    return np.array([np.median(marks[:: len(marks) // 1000 + 1]) if len(marks) else np.nan])


def _first_known(values: list[Array]) -> Array:
    return next((value for value in values if not np.isnan(value)), np.zeros(1))


def _less(block: PointBlock, offset: Array) -> PointBlock:
    return block.with_column("mark", block.columns["mark"] - offset)


class _LocalMean(Estimator):
    def formula(self, sums: KernelSums, tally: Tally, category: int) -> dict[str, Array]:
        total, first, second = sums.plain()
        peak = self.terms[0].kernel.height * np.abs(tally.squares / tally.totals)  # of one point
        total[total <= FAINTEST * peak] = np.nan
        mean = first / total
        # 1 over the effective number of points
        concentration = np.maximum(sums.squared()[0] / total, UNSQUARED * peak) / total
        concentration[concentration > 0.99] = np.nan
        variance = np.maximum(second / total - mean**2, 0) / (1 - concentration)
        return {"estimate": mean, "stderr": np.sqrt(variance * concentration)}
