"""Each rule by which an image is read, on the smallest picture that needs it."""

from contextlib import nullcontext

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import maximum_filter, minimum_filter

import spatialkernel as sk
from spatialkernel.stereology import phases
from spatialkernel.stereology.fields import field_of_view


def field(image):
    return field_of_view("image", image, (1.0, 1.0), None, None, None)


def discs(side, step, radius, stretch=1):
    y, x = np.mgrid[:side, :side] % step - (step - 1) / 2
    return np.hypot(y * stretch, x) < radius


def test_a_few_islands_of_both_phases_are_read_as_light_on_black():
    def halves(side):
        return discs(side, 20, 7, stretch=2) ^ (np.arange(side) >= side // 2)

    assert phases.matrix_values([field(halves(40))]) == [0]
    with pytest.raises(ValueError, match="cannot tell which phase"):
        phases.matrix_values([field(halves(80))])


def test_a_corner_with_few_islands_does_not_speak_for_the_image():
    image = np.zeros((800, 1700), bool)
    image[:160, :160] = discs(160, 20, 5)
    image[:, 900:] = ~discs(800, 20, 7)
    assert phases.matrix_values([field(image)]) == [1]


def test_sections_that_fill_nearly_all_are_grains_however_round():
    squares = np.logical_and.outer(*[np.arange(200) % 20 > 0] * 2)
    assert phases.fills_field(field(squares), 0)
    assert not phases.fills_field(field(discs(200, 20, 9.3)), 0)


def test_the_shapes_of_very_few_sections_do_not_count():
    def bricks(rows):
        return np.logical_and.outer(np.arange(20 * rows + 4) % 20 > 3, np.arange(104) % 50 > 3)

    assert not phases.fills_field(field(bricks(2)), 0)
    assert phases.fills_field(field(bricks(4)), 0)


def test_long_particles_are_not_fragments_of_lines():
    assert phases.matrix_values([field(discs(300, 50, 22, stretch=4))]) == [0]


@pytest.mark.parametrize(("pocket", "is_drawn"), [(0, True), (20, True), (28, False)])
def test_wide_lines_are_drawn_unless_they_have_pockets(pocket, is_drawn):
    grains = np.logical_and.outer(*[np.arange(400) % 40 > 3] * 2)
    grains[202 - pocket // 2 : 202 + pocket // 2, 202 - pocket // 2 : 202 + pocket // 2] = False
    assert phases.are_drawn_lines(field(grains), 0) == is_drawn


@pytest.mark.parametrize(("side", "rows"), [(60, 60), (120, 110)])
def test_only_in_a_small_image_may_a_particle_fill_a_row(side, rows):
    image = discs(side, 20, 5)
    image[-10:] = True
    assert phases.without_frame(field(image), 0, False).values.shape[1] == rows


@pytest.mark.parametrize(("waist", "particles"), [(9, 1), (6, 2)])
def test_a_deep_waist_in_a_stack_parts_two_particles(waist, particles):
    stack = np.array([discs(40, 40, radius) for radius in (10, waist, 10)])
    assert sk.stereology.measure_sections(stack)["particle"].nunique() == particles


def test_lines_that_cover_most_of_the_image_are_still_boundaries():
    labels = sk.datasets.random_grains(2000, diameter=20, seed=4).image()
    lines = maximum_filter(labels, 5) != minimum_filter(labels, 5)
    assert lines.mean() > 0.55
    truth, fit = (sk.stereology.unfold_image(image) for image in (labels, lines))
    assert pytest.approx(float(truth.D50), rel=0.08) == fit.D50


@pytest.mark.parametrize("width", [7, 8])
def test_still_wider_lines_are_not_silently_a_matrix(width):
    labels = sk.datasets.random_grains(2000, diameter=20, seed=4).image()
    lines = maximum_filter(labels, width) != minimum_filter(labels, width)
    assert lines.mean() > 0.7
    with pytest.raises(ValueError, match=r"particles in a matrix, or grains.*fill_boundaries=True"):
        sk.stereology.unfold_image(lines)
    assert (
        "dark particles" in sk.stereology.unfold_image(lines, fill_boundaries=False).attrs["image"]
    )
    assert pytest.approx(20, rel=0.2) == sk.stereology.unfold_image(lines, fill_boundaries=True).D50


def test_crowded_long_particles_are_not_grains():
    rng, image = np.random.default_rng(0), np.zeros((230, 230), bool)
    y, x = np.mgrid[-13:14, -13:14]
    for top, left, angle, size in rng.uniform([0, 0, 0, 3], [203, 203, np.pi, 5], (4000, 4)):
        turned = (x + 1j * y) * np.exp(1j * angle)
        distance = np.hypot(turned.real / 2, turned.imag)
        place = image[int(top) :, int(left) :][:27, :27]
        place |= (distance < size) & ~place[distance < size + 1.2].any()
    assert 0.33 < image[13:-13, 13:-13].mean() < 0.5
    assert sk.stereology.unfold_image(image[13:-13, 13:-13]).attrs["image"] == "light particles"


@pytest.mark.parametrize(("step", "is_refused"), [(2, True), (8, False)])
def test_a_few_odd_pixels_between_labels_are_not_grey_levels(step, is_refused):
    labels = np.arange(1, 901).reshape(30, 30).repeat(8, 0).repeat(8, 1)
    labels[::step, 7::8] += 1000
    refusal = pytest.raises(ValueError, match="grey levels") if is_refused else nullcontext()
    with refusal:
        assert len(sk.stereology.measure_sections(labels)) == 28**2


def test_a_pixel_size_agrees_with_the_calibration_to_three_digits():
    coords = {dim: (dim, 0.1047 * np.arange(60), {"units": "um"}) for dim in "yx"}
    image = xr.DataArray(discs(60, 20, 5), coords)
    assert len(sk.stereology.measure_sections(image, pixel_size="0.104um")) == 9
    with pytest.raises(ValueError, match="contradicts"):
        sk.stereology.measure_sections(image, pixel_size="0.107um")
