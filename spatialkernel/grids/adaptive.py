"""RODEO: local linear regression with a bandwidth chosen for each cell and dimension."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Literal

import numpy as np
import xarray as xr

from .._labels.axes import Dims, Widths, listed, widths_along
from .._numerics.regression.ladder import EXACT, FAST, Ladder
from . import regression_setup as setup
from .regression_job import Regression

PRECISIONS = {"pooled": FAST, "pointwise": EXACT}

# Default widths in cells, by the number of dimensions: (along time, along the others).
_WIDEST = {1: (256, 256), 2: (128, 32), 3: (16, 8)}
_NARROWEST = 0.25
_MAX_RUNGS = 20


def rodeo(
    data: xr.DataArray | xr.Dataset,
    dim: Dims = None,
    *,
    noise: setup.Noise = None,
    slope: Dims = None,
    min_bandwidth: Widths | None = None,
    max_bandwidth: Widths | None = None,
    rule: Literal["pooled", "pointwise"] = "pooled",
    level: float = 0.95,
    fill_gaps: bool = False,
    noise_dim: Hashable | None = None,
    correlation: setup.Correlations = None,
) -> xr.Dataset:
    """Smooth heavily where the data are plain and lightly where they have structure.

    Each cell gets a local linear fit under a Gaussian kernel. Its widths start wide, and shrink
    while that changes the fit by more than the noise explains.

    Parameters
    ----------
    data
        Values on a grid, in memory or lazy. A Dataset's variables are fitted one by one, and the
        names of their results are prefixed with theirs.
    dim
        One to three dimensions to smooth along. Default: all that are not labelled by strings.
    noise
        None to estimate it locally, its standard deviation (a number or an array), or "poisson".
    slope
        Dimensions along which to give the slope too; per second along time.
    min_bandwidth, max_bandwidth
        Limits on the Gaussian's standard deviation, in coordinate units, for all dimensions or by
        dimension. Default: a quarter of a cell, and in two dimensions 64 cells of time and 32 others.
    rule
        "pooled" averages the evidence over a neighbourhood. "pointwise" is the published test,
        which is slower and leaves speckle beside edges.
    level
        The coverage of the pointwise intervals, which allow for smoothing bias.
    fill_gaps
        Whether to estimate missing cells too, within four of the widest widths of data.
    noise_dim
        A dimension along which the noise is independent. Default: time, or else the least
        correlated one.
    correlation
        By dimension, the noise's correlation at lags 1, 2, ... It is otherwise estimated with the
        noise, and taken as zero when the noise is given.

    Returns
    -------
    Dataset
        `estimate`, `stderr`, `lower`, `upper`, `noise` and `bandwidth_<dim>`; for each slope
        `slope_<dim>`, `slope_<dim>_stderr`, `slope_<dim>_lower` and `slope_<dim>_upper`.

    Examples
    --------
    >>> import spatialkernel as sk
    >>> scene = sk.datasets.curtain(400, 150)
    >>> fit = scene.signal.kernel.rodeo(slope="range")
    >>> bool((fit.estimate - scene.truth).std() < (scene.signal - scene.truth).std() / 2)
    True
    """

    def fit(array: xr.DataArray) -> xr.Dataset:
        problem = setup.Problem.of(array, dim, slope)
        model, extra = problem.noise(setup.for_variable(noise, array), noise_dim, correlation)
        outputs = problem.outputs()
        job = Regression(
            ladders(problem, min_bandwidth, max_bandwidth, rule),
            model,
            rule,
            list(outputs.values()),
            level=setup.check_level(level),
            fill_gaps=fill_gaps,
        )
        attrs = setup.settings("rodeo", problem, job, rule=rule)
        return problem.dataset(list(outputs), job, extra, attrs)

    if isinstance(data, xr.Dataset):
        return setup.over_variables(data, listed(dim) + listed(slope), fit)
    return fit(data)


def ladders(
    problem: setup.Problem, narrowest: Widths | None, widest: Widths | None, rule: str
) -> list[Ladder]:
    """Along each axis, widths that halve, or nearly, from the widest to the narrowest."""
    if rule not in PRECISIONS:
        raise ValueError(f"rule={rule!r} is unknown; choose from {list(PRECISIONS)}")
    read = partial(widths_along, problem.data, problem.axes)
    lows = {} if narrowest is None else read(narrowest, "min_bandwidth")
    highs = {} if widest is None else read(widest, "max_bandwidth")
    count = max(sum(len(axis.positions) > 1 for axis in problem.axes), 1)
    found = []
    for axis in problem.axes:
        cell = setup.spacing(axis)
        high = highs.get(axis.dim) or max(
            _WIDEST[count][not setup.is_time(axis)] * cell, lows.get(axis.dim, 0)
        )
        low = lows.get(axis.dim, min(_NARROWEST * cell, high))
        if not 1 <= high / low <= 2 ** (_MAX_RUNGS - 1):
            raise ValueError(
                f"along {axis.dim!r}, max_bandwidth ({high:g}) must be 1 to "
                f"{2 ** (_MAX_RUNGS - 1)} times min_bandwidth ({low:g})"
            )
        rungs = math.ceil(math.log2(high / low) - 1e-3) + 1
        found.append(setup.ladder(axis, np.geomspace(high, low, rungs).tolist(), PRECISIONS[rule]))
    return found
