"""The readers and writers against netCDF4, GDAL, h5py and xarray's Zarr reader."""

import warnings
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pint_xarray  # noqa: F401
import pyproj
import pytest
import rasterio
import rioxarray
import xarray as xr
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.control import GroundControlPoint

import spatialkernel as sk
from spatialkernel._core.decoding import decoded
from spatialkernel._core.metadata import holds_codes
from spatialkernel.cli import main
from spatialkernel.cli.files import blocks, geotiff, overviews
from spatialkernel.cli.files.arrays import open_array, write_array

UTM = {"crs": 32633, "transform": Affine(30, 0, 5e5, 0, -30, 6e6)}
LATER = ("scales", "offsets", "units", "descriptions")  # than opening
seeded = settings(
    max_examples=30,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def raster(values, name="in.tif", mask=None, tags=None, **options):
    later = {k: options.pop(k) for k in list(options) if k in LATER}
    count, height, width = values.shape
    with rasterio.open(
        name, "w", "GTiff", width, height, count, dtype=values.dtype, **options
    ) as f:
        for key, value in later.items():
            setattr(f, key, value)
        f.write(values)
        f.update_tags(**tags or {})
        if mask is not None:
            f.write_mask(mask)
    return name


def copy(source, output, variable=None):
    data = open_array(source, variable)
    write_array(data, output, like=data, progress=False)
    return output


@st.composite
def codings(draw):
    dtype = np.dtype(draw(st.sampled_from(["i1", "u1", "i2", "u2", "i4", "f4", "f8"])))
    kind, real = dtype.type, draw(st.sampled_from([np.float32, np.float64]))
    options = {
        "missing_value": st.sampled_from([kind(7), np.array([7, 9], dtype)]),
        "valid_range": st.sampled_from([np.array([3, 90], dtype), np.array([3.0, 90.0])]),
        "valid_min": st.sampled_from([kind(5), real(4.5)]),
        "valid_max": st.just(kind(100)),
        "scale_factor": st.sampled_from([real(0.1), real(-2)]),
        "add_offset": st.just(real(273.15)),
    } | ({"_Unsigned": st.just("true")} if dtype.kind == "i" else {})
    fill = draw(st.sampled_from([None, False, kind(11), np.array(-2).astype(dtype)[()]]))
    return dtype, fill, draw(st.fixed_dictionaries({}, optional=options))


@settings(seeded, max_examples=150)
@given(codings())
@pytest.mark.filterwarnings("ignore")
def test_netcdf_values_are_netcdf4s(coding):
    dtype, fill, attrs = coding
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 140)
        variable = file.createVariable("v", dtype, "x", fill_value=fill)
        variable.set_auto_maskandscale(False)
        variable.setncatts(attrs)
        written = np.arange(-20, 120 if fill is False else 110).astype(dtype)
        variable[: len(written)] = written
    with netCDF4.Dataset("in.nc") as file:
        expected = file["v"][:].astype(float).filled(np.nan)
    np.testing.assert_allclose(open_array("in.nc"), expected, rtol=1e-6, atol=1e-4)
    for options in {}, {"decode_cf": False}, {"chunks": 50}:
        with xr.open_dataarray("in.nc", **options) as data:
            np.testing.assert_allclose(decoded(data), expected, rtol=1e-6, atol=1e-4)


def test_a_range_does_not_outlive_arithmetic():
    attrs = {"valid_range": np.array([180.0, 330.0])}
    kelvin = xr.DataArray([290.0, -999, 290], {"x": [0.0, 1, 2]}, name="t", attrs=attrs)
    np.testing.assert_allclose(sk.iterated_smooth(kelvin, 1), [290, np.nan, 290])
    kelvin[::2].to_netcdf("in.nc")
    np.testing.assert_allclose(sk.iterated_smooth(xr.load_dataarray("in.nc") - 273, 1), 17)


def kelvins(values, **options):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 100)
        file.createVariable("x", "f8", "x")[:] = np.arange(100)
        file.createVariable("t", "f4", "x").valid_range = np.float32([180, 330])
        file["t"][:90] = values
        expected = file["t"][:].filled(np.nan)
    return xr.load_dataarray("in.nc").chunk(**options) if options else xr.load_dataarray(
        "in.nc"
    ), expected


@pytest.mark.parametrize("options", [{}, {"x": 30}])
def test_a_range_holds_until_the_values_outgrow_it(options, no_compute):
    values = np.linspace(250, 320, 90)
    t, expected = kelvins(np.where(abs(np.arange(90) - 60) < 25, -999, values), **options)
    by_hand = t.drop_encoding().drop_attrs().assign_attrs(valid_range=[180, 330])
    for data in t, t.where(t.x < 99), t.astype("f8"), by_hand:
        with no_compute():
            found = decoded(data)
        np.testing.assert_array_equal(found, expected)
    t, expected = kelvins(values, **options)
    np.testing.assert_array_equal(decoded(t - 273), expected - 273)
    np.testing.assert_array_equal(decoded(t + 40), expected + 40)


@pytest.mark.parametrize("options", [{}, {"x": 100}])
def test_gaps_that_only_a_lost_range_marked_are_refused(options):
    t, _ = kelvins(np.where(np.arange(90) < 5, -999, np.linspace(250, 320, 90)), **options)
    for rescaled in t - 273, 1.8 * t:
        with pytest.raises(ValueError, match=r"'t' was rescaled.*mask them before"):
            decoded(rescaled).compute()
    assert decoded(t.where((t > 0) & (t < 400)) - 273).count() == 85


@pytest.mark.parametrize("chunks", [None, 30])
def test_a_packed_array_keeps_its_range_through_masking(chunks):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 100)
        file.createVariable("x", "f8", "x")[:] = np.arange(100)
        file.createVariable("ndvi", "i2", "x")[:] = np.r_[[-3000] * 10, -2000:10001:135, 10000]
        file["ndvi"].setncatts({"scale_factor": 1e-4, "valid_range": np.int16([-2000, 10000])})
        expected = file["ndvi"][:].filled(np.nan)
    with xr.open_dataarray("in.nc", chunks=chunks) as ndvi:
        np.testing.assert_allclose(decoded(ndvi.where(ndvi.x >= 0)), expected)


@pytest.mark.parametrize(
    ("name", "attrs", "is_code"),
    [
        ("cloud_flag", {}, True),
        ("sci", {"long_name": "sky condition index\n(0: nothing, 1: rain, 2: fog)"}, True),
        ("flag_count", {"units": "count"}, False),
        ("depth", {"units": "m", "comment": "0: dry, 1: flooded to a metre"}, False),
        ("ratio", {"comment": "from 10:30 to 11:00, mixed 0.1: one"}, False),
    ],
)
def test_codes_are_known_by_their_name_or_their_list(name, attrs, is_code):
    assert holds_codes(xr.DataArray([0, 1, 2], name=name, attrs=attrs)) == is_code


def test_a_fraction_that_is_described_by_its_ends_is_no_code():
    cover = xr.DataArray([0, 0.25, 1], name="cover", attrs={"comment": "0: clear, 1: overcast"})
    cover.to_netcdf(
        "in.nc", encoding={"cover": {"dtype": "u1", "scale_factor": 0.01, "_FillValue": 255}}
    )
    assert not holds_codes(cover) and not holds_codes(xr.load_dataarray("in.nc"))


def test_a_range_given_by_hand():
    data = xr.DataArray(np.arange(100.0), dims="x", attrs={"valid_max": 49})
    assert decoded(data).count() == decoded(data.chunk(x=70)[:70]).count() == 50
    for rescaled in data * 5, data.chunk() * 5, (data * 5).chunk():
        assert decoded(rescaled).count() == 100


def test_a_range_that_outlived_arithmetic_in_place_drops_no_data():
    values = np.where(np.arange(200) < 20, np.linspace(0, 1, 200), -999)
    xr.DataArray(values, dims="x", name="v", attrs={"valid_range": [0.0, 1.0]}).to_netcdf("in.nc")
    assert decoded(xr.load_dataarray("in.nc")).count() == 20
    rescaled = xr.load_dataarray("in.nc").copy(data=np.linspace(0, 1, 200))
    lazy = rescaled.chunk()
    lazy *= 1000
    assert decoded(lazy).count() == 200
    rescaled *= 1000
    with pytest.raises(ValueError, match=r"outside its valid range.*valid_range"):
        decoded(rescaled)


def test_bands_unpack_each_by_its_own_scale():
    raster(np.full((2, 3, 3), 10, "int16"), scales=[0.5, 2], offsets=[1, 0], **UTM)
    packed = rioxarray.open_rasterio("in.tif")
    np.testing.assert_array_equal(decoded(packed[::-1])[:, 0, 0], [20, 6])
    with pytest.raises(ValueError, match="mask_and_scale=True"):
        decoded(packed.sel(band=2, drop=True))


def test_a_lazy_pint_quantity_keeps_its_unit():
    data = xr.DataArray(np.ones(9), dims="x", attrs={"units": "km"}).chunk().pint.quantify()
    assert decoded(data).attrs["units"] == "km"
    np.testing.assert_allclose(sk.iterated_smooth(data, 1), 1)


@seeded
@given(
    dtype=st.sampled_from(["uint8", "int16", "uint32", "float32", "float64"]),
    count=st.integers(1, 3),
    nodata=st.sampled_from([None, 0, 3]),
    is_masked=st.booleans(),
    is_packed=st.booleans(),
    turn=st.sampled_from([0, 0, 25]),
    flip=st.sampled_from([1, -1]),
    crs=st.sampled_from([None, 4326, 32633, 2263]),
    output=st.sampled_from(["out.tif", "out.nc"]),
)
def test_raster_values_and_places_are_gdals(
    dtype, count, nodata, is_masked, is_packed, turn, flip, crs, output
):
    values = np.random.default_rng(0).integers(9, size=(count, 5, 6)).astype(dtype)
    packing = {"scales": [0.5, 2, 1][:count], "offsets": [-1, 0, 4][:count]} if is_packed else {}
    transform = Affine.translation(10, 50) * Affine.rotation(turn) * Affine.scale(0.5, flip / 4)
    mask = values[0] != 5 if is_masked else None
    raster(values, mask=mask, nodata=nodata, crs=crs, transform=transform, **packing)
    with rasterio.open("in.tif") as file:
        scales, offsets = np.reshape([file.scales, file.offsets], (2, -1, 1, 1))
        expected = file.read(masked=True).astype(float).filled(np.nan) * scales + offsets
    np.testing.assert_array_equal(open_array("in.tif"), expected.squeeze())
    back = copy(copy("in.tif", output), "back.tif")
    with rasterio.open(back) as file:
        np.testing.assert_allclose(file.read(masked=True).filled(np.nan), expected, 2e-6, 1e-30)
        assert file.transform.almost_equals(transform)
        assert (file.crs and file.crs.to_epsg()) == crs


@pytest.mark.parametrize("names", [("y", "x"), ("row", "col")])
@pytest.mark.parametrize(("unit", "metres"), [("m", 1), ("km", 1000)])
@pytest.mark.parametrize("form", ["parameters", "origin in metres", "long form", "wkt"])
@pytest.mark.parametrize("output", ["out.tif", "out.nc"])
def test_a_cf_grid_lies_where_it_says(names, unit, metres, form, output):
    crs = pyproj.CRS(3035)
    mapping = crs.to_cf()
    if form != "wkt":
        del mapping["crs_wkt"]
    if form in ("parameters", "long form"):
        mapping |= {key: mapping[key] / metres for key in ("false_easting", "false_northing")}
    coords = {
        name: (
            name,
            (start + 2000.0 * np.arange(4)) / metres,
            {"units": unit, "axis": k.upper(), "standard_name": f"projection_{k}_coordinate"},
        )
        for name, k, start in zip(names, "yx", (3e6, 5e6), strict=True)
    }
    named = f"crs: {names[1]} {names[0]}" if form == "long form" else "crs"
    variables = {"v": (names, np.ones((4, 4)), {"grid_mapping": named}), "crs": ((), 0, mapping)}
    xr.Dataset(variables, coords).to_netcdf("in.nc")
    with rasterio.open(copy(copy("in.nc", output), "back.tif")) as file:
        to_degrees = pyproj.Transformer.from_crs(file.crs.to_wkt(), 4326, always_xy=True)
        expected = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(
            5.004e6, 3.002e6
        )
        np.testing.assert_allclose(to_degrees.transform(*file.xy(1, 2)), expected, atol=1e-6)


def test_auxiliary_coordinates_place_a_geotiff():
    coords = {
        k: (
            dim,
            step * np.arange(4),
            {"units": "km", "standard_name": f"projection_{k}_coordinate"},
        )
        for k, dim, step in (("y", "j", -2), ("x", "i", 2))
    }
    xr.DataArray(np.eye(4), coords, ("j", "i"), "v").rio.write_crs(3413).to_netcdf("in.nc")
    with rasterio.open(copy("in.nc", "out.tif")) as file:
        assert (file.crs.to_epsg(), file.xy(1, 2)) == (3413, (4000, -2000))


def test_bounds_and_enumerations_are_not_averaged(capsys):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 4), file.createDimension("side", 2)
        file.createVariable("x", "f8", "x")[:] = np.arange(4)
        file["x"].bounds = "edges"
        file.createVariable("edges", "f8", ("x", "side"))[:] = 1
        phases = file.createEnumType("u1", "phases", {"ice": 0, "water": 1})
        file.createVariable("phase", phases, "x", fill_value=False)[:] = 1
        file.createVariable("qc_beta", "i4", "x", fill_value=-1)[:] = 4
    for name, cause in ("edges", "bounds of cells"), ("phase", "classes"), ("qc_beta", "flags"):
        assert main(["smooth", "in.nc", "out.nc", "--variable", name, "--bandwidth", "1"]) == 1
        assert cause in capsys.readouterr().err
        with pytest.raises(ValueError, match=cause):
            sk.iterated_smooth(xr.load_dataset("in.nc")[name], 1)


def test_gdal_reads_a_tiff_that_has_no_place():
    values = np.full((1, 3, 3), 10, "uint16")
    np.testing.assert_array_equal(open_array(raster(values, scales=[0.5], offsets=[1])), 6)
    np.testing.assert_array_equal(
        open_array(raster(values, mask=np.eye(3) == 0)).isnull(), np.eye(3)
    )


def test_band_tags_come_out_in_silence(caplog):
    lowest = float(np.finfo("float32").min)
    with rasterio.open(raster(np.ones((2, 3, 3), "float32"), nodata=lowest, **UTM), "r+") as file:
        file.update_tags(2, wavelength="560", STATISTICS_MEAN="1")
    with rasterio.open(copy("in.tif", "out.tif")) as file:
        assert (file.tags(2), file.nodata, caplog.text) == ({"wavelength": "560"}, lowest, "")


def test_another_format_is_not_called_damaged():
    Path("in.asc").write_text("ncols 1\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 1\n5\n")
    with pytest.raises(OSError, match="not netCDF or HDF5; convert it"):
        open_array("in.asc")


def test_a_dataset_keeps_its_grid_mapping():
    variables = {"v": (("y", "x"), np.ones((4, 4)), {"grid_mapping": "g"})}
    grid = xr.Dataset(variables | {"g": ((), 0, pyproj.CRS(3035).to_cf())})
    assert grid.kernel.iterated_smooth(1)["v"].attrs["grid_mapping"] == "g"


def test_a_geostationary_grid_lies_where_gdal_says():
    mapping = pyproj.CRS("+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80").to_cf()
    del mapping["crs_wkt"]
    coords = {
        k: (
            k,
            0.05 + step * np.arange(4),
            {"units": "rad", "standard_name": f"projection_{k}_coordinate"},
        )
        for k, step in (("y", -5.6e-5), ("x", 5.6e-5))
    }
    variables = {"v": (("y", "x"), np.ones((4, 4)), {"grid_mapping": "g"}), "g": ((), 0, mapping)}
    xr.Dataset(variables, coords).to_netcdf("in.nc")
    with rasterio.open(copy("in.nc", "out.tif")) as file, rasterio.open("in.nc") as given:
        assert file.transform.almost_equals(given.transform, 0.01)


def test_a_rotated_pole_survives_in_a_geotiff():
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    mapping = pole | {"grid_mapping_name": "rotated_latitude_longitude"}
    data = xr.DataArray(np.ones((3, 3)), {"rlat": [1.0, 0, -1], "rlon": [-1.0, 0, 1]}, name="v")
    data.assign_attrs(grid_mapping="pole").assign_coords(pole=((), 0, mapping)).to_netcdf("in.nc")
    assert main(["smooth", "in.nc", "out.tif", "--bandwidth", "1"]) == 0
    with rasterio.open("out.tif") as file:
        to_degrees = pyproj.Transformer.from_crs(file.crs.to_wkt(), 4326, always_xy=True)
        np.testing.assert_allclose(to_degrees.transform(*file.xy(1, 1)), [18, 50.75], atol=1e-6)


@pytest.mark.parametrize("opener", [open_array, lambda p: rioxarray.open_rasterio(p)[0]])
def test_a_rotated_raster_is_measured_on_the_ground(opener):
    spike = np.zeros((1, 41, 41), "float32")
    spike[0, 20, 20] = 1
    raster(spike, crs=32633, transform=UTM["transform"] * Affine.rotation(10))
    peak = sk.iterated_smooth(opener("in.tif"), "90m").max()
    np.testing.assert_allclose(peak, 1 / (2 * np.pi * 9), rtol=1e-3)
    raster(spike, "skew.tif", crs=32633, transform=UTM["transform"] * Affine.shear(5))
    with pytest.raises(ValueError, match="right angles"):
        sk.iterated_smooth(opener("skew.tif"), 90)


@pytest.mark.parametrize("between", ["out.tif", "out.nc", "out.zarr"])
def test_control_points_and_band_labels_come_out(between):
    points = [GroundControlPoint(j, i, 10 + i / 9, 50 - j / 8) for j, i in np.ndindex(2, 2)]
    labels = {"descriptions": ("VV", "height"), "units": ("dB", "m")}
    raster(np.ones((2, 4, 4), "uint16"), crs=4326, gcps=points, tags={"ORBIT": "7"}, **labels)
    for source, output in ("in.tif", between), (between, "back.tif"):
        assert main(["smooth", source, output, "--bandwidth", "1"]) == 0
    with rasterio.open("back.tif") as file:
        found, crs = file.gcps
        assert [(p.row, p.col, p.x, p.y) for p in found] == [
            (p.row, p.col, p.x, p.y) for p in points
        ]
        assert (crs.to_epsg(), file.descriptions, file.units) == (4326, *labels.values())
        assert (file.tags()["ORBIT"], file.tags()["history"].count("spatialkernel smooth")) == (
            "7",
            2,
        )


@pytest.mark.parametrize("output", ["out.tif", "out.nc"])
def test_a_value_that_equals_nodata_stays_data(output):
    data = open_array(raster(np.ones((1, 3, 3), "int16"), nodata=0, **UTM))
    write_array(data - 1, output, like=data)
    np.testing.assert_allclose(open_array(output), 0, atol=1e-30)


@pytest.mark.parametrize("mark", ["palette", "tag", "names"])
def test_a_class_raster_is_not_averaged(capsys, mark):
    with rasterio.open(raster(np.eye(4, dtype="uint8")[None], **UTM), "r+") as file:
        if mark == "palette":
            file.write_colormap(1, {0: (0, 0, 255), 1: (0, 255, 0)})
        file.update_tags(1, LAYER_TYPE="thematic" if mark == "tag" else "athematic")
    if mark == "names":
        names = "<CategoryNames><Category>sea</Category></CategoryNames>"
        Path("in.tif.aux.xml").write_text(
            f'<PAMDataset><PAMRasterBand band="1">{names}</PAMRasterBand></PAMDataset>'
        )
    assert main(["smooth", "in.tif", "out.tif", "--bandwidth", "30"]) == 1
    assert "classes" in capsys.readouterr().err
    classes = rioxarray.open_rasterio("in.tif")
    with pytest.raises(ValueError, match="classes"):
        sk.iterated_smooth(classes, 30)
    assert 0 < sk.iterated_smooth((classes == 1).drop_attrs(deep=False), 30).max() < 1


def test_a_rasters_alpha_is_a_mask():
    values = np.zeros((4, 5, 6), "uint8")
    values[:, :, :3] = 200
    raster(values, photometric="RGB", alpha="YES", **UTM)
    assert main(["smooth", "in.tif", "out.tif", "--bandwidth", "60"]) == 0
    np.testing.assert_allclose(open_array("out.tif"), np.where(values[:3], 200, np.nan), rtol=1e-5)
    with rasterio.open("out.tif") as file:
        assert file.colorinterp[3].name == "alpha"
        np.testing.assert_array_equal(file.read(4), values[3])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "bool"])
@pytest.mark.parametrize("is_big", [False, True])
def test_compressed_outputs_are_exact_and_small(monkeypatch, dtype, is_big):
    monkeypatch.setattr(blocks, "chunk_cells", lambda: 300**2)
    monkeypatch.setattr(overviews, "_FROM_CELLS", 500**2)
    monkeypatch.setattr(geotiff, "_BIGTIFF_FROM", 0 if is_big else 2**31)
    values = np.zeros((700, 650), dtype)
    values[490:, 500:] = 50 * np.random.default_rng(0).normal(size=(210, 150))
    data = xr.DataArray(values, {"y": -np.arange(700.0), "x": np.arange(650.0)}, name="v")
    for output in ("out.tif", "out.nc"):
        write_array(data, output)
        assert Path(output).stat().st_size < max(values.nbytes / 8, 50_000)
    np.testing.assert_array_equal(xr.load_dataarray("out.nc"), values)
    with rasterio.open("out.tif") as file:
        np.testing.assert_array_equal(file.read(1), values)
        assert file.overviews(1) == [4]


@pytest.mark.parametrize(("held", "levels"), [(2**26, [4, 8]), (2**17, [8])])
@pytest.mark.parametrize("nodata", [None, -9])
@pytest.mark.parametrize("bands", [1, 3])
def test_overviews_are_means_of_the_data(monkeypatch, held, levels, nodata, bands):
    monkeypatch.setattr(blocks, "chunk_cells", lambda: 600**2)
    monkeypatch.setattr(overviews, "_FROM_CELLS", 0)
    monkeypatch.setattr(overviews, "_HELD_BYTES", held)
    values = np.random.default_rng(0).random((bands, 520, 1100), "float32")
    values[:, 101:301, 57:411] = nodata or np.nan
    colours = {"photometric": "RGB"} if bands == 3 else {}
    copy(raster(values, nodata=nodata, **colours, **UTM), "out.tif")
    data = open_array("in.tif").compute()
    expected = data.coarsen(y=levels[0], x=levels[0], boundary="pad").mean()
    with rasterio.open("out.tif") as file:
        assert file.overviews(bands) == levels
    with rasterio.open("out.tif", overview_level=0) as file:
        found = file.read(masked=True).filled(np.nan)
    np.testing.assert_allclose(found.squeeze(), expected, rtol=1e-5)


def test_variables_and_layers_become_named_bands():
    coords = {"kind": ["ash", "oak"], "level": [0], "y": [1.0, 0], "x": [0.0, 1]}
    values = xr.DataArray(np.arange(8.0).reshape(2, 1, 2, 2), coords)
    write_array(xr.Dataset({"a": values, "b": -values, "c": values}), "out.tif", keep=["[ab]"])
    with rasterio.open("out.tif") as file:
        assert file.descriptions == ("a ash", "a oak", "b ash", "b oak")
        np.testing.assert_array_equal(file.read()[:, 0, 1], [1, 5, -1, -5])
    with pytest.raises(ValueError, match=r"--keep d: no such variable; choose from a"):
        write_array(xr.Dataset({"a": values}), "out.nc", keep=["d"])


def test_to_raster_declares_nodata_and_keeps_band_names():
    raster(np.ones((2, 5, 5), "float32"), descriptions=("red", "nir"), **UTM)
    sk.iterated_smooth(rioxarray.open_rasterio("in.tif"), 30).rio.to_raster("out.tif")
    with rasterio.open("out.tif") as file:
        assert np.isnan(file.nodata)
        assert file.descriptions == ("red", "nir")
    sk.local_polynomial(rioxarray.open_rasterio("in.tif")[1], 60).estimate.rio.to_raster("one.tif")


@pytest.mark.parametrize("stored", [{"dtype": "f2"}, {"dtype": ">i2", "compression": "lzf"}])
def test_hdf5_values_are_h5pys(stored):
    with h5py.File("in.h5", "w") as file:
        values = file.create_dataset("a/v", data=[[1, -32767, 3], [4, 5, 6]], **stored)
        file["gate"] = [10.0, 20, 30]
        file["gate"].make_scale()
        values.dims[1].attach_scale(file["gate"])
        file.attrs.update({"site": np.bytes_("Ny-Alesund"), "on": True, "table": np.eye(2)})
        values.attrs["units"] = np.array([b"mV"]) if "compression" in stored else np.bytes_("mV")
        file["other"] = np.zeros(2, [("a", "f2"), ("b", "i1")])
        file["link"] = h5py.SoftLink("/a/v")
        expected = values[...]
    np.testing.assert_array_equal(open_array("in.h5", "link"), expected)
    with netCDF4.Dataset(copy("in.h5", "out.nc")) as file:
        file.set_auto_mask(False)
        np.testing.assert_array_equal(file["v"][:], expected)
        assert (file.site, file["v"].units, list(file["gate"][:])) == (
            "Ny-Alesund",
            "mV",
            [10, 20, 30],
        )


@seeded
@given(
    dtype=st.sampled_from(["u1", "<i2", ">i2", ">u4", "i8", "f2", ">f4", "f8"]),
    layout=st.sampled_from([{}, {"compression": "lzf"}, {"chunks": (2, 3), "fletcher32": True}]),
    fill=st.sampled_from([None, 3, [3]]),
    scale=st.sampled_from([None, 0.5]),
)
def test_hdf5_of_any_type_and_layout(dtype, layout, fill, scale):
    with h5py.File("in.h5", "w") as file:
        stored = file.create_dataset("g/v", (5, 7), dtype, fillvalue=3, **layout)
        stored[:4] = np.arange(28).reshape(4, 7)
        stored.attrs.update({"_FillValue": np.array(fill, dtype)} if fill else {})
        stored.attrs.update({"scale_factor": scale} if scale else {})
        expected = np.where(stored[...] == (fill or -1), np.nan, stored[...] * (scale or 1))
    np.testing.assert_array_equal(open_array("in.h5"), expected)


@settings(seeded, max_examples=25)
@given(
    version=st.sampled_from([2, 3]),
    chunks=st.tuples(st.integers(1, 9), st.integers(1, 7)),
    coding=st.sampled_from(
        [
            {},
            {"_FillValue": -999.0},
            {"compressors": None},
            {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1},
        ]
    ),
)
def test_zarr_values_are_xarrays(version, chunks, coding):
    values = np.random.default_rng(0).random((9, 7))
    values[2:6] = np.nan
    with warnings.catch_warnings(action="ignore"):
        xr.DataArray(values, dims=("y", "x"), name="c").to_zarr(
            "in.zarr", mode="w", zarr_format=version, encoding={"c": coding | {"chunks": chunks}}
        )
        expected = xr.open_zarr("in.zarr")["c"]
    np.testing.assert_allclose(open_array("in.zarr"), expected, rtol=1e-12)
    np.testing.assert_allclose(open_array("in.zarr")[3:8, 1:6], expected[3:8, 1:6], rtol=1e-12)


def test_zarr_without_names():
    zarr.create_array("c.zarr", data=np.eye(3), dimension_names=(None, None))
    zarr.open_group("group.zarr", mode="w").create_array(
        "v", data=np.eye(3), shards=(3, 3), chunks=(1, 3)
    )
    for name in ("c.zarr", "group.zarr"):
        np.testing.assert_array_equal(open_array(name), np.eye(3))


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("length", [1, 600_000])
def test_no_sound_netcdf3_file_is_called_damaged(form, length):
    with netCDF4.Dataset("in.nc", "w", format=form) as file:
        file.setncatts({"mode": "stare", "variables": 1})
        file.createDimension("x", None)
        file.createVariable("v", "i2", "x")[:length] = 3
    assert open_array("in.nc").shape == (length,)
    Path("cut.nc").write_bytes(Path("in.nc").read_bytes()[:-4])
    with pytest.raises(OSError, match="truncated"):
        open_array("cut.nc")
