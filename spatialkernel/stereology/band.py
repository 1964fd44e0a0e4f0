"""The uncertainty: how far the truth may lie from the estimate without the counts objecting.

The error gets a Gaussian prior that is much rougher than the estimate, so the band allows for
features that the estimate smooths away. The constants were set by simulated coverage.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.optimize import brentq
from scipy.special import ndtr

from .binning import Binned
from .estimate import Estimate
from .probes import Floats

_AMPLITUDE = 0.31  # the prior's standard deviation over the local intensity, at 2,000 cuts
_SHRINKAGE = 0.16  # the power of the number of cuts with which that falls
_FLOOR = 1.8  # how large an unnoticed peak may be, against N_V over the mean radius
_CORRELATION = 0.59  # the prior's correlation length over the spread of the spheres hit
_STRETCH = 0.3  # correlation is stationary in this power of the radius
_NARROW = 0.22  # the spread, in log radius, below which one simple peak is likely
_ALARM = 2.8  # how much fine structure in the residuals widens the prior around it
_PSEUDO_COUNT = 0.1  # keeps empty bins from claiming certainty


@dataclass(frozen=True)
class Curve:
    """An estimate in each cell, and a Gaussian distribution for the truth."""

    estimate: Floats
    centre: Floats
    covariance: Floats
    skew: float = 0.0  # a ratio reaches this share further up than its linearisation says

    def stderr(self, weights: Floats) -> float:
        """The standard error of a weighted sum over the cells."""
        return float(np.sqrt(np.maximum(weights @ self.covariance @ weights, 0)))

    def normalised(self, factor: Floats, widths: Floats) -> "Curve":
        """The curve times `factor`, over its integral; the integral's error is carried along."""
        total = widths @ (factor * self.estimate)
        density = factor * self.estimate / total
        jacobian = (np.diag(factor) - np.outer(density, widths * factor)) / total
        covariance = jacobian @ self.covariance @ jacobian.T
        skew = min(self.stderr(widths * factor) / total, 1)
        return Curve(density, density + jacobian @ self.centre, covariance, skew)

    def band(self, binned: Binned, level: float) -> tuple[Floats, Floats]:
        """Limits that hold in all trusted cells at once, widened to contain the estimate."""
        inside = (binned.radii >= binned.trusted[0]) & (binned.radii <= binned.trusted[1])
        stderr = np.sqrt(np.maximum(self.covariance.diagonal(), 1e-300))
        neighbours = self.covariance.diagonal(1) / stderr[1:] / stderr[:-1]
        path = np.arccos(neighbours.clip(-1, 1))[inside[1:]].sum()
        # A jump cannot be placed more finely than a few cells; on a smooth curve this is tiny.
        jumps = maximum_filter1d(np.abs(np.pad(np.diff(self.estimate, 3), (1, 2))), 5) / 2
        reach = _tube_quantile(path, level) * stderr + jumps
        # The cells end at the largest cut, so any larger spheres are heaped into the last ones.
        unheaped = 1 - 0.6 * np.exp(-binned.cuts_above / 30)
        lower = (self.centre - reach) * unheaped
        # A limit just above zero comes from the prior, not from the counts.
        lower = np.minimum(lower, 2 * lower - 0.2 * self.estimate).clip(0, self.estimate)
        return lower, np.maximum(self.centre.clip(0) + reach * (1 + self.skew), self.estimate)


def _tube_quantile(path: float, level: float) -> float:
    """The quantile of a Gaussian process's largest deviation, by the volume-of-tube formula."""
    return brentq(lambda c: 2 * ndtr(-c) + path / np.pi * np.exp(-c * c / 2) - (1 - level), 0, 40)


def uncertain_intensity(binned: Binned, fit: Estimate) -> Curve:
    intensity = fit.intensity
    hits = intensity * binned.visibility
    place = np.arange(hits.size) * binned.log_step
    place -= np.average(place, weights=hits)
    spread = max(np.sqrt(2 * np.average(place**2, weights=hits)), binned.log_step)
    length = _CORRELATION * spread / np.clip(spread / _NARROW, 0.4, 1) ** 0.45
    amplitude = _amplitude(binned, intensity, spread)
    expected = binned.response @ intensity
    residual = binned.counts - expected

    # A first look, with a finer prior, for structure in the residuals beyond their noise.
    gain = _gain(binned, 2 * _matern(place, amplitude, length / 2), expected)
    excess = (gain @ residual) ** 2 - gain**2 @ expected
    amplitude += _ALARM * np.sqrt(_blurred(excess, 0.6 * spread / binned.log_step).clip(0))

    prior = _matern(place, amplitude, length)
    gain = _gain(binned, prior, expected + _blurred(residual, 2).clip(0) / 2)
    covariance = prior - gain @ binned.response @ prior + fit.disagreement
    return Curve(intensity, intensity + gain @ residual, covariance)


def _gain(binned: Binned, prior: Floats, noise: Floats) -> Floats:
    """The matrix that turns residual counts into the expected error of the estimate."""
    seen = binned.response @ prior
    return np.linalg.solve(seen @ binned.response.T + np.diag(noise + _PSEUDO_COUNT), seen).T


def _matern(place: Floats, amplitude: Floats, length: float) -> Floats:
    """The Matérn 3/2 covariance between places in log radius."""
    stretched = np.exp(_STRETCH * place) / _STRETCH
    lag = np.sqrt(3) * np.abs(stretched[:, None] - stretched) / length
    return (1 + lag) * np.exp(-lag) * np.outer(amplitude, amplitude)


def _amplitude(binned: Binned, intensity: Floats, spread: float) -> Floats:
    """The prior's standard deviation: it follows the estimate, above a floor for missed peaks."""
    r, numbers, hits = binned.radii, intensity * binned.widths, intensity * binned.visibility
    mean = np.average(r, weights=numbers)
    typical = numbers.sum() / mean
    # Large spheres would dominate the cuts, so few can hide; a peak of small ones can be tall.
    floor = np.minimum(typical, hits.max() / binned.visibility) * _FLOOR * min(spread / _NARROW, 1)
    amplitude = np.maximum(np.hypot(intensity, floor), floor * np.clip(mean / r, 1, 4) ** 0.6)
    amplitude = np.maximum(intensity, amplitude * np.minimum(r / binned.trusted[0], 1))
    # Long-tailed distributions, whose cuts come from the tail, are smooth on their own scale.
    compactness = min(np.average(intensity, weights=hits) / (0.7 * typical), 1) ** 0.45
    return amplitude * compactness * _AMPLITUDE * (binned.counts.sum() / 2000) ** -_SHRINKAGE


def _blurred(values: Floats, cells: float) -> Floats:
    return gaussian_filter1d(values, cells, mode="nearest")
