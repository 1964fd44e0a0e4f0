"""Intensity along a network, against the closed forms of its heat kernel."""

import runpy
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import spatialkernel as sk
from spatialkernel.points.ground import network_heat
from spatialkernel.points.ground.chains import Chains
from spatialkernel.points.ground.segments import segments_of

from .networks import lattice, loop_error, middles, star, star_error, total

CROSS = [shapely.LineString([(-500, 0), (500, 0)]), shapely.LineString([(0, -500), (0, 500)])]


def test_a_line_reflects_at_its_ends():
    line = shapely.LineString([(0, 0), (3, 4), (3.03, 4.04), (600, 800)])
    pieces = sk.intensity([(30, 40), (300, 400)], 100, network=line, weights=[1, 2])
    s = np.hypot(*middles(pieces).T)
    exact = norm.pdf(s, 50, 100) + norm.pdf(s, -50, 100) + 2 * norm.pdf(s, 500, 100)
    assert np.abs(pieces.intensity - exact).max() < 0.003 * exact.max()
    assert total(pieces) == pytest.approx(3, rel=1e-9)
    assert shapely.union_all(pieces.geometry).hausdorff_distance(line) < 1e-9


@pytest.mark.parametrize("arms", [3, 4, 7])
@pytest.mark.parametrize("start", [0, 7, 130])
def test_a_star_splits_the_kernel(arms, start):
    assert star_error(arms, start) < 0.005


@pytest.mark.parametrize("width", [20, 150, 900])
def test_a_loop_wraps_the_kernel(width):
    assert loop_error(width) < 0.005


def test_lines_that_share_no_vertex_stay_apart():
    pieces = sk.intensity([(40, 0)], 100, network=CROSS)
    assert (pieces.intensity[pieces.line == 1] == 0).all()
    joined = shapely.segmentize(CROSS, 500)  # a vertex in the middle of each
    pieces = sk.intensity([(0, 0)], 100, network=joined)
    assert total(pieces[pieces.line == 1]) == pytest.approx(0.5)


def test_a_road_given_twice_counts_once():
    once = sk.intensity([(40, 0)], 100, network=CROSS)
    twice = sk.intensity([(40, 0)], 100, network=[*CROSS, CROSS[0].reverse(), None])
    pd.testing.assert_frame_equal(twice, once)


@given(st.integers(0, 2**32), st.floats(5, 2000))
def test_mass_order_and_direction(seed, width):
    rng = np.random.default_rng(seed)
    lines = rng.permutation(lattice(5, seed=seed))[:25]
    points = shapely.line_interpolate_point(rng.choice(lines, 9), rng.random(9), normalized=True)
    weights = rng.random(9)
    pieces = sk.intensity(points, width, network=lines, weights=weights)
    assert total(pieces) == pytest.approx(weights.sum(), rel=1e-7)
    assert pieces.intensity.min() >= 0
    assert pieces.length.max() <= width / 8 * (1 + 1e-9)
    turned = shapely.reverse(lines[::-1])
    values = [sk.intensity(points, width, network=n, at="points") for n in (lines, turned)]
    np.testing.assert_allclose(*values, rtol=1e-3)


def test_tiny_stretches_between_junctions_change_neither_result_nor_cost():
    lines = star(3)
    stub = [
        shapely.LineString([(0, 0), (-1e-3, 1e-3), (-1e-3, 0), (0, 0)]),
        shapely.LineString([(-1e-3, 0), (-2e-3, 0)]),
    ]
    plain, knotted = (sk.intensity([(50, 0)], 100, network=n) for n in (lines, [*lines, *stub]))
    np.testing.assert_allclose(knotted.intensity[: len(plain)], plain.intensity, atol=1e-6)
    chains = Chains.of(*segments_of(np.array([*lines, *stub]), ""))
    assert network_heat.NetworkHeat(chains, 100)._diffusion.degree < 120


def test_a_dense_town_is_not_tied_into_one_knot(monkeypatch):
    lines = [*lattice(40, block=1), shapely.LineString([(0, 0), (-400, 0)])]
    options = {"network": lines, "snap": 1, "at": [(-40, 0), (0, 0), (20, 20), (39, 39)]}
    quick = sk.intensity([(5, 5)], 70, **options)
    monkeypatch.setattr(network_heat, "_STIFF", np.inf)
    np.testing.assert_allclose(quick, sk.intensity([(5, 5)], 70, **options), rtol=0.01)


def test_snapping_reports_what_it_moved_and_dropped():
    points = [(100, 30), (200, 1), (400, 400), (np.nan, 0)]
    with pytest.warns(
        UserWarning, match="left out 1 of 4 .* snap=141.*1 points with a missing.*up to 30"
    ):
        pieces = sk.intensity(points, 100, network=CROSS)
    assert total(pieces) == pytest.approx(2)
    assert (pieces.attrs["points_dropped"], pieces.attrs["moved_max"]) == (2, 30)
    with pytest.warns(UserWarning, match="up to 400"):
        assert total(sk.intensity(points[:3], 100, network=CROSS, snap=np.inf)) == pytest.approx(3)
    with pytest.warns(UserWarning, match="left out"):
        values = sk.intensity(points, 100, network=CROSS, snap=10, at="points")
    assert values.isnull().values.tolist() == [True, False, True, True]


def test_categories_density_and_resolution():
    table = pd.DataFrame({"x": [10.0, 20, 30], "y": 0.0, "kind": list("aba")})
    pieces = sk.intensity(table, 50, network=CROSS, by="kind", resolution=200)
    assert len(pieces) == 20
    assert [total(part) for _, part in pieces.groupby("kind")] == pytest.approx([2, 1])
    density = sk.intensity(table, fwhm=100, network=CROSS, normalize=True)
    assert density["density"] @ density.length == pytest.approx(1)


def test_longitudes_and_latitudes_are_measured_on_the_ground():
    roads = gpd.GeoDataFrame(
        geometry=shapely.transform(CROSS, lambda p: p + np.array([5e5, 6.6e6])),
        index=["a", "b"],
        crs=32632,
    )
    points = gpd.GeoSeries([shapely.Point(500100, 6.6e6)], crs=32632)
    expected = sk.intensity(points, 90, network=roads)
    pieces = sk.intensity(points.to_crs(3857), 90, network=roads.to_crs(4326))
    np.testing.assert_allclose(pieces.intensity, expected.intensity, atol=1e-5)
    scaled = sk.intensity(points, "0.09km", network=roads, per="km")
    np.testing.assert_allclose(scaled.intensity, 1000 * expected.intensity)
    assert scaled.attrs["units"] == "km-1"
    assert (pieces.attrs["units"], set(pieces.line)) == ("m-1", {"a", "b"})
    with pytest.raises(ValueError, match="looks like degrees"):
        sk.intensity(points.to_crs(4326), 0.001, network=roads.to_crs(4326))


def test_the_default_width_follows_the_pattern_and_ignores_repeats():
    rng = np.random.default_rng(1)
    line = shapely.LineString([(0, 0), (20000, 0)])
    for spread in (30, 300):
        x = rng.normal(np.arange(1, 10).repeat(40) * 2000, spread)
        widths = [
            sk.intensity(np.c_[at, 0 * at], network=line).attrs["bandwidth"]
            for at in (x, x.repeat(3))
        ]
        assert 0.3 * spread < widths[0] < 0.9 * spread  # the best is about 0.5
        assert widths[1] == pytest.approx(widths[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": shapely.box(0, 0, 1, 1)}, "polygons; give lines"),
        ({"network": [1, 2]}, "GeoDataFrame of lines"),
        ({"network": shapely.Point(0, 0)}, "no length"),
        ({"network": shapely.LineString([(1e6, 0), (1e6, 9)])}, "right CRS"),
        ({"bandwidth": "auto"}, "at 1 places"),
        ({"bandwidth": "cvl"}, "does not work with network"),
        ({"bandwidth": 1e-7}, "pieces"),
        ({"bandwidth": 1e9}, "times the network's length"),
        ({"bandwidth": (1, 2)}, "one width"),
        ({"stderr": True}, "stderr does not work with network"),
        ({"window": (0, 0, 1, 1)}, "window does not work with network"),
        ({"network": None, "snap": 3}, "snap"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sk.intensity([(1, 0)], **{"bandwidth": 10, "network": CROSS} | options)


def test_montreal(data_dir):
    roads, accidents = (
        gpd.read_parquet(data_dir / f"points/montreal_{name}.parquet")
        for name in ("roads", "accidents")
    )
    pieces = accidents.kernel.intensity(network=roads)
    assert total(pieces) == pytest.approx(len(accidents), rel=1e-7)
    assert 50 < pieces.attrs["bandwidth"] < 1000


def test_uniform_points_get_a_wide_default():
    x = np.random.default_rng(2).uniform(0, 20000, 2000)
    line = shapely.LineString([(0, 0), (20000, 0)])
    assert sk.intensity(np.c_[x, 0 * x], network=line).attrs["bandwidth"] > 500


def test_a_lone_point_does_not_rule_the_default_width():
    x = np.random.default_rng(1).normal(1000, 30, 100)
    line = shapely.LineString([(0, 0), (20000, 0)])
    widths = [
        sk.intensity(np.c_[at, 0 * at], network=line).attrs["bandwidth"]
        for at in (x, np.r_[x, 1300])
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


def test_the_plot_has_a_panel_for_each_category():
    table = pd.DataFrame({"x": [10.0, 20, 30], "y": 0.0, "kind": list("aba")})
    pieces = sk.intensity(table, 50, network=CROSS, by="kind")
    *panels, _ = sk.plot.network(pieces).axes
    assert [panel.get_title() for panel in panels] == ["a", "b"]
    assert panels[0].collections[0].get_array().max() == pieces.intensity.max()
    with pytest.raises(TypeError, match="must be a GeoDataFrame"):
        sk.plot.network(table)


def test_the_guides_pictures(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), str(data_dir)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/real_data/ground.py"))
    assert [path.stat().st_size > 10_000 for path in tmp_path.glob("*.png")] == [True, True]
