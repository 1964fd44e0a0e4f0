"""Weighted least squares at a slab's nodes, where cells are missing or weighted."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, product

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import step
from .lanes import LANES, larger, load, store, where_above
from .moments import Moment, Sums, moment
from .sample import Observations, Orders
from .stencils import POWERS


def basis(data: Observations, degree: int) -> list[Orders]:
    """The polynomials of total degree up to `degree`, lowest first."""
    return [
        data.orders(*axes)
        for order in range(degree + 1)
        for axes in combinations_with_replacement(data.axes, order)
    ]


def in_powers(terms: Sequence[Orders]) -> list[Orders]:
    """The same polynomials as powers of the offset."""
    return [tuple(POWERS[order] for order in term) for term in terms]


def products(
    field: int, gaussian: int, rows: Sequence[Orders], columns: Sequence[Orders]
) -> list[Moment]:
    return [Moment(field, gaussian, first, second) for first, second in product(rows, columns)]


def factor_scratch(terms: int, dtype: np.dtype) -> Array:
    return np.zeros((terms + 1, terms, LANES), dtype)


@step
def factorise(sums: Sums, gram: Array, pivot: float, outer: int, inner: int, out: Array) -> None:
    """L D Lᵀ: L below the diagonal, L D above it, 1 / D on it, and the Gram matrix's diagonal last.

    A term that earlier ones explain gets a zero on the diagonal, and so a zero coefficient.
    """
    terms = len(gram)
    for p in range(terms):
        for q in range(p + 1):
            whole = left = moment(sums, gram[p, q], outer, inner)
            for k in range(q):
                left -= load(out, (k * terms + p) * LANES) * load(out, (q * terms + k) * LANES)
            if q < p:
                store(out, (q * terms + p) * LANES, left)
                store(out, (p * terms + q) * LANES, left * load(out, (q * terms + q) * LANES))
            else:
                inverse = where_above(left, larger(pivot * whole, 1e-18), 1 / left, 0)
                store(out, (p * terms + p) * LANES, inverse)
                store(out, (terms * terms + p) * LANES, whole)


@step
def solve(factors: Array, right: Array) -> None:
    """In place, on the vectors of `right`."""
    terms = factors.shape[1]
    for p in range(terms):
        total = load(right, p * LANES)
        for k in range(p):
            total -= load(factors, (p * terms + k) * LANES) * load(right, k * LANES)
        store(right, p * LANES, total)
    for p in range(terms - 1, -1, -1):
        total = load(right, p * LANES) * load(factors, (p * terms + p) * LANES)
        for k in range(p + 1, terms):
            total -= load(factors, (k * terms + p) * LANES) * load(right, k * LANES)
        store(right, p * LANES, total)
