"""From a sample to a small linear model: counts ≈ response @ intensity."""

from dataclasses import dataclass

import numpy as np

from .pixels import chord_thresholds, section_thresholds
from .probes import LINE, Floats, Probe
from .sample import Sample, blocks

# Lengths here are in units of the median cut. Cells are evenly spaced in log(radius + _KNEE).
_KNEE = 0.5
_CELL_WIDTH = 0.02
_CELL_COUNTS = (128, 256)
_FEWEST_DISTINCT = 5
_FEW = 8  # cuts below which nothing is claimed


@dataclass(frozen=True)
class Binned:
    """Poisson counts of cuts, and their response to the intensity of spheres in each cell."""

    probe: Probe
    cells: Floats  # edges
    counts: Floats
    response: Floats
    trusted: tuple[float, float]  # the radii between which the data support a band
    length: float  # the unit of length, in the user's units
    unit: float  # the unit of intensity, in the user's units, times the probe's extent
    moments: tuple[float, ...]  # E r and E r² among the spheres hit

    @property
    def radii(self) -> Floats:
        return (self.cells[1:] + self.cells[:-1]) / 2

    @property
    def widths(self) -> Floats:
        return np.diff(self.cells)

    @property
    def visibility(self) -> Floats:
        """The cuts counted for unit intensity in each cell."""
        return self.response.sum(axis=0) + 1e-9

    @property
    def cuts_above(self) -> Floats:
        """For each cell, the cuts too large to come from its spheres."""
        return self.counts @ (self.response == 0)

    @property
    def first_seen(self) -> int:
        """The first cell with a few cuts below it."""
        return int(np.argmax(self.response[np.searchsorted(np.cumsum(self.counts), _FEW)] > 0))

    @property
    def log_step(self) -> float:
        return float(np.log1p(self.cells[1] / _KNEE))


def bin_sample(sample: Sample) -> Binned:
    """Count the cuts, in time linear in their number."""
    x = sample.sizes
    lowest, length, largest = _landmarks(x[x >= sample.smallest] if sample.smallest else x)
    rounded = _rounded(sample)
    if lowest > 0.9 * largest[-1]:
        raise ValueError(
            f"the {sample.probe.cuts} are nearly all of one size, though even equal spheres give "
            "cuts of every smaller size; include the small ones"
        )
    slack = sample.pixel * (0.25 if sample.probe is LINE else 0.1)
    if rounded is not None:
        slack += np.median(np.diff(rounded[0][-8:])) / 2
    # The cells end just past the largest cut, so a sharp upper limit is not smoothed away.
    cells = _cells((largest[-1] + max(0.3 * np.ptp(largest), slack, 1e-6 * length)) / length)
    if rounded is None:
        edges, counts = _count(sample, cells, length)
    else:
        edges, counts = _count_rounded(rounded[0] / length, rounded[1], cells)
    inflation = _inflation(sample, length * (edges[1:] + edges[:-1]) / 2)
    response = _response(sample.probe, edges, cells, sample.pixel / length)
    counts, response = counts / inflation, response / inflation[:, None]
    if counts.sum() <= _FEW:
        raise ValueError(
            f"too few observations: hardly any of the {sample.probe.cuts} are larger than the "
            "smallest; measure more of them, or more finely"
        )
    # This unit keeps intensities near 1 whatever the sample's size.
    unit = counts.sum() / (response @ np.exp(-cells[1:])).sum()
    sums, _ = sample.power_sums
    return Binned(
        sample.probe,
        cells,
        counts,
        response * unit,
        (max(lowest / length, edges[0]), (largest[-2] - slack) / length),
        length,
        unit / length ** (sample.probe.power + 1),
        tuple(sums[1:] / sums[0] / [length, length**2] * sample.probe.moments),
    )


def _landmarks(sizes: Floats) -> tuple[float, float, Floats]:
    """The size at which a band may start, the median, and the five largest."""
    middle, low = sizes.size // 2, max(sizes.size // 50, min(_FEW, sizes.size // 10))
    parted = np.partition(sizes, middle)
    parted[:middle].partition(low)
    parted[middle + 1 :].partition(-5)
    return parted[low], parted[middle], np.sort(parted[-5:])


def _cells(top: float) -> Floats:
    span = np.log1p(top / _KNEE)
    count = int(np.clip(span / _CELL_WIDTH, *_CELL_COUNTS))
    return _KNEE * np.expm1(np.linspace(0, span, count + 1))


def _rounded(sample: Sample) -> tuple[Floats, Floats] | None:
    """The distinct sizes and their counts, if ties are so many that the sizes were rounded."""
    x = sample.sizes
    some = x[:: 1 + x.size // 5000]
    if np.unique(some).size > 0.9 * some.size:
        return None
    values, counts = np.unique(x, return_counts=True)
    if sample.weights is not None:
        counts = np.bincount(np.searchsorted(values, x), sample.weights)
    # Values that differ only by floating-point error are one.
    firsts = np.flatnonzero(
        (np.diff(values, prepend=0) > 1e-6 * values) & (values >= sample.smallest)
    )
    if firsts.size < _FEWEST_DISTINCT:
        raise ValueError(
            f"the {sample.probe.cuts} have only {firsts.size} different sizes; unfolding needs at "
            f"least {_FEWEST_DISTINCT}, so measure them more finely"
        )
    return values[firsts], np.add.reduceat(counts, firsts)


def _count(sample: Sample, cells: Floats, length: float) -> tuple[Floats, Floats]:
    """Bin edges and counts. The smallest cut only marks where detection starts: it is left out."""
    start, counts = max(sample.sizes.min(), sample.smallest), np.zeros(cells.size)
    for part in blocks(sample.sizes.size):
        x = sample.sizes[part]
        steps = np.log(1 + x * (1 / (_KNEE * length))) * (1 / np.log1p(cells[1] / _KNEE))
        weights = (x > start) * (1.0 if sample.weights is None else sample.weights[part])
        counts += np.bincount(steps.astype(np.intp), weights, cells.size)
    above = cells > start / length
    return np.append(start / length, cells[above]), counts[:-1][above[1:]]


def _count_rounded(values: Floats, counts: Floats, cells: Floats) -> tuple[Floats, Floats]:
    """The same, with each edge moved to half-way between two values, where rounding puts it."""
    firsts = np.unique(np.searchsorted(values, cells).clip(1, values.size - 1))
    edges = (values[firsts - 1] + values[firsts]) / 2
    return np.append(edges, cells[-1]), np.add.reduceat(counts, firsts)


def _response(probe: Probe, edges: Floats, cells: Floats, pixel: float) -> Floats:
    thresholds = chord_thresholds if probe is LINE else section_thresholds
    sizes = thresholds(edges, pixel) if pixel else edges[None]
    beyond = np.mean([probe.cuts_beyond(row, cells) for row in sizes], axis=0)
    beyond[-1] = 0
    return np.maximum(-np.diff(beyond, axis=0), 0)


def _inflation(sample: Sample, centres: Floats) -> Floats:
    """A bound on each count's variance over its mean, from weights and repeated hits."""
    if sample.weights is None or sample.particles is None:
        return np.ones_like(centres)
    together = np.bincount(sample.particles, sample.weights)[sample.particles]
    return np.maximum(np.polyval(np.polyfit(sample.sizes, together, 1), centres), 1)
