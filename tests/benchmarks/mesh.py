"""Surface smoothing beside Workbench and nilearn."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import nibabel as nib
import numpy as np
import xarray as xr

import spatialkernel as sk

from ..mesh import surfaces
from .harness import best_time, report, report_speed, run_measured

CORTICES = ("lh.white", "conte69_32k_lh.gii", "pial_left.gii.gz")


def real_surface(name):
    if "SPATIALKERNEL_DATA" not in os.environ:
        return report(name, "skipped: SPATIALKERNEL_DATA is not set")
    return sk.mesh.read_surface(Path(os.environ["SPATIALKERNEL_DATA"], "mesh", name))


def has_workbench():
    return shutil.which("wb_command") or report("Workbench", "skipped: wb_command is not on PATH")


def noise(mesh, maps, dtype="float32"):
    return np.random.default_rng(0).standard_normal((len(mesh.vertices), maps), dtype)


def write_inputs(folder, mesh, values):
    paths = [f"{folder}/{name}.gii" for name in ("in.surf", "in.func", "out.func")]
    parts = (mesh.vertices.astype("f4"), "pointset"), (mesh.faces.astype("i4"), "triangle")
    nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(*p) for p in parts]).to_filename(paths[0])
    sk.mesh.write_values(paths[1], values)
    return paths


def run_workbench(surface, values, out, fwhm):
    command = ["wb_command", "-metric-smoothing", surface, values, str(fwhm), out, "-fwhm"]
    subprocess.run(command, check=True)


def workbench(mesh, values, fwhm):
    with TemporaryDirectory() as folder:
        paths = write_inputs(folder, mesh, values)
        run_workbench(*paths, fwhm)
        return sk.mesh.read_values(paths[2])


def bench_spheres():
    """Area-weighted error against spherical harmonics, on 40,962 vertices."""
    fwhms, peer = (8, 12, 20), has_workbench()
    for name, shape, target in [
        ("regular", {}, "under 2%, half of Workbench's"),
        ("jittered", {"jitter": 0.15}, "under 2%, half of Workbench's"),
        ("graded 4:1", {"grading": 4}, "at most Workbench's"),
        ("graded 8:1", {"grading": 8}, "at most Workbench's"),
        ("graded 4:1 and jittered", {"grading": 4, "jitter": 0.15}, "at most Workbench's"),
    ]:
        mesh = surfaces.sphere(6, seed=7, **shape)
        signal, *exact = surfaces.white_signal(mesh, (0, *fwhms), seed=7)
        for fwhm, truth in zip(fwhms, exact, strict=True):
            error = partial(surfaces.relative_error, mesh, exact=truth)
            figure = f"{error(sk.mesh.smooth(mesh, signal, fwhm=fwhm)):.2%}"
            if peer:
                figure += f" (Workbench {error(workbench(mesh, signal, fwhm)):.2%})"
            report(f"{name} sphere, FWHM {fwhm}: error", figure, target)


def bench_cortex():
    for name in CORTICES:
        if (mesh := real_surface(name)) is None:
            return
        width = surfaces.achieved_fwhm(mesh, sk.mesh.Smoother(mesh, fwhm=10), 10)
        report(f"{name}: achieved FWHM for 10", f"{width:.3f}", "within 1%")
        smoothers = (sk.mesh.Smoother(mesh, fwhm=f) for f in (1, 2, 3, 4, 5, 6, 8, 10, 15, 20))
        worst = max(surfaces.undershoot(mesh, smoother, float, 16) for smoother in smoothers)
        report(f"{name}: worst undershoot, FWHM 1 to 20", f"{worst:.1e}", "under 1e-4")
        for fwhm in (10, 20):
            worst = surfaces.undershoot(mesh, sk.mesh.Smoother(mesh, fwhm=fwhm))
            report(f"{name}: the same in float32, FWHM {fwhm}", f"{worst:.1e}", "under 1e-4")


def beside_nilearn(what, mesh, values, target="", wrap=np.asarray):
    from nilearn.image import smooth_img
    from nilearn.surface import InMemoryMesh, SurfaceImage

    def theirs():
        part = InMemoryMesh(np.array(mesh.vertices), np.array(mesh.faces))
        smooth_img(SurfaceImage({"left": part}, {"left": values}), 10)

    ours = best_time(lambda: np.asarray(sk.mesh.smooth(mesh, wrap(values), fwhm=10)))
    report_speed(what, ours, "nilearn", best_time(theirs, 3 if values.size < 1e7 else 1), target)


def bench_nilearn():
    """Set-up included."""
    if (mesh := real_surface("lh.white")) is None:
        return
    for dtype in ("float32", "float64"):
        beside_nilearn(f"lh.white, 1 map, {dtype}", mesh, noise(mesh, 1, dtype), "1×")
        beside_nilearn(f"lh.white, 200 maps, {dtype}", mesh, noise(mesh, 200, dtype), "5×")


def bench_variety():
    def lazy(values):
        return xr.DataArray(da.from_array(values, (-1, 64)), dims=["vertex", "time"])

    for name in CORTICES[1:]:
        if (mesh := real_surface(name)) is None:
            return
        values = noise(mesh, 200)
        wall = np.where(mesh.vertices[:, :1] > -5, np.nan, values)
        beside_nilearn(f"{name}, 1 map", mesh, values[:, :1])
        beside_nilearn(f"{name}, 200 maps", mesh, values)
        beside_nilearn(f"{name}, 200 maps through dask", mesh, values, wrap=lazy)
        beside_nilearn(f"{name}, 200 maps with one NaN wall", mesh, wall)
        beside_nilearn(
            f"{name}, 200 maps, each its own NaNs", mesh, np.where(values > 2, np.nan, 1)
        )


def beside_workbench(name, maps, target=""):
    if (mesh := real_surface(name)) is None or not has_workbench():
        return
    with TemporaryDirectory() as folder:
        paths = write_inputs(folder, mesh, noise(mesh, maps))
        command = [sys.executable, "-m", "spatialkernel", "mesh-smooth", *paths]
        run = partial(subprocess.run, [*command, "--fwhm=10", "--overwrite"], check=True)
        run = partial(run, stdout=subprocess.DEVNULL)
        ours, theirs = best_time(run, 2), best_time(partial(run_workbench, *paths, 10), 1)
        report_speed(f"command, {name}, {maps} map(s)", ours, "Workbench", theirs, target)
        if maps == 1:
            first = best_time(partial(run, env=os.environ | {"NUMBA_CACHE_DIR": folder}), 1)
            report_speed("the same, first run after installing", first, "Workbench", theirs)


def bench_command_one():
    beside_workbench("lh.white", 1, "5×")


def bench_command_many():
    beside_workbench("lh.white", 100, "5×")


def bench_command_small():
    beside_workbench("conte69_32k_lh.gii", 1)


def bench_memory():
    seconds, peak = run_measured("""
import dask.array as da, trimesh, xarray as xr, spatialkernel as sk
mesh = trimesh.creation.icosphere(7, radius=80)
frames = da.random.default_rng(0).random((4800, 163842), "float32", chunks=(200, -1))
result = xr.DataArray(frames, dims=["time", "vertex"]).kernel.iterated_smooth(fwhm=10, mesh=mesh)
result.mean("time").compute()
""")
    report("163,842 vertices × 4,800 frames, dask", f"{peak:.2f} GB, {seconds:.0f} s", "under 2 GB")
