"""Intervals that allow for the structure that a fit leaves out.

The allowances are variances, added to that of the noise. They were set so that 95% intervals
cover in clouds, boundary layers and clear air alike, on simulated skies from smooth to turbulent.
"""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit


class Allowances(NamedTuple):
    doubt: float  # in an estimated noise level, which counts in full where little is averaged
    faint: float  # layers too faint to leave evidence, which matter where most is averaged
    # For each unit of evidence that is left at the chosen widths, beyond what noise leaves:
    bias: float
    cascade: float  # eddies of the kernel's size come with smaller ones
    # For each unit of the evidence for texture:
    near_texture: float  # at about the fit's resolution
    fine_texture: float  # far below it


FOR_VALUES = Allowances(0.8, 0.3, 1.2, 0.8, 0.0, 0.036)
FOR_SLOPES = Allowances(0.5, 0.0, 2.2, 0.25, 0.094, 0.0)  # texture as a step of one cell
# The cascade counts so little where there is no texture, and in full from so much.
_SMOOTH_CASCADE, _TURBULENT = 0.17, 0.3
CHANCE_EVIDENCE = 2.0  # above its mean on pure noise


class Unresolved(NamedTuple):
    """By cell."""

    averaged: Array  # the value's standard error over the noise's standard deviation
    noise: Array
    evidence: Array  # beyond chance
    texture: Array
    shot: Array  # a factor on the variance, for shot noise too slight to measure


def half_width(
    stderr: Array, unresolved: Unresolved, allowances: Allowances, step: float, z: float
) -> Array:
    constants = np.array([*allowances, 1 / step, z, _SMOOTH_CASCADE, 1 / _TURBULENT], stderr.dtype)
    out = np.empty_like(stderr)
    _half_width(stderr.ravel(), Unresolved._make(map(np.ravel, unresolved)), constants, out.ravel())
    return out


@jit
def _half_width(stderr: Array, unresolved: Unresolved, constants: Array, out: Array) -> None:
    """In units of the standard error, so that nothing of the data's own size is squared."""
    averaged, noise, evidence, texture, shot = unresolved
    doubt, faint, bias, cascade, near, fine, per_step, z, least, per_texture = constants
    zero, one = out.dtype.type(0), out.dtype.type(1)
    for i in range(out.size):
        kept = min(averaged[i], one)
        left = one - kept * kept
        unit = noise[i] * per_step / stderr[i]
        excess, far_below = max(evidence[i], zero), left * left * left
        eddies = texture[i] * (near * kept + fine * far_below)
        eddies += cascade * excess * kept * far_below * (least + min(texture[i] * per_texture, one))
        wide = (one - kept) * (one - kept)
        hidden = left * (eddies * unit * unit + bias * excess) + faint * wide * wide
        ratio = shot[i] + doubt * kept + hidden
        out[i] = z * stderr[i] * (np.sqrt(ratio) if stderr[i] > zero else one)
