"""Each rule by which an image is read, on the smallest picture that needs it."""

import numpy as np
import pytest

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
