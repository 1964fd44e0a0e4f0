"""Smooth a noisy map with holes at a width chosen from the data, and go round a barrier."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy import ndimage

import spatialkernel  # noqa: F401

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
rng = np.random.default_rng(0)

# A sea surface, warmer east of a spit of land, under correlated noise and patches of cloud.
km = np.arange(0, 120, 0.75)
y, x = (xr.DataArray(km, {dim: (dim, km, {"units": "km"})}) for dim in ("y", "x"))
east = x - 60 - 8 * np.sin(y / 14)
land = ((abs(east) < 1.5) & (y < 95)).transpose("y", "x")
truth = 12 + np.sin(y / 17) * np.cos(x / 21) + 1.5 * np.tanh(east / (0.2 + (y - 90).clip(0)))
noise = ndimage.gaussian_filter(rng.normal(size=truth.shape), 1)
cloud = ndimage.gaussian_filter(rng.normal(size=truth.shape), 3) > 0.14
observed = (truth + 0.8 * noise / noise.std()).where(~land & ~cloud)

estimated = observed.kernel.smoothing_criterion(barrier=land)
width = estimated.attrs["bandwidth"]
maps = {
    "across the land": observed.kernel.iterated_smooth("cv"),
    "round it, gaps filled": observed.kernel.iterated_smooth(width, barrier=land, fill_gaps=True),
}
actual = observed.kernel.smoothing_criterion(estimated.bandwidth, reference=truth, barrier=land)

figure, panels = plt.subplots(2, 2, figsize=(9, 8), layout="constrained")
titles = {f"{name}: {m.attrs['bandwidth']:.1f} km": m for name, m in maps.items()}
for panel, (title, image) in zip(
    panels.flat, {"observed": observed, **titles}.items(), strict=False
):
    image.plot.imshow(ax=panel, vmin=9, vmax=15, cmap="RdYlBu_r", add_colorbar=False)
    panel.set(title=title, aspect="equal", facecolor="0.35")
panel = panels[1, 1]
panel.loglog(actual.bandwidth, actual, label="against the truth")
panel.loglog(estimated.bandwidth, estimated, ".", label="cross-validated")
panel.set(xlabel="bandwidth [km]", title="integrated squared error, with the barrier")
panel.legend(frameon=False)
figure.savefig(folder / "image_smoothing.png", dpi=110)
