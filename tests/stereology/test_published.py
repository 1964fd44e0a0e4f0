import numpy as np
import pytest

import spatialkernel as sk
from tests.stereology import study

N = 1e4
T = np.linspace(0.1, 0.9, 81)


def chords(name, seed):
    shape = study.TUNING[name]
    x, _ = shape.observe("line", N * shape.moment(2), np.random.default_rng(seed))
    return 2 * x[x < 1]


def published(lengths, **options):
    options = {"probe_length": N / np.pi, "max_radius": 1, "radius": T} | options
    return sk.stereology.unfold_chords_erm(lengths, **options)


def test_estimate_and_band_equal_the_formulas():
    lengths, h = chords("Beta(4,2)", 0), 0.15
    u = (lengths / 2) ** 2
    offsets = np.hstack([T[:, None] ** 2 - u, T[:, None] ** 2 + u])
    z = np.clip(offsets / h, -1, 1)
    estimate = -2 * T / (N * h * h) * (15 / 4 * z * (z * z - 1)).sum(axis=1)
    pilot = 5 * (u.size / N) ** 2 * N**-0.2
    g = 0.75 * np.clip(1 - (offsets / pilot) ** 2, 0, None).sum(axis=1) / (N * pilot)
    x = -np.log(-np.log(0.8) / 2) + np.log(0.8 * np.sqrt(10.5) / (2 * np.pi * h * h))
    half = 2 * T * np.sqrt(15 / 7 * g / N) / h**1.5 / np.sqrt(2 * np.log(1 / h)) * x
    fit = published(lengths, bandwidth=h, level=0.8)
    np.testing.assert_allclose(fit.intensity, estimate, atol=2e-3)
    np.testing.assert_allclose((fit.upper - fit.lower) / 2, half, rtol=1e-3)


@pytest.mark.parametrize("name", ["Beta(4,2)", "NM"])
def test_erm_is_near_the_oracle_and_the_undersmoothed_band_covers(name):
    truth, risks, covered = study.TUNING[name].pdf(T), [], []
    for seed in range(6):
        lengths = chords(name, seed)
        fit = published(lengths)
        widths = [fit.attrs["erm_bandwidth"], *np.geomspace(0.04, 0.4, 8)]
        risks.append(
            [((published(lengths, bandwidth=h).intensity - truth) ** 2).sum() for h in widths]
        )
        covered.append(study.covers(fit, truth))
    erm, *fixed = np.mean(risks, axis=0)
    assert erm < 1.6 * min(fixed)
    assert sum(covered) >= 5


def test_a_given_bandwidth_works_in_any_unit():
    lengths = chords("NM", 0)
    fit = published(lengths, bandwidth=0.1, radius=None)
    big = published(
        50 * lengths, bandwidth=0.1, probe_length=50 * N / np.pi, max_radius=50, radius=None
    )
    np.testing.assert_allclose(big.intensity * 50**4, fit.intensity, atol=1e-9)
    assert big.density.integrate("radius") == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_radius": 0.5}, "max_radius=0.5"),
        ({"bandwidth": 2}, "bandwidth=2"),
        ({"band_range": (0.5, 0.2)}, "band_range="),
        ({"probe_length": 1e9}, "pilot bandwidth"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        published(chords("NM", 0), **options)
