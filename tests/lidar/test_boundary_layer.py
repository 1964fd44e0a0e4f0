import numpy as np
import pytest
import xarray as xr

import spatialkernel as sk
from spatialkernel.lidar.arrays.tracking import drops

from .helpers import RANGES, covered, mixed, noisy, returned, slab

HAZE = mixed(900), 50


def heights(mean, sd=2e-8, **options):
    return sk.lidar.boundary_layer_top(noisy(mean, sd), noise=sd, **options).height.values


def test_a_turbulent_day_in_any_chunks(no_compute):
    sky = sk.datasets.sky(gates=130, seed=7)
    top = sk.lidar.boundary_layer_top(sky.signal)
    assert (abs(top.height - sky.boundary_layer_top) < 90).mean() > 0.95
    assert covered(top, "height", sky.boundary_layer_top) > 0.92
    with no_compute():
        lazy = sk.lidar.boundary_layer_top(sky.signal.chunk(time=170))
    xr.testing.assert_allclose(lazy, top, atol=1)


def test_stronger_layers_and_clouds_above_do_not_disturb():
    above = (mixed(2000, 2e-6) + slab(2600, 3000, 8e-6), 50), (slab(3500, 3700, 1e-3), 19)
    mean = returned((mixed(500, 1e-6), 50), *above, wavelength=1064)
    np.testing.assert_allclose(heights(mean), 500, atol=20)


def test_the_track_ignores_a_passing_plume_but_follows_a_lasting_layer():
    plume = np.zeros((90, 1))
    plume[10:12] = plume[50:] = 1
    found = heights(returned((mixed(1500) + plume * mixed(400), 50)))
    np.testing.assert_allclose(found[:50], 1500, atol=20)
    np.testing.assert_allclose(found[51:], 400, atol=20)


def test_a_plume_is_passing_at_any_hour():
    plume = np.zeros((150, 1))
    plume[74:90] = 1  # until 03:00
    found = heights(returned((mixed(1500) + plume * mixed(400), 50)))
    np.testing.assert_allclose(found, 1500, atol=20)


def test_a_top_that_thermals_toss_about_is_followed():
    top = 900 + 45 * (-1) ** np.arange(30)
    np.testing.assert_allclose(heights(returned((mixed(top[:, None]), 50))), top, atol=20)


def test_profiles_without_times_are_a_minute_apart():
    mean = returned((mixed(1500) + (np.arange(100) >= 50)[:, None] * mixed(400), 50))
    top = sk.lidar.boundary_layer_top(noisy(mean).drop_vars("time"), noise=2e-8).height
    np.testing.assert_allclose(top[[25, 75]], [1500, 400], atol=20)


def test_a_faint_step_yields_to_the_layer_above_it():
    mean = returned((mixed(400, 7e-7) + mixed(1200), 20))
    np.testing.assert_allclose(heights(mean), 1200, atol=20)


def test_a_capping_cloud_is_the_top_unless_it_is_high():
    for base, expected in (900, 870), (3300, np.nan), (210, np.nan):
        mean = returned((slab(0, 5000, 2e-7), 20), (4e-6 * (RANGES - base + 30).clip(0), 19))
        np.testing.assert_allclose(heights(mean), expected, atol=1)


def test_an_echo_in_the_first_gate_is_not_fog():
    ranges = RANGES - 15
    signal = noisy(returned(HAZE, ranges=ranges) + 5e-5 * (ranges < 20), ranges=ranges)
    np.testing.assert_allclose(sk.lidar.boundary_layer_top(signal, noise=2e-8).height, 885, atol=20)


def test_ripples_of_fine_gates_do_not_break_the_drop():
    ranges = 5.0 * np.arange(1, 300)
    mean = (1e-6 + mixed(900, heights=ranges)) * (1 + 0.1 * np.sin(ranges / 6))
    top = sk.lidar.boundary_layer_top(noisy(mean, 1e-9, ranges=ranges), noise=1e-9)
    np.testing.assert_allclose(top.height, 900, atol=10)
    assert top.height_stderr.min() > 5  # eddies, which no fit's error holds


def test_a_drop_within_the_noise_is_not_a_top():
    value, error = np.tile(1 + mixed(900, 1), (2, 1)), np.outer([0.1, 0.3], np.ones(len(RANGES)))
    options = {"limits": (100.0, 4000.0), "min_drop": 0.15, "rain": np.nan, "cloud": np.nan}
    found = drops(value, error, heights=RANGES, **options)["height"][:, 0]
    np.testing.assert_allclose(found, [900, np.nan], atol=1)


@pytest.mark.parametrize("foot", [1, 50])
def test_an_uncalibrated_cloud_is_not_a_layer(foot):
    cloud = slab(0, 1000, 2e-4) * np.exp((RANGES - 900).clip(max=0) / foot)
    mean = returned((mixed(5000), 50), (cloud, 19))
    signal = noisy(1e9 * mean, 20, units="")
    assert sk.lidar.boundary_layer_top(signal, noise=20).height.isnull().all()


@pytest.mark.parametrize(
    "weather",
    [
        slab(0, 200, 5e-4),  # fog
        slab(200, 400, 5e-4),  # lifted fog
        slab(230, 260, 5e-5),  # the same, thin
        slab(0, 70, 1.5e-5),  # mist
        slab(0, 1500, 1e-5) + slab(1500, 1800, 5e-4),  # rain
    ],
)
def test_fog_and_rain_have_no_top(weather):
    during = (np.arange(40) >= 20)[:, None]
    found = heights(returned(HAZE, (during * weather, 18)))
    assert np.isnan(found[20:]).all()
    np.testing.assert_allclose(found[:20], 900, atol=20)


def test_uncalibrated_fog_has_no_top():
    signal = noisy(1e9 * returned(HAZE, (slab(0, 400, 4e-4), 18)), 20, units="")
    assert sk.lidar.boundary_layer_top(signal, noise=20).height.isnull().all()


def test_the_instrument_may_flag_rain():
    signal = noisy(returned(HAZE)).assign_coords(precipitation=("time", np.arange(30) % 2))
    missing = sk.lidar.boundary_layer_top(signal, noise=2e-8).height.isnull()
    np.testing.assert_array_equal(missing, signal.precipitation)


def test_one_profile_and_limits_with_units():
    profile = noisy(returned((mixed(400) + mixed(1500), 50)))[0]
    top = sk.lidar.boundary_layer_top(profile, min_height="0.8km", noise=2e-8)
    assert top.height == pytest.approx(1500, abs=20)
    with pytest.raises(ValueError, match="must be below max_height"):
        sk.lidar.boundary_layer_top(profile, min_height="5km")
