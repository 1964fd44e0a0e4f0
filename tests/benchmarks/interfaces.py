"""Each job through each of its interfaces, on a small and a large input, in CPU seconds.

The function is warm and its input is in memory. A command starts cold, reads and writes.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir, contextmanager
from functools import partial

import nibabel as nib
import numpy as np
import pandas as pd
import rioxarray  # noqa: F401
import tifffile
import trimesh
import xarray as xr
from nibabel.cifti2 import BrainModelAxis, Cifti2Image, SeriesAxis
from scipy import ndimage

import spatialkernel as sk

from .harness import report


def cpu_time(job):
    """The lesser of two runs, of which the first may compile. A string is a command."""

    def clock():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    if isinstance(job, str):
        words = [sys.executable, "-m", "spatialkernel", *job.split()]
        job = partial(subprocess.run, words, check=True, capture_output=True)
    times = []
    for _ in range(2):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def compare(what, **interfaces):
    report(what, ", ".join(f"{name} {cpu_time(job):.3g}" for name, job in interfaces.items()))


@contextmanager
def scratch():
    quiet = warnings.catch_warnings(action="ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), quiet:
        yield np.random.default_rng(5)


def smoothing(what, data, options="", ending="nc", **keywords):
    lazy = data.chunk({data.dims[0]: -(-len(data) // 4)})
    compare(
        f"{what}, {' × '.join(map(str, data.shape))}",
        function=lambda: sk.iterated_smooth(data, "200km", **keywords),
        accessor=lambda: data.kernel.iterated_smooth("200km", **keywords),
        dask=lambda: sk.iterated_smooth(lazy, "200km", **keywords).compute(),
        command=f"smooth in.{ending} out.{ending} --bandwidth 200km {options} --overwrite",
    )


def ocean(rng, shape, is_curvilinear):
    """Maps with a third of land, which is also written to in.nc."""
    lat, lon = np.linspace(-78, 89, shape[1]), np.arange(shape[2]) * 360 / shape[2]
    dims, coords = ("time", "lat", "lon"), {"lat": lat, "lon": lon}
    if is_curvilinear:
        lon, lat = np.meshgrid(lon, 0.9 * lat)
        lon, lat = lon + 0.2 * lat, lat + 4 * np.sin(np.radians(lon))
        dims, coords = ("time", "j", "i"), {"lat": (("j", "i"), lat), "lon": (("j", "i"), lon)}
    sea = xr.DataArray(rng.random(shape, "f4"), coords, dims, name="sea")
    land = sea[0].copy(data=ndimage.gaussian_filter(sea[0].values, shape[1] / 20))
    land = land > land.quantile(0.67).item()
    xr.Dataset({"sea": sea, "gappy": sea.where(~land), "land": land.astype("u1")}).to_netcdf(
        "in.nc"
    )
    return sea, land


def ground(what, shapes):
    for shape in shapes:
        with scratch() as rng:
            sea, land = ocean(rng, shape, what == "curvilinear")
            smoothing(what, sea, "--variable sea")
            smoothing(f"{what}, gaps", sea.where(~land), "--variable gappy")
            barrier = "--variable sea --barrier-variable land"
            smoothing(f"{what}, barrier", sea, barrier, barrier=land)


bench_lon_lat = partial(ground, "longitude-latitude", [(1, 170, 320), (12, 600, 1200)])
bench_curvilinear = partial(ground, "curvilinear", [(1, 170, 320), (8, 330, 640)])


def bench_files():
    for side in 200, 4000:
        with scratch() as rng:
            cells = np.arange(side) * 30.0
            image = xr.DataArray(
                rng.random((side, side), "f4"), {"y": -cells, "x": cells}, name="z"
            )
            image = image.rio.write_crs(32633)
            image.rio.to_raster("in.tif")
            image.to_netcdf("in.nc")
            image.to_zarr("in.zarr", zarr_format=2)
            nib.Nifti1Image(image.values.reshape(side // 20, -1, 100), np.eye(4)).to_filename(
                "in.nii"
            )
            compare(
                f"smoothing a file, {side}²",
                function=partial(sk.iterated_smooth, image, 90),
                **{
                    end: f"smooth in.{end} out.{end} --bandwidth {width} --overwrite"
                    for end, width in {"tif": 90, "nc": 90, "zarr": 90, "nii": 3}.items()
                },
            )


def surface_jobs(rng, level, frames):
    mesh = trimesh.creation.icosphere(level)
    mesh.vertices *= [60, 90, 50] * (1 + 0.05 * np.sin(9 * mesh.vertices[:, ::-1]))
    mesh.export("lh.ply")
    cortex, size = mesh.vertices[:, 0] < 50, f"{len(mesh.vertices)} × {frames}"
    maps = rng.normal(9000, 50, (len(cortex), frames)).astype("f4") * cortex[:, None]
    sk.mesh.write_values("in.mgh", maps)
    for what, values, fills in ("a wall", maps, False), ("filling a wall", maps, True):
        data = xr.DataArray(values.T, dims=["time", "vertex"])
        keywords = {"fwhm": 8, "fill_gaps": fills}
        compare(
            f"surface with {what}, {size}",
            function=partial(sk.mesh.smooth, mesh, values, **keywords),
            accessor=partial(data.kernel.iterated_smooth, mesh=mesh, **keywords),
            dask=lambda d=data, k=keywords: sk.mesh.smooth(mesh, d.chunk(time=64), **k).compute(),
            command="mesh-smooth lh.ply in.mgh o.mgh --fwhm 8 --overwrite" + fills * " --fill-gaps",
        )
    compare(
        f"smoothness, {size}",
        function=lambda: sk.mesh.estimate_fwhm(mesh, maps, pool=True),
        dask=lambda: sk.mesh.estimate_fwhm(mesh, data.chunk(time=64), pool=True).compute(),
        command="mesh-fwhm lh.ply in.mgh",
    )
    compare(f"defects, {size}", function=lambda: sk.mesh.defects(mesh), command="mesh-check lh.ply")
    places = BrainModelAxis.from_mask(cortex, "CortexLeft")
    places += BrainModelAxis.from_mask(
        np.ones([4 * level] * 3), "Cerebellum", np.diag([2, 2, 2, 1])
    )
    frames = rng.normal(9000, 50, (len(places), frames)).astype("f4").T
    run = Cifti2Image(frames, (SeriesAxis(0, 1, len(frames)), places))
    run.to_filename("in.dtseries.nii")
    compare(
        f"CIFTI, {size}",
        function=lambda: sk.mesh.smooth_cifti(run, mesh, fwhm=8),
        command="mesh-smooth lh.ply in.dtseries.nii out.dtseries.nii --fwhm 8 --overwrite",
    )


def bench_surfaces():
    for level, frames in (4, 3), (6, 300):
        with scratch() as rng:
            surface_jobs(rng, level, frames)


def bench_lidar():
    for profiles in 100, 2880:
        with scratch():
            sky = sk.datasets.sky(profiles, seed=5)
            file = sky.rename(signal="beta_att", co="p_pol", cross="x_pol")
            file.to_netcdf("in.nc")
            compare(
                f"LIDAR products, {profiles} profiles",
                function=partial(sk.lidar.products, file),
                dask=lambda file=file: sk.lidar.products(file.chunk(time=1500)).compute(),
                command="lidar in.nc out.nc --overwrite",
                rodeo_alone=partial(sk.rodeo, sky.signal),
            )


def bench_particles():
    for count, side in (300, 400), (300_000, 3000):
        with scratch() as rng:
            diameters = rng.lognormal(2, 0.4, count) * np.sqrt(1 - rng.random(count) ** 2)
            pd.DataFrame({"diameter": diameters}).to_csv("in.csv", index=False)
            compare(
                f"unfolding {count} sections",
                function=partial(sk.stereology.unfold_sections, diameters=diameters),
                command="unfold in.csv --overwrite",
            )
            image = np.ones((side, side), bool)
            image.flat[rng.choice(image.size, image.size // 1500)] = False
            image = np.uint8(255) * (ndimage.distance_transform_edt(image) < 7)
            tifffile.imwrite("in.tif", image)
            compare(
                f"unfolding an image of {side}²",
                function=partial(sk.stereology.unfold_image, image, pixel_size="1um"),
                command="unfold in.tif --pixel-size 1um --overwrite",
            )


def bench_lifetimes():
    for count in 60, 300_000:
        with scratch() as rng:
            lives, ends = 900 * rng.weibull(1.8, count), rng.uniform(200, 2000, count)
            hours, failed, plant = np.minimum(lives, ends), lives < ends, rng.choice(3, count)
            table = pd.DataFrame({"hours": hours, "failed": failed.astype(int)})
            table.to_csv("in.csv", index=False)
            fit = partial(sk.censored.density, hours, failed, level=0.95)
            compare(
                f"{count} lifetimes with limits",
                function=fit,
                late_entry=partial(fit, entry=hours * rng.random(count) / 2),
                three_groups=partial(fit, by=plant),
                command="density in.csv --column hours --observed failed",
            )
