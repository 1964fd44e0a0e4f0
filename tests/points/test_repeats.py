"""Repeats of a place that a geocoder or a GPS has scattered are not clusters."""

import numpy as np
import pytest
import shapely

import spatialkernel as sk
from tests.points.patterns import simulate

UTM = {"points_crs": 32633}


def scattered(places, repeats, scatter, seed=0):
    """Points in metres, at these places in the unit square of a 10 km city."""
    points = np.repeat(1e4 * places + (5e5, 5e6), repeats, axis=0)
    return points + np.random.default_rng(seed).normal(0, scatter, points.shape)


def width(points, **options):
    return np.ravel(sk.intensity_bandwidth(points, **options))[0]


@pytest.mark.parametrize(
    ("kind", "count", "repeats", "scatter", "options"),
    [
        ("blob", 3000, 2, 3, {}),
        ("blob", 3000, 2, 7, UTM),
        ("scales", 1000, "some", 2, {}),
        ("trend", 800, "some", 12, UTM),
        ("blob", 150, 30, 12, UTM),
    ],
)
def test_the_width_is_that_of_exact_repeats(kind, count, repeats, scatter, options):
    places = simulate(kind, count, 4)
    if repeats == "some":
        repeats = np.random.default_rng(0).geometric(0.6, len(places))
    exact = width(scattered(places, repeats, 0), **options)
    assert width(scattered(places, repeats, scatter), **options) == pytest.approx(exact, rel=0.35)


def test_scatter_is_judged_in_metres_whatever_the_unit():
    feet = scattered(simulate("blob", 150), 30, 12) / 0.3048 - (6e5, 1.62e7)
    assert width(feet, points_crs=2263) > 500


def test_scatter_far_below_the_spacing_is_never_a_cluster():
    assert width(scattered(30 * simulate("uniform", 100) - 15, 2, 150), **UTM) > 1e4


@pytest.mark.parametrize(
    ("side", "groups", "size", "spread", "options"),
    [
        (1, 8, 200, 3, UTM),  # a few colonies
        (0.025, 60, 10, 2, UTM),  # seedlings in a plot
        (10, 300, 8, 60, UTM),  # hamlets
        (1, 500, 5, 15, {}),
    ],
)
def test_clusters_keep_their_width(side, groups, size, spread, options):
    places = side * simulate("uniform", groups)
    assert width(scattered(places, size, spread), **options) < 2.5 * spread


def test_risk_marks_and_networks():
    rng, places = np.random.default_rng(0), simulate("uniform", 400)
    points, is_case = scattered(places, 3, 3), np.repeat(rng.random(400) < places[:, 0], 3)
    assert sk.relative_risk(points[is_case], points[~is_case], at=points[:1]).bandwidth > 500
    marks = np.repeat(places[:, 0] + rng.normal(0, 0.3, 400), 3)
    assert sk.smooth_marks(points, marks, at=points[:1]).bandwidth > 500
    road = shapely.LineString([(5e5, 5e6), (5.1e5, 5e6)])
    along = scattered(places[:60] * (1, 0), 4, 2)
    assert sk.intensity(along, network=road, at=along[:1]).bandwidth > 200
