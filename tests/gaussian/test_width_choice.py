import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from skimage.data import cell, hubble_deep_field, immunohistochemistry

import spatialkernel as sk
from spatialkernel.gaussian import errors as gaussian_errors
from spatialkernel.gaussian.arrays.unmeasured import drop_unmeasured

from .oracles import noise, separable_means
from .scenes import (
    NOISES,
    PATCHES,
    SCENES,
    excess_error,
    noisy_scene,
    relative_errors,
    sample_image,
)


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize(("scene", "level"), [("blobs", 1), ("shapes", 0.5)])
def test_cv_is_near_the_best_width(scene, level, kind):
    assert excess_error(scene, kind, level, 160, seed=2) < 1.25


@pytest.mark.parametrize("scene", SCENES)
def test_cv_with_gaps_and_correlated_noise(scene):
    assert excess_error(scene, "blurred by 1", 0.5, 160, seed=3, gaps=0.2) < 1.25


def test_fine_texture_under_white_noise_is_not_taken_for_noise():
    truth = noise(200, 200).copy(data=10 * ndimage.gaussian_filter(noise(200, 200), 3))
    noisy = truth + 0.3 * noise(200, 200, seed=1)
    best = noisy.kernel.smoothing_criterion(reference=truth).attrs["bandwidth"]
    assert noisy.kernel.iterated_smooth("cv").attrs["bandwidth"] == pytest.approx(best, rel=0.2)


@pytest.mark.parametrize(
    ("name", "level"),
    [
        *[(name, 0.01) for name in ("grass", "gravel", "camera", "coffee", "horse", "cell")],
        *[(name, 0.01) for name in ("hubble_deep_field", "microaneurysms", "page")],
        *[("gravel", level) for level in (0.03, 0.5)],
        *[(name, 0.07) for name in ("gravel", "immunohistochemistry", "microaneurysms")],
    ],
)
def test_texture_in_photographs_is_not_taken_for_noise(name, level):
    over_best, over_input = relative_errors(*sample_image(name, level, seed=0))
    assert over_best < 1.25
    assert over_input < 1


@pytest.mark.parametrize(
    ("top", "left", "side", "level"),
    [(8, 310, 128, 0.005), (192, 192, 128, 0.035), *[(y, 64, 64, 0.02) for y in range(0, 384, 64)]],
)
def test_a_crop_of_even_tissue_is_not_taken_for_noise(top, left, side, level):
    crop = immunohistochemistry()[top : top + side, left : left + side, 1]
    truth = noise(side, side).copy(data=crop.astype(float))
    noisy = truth + level * np.ptp(crop) * noise(side, side, seed=4)
    assert relative_errors(noisy, truth)[1] < 1


@pytest.mark.parametrize(
    ("image", "top", "left", "side", "level"),
    [
        pytest.param(hubble_deep_field, 0, 192, 64, 2.55, id="even grain in few blocks"),
        pytest.param(immunohistochemistry, 0, 192, 128, 12.75, id="exponential texture"),
        pytest.param(cell, 0, 96, 96, 0.51, id="ripples over faint white noise"),
    ],
)
def test_small_crops_keep_their_texture(image, top, left, side, level):
    crop = np.atleast_3d(image())[top : top + side, left : left + side]
    noisy = level * noise(side, side, seed=4) + crop[..., crop.shape[-1] // 2]
    assert noisy.kernel.smoothing_criterion([1]).attrs["noise"] < 1.6 * level


def test_very_smooth_noise_is_found_if_there_is_no_other():
    errors = ndimage.gaussian_filter(noise(256, 256), 3.5)
    truth = noisy_scene("waves", "white", 0, 256, 0)[1]
    assert relative_errors(truth + errors / errors.std(), truth)[0] < 1.25


def test_the_spectrum_of_a_large_photograph_need_not_fit_closely():
    noisy, truth = noisy_scene("photograph", "blurred by 2", 0.5, 384, 0)
    assert noisy.kernel.smoothing_criterion([1]).attrs["noise"] > 0.4 * truth.std()


def test_grain_is_hardly_smoothed_under_faint_noise():
    assert relative_errors(*sample_image("grass", 0.005, seed=0, side=256))[1] < 1.05


def test_correlated_noise_on_a_photograph():
    assert excess_error("photograph", "blurred by 1", 0.4, 200, seed=1) < 1.25
    assert excess_error("photograph", "autoregressive along x", 0.3, 256, seed=11) < 1.25


@pytest.mark.parametrize("kind", ["uneven white", "blurred by 2", "autoregressive along x"])
def test_many_gaps_do_not_disguise_the_noise(kind):
    assert excess_error("shapes", kind, 0.7, 128, seed=41, gaps=0.3) < 1.25


def test_short_series():
    truth = noise(300).copy(data=np.sin(np.arange(300) / 15))
    for seed in range(10):
        errors = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(300), 0.7)
        assert (truth + 0.8 * errors).kernel.iterated_smooth("cv").attrs["bandwidth"] > 2


@pytest.mark.parametrize("seed", range(3))
def test_smooth_noise_is_found_on_a_small_photograph_with_gaps(seed):
    noisy, truth = noisy_scene("photograph", "blurred by 2", 0.7, 128, seed)
    noisy = noisy.where(np.random.default_rng(seed + 1).random(noisy.shape) >= 0.3)
    assert noisy.kernel.smoothing_criterion([1]).attrs["noise"] > 0.3 * truth.std()


def test_a_few_counts_show_their_variance():
    for seed in range(6):
        counts = noise(64, 64).copy(data=np.random.default_rng(seed).poisson(0.01, (64, 64)))
        assert counts.kernel.smoothing_criterion([1]).attrs["noise"] > 0.95 * counts.std()


def test_a_patch_of_fine_texture_is_not_noise():
    texture = ndimage.gaussian_filter(noise(128, 128), 0.5) * (np.arange(128) < 40)
    noisy = texture + 0.05 * noise(128, 128, seed=1)
    assert noisy.kernel.smoothing_criterion([1]).attrs["noise"] == pytest.approx(0.05, rel=0.3)


def test_sparse_counts_are_noise():
    truth = 0.01 * (1 + noisy_scene("waves", "white", 0, 200, 0)[1] / 2)
    counts = truth.copy(data=np.random.default_rng(0).poisson(truth))
    assert relative_errors(counts, truth)[0] < 1.25


@pytest.mark.parametrize("kind", ["white", "blurred by 1"])
@pytest.mark.parametrize("value", [100, -999, 1e30])
def test_hot_pixels_do_not_change_the_width(kind, value):
    noisy = noisy_scene("waves", kind, 1, 128, 0)[0]
    clean = noisy.kernel.iterated_smooth("cv").attrs["bandwidth"]
    noisy.values[[0, 5, 60, 60, 127], [0, 5, 70, 71, 40]] = value
    assert noisy.kernel.iterated_smooth("cv").attrs["bandwidth"] == pytest.approx(clean, rel=0.1)


def without_unmeasured(image):
    images = np.array([image], float)
    drop_unmeasured(images)
    return images[0]


def in_bytes(scene, kind, level):
    noisy = noisy_scene(scene, kind, level, 128, 1)[0]
    return (255 * (noisy - noisy.min()) / np.ptp(noisy.values)).round()


@pytest.mark.parametrize("patch", PATCHES)
@pytest.mark.parametrize("value", [0, 255, -9999])
@pytest.mark.parametrize(("kind", "level"), [("white", 0.05), ("blurred by 1", 0.7)])
def test_patches_of_a_fill_value_are_found(patch, value, kind, level):
    mask = PATCHES[patch](*np.mgrid[:128, :128] / 128)
    found = np.isnan(without_unmeasured(in_bytes("blobs", kind, level).where(~mask, value)))
    assert found[mask].all()
    assert found[~mask].mean() < 0.01


def test_scattered_values_are_fills_only_if_they_lie_far_from_the_data():
    image, chance = in_bytes("waves", "white", 0.5), np.random.default_rng(0).random((128, 128))
    marked = image.where(chance > 0.3, np.where(chance < 0.1, -9999, -8888))
    np.testing.assert_array_equal(np.isnan(without_unmeasured(marked)), chance <= 0.3)
    assert not np.isnan(without_unmeasured(image.where(chance > 0.3, 0))).any()


def test_padding_and_saturation_do_not_change_the_width():
    noisy = noisy_scene("waves", "blurred by 1", 1, 128, 0)[0]
    clean = noisy.kernel.smoothing_criterion().attrs["bandwidth"]
    padded, clipped = noisy.pad(x=30, constant_values=0), noisy.clip(max=noisy.quantile(0.7).item())
    assert padded.kernel.smoothing_criterion().attrs["bandwidth"] == pytest.approx(clean, rel=0.1)
    assert clean / 2 < clipped.kernel.smoothing_criterion().attrs["bandwidth"] < 2 * clean


def test_a_fill_value_may_be_rarer_than_the_commonest_data():
    mask = PATCHES["column"](*np.mgrid[:128, :128] / 128)
    assert np.isnan(without_unmeasured(in_bytes("blobs", "white", 0.7).where(~mask, 40)))[
        mask
    ].all()


def test_noise_that_is_clipped_all_over_is_still_data():
    noisy = noisy_scene("waves", "white", 1, 128, 0)[0].values
    assert not np.isnan(without_unmeasured(noisy.clip(max=np.median(noisy)))).any()


def test_the_sample_of_a_large_image_passes_over_its_padding(monkeypatch):
    monkeypatch.setattr(gaussian_errors, "_TILE_CELLS", 64**2)
    padded = noise(64, 64).pad(y=(0, 576), x=(0, 576), constant_values=0)
    assert padded.kernel.smoothing_criterion([1]).attrs["noise"] == pytest.approx(1, rel=0.1)


def test_zero_counts_and_the_ground_of_a_drawing_are_data():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:128, :128]
    dome = np.clip(1 - ((y - 60) ** 2 + (x - 50) ** 2) / 4000, 0, 1) ** 2
    outline = ndimage.gaussian_filter(255.0 * (dome > 0.7), 2).round()
    strokes = np.where(np.sin(x / 3 + np.sin(y / 9)) > 0.8, rng.integers(1, 255, x.shape), 0)
    levels = (3 * dome + rng.normal(0, 0.2, x.shape)).round()
    counts = rng.poisson(3 * dome), rng.poisson(0.02, x.shape), rng.poisson(30 * dome)
    for image in (*counts, outline, strokes, levels):
        assert not np.isnan(without_unmeasured(image)).any()
    for wet in (0.4, 0.7):
        showers = rng.exponential(size=x.shape) * (rng.random(x.shape) < wet * (x > 40))
        assert np.isnan(without_unmeasured(showers)[:, 45:]).mean() < 0.01


def test_only_a_pixel_far_beyond_the_noise_is_wild():
    image = noise(128, 128).values
    image[[20, 60], [20, 60]] = 7, 20
    assert np.argwhere(np.isnan(without_unmeasured(image))).tolist() == [[60, 60]]


def test_a_bright_line_is_signal():
    noisy, truth = noisy_scene("waves", "white", 1, 256, 0)
    noisy[100], truth[100] = noisy[100] + 300, truth[100] + 300
    assert relative_errors(noisy, truth)[1] < 1


@pytest.mark.parametrize("shape", [(6000,), (40, 44, 48)])
def test_cv_in_one_and_three_dimensions(shape):
    truth = noise(*shape).copy(data=np.sin(sum(np.indices(shape)) / 15))
    errors = ndimage.gaussian_filter(noise(*shape), 1)
    noisy = truth + errors / errors.std()
    least = noisy.kernel.smoothing_criterion(reference=truth).min()
    assert ((noisy.kernel.iterated_smooth("cv") - truth) ** 2).sum() < 1.25 * least


def test_the_error_against_a_reference_is_the_integral():
    noisy, truth = noisy_scene("waves", "white", 1, 60, 0)
    coords = {"y": np.arange(60) * -2.0, "x": np.arange(60) * 3.0}
    noisy, truth = noisy.where(noisy < 2).assign_coords(coords), truth.assign_coords(coords)
    widths = [4, 6, 20]
    smoothed = (separable_means(noisy, {"y": width, "x": width}) for width in widths)
    expected = [6 * ((truth - fit) ** 2).where(noisy.notnull()).sum() for fit in smoothed]
    for data, reference in [(noisy, truth[::-1].T), (noisy.chunk(25), truth.values)]:
        curve = data.kernel.smoothing_criterion(widths, reference=reference)
        np.testing.assert_allclose(curve, expected, rtol=1e-3)
        assert curve.attrs["bandwidth"] == widths[np.argmin(expected)]


def test_the_estimated_curve_follows_the_true_one(tmp_path):
    noisy, truth = noisy_scene("waves", "blurred by 1", 1, 256, 0)
    noisy.attrs["units"] = "K"
    curve = noisy.kernel.smoothing_criterion()
    known = noisy.kernel.smoothing_criterion(curve.bandwidth, reference=truth)
    np.testing.assert_allclose(curve, known, atol=0.06 * known[0].item(), rtol=0.02)
    assert curve.attrs["noise"] == pytest.approx(truth.std().item(), rel=0.05)
    result = noisy.kernel.iterated_smooth("cv", iterations=16)
    assert result.attrs["bandwidth"] == pytest.approx(curve.attrs["bandwidth"])
    curve.to_netcdf(tmp_path / "curve.nc")
    xr.testing.assert_identical(xr.load_dataarray(tmp_path / "curve.nc"), curve)


@pytest.mark.parametrize("sampled", [False, True])
def test_the_choice_does_not_depend_on_layout_or_scale(sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(gaussian_errors, "_TILE_CELLS", 64**2)
    noisy, truth = noisy_scene("waves", "white", 0.5, 200, 0)
    noisy = noisy.assign_coords(y=np.arange(200) * 10.0, x=np.arange(200) * 10.0)
    curve = noisy.kernel.smoothing_criterion()
    other = (noisy[::-1].T.chunk(70) * 1e-12).kernel.smoothing_criterion()
    np.testing.assert_allclose(other.bandwidth, curve.bandwidth)
    np.testing.assert_allclose(other * 1e24, curve, atol=1e-3 * curve[0].item())
    best = noisy.kernel.smoothing_criterion(reference=truth.values).attrs["bandwidth"]
    assert curve.attrs["bandwidth"] == pytest.approx(best, rel=0.25)


def test_time_and_range_get_widths_of_their_own():
    times = np.datetime64("2024-01-01") + np.arange(300) * np.timedelta64(30, "s")
    ranges = xr.Variable("range", np.arange(120) * 15.0, {"units": "m"})
    truth = np.sin(np.arange(120) / 3 + np.arange(300)[:, None] / 60)
    noisy = xr.DataArray(truth + noise(300, 120).values, {"time": times, "range": ranges})
    result = noisy.kernel.iterated_smooth("cv")
    assert result.attrs["bandwidth_time"] / 30 > 5 * result.attrs["bandwidth_range"] / 15
    ladder = [{"time": f"{t}min", "range": r} for t in (2, 4, 8) for r in (8, 12, 18)]
    least = noisy.kernel.smoothing_criterion(ladder, reference=truth).min() / (30 * 15)
    assert ((result - truth) ** 2).sum() < 1.25 * least


def test_a_barrier_lets_cv_smooth_more():
    wall = np.zeros((60, 60), bool)
    wall[:, 30] = True
    noisy = noise(60, 60) + 5 * (np.arange(60) > 30)
    across, around = (noisy.kernel.iterated_smooth("cv", barrier=b) for b in (None, wall))
    assert around.attrs["bandwidth"] > 3 * across.attrs["bandwidth"]


def test_degenerate_images():
    ones = noise(20, 20) * 0 + 1
    assert (ones.kernel.iterated_smooth("cv") == 1).all()
    for rows in (1, 2):
        assert noise(rows, 300).kernel.iterated_smooth("cv").std() < 0.3
    for image in (ones * np.nan, ones[:2, :5], ones[:0]):
        with pytest.raises(ValueError, match="needs 30 cells with data"):
            image.kernel.iterated_smooth("cv")


def test_the_plot_marks_the_choice_and_keeps_text_literal():
    attrs = {"bandwidth": 2, "long_name": r"cost in $\a$", "units": "$"}
    curve = xr.DataArray([5, 4, 3], {"bandwidth": [4, 1, 2]}, name="$x_{$", attrs=attrs)
    figure = sk.plot.criterion(curve)
    figure.canvas.draw()
    line, mark = figure.axes[0].lines
    np.testing.assert_array_equal(line.get_xydata(), [[1, 4], [2, 3], [4, 5]])
    assert list(mark.get_xdata()) == [2, 2]
    with pytest.raises(TypeError, match="along 'bandwidth'"):
        sk.plot.criterion(noise(3, 3))


def test_the_search_goes_well_past_the_best_width():
    y, x = np.ogrid[:200, :200]
    values = np.sin(x / 12) * np.sin(y / 15) + np.random.default_rng(0).normal(size=(200, 200))
    curve = sk.smoothing_criterion(xr.DataArray(values, dims=("y", "x")))
    assert curve.bandwidth.max() > 5 * curve.idxmin()


@pytest.mark.parametrize("attrs", [{"unit": "K"}, {"units": ("K", "K")}])
def test_the_criterion_has_units_however_they_are_spelt(attrs):
    assert noise(32, 32).assign_attrs(attrs).kernel.smoothing_criterion([1]).units == "(K)2"
