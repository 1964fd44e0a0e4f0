"""Inputs on which one tuned rule decides the result."""

import numpy as np
import pandas as pd
import pytest
import shapely

import spatialkernel as sk
from spatialkernel.points import significance
from spatialkernel.points.ground import network_width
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


def risk_of(points, is_case, *width, **options):
    return sk.relative_risk(points[is_case], points[~is_case], *width, **options)


def test_risk_does_not_adapt_for_a_chance_gain():
    found = []
    for seed in range(20):
        points = simulate("blob", 500, seed)
        is_case = np.random.default_rng(seed + 99).random(len(points)) < 0.5 + 0.3 * np.sin(
            15 * points[:, 0]
        )
        found.append(risk_of(points, is_case, at=points[:1], level=None).adaptive)
    assert sum(found) < 8


def test_an_outbreak_in_a_town_is_found_and_the_countryside_stays_smooth():
    rng = np.random.default_rng(1)
    people = np.vstack([rng.normal(0.5, 0.03, (1500, 2)), rng.random((1000, 2))])
    chances = 0.1 + 0.5 * np.exp(-((people - 0.51) ** 2).sum(axis=1) / (2 * 0.008**2))
    risk = risk_of(people, rng.random(2500) < chances, at=[(0.51, 0.51), *people[1500:]])
    assert risk.significant[0] == 1
    assert risk.estimate[0] > 2.5
    assert risk.estimate[1:].std() < 0.5


def test_nothing_is_significant_far_from_all_points():
    cases, controls = RNG.normal(0, 0.01, (50, 2)), RNG.normal(20, 1, (500, 2))
    risk = sk.relative_risk(cases, controls, 1, window=(-9, -9, 30, 30), at=[(2, 0), (3.2, 0)])
    assert risk.significant.values.tolist() == [1, 0]


def test_labels_drawn_for_small_sites_are_skewed_like_counts():
    drawn = significance._shuffled(RNG, np.r_[np.full(50, 3), 10**5], 5000, 100_150)
    assert drawn[:, :-1].min() > -0.05


def test_gores_keep_distances_at_any_longitude():
    steps = np.array([(0, 0), (0, 0.1), (0.2, 0)])
    first, *others = significance._in_gores(np.array([(10, 60)]) + steps, 1)
    np.testing.assert_allclose(np.hypot(*(others - first).T), np.radians(0.1), rtol=0.03)


def test_lines_join_where_only_rounding_parts_them():
    lines = shapely.linestrings([[(0, 0), (0.1 + 0.2, 0)], [(0.3, 0), (0.6, 0)]])
    ends = sk.intensity([(0.3, 0)], 0.05, network=lines, at=[(0.25, 0), (0.35, 0)]).values
    assert ends[0] == pytest.approx(ends[1], rel=0.01)


def test_coarse_elements_choose_the_width_that_fine_ones_do(monkeypatch):
    points = np.random.default_rng(0).normal(500, 40, (300, 1)) * (1, 0)
    road = shapely.LineString([(0, 0), (1000, 0)])
    coarse = sk.intensity(points, network=road, at=points[:1]).bandwidth
    monkeypatch.setattr(network_width, "_FINENESS", 12)
    assert coarse == pytest.approx(
        sk.intensity(points, network=road, at=points[:1]).bandwidth, 0.05
    )


def test_heat_resolves_a_narrow_kernel():
    options = {"window": (0, 0, 600, 30), "method": "heat"}
    assert np.diff(sk.intensity([(300, 15)], 1, **options).x)[0] <= 0.5
    peak = sk.intensity([(300, 15)], 1, at=[(300, 15)], **options)
    assert peak.item() == pytest.approx(1 / (2 * np.pi), rel=0.03)


def test_a_lone_point_on_the_sphere_sums_several_neighbours():
    table = pd.DataFrame({"lon": [0.5, 7.5, -6.5, 120, -120], "lat": 0.0})
    found = sk.intensity(table, "100km", at="points", leave_one_out=True, edge=None)
    assert found[0] == pytest.approx(2 * found[1].item(), rel=1e-3, abs=0)


def test_a_bare_resolution_on_the_sphere_is_in_degrees_or_metres():
    table = pd.DataFrame({"lon": [0.5, 120, -120], "lat": [0, 40, -40]})
    shapes = [sk.intensity(table, "900km", resolution=side).shape for side in (5, 556_000)]
    assert shapes == [(36, 72)] * 2
