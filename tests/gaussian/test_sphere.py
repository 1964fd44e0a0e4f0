"""Widths in ground distance, against great-circle sums."""

import numpy as np
import pint
import pyproj
import pytest
import rioxarray
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialkernel as sk
from spatialkernel.gaussian.arrays import graticule, ground_graph

from .globes import RADIUS, areas, curvilinear, noise, tilted, world, worst_error

GRIDS = {
    "world": world(3),
    "rows at the poles": noise(np.arange(0, 360, 3.0), np.arange(-90, 91, 3.0)),
    "odd turn": noise(np.arange(75) * 4.8, np.arange(-80, 90, 4.0)),
    "uneven latitudes": noise(
        np.arange(0, 360, 3.0), np.degrees(np.arcsin(np.arange(-19.5, 20) / 20))
    ),
    "sector": noise(np.arange(0, 90, 2.0), np.arange(40, 90, 2.0)),
    "no whole turn": noise(np.arange(0, 350, 3.3), np.arange(40, 90, 2.0)),
    "uneven longitudes": noise(np.arange(40) * (1 + np.arange(40) / 80), np.arange(40, 70, 1.0)),
    "region": noise(np.arange(-10, 40, 1.0), np.arange(30, 60, 1.0)),
}


def continents(data):
    lon, lat = np.radians(data.lon), np.radians(data.lat)
    return (np.sin(3 * lon) * np.cos(4 * lat) > 0.6).transpose(*data.dims)


@pytest.mark.parametrize("km", [120, 700, 3000, 6000])
@pytest.mark.parametrize("name", GRIDS)
def test_great_circle_means(name, km):
    data = GRIDS[name].where(GRIDS[name] < 1.5)
    result = data.kernel.iterated_smooth(f"{km}km")
    assert worst_error(result, data, areas(data), km) < (0.015 if "uneven" in name else 0.005)
    np.testing.assert_array_equal(result.isnull(), data.isnull())
    assert result.attrs["bandwidth"] == pytest.approx(km * 1e3)


@pytest.mark.parametrize("km", [200, 600, 4000])
def test_a_curvilinear_grid(km):
    plain = world(3).where(world(3) < 1.5)
    data = tilted(plain)
    result = sk.iterated_smooth(data, f"{km}km")
    assert worst_error(result, data, areas(plain), km) < 0.01
    turned = sk.iterated_smooth(data.T, {"lat": f"{km}km", "lon": f"{km}km"})
    xr.testing.assert_allclose(turned.T, result)


@given(st.floats(-180, 180), st.floats(-90, 80), st.floats(0.02, 1), st.floats(0.3, 30))
def test_any_region(west, south, step, cells):
    data = noise(west + step * np.arange(24), np.linspace(south, min(south + 20 * step, 90), 20))
    km = cells * step * 111
    assert worst_error(sk.iterated_smooth(data, f"{km}km"), data, areas(data), km, 10) < 0.02


@pytest.mark.parametrize("name", ["world", "rows at the poles", "tilted"])
def test_diffusion_is_the_same_gaussian_in_the_open(name):
    plain = GRIDS.get(name, world(3))
    data = tilted(plain) if name == "tilted" else plain
    for km in (1300, 3000):
        result = sk.iterated_smooth(data, f"{km}km", barrier=xr.zeros_like(data, bool))
        assert worst_error(result, data, areas(plain), km) < 0.02


@pytest.mark.parametrize("cells", [1.7, 2.9, 3.3, 4.6])
@pytest.mark.parametrize("is_tilted", [False, True])
def test_diffusion_is_the_gaussian_at_every_cell_when_few_cells_wide(cells, is_tilted):
    plain, km = world(2), cells * 222.4
    data = tilted(plain) if is_tilted else plain
    result = sk.iterated_smooth(data, f"{km}km", barrier=data > 9)
    assert worst_error(result, data, areas(plain), km, count=10) < 0.02
    assert abs(result - sk.iterated_smooth(data, f"{km}km")).max() < 0.02 * result.std()


@pytest.mark.parametrize("cells", [0.75, 1, 1.3, 1.55])
def test_narrow_diffusion_has_the_gaussians_peak(cells):
    data, width = 0 * world(2), f"{cells * 222.4}km"
    data[[8, 20, 45], [0, 60, 120]] = 1
    plain = sk.iterated_smooth(data, width)
    assert abs(sk.iterated_smooth(data, width, barrier=data > 9) - plain).max() < 0.01 * plain.max()


@pytest.mark.parametrize("cells", [0.4, 0.7, 1, 1.2, 1.5])
def test_narrow_diffusion_hardly_dips_and_fills_gaps_with_means(cells):
    data, width = world(2), f"{cells * 222.4}km"
    is_known = data.copy(data=np.random.default_rng(0).random(data.shape) < 0.004)
    land = continents(data)
    assert sk.iterated_smooth(1.0 * is_known, width, barrier=land).min() > -3e-6
    signs = np.sign(data).where(is_known)
    assert abs(sk.iterated_smooth(signs, width, barrier=land, fill_gaps=True)).max() < 1.1


def test_diffusion_hardly_dips_in_the_coarse_part_of_a_stretched_grid():
    x = np.radians(np.cumsum(np.where(np.arange(60) < 40, 0.1, 0.5)))
    data = curvilinear(np.zeros((60, 60)), *np.meshgrid(x, x))
    data[50, 50] = 1
    assert sk.iterated_smooth(data, "30km", barrier=data > 9).min() > -3e-6


def test_a_covariance_in_metres_is_refused_on_a_grid_in_degrees():
    with pytest.raises(ValueError, match="covariance would be 2000 degrees"):
        sk.iterated_smooth(world(6), covariance=4e6 * np.eye(2))


def test_diffusion_on_a_skewed_grid():
    j, i = np.mgrid[:90, :90] * np.radians(0.1)
    data = curvilinear(np.zeros((90, 90)), i + 0.5 * j, j)
    data[45, 45] = 1
    around = sk.iterated_smooth(data, "50km", barrier=data < 0)
    assert abs(around - sk.iterated_smooth(data, "50km")).max() < 0.02 * around.max()


@pytest.mark.parametrize("is_tilted", [False, True])
def test_a_barrier_holds_and_each_sea_keeps_its_integral(is_tilted):
    plain = world(2)
    west = (plain.lon < 0) & (plain.lat < 99)
    walls = plain.lon.isin([-1, 179]) | continents(plain)
    plain = (plain + 3).where(west, 0)
    data = tilted(plain) if is_tilted else plain
    result = sk.iterated_smooth(data, "900km", barrier=walls.T.values).values
    is_east = (~west & ~walls).T.values
    assert np.abs(result[is_east]).max() < 1e-9
    before = (plain.where(~walls) * areas(plain)).sum().item()
    assert np.nansum(result * areas(plain)) == pytest.approx(
        before, rel=1e-4 if is_tilted else 1e-9
    )


def test_links_that_skip_cells_act_as_their_neighbours_would(monkeypatch):
    data = noise(np.arange(0, 360, 0.5), np.arange(78, 89, 0.5))
    land = continents(data) | (data.lon % 60 == 0)
    quick = sk.iterated_smooth(data, "150km", barrier=land)
    monkeypatch.setattr(ground_graph, "_LEAST_TOP_RATE", 1e9)
    plain = sk.iterated_smooth(data, "150km", barrier=land)
    assert abs(quick - plain).max() < 0.04 * plain.std()


def test_the_fold_of_a_tripolar_grid_is_open():
    """Rings round a line, whose two sides the last row's halves are."""
    angle, ring = np.meshgrid((np.arange(160) + 0.5) * np.pi / 80, (np.arange(30)[::-1] + 0.5) / 25)
    lon, lat = 0.1 * np.cosh(ring) * np.cos(angle), 0.1 * np.sinh(ring) * np.sin(angle)
    data = curvilinear(np.zeros(lon.shape), lon, lat)
    data[-2, 40] = 1
    around = sk.iterated_smooth(data, "120km", barrier=data < 0)
    assert abs(around - sk.iterated_smooth(data, "120km")).max() < 0.03 * around.max()


@pytest.mark.parametrize("has_barrier", [False, True])
@pytest.mark.parametrize("name", ["world", "region", "no whole turn", "tilted"])
def test_chunks_order_and_direction_do_not_matter(name, has_barrier, no_compute):
    data = GRIDS[name] if name in GRIDS else tilted(world(6))
    data = xr.concat([data, data.where(data < 1)], "member")
    options = {"barrier": continents(data[0]) if has_barrier else None, "fill_gaps": True}
    width = "80km" if name == "region" else "500km"
    expected = sk.iterated_smooth(data, width, **options)
    chunked = data.chunk(dict(zip(data.dims, (1, 7, 11), strict=True)))
    with no_compute():
        lazy = sk.iterated_smooth(chunked, width, **options)
    assert lazy.chunks == chunked.chunks
    np.testing.assert_allclose(lazy, expected, atol=1e-6)
    if has_barrier:
        options["barrier"] = options["barrier"][::-1, ::-1]
    turned = sk.iterated_smooth(data[:, ::-1, ::-1].T, width, **options)
    np.testing.assert_allclose(turned.T[:, ::-1, ::-1], expected, atol=1e-4)


@pytest.mark.parametrize("width", ["600km", 5])
def test_longitudes_are_the_same_places_however_they_are_written(width):
    for data in (world(3), world(3).sel(lon=slice(-40, 40))):
        expected = sk.iterated_smooth(data, width)
        east = data.assign_coords(lon=data.lon % 360)
        for other in (east, east.sortby("lon")):
            result = sk.iterated_smooth(other, width).sel(lon=east.lon)
            np.testing.assert_allclose(result, expected, atol=1e-7)


def test_a_repeated_meridian_counts_once():
    data = GRIDS["rows at the poles"]
    closed = xr.concat([data, data[:, :1].assign_coords(lon=[360.0])], "lon")
    for barrier in (False, True):
        result, expected = (
            sk.iterated_smooth(d, "700km", barrier=continents(d) if barrier else None)
            for d in (closed, data)
        )
        np.testing.assert_allclose(result, np.c_[expected, expected[:, 0]], atol=1e-9)


@pytest.mark.parametrize("has_barrier", [False, True])
@pytest.mark.parametrize("width", ["700km", 6])
@pytest.mark.parametrize("reach", [180, 60])
def test_a_repeated_meridian_counts_once_wherever_it_stands(width, has_barrier, reach):
    data = noise(np.arange(-180.0, 181, 4), np.arange(-90.0, 91, 4))
    data[:, -1] = data[:, 0].values
    data = data.where(abs(data.lon) >= 180 - reach, drop=True)

    def smooth(grid):
        return sk.iterated_smooth(grid, width, barrier=grid > 1.5 if has_barrier else None)

    expected = smooth(data[:, :-1]).values
    expected = data.copy(data=np.c_[expected, expected[:, 0]])
    east = {"lon": data.lon % 360}
    for change in (
        lambda grid: grid,
        lambda grid: grid[::-1, ::-1].chunk(lon=20),
        lambda grid: grid.assign_coords(east),
        lambda grid: grid.assign_coords(east).sortby("lon"),
    ):
        np.testing.assert_allclose(smooth(change(data)), change(expected), atol=1e-6)


@pytest.mark.parametrize("has_barrier", [False, True])
def test_uneven_longitudes_close_the_circle_and_share_the_poles(has_barrier):
    lon = np.arange(0, 360, 2.85)[:-1] + 0.6  # the last step is longer than the others
    lon = lon + 5 * np.sin(np.radians(lon))
    data = noise(lon + 0.1 * (-1) ** np.arange(len(lon)), np.arange(-90.0, 91, 3))
    data[0] = 1
    steps = np.gradient(np.r_[data.lon[-1] - 360, data.lon, data.lon[0] + 360])[1:-1]
    weights = areas(data)[:, :1] * steps
    result = sk.iterated_smooth(data, "1100km", barrier=data > 9 if has_barrier else None)
    assert worst_error(result, data, weights, 1100, count=20) < 0.02


@pytest.mark.parametrize(("lacking", "is_crossed"), [(1, True), (2, True), (6, False)])
def test_columns_that_a_global_grid_lacks_are_no_wall_under_a_width(lacking, is_crossed):
    data = world(2)[:, :-lacking]
    data = data * 0 + (data.lon > 0)
    around = sk.iterated_smooth(data, "600km", barrier=data < 0)
    wanted = sk.iterated_smooth(data, "600km").values[45, 0] if is_crossed else 0
    assert around.values[45, 0] == pytest.approx(wanted, rel=0.3, abs=1e-6)  # the gap holds no mass


def test_a_pint_length_is_measured_on_the_ground():
    result = sk.iterated_smooth(world(6), pint.Quantity(900, "km"))
    xr.testing.assert_identical(result, sk.iterated_smooth(world(6), "900km"))


def test_a_full_circle_wraps_in_degrees_too():
    data = world(3)
    xr.testing.assert_equal(
        sk.iterated_smooth(data, 6), sk.iterated_smooth(data, 6, periodic="lon")
    )
    cut = sk.iterated_smooth(data, 6, periodic=False)
    np.testing.assert_allclose(cut, sk.iterated_smooth(xr.DataArray(data.values), 2), atol=1e-9)


def test_plain_grids_with_rounded_or_two_dimensional_coordinates():
    data = noise(170 + np.arange(90) / 120, 60 + np.arange(60) / 120)
    expected = sk.iterated_smooth(data, "2km")
    single = data.assign_coords(lon=data.lon.astype("float32"))
    np.testing.assert_allclose(sk.iterated_smooth(single, "2km"), expected, atol=1e-4)
    spelt_out = curvilinear(data.values, *np.radians(np.meshgrid(data.lon, data.lat)))
    np.testing.assert_allclose(sk.iterated_smooth(spelt_out, "2km"), expected, atol=1e-7)


def test_other_dimensions():
    days = np.arange(12).astype("datetime64[D]")
    data = xr.concat(
        [noise(np.arange(0, 360, 9.0), np.arange(0, 80, 8.0), k) for k in range(12)], "time"
    )
    data = data.assign_coords(time=days).astype("float32")
    maps = sk.iterated_smooth(data, fwhm="1000km", iterations=4)
    assert maps.dtype == "float32"
    np.testing.assert_allclose(maps[3], sk.iterated_smooth(data[3], fwhm="2000km"), atol=1e-6)
    both = sk.iterated_smooth(
        data.chunk(time=5), fwhm={"time": "3D", "lat": "2000km", "lon": "2000km"}
    )
    np.testing.assert_allclose(both, sk.iterated_smooth(maps, fwhm={"time": "3D"}), atol=1e-5)


def test_one_direction_alone():
    data = world(2)
    zonal = sk.iterated_smooth(data, "300km", dim="lon").sel(lat=61)
    degrees = np.degrees(300 / RADIUS)
    row = sk.iterated_smooth(data.sel(lat=61), degrees / np.cos(np.radians(61)))
    np.testing.assert_allclose(zonal, row, atol=2e-3)
    profile = data.mean("lon")
    xr.testing.assert_allclose(
        sk.iterated_smooth(profile, "300km"), sk.iterated_smooth(profile, degrees)
    )


@pytest.mark.parametrize(("crs", "north"), [(3857, 8.4e6), (3413, -1e5), (6933, 6e6)])
def test_a_distorted_projection_is_measured_on_the_ground(crs, north):
    y, x = north - np.arange(70) * 5e3, np.arange(-30, 30) * 5e3
    data = xr.DataArray(noise(x, y).values, {"y": y, "x": x}).rio.write_crs(crs)
    lon, lat = pyproj.Proj(crs)(*np.meshgrid(x, y), inverse=True)
    if crs == 3857:
        weights = np.cos(np.radians(lat)) ** 2
    else:
        weights = 1 / pyproj.Proj(crs).get_factors(lon, lat).areal_scale
    result = sk.iterated_smooth(data, "9km")
    placed = data.assign_coords(lon=(data.dims, lon), lat=(data.dims, lat))
    assert worst_error(result, placed, weights, 9) < 0.005
    np.testing.assert_allclose(sk.iterated_smooth(data.chunk(25), "9km"), result, atol=1e-5)


def test_a_true_projection_converts_the_unit():
    y, x = 5.5e6 - np.arange(30) * 30.0, 5e5 + np.arange(40) * 30.0
    data = xr.DataArray(noise(x, y).values, {"y": y, "x": x}).rio.write_crs(32632)
    data = data.expand_dims(time=np.arange(2).astype("datetime64[D]"))
    expected = sk.iterated_smooth(data, 90, dim=["y", "x"])
    xr.testing.assert_identical(sk.iterated_smooth(data, "0.09km"), expected)


def test_a_dataset_keeps_what_is_not_a_map():
    data = world(6)
    profile = xr.DataArray([1.0, 5, 2], {"depth": ("depth", [0, 10, 20], {"units": "m"})})
    flags = (data > 0).astype("int8").assign_attrs(flag_values=[0, 1])
    result = sk.iterated_smooth(xr.Dataset({"a": data, "b": profile, "c": flags}), "900km")
    np.testing.assert_array_equal(result.a, sk.iterated_smooth(data, "900km"))
    np.testing.assert_array_equal(result.b, profile)
    np.testing.assert_array_equal(result.c, flags)
    bent = tilted(data)
    unlinked = sk.iterated_smooth(bent.to_dataset(name="a").reset_coords(), "900km")
    np.testing.assert_array_equal(unlinked.a, sk.iterated_smooth(bent, "900km"))
    np.testing.assert_array_equal(unlinked.lat, bent.lat)


@pytest.mark.parametrize(
    ("data", "width", "message"),
    [
        (GRIDS["region"], 2000, "2000 degrees along 'lat'.*'2000m'"),
        (world(6), 150, "150 degrees"),
        (tilted(world(6)), 300, "300 cells"),
        (world(6), {"lat": "300km", "lon": 3}, "mixes kinds of unit"),
        (tilted(world(6)), {"j": "300km", "i": "100km"}, "the same in every direction"),
        (world(6).assign_coords(lat=np.arange(30) * 10.0), "300km", "reaches 290°"),
        (world(6), "-3km", "must be positive"),
        (xr.DataArray(np.ones((4, 4)), dims=["lat", "lon"]), "3km", "does not fit 'lat'"),
    ],
)
def test_refusals(data, width, message):
    with pytest.raises(ValueError, match=message):
        sk.iterated_smooth(data, width)


def test_real_rasters(data_dir):
    dem = rioxarray.open_rasterio(data_dir / "rasters/elev.tif", masked=True)[0]
    placed = dem.rename(x="lon", y="lat").astype(float)
    weights = np.cos(np.radians(placed.lat)).broadcast_like(placed).values
    assert worst_error(sk.iterated_smooth(dem, "2km"), placed, weights, 2) < 1e-3
    sst = xr.load_dataset(data_dir / "rasters/reduced.nc").sst
    result = sk.iterated_smooth(sst, "400km")
    assert worst_error(result[0, 0], sst[0, 0], areas(sst), 400) < 1e-3


@pytest.mark.parametrize("km", [3000, 9000])
def test_wide_kernels_on_a_fine_grid(km):
    data = world(1)
    assert worst_error(sk.iterated_smooth(data, f"{km}km"), data, areas(data), km, 10) < 2e-3


def test_a_kernel_far_wider_than_a_fine_tile(monkeypatch):
    monkeypatch.setattr(graticule.fft, "rfft", None)  # padded rows would have a million cells
    data = noise(6 + np.arange(50) / 3600, 50 + np.arange(40) / 3600)
    assert worst_error(sk.iterated_smooth(data, "3km"), data, areas(data), 3) < 0.01


def test_slivers_under_a_kernel_narrower_than_a_row():
    data = noise(np.arange(0, 360, 0.25), np.array([70.0, 75, 80, 85]))
    around = sk.iterated_smooth(data, "60km", barrier=data > 9)
    assert abs(around - sk.iterated_smooth(data, "60km")).max() < 0.15 * around.std()


def test_one_crushed_cell_does_not_set_the_cost():
    metric = ground_graph.CellMetric(*np.ones((3, 9, 9)), wraps=False)
    metric.masses[4, 4] = 1e-9
    assert ground_graph.ground_diffusion(metric, np.ones((9, 9), bool), 3.0).degree < 1000
