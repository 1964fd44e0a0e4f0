"""The bases and tops of clouds, from each cell's class."""

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit
from .features import ATTENUATED, CLOUD, MAYBE_CLOUD, SKIRT, SURELY_CLOUD


def cloud_layers(feature: Array, bits: Array, *, heights: Array, most: int) -> dict[str, Array]:
    """By (profile, layer), lowest first: each `base` and `top`, with the ends of its interval.

    A side that is lost in shadow, or that lies at the far end of the beam, is NaN.
    """
    upwards = heights[-1] >= heights[0]
    order = slice(None, None, 1 if upwards else -1)
    sides = np.full((2, 3, len(feature), most), np.nan)
    feature, bits, heights = (np.ascontiguousarray(a[..., order]) for a in (feature, bits, heights))
    _outline(feature, bits.astype(np.uint8), heights, 1 if upwards else -1, sides)
    return {
        f"{side}{part}": values
        for side, parts in zip(("base", "top"), sides, strict=True)
        for part, values in zip(("", "_lower", "_upper"), parts, strict=True)
    }


@jit
def _outline(feature: Array, bits: Array, heights: Array, outwards: int, sides: Array) -> None:
    for row in range(len(feature)):
        layer = i = 0
        while i < len(heights) and layer < sides.shape[3]:
            if feature[row, i] != CLOUD:
                i += 1
                continue
            base = top = i
            while i < len(heights) and heights[i] - heights[top] < SKIRT:
                top = i if feature[row, i] == CLOUD else top
                i += 1
            for side, (edge, other, away) in enumerate(((base, top, -1), (top, base, 1))):
                beyond = edge + away
                if 0 <= beyond < len(heights):
                    seen = feature[row, beyond] != ATTENUATED
                else:
                    seen = away != outwards
                if seen:
                    _side(bits[row], heights, edge, other, away, sides[side, :, row, layer])
            layer, i = layer + 1, top + 1


@jit
def _side(bits: Array, heights: Array, edge: int, other: int, away: int, out: Array) -> None:
    """From the last gate that may be cloud to the first that surely is, and a gate more."""
    outer = inner = edge
    while 0 <= outer + away < len(heights) and bits[outer + away] & MAYBE_CLOUD:
        outer += away
    while inner != other and not bits[inner] & SURELY_CLOUD:
        inner -= away
    outer = min(max(outer + away, 0), len(heights) - 1)
    inner = min(max(inner - away, 0), len(heights) - 1)
    out[0] = heights[edge]
    out[1], out[2] = heights[min(inner, outer)], heights[max(inner, outer)]
