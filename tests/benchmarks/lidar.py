"""Scale spaces, scattered data and retrievals."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.signal import lfilter, savgol_filter

import spatialkernel as sk

from .harness import best_time, report, report_speed

WINDOWS = (5, 7, 9, 11, 15, 19, 25, 31, 41, 51, 61, 81, 101, 131, 161, 201)


def _block_means(values, size):
    starts = np.arange(0, len(values), size)
    counts = np.diff(starts, append=len(values))
    return np.repeat(np.add.reduceat(values, starts) / counts[:, None], counts, axis=0)


def _best_savitzky_golay(scene):
    """The least mean squared error over block lengths, windows and polynomial orders."""
    step, errors = float(scene.range[1] - scene.range[0]), []
    for size in 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96:
        on, off = (_block_means(scene[name].values, size) for name in ("on", "off"))
        ratio = np.log(off.clip(0.1) / on.clip(0.1)) / (2 * scene.cross_section)
        for window in WINDOWS[:11]:
            for order in 1, 3:
                slope = savgol_filter(ratio, window, order, deriv=1, delta=step)
                errors.append(np.mean((slope - scene.concentration.values) ** 2))
    return min(errors)


def bench_dial(seeds=(11, 12, 13)):
    for photons in 2e3, 2e4, 2e5:
        figures = []
        for seed in seeds:
            scene = sk.datasets.dial_plume(photons=photons, seed=seed)
            gas = sk.lidar.dial_concentration(
                scene.on, scene.off, cross_section=scene.cross_section
            )
            truth = scene.concentration
            inside = (gas.concentration_lower < truth) & (truth < gas.concentration_upper)
            error = float(((gas.concentration - truth) ** 2).mean(skipna=False))
            figures.append((_best_savitzky_golay(scene) / error, float(inside.mean())))
        (least, worst), (most, best) = np.min(figures, axis=0), np.max(figures, axis=0)
        what = f"DIAL plume, {photons:g} photons"
        report(
            f"{what}: error of the best blocks and Savitzky-Golay, over ours",
            f"{least:.1f}–{most:.1f}×",
            "2×",
        )
        report(f"{what}: coverage", f"{worst:.1%}–{best:.1%}", "92%")


def bench_raman():
    if "SPATIALKERNEL_DATA" not in os.environ:
        return report("EARLINET Raman case", "skipped: SPATIALKERNEL_DATA is not set")
    folder = Path(os.environ["SPATIALKERNEL_DATA"]) / "lidar"
    signals, solution = (xr.load_dataset(folder / f"earlinet_{n}.nc") for n in ("data", "solution"))
    for laser, raman in (355, 387), (532, 608):
        heights = slice(350, 12000)  # above the incomplete overlap
        counts = (
            signals.phy.sel(channel=f"{raman}_1", rangebin=heights)
            .dropna("time", how="all")
            .sum("time")
        )
        truth = solution.extinction.sel(channel=f"{laser}_1", rangebin=slice(500, 7500))
        result = sk.lidar.raman_extinction(counts, wavelength=laser, raman_wavelength=raman)
        air = sk.lidar.standard_atmosphere(counts.rangebin)
        logs = np.log(air / (counts * counts.rangebin**2))
        molecules = sum(sk.lidar.molecular_extinction(air, nm) for nm in (laser, raman))
        fixed = [
            (logs.copy(data=savgol_filter(logs, window, order, deriv=1, delta=15)) - molecules)
            / (1 + laser / raman)
            for window in WINDOWS
            for order in (1, 3)
        ]
        ours, *theirs = (
            1e6 * float(((e - truth) ** 2).mean()) ** 0.5 for e in (result.extinction, *fixed)
        )
        inside = (result.extinction_lower < truth) & (truth < result.extinction_upper)
        figure = f"{ours:.1f} against {min(theirs):.1f} per Mm; coverage {float(inside.mean()):.0%}"
        report(
            f"EARLINET {laser} nm, 0.5–7.5 km: RMS error, beside the best window", figure, "lower"
        )


def bench_sizer(runs=200):
    rng = np.random.default_rng(7)
    filters = {
        "white": lambda e: e,
        "Gaussian-filtered": lambda e: gaussian_filter1d(e, 1.3, mode="wrap"),
        "3-gate means": lambda e: uniform_filter1d(e, 3, mode="wrap"),
        "AR(1) 0.5": lambda e: lfilter([1], [1, -0.5], e),
    }
    for dims, shape in (["range"], (1000,)), (["time", "range"], (120, 100)):
        for name, correlate in filters.items():
            noise = xr.DataArray(correlate(rng.normal(size=(runs, *shape))), dims=["run", *dims])
            features = abs(noise.kernel.scale_space(dim=dims).sizer) == 1
            rate = float(features.any(["bandwidth", *dims]).mean())
            report(f"SiZer, {name} noise {shape}: maps with a false feature", f"{rate:.1%}", "5%")


def bench_noise_levels():
    signal = sk.datasets.curtain(15000).signal
    one, ten = best_time(signal.kernel.rodeo), best_time(signal.kernel.rodeo_scale_space)
    report("Ten noise levels over one rodeo, 15,000 × 300", f"{ten / one:.1f}× ({ten:.2f} s)", "4×")


LOCPOLY = """
xy <- matrix(readBin("points", "double", 2e6), ncol = 2); x <- xy[, 1]; y <- xy[, 2]
run <- function() KernSmooth::locpoly(x, y, degree = 1, bandwidth = 0.02)
seconds <- min(replicate(5, system.time(for (i in 1:10) run())[["elapsed"]])) / 10
writeBin(c(seconds, run()$y), "result")
"""


def bench_scattered():
    if not shutil.which("Rscript"):
        return report("KernSmooth::locpoly", "skipped: no Rscript")
    rng = np.random.default_rng(3)
    x = rng.random(10**6)
    y = np.sin(12 * x) + rng.normal(size=x.size)
    with tempfile.TemporaryDirectory() as folder:
        np.stack([x, y]).tofile(Path(folder, "points"))
        subprocess.run(["Rscript", "-e", LOCPOLY], cwd=folder, check=True)
        seconds, *theirs = np.fromfile(Path(folder, "result"))
    points = xr.DataArray(y, {"x": ("point", x)}, "point")

    def fit():
        return points.kernel.local_polynomial(0.02, "x", grid=401)

    report_speed("1e6 scattered points, with errors", best_time(fit, 30), "locpoly", seconds, "2×")
    report(
        "Largest difference in the interior",
        f"{abs(fit().estimate - theirs)[40:-40].max().item():.1e}",
    )
