"""A sampled Gaussian as explicit steps of diffusion, which stay positive and cross no wall.

By Jacobi's triple product, the samples q^(n²) are the product over m = 1, 2, … of the steps
1 - rL, where L is the second difference, r = a / (1 + a)² and a = q^(2m - 1). Diffusion in
continuous time has too sharp a peak, mostly for want of the first and longest of those steps.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations

import numpy as np

from ..._core.arrays import Array

Step = Callable[[Array], Array]


@cache
def _table() -> tuple[Array, Array]:
    """Variances in cells, and for each the rate r of every step."""
    widths = np.geomspace(0.15, 12, 400)[:, None]
    a = np.exp((0.5 - np.arange(1, 2000)) / widths**2)
    rates = a / (1 + a) ** 2
    return 2 * rates.sum(axis=1), rates


def step_shares(variances: Array, count: int) -> list[Array]:
    """The share of each variance that each of the first steps holds."""
    known, rates = _table()
    capped = 1 / np.maximum(variances / known[-1], 1)
    return [np.interp(variances, known, 2 * r / known) * capped for r in rates.T[:count]]


def later_series(variances: Array, count: int) -> list[Array]:
    """The c and d for which the steps after these are a diffusion under L + cL² + cdL³."""
    known, rates = _table()
    later = rates[:, count:].clip(1e-30)
    terms = np.array([(later**k).sum(axis=1) / k for k in (1, 2, 3)])
    return [np.interp(variances, known, ratio) for ratio in terms[1:] / terms[:-1]]


def around(diffusion: Step, directions: Sequence[Sequence[Step]]) -> Step:
    """Half the steps go before the diffusion and half after, which cancels most of their error."""
    before, after = ([steps[k::2] for steps in directions if steps] for k in (0, 1))
    if not before:
        return diffusion
    return lambda values: _in_every_order(diffusion(_in_every_order(values, before)), after)


def _in_every_order(values: Array, directions: Sequence[Sequence[Step]]) -> Array:
    """Take each direction's steps by turns. At a wall their order matters, so all are averaged."""
    orders, change = list(permutations(directions)), np.zeros_like(values)
    for order in orders:
        moved = values
        for steps in zip(*order, strict=True):
            for step in steps:
                moved = step(moved)
        change += moved - values
    return np.asarray(values + change / len(orders))
