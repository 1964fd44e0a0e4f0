"""Each tuned rule, on an input that it decides."""

import warnings

import nibabel as nib
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

import spatialkernel as sk
from spatialkernel.mesh.rings import Rings
from spatialkernel.mesh.stiffness import capped_weights
from tests.mesh.surfaces import as_mesh, sheet, sphere


@pytest.mark.parametrize(("step", "milliseconds"), [("2", 2000), ("720", 720)])
def test_a_time_step_is_in_seconds_if_no_scan_is_that_fast(tmp_path, step, milliseconds):
    frames = [nib.gifti.GiftiDataArray(np.ones(9, "f4"), meta={"TimeStep": step}) for _ in range(2)]
    nib.GiftiImage(darrays=frames).to_filename(tmp_path / "a.func.gii")
    sk.mesh.write_values(tmp_path / "a.mgh", np.ones((9, 2)), like=tmp_path / "a.func.gii")
    assert nib.load(tmp_path / "a.mgh").header["tr"] == milliseconds


@pytest.mark.parametrize("height", [0, 1e-7])
def test_a_face_that_is_flat_to_rounding_is_reported_and_smoothed(height):
    mesh = as_mesh([[0, 0, 0], [2, 0, 0], [1, height, 0], [1, -1, 0]], [[0, 1, 2], [1, 0, 3]])
    assert sk.mesh.defects(mesh).query("defect == 'face of no area'")["vertex"].tolist() == [
        0,
        1,
        2,
    ]
    assert np.isfinite(sk.mesh.vertex_curvature(mesh, integrated=True)).all()
    assert 0 < np.ptp(sk.mesh.smooth(mesh, np.arange(4.0), fwhm=1)) < 3
    assert (sk.mesh.vertex_areas(as_mesh(mesh.vertices[:3], [[0, 1, 2]])) > 0).all()


def test_fifty_handles_are_marked_at_most():
    ring = trimesh.creation.torus(3, 1, 4, 4)
    rings = trimesh.util.concatenate(
        [ring.copy().apply_translation([0, 0, 3 * k]) for k in range(99)]
    )
    assert 50 <= (sk.mesh.defects(rings)["defect"] == "handle").sum() <= 100


def test_a_kernel_of_over_a_thousand_edges_is_refused():
    k = np.arange(8000)
    strip = as_mesh(np.c_[k / 2, k % 2, 0 * k], np.c_[k[:-2], k[1:-1], k[2:]])
    with pytest.raises(ValueError, match="over 1000 times the mean edge"):
        sk.mesh.Smoother(strip, bandwidth=1300)


def stiffest(weight, length, time):
    """The greatest weight that is left on a chain of unit edges, of which some differ."""
    k = np.arange(4000)
    is_stiff = k[1:] % 10 == 0
    weights, lengths = np.where(is_stiff, weight, 1.0), np.where(is_stiff, length, 1.0)
    points = np.c_[1e3 * k, k, k]  # so far apart that no two share a cube
    rings = Rings(np.c_[k[:-1], k[1:]], len(k))
    return capped_weights(rings, weights, lengths, np.ones(len(k)), points, time).max()


@pytest.mark.parametrize(
    ("weight", "length", "time", "left"),
    [
        pytest.param(1e3, 1e-3, 100, (1, 8), id="tiny edges are slowed"),
        pytest.param(12, 1e-3, 100, (12, 12), id="not if they are nearly typical"),
        pytest.param(150, 1e-3, 1, (150, 150), id="nor if the kernel is cheap anyway"),
        pytest.param(1e3, 0.1, 100, (1e3, 1e3), id="nor if much area is lost in all"),
        pytest.param(1e9, 1, 100, (5e4, 7e4), id="unless it would never end"),
    ],
)
def test_the_cap_on_rates(weight, length, time, left):
    assert left[0] <= stiffest(weight, length, time) <= left[1]


def test_samples_that_are_zero_in_threes_are_values():
    mesh, values = sheet(30), np.full((30, 30), np.nan)
    values[15:] = np.random.default_rng(0).normal(3, 0.1, (15, 30))
    for face in mesh.faces[[np.argmax((mesh.faces == k).any(axis=1)) for k in (33, 99, 215)]]:
        values.flat[face] = 0
    results = (sk.mesh.smooth(mesh, values.ravel(), fwhm=4, zeros=z) for z in ("auto", "data"))
    with warnings.catch_warnings(action="error"):
        assert_array_equal(*results)


def test_a_medial_wall_may_have_a_tail():
    ball = sphere(4)
    x, y, z = ball.vertices.T
    mesh = as_mesh(np.c_[x - 100, y, z], ball.faces)
    mesh.metadata["hemisphere"] = "left"
    wall = (x > 85) | ((x > 0) & (y > 0) & (abs(z) < 12))
    with pytest.warns(UserWarning, match=f"{wall.sum()} zeros form a patch"):
        assert_allclose(sk.mesh.smooth(mesh, 7.0 * ~wall, fwhm=20), 7 * ~wall)
