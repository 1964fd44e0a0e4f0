"""The cost of importing the package, and of building graphs."""

import subprocess
import sys

import dask.array
import numpy as np
import xarray as xr

from .harness import best_time, report


def bench_import():
    ours, theirs = (
        best_time(lambda name=name: subprocess.run([sys.executable, "-c", f"import {name}"]), 7)
        for name in ("spatialkernel", "xarray")
    )
    report("Importing spatialkernel, over importing xarray", f"{ours / theirs:.2f}×", "1.3×")


def bench_graph():
    import spatialkernel as sk

    for days in 36, 365:
        times = np.datetime64("2025-01-01", "ns") + np.arange(days * 8640) * np.timedelta64(10, "s")
        cells = dask.array.zeros((len(times), 300), dtype="float32", chunks=(8640, 300))
        data = xr.DataArray(cells, {"time": times, "range": 30.0 * np.arange(300)})
        seconds = best_time(lambda data=data: sk.rodeo(data, slope="range"))
        report(
            f"Building rodeo's graph for {days} days of 10 s profiles", f"{seconds:.2f} s", "linear"
        )
