"""From a segmented micrograph of simulated spheres back to their size distribution."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import spatialkernel as sk

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

fine, coarse = stats.lognorm(0.2, scale=4), stats.lognorm(0.15, scale=9)
radii = np.append(fine.rvs(12_000, random_state=0), coarse.rvs(8000, random_state=1))
spheres = sk.datasets.random_spheres(radii, volume_fraction=0.15, depth=40)
micrograph = spheres.image(pixel_size=0.8) > 0

fit = sk.stereology.unfold_image(micrograph, pixel_size=0.8, units="um")
print(sk.stereology.summary(fit))

figure = sk.plot.size_distribution(fit)
truth = spheres.number_density * (0.6 * fine.pdf(fit.radius) + 0.4 * coarse.pdf(fit.radius))
figure.axes[0].plot(fit.radius, truth, "k--", linewidth=1, label="truth")
figure.axes[0].legend(frameon=False)
inset = figure.axes[2].inset_axes((0.0, 0.66, 0.34, 0.32), xticks=[], yticks=[])
inset.imshow(micrograph[:200, :200], cmap="gray_r")
figure.axes[2].legend(frameon=False, loc="lower right")
figure.savefig(folder / "sphere_sizes.png", dpi=110)
plt.close(figure)
