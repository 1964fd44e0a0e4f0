"""The error of an instrument's zero, which no smoothing removes.

A return cannot be negative, so where the fit is, beyond its own error, it shows how far the zero
wanders. Both the wander and the noise arise in the detector, so one is a share of the other.
"""

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import jit


@jit
def baseline_error(estimate: Array, stderr: Array, noise: Array) -> Array:
    """By profile, the root mean square error of the zero, as a share of a cell's noise."""
    shares = np.zeros(len(estimate))
    for row in range(len(estimate)):
        excess = weight = 0.0
        for i in range(estimate.shape[1]):
            if estimate[row, i] < 0 < stderr[row, i] and noise[row, i] < np.inf:
                # Deeper than the noise is a local fault, such as the ringing after a cloud.
                depth = min(-estimate[row, i], noise[row, i])
                excess += (depth / stderr[row, i]) ** 2 - 1
                weight += (noise[row, i] / stderr[row, i]) ** 2
        if excess > 0 < weight:
            shares[row] = np.sqrt(excess / weight)
    return shares
