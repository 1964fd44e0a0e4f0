"""Stray points, such as failed geocodes: a few places far from all the others."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.chunks.parts import Parts
from ..._core.crs import is_distorted
from ..blocks import Box, PointBlock
from ..sites import sample_sites
from .space import Space

# The empty stretch before a stray, in widths of the rest. Less makes (0, 0) one, on the earth.
GAP, ORIGIN_GAP = 3.0, 0.5
# Strays are at no more than this share of the places, or this many of at least ten times as many.
SHARE, FEW = 0.01, 5
_FEWEST_PLACES = 3  # beside which (0, 0) can be a stray
_SAMPLE = 2048
_SHELLS = 128  # half an octave of distance each


@dataclass(frozen=True)
class _Core:
    """The box that holds most places. Distances from it are in units of its sides."""

    centre: Array
    half: Array
    scale: Array
    turn: float  # along x, if that wraps around the earth
    is_on_earth: bool

    def distances(self, points: Array) -> Array:
        offsets = points - self.centre
        offsets[:, 0] = _wrapped(offsets[:, 0], self.turn)
        return ((np.abs(offsets) - self.half) / self.scale).max(axis=1).clip(0)

    def at_origin(self, points: Array) -> Array:
        return np.logical_and(~points[:, :2].any(axis=1), self.is_on_earth)


@dataclass(frozen=True)
class _Shells:
    """By distance from the core: how many points, the nearest, the furthest and an example."""

    counts: Array
    nearest: Array
    furthest: Array
    examples: Array


def without_strays(
    blocks: Parts, space: Space, is_open: Array, crs: Any
) -> tuple[Parts, Box | None]:
    """The blocks less their strays along the open axes, and their bounds if they had none."""
    sites = sample_sites(blocks, _SAMPLE)
    places = (
        sites.points[sites.points[:, :2].any(axis=1)]
        if _is_on_earth(crs, is_open)
        else sites.points
    )
    box, count = (sites.low, sites.high), len(sites.points)
    allowed = int(max(SHARE * count, min(FEW, count // 10)))
    if not allowed and not _FEWEST_PLACES <= len(places) < count:
        return blocks, box
    core = _core(places, max(allowed, int(2 * SHARE * count)), space, is_open, crs)
    may_hold_origin = core.is_on_earth and (sites.low * sites.high <= 0)[:2].all()
    spans_half_a_turn = 0 < core.turn < 2 * (sites.high - sites.low)[0]
    if core.distances(np.array(box)).max() < GAP and not (may_hold_origin or spans_half_a_turn):
        return blocks, box
    shells = blocks.map(_shells, core).fold(_joined, 16).value()
    is_stray, fence = _stray_shells(
        shells, np.sort(core.distances(places))[-allowed - 1], ORIGIN_GAP if allowed else GAP
    )
    if not is_stray.any():
        return blocks, box
    example = shells.examples[is_stray][-1]
    place = ", ".join(_shown(space.labels(k, example[k : k + 1])[0]) for k in range(len(space)))
    warnings.warn(
        f"left out {shells.counts[is_stray].sum()} of {shells.counts.sum()} points: strays far "
        f"from all the others, such as ({place}); to keep them, give a window that holds them",
        stacklevel=2,
    )
    return blocks.map(_fenced, core, fence, is_stray[-1]), None


def _shown(value: Any) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value.astype("M8[s]"))


def _wrapped(offsets: Array, turn: float) -> Array:
    return offsets - turn * np.round(offsets / turn) if turn else offsets


def _core(points: Array, trimmed: int, space: Space, is_open: Array, crs: Any) -> _Core:
    turn = 0.0
    if crs is not None and is_distorted(crs):
        radius = 1 if crs.is_geographic else crs.ellipsoid.semi_major_metre
        turn = 2 * np.pi * radius / crs.axis_info[0].unit_conversion_factor
        middle = np.angle(np.exp(2j * np.pi * points[:, 0] / turn).sum()) * turn / (2 * np.pi)
        points = np.column_stack([middle + _wrapped(points[:, 0] - middle, turn), points[:, 1:]])
    low, high = np.sort(points, axis=0)[[trimmed, -trimmed - 1]]
    times = np.array(space.times)
    scale = np.where(times, high - low, (high - low)[~times].max(initial=0))
    scale = np.where(is_open & (scale > 0), scale, np.inf)
    return _Core((low + high) / 2, (high - low) / 2, scale, turn, _is_on_earth(crs, is_open))


def _is_on_earth(crs: Any, is_open: Array) -> bool:
    return crs is not None and bool(is_open[:2].all())


def _shells(block: PointBlock, core: _Core) -> _Shells:
    """The last shell is the origin's."""
    distances = core.distances(block.points)
    shell = np.minimum(2 * np.log2(1 + 16 * distances), _SHELLS - 2).astype(np.intp)
    shell[core.at_origin(block.points)] = _SHELLS - 1
    nearest, furthest = np.full(_SHELLS, np.inf), np.zeros(_SHELLS)
    np.minimum.at(nearest, shell, distances)
    np.maximum.at(furthest, shell, distances)
    examples = np.full((_SHELLS, len(core.centre)), np.nan)
    examples[shell] = block.points
    return _Shells(np.bincount(shell, minlength=_SHELLS), nearest, furthest, examples)


def _joined(parts: list[_Shells]) -> _Shells:
    counts = np.array([part.counts for part in parts])
    return _Shells(
        counts.sum(axis=0),
        np.min([part.nearest for part in parts], axis=0),
        np.max([part.furthest for part in parts], axis=0),
        np.array([part.examples for part in parts])[counts.argmax(axis=0), np.arange(_SHELLS)],
    )


def _stray_shells(shells: _Shells, least: float, origin_gap: float) -> tuple[Array, float]:
    """Which shells hold strays, and the distance up to which points stay: at least `least`."""
    reach, is_stray = least, np.zeros(_SHELLS, bool)
    for k in np.flatnonzero(shells.counts):
        gap = (origin_gap if k == _SHELLS - 1 else GAP) * (1 + 2 * reach)
        is_stray[k] = shells.nearest[k] > reach + gap
        reach = reach if is_stray[k] else max(reach, shells.furthest[k])
    return is_stray & (2 * shells.counts[is_stray].sum() < shells.counts.sum()), reach


def _fenced(block: PointBlock, core: _Core, fence: float, drops_origin: bool) -> PointBlock:
    good = core.distances(block.points) <= fence
    return block.keep(good & ~core.at_origin(block.points) if drops_origin else good, None)
