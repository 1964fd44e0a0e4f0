"""The rules that hold everywhere, applied to every public function that they fit."""

import copy
import inspect
import pickle
import pydoc
from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rioxarray
import shapely
import trimesh
import xarray as xr

import spatialkernel as sk

from .mesh.surfaces import cifti_scalars
from .public import FUNCTIONS

WIDTHS = {"time": "40s", "range": 150}
RNG = np.random.default_rng(0)

# Functions of a curtain: how to call each, and the power of the data's scale in its main variable.
CELLWISE = {
    "rodeo": (lambda d: sk.rodeo(d, slope="range", resolution=True), "estimate", 1),
    "local_polynomial": (lambda d: sk.local_polynomial(d, WIDTHS, slope="time"), "estimate", 1),
    "iterated_smooth": (
        lambda d: sk.iterated_smooth(d, WIDTHS).to_dataset(name="estimate"),
        "estimate",
        1,
    ),
    "scale_space": (lambda d: sk.scale_space(d, WIDTHS | {"range": [100, 300]}), "estimate", 1),
    "rodeo_scale_space": (
        lambda d: sk.rodeo_scale_space(d, [1, 3], ["time", "range"]),
        "estimate",
        1,
    ),
    "lidar.dial_concentration": (
        lambda d: sk.lidar.dial_concentration(
            d, off_line(d), cross_section=1e-24, bandwidth=WIDTHS
        ),
        "concentration",
        0,
    ),
    "lidar.raman_extinction": (
        lambda d: sk.lidar.raman_extinction(d, wavelength=355, raman_wavelength=387),
        "extinction",
        0,
    ),
    "lidar.hsrl_extinction": (
        lambda d: sk.lidar.hsrl_extinction(d, wavelength=532, range_corrected=True),
        "extinction",
        0,
    ),
}
CURTAIN = CELLWISE | {
    "lidar.layer_edges": (sk.lidar.layer_edges, "height", 0),
    "lidar.boundary_layer_top": (sk.lidar.boundary_layer_top, "height", 0),
    "lidar.ratio": (lambda d: sk.lidar.ratio(d, off_line(d)), "ratio", 1),
    "lidar.elastic_extinction": (
        lambda d: sk.lidar.elastic_extinction(
            d, wavelength=1064, range_corrected=True, reference=(8000, 9000), bandwidth=WIDTHS
        ),
        "extinction",
        0,
    ),
}


@cache
def samples():
    points = gpd.GeoDataFrame(
        {"mark": RNG.normal(size=300)},
        geometry=shapely.points(RNG.normal([5e5, 6e6], 500, (300, 2))),
        crs=32633,
    )
    mesh = trimesh.creation.icosphere(3, 50)
    mesh.vertices *= [1, 1.3, 0.8]
    y, x = np.ogrid[:300, :300]
    radii = 8 + 4 * RNG.random((10, 10)).repeat(30, 0).repeat(30, 1)
    sizes = RNG.lognormal(0, 0.3, 500)
    return {
        "curtain": curtain(),
        "sky": sk.datasets.sky(40, 300).signal,
        "ceilometer": sk.datasets.sky(40).rename(signal="beta_att", co="p_pol", cross="x_pol"),
        "points": points,
        "raster": points.kernel.intensity(200, resolution=100),
        "risk": sk.relative_risk(points.cx[500_200:, :], points, 200, resolution=100),
        "areas": gpd.GeoDataFrame(geometry=points.geometry[:3].buffer(300)),
        "mesh": mesh,
        "cifti": cifti_scalars(np.sin(np.arange(len(mesh.vertices) + 27))),
        "values": xr.DataArray(RNG.normal(size=len(mesh.vertices)), dims="vertex"),
        "sizes": sizes,
        "unfolded": sk.stereology.unfold_chords(sizes),
        "image": np.hypot(y % 30 - 15, x % 30 - 15) < radii,
    }


# The other functions: the samples that they take, and their options.
OTHERS = {
    "smoothing_criterion": ("curtain", {}),
    "intensity": ("points", {"resolution": 100}),
    "intensity_bandwidth": ("points", {}),
    "intensity_criterion": ("points", {}),
    "adaptive_bandwidths": ("points", {"bandwidth": 200}),
    "relative_risk": ("points points", {"bandwidth": 200, "resolution": 100}),
    "smooth_marks": ("points", {"mark": "mark", "bandwidth": 200, "resolution": 100}),
    "hotspots": ("raster", {}),
    "significant_areas": ("risk", {}),
    "expected_counts": ("raster areas", {}),
    "lidar.channels": ("ceilometer", {}),
    "lidar.classify": ("sky", {"wavelength": 532}),
    "lidar.geometry": ("sky", {"zenith": 15}),
    "lidar.products": ("ceilometer", {}),
    "lidar.standard_atmosphere": ("values", {}),
    "lidar.molecular_extinction": ("values", {"wavelength": 355}),
    "mesh.smooth": ("mesh values", {"fwhm": 20}),
    "mesh.estimate_fwhm": ("mesh values", {}),
    "mesh.smooth_cifti": ("cifti mesh", {"fwhm": 20}),
    "mesh.defects": ("mesh", {}),
    "mesh.neighbours": ("mesh", {}),
    "mesh.topology": ("mesh", {}),
    "mesh.vertex_areas": ("mesh", {}),
    "mesh.vertex_curvature": ("mesh", {}),
    "stereology.unfold_chords": ("sizes", {"probe_length": 1e3}),
    "stereology.unfold_chords_erm": ("sizes", {"probe_length": 1e3}),
    "stereology.unfold_sections": ("", {"radii": RNG.lognormal(0, 0.3, 500)}),
    "stereology.unfold_image": ("image", {}),
    "stereology.measure_chords": ("image", {}),
    "stereology.measure_sections": ("image", {}),
    "stereology.by_diameter": ("unfolded", {}),
    "stereology.compare": ("unfolded unfolded", {}),
    "stereology.label_sections": ("image", {}),
    "stereology.summary": ("unfolded", {}),
    "censored.density": ("sizes", {"level": 0.9, "resamples": 50}),
    "datasets.curtain": ("", {"profiles": 20}),
    "datasets.dial_plume": ("", {"profiles": 20}),
    "datasets.sky": ("", {"profiles": 20}),
}
# Files, figures and reusable objects have no result to compare; their own tests cover them.
SETTINGS = ("set_limits",)
NO_RESULT = (
    *SETTINGS,
    "plot.",
    "mesh.read_",
    "mesh.write_",
    "mesh.Smoother",
    "datasets.random_",
)


def each(names):
    return pytest.mark.parametrize("name", names)


def curtain(dtype="float64"):
    """Whole numbers, so that every type holds the same values."""
    scene = sk.datasets.curtain(70, 110, noise=0.5).signal
    data = (3e8 * scene + 200).round().astype(dtype)
    return data.assign_attrs(units="count", long_name="return", valid_range=[0, 30000])


def off_line(on):
    off = curtain() * (1 + curtain().range / 1e4)
    return off.reindex_like(on).broadcast_like(on)


def run(name, data):
    return CURTAIN[name][0](data)


@cache
def expected(name):
    return run(name, curtain())


def assert_close(actual, wanted, tolerance=1e-6):
    actual = actual.transpose(*wanted.dims)
    np.testing.assert_allclose(actual, wanted, atol=tolerance * float(abs(wanted).max()))


def call(name):
    if name in CURTAIN:
        data = curtain()
        return [data], lambda: run(name, data)
    inputs = [samples()[key] for key in OTHERS[name][0].split()]
    return inputs, lambda: FUNCTIONS[name](*inputs, **OTHERS[name][1])


def fingerprint(value):
    if hasattr(value, "nifti_header"):
        return value.to_bytes()
    if isinstance(value, trimesh.Trimesh):
        return value.vertices.tobytes(), value.faces.tobytes()
    if isinstance(value, xr.DataArray | xr.Dataset):
        return pickle.dumps(value.to_dict(encoding=True))
    return value.to_csv() if isinstance(value, pd.DataFrame | pd.Series) else pickle.dumps(value)


def test_every_public_function_is_listed():
    assert {name for name in FUNCTIONS if not name.startswith(NO_RESULT)} == {*CURTAIN, *OTHERS}


@each(FUNCTIONS)
def test_is_documented_and_typed_with_keyword_only_options(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    assert FUNCTIONS[name].__doc__
    assert all(p.annotation is not p.empty for p in parameters)
    assert sum(p.kind != p.KEYWORD_ONLY for p in parameters) <= 3


@each([name for name in FUNCTIONS if "." not in name and name not in SETTINGS])
def test_the_accessor_shows_the_function(name):
    method = getattr(curtain().kernel, name)
    assert (
        list(inspect.signature(method).parameters)
        == list(inspect.signature(FUNCTIONS[name]).parameters)[1:]
    )
    assert FUNCTIONS[name].__doc__.splitlines()[0] in pydoc.render_doc(method)


@each([*CURTAIN, *OTHERS])
def test_repeats_itself_and_leaves_its_inputs_alone(name):
    inputs, function = call(name)
    before = [fingerprint(copy.deepcopy(value)) for value in inputs]
    assert fingerprint(function()) == fingerprint(function())
    assert [fingerprint(copy.deepcopy(value)) for value in inputs] == before


@each([*CURTAIN, *OTHERS])
def test_labelled_results_survive_files(name, tmp_path):
    result = call(name)[1]()
    if not isinstance(result, xr.DataArray | xr.Dataset):
        assert pickle.loads(pickle.dumps(result)).__class__ is result.__class__
        return
    result = result.to_dataset(name="result") if isinstance(result, xr.DataArray) else result
    result.to_netcdf(tmp_path / "out.nc")
    result.to_zarr(tmp_path / "out.zarr", zarr_format=2)
    for path in tmp_path / "out.nc", tmp_path / "out.zarr":
        stored = xr.load_dataset(path, decode_coords="all")
        xr.testing.assert_equal(stored, result)
        assert set(stored.attrs) == set(result.attrs)


@each([name for name in OTHERS if OTHERS[name][0]] + list(CURTAIN))
def test_the_wrong_kind_of_input_is_a_clear_error(name):
    inputs, options = ("curtain", {}) if name in CURTAIN else OTHERS[name]
    with pytest.raises((TypeError, ValueError), match=r"text|; give "):
        if name in CURTAIN:
            run(name, curtain().astype(str))
        else:
            FUNCTIONS[name](*["text"] * len(inputs.split()), **options)


@each(CURTAIN)
def test_is_lazy_and_keeps_chunks_on_a_cluster(name, no_compute, cluster):
    data = curtain().chunk(time=25, range=60)
    with no_compute():
        lazy = run(name, data)
    for variable in lazy.values():
        assert all(
            variable.chunksizes[d] == data.chunksizes[d] for d in data.dims if d in variable.dims
        )
    for key, variable in lazy.compute().items():
        assert isinstance(expected(name)[key].data, np.ndarray)
        assert_close(variable, expected(name)[key])


@each(CURTAIN)
def test_order_and_direction_do_not_matter(name):
    back = slice(None, None, -1)
    result = run(name, curtain().isel(time=back, range=back).T)
    for key, variable in result.sortby([d for d in ("time", "range") if d in result.dims]).items():
        assert_close(variable, expected(name)[key])


@each(CURTAIN)
@pytest.mark.parametrize("dtype", ["float32", "int16", "int64"])
def test_precision_is_kept(name, dtype):
    key = CURTAIN[name][1]
    result = run(name, curtain(dtype))[key]
    assert result.dtype == ("float64" if dtype == "int64" else "float32")
    assert_close(result, expected(name)[key], 2e-3)


@each(CURTAIN)
@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_results_scale_with_the_data(name, factor):
    _, key, power = CURTAIN[name]
    result = run(name, (factor * curtain()).astype("float32"))[key]
    assert_close(result.astype(float) / factor**power, expected(name)[key], 2e-3)


@each([name for name in CELLWISE if CELLWISE[name][2]])
def test_an_offset_passes_through(name):
    result = run(name, (curtain() + 1e5).astype("float32")).estimate
    assert_close(result.astype(float) - 1e5, expected(name).estimate, 1e-4)


@each(CELLWISE)
@pytest.mark.parametrize("mark", [np.nan, np.inf, -np.inf, "masked", "_FillValue"])
def test_a_missing_cell_does_not_spread(name, mark):
    data, key = curtain(), CELLWISE[name][1]
    data[30, 50] = -999 if isinstance(mark, str) else mark
    if mark == "masked":
        data = data.copy(data=np.ma.masked_equal(data.values, -999))
    elif mark == "_FillValue":
        data.attrs["_FillValue"] = -999.0
    result = run(name, data)[key]
    assert result.isel(time=30, range=50).isnull().all()
    assert result.isnull().sum() == result.isel(time=30, range=50).size
    assert abs(result - expected(name)[key]).max() < 0.1 * abs(expected(name)[key]).max()


@each(CURTAIN)
def test_other_dimensions_are_a_batch(name):
    pair = xr.concat([curtain()[::-1].assign_coords(time=curtain().time), curtain()], "channel")
    key = CURTAIN[name][1]
    assert_close(
        run(name, pair.assign_coords(channel=["a", "b"]))[key].sel(channel="b"), expected(name)[key]
    )


@each(CURTAIN)
def test_results_are_fresh_and_packing_is_not_inherited(name, tmp_path):
    packing = {"signal": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}}
    curtain().to_dataset(name="signal").to_netcdf(tmp_path / "in.nc", encoding=packing)
    result = run(name, xr.load_dataarray(tmp_path / "in.nc"))
    assert result.attrs or result.estimate.attrs["bandwidth_range"]
    for variable in result.values():
        assert "valid_range" not in variable.attrs and "scale_factor" not in variable.encoding
        assert variable.attrs["long_name"] != "return"
        assert "units" in variable.attrs or "flag_values" in variable.attrs
    result.to_netcdf(tmp_path / "out.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "out.nc"), result)


@pytest.mark.parametrize(
    "function",
    [
        lambda raster: raster,
        lambda raster: sk.iterated_smooth(raster, 200),
        lambda raster: sk.rodeo(raster).estimate,
        lambda raster: sk.local_polynomial(raster, 200, slope="x").slope_x,
    ],
)
def test_a_map_stays_georeferenced(function, tmp_path):
    raster = samples()["raster"]
    result = function(raster)
    result.rio.to_raster(tmp_path / "out.tif")
    with rioxarray.open_rasterio(tmp_path / "out.tif") as stored:
        assert stored.rio.crs == raster.rio.crs == 32633
        assert stored.rio.transform().almost_equals(raster.rio.transform())
        np.testing.assert_array_equal(stored[0], result)


@each(["rodeo", "local_polynomial", "iterated_smooth", "scale_space", "rodeo_scale_space"])
def test_a_dataset_maps_over_its_variables(name):
    data = xr.Dataset({"one": curtain(), "two": 2 * curtain()})
    result = (
        sk.iterated_smooth(data, WIDTHS).two
        if name == "iterated_smooth"
        else run(name, data).two_estimate
    )
    assert_close(result / 2, expected(name).estimate)
