"""The bandwidth that a selector chooses."""

from collections.abc import Hashable

import pandas as pd

from .._core.axes import Width
from .arguments import CrsLike, Points, WindowLike
from .bandwidth.selectors import SELECTORS, selector_named, trials_of
from .bandwidth.smoothing import compact
from .inputs.patterns import read_pattern
from .inputs.study import Study


def intensity_bandwidth(
    points: Points,
    method: str = "auto",
    *,
    window: WindowLike | None = None,
    adaptive: bool | None = None,
    crs: CrsLike | None = None,
    x: Hashable = "x",
    y: Hashable | None = "y",
    z: Hashable | None = None,
    time: Hashable | None = None,
    points_crs: CrsLike | None = None,
) -> Width | list[Width]:
    """The bandwidth that a selector chooses for `intensity`. Dask-backed points are computed.

    Parameters
    ----------
    points, window, adaptive, crs, x, y, z, time, points_crs
        As for `intensity`.
    method : {"auto", "cvl", "likelihood", "diggle", "scott"}

    Returns
    -------
    float or list
        A standard deviation, or one for each axis, to pass on as `bandwidth`.

    Examples
    --------
    >>> import numpy as np, spatialkernel as sk
    >>> points = np.random.default_rng(0).normal(size=(4096, 2))
    >>> np.round(sk.intensity_bandwidth(points, "scott"), 2).tolist()
    [0.25, 0.25]
    """
    study = Study(
        read_pattern(points, {"x": x, "y": y, "z": z, "time": time}, points_crs), window, crs
    )
    deviations = selector_named(method, SELECTORS, "method")(trials_of(study, adaptive)).deviations
    if not any(study.space.dates):
        return compact(deviations)
    kinds = zip(deviations.tolist(), study.space.dates, strict=True)
    widths = [pd.Timedelta(seconds=width) if is_date else width for width, is_date in kinds]
    return widths if len(widths) > 1 else widths[0]
