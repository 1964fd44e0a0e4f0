"""Single figures, each with its standard error."""

import numpy as np

from .band import Curve
from .probes import Floats
from .sample import Sample

Figure = tuple[float, float]


def totals(sample: Sample) -> tuple[Figure, Figure, Figure]:
    """V_V and S_V times the probe's extent, and the mean intercept: sums that need no unfolding."""
    probe, (sums, covariance) = sample.probe, sample.power_sums
    powers = [3 - probe.power, 2 - probe.power]
    relative = (covariance / np.outer(sums, sums))[np.ix_(powers, powers)]
    sums = sums[powers] * [probe.volume_factor, probe.surface_factor]
    volume, surface = zip(sums, sums * np.sqrt(relative.diagonal()), strict=True)
    intercept = 4 * sums[0] / sums[1]
    variance = max(relative.trace() - 2 * relative[0, 1], 0)
    return volume, surface, (intercept, intercept * np.sqrt(variance))


def grain_size(intercept: Figure, millimetres: float) -> Figure:
    """The ASTM E112 grain size number for a mean intercept."""
    mean, stderr = intercept
    return -6.643856 * np.log10(mean * millimetres) - 3.288, 6.643856 / np.log(10) * stderr / mean


def cumulative(density: Curve, cells: Floats) -> Floats:
    """The share below each edge of the cells."""
    shares = np.append(0, np.cumsum(density.estimate * np.diff(cells)))
    return shares / shares[-1]


def quantile(density: Curve, cells: Floats, share: float) -> Figure:
    """The radius below which `share` lies. Its error is the cumulative curve's over a slope."""
    below = cumulative(density, cells)
    radius = float(np.interp(share, below, cells))
    error = density.stderr(np.clip(radius - cells[:-1], 0, np.diff(cells)))
    low, high = np.interp([share - error, share + error], below, cells)
    slope = density.estimate[np.searchsorted(cells, radius) - 1]
    return radius, min((high - low) / 2, error / slope)
