"""Relative risk, smoothed marks, hotspots and expected counts."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialkernel as sk
from spatialkernel.points.arrays.scattered import Summer
from tests.points.oracles import ISLANDS, box_mass, kernels, scatter, some_cells, terms

CASES, CONTROLS = scatter(ISLANDS, 100, 1), scatter(ISLANDS, 300, 2)
SQUARE = (0, 0, 1, 1)


@pytest.mark.parametrize("edge", ["uniform", "diggle"])
def test_relative_risk_against_exact_sums(edge):
    options = {"window": ISLANDS, "resolution": 0.2, "edge": edge}
    risk = sk.relative_risk(CASES, CONTROLS, 0.8, **options)
    places, values = some_cells(risk.estimate)
    a, b = (terms(places, points, 0.8, ISLANDS, edge) for points in (CASES, CONTROLS))
    np.testing.assert_allclose(values, a.mean(1) / b.mean(1), 1e-3)
    logs = sk.relative_risk(
        CASES, CONTROLS, 0.8, window=ISLANDS, at=places, edge=edge, log=True, normalize=False
    )
    np.testing.assert_allclose(logs.estimate, np.log(a.sum(1) / b.sum(1)), atol=1e-3)
    one = (np.hstack([a, b]) ** 2).sum(1) / np.hstack([a, b]).sum(1)
    first_order = [((k**2).sum(1) + one**2) / (k.sum(1) + one) / k.sum(1) for k in (a, b)]
    np.testing.assert_allclose(logs.stderr, sum(v + 2 * v**2 for v in first_order) ** 0.5, 2e-3)


def test_risk_and_mark_intervals_cover_the_truth():
    rng = np.random.default_rng(0)
    options = {"window": SQUARE, "resolution": 0.04}
    risk = sk.relative_risk(rng.random((20000, 2)), rng.random((30000, 2)), 0.012, **options)
    marks = sk.smooth_marks(rng.random((20000, 2)), rng.normal(1, 3, 20000), 0.012, **options)
    for fit in (risk, marks):
        assert 0.92 < (abs(fit.estimate - 1) < 1.96 * fit.stderr).mean() < 0.975


def test_patterns_in_different_systems():
    cases, controls = (
        gpd.GeoSeries(shapely.points(p * 1e3 + (5e5, 6e6)), crs=32633) for p in (CASES, CONTROLS)
    )
    expected = cases.kernel.relative_risk(controls, 800)
    xr.testing.assert_allclose(cases.kernel.relative_risk(controls.to_crs(4326), 800), expected)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 0), (1e12, 0), (1, 1e9)])
@pytest.mark.parametrize("leave_one_out", [False, True])
def test_marks_against_exact_sums(scale, offset, leave_one_out):
    marks = np.sin(CONTROLS[:, 0]) + np.random.default_rng(0).normal(0, 0.3, 300)
    fit = sk.smooth_marks(
        CONTROLS, marks * scale + offset, 0.5, at="points", leave_one_out=leave_one_out
    )
    shares = kernels(CONTROLS, CONTROLS, 0.5) * (1 - leave_one_out * np.eye(300))
    shares /= shares.sum(1, keepdims=True)
    np.testing.assert_allclose((fit.estimate - offset) / scale, shares @ marks, atol=1e-3)
    squares = (shares**2).sum(1)
    variance = (shares @ marks**2 - (shares @ marks) ** 2) * squares / (1 - squares)
    np.testing.assert_allclose(fit.stderr / scale, np.sqrt(variance), atol=2e-3)


def test_cross_validation_follows_the_marks():
    rng = np.random.default_rng(0)
    points, noise = rng.random((400, 2)), rng.normal(0, 0.3, 400)
    marks = np.sin(12 * points[:, 0]) + noise

    def error(width):
        others = kernels(points, points, width) * (1 - np.eye(400))
        return np.mean((marks - others @ marks / others.sum(1)) ** 2)

    best = sk.smooth_marks(points, marks).attrs["bandwidth"]
    assert error(best) < min(error(best * 1.03), error(best / 1.03))
    assert sk.smooth_marks(points, noise).attrs["bandwidth"] > 3 * best


def test_no_ratio_is_given_far_from_all_points():
    fit = sk.smooth_marks([(0, 0)], [7], 1, window=(0, 0, 9, 9), at=[(1, 1), (8, 8)])
    np.testing.assert_allclose(fit.estimate, [7, np.nan])
    assert fit.stderr.isnull().all()
    ring = sk.smooth_marks([(0, 0)], [7], 1, window=(-6, -6, 6, 6), resolution=0.05)
    assert ring.stderr.isnull().all()


@given(seed=st.integers(0, 999), step=st.sampled_from([1, -1]), chunks=st.sampled_from([None, 3]))
def test_counts_weigh_cells_by_the_share_covered(seed, step, chunks):
    rng = np.random.default_rng(seed)
    raster = xr.DataArray(
        rng.random((6, 7)), {"y": np.arange(6.0)[::step], "x": 2 * np.arange(7.0)}
    )
    polygon = shapely.affinity.translate(ISLANDS, *rng.integers(-8, 8, 2) / 2)
    x, y = np.meshgrid(raster.x, raster.y)
    covered = shapely.area(
        shapely.intersection(shapely.box(x - 1, y - 0.5, x + 1, y + 0.5), polygon)
    )
    counts = sk.expected_counts(raster.chunk(chunks) if chunks else raster, polygon)
    assert counts.item() == pytest.approx((covered * raster.values).sum())


def test_counts_by_polygon_and_category():
    kinds = np.array(["a", "b", "b"] * 100)
    rasters = sk.intensity(CONTROLS, 0.5, window=(-5, -5, 15, 15), by=kinds)
    zones = gpd.GeoSeries(
        [shapely.box(0, 0, 4, 5), shapely.box(50, 0, 60, 9), None], ["in", "out", "none"]
    )
    counts = rasters.kernel.expected_counts(zones)
    exact = pd.Series(box_mass(CONTROLS, [(0, 4), (0, 5)], 0.5)).groupby(kinds).sum()
    np.testing.assert_allclose(counts.loc["in", ["a", "b"]], exact, 1e-3)
    np.testing.assert_array_equal(counts.loc[["out", "none"], "a"], [0, np.nan])
    with pytest.raises(TypeError, match="buffer"):
        sk.expected_counts(rasters, shapely.Point(1, 1))


def test_hotspots_of_a_bump_are_discs():
    point = gpd.GeoSeries([shapely.Point(5e5, 6e6)], crs=32633)
    raster = point.kernel.intensity(100, resolution=2)
    spots = raster.kernel.hotspots(share=[0.5, 0.9])
    assert spots.crs == 32633
    np.testing.assert_allclose(spots.area, -2 * np.pi * 1e4 * np.log([0.5, 0.1]), 2e-3)
    np.testing.assert_allclose(spots.expected_count, [0.5, 0.9], 2e-3)
    assert spots.centroid.distance(point[0]).max() < 0.01
    assert sk.hotspots(raster, levels=1).empty
    with pytest.raises(ValueError, match="share=50"):
        sk.hotspots(raster, share=50)


def test_hotspots_respect_holes_and_categories():
    rasters = sk.intensity(CONTROLS, 2, window=ISLANDS, by=["a", "b"] * 150)
    spots = sk.hotspots(rasters, levels=0)
    assert spots.category.tolist() == ["a", "a", "b", "b"]
    assert spots.is_valid.all()
    assert spots[:2].union_all().symmetric_difference(ISLANDS).area < 0.02 * ISLANDS.area


def test_errors_do_not_collapse_far_from_the_points():
    rng = np.random.default_rng(0)
    points, marks = rng.normal(0, 0.3, (40, 2)), rng.normal(size=40)
    options = {"window": (-7, -7, 7, 7), "resolution": 0.1}
    fit = sk.smooth_marks(points, marks, 1, **options)
    risk = sk.relative_risk(points[:20], points[20:], 1, log=True, level=None, **options)
    assert fit.estimate.sel(x=4.9, y=0, method="nearest").notnull()
    assert fit.stderr.min() > 0.5 * marks.std() / 40**0.5
    assert risk.stderr.min() > (2 / 20) ** 0.5
    assert risk.estimate.sel(x=6.9, y=0, method="nearest").isnull()


def test_a_lone_mark_fades_and_does_not_set_the_colours():
    rng = np.random.default_rng(0)
    points, marks = np.vstack([rng.random((500, 2)), [(2, 2)]]), np.r_[rng.normal(size=500), 50]
    image = sk.plot.intensity(sk.smooth_marks(points, marks, 0.1)).axes[0].images[0]
    assert image.norm.vmax < 3
    assert image.get_alpha()[0, -1] < 0.2 < image.get_alpha()[-100, 100]


def test_marks_that_cancel_are_not_summed_again_pair_by_pair(monkeypatch):
    rng = np.random.default_rng(0)
    points, marks = rng.random((2000, 2)), rng.normal(size=2000)
    monkeypatch.setattr(Summer, "_exact", None)
    fit = sk.smooth_marks(points, marks, 0.05, at="points", leave_one_out=True)
    assert fit.estimate.std() < 0.3
