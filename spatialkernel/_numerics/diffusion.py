"""No-flux diffusion on a weighted graph: exp(-time M⁻¹L) as a Chebyshev polynomial."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from scipy import sparse

from .jit import jit

Array = NDArray[Any]

# The polynomial is within this of the exponential at every eigenvalue.
TOLERANCE = 1e-6
_BLOCK = 32


class Diffusion:
    """Solves masses[i] du[i]/dt = Σ weights[i, j] (u[j] - u[i]) for each column of an array.

    `weights` is sparse, symmetric, non-negative and empty on its diagonal. Constants and
    Σ masses u are preserved, and a node without edges keeps its value. On a grid of spacing h,
    unit masses and weights 1/h² give a Gaussian of variance 2 × `time`.

    A result depends only on nodes within `degree` edges. `bound` is at least the largest
    eigenvalue, for which max(2 Σⱼ weights[i, j] / masses[i]) always serves; parts of one graph
    that share it agree to rounding. With `dispersion` d, an eigenvalue λ decays as λ + dλ².
    Number the nodes so that neighbours are close: speed depends on it.
    """

    def __init__(
        self,
        weights: Any,
        masses: Array,
        time: float,
        *,
        bound: float | None = None,
        dispersion: float = 0.0,
    ) -> None:
        weights = sparse.csr_array(weights)
        rates = weights.data / np.repeat(masses, np.diff(weights.indptr))
        if bound is None:
            bound = 2 * float(np.max(weights.sum(axis=1) / masses, initial=0))
        series = _series(time, bound, dispersion)
        self.degree = len(series) - 1
        # p(A) = 1 + q(A) A, and A takes differences, so offsets cost no accuracy.
        self._quotient = chebyshev.chebdiv(chebyshev.chebsub(series, 1), [-2, 2])[0]
        self._starts = weights.indptr.astype(np.uint32)
        self._nodes = weights.indices.astype(np.uint32)
        self._rates = rates * (4 / bound if bound else 0.0)

    def __call__(self, values: Array) -> Array:
        """Diffuse finite float32 or float64 `values`, of shape (nodes,) or (nodes, columns)."""
        out = np.array(values, order="C")
        columns = out[:, None] if out.ndim == 1 else out
        graph = self._starts, self._nodes, self._rates.astype(out.dtype)
        quotient = self._quotient.astype(out.dtype)
        for start in range(0, columns.shape[1], _BLOCK):
            block = columns[:, start : start + _BLOCK]
            block += _change(*graph, quotient, np.ascontiguousarray(block))
        return out


def polynomial_degree(time: float, bound: float, dispersion: float = 0.0) -> int:
    """The `degree` of any `Diffusion` with these settings, without building it."""
    return len(_series(time, bound, dispersion)) - 1


def _series(time: float, bound: float, dispersion: float) -> Array:
    """Chebyshev coefficients of the decay in x = 1 - 2λ/bound. They sum to 1."""
    count = 32 + int(8 * np.sqrt(time * bound * (1 + dispersion * bound)))
    eigenvalues = bound * np.sin(np.linspace(0, np.pi, 2 * count, endpoint=False)) ** 2
    decay = np.exp(-time * eigenvalues * (1 + dispersion * eigenvalues))
    series = np.fft.rfft(decay).real[:count] / count
    series[0] /= 2
    tails = np.cumsum(np.abs(series[::-1]))
    series = series[: np.count_nonzero(tails > TOLERANCE / 2)]
    return series / series.sum()


@jit
def _change(starts: Array, nodes: Array, rates: Array, quotient: Array, values: Array) -> Array:
    """Clenshaw's recurrence on the flow into each node."""
    flow, new, old = np.zeros_like(values), np.zeros_like(values), np.zeros_like(values)
    for i in range(len(values)):
        for e in range(starts[i], starts[i + 1]):
            for c in range(values.shape[1]):
                flow[i, c] += rates[e] * (values[nodes[e], c] - values[i, c])
    for k in range(len(quotient) - 1, -1, -1):
        share = 1.0 if k else 0.5
        for i in range(len(values)):
            for c in range(values.shape[1]):
                total = 2 * new[i, c]
                for e in range(starts[i], starts[i + 1]):
                    total += rates[e] * (new[nodes[e], c] - new[i, c])
                old[i, c] = quotient[k] * flow[i, c] + share * total - old[i, c]
        new, old = old, new
    return new
