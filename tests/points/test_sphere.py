"""Points too widely spread to project, against great-circle sums."""

import warnings

import dask.dataframe as dd
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

import spatialkernel as sk

from ..gaussian.globes import RADIUS, vectors

WORLD = shapely.box(-180, -90, 180, 90)


def scattered(count, centres=((179.5, -20), (0, 90), (40, -88), (-60, 10)), spread=0.03, seed=0):
    rng = np.random.default_rng(seed)
    x, y, z = (
        vectors(*np.transpose(centres)).repeat(count, 0)
        + rng.normal(0, spread, (count * len(centres), 3))
    ).T
    return pd.DataFrame(
        {"lon": np.degrees(np.arctan2(y, x)), "lat": np.degrees(np.arctan2(z, np.hypot(x, y)))}
    )


POINTS = scattered(100)


def terms(points, lon, lat, km):
    """By place and point, per m², of a Gaussian that has the height it would in the plane."""
    cosines = vectors(lon, lat).reshape(-1, 3) @ vectors(points.lon, points.lat).T
    return np.exp(-0.5 * (RADIUS * np.arccos(cosines.clip(-1, 1)) / km) ** 2) / (
        2e6 * np.pi * km**2
    )


def on_cells(raster, km, points=POINTS):
    return (
        terms(points, raster.lon.values, raster.lat.values[:, None], km)
        .sum(axis=1)
        .reshape(raster.shape)
    )


@pytest.mark.parametrize("km", [160, 400, 4000])
def test_a_map_of_the_world(km):
    raster = sk.intensity(POINTS, km * 1e3, resolution=2, edge=None)
    assert (raster.dims, raster.shape, raster.units) == (("lat", "lon"), (90, 180), "m-2")
    exact = on_cells(raster, km)
    assert np.abs(raster - exact).max() < 0.002 * exact.max()


@given(st.floats(-180, 360), st.floats(-90, 90), st.floats(-3, 3.3), st.integers(0, 99))
def test_values_at_places(lon, lat, decades, seed):
    km = 10**decades
    centres = [(lon, lat), (lon + 180, -lat)]
    points, places = (scattered(60, centres, km / RADIUS * k, seed + k) for k in (1, 2))
    chords = np.linalg.norm(
        vectors(places.lon, places.lat)[:, None] - vectors(points.lon, points.lat), axis=2
    )
    z = 2 * RADIUS * np.arcsin(chords / 2) / km
    exact = np.exp(-0.5 * z**2).sum(axis=1) / (2e6 * np.pi * km**2)
    values = sk.intensity(points, km * 1e3 + 1e-9, at=places, edge=None, window=WORLD)
    np.testing.assert_allclose(values, exact, rtol=0.01, atol=1e-7 * exact.max())


def test_leave_one_out_standard_errors_and_compact_kernels():
    points = pd.concat([POINTS, pd.DataFrame({"lon": [-60.0], "lat": [-5.0]})], ignore_index=True)
    each = terms(points, points.lon, points.lat, 150)
    fit = sk.intensity(points, 150e3, at="points", edge=None, stderr=True)
    np.testing.assert_allclose(fit.stderr, np.sqrt((each**2).sum(axis=1)), rtol=2e-3)
    np.fill_diagonal(each, 0)
    others = sk.intensity(points, 150e3, at="points", edge=None, leave_one_out=True)
    np.testing.assert_allclose(others, each.sum(axis=1), rtol=0.01)
    quartic = sk.intensity(points, 500e3, kernel="quartic", resolution=1)
    assert sk.expected_counts(quartic, WORLD).item() == pytest.approx(len(points), rel=2e-3)


@pytest.mark.parametrize("options", [{"bandwidth": 3e6}, {"bandwidth": 5e5, "adaptive": True}])
def test_the_globe_keeps_the_count(options):
    raster = sk.intensity(POINTS, resolution=1, **options)
    assert sk.expected_counts(raster, WORLD).item() == pytest.approx(400, rel=2e-3)


@pytest.mark.parametrize("km", [300, 3000])
@pytest.mark.parametrize(
    "window",
    [
        shapely.box(100, -50, 300, 60) - shapely.Point(180, 0).buffer(15),
        shapely.box(-180, -20, 180, 90),
        shapely.box(120, -60, 180, 60) | shapely.box(-180, -60, -70, 0),
    ],
)
def test_edge_correction_in_a_window(window, km):
    lon, lat = np.meshgrid(np.arange(-179.75, 180, 0.5), np.arange(-89.75, 90, 0.5))
    inside = shapely.contains_xy(window, lon, lat) | shapely.contains_xy(window, lon + 360, lat)
    cells = pd.DataFrame({"lon": lon[inside], "lat": lat[inside]})
    areas = np.cos(np.radians(cells.lat)) * (RADIUS * 1e3 * np.radians(0.5)) ** 2
    places = np.r_[
        shapely.get_coordinates(window)[:5], cells.sample(40, random_state=0), [(180, 40)]
    ]
    flat = sk.intensity(cells, km * 1e3, window=window, weights=areas, at=places)
    np.testing.assert_allclose(flat, 1, rtol=0.01)


def test_longitudes_from_0_to_360_are_the_same_places():
    east = POINTS.assign(lon=POINTS.lon % 360)
    raster = sk.intensity(POINTS, resolution=2, adaptive=False)
    xr.testing.assert_allclose(sk.intensity(east, resolution=2, adaptive=False), raster, atol=1e-18)
    like = raster.assign_coords(lon=raster.lon % 360).sortby("lon")
    turned = sk.intensity(POINTS, raster.bandwidth, like=like)
    np.testing.assert_allclose(turned, like, atol=1e-6 * like.max().item())
    areas = [
        shapely.box(170, -30, 190, -10),
        shapely.box(-70, 0, -50, 20),
        shapely.box(290, 0, 310, 20),
    ]
    for one in (raster, turned, turned[:, ::-1], turned.drop_attrs(deep=False)):
        assert sk.expected_counts(one, areas).tolist() == pytest.approx([100] * 3, rel=0.01)


def test_a_regional_grid_from_0_to_360():
    points = scattered(300, [(-100, 40)], 0.003)
    like = xr.Dataset(
        coords={"lat": 36.05 + np.arange(80) / 10, "lon": 256.05 + np.arange(80) / 10}
    )
    area = shapely.box(-103, 37, -97, 43)
    raster = sk.intensity(points, 2e4, like=like, window=area)
    assert sk.expected_counts(raster, area).item() == pytest.approx(300, rel=1e-3)


def test_projected_polygons_across_180_and_round_a_pole():
    raster = sk.intensity(POINTS, 1e5, resolution=0.5)
    fiji = gpd.GeoSeries([shapely.Point(179.5, -20)], crs=4326).to_crs(32760).buffer(1.1e6)
    arctic = gpd.GeoSeries([shapely.Point(0, 0).buffer(1.2e6)], crs=3413)
    assert [sk.expected_counts(raster, p).item() for p in (fiji, arctic)] == pytest.approx(
        [100, 100], rel=5e-3
    )


def test_a_hotspot_across_180_is_one():
    spots = sk.hotspots(sk.intensity(POINTS, 3e5, resolution=1), share=0.9)
    assert spots.expected_count.tolist() == pytest.approx([90] * 4, abs=2)
    assert spots.is_valid.all()


@pytest.mark.parametrize("crs", ["EPSG:6933", "+proj=moll"])
def test_a_named_world_projection_only_lays_out_the_map(crs):
    points = scattered(100, [(179.5, -20), (0, 50), (-90, 0)])
    places = pd.DataFrame({"lon": [179.7, -179.7], "lat": -20})
    exact = terms(points, places.lon, places.lat, 200).sum(axis=1)
    np.testing.assert_allclose(sk.intensity(points, 2e5, crs=crs, at=places), exact, rtol=2e-3)
    raster = sk.intensity(points, 2e5, crs=crs, resolution=1e5)
    assert raster.dims == ("y", "x")
    cell = abs(np.diff(raster.x)[0] * np.diff(raster.y)[0])
    assert raster.sum().item() * cell == pytest.approx(300, rel=0.015)


@pytest.mark.parametrize("method", ["auto", "cvl", "likelihood", "diggle", "scott"])
def test_selectors_do_not_care_where_the_poles_are(method):
    turned = vectors(POINTS.lon, POINTS.lat)[:, [1, 2, 0]].T
    other = pd.DataFrame(
        {
            "lon": np.degrees(np.arctan2(turned[1], turned[0])),
            "lat": np.degrees(np.arcsin(turned[2])),
        }
    )
    width = sk.intensity_bandwidth(POINTS, method)
    assert sk.intensity_bandwidth(other, method) == pytest.approx(width, rel=0.03)
    if method in ("auto", "likelihood", "diggle"):  # the best for one cluster is about 90 km
        assert 5e4 < width < 1.6e5


def test_diggles_criterion_allows_for_the_edge_of_a_window():
    """For uniform points it is -1 at any width; lost pairs would raise it."""
    lon, sine = np.random.default_rng(0).uniform((-60, -0.3), (60, 0.3), (3000, 2)).T
    points = pd.DataFrame({"lon": lon, "lat": np.degrees(np.arcsin(sine))})
    with warnings.catch_warnings(action="ignore"):
        curve = sk.intensity_criterion(points, "diggle", window=(-60, -17.46, 60, 17.46))
    assert curve[-1].item() == pytest.approx(-1, abs=0.015)


def test_the_likelihood_in_a_window_is_that_of_the_corrected_map():
    points, window = scattered(40, [(-50, 12), (0, 0)], 0.02), shapely.box(-55, -18, 55, 18)
    curve = sk.intensity_criterion(points, "likelihood", window=window)
    width = curve.bandwidth[-1].item()
    others = sk.intensity(points, width, window=window, at="points", leave_one_out=True)
    count = sk.expected_counts(sk.intensity(points, width, window=window), window).item()
    assert curve[-1].item() == pytest.approx(np.log(others).sum().item() - count, abs=0.3)


def test_lazy_points_categories_and_chunks(no_compute):
    table = POINTS.assign(kind=pd.Categorical(np.arange(400) % 2), w=np.arange(400.0))
    options = {"window": WORLD, "resolution": "3deg", "by": "kind", "weights": "w"}
    maps = sk.intensity(table, 4e5, **options)
    with no_compute():
        lazy = sk.intensity(dd.from_pandas(table, 3), 4e5, chunks=47, **options)
    np.testing.assert_allclose(lazy, maps, atol=1e-6 * maps.max().item())
    assert sk.expected_counts(maps, WORLD).values[0] == pytest.approx([39800, 40000], rel=0.02)


def test_lines_and_marks_on_the_sphere():
    equator = gpd.GeoSeries(
        [shapely.LineString([(-170, 0), (0, 0), (170, 0), (-170, 0)])], crs=4326
    )
    values = sk.intensity(equator, 3e5, at=[(180, 0), (33, 0)], edge=None)
    np.testing.assert_allclose(values, 1 / (3e5 * (2 * np.pi) ** 0.5), rtol=3e-3)
    marks = sk.smooth_marks(
        POINTS.assign(m=np.arange(400) // 100), "m", 2e5, at=[(-179, -20), (77, 90)]
    )
    np.testing.assert_allclose(marks.estimate, [0, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": (1e5, 2e5)}, "a kernel is round"),
        ({"bandwidth": 0.5}, "looks like degrees"),
        ({"method": "heat"}, "small enough to project"),
        ({"resolution": 1e-9}, "coarser"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        sk.intensity(POINTS, **{"bandwidth": 2e5} | options)


def test_earthquakes(data_dir):
    quakes = pd.read_csv(data_dir / "points/earthquakes.csv")
    raster = sk.intensity(quakes, 3e5)
    assert sk.expected_counts(raster, WORLD).item() == pytest.approx(len(quakes), rel=1e-3)


@pytest.mark.parametrize("km", [1, 60, 300])
def test_coarse_cells_add_up(km):
    raster = sk.intensity(POINTS, f"{km}km", resolution=5)
    assert sk.expected_counts(raster, WORLD).item() == pytest.approx(400, rel=2e-3)
    east = sk.intensity(
        POINTS, f"{km}km", like=raster.assign_coords(lon=raster.lon % 360).sortby("lon")
    )
    np.testing.assert_allclose(east.roll(lon=36), raster, atol=1e-9 * raster.max().item())
    if km == 300:
        fine = sk.intensity(POINTS, "300km", resolution=0.5).coarsen(lon=10, lat=10).mean()
        assert abs(raster - fine.values).sel(lat=slice(60, -60)).max() < 0.02 * fine.max()


@pytest.mark.parametrize("km", [2, 60, 250])
@pytest.mark.parametrize("crs", ["EPSG:6933", "+proj=eqc +lon_0=30"])
def test_coarse_cells_of_a_world_projection_add_up(km, crs):
    points = scattered(100, [(180, -20), (-150, 50), (0, 0)])
    raster = sk.intensity(points, f"{km}km", crs=crs, resolution="500km")
    count = sk.expected_counts(raster, gpd.GeoSeries([WORLD], crs=4326)).item()
    assert count == pytest.approx(len(points), rel=2e-3)
    if km == 250:
        cells = {
            dim: (
                raster[dim].values[:, None] + np.arange(-2, 3) / 5 * np.diff(raster[dim])[0]
            ).ravel()
            for dim in "xy"
        }
        like = xr.DataArray(np.zeros(np.multiply(raster.shape, 5)), cells, ("y", "x"))
        fine = sk.intensity(points, "250km", like=like.rio.write_crs(crs)).coarsen(x=5, y=5).mean()
        assert abs(raster - fine.values).max() < 0.04 * fine.max()


@pytest.mark.parametrize("crs", ["ESRI:54009", "EPSG:8857"])
def test_a_rounded_map_ends_at_its_rim_and_counts_what_is_there(crs):
    points = scattered(100, [(180, -20), (0, 0)])
    raster = sk.intensity(points, "300km", crs=crs, resolution="100km")
    assert raster[[5, -6], [5, -6]].isnull().all()
    count = sk.expected_counts(raster, gpd.GeoSeries([WORLD], crs=4326)).item()
    assert count == pytest.approx(len(points), rel=2e-3)


def evenly(count=4000):
    ranks = np.arange(count) + 0.5
    lon, lat = ranks * 137.508 % 360 - 180, np.degrees(np.arcsin(2 * ranks / count - 1))
    return pd.DataFrame({"lon": lon, "lat": lat})


@pytest.mark.parametrize("crs", ["ESRI:54009", "ESRI:54030", "EPSG:6933"])
@pytest.mark.parametrize(("km", "cell"), [(100, 500), (300, 400)])
def test_counts_add_up_at_the_rim_and_the_poles_of_a_world_map(crs, km, cell):
    points = evenly().query("abs(lon) > 172 or abs(lat) > 80")
    raster = sk.intensity(points, km * 1e3, crs=crs, resolution=cell * 1e3)
    count = sk.expected_counts(raster, gpd.GeoSeries([WORLD], crs=4326)).item()
    assert count == pytest.approx(len(points), rel=0.01)


def test_counts_on_a_regions_map_that_has_no_place_for_the_far_side_of_the_window():
    x, frame = np.linspace(-4e6, 4e6, 40), shapely.box(-4e6, -4e6, 4e6, 4e6)
    like = xr.DataArray(np.zeros((40, 40)), {"y": x, "x": x}).rio.write_crs(3035)
    points = evenly().query("abs(lon) < 170 and abs(lat) < 80")
    raster = sk.intensity(points, 3e5, like=like, window=shapely.box(-170, -80, 170, 80))
    count = sk.expected_counts(raster, gpd.GeoSeries([frame], crs=3035)).item()
    assert count == pytest.approx(4000 * frame.area / 5.1e14, rel=0.01)  # an equal-area map


HOLED = shapely.Point(100, 0).buffer(60) - shapely.Point(90, 10).buffer(25)


@pytest.mark.parametrize("window", [HOLED, shapely.LineString([(-90, -40), (90, 43)]).buffer(1)])
@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": 2e4, "resolution": 5},
        {"bandwidth": 3e5, "resolution": 5, "adaptive": True},
        {"bandwidth": 1e5, "resolution": 5e5, "crs": "ESRI:54009"},
    ],
)
def test_coarse_cells_add_up_in_a_window(window, options):
    points = evenly()[shapely.contains_xy(window, *evenly().values.T)]
    raster = sk.intensity(points, window=window, **options)
    counts = sk.expected_counts(raster, gpd.GeoSeries([WORLD, window], crs=4326))
    np.testing.assert_allclose(counts, len(points), rtol=2e-3)
    lazy = sk.intensity(points, window=window, chunks=23, **options)
    np.testing.assert_allclose(lazy, raster, atol=1e-6 * raster.max().item())


def test_a_coarse_cell_at_an_edge_holds_its_share_of_the_cut_kernel():
    point, window = pd.DataFrame({"lon": [1.0], "lat": [0.0]}), (0, -60, 170, 60)
    raster = sk.intensity(point, RADIUS * 1e3 * np.radians(2), window=window, resolution=4)
    first = sk.expected_counts(raster, shapely.box(0, -60, 4, 60)).item()
    assert first == pytest.approx((ndtr(1.5) - ndtr(-0.5)) / ndtr(0.5), abs=0.01)


@pytest.mark.parametrize("crs", ["EPSG:3413", "EPSG:3035", "+proj=ortho +lat_0=60"])
def test_a_regional_template_shows_its_part_of_a_worldwide_window(crs):
    points, window = evenly(40000).query("lon > -20"), shapely.box(-20, -90, 180, 90)
    middle = gpd.GeoSeries([shapely.Point(-20, 70)], crs=4326).to_crs(crs)
    x, y = (at.item() + np.arange(-10, 11) * 3e5 for at in (middle.x, middle.y))
    like = xr.DataArray(np.zeros((21, 21)), {"y": y, "x": x}).rio.write_crs(crs)
    raster = sk.intensity(points, 1e5, window=window, like=like)
    disc = middle.buffer(1.5e6)
    inside = shapely.contains_xy(disc.to_crs(4326).item(), *points.values.T).sum()
    assert sk.expected_counts(raster, disc).item() == pytest.approx(inside, rel=0.02)


@pytest.mark.parametrize("crs", ["EPSG:6933", "+proj=eqc +lon_0=150"])
def test_a_polygon_across_a_projections_seam_counts_both_sides(crs):
    points = scattered(50, [(180, -20), (-30, 10), (60, 0)])
    raster = sk.intensity(points, "200km", crs=crs, resolution="100km")
    boxes = gpd.GeoSeries([shapely.box(x - 35, -55, x + 35, 45) for x in (180, -30)], crs=4326)
    np.testing.assert_allclose(sk.expected_counts(raster, boxes), 50, rtol=0.01)


def test_maps_of_one_resolution_line_up():
    with pytest.warns(UserWarning, match="outside"):
        raster = sk.intensity(POINTS, 3e5, resolution=2, window=(-100.7, -50.3, 33.3, 71.1))
    assert (raster.lon[0], raster.lon[-1], raster.lat[0], raster.lat[-1]) == (-101, 33, 71, -51)


def test_points_in_a_world_projection_go_back_to_the_sphere():
    points = scattered(50, [(175, -20), (-170, 60), (0, 0), (30, -70)])
    flat = gpd.GeoSeries.from_xy(points.lon, points.lat, crs=4326).to_crs("+proj=moll")
    values, expected = (sk.intensity(p, 3e5, at="points") for p in (flat, points))
    np.testing.assert_allclose(values, expected, rtol=1e-4)
