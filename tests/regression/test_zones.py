"""Each rule of the noise model, the walk and the intervals keeps one of these figures down."""

import numpy as np
import pytest

import spatialkernel as sk

from . import skies

# Profiles, seconds a step, the noise's correlation, and the seed.
DAYS = {
    "fast": [(1440, 20, 0, 11)],
    "slow": [(480, 180, 0, 12), (288, 300, 0, 13)],
    "correlated": [(288, 300, 1.3, 14), (480, 180, 1.3, 15), (288, 300, 1.3, 16)],
}
# Against the truth, by zone: the most that the geometric mean over those days may be.
LIMITS = {
    "fast": {
        "error": (0.26, 0.122, 0.12, 0.0035),
        "noise": (0.16, 0.086, 0.108, 0.053),
        "value missed": (0.058, 0.045, 0.063, 0.088),
        "value width": (2.3, 2.5, 2.15, 2.42),
        "slope missed": (0.058, 0.045, 0.063, 0.045),
        "slope width": (2.25, 2.35, 1.85, 2.4),
    },
    "slow": {
        "error": (0.535, 0.245, 0.53, 0.0275),
        "noise": (0.26, 0.195, 0.38, 0.137),
        "value missed": (0.078, 0.045, 0.069, 0.047),
        "value width": (2.05, 2.4, 2.05, 2.52),
        "slope missed": (0.068, 0.045, 0.059, 0.045),
        "slope width": (2.07, 2.25, 2.0, 3.0),
    },
    "correlated": {
        "error": (0.9, 0.57, 0.81, 0.09),
        "noise": (0.292, 0.306, 0.39, 0.193),
        "value missed": (0.062, 0.045, 0.045, 0.05),
        "value width": (2.78, 2.85, 2.75, 2.06),
        "slope missed": (0.061, 0.046, 0.045, 0.045),
        "slope width": (2.69, 2.9, 2.9, 3.15),
    },
}


def scores(profiles, step, correlation, seed):
    sky = sk.datasets.sky(profiles, step=step, correlation=correlation, seed=seed)
    fit = sky.signal.kernel.rodeo(slope="range")
    found = {
        "error": skies.errors(sky, fit.estimate.values),
        "noise": skies.by_zone(sky, np.log(fit.noise / sky.sd) ** 2) ** 0.5,
    }
    for name, stem in ("value", ""), ("slope", "slope_range"):
        covered, found[f"{name} width"] = skies.intervals(sky, fit, stem)
        found[f"{name} missed"] = np.maximum(1 - covered, 0.04)  # no credit beyond 96%
    return found


@pytest.mark.parametrize("kind", DAYS)
def test_errors_noise_and_intervals_by_zone(kind):
    days = [scores(*day) for day in DAYS[kind]]
    for name, limits in LIMITS[kind].items():
        typical = np.exp(np.log([day[name] for day in days]).mean(axis=0))
        np.testing.assert_array_less(typical, limits, name)
