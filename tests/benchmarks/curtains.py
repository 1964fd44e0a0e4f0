"""RODEO's accuracy, speed and memory."""

import os
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter, uniform_filter1d
from skimage.restoration import denoise_tv_chambolle

import spatialkernel as sk
from spatialkernel._core.arrays.separable import apply_band, neighbours

from ..regression import held_out, skies
from .harness import best_time, report, report_speed, run_measured

SEEDS = (401, 402, 403)  # not those of the tuning


def _line_filters(size, width):
    """The value and the slope of a local linear fit along one axis."""
    cells = np.arange(float(size))
    band, u = neighbours(cells, cells, max(4 * width, 2))
    w = band.weights * np.exp(-0.5 * (u / width) ** 2)
    w /= w.sum(axis=1, keepdims=True)
    mean = (w * u).sum(axis=1, keepdims=True)
    slope = w * (u - mean) / (w * (u - mean) ** 2).sum(axis=1, keepdims=True)
    return band.reweighted(w - mean * slope), band.reweighted(slope)


def _fixed_fits(values, along_time, along_range):
    """Values and slopes per gate, transposed, for every pair of widths in cells."""
    filters = [_line_filters(values.shape[1], width) for width in along_range]
    for width in along_time:
        smooth = apply_band(_line_filters(len(values), width)[0], values).T.copy()
        for pair in filters:
            yield [apply_band(band, smooth) for band in pair]


def _score(scene):
    """The best fixed squared error over ours, coverage, and half-width over RMS error."""
    truths = [scene.truth.astype(float), scene.truth.astype(float).differentiate("range")]
    widths = 2 ** np.arange(-0.5, 5.1, 0.5), 2 ** np.arange(-1.5, 3.1, 0.5)
    step, flat = float(scene.range[1] - scene.range[0]), [truth.values.T.copy() for truth in truths]
    fixed = [
        (np.mean((value - flat[0]) ** 2), np.mean((slope / step - flat[1]) ** 2))
        for value, slope in _fixed_fits(scene.signal.values.astype(float), *widths)
    ]
    fit, rows = scene.signal.kernel.rodeo(slope="range"), []
    for stem, truth, best in zip(("", "slope_range_"), truths, np.min(fixed, axis=0), strict=True):
        error = float(((fit[stem[:-1] or "estimate"] - truth) ** 2).mean())
        lower, upper = fit[f"{stem}lower"], fit[f"{stem}upper"]
        covered = ((lower < truth) & (truth < upper)).mean()
        rows.append((best / error, float(covered), float((upper - lower).mean()) / 2 / error**0.5))
    return rows


def _report_accuracy(name, make, cases, targets):
    for (noise, correlation), target in zip(cases, targets, strict=True):
        scores = np.array(
            [_score(make(noise=noise, correlation=correlation, seed=s)) for s in SEEDS]
        )
        low, high = scores.min(axis=0), scores.max(axis=0)
        for k, what in enumerate(("value", "slope")):
            figure = (
                f"{low[k, 0]:.1f}–{high[k, 0]:.1f}× lower error; covers {low[k, 1]:.1%}–"
                f"{high[k, 1]:.1%} at {high[k, 2]:.1f} RMS errors"
            )
            label = f"{name}, noise {noise}, correlation {correlation}: {what}"
            report(label, figure, f"{target[k]}×; 92–99%; under 3")


def _data_folder():
    if "SPATIALKERNEL_DATA" in os.environ:
        return Path(os.environ["SPATIALKERNEL_DATA"])
    return report("Real files", "skipped: SPATIALKERNEL_DATA is not set")


def _layered():
    """The simulator of layers and clouds that lies beside the real files, else the package's."""
    path = Path(os.environ.get("SPATIALKERNEL_DATA", "."), "..", "curtains.py")
    return runpy.run_path(str(path))["curtain"] if path.exists() else sk.datasets.curtain


def bench_layered():
    if _data_folder():
        cases = (1, 0), (1, 1.3), (3, 0), (3, 1.3)
        _report_accuracy("Layers and clouds", _layered(), cases, [(5, 5)] * 2 + [(4, 4)] * 2)


def bench_textured():
    cases = (0.5, 0), (1, 0), (1, 1.3), (2, 0)
    _report_accuracy("Textured", sk.datasets.curtain, cases, [(3, 2)] * 4)


def _slanted(*, noise, correlation, seed):
    """A textured mixed layer, crossing layers, flat-topped clouds, patchy cirrus and a sunrise."""
    rng, scene = np.random.default_rng(seed), sk.datasets.curtain()
    t, z = np.ogrid[:2000, :300]

    def texture(*widths):
        field = gaussian_filter(rng.normal(size=(2000, 300)), widths, mode="wrap")
        return field / field.std()

    def layer(centre, depth):
        return np.exp(-0.5 * ((z - centre) / depth) ** 2)

    top = 55 + 20 * np.sin(t / 420 + seed) + 3 * texture(20, 0)[:, :1]
    truth = 0.2 * np.exp(-z / 200) + (1 + 0.12 * texture(10, 4)) / (1 + np.exp((z - top) / 1.2))
    truth += 0.7 * layer(190 - 0.045 * t, 2.5) + 0.5 * layer(0.2 * t - 10, 3) * (abs(t - 700) < 200)
    truth += (
        0.8 * layer(245, 13) * (1 + 0.6 * texture(12, 3)).clip(0) * (np.sin(t / 300 + seed) > 0)
    )
    for at in rng.integers(2000, size=5):
        truth += 4 * np.exp(-0.5 * ((t - at) / rng.uniform(3, 12)) ** 4) * layer(top[at] + 6, 2)
    sd = noise * (0.1 + 0.3 * (z / 300) ** 2) * (2 + np.tanh((t - 1000) / 200))
    signal = truth + sd * texture(0, correlation)
    return scene[["signal", "truth"]].copy(data={"signal": signal.astype("f4"), "truth": truth})


def bench_slanted():
    _report_accuracy("Slanted", _slanted, [(0.5, 0), (1, 0), (1, 1.3), (2, 0)], [(3, 2)] * 4)


def _sky():
    """The simulator of turbulent skies that lies beside the real files, else the package's."""
    path = Path(os.environ.get("SPATIALKERNEL_DATA", "."), "..", "skies.py")
    return runpy.run_path(str(path))["sky"] if path.exists() else sk.datasets.sky


def _span(values, form):
    low, high = np.min(values, axis=0), np.max(values, axis=0)
    return ", ".join(f"{a:{form}}–{b:{form}}" for a, b in np.broadcast(low, high))


def _report_zones(make, correlation):
    for profiles, step in (2880, 15), (720, 120), (288, 300):
        days = [make(profiles, step=step, correlation=correlation, seed=s) for s in SEEDS]
        fits = [(day, day.signal.kernel.rodeo(slope="range")) for day in days]
        errors = np.array([skies.errors(day, fit.estimate.values) for day, fit in fits])
        gains = np.exp(np.log([skies.best_fixed(day) for day in days] / errors).mean(axis=1))
        label = f"Steps of {step} s, correlation {correlation}"
        report(f"{label}: error over the raw data's, {skies.ZONES}", _span(errors, ".3f"), "1")
        report(f"{label}: best fixed filters' error over ours", _span(gains, ".2f"), "2.5×")
        for stem in "", "slope_range":
            covered, widths = np.swapaxes([skies.intervals(*pair, stem) for pair in fits], 0, 1)
            report(f"{label}: coverage of {stem or 'value'}", _span(covered, ".0%"), "90%")
            report("Half-width in RMS errors", _span(widths, ".1f"), "2.5; 4 in clear air")


def bench_skies():
    _report_zones(_sky(), 0)
    _report_zones(_sky(), 1.3)


def bench_own_sky():
    _report_zones(sk.datasets.sky, 0)


def bench_long_correlation():
    """The instrument filters the whole return, so the truth is filtered too."""
    for axis, cells in (0, 15), (0, 30), (0, 60), (1, 10), (1, 25):
        running_mean, scores = partial(uniform_filter1d, size=cells, axis=axis), []
        for seed in SEEDS:
            day = sk.datasets.sky(1440, step=15, seed=seed)
            for name in "signal", "truth":
                day[name].values = running_mean(day[name].values)
            day.sd.values = np.sqrt(running_mean(day.sd.values.astype(float) ** 2) / cells)
            fit = day.signal.kernel.rodeo()
            scores.append([skies.errors(day, fit.estimate.values), skies.intervals(day, fit)[0]])
        errors, covered = np.swapaxes(scores, 0, 1)
        label = f"Means of {cells} {('profiles', 'gates')[axis]}"
        report(f"{label}: error over the raw data's, {skies.ZONES}", _span(errors, ".2f"), "1")
        report(f"{label}: coverage", _span(covered, ".0%"), "90%")


def bench_real():
    for name in held_out.CURTAINS if (folder := _data_folder()) else ():
        split = held_out.HeldOut(folder, name)
        noise = held_out.noise_over_scatter(held_out.load(folder, name))
        report(f"{name}: error in cloud over the raw data's", f"{split.in_cloud():.2f}", "1")
        report("Over the best fixed filter's, by height", str(split.by_band().round(2)), "1")
        report("Noise over the far gates' scatter", f"{noise:.2f}", "0.75–1.25")


def bench_sky_speed():
    signal = _sky()(23_040, step=15).signal
    peer = best_time(lambda: gaussian_filter(signal.values, (8, 4)))
    gappy = signal.where(np.random.default_rng(0).random(signal.shape) > 0.05)
    for name, data in {"": signal, ", 5% missing": gappy, ", dask": signal.chunk()}.items():
        ours = best_time(lambda data=data: data.kernel.rodeo(slope="range").compute())
        figure = f"{ours / peer:.1f}× as long ({ours:.2f} s)"
        report(f"23,040 × 400 with a slope{name}, over one SciPy filter", figure, "7×")


def bench_counts():
    if not (folder := _data_folder()):
        return
    counts = xr.load_dataset(next(folder.glob("lidar/embrapa*")))
    for name in "counts_355", "counts_387", "counts_408":
        half = counts[name].copy(data=np.random.default_rng(SEEDS[0]).binomial(counts[name], 0.5))
        other = (counts[name] - half).values.T.copy()

        def likelihood(rate, other=other):
            return np.mean(other * np.log(rate.clip(1e-3)) - rate.clip(1e-3))

        widths = 2 ** np.arange(-0.5, 7.1, 0.5), 2 ** np.arange(-0.5, 6.1, 0.5)
        best = max(likelihood(value) for value, _ in _fixed_fits(half.values * 1.0, *widths))
        gain = likelihood(half.kernel.rodeo().estimate.values.T) - best
        report(
            f"Embrapa {name}: held-out log likelihood a cell, less the best fixed",
            f"{gain:+.4f}",
            "above 0",
        )


def bench_speed():
    signal = _layered()(30_000).signal
    gappy = signal.where(np.random.default_rng(0).random(signal.shape) > 0.05)
    peer = best_time(lambda: denoise_tv_chambolle(1e6 * signal.values), 2)
    ours = best_time(lambda: signal.kernel.rodeo(slope="range"), 4)
    report_speed("30,000 × 300, all outputs and a slope", ours, "total variation", peer, "2×")
    others = {
        "5% missing": (gappy, "3×"),
        "through dask": (signal.chunk(time=7500), ""),
        "correlated noise": (_layered()(30_000, correlation=1.3).signal, ""),
        "textured scene": (sk.datasets.curtain(30_000).signal, ""),
        "float64": (signal.astype(float), ""),
    }
    for name, (data, target) in others.items():
        seconds = best_time(lambda data=data: data.kernel.rodeo(slope="range").compute(), 2)
        report(f"The same, {name}", f"{seconds / ours:.2f}× as long ({seconds:.2f} s)", target)
    fixed = best_time(
        lambda: signal.kernel.local_polynomial({"time": "80s", "range": 90}, slope="range"), 2
    )
    plain = best_time(lambda: gaussian_filter(signal.values, (8, 3)), 2)
    report(
        "local_polynomial with all outputs, over one SciPy filter",
        f"{fixed / plain:.1f}× as long ({fixed:.2f} s)",
    )


def _write_long(profiles, path):
    day = _layered()(10_000).signal.chunk()
    data = xr.concat([day.drop_vars("time")] * (profiles // 10_000), "time")
    data["time"] = day.time.values[0] + np.arange(profiles) * np.timedelta64(10, "s")
    data.to_zarr(path, zarr_format=2) if path.suffix == ".zarr" else data.to_netcdf(path)


_COMMAND = (
    "from spatialkernel.cli import main; assert not main(['rodeo', {!r}, {!r}, '--slope=range'])"
)
_LIBRARY = (
    "import spatialkernel, xarray; "
    "xarray.open_zarr({!r}).signal.kernel.rodeo(slope='range').to_zarr({!r}, zarr_format=2)"
)


def _report_memory(name, suffix, code):
    """Needs 40 GB of disk and several minutes."""
    runs = []
    for profiles in 300_000, 3_000_000:
        with tempfile.TemporaryDirectory() as folder:
            _write_long(profiles, Path(folder, "in" + suffix))
            runs.append(run_measured(code.format(f"{folder}/in{suffix}", f"{folder}/out.zarr")))
        report(f"{name}, {profiles:,} profiles", "{:.0f} s, {:.2f} GB".format(*runs[-1]), "1.5 GB")
    times, peaks = np.divide(runs[1], runs[0])
    report("Growth between them", f"time {times:.1f}×, memory {peaks - 1:+.0%}", "10×; under 25%")


def bench_memory_zarr():
    _report_memory("The command, Zarr to Zarr", ".zarr", _COMMAND)


def bench_memory_netcdf():
    _report_memory("The command, netCDF to Zarr", ".nc", _COMMAND)


def bench_memory_library():
    _report_memory("The accessor, Zarr to Zarr", ".zarr", _LIBRARY)


def bench_command():
    imports = "import numba, xarray, dask.array, netCDF4, scipy.ndimage"
    baseline = best_time(lambda: subprocess.run([sys.executable, "-c", imports], check=True))
    with tempfile.TemporaryDirectory() as folder:
        sk.datasets.curtain(200).signal.to_netcdf(f"{folder}/in.nc")
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
        command = [sys.executable, "-m", "spatialkernel", "rodeo", "in.nc", "out.nc", "--overwrite"]

        def run():
            subprocess.run(
                [*command, "--slope", "range"],
                cwd=folder,
                env=environment,
                check=True,
                capture_output=True,
            )

        first, later = best_time(run, 1), best_time(run)
    report("The command's first run, with compilation", f"{first:.1f} s", "30 s")
    report(
        "The command on a small file, over importing its dependencies",
        f"{later / baseline:.1f}× ({later:.2f} s)",
        "4×",
    )
