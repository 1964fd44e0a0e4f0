"""Great-circle sums at their hardest: one tight crowd, at or near a pole, at any width."""

import numpy as np
import pytest

from spatialkernel._core.arrays.sphere import LatitudeBands, SphereSums

from ..gaussian.globes import vectors


@pytest.mark.parametrize(("width", "error"), [(1e-6, 2e-4), (0.02, 2e-4), (0.3, 1e-3), (1, 6e-3)])
@pytest.mark.parametrize("from_pole", [0, 0.4, 1.5])
def test_a_crowd(width, error, from_pole):
    rng = np.random.default_rng(0)
    source = np.array([1, np.pi / 2 - from_pole * width])
    targets = np.c_[rng.uniform(0, 7, 400), np.pi / 2 - rng.uniform(0, min(5 * width, np.pi), 400)]
    chords = vectors(*np.degrees(targets).T) - vectors(*np.degrees(source))
    exact = np.exp(-2 * (np.arcsin(np.linalg.norm(chords, axis=1) / 2) / width) ** 2)
    sums = SphereSums(np.tile(source, (50, 1)), width)
    found = sums(np.full((50, 9), 0.02), LatitudeBands.of(targets))
    assert np.abs(found - exact[:, None]).max() < error


def test_tails_keep_their_relative_accuracy_six_widths_from_a_crowd():
    targets = np.c_[np.linspace(0.08, 0.118, 20), np.zeros(20)]
    sums = SphereSums(np.zeros((50, 2)), 0.02, tails=True)
    found = sums(np.full((50, 1), 0.02), LatitudeBands.of(targets))
    np.testing.assert_allclose(found[:, 0], np.exp(-0.5 * (targets[:, 0] / 0.02) ** 2), rtol=0.01)
