"""The local polynomial at a slab's nodes: its value, its slopes and their standard errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.jit import inline, step
from .lanes import LANES, any_nonzero, load, magnitude, root, store, where_above, zeros
from .moments import INNER, LEAD, OUTER, Nodes, SumPlan, Sums, in_slots, inflated, lane_node, moment
from .sample import VALUES, VARIANCE, WEIGHTS, Observations, Orders
from .solve import basis, factor_scratch, factorise, in_powers, products, solve
from .stencils import PEAK, POLYNOMIALS


class LocalFit(NamedTuple):
    terms: Array  # by (term, slot): its orders
    derivatives: Array  # likewise
    own_terms: Array  # for each derivative, the term without which it is open
    right: Array  # the moments, by term
    noise: Array  # by (term, term); empty without errors
    gram: Array  # likewise; empty for complete data
    pivot: float
    pseudo_count: float
    at_lanes: Array  # the lead's `at_node`, by (row, order, lane)
    is_nonzero: Array  # likewise, by (row, order)
    loadings: Array  # by (term, lane): what each moment adds to one derivative
    live: Array  # the terms that do
    factors: Array
    inflation: Array  # by inner level


def local_fit(
    data: Observations,
    cross: Sequence[Sequence[Nodes]],
    degree: int,
    derivatives: Sequence[Orders],
    errors: bool,
) -> tuple[SumPlan, LocalFit]:
    terms, dtype = basis(data, degree), data.dtype
    own_terms = np.array([terms.index(orders) for orders in derivatives])
    terms = terms if data.is_complete else in_powers(terms)
    right = products(VALUES, 1, terms, terms[:1])
    noise = products(VARIANCE, 2, terms, terms) if errors else []
    gram = [] if data.is_complete else products(WEIGHTS, 1, terms, terms)
    slopes = [in_slots(orders, 0).index(1) for orders in derivatives if any(orders)]
    plan = SumPlan(data, right + noise + gram, cross, degree, slopes)
    return plan, LocalFit(
        np.array([in_slots(orders, 0) for orders in terms]),
        np.array([in_slots(orders, 0) for orders in derivatives]),
        own_terms,
        plan.places(right),
        plan.places(noise).reshape(-1, len(terms)),
        plan.places(gram).reshape(-1, len(terms)),
        data.ladders[data.axes[0]].precision.pivot,
        float(data.counts),  # seeing no photons does not prove a rate of zero
        np.zeros((3, POLYNOMIALS, LANES), dtype),
        np.zeros((3, POLYNOMIALS), bool),
        np.zeros((len(terms), LANES), dtype),
        np.zeros(len(terms), np.int64),
        factor_scratch(len(terms), dtype),
        np.ones((len(cross[-1]), len(derivatives), plan.cross_regions, LANES), dtype),
    )


@step
def begin_fits(sums: Sums, fit: LocalFit) -> None:
    for row in range(3):
        for order in range(POLYNOMIALS):
            for lane in range(LANES):
                fit.at_lanes[row, order, lane] = sums.lead.at_node[
                    row, order, lane_node(sums, lane)
                ]
            fit.is_nonzero[row, order] = any_nonzero(
                load(fit.at_lanes, (row * POLYNOMIALS + order) * LANES)
            )


@inline
def fit_node(
    sums: Sums, fit: LocalFit, outer: int, inner: int, inner_level: int, out: Array, offset: int
) -> None:
    """Store the derivatives, then any errors; NaN where the data leave one open."""
    count, terms = len(fit.derivatives), len(fit.terms)
    if len(fit.gram):
        factorise(sums, fit.gram, fit.pivot, outer, inner, fit.factors)
    for k in range(count):
        live, total, blank = _loadings(sums, fit, k, outer, inner), zeros(out), zeros(out)
        if len(fit.gram):
            solve(fit.factors, fit.loadings)
            pivot = load(fit.factors, fit.own_terms[k] * (terms + 1) * LANES)
            blank = where_above(pivot, 0, blank, np.nan)
        for p in range(live):
            total += load(fit.loadings, p * LANES) * moment(
                sums, fit.right[fit.live[p]], outer, inner
            )
        store(out, offset + k * LANES, total + blank)
        if len(fit.noise):
            variance = inflated(
                sums,
                _variance(sums, fit, live, outer, inner),
                fit.inflation[inner_level],
                k,
                outer,
                inner,
            )
            store(out, offset + (count + k) * LANES, root(magnitude(variance)) + blank)


@inline
def _loadings(sums: Sums, fit: LocalFit, k: int, outer: int, inner: int) -> int:
    """Each term's derivative at the node. On complete data, those that are zero are left out."""
    live, row = 0, fit.derivatives[k, LEAD]
    for p in range(len(fit.terms)):
        order = fit.terms[p, LEAD]
        across = sums.outer.at_node[fit.derivatives[k, OUTER], fit.terms[p, OUTER], outer]
        across *= sums.inner.at_node[fit.derivatives[k, INNER], fit.terms[p, INNER], inner]
        if len(fit.gram) or (across != 0 and fit.is_nonzero[row, order]):
            store(
                fit.loadings,
                live * LANES,
                across * load(fit.at_lanes, (row * POLYNOMIALS + order) * LANES),
            )
            fit.live[live], live = p, live + 1
    return live


@inline
def _variance(sums: Sums, fit: LocalFit, live: int, outer: int, inner: int) -> Array:
    total = zeros(fit.loadings)
    for p in range(live):
        loading = load(fit.loadings, p * LANES)
        for q in range(p + 1):
            noise = moment(sums, fit.noise[fit.live[p], fit.live[q]], outer, inner)
            total += (1 + (q < p)) * (loading * noise) * load(fit.loadings, q * LANES)
    if fit.pseudo_count and fit.live[0] == 0:
        peak = sums.outer.at_node[PEAK, 0, outer] * sums.inner.at_node[PEAK, 0, inner]
        one = peak * load(fit.at_lanes, PEAK * POLYNOMIALS * LANES) * load(fit.loadings, 0)
        total += fit.pseudo_count * one * one
    return total
