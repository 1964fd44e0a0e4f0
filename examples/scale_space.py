"""Which layers in a profile are real, and which bandwidths RODEO chooses among them."""

import sys
from pathlib import Path

import spatialkernel as sk

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

profile = sk.datasets.curtain(600).signal[400:410].mean("time", keep_attrs=True)
family = profile.kernel.scale_space()
sk.plot.rodeo_path(family, profile.kernel.rodeo(), profile).savefig(folder / "scale_space.png")
