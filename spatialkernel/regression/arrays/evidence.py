"""The evidence that a width is too wide: (Z / se)², where Z is the score for curvature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import inline, step
from .lanes import LANES, larger, load, magnitude, smaller, store, where_above
from .moments import (
    Moment,
    Nodes,
    SumPlan,
    Sums,
    in_slots,
    inflated,
    moment,
    slots,
)
from .sample import VALUES, VARIANCE, WEIGHTS, Observations
from .solve import basis, factor_scratch, factorise, in_powers, products, solve

CERTAIN = 1e15  # caps the evidence, so that noise-free data stay finite
_NO_DATA = 1e-7  # the weight of a kernel's faint tails alone
_FAR_OUTSIDE = 30.0  # leverage; 12 at one width beyond a straight edge


class Curvature(NamedTuple):
    """One test for each smoothed axis."""

    slots: Array
    orders: Array  # by (test, slot)
    scores: Array  # the moments, by test
    noise: Array
    right: Array  # by term of a plane; it and the next two are empty for complete data
    gram: Array
    leaks: Array  # by (test, term): what the plane adds to the score
    pivot: float
    plane: Array
    factors: Array
    inflation: Array


def curvature_tests(
    data: Observations, cross: Sequence[Sequence[Nodes]], aim: int | None
) -> tuple[SumPlan, Curvature]:
    """For the curvature of the value, or of the slope along the axis `aim`."""
    orders, dtype = [data.orders(axis, axis, aim) for axis in data.axes], data.dtype
    terms = [] if data.is_complete else in_powers(basis(data, 1))
    moments = [
        products(VALUES, 1, orders, [data.orders()]),
        [Moment(VARIANCE, 2, own, own) for own in orders],
        products(VALUES, 1, terms, terms[:1]),
        products(WEIGHTS, 1, terms, terms),
        products(WEIGHTS, 1, orders, terms),
    ]
    plan = SumPlan(data, [m for some in moments for m in some], cross, 1)
    scores, noise, right, gram, leaks = map(plan.places, moments)
    return plan, Curvature(
        np.array(slots(len(data.shape)))[data.axes],
        np.array([in_slots(own, 0) for own in orders]),
        scores,
        noise,
        right,
        gram.reshape(len(terms), len(terms)),
        leaks.reshape(len(orders), len(terms)),
        data.ladders[data.axes[0]].precision.pivot,
        np.zeros((len(terms), LANES), dtype),
        factor_scratch(len(terms), dtype),
        np.ones((len(orders), plan.cross_regions, LANES), dtype),
    )


@step
def fit_plane(sums: Sums, tests: Curvature, outer: int, inner: int) -> None:
    """Where cells are missing, the score must be taken from the residuals of the local plane."""
    factorise(sums, tests.gram, tests.pivot, outer, inner, tests.factors)
    for p in range(len(tests.right)):
        store(tests.plane, p * LANES, moment(sums, tests.right[p], outer, inner))
    solve(tests.factors, tests.plane)


@inline
def evidence(sums: Sums, tests: Curvature, test: int, outer: int, inner: int) -> Array:
    score = moment(sums, tests.scores[test], outer, inner)
    for p in range(len(tests.right)):
        score -= load(tests.plane, p * LANES) * moment(sums, tests.leaks[test, p], outer, inner)
    if len(tests.right):
        mass = load(tests.factors, len(tests.right) ** 2 * LANES)
        score = where_above(mass, _NO_DATA, score, 0)
    variance = moment(sums, tests.noise[test], outer, inner)
    variance = inflated(sums, variance, tests.inflation, test, outer, inner)
    return smaller(score * score / (variance + 1e-36), CERTAIN)


@inline
def outside(tests: Curvature, test: int) -> Array:
    """From 0 to 1, how far nodes lie beyond their data, in units of its spread; after `fit_plane`.

    Beside a thin strip of data that is far, and a fit interpolated from such nodes is poor.
    """
    terms, term = len(tests.right), test + 1
    inverse, centre = load(tests.factors, 0), load(tests.factors, term * terms * LANES)
    spread = load(tests.factors, (terms * terms + term) * LANES) * inverse - centre * centre
    leverage = centre * centre / (magnitude(spread) + 1e-3)
    return smaller(larger(0.5 * (leverage * (1 / _FAR_OUTSIDE) - 1), 0), 1)
