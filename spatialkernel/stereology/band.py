"""The uncertainty: how far the truth may lie from the estimate without the counts objecting.

The error gets a Gaussian prior that is much rougher than the estimate, so the band allows for
features that the estimate smooths away. The constants were set by simulated coverage.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular, toeplitz
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import brentq
from scipy.special import ndtr

from .binning import Binned
from .estimate import Estimate
from .probes import Floats

_AMPLITUDE = 0.42  # the prior's standard deviation over the local intensity, at 2,000 cuts
_SHRINKAGE = 0.12  # the power of the number of cuts with which that falls
_FLOOR = 1.3  # stands in for the intensity where the estimate is low
_CORRELATION = 0.8  # the prior's correlation length over the spread of the spheres hit
_NARROW = 0.22  # the spread, in log radius, below which one simple peak is likely
_ALARM = 3.0  # how much a first correction to the estimate widens the prior around it
_DISAGREEMENT = 2.0
_PSEUDO_COUNT = 0.1  # keeps empty bins from claiming certainty


@dataclass(frozen=True)
class Curve:
    """An estimate in each cell, and a Gaussian distribution for the truth."""

    estimate: Floats
    centre: Floats
    covariance: Floats

    def stderr(self, weights: Floats) -> float:
        """The standard error of a weighted sum over the cells."""
        return float(np.sqrt(max(weights @ self.covariance @ weights, 0)))

    def normalised(self, factor: Floats, widths: Floats) -> "Curve":
        """The curve times `factor`, over its integral; the integral's error is carried along."""
        total = widths @ (factor * self.estimate)
        density = factor * self.estimate / total
        jacobian = (np.diag(factor) - np.outer(density, widths * factor)) / total
        covariance = jacobian @ self.covariance @ jacobian.T
        return Curve(density, density + jacobian @ self.centre, covariance)

    def band(self, inside: NDArray[np.bool_], level: float) -> tuple[Floats, Floats]:
        """Limits that hold in all cells `inside` at once, widened to contain the estimate."""
        stderr = np.sqrt(np.maximum(self.covariance.diagonal(), 1e-300))
        neighbours = self.covariance.diagonal(1) / stderr[1:] / stderr[:-1]
        path = np.arccos(neighbours.clip(-1, 1))[inside[1:]].sum()
        reach = _tube_quantile(path, level) * stderr
        lower = np.clip(self.centre - reach, 0, self.estimate)
        return lower, np.maximum(self.centre.clip(0) + reach, self.estimate)


def _tube_quantile(path: float, level: float) -> float:
    """The quantile of a Gaussian process's largest deviation, by the volume-of-tube formula."""
    return brentq(lambda c: 2 * ndtr(-c) + path / np.pi * np.exp(-c * c / 2) - (1 - level), 0, 40)


def uncertain_intensity(binned: Binned, fit: Estimate) -> Curve:
    intensity = fit.intensity
    hits = intensity * binned.response.sum(axis=0)
    cell = np.arange(hits.size)
    spread = max(float(np.sqrt(2 * np.cov(cell, aweights=hits, ddof=0))), 1.0)
    breadth = min(spread * binned.log_step / _NARROW, 1.0)
    lag = cell * np.sqrt(3) * breadth**0.4 / (_CORRELATION * spread)
    correlation = toeplitz((1 + lag) * np.exp(-lag))  # Matérn 3/2
    amplitude = np.hypot(
        np.maximum(intensity, _blurred(intensity, spread)),
        _FLOOR * breadth * _typical_intensity(binned, intensity),
    )
    amplitude *= _AMPLITUDE * (binned.counts.sum() / 2000) ** -_SHRINKAGE
    correction, _ = _condition(binned, intensity, correlation * np.outer(amplitude, amplitude))
    amplitude += _ALARM * np.sqrt(_blurred(correction**2, 0.3 * spread))
    correction, covariance = _condition(
        binned, intensity, correlation * np.outer(amplitude, amplitude)
    )
    return Curve(intensity, intensity + correction, covariance + _DISAGREEMENT * fit.disagreement)


def _blurred(values: Floats, cells: float) -> Floats:
    return gaussian_filter1d(values, cells, mode="nearest")


def _typical_intensity(binned: Binned, intensity: Floats) -> Floats:
    """N_V over the mean radius; less for spheres so large that they would dominate the cuts."""
    numbers, visibility = intensity * binned.widths, binned.response.sum(axis=0) + 1e-9
    level = numbers.sum() ** 2 / (numbers @ binned.radii)
    return np.minimum(level, (intensity * visibility).max() / visibility)


def _condition(binned: Binned, intensity: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the estimate's error, given the residual counts."""
    expected = binned.response @ intensity
    residual = binned.counts - expected
    noise = expected + np.maximum(_blurred(residual, 2) / 2, 0) + _PSEUDO_COUNT
    seen = binned.response @ prior
    root = np.linalg.cholesky(seen @ binned.response.T + np.diag(noise))
    whitened = solve_triangular(root, np.column_stack([seen, residual]), lower=True)
    gain, surprise = whitened[:, :-1], whitened[:, -1]
    return gain.T @ surprise, prior - gain.T @ gain
