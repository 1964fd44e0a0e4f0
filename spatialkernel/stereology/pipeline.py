"""The steps that every unfolding takes, from cuts to a labelled result."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from .._core.arrays import Array
from .._core.options import checked_level, positive
from .band import uncertain_intensity
from .binning import size_histogram
from .classes import checked_classes, class_quantiles
from .cuts import Cuts, checked_grid, checked_numbers, checked_sizes
from .probes import LINE, PLANE
from .results import unfolded
from .shapes import ShapeEvidence, shaped_estimate, warn_of_other_shapes
from .units import checked_units

_THREADS = ThreadpoolController()
_TO_RADIUS: dict[str, Callable[[Array], Array]] = {
    "lengths": lambda length: length / 2,
    "diameters": lambda diameter: diameter / 2,
    "areas": lambda area: np.sqrt(area / np.pi),
    "radii": np.asarray,
}


def unfold(
    cuts: Cuts, evidence: ShapeEvidence, radius: ArrayLike | None, level: float, units: str | None
) -> xr.Dataset:
    grid = None if radius is None else checked_grid(radius)
    level, units = checked_level(level), checked_units(units)
    # The matrices are small: waking threads costs more than it saves.
    with _THREADS.limit(limits=1):
        shaped = shaped_estimate(size_histogram(cuts), evidence)
        binned = shaped.binned
        intensity = uncertain_intensity(binned, shaped.estimate)
        fit = unfolded(shaped, intensity, grid, level, units)
    warn_of_other_shapes(cuts, evidence, binned.shape)
    return fit.assign_attrs(shape=binned.shape, shape_basis=shaped.basis)


def listed_cuts(
    name: str, values: ArrayLike, counts: ArrayLike | None, extent: float | None
) -> Cuts:
    """The cuts in a list of sizes or of classes. `name` says what the sizes are."""
    probe = LINE if name == "lengths" else PLANE
    extent = None if extent is None else positive(probe.extent, extent)
    if counts is None:
        sizes, dtype = checked_sizes(name, values)
        return Cuts(probe, _TO_RADIUS[name](sizes), extent, dtype)
    sizes, dtype = checked_numbers(name, values)
    edges, numbers = checked_classes(name, sizes, counts)
    edges = _TO_RADIUS[name](edges)
    sizes, weights = class_quantiles(edges, numbers)
    return Cuts(probe, sizes, extent, dtype, weights, classes=(edges, numbers))
