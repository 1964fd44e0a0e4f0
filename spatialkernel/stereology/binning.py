"""From a sample to a small linear model: counts ≈ response @ intensity."""

from dataclasses import dataclass

import numpy as np

from .pixels import chord_thresholds, section_thresholds
from .probes import LINE, Floats, Probe
from .sample import Sample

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
    moments: tuple[float, float]  # E r and E r² among the spheres hit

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
    def first_seen(self) -> int:
        """The first cell with a few cuts below it."""
        return int(np.argmax(self.response[np.searchsorted(np.cumsum(self.counts), _FEW)] > 0))

    @property
    def log_step(self) -> float:
        return float(np.log1p(self.cells[1] / _KNEE))


def bin_sample(sample: Sample) -> Binned:
    """Count the cuts, in time linear in their number."""
    sizes, weights = sample.sizes, sample.weights
    length = _ranked(sizes[sizes >= sample.smallest] if sample.smallest else sizes, 0.5)
    x, pixel = sizes / length, sample.pixel / length
    largest = np.sort(np.partition(x, -5)[-5:])
    values = _rounded_values(x, sample.probe)
    rounding = 0.0 if values is None else float(np.median(np.diff(values[-8:]))) / 2
    slack = rounding + pixel * (0.25 if sample.probe is LINE else 0.1)
    # The cells end just past the largest cut, so a sharp upper limit is not smoothed away.
    cells = _cells(largest[-1] + max(0.3 * np.ptp(largest), slack))
    start = max(x.min(), sample.smallest / length)
    edges, counts = _count(x, weights, cells, start, values)
    response = _response(sample.probe, edges, cells, pixel)
    inflation = _inflation(sample, x, (edges[1:] + edges[:-1]) / 2)
    counts, response = counts / inflation, response / inflation[:, None]
    # This unit keeps intensities near 1 whatever the sample's size.
    unit = counts.sum() / (response @ np.exp(-cells[1:])).sum()
    lowest = max(_ranked(x, np.clip(_FEW / x.size, 0.02, 0.1)), edges[0])
    first, second = sample.probe.moments
    return Binned(
        sample.probe,
        cells,
        counts,
        response * unit,
        (lowest, largest[-2] - slack),
        length,
        unit / length ** (sample.probe.power + 1),
        (first * np.average(x, weights=weights), second * np.average(x * x, weights=weights)),
    )


def _ranked(x: Floats, share: float) -> float:
    rank = int(share * x.size)
    return float(np.partition(x, rank)[rank])


def _cells(top: float) -> Floats:
    span = np.log1p(top / _KNEE)
    count = int(np.clip(span / _CELL_WIDTH, *_CELL_COUNTS))
    return _KNEE * np.expm1(np.linspace(0, span, count + 1))


def _rounded_values(x: Floats, probe: Probe) -> Floats | None:
    """The distinct values, if there are so many ties that the sizes must have been rounded."""
    some = x[:: 1 + x.size // 5000]
    if np.unique(some).size > 0.9 * some.size:
        return None
    values = np.unique(x)
    values = values[np.diff(values, prepend=0) > 1e-6 * values]
    if values.size < _FEWEST_DISTINCT:
        raise ValueError(
            f"the {probe.cuts} have only {values.size} different sizes; unfolding needs at least "
            f"{_FEWEST_DISTINCT}, so measure them more finely"
        )
    return values


def _count(
    x: Floats, weights: Floats | None, cells: Floats, start: float, values: Floats | None
) -> tuple[Floats, Floats]:
    """Bin edges and counts. The smallest cut only marks where detection starts: it is left out."""
    if values is not None:
        # Each edge moves to half-way between two values, which is where rounding puts it.
        values = values[values >= start * (1 - 1e-6)]
        between = (values[1:] + values[:-1]) / 2
        nearest = np.searchsorted(values, cells).clip(1, between.size) - 1
        edges = np.append(between[np.unique(nearest)], cells[-1])
        return edges, np.histogram(x, edges, weights=weights)[0].astype(float)
    steps = np.log1p(x / _KNEE) / np.log1p(cells[1] / _KNEE)
    kept = x > start
    counts = np.bincount(
        steps.astype(np.intp).clip(max=cells.size - 2),
        kept if weights is None else kept * weights,
        cells.size - 1,
    )
    above = cells > start
    return np.append(start, cells[above]), counts[above[1:]]


def _response(probe: Probe, edges: Floats, cells: Floats, pixel: float) -> Floats:
    thresholds = chord_thresholds if probe is LINE else section_thresholds
    sizes = thresholds(edges, pixel) if pixel else edges[None]
    beyond = np.mean([probe.cuts_beyond(row, cells) for row in sizes], axis=0)
    beyond[-1] = 0
    return np.maximum(-np.diff(beyond, axis=0), 0)


def _inflation(sample: Sample, x: Floats, centres: Floats) -> Floats:
    """A bound on each count's variance over its mean, from weights and repeated hits."""
    if sample.weights is None or sample.particles is None:
        return np.ones_like(centres)
    together = np.bincount(sample.particles, sample.weights)[sample.particles]
    return np.maximum(np.polyval(np.polyfit(x, together, 1), centres), 1)
