import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import spatialkernel as sk
from spatialkernel.lidar.arrays.baseline import baseline_error
from spatialkernel.lidar.arrays.shadows import redundancy

from .helpers import RANGES, mixed, noisy, returned, slab

CLEAR, AEROSOL, CLOUD, ATTENUATED = range(4)
HAZE = mixed(900), 50


def classes(mean, heights, sd=2e-8, wavelength=532, **options):
    """The commonest class at each height."""
    scene = sk.lidar.classify(noisy(mean, sd), wavelength=wavelength, noise=sd, **options)
    return scene.feature.sel(range=heights, method="nearest").median("time").values.tolist()


def test_a_turbulent_sky():
    sky = sk.datasets.sky(360, seed=7)
    feature = sk.lidar.classify(sky.signal, wavelength=532).feature.values
    seen, dark = sky.transmission.values > 0.2, (sky.transmission < 0.01) & ~sky.cloud
    ours, true = feature[seen] == CLOUD, sky.cloud.values[seen]
    assert 2 * (ours & true).sum() / (ours.sum() + true.sum()) > 0.85
    assert dark.any() and (feature[dark] == ATTENUATED).all()
    assert (feature[seen] == ATTENUATED).mean() < 0.01


@pytest.mark.parametrize("correlation", [0, 1.3])
def test_loud_noise_on_clear_air_is_clear(correlation):
    errors = np.random.default_rng(1).normal(size=(300, len(RANGES)))
    errors = gaussian_filter1d(errors, correlation) if correlation else errors
    signal = noisy(returned() + 3e-13 * RANGES**2 * errors / errors.std(), 0)
    assert (sk.lidar.classify(signal, wavelength=532).feature == CLEAR).all()


def test_layers_have_bases_and_tops_unless_the_light_dies():
    clouds = slab(1500, 1560, 3e-5) + slab(1650, 1680, 3e-5) + slab(3000, 3600, 1e-3)
    scene = sk.lidar.classify(noisy(returned(HAZE, (clouds, 19))), wavelength=532, noise=2e-8)
    scene = scene.isel(time=10)
    np.testing.assert_array_equal(scene.cloud_layer_base[:3], [1500, 3000, np.nan])
    np.testing.assert_array_equal(scene.cloud_layer_top[:3], [1680, np.nan, np.nan])
    assert (scene.cloud_base_lower, scene.cloud_base, scene.cloud_base_upper) == (1470, 1500, 1530)
    expected = [AEROSOL, CLOUD, CLEAR, CLOUD, ATTENUATED]
    assert scene.feature.sel(range=[300, 1530, 2400, 3030, 6000]).values.tolist() == expected


def test_the_threshold_falls_with_altitude_and_wavelength():
    layers = slab(2000, 2400, 5e-6) + slab(7000, 7400, 5e-6) + slab(8000, 8400, 1.2e-6)
    heights = [2200, 7200, 8200]
    assert classes(returned((layers, 25)), heights) == [AEROSOL, CLOUD, AEROSOL]
    infrared = returned((layers, 25), wavelength=1064)
    assert classes(infrared, heights, wavelength="1.064um") == [AEROSOL, CLOUD, CLOUD]
    assert classes(returned((layers, 25)), heights, cloud_threshold="1e-3 km-1 sr-1") == [CLOUD] * 3


def test_cirrus_is_found_through_haze():
    mean = returned((mixed(2000, 4e-6), 50), (slab(7000, 7400, 3e-6), 25))
    assert classes(mean, [7200]) == [CLOUD]


def test_small_errors_of_calibration_are_not_particles():
    assert classes(1.15 * returned(wavelength=355), [600, 8000], wavelength=355) == [CLEAR] * 2
    assert CLOUD not in classes(1.3 * returned(wavelength=355), [6000, 8000], wavelength=355)
    offset = returned(wavelength=1064) + 3e-8
    assert classes(offset, [600, 8000], 1e-9, wavelength=1064) == [CLEAR] * 2


def test_a_low_lidar_ratio_makes_no_cloud_of_the_air():
    mirrors = returned((slab(6000, 6600, 4.5e-5), 2))
    assert classes(mirrors, [6300]) == [CLOUD] != classes(mirrors, [7500])
    sea_salt = returned((mixed(1500, 1e-5), 20), wavelength=355)
    assert classes(sea_salt, [300, 3000, 7000], wavelength=355) == [AEROSOL, CLEAR, CLEAR]


@pytest.mark.parametrize(
    ("peak", "beyond", "sd", "expected"),
    [
        (3e-4, 4e-8, 1e-9, ATTENUATED),  # afterglow
        (1e-4, 0, 1e-6, ATTENUATED),  # dense, and too noisy to tell
        (3e-5, 0, 1e-6, CLEAR),  # thin, and too noisy to tell
        (3e-5, 0, 1e-9, ATTENUATED),  # plainly dark
        (1e-4, slab(7000, 7600, 5e-6), 1e-6, CLEAR),  # cirrus shows through
    ],
)
def test_what_lies_beyond_a_low_cloud(peak, beyond, sd, expected):
    mean = np.where(RANGES < 500, 1e-6, slab(500, 560, peak) + beyond)
    found = classes(mean, [3000], sd, wavelength=1064)
    assert found == [expected]


def test_far_cloud_is_opaque_by_its_integral_alone():
    for top, expected in (2030, CLEAR), (2200, ATTENUATED):
        mean = slab(2000, top, 1.5e-4) + (RANGES < 2000) * returned(wavelength=1064)
        assert classes(mean, [4000], 2e-6, wavelength=1064) == [expected]


def test_haze_seen_through_a_bright_cloud_is_no_cloud():
    mean = returned((slab(1500, 1700, 1.2e-4), 2), (slab(2500, 3000, 2e-6), 50))
    assert classes(mean, [1600, 2700]) == [CLOUD, AEROSOL]


def test_a_wandering_zero_is_neither_particles_nor_shadow():
    sd = 1e-13 * RANGES**2
    sky = returned(HAZE, (slab(7000, 7400, 2e-5), 20), wavelength=910)
    zero = -0.4 * np.sin(2 * np.pi * RANGES / 5000) * sd
    signal = noisy(sky + zero, sd, profiles=200)
    feature = sk.lidar.classify(signal, wavelength=910).feature
    assert (feature.sel(range=slice(2000, 6500)) == CLEAR).all()
    assert (feature.sel(range=[300, 7200]) == [AEROSOL, CLOUD]).all()


def test_a_profile_s_own_background_does_not_darken_it():
    ranges, rng = 5.0 * np.arange(1, 2000), np.random.default_rng(0)
    sd, cirrus = 5e-14 * ranges**2, (slab(5000, 5300, 1e-5, ranges), 20)
    mean = returned(cirrus, wavelength=910, ranges=ranges) + sd * rng.normal(0, 0.1, (60, 1))
    scene = sk.lidar.classify(noisy(mean, sd, ranges=ranges), wavelength=910)
    assert not (scene.feature == ATTENUATED).any()


def test_ringing_after_a_cloud_is_not_the_zero():
    estimate, ones = np.full((1, 300), -0.1), np.ones((1, 300))
    estimate[0, :2] = -500
    assert baseline_error(estimate, 0.1 * ones, ones)[0] < 0.1
    assert baseline_error(-0.5 * ones, 0.01 * ones, ones)[0] == pytest.approx(0.5, rel=0.01)


def test_a_covered_window_is_not_clear_air():
    assert classes(0 * RANGES, [30, 6000]) == [ATTENUATED] * 2


def test_thick_smoke_extinguishes_the_beam():
    assert classes(returned((slab(0, 3500, 1.5e-5), 70)), [300, 6000], 2e-7) == [
        AEROSOL,
        ATTENUATED,
    ]


def test_correlated_gates_count_for_less():
    white = np.random.default_rng(0).normal(size=(1, 20000))
    blurred = gaussian_filter1d(white, 1.3)
    worth = [redundancy(e / e.std(), 1 + 0 * e, 0 * e)[0] for e in (white, blurred)]
    spiked = blurred / blurred.std() + 50 * (np.arange(20000) % 500 == 0)
    assert redundancy(spiked, 1 + 0 * white, 0 * white)[0] == pytest.approx(worth[1], rel=0.05)
    np.testing.assert_allclose(worth, [1, 2 * np.sqrt(np.pi) * 1.3], rtol=0.1)


def test_units_chunks_and_gaps(no_compute):
    sky = sk.datasets.sky(90, 330, seed=2)
    signal, sd = sky.signal.astype(float), sky.sd.astype(float)
    signal[40, 20] = np.nan
    expected = sk.lidar.classify(signal, wavelength=532, noise=sd)
    assert expected.feature.isnull().sum() == 1
    other = (1e6 * signal).assign_attrs(units="1E-6*1/(m*sr)").chunk(time=20, range=200)
    with no_compute():
        lazy = sk.lidar.classify(other[::-1, ::-1].T, wavelength=532, noise=sd[::-1, ::-1])
    xr.testing.assert_allclose(lazy.sortby(["time", "range"]).transpose("time", ...), expected)
    bare = sk.lidar.classify(signal.drop_attrs(deep=False), wavelength=532, noise=sd)
    xr.testing.assert_equal(bare, expected)


def test_bad_input_is_named():
    signal = noisy(returned())
    with pytest.raises(ValueError, match="give the laser's wavelength"):
        sk.lidar.classify(signal)
    for uncalibrated in signal.assign_attrs(units="count"), (1e3 * signal).assign_attrs(units=""):
        with pytest.raises(ValueError, match="give calibration="):
            sk.lidar.classify(uncalibrated, wavelength=532)
