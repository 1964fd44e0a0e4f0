"""The default width on a network: the one under which held-out points are likeliest."""

import math
from functools import cache

import numpy as np

from ..._core.arrays import Array
from ..bandwidth.prediction import UNIFORM_SHARE
from ..bandwidth.repeats import Repeats
from .chains import Chains
from .network_heat import NetworkHeat

_FOLDS = 8  # as many columns as the solver runs for the price of about one
_REPEATS, _SMALL = 6, 2**15  # partitions into folds, for so few sites and segments
_FINENESS = 3  # elements a width: enough to compare widths
_MOST_NODES = 2**22


def likeliest_width(chains: Chains, positions: Array, unit: str) -> float:
    """Points in one place are held out together, or else the width would collapse onto them."""
    sites, counts = _sites(chains, positions, unit)
    if len(sites) < 3:
        raise ValueError(
            f"no bandwidth can be chosen from points at {len(sites)} places; give it as a number"
        )
    # At random: taking turns would always spare a point's neighbours, and favour narrow kernels.
    rng, ranks = np.random.default_rng(0), np.arange(len(sites))
    repeats = _REPEATS if len(sites) + len(chains.segments) < _SMALL else 1
    partitions = [rng.permutation(ranks) % _FOLDS for _ in range(repeats)]

    def held_out(heat: NetworkHeat, folds: Array) -> Array:
        """The density at each site from the other folds, over the uniform density."""
        each = heat.at(heat(sites, counts, folds, _FOLDS), sites)
        others = counts.sum() - np.bincount(folds, counts)[folds]
        return np.asarray((each.sum(axis=1) - each[ranks, folds]).clip(0) / others * chains.length)

    @cache
    def score(octave: float) -> float:
        heat = NetworkHeat(chains, spacing * 2**octave, _FINENESS)
        density = np.mean([held_out(heat, folds) for folds in partitions], axis=0)
        mixed = (1 - UNIFORM_SHARE) * density + UNIFORM_SHARE
        return float(np.average(np.log(mixed), weights=counts))

    spacing = min(chains.length / len(sites), chains.diagonal / 8)
    lowest = math.log2(_FINENESS * chains.length / _MOST_NODES / spacing)
    highest = math.log2(max(chains.diagonal / 2 / spacing, 2))
    best = max(0, math.ceil(lowest))
    for step in (1, -1):
        while lowest <= best + step <= highest and score(best + step) > score(best):
            best += step
    below, here, above = (score(best + step) for step in (-1, 0, 1))
    bend = 2 * here - below - above
    return float(
        spacing * 2 ** (best + (np.clip((above - below) / (2 * bend), -1, 1) if bend > 0 else 0))
    )


def _sites(chains: Chains, positions: Array, unit: str) -> tuple[Array, Array]:
    """One position for each place, and how many points are there."""
    if not len(positions):
        return positions, positions
    positions = np.sort(positions)
    places = Repeats.of(chains.places(positions), unit)
    return positions[places.first], np.bincount(places.place).astype(float)
