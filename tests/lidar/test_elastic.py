import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid

import spatialkernel as sk

from .helpers import RANGES, covered, curtain, mixed, noisy, returned, slab

AIR = sk.lidar.standard_atmosphere(RANGES)


def invert(signal, **options):
    defaults = {"wavelength": 532, "lidar_ratio": 50, "noise": 1e-8, "density": AIR}
    return sk.lidar.elastic_extinction(signal, **defaults | options)


@settings(max_examples=15)
@given(
    st.floats(20, 80),
    st.floats(1e-7, 3e-6),
    st.sampled_from([355, 532, 1064]),
    st.sampled_from([None, "auto", ("6km", 7000)]),
)
def test_it_undoes_the_lidar_equation(ratio, beta, wavelength, reference):
    aerosol = mixed(1000, beta) + beta * np.exp(-(((RANGES - 2500) / 300) ** 2))
    signal = curtain(returned((aerosol, ratio), wavelength=wavelength))
    options = {"wavelength": wavelength, "lidar_ratio": ratio, "reference": reference}
    found = invert(signal, **options, noise=1e-12).isel(time=0, range=slice(130))
    depth = ratio * (cumulative_trapezoid(aerosol, RANGES, initial=0) + 30 * aerosol[0])
    np.testing.assert_allclose(found.backscatter, aerosol[:130], atol=0.01 * beta + 2e-8)
    np.testing.assert_allclose(found.extinction, ratio * found.backscatter)
    np.testing.assert_allclose(found.optical_depth, depth[:130], rtol=0.02, atol=2e-3)


@pytest.mark.parametrize("reference", [None, "auto"])
def test_a_turbulent_sky(reference):
    sky = sk.datasets.sky(360, 250, seed=7)
    found = sk.lidar.elastic_extinction(
        sky.signal, wavelength=532, lidar_ratio=50, reference=reference
    )
    beneath = sky.cloud.cumsum("range") == 0
    assert found.extinction.where(beneath).count() > 0.9 * beneath.sum()
    assert found.extinction.where(sky.transmission < 0.05).count() == 0
    assert (found.extinction - sky.aerosol_extinction).where(sky.range < 5000).std() < 6e-6
    assert covered(found, "extinction", sky.aerosol_extinction) > 0.9


@pytest.mark.parametrize(
    ("wrong", "stated"),
    [
        ({"lidar_ratio": 40}, {"lidar_ratio_error": 8}),
        ({"lidar_ratio": 50}, {"lidar_ratio": None}),
        ({"calibration": 0.9}, {"calibration_error": 0.08}),
        ({"density": 0.96 * AIR}, {}),
    ],
)
def test_intervals_hold_the_stated_errors(wrong, stated):
    ratio = 30 if "lidar_ratio" in stated else 50
    aerosol = mixed(1000)
    signal = noisy(returned((aerosol, ratio)), 1e-9).isel(range=slice(60))
    options = {"noise": 1e-9, "density": AIR[:60]} | wrong
    options["density"] = options["density"][:60]
    assert covered(invert(signal, **options), "extinction", ratio * aerosol[:60]) < 0.6
    if not stated:  # the sky is denser than the standard one
        signal, options["density"] = (
            noisy(returned((aerosol, 50), altitudes=RANGES - 400), 1e-9),
            None,
        )
        signal = signal.isel(range=slice(60))
    assert covered(invert(signal, **options | stated), "extinction", ratio * aerosol[:60]) > 0.95


def test_intervals_allow_for_what_nobody_states():
    aerosol, exact = mixed(1000, 3e-7), {"noise": 1e-10}
    signal = noisy(returned((aerosol, 50)), 1e-10)
    for density in 0.985 * AIR, 1.1 * AIR:  # a little thin, and so dense that aerosol is negative
        assert covered(invert(signal, **exact, density=density), "extinction", 50 * aerosol) > 0.95
    tainted = aerosol + 0.04 * returned()
    found = invert(noisy(returned((tainted, 50)), 1e-10), **exact, reference=(3000, 4000))
    assert covered(found, "extinction", 50 * tainted) > 0.95


def test_neither_noise_nor_an_offset_far_out_discredits_the_air():
    own = {"noise": 2e-8, "bandwidth": {"time": "10s", "range": 5}}
    assert invert(noisy(returned(), 2e-8), **own).backscatter_stderr[:, 1].max() < 5e-8
    offset = noisy(returned(wavelength=1064) - 2e-15 * RANGES**2, 1e-9)
    assert invert(offset, wavelength=1064, noise=1e-9).backscatter_stderr[:, 1].max() < 2e-8


def test_forward_stops_where_noise_has_piled_up():
    signal = noisy(returned(), 0)[0]
    found = invert(signal, noise=2e-5, bandwidth=30).extinction
    assert found[:5].notnull().all() and found[-100:].isnull().all()


def test_forward_stops_before_it_magnifies_a_wrong_lidar_ratio():
    signal = noisy(returned((mixed(5000, 5e-6), 25)), 1e-9)
    found = invert(signal, lidar_ratio=None, noise=1e-9).backscatter
    assert found.sel(range=1500).notnull().all() and found.max() < 3 * 5e-6


def test_intervals_hold_a_wandering_zero():
    sd, aerosol = 1e-13 * RANGES**2, mixed(1000)
    zero = -0.4 * np.sin(2 * np.pi * RANGES / 5000) * sd
    signal = noisy(returned((aerosol, 50), wavelength=910) + zero, sd, profiles=200)
    assert covered(invert(signal, wavelength=910, noise=None), "backscatter", aerosol) > 0.9


def test_flagged_rain_is_not_aerosol():
    signal = noisy(returned((mixed(1000), 50)))
    found = invert(signal.assign_coords(precipitation=("time", np.arange(30) % 2)), noise=2e-8)
    np.testing.assert_array_equal(found.extinction.isnull().all("range"), found.precipitation)


def test_incomplete_overlap_is_bridged():
    aerosol = mixed(1000) + mixed(150, 1e-6)
    signal = noisy(returned((aerosol, 50)) * np.minimum(RANGES / 300, 1) ** 2, 1e-9)
    found = invert(signal, min_range=300, noise=1e-9).sel(range=slice(900))
    assert found.extinction.isnull().sum("range").values.tolist() == [9] * 30
    assert found.extinction.median() == pytest.approx(1e-4, rel=0.05)
    assert covered(found, "optical_depth", 1500 * aerosol.cumsum()[:30]) > 0.95


def test_a_long_overlap_does_not_spoil_the_reference():
    mean = returned((mixed(2500), 50), wavelength=355) * np.minimum(RANGES / 1800, 1) ** 3
    options = {"wavelength": 355, "range_corrected": True, "min_range": 1800, "noise": 1}
    found = invert(noisy(1e9 * mean, 1, units=""), **options).extinction.sel(range=2010)
    np.testing.assert_allclose(found, 1e-4, rtol=0.03)


def test_raw_counts_with_daylight():
    aerosol, rng = mixed(1000), np.random.default_rng(0)
    mean = 3e15 * returned((aerosol, 50)) / RANGES**2 * (RANGES < 8000)
    counts = curtain(rng.poisson(mean + rng.uniform(100, 900, (60, 1))), units="count")
    found = invert(counts, noise="poisson", background=slice("8.1km", None)).sel(range=slice(700))
    assert found.extinction.median() == pytest.approx(1e-4, rel=0.1)
    assert covered(found, "extinction", 50 * aerosol[:23]) > 0.9


@pytest.mark.parametrize(
    "layers",
    [
        [(mixed(1500), 50), (slab(1900, 2200, 1e-3), 19)],  # only the mixed layer is seen
        [(mixed(1000), 50), (slab(1500, 1560, 1e-4), 19)],  # the clean air is beyond a cloud
        [(6e-6 * np.exp(-RANGES / 1500) + slab(3100, 3400, 1e-3), 50)],  # aerosol up to the cloud
    ],
)
def test_no_clean_air_gives_no_backward_solution(layers):
    signal = noisy(returned(*layers), 1e-8, units="")
    assert invert(signal, range_corrected=True).extinction.isnull().all()


def test_the_foot_of_a_cloud_and_a_runaway_are_not_aerosol():
    cloud = 2e-4 * np.exp(-(((RANGES - 2000) / 120) ** 2))
    assert invert(noisy(returned((mixed(1000), 50), (cloud, 19)), 1e-8)).extinction.max() < 1.1e-4
    runaway = invert(noisy(returned((mixed(3500, 5e-6), 30)), 1e-8), lidar_ratio=90).extinction
    assert runaway.sel(range=slice(3500, None)).isnull().all() and not (runaway < 0).any()


def test_forward_is_lazy_and_bridges_a_gap(no_compute):
    signal = noisy(returned((mixed(1000), 50)), 1e-8)
    signal[5, 10:13] = np.nan
    expected = invert(signal)
    assert expected.extinction.isnull().sum() == 3
    assert abs(expected.optical_depth[5, 50] - 0.1) < 2e-3
    with no_compute():
        lazy = invert(signal.chunk(time=7, range=100))
    xr.testing.assert_allclose(lazy, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("units", "options", "message"),
    [
        ("mV", {}, "range_corrected=True or False"),
        ("m-1 sr-1", {"lidar_ratio": 0}, "lidar_ratio=0"),
        ("m-1 sr-1", {"calibration_error": 10}, "must be a share"),
        ("m-1 sr-1", {"reference": 5000}, "two heights"),
        ("m-1 sr-1", {"reference": (2e4, 3e4)}, "no reference lies between"),
        ("m-1 sr-1", {"background": slice(2e4, None)}, "holds no gate"),
    ],
)
def test_bad_input_is_named(units, options, message):
    with pytest.raises(ValueError, match=message):
        invert(noisy(returned(), units=units), **options)
