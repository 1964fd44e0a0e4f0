"""Point patterns, beside spatstat (through Rscript) and KDEpy."""

import os
import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import dask.array as da
import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from scipy.optimize import brentq

import spatialkernel as sk
from tests.points.oracles import kernels, peak_error, some_cells, terms
from tests.points.patterns import KINDS, SQUARE, held_out, risk_misses, simulate

from .harness import best_time, report, report_speed, run_measured

SIDE, WIDTH = 1e4, 150.0
_ANGLES = np.linspace(0, 2 * np.pi, 400, endpoint=False)
_RADII = SIDE * (0.42 + 0.05 * np.sin(5 * _ANGLES) + 0.02 * np.sin(23 * _ANGLES))
_CITY = shapely.Polygon(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) * _RADII[:, None])
_CITY = _CITY.difference(shapely.Point(900, 500).buffer(600))
_CORNERS = np.reshape(_CITY.bounds, (2, 2))
WINDOWS = {
    "box": shapely.box(0, 0, SIDE, SIDE),
    "polygon": shapely.transform(_CITY, lambda xy: (xy - _CORNERS[0]) / np.ptp(_CORNERS, 0) * SIDE),
}


def pattern(count, window="box", seed=0):
    """Half in twenty clusters, half uniform, in random order."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, SIDE, (int(count * (1.2 if window == "box" else 2)), 2))
    centres = points[rng.integers(1, 21, len(points[::2])) * 2 - 1]
    points[::2] = centres + rng.normal(0, SIDE / 40, centres.shape)
    inside = ((points > 0) & (points < SIDE)).all(axis=1)
    if window != "box":
        shapely.prepare(WINDOWS[window])
        inside = shapely.contains_xy(WINDOWS[window], points)
    return points[inside][: int(count)]


def spatstat(points, window, call):
    """Processor seconds for an R expression in the pattern X, or None without R."""
    if not shutil.which("Rscript"):
        report("spatstat", "skipped: Rscript is not on PATH")
        return None
    rings = shapely.get_rings(shapely.orient_polygons(WINDOWS[window]))
    lists = (
        ",".join(f"{a}=c({','.join(map(str, v[:-1]))})" for a, v in zip("xy", ring.xy, strict=True))
        for ring in rings
    )
    owin = (
        f"square({SIDE})" if window == "box" else f"owin(poly=list(list({'),list('.join(lists)})))"
    )
    with tempfile.TemporaryDirectory() as folder:
        points.T.tofile(Path(folder, "xy"))
        Path(folder, "run.R").write_text(
            f"suppressMessages(library(spatstat.explore)); n <- {len(points)}\n"
            f"xy <- readBin('xy', 'double', 2 * n)\n"
            f"X <- ppp(xy[1:n], xy[n + 1:n], window={owin}, check=FALSE)\n"
            f"invisible(density(X[1:99])); cat(sum(system.time({call})[1:2]))\n"
        )
        done = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True, check=True)
    return float(done.stdout.split()[-1])


def kdepy(points, cells):
    from KDEpy import FFTKDE

    return best_time(lambda: FFTKDE(bw=WIDTH).fit(points).evaluate(cells), 2)


def ours(points, window, cells, bandwidth=WIDTH, **options):
    options |= {"window": WINDOWS[window], "resolution": SIDE / cells}
    return best_time(partial(sk.intensity, points, bandwidth, **options), 5)


def bench_kdepy():
    for count in (1e4, 1e6, 1e7):
        points = pattern(count, "polygon")
        for cells, target in ((512, "4×"), (2048, "10×")):
            theirs = kdepy(points, cells)
            for window in WINDOWS:
                what = f"map, {count:.0e} points, {cells}², {window}"
                report_speed(what, ours(points, window, cells), "KDEpy", theirs, target)


def _beside_density(cells, cases):
    for count, window in cases:
        points = pattern(count, window)
        if theirs := spatstat(points, window, f"density(X, sigma={WIDTH}, dimyx={cells})"):
            what = f"map, {count:.0e} points, {cells}², {window}"
            report_speed(what, ours(points, window, cells), "density.ppp", theirs, "50×")


def bench_spatstat_512():
    _beside_density(
        512, [(1e4, "box"), (1e4, "polygon"), (1e6, "box"), (1e6, "polygon"), (1e7, "box")]
    )


def bench_spatstat_2048():
    _beside_density(2048, [(1e4, "polygon"), (1e7, "box")])


def _beside_selector(method, call):
    points = pattern(3e4)
    if theirs := spatstat(points, "box", f"{call}(X)"):
        seconds = best_time(partial(sk.intensity_bandwidth, points, method, window=WINDOWS["box"]))
        report_speed(f"{method}, 3e4 points", seconds, call, theirs, "100×")


def bench_cvl():
    _beside_selector("cvl", "bw.CvL")


def bench_likelihood():
    _beside_selector("likelihood", "bw.ppl")


def bench_adaptive():
    points = pattern(3e4)
    for cells in (128, 256):
        widths = f"bw.abram(X, {WIDTH}, dimyx={cells})"
        if theirs := spatstat(points, "box", f"densityAdaptiveKernel(X, {widths}, dimyx={cells})"):
            seconds = ours(points, "box", cells, adaptive=True)
            what = f"adaptive map, 3e4 points, {cells}²"
            report_speed(what, seconds, "densityAdaptiveKernel", theirs, "100×")


def bench_default():
    count = 10**7
    kinds = {"clustered": pattern(count)} | {
        k: SIDE * simulate(k, count) for k in ("uniform", "scales")
    }
    for name, points in kinds.items():
        call = partial(sk.intensity, points, resolution=SIDE / 2048)
        what = f"default width and map, 1e7 points, {name}, 2048²"
        report_speed(what, best_time(call, 1), "KDEpy's fixed map", kdepy(points, 2048), "0.5×")


def _memphis():
    if "SPATIALKERNEL_DATA" not in os.environ:
        return None
    folder = Path(os.environ["SPATIALKERNEL_DATA"], "points")
    outline = gpd.GeoSeries.from_wkt([(folder / "memphis.wkt").read_text()], crs=4326)
    table = pd.read_csv(folder / "memphis_robberies.csv")
    points = gpd.GeoSeries.from_xy(table.lon, table.lat, crs=4326).to_crs(32615)
    window = outline.to_crs(32615).make_valid().buffer(0)[0]
    return shapely.get_coordinates(points[points.within(window)]), window


def _real_patterns():
    if (memphis := _memphis()) is None:
        report("real patterns", "skipped: SPATIALKERNEL_DATA is not set")
        return {}
    folder, found = Path(os.environ["SPATIALKERNEL_DATA"], "points"), {"Memphis": memphis}
    for name in ("bei", "chorley", "demopat", "redwood"):
        window = shapely.from_wkt((folder / f"{name}.wkt").read_text())
        found[name] = pd.read_csv(folder / f"{name}.csv")[["x", "y"]].to_numpy(), window
    accidents = gpd.read_parquet(folder / "montreal_accidents.parquet").geometry
    box = shapely.box(*accidents.total_bounds)
    return found | {"Montreal": (shapely.get_coordinates(accidents), box)}


def _compare_selectors(what, splits):
    """`splits` has, for each pattern, a list of (points, window, seed)."""
    selectors = ["auto", "cvl", "likelihood", "diggle", "scott"]
    with warnings.catch_warnings(action="ignore"):
        scores = {
            name: [np.mean([held_out(p, w, s, seed) for p, w, seed in each]) for s in selectors]
            for name, each in splits.items()
        }
    table = pd.DataFrame(scores, selectors).T
    lead = table["auto"] - table[selectors[1:]].max(axis=1)
    means = ", ".join(f"{name} {mean:.2f}" for name, mean in table.mean().items())
    report(f"held-out log density, {what}", means, "auto above each")
    report("least lead of auto over the best", f"{lead.min():+.3f} ({lead.idxmin()})", "-0.05")


def bench_held_out_real():
    if patterns := _real_patterns():
        splits = {name: [(*p, seed) for seed in range(20, 28)] for name, p in patterns.items()}
        _compare_selectors("real patterns", splits)


def bench_held_out_simulated():
    splits = {
        f"{kind}, {count}": [(simulate(kind, count, seed), SQUARE, 0) for seed in range(20, 20 + n)]
        for kind in KINDS
        for count, n in ((300, 6), (5000, 1))
    }
    _compare_selectors("simulated patterns", splits)


def bench_peak():
    peaks = []
    for spread in (0.01, 0.03, 0.1):
        for seed in range(10):
            rng = np.random.default_rng(seed)
            points = np.vstack([rng.normal(0.5, spread, (1800, 2)), rng.random((200, 2))])
            top = float(sk.intensity(points, window=SQUARE).max())
            peaks.append(top / (1800 / (2 * np.pi * spread**2) + 200))
    figure = f"{np.median(peaks):.0%} ({min(peaks):.0%} to {max(peaks):.0%})"
    report("peak of a cluster on a 10% background, 2000 points", figure, "at least 80%")


def _random_labels(bandwidth, sizes, maps):
    rng = np.random.default_rng(7)
    for cases, controls in sizes:
        points = pattern(cases + controls, seed=cases)
        found = []
        for _ in range(maps):
            points = rng.permutation(points)
            risk = sk.relative_risk(points[:cases], points[cases:], bandwidth, resolution=SIDE / 96)
            small = (risk.p_value < 0.05).sum() / risk.p_value.count()
            found.append((bool(risk.significant.any()), float(small)))
        figure = "significant in {:.1%} of maps; p < 0.05 in {:.1%} of cells"
        what = f"random labels, {cases} of {cases + controls}, bandwidth {bandwidth}"
        report(what, figure.format(*np.mean(found, axis=0)), "7%")


def bench_random_labels():
    _random_labels(500, [(30, 1000), (300, 1000), (3000, 3000)], 200)


def bench_random_labels_auto():
    _random_labels("auto", [(30, 1000), (300, 1000), (3000, 3000)], 100)


def bench_errors_of_risk():
    """Cells over three errors from the truth, and within 1.96."""
    settings = {
        "": {},
        ", weighted": {"spread": 0.8},
        ", adaptive": {"adaptive": True},
    }
    for truth in ("flat", "sloping"):
        for name, options in settings.items():
            found = np.array(
                [risk_misses(cases, truth == "flat", 30, **options) for cases in (30, 300, 3000)]
            )
            for scale, (beyond, covered) in zip(
                ("risk", "log risk"), found.transpose(1, 2, 0), strict=True
            ):
                figure = " ".join(f"{share:.2%}" for share in beyond) + " beyond 3 errors; "
                figure += " ".join(f"{share:.1%}" for share in covered) + " within 1.96"
                report(f"{truth} {scale}{name}: 30, 300, 3000 cases", figure, "0.3%; 95%")


def bench_risk():
    """Ten of spatstat's relabellings stand for 199, which take half a minute."""
    points, width = pattern(2000), 400
    maps = f"for (k in 1:10) relrisk(X %mark% factor(sample(1:n <= 400)), {width}, dimyx=256)"
    if theirs := spatstat(points, "box", maps):
        options = {"window": WINDOWS["box"], "resolution": SIDE / 256}
        for bandwidth in (width, "auto"):
            call = partial(sk.relative_risk, points[:400], points[400:], bandwidth, **options)
            what = f"risk with significance, 2000 points, 256², bandwidth {bandwidth}"
            report_speed(what, best_time(call), "199 × relrisk", theirs * 19.9, "50×")


def bench_quartic():
    points, window = _memphis() or (pattern(2000, "polygon"), WINDOWS["polygon"])
    for width in (100, 300, 1000, 3000):
        for resolution in (None, 20):
            call = partial(sk.intensity, points, width, window=window, resolution=resolution)
            ratio = best_time(partial(call, kernel="quartic"), 5) / best_time(call, 5)
            what = f"quartic over Gaussian, bandwidth {width}, resolution {resolution}"
            report(what, f"{ratio:.1f}×", "at most 3×")


def bench_categories():
    code = (
        "import numpy as np, spatialkernel as sk; rng = np.random.default_rng(0)\n"
        "kinds, points = rng.integers(0, 1000, 10**5), rng.random((10**5, 2))\n"
        "sk.intensity(points, 0.015, window=(0, 0, 1, 1), by=kinds, chunks=2048)[0].values"
    )
    report("one of 1000 lazy maps", f"{run_measured(code)[1]:.2f} GB")


def bench_geodataframe():
    for count in (1e4, 1e6, 1e7):
        points = pattern(count, "polygon")
        frame = gpd.GeoDataFrame(geometry=shapely.points(points), crs=32633)
        unit = best_time(partial(shapely.get_coordinates, frame.geometry.values))
        added = ours(frame, "polygon", 512) - ours(points, "polygon", 512)
        figure = f"{added / unit:.2f}× get_coordinates ({added:.3g} s)"
        report(f"added by a GeoDataFrame, {count:.0e} points", figure, "at most 1.5×")


def bench_accuracy():
    points, window = pattern(2000, "polygon", seed=1), WINDOWS["polygon"].simplify(20)
    points = points[shapely.contains_xy(window, points)]
    errors, masses, relative = [], [], []
    for width in (7, 40, 300, 2000):
        for cells in (16, 200, 1500):
            raster = sk.intensity(points, width, window=window, resolution=SIDE / cells)
            if SIDE / cells > 1.5 * width:  # such cells hold means
                masses.append(sk.expected_counts(raster, window).item() / len(points) - 1)
                continue
            places, values = some_cells(raster)
            errors.append(
                peak_error(values, terms(places, points, width, window, "uniform").sum(1))
            )
        raster = sk.intensity(points, width, window=window, edge="diggle")
        masses.append(float(raster.sum() * np.diff(raster.x)[0] ** 2) / len(points) - 1)
        values = sk.intensity(points, width, window=window, at="points")
        relative.append(values / terms(points, points, width, window, "uniform").sum(1) - 1)
    root = brentq(lambda h: (1 / kernels(points, points, h).sum(1)).sum() - window.area, 10, SIDE)
    found = sk.intensity_bandwidth(points, "cvl", window=window)
    report("greatest error of a map, over its peak", f"{max(errors):.1e}", "2e-4")
    report("greatest relative error at the points", f"{np.abs(relative).max():.1e}", "1e-3")
    report(
        "greatest error in the count, on coarse cells or by Diggle",
        f"{np.abs(masses).max():.1e}",
        "2e-3",
    )
    report("error in the Cronie-van Lieshout root", f"{abs(found / root - 1):.1e}", "1e-3")


def bench_features():
    """Every feature on its own, to show which is slowest."""
    window = WINDOWS["polygon"]
    for count in (1e4, 1e6):
        points = pattern(count, "polygon", seed=2)
        table = pd.DataFrame(points, columns=["x", "y"]).assign(kind=np.arange(len(points)) % 5)
        degrees = gpd.GeoSeries(shapely.points(points / 1e5 + 50), crs=4326)
        lazy = da.from_array(points, (len(points) // 8, 2))
        fixed = partial(sk.intensity, bandwidth=WIDTH, window=window)
        raster, zones = fixed(points), shapely.buffer(shapely.points(points[:1000]), 200)
        risk = partial(sk.relative_risk, points[::3], points, WIDTH, window=window)
        calls = {
            "default": partial(sk.intensity, points, window=window),
            "Diggle's correction": partial(fixed, points, edge="diggle"),
            "standard errors": partial(fixed, points, stderr=True),
            "five categories": partial(fixed, table, by="kind"),
            "narrow kernel, 2048²": partial(fixed, points, bandwidth=5, resolution=SIDE / 2048),
            "matrix bandwidth": partial(fixed, points, bandwidth=[[2e4, 1e4], [1e4, 3e4]]),
            "quartic": partial(fixed, points, kernel="quartic"),
            "quartic at the points": partial(fixed, points, kernel="quartic", at="points"),
            "leave-one-out": partial(fixed, points, at="points", leave_one_out=True),
            "adaptive": partial(fixed, points, adaptive=True),
            "longitudes and latitudes": partial(sk.intensity, degrees, WIDTH),
            "three dimensions": partial(sk.intensity, np.c_[points, points[::-1, 0]], 2 * WIDTH),
            "dask": lambda fixed=fixed, lazy=lazy: fixed(lazy).compute(),
            "likelihood": partial(sk.intensity_bandwidth, points, "likelihood", window=window),
            "Diggle's selector": partial(sk.intensity_bandwidth, points, "diggle", window=window),
            "relative risk": partial(risk, level=None),
            "relative risk, with significance": risk,
            "marks": partial(sk.smooth_marks, table, "kind", WIDTH, window=window),
            "hotspots": partial(sk.hotspots, raster),
            "counts in 1000 polygons": partial(sk.expected_counts, raster, zones),
        }
        for name, call in calls.items():
            report(
                f"{name}, {count:.0e} points", f"{best_time(call, 2 if count < 1e5 else 1):.3g} s"
            )


def bench_narrow():
    """Kernels about one cell wide, where KDEpy's binning is no longer accurate."""
    from KDEpy import FFTKDE

    points = pattern(1e7)
    for cells in (512, 2048):
        width = SIDE / cells
        theirs = best_time(partial(FFTKDE(bw=width).fit(points).evaluate, cells), 1)
        what = f"map, 1e7 points, {cells}², a kernel of one cell"
        report_speed(what, ours(points, "box", cells, width), "KDEpy", theirs)


def bench_compact():
    """With one bandwidth, so that the number of pairs in reach grows as the square."""
    options = {"kernel": "quartic", "at": "points", "edge": None}
    sk.intensity(pattern(1e3), WIDTH, **options)
    for count in (1e5, 1e6):
        seconds = best_time(partial(sk.intensity, pattern(count), WIDTH, **options), 1)
        report(f"quartic kernel at {count:.0e} points", f"{seconds:.2f} s")


def bench_graph():
    points = pattern(1e4)
    for side in (100, 316):
        options = {"window": WINDOWS["box"], "resolution": SIDE / side / 512, "chunks": 512}
        seconds = best_time(partial(sk.intensity, points, 1, **options), 1)
        report(f"building the graph of {side**2} chunks", f"{seconds:.2f} s")


def _command(*words):
    return f"from spatialkernel.cli import main; assert not main({['intensity', *map(str, words)]})"


def bench_command():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "points.gpkg")
        gpd.GeoSeries(shapely.points(pattern(1e4)), crs=32633).to_file(source)
        seconds, peak = run_measured(_command(source, Path(folder, "out.tif")))
        report("command, 1e4 points from a GeoPackage", f"{seconds:.2f} s, {peak:.2f} GB")


def bench_parquet():
    with tempfile.TemporaryDirectory() as folder:
        source, points = Path(folder, "points.parquet"), pattern(1e6)
        schema = pa.schema({"x": pa.float64(), "y": pa.float64()})
        with pq.ParquetWriter(source, schema, use_dictionary=False, compression="none") as writer:
            for seed in range(200):
                moved = (points + np.random.default_rng(seed).uniform(-50, 50, points.shape)) % SIDE
                writer.write_table(pa.table(dict(zip("xy", moved.T, strict=True))))
        library = (
            "import dask.dataframe as dd, spatialkernel as sk\n"
            f"points = dd.read_parquet({str(source)!r}, blocksize='64MB')\n"
            f"sk.intensity(points, {WIDTH}, resolution=5).compute()"
        )
        runs = {
            "dask.dataframe, a given bandwidth": library,
            "command, the default selector": _command(
                source, Path(folder, "a.tif"), "--crs", 32633
            ),
        }
        for name, code in runs.items():
            seconds, peak = run_measured(code)
            report(f"2e8 points from Parquet, {name}", f"{peak:.2f} GB, {seconds:.0f} s", "1.5 GB")
