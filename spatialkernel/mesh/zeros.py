"""Tell zeros that stand for "no data", as on a medial wall, from zeros that are values."""

import warnings
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._core.arrays import Array
from .gaps import as_bits
from .medial import CENTRAL, OUTER, in_medial_patches

Zeros = Literal["auto", "missing", "data"]

_BYTE = 255  # colours and most counts stay within it; a scanner's intensities do not
_FEW_LEVELS = 20  # whole numbers with no more are classes, whatever their size
_MOST_ZEROS = 0.4  # of the map; more may be the background of an effect
_SURROUNDED = 3  # a patch's core touches at least this many zeros, and no other value
_SOLID = 0.25  # the core's least share of the zeros; scattered zeros have hardly any
_WALLS = 2  # patches: one on each hemisphere
# A threshold leaves the end of the map's range on the rim of its zeros: beyond the rim's median lie
# no more values than this many times the rim's.
_LEVEL_RIM = 2
# So does resampling, which fades a map out towards its wall, all the way to zero. It is told from
# clipping by its few, small patches.
_FADED, _MOST_FADED_ZEROS = 0.1, 0.1
# A map passes through zero if this share of it has each sign and lies within `_FADED` of zero.
_SIGNED = 0.01


class _Patches(NamedTuple):
    inside: Array  # the zeros that belong to a solid patch
    medial: Array  # those of them that lie where a medial wall does
    rim: Array  # the other values beside the patches
    number: int
    are_solid: bool  # the zeros as a whole


class ZeroRule:
    """Finds the missing zeros of each map by itself, on a graph of vertices or voxels.

    Vertices come with their `medial_zones`.
    """

    def __init__(self, links: sparse.csr_array, zeros: Zeros, zones: Array | None = None) -> None:
        self._links, self._zeros = links, zeros
        self._zones = np.full(links.shape[0], OUTER) if zones is None else zones
        self._centre = np.flatnonzero(self._zones == CENTRAL)
        self._patches = lru_cache(2)(self._find_patches)  # a run's frames share their wall

    def __call__(self, block: Array, missing: Array) -> Array:
        """The bits of the zeros that are missing, besides the bits that are `missing` already."""
        found = np.zeros_like(missing)
        if self._zeros == "data" or not (is_zero := block == 0).any():
            return found
        zeros = as_bits(is_zero) & ~missing
        if self._zeros == "missing":
            return zeros
        if np.count_nonzero(zeros) <= _SURROUNDED:
            return found
        for k, values in enumerate(block.T.copy()):
            bit = np.uint32(1 << k)
            if (walls := self._walls(values, zeros & bit > 0, missing & bit > 0)) is not None:
                found[walls] |= bit
        return found

    def _walls(self, values: Array, is_zero: Array, is_missing: Array) -> Array | None:
        """What the values show to be a wall, or else what lies where the medial wall does."""
        is_other = ~(is_zero | is_missing)
        zeros, count = np.flatnonzero(is_zero), int(np.count_nonzero(is_other))
        share = len(zeros) / max(len(zeros) + count, 1)
        if len(zeros) <= _SURROUNDED or not count:
            return None
        others, is_sparse = values[is_other], share > _MOST_ZEROS
        are_values = _are_counts(others) or (is_sparse and _may_be_an_effect(others))
        if are_values and (is_sparse or not is_zero[self._centre].any()):
            return None
        patches = self._patches(is_zero.tobytes(), is_other.tobytes())
        if (
            are_values
            or not patches.are_solid
            or _is_thresholded(others, values[patches.rim], patches.number, share)
        ):
            return patches.medial
        return patches.inside if _is_signed(others) else zeros  # strays are values if it is signed

    def _find_patches(self, zero_bytes: bytes, other_bytes: bytes) -> _Patches:
        zeros = np.flatnonzero(np.frombuffer(zero_bytes, bool))
        is_other = np.frombuffer(other_bytes, bool)
        links = self._links[zeros]
        within = links[:, zeros]
        is_core = (links @ is_other == 0) & (np.diff(within.indptr) >= _SURROUNDED)
        are_solid = bool(is_core.sum() >= _SOLID * len(zeros))
        if not (are_solid or CENTRAL in self._zones[zeros]):
            return _Patches(zeros[:0], zeros[:0], zeros[:0], 0, are_solid)
        labels = connected_components(within, directed=False)[1]
        cores = np.bincount(labels, is_core)
        is_inside = (cores > 0)[labels]
        is_solid = (cores >= _SOLID * np.bincount(labels))[labels]
        is_medial = is_solid & in_medial_patches(self._zones[zeros], labels)
        is_medial &= 2 * is_medial.sum() > is_solid.sum()  # or it is one patch of a background
        beside = np.unique(links[is_inside].indices)
        return _Patches(
            zeros[is_inside],
            zeros[is_medial],
            beside[is_other[beside]],
            int(np.count_nonzero(cores)),
            are_solid,
        )


def _are_whole(values: Array) -> bool:
    return all((part == np.rint(part)).all() for part in (values[:32], values))


def _are_counts(values: Array) -> bool:
    """Or a mask, or colours; as against a measurement that was stored in whole numbers."""
    if not _are_whole(values):
        return False
    if values.min() > 0 and values.max() <= _BYTE:
        return True
    return len(np.unique(values[:: len(values) // 1000 + 1])) <= _FEW_LEVELS


def _is_signed(values: Array) -> bool:
    return bool(_SIGNED < np.count_nonzero(values < 0) / len(values) < 1 - _SIGNED)


def _may_be_an_effect(values: Array) -> bool:
    """Unlike a scan of part of the brain, whose values are large or pass through zero."""
    sizes = np.abs(values)
    typical = np.median(sizes)
    if _is_signed(values):
        return bool(np.mean(sizes < _FADED * typical) < _SIGNED)
    return bool(typical <= _BYTE)


def _is_thresholded(values: Array, rim: Array, patches: int, share: float) -> bool:
    if not len(rim):
        return False
    sizes, rim_sizes = np.abs(values), np.abs(rim)
    if patches > _WALLS:  # a lone wall may well lie at one end of a gradient
        orders = (sizes, rim_sizes), (values, rim), (-values, -rim)
        return any(_holds_the_lowest(*order) for order in orders)
    if not _holds_the_lowest(sizes, rim_sizes):
        return False
    is_faded = sizes.min() < _FADED * np.median(rim_sizes) and not _are_whole(values)
    return not (is_faded and share <= _MOST_FADED_ZEROS)


def _holds_the_lowest(values: Array, rim: Array) -> bool:
    return bool(np.count_nonzero(values <= np.median(rim)) <= _LEVEL_RIM * len(rim))


def checked_zeros(zeros: Zeros) -> Zeros:
    if not isinstance(zeros, str) or zeros not in get_args(Zeros):
        raise ValueError(f"zeros={zeros!r} is unknown; choose 'auto', 'missing' or 'data'")
    return zeros


def report_zeros(count: int, zeros: Zeros, where: str = "") -> None:
    if count and zeros == "auto":
        warnings.warn(
            f"{count} zeros{where} form a patch, like a medial wall, so they were treated as "
            "missing; if they are values, set zeros to 'data'",
            stacklevel=2,
        )
