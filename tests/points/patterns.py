"""Simulated patterns of many kinds in the unit square, and how well a map predicts new points."""

import numpy as np
import shapely

import spatialkernel as sk

SQUARE = shapely.box(0, 0, 1, 1)


def _clusters(rng, count, centres, spread, background=0.0):
    which = rng.integers(len(centres), size=count)
    spreads = np.broadcast_to(spread, len(centres))[which, None]
    points = centres[which] + spreads * rng.normal(size=(count, 2))
    return np.where(rng.random((count, 1)) < background, rng.random((count, 2)), points)


def _streets(rng, count):
    starts, ends = rng.random((2, 12, 2))[:, rng.integers(12, size=count)]
    return starts + rng.random((count, 1)) * (ends - starts) + rng.normal(0, 0.003, (count, 2))


KINDS = {
    "uniform": lambda rng, n: rng.random((n, 2)),
    "trend": lambda rng, n: rng.random((n, 2)) ** [0.5, 1],
    "corner": lambda rng, n: rng.exponential(0.15, (n, 2)),
    "blob": lambda rng, n: rng.normal(0.5, 0.1, (n, 2)),
    "ridge": lambda rng, n: rng.normal(0.5, (0.2, 0.02), (n, 2)),
    "cluster": lambda rng, n: _clusters(rng, n, np.array([[0.3, 0.6]]), 0.03, 0.1),
    "towns": lambda rng, n: _clusters(rng, n, rng.random((5, 2)), 0.01),
    "scales": lambda rng, n: _clusters(
        rng, n, rng.random((8, 2)), np.geomspace(0.003, 0.15, 8), 0.1
    ),
    "families": lambda rng, n: _clusters(rng, n, rng.random((n // 10, 2)), 0.1 / n**0.5),
    "heavy tails": lambda rng, n: 0.5 + 0.02 * rng.standard_t(1.5, (n, 2)),
    "streets": _streets,
    "rounded": lambda rng, n: rng.normal(0.5, 0.15, (n, 2)).round(2),
}


def simulate(kind, count, seed=0):
    points = KINDS[kind](np.random.default_rng(seed), count)
    return points[((points > 0) & (points < 1)).all(axis=1)]


def held_out(points, window, bandwidth, seed=0):
    """The mean log density, over the uniform one, that half of the points give the other half."""
    train, test = np.array_split(np.random.default_rng(seed).permutation(points), 2)
    values = sk.intensity(train, bandwidth, window=window, at=test, normalize=True)
    return float(np.log(0.99 * values * window.area + 0.01).mean())


def risk_misses(cases, is_flat, maps, spread=0.0, kind="scales", width=0.04, **options):
    """For the risk and its log: the shares of cells beyond 3 errors of the truth, and within 1.96.

    Labels are drawn for fixed people, with weights whose logarithms have this `spread`. The truth
    is the ratio of the expected sums, so it has the smoothing's bias.
    """
    rng = np.random.default_rng(cases)
    people = simulate(kind, cases + max(cases, 1500), cases)
    odds = np.ones(len(people)) if is_flat else np.exp(1.5 * np.sin(5 * people.sum(axis=1)))
    odds *= cases / (len(people) - cases) / odds.mean()
    chances, found = odds / (1 + odds), []
    options |= {"window": SQUARE, "resolution": 1 / 40, "level": None, "normalize": False}
    expected = (chances, 1 - chances)
    truth = sk.relative_risk(people, people, width, weights=expected, **options).estimate.values
    for _ in range(maps):
        is_case, weights = rng.random(len(people)) < chances, rng.lognormal(0, spread, len(people))
        sides = {"weights": (weights[is_case], weights[~is_case])} if spread else {}
        for log in (False, True):
            risk = sk.relative_risk(
                people[is_case], people[~is_case], width, log=log, **sides, **options
            )
            z = abs(risk.estimate.values - (np.log(truth) if log else truth)) / risk.stderr.values
            found.append([np.mean(z[np.isfinite(z)] > 3), np.mean(z[np.isfinite(z)] < 1.96)])
    return np.reshape(found, (maps, 2, 2)).mean(axis=0)
