"""Zeros, scattered values, seams and true areas."""

import warnings

import dask.array as da
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import spatialkernel as sk
from tests.mesh.surfaces import areas, as_mesh, sheet, sphere

BALL = sphere(4, jitter=0.1)
X, Y, Z = BALL.vertices.T
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=len(X))
FIELD = np.sin(Y / 17) * np.cos(Z / 23) + np.sin(X / 29 + Y / 31)
RIPPLES = np.cos(Y / 16) + np.cos(Z / 19)
WALL = X > 80


def smooth(values, **options):
    return sk.mesh.smooth(BALL, values, fwhm=25, **options)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(2.5 + 0 * X, id="constant"),
        pytest.param(2.5 + FIELD / 2, id="thickness"),
        pytest.param(FIELD, id="curvature"),
        pytest.param(NOISE, id="noise"),
        pytest.param(1e-9 * (1e4 + NOISE), id="BOLD"),
        pytest.param((600 + 20 * NOISE).astype("int16"), id="BOLD in whole numbers"),
        pytest.param(2 * np.rint(20 * NOISE) + 1, id="signed whole numbers"),
        pytest.param((84 - X) ** 2 / 70, id="fading"),
        pytest.param(2.5 + X / 100, id="highest at the wall"),
    ],
)
def test_a_wall_of_zeros_is_missing_stays_zero_and_is_reported(values):
    wall = X > 84
    with pytest.warns(UserWarning, match=f"{wall.sum()} zeros form a patch"):
        result = smooth(np.where(wall, 0, values))
    assert_array_equal(result, smooth(values, mask=~wall, fill_value=0))


@pytest.mark.parametrize("values", [9e3 + 99 * NOISE, NOISE], ids=["intensities", "signed"])
def test_most_of_the_surface_may_lie_outside_a_scan(values):
    with pytest.warns(UserWarning, match="zeros form a patch"):
        result = smooth(values * (Z > 30))
    assert_array_equal(result, smooth(values, mask=Z > 30, fill_value=0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values",
    [
        pytest.param((3 + FIELD) * (NOISE > -0.4), id="scattered zeros"),
        pytest.param(np.where(NOISE > 1.3, FIELD * (Y < 60), np.nan), id="zeros among samples"),
        pytest.param(~WALL, id="mask"),
        pytest.param(RNG.poisson(40, len(X)) * ~WALL, id="counts"),
        pytest.param(np.rint((84 - X).clip(0) ** 2 / 30), id="large counts"),
        pytest.param(np.rint(200 + 9 * NOISE) * ~WALL, id="a colour"),
        pytest.param(1000 * (2 + (Y > 0)) * ~WALL, id="classes"),
        pytest.param((2 + NOISE / 9) * (X > 30), id="an effect within a region"),
        pytest.param((2 + NOISE / 9) * np.sign(X) * (abs(X) > 60), id="effects of each sign"),
        pytest.param(RIPPLES * (RIPPLES > -1.2), id="thresholded below zero"),
        pytest.param((3 + RIPPLES) * (RIPPLES < 1.2), id="thresholded from above"),
        pytest.param(NOISE * (abs(NOISE) > 0.45), id="thresholded noise"),
        pytest.param((3 + FIELD) * (FIELD > -0.7), id="thresholded field"),
        pytest.param((200 - X) * (X < 85), id="thresholded slope"),
        pytest.param(np.maximum(np.cos(Y / 12) + np.cos(Z / 15) + 1.45, 0), id="clipped field"),
        pytest.param(np.maximum(50 - X, 0), id="clipped slope"),
        pytest.param((3 + FIELD) * (np.sort(X)[-8] > X), id="a speck"),
    ],
)
def test_other_zeros_are_values(values):
    assert (values == 0).any()
    assert_array_equal(smooth(values), smooth(values, zeros="data"))


def hemisphere(shift=-100, side="left"):
    """The ball, with its greatest x at the midline."""
    vertices = np.c_[X + shift, Y, Z]
    return trimesh.Trimesh(vertices, BALL.faces, metadata={"hemisphere": side}, process=False)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(np.rint(200 + 9 * NOISE), id="bytes"),
        pytest.param(1 + (Y > 0), id="few levels"),
        pytest.param(200 - X, id="lowest at the wall"),
        pytest.param(np.rint(9 + FIELD) * (NOISE > -1) * (X > -90), id="among other zeros"),
    ],
)
def test_a_patch_where_the_medial_wall_lies_is_missing_whatever_the_values(values):
    wall = X > 85
    values = np.where(wall, 0, np.where((X > 70) & (values == 0), 9, values))
    with pytest.warns(UserWarning, match=f"{wall.sum()} zeros form a patch"):
        result = sk.mesh.smooth(hemisphere(), values, fwhm=25)
    assert_allclose(result, smooth(values, mask=~wall, zeros="data", fill_value=0), atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("mesh", "is_zero"),
    [
        pytest.param(hemisphere(), X < -85, id="lateral"),
        pytest.param(hemisphere(), (X > 52) & (X < 90) & (Y > 0), id="beside the middle"),
        pytest.param(hemisphere(), X > 30, id="too large"),
        pytest.param(hemisphere(), (X > 60) & (NOISE > 0), id="not solid"),
        pytest.param(hemisphere(), (X > 90) | (X < -70), id="among larger patches"),
        pytest.param(hemisphere(side=None), X > 85, id="no hemisphere"),
        pytest.param(hemisphere(-170), X > 85, id="away from the midline"),
    ],
)
def test_other_zeros_among_counts_on_a_hemisphere_are_values(mesh, is_zero):
    counts = np.rint(200 + 9 * NOISE) * ~is_zero
    assert_allclose(sk.mesh.smooth(mesh, counts, fwhm=25), smooth(counts, zeros="data"), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*zeros form a patch")
def test_each_map_is_judged_alone_and_strays_by_the_range():
    stray = X.argmin()
    maps = np.c_[3 + NOISE / 9, NOISE, NOISE > 0] * ~WALL[:, None]
    maps[stray] = 0
    result = smooth(maps)
    assert_allclose(result, np.transpose([smooth(column) for column in maps.T]), atol=1e-12)
    assert (result[stray] == 0).tolist() == [True, False, False]
    assert_array_equal(smooth(maps[:, 2], zeros="missing"), maps[:, 2])


@pytest.mark.parametrize(
    ("surface", "name"), [("lh.white", "lh.thickness"), ("pial_left.gii.gz", "thick_left.gii.gz")]
)
def test_real_thickness_needs_no_mask(data_dir, surface, name):
    mesh = sk.mesh.read_surface(data_dir / "mesh" / surface)
    thickness = sk.mesh.read_values(data_dir / "mesh" / name)
    with pytest.warns(UserWarning, match="medial wall"):
        result = sk.mesh.smooth(mesh, thickness, fwhm=10)
    masked = sk.mesh.smooth(mesh, thickness, fwhm=10, mask=thickness != 0, fill_value=0)
    assert_allclose(result, masked, atol=0.02)


@pytest.mark.parametrize("method", ["heat", "chung"])
def test_scattered_values_get_their_gaussian_mean(method):
    flat, rng = sheet(61), np.random.default_rng(1)
    points = flat.vertices[:, :2]
    samples = (rng.random(61**2) < 0.04) & (abs(points - 30).max(axis=1) < 15)
    values = rng.normal(size=61**2)
    weights = np.exp(-np.sum((points[:, None] - points[samples]) ** 2, axis=2) / 18)
    exact = weights @ values[samples] / weights.sum(axis=1)
    kept = sk.mesh.smooth(flat, np.where(samples, values, np.nan), bandwidth=3, method=method)
    filled = sk.mesh.smooth(flat, values, bandwidth=3, mask=samples, fill_gaps=True, method=method)
    assert_array_equal(np.isfinite(kept), samples)
    if method == "heat":  # Chung's is not round on a grid's diagonals
        among, shares = weights[samples], np.ones(samples.sum())
        for _ in range(50):
            shares = np.sqrt(shares / (among @ shares))
        assert_allclose(kept[samples], shares * (among @ (shares * values[samples])), atol=0.04)
        near = weights.max(axis=1) > 0.3
        assert_allclose(filled[near], exact[near], atol=0.08)
        assert np.isfinite(filled[weights.max(axis=1) > np.exp(-8)]).all()
        assert np.isnan(filled[weights.max(axis=1) < np.exp(-16)]).all()
    assert values[samples].min() <= np.nanmin(filled) < np.nanmax(filled) <= values[samples].max()


def test_balancing_leaves_no_noise_in_scattered_values():
    samples = np.random.default_rng(3).random(len(X)) < np.where(Y > 0, 0.6, 0.05)
    result = sk.mesh.smooth(BALL, np.diag(samples)[:, samples][:, ::20], fwhm=150, mask=samples)
    assert np.nanmin(result) > 0
    second, peak = np.sort(result[samples], axis=0)[-2:]
    assert (peak < 1.5 * second).all()  # the peaks are about 1% of the impulses


def test_filling_changes_no_data_and_keeps_out_of_a_mask():
    values = np.where((Y > 90) | (NOISE > 2), np.nan, FIELD)
    plain, filled = (smooth(values, mask=~WALL, fill_gaps=fill) for fill in (False, True))
    assert_array_equal(np.isnan(filled), WALL)
    assert_array_equal(filled[np.isfinite(plain)], plain[np.isfinite(plain)])
    assert_array_equal(smooth(values * 0 + 2.5, fill_gaps=True), 2.5)


@given(seed=st.integers(0, 999), count=st.sampled_from([2, 9, 35]), share=st.floats(0, 0.4))
def test_maps_with_their_own_walls_and_holes_are_each_as_if_alone(seed, count, share):
    mesh, rng = sphere(3, jitter=0.4, seed=seed), np.random.default_rng(seed)
    maps = rng.normal(size=(642, count)).astype(dtype := ["float32", "float64"][seed % 2])
    maps[mesh.vertices @ rng.normal(size=(3, count)) > 170] = np.nan
    maps[rng.random(maps.shape) < share] = np.nan
    smoother = sk.mesh.Smoother(mesh, fwhm=50, parcels=mesh.vertices[:, 0] > 0)
    assert_allclose(
        smoother(maps), np.transpose([smoother(m) for m in maps.T]), atol=1000 * np.finfo(dtype).eps
    )


def test_a_wall_is_no_pinhole():
    """Nothing flows along a straight wall that would not flow along a boundary."""
    flat = sheet(41)
    x, y, _ = flat.vertices.T
    result = sk.mesh.smooth(flat, np.cos(y * np.pi / 8), bandwidth=2, mask=x != 20).reshape(41, 41)
    assert_allclose(result[19], result[10], atol=0.01)


@pytest.mark.parametrize("shake", [0, 1e-5])
def test_a_soup_of_triangles_is_smoothed_as_its_surface(shake):
    ball = sphere(3, jitter=0.2)
    corners, values = ball.faces.ravel(), NOISE[:642]
    points = ball.vertices[corners] + shake * RNG.normal(size=(len(corners), 3))
    soup = as_mesh(points, np.arange(len(corners)).reshape(-1, 3))
    holed = np.where(np.arange(len(corners)) == 7, np.nan, values[corners])
    result = sk.mesh.smooth(soup, holed, fwhm=40)
    assert_allclose(result, sk.mesh.smooth(ball, values, fwhm=40)[corners] + 0 * holed, atol=1e-4)
    assert_allclose(
        np.bincount(corners, sk.mesh.vertex_areas(soup)), sk.mesh.vertex_areas(ball), 1e-4
    )
    assert sk.mesh.estimate_fwhm(soup, result) == pytest.approx(40, rel=0.15)


def test_a_seam_between_parcels_or_hemispheres_stays_a_wall():
    flat = sheet(6)
    pair = trimesh.util.concatenate([flat, as_mesh(np.add(flat.vertices, [5, 0, 0]), flat.faces)])
    sides = np.arange(72) // 36
    assert 0.3 < sk.mesh.smooth(pair, sides, fwhm=3)[35] < 0.7
    assert_array_equal(sk.mesh.smooth(pair, sides, fwhm=3, parcels=sides), sides)
    assert_array_equal(sk.mesh.smooth({"left": flat, "right": flat}, sides, fwhm=3), sides)


def test_a_vertex_without_coordinates_is_a_gap():
    points = np.array(BALL.vertices)
    points[100] = np.nan
    result = sk.mesh.smooth(as_mesh(points, BALL.faces), FIELD, fwhm=25, fill_gaps=True)
    assert np.flatnonzero(np.isnan(result)).tolist() == [100]
    assert_allclose(result, smooth(FIELD, mask=np.arange(len(X)) != 100), atol=0.02)


def test_true_areas_give_the_result_on_the_true_surface():
    true = sphere(4, grading=2)  # a conformal image of the plain sphere
    small, values = as_mesh(0.7 * sphere(4).vertices, true.faces), FIELD + NOISE / 9
    expected = sk.mesh.smooth(true, values, fwhm=30)
    result = sk.mesh.smooth(small, values, fwhm=30, areas=areas(true))
    assert_allclose(result, expected, atol=0.01)
    assert areas(true) @ result == pytest.approx(areas(true) @ values)
    widths = [sk.mesh.estimate_fwhm(small, result, areas=areas(true))]
    assert_allclose(widths, sk.mesh.estimate_fwhm(true, expected), rtol=0.02)
    unknown = np.where(WALL, np.nan, 4 * sk.mesh.vertex_areas(BALL))
    assert_allclose(sk.mesh.smooth(BALL, NOISE, fwhm=50, areas=unknown), smooth(NOISE), atol=1e-6)


def test_widths_with_units():
    assert_allclose(sk.mesh.smooth(BALL, NOISE, fwhm="2.5cm"), smooth(NOISE), atol=1e-9)
    metres = trimesh.Trimesh(
        BALL.vertices / 1000, BALL.faces, metadata={"units": "m"}, process=False
    )
    assert_allclose(sk.mesh.smooth(metres, NOISE, fwhm="25mm"), smooth(NOISE), atol=1e-9)


@pytest.mark.parametrize(("offset", "gaps"), [(1, 0), (0.2, 0.01)])
def test_a_run_is_demeaned_and_pooled(no_compute, offset, gaps):
    rng = np.random.default_rng(2)
    noise = smooth(rng.normal(size=(len(X), 40)))
    run = (noise + 1e4 + 50 * FIELD[:, None] + np.arange(40) % 3 * offset) * ~WALL[:, None]
    run[rng.random(run.shape) < gaps] = np.nan
    with warnings.catch_warnings(action="ignore"):
        width = sk.mesh.estimate_fwhm(BALL, run, pool=True)
        with no_compute():
            lazy = sk.mesh.estimate_fwhm(BALL, da.from_array(run, (900, 7)), pool=True)
        assert lazy.compute() == pytest.approx(width)
    assert width == pytest.approx(sk.mesh.estimate_fwhm(BALL, noise).mean(), rel=0.02)
    assert width == pytest.approx(25, rel=0.05)
    with pytest.raises(ValueError, match="several frames"):
        sk.mesh.estimate_fwhm(BALL, NOISE, pool=True)
