"""The noise's correlation along an axis, from how second differences grow with their lag.

Correlated noise makes them rise and level off. Structure adds a part that keeps rising, and that
differs from place to place, so the correlation is the one that explains all regions together.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from ...._core.arrays import Array
from ...._core.arrays.jit import jit
from .blocks import Blocks, mean
from .differences import mixed_difference

LAGS = 12  # at which the correlation is kept
PROBES = np.array([1, 2, 3, 4, 6, 9, 13])  # at which the differences are measured

_MISFIT = 0.07  # between a real instrument's variogram and the nearest model's
_SAMPLING = 5.0  # the variance of a logarithm of a mean square, times its cells
_STRUCTURE = 1.0  # a region pays this much log likelihood for holding structure...
_STRANGE = 10.0  # ...and at most this much for fitting no model
_WHITE_ODDS = 1000  # against each correlated model


def estimate_correlation(
    values: Array,
    axis: int,
    axes: Sequence[int],
    regions: Blocks,
    widths: tuple[Sequence[float], Sequence[float]],
    is_time: bool,
    period: float | None,
) -> Array:
    """By (lag, *region). Regions share a variogram within the first `widths`, and then a vote.

    Differences along the other `axes` remove most of the structure first.
    """
    near, wide = widths
    squares, counts = _energies(values, axis, axes, regions, period)
    counts *= squares > 0
    logs = np.log(mean(squares, counts), out=np.zeros_like(squares), where=counts > 0)
    logs -= logs[0]
    counts *= counts[0] > 0
    logs, counts = regions.pool(np.stack([logs * counts, counts]), near)
    precision = counts / (_MISFIT**2 * counts + _SAMPLING)
    correlations, noises = _noise_models(is_time)
    losses = np.empty((len(noises), logs[0].size))
    rises, precision = (
        a.reshape(len(PROBES), -1).T.astype(float, order="C")
        for a in (mean(logs, counts), precision)
    )
    _losses(rises, precision, noises, _structure_models(), losses)
    losses = regions.pool(losses.reshape(-1, *regions.shape), wide)
    losses[0] -= math.log(_WHITE_ODDS)
    odds = np.exp(losses.min(axis=0) - losses)
    correlated = odds[1:].sum(axis=0)
    belief = (3 * correlated / (correlated + odds[0]) - 1).clip(0, 1)
    found = np.einsum("mk,m...->k...", correlations[1:], odds[1:])
    return (found * mean(belief, correlated)).astype(values.dtype)


def difference_variance(correlation: Array, lag: int) -> Array:
    """Of a second difference of unit noise that has this correlation by (lag, ...)."""
    near, far = (correlation[k - 1] if k <= len(correlation) else 0 for k in (lag, 2 * lag))
    return np.maximum(np.ones_like(correlation[0]) - 4 / 3 * near + far / 3, 1e-3)


@cache
def _noise_models(is_time: bool) -> tuple[Array, Array]:
    """By model, white first: the correlations, and the variances at the `PROBES`.

    Filters from exponential to Gaussian; band limits, which ring; running means and repeats.
    Along range, a longer correlation than these is taken for eddies.
    """
    lag = np.arange(1, 2 * PROBES[-1] + 1)
    firsts = 1 - np.geomspace(0.9, 0.03, 20)
    models = [0.0 * lag, *(first**lag**p for first in firsts for p in (1, 1.4, 1.7, 1.9, 2))]
    lengths = np.geomspace(1.5, 6, 12)
    models += [np.sinc(lag / n) * np.exp(-((lag / n) ** 2) / 4) for n in lengths]
    models += [(1 - lag / n).clip(0) for n in (1.5, 2.5, *range(2, LAGS + 1))]
    kept = np.array([rho for rho in models if rho[LAGS - 1 if is_time else 7] < 0.18])
    variances = np.array([difference_variance(kept.T, k) for k in PROBES])
    return kept[:, :LAGS], np.ascontiguousarray(variances.T)


@cache
def _structure_models() -> Array:
    """Turbulence, edges and smooth shapes; and eddies of a few sizes."""
    eddies = [np.exp(-((np.arange(1, 2 * PROBES[-1] + 1) / size) ** 2)) for size in (6, 8, 11)]
    powers = [PROBES**power for power in (0.7, 1.1, 1.6, 2.5, 4.0)]
    return np.array(powers + [[difference_variance(rho, k) for k in PROBES] for rho in eddies])


def _energies(
    values: Array, axis: int, axes: Sequence[int], regions: Blocks, period: float | None
) -> Array:
    """By (squares or count, probe, *region)."""
    if period and len(axes) == 1:
        values = _unwrapped(values, axis, period)
    offsets, margin = PROBES * math.prod(values.shape[axis + 1 :]), 0 if axis else PROBES[-1]
    others, found = {other: 1 for other in axes if other != axis}, []
    for part in regions.parts():
        rows = slice(max(part.cells.start - margin, 0), min(part.cells.stop + margin, len(values)))
        detail, _ = mixed_difference(values, rows, regions.positions, others, period)
        sums = part.column_sums(2 * len(PROBES), values.dtype)
        _sum_energies(
            part.flat(detail), int(part.cells.start - rows.start), part.members, offsets, sums
        )
        by_cell = sums.reshape(2, len(PROBES), len(sums[0]), *values.shape[1:])
        for k, lag in enumerate(PROBES if axis else []):  # these ran off the ends of the axis
            ends = np.moveaxis(by_cell[:, k], axis + 1, 0)
            ends[:lag], ends[-lag:] = 0, 0
        found.append(part.totals(sums))
    return np.concatenate(found, axis=1).reshape(2, len(PROBES), *regions.shape)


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
def _losses(logs: Array, precision: Array, noises: Array, structures: Array, out: Array) -> None:
    """For each noise model and region, half the χ² of the best sum of it and one structure."""
    for region in range(len(logs)):
        inverse, weights = np.exp(-logs[region]), precision[region]
        total = weights.sum()
        for m in range(len(noises)):
            aa = a1 = 0.0
            for k in range(len(weights)):
                a = noises[m, k] * inverse[k]
                aa, a1 = aa + weights[k] * a * a, a1 + weights[k] * a
            least = min((total - a1 * a1 / aa) / 2, _STRANGE) if aa > 0 else 0.0
            # Structure only adds to the rise, so it cannot mend a model that rises too much.
            is_steep = (
                weights[-1] > 0 and noises[m, -1] * inverse[-1] > 2 * noises[m, 0] * inverse[0]
            )
            for s in range(len(structures) if least > _STRUCTURE and not is_steep else 0):
                ab = bb = b1 = 0.0
                for k in range(len(weights)):
                    b = structures[s, k] * inverse[k]
                    ab += weights[k] * noises[m, k] * inverse[k] * b
                    bb, b1 = bb + weights[k] * b * b, b1 + weights[k] * b
                explained, determinant = b1 * b1 / bb, aa * bb - ab * ab
                noise, structure = a1 * bb - b1 * ab, b1 * aa - a1 * ab
                if noise > 0 and structure > 0 and determinant > 1e-9 * aa * bb:
                    explained = (noise * a1 + structure * b1) / determinant
                least = min(least, (total - explained) / 2 + _STRUCTURE)
            out[m, region] = least
