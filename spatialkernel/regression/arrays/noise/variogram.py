"""The noise's correlation along an axis, from how second differences grow with their lag.

Correlated noise makes them rise and level off. Structure adds a part that keeps rising, and that
differs from place to place, so the correlation is the one that explains all regions together.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.arrays.jit import jit
from .blocks import Blocks, mean, ramp, receding
from .differences import SEARCH, mixed_difference


class Span(NamedTuple):
    """How far a correlation is looked for."""

    probes: tuple[int, ...]  # the lags at which differences are measured
    lags: int  # at which the correlation is kept
    misfit: float  # between a real instrument's variogram and the nearest model's
    prices: tuple[float, float]  # in log likelihood: of holding structure; of fitting no model
    search: int  # past missing cells, whose changing neighbours add a floor of white noise


_SHORT = Span((1, 2, 3, 4, 6, 9, 13), 12, 0.07, (1.0, 10.0), SEARCH)
# The level drifts within long lags. Structure is seldom in every region, as the rise then is.
_LONG = Span((*_SHORT.probes, 19, 28, 42, 63, 94), 94, 0.1, (4.5, 9.0), 0)
_RISE = _LONG._replace(probes=(1, 6, 13))
# From a lag of 6 to 13, in most of a curtain's gates: running means of 10 or more double.
_STILL_RISING = (1.5, 1.8)
_INDEPENDENT = 4  # a longer lag has fewer independent differences, in proportion

_SAMPLING = 5.0  # the variance of a logarithm of a mean square, times its cells
_WHITE_ODDS = 1000  # against each correlated model


class Variograms:
    """Regions share a variogram within the first `widths`, and then a vote.

    Differences along the other `axes` remove most of the structure first.
    """

    def __init__(
        self,
        values: Array,
        axes: Sequence[int],
        regions: Blocks,
        widths: tuple[Sequence[float], Sequence[float]],
        period: float | None,
    ) -> None:
        self.values, self.axes, self.regions, self.period = values, axes, regions, period
        self.near, self.wide = widths

    def correlation(self, axis: int, is_time: bool, is_curtain: bool) -> tuple[Array, Array]:
        """By (lag, *region); and by region, from 0 to 1, how far it could as well be the signal's.

        A long running mean is an instrument's. A long bell or exponential could be that of eddies
        measured without noise, unless it grows with the range.
        """
        short = _short_models(is_time)
        logs, counts, _ = self._rises(axis, _SHORT)
        found = self._mixed(short[1:, : _SHORT.lags], self._vote(logs, counts, _SHORT, short))
        if not is_curtain or not (share := self._still_rising(axis, logs, counts)).any():
            return found, np.zeros_like(found[0])
        logs, counts, variance = self._rises(axis, _LONG)
        counts /= np.maximum(np.array(_LONG.probes) / _INDEPENDENT, 1)[:, None, None]
        long = _long_models(is_time)
        chances = share * self._vote(logs, counts, _LONG, long)
        whole = self._mixed(long[1:, : _LONG.lags], chances)
        whole[: len(found)] += (1 - chances.sum(axis=0)) * found
        is_natural = chances[-len(_long_filters()) :].sum(axis=0)
        return whole, is_natural * (1 - receding(variance)[:, None])

    def _still_rising(self, axis: int, logs: Array, counts: Array) -> Array:
        """From 0 to 1 by (region of time, 1), given the short `_rises`."""
        span = _RISE if np.isnan(self.values.max()) else _SHORT
        if span is _RISE:
            logs, counts, _ = self._rises(axis, span)
        rises = np.ma.masked_where(counts[-1] == 0, np.exp(logs[-1] - logs[span.probes.index(6)]))
        return ramp(np.ma.median(rises, axis=1).filled(0), *_STILL_RISING)[:, None]

    def _mixed(self, models: Array, chances: Array) -> Array:
        return np.einsum("mk,m...->k...", models, chances).astype(self.values.dtype)

    def _rises(self, axis: int, span: Span) -> tuple[Array, Array, Array]:
        """By (probe, *region), the logarithm of the mean square over the first probe's, and its
        cells; and the first probe's mean square.
        """
        squares, counts = _energies(self.values, axis, self.axes, self.regions, span, self.period)
        counts *= squares > 0
        squares = mean(squares, counts)
        logs = np.log(squares, out=np.zeros_like(squares), where=counts > 0)
        logs -= logs[0]
        counts *= counts[0] > 0
        logs, counts = self.regions.pool(np.stack([logs * counts, counts]), self.near)
        return mean(logs, counts), counts, squares[0]

    def _vote(self, logs: Array, counts: Array, span: Span, models: Array) -> Array:
        """By (model, *region), the chance of each but the first, which is white."""
        precision = counts / (span.misfit**2 * counts + _SAMPLING)
        losses = np.empty((len(models), logs[0].size))
        rises, precision = (
            a.reshape(len(logs), -1).T.astype(float, order="C") for a in (logs, precision)
        )
        noises, structures = _at_probes(models, span), _structure_models(span)
        _losses(rises, precision, noises, structures, *span.prices, losses)
        losses = self.regions.pool(losses.reshape(-1, *self.regions.shape), self.wide)
        losses[0] -= math.log(_WHITE_ODDS)
        odds = np.exp(losses.min(axis=0) - losses)
        correlated = odds[1:].sum(axis=0)
        belief = (3 * correlated / (correlated + odds[0]) - 1).clip(0, 1)
        return odds[1:] * mean(belief, correlated)


def difference_variance(correlation: Array, lag: int, least: float = 1e-3) -> Array:
    """Of a second difference of unit noise that has this correlation by (lag, ...)."""
    near, far = (correlation[k - 1] if k <= len(correlation) else 0 for k in (lag, 2 * lag))
    return np.maximum(np.ones_like(correlation[0]) - 4 / 3 * near + far / 3, least)


def _at_probes(models: Array, span: Span) -> Array:
    return np.column_stack([difference_variance(models.T, k, 0) for k in span.probes])


@cache
def _short_models(is_time: bool) -> Array:
    """By (model, lag), white first.

    Filters from exponential to Gaussian; band limits, which ring; running means and repeats.
    Along range, a longer correlation than these may be that of eddies.
    """
    lag = np.arange(1, 2 * _SHORT.probes[-1] + 1)
    firsts = 1 - np.geomspace(0.9, 0.03, 20)
    models = [0.0 * lag, *(first**lag**p for first in firsts for p in (1, 1.4, 1.7, 1.9, 2))]
    lengths = np.geomspace(1.5, 6, 12)
    models += [np.sinc(lag / n) * np.exp(-((lag / n) ** 2) / 4) for n in lengths]
    models += [(1 - lag / n).clip(0) for n in (1.5, 2.5, *range(2, _SHORT.lags + 1))]
    return np.array([rho for rho in models if rho[_SHORT.lags - 1 if is_time else 7] < 0.18])


@cache
def _long_models(is_time: bool) -> Array:
    """The short ones; longer running means; linear interpolation; and last, the `_long_filters`."""
    lag = np.arange(1, 2 * _LONG.probes[-1] + 1)
    means = [(1 - lag / n).clip(0) for n in np.geomspace(9, 64, 33)]
    tents = (np.pad(np.bartlett(2 * n + 1), (0, len(lag))) for n in range(2, 41))
    lines = [np.correlate(k, k, "full")[len(k) :][: len(lag)] / (k @ k) for k in tents]
    short = np.pad(_short_models(is_time), [(0, 0), (0, len(lag) - 2 * _SHORT.probes[-1])])
    return np.vstack([short, means, lines, _long_filters()])


@cache
def _long_filters() -> Array:
    lag = np.arange(1, 2 * _LONG.probes[-1] + 1)
    return np.array([np.exp(-((lag / n) ** p)) for n in np.geomspace(4.5, 35, 42) for p in (1, 2)])


@cache
def _structure_models(span: Span) -> Array:
    """Turbulence, edges and smooth shapes; and eddies of a few sizes."""
    lag, probes = np.arange(1, 2 * span.probes[-1] + 1), np.array(span.probes)
    eddies = np.array([np.exp(-((lag / size) ** 2)) for size in (6, 8, 11)])
    powers = [probes**power for power in (0.7, 1.1, 1.6, 2.5, 4.0)]
    return np.vstack([powers, np.column_stack([difference_variance(eddies.T, k) for k in probes])])


def _energies(
    values: Array, axis: int, axes: Sequence[int], regions: Blocks, span: Span, period: float | None
) -> Array:
    """By (squares or count, probe, *region)."""
    if period and len(axes) == 1:
        values = _unwrapped(values, axis, period)
    probes = np.array(span.probes)
    offsets, margin = probes * math.prod(values.shape[axis + 1 :]), 0 if axis else probes[-1]
    others, found = {other: 1 for other in axes if other != axis}, []
    for part in regions.parts():
        rows = slice(max(part.cells.start - margin, 0), min(part.cells.stop + margin, len(values)))
        detail, _ = mixed_difference(values, rows, regions.positions, others, period, span.search)
        sums = part.column_sums(2 * len(probes), values.dtype)
        _sum_energies(
            part.flat(detail), int(part.cells.start - rows.start), part.members, offsets, sums
        )
        by_cell = sums.reshape(2, len(probes), len(sums[0]), *values.shape[1:])
        for k, lag in enumerate(probes if axis else []):  # these ran off the ends of the axis
            ends = np.moveaxis(by_cell[:, k], axis + 1, 0)
            ends[:lag], ends[-lag:] = 0, 0
        found.append(part.totals(sums))
    return np.concatenate(found, axis=1).reshape(2, len(probes), *regions.shape)


def _unwrapped(values: Array, axis: int, period: float) -> Array:
    jumps = np.nan_to_num(np.rint(np.diff(values, axis=axis, prepend=np.nan) / period))
    return (values - period * jumps.cumsum(axis)).astype(values.dtype)


@jit
def _sum_energies(
    detail: Array, first_row: int, members: Array, offsets: Array, sums: Array
) -> None:
    flat, width = detail.reshape(-1), detail.shape[1]
    zero, one = detail.dtype.type(0), detail.dtype.type(1)
    for i, block in enumerate(members):
        for k, offset in enumerate(offsets):
            row = (first_row + i) * width
            first = max(offset - row, 0)
            start, count = row + first, min(width, flat.size - offset - row) - first
            before, own, after = flat[start - offset :], flat[start:], flat[start + offset :]
            squares, counts = sums[k, block, first:], sums[len(offsets) + k, block, first:]
            for j in range(count):
                difference = before[j] - own[j] + (after[j] - own[j])
                square = difference * difference
                squares[j] += square if square < np.inf else zero
                counts[j] += one if square < np.inf else zero


@jit
def _losses(
    logs: Array,
    precision: Array,
    noises: Array,
    structures: Array,
    price: float,
    most: float,
    out: Array,
) -> None:
    """For each noise model and region, half the χ² of the best sum of it and one structure."""
    for region in range(len(logs)):
        inverse, weights = np.exp(-logs[region]), precision[region]
        total = weights.sum()
        for m in range(len(noises)):
            aa = a1 = 0.0
            for k in range(len(weights)):
                a = noises[m, k] * inverse[k]
                aa, a1 = aa + weights[k] * a * a, a1 + weights[k] * a
            least = min((total - a1 * a1 / aa) / 2, most) if aa > 0 else 0.0
            # Structure only adds to the rise, so it cannot mend a model that rises too much.
            is_steep = (
                weights[-1] > 0 and noises[m, -1] * inverse[-1] > 2 * noises[m, 0] * inverse[0]
            )
            for s in range(len(structures) if least > price and not is_steep else 0):
                ab = bb = b1 = 0.0
                for k in range(len(weights)):
                    b = structures[s, k] * inverse[k]
                    ab += weights[k] * noises[m, k] * inverse[k] * b
                    bb, b1 = bb + weights[k] * b * b, b1 + weights[k] * b
                explained, determinant = b1 * b1 / bb, aa * bb - ab * ab
                noise, structure = a1 * bb - b1 * ab, b1 * aa - a1 * ab
                if noise > 0 and structure > 0 and determinant > 1e-9 * aa * bb:
                    explained = (noise * a1 + structure * b1) / determinant
                least = min(least, (total - explained) / 2 + price)
            out[m, region] = least
