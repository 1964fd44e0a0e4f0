import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rioxarray
import shapely
import xarray as xr

from spatialkernel.cli import main
from spatialkernel.cli.files import points as files
from tests.points.oracles import ISLANDS, scatter

POINTS = scatter(ISLANDS, 200) * 1000 + (5e5, 6e6)
GEO = gpd.GeoDataFrame(
    {"w": np.arange(200.0), "kind": ["oak", "ash"] * 100},
    geometry=shapely.points(POINTS),
    crs=32633,
)
TABLE = pd.DataFrame({"X": POINTS[:, 0], "Y": POINTS[:, 1], "w": GEO.w, "kind": GEO.kind})
WINDOW = gpd.GeoSeries([shapely.transform(ISLANDS, lambda xy: xy * 1000 + (5e5, 6e6))], crs=32633)
MULTI = GEO.set_geometry(shapely.multipoints(POINTS[:, None]), crs=32633)
WRITERS = {
    "a.gpkg": GEO.to_file,
    "a.geojson": GEO.to_file,
    "a.shp": GEO.to_file,
    "wkb.parquet": lambda path: GEO.to_parquet(path, row_group_size=30),
    "arrow.parquet": lambda path: GEO.to_parquet(path, geometry_encoding="geoarrow"),
    "multi.parquet": MULTI.to_parquet,
    "multi-arrow.parquet": lambda path: MULTI.to_parquet(path, geometry_encoding="geoarrow"),
    "plain.parquet": TABLE.to_parquet,
    "folder": lambda path: TABLE.to_parquet(path, partition_cols=["kind"]),
    "a.csv": TABLE.to_csv,
    "european.csv": lambda path: TABLE.to_csv(path, sep=";", decimal=",", index=False),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "_ROWS_A_PART", 64)
    WINDOW.to_file("window.gpkg")


def run(line):
    return main(["intensity", *line.split()])


def saved(name):
    with rioxarray.open_rasterio(name) as raster:
        return raster.load()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(name, capsys):
    WRITERS[name](name)
    assert run(f"{name} out.tif --window window.gpkg --resolution 100 --weights w --by kind") == 0
    expected = GEO.kernel.intensity(window=WINDOW, resolution=100, weights="w", by="kind")
    raster = saved("out.tif")
    np.testing.assert_allclose(raster, expected, 1e-6, 1e-12)
    np.testing.assert_allclose(raster.y, expected.y, 0, 1e-6)
    assert raster.rio.crs == 32633
    assert raster.attrs["long_name"] == ("ash", "oak")
    assert f"bandwidth: {expected.attrs['bandwidth']:.6g} m" in capsys.readouterr().out


def test_a_share_of_nothing_is_refused(capsys):
    GEO.to_file("a.gpkg")
    assert run("a.gpkg out.tif --share 0.3") == 1
    assert "--share needs --hotspots or --plot" in capsys.readouterr().err


def test_degrees_a_template_and_standard_errors():
    degrees = GEO.to_crs(4326)
    pd.DataFrame({"Latitude": degrees.geometry.y, "Longitude": degrees.geometry.x}).to_csv("a.csv")
    like = GEO.kernel.intensity(resolution=200)
    like.rio.to_raster("like.tif")
    assert run("a.csv out.nc --like like.tif --bandwidth 500 --stderr --edge none") == 0
    expected = degrees.kernel.intensity(500, like=like, stderr=True, edge=None)
    np.testing.assert_allclose(xr.load_dataset("out.nc").stderr, expected.stderr, 1e-6, 1e-15)


def test_spellings_of_a_category(capsys):
    TABLE.assign(kind=["\u00e9", "e\u0301", "oak", "Oak"] * 50).to_csv("a.csv")
    assert run("a.csv out.tif --by kind --points-crs EPSG:32633") == 0
    assert saved("out.tif").attrs["long_name"] == ("Oak", "oak", "\u00e9")
    assert "differ only in letter case" in capsys.readouterr().err


def test_on_a_cluster(local_cluster):
    GEO.to_parquet("a.parquet", row_group_size=30)
    assert run(f"a.parquet out.tif --scheduler {local_cluster.scheduler_address}") == 0
    np.testing.assert_allclose(saved("out.tif")[0], GEO.kernel.intensity(), 1e-6, 1e-15)


def test_layers_are_told_apart_by_their_geometry(capsys):
    GEO.to_file("window.gpkg", layer="trees")
    assert run("window.gpkg one.tif --window window.gpkg") == 0
    GEO[:50].to_file("window.gpkg", layer="shrubs")
    assert run("window.gpkg two.tif") == 1
    assert "--layer with one of ['trees', 'shrubs']" in capsys.readouterr().err
    assert run("window.gpkg two.tif --window window.gpkg --layer trees") == 0
    xr.testing.assert_equal(saved("one.tif"), saved("two.tif"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("none.gpkg out.tif", "none.gpkg"),
        ("cut.parquet out.tif", "cannot read cut.parquet"),
        ("window.gpkg out.tif", ".centroid"),
        ("a.csv out.png", "must end in"),
        ("a.csv a.csv --overwrite", "is the input"),
        ("a.csv out.tif --resolution 1e-4", "coarser resolution"),
        ("a.csv out.tif --weights mass", "--weights with one of"),
        ("a.csv out.tif --x X", "give both"),
        ("a.csv out.tif --log", "--log needs --controls"),
        ("a.csv out.tif --mark w --by kind", "--by does not work with --mark"),
        ("a.csv out.tif --period day", "needs --time"),
        ("a.csv out.tif --time kind", "is not a date"),
        ("a.csv out.tif --cases kind=elm", "choose from"),
        ("a.csv out.tif --by kind --time w", ".nc"),
        ("a.csv out.tif --window a.csv", "no geometry"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(line, message, tmp_path, capsys):
    TABLE.to_csv("a.csv")
    (tmp_path / "cut.parquet").write_bytes(TABLE.to_parquet()[:900])
    before = set(tmp_path.iterdir())
    assert run(line) == 1
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert set(tmp_path.iterdir()) == before


def test_each_file_of_a_folder_has_its_own_crs(tmp_path):
    (tmp_path / "parts").mkdir()
    GEO[:100].to_parquet("parts/a.parquet")
    GEO[100:].to_crs(32632).to_parquet("parts/b.parquet")
    assert run("parts out.tif --bandwidth 0.5km --resolution 100") == 0
    np.testing.assert_allclose(
        saved("out.tif")[0], GEO.kernel.intensity(500, resolution=100), 1e-5, 1e-12
    )


def test_native_polygons_are_not_read_as_points(capsys):
    GEO.set_geometry(GEO.buffer(9)).to_parquet("a.parquet", geometry_encoding="geoarrow")
    assert run("a.parquet out.tif") == 1
    assert ".centroid" in capsys.readouterr().err


DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200) * 11, "h")


@pytest.mark.parametrize(
    "form", ["%Y-%m-%dT%H:%M:%S+00:00", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", None]
)
def test_months_with_hotspots_and_a_picture(form, tmp_path):
    name = "a.csv" if form else "a.parquet"
    table = TABLE.assign(day=DATES.strftime(form) if form else DATES)
    table.to_csv(name) if form else table.to_parquet(name)
    line = f"{name} out.tif --points-crs EPSG:32633 --time day --time-step month --per km2,day"
    line += " --bandwidth 800 --time-bandwidth 5D --resolution 500"
    assert run(line + " --hotspots spots.gpkg --plot a.png" * (not form)) == 0
    expected = GEO.assign(day=DATES).kernel.intensity(
        [800, 800, "5D"], time="day", resolution=[500, 500, "MS"], per="km2 day"
    )
    np.testing.assert_allclose(saved("out.tif"), expected, 1e-6, 1e-12)
    if not form:
        assert gpd.read_file("spots.gpkg").expected_count.sum() == pytest.approx(100, rel=0.15)
        assert (tmp_path / "a.png").stat().st_size > 1e4


def test_dates_that_may_be_read_two_ways(capsys):
    TABLE.assign(day=DATES[:20].repeat(10).strftime("%d/%m/%Y")).to_csv("a.csv")
    assert run("a.csv out.nc --time day") == 1
    assert "--date-format" in capsys.readouterr().err
    assert run("a.csv out.nc --time day --date-format %d/%m/%Y --time-step 1D") == 0
    assert xr.load_dataarray("out.nc").day.dt.month.max() == 1


@pytest.mark.parametrize(
    "line",
    [
        "cases.gpkg --controls controls.gpkg",
        "a.parquet --cases kind=oak",
        "a.gpkg --cases kind=Oak",
    ],
)
def test_risk_and_its_contours(line, tmp_path):
    both = GEO.assign(
        kind=np.where(GEO.geometry.x < GEO.geometry.x.quantile(0.3), "oak", "ash"), w=GEO.w + 99
    )
    cases, controls = both[both.kind == "oak"], both[both.kind == "ash"]
    for name, frame in {"cases": cases, "controls": controls, "a": both}.items():
        frame.to_file(f"{name}.gpkg")
    both.to_parquet("a.parquet", row_group_size=30)
    line = (
        line.replace(" ", " out.tif ", 1) + " --control-weights w --resolution 200 --bandwidth 600"
    )
    assert run(line + " --hotspots areas.gpkg" + " --plot a.png" * ("controls" in line)) == 0
    expected = cases.kernel.relative_risk(controls, 600, weights=(None, "w"), resolution=200)
    np.testing.assert_allclose(saved("out.tif"), expected.to_dataarray(), 1e-6, 1e-12)
    assert set(gpd.read_file("areas.gpkg").significant) == {1, -1}


def test_marks_radii_and_a_mask():
    table = GEO.assign(r=500 + 100 * (GEO.w % 3))
    table.to_file("a.gpkg")
    mask = GEO.kernel.intensity(500, window=WINDOW.buffer(200), resolution=100).notnull()
    mask.astype("uint8").rio.to_raster("mask.tif")
    assert run("a.gpkg heat.tif --radius r --window mask.tif --like mask.tif --edge none") == 0
    expected = table.kernel.intensity(radius="r", kernel="quartic", like=mask, edge=None)
    np.testing.assert_allclose(saved("heat.tif")[0], expected.where(mask), 1e-6, 1e-12)
    assert run("a.gpkg marks.nc --mark w --fwhm 2km --keep estimate") == 0
    expected = table.kernel.smooth_marks("w", fwhm=2000).estimate
    np.testing.assert_allclose(xr.load_dataset("marks.nc").estimate, expected)


def test_keep_may_be_repeated():
    GEO.to_file("a.gpkg")
    assert run("a.gpkg out.nc --mark w --bandwidth 500 --keep estimate --keep stderr") == 0
    assert {"estimate", "stderr"} <= set(xr.load_dataset("out.nc"))


@pytest.mark.parametrize("ends", ["01/02/2020 01/06/2020", "2020-02-01 2020-06-01"])
def test_a_time_range_may_be_written_as_the_dates_are(ends):
    days = pd.date_range("2020-02-02", periods=100).repeat(2)
    TABLE.assign(day=days.strftime("%d/%m/%Y")).to_csv("a.csv")
    line = "a.csv out.nc --time day --date-format %d/%m/%Y --time-step month"
    assert run(f"{line} --time-range {ends}") == 0
    assert xr.load_dataarray("out.nc").day.dt.month.values.tolist() == [2, 3, 4, 5]
