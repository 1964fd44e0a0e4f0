"""Each tuned rule of the band and the estimate, on the case that needs it."""

import numpy as np
import pytest

from tests.stereology import study

SHAPES = study.TUNING | study.HELD_OUT | study.EXTREME


def fits(name, probe, count, repeats, seed=5):
    rng = np.random.default_rng(seed)
    samples = (SHAPES[name].observe(probe, count, rng) for _ in range(repeats))
    return [study.unfold(probe, *sample, shape="sphere") for sample in samples]


@pytest.mark.parametrize(
    ("name", "probe", "count", "curve", "misses"),
    [
        pytest.param("fines and coarse", "line", 200, 0, 1, id="amplitude-length-shrinkage-rarity"),
        pytest.param("Beta(4,2)", "plane", 50_000, 0, 1, id="shift"),
        pytest.param("uniform", "plane", 2000, 0, 2, id="jumps-limits near zero"),
        pytest.param("SML-B", "plane", 2000, 3, 1, id="last cells"),
    ],
)
def test_band_covers_hard_shapes(name, probe, count, curve, misses):
    covered = [study.covered_curves(f, SHAPES[name])[curve] for f in fits(name, probe, count, 25)]
    assert covered.count(False) <= misses


@pytest.mark.parametrize(("name", "width"), [("lognormal 0.6", 0.275), ("normal 8%", 0.195)])
def test_band_is_narrow_at_the_mode(name, width):
    found = [study.width_at_mode(fit, SHAPES[name]) for fit in fits(name, "plane", 2000, 8)]
    assert np.mean(found) < width


def test_errors_of_percentiles_allow_for_smoothing():
    truth = 2 * SHAPES["Beta(4,2)"].quantile(0.5)
    scores = [(fit.D50 - truth) / fit.D50_stderr for fit in fits("Beta(4,2)", "plane", 200, 40)]
    assert np.sqrt(np.mean(np.square(scores))) < 1.2


@pytest.mark.parametrize(
    ("name", "probe", "error"),
    [
        pytest.param("lognormal 0.6", "plane", 0.003, id="lognormal"),
        pytest.param("exponential", "plane", 0.008, id="gamma"),
        pytest.param("SML-B", "plane", 0.012, id="free"),
        pytest.param("uniform", "plane", 0.03, id="sieved"),
        pytest.param("normal 3%", "line", 0.8, id="narrow peak"),
        pytest.param("normal 3%", "plane", 0.2, id="level where unseen"),
        pytest.param("Rayleigh", "plane", 0.0052, id="padding"),
    ],
)
def test_each_model_keeps_its_kind_of_error_small(name, probe, error):
    shape, errors = SHAPES[name], []
    for seed in range(8):
        x, extent = shape.observe(probe, 2000, np.random.default_rng(seed))
        fit = study.unfold(probe, x, extent, shape="sphere", radius=shape.r[::4])
        errors.append(((fit.intensity - shape.f[::4]) ** 2).sum() * 4 * shape.step)
    assert np.mean(errors) < error


def test_errors_allow_for_the_particles_below_the_band():
    found = fits("exponential", "plane", 2000, 40)
    medians, errors = np.array([[fit.D50, fit.D50_stderr] for fit in found]).T
    assert 0.7 < medians.std() / errors.mean() < 1.2


def test_what_lies_below_a_detection_limit_does_not_swamp_the_band():
    x, _ = SHAPES["normal 8%"].observe("plane", 2000, np.random.default_rng(0))
    fit = study.unfold("plane", x[x > 0.5], None, radius=[0.6])
    assert fit.cdf_upper < 0.35


@pytest.mark.parametrize(
    ("name", "probe"),
    [("lognormal 0.9", "plane"), ("lognormal 0.6", "plane"), ("Beta(4,2)", "line")],
)
def test_errors_by_volume_allow_for_the_end_of_the_curve(name, probe):
    truth = 2 * SHAPES[name].quantile(0.9, 3)
    scores = [
        (fit.volume_D90 - truth) / fit.volume_D90_stderr for fit in fits(name, probe, 300, 12)
    ]
    assert 0.45 < np.sqrt(np.mean(np.square(scores))) < 1.5
