"""The heat kernel of a window, against the method of images and for leaks."""

import dask.dataframe as dd
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import spatialkernel as sk
from spatialkernel.points.ground import heat as heat_module

BOX = (0, 0, 1000, 600)
POINTS = np.array([(31.0, 47), (503, 310), (990, 300), (0, 600)])
LAKE = shapely.box(*BOX) - shapely.Point(500, 300).buffer(200)


def heat(points, width, **options):
    return sk.intensity(points, width, method="heat", **options)


def reflected(x, y, widths):
    def images(at, centre, side, width):
        turns = 2 * side * np.arange(-3, 4)
        return sum(norm.pdf(at, sign * centre + k, width) for k in turns for sign in (1, -1))

    return sum(images(x, a, 1000, widths[0]) * images(y, b, 600, widths[1]) for a, b in POINTS)


def mass(raster):
    return float(raster.sum()) * abs(np.diff(raster.x)[0] * np.diff(raster.y)[0])


@pytest.mark.parametrize(("widths", "cell"), [((40, 40), 10), ((150, 60), 5), ((400, 400), 20)])
def test_a_box_reflects_the_kernel(widths, cell):
    raster = heat(POINTS, widths, window=BOX, resolution=cell)
    exact = reflected(raster.x.values, raster.y.values[:, None], widths)
    assert np.abs(raster - exact).max() < 0.01 * exact.max()
    assert mass(raster) == pytest.approx(4, rel=1e-8)


def test_values_at_places_and_on_cells_finer_than_need_be(monkeypatch):
    places = np.random.default_rng(0).uniform(0, 600, (50, 2))
    exact = reflected(*places.T, (60, 60))
    np.testing.assert_allclose(
        heat(POINTS, 60, window=BOX, at=places), exact, atol=0.003 * exact.max()
    )
    own = heat(POINTS, 60, window=BOX, at="points")
    np.testing.assert_allclose(own, reflected(*POINTS.T, (60, 60)), rtol=0.003)
    monkeypatch.setattr(heat_module, "_MOST_WORK", 1)
    raster = heat(POINTS, 60, window=BOX, resolution=1.6)
    exact = reflected(raster.x.values, raster.y.values[:, None], (60, 60))
    assert np.abs(raster - exact).max() < 0.003 * exact.max()


@given(st.floats(0.01, 50), st.floats(0, 3), st.sampled_from([7, 20, 50]), st.integers(0, 99))
def test_no_strait_is_too_narrow_to_hold_the_kernel(gap, angle, cell, seed):
    along = np.array([np.cos(angle), np.sin(angle)])
    strait = shapely.LineString([(500, 300) + 2000 * along * k for k in (-1, 1)]).buffer(gap / 2)
    here, there = shapely.get_parts(LAKE - strait)[:2]
    points = shapely.get_coordinates(here)[:-1]  # on the very shore
    inland = np.random.default_rng(seed).uniform(0, 1000, (300, 2))
    points = np.r_[points, inland[shapely.contains_xy(here, *inland.T)]]
    raster = heat(points, 200, window=here | there, resolution=cell)
    is_there = shapely.contains_xy(there, raster.x.values, raster.y.values[:, None])
    assert (raster.values[is_there] == 0).all()
    assert mass(raster) == pytest.approx(len(points), rel=1e-7)
    assert raster.min() >= 0


def test_the_kernel_goes_round_a_wall_thinner_than_a_cell():
    window = shapely.box(*BOX) - shapely.box(501, 0, 502, 500)
    raster = heat([(500, 50)], 100, window=window, resolution=20)
    near, far = (raster.sel(x=x, y=50, method="nearest") for x in (490, 510))
    assert 0 <= far < 1e-6 * near
    assert raster.sel(x=510, y=550, method="nearest") > far


def test_points_on_an_islet_without_a_cell_are_counted():
    window = shapely.box(0, 0, 900, 600) | shapely.box(998, 1, 1000, 3)
    with pytest.warns(UserWarning, match="left out 1 points on parts of the window"):
        raster = heat([(999, 2), (50, 50)], 100, window=window, resolution=20)
    assert mass(raster) == pytest.approx(1)


def test_weights_categories_templates_and_laziness(no_compute):
    table = pd.DataFrame(
        {"x": [50.0, 900, 100], "y": [50.0, 80, 500], "w": [1, 2, 3], "k": [0, 1, 0]}
    )
    table["k"] = table.k.astype("category")
    options = {"window": LAKE, "weights": "w", "by": "k"}
    maps = heat(table, 80, resolution=20, **options)
    assert [mass(one) for one in maps] == pytest.approx([4, 2])
    with no_compute():
        lazy = heat(dd.from_pandas(table, 2), 80, resolution=20, chunks=11, **options)
    xr.testing.assert_allclose(lazy, maps, atol=1e-15)
    part = maps[0, 20:2:-1, 30:].drop_vars("k")
    np.testing.assert_allclose(
        heat(table, 80, like=part, **options), maps[:, 20:2:-1, 30:], atol=1e-15
    )
    assert mass(heat(table, 80, resolution=20, normalize=True, **options)[0]) == pytest.approx(1)


def test_the_default_width_and_counts_in_the_window():
    points = np.random.default_rng(0).normal(150, 30, (200, 2))
    raster = sk.intensity(points, window=LAKE, resolution=13, method="heat")
    assert mass(raster) == pytest.approx(200)
    assert sk.expected_counts(raster, LAKE).item() == pytest.approx(200)
    assert raster.attrs["method"] == "heat"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "warm"}, "method='warm' is unknown"),
        ({"adaptive": True}, "adaptive does not work"),
        ({"kernel": "quartic"}, "kernel does not work"),
        ({"bandwidth": [[9, 4], [4, 9]]}, "not rotated"),
        ({"bandwidth": 1e6}, "times the window's side"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        sk.intensity(POINTS, **{"bandwidth": 10, "window": BOX, "method": "heat"} | options)


def test_the_count_in_a_citys_own_invalid_outline(data_dir):
    city = shapely.from_wkt((data_dir / "points/memphis.wkt").read_text())
    with pytest.warns(UserWarning, match="1 outside"):
        raster = heat(pd.read_csv(data_dir / "points/memphis_robberies.csv"), 500, window=city)
    counts = sk.expected_counts(raster, gpd.GeoSeries([city], crs=4326))
    assert counts.item() == pytest.approx(2244, rel=1e-4)


def test_lazy_points_that_are_left_out_are_counted():
    table = pd.DataFrame({"x": [31, 503, 2000, np.nan], "y": [47, 310, 5, 5]})
    with pytest.warns(UserWarning, match="left out 2 of 4 points"):
        heat(dd.from_pandas(table, 2), 50, window=BOX, resolution=20).compute()
