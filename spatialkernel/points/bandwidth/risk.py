"""The default selector of relative risk: the width that best predicts left-out labels."""

from functools import partial

import numpy as np

from ..._core.arrays import Array
from ..blocks import PointBlock
from ..sites import sample_sites
from .automatic import predictive
from .criteria import WidthTrials
from .prediction import UNIFORM_SHARE, Prediction, WidthLadder
from .selectors import SELECTORS, Selectors

_SITES_A_SIDE = {1: 2**15, 2: 2**15, 3: 2**13}
_ADAPTIVE_GAIN = 2  # in the log likelihood of all the labels
# Predictions lean to the overall share by so many points of the rarer kind. Else the noise of a
# sparse countryside would outweigh an outbreak in a town, and the map would be flat.
PRIOR_CASES = 1


def _of_labels(trials: WidthTrials) -> Prediction:
    blocks, size = trials.study.blocks, _SITES_A_SIDE[len(trials.aspect)]
    sides = [sample_sites(blocks.map(_side, label), size) for label in (0, 1)]
    if not all(side.weights.sum() > 0 for side in sides):
        raise ValueError(
            "no bandwidth can be chosen without both cases and controls; give it as a number"
        )
    # Weights are scaled to add up to the number of equal ones that would be as informative.
    cases, controls = (s.weights * s.weights.sum() / (s.weights**2 / s.counts).sum() for s in sides)
    rows = np.array([np.r_[cases, 0 * controls], np.r_[0 * cases, controls]])
    return Prediction(
        np.vstack([side.points for side in sides]),
        rows,
        _label_score,
        "mean log probability of left-out labels",
        share=max(side.share for side in sides),
        gain=_ADAPTIVE_GAIN / rows.shape[1],
        is_density=False,
    )


def _side(block: PointBlock, label: int) -> PointBlock:
    return block.take(np.flatnonzero(block.columns["label"] == label))


def _label_score(ladder: WidthLadder, sums: Array, peak: float) -> float:
    rows = ladder.rows
    overall: Array = rows.sum(axis=1, keepdims=True) / rows.sum()
    sums = sums + PRIOR_CASES * peak * overall / overall.prod()
    chances = (1 - UNIFORM_SHARE) * sums / sums.sum(axis=0) + UNIFORM_SHARE * overall
    return float((rows * np.log(chances / overall)).sum() / rows.sum())


RISK_SELECTORS: Selectors = {**SELECTORS, "auto": partial(predictive, task_of=_of_labels)}
