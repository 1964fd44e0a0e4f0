"""The simulation study of Ćmiel, Szkutnik and Wojdyła (2016), with fewer repeats."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import spatialkernel as sk

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
REPEATS = 6

r = (np.arange(1000) + 0.5) / 1000
q = 2 * r - r**2
DENSITIES = {
    "Beta(4,2)": stats.beta(4, 2).pdf(r),
    "SML-B": 1.241 * q**-1.5 * np.exp(1.21 * (1 - 1 / q)),
    "NM": 0.7 * stats.norm(0.7, 0.08).pdf(r) + 0.3 * stats.norm(0.35, 0.08).pdf(r),
}
rng = np.random.default_rng(0)


def chords(density, n):
    """A line hits spheres in proportion to r², at a uniform place in their outline."""
    hits = np.repeat(r, rng.poisson(n * density * r**2 / r.size))
    return 2 * hits * np.sqrt(rng.random(hits.size))


def unfold(lengths, n, **options):
    return sk.stereology.unfold_chords_erm(
        lengths, probe_length=n / np.pi, max_radius=1, radius=r, **options
    )


def draw_bands(panel, density, n):
    lengths = chords(density, n)
    for level in (0.95, 0.8):
        fit = unfold(lengths, n, level=level)
        shade = str(level - 0.1)
        panel.fill_between(r, fit.lower, fit.upper, color=shade, label=f"{level:.0%} band")
    panel.plot(r, fit.intensity, label="estimate")
    panel.plot(r, density, "k--", label="truth")
    panel.set(xlim=(0.1, 0.9), xlabel="radius")


def risks(density, n):
    """The squared error with the ERM bandwidth, and with the best one for the same sample."""
    lengths = chords(density, n)
    erm = unfold(lengths, n, undersmoothing=1)
    widths = erm.attrs["bandwidth"] * np.geomspace(0.3, 2.2, 8)
    fits = [erm, *(unfold(lengths, n, bandwidth=width) for width in widths)]
    errors = [np.mean((fit.intensity.values - density) ** 2) for fit in fits]
    return errors[0], min(errors)


figure, panels = plt.subplots(3, 3, figsize=(11, 9), layout="constrained")
for (name, density), row in zip(DENSITIES.items(), panels, strict=True):
    for n, panel in zip((10_000, 100_000), row, strict=False):
        draw_bands(panel, density, n)
        panel.set_title(f"{name}, n = {n:,}")
        erm, oracle = np.transpose([risks(density, n) for _ in range(REPEATS)])
        row[2].plot(oracle, erm, "o", label=f"n = {n:,}")
        print(f"{name}, n = {n:,}: ERM's risk is {erm.mean() / oracle.mean():.2f} of the oracle's")
    row[2].axline((0, 0), slope=1, color="k", linewidth=0.8)
    row[2].set(title=f"{name}: squared error", xlabel="oracle", ylabel="ERM")
panels[0, 0].legend(frameon=False)
panels[0, 2].legend(frameon=False)
figure.savefig(folder / "chord_study.png", dpi=90)
