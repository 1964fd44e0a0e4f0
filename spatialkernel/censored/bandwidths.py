"""Fixed, Bayesian local and cross-validated bandwidths."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._core.arrays.weights import bell_of_squares
from .estimate import KernelDensity
from .kernels import Lognormal, PositiveKernel
from .life_table import LifeTable
from .nodes import Nodes, condensed, in_blocks, within

_PRIOR_SHAPE = 5.0
_EXACT_EVENTS = 1000  # more distinct events than this are condensed
_OUTLINE_BINS = 200  # in a spread of the logarithms
_FREE_DEVIATIONS = 4.0  # how far beyond the data a local bandwidth keeps growing
_NEGLIGIBLE = 1e-9
_CV_STEP = 0.7


@dataclass(frozen=True)
class FixedBandwidth:
    smallest: float

    def __call__(self, x: Array) -> Array:
        return np.full(x.shape, self.smallest)


@dataclass(frozen=True)
class BayesBandwidth:
    """The posterior mean of h at each x, under a prior ∝ h^(−shape−1) exp(−scale / h).

    It is held constant far outside the data. Left to grow, it gives tails of infinite mass.
    """

    kernel: PositiveKernel
    nodes: Nodes
    shape: float
    scale: float
    exact: bool  # or leave out the nodes whose terms are negligible

    @property
    def smallest(self) -> float:
        return self.scale / (self.shape - 0.5)

    def __call__(self, x: Array) -> Array:
        return in_blocks(self._mean, x.clip(*self._free_range))

    @cached_property
    def _free_range(self) -> Array:
        ends = self.nodes.values[[0, -1]]
        return ends * np.exp([-1, 1] * self.kernel.reach(ends, self.smallest, _FREE_DEVIATIONS))

    def _mean(self, x: Array) -> Array:
        z, weights = self.nodes if self.exact else self._relevant(x)
        b = self.kernel.distance(x[:, None], z)
        np.square(b, out=b)
        b += 2 * self.scale
        terms = np.log(b)
        terms -= terms.min(axis=1, keepdims=True)
        terms *= -0.5 - self.shape
        np.exp(terms, out=terms)
        b *= terms
        return (b @ weights) / (terms @ weights) / (2 * self.shape - 1)

    def _relevant(self, x: Array) -> Nodes:
        """Terms fall as the distance to the power 1 − 2 shape, from that of the nearest node."""
        z = self.nodes.values
        beside = z.take(np.searchsorted(z, x) - np.array([[1], [0]]), mode="clip")
        nearest = np.abs(self.kernel.distance(x, beside)).min(axis=0).max()
        factor = _NEGLIGIBLE ** (-1 / np.clip(2 * self.shape - 1, 1, 20))
        return within(self.nodes, self.kernel, x, factor * np.sqrt(2 * self.scale + nearest**2))


def fit_density(
    table: LifeTable,
    kernel: PositiveKernel,
    bandwidth: str | float,
    prior: tuple[float, float] | None,
    end: float,
) -> KernelDensity:
    exact = table.events.values.size <= _EXACT_EVENTS
    events = Nodes(table.events.values, table.weights)
    # One pass over a large sample serves the choice of h and, unless h is tiny, the estimate.
    finest = 0.0 if exact else (_quartile_spread(table) / _OUTLINE_BINS) ** 2
    outline = condensed(events, Lognormal(), finest, 1) if finest else events

    def nodes_for(h: float) -> Nodes:
        is_wide = isinstance(kernel, Lognormal) and h > 16 * finest
        return events if exact else condensed(outline if is_wide else events, kernel, h)

    if bandwidth != "bayes":
        h = cross_validated(table, outline, kernel, end) if bandwidth == "cv" else float(bandwidth)
        return KernelDensity(kernel, nodes_for(h), FixedBandwidth(h), end, exact)
    if prior is None:
        prior = _PRIOR_SHAPE, (_PRIOR_SHAPE - 1) * reference_bandwidth(table, outline, kernel)
    shape, scale = map(float, prior)
    nodes = nodes_for(scale / (shape - 0.5))
    return KernelDensity(
        kernel, nodes, BayesBandwidth(kernel, nodes, shape, scale, exact), end, exact
    )


def reference_bandwidth(table: LifeTable, outline: Nodes, kernel: PositiveKernel) -> float:
    """The default prior's mean: (1.2 σ n^(−1/5))² on the log scale, in the kernel's unit."""
    weights = table.weights
    size = table.mass**2 / float(np.einsum("i,i,i", weights, weights, 1 / table.events.counts))
    nodes = Nodes(outline.values, outline.weights / table.mass)
    logs = np.log(nodes.values)
    logs -= nodes.weights @ logs
    spread = np.sqrt(nodes.weights @ logs**2) if logs.size > 1 else _spread_of(table)
    spread = float(min(spread, _quartile_spread(table) or spread))
    factor = 1.2 * size**-0.2
    floor = _rounding_width(table)
    rough = _roughness_scale(nodes, size, spread, floor / factor)
    margin = 1 + 4 / np.sqrt(size)  # the roughness is noisy, so it rules only when clearly seen
    width = max(factor * min(spread, margin * rough), floor)
    return _as_h(width, table, kernel)


def _quartile_spread(table: LifeTable) -> float:
    low, high = table.events.values[_ranks(table, np.array([0.25, 0.75]))]
    return float(np.log(high / low) / 1.349)


def _ranks(table: LifeTable, shares: Array) -> Array:
    """The events at which these shares of the Kaplan-Meier mass are reached."""
    return np.searchsorted(table.failed[1:], (shares - 1e-12) * table.failed[-1])


def _as_h(width: float, table: LifeTable, kernel: PositiveKernel) -> float:
    """The h at which the kernel has this width on the log scale, at the median."""
    return width**2 * table.events.values[_ranks(table, np.array(0.5))] ** kernel.unit_power


def _spread_of(table: LifeTable) -> float:
    """With one distinct event, only the censored values can give a scale."""
    logs = np.log(np.append(table.censored.values, table.events.values) / table.events.values[0])
    if not logs.any():
        raise ValueError(
            f"every value is {table.events.values[0]:g}, so no bandwidth can be chosen; "
            "give bandwidth as a number"
        )
    counts = np.append(table.censored.counts, 1)
    return float(np.sqrt(np.cov(logs, fweights=counts, ddof=0)))


def _rounding_width(table: LifeTable) -> float:
    """Kernels narrower than this would show rounded values as a comb."""
    if table.events.values.size < 2:
        return 0.0
    return 0.7 * float(np.median(table.events.gaps(_ranks(table, np.linspace(0.1, 0.9, 17)))))


def _roughness_scale(nodes: Nodes, size: float, spread: float, least: float) -> float:
    """The σ of a normal density as curved as that of the logarithms: small with several modes.

    A fixed point, as in Sheather and Jones's rule, approached from `spread` downwards.
    """
    if nodes.values.size < 10:
        return spread
    pilot = 1.241 * size ** (-1 / 7)
    least = max(least, spread * size**0.2 / 400)  # bounds the number of nodes
    nodes = condensed(nodes, Lognormal(), (pilot * least) ** 2, 1)
    for _ in range(30):
        rough = (3 / (8 * np.sqrt(np.pi) * _curvature(nodes, pilot * spread))) ** 0.2
        if rough > 0.97 * spread or rough < least:
            break
        spread = rough
    return max(rough, least)


def _curvature(nodes: Nodes, width: float) -> float:
    """∫ g''² for the density g of the logarithms, by a Gaussian pilot of this width."""
    kernel = Lognormal()
    values, weights = nodes = condensed(nodes, kernel, width**2, 1.5)

    def fourth_derivative(at: Array) -> Array:
        near = within(nodes, kernel, at, 8 * width)
        squares = np.minimum((kernel.distance(at[:, None], near.values) / width) ** 2, 1000)
        return ((squares * (squares - 6) + 3) * bell_of_squares(squares)) @ near.weights

    return weights @ in_blocks(fourth_derivative, values) / (np.sqrt(2 * np.pi) * width**5)


def cross_validated(table: LifeTable, outline: Nodes, kernel: PositiveKernel, end: float) -> float:
    """The h that minimises the leave-one-out squared error of the density of the logarithms.

    On rounded values the minimum would lie at zero, so the search stops at the rounding.
    """
    if table.events.values.size < 3:
        raise ValueError("bandwidth='cv' needs three distinct events; use 'bayes' or a number")
    shares = table.weights / table.mass
    ladder = 16 * reference_bandwidth(table, outline, kernel) * _CV_STEP ** np.arange(24)
    floor = _rounding_width(table)
    ladder = ladder[ladder >= _as_h(floor, table, kernel)]
    nodes = condensed(Nodes(table.events.values, shares), kernel, ladder[-1], 4)
    squares = condensed(
        Nodes(table.events.values, shares**2 / table.events.counts), kernel, ladder[-1], 4
    )
    scores: list[float] = []
    for h in ladder:
        scores.append(_cv_score(kernel, nodes, squares, h, end))
        if len(scores) > np.argmin(scores) + 4:
            break
    best = int(np.argmin(scores))
    if best in (0, len(scores) - 1):
        return ladder[best]
    before, at, after = scores[best - 1 : best + 2]
    return ladder[best] * _CV_STEP ** ((before - after) / (2 * (before - 2 * at + after)))


def _cv_score(kernel: PositiveKernel, nodes: Nodes, squares: Nodes, h: float, end: float) -> float:
    z, shares = nodes = condensed(nodes, kernel, h, 4)
    estimate = KernelDensity(kernel, nodes, FixedBandwidth(h), end)
    x, weights = estimate.quadrature()
    pairs = shares @ (z * estimate.kernel_sum(z))
    own = squares.weights @ (squares.values * estimate.own_kernel(squares.values))
    return weights @ (x * estimate.kernel_sum(x) ** 2) - 2 * (pairs - own) / (
        1 - squares.weights.sum()
    )
