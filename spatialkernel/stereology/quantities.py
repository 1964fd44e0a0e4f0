"""Single figures, each with its standard error."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Array
from .band import SizeCurve, may_be_empty
from .binning import CutCounts
from .cuts import Cuts, Totals
from .laws import cut_laws

# The estimate's own errors leave out the bias of smoothing, which adds about this much to them.
_SMOOTHING_MARGIN = 1.25
_PERCENTS = (10, 50, 90)
_TAIL_CUTS = 20  # the largest particles hit, which show how long the tail is
_MISSED_CUTS = 4.0  # so many of a tail are all missed one time in fifty


@dataclass(frozen=True)
class Quantity:
    """A value, and the errors that sampling and the law of the shape give it."""

    value: float
    sampling_error: float
    shape_error: float = 0.0
    tail_error: float = 0.0  # what particles larger than any cut may add

    @property
    def stderr(self) -> float:
        return math.hypot(self.sampling_error, self.shape_error, self.tail_error)

    def allowing_for(self, rival: "Quantity", chance: float) -> "Quantity":
        """With the error of a mixture, in which another estimate has this chance."""
        other = (rival.value - self.value) ** 2 + rival.stderr**2
        variance = (1 - chance) * self.sampling_error**2 + chance * other
        return replace(self, sampling_error=math.sqrt(variance))

    def carried_to(self, value: float, slope: float) -> "Quantity":
        """A function of this quantity, from its value and derivative."""
        return Quantity(value, abs(slope) * self.sampling_error, slope * self.shape_error)


def totals(cuts: Cuts, shape: str, doubt: float) -> tuple[Quantity, Quantity, Quantity]:
    """V_V and S_V times the probe's extent, and the mean intercept: sums that need no unfolding."""
    sums, of_law = (cuts.totals, 0.0) if cuts.totals else _from_sizes(cuts, shape, doubt)
    (volume, surface), errors = sums.values, np.sqrt(sums.covariance.diagonal())
    relative = sums.covariance / np.outer(sums.values, sums.values)
    intercept = 4 * volume / surface
    spread = np.sqrt(max(relative.trace() - 2 * relative[0, 1], 0))
    return (
        Quantity(volume, errors[0]),
        Quantity(surface, errors[1], surface * of_law),
        Quantity(intercept, intercept * spread, intercept * of_law),
    )


def _from_sizes(cuts: Cuts, shape: str, doubt: float) -> tuple[Totals, float]:
    """The totals, and the relative error of a surface that rests on the shape's law."""
    probe, (sums, covariance) = cuts.probe, cuts.power_sums
    surfaces = {s: [law.surface_factor for law in cut_laws(probe, s)] for s in ("sphere", "grain")}
    factors = np.array([probe.volume_factor, np.mean(surfaces[shape])])
    powers = [3 - probe.power, 2 - probe.power]
    covariance = covariance[np.ix_(powers, powers)] * np.outer(factors, factors)
    apart = np.mean(surfaces["grain"]) - np.mean(surfaces["sphere"])
    error = np.sqrt(np.var(surfaces[shape]) + doubt * apart**2)
    return Totals(sums[powers] * factors, covariance), float(error / factors[1])


def grain_size(intercept: Quantity, millimetres: float) -> Quantity:
    """The ASTM E112 grain size number for a mean intercept."""
    number = -6.643856 * np.log10(intercept.value * millimetres) - 3.288
    return intercept.carried_to(number, -6.643856 / np.log(10) / intercept.value)


def weighted_sum(curve: SizeCurve, weights: Array) -> Quantity:
    error = _SMOOTHING_MARGIN * float(np.linalg.norm(weights @ curve.errors))
    return Quantity(float(weights @ curve.estimate), error, float(weights @ curve.shape_error))


def mean_and_spread(density: SizeCurve, radii: Array, widths: Array) -> tuple[Quantity, Quantity]:
    mean = weighted_sum(density, widths * radii)
    variance = weighted_sum(density, widths * (radii - mean.value) ** 2)
    spread = np.sqrt(variance.value)
    return mean, variance.carried_to(spread, 0.5 / spread)


def quantile(density: SizeCurve, cells: Array, share: float) -> Quantity:
    """The radius below which `share` lies. Its error is the cumulative curve's over a slope."""
    below = np.append(0, np.cumsum(density.estimate * np.diff(cells)))
    radius = float(np.interp(share, below, cells))
    smaller = weighted_sum(density, np.clip(radius - cells[:-1], 0, np.diff(cells)))
    low, high = np.interp([share - smaller.stderr, share + smaller.stderr], below, cells)
    slope = density.estimate[np.searchsorted(cells, radius) - 1]
    return smaller.carried_to(radius, -min((high - low) / 2 / smaller.stderr, 1 / slope))


def sizes(density: SizeCurve, cells: Array) -> dict[str, Quantity]:
    """Percentiles, mean and spread of the radius, under the names that the diameter's have."""
    found = {f"D{percent}": quantile(density, cells, percent / 100) for percent in _PERCENTS}
    mean, spread = mean_and_spread(density, (cells[1:] + cells[:-1]) / 2, np.diff(cells))
    return found | {"mean_diameter": mean, "diameter_sd": spread}


def sizes_by_volume(density: SizeCurve, binned: CutCounts) -> dict[str, Quantity]:
    """The estimate ends at the largest cut, so errors include what a tail beyond it would add."""
    found = sizes(density, binned.cells)
    cells, shares = _with_tail(density, binned)
    radii = (cells[1:] + cells[:-1]) / 2
    percentiles = np.interp(np.divide(_PERCENTS, 100), np.append(0, np.cumsum(shares)), cells)
    longer = *percentiles, shares @ radii, np.sqrt(np.cov(radii, aweights=shares, ddof=0))
    errors = {k: abs(float(value) - found[k].value) for k, value in zip(found, longer, strict=True)}
    # Among the last few cuts, a percentile is placed no more finely than they are.
    heap = binned.cells[:-1][may_be_empty(binned)].min(initial=binned.cells[-1])
    if found["D90"].value > heap:
        errors["D90"] = max(errors["D90"], (binned.cells[-1] - heap) / 6)
    return {name: replace(figure, tail_error=errors[name]) for name, figure in found.items()}


def _with_tail(density: SizeCurve, binned: CutCounts) -> tuple[Array, Array]:
    """Cells and their shares of the volume, with a power law added that has Hill's index."""
    radii, power = binned.radii, 3 - binned.probe.power  # of the volume that a hit stands for
    hits = density.estimate * binned.widths / radii**power
    scale = binned.counts.sum() / hits[binned.first_seen :].sum()
    largest = np.diff(np.cumsum(scale * hits[::-1]).clip(max=_TAIL_CUTS), prepend=0)[::-1]
    logs = np.log(radii / radii[largest.nonzero()[0][0]])
    length = np.average(logs, weights=largest) + binned.log_step
    steps = np.linspace(0, 2, 9)  # in lengths
    edges = binned.cells[-1] * np.exp(length * steps)
    volumes = -np.diff(np.exp(-steps)) * _MISSED_CUTS / scale * edges[:-1] ** power
    volumes = np.append(density.estimate * binned.widths, volumes)
    return np.append(binned.cells, edges[1:]), volumes / volumes.sum()
