"""The band: how far the truth may lie from the estimate without the counts objecting.

The estimate's own errors allow only for curves as smooth as itself. To them is added one rough
Gaussian process, for the features that it smooths away, conditioned on the residual counts. The
constants were set by simulated coverage.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.optimize import brentq
from scipy.special import ndtr

from .._core.arrays import Array
from .binning import FEW, CutCounts
from .estimate import SizeEstimate

# The process's standard deviation, as a share of the curve's height, at 2,000 cuts.
_AMPLITUDE = {"sections": 0.205, "chords": 0.36}
_BLURRED = {"sphere": 1.0, "grain": 1.5}  # the cuts of grains hide more
_SHRINKAGE = 0.4  # the power of the number of cuts with which that falls
_LENGTH = 0.465  # its correlation length, over the root of the spread of the particles hit
_STRETCH = 0.32  # correlation is stationary in this power of the radius
_SHIFT = 3.5  # flanks may move sideways, by this many lengths times the amplitude
_JUMP_CELLS = 15  # a jump cannot be placed more finely
_MOST_WAVES = 60
_EXTRAPOLATED = 0.25  # the relative error of the number of particles below the band's range


@dataclass(frozen=True)
class SizeCurve:
    """An estimate at each of a row of radii, and Gaussian distributions for the truth."""

    estimate: Array
    errors: Array  # columns, as in SizeEstimate
    shape_error: Array
    missed: Array  # the expected sum of the features that the estimate lacks
    missed_errors: Array

    def _mapped(self, estimate: Array, derivative: Callable[[Array], Array]) -> "SizeCurve":
        """A function of the curve, with errors by the delta method. Radii are the last axis."""
        parts = self.errors, self.shape_error, self.missed, self.missed_errors
        return SizeCurve(estimate, *(derivative(part.T).T for part in parts))

    def normalised(self, factor: Array, widths: Array) -> "SizeCurve":
        """The curve times `factor`, over its integral; the integral's error is carried along."""
        total = widths @ (factor * self.estimate)
        density = factor * self.estimate / total
        return self._mapped(
            density, lambda d: (factor * d - (d @ (widths * factor))[..., None] * density) / total
        )

    def allowing_for(self, rival: "SizeCurve | None", chance: float) -> "SizeCurve":
        """With the errors of a mixture, in which another curve has this chance."""
        if rival is None:
            return self
        others = np.column_stack([rival.estimate - self.estimate, rival.errors]) * np.sqrt(chance)
        return replace(self, errors=np.hstack([self.errors * np.sqrt(1 - chance), others]))

    def cumulative(self, widths: Array) -> "SizeCurve":
        """The integral up to each edge of the cells."""

        def integral(values: Array) -> Array:
            return np.insert(np.cumsum(values * widths, axis=-1), 0, 0, axis=-1)

        return self._mapped(integral(self.estimate).clip(0, 1), integral)

    def band(self, inside: Array, level: float) -> tuple[Array, Array]:
        """Limits that hold at all the radii `inside` at once, widened to contain the estimate."""
        errors = np.column_stack([self.errors, self.shape_error, self.missed_errors])
        stderr = np.sqrt(np.einsum("ij,ij->i", errors, errors)) + 1e-150
        neighbours = np.einsum("ij,ij->i", errors[1:], errors[:-1]) / stderr[1:] / stderr[:-1]
        reach = stderr * _tube_quantile(np.arccos(neighbours.clip(-1, 1))[inside[1:]].sum(), level)
        jumps = np.abs(np.pad(np.diff(self.estimate, 3), (1, 2))) / 2  # tiny on a smooth curve
        reach += maximum_filter1d(jumps, _JUMP_CELLS)
        centre = self.estimate + self.missed
        return (centre - reach).clip(0, self.estimate), np.maximum(centre + reach, self.estimate)


def plain_curve(estimate: Array, errors: Array) -> SizeCurve:
    return SizeCurve(estimate, errors, 0 * estimate, 0 * estimate, errors[:, :0])


def _tube_quantile(path: float, level: float) -> float:
    """The quantile of a Gaussian process's largest deviation, by the volume-of-tube formula."""
    return brentq(lambda c: 2 * ndtr(-c) + path / np.pi * np.exp(-c * c / 2) - (1 - level), 0, 40)


def may_be_empty(binned: CutCounts) -> Array:
    """The last cells, into which any particles larger than the largest cut are heaped."""
    above = np.cumsum(binned.counts[::-1])[::-1]
    return np.interp(binned.cells[1:], binned.histogram.edges, np.append(above, 0)) < FEW


def uncertain_intensity(binned: CutCounts, fit: SizeEstimate) -> SizeCurve:
    noise = np.sqrt(fit.expected + 1)  # an empty bin does not prove that nothing is there
    features = _rough_features(binned, fit.intensity)
    seen = binned.response @ features / noise[:, None]
    root = np.linalg.inv(np.linalg.cholesky(seen.T @ seen + np.eye(seen.shape[1])))
    errors = features @ root.T
    missed = errors @ (root @ (seen.T @ ((binned.counts - fit.expected) / noise)))
    unseen = _EXTRAPOLATED * fit.intensity * (binned.cells[1:] < binned.histogram.trusted[0])
    own = np.column_stack([fit.errors, unseen])
    return SizeCurve(fit.intensity, own, fit.shape_error, missed, errors)


def _rough_features(binned: CutCounts, intensity: Array) -> Array:
    """Sines whose sum, with standard normal weights, is a Matérn 3/2 process."""
    visibility = binned.response.sum(axis=0) + 1e-9
    hits = intensity * visibility
    place = np.arange(hits.size) * binned.log_step
    place -= np.average(place, weights=hits)
    spread = max(np.sqrt(2 * np.average(place**2, weights=hits)), binned.log_step)
    place = np.exp(_STRETCH * place) / _STRETCH / (_LENGTH * np.sqrt(spread))

    # A missed peak may be as high as the curve: higher among small particles, which are seldom
    # hit, and lower among large ones, which would dominate the cuts.
    mean = np.average(binned.radii, weights=intensity * binned.widths)
    rarity = np.clip(mean / binned.radii, 1, 4) ** binned.probe.power
    peak = np.minimum(np.average(intensity, weights=hits) * rarity, 2 * hits.max() / visibility)
    # Below the band's range the cuts say nothing, and no peak is allowed for.
    peak *= np.minimum(binned.radii / binned.histogram.trusted[0], 1) ** 4
    slope = np.gradient(intensity, place)
    height = np.sqrt(intensity**2 + peak**2 + (_SHIFT * slope) ** 2)
    amplitude = _AMPLITUDE[binned.probe.cuts] * _BLURRED[binned.shape]
    amplitude *= (binned.counts.sum() / 2000) ** -_SHRINKAGE

    span = np.ptp(place) + 4
    frequencies = np.pi / span * np.arange(1, min(2.4 * span, _MOST_WAVES))
    spectrum = 8 / np.sqrt(3) / span / (1 + frequencies**2 / 3) ** 2
    waves = np.sin((place - place[0] + 2)[:, None] * frequencies) * np.sqrt(spectrum)
    return amplitude * height[:, None] * waves
