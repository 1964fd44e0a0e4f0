"""Choosing between spheres and polyhedral grains."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, pdtr

from .._core.arrays import Array
from .band import SizeCurve, plain_curve
from .binning import CutCounts, SizeHistogram, cut_counts
from .cuts import Cuts
from .estimate import SizeEstimate, estimate
from .probes import PLANE

SHAPES = ("auto", "sphere", "grain")
_ASSUMED = "assumed, as the sizes do not tell"
CROWDED = 0.5  # the volume fraction above which particles may be grains
ROUND = 1.3  # the median axis ratio of sections: 1 for spheres, and 1.45 to 1.6 for grains
_ELONGATED = 1.9
_ELONGATED_IN_IMAGES = 2.4  # where corners and lobes add to the ratio
_FILLED = (0.8, 1.02)  # no packing of spheres is so dense, and above it the units are at fault
_EXPECTED = 4.0  # the log odds of the shape that is expected, before the sizes are seen
_SPARSE = 10.0  # those of spheres, where the cuts leave too much room for a polycrystal
_GROWTH = 0.8  # those of spheres per e-fold of sections, from which true grains gain far more
_ENOUGH_CUTS = 1000  # with fewer, the odds are rougher than they claim
_TRUNCATED = 9  # without the small ones, cuts count as so many times fewer
_WORTH_SAYING = 0.05  # the chance of the other shape
# Sizes here are in units of the median cut.
_SMALL = 0.25
_CORNER_CUTS = {"sections": 0.22, "chords": 0.42}  # the least share in a unit of size, near 0
_SELDOM_LOST = 0.5
_LOST, _BY_CHANCE = 0.7, 1e-5  # a share of the small cuts expected, and the chance of so few


@dataclass(frozen=True)
class ShapeEvidence:
    """What is known of the shape besides the sizes."""

    given: str
    axis_ratio: float | None  # the sections' median
    fills_image: bool

    @classmethod
    def of(cls, shape: str, ratios: Array | None = None, fills: bool = False) -> "ShapeEvidence":
        if shape not in SHAPES:
            raise ValueError(f"shape={shape!r}: give one of {', '.join(map(repr, SHAPES))}")
        median = float(np.median(ratios)) if ratios is not None and ratios.size else None
        return cls(shape, median, fills)


@dataclass(frozen=True)
class ShapedEstimate:
    """The estimate for one shape, and why that was taken."""

    binned: CutCounts
    estimate: SizeEstimate
    basis: str
    doubt: float = 0.0  # the chance of the other shape, which the errors allow for
    rival: SizeCurve | None = None  # the intensity under that shape


def shaped_estimate(histogram: SizeHistogram, evidence: ShapeEvidence) -> ShapedEstimate:
    """The estimate for the shape that is given or likeliest."""
    share = _volume_fraction(histogram.cuts)
    shaped = _chosen(histogram, evidence, share)
    if shaped.binned.shape == "grain" or not _has_lost_small_cuts(shaped):
        return shaped
    return _chosen(histogram.above(_SELDOM_LOST), evidence, share)


def _chosen(
    histogram: SizeHistogram, evidence: ShapeEvidence, share: float | None
) -> ShapedEstimate:
    ratio, lacks_corners = evidence.axis_ratio, _lacks_corner_cuts(histogram)
    # Grains that lack small cuts have lost them in the boundaries, or they were not traced.
    of_grains = histogram.above(_SELDOM_LOST) if lacks_corners else histogram
    if evidence.given != "auto":
        shape, basis = evidence.given, "given"
    elif evidence.fills_image:
        shape, basis = "grain", "the sections fill the image"
    elif ratio is not None and ratio < ROUND:
        shape, basis = "sphere", "the sections are round"
    elif ratio is not None and (share is None or share > CROWDED):
        shape, basis = "grain", "the sections are not round"
    elif lacks_corners and not _is_filled(share):
        shape, basis = "sphere", "the sizes"
    else:
        # Many chords of spheres never get this far: they lack the short ones.
        sections = histogram.counts.sum() if histogram.cuts.probe is PLANE else 0
        likelier = _likelier(of_grains, *_expectation(ratio is not None, share, sections))
        if likelier.binned.shape == "grain" or not lacks_corners:
            return likelier
        shape, basis = "sphere", "the sizes"  # which need have lost no small cuts
    return _as_shape(of_grains if shape == "grain" else histogram, shape, basis)


def _as_shape(histogram: SizeHistogram, shape: str, basis: str) -> ShapedEstimate:
    binned = cut_counts(histogram, shape)
    return ShapedEstimate(binned, estimate(binned), basis)


def _has_lost_small_cuts(shaped: ShapedEstimate) -> bool:
    """Whether a table has clearly fewer than its large spheres would give, cut off centre."""
    histogram = shaped.binned.histogram
    small = histogram.edges[1:] <= _SELDOM_LOST
    found, expected = (
        np.cumsum(n[small]) for n in (shaped.binned.counts, shaped.estimate.expected)
    )
    is_short = (found < _LOST * expected) & (pdtr(found, expected) < _BY_CHANCE)
    return not histogram.cuts.pixels and bool(is_short.any())


def _is_filled(volume_fraction: float | None) -> bool:
    return volume_fraction is not None and _FILLED[0] < volume_fraction < _FILLED[1]


def _volume_fraction(cuts: Cuts) -> float | None:
    volume = cuts.probe.volume_factor * cuts.power_sums[0][3 - cuts.probe.power]
    return cuts.extent and volume / cuts.extent


def _lacks_corner_cuts(histogram: SizeHistogram) -> bool:
    """Whether small cuts are clearly fewer than any grains would give."""
    small = max(int(np.searchsorted(histogram.edges, _SMALL)) - 1, 0)
    span = histogram.edges[small] - histogram.edges[0]
    least = _CORNER_CUTS[histogram.cuts.probe.cuts] * span * histogram.counts.sum()
    return bool(histogram.counts[:small].sum() < least - 2 * np.sqrt(least))


def _expectation(
    is_angular: bool, volume_fraction: float | None, sections: float
) -> tuple[float, str]:
    """The log odds of grains before the sizes are seen, and the reason."""
    if is_angular:
        return _EXPECTED, "the sections are not round"
    if volume_fraction is not None and volume_fraction < CROWDED:
        return -_SPARSE, "the cuts are sparse"
    if _is_filled(volume_fraction):
        return _EXPECTED, "the cuts fill the probe"
    return -max(_EXPECTED, _GROWTH * np.log1p(sections)), _ASSUMED


def _likelier(histogram: SizeHistogram, expected: float, reason: str) -> ShapedEstimate:
    """Polyhedra have many small cuts at their corners and edges, which spheres lack."""
    spheres, grains = ((b := cut_counts(histogram, s), estimate(b)) for s in ("sphere", "grain"))
    shown = grains[1].evidence - spheres[1].evidence
    odds = expected + shown
    (binned, fit), (other, other_fit) = (grains, spheres) if odds > 0 else (spheres, grains)
    basis = "the sizes" if abs(shown) > _EXPECTED and shown * odds > 0 else reason
    trust = min(binned.counts.sum() / _ENOUGH_CUTS, 1)
    if reason == _ASSUMED:  # an assumption counts only as far as the sizes could have refuted it
        has_small = histogram.edges[0] < _SMALL
        expected, trust = (expected * trust, trust) if has_small else (0.0, trust / _TRUNCATED)
    doubt = float(expit(-max(np.sign(odds) * (expected + shown), 0) * np.sqrt(trust)))
    if doubt > _WORTH_SAYING:
        basis += f"; the errors allow for a {doubt:.0%} chance of {other.shape}s"
    scale = other.unit / binned.unit
    rival = plain_curve(other_fit.intensity * scale, other_fit.errors * scale)
    return ShapedEstimate(binned, fit, basis, doubt, rival)


def warn_of_other_shapes(cuts: Cuts, evidence: ShapeEvidence, shape: str) -> None:
    """Sections that are far longer than those of the shape assumed."""
    elongated = _ELONGATED_IN_IMAGES if cuts.pixels else _ELONGATED
    if (ratio := evidence.axis_ratio or 1) > (ROUND if shape == "sphere" else elongated):
        warnings.warn(
            f"the sections are far from circular: their median axis ratio is {ratio:.2f}, more "
            f"than {shape}s give. The sizes are those of {shape}s with sections of the same areas, "
            "and the band does not allow for the difference",
            stacklevel=4,
        )
