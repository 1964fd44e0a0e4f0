"""Smooth a noisy map on a folded surface that has a wall of missing values."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import trimesh

import spatialkernel as sk

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
rng = np.random.default_rng(1)

# A stand-in for a hemisphere: an ellipsoid in millimetres, with random folds.
ball = trimesh.creation.icosphere(6)
waves = rng.normal(size=(3, 40))
folds = np.sin(ball.vertices @ (17 * waves / np.linalg.norm(waves, axis=0)) + waves[0] * 9).mean(1)
points = ball.vertices * [40, 80, 55] * (1 + 0.06 * np.tanh(8 * folds))[:, None]
mesh = trimesh.Trimesh(points, ball.faces, process=False)

truth = 2.5 + 0.6 * np.sin(points[:, 1] / 15) * np.cos(points[:, 2] / 18)
thickness = truth + rng.normal(scale=0.8, size=len(truth))
thickness[ball.vertices[:, 0] > 0.85] = np.nan

smoothed = sk.mesh.smooth(mesh, thickness, fwhm=10)

print(sk.mesh.topology(mesh)[["vertices", "euler", "genus", "is_sphere"]])
print(f"error before {np.nanstd(thickness - truth):.3f}, after {np.nanstd(smoothed - truth):.3f}")

figure = plt.figure(figsize=(9, 5.5), dpi=130, layout="constrained")
maps = {"measured thickness (mm)": thickness, "smoothed thickness (mm)": smoothed}
for row, (label, values) in zip(figure.subfigures(2), maps.items(), strict=True):
    sk.plot.surface(mesh, values, vmin=1.7, vmax=3.3, label=label, figure=row)
figure.savefig(folder / "cortex.png")
