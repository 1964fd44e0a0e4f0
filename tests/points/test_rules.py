"""Inputs on which one tuned rule decides the result."""

import numpy as np
import pandas as pd
import pytest
import shapely

import spatialkernel as sk
from tests.points.patterns import SQUARE, simulate

RNG = np.random.default_rng(0)


def test_rounded_times_do_not_show_their_steps():
    days = np.repeat(np.arange(40.0), np.resize([300, 3], 40))
    assert sk.intensity_bandwidth(days) > 0.4


def test_widths_do_not_adapt_unasked_where_that_is_costly():
    points, options = simulate("cluster", 600), {"window": SQUARE, "at": [(0.5, 0.5)]}
    assert sk.intensity(points, by=np.arange(600) % 16, **options).adaptive
    assert not sk.intensity(points, by=np.arange(600) % 17, **options).adaptive
    assert not sk.intensity(np.tile(points, (7000, 1)), **options).adaptive


@pytest.mark.filterwarnings("error:left out")
def test_a_near_outlier_and_one_of_three_places_are_not_strays():
    outlier = np.vstack([RNG.random((300, 2)), [(3, 0.5)]])
    assert sk.intensity(outlier, 0.1).x.max() > 2.9
    three = pd.DataFrame({"lon": [5, 5.001, 5.001, 0], "lat": [5, 5.001, 5.001, 0]})
    assert sk.intensity(three, "9km", at="points").notnull().all()


def test_a_large_pattern_may_have_more_strays():
    points = np.vstack([RNG.random((2000, 2)), RNG.uniform(50, 60, (15, 2))])
    with pytest.warns(UserWarning, match="left out 15 of 2015"):
        assert sk.intensity(points, 0.1).x.max() < 1


def test_a_narrow_spit_counts_though_it_holds_no_cell_centre():
    window = shapely.box(0, 0, 20, 20) | shapely.box(20, 9.7, 26, 10.3)
    points = np.stack(np.meshgrid(*[np.arange(0.125, 26, 0.25)] * 2), -1).reshape(-1, 2)
    raster = sk.intensity(
        points[shapely.contains_xy(window, points)], 3, window=window, resolution=1
    )
    assert sk.expected_counts(raster, shapely.box(20, 0, 26, 20)).item() == pytest.approx(
        57.6, 0.05
    )


def test_a_few_radii_are_summed_exactly():
    radii, places = np.array([1, 1.37, 2.9]), RNG.uniform(-3, 3, (2000, 2))
    options = {"kernel": "epanechnikov", "edge": None, "at": places}
    found = sk.intensity(np.zeros((3, 2)), radius=radii, **options)
    heights = (1 - (places**2).sum(axis=1, keepdims=True) / radii**2).clip(0)
    np.testing.assert_allclose(found, heights @ (2 / np.pi / radii**2), atol=1e-12)


def test_a_quartic_kernel_is_exact_on_a_long_map():
    points = RNG.random((6000, 2)) * (600, 0.1)
    options = {"radius": 1, "kernel": "quartic", "edge": None, "window": (0, 0, 600, 0.1)}
    row = sk.intensity(points, resolution=0.0125, **options)[0, ::200]
    exact = sk.intensity(points, at=np.column_stack(np.broadcast_arrays(row.x, row.y)), **options)
    np.testing.assert_allclose(row, exact, atol=1e-8)


@pytest.mark.filterwarnings("error:left out")
def test_points_on_the_parallels_that_bound_a_window_are_inside():
    table = pd.DataFrame({"lon": RNG.uniform(10, 16, 200), "lat": np.resize([50, 54], 200)})
    assert sk.intensity(table, "50km", window=(10, 50, 16, 54), at="points").notnull().all()
