"""Where the beam is extinguished.

A fit borrows from neighbouring profiles, so it can show a return in the shadow of a small cloud.
Only a profile's own cells can say that its light got through.
"""

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit

_CERTAIN = 5.0  # standard errors that a stretch of return must reach somewhere
_SUPPORT = 2.0  # standard errors by which the profile's own cells must bear it out
_WILD = 4.0  # standard deviations: a residual beyond this is structure, not noise
_BELL = 1.3  # the power that fits noise blurred by a Gaussian, whose ratio is at most 4
_SHADOW = 12.0  # the log-likelihood ratio at which the far end of a stretch counts as dark


def lit_cells(
    raw: Array, noise: Array, estimate: Array, stderr: Array, z: float
) -> dict[str, Array]:
    """Stretches where the estimate exceeds `z` standard errors, as far as the raw cells agree."""
    lit = np.zeros(raw.shape, bool)
    _mark(raw, noise, estimate, stderr, redundancy(raw, noise, estimate), float(z), lit)
    return {"lit": lit}


@jit
def redundancy(raw: Array, noise: Array, estimate: Array) -> Array:
    """By profile, how many gates are worth one, given the noise's correlation along range.

    For a bell-shaped correlation, that is nearly a power of the ratio of two mean squared steps.
    """
    found = np.ones(len(raw))
    for row in range(len(raw)):
        one = two = 0.0
        last = before = np.nan
        for i in range(raw.shape[1]):
            here = (raw[row, i] - estimate[row, i]) / noise[row, i]
            if abs(here) < _WILD and abs(last) < _WILD and abs(before) < _WILD:
                one += (here - last) ** 2
                two += (here - before) ** 2
            before, last = last, here
        if two > one > 0:
            found[row] = min(two / one, 4.0) ** _BELL
    return found


@jit
def _mark(
    raw: Array, noise: Array, estimate: Array, stderr: Array, worth: Array, z: float, lit: Array
) -> None:
    gates = raw.shape[1]
    for row in range(len(raw)):
        y, sd, mean, error = raw[row], noise[row], estimate[row], stderr[row]
        start = 0
        while start < gates:
            stop, certain = start, False
            while stop < gates and not mean[stop] <= z * error[stop]:  # missing cells join
                certain |= mean[stop] > _CERTAIN * error[stop]
                stop += 1
            if certain:
                for i in range(start, _lit_until(y, sd, mean, start, stop, worth[row])):
                    # Exact zeros without noise are no measurement, whatever leaks into their fit.
                    lit[row, i] = mean[i] > 0 and (y[i] > 0 or sd[i] > 0)
            start = stop + 1


@jit
def _lit_until(y: Array, sd: Array, mean: Array, start: int, stop: int, worth: float) -> int:
    """The gate from which darkness explains the cells far better than the fit does."""
    seen = expected = seen_beyond = expected_beyond = 0.0
    end, darkest = stop, _SHADOW * worth
    for i in range(stop - 1, start - 1, -1):
        if sd[i] > 0 and abs(y[i] * mean[i]) < np.inf:
            seen += y[i] / sd[i] * mean[i] / sd[i]
            expected += (mean[i] / sd[i]) ** 2
        if expected / 2 - seen > darkest:
            end, darkest = i, expected / 2 - seen
            seen_beyond, expected_beyond = seen, expected
    supported = seen - seen_beyond >= _SUPPORT * np.sqrt(worth * (expected - expected_beyond))
    return end if supported else start
