"""No-flux diffusion on a weighted graph: exp(-time M⁻¹L) as a Chebyshev polynomial."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .clenshaw import Graph, apply_series, block_width

Array = NDArray[Any]

_KNOTS, _STEPS = 16, 64  # dispersions that are worked out, and interpolated between each two
# -log(1 - s) / s, cut short so that it holds for any s.
_EXPLICIT_STEP = 1 / np.arange(8, 0, -1)


class Diffusion:
    """Solves masses[i] du[i]/dt = Σ weights[i, j] (u[j] - u[i]) for each column of an array.

    `weights` is sparse, symmetric, non-negative and empty on its diagonal. Constants and
    Σ masses u are preserved, and a node without edges keeps its value. On a grid of spacing h,
    unit masses and weights 1/h² give a Gaussian of variance 2 × `time`.

    A result depends only on nodes within `degree` edges. `bound` is at least the largest
    eigenvalue, for which max(2 Σⱼ weights[i, j] / masses[i]) always serves; parts of one graph
    that share it agree to rounding. Number the nodes so that neighbours are close: speed depends
    on it. The polynomial is within `tolerance` of the decay at every eigenvalue.

    A graph damps short waves too little. With `dispersion` d, one number or a smooth field on the
    nodes, an eigenvalue λ decays as λ + dλ² + …, as it would under explicit time steps of 2d.
    """

    def __init__(
        self,
        weights: Any,
        masses: Array,
        time: float,
        *,
        bound: float | None = None,
        dispersion: float | Array = 0.0,
        tolerance: float = 1e-6,
    ) -> None:
        weights = sparse.csr_array(weights)
        if bound is None:
            bound = 2 * float(np.max(weights.sum(axis=1) / masses, initial=0))
        rates = weights.data / np.repeat(masses * (bound or 1) / 4, np.diff(weights.indptr))
        field = np.broadcast_to(dispersion, len(masses))
        self._series, levels = _graded_quotients(time, bound, field, tolerance)
        self._graph = Graph.from_rows(weights.indptr, weights.indices, rates, levels)
        self.degree = len(self._series)

    def __call__(self, values: Array) -> Array:
        """Diffuse finite float32 or float64 `values`, of shape (nodes,) or (nodes, columns)."""
        out = np.empty(values.shape, values.dtype)
        source, target = (values[:, None], out[:, None]) if out.ndim == 1 else (values, out)
        width = block_width(out.dtype)
        for start in range(0, source.shape[1], width):
            block = np.s_[:, start : start + width]
            change = apply_series(self._graph, self._series, source[block])
            np.add(source[block], change, out=target[block])
        return out


def _graded_quotients(
    time: float, bound: float, field: Array, tolerance: float
) -> tuple[Array, Array]:
    """A table of series for a field of dispersions, and each node's column in it."""
    top = field.max(initial=0)
    if field.min(initial=top) == top:
        return _quotients(time, bound, np.array([top]), tolerance), np.zeros(len(field), np.uint16)
    table = _quotients(time, bound, np.linspace(0, top, _KNOTS + 1), tolerance)
    between = table[:, :-1, None] + np.diff(table)[:, :, None] * (np.arange(_STEPS) / _STEPS)
    table = np.column_stack([between.reshape(len(table), -1), table[:, -1]])
    return table, np.rint(field * (_KNOTS * _STEPS / top)).astype(np.uint16)


def _decay_series(time: float, bound: float, dispersions: Array, tolerance: float) -> Array:
    """Chebyshev coefficients of the decay in x = 1 - 2λ/bound: a column for each dispersion."""
    count = 64 + int(16 * np.sqrt((time + 16 * dispersions.max()) * bound))
    eigenvalues = bound * np.sin(np.linspace(0, np.pi / 2, count + 1)[:, None]) ** 2
    steps = 2 * dispersions * eigenvalues
    decay = np.exp(-time * eigenvalues * np.polyval(_EXPLICIT_STEP, steps))
    series = np.fft.hfft(decay, axis=0)[:count] / count
    tails = np.cumsum(np.abs(series[::-1]), axis=0).max(axis=1)
    return series[: max(np.count_nonzero(tails > tolerance / 2), 2)]


def _quotients(time: float, bound: float, dispersions: Array, tolerance: float) -> Array:
    """The series q in decay = 1 + 2(x - 1) q. Acting on differences, it is blind to offsets."""
    series = _decay_series(time, bound, dispersions, tolerance)[1:]
    squares = np.arange(1, len(series) + 1) ** 2
    # An exact slope at λ = 0 makes the variance exact, and conserves mass between dispersions.
    series[-1] += (time * bound / 2 - squares @ series) / squares[-1]
    quotients = series[::-1].cumsum(axis=0).cumsum(axis=0)[::-1]
    quotients[0] /= 2
    return quotients
