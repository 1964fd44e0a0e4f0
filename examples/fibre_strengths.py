"""Strengths of simulated fibres, some of which slipped from the grip before they broke."""

import sys
from pathlib import Path

import numpy as np
import xarray as xr

import spatialkernel as sk

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
rng = np.random.default_rng(1)
breaks, slips = 3.2 * rng.weibull(4, 120), rng.uniform(1.5, 7, 120)
load = xr.DataArray(np.minimum(breaks, slips), name="strength", attrs={"units": "GPa"})

fit = sk.censored.density(load, observed=breaks <= slips, level=0.95)
sk.plot.density(fit).savefig(folder / "fibre_strengths.png")
