"""The estimate: penalised Poisson likelihood under several priors, averaged by their evidence.

Each model is a simple curve times or plus a smooth departure from it, whose size the data choose.
The models differ most near radius zero, where cuts say least.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .binning import Binned
from .probes import Floats

Link = Callable[[Floats], tuple[Floats, Floats]]  # the intensity, and its derivative

_PENALTIES = np.exp(np.arange(-16, 6, 0.25))
_CELLS_A_WAVE = 3.2
_PADDING = (0.15, 0.3)  # keeps the flat ends of the cosines away from the data
_TEMPERING = 0.75
_STEPS = 60
_STEPS_CHOOSING_PENALTY = 25


@dataclass(frozen=True)
class Estimate:
    """The intensity in each cell, and the covariance between the models."""

    intensity: Floats
    disagreement: Floats


@dataclass(frozen=True)
class _Model:
    """intensity = link(features @ a + waves @ b), with a ~ N(0, 1) and b ~ N(0, 1 / penalty)."""

    link: Link
    features: Floats
    start: Floats  # the link's first argument


def estimate(binned: Binned) -> Estimate:
    waves = _waves(binned.radii.size)
    fits, evidence = zip(*(_fit(binned, model, waves) for model in _models(binned)), strict=True)
    weights = np.exp(_TEMPERING * (np.array(evidence) - max(evidence)))
    return Estimate(
        np.average(fits, axis=0, weights=weights),
        np.cov(fits, rowvar=False, aweights=weights, ddof=0),
    )


def _waves(cells: int) -> Floats:
    """Cosines, scaled so that the sum of squared coefficients penalises the third derivative."""
    place = ((np.arange(cells) + 0.5) / cells + _PADDING[0]) / (1 + sum(_PADDING))
    order = np.arange(1, int(cells / _CELLS_A_WAVE))
    return np.cos(np.pi * place[:, None] * order) * (1 + order**2) ** -1.5


def _models(binned: Binned) -> list[_Model]:
    """Lognormal, gamma and half-normal curves matched to two moments, and two free forms."""
    r, power = binned.radii, binned.probe.power
    mean, square = binned.moments
    log_variance = max(np.log(square / mean**2), 0.01)
    score = (np.log(r / mean) + (power + 0.5) * log_variance) / np.sqrt(log_variance)
    shape = max(1 / np.expm1(log_variance) - power, 1)
    scaled = r * (shape + power) / mean
    gamma = (shape - 1) * np.log(scaled / shape) - scaled + shape
    normal = r / mean * (1.25 if power == 1 else 1.6)
    return [
        _guided(binned, -(score**2) / 2 - np.log(r), 0.5 * score, 0.08 * score**2),
        _guided(binned, gamma, 0.5 * (scaled - shape) / np.sqrt(shape), 0.25 * gamma),
        _guided(binned, -(normal**2) / 2, 0.5 * normal, 0.1 * normal**2),
        _free(r, r / np.hypot(r, 0.6)),
        _free(r, (r / np.hypot(r, 0.5)) ** 2),
    ]


def _guided(binned: Binned, log_guide: Floats, *features: Floats) -> _Model:
    """A curve whose logarithm may move along `features` at little cost."""
    offset = log_guide + np.log(binned.counts.sum() / (binned.response @ np.exp(log_guide)).sum())

    def link(argument: Floats) -> tuple[Floats, Floats]:
        intensity = np.exp(np.minimum(argument + offset, 30))
        return intensity, intensity

    level = np.full_like(offset, 5)
    return _Model(link, np.column_stack([level, *features]), np.zeros_like(offset))


def _free(r: Floats, taper: Floats) -> _Model:
    """A squared softplus: the square root is smooth at peaks, and the logarithm in tails."""

    def link(argument: Floats) -> tuple[Floats, Floats]:
        root = np.logaddexp(0, argument)
        return 0.03 * taper * root**2, 0.06 * taper * root * expit(argument)

    start = np.log(np.expm1(np.sqrt(np.exp(-np.minimum(r, 12)) / 0.03)))
    return _Model(link, np.full((r.size, 1), 10.0), start)


def _fit(binned: Binned, model: _Model, waves: Floats) -> tuple[Floats, float]:
    """Fisher scoring, with the penalty re-chosen at each step. Also returns the log evidence."""
    design, fixed = np.hstack([model.features, waves]), model.features.shape[1]
    counts, response = binned.counts, binned.response

    def cost(coefficients: Floats) -> float:
        mean = response @ model.link(design @ coefficients)[0] + 1e-9
        return float(mean.sum() - counts @ np.log(mean) + precision @ coefficients**2 / 2)

    precision = np.ones(design.shape[1])
    coefficients = np.linalg.solve(
        design.T @ design + np.diag(precision / 100), design.T @ model.start
    )
    for step in range(_STEPS):
        intensity, slope = model.link(design @ coefficients)
        mean = response @ intensity + 1e-9
        jacobian = response @ (slope[:, None] * design) / np.sqrt(mean)[:, None]
        information = jacobian.T @ jacobian
        target = jacobian.T @ ((counts - mean) / np.sqrt(mean)) + information @ coefficients
        if step < _STEPS_CHOOSING_PENALTY:
            best = _best_penalty(information, target, fixed)
            precision[fixed:] = np.clip(best, precision[-1] / 10, precision[-1] * 10)
        curvature = information + np.diag(precision)
        move = np.linalg.solve(curvature, target) - coefficients
        before = cost(coefficients)
        for _ in range(20):
            if (after := cost(coefficients + move)) <= before:
                coefficients = coefficients + move
                break
            move /= 2
        if step > 3 and before - after < 0.01:
            break
    complexity = (np.linalg.slogdet(curvature)[1] - np.log(precision).sum()) / 2
    return model.link(design @ coefficients)[0], -cost(coefficients) - complexity


def _best_penalty(information: Floats, target: Floats, fixed: int) -> float:
    """The penalty of greatest evidence in the linearised model, with the features integrated out."""
    cross = information[:fixed, fixed:]
    explained = np.linalg.solve(information[:fixed, :fixed] + np.eye(fixed), cross)
    strengths, modes = np.linalg.eigh(information[fixed:, fixed:] - cross.T @ explained)
    signal = modes.T @ (target[fixed:] - explained.T @ target[:fixed])
    total = np.maximum(strengths, 0) + _PENALTIES[:, None]
    deviance = np.log(total / _PENALTIES[:, None]) - signal**2 / total
    return float(_PENALTIES[deviance.sum(axis=1).argmin()])
