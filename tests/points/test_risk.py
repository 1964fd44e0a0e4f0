"""The significance of relative risk."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

import spatialkernel as sk
from spatialkernel.points import significance
from spatialkernel.points.bandwidth.smoothing import choose_smoothing
from spatialkernel.points.inputs.study import Study
from spatialkernel.points.relative_risk import _read_both
from tests.points.oracles import kernels
from tests.points.patterns import SQUARE, risk_misses, simulate

RNG = np.random.default_rng(0)
PEOPLE = simulate("scales", 1500, 3)
MAP = {"window": SQUARE, "resolution": 1 / 48}
OUTBREAK = np.vstack([RNG.random((300, 2)), RNG.normal((0.7, 0.3), 0.04, (80, 2))])
CONTROLS = RNG.random((1500, 2))


def shuffled_scores(points, cases, width, count):
    """Exact scores on a fine grid, by cell and shuffle."""
    mesh = np.stack(np.meshgrid(*[np.arange(0.005, 1, 0.01)] * 2), -1).reshape(-1, 2)
    weights = kernels(mesh, points, width).astype("f4")
    total, squares = weights.sum(1), (weights**2).sum(1)
    near = squares > total * np.exp(-(2.5**2) / 2) / (2 * np.pi * width**2)
    labels = RNG.permuted(np.tile(np.arange(len(points)) < cases, (count, 1)), axis=1)
    shares = weights[near] @ labels.T.astype("f4") / total[near, None]
    sizes = significance.effective_size(total[near], squares[near], len(points))
    return significance.signed_root(shares, sizes[:, None], cases / len(points))


@pytest.mark.parametrize(
    ("cases", "width", "sites"), [(30, 0.04, 4096), (400, 0.3, 4096), (400, 0.02, 500)]
)
def test_the_threshold_is_passed_by_one_shuffle_in_twenty(cases, width, sites, monkeypatch):
    monkeypatch.setattr(significance, "_MAX_SITES", sites)
    points, axes = CONTROLS[:900], {"x": "x", "y": "y", "z": None, "time": None}
    study = Study(_read_both(points[:cases], points[cases:], axes, None, None), SQUARE, None)
    critical = significance.critical_score(study, choose_smoothing(study, width).kernel, 0.05)
    scores = np.abs(shuffled_scores(points, cases, width, 1500))
    assert 0.015 < (scores.max(axis=0) > critical.value()).mean() < 0.06
    assert 0.02 < (scores > 1.96).mean() < 0.06


@pytest.mark.parametrize(("ndim", "width"), [(1, 0.05), (1, 0.7), (1, 2), (2, 0.1)])
def test_the_threshold_is_the_quantile_of_exact_shuffles(ndim, width):
    rng, axes = np.random.default_rng(0), {"x": "x", "y": "y", "z": None, "time": None}
    points = rng.random((600, ndim))
    study = Study(_read_both(points[:200], points[200:], axes, None, None), [(0, 1)] * ndim, None)
    critical = significance.critical_score(study, choose_smoothing(study, width).kernel, 0.05)
    mesh = np.stack(np.meshgrid(*[np.linspace(0, 1, 40)] * ndim), -1).reshape(-1, ndim)
    weights = kernels(mesh, points, width)
    total, labels = weights.sum(1), rng.permuted(np.tile(np.arange(600) < 200, (2000, 1)), axis=1)
    sizes = significance.effective_size(total, (weights**2).sum(1), 600)
    scores = significance.signed_root(labels @ weights.T / total, sizes, 1 / 3)
    assert 0.98 < critical.value() / np.quantile(np.abs(scores).max(axis=1), 0.95) < 1.08


def test_p_values_agree_with_shuffled_labels():
    places, points = RNG.random((40, 2)), np.vstack([OUTBREAK, CONTROLS])
    risk = sk.relative_risk(OUTBREAK, CONTROLS, 0.08, at=places, level=None)
    weights, labels = kernels(places, points, 0.08), np.arange(len(points)) < len(OUTBREAK)
    above = (
        weights @ RNG.permuted(np.tile(labels, (4000, 1)), axis=1).T > (weights @ labels)[:, None]
    ).mean(1)
    np.testing.assert_allclose(risk.p_value, 2 * np.minimum(above, 1 - above), atol=0.06)
    assert "significant" not in risk


@pytest.mark.parametrize(
    "options", [{}, {"bandwidth": 0.05, "adaptive": True}, {"bandwidth": 0.04, "kernel": "quartic"}]
)
def test_an_outbreak_is_found_and_outlined(options):
    risk = sk.relative_risk(OUTBREAK, CONTROLS, **MAP, **options)
    areas = risk.kernel.significant_areas()
    assert areas.significant[0] == 1
    assert areas.geometry[0].contains(shapely.Point(0.7, 0.3))
    assert areas[areas.significant == 1].area.sum() < 0.1
    assert areas.p_value[0] == risk.p_value.min()
    inside = shapely.contains_xy(areas.union_all(), *np.meshgrid(risk.x, risk.y))
    np.testing.assert_array_equal(inside, risk.significant != 0)
    assert len(sk.plot.relative_risk(risk).axes[0].collections[0].get_segments()) >= 1


def test_random_labels_with_the_default_width():
    maps = (RNG.permutation(PEOPLE[:500]) for _ in range(25))
    risks = [sk.relative_risk(points[:100], points[100:], **MAP) for points in maps]
    assert sum(bool(risk.significant.any()) for risk in risks) <= 2
    assert np.mean([(risk.p_value < 0.05).mean() for risk in risks]) < 0.05


@pytest.mark.parametrize(
    ("cases", "is_flat", "options"),
    [
        (30, True, {}),
        (300, True, {"width": 0.06}),
        (100, False, {"spread": 0.8}),
        (3000, False, {}),
    ],
)
def test_three_errors_are_passed_as_rarely_as_they_claim(cases, is_flat, options):
    beyond, covered = risk_misses(cases, is_flat, 16, **{"kind": "uniform"} | options).T
    assert (beyond < 0.006).all()
    assert (covered > 0.94).all()


def test_errors_of_many_points_are_the_spread_of_the_estimate():
    points, places = RNG.random((40_000, 2)), RNG.uniform(0.1, 0.9, (300, 2))
    for log in (False, True):
        risk = sk.relative_risk(points[:9000], points[9000:], 0.04, at=places, log=log, level=None)
        expected = ((1 / 9000 + 1 / 31_000) / (4 * np.pi * 0.04**2)) ** 0.5
        assert risk.stderr.mean() == pytest.approx(expected, rel=0.06)


def test_controls_weighted_by_population():
    """People are ten times denser in the east, where a control stands for ten times as many."""
    shares, people = [], np.where(CONTROLS[:, 0] > 0.5, 1000, 100)
    for _ in range(12):
        places = RNG.random((1500, 2))
        cases = places[RNG.random(1500) < np.where(places[:, 0] > 0.5, 1, 0.1)]
        controls = np.column_stack([CONTROLS[:, 0], RNG.random(1500)])
        risk = sk.relative_risk(cases, controls, 0.05, weights=(None, people), level=None, **MAP)
        shares.append((risk.p_value < 0.05).groupby(risk.x > 0.5).mean(...))
    assert (abs(np.mean(shares, axis=0) - 0.05) < 0.025).all()


def test_weights_on_one_side():
    cases, controls = (pd.DataFrame(p, columns=["x", "y"]) for p in (OUTBREAK, CONTROLS))
    controls["people"] = RNG.integers(1, 9, len(controls))
    places = RNG.random((9, 2))
    risk = sk.relative_risk(cases, controls, 0.1, weights="people", at=places, normalize=False)
    exact = kernels(places, OUTBREAK, 0.1).sum(1) / (
        kernels(places, CONTROLS, 0.1) @ controls.people
    )
    np.testing.assert_allclose(risk.estimate, exact, 1e-3)
    scaled = {"controls": controls.people.values * 1e-9}
    same = sk.relative_risk(cases, controls, 0.1, weights=scaled, at=places)
    np.testing.assert_allclose(same.p_value, risk.p_value, 1e-6)
    with pytest.raises(ValueError, match="negative"):
        sk.relative_risk(cases, controls, 0.1, weights=(None, -controls.people))
    with pytest.raises(ValueError, match="'folk' is not a column"):
        sk.relative_risk(cases, controls, 0.1, weights="folk")


def test_lazy_points_give_the_same_significance():
    tables = [pd.DataFrame(points, columns=["x", "y"]) for points in (OUTBREAK, CONTROLS)]
    lazy = sk.relative_risk(*(dd.from_pandas(table, 3) for table in tables), **MAP)
    assert lazy.significant.chunks
    xr.testing.assert_allclose(lazy.compute(), sk.relative_risk(*tables, **MAP))


def test_labels_drawn_for_crowded_sites_have_the_moments_of_a_shuffle():
    groups = np.array([1, 10, 1000, 5000, 3989])
    drawn = np.vstack([significance._shuffled(RNG, groups, 3000, 10_000) for _ in range(40)])
    np.testing.assert_allclose(drawn.sum(axis=1), 3000)
    np.testing.assert_allclose(drawn.mean(axis=0), 0.3 * groups, rtol=0.08)
    np.testing.assert_allclose(drawn.var(axis=0), 0.21 * groups * (1 - groups / 1e4), rtol=0.08)


def test_random_weights_under_a_wide_kernel_are_not_significant():
    found = []
    for _ in range(30):
        points, weights = RNG.random((600, 2)), RNG.lognormal(0, 1, 600)
        options = {"weights": (weights[:150], weights[150:]), "at": points[:20], "level": None}
        found.append(sk.relative_risk(points[:150], points[150:], 0.7, **options).p_value < 0.05)
    assert np.mean(found) < 0.12


def test_a_width_chosen_by_the_labels_counts_as_three_tests():
    chosen = sk.relative_risk(OUTBREAK, CONTROLS, adaptive=False, **MAP)
    fixed = sk.relative_risk(OUTBREAK, CONTROLS, chosen.bandwidth, **MAP)
    np.testing.assert_allclose(chosen.p_value, 1 - (1 - fixed.p_value) ** 3, atol=1e-9)
    assert 0 < (chosen.significant != 0).sum() <= (fixed.significant != 0).sum()


def test_risk_does_not_depend_on_the_unit():
    cases, controls, places = PEOPLE[:100], PEOPLE[100:400], RNG.random((300, 2))
    small, large = (
        sk.relative_risk(cases * unit, controls * unit, 0.02 * unit, at=places * unit)
        for unit in (1e-3, 1e5)
    )
    xr.testing.assert_allclose(small, large, rtol=1e-6, atol=1e-6)
