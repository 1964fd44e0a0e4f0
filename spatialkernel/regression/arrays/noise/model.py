"""The noise model: variance = level(place) × background(profile) + gain(place) × signal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.arrays.jit import jit
from ..correlation import Correlation
from ..ladder import Ladder
from .background import profile_background
from .blocks import POOL_REACH, Blocks
from .differences import SEARCH
from .level import LEAST_SHARE, Level, Scales, noise_level
from .measure import LONGEST_LAG, measure
from .variogram import Variograms

HALO_CELLS = 3 * LONGEST_LAG + SEARCH

# Few profiles get blocks of more gates. The vote on the correlation spans the whole profile.
_CURTAIN = Scales(
    block=(64, 4),
    wider=((0, 2), (0, 8), (0, 32), (0, 128)),
    purity=(1.3, 0),
    shot=(1, 6),
    tails=(0, 32),
    region=(128, 32),
    near=(0.6, 0),
    vote=(0, 1000),
)
# Along each axis: a block's cells, two pooling widths, a region's cells and its pooling width.
_BY_DIMENSIONS = {
    1: (64, 1.5, 4.0, 128, 2.0),
    2: (12, 1.0, 3.0, 32, 0.8),
    3: (6, 0.7, 1.4, 12, 0.6),
}
# A lone profile gets shorter blocks, since its noise may grow fourfold within one.
_PROFILE_BLOCKS, _FEWEST_CELLS = 8, 24
# What could as well be signal has the error bars of noise, and the widths of 1% of that noise.
_UNDECIDED = 1e4


@dataclass(frozen=True)
class NoiseModel:
    """Where the noise comes from. It describes the whole array, so that windows agree."""

    kind: Literal["estimated", "given", "poisson"]
    sizes: Sequence[int]
    correlation: Mapping[int, Sequence[float]] = field(default_factory=dict)  # as far as given
    time_axis: int | None = None
    origin: float | None = None  # of the range, if the array is a curtain
    period: float | None = None  # zero if the values are known not to wrap round
    is_height: bool = False  # a curtain's gates are heights, so that its beam may point down

    def long_axes(self, ladders: Sequence[Ladder]) -> list[int]:
        return [a for a, size in enumerate(self.sizes) if size > 2 and ladders[a].smoothed]

    def scales(self, ladders: Sequence[Ladder]) -> Scales:
        """A curtain's profiles are taken whole; other arrays have the same scales on all axes."""
        if self.origin is not None:
            gates = _CURTAIN.block[1] * min(max(_CURTAIN.block[0] // self.sizes[0], 1), 4)
            return _CURTAIN._replace(block=(_CURTAIN.block[0], gates))
        long = self.long_axes(ladders)
        block, nearer, wider, region, near = _BY_DIMENSIONS[max(len(long), 1)]
        if len(long) == 1:
            block = min(max(self.sizes[long[0]] // _PROFILE_BLOCKS, _FEWEST_CELLS), block)

        def each(value: float, otherwise: float = 0) -> tuple[float, ...]:
            return tuple(value if a in long else otherwise for a in range(len(ladders)))

        return Scales(
            block=each(block, 1),
            wider=(each(nearer), each(wider)),
            purity=each(0),
            shot=each(wider),
            tails=each(wider),
            region=each(region, 1),
            near=each(near),
            vote=each(near),
        )

    def reach(self, ladders: Sequence[Ladder], axis: int) -> float:
        """How far along `axis` data can affect the estimate at a cell."""
        if self.origin is not None and axis:
            return np.inf
        own = self.scales(ladders)

        def blocks(*widths: float) -> int:
            return sum(int(POOL_REACH * width) for width in widths)

        regions = 1 + blocks(own.near[axis], own.vote[axis])
        wider = own.wider[-1][axis]
        chain = 2 + blocks(own.purity[axis], wider, max(own.shot[axis], wider)) + 3 * (wider > 0)
        return (regions * own.region[axis] + chain * own.block[axis]) * ladders[axis].spacing


class EstimatedNoise(NamedTuple):
    blocks: Blocks
    level: Level
    anomaly: Array | None  # of each profile's background
    correlation: Correlation | None

    @property
    def has_holes(self) -> bool:
        return bool(np.isnan(self.level.log_level).any())

    def variance(
        self, signal: Array, part: tuple[slice, ...], out: Array, most: Array | None = None
    ) -> None:
        """For this signal, in a part of the window. `most` gets a factor for unseen gain."""
        before, after, share = self.blocks.between(part[0])
        first, stop = before[0], after[-1] + 1
        level = Level._make(
            np.ascontiguousarray(a[(slice(first, stop), *part[1:])]).reshape(stop - first, -1)
            for a in self.level
        )
        between, rows = (before - first, after - first, share), out.reshape(len(out), -1)
        anomaly = np.zeros(len(out), out.dtype) if self.anomaly is None else self.anomaly[part[0]]
        _log_levels(level.log_level, level.loading, anomaly, between, rows)
        np.exp(out, out=out)
        if most is not None or level.gain.any():
            factors = rows[:0] if most is None else most.reshape(rows.shape)
            _add_shot_noise(signal.reshape(rows.shape), level, between, rows, factors)


def estimate_noise(
    values: Array, ladders: Sequence[Ladder], positions: Sequence[Array], model: NoiseModel
) -> EstimatedNoise:
    """Missing values are NaN."""
    scales, axes = model.scales(ladders), model.long_axes(ladders)
    regions, blocks = (Blocks(ladders, positions, size) for size in (scales.region, scales.block))
    is_curtain = model.origin is not None and len(axes) == 2
    variograms = Variograms(values, axes, regions, (scales.near, scales.vote), model.period)
    lags, doubt = {}, np.zeros(regions.shape, values.dtype)
    for axis in axes:
        if axis in model.correlation:
            lags[axis] = regions.everywhere(model.correlation[axis], values.dtype)
        else:
            lags[axis], own = variograms.correlation(axis, axis == model.time_axis, is_curtain)
            np.maximum(doubt, own, out=doubt)
    background = None
    if is_curtain:
        background = profile_background(values, ladders, positions, model.period)
    by_block = {axis: regions.at_blocks(rho, blocks) for axis, rho in lags.items()}
    measured = measure(values, blocks, by_block, model.sizes, background, model.period)
    loading = np.zeros_like(measured.cells) if background is None else background.by_block(blocks)
    level = noise_level(measured, loading, blocks, scales, model.origin)
    if doubt.any():
        level.caution[...] *= blocks.across(regions.at_blocks(_UNDECIDED**doubt, blocks))
    lags = {axis: rho for axis, rho in lags.items() if rho.any()}
    correlation = Correlation(regions.members, lags) if lags else None
    return EstimatedNoise(blocks, level, background and background.anomaly, correlation)


@jit
def _log_levels(
    level: Array, loading: Array, anomaly: Array, between: tuple[Array, Array, Array], out: Array
) -> None:
    for i in range(len(out)):
        a, b, share = between[0][i], between[1][i], out.dtype.type(between[2][i])
        for j in range(out.shape[1]):
            first, second = (
                level[a, j] + loading[a, j] * anomaly[i],
                level[b, j] + loading[b, j] * anomaly[i],
            )
            out[i, j] = first + share * (second - first)


@jit
def _add_shot_noise(
    signal: Array, level: Level, between: tuple[Array, Array, Array], variance: Array, most: Array
) -> None:
    kind = variance.dtype.type
    for i in range(len(variance)):
        a, b, share = between[0][i], between[1][i], kind(between[2][i])
        for j in range(variance.shape[1] if len(most) else 0):
            usual = level.usual[a, j] + share * (level.usual[b, j] - level.usual[a, j])
            gain = level.unseen_gain[a, j] + share * (
                level.unseen_gain[b, j] - level.unseen_gain[a, j]
            )
            most[i, j] = variance[i, j] + gain * (signal[i, j] - usual)
        for j in range(variance.shape[1]):
            offset = signal[i, j] - (
                level.centre[a, j] + share * (level.centre[b, j] - level.centre[a, j])
            )
            own = variance[i, j]
            total = (
                own + (level.gain[a, j] + share * (level.gain[b, j] - level.gain[a, j])) * offset
            )
            floor = kind(LEAST_SHARE) * own
            variance[i, j] = floor if total < floor else total if total == total else own
        for j in range(variance.shape[1] if len(most) else 0):
            ratio = most[i, j] / variance[i, j]
            most[i, j] = ratio if ratio > kind(1) else kind(1)
