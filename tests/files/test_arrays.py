import math
from types import SimpleNamespace

import dask.array as da
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray  # noqa: F401
import tifffile
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import io

from spatialkernel._io.atomic import staged
from spatialkernel.cli.files import blocks
from spatialkernel.cli.files.arrays import open_array, read_result, write_array

LIDAR = {
    "L2_*": "attenuated_backscatter_0",
    "awrhsrl*": "beta_a_backscat",
    "doppler*": "beta",
    "earlinet_data*": "phy",
    "earlinet_solution*": "extinction",
    "embrapa*": "counts_355",
    "live_2021*": "beta_att",
    "live_2026*": "beta_att",
    "raw_chm*": "beta_raw",
    "sgpmpl*": "signal_return_co_pol",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def curtain(start="2024-05-01", profiles=30):
    coords = {
        "time": pd.date_range(start, periods=profiles, freq="15s"),
        "range": 7.5 * np.arange(9),
    }
    return xr.DataArray(np.random.default_rng(profiles).random((profiles, 9)), coords, name="beta")


def raster(bands=1):
    values = np.arange(bands * 600, dtype="int16").reshape(bands, 20, 30)
    coords = {"y": 6e6 - 10.0 * np.arange(20), "x": 5e5 + 10.0 * np.arange(30)}
    return xr.DataArray(values, coords, ("band", "y", "x")).rio.write_crs(32633).rio.write_nodata(7)


@pytest.mark.parametrize(("pattern", "name"), LIDAR.items())
def test_real_files_open_and_round_trip(data_dir, pattern, name):
    (path,) = (data_dir / "lidar").glob(pattern)
    data = open_array(path, name)
    assert all(coordinate.chunks is None for coordinate in data.coords.values())
    with xr.open_dataset(path, decode_timedelta=False) as file:
        np.testing.assert_array_equal(data, file[name])
        if "range" in file:
            np.testing.assert_array_equal(data["range"], np.atleast_2d(file["range"])[0])
    for output in ("out.nc", "out.zarr"):
        write_array(data, output)
        back = read_result(output)[name]
        xr.testing.assert_equal(back.drop_vars(set(back.coords) - set(data.coords)), data)


@pytest.mark.parametrize("dim", ["time", "profile"])
def test_daily_files_join_in_time_order(dim, no_compute):
    days = [curtain(f"2024-05-0{day}", 20 + day) for day in (1, 2, 3)]
    for name, day in zip("cab", days, strict=True):
        if dim == "profile":
            day = day.swap_dims(time=dim).assign_coords(profile=np.arange(len(day)))
        day.reset_coords().to_netcdf(f"{name}.nc")
    with no_compute():
        joined = open_array("*.nc")
    xr.testing.assert_equal(joined.swap_dims({dim: "time"}), xr.concat(days, "time"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda day: day[:, :5], "shape"),
        (lambda day: day.assign_coords(range=day.range * 2), "'range' values"),
        (lambda day: day.assign_attrs(units="km-1"), "units"),
    ],
)
def test_unlike_files_are_not_joined(change, cause):
    curtain().to_netcdf("a.nc")
    change(curtain("2024-05-02")).to_netcdf("b.nc")
    with pytest.raises(ValueError, match=rf"a\.nc and b\.nc differ in .*{cause}"):
        open_array("*.nc")


def test_groups_and_candidates():
    data = curtain()
    bare = data.drop_vars(data.coords)
    xr.DataTree.from_dict(
        {"/": data.coords.to_dataset(), "raw": xr.Dataset({"beta": bare, "depol": bare})}
    ).to_netcdf("in.nc")
    xr.testing.assert_equal(open_array("in.nc", "raw/beta"), data)
    xr.testing.assert_equal(open_array("in.nc", "BETA"), data)
    for wanted in (None, "gamma"):
        with pytest.raises(ValueError, match="raw/beta, raw/depol"):
            open_array("in.nc", wanted)


def test_plain_hdf5():
    with h5py.File("in.h5", "w") as file:
        file["data/signal"], file["data/square"] = np.ones((5, 7), ">f4"), np.eye(4)
        file["time"], file["data/range"] = np.arange(5.0), 15 * np.arange(7.0)
    signal = open_array("in.h5", "signal")
    assert signal.dims == ("time", "range")
    assert signal.sum() == 35
    np.testing.assert_array_equal(open_array("in.h5", "square").T, np.eye(4))


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("version", [2, 3])
def test_zarr_stores(version):
    gappy = curtain().where(curtain() > 0.1)
    gappy.to_zarr("in.zarr", zarr_format=version, encoding={"beta": {"_FillValue": -999.0}})
    xr.testing.assert_equal(open_array("in.zarr"), gappy)
    zarr.save_array("bare.zarr", np.eye(3), zarr_format=version)
    np.testing.assert_array_equal(open_array("bare.zarr"), np.eye(3))


def test_long_stored_chunks_are_cut_to_size(monkeypatch):
    monkeypatch.setattr(blocks, "chunk_cells", lambda: 90)
    curtain(profiles=200).to_netcdf("in.nc", encoding={"beta": {"chunksizes": (150, 2)}})
    assert open_array("in.nc").data.chunksize == (10, 9)
    xr.testing.assert_equal(open_array("in.nc"), curtain(profiles=200))


def test_packing_is_undone_and_not_inherited():
    packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1}
    curtain().where(curtain() > 0.1).to_netcdf("in.nc", encoding={"beta": packing})
    data = open_array("in.nc")
    xr.testing.assert_equal(data, xr.load_dataarray("in.nc"))
    small = data.copy(data=data.data * 1e-6)
    write_array(small, "out.nc")
    xr.testing.assert_equal(xr.load_dataarray("out.nc"), small)


def test_cells_never_written_are_missing():
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 3)
        file.createVariable("v", "f4", "x")[:2] = 1
    np.testing.assert_array_equal(open_array("in.nc"), [1, 1, np.nan])


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_truncated_file_is_refused(tmp_path, form, unlimited):
    path = tmp_path / "in.nc"
    curtain(profiles=300).to_netcdf(path, format=form, engine="netcdf4", unlimited_dims=unlimited)
    assert open_array(path).shape == (300, 9)
    whole = path.read_bytes()
    for size in (0, 50, len(whole) // 2, len(whole) - 8):
        path.write_bytes(whole[:size])
        with pytest.raises(OSError, match=r"in\.nc, which is truncated"):
            open_array(path).compute()


@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=4), st.integers(1, 10**5))
def test_chunks_hold_a_few_million_cells_whatever_the_file_has(shape, stored):
    chunk = blocks.chunk_shape(shape, [min(stored, size) for size in shape])
    assert all(1 <= side <= size for side, size in zip(chunk, shape, strict=True))
    assert min(math.prod(shape), 1.5e6) <= math.prod(chunk) <= 4.5e6


@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
def test_shared_tasks_run_once(output):
    calls = []
    source = curtain().chunk(time=(7, 11, 12))
    shared = source.copy(
        data=source.data.map_blocks(lambda b: calls.append(1) or b, meta=source.data)
    )
    result = xr.Dataset({"a": shared + 1, "flag": shared > 0.5, "top": shared.max("range"), "n": 3})
    write_array(result, output)
    assert len(calls) == 3
    xr.testing.assert_equal(read_result(output), result)


@pytest.mark.parametrize("output", ["out.nc", "out.zarr", "out.tif"])
@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("where", ["here", "cluster"])
def test_rasters_keep_their_place_and_gaps(request, monkeypatch, output, bands, where):
    if where == "cluster":
        request.getfixturevalue("cluster")
    monkeypatch.setattr(blocks, "chunk_cells", lambda: 150)
    raster(bands).rio.to_raster("in.tif")
    data = open_array("in.tif")
    write_array(data, output, like=data)
    back = open_array(output)
    np.testing.assert_array_equal(back, raster(bands).where(raster(bands) != 7).squeeze())
    assert (back.rio.crs, back.rio.transform()) == (raster().rio.crs, raster().rio.transform())
    if output == "out.tif":
        with rasterio.open(output) as file:
            assert (file.nodata, file.read(1)[0, 7], file.profile["tiled"]) == (7, 7, True)


def test_a_rotated_raster_keeps_its_transform():
    transform = rasterio.Affine(8, 6, 5e5, 6, -8, 6e6)
    profile = {"height": 4, "width": 5, "count": 1, "dtype": "float32", "crs": 32633}
    with rasterio.open("in.tif", "w", transform=transform, **profile) as file:
        file.write(np.ones((1, 4, 5), "float32"))
    write_array(open_array("in.tif"), "out.tif")
    with rasterio.open("out.tif") as file:
        assert file.transform == transform


@pytest.mark.parametrize(("shape", "dtype"), [((8, 9), "u1"), ((8, 9, 3), "u1"), ((8, 9), "u2")])
@pytest.mark.parametrize("output", ["out.png", "out.tif"])
def test_images_round_trip(shape, dtype, output):
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape).astype(dtype)
    io.imsave("in.png", pixels)
    image = open_array("in.png")
    write_array(image.astype("float32"), output, like=image)
    xr.testing.assert_equal(open_array(output), image)


def test_three_slices_are_not_colours():
    tifffile.imwrite("in.tif", np.ones((3, 8, 9), "u1"), photometric="minisblack")
    write_array(open_array("in.tif"), "out.tif")
    assert open_array("out.tif").sizes == {"z": 3, "y": 8, "x": 9}


@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 3)])
@pytest.mark.parametrize("pages", [1, 2])
def test_lzw_tiffs(shape, pages):
    pixels = np.random.default_rng(0).integers(255, size=(pages, *shape), dtype="u1")
    first, *rest = map(Image.fromarray, pixels)
    first.save("in.tif", compression="tiff_lzw", save_all=True, append_images=rest)
    np.testing.assert_array_equal(open_array("in.tif"), pixels.squeeze())


def test_a_truncated_stack_is_not_taken_for_one_slice(tmp_path):
    tifffile.imwrite("in.tif", np.ones((6, 50, 60), "u1"), imagej=True)
    (tmp_path / "in.tif").write_bytes((tmp_path / "in.tif").read_bytes()[:9000])
    with pytest.raises(OSError, match="truncated"):
        open_array("in.tif")


def test_overlapping_files_are_reported():
    for name in "ab":
        curtain().to_netcdf(f"{name}.nc")
    with pytest.warns(UserWarning, match="overlap in time"):
        open_array("*.nc")


def test_floats_are_not_squeezed_into_a_png():
    with pytest.raises(ValueError, match=r"write \.tif"):
        write_array(curtain(), "out.png")


@pytest.mark.parametrize(("change", "redone"), [("none", 0), ("settings", 1), ("input", 1)])
def test_zarr_resumes_only_the_same_job(tmp_path, change, redone):
    def job(settings, fail):
        def block(values, block_id):
            if fail and block_id == (90,):
                raise OSError("no room")
            return values + (1 if fail else 2)

        lazy = da.zeros(100, chunks=1).map_blocks(block, meta=np.empty(0))
        with staged("out.zarr", inputs=["in"], settings=settings) as (path,):
            write_array(xr.DataArray(lazy, name="v"), path)

    (tmp_path / "in").write_text("old")
    with pytest.raises(OSError, match="no room"):
        job("first", fail=True)
    assert not (tmp_path / "out.zarr").exists()
    if change == "input":
        (tmp_path / "in").write_text("new")
    job("second" if change == "settings" else "first", fail=False)
    values = read_result("out.zarr")["v"].values
    assert (values[0], values[90]) == (1 + redone, 2)
    assert set(values) <= {1, 2}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.zarr"]


def test_a_job_is_refused_at_once_only_if_no_compression_could_fit_it(monkeypatch):
    zeros = curtain() * 0
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=zeros.nbytes / 10))
    write_array(zeros, "fits.nc")
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=zeros.nbytes / 50))
    with pytest.raises(OSError, match="of space left"):
        write_array(zeros, "out.nc")
