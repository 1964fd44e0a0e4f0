import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import spatialkernel as sk

from .oracles import assert_close, impulse, moments, noise


@given(st.integers(0, 99), st.floats(0.2, 12), st.sampled_from([(60,), (25, 30), (8, 9, 10)]))
def test_each_connected_region_keeps_its_mass(seed, width, shape):
    data, barrier = noise(*shape, seed=seed), noise(*shape, seed=seed + 1) > 0.3
    result = sk.iterated_smooth(data, width, barrier=barrier)
    assert (result.isnull() == barrier).all()
    regions, count = ndimage.label(~barrier)
    sums = [ndimage.sum_labels(image, regions, range(1, count + 1)) for image in (result, data)]
    np.testing.assert_allclose(*sums, atol=1e-9)


def test_the_kernel_goes_round_a_wall_and_not_across_a_diagonal_one():
    data, wall = impulse(41), np.zeros((41, 41), bool)
    wall[14:, 22] = True
    result = data.kernel.iterated_smooth(5, barrier=wall)
    assert result[12, 23] > result[20, 23] > result[28, 23] > 0
    assert result[20, 23] < 0.05 * result[20, 21]
    result = data.kernel.iterated_smooth(5, barrier=np.eye(41, k=2))
    assert (result.values[np.triu_indices(41, 3)] == 0).all()


def test_far_from_the_barrier_the_kernel_is_the_gaussian():
    data = impulse(101).assign_coords(y=np.arange(101) * -2.0, x=np.arange(101) * 0.5)
    widths = {"y": 12, "x": 4}
    result = data.kernel.iterated_smooth(widths, barrier=data < 0)
    np.testing.assert_allclose(moments(result), np.diag([36, 64]), rtol=2e-3, atol=1e-6)
    np.testing.assert_allclose(result, data.kernel.iterated_smooth(widths), atol=0.01 / 300)


@pytest.mark.parametrize("width", [0.3, 0.7, 1, 1.7, 3, 5])
def test_a_narrow_kernel_too_is_the_gaussian(width):
    data = impulse(61)
    plain, around = (data.kernel.iterated_smooth(width, barrier=b) for b in (None, data < 0))
    assert abs(around - plain).max() < 0.012 * plain.max()


def test_a_narrow_kernel_treats_the_axes_alike_and_stays_positive():
    data, barrier = 1.0 * (noise(30, 30) > 2), noise(30, 30, seed=1).values > 0.5
    result = data.kernel.iterated_smooth(1, barrier=barrier)
    turned = data.copy(data=data.values.T.copy()).kernel.iterated_smooth(1, barrier=barrier.T)
    assert_close(turned.values.T, result, 1e-9)
    assert result.min() > -1e-7


def test_uneven_cells_conserve_the_integral_and_damp_a_wave_rightly():
    x = np.cumsum(1 + 0.5 * np.sin(np.arange(300) / 9))
    wave = xr.DataArray(np.cos(x / 10), {"x": x})
    result = wave.kernel.iterated_smooth(5, barrier=np.zeros(300))
    assert result.values @ np.gradient(x) == pytest.approx(wave.values @ np.gradient(x))
    np.testing.assert_allclose(result[30:-30], np.exp(-0.125) * wave[30:-30], atol=1e-3)


def test_a_gap_is_no_barrier():
    data, wall = impulse(21), np.zeros((21, 21), bool)
    data[:, 11], wall[:, 5] = np.nan, True
    result = data.kernel.iterated_smooth(2, barrier=wall, fill_gaps=True)
    assert result[10, 11] > result[10, 13] > 0 == result[10, 4]
    assert (result.isnull() == wall).all()


@pytest.mark.parametrize("periodic", [None, "x"])
@pytest.mark.parametrize("lazy_barrier", [False, True])
def test_chunks_and_batches_change_nothing(periodic, lazy_barrier, no_compute):
    data, barrier = noise(2, 90, 100), noise(90, 100, seed=1) > 1
    options = {"bandwidth": 1.5, "dim": ["y", "x"], "periodic": periodic}
    expected = [layer.kernel.iterated_smooth(**options, barrier=barrier) for layer in data]
    with no_compute():
        mask = barrier.T.chunk(17) if lazy_barrier else barrier.values
        lazy = data.chunk(y=30, x=30).kernel.iterated_smooth(**options, barrier=mask)
    assert_close(lazy, np.stack(expected), 1e-6)
    assert lazy.sum() == pytest.approx(data.where(~barrier).sum().item(), abs=1e-5)


def test_a_barrier_may_differ_between_layers():
    data, barrier = noise(2, 20, 25), noise(2, 20, 25, seed=1) > 1
    result = data.kernel.iterated_smooth(2, dim=["y", "x"], barrier=barrier)
    assert_close(result[1], data[1].kernel.iterated_smooth(2, barrier=barrier[1]), 1e-6)


def test_mass_flows_over_a_periodic_seam():
    data, barrier = noise(20, 60), noise(20, 60, seed=1) > 1
    result = data.kernel.iterated_smooth(2, barrier=barrier, periodic="x")
    moved = data.roll(x=25).kernel.iterated_smooth(2, barrier=barrier.roll(x=25), periodic="x")
    assert_close(moved, result.roll(x=25), 1e-6)


def test_the_barrier_is_matched_by_its_coordinates():
    data = noise(20, 25, y=np.arange(20) * 10.0)
    barrier = data > 1
    result = data.kernel.iterated_smooth(20, barrier=barrier)
    xr.testing.assert_identical(data.kernel.iterated_smooth(20, barrier=barrier[::-1]), result)
    with pytest.raises(ValueError, match="other 'y' coordinates"):
        data.kernel.iterated_smooth(20, barrier=barrier.assign_coords(y=barrier.y + 5))
