import contextlib
import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import spatialkernel as sk
from spatialkernel.mesh.formats.mni import parse_mni
from tests.mesh.surfaces import sheet, sphere

MESH = sheet(4)
MAPS = np.where(np.eye(16, 3), np.nan, np.random.default_rng(0).normal(size=(16, 3)))


def mni_text(mesh, flag=0):
    points, faces = len(mesh.vertices), len(mesh.faces)
    colours = np.ones(4 * (1, faces, points)[flag], int)
    parts = [["P", 0.3, 0.3, 0.4, 10, 1, points], mesh.vertices.flat, mesh.vertices.flat]
    parts += [[faces, flag], colours, range(3, 3 * faces + 1, 3), mesh.faces.flat]
    return "".join(" ".join(map(str, part)) + "\n" for part in parts).encode()


@pytest.mark.parametrize("flag", [0, 1, 2])
@pytest.mark.parametrize("ending", [b"", b"\r\n"])
def test_mni_colours_and_line_ends(flag, ending):
    vertices, faces = parse_mni(mni_text(MESH, flag).strip().replace(b"\n", b"\r\n") + ending)
    assert_array_equal(vertices, MESH.vertices)
    assert_array_equal(faces, MESH.faces)


@given(share=st.floats(0, 1))
def test_a_truncated_mni_file_is_refused(share):
    text = mni_text(MESH).strip()
    for cut in (int(share * (len(text) - 1)), -1):
        with pytest.raises(
            ValueError, match=r"ends within|cut short|starts with P|convert|must name"
        ):
            parse_mni(text[:cut])


@given(
    place=st.integers(0, 999),
    word=st.sampled_from([b"", b"1 1", b"-1", b"0.5", b"1e18", b"nan", b"inf", b"x", b"\xff"]),
)
def test_a_malformed_mni_file_is_refused_or_harmless(place, word):
    words = mni_text(MESH).split()
    place %= len(words)
    words[place] = word
    with contextlib.suppress(ValueError):
        vertices, faces = parse_mni(b" ".join(words))
        assert_array_equal(faces, MESH.faces)
        assert np.count_nonzero(vertices != MESH.vertices) <= (7 <= place < 55)


@pytest.mark.parametrize("name", ["a.ply", "a.off", "a.obj", "a.glb", "lh.pial", "mni.obj"])
@pytest.mark.parametrize("packing", ["", ".gz"])
def test_surfaces_keep_their_vertex_order(tmp_path, name, packing):
    mesh, path = sheet(4), tmp_path / name
    mesh.vertices[3] = mesh.vertices[9]
    mesh.faces = mesh.faces[1:]  # vertex 0 is now unused
    if name == "lh.pial":
        nib.freesurfer.write_geometry(path, mesh.vertices, mesh.faces)
    elif name == "mni.obj":
        path.write_bytes(mni_text(mesh))
    else:
        mesh.export(path)
    if packing:
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    read = sk.mesh.read_surface(f"{path}{packing}")
    assert_array_equal(read.vertices, mesh.vertices)
    assert_array_equal(read.faces, mesh.faces)


def test_textures_do_not_split_vertices_and_stl_is_joined(tmp_path):
    lines = ["v 0 0 0", "v 1 0 0", "v 0 1 0", "v 1 1 0", "vt 0 0", "vt 1 1", "usemtl a"]
    lines += ["f 4/1 3/1 2/1", "usemtl b", "f 1/2 2/2 3/2"]
    (tmp_path / "a.obj").write_text("\n".join(lines))
    assert sk.mesh.read_surface(tmp_path / "a.obj").faces.tolist() == [[3, 2, 1], [0, 1, 2]]
    sphere(1).export(tmp_path / "a.stl")
    assert sk.mesh.topology(sk.mesh.read_surface(tmp_path / "a.stl"))["is_sphere"].tolist() == [
        True
    ]


@pytest.mark.parametrize(
    "name", ["a.func.gii", "a.gii.gz", "a.mgh", "a.mgz", "a.nii.gz", "a.npy", "a.csv", "a.vv.gz"]
)
@pytest.mark.parametrize("maps", [MAPS, MAPS[:, 1]])
def test_values_come_back(tmp_path, name, maps):
    sk.mesh.write_values(tmp_path / name, maps)
    assert_allclose(sk.mesh.read_values(tmp_path / name, mesh=MESH), maps, rtol=1e-7)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with pytest.raises(FileExistsError, match="exists"):
        sk.mesh.write_values(tmp_path / name, maps)


def test_a_table_keeps_its_headings_and_vertex_numbers(tmp_path):
    (tmp_path / "in.csv").write_text("vertex;area;depth\n0;V1;1,5\n1;V1;\n2;V2;2,25\n")
    values = sk.mesh.read_values(tmp_path / "in.csv")
    sk.mesh.write_values(tmp_path / "out.csv", values * 2, like=tmp_path / "in.csv")
    lines = ["vertex,area,depth", "0,V1,3.0", "1,V1,nan", "2,V2,4.5"]
    assert (tmp_path / "out.csv").read_text().splitlines() == lines


def test_a_column_may_begin_with_a_long_gap(tmp_path):
    maps = np.random.default_rng(0).normal(size=(400, 2))
    maps[:300, 0] = np.nan
    np.savetxt(tmp_path / "a.txt", maps)
    assert_allclose(sk.mesh.read_values(tmp_path / "a.txt"), maps)


def test_a_label_is_true_at_its_vertices(tmp_path):
    path = tmp_path / "lh.cortex.label"
    path.write_text("#!ascii label\n2\n5 0 0 0 0\n1 0 0 0 0\n")
    assert_array_equal(sk.mesh.read_values(path, mesh=MESH), np.isin(np.arange(16), [1, 5]))
    with pytest.raises(ValueError, match="vertices 1 to 5"):
        sk.mesh.read_values(path, mesh=sheet(2))
    path.write_text("#!ascii label\n2\n5 0 0 0 0\n")
    with pytest.raises(ValueError, match="announces 2"):
        sk.mesh.read_values(path)


@pytest.mark.parametrize(
    "pattern",
    ["lh.white", "*_lh.gii", "mni*", "lh.thickness", "*.annot", "*.mgz", "*.nii", "thick*"],
)
@pytest.mark.parametrize("share", [0, 0.6])
def test_truncated_real_files_are_named(data_dir, tmp_path, pattern, share):
    (source,) = (data_dir / "mesh").glob(pattern)
    (tmp_path / source.name).write_bytes(source.read_bytes()[: int(source.stat().st_size * share)])
    is_surface = pattern in ("lh.white", "*_lh.gii", "mni*")
    with pytest.raises(ValueError, match=source.name[:8]):
        (sk.mesh.read_surface if is_surface else sk.mesh.read_values)(tmp_path / source.name)


@pytest.mark.parametrize("name", ["thick_left.gii.gz", "lh.curv.fwhm10.fsaverage.mgz"])
def test_real_files_keep_their_metadata(data_dir, tmp_path, name):
    source = data_dir / "mesh" / name
    values = sk.mesh.read_values(source)
    sk.mesh.write_values(tmp_path / name, values + 1, like=source)
    old, new = nib.load(source), nib.load(tmp_path / name)
    if "gii" in name:
        assert_array_equal(new.agg_data("shape"), values + 1)
        assert dict(new.meta) == {**old.meta, "AnatomicalStructurePrimary": "CortexLeft"}
        assert new.darrays[0].meta == old.darrays[0].meta
    else:
        assert_array_equal(new.get_fdata().ravel(), values + 1)
        assert new.header == old.header


def test_cifti_is_read_onto_whole_hemispheres(data_dir, tmp_path):
    (source,) = (data_dir / "mesh").glob("*.nii")
    both = sk.mesh.read_values(source)
    assert np.isfinite(both.reshape(2, 32492, 2)[..., 0]).sum(axis=1).tolist() == [30424, 30527]
    right = sk.mesh.read_surface(data_dir / "mesh/conte69_32k_rh.gii")
    assert_array_equal(sk.mesh.read_values(source, mesh=right), both[32492:])
    out = tmp_path / "out.dtseries.nii"
    sk.mesh.write_values(out, -both[32492:], like=source, hemisphere="right")
    assert_array_equal(sk.mesh.read_values(out), np.r_[both[:32492], -both[32492:]])


@pytest.mark.filterwarnings("error")
def test_a_registration_sphere_gets_a_warning(data_dir):
    ball, pial = (
        sk.mesh.read_surface(data_dir / f"mesh/{name}_left.gii.gz") for name in ("sphere", "pial")
    )
    sk.mesh.Smoother(pial, fwhm=10)
    with pytest.warns(UserWarning, match="sphere, so distances on it are not cortical"):
        sk.mesh.Smoother(ball, fwhm=10)


def test_values_are_not_written_like_the_other_hemisphere(tmp_path):
    for side in "lh", "rh":
        sk.mesh.write_values(tmp_path / f"{side}.a.func.gii", MAPS)
    left = sk.mesh.read_values(tmp_path / "lh.a.func.gii")
    with pytest.raises(ValueError, match="is for the left side"):
        sk.mesh.write_values(tmp_path / "rh.b.func.gii", left, like=tmp_path / "rh.a.func.gii")
