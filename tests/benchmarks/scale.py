"""Memory under a budget, a full-sized day, thin chunks, long series and a second thread."""

import hashlib
import tempfile
import time
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

import spatialkernel as sk
from spatialkernel._core.chunks.threads import thread_map

from ..mesh.surfaces import sphere
from .harness import best_time, report, run_measured

FIXED_GAUSSIAN = """
import xarray as xr
from scipy.ndimage import gaussian_filter
data = xr.load_dataarray("{0}/in.nc")
data.copy(data=gaussian_filter(data.values, 4)).to_zarr("{0}/fixed.zarr", mode="w", zarr_format=2)
"""


def day(profiles, gates):
    """A turbulent day up to 16 km, sampled as finely as asked, with a CL61's correlated noise."""
    scene = sk.datasets.sky(2880, 540, step=30)
    zoom = profiles / 2880, gates / 540
    truth, sd = (ndimage.zoom(scene[k].values, zoom, "f4", order=1) for k in ("truth", "sd"))
    noise = np.random.default_rng(0).standard_normal(truth.shape, "f4")
    noise = ndimage.gaussian_filter1d(noise, 1.3, axis=1)
    noise *= sd * (np.prod(zoom) ** 0.5 / noise.std())
    coords = {
        "time": pd.date_range("2025-06-01", periods=profiles, freq="5s"),
        "range": ("range", 16200 / gates * np.arange(1, gates + 1), {"units": "m"}),
    }
    return xr.DataArray(truth + noise, coords, name="beta", attrs={"units": "m-1 sr-1"})


def command(line):
    """Its seconds and its peak memory in GB."""
    words = [*line.split(), "--overwrite"]
    start = f"import sys\nsys.argv[1:] = {words}\nfrom spatialkernel.cli import main"
    return run_measured(f"{start}\nassert main() == 0")


def bench_day():
    with tempfile.TemporaryDirectory() as folder:
        line = f"rodeo {folder}/in.nc {folder}/out.zarr --keep estimate lower upper"
        day(500, 300).to_netcdf(f"{folder}/in.nc")
        command(line)  # compiles
        day(17_280, 3276).to_netcdf(f"{folder}/in.nc")
        ours, peak = command(line)
        theirs, _ = run_measured(FIXED_GAUSSIAN.format(folder))
    figure = f"{ours / theirs:.1f}× ({ours:.1f} s against {theirs:.1f} s), {peak:.2f} GB"
    report("rodeo on a CL61's day, over reading, SciPy's Gaussian and writing", figure, "4×")


def budget(shape, *lines):
    with tempfile.TemporaryDirectory() as folder:
        day(*shape).to_netcdf(f"{folder}/in.nc")
        for line in lines:
            name, _, options = line.partition(" ")
            peaks = {}
            for threads in 1, 64:
                files = f"{folder}/in.nc {folder}/{threads}.zarr"
                _, peaks[threads] = command(
                    f"{name} {files} {options} --memory 2GB --threads {threads}"
                )
            one, many = (xr.open_zarr(f"{folder}/{threads}.zarr") for threads in peaks)
            first = "estimate" if "estimate" in one else next(iter(one))
            unit = one.stderr if "stderr" in one else one[first].std()
            change = float((abs(one[first] - many[first]) / unit).max())
            report(
                f"{name}, {shape[1]} gates, --memory 2GB, 1 and 64 threads",
                f"{peaks[1]:.2f} and {peaks[64]:.2f} GB; they differ by {change:.0e} errors",
                "2.2 GB",
            )


LINES = "rodeo --slope range", "smooth --bandwidth time=1min range=100"
bench_budget_300 = partial(budget, (150_000, 300), *LINES)
bench_budget_4000 = partial(budget, (12_000, 4000), *LINES)


def bench_slivers():
    """Stored profile by profile, as instruments do, and opened with the file's own chunks."""
    jobs = {
        "rodeo": lambda data: sk.rodeo(data, slope="range"),
        "rodeo, flipped": lambda data: sk.rodeo(data[:, ::-1]),
        "rodeo, less a background": lambda data: sk.rodeo(data - data[:, -30:].mean("range")),
        "iterated_smooth": lambda data: sk.iterated_smooth(data, {"time": "30s", "range": 100}),
        "iterated_smooth, flipped": lambda data: sk.iterated_smooth(
            data[:, ::-1], {"time": "30s", "range": 100}
        ),
        "iterated_smooth, cropped and masked": lambda data: sk.iterated_smooth(
            (1e6 * data[9:, 5:]).where(data[9:, 5:] > 0), {"time": "30s", "range": 100}
        ),
    }
    for shape in (8000, 300), (2000, 3276):
        with tempfile.TemporaryDirectory() as folder:
            day(*shape).to_netcdf(f"{folder}/in.nc", unlimited_dims=["time"])
            with xr.open_dataarray(f"{folder}/in.nc") as stored:
                for name, job in jobs.items():
                    thin, whole = (
                        best_time(lambda n=n, job=job: job(stored.chunk(time=n)).compute())
                        for n in (1, shape[0] // 2)
                    )
                    figure = f"{thin / whole:.1f}× ({thin:.2f} s against {whole:.2f} s)"
                    report(f"{name}, {shape[1]} gates: chunks of one profile", figure, "4×")


def bench_series():
    """On one thread, with a slope."""
    curtain = day(12_000, 300)
    noise = np.random.default_rng(0).standard_normal(curtain.shape, "f4")
    for name, data in {"A sky": curtain, "Noise": curtain.copy(data=noise)}.items():
        series = xr.DataArray(data.values.T.ravel(), dims="time")
        with sk.set_limits(threads=1):
            long, usual = (
                best_time(lambda own=own: sk.rodeo(own, slope=own.dims[-1]))
                for own in (series, data)
            )
        figure = f"{long / usual:.1f}× ({long:.2f} s against {usual:.2f} s)"
        report(f"{name}: a curtain's cells as one series", figure, "4×")


def main_jobs():
    rng = np.random.default_rng(0)
    curtain = day(12_000, 1000)
    image = xr.DataArray(rng.random((8000, 8000), "f4"), dims=("y", "x"))
    lazy = image.copy(data=da.from_array(image.values, 2000, name=False))
    points = rng.random((20_000_000, 2))
    smoother = sk.mesh.Smoother(sphere(6), fwhm=10)
    maps = rng.random((40_962, 1000), "f4")
    return {
        "rodeo": lambda: sk.rodeo(curtain),
        "rodeo, lazy": lambda: sk.rodeo(curtain.chunk(time=3000)).estimate.mean().compute(),
        "local_polynomial": lambda: sk.local_polynomial(curtain, {"time": "30s", "range": 60}),
        "iterated_smooth": lambda: sk.iterated_smooth(image, 4),
        "iterated_smooth, lazy": lambda: sk.iterated_smooth(lazy, 4).data.max().compute(),
        "intensity": lambda: sk.intensity(points, 0.005, window=(0, 0, 1, 1), resolution=1 / 2048),
        "mesh.Smoother": lambda: smoother(maps),
    }


def two_threads(name, job):
    """Warm, and the best of turns that alternate, since a machine's speed drifts."""
    job()
    seconds, shares = {1: [], 2: []}, []
    while len(shares) < 2 or sum(map(sum, seconds.values())) < 2.5:
        for threads, times in seconds.items():
            caller, everyone = time.thread_time(), time.process_time()
            with sk.set_limits(threads=threads):
                times.append(best_time(job, 1))
        shares.append((time.thread_time() - caller) / (time.process_time() - everyone))
    one, two = map(min, seconds.values())
    figure = f"{one / two:.2f}× ({one:.2f} s and {two:.2f} s; {min(shares):.0%} of the CPU serial)"
    report(f"{name}: two threads over one", figure, "1.7×")


def speed_ups(is_regression):
    chunks = [bytes(2**22)] * 32
    two_threads("the machine itself, hashing", lambda: thread_map(hashlib.md5, chunks))
    for name, job in main_jobs().items():
        if name.startswith(("rodeo", "local")) == is_regression:
            two_threads(name, job)


bench_threads_curtains = partial(speed_ups, True)
bench_threads_others = partial(speed_ups, False)
