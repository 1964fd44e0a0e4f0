"""A selector's criterion against the bandwidth."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .arguments import Column, CrsLike, Points, WindowLike
from .bandwidth.selectors import MARK_SELECTORS, SELECTORS, selector_named, trials_of
from .inputs.patterns import read_pattern
from .inputs.study import Study
from .labels import labelled


def intensity_criterion(
    points: Points,
    method: str = "auto",
    *,
    bandwidths: ArrayLike | None = None,
    window: WindowLike | None = None,
    mark: Column | None = None,
    adaptive: bool | None = None,
    crs: CrsLike | None = None,
    x: Hashable = "x",
    y: Hashable | None = "y",
    z: Hashable | None = None,
    time: Hashable | None = None,
    points_crs: CrsLike | None = None,
) -> xr.DataArray:
    """A selector's criterion against the bandwidth, for `plot.criterion`. This computes.

    Parameters
    ----------
    points, window, adaptive, crs, x, y, z, time, points_crs
        As for `intensity`.
    method : {"auto", "cvl", "likelihood", "diggle", "scott", "cv"}
        The bandwidth chosen is the curve's root for "cvl", its maximum for "auto" and
        "likelihood", and otherwise its minimum.
    bandwidths : array, optional
        The widths to try, along the first axis; by default, a range around the chosen one.
    mark : column name or array, optional
        For "cv", the selector of `smooth_marks`.

    Returns
    -------
    DataArray
        Along ``bandwidth``. ``attrs["bandwidth"]`` is the chosen width along the first axis.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> curve = sk.intensity_criterion(np.random.default_rng(0).random((500, 2)), "cvl")
    >>> bool(curve[0] < 0 < curve[-1])
    True
    """
    pattern = read_pattern(points, {"x": x, "y": y, "z": z, "time": time}, points_crs, mark=mark)
    study = Study(pattern, window, crs)
    if bandwidths is not None:
        bandwidths = np.ravel(bandwidths).astype(float)
        if not (np.isfinite(bandwidths) & (bandwidths > 0)).all():
            raise ValueError(f"bandwidths={bandwidths.tolist()} must be positive and finite")
    select = selector_named(method, SELECTORS if mark is None else MARK_SELECTORS, "method")
    choice = select(trials_of(study, adaptive))
    widths = choice.widths if bandwidths is None else bandwidths
    unit = study.space.units[0]
    coords = {"bandwidth": ("bandwidth", widths, {"units": unit} if unit else {})}
    curve = xr.DataArray([choice.criterion(width) for width in widths], coords, "bandwidth")
    attrs = {"long_name": choice.long_name, "bandwidth": float(choice.deviations[0])}
    return labelled(curve, "criterion", attrs | {"bandwidth_selector": method})
