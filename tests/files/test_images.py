"""Pictures and microscopes' stacks come out as they went in."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from rasterio.control import GroundControlPoint

from spatialkernel._core.crs import crs_of
from spatialkernel._core.units import factor, units_of
from spatialkernel.cli import main
from spatialkernel.cli.files.arrays import open_array, write_array

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
PIXELS = np.random.default_rng(0).integers(256, size=(6, 9), dtype="uint8")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def smooth(source, output, width="1", *more):
    assert main(["smooth", source, output, "--bandwidth", width, "--overwrite", *more]) == 0
    return output


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_pictures_are_read_upright(orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(PIXELS).save("shown.png", exif=exif)
    tifffile.imwrite("in.tif", PIXELS, extratags=[(274, "H", 1, orientation)])
    expected = ImageOps.exif_transpose(Image.open("shown.png"))
    np.testing.assert_array_equal(
        open_array("in.tif" if suffix == "tif" else "shown.png"), expected
    )


@pytest.mark.parametrize("source", ["in.png", "in.tif"])
@pytest.mark.parametrize("output", ["out.png", "out.tif"])
@pytest.mark.parametrize("colours", [1, 3])
def test_alpha_is_a_mask(source, output, colours):
    pixels = np.zeros((5, 6, colours + 1), "uint8")
    pixels[:, :3] = [200] * colours + [128]
    Image.fromarray(pixels).save(source)
    smooth(source, output, "2")
    back = tifffile.imread(output) if output == "out.tif" else Image.open(output)
    np.testing.assert_allclose(back, pixels, rtol=1e-5)


@pytest.mark.parametrize("source", ["in.png", "in.tif", "in.gif"])
def test_a_palette_stands_for_its_colours(source):
    image = Image.fromarray(np.eye(4, dtype="uint8"))
    image.putpalette([0, 0, 255, 0, 128, 0])
    image.save(source)
    np.testing.assert_array_equal(open_array(source), image.convert("RGB"))


def test_sixteen_bits_of_colour():
    values = np.full((3, 4, 5), 1001, "uint16")
    with rasterio.open("in.png", "w", "PNG", 5, 4, 3, dtype="uint16") as file:
        file.write(values)
    with rasterio.open(smooth("in.png", "out.png")) as file:
        np.testing.assert_array_equal(file.read(), values)


def test_inks_stay_inks():
    tifffile.imwrite("in.tif", np.full((4, 5, 4), 10, "uint8"), photometric="separated")
    with tifffile.TiffFile(smooth("in.tif", "out.tif")) as file:
        assert file.pages.first.photometric.name == "SEPARATED"


def test_white_stays_white():
    tifffile.imwrite("in.tif", np.full((4, 4), 10, "uint8"), photometric="miniswhite")
    np.testing.assert_array_equal(Image.open(smooth("in.tif", "out.png")), 245)
    with tifffile.TiffFile(smooth("in.tif", "out.tif")) as file:
        assert file.pages.first.photometric.name == "MINISWHITE"
        np.testing.assert_allclose(file.asarray(), 10, rtol=1e-5)


@pytest.mark.parametrize("dialect", ["imagej", "ome"])
def test_a_time_lapse_keeps_its_axes_and_calibration(dialect):
    stack = np.zeros((3, 4, 2, 9, 9), "uint16")
    stack[1, :, 0, 4, 4] = 1000
    metadata = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 2, "finterval": 5}
    metadata |= {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2}
    metadata |= {"Channel": {"Name": ["DAPI", "GFP"]}} if dialect == "ome" else {}
    tifffile.imwrite("in.tif", stack, resolution=(4, 4), metadata=metadata, **{dialect: True})
    by_length = tifffile.imread(smooth("in.tif", "um.tif", "0.25um"))
    with tifffile.TiffFile(smooth("in.tif", "out.tif")) as file:
        assert (file.series[0].axes, getattr(file, f"is_{dialect}")) == ("TZCYX", True)
        assert "GFP" in file.ome_metadata if file.is_ome else file.imagej_metadata["finterval"] == 5
        by_pixels = file.asarray()
    np.testing.assert_allclose(by_pixels, by_length, atol=1e-3)
    assert by_pixels[1, 0, 0, 4, 4] == pytest.approx(1000 / (2 * np.pi), rel=0.01)
    assert not by_pixels[[0, 2]].any() and not by_pixels[:, :, 1].any()
    image = open_array("out.tif")
    assert (factor(image.x.units, "um"), factor(image.z.units, "um")) == (0.25, 2)


@settings(
    max_examples=30,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    dtype=st.sampled_from(["u1", "u2", "f4"]),
    axes=st.sampled_from(["YX", "ZYX", "CYX", "TYX", "ZCYX", "TZCYX"]),
    dialect=st.sampled_from([{}, {"imagej": True}, {"ome": True}, {"bigtiff": True}]),
    layout=st.fixed_dictionaries(
        {},
        optional={
            "compression": st.just("zlib"),
            "tile": st.just((16, 16)),
            "byteorder": st.just(">"),
        },
    ),
)
def test_stacks_are_tifffiles(dtype, axes, dialect, layout):
    shape = (2, 5, 3, 6, 9)[-len(axes) :]
    stack = np.random.default_rng(0).integers(256, size=shape).astype(dtype)
    options = dialect | layout | {"photometric": "minisblack", "metadata": {"axes": axes}}
    tifffile.imwrite("in.tif", stack, **options)
    image = open_array("in.tif")
    np.testing.assert_array_equal(image, tifffile.imread("in.tif"))
    write_array(image.astype("f4"), "out.tif", like=image, progress=False)
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == axes
        np.testing.assert_array_equal(file.asarray(), stack)


def test_ome_axes_keep_their_order():
    stack = np.ones((2, 5, 6, 7), "uint16")
    tifffile.imwrite("in.tif", stack, ome=True, metadata={"axes": "CZYX"})
    with tifffile.TiffFile(smooth("in.tif", "out.tif")) as file:
        assert (file.series[0].axes, file.series[0].shape) == ("CZYX", stack.shape)


@pytest.mark.parametrize(("dots", "size"), [(300, ""), (25_400 * 2, "0.5 um")])
def test_a_printers_resolution_is_no_calibration(dots, size):
    tifffile.imwrite("in.tif", PIXELS, resolution=(dots, dots), resolutionunit="inch")
    assert units_of(open_array("in.tif").x) == size
    with tifffile.TiffFile(smooth("in.tif", "out.tif")) as file:
        assert file.pages.first.resolution == (dots, dots)


def test_every_position_is_kept_or_one_is_chosen():
    for name, widths in ("alike.tif", [5, 5, 5]), ("unlike.tif", [5, 6, 7]):
        with tifffile.TiffWriter(name, ome=True) as file:
            for k, width in enumerate(widths):
                file.write(np.full((5, width), k, "uint16"), metadata={"axes": "YX"})
    with tifffile.TiffFile(smooth("alike.tif", "out.tif")) as file:
        np.testing.assert_allclose([s.asarray().mean() for s in file.series], [0, 1, 2], rtol=1e-5)
    assert open_array("unlike.tif", "2").shape == (5, 6)
    with pytest.raises(ValueError, match="3 separate images; pass --variable"):
        open_array("unlike.tif")


@pytest.mark.parametrize("world", ["in.pgw", "in.PGW", "in.pngw", "in.wld"])
@pytest.mark.parametrize("output", ["out.tif", "out.png", "out.jpg"])
def test_a_world_file_places_a_picture(world, output):
    Image.fromarray(PIXELS).save("in.png")
    plain = open_array(smooth("in.png", "plain.tif"))
    Path(world).write_text("30\n0\n0\n-30\n500015\n3999985\n")
    with rasterio.open(smooth("in.png", output, "30")) as file:
        assert file.transform == rasterio.Affine(30, 0, 500000, 0, -30, 4000000)
        np.testing.assert_allclose(file.read(1), plain, atol=8 if "jpg" in output else 0.51)


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_map_keeps_its_place_through_a_picture(is_tied):
    points = [GroundControlPoint(r, c, 5e5 + 30 * c, 4e6 - 30 * r) for r, c in np.ndindex(2, 2)]
    turned = rasterio.Affine(24, 18, 5e5, 18, -24, 4e6)
    place = {"gcps": points} if is_tied else {"transform": turned}
    with rasterio.open("in.tif", "w", "GTiff", 9, 6, 1, 32633, dtype="uint8", **place) as file:
        file.write(PIXELS, 1)
    for name in smooth("in.tif", "map.png"), smooth("map.png", "back.tif"):
        with rasterio.open(name) as file:
            assert (file.gcps[1] if is_tied else file.crs).to_epsg() == 32633
            assert [p.x for p in file.gcps[0]] == [p.x for p in points] * is_tied
            assert is_tied or file.transform.almost_equals(turned)
    Image.fromarray(PIXELS).save("plain.png")
    assert "spatial_ref" not in open_array(smooth("plain.png", "map.png")).coords


@pytest.mark.parametrize(("epsg", "cell"), [(32633, 1000), (4326, 0.01)])
def test_a_zarr_store_from_gdal_keeps_its_crs(epsg, cell):
    cells = rasterio.Affine(cell, 0, 0, 0, -cell, 50 * cell)
    with rasterio.open("in.tif", "w", "GTiff", 9, 6, 1, epsg, cells, "float32") as file:
        file.write(PIXELS, 1)
    rasterio.shutil.copy("in.tif", "in.zarr", driver="Zarr")
    expected = open_array(smooth("in.tif", "expected.tif", "2km"))
    with rasterio.open(smooth("in.zarr", "out.tif", "2km")) as file:
        assert file.crs.to_epsg() == epsg and file.transform.almost_equals(cells)
        np.testing.assert_allclose(file.read(1), expected, rtol=1e-5)
    assert crs_of(open_array(smooth("in.zarr", "out.nc", "2km"))).to_epsg() == epsg


@pytest.mark.parametrize("dims", [("j", "i"), ("y", "x")])
def test_a_curvilinear_grid_is_tied_down_in_a_tiff(dims):
    j, i = np.mgrid[:40, :50]
    lon, lat = 175 + 0.2 * i + 0.05 * j, 50 - 0.2 * j + 0.05 * i
    coords = {"lon": (dims, (lon + 180) % 360 - 180), "lat": (dims, lat)}
    xr.DataArray(lat, coords, dims, name="v").to_netcdf("in.nc")
    with rasterio.open(smooth("in.nc", "out.tif")) as file:
        points, crs = file.gcps
        assert crs.to_epsg() == 4326 and file.read(1)[20, 30] == pytest.approx(lat[20, 30])
    x, y = rasterio.transform.from_gcps(points) * (30.5, 20.5)
    assert (x % 360, y) == pytest.approx((lon[20, 30], lat[20, 30]))
